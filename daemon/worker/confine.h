/* Puts the worker into its sandbox, with what the daemon says that its plugin may read. */
#ifndef OPH_WORKER_CONFINE_H
#define OPH_WORKER_CONFINE_H

#include "protocol/message.h"

/* Before any other thread starts. `writable` is a folder, or NULL. */
OPH_MUST_CHECK oph_status oph_confine_worker(const msgpack_object *start, const char *writable,
                                             oph_error *err);

/* Whether a request to load needs something that only a new worker could be allowed to read. */
bool oph_confine_is_outdated(const msgpack_object *request);

#endif
