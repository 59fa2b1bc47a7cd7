/* Calls of the bundled ops, and what they must give. */
#ifndef CASES_H
#define CASES_H

#include "guarded.h"

enum op {
    SOFTMAX,
    LAYER_NORM,
    RMS_NORM,
    BIAS_GELU,
    MEAN_POOL,
    N_OPS
};

extern const char *const op_names[N_OPS];

/* Every tensor is guarded. */
struct call {
    enum op op;
    int64_t rows, tokens, width; /* tokens is 1 except for mean_pool */
    float *x, *scale, *bias, *y;
    int64_t *mask;
    double epsilon;
    bool biased, normalize;

    /* The same memory, as the op's arguments. An absent input is NULL. */
    const oph_tensor *inputs[3];
    size_t n_inputs;
    oph_tensor *output;
    int64_t axis; /* of softmax */
};

/* A way to run a call: it fills call->y. */
typedef void run_function(const struct call *call);

/* Each makes many calls, and compares the results with a float64 reference. */
typedef void case_function(run_function *run);
case_function check_widths, check_large_tensors, check_empty_tensors, check_nan_and_infinity,
    check_extreme_values, check_masks;

#endif
