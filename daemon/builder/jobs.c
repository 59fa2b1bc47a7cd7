/* Takes each kind of request apart, and puts its reply together. */
#include "jobs.h"

#include "build.h"
#include "c_header.h"
#include "contract.h"
#include "daemon/sandbox/sandbox.h"
#include "describe.h"
#include "drivers.h"
#include "generated.h"
#include "import/import.h"
#include "names.h"
#include "prebuild.h"
#include "readable.h"
#include "recipe.h"
#include "sanitize.h"
#include "store.h"
#include "target.h"
#include "unpack.h"

#include <errno.h>
#include <sys/wait.h>

#define DRIVER_SECONDS 60 /* for both */

struct job {
    const msgpack_object *request;
    int fd;      /* borrowed, or -1 */
    int devices; /* the kinds that it may build for */
    const char *shown;
    struct oph_limits limits;
    struct oph_snapshot snapshot;
    struct oph_cache *cache;
    struct oph_writer *reply;
};

static oph_status lacks(const char *what, oph_error *err)
{
    return oph_error_set(err, OPH_INVALID_ARGUMENT, "the builder's request has no %s", what);
}

/* `devices` are the kinds whose drivers its children may load. */
static oph_status confine_with(const char *writable, bool moves_files, int devices, oph_error *err)
{
    /* A pack holds a whole version, and the files' names besides. */
    return oph_sandbox_enter(&(struct oph_rights){OPH_ROLE_BUILDER, .writable = writable,
                                                  .moves_files = moves_files,
                                                  .file_bytes = 2 * OPH_MAX_VERSION_BYTES,
                                                  .gpu = oph_sandbox_has_gpu(devices)},
                             err);
}

static oph_status confine(const char *writable, oph_error *err)
{
    return confine_with(writable, false, 0, err);
}

/* A folder must exist before the sandbox can open it, and a damaged pack is to leave none behind.
 * So a confined child reads the pack first. */
static bool is_worth_making(const char *folder, int pack)
{
    if (access(folder, F_OK) == 0)
        return false;
    pid_t child = pack < 0 ? -1 : fork();
    if (child == 0)
        _exit(confine(NULL, NULL) != OPH_OK ||
              oph_pack_read(pack, &(struct oph_pack){0}, NULL) != OPH_OK);
    int how = 0;
    return child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &how, 0)) != child || how == 0;
}

static void put_words(struct oph_writer *reply, const char *key, struct oph_words words)
{
    oph_put_array(reply, key);
    for (size_t i = 0; i < words.count; i++)
        oph_put_str(reply, NULL, words.items[i]);
    oph_put_end(reply);
}

static void put_files(struct oph_writer *reply, const struct oph_stamped *files, size_t count)
{
    oph_put_array(reply, "files");
    for (size_t i = 0; i < count; i++) {
        oph_put_map(reply, NULL);
        oph_put_str(reply, "path", files[i].path);
        oph_put_int(reply, "stamp", files[i].stamp);
        oph_put_end(reply);
    }
    oph_put_end(reply);
}

/* Ends the reply of `read` or `pack` with what they have in common. */
static oph_status put_version(const struct job *job, oph_status status)
{
    const struct oph_snapshot *snapshot = &job->snapshot;
    put_files(job->reply, snapshot->looked,
              oph_get_str(job->request, "path") ? snapshot->n_looked : 0);
    if (status != OPH_OK) {
        struct oph_words names = oph_manifest_guess_op_names(snapshot->text);
        oph_manifest_guess_kernel_names(&snapshot->manifest, &names);
        put_words(job->reply, "op_names", names);
        oph_put_bool(job->reply, "unmarked", snapshot->is_unmarked);
        struct oph_words needs = {0};
        for (const char **name = snapshot->manifest.needs; name && *name; name++)
            oph_words_add(&needs, *name);
        if (needs.count)
            put_words(job->reply, "needs", needs);
        return status;
    }
    const char *label = snapshot->manifest.label, *hash = snapshot->pack.hash.text;
    oph_put_str(job->reply, "hash", hash);
    oph_put_str(
        job->reply, "version",
        oph_pool_format("%s%s%.*s", label ?: "", label ? "+" : "", OPH_VERSION_HASH_DIGITS, hash));
    return OPH_OK;
}

static oph_status need_path(const struct job *job, const char *key, const char **out_path,
                            oph_error *err)
{
    char absolute[PATH_MAX];
    const char *path = oph_get_str(job->request, key);
    if (!path)
        return lacks(key, err);
    OPH_TRY(oph_path_absolute(absolute, path, err));
    *out_path = oph_pool_format("%s", absolute);
    return OPH_OK;
}

static oph_status take_path(struct job *job, oph_error *err)
{
    const char *path;
    OPH_TRY(need_path(job, "path", &path, err));
    return oph_snapshot_of_path(path, &job->snapshot, err);
}

static oph_status take_text(struct job *job, const char *text, oph_error *err)
{
    struct oph_bytes uses = {"", 0};
    if (oph_get(job->request, "uses")) {
        OPH_WRITER(writer);
        oph_put_object(&writer, "uses", oph_get(job->request, "uses"));
        OPH_TRY(oph_writer_finish(&writer, err));
        size_t header_bytes = sizeof((struct oph_message *)0)->header;
        uses.size = writer.buffer.size - header_bytes;
        uses.data = oph_pool_copy(writer.buffer.data + header_bytes, uses.size);
    }
    return oph_snapshot_of_text(job->shown, text, uses, &job->snapshot, err);
}

/* `pack` is -1 for a request that has a path or a manifest. */
static oph_status take_and_cache(struct job *job, int pack, oph_error *err)
{
    const char *root = oph_get_str(job->request, "cache");
    const char *text = oph_get_str(job->request, "manifest");
    if (!root)
        return lacks("cache", err);
    /* A cache that cannot be made is reported last, when the reply can list the plugin's files. */
    oph_error unmade;
    oph_status made = is_worth_making(root, pack) ? oph_make_folders(root, &unmade) : OPH_OK;
    OPH_TRY(confine_with(root, true, job->devices, err));
    if (text)
        OPH_TRY(take_text(job, text, err));
    else if (pack >= 0)
        OPH_TRY(oph_snapshot_of_pack(job->shown, pack, &job->snapshot, err));
    else
        OPH_TRY(take_path(job, err));
    if (made != OPH_OK)
        return oph_error_set(err, made,
                             "there is no cache at %s, and $OPHOST_CACHE can name another: %s",
                             root, unmade.message);
    return oph_cache_open(job->cache, root, &job->limits, &job->snapshot.pack, err);
}

static oph_status run_read(struct job *job, oph_error *err)
{
    OPH_TRY(put_version(job, take_and_cache(job, job->fd, err)));
    oph_put_manifest(job->reply, &job->snapshot.manifest);
    return OPH_OK;
}

static oph_status take_and_pack(struct job *job, oph_error *err)
{
    OPH_TRY(confine(NULL, err));
    OPH_TRY(take_path(job, err));
    if (ftruncate(job->fd, 0) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write the pack");
    return oph_disk_write_fd(job->fd, "the pack", job->snapshot.pack.encoded, err);
}

static oph_status run_pack(struct job *job, oph_error *err)
{
    return put_version(job, take_and_pack(job, err));
}

static oph_status run_store(struct job *job, oph_error *err)
{
    const char *path;
    OPH_TRY(need_path(job, "destination", &path, err));
    const char *folder = oph_name_folder(path);
    if (is_worth_making(folder, job->fd))
        OPH_TRY(oph_store_make_folder(folder, err));
    OPH_TRY(confine(folder, err));
    OPH_TRY(oph_pack_read(job->fd, &job->snapshot.pack, err));
    return oph_store_pack(&job->snapshot.pack, path, oph_get_str(job->request, "held"), err);
}

static void put_callees(struct oph_writer *reply, const struct oph_graph_summary *summary,
                        const struct oph_variant *own)
{
    oph_put_array(reply, "callees");
    for (size_t i = 0; i < summary->n_callees; i++) {
        const struct oph_schema *schema = summary->callees[i].use->schema;
        struct oph_variant variant = summary->callees[i].variant;
        variant.precise = own->precise;
        variant.deterministic = own->deterministic;
        variant.device = own->device;
        char name[OPH_VARIANT_NAME_SIZE];
        oph_variant_name(schema, &variant, name);
        oph_put_map(reply, NULL);
        oph_put_str(reply, "op", schema->name);
        oph_put_str(reply, "variant", name);
        oph_put_end(reply);
    }
    oph_put_end(reply);
}

static oph_status put_build(struct oph_writer *reply, struct oph_workshop *workshop,
                            const msgpack_object *wanted, struct oph_words *libraries,
                            oph_error *err)
{
    const struct oph_manifest *manifest = &workshop->snapshot->manifest;
    const char *op_name = oph_get_str(wanted, "op"), *name = oph_get_str(wanted, "variant") ?: "";
    for (size_t i = 0; i < manifest->n_ops; i++) {
        const struct oph_manifest_op *op = &manifest->ops[i];
        struct oph_variant variant;
        if (!oph_streq(op->schema->name, op_name))
            continue;
        if (!oph_variant_parse(op->schema, name, &variant)) {
            if (op->kernel) /* its blank variant */
                oph_put_object(reply, NULL, wanted);
            continue;
        }
        struct oph_build build;
        const struct oph_manifest_op *form = oph_manifest_form(op, oph_device_kind(variant.device));
        bool is_absent = form->kind != OPH_DEVICE_CPU && oph_manifest_compiles(manifest, form) &&
                         oph_recipe_check_machine(workshop, form, variant.device, err) != OPH_OK;
        oph_status status =
            is_absent ? OPH_OK : oph_build_variant(workshop, form, &variant, &build, err);
        bool is_unsuited = status == OPH_INVALID_ARGUMENT && (op->schema->traits & OPH_IS_TYPED);
        if (!is_unsuited)
            OPH_TRY(status);
        oph_put_map(reply, NULL);
        oph_put_str(reply, "op", op_name);
        oph_put_str(reply, "variant", name);
        if (is_absent || is_unsuited) {
            oph_put_error(reply, err);
        } else {
            oph_words_add(libraries, build.library);
            oph_put_str(reply, "library", build.library);
            oph_put_str(reply, "symbol", build.symbol);
            if (op->graph)
                put_callees(reply, op->summary, &variant);
        }
        oph_put_end(reply);
    }
    return OPH_OK;
}

static oph_status run_build(struct job *job, oph_error *err)
{
    msgpack_object_array variants = oph_get_array(job->request, "variants");
    for (uint32_t i = 0; i < variants.size; i++)
        if (strstr(oph_get_str(&variants.ptr[i], "variant") ?: "", ";@"))
            job->devices = OPH_ANY_DEVICE;
    OPH_TRY(take_and_cache(job, job->fd, err));
    struct oph_workshop workshop = {&job->snapshot, job->cache, .shown = job->shown,
                                    .toolchain.target = OPH_TARGET_NATIVE};
    struct oph_words libraries = {0};
    oph_status status = OPH_OK;
    oph_put_array(job->reply, "builds");
    for (uint32_t i = 0; i < variants.size && status == OPH_OK; i++)
        status = put_build(job->reply, &workshop, &variants.ptr[i], &libraries, err);
    oph_put_end(job->reply);
    oph_put_str(job->reply, "folder", job->cache->home);
    put_words(job->reply, "readable", oph_readable_paths(&workshop, &libraries));
    /* Rounded up, so that 0 says that no compiler ran. */
    oph_put_int(job->reply, "compile_ms", (int64_t)((workshop.compile_ns + OPH_MS - 1) / OPH_MS));
    return status;
}

static oph_status run_source(struct job *job, oph_error *err)
{
    OPH_TRY(confine(NULL, err));
    OPH_TRY(oph_snapshot_of_pack(job->shown, job->fd, &job->snapshot, err));
    const struct oph_manifest_op *op =
        oph_manifest_find(&job->snapshot.manifest, oph_get_str(job->request, "op"));
    if (op && op->graph && oph_get_bool(job->request, "plan")) {
        oph_put_str(job->reply, "plan", op->summary->plan);
        return OPH_OK;
    }
    if (oph_get_bool(job->request, "plan"))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "it is no graph, so it has no plan");
    struct oph_variant variant;
    if (!op || !op->kernel ||
        !oph_variant_parse(op->schema, oph_get_str(job->request, "variant"), &variant))
        return lacks("variant of a kernel", err);
    struct oph_generated generated;
    OPH_TRY(oph_variant_check_types(op->schema, &variant, err));
    OPH_TRY(oph_generated_of(op, &variant, &generated, err));
    oph_put_str(job->reply, "host", generated.host);
    oph_put_str(job->reply, "device", generated.device);
    return OPH_OK;
}

static oph_status run_mark(struct job *job, oph_error *err)
{
    const char *path;
    OPH_TRY(need_path(job, "path", &path, err));
    OPH_TRY(confine(NULL, err));
    oph_put_bool(job->reply, "unmarked", !oph_snapshot_is_marked(path));
    return OPH_OK;
}

static oph_status run_devices(struct job *job, oph_error *err)
{
    job->limits.seconds = OPH_MIN(job->limits.seconds, DRIVER_SECONDS);
    job->limits.deadline_ns = oph_deadline_in(job->limits.seconds);
    struct oph_cache cache = {.limits = &job->limits, .scratch_lock = -1};
    OPH_TRY(need_path(job, "cache", &cache.root, err));
    /* Without a cache, only OpenCL is missing, and the report says why. */
    oph_status made = oph_make_folders(cache.root, NULL);
    OPH_TRY(confine_with(made == OPH_OK ? cache.root : NULL, true, OPH_ANY_DEVICE, err));
    const char *json = NULL;
    oph_status status = oph_drivers_report(&cache, &json, err);
    oph_put_str(job->reply, "json", json);
    if (cache.scratch)
        oph_disk_remove_tree(cache.scratch);
    oph_closep(&cache.scratch_lock);
    return status;
}

static oph_status run_header(struct job *job, oph_error *err)
{
    const char *path, *text;
    OPH_TRY(need_path(job, "path", &path, err));
    OPH_TRY(confine(NULL, err));
    OPH_TRY(oph_snapshot_of_manifest(path, &job->snapshot, err));
    OPH_TRY(oph_c_header(&job->snapshot.manifest, basename(path), &text, err));
    oph_put_str(job->reply, "header", text);
    return OPH_OK;
}

static oph_status run_examples(struct job *job, oph_error *err)
{
    const char *path;
    OPH_TRY(need_path(job, "path", &path, err));
    OPH_TRY(confine(NULL, err));
    OPH_TRY(oph_snapshot_of_manifest(path, &job->snapshot, err));
    oph_put_manifest(job->reply, &job->snapshot.manifest);
    oph_put_str(job->reply, "sanitizer", oph_sanitize_find_library(&job->limits));
    return OPH_OK;
}

static oph_status run_prebuild(struct job *job, oph_error *err)
{
    struct oph_order order = {.precise = oph_get_bool(job->request, "precise"),
                              .deterministic = oph_get_bool(job->request, "deterministic"),
                              .limits = &job->limits};
    msgpack_object_array targets = oph_get_array(job->request, "targets");
    for (uint32_t i = 0; i < targets.size; i++)
        oph_words_add_new(&order.targets, oph_as_str(&targets.ptr[i]) ?: "");
    if (!order.targets.count)
        oph_words_add(&order.targets, OPH_TARGET_NATIVE);
    OPH_TRY(need_path(job, "destination", &order.destination, err));
    job->devices = OPH_ANY_DEVICE;
    OPH_TRY(take_and_cache(job, -1, err));
    struct oph_workshop workshop = {&job->snapshot, job->cache, .shown = job->shown};
    struct oph_prebuilt prebuilt;
    OPH_TRY(oph_prebuild(&workshop, &order, &prebuilt, err));
    put_words(job->reply, "targets", prebuilt.targets);
    put_words(job->reply, "devices", prebuilt.devices);
    oph_put_int(job->reply, "builds", (int64_t)prebuilt.n_builds);
    return oph_disk_write_fd(job->fd, "the built plugin", prebuilt.pack.encoded, err);
}

static oph_status run_unpack(struct job *job, oph_error *err)
{
    const char *folder;
    OPH_TRY(need_path(job, "destination", &folder, err));
    if (is_worth_making(folder, job->fd))
        OPH_TRY(oph_unpack_make_folder(folder, err));
    OPH_TRY(confine(folder, err));
    OPH_TRY(oph_pack_read(job->fd, &job->snapshot.pack, err));
    return oph_unpack(&job->snapshot.pack, folder, err);
}

static oph_status run_import(struct job *job, oph_error *err)
{
    return oph_import_run(job->request, job->fd, job->reply, err);
}

static struct oph_limits read_limits(const msgpack_object *request)
{
    double whole_seconds = (double)oph_get_int(request, "build_seconds", OPH_DEFAULT_BUILD_SECONDS);
    double seconds = oph_get_float(request, "build_seconds", whole_seconds);
    return (struct oph_limits){.seconds = seconds,
                               .deadline_ns = oph_deadline_in(seconds),
                               .memory_bytes = (uint64_t)oph_get_int(
                                   request, "build_memory_bytes", OPH_DEFAULT_BUILD_MEMORY_BYTES),
                               .cache_bytes = (uint64_t)oph_get_int(request, "cache_limit_bytes",
                                                                    OPH_DEFAULT_CACHE_LIMIT_BYTES)};
}

oph_status oph_job_run(const struct oph_message *request, struct oph_writer *reply, int *out_pin,
                       oph_error *err)
{
    static const struct {
        const char *name;
        oph_status (*run)(struct job *, oph_error *);
        bool needs_fd;
    } kinds[] = {{"read", run_read, false},       {"build", run_build, true},
                 {"store", run_store, true},      {"pack", run_pack, true},
                 {"header", run_header, false},   {"prebuild", run_prebuild, true},
                 {"unpack", run_unpack, true},    {"import", run_import, true},
                 {"devices", run_devices, false}, {"source", run_source, true},
                 {"mark", run_mark, false},       {"examples", run_examples, false}};
    const msgpack_object *root = &request->root;
    struct job job = {.request = root,
                      .fd = request->n_fds ? request->fds[0] : -1,
                      .shown = oph_get_str(root, "origin") ?: oph_get_str(root, "name") ?: "plugin",
                      .limits = read_limits(root),
                      .reply = reply};
    OPH_CACHE(cache);
    job.cache = &cache;
    for (size_t i = 0; i < OPH_COUNT(kinds); i++) {
        if (!oph_streq(oph_get_str(root, "job"), kinds[i].name))
            continue;
        if (kinds[i].needs_fd && job.fd < 0)
            return lacks("fd", err);
        OPH_TRY(kinds[i].run(&job, err));
        *out_pin = oph_steal_fd(&cache.pin);
        return OPH_OK;
    }
    return lacks("job that it knows", err);
}
