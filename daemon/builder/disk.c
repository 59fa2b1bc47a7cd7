/* Whole files and trees of them. */
#include "disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

oph_status oph_disk_read_fd(int fd, const char *shown, size_t limit_bytes,
                            struct oph_bytes *out_bytes, oph_error *err)
{
    struct stat about;
    if (fd < 0 || fstat(fd, &about) != 0)
        return oph_error_errno(err, OPH_BUILD_ERROR, "cannot read %s", shown);
    if (!S_ISREG(about.st_mode))
        return oph_error_set(err, OPH_BUILD_ERROR, "%s is %s", shown,
                             S_ISDIR(about.st_mode) ? "a folder, not a file" : "not a plain file");
    size_t size = (size_t)about.st_size, have = 0;
    if (size > limit_bytes)
        return oph_error_set(err, OPH_BUILD_ERROR, "%s has %zu bytes, over the limit of %zu", shown,
                             size, limit_bytes);

    char *data = oph_pool_alloc(size + 1);
    for (ssize_t got = 1; have < size && got; have += (size_t)got) {
        got = pread(fd, data + have, size - have, (off_t)have);
        if (got < 0)
            return oph_error_errno(err, OPH_BUILD_ERROR, "cannot read %s", shown);
    }
    *out_bytes = (struct oph_bytes){data, have};
    return OPH_OK;
}

oph_status oph_disk_read(const char *path, size_t limit_bytes, struct oph_bytes *out_bytes,
                         oph_error *err)
{
    /* Opening a FIFO would wait for its writer. */
    OPH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return oph_disk_read_fd(fd, path, limit_bytes, out_bytes, err);
}

oph_status oph_disk_write_fd(int fd, const char *shown, struct oph_pieces content, oph_error *err)
{
    off_t at = 0;
    for (size_t i = 0; i < content.count; i++) {
        for (struct oph_bytes rest = content.items[i]; rest.size;) {
            ssize_t wrote = pwrite(fd, rest.data, rest.size, at);
            if (wrote < 0)
                return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", shown);
            rest = (struct oph_bytes){rest.data + wrote, rest.size - (size_t)wrote};
            at += wrote;
        }
    }
    return OPH_OK;
}

oph_status oph_disk_write(const char *path, struct oph_pieces content, oph_error *err)
{
    OPH_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", path);
    OPH_TRY(oph_disk_write_fd(fd, path, content, err));
    /* A network file system reports a full disk only now. */
    if (close(oph_steal_fd(&fd)) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", path);
    return OPH_OK;
}

static bool comes_next(FILE *file, struct oph_bytes rest)
{
    char chunk[64 * OPH_KIB];
    while (rest.size) {
        size_t size = OPH_MIN(rest.size, sizeof chunk);
        if (fread(chunk, 1, size, file) != size || memcmp(chunk, rest.data, size) != 0)
            return false;
        rest = (struct oph_bytes){rest.data + size, rest.size - size};
    }
    return true;
}

bool oph_disk_holds(const char *path, struct oph_pieces content)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool same = true;
    for (size_t i = 0; same && i < content.count; i++)
        same = comes_next(file, content.items[i]);
    same = same && getc(file) == EOF && !ferror(file);
    fclose(file);
    return same;
}

struct oph_words oph_disk_list(const char *folder)
{
    struct oph_words names = {0};
    OPH_AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        struct dirent *entry = oph_pool_adopt(entries[i], free);
        if (!oph_text_is_among(entry->d_name, ". .."))
            oph_words_add(&names, entry->d_name);
    }
    return names;
}

static FTS *walk(const char *path)
{
    return fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
}

void oph_disk_remove_tree(const char *path)
{
    FTS *tree = walk(path);
    for (FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info != FTS_D)
            remove(entry->fts_path);
    if (tree)
        fts_close(tree);
}

uint64_t oph_disk_usage_bytes(const char *path)
{
    uint64_t bytes = 0;
    FTS *tree = walk(path);
    for (FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_D || entry->fts_info == FTS_F)
            bytes +=
                (uint64_t)OPH_MAX(entry->fts_statp->st_blocks * 512, entry->fts_statp->st_size);
    if (tree)
        fts_close(tree);
    return bytes;
}
