/* Makes a whole and consistent version from each kind of origin. */
#include "snapshot.h"

#include "collector.h"
#include "contract.h"
#include "elf_file.h"
#include "names.h"

#define MAX_READINGS 6

/* A kernel file is packed under one name, with a manifest that no user has written. */
#define LONE_NAME "kernel" OPH_KERNEL_SUFFIX
#define LONE_MANIFEST "# Made by ophost for one kernel file.\nsources: [" LONE_NAME "]\n"
/* A graph is packed with the ops that it calls, so its version changes with theirs. */
#define USES_NAME "uses.msgpack"
/* Far more than a module may have, so that one which is too large is told so. */
#define MAX_PYTHON_BYTES (64 * OPH_MIB)

static oph_status parse_manifest(struct oph_snapshot *snapshot, const char *shown,
                                 struct oph_manifest_files files, oph_error *err)
{
    files.is_lone = snapshot->text.size == strlen(LONE_MANIFEST) &&
                    memcmp(snapshot->text.data, LONE_MANIFEST, snapshot->text.size) == 0;
    const char *suffix = !files.is_lone                  ? "/" OPH_MANIFEST_NAME
                         : oph_kernel_stem_length(shown) ? ""
                                                         : OPH_KERNEL_SUFFIX;
    return oph_manifest_parse(oph_pool_format("%s%s", shown, suffix), snapshot->text, &files,
                              &snapshot->manifest, err);
}

/* Gathers the files that a list of paths names. */
static oph_status gather_list(struct oph_collector *collector, const struct oph_yaml *list,
                              enum oph_file_role role, oph_error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct oph_yaml *item = list->entries[i].value;
        if (!collector->home.path)
            return oph_yaml_fail(item, err,
                                 "a definition has no folder, so it cannot have the file %s; use "
                                 "\"code\" or \"library\"",
                                 item->text);
        OPH_TRY_AT(item, oph_collector_need(collector, collector->home, item->text, role, err));
    }
    return OPH_OK;
}

static oph_status gather_library(struct oph_collector *collector, const struct oph_yaml *library,
                                 oph_error *err)
{
    /* A bare name that is no file of the plugin's is a soname. */
    OPH_TRY_AT(library, (strchr(library->text, '/') ? oph_collector_need : oph_collector_seek)(
                            collector, collector->home, library->text, OPH_FILE_LIBRARY, err));
    return OPH_OK;
}

static oph_status note_folders(struct oph_collector *collector, const struct oph_manifest *manifest,
                               oph_error *err)
{
    for (size_t i = 0; i < manifest->all_flags.n_paths; i++) {
        const struct oph_path_flag *flag = &manifest->all_flags.paths[i];
        bool absolute = flag->path[0] == '/';
        if (flag->kind == OPH_PATH_HEADER)
            continue;
        if (!absolute && !collector->home.path)
            return oph_yaml_fail(flag->place, err,
                                 "a definition has no folder, so \"%s\" must be an absolute path",
                                 flag->path);
        struct oph_place folder = oph_place_join(collector->home, flag->path);
        if (flag->kind == OPH_PATH_HEADER_FOLDER)
            *OPH_APPEND(collector->header_folders, collector->n_header_folders) = folder;
        else if (!absolute)
            *OPH_APPEND(collector->library_folders, collector->n_library_folders) = folder;
    }
    return OPH_OK;
}

static oph_status gather_for_code(struct oph_collector *collector, const struct oph_yaml *code,
                                  oph_error *err)
{
    return code ? oph_collector_seek_includes(collector, collector->home,
                                              (struct oph_bytes){code->text, strlen(code->text)},
                                              err)
                : OPH_OK;
}

static oph_status gather_for_compiler(struct oph_collector *collector,
                                      const struct oph_manifest *manifest, oph_error *err)
{
    OPH_TRY(gather_list(collector, manifest->sources, OPH_FILE_SOURCE, err));
    for (size_t i = 0; i < manifest->n_forms; i++) {
        OPH_TRY(gather_list(collector, manifest->forms[i]->sources, OPH_FILE_SOURCE, err));
        OPH_TRY(gather_for_code(collector, manifest->forms[i]->code, err));
    }
    OPH_TRY(gather_for_code(collector, manifest->code, err));
    for (size_t i = 0; i < manifest->all_flags.n_paths; i++)
        if (manifest->all_flags.paths[i].kind == OPH_PATH_HEADER)
            OPH_TRY(oph_collector_seek_header(collector, &collector->home,
                                              manifest->all_flags.paths[i].path, err));
    for (size_t i = 0; i < manifest->all_flags.libraries.count; i++)
        OPH_TRY(oph_collector_seek_linked(collector, manifest->all_flags.libraries.items[i], err));
    return OPH_OK;
}

static oph_status parse_index(struct oph_snapshot *snapshot, struct oph_bytes text, oph_error *err)
{
    const struct oph_yaml *built = snapshot->manifest.built;
    if (text.size > OPH_MAX_INDEX_BYTES)
        return oph_yaml_fail(built, err, "%s is over %zu MiB", built->text,
                             OPH_MAX_INDEX_BYTES / OPH_MIB);
    OPH_TRY_AT(built, oph_built_parse(built->text, text, &snapshot->index, err));
    return OPH_OK;
}

/* The builds for every target, so that the version is the same on each machine. */
static oph_status gather_built(struct oph_collector *collector, const struct oph_yaml *built,
                               oph_error *err)
{
    struct oph_snapshot *snapshot = collector->snapshot;
    const struct oph_yaml *list;
    OPH_TRY(oph_yaml_texts(built, "built", &list, err));
    OPH_TRY(gather_list(collector, list, OPH_FILE_DATA, err));
    const struct oph_pack_file *file = snapshot->pack.files; /* which is not sorted yet */
    while (!oph_streq(file->name, oph_name_join("", built->text)))
        file++;
    OPH_TRY(parse_index(snapshot, file->content, err));
    struct oph_words libraries = oph_built_libraries(snapshot->index);
    for (size_t i = 0; i < libraries.count; i++)
        OPH_TRY_AT(built, oph_collector_need(collector, collector->home, libraries.items[i],
                                             OPH_FILE_LIBRARY, err));
    return OPH_OK;
}

static oph_status collect_module(void *arg, const struct oph_yaml *name,
                                 struct oph_bytes *out_content, oph_error *err)
{
    struct oph_collector *collector = arg;
    if (!collector->home.path)
        return oph_yaml_fail(
            name, err, "a definition has no folder, so it cannot have the file %s; use \"kernels\"",
            name->text);
    OPH_TRY_AT(name,
               oph_collector_need(collector, collector->home, name->text, OPH_FILE_DATA, err));
    *out_content = oph_collector_content(collector, oph_name_join("", name->text));
    return OPH_OK;
}

static oph_status take_lone_module(void *arg, __attribute__((unused)) const struct oph_yaml *name,
                                   struct oph_bytes *out_content,
                                   __attribute__((unused)) oph_error *err)
{
    *out_content = oph_collector_content(arg, LONE_NAME);
    return OPH_OK;
}

static oph_status read_marked(const char *path, struct oph_bytes *out_text, oph_error *err)
{
    OPH_TRY(oph_disk_read(path, MAX_PYTHON_BYTES, out_text, err));
    if (oph_kernel_source_is_marked(
            &(struct oph_kernel_source){path, 1, out_text->data, out_text->size}))
        return OPH_OK;
    return oph_error_set(
        err, OPH_BUILD_ERROR,
        "%s has no kernel, expected a function with a decorator such as @ophost.kernel", path);
}

bool oph_snapshot_is_marked(const char *path)
{
    return read_marked(path, &(struct oph_bytes){0}, NULL) == OPH_OK;
}

static oph_status gather_lone(struct oph_snapshot *snapshot, const char *path, oph_error *err)
{
    OPH_AUTO(oph_collector_fini) struct oph_collector collector = {.snapshot = snapshot};
    struct oph_bytes text;
    OPH_TRY(oph_collector_watch(&collector, path, err));
    snapshot->is_unmarked = true;
    OPH_TRY(read_marked(path, &text, err));
    snapshot->is_unmarked = false;
    snapshot->text = (struct oph_bytes){LONE_MANIFEST, strlen(LONE_MANIFEST)};
    OPH_TRY(oph_collector_put(&collector, OPH_MANIFEST_NAME, snapshot->text, err));
    OPH_TRY(oph_collector_put(&collector, LONE_NAME, text, err));
    return parse_manifest(snapshot, path,
                          (struct oph_manifest_files){take_lone_module, .arg = &collector}, err);
}

/* Without a folder, it is a definition, whose text is in the snapshot already. */
static oph_status gather_manifest(struct oph_collector *collector, const char *shown,
                                  oph_error *err)
{
    struct oph_snapshot *snapshot = collector->snapshot;
    if (collector->home.path) {
        const char *path = oph_place_join(collector->home, OPH_MANIFEST_NAME).path;
        OPH_TRY(oph_collector_watch(collector, path, err));
        OPH_TRY(oph_disk_read(path, OPH_MAX_MANIFEST_BYTES, &snapshot->text, err));
    }
    OPH_TRY(oph_collector_put(collector, OPH_MANIFEST_NAME, snapshot->text, err));
    struct oph_manifest_files files = {collect_module, collector, !collector->home.path,
                                       .uses = snapshot->uses};
    OPH_TRY(parse_manifest(snapshot, shown, files, err));
    return snapshot->manifest.graph ? oph_collector_put(collector, USES_NAME, snapshot->uses, err)
                                    : OPH_OK;
}

static oph_status gather(struct oph_snapshot *snapshot, const char *folder, const char *shown,
                         oph_error *err)
{
    OPH_AUTO(oph_collector_fini)
    struct oph_collector collector = {.snapshot = snapshot, .home = {"", folder}};
    OPH_TRY(gather_manifest(&collector, shown, err));

    const struct oph_manifest *manifest = &snapshot->manifest;
    OPH_TRY(note_folders(&collector, manifest, err));
    if (manifest->built)
        OPH_TRY(gather_built(&collector, manifest->built, err));
    OPH_TRY(gather_list(&collector, manifest->data, OPH_FILE_DATA, err));
    if (manifest->library)
        OPH_TRY(gather_library(&collector, manifest->library, err));
    OPH_TRY(gather_for_compiler(&collector, manifest, err));
    return oph_collector_follow(&collector, err);
}

static bool stamps_hold(const struct oph_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->n_looked; i++) {
        const struct oph_stamped *file = &snapshot->looked[i];
        if (file->stamp == OPH_STAMP_UNSETTLED || file->stamp != oph_file_stamp(file->path))
            return false;
    }
    return true;
}

/* Stamps say nothing about a file that was saved a moment ago. Then the proof that nothing is torn
 * is a second reading with the same outcome. */
oph_status oph_snapshot_of_path(const char *path, struct oph_snapshot *out_snapshot, oph_error *err)
{
    const void *mark = oph_pool_mark();
    struct oph_hash last_hash = {0};
    oph_status last_status = OPH_OK;
    for (int reading = 0; reading < MAX_READINGS; reading++) {
        oph_pool_release(mark);
        *out_snapshot = (struct oph_snapshot){0};
        oph_status status = oph_plugin_is_file(path) ? gather_lone(out_snapshot, path, err)
                                                     : gather(out_snapshot, path, path, err);
        oph_pack_seal(&out_snapshot->pack);
        if (stamps_hold(out_snapshot) ||
            (status == last_status && oph_streq(out_snapshot->pack.hash.text, last_hash.text)))
            return status;
        last_hash = out_snapshot->pack.hash;
        last_status = status;
    }
    /* The files may come to rest just as these stamps have them, and must be read again even so. */
    out_snapshot->looked[0].stamp = OPH_STAMP_UNSETTLED;
    return oph_error_set(err, OPH_BUILD_ERROR, "the files of %s kept changing while they were read",
                         path);
}

oph_status oph_snapshot_of_manifest(const char *path, struct oph_snapshot *out_snapshot,
                                    oph_error *err)
{
    *out_snapshot = (struct oph_snapshot){0};
    if (oph_plugin_is_file(path))
        return gather_lone(out_snapshot, path, err);
    OPH_AUTO(oph_collector_fini)
    struct oph_collector collector = {.snapshot = out_snapshot, .home = {"", path}};
    return gather_manifest(&collector, path, err);
}

oph_status oph_snapshot_of_text(const char *shown, const char *text, struct oph_bytes uses,
                                struct oph_snapshot *out_snapshot, oph_error *err)
{
    *out_snapshot = (struct oph_snapshot){.text = {text, strlen(text)}, .uses = uses};
    OPH_TRY(gather(out_snapshot, NULL, shown, err));
    oph_pack_seal(&out_snapshot->pack);
    return OPH_OK;
}

static oph_status check_packed(const struct oph_pack *pack, const struct oph_yaml *path,
                               oph_error *err)
{
    if (oph_pack_find(pack, oph_name_join("", path->text)))
        return OPH_OK;
    return oph_yaml_fail(path, err, "the pack does not hold %s", path->text);
}

static oph_status unpack_module(void *pack, const struct oph_yaml *name,
                                struct oph_bytes *out_content, oph_error *err)
{
    OPH_TRY(check_packed(pack, name, err));
    *out_content = oph_pack_find(pack, oph_name_join("", name->text))->content;
    return OPH_OK;
}

static oph_status check_all_packed(const struct oph_pack *pack, const struct oph_yaml *list,
                                   oph_error *err)
{
    for (size_t i = 0; i < list->count; i++)
        OPH_TRY(check_packed(pack, list->entries[i].value, err));
    return OPH_OK;
}

static oph_status check_packed_library(const struct oph_pack *pack, const struct oph_yaml *library,
                                       oph_error *err)
{
    const struct oph_pack_file *file = oph_pack_find(pack, oph_name_join("", library->text));
    if (!file)
        return strchr(library->text, '/') ? check_packed(pack, library, err) : OPH_OK;
    struct oph_elf elf;
    OPH_TRY_AT(library, oph_elf_parse(library->text, file->content, &elf, err));
    return OPH_OK;
}

static oph_status check_packed_builds(struct oph_snapshot *snapshot, oph_error *err)
{
    const struct oph_pack *pack = &snapshot->pack;
    const struct oph_yaml *built = snapshot->manifest.built;
    OPH_TRY(check_packed(pack, built, err));
    OPH_TRY(
        parse_index(snapshot, oph_pack_find(pack, oph_name_join("", built->text))->content, err));
    struct oph_words libraries = oph_built_libraries(snapshot->index);
    for (size_t i = 0; i < libraries.count; i++)
        OPH_TRY(check_packed_library(pack, oph_yaml_new_text(built, libraries.items[i]), err));
    return OPH_OK;
}

oph_status oph_snapshot_of_pack(const char *shown, int fd, struct oph_snapshot *out_snapshot,
                                oph_error *err)
{
    const struct oph_pack *pack = &out_snapshot->pack;
    const struct oph_manifest *manifest = &out_snapshot->manifest;
    *out_snapshot = (struct oph_snapshot){0};
    OPH_TRY(oph_pack_read(fd, &out_snapshot->pack, err));
    out_snapshot->text = oph_pack_find(pack, OPH_MANIFEST_NAME)->content;
    const struct oph_pack_file *uses = oph_pack_find(pack, USES_NAME);
    struct oph_manifest_files files = {unpack_module, &out_snapshot->pack, uses != NULL,
                                       .uses = uses ? uses->content : (struct oph_bytes){0}};
    OPH_TRY(parse_manifest(out_snapshot, shown, files, err));

    OPH_TRY(check_all_packed(pack, manifest->sources, err));
    OPH_TRY(check_all_packed(pack, manifest->data, err));
    for (size_t i = 0; i < manifest->n_forms; i++)
        OPH_TRY(check_all_packed(pack, manifest->forms[i]->sources, err));
    if (manifest->built)
        OPH_TRY(check_packed_builds(out_snapshot, err));
    return manifest->library ? check_packed_library(pack, manifest->library, err) : OPH_OK;
}
