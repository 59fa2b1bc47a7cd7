#include <math.h>
#include <ophost/op.h>

/* The arguments are the inputs, outputs and attributes of ophost.yaml, in that order.
 * This file is compiled for each dtype of T, which DTYPE_X and DTYPE_Y stand for. */
int run_my_op(oph_context *ctx, const oph_tensor *x, oph_tensor *y, double factor)
{
    if (isnan(factor))
        return oph_invalid(ctx, "factor must be a number");

    const DTYPE_X *in = x->data;
    DTYPE_Y *out = y->data;
    int64_t size = oph_size(x);
    for (int64_t i = 0; i < size; i++)
        out[i] = in[i] * (DTYPE_Y)factor;
    return 0;
}
