/* Keeps a version's builds, and asks builders for those that are wanted. */
#include "version.h"

#include "protocol/schema.h"
#include "variant.h"

#define FIRST_BACKOFF_NS (100 * OPH_MS)
#define MAX_BACKOFF_NS (10 * OPH_SECOND)

struct oph_version *oph_version_new(struct oph_message *reply)
{
    struct oph_version *version = OPH_NEW(struct oph_version);
    version->refs = 1;
    version->read = *reply;
    *reply = (struct oph_message){0};
    const msgpack_object *root = &version->read.root;
    version->hash = oph_get_str(root, "hash");
    version->name = oph_get_str(root, "version");
    version->group = oph_get_str(root, "group");
    version->ops = oph_get_array(root, "ops");
    version->on_trial = true;
    for (uint32_t i = 0; i < version->ops.size; i++)
        version->devices |= oph_schema_devices_in(oph_get(&version->ops.ptr[i], "schema"));
    return version;
}

struct oph_version *oph_version_ref(struct oph_version *version)
{
    version->refs++;
    return version;
}

void oph_version_unref(struct oph_version *version)
{
    if (!version || --version->refs)
        return;
    oph_job_cancel(version->job);
    for (struct oph_build *build; (build = version->builds); free(build)) {
        version->builds = build->next;
        free(build->variant);
        free(build->library);
        free(build->symbol);
        free(build->callees);
        free(build->error);
    }
    oph_uses_fini(&version->uses);
    oph_message_fini(&version->read);
    free(version->plugin);
    free(version->path);
    free(version->folder);
    oph_strings_fini(&version->readable);
    free(version);
}

void oph_version_assign(struct oph_version **slot, struct oph_version *version)
{
    struct oph_version *old = *slot;
    *slot = version ? oph_version_ref(version) : NULL;
    oph_version_unref(old);
}

struct oph_uses oph_uses_copy(const struct oph_uses *uses)
{
    struct oph_uses copy = {oph_need(calloc(uses->count + 1, sizeof *copy.items)), uses->count};
    for (size_t i = 0; i < uses->count; i++) {
        oph_replace(&copy.items[i].op, uses->items[i].op);
        oph_version_assign(&copy.items[i].version, uses->items[i].version);
    }
    return copy;
}

void oph_uses_fini(struct oph_uses *uses)
{
    for (size_t i = 0; i < uses->count; i++) {
        free(uses->items[i].op);
        oph_version_unref(uses->items[i].version);
    }
    free(uses->items);
    *uses = (struct oph_uses){0};
}

const msgpack_object *oph_version_op(const struct oph_version *version, const char *name)
{
    for (uint32_t i = 0; version && i < version->ops.size; i++)
        if (oph_streq(oph_get_str(&version->ops.ptr[i], "name"), name))
            return &version->ops.ptr[i];
    return NULL;
}

/* The kinds whose first device the op has had to do without. */
static int absent_kinds(const struct oph_version *version, const msgpack_object *op)
{
    int kinds = 0;
    OPH_EACH (build, version->builds)
        if (build->op == op && build->is_absent && !build->device.device_id)
            kinds |= build->device.device_type;
    return kinds;
}

oph_device oph_version_default_device(const struct oph_version *version, const msgpack_object *op)
{
    OPH_AUTO_FREE char *variant = oph_variant_nearest(op, "", absent_kinds(version, op));
    return oph_variant_device(variant);
}

/* The bundled ops and the kernel compiler are known to be sound, and a daemon must not take a GPU
 * just by starting. */
void oph_version_add_first_variants(struct oph_version *version)
{
    for (size_t i = 0; i < version->ops.size; i++) {
        bool is_sound = version->origin == OPH_ORIGIN_BUNDLED ||
                        oph_get_bool(oph_get(&version->ops.ptr[i], "schema"), "kernel");
        OPH_EACH_DEVICE_KIND (kind) {
            OPH_AUTO_FREE char *asked = oph_format(";@%s", oph_device_kind_name(kind));
            if (kind == OPH_DEVICE_CPU || !is_sound)
                oph_version_variant(version, oph_get_str(&version->ops.ptr[i], "name"), asked);
        }
    }
}

struct oph_build *oph_version_variant(struct oph_version *version, const char *op_name,
                                      const char *asked)
{
    const msgpack_object *op = oph_version_op(version, op_name);
    if (!op)
        return NULL;
    OPH_AUTO_FREE char *variant = oph_variant_nearest(op, asked ?: "", absent_kinds(version, op));
    const char *shape = oph_variant_shape(variant);
    bool adds_shape = !oph_streq(shape, oph_variant_shape(oph_get_str(op, "first_variant")));
    size_t n_shapes = 0;
    struct oph_build **link = &version->builds;
    for (; *link; link = &(*link)->next) {
        if ((*link)->op != op)
            continue;
        if (oph_streq((*link)->variant, variant))
            return *link;
        n_shapes += (*link)->adds_shape;
        adds_shape &= !oph_streq(oph_variant_shape((*link)->variant), shape);
    }
    if (adds_shape && n_shapes == (oph_variant_is_typed(op) ? OPH_MAX_TYPE_SETS : OPH_MAX_SHAPES))
        return NULL;
    struct oph_build *build = *link = OPH_NEW(struct oph_build);
    build->version = version;
    build->op = op;
    build->device = oph_variant_device(variant);
    build->variant = oph_steal(&variant);
    build->adds_shape = adds_shape;
    return build;
}

void oph_build_fail(struct oph_build *build, oph_status status, const char *error, bool try_again)
{
    build->failure = status;
    oph_replace(&build->error, error);
    build->n_failures = OPH_MIN(build->n_failures + 1, 16);
    if (!try_again || build->n_failures > 1)
        build->retry_ns =
            oph_now_ns() + OPH_MIN(FIRST_BACKOFF_NS << (build->n_failures - 1), MAX_BACKOFF_NS);
}

static bool take_callees(struct oph_build *build, msgpack_object_array callees)
{
    const struct oph_uses *uses = &build->version->uses;
    free(build->callees);
    build->callees =
        callees.size ? oph_need(calloc(callees.size, sizeof(struct oph_build *))) : NULL;
    for (build->n_callees = 0; build->n_callees < callees.size; build->n_callees++) {
        const msgpack_object *wanted = &callees.ptr[build->n_callees];
        struct oph_build **callee = &build->callees[build->n_callees];
        for (const struct oph_use *use = uses->items; use < uses->items + uses->count; use++)
            if (oph_streq(use->op, oph_get_str(wanted, "op")))
                *callee =
                    oph_version_variant(use->version, use->op, oph_get_str(wanted, "variant"));
        if (!*callee)
            return false;
    }
    return true;
}

static void take_build(struct oph_build *build, const msgpack_object *reply)
{
    oph_error err;
    build->state = OPH_BUILD_UNBUILT;
    if (oph_get_error(reply, &err) != OPH_OK) {
        oph_build_fail(build, err.status, err.message, false);
        return;
    }
    msgpack_object_array made = oph_get_array(reply, "builds");
    for (const msgpack_object *item = made.ptr; item < made.ptr + made.size; item++) {
        if (!oph_streq(oph_get_str(item, "op"), oph_build_op(build)) ||
            !oph_streq(oph_get_str(item, "variant"), build->variant))
            continue;
        if (oph_get_error(item, &err) != OPH_OK) {
            build->is_absent = err.status != OPH_INVALID_ARGUMENT;
            build->is_unsuited =
                !build->is_absent &&
                !oph_streq(build->variant, oph_get_str(build->op, "first_variant"));
            oph_build_fail(build, err.status, err.message, false);
            return;
        }
        if (!take_callees(build, oph_get_array(item, "callees"))) {
            oph_build_fail(build, OPH_LIMIT_EXCEEDED,
                           "an op that it calls has its limit of shapes or types", false);
            return;
        }
        oph_replace(&build->library, oph_get_str(item, "library"));
        oph_replace(&build->symbol, oph_get_str(item, "symbol"));
        build->state = OPH_BUILD_DONE;
        build->is_fresh = true;
        return;
    }
    oph_build_fail(build, OPH_BUILD_ERROR, "the builder does not know this variant", false);
}

static void on_built(void *owner, struct oph_message *reply)
{
    struct oph_version *version = owner;
    version->job = NULL;
    if (reply->n_fds) {
        oph_replace(&version->folder, oph_get_str(&reply->root, "folder"));
        oph_closep(&version->read.fds[0]);
        version->read.fds[0] = oph_message_take_fd(reply, 0);
    }
    msgpack_object_array paths = oph_get_array(&reply->root, "readable");
    for (uint32_t i = 0; i < paths.size; i++) {
        const char *path = oph_as_str(&paths.ptr[i]);
        if (path && !oph_strings_has(&version->readable, path))
            oph_append(&version->readable, path);
    }
    OPH_EACH (build, version->builds)
        if (build->state == OPH_BUILD_RUNNING)
            take_build(build, &reply->root);
}

/* Once a version serves, one variant's error must not fail another, so each has its own job. */
static void start_job(struct oph_version *version, struct oph_build *wanted)
{
    OPH_WRITER(request);
    oph_put_str(&request, "name", version->plugin);
    oph_put_str(&request, "origin", version->path);
    oph_put_array(&request, "variants");
    OPH_EACH (build, version->builds) {
        if (build != wanted &&
            (!version->on_trial || build->state == OPH_BUILD_DONE || oph_build_is_excused(build)))
            continue;
        build->state = OPH_BUILD_RUNNING;
        oph_put_map(&request, NULL);
        oph_put_str(&request, "op", oph_build_op(build));
        oph_put_str(&request, "variant", build->variant);
        oph_put_end(&request);
    }
    oph_put_end(&request);
    version->job = oph_job_start("build", &request, version->read.fds[0], on_built, version);
}

static bool files_are_there(const struct oph_version *version, const struct oph_build *build)
{
    msgpack_object_array data = oph_get_array(&version->read.root, "data");
    for (uint32_t i = 0; i < data.size; i++) {
        OPH_AUTO_FREE char *path = oph_format("%s/%s", version->folder, oph_as_str(&data.ptr[i]));
        if (access(path, R_OK) != 0)
            return false;
    }
    return !build->library || build->library[0] != '/' || access(build->library, R_OK) == 0;
}

static enum oph_progress build_one(struct oph_version *version, struct oph_build *build,
                                   oph_error *err)
{
    if (build->is_unsuited || (build->retry_ns && !oph_time_is_up(build->retry_ns))) {
        oph_error_write(err, build->failure, "%s", build->error);
        return OPH_FAILED;
    }
    if (build->state == OPH_BUILD_DONE) {
        if (build->is_fresh || files_are_there(version, build))
            return OPH_READY;
        build->state = OPH_BUILD_UNBUILT;
    }
    if (!version->job)
        start_job(version, build);
    return OPH_PENDING;
}

enum oph_progress oph_version_build(struct oph_version *version, struct oph_build *build,
                                    oph_error *err)
{
    enum oph_progress progress = build_one(version, build, err);
    for (size_t i = 0; progress == OPH_READY && i < build->n_callees; i++)
        progress = build_one(build->callees[i]->version, build->callees[i], err);
    return progress;
}
