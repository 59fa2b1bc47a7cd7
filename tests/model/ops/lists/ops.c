/* The ops of test_model_lists.c. */
#include "../common.h"

static int64_t rows_before(const oph_tensor *tensor, int64_t axis)
{
    int64_t rows = 1;
    for (int64_t i = 0; i < (axis < 0 ? axis + tensor->ndim : axis); i++)
        rows *= tensor->shape[i];
    return rows;
}

/* Copies between a tensor and the parts that it has along an axis. */
static int interleave(const oph_tensor *whole, const oph_tensor_list *parts, int64_t axis,
                      bool to_whole)
{
    char *at = whole->data;
    for (int64_t row = 0, rows = rows_before(whole, axis); row < rows; row++) {
        for (int64_t i = 0; i < parts->count; i++) {
            size_t size = dense_bytes(&parts->data[i]) / (size_t)rows;
            if (!size)
                continue;
            char *part = (char *)parts->data[i].data + (size_t)row * size;
            memcpy(to_whole ? at : part, to_whole ? part : at, size);
            at += size;
        }
    }
    return 0;
}

int concat(UNUSED oph_context *ctx, const oph_tensor_list *xs, oph_tensor *y, int64_t axis)
{
    return interleave(y, xs, axis, true);
}

int split(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor_list *parts,
          UNUSED const oph_int_list *sizes, int64_t axis)
{
    return interleave(x, parts, axis, false);
}

int stack(UNUSED oph_context *ctx, const oph_tensor_list *xs, oph_tensor *y)
{
    return interleave(y, xs, 0, true);
}

int negate_each(oph_context *ctx, const oph_tensor_list *xs, oph_tensor_list *ys)
{
    for (int64_t i = 0; i < xs->count; i++) {
        if (ys->count != xs->count || oph_size(&ys->data[i]) != oph_size(&xs->data[i]))
            return oph_fail(ctx, "item %d of ys does not take after that of xs", (int)i);
        for (int64_t k = 0; k < oph_size(&xs->data[i]); k++)
            FLOATS(&ys->data[i])[k] = -FLOATS(&xs->data[i])[k];
    }
    return 0;
}

int prefixes(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor_list *ys)
{
    for (int64_t i = 0; ys && i < ys->count; i++)
        for (int64_t k = 0; k < oph_size(&ys->data[i]); k++)
            FLOATS(&ys->data[i])[k] = FLOATS(x)[k];
    return 0;
}

int add_to_each(UNUSED oph_context *ctx, const oph_tensor *step, oph_tensor_list *xs)
{
    for (int64_t i = 0; i < xs->count; i++)
        for (int64_t k = 0; k < oph_size(&xs->data[i]); k++)
            FLOATS(&xs->data[i])[k] += *FLOATS(step);
    return 0;
}

int count_items(UNUSED oph_context *ctx, const oph_tensor_list *first, const oph_tensor *between,
                const oph_tensor_list *second, oph_tensor *counts)
{
    INTEGERS(counts)[0] = first ? first->count : -1;
    INTEGERS(counts)[1] = between ? (int64_t)*FLOATS(between) : -1;
    INTEGERS(counts)[2] = second ? second->count : -1;
    return 0;
}

/* x is sorted. `made` has a decimal digit for each optional output. */
int extremes(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *least, oph_tensor *made,
             oph_tensor_list *copies, oph_tensor *most)
{
    *INTEGERS(made) = (least ? 100 : 0) + (copies ? 10 : 0) + (most ? 1 : 0);
    if (least)
        *FLOATS(least) = FLOATS(x)[0];
    for (int64_t i = 0; copies && i < copies->count; i++)
        memcpy(copies->data[i].data, x->data, dense_bytes(x));
    if (most)
        *FLOATS(most) = FLOATS(x)[x->shape[0] - 1];
    return 0;
}

static float spread(const oph_tensor *x, const oph_tensor *y, int64_t nth)
{
    int64_t place = 0;
    for (int32_t back = 1; back <= x->ndim; nth /= y->shape[y->ndim - back++])
        place += nth % x->shape[x->ndim - back] * x->strides[x->ndim - back];
    return FLOATS(x)[place];
}

int add(UNUSED oph_context *ctx, const oph_tensor *a, const oph_tensor *b, oph_tensor *y)
{
    for (int64_t i = 0; y && i < oph_size(y); i++)
        FLOATS(y)[i] = spread(a, y, i) + spread(b, y, i);
    return 0;
}

int zeros_as(UNUSED oph_context *ctx, UNUSED const oph_tensor *x, oph_tensor *y)
{
    if (oph_size(y))
        memset(y->data, 0, dense_bytes(y));
    return 0;
}

int like_first(oph_context *ctx, const oph_tensor *x, oph_tensor *same, oph_tensor *flags,
               oph_tensor *pair)
{
    return zeros_as(ctx, x, same) ?: zeros_as(ctx, x, flags) ?: zeros_as(ctx, x, pair);
}

int copy_any(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    if (x->dtype.code != y->dtype.code || dense_bytes(x) != dense_bytes(y))
        return oph_fail(ctx, "y does not take after x");
    memcpy(y->data, x->data, dense_bytes(x));
    return 0;
}
