/* What ops' `create` hooks have made. A stateful op's state belongs to one bound op, and lasts
 * until the client forgets it. Any other is shared by calls with equal attributes, and may be
 * evicted. */
#ifndef OPH_WORKER_STATE_H
#define OPH_WORKER_STATE_H

#include "frame.h"

struct oph_state;

/* After a failure, *out_state may still be something to destroy. */
typedef oph_status oph_create_function(struct oph_frame *frame, void **out_state, oph_error *err);

/* Finds or creates the state for the frame's call, sets frame->state, and holds it. */
OPH_MUST_CHECK oph_status oph_state_take(struct oph_frame *frame, oph_create_function *create,
                                         struct oph_state **out_state, oph_error *err);
void oph_state_give(struct oph_frame *frame, struct oph_state *state);

/* Leaves `destroy` to the next call, whose deadline then covers it too. */
void oph_state_forget(uint64_t key);
bool oph_states_need_sweep(void);
void oph_states_sweep(const struct oph_entry *running);

/* Once no call runs any more. */
void oph_states_destroy(void);

#endif
