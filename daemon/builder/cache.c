/* Lays versions out in the cache, and evicts them.
 *
 * Whoever fills or removes a folder holds an exclusive flock on it. Whoever uses a version holds a
 * shared flock on its pack. Nothing is synced to disk: what a power cut spoils is found and mended
 * at the next use. */
#include "cache.h"

#include "names.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#define LOCK_PERIOD_NS (2 * OPH_MS)
/* Every job that adds something looks at each version once. */
#define MAX_IDLE_VERSIONS 256

static int open_locked(const char *path, int operation)
{
    OPH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || flock(fd, operation | LOCK_NB) != 0)
        return -1;
    /* The last holder may have removed it. */
    struct stat held, named;
    if (fstat(fd, &held) != 0 || stat(path, &named) != 0)
        return -1;
    errno = ENOENT;
    return held.st_ino == named.st_ino ? oph_steal_fd(&fd) : -1;
}

oph_status oph_cache_lock(const struct oph_cache *cache, const char *folder, int *out_lock,
                          oph_error *err)
{
    for (bool made = false; (*out_lock = open_locked(folder, LOCK_EX)) < 0; made = true) {
        if (errno != ENOENT && errno != EWOULDBLOCK)
            return oph_error_errno(err, OPH_UNAVAILABLE, "cannot use the cache at %s", folder);
        if (made && oph_now_ns() > cache->limits->deadline_ns)
            return oph_error_set(err, OPH_BUILD_ERROR,
                                 "the time limit of %g s passed while another builder held %s",
                                 cache->limits->seconds, folder);
        if (made)
            usleep(LOCK_PERIOD_NS / OPH_US);
        OPH_TRY(oph_make_folders(folder, err));
    }
    return OPH_OK;
}

/* A link whose text is the version's size in bytes, which spares eviction a walk through every
 * file. A link is written whole and read in one call. It is absent while the version grows. */
static const char *size_note(const char *version)
{
    return oph_pool_format("%s/size", version);
}

oph_status oph_cache_need_scratch(struct oph_cache *cache, oph_error *err)
{
    if (cache->scratch)
        return OPH_OK;
    cache->scratch = oph_pool_format("%s/scratch/%s", cache->root, oph_hash_random().text);
    return oph_cache_lock(cache, cache->scratch, &cache->scratch_lock, err);
}

const char *oph_cache_scratch_path(const struct oph_cache *cache, const char *name)
{
    return oph_pool_format("%s/%s", cache->scratch, name);
}

oph_status oph_cache_write_scratch(const struct oph_cache *cache, const char *name,
                                   const char *text, oph_error *err)
{
    struct oph_bytes bytes = {text, strlen(text)};
    return oph_disk_write(oph_cache_scratch_path(cache, name), OPH_ONE_PIECE(bytes), err);
}

oph_status oph_cache_publish(struct oph_cache *cache, const char *path, struct oph_pieces content,
                             oph_error *err)
{
    OPH_TRY(oph_cache_need_scratch(cache, err));
    unlink(size_note(cache->version));
    const char *draft = oph_cache_scratch_path(cache, "draft");
    OPH_TRY(oph_disk_write(draft, content, err));
    /* gcc's #pragma once knows two copies of a header by their content and time. */
    OPH_AUTO_CLOSE int fd = open(draft, O_RDONLY | O_CLOEXEC);
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = 0}});
    if (rename(draft, path) == 0)
        return OPH_OK;
    OPH_TRY(oph_make_folders(oph_name_folder(path), err));
    if (rename(draft, path) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", path);
    return OPH_OK;
}

const char *oph_cache_path(const struct oph_cache *cache, const char *name)
{
    if (name[0] == '/')
        return oph_pool_format("%s%s", cache->absolute, name);
    return *name ? oph_pool_format("%s/%s", cache->home, name) : cache->home;
}

/* The plugin's folder lies so deep that no name leads out of files/. */
static void plan_layout(struct oph_cache *cache, const struct oph_pack *pack)
{
    size_t ups = 0;
    for (size_t i = 0; i < pack->n_files; i++)
        ups = OPH_MAX(ups, oph_name_ups(pack->files[i].name));
    cache->version = oph_pool_format("%s/versions/%s", cache->root, pack->hash.text);
    cache->absolute = oph_pool_format("%s/files/" OPH_RESERVED_PREFIX "root", cache->version);
    cache->home = oph_pool_format("%s/files", cache->version);
    while (ups--)
        cache->home = oph_pool_format("%s/" OPH_RESERVED_PREFIX "in", cache->home);
}

static oph_status mend(struct oph_cache *cache, const char *path, struct oph_pieces content,
                       oph_error *err)
{
    return oph_disk_holds(path, content) ? OPH_OK : oph_cache_publish(cache, path, content, err);
}

/* The pack comes last, so a folder without one is a leftover. */
static oph_status fill(struct oph_cache *cache, const struct oph_pack *pack, oph_error *err)
{
    for (size_t i = 0; i < pack->n_files; i++) {
        const struct oph_pack_file *file = &pack->files[i];
        const char *path = oph_name_join("", oph_cache_path(cache, file->name));
        OPH_TRY(mend(cache, path, OPH_ONE_PIECE(file->content), err));
    }
    const char *path = oph_pool_format("%s/pack", cache->version);
    OPH_TRY(mend(cache, path, pack->encoded, err));
    cache->pin = open_locked(path, LOCK_SH);
    return cache->pin < 0 ? oph_error_errno(err, OPH_UNAVAILABLE, "cannot lock %s", path) : OPH_OK;
}

/* A version's folder has the time of its last use. The kernel's clock for files is too coarse. */
static void mark_used(int folder)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    futimens(folder, (struct timespec[]){now, now});
}

oph_status oph_cache_open(struct oph_cache *cache, const char *root,
                          const struct oph_limits *limits, const struct oph_pack *pack,
                          oph_error *err)
{
    char real[PATH_MAX];
    if (!realpath(root, real)) {
        OPH_TRY(oph_make_folders(root, err));
        if (!realpath(root, real))
            return oph_error_errno(err, OPH_UNAVAILABLE, "cannot use the cache at %s", root);
    }
    cache->root = oph_pool_format("%s", real);
    cache->limits = limits;
    plan_layout(cache, pack);

    OPH_AUTO_CLOSE int lock = -1;
    OPH_TRY(oph_cache_lock(cache, cache->version, &lock, err));
    OPH_TRY(fill(cache, pack, err));
    mark_used(lock);
    return OPH_OK;
}

/* The folders in one part of the cache. Anything else there is not ours to remove. */
static struct oph_words list_part(const struct oph_cache *cache, const char *part)
{
    const char *folder = oph_pool_format("%s/%s", cache->root, part);
    struct oph_words names = oph_disk_list(folder), paths = {0};
    for (size_t i = 0; i < names.count; i++)
        if (oph_hash_is_text(names.items[i]))
            oph_words_add(&paths, oph_pool_format("%s/%s", folder, names.items[i]));
    return paths;
}

/* Removes a folder that nobody holds, and whose pack, if it has one, nobody has pinned. With
 * `only_leftover`, it must have no pack. */
static bool remove_if_idle(const char *folder, bool only_leftover)
{
    OPH_AUTO_CLOSE int lock = open_locked(folder, LOCK_EX);
    if (lock < 0)
        return false;
    const char *pack = oph_pool_format("%s/pack", folder);
    OPH_AUTO_CLOSE int pin = open_locked(pack, LOCK_EX);
    if (pin < 0 ? errno != ENOENT : only_leftover)
        return false;
    unlink(pack);
    oph_disk_remove_tree(folder);
    return true;
}

struct stored {
    const char *folder;
    double used_at;
    uint64_t size_bytes;
};

static int compare_last_use(const void *a, const void *b)
{
    double first = ((const struct stored *)a)->used_at,
           second = ((const struct stored *)b)->used_at;
    return (first > second) - (first < second);
}

/* Under the lock, so that the last note is from the last measurement. */
static void note_size(const struct oph_cache *cache)
{
    OPH_AUTO_CLOSE int lock = -1;
    if (access(oph_pool_format("%s/pack", cache->version), F_OK) != 0 ||
        oph_cache_lock(cache, cache->version, &lock, NULL) != OPH_OK)
        return;
    const char *note = size_note(cache->version);
    unlink(note);
    if (symlink(oph_pool_format("%" PRIu64, oph_disk_usage_bytes(cache->version)), note) == 0)
        mark_used(lock);
}

/* False for a version that is gone, as a leftover is after this. */
static bool look_at(const char *folder, struct stored *out_version)
{
    char size[24] = "";
    bool noted = readlink(size_note(folder), size, sizeof size - 1) > 0;
    struct stat about;
    if ((!noted && remove_if_idle(folder, true)) || stat(folder, &about) != 0)
        return false;
    *out_version =
        (struct stored){folder, (double)about.st_mtim.tv_sec + (double)about.st_mtim.tv_nsec / 1e9,
                        noted ? strtoull(size, NULL, 10) : oph_disk_usage_bytes(folder)};
    return true;
}

static void evict(const struct oph_cache *cache)
{
    struct oph_words folders = list_part(cache, "versions");
    struct stored *versions = oph_pool_alloc(folders.count * sizeof *versions);
    size_t count = 0;
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < folders.count; i++)
        if (look_at(folders.items[i], &versions[count]))
            total_bytes += versions[count++].size_bytes;
    qsort(versions, count, sizeof *versions, compare_last_use);
    for (size_t i = 0; i < count; i++) {
        if (total_bytes <= cache->limits->cache_bytes && count - i <= MAX_IDLE_VERSIONS)
            break;
        if (remove_if_idle(versions[i].folder, false))
            total_bytes -= versions[i].size_bytes;
    }
}

void oph_cache_fini(struct oph_cache *cache)
{
    oph_closep(&cache->scratch_lock);
    if (cache->scratch) {
        struct oph_words scratches = list_part(cache, "scratch");
        for (size_t i = 0; i < scratches.count; i++)
            remove_if_idle(scratches.items[i], true);
        note_size(cache);
        evict(cache);
    }
    oph_closep(&cache->pin);
}
