/* Writes .npy files so that a failure never damages the file that was there. */
#include "npy.h"
#include "protocol/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>

#define MAX_LINKS 40
#define PREAMBLE_BYTES 10
#define HEADER_SIZE 1024 /* holds OPH_MAX_RANK extents of 19 digits */
#define HEADER_ALIGNMENT 64
/* numpy.save leaves room for the slowest extent to grow to this many digits. */
#define GROWTH_DIGITS 21

static size_t format_header(const oph_tensor *tensor, size_t item_bytes, char header[HEADER_SIZE])
{
    char kind = oph_npy_kind(tensor->dtype);
    bool has_order = kind == 'V' || (kind != 'S' && item_bytes > 1);
    bool is_fortran = oph_is_column_major(tensor);
    char *end = header + PREAMBLE_BYTES;
    end += sprintf(end, "{'descr': '%c%c%zu', 'fortran_order': %s, 'shape': (",
                   has_order ? OPH_NPY_NATIVE_ORDER : '|', kind, item_bytes,
                   is_fortran ? "True" : "False");
    for (int32_t i = 0; i < tensor->ndim; i++)
        end += sprintf(end, "%s%" PRId64, i ? ", " : "", tensor->shape[i]);
    end = stpcpy(end, tensor->ndim == 1 ? ",), }" : "), }");

    size_t used = (size_t)(end - header);
    int growth = tensor->ndim
                     ? GROWTH_DIGITS - snprintf(NULL, 0, "%" PRId64,
                                                tensor->shape[is_fortran ? tensor->ndim - 1 : 0])
                     : 0;
    size_t size = oph_round_up(used + (size_t)growth + sizeof " \n" - 1, HEADER_ALIGNMENT);
    memset(end, ' ', size - used);
    header[size - 1] = '\n';
    stpcpy(header, OPH_NPY_MAGIC "\x01");
    header[8] = (char)(size - PREAMBLE_BYTES);
    header[9] = (char)((size - PREAMBLE_BYTES) >> 8);
    return size;
}

static oph_status cannot_write(const struct oph_npy_writer *writer, oph_error *err)
{
    return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot write %s", writer->path);
}

/* Follows links one by one, since the last may dangle, and stops at one of our own fds: renaming
 * over the file behind /dev/stdout would cut it off from whoever holds it open. */
static oph_status find_target(struct oph_npy_writer *writer, oph_error *err)
{
    char path[PATH_MAX], copy[PATH_MAX], folder[PATH_MAX], link[PATH_MAX], our_fds[PATH_MAX];
    if (!realpath("/proc/self/fd", our_fds))
        our_fds[0] = '\0';
    errno = ENAMETOOLONG;
    if (snprintf(path, sizeof path, "%s", writer->path) >= PATH_MAX)
        return cannot_write(writer, err);
    for (int links = 0; links < MAX_LINKS; links++) {
        memcpy(copy, path, sizeof copy);
        if (!realpath(dirname(copy), folder))
            return cannot_write(writer, err);
        const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
        OPH_TRY(oph_path_join(writer->target, folder, name, err));
        ssize_t length = readlink(writer->target, link, sizeof link - 1);
        if (length >= 0 && oph_streq(folder, our_fds))
            writer->inherited_fd = (int)strtol(name, NULL, 10);
        if (length < 0 || writer->inherited_fd >= 0)
            return OPH_OK;
        link[length] = '\0';
        OPH_TRY(oph_path_join(path, link[0] == '/' ? "" : folder, link, err));
    }
    errno = ELOOP;
    return cannot_write(writer, err);
}

static int open_temporary(struct oph_npy_writer *writer)
{
    int folder_length = (int)(strrchr(writer->target, '/') - writer->target);
    int fd = -1;
    errno = ENAMETOOLONG;
    if (snprintf(writer->temporary, PATH_MAX, "%.*s/.ophost-%08x%08x", folder_length,
                 writer->target, (unsigned)getpid(), (unsigned)oph_now_ns()) < PATH_MAX)
        fd = open(writer->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        writer->temporary[0] = '\0';
    return fd;
}

static oph_status check_existing(struct oph_npy_writer *writer, const struct stat *about,
                                 oph_error *err)
{
    if (S_ISDIR(about->st_mode))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "cannot write %s: it is a folder",
                             writer->path);
    /* A rename would pay no heed to the mode, and neither does root's access(). */
    if (!(about->st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "cannot write %s: it is read-only",
                             writer->path);
    writer->direct = !S_ISREG(about->st_mode);
    return access(writer->target, W_OK) == 0 ? OPH_OK : cannot_write(writer, err);
}

oph_status oph_npy_writer_init(struct oph_npy_writer *writer, const char *path, oph_error *err)
{
    *writer = (struct oph_npy_writer){.path = path, .inherited_fd = -1};
    OPH_TRY(find_target(writer, err));
    if (writer->inherited_fd >= 0) {
        writer->direct = true;
        if ((fcntl(writer->inherited_fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
            return oph_error_set(err, OPH_INVALID_ARGUMENT,
                                 "cannot write %s: it is open for reading only", path);
        return OPH_OK;
    }
    struct stat about;
    if (stat(writer->target, &about) == 0)
        OPH_TRY(check_existing(writer, &about, err));
    else if (errno != ENOENT)
        return cannot_write(writer, err);
    if (writer->direct)
        return OPH_OK;

    /* Only a trial, so that a kill while the op runs leaves no litter. */
    OPH_AUTO_CLOSE int fd = open_temporary(writer);
    if (fd < 0)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT,
                               "cannot write %s: cannot make a file in its folder", path);
    oph_npy_writer_fini(writer);
    return OPH_OK;
}

static int open_output(struct oph_npy_writer *writer)
{
    if (writer->inherited_fd >= 0)
        return fcntl(writer->inherited_fd, F_DUPFD_CLOEXEC, 0);
    return writer->direct ? open(writer->target, O_WRONLY | O_CLOEXEC) : open_temporary(writer);
}

static bool keep_permissions(int fd, const char *old_path)
{
    struct stat old;
    if (stat(old_path, &old) != 0)
        return true;
    /* Only root can keep the owner. A group that is not the old one gets none of its rights. */
    if (fchown(fd, old.st_uid, old.st_gid) != 0 && fchown(fd, (uid_t)-1, old.st_gid) != 0)
        old.st_mode &= ~(mode_t)S_IRWXG;
    return fchmod(fd, old.st_mode & ACCESSPERMS) == 0;
}

static bool write_all(int fd, const char *bytes, size_t size_bytes)
{
    for (size_t done = 0; done < size_bytes;) {
        ssize_t written = write(fd, bytes + done, size_bytes - done);
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

oph_status oph_npy_write(struct oph_npy_writer *writer, const oph_tensor *tensor, oph_error *err)
{
    size_t size_bytes;
    if (!oph_dtype_find(tensor->dtype) || tensor->ndim < 0 || tensor->ndim > OPH_MAX_RANK ||
        !oph_size_bytes(tensor->dtype, tensor->ndim, tensor->shape, &size_bytes))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "cannot write %s: the tensor's dtype or shape is invalid",
                             writer->path);
    struct oph_npy_body body;
    oph_status status = oph_npy_encode(tensor, writer->form, &body, err);
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "cannot write %s: ", writer->path);
    char header[HEADER_SIZE];
    size_t header_bytes =
        writer->form == OPH_FILE_NPY ? format_header(tensor, body.item_bytes, header) : 0;
    OPH_AUTO_CLOSE int fd = open_output(writer);
    bool written = fd >= 0 && (writer->direct || keep_permissions(fd, writer->target)) &&
                   write_all(fd, header, header_bytes) &&
                   write_all(fd, body.data, body.size_bytes) && (writer->direct || fsync(fd) == 0);
    status = written ? OPH_OK : cannot_write(writer, err);
    free(body.owned);
    return status;
}

oph_status oph_npy_commit(struct oph_npy_writer *writer, oph_error *err)
{
    if (!writer->direct && rename(writer->temporary, writer->target) != 0)
        return cannot_write(writer, err);
    writer->temporary[0] = '\0';
    return OPH_OK;
}

void oph_npy_writer_fini(struct oph_npy_writer *writer)
{
    if (writer->temporary[0])
        unlink(writer->temporary);
    writer->temporary[0] = '\0';
}

oph_status oph_npy_save(const char *path, const oph_tensor *tensor, oph_error *err)
{
    OPH_AUTO(oph_npy_writer_fini) struct oph_npy_writer writer = {0};
    OPH_TRY(oph_npy_writer_init(&writer, path, err));
    OPH_TRY(oph_npy_write(&writer, tensor, err));
    return oph_npy_commit(&writer, err);
}
