/* The limits that one job runs under. */
#ifndef OPH_BUILDER_JOB_LIMITS_H
#define OPH_BUILDER_JOB_LIMITS_H

#include "protocol/base.h"

struct oph_limits {
    double seconds;
    uint64_t deadline_ns;
    uint64_t memory_bytes;
    uint64_t cache_bytes;
};

#endif
