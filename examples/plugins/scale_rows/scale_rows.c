/* y = x * weight * factor. Shapes and dtypes are checked against the manifest before this runs. */
#include <ophost/op.h>

int scale_rows(oph_context *ctx, const oph_tensor *x, const oph_tensor *weight, oph_tensor *y,
               double factor)
{
    if (factor == 0)
        return oph_invalid(ctx, "a factor of 0 would erase x");

    /* The DTYPE_ macros are float in one build of this file and double in the other. */
    const DTYPE_X *values = x->data;
    const DTYPE_WEIGHT *weights = weight->data;
    DTYPE_Y *results = y->data;
    int64_t size = oph_size(x), width = weight->shape[0];
    for (int64_t row = 0; row < size; row += width)
        for (int64_t i = 0; i < width; i++)
            results[row + i] = values[row + i] * weights[i] * (DTYPE_Y)factor;
    return 0;
}
