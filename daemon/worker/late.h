/* A graph's outputs whose sizes are known only once it has run. If the client has left too little
 * room, the lane holds all results until that call comes again, so the graph does not run twice. */
#ifndef OPH_WORKER_LATE_H
#define OPH_WORKER_LATE_H

#include "frame.h"

#include <ophost/kernel/graph.h>

/* After the graph's `infer`: closes the extents that it has left open. */
void oph_late_begin(struct oph_frame *frame);

/* The output's own room if that will do, and else memory for this call. */
OPH_MUST_CHECK oph_status oph_late_place(struct oph_frame *frame, const oph_tensor *output,
                                         size_t size_bytes, void **out_data, oph_error *err);
/* Writes those outputs, or else sets frame->held. */
OPH_MUST_CHECK oph_status oph_late_deliver(struct oph_frame *frame,
                                           const struct oph_graph_call *call, oph_error *err);

/* Whether the frame's request is the one that its results are held for. */
bool oph_late_is_fetch(const struct oph_frame *frame);
/* Stands in for oph_compute then. */
OPH_MUST_CHECK oph_status oph_late_hand_over(struct oph_frame *frame, oph_error *err);

void oph_late_drop(struct oph_frame *frame);

#endif
