/* The states of stateful ops that peers have opened.
 *
 * Each has a connection to itself, so no other peer's call can reach its worker. The gateway draws
 * each name at random and forgets it when the state ends, for whatever cause. So a name means one
 * unbroken state or none, also to a gateway that has been restarted. Any thread. */
#ifndef OPH_GATEWAY_STATES_H
#define OPH_GATEWAY_STATES_H

#include "request.h"

#define OPH_MAX_STATES 128

OPH_MUST_CHECK oph_status oph_state_open(const struct oph_peer_request *request,
                                         uint64_t deadline_ns, struct oph_writer *reply,
                                         oph_error *err);
OPH_MUST_CHECK oph_status oph_state_execute(const struct oph_peer_request *request,
                                            uint64_t deadline_ns, struct oph_writer *reply,
                                            oph_error *err);
/* A call that is running finishes first. An unknown name is as good as closed. */
void oph_state_close(const char *name);

/* Ends the states that have been idle too long. Returns the time until the next may be, or
 * OPH_NEVER. */
uint64_t oph_states_expire(void);
/* Lets go of files that have been removed. */
void oph_states_sweep(void);

#endif
