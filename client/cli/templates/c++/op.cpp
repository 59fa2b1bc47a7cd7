#include <algorithm>
#include <cmath>
#include <ophost/op.h>

/* The arguments are the inputs, outputs and attributes of ophost.yaml, in that order.
 * This file is compiled for each dtype of T, which DTYPE_X and DTYPE_Y stand for. */
int run_my_op(oph_context *ctx, const oph_tensor *x, oph_tensor *y, double factor)
{
    if (std::isnan(factor))
        return oph_invalid(ctx, "factor must be a number");

    const auto *in = static_cast<const DTYPE_X *>(x->data);
    std::transform(in, in + oph_size(x), static_cast<DTYPE_Y *>(y->data),
                   [&](DTYPE_X value) { return value * static_cast<DTYPE_Y>(factor); });
    return 0;
}
