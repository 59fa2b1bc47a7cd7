/* Memory within a graph's call, on the host or on the graph's device. */
#ifndef OPH_WORKER_GRAPH_MEMORY_H
#define OPH_WORKER_GRAPH_MEMORY_H

#include "frame.h"

#include <ophost/kernel/graph.h>

struct oph_place {
    void *data;
    bool is_on_device;
};

/* Where the graph has a tensor of that dtype. */
static inline struct oph_place oph_graph_place(const struct oph_frame *frame, oph_dtype dtype,
                                               void *data)
{
    return (struct oph_place){data, frame->entry->is_staged && !oph_dtype_is_bytes(dtype)};
}

/* It lasts until the frame's call ends. */
OPH_MUST_CHECK oph_status oph_graph_take(struct oph_frame *frame, bool is_on_device,
                                         size_t size_bytes, void **out_data, oph_error *err);
/* After all that is queued on the device, and waits for the copy. */
OPH_MUST_CHECK oph_status oph_graph_move(struct oph_frame *frame, struct oph_place to,
                                         struct oph_place from, size_t size_bytes, oph_error *err);

/* The services of these names. */
OPH_MUST_CHECK oph_status oph_graph_copy(struct oph_frame *frame, const struct oph_graph_call *call,
                                         oph_error *err);
OPH_MUST_CHECK oph_status oph_graph_reverse(struct oph_frame *frame,
                                            const struct oph_graph_call *call, oph_error *err);

#endif
