/* Adds up what the workers have counted, and counts the daemon's own events. */
#ifndef OPH_STATS_H
#define OPH_STATS_H

#include "connection.h"
#include "worker.h"

#include <jansson.h>

extern struct oph_counts {
    uint64_t reloads, failed_builds, crashes, stops, refusals;
} oph_counts;

/* Keeps the counts of a worker that has just died. Its unanswered calls count as `unanswered`. */
void oph_stats_keep(const struct oph_worker *worker, oph_status unanswered);

/* A new reference. docs/metrics.md gives its form. */
json_t *oph_stats_json(void);

#endif
