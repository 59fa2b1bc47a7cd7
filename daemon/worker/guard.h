/* How a worker dies: whose call was at fault, and its quotas. */
#ifndef OPH_GUARD_H
#define OPH_GUARD_H

#include "protocol/lane.h"
#include "protocol/message.h"

#define OPH_SIGNAL_STACK_BYTES (64 * OPH_KIB)

/* The lane that this thread works for, or NULL. */
extern _Thread_local struct oph_lane_memory *oph_guard_lane;

extern struct oph_quotas {
    uint64_t private_bytes, shared_bytes, lanes, threads;
} oph_quotas;

/* Before any thread starts. Takes the quotas from the daemon's first message. */
OPH_MUST_CHECK oph_status oph_guard_init(const msgpack_object *start, oph_error *err);

/* Readable each time that the worker has used some CPU time; then call oph_guard_check_quotas. */
int oph_guard_fd(void);
void oph_guard_check_quotas(void);

/* The daemon reports the last line as the cause. */
__attribute__((noreturn)) void oph_guard_die(const char *message);

#endif
