/* The seccomp filters, which make_filters.c writes at build time. */
#ifndef OPH_SANDBOX_FILTERS_H
#define OPH_SANDBOX_FILTERS_H

#include <linux/filter.h>

/* Whether a sanitizer's runtime needs rights of its own. */
#ifndef OPH_SANITIZED
#define OPH_SANITIZED 0
#endif

/* Stands in a filter for the pid of the process that loads it. No pid is this large. */
#define OPH_FILTER_OWN_PID 0x7fedcba9U

enum oph_filter {
    OPH_FILTER_WORKER,
    OPH_FILTER_WORKER_WITHOUT_LANDLOCK, /* opens no file for writing */
    OPH_FILTER_WORKER_WITH_FOLDER,
    OPH_FILTER_BUILDER,
    OPH_FILTER_COMPILER,
    OPH_FILTER_GPU, /* added to any of those */
    OPH_FILTER_COUNT = 2 * OPH_FILTER_GPU
};

extern const struct sock_fprog oph_filters[OPH_FILTER_COUNT];

#endif
