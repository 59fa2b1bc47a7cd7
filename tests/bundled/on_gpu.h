/* Runs a bundled op on CUDA between guard bytes, and compares the result with the CPU's. */
#ifndef ON_GPU_H
#define ON_GPU_H

#include "cases.h"

/* x is [outer, length, inner] and the axis is 1, but for bias_gelu, where inner is 1 and left out.
 * The values are rounded to the dtype when it runs. */
struct trial {
    enum op op;
    oph_dtype dtype;
    int64_t outer, length, inner;
    double *x, *scale, *bias, epsilon;
    bool biased;
    unsigned skewed; /* a bit each for x, scale, bias and y: it starts one element past a pack */
    const char *device;
};

/* Starts a daemon, on the real driver if $OPHOST_TEST_GPU is set and else on the stand-in. */
oph_connection *gpu_start(void);
oph_op *gpu_op(enum op op);

/* With ordinary random values. */
struct trial trial_new(enum op op, oph_dtype dtype, int64_t outer, int64_t length, int64_t inner);
/* Runs it, checks it and frees it. Any thread. */
void trial_check(struct trial trial);

#endif
