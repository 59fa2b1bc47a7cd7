/* A node of a loaded model: a bound op, and all that can be settled before it runs. */
#ifndef OPH_ORT_NODE_H
#define OPH_ORT_NODE_H

#include "attrs.h"

/* Read-only once it is loaded, but for the atomics, so runs share it without a lock. */
struct oph_ort_node {
    const struct oph_ort_operator *owner;
    struct oph_ort_client *client;
    oph_connection *connection;
    oph_op *op;
    oph_call_options options;
    size_t n_inputs, n_outputs; /* counting each item of a list, and each that is absent */
    /* A bit for each of the schema's outputs: those that the node has, and of these the ones whose
     * shapes are known before the op runs, so that it can write straight into them. */
    uint64_t wanted, foreseen;
    oph_spec *wishes; /* for each of the schema's outputs, what the model says of it */
    void *device;     /* what options.device points into */

    /* By input: a copy in shared memory of a constant, or NULL. */
    oph_tensor *constants[OPH_MAX_CALL_TENSORS];
    _Atomic uint64_t constants_age; /* the client's n_upsets when they were copied */
    _Atomic uint64_t good_version;  /* the hash of the last one whose schema was checked */
    _Atomic bool is_outdated;       /* the schema had changed at that check */

    struct oph_ort_attrs attrs;
};

/* These three are ONNX Runtime's to call. */
OrtStatus *oph_ort_node_new(const OrtCustomOp *table, const OrtApi *api, const OrtKernelInfo *info,
                            void **out_node);
OrtStatus *oph_ort_node_run(void *node, OrtKernelContext *context);
void oph_ort_node_free(void *node);

/* Refuses a list output with another number of items than the node has places for. */
OPH_MUST_CHECK oph_status oph_ort_node_check_items(const struct oph_ort_node *node, size_t output,
                                                   size_t count, oph_error *err);

#endif
