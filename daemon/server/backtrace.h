/* Has a tracer put a crashed worker's frames into words, for its client to ask for. */
#ifndef OPH_SERVER_BACKTRACE_H
#define OPH_SERVER_BACKTRACE_H

#include "connection.h"
#include "worker.h"

/* `request` has the worker's readable paths, and is emptied. */
void oph_backtrace_begin(struct oph_worker *worker, const msgpack_object *crash,
                         struct oph_writer *request);
void oph_backtrace_fini(struct oph_worker *worker);

oph_status oph_handle_backtrace(struct oph_request *request, oph_error *err);

#endif
