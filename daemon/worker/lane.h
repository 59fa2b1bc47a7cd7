/* The worker's lanes, each with a thread of its own. */
#ifndef OPH_WORKER_LANE_H
#define OPH_WORKER_LANE_H

#include "protocol/door.h"

/* Borrows memory_fd and consumes socket. The lane ends when the client closes its end. */
OPH_MUST_CHECK oph_status oph_lane_open(const struct oph_knock *knock, int memory_fd, int socket,
                                        oph_error *err);

/* No call starts after this. Each lane, present or later, is marked superseded once it is idle. */
void oph_lanes_supersede(void);
/* Waits for the calls that have started, and for their threads' destructors. From the end of the
 * calls, the process has exit_seconds left. */
void oph_lanes_wait(unsigned exit_seconds);

#endif
