/* A frame is the worker's own copy of one call. Each lane has one. */
#ifndef OPH_WORKER_FRAME_H
#define OPH_WORKER_FRAME_H

#include "context.h"
#include "entry.h"

/* For tensors, attributes, two levels of arguments, and the arrays that some of those point to. */
#define OPH_FRAME_WORDS                                                                            \
    (OPH_MAX_TENSORS * (7 + 2 * OPH_MAX_RANK) + 2 * OPH_MAX_ATTRS + 8 * OPH_MAX_ARGS +             \
     8 * OPH_MAX_CALL_TENSORS)
#define OPH_REPEAT_WORDS 128
#define OPH_FLAT_FORMS 64

/* One tensor of a general call. */
struct oph_part {
    size_t room_bytes;           /* at its data */
    int64_t capacity, n_strings; /* of a `bytes` output: the most characters, and its last size */
    bool has_strides;            /* the client's */
    bool is_on_gpu;              /* and so needs no staging */
    const uint64_t *ipc_handle;  /* in the request, or NULL */
    oph_dtype dtype;             /* as the client has it */
    int32_t wished_ndim;
    const int64_t *wish; /* the extents in the request */
    void *home;          /* a graph's output's data, before it is staged */
    int64_t shape[OPH_MAX_RANK], strides[OPH_MAX_RANK];
};

/* Matching takes the first, and the op the second. */
struct oph_frame_list {
    oph_tensor wrapper;
    oph_tensor_list list;
};

struct oph_general {
    uint64_t state_key;
    size_t state_number; /* among those of a graph, which share its key */
    int64_t decided[OPH_MAX_BOUNDED];
    size_t n_parts, first_output;
    bool is_settled; /* the hooks that see the outputs have run */
    struct oph_frame_list lists[OPH_MAX_TENSORS];
    oph_tensor tensors[OPH_MAX_CALL_TENSORS]; /* of the parts; a list's items lie side by side */
    struct oph_part parts[OPH_MAX_CALL_TENSORS];
};

/* Of a call that has to do with a device, for the counts. */
struct oph_device_times {
    uint64_t producer_ns, client_copy_ns, staging_ns;
};

struct oph_frame {
    struct oph_call_context context;
    const struct oph_entry *entry;
    const struct oph_form *form;
    bool has_steps;       /* there is more to do than to call the function */
    uint64_t deadline_ns; /* on the client's clock, or 0 */
    uint64_t copied_bytes, synchronise_ns;
    bool times_synchronise, has_times;
    struct oph_stream *stream; /* stale on the CPU, which does not look at it */
    const oph_tensor **tensors;
    size_t n_inputs; /* all after these are absent */
    oph_value *attrs;
    void **arg_addresses;
    size_t input_bytes, inline_bytes; /* how far into the slot's data its inputs, and all, reach */
    uint64_t *top;                    /* of what is used in `room` */

    /* The last request, and `room` as it was before the op could change it. A request that is the
     * same again, as most are, needs no decoding. */
    const struct oph_slot *slot; /* NULL when there is none to repeat */
    struct oph_lane_request request;
    uint32_t n_knocks; /* the door's, since a knock may move a region */
    size_t n_kept;
    uint64_t kept[OPH_REPEAT_WORDS];
    uint64_t words[OPH_MAX_WORDS];

    /* What the pointers above lead to is packed here, so that a call touches few cache lines. */
    uint64_t room[OPH_FRAME_WORDS];
    char message[OPH_LANE_MESSAGE_SIZE];

    /* Only ops that use them touch the rest. */
    void *state;
    void *scratch;      /* for the schema's `scratch`, on the op's device */
    void *kept_scratch; /* the CPU's, from call to call */
    size_t scratch_bytes, scratch_capacity;
    bool has_scratch; /* for this call, which is not so while its hooks run */
    struct oph_box *result_box;
    struct oph_staging *staging, *stagings; /* this call's, and all of the lane's */
    struct oph_inner *inner;                /* for the ops that a graph calls */
    struct oph_held *held;                  /* a graph's results, until the client has room */
    struct oph_launch launch;
    struct oph_device_times times;
    struct oph_flat_form *flat_forms[OPH_FLAT_FORMS];
    struct oph_general general;
};

#define OPH_TAKE_ROOM(top, type, count)                                                            \
    ((top) += (count) * (sizeof(type) / sizeof(uint64_t)), (type *)(top) - (count))

/* As an op gets it. */
static inline void *oph_frame_stream(const struct oph_frame *frame)
{
    return frame->entry->is_staged ? frame->stream->handle : NULL;
}

static inline struct oph_frame *oph_frame_of(oph_context *ctx)
{
    _Static_assert(offsetof(struct oph_frame, context.table) == 0, "the table comes first");
    return (struct oph_frame *)ctx;
}

#endif
