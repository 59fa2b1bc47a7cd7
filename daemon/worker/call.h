/* Makes a frame's call. */
#ifndef OPH_WORKER_CALL_H
#define OPH_WORKER_CALL_H

#include "frame.h"

/* Runs the hooks and the op. A general call's answer goes into the slot. */
OPH_MUST_CHECK oph_status oph_frame_call(struct oph_frame *frame, struct oph_slot *slot,
                                         oph_error *err);

void oph_frame_fini(struct oph_frame *frame);

#endif
