/* The requests that change what serves: load, unload and define. */
#ifndef OPH_LOAD_H
#define OPH_LOAD_H

#include "connection.h"

oph_status oph_handle_load(struct oph_request *request, oph_error *err);
oph_status oph_handle_unload(struct oph_request *request, oph_error *err);
oph_status oph_handle_forget(struct oph_request *request, oph_error *err);
oph_status oph_handle_define(struct oph_request *request, oph_error *err);

/* The edit that the request sent goes on without it. */
void oph_request_leave_plugin(struct oph_request *request);

/* What a client defined before its daemon restarted, or before it forked. Oldest first. */
OPH_MUST_CHECK oph_status oph_definitions_replay(struct oph_connection *connection,
                                                 msgpack_object_array manifests, oph_error *err);
/* Drops the definitions that failed, and those whose every op has been defined again. */
void oph_definitions_sweep(struct oph_connection *connection);

#endif
