/* Carries out a checked request, and writes its reply. */
#ifndef OPH_GATEWAY_CALLS_H
#define OPH_GATEWAY_CALLS_H

#include "caller.h"

/* Whether it is answered at once, so that it need not wait for a caller. */
static inline bool oph_call_is_prompt(const struct oph_peer_request *request)
{
    return request->call == OPH_PEER_STATUS || request->call == OPH_PEER_STATS ||
           request->call == OPH_PEER_CLOSE;
}

/* caller is NULL for a prompt call. A failure goes into the reply. */
void oph_call_serve(struct oph_caller *caller, const struct oph_peer_request *request,
                    uint64_t deadline_ns, struct oph_writer *reply);

/* For execute, infer and supports. */
OPH_MUST_CHECK oph_status oph_call_op(struct oph_caller *caller, struct oph_bound_op *bound,
                                      const struct oph_peer_request *request, uint64_t deadline_ns,
                                      struct oph_writer *reply, oph_error *err);

#endif
