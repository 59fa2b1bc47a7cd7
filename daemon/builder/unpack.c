/* A file is an earlier build's if that build's index has its hash. */
#include "unpack.h"

#include "built.h"
#include "names.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#define DRAFT_PREFIX OPH_RESERVED_PREFIX "draft-"

static const char *path_in(const char *folder, const char *name)
{
    return oph_pool_format("%s/%s", folder, name);
}

static bool exists(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

static bool is_plain_file(const char *path)
{
    struct stat about;
    return lstat(path, &about) == 0 && S_ISREG(about.st_mode);
}

/* Gives NULL when there is no index, as after a first build that was cut short. */
static oph_status read_earlier(const char *folder, json_t **out_files, oph_error *err)
{
    const char *path = path_in(folder, OPH_BUILT_INDEX);
    *out_files = NULL;
    if (exists(folder) && access(path_in(folder, "."), F_OK) != 0)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot write into %s", folder);
    if (!exists(path_in(folder, OPH_BUILT_FOLDER)) && oph_disk_list(folder).count)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "%s is not empty, and holds no earlier build; name another folder",
                             folder);
    if (!exists(path))
        return OPH_OK;
    struct oph_bytes text;
    json_t *index;
    if (oph_disk_read(path, OPH_MAX_INDEX_BYTES, &text, err) != OPH_OK ||
        oph_built_parse(path, text, &index, err) != OPH_OK)
        return oph_error_prefix(err, OPH_INVALID_ARGUMENT,
                                "cannot tell what an earlier build wrote: ");
    *out_files = json_object_get(index, "files");
    return OPH_OK;
}

static bool is_earlier(const json_t *files, const char *folder, const char *name)
{
    const char *path = path_in(folder, name);
    struct oph_hash hash;
    return is_plain_file(path) && oph_hash_file(path, &hash) &&
           oph_streq(hash.text, json_string_value(json_object_get(files, name)));
}

static bool is_in_place(const char *folder, const struct oph_pack_file *file)
{
    const char *path = path_in(folder, file->name);
    return is_plain_file(path) && oph_disk_holds(path, OPH_ONE_PIECE(file->content));
}

static oph_status check_files(const struct oph_pack *pack, const char *folder,
                              const json_t *earlier, oph_error *err)
{
    for (size_t i = 0; i < pack->n_files; i++) {
        const char *name = pack->files[i].name, *path = path_in(folder, name);
        if (name[0] == '/' || oph_name_ups(name))
            return oph_error_set(err, OPH_INVALID_ARGUMENT, "%s lies outside the plugin", name);
        if (!exists(path) || oph_streq(name, OPH_BUILT_INDEX) ||
            is_in_place(folder, &pack->files[i]) || is_earlier(earlier, folder, name))
            continue;
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "%s %s \"ophost build\"%s; move it away, or name another folder", path,
                             json_object_get(earlier, name)
                                 ? "has been changed since"
                                 : "is in the way, and was not written by",
                             json_object_get(earlier, name) ? " wrote it" : "");
    }
    return OPH_OK;
}

oph_status oph_unpack_check(const struct oph_pack *pack, const char *folder, oph_error *err)
{
    json_t *earlier;
    OPH_TRY(read_earlier(folder, &earlier, err));
    return check_files(pack, folder, earlier, err);
}

oph_status oph_unpack_make_folder(const char *folder, oph_error *err)
{
    if (exists(folder))
        return OPH_OK;
    OPH_TRY(oph_unpack_make_folder(oph_name_folder(folder), err));
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot make the folder %s", folder);
    return OPH_OK;
}

/* Beside the file, and the same each time, so that the next build takes over a killed one's. */
static const char *draft_of(const char *folder, const char *name)
{
    return oph_pool_format("%s/" DRAFT_PREFIX "%s", oph_name_folder(path_in(folder, name)),
                           oph_hash_bytes((struct oph_bytes){name, strlen(name)}).text);
}

static oph_status write_drafts(const struct oph_pack *pack, const char *folder,
                               struct oph_words *names, oph_error *err)
{
    OPH_TRY(oph_unpack_make_folder(path_in(folder, OPH_BUILT_FOLDER), err));
    for (size_t i = 0; i < pack->n_files; i++) {
        const struct oph_pack_file *file = &pack->files[i];
        const char *draft = draft_of(folder, file->name);
        unlink(draft);
        if (is_in_place(folder, file))
            continue;
        oph_words_add(names, file->name);
        OPH_TRY(oph_unpack_make_folder(oph_name_folder(draft), err));
        OPH_TRY(oph_disk_write(draft, OPH_ONE_PIECE(file->content), err));
    }
    return OPH_OK;
}

/* A daemon that watches the folder must find what the index and the manifest name. */
static int turn_of(const char *name)
{
    return oph_streq(name, OPH_MANIFEST_NAME) ? 2 : oph_streq(name, OPH_BUILT_INDEX);
}

static oph_status publish(const char *folder, const struct oph_words *names, oph_error *err)
{
    for (int turn = 0; turn <= turn_of(OPH_MANIFEST_NAME); turn++) {
        for (size_t i = 0; i < names->count; i++) {
            const char *name = names->items[i], *path = path_in(folder, name);
            if (turn_of(name) == turn && rename(draft_of(folder, name), path) != 0)
                return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", path);
        }
    }
    return OPH_OK;
}

static void remove_stale(const struct oph_pack *pack, const char *folder, json_t *earlier)
{
    const char *name;
    json_t *hash;
    json_object_foreach (earlier, name, hash) {
        if (oph_pack_find(pack, name) || !is_earlier(earlier, folder, name))
            continue;
        /* And then each folder that this leaves empty. */
        for (const char *gone = name; *gone && remove(path_in(folder, gone)) == 0;)
            gone = oph_name_folder(gone);
    }
}

oph_status oph_unpack(const struct oph_pack *pack, const char *folder, oph_error *err)
{
    OPH_AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) != 0)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot write into %s", folder);
    json_t *earlier;
    OPH_TRY(read_earlier(folder, &earlier, err));
    OPH_TRY(check_files(pack, folder, earlier, err));
    /* All is written before anything is replaced, so a full disk leaves the earlier build whole. */
    struct oph_words names = {0};
    oph_status status = write_drafts(pack, folder, &names, err) ?: publish(folder, &names, err);
    for (size_t i = 0; status != OPH_OK && i < names.count; i++)
        unlink(draft_of(folder, names.items[i]));
    if (status == OPH_OK)
        remove_stale(pack, folder, earlier);
    return status;
}
