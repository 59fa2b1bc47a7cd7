/* The ops of test_model_writes.c. */
#include "../common.h"

int accumulate(UNUSED oph_context *ctx, oph_tensor *total, const oph_tensor *x)
{
    for (int64_t i = 0; i < oph_size(x); i++)
        *element(total, i) += *element(x, i);
    return 0;
}

int swap(UNUSED oph_context *ctx, oph_tensor *a, oph_tensor *b, oph_tensor *count)
{
    for (int64_t i = 0; i < oph_size(a); i++) {
        float kept = *element(a, i);
        *element(a, i) = *element(b, i);
        *element(b, i) = kept;
    }
    *INTEGERS(count) = oph_size(a);
    return 0;
}

/* Knows nothing of strides. */
int drain(UNUSED oph_context *ctx, oph_tensor *x, oph_tensor *y)
{
    for (int64_t i = 0; i < oph_size(x); i++) {
        FLOATS(y)[i] = FLOATS(x)[i];
        FLOATS(x)[i] = 0;
    }
    return 0;
}

int copy_strided(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    for (int64_t i = 0; i < oph_size(x); i++)
        *element(y, i) = *element(x, i);
    return 0;
}

int layout(oph_context *ctx, const oph_tensor *x, oph_tensor *strides, oph_tensor *first_two)
{
    if (x->byte_offset || (uintptr_t)x->data % sizeof(float))
        return oph_fail(ctx, "x has an offset, or is not aligned");
    memcpy(strides->data, x->strides, dense_bytes(strides));
    memcpy(first_two->data, x->data, dense_bytes(first_two));
    return 0;
}

int histogram(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *counts,
              UNUSED oph_tensor *untouched, UNUSED oph_tensor *halves, UNUSED oph_tensor *nibbles,
              int64_t bins)
{
    for (int64_t i = 0; i < oph_size(x); i++)
        INTEGERS(counts)[INTEGERS(x)[i] % bins]++;
    return 0;
}

void nothing(void)
{
}
