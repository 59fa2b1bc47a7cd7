/* A folder of this worker's own, since PoCL unpacks each program to disk. */
#ifndef OPH_WORKER_WORKSPACE_H
#define OPH_WORKER_WORKSPACE_H

/* Makes it in the cache, and removes those of workers that have ended. Call it once, before the
 * sandbox is entered. NULL when there is no room, which only ops on OpenCL will mind. */
const char *oph_workspace_make(const char *cache);

#endif
