/* Follows a stateful op's state. It lies in one worker, so it is lost exactly when a call is about
 * to go to a later one. */
#include "op.h"

void oph_op_forget_state(oph_op *op)
{
    OPH_EACH (session, op->connection->sessions)
        if (op->state_key && !session->is_retired)
            oph_session_forget_state(session, op->state_key);
    op->state_key = op->state_session = 0;
    op->state_is_lost = false;
}

oph_status oph_op_find_state(oph_op *op, const struct oph_session *session, uint64_t *out_key,
                             oph_error *err)
{
    if (op->state_is_lost || (op->state_session && op->state_session < session->serial)) {
        oph_op_forget_state(op);
        return oph_error_set(
            err, OPH_STATE_LOST,
            "its state was lost with its worker, in a reload, a crash, a deadline, a "
            "restart or a fork; this call did not run, and the next starts afresh");
    }
    op->state_key = op->state_key ?: ++op->connection->n_serials;
    *out_key = op->state_key;
    return OPH_OK;
}

/* Two threads' first calls may have gone to two workers, and then neither has the whole state. */
void oph_op_note_state(oph_op *op, const struct oph_session *session, uint64_t key)
{
    if (key != op->state_key)
        return;
    op->state_is_lost |= op->state_session && op->state_session != session->serial;
    op->state_session = session->serial;
}
