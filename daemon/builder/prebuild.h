/* Makes a built plugin: one that has every variant compiled, and no sources. */
#ifndef OPH_BUILDER_PREBUILD_H
#define OPH_BUILDER_PREBUILD_H

#include "build.h"

struct oph_order {
    struct oph_words targets;
    bool precise, deterministic; /* these modes too, alone and together */
    const char *destination;     /* only looked at, so that one that will not do is refused early */
    struct oph_limits *limits;   /* the cache's, whose time starts anew with each variant */
};

struct oph_prebuilt {
    struct oph_pack pack;
    struct oph_words targets; /* as the index names them */
    struct oph_words devices; /* the kinds, other than the CPU, that it has builds for */
    size_t n_builds;
};

OPH_MUST_CHECK oph_status oph_prebuild(struct oph_workshop *workshop, const struct oph_order *order,
                                       struct oph_prebuilt *out_prebuilt, oph_error *err);

#endif
