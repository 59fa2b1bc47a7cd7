/* The CPU's form, whose results the others should match. */
#include <ophost/op.h>

int lerp(oph_context *ctx, const oph_tensor *a, const oph_tensor *b, oph_tensor *y, double share)
{
    const float *from = a->data, *to = b->data;
    float *result = y->data;
    for (int64_t i = 0, size = oph_size(y); i < size; i++)
        result[i] = from[i] + (float)share * (to[i] - from[i]);
    return 0;
}
