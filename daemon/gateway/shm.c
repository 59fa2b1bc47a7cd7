/* Keeps mappings by name, inode and size, so that a call on a known file costs one lstat. */
#include "shm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

static bool is_same(const struct oph_shm_file *file, const struct stat *about)
{
    return file->device == about->st_dev && file->inode == about->st_ino &&
           file->size_bytes == (size_t)about->st_size;
}

static oph_status cannot_open(const char *path, oph_error *err)
{
    oph_status status = errno == ENOENT ? OPH_NOT_FOUND : OPH_INVALID_ARGUMENT;
    return oph_error_errno(err, status, "cannot open %s", path);
}

static oph_status check_plain(const char *path, const struct stat *about, oph_error *err)
{
    if (S_ISREG(about->st_mode))
        return OPH_OK;
    return oph_error_set(err, OPH_INVALID_ARGUMENT, "%s is %s, expected a plain file", path,
                         S_ISLNK(about->st_mode)   ? "a symbolic link"
                         : S_ISDIR(about->st_mode) ? "a folder"
                                                   : "a special file");
}

static oph_status look(const char *name, char out_path[PATH_MAX], struct stat *out_about,
                       oph_error *err)
{
    OPH_TRY(oph_path_join(out_path, oph_gateway.shm_folder, name, err));
    if (lstat(out_path, out_about) != 0)
        return cannot_open(out_path, err);
    return check_plain(out_path, out_about, err);
}

static void forget(struct oph_shm_file *file)
{
    oph_tensor_free(file->mapping);
    *file = (struct oph_shm_file){0};
}

/* The name may have come to mean something else since the look. The caller closes *out_fd. */
static oph_status open_plain(const char *path, int *out_fd, struct stat *out_about, oph_error *err)
{
    *out_fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (*out_fd < 0 || fstat(*out_fd, out_about) != 0)
        return cannot_open(path, err);
    return check_plain(path, out_about, err);
}

static oph_status map(struct oph_shm_file *file, oph_connection *connection, const char *path,
                      oph_error *err)
{
    OPH_AUTO_CLOSE int fd = -1;
    struct stat about;
    OPH_TRY(open_plain(path, &fd, &about, err));
    oph_status status =
        about.st_size ? oph_tensor_map_file(connection, fd, &file->mapping, err) : OPH_OK;
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "%s: ", path);
    file->device = about.st_dev;
    file->inode = about.st_ino;
    file->size_bytes = file->mapping ? (size_t)oph_size(file->mapping) : 0;
    oph_gateway_watch_files();
    return OPH_OK;
}

/* The place that has this name, else a free one, else the one that has rested longest. */
static struct oph_shm_file *place_for(struct oph_shm *shm, const char *name)
{
    struct oph_shm_file *oldest = shm->files;
    for (struct oph_shm_file *file = shm->files; file < shm->files + shm->n_files; file++) {
        if (strcmp(file->name, name) == 0)
            return file;
        if (file->last_call < oldest->last_call)
            oldest = file;
    }
    bool may_grow = shm->n_files < OPH_COUNT(shm->files);
    return may_grow && (!shm->n_files || oldest->last_call) ? &shm->files[shm->n_files++] : oldest;
}

oph_status oph_shm_get(struct oph_shm *shm, oph_connection *connection, const char *name,
                       const struct oph_shm_file **out_file, oph_error *err)
{
    struct oph_shm_file *file = place_for(shm, name);
    *out_file = file;
    if (file->last_call == shm->call)
        return strcmp(file->name, name) == 0
                   ? OPH_OK
                   : oph_error_set(err, OPH_LIMIT_EXCEEDED, "a call names at most %d files",
                                   OPH_MAX_SHM_FILES);
    char path[PATH_MAX];
    struct stat about;
    OPH_TRY(look(name, path, &about, err));
    if (strcmp(file->name, name) != 0 || !file->mapping || !is_same(file, &about)) {
        forget(file);
        oph_status status = map(file, connection, path, err);
        if (status == OPH_LIMIT_EXCEEDED) {
            oph_shm_make_room(shm);
            status = map(file, connection, path, err);
        }
        OPH_TRY(status);
        snprintf(file->name, sizeof file->name, "%s", name);
    }
    file->last_call = shm->call;
    return OPH_OK;
}

static oph_status has_changed(const char *path, oph_error *err)
{
    return oph_error_set(err, OPH_INVALID_ARGUMENT, "%s was cut short or replaced during the call",
                         path);
}

static oph_status transfer(const struct oph_shm_file *file, bool writes, size_t offset, char *bytes,
                           size_t size_bytes, oph_error *err)
{
    char path[PATH_MAX];
    OPH_AUTO_CLOSE int fd = -1;
    struct stat about;
    OPH_TRY(oph_path_join(path, oph_gateway.shm_folder, file->name, err));
    OPH_TRY(open_plain(path, &fd, &about, err));
    if (about.st_dev != file->device || about.st_ino != file->inode ||
        (size_t)about.st_size < offset + size_bytes)
        return has_changed(path, err);
    for (size_t done = 0; done < size_bytes;) {
        off_t at = (off_t)(offset + done);
        ssize_t moved = writes ? pwrite(fd, bytes + done, size_bytes - done, at)
                               : pread(fd, bytes + done, size_bytes - done, at);
        if (moved < 0)
            return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot %s %s",
                                   writes ? "write" : "read", path);
        if (moved == 0)
            return has_changed(path, err);
        done += (size_t)moved;
    }
    return OPH_OK;
}

oph_status oph_shm_read(const struct oph_shm_file *file, size_t offset, void *bytes,
                        size_t size_bytes, oph_error *err)
{
    return transfer(file, false, offset, bytes, size_bytes, err);
}

oph_status oph_shm_write(const struct oph_shm_file *file, size_t offset, const void *bytes,
                         size_t size_bytes, oph_error *err)
{
    return transfer(file, true, offset, (char *)bytes, size_bytes, err);
}

size_t oph_shm_spare_bytes(const struct oph_shm *shm)
{
    size_t total = 0;
    for (const struct oph_shm_file *file = shm->files; file < shm->files + shm->n_files; file++)
        total += file->last_call != shm->call ? file->size_bytes : 0;
    return total;
}

void oph_shm_make_room(struct oph_shm *shm)
{
    for (struct oph_shm_file *file = shm->files; file < shm->files + shm->n_files; file++)
        if (file->last_call != shm->call)
            forget(file);
}

void oph_shm_sweep(struct oph_shm *shm)
{
    char path[PATH_MAX];
    struct stat about;
    for (struct oph_shm_file *file = shm->files; file < shm->files + shm->n_files; file++)
        if (file->name[0] &&
            (look(file->name, path, &about, NULL) != OPH_OK || !is_same(file, &about)))
            forget(file);
}
