/* Writes a file durably and atomically. */
#include "store.h"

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
static oph_status write_through(const char *draft, const struct oph_pack *pack,
                                const char *destination, oph_error *err)
{
    OPH_AUTO_CLOSE int fd = open(oph_name_folder(draft), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    bool nameless = fd >= 0;
    if (!nameless)
        fd = open(draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", destination);
    OPH_TRY(oph_disk_write_fd(fd, destination, pack->encoded, err));
    if (fsync(fd) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", destination);
    if (nameless && give_name(fd, destination))
        return OPH_OK;
    if ((nameless && !give_name(fd, draft)) || rename(draft, destination) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", destination);
    return OPH_OK;
}

oph_status oph_store_pack(const struct oph_pack *pack, const char *path, oph_error *err)
{
    const char *folder = oph_name_folder(path);
    remove_dead_drafts(folder);
    if (!oph_disk_holds(path, pack->encoded)) {
        const char *draft =
            oph_pool_format("%s/" DRAFT_PREFIX "%s", folder, oph_hash_random().text);
        oph_status status = write_through(draft, pack, path, err);
        unlink(draft);
        OPH_TRY(status);
    }
    /* Also when it was there: its writer may have been killed before this step. */
    return sync_path(folder, err);
}
