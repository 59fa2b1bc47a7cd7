/* Asks a worker to spin for its next call, where it would otherwise sleep. */
#include "wake.h"

#include "protocol/scanner.h"

#include <math.h>

/* One lane at most, so that a worker takes one core however many threads call it. */
static void keep_awake(struct oph_session *session, struct oph_lane *chosen, uint64_t until_ns)
{
    OPH_EACH (lane, session->lanes)
        if (lane != chosen && lane->memory)
            atomic_store_explicit(&lane->memory->awake_until_ns, 0, memory_order_relaxed);
    if (!chosen)
        return;
    /* Spins that failed while the worker slept say nothing of the next. */
    chosen->spinner.n_skips = chosen->spinner.penalty = 0;
    /* As in oph_lane_publish: it sees this before it sleeps, or we see that it does. */
    atomic_store_explicit(&chosen->memory->awake_until_ns, until_ns, memory_order_seq_cst);
    if (atomic_load_explicit(&chosen->memory->worker.asleep, memory_order_seq_cst))
        oph_lane_wake(&chosen->memory->worker, chosen->socket);
}

void oph_wake_renew(oph_op *op, struct oph_lane *lane)
{
    if (atomic_load_explicit(&lane->memory->awake_until_ns, memory_order_relaxed) == OPH_NEVER)
        lane->spinner.n_skips = 0;
    else if (op->awake_for == getpid())
        keep_awake(lane->session, lane, OPH_NEVER);
    else /* a forked child would take another core */
        op->awake_for = 0;
}

void oph_wake_end(oph_op *op)
{
    op->awake_for = 0;
    keep_awake(op->binding->session, NULL, 0);
}

oph_status oph_op_wake(oph_op *op, double seconds, oph_error *err)
{
    if (!op)
        return oph_error_null(err, "the op");
    if (!(seconds >= 0))
        return oph_refuse(err, "the time to stay awake is %g, expected 0 or more seconds", seconds);
    OPH_HOLD(&op->connection->lock);
    if (op->connection->is_closed)
        return oph_error_closed(err);
    if (seconds == 0) {
        oph_wake_end(op);
        return OPH_OK;
    }
    op->awake_for = isinf(seconds) ? getpid() : 0;
    struct oph_session *session = op->binding->session;
    if (session->is_retired) /* a hint must not wait for the daemon */
        return OPH_OK;
    struct oph_lane *lane;
    OPH_TRY(oph_session_take_lane(session, &lane, err));
    keep_awake(session, lane, oph_deadline_in(seconds));
    oph_session_give_lane(lane);
    return OPH_OK;
}
