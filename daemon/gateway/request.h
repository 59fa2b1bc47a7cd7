/* Turns a peer's bytes into a checked request. Touches no socket and no file. */
#ifndef OPH_GATEWAY_REQUEST_H
#define OPH_GATEWAY_REQUEST_H

#include "protocol/message.h"

#define OPH_MAX_REQUEST_BYTES OPH_MAX_MESSAGE_BYTES
/* What a stock socket takes, less REQ's own header. Its owner sees a larger reply as silence. */
#define OPH_DEFAULT_REPLY_BYTES (OPH_MIB - 64)
#define OPH_MAX_ID_BYTES 128
#define OPH_DEFAULT_IDLE_S 600

enum oph_peer_call {
    OPH_PEER_EXECUTE,
    OPH_PEER_INFER,
    OPH_PEER_SUPPORTS, /* the last that has tensors */
    OPH_PEER_OPEN,
    OPH_PEER_DESCRIBE, /* the last that names an op */
    OPH_PEER_CLOSE,
    OPH_PEER_LOAD,
    OPH_PEER_UNLOAD,
    OPH_PEER_LIST,
    OPH_PEER_DEVICES,
    OPH_PEER_STATUS,
    OPH_PEER_STATS
};

struct oph_peer_tensor {
    bool is_absent;
    /* Whole for an input that has data or shm; otherwise parts may be unknown. For a list it has
     * only `items`, which are copies of the items' specs. */
    oph_spec spec;
    struct oph_peer_tensor *items; /* not NULL for a list */
    const char *shm;               /* a name with no slash, or NULL */
    size_t offset;
    int64_t *strides; /* of a shared input, or NULL */
    void *data;       /* of an inline input, which an op may change */
    /* What an input spans, and of shared `bytes` only the offsets. For an output its room, or
     * SIZE_MAX when not given. */
    size_t size_bytes;
};

/* These two take a plain tensor as a list of one. */
static inline size_t oph_peer_item_count(const struct oph_peer_tensor *tensor)
{
    return tensor->items ? (size_t)tensor->spec.n_items : 1;
}

static inline const struct oph_peer_tensor *oph_peer_items(const struct oph_peer_tensor *tensor)
{
    return tensor->items ?: tensor;
}

/* All that goes into a bind, apart from attributes. */
struct oph_op_choice {
    const char *name; /* NULL where the id counts */
    uint64_t id;
    bool precise, deterministic;
    const char *graph;   /* in place of both, or NULL */
    const char *formats; /* as oph_bind_options has them, or NULL */
};

/* All zero is empty. Every pointer leads into the message. */
struct oph_peer_request {
    struct oph_message message;
    enum oph_peer_call call;
    struct oph_op_choice op;
    const char *subject; /* the path, the plugin, or the state to close */
    const char *state;   /* to execute on, or NULL */
    struct oph_peer_tensor *inputs, *outputs;
    oph_attr *attrs;
    size_t n_inputs, n_outputs, n_attrs;
    bool has_outputs;
    uint64_t skipped_outputs;
    double timeout_s; /* 0 when not given */
    double idle_s;
    const char *device;
    size_t max_reply_bytes;
    const char *id, *epoch; /* NULL when not given, and for a call that changes nothing */
};

/* Fills an empty request, which needs oph_peer_request_fini either way. */
OPH_MUST_CHECK oph_status oph_peer_request_parse(struct oph_peer_request *request,
                                                 const void *bytes, size_t size_bytes,
                                                 oph_error *err);
void oph_peer_request_fini(struct oph_peer_request *request);

#endif
