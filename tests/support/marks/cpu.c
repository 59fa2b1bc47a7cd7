/* The CPU's form of `mark`. */
#include <ophost/op.h>

int mark(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    (void)ctx;
    for (int64_t i = 0; i < oph_size(x); i++)
        ((int32_t *)y->data)[i] = ((const int32_t *)x->data)[i] + 10;
    return 0;
}
