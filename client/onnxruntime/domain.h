/* The domain `ophost` as it was at a registration: an operator for each op of the catalogue. Like
 * a client it is never freed, and it is used again for as long as no schema changes. */
#ifndef OPH_ORT_DOMAIN_H
#define OPH_ORT_DOMAIN_H

#include "client.h"

struct oph_ort_operator;

/* One choice of dtypes. ONNX Runtime takes a node's output types from the first that fits. */
struct oph_ort_overload {
    OrtCustomOp table;
    const struct oph_ort_operator *owner;
    uint8_t types[OPH_MAX_TENSORS]; /* OPH_ORT_NO_TYPE leaves one to the model */
};

struct oph_ort_operator {
    struct oph_ort_domain *domain;
    const char *name;
    const json_t *contract; /* the schema, without what no model rests on */
    /* Where no node can run the op there is no schema, and the refusal says why. */
    struct oph_schema *schema;
    char *refusal;
    oph_status refusal_status;
    bool has_open_dtype;
    size_t n_overloads;
    struct oph_ort_overload *overloads;
};

struct oph_ort_domain {
    struct oph_ort_client *client;
    struct oph_ort_domain *next;
    json_t *contracts; /* by op name; for an op that has not loaded, its error */
    OrtCustomOpDomain *handle;
    size_t n_operators;
    struct oph_ort_operator operators[];
};

OPH_MUST_CHECK oph_status oph_ort_domain_get(struct oph_ort_client *client,
                                             struct oph_ort_domain **out_domain, oph_error *err);

/* Refuses an op that now serves with another schema than the operator's. */
OPH_MUST_CHECK oph_status oph_ort_operator_check(const struct oph_ort_operator *self, oph_op *op,
                                                 oph_error *err);

/* ---- overloads.c ---- */

/* Refuses a schema that ONNX Runtime cannot express. With none, makes one that takes any node. */
OPH_MUST_CHECK oph_status oph_ort_overloads_make(struct oph_ort_operator *self, oph_error *err);

/* Whether ONNX Runtime refuses a node that lacks the output schema->tensors[index]. */
bool oph_ort_requires_output(const struct oph_ort_operator *self, size_t index);

static inline const struct oph_ort_operator *oph_ort_operator_of(const OrtCustomOp *table)
{
    return ((const struct oph_ort_overload *)table)->owner;
}

#endif
