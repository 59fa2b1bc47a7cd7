/* What a graph's code asks of its worker. */
#ifndef OPH_KERNEL_GRAPH_H
#define OPH_KERNEL_GRAPH_H

#include <ophost/op.h>

/* One dense tensor of a call. An output's extent is -1 until the worker has given it. The data is
 * on the graph's device, but for `bytes`, which is always on the host. */
struct oph_graph_tensor {
    size_t slot; /* its place in the op's schema, which the items of a list share */
    oph_dtype dtype;
    int32_t ndim;
    int64_t *shape;
    void *data;
    bool is_late; /* an output whose memory the worker brings, until the graph's call ends */
};

/* An attribute's value, as flat bytes. */
struct oph_graph_attr {
    const char *bytes;
    size_t size_bytes;
};

struct oph_graph_call {
    const char *label;
    size_t callee, state;
    const struct oph_graph_attr *attrs; /* in the schema's order */
    size_t n_tensors;
    struct oph_graph_tensor *tensors; /* in the order of their slots, without in-place outputs */
};

/* Not 0 means that the graph's call has failed. */
struct oph_graph_services {
    int (*infer)(oph_context *ctx, const struct oph_graph_call *call);
    int (*run)(oph_context *ctx, const struct oph_graph_call *call);
    /* From the first tensor to the second; and the same with the axes the other way round. */
    int (*copy)(oph_context *ctx, const struct oph_graph_call *call);
    int (*reverse)(oph_context *ctx, const struct oph_graph_call *call);
    /* For the graph's outputs whose sizes are known only as it runs: memory for one, or NULL; and,
     * as the last thing that it does, all of them as they have turned out. */
    void *(*place)(oph_context *ctx, const oph_tensor *output, size_t size_bytes);
    int (*deliver)(oph_context *ctx, const struct oph_graph_call *call);
    /* Waits for the device first. */
    int (*read_clock)(oph_context *ctx, double *out_seconds);
};

/* The worker fills in the one of this name, which a graph's library defines. */
#define OPH_GRAPH_SERVICES_SYMBOL "oph_graph_services"

#endif
