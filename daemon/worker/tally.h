/* A worker's counts, one for each entry. They lie in a memfd of the daemon's, so they cost a call
 * no system call and outlast the worker. The daemon reads it and never maps it. */
#ifndef OPH_TALLY_H
#define OPH_TALLY_H

#include "protocol/lane.h"

/* Bucket N holds the calls that took up to 2^N microseconds, and the last one all that are longer.
 */
#define OPH_BUCKETS 27
#define OPH_STATUS_COUNT (OPH_CANCELLED + 1)

struct oph_tally {
    _Alignas(64) uint64_t started;
    uint64_t total_ns, synchronise_ns, copied_bytes;
    uint64_t buckets[OPH_BUCKETS]; /* of the calls that were answered */
    uint64_t errors[OPH_STATUS_COUNT];
    uint64_t staging_ns;                  /* a part of total_ns */
    uint64_t producer_ns, client_copy_ns; /* the client's, before it posted */
};

#define OPH_TALLIES_BYTES (OPH_MAX_ENTRIES * sizeof(struct oph_tally))

/* In a worker. NULL when calls are not counted. */
extern struct oph_tally *oph_tallies;

static inline void oph_tally_add(uint64_t *count, uint64_t amount)
{
    __atomic_fetch_add(count, amount, __ATOMIC_RELAXED);
}

static inline size_t oph_tally_bucket(uint64_t ns)
{
    uint64_t below_us = ns ? (ns - 1) / OPH_US : 0;
    size_t bucket = below_us ? (size_t)(64 - __builtin_clzll(below_us)) : 0;
    return OPH_MIN(bucket, OPH_BUCKETS - 1);
}

#endif
