/* Fetches one attribute by name, in the two places where ONNX Runtime shows a node. */
#ifndef OPH_ORT_ATTR_VALUES_H
#define OPH_ORT_ATTR_VALUES_H

#include "runtime.h"

/* One of the two is NULL. */
struct oph_ort_source {
    const OrtKernelInfo *info;
    const OrtShapeInferContext *context;
};

/* An attribute as a table of one of three kinds, whichever of ONNX's types it came in. */
struct oph_ort_value {
    oph_attr_type kind; /* int, float or str, for int64_t, double or char * */
    int32_t rank;       /* 0 to 2 */
    size_t count, n_rows;
    void *items; /* for free(), with the characters; NULL when the node has no such attribute */
};

/* The caller frees the items even after an error. */
OPH_MUST_CHECK oph_status oph_ort_value_fetch(struct oph_ort_source source, const char *name,
                                              struct oph_ort_value *out_value, oph_error *err);

/* Whether the node has an attribute of this name, of whatever type. */
bool oph_ort_has_attr(const OrtKernelInfo *info, const char *name);

#endif
