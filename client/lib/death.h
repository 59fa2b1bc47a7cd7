/* Makes sure that a worker is dead, and says what that means for a call that it had started. */
#ifndef OPH_DEATH_H
#define OPH_DEATH_H

#include "protocol/requests.h"
#include "session.h"

struct oph_death {
    /* Its pidfd says so. Until then it may still write to any block that it was given. */
    bool is_certain;
    bool is_bystander; /* the lane's call was not the cause */
    bool is_closed;    /* the connection */
    char cause[1200];
    char callee[sizeof((struct oph_lane_memory){0}.callee)]; /* or empty */
    char backtrace[OPH_BACKTRACE_SIZE];                      /* whole lines, each after a newline */
};

/* Kills the lane's worker if it still lives, and retires the session. Call it without the lock. The
 * reason is OPH_OK unless the lane's own call is to be stopped. */
void oph_death_confirm(const struct oph_lane *lane, oph_status reason, struct oph_death *out_death);

/* The error of a call that had started. The caller adds which op it was. */
oph_status oph_death_blame(const struct oph_death *death, oph_error *err);

#endif
