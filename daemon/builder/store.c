/* Writes a file durably and atomically. */
#include "store.h"

#include "contract.h"
#include "names.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#define DRAFT_PREFIX OPH_RESERVED_PREFIX "draft-"

static oph_status sync_path(const char *path, oph_error *err)
{
    OPH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot sync %s", path);
    return OPH_OK;
}

oph_status oph_store_make_folder(const char *folder, oph_error *err)
{
    if (access(folder, F_OK) == 0)
        return OPH_OK;
    const char *parent = oph_name_folder(folder);
    OPH_TRY(oph_store_make_folder(parent, err));
    OPH_TRY(oph_make_folders(folder, err));
    return sync_path(parent, err);
}

/* A draft is locked while its builder lives. */
static void remove_dead_drafts(const char *folder)
{
    struct oph_words names = oph_disk_list(folder);
    for (size_t i = 0; i < names.count; i++) {
        if (!oph_text_after(names.items[i], DRAFT_PREFIX))
            continue;
        const char *path = oph_pool_format("%s/%s", folder, names.items[i]);
        OPH_AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlink(path);
    }
}

static bool give_name(int fd, const char *path)
{
    const char *link = oph_pool_format("/proc/self/fd/%d", fd);
    return linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* The draft has no name until it is whole, where the file system allows that. It needs one of its
 * own only to replace a file. */
static oph_status write_through(const char *draft, struct oph_pieces content,
                                const char *destination, oph_error *err)
{
    OPH_AUTO_CLOSE int fd = open(oph_name_folder(draft), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    bool nameless = fd >= 0;
    if (!nameless)
        fd = open(draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", destination);
    OPH_TRY(oph_disk_write_fd(fd, destination, content, err));
    if (fsync(fd) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", destination);
    if (nameless && give_name(fd, destination))
        return OPH_OK;
    if ((nameless && !give_name(fd, draft)) || rename(draft, destination) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", destination);
    return OPH_OK;
}

static const char *draft_beside(const char *path)
{
    return oph_pool_format("%s/" DRAFT_PREFIX "%s", oph_name_folder(path), oph_hash_random().text);
}

static oph_status replace_file(const char *path, struct oph_pieces content, oph_error *err)
{
    const char *draft = draft_beside(path);
    oph_status status = write_through(draft, content, path, err);
    unlink(draft);
    return status;
}

/* A new version is worth more than the way back, so a failure here only costs that. */
static void keep_as(const char *path, const char *before)
{
    struct oph_bytes old;
    unlink(before);
    if (link(path, before) != 0 && errno != ENOENT &&
        oph_disk_read(path, 2 * OPH_MAX_VERSION_BYTES, &old, NULL) == OPH_OK)
        replace_file(before, OPH_ONE_PIECE(old), NULL);
}

/* If that fails, the way back is as it was. */
static oph_status replace_and_keep(const char *path, struct oph_pieces content, const char *before,
                                   oph_error *err)
{
    const char *older = draft_beside(path);
    rename(before, older);
    keep_as(path, before);
    oph_status status = replace_file(path, content, err);
    if (status != OPH_OK && rename(older, before) != 0)
        unlink(before);
    unlink(older);
    return status;
}

oph_status oph_store_pack(const struct oph_pack *pack, const char *path, const char *held,
                          oph_error *err)
{
    const char *folder = oph_name_folder(path);
    const char *before = oph_pool_format("%s" OPH_BEFORE_SUFFIX, path),
               *hold = oph_pool_format("%s" OPH_HELD_SUFFIX, path);
    remove_dead_drafts(folder);
    /* First, so that a kill between the two leaves all serving as it was. */
    struct oph_bytes hash = {held, held ? strlen(held) : 0};
    if (held)
        OPH_TRY(replace_file(hold, OPH_ONE_PIECE(hash), err));
    if (!oph_disk_holds(path, pack->encoded)) {
        oph_status status = held ? replace_file(path, pack->encoded, err)
                                 : replace_and_keep(path, pack->encoded, before, err);
        if (status != OPH_OK && held)
            unlink(hold);
        OPH_TRY(status);
    }
    unlink(held ? before : hold);
    /* Also when it was there: its writer may have been killed before this step. */
    return sync_path(folder, err);
}
