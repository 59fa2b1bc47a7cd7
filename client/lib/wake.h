/* Keeps up oph_op_wake's lasting form. Both need the connection's lock. */
#ifndef OPH_WAKE_H
#define OPH_WAKE_H

#include "op.h"

/* For an op with awake_for, before a call on this lane, which may be a new worker's. */
void oph_wake_renew(oph_op *op, struct oph_lane *lane);
void oph_wake_end(oph_op *op);

#endif
