/* A lane's memory of its last request. Services call an op again and again on the same buffers, or
 * on tiny tensors of the same shapes, and such a call needs no new check and no new request. */
#ifndef OPH_MEMO_H
#define OPH_MEMO_H

#include "protocol/lane.h"

#define OPH_MEMO_TENSORS 8

struct oph_memo_tensor {
    enum {
        OPH_MEMO_ABSENT,
        OPH_MEMO_SHARED,
        OPH_MEMO_INLINE,
        OPH_MEMO_FRESH /* an output that is made for each call, and rides in the slot */
    } kind;
    oph_dtype dtype;
    int32_t ndim;
    uint32_t size_bytes;  /* unless it is shared */
    char *data;           /* in the region, or in the slot */
    const int64_t *shape; /* in the lane's draft */
};

struct oph_memo {
    uint64_t binding; /* its serial; 0 when nothing is remembered */
    uint64_t n_drops; /* the heap's, since an address may come to mean another region */
    size_t n_inputs;
    oph_device device; /* as the arguments had it */
    struct oph_lane_request request;
    struct oph_memo_tensor tensors[OPH_MEMO_TENSORS];
};

struct oph_trip;
struct oph_arguments;

/* Stands in for oph_trip_plan when it returns true. Needs the connection's lock. */
bool oph_memo_recall(struct oph_trip *trip, const struct oph_arguments *arguments);

/* After a trip has been planned. Needs no lock. */
void oph_memo_record(const struct oph_trip *trip, const struct oph_arguments *arguments);

#endif
