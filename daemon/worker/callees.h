/* Calls the ops of a graph from within its own call, in a frame of their own. */
#ifndef OPH_WORKER_CALLEES_H
#define OPH_WORKER_CALLEES_H

#include "frame.h"

/* `request` has the numbers of the entries that it calls, which are loaded before it. */
OPH_MUST_CHECK oph_status oph_callees_link(struct oph_entry *entry, void *library,
                                           const msgpack_object *request, oph_error *err);

void oph_callees_fini(struct oph_frame *frame);

#endif
