/* The right answers. */
#include <ophost/op.h>

#ifdef OPH_OP_AFFINE
int affine(oph_context *ctx, const oph_tensor *x, const oph_tensor *bias, oph_tensor *y,
           int64_t factor)
{
    const DTYPE_X *from = x->data, *added = bias ? bias->data : NULL;
    for (int64_t i = 0; i < oph_size(x); i++)
        ((DTYPE_Y *)y->data)[i] = (DTYPE_Y)(from[i] * (DTYPE_X)factor + (added ? added[i] : 0));
    return 0;
}
#endif

int transpose(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    const int64_t rows = x->shape[1], columns = x->shape[2], area = rows * columns;
    for (int64_t i = 0; i < oph_size(y); i++)
        ((int32_t *)y->data)[i] =
            ((int32_t *)x->data)[i - i % area + i % rows * columns + i % area / rows];
    return 0;
}

int row_sums(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t team, int64_t bytes)
{
    memset(y->data, 0, (size_t)oph_size(y) * sizeof(int32_t));
    for (int64_t i = 0; i < oph_size(x); i++)
        ((int32_t *)y->data)[i / x->shape[1]] += ((int32_t *)x->data)[i];
    return 0;
}

int tally(oph_context *ctx, const oph_tensor *x, oph_tensor *total, oph_tensor *counts)
{
    for (int64_t i = 0; i < oph_size(x); i++) {
        int32_t value = ((int32_t *)x->data)[i];
        ((int32_t *)total->data)[i] += value;
        ((int32_t *)counts->data)[value & 3]++;
    }
    return 0;
}

int mirror(oph_context *ctx, const oph_tensor_list *parts, oph_tensor *y, int64_t keep,
           int64_t spare)
{
    const int32_t *a = parts->data[0].data, *b = parts->data[parts->count - 1].data;
    for (int64_t i = 0; i < keep; i++)
        ((int32_t *)y->data)[i] = 2 * (a[i] + b[i]);
    return oph_set_dim(ctx, "K", keep);
}

int late(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t rounds)
{
    uint32_t value = ((uint32_t *)x->data)[oph_size(x) - 1];
    for (; rounds > 0; rounds--)
        value = (value ^ value >> 7) * 69069 + 1;
    *(uint32_t *)y->data = value;
    return 0;
}

int aside(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t rounds)
{
    return late(ctx, x, y, rounds);
}

double outcome(void *stream, const int32_t *x, int32_t *code, int64_t count)
{
    *code = *x;
    return (double)count / 2;
}

int on_cpu(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    memcpy(y->data, x->data, (size_t)oph_size(x) * sizeof(int32_t));
    return 0;
}
