/* The worker's one pool of threads, which start on first use and sleep between loops. */
#ifndef OPH_THREAD_POOL_H
#define OPH_THREAD_POOL_H

#include "protocol/base.h"

/* Counts the calling thread. Set it before the first loop. */
void oph_pool_set_size(int n_threads);
int oph_pool_size(void);

/* As oph_parallel_for in op.h. While the pool is busy, a loop runs on its caller alone. */
void oph_pool_run(int64_t count, int64_t grain, oph_range_function body, void *arg);

#endif
