/* The worker's side of the context that an op gets. */
#ifndef OPH_CONTEXT_H
#define OPH_CONTEXT_H

#include "protocol/lane.h"

/* A fault that only the worker's own functions report. */
#define OPH_FAULT_LIMIT INT32_MIN

/* The first member of a frame. The op's threads may use it together. */
struct oph_call_context {
    oph_context table;
    _Atomic int fault; /* 0, or what the first oph_fail or oph_invalid said */
    struct oph_scratch *_Atomic scratch;
    struct oph_scratch *_Atomic spare; /* the last call's, in the order in which it took them */
    struct oph_lane_memory *lane;
    char *message; /* OPH_LANE_MESSAGE_SIZE bytes */
};

void oph_context_init(struct oph_call_context *context, struct oph_lane_memory *lane,
                      char *message);
void oph_context_free_scratch(struct oph_call_context *context);
void oph_context_fini(struct oph_call_context *context);

#endif
