/* Gives a variant's library, from the cache or else from the compiler. */
#ifndef OPH_BUILDER_BUILD_H
#define OPH_BUILDER_BUILD_H

#include "cache.h"
#include "snapshot.h"
#include "toolchain.h"

/* What the builds of one job share. */
struct oph_workshop {
    const struct oph_snapshot *snapshot;
    struct oph_cache *cache;
    const char *shown; /* stands for the plugin's folder in messages */
    struct oph_toolchain toolchain;
    bool is_portable; /* the builds are for a built plugin, and not to be loaded from the cache */
    const json_t *target; /* in a built plugin's index, once it is chosen */
    uint64_t compile_ns;
};

struct oph_build {
    const char *library; /* an absolute path, or a soname */
    const char *symbol;
};

/* `op` is the form for the variant's device. */
OPH_MUST_CHECK oph_status oph_build_variant(struct oph_workshop *workshop,
                                            const struct oph_manifest_op *op,
                                            const struct oph_variant *variant,
                                            struct oph_build *out_build, oph_error *err);

/* The name that one of the version's libraries, or their folder, has in a built plugin. */
const char *oph_build_portable_name(const struct oph_workshop *workshop, const char *name);

#endif
