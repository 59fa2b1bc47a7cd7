/* The shapes of a general call, from the request to the answer. */
#ifndef OPH_WORKER_GENERAL_H
#define OPH_WORKER_GENERAL_H

#include "frame.h"

/* Gives the outputs what the schema and the caller say of their shapes. */
OPH_MUST_CHECK oph_status oph_general_begin(struct oph_frame *frame, oph_error *err);
/* After the hooks: checks the shapes and answers with them, and may give OPH_NEEDS_ROOM. */
OPH_MUST_CHECK oph_status oph_general_settle(struct oph_frame *frame, struct oph_slot *slot,
                                             oph_error *err);
/* After the op: checks and answers with what it has decided. */
OPH_MUST_CHECK oph_status oph_general_end(struct oph_frame *frame, struct oph_slot *slot,
                                          oph_error *err);

/* Once a graph has given its outputs their last shapes: the same checks and OPH_NEEDS_ROOM. */
OPH_MUST_CHECK oph_status oph_general_recheck(struct oph_frame *frame, oph_error *err);

/* Matches the frame's tensors as they stand. */
OPH_MUST_CHECK oph_status oph_general_match(struct oph_frame *frame, struct oph_match *match,
                                            oph_error *err);

/* For the context, so these take any frame. */
OPH_MUST_CHECK oph_status oph_general_set_dim(struct oph_frame *frame, const char *name,
                                              int64_t extent, oph_error *err);
int64_t oph_general_capacity(const struct oph_frame *frame, const oph_tensor *output);

#endif
