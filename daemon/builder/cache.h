/* The cache, which any number of builders share. docs/builds.md gives its layout. */
#ifndef OPH_BUILDER_CACHE_H
#define OPH_BUILDER_CACHE_H

#include "job_limits.h"
#include "pack.h"

/* One builder's use of the cache, for one version. */
struct oph_cache {
    const char *root;
    const struct oph_limits *limits;
    const char *version;  /* the version's folder */
    const char *home;     /* the copy of the plugin's folder */
    const char *absolute; /* what stands for "/" in the names that are absolute */
    int pin;
    const char *scratch; /* NULL until something is written */
    int scratch_lock;
};

#define OPH_CACHE(name)                                                                            \
    OPH_AUTO(oph_cache_fini) struct oph_cache name = {.pin = -1, .scratch_lock = -1}

/* Pins the version, and writes those of its files that are missing or damaged. */
OPH_MUST_CHECK oph_status oph_cache_open(struct oph_cache *cache, const char *root,
                                         const struct oph_limits *limits,
                                         const struct oph_pack *pack, oph_error *err);
/* If anything was written, cuts the cache down to its limit. */
void oph_cache_fini(struct oph_cache *cache);

/* Where the file or folder with this name lies. */
const char *oph_cache_path(const struct oph_cache *cache, const char *name);

/* Makes cache->scratch, a folder of this builder's own. */
OPH_MUST_CHECK oph_status oph_cache_need_scratch(struct oph_cache *cache, oph_error *err);
/* These two need it made. */
const char *oph_cache_scratch_path(const struct oph_cache *cache, const char *name);
OPH_MUST_CHECK oph_status oph_cache_write_scratch(const struct oph_cache *cache, const char *name,
                                                  const char *text, oph_error *err);
/* Puts a file in place, whole or not at all. */
OPH_MUST_CHECK oph_status oph_cache_publish(struct oph_cache *cache, const char *path,
                                            struct oph_pieces content, oph_error *err);

/* Makes a folder and waits for its lock, which lasts until the fd is closed or the builder dies. */
OPH_MUST_CHECK oph_status oph_cache_lock(const struct oph_cache *cache, const char *folder,
                                         int *out_lock, oph_error *err);

#endif
