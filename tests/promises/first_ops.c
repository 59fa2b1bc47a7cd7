/* Ops that use every entry of the first context, and every field of a tensor. */
#include <ophost/op.h>
#include <stdlib.h>

#define UNUSED __attribute__((unused))
#define ATTRIBUTES                                                                                 \
    UNUSED bool flag, UNUSED int64_t count, UNUSED double scale, UNUSED const char *label,         \
        UNUSED const oph_int_list *sizes, UNUSED const oph_int_list_list *grid
#define TENSORS                                                                                    \
    UNUSED const oph_tensor *x, UNUSED const oph_tensor *gap, UNUSED const oph_tensor_list *parts, \
        UNUSED const oph_tensor *words, UNUSED oph_tensor *text, UNUSED oph_tensor *squares,       \
        oph_tensor *row

void *report_new(UNUSED oph_context *ctx, ATTRIBUTES)
{
    return strdup(label);
}

void report_free(void *state)
{
    free(state);
}

int report_infer(oph_context *ctx, TENSORS, ATTRIBUTES)
{
    return oph_set_shape(ctx, row, 1, &sizes->count);
}

static void square_range(void *squares, int64_t begin, int64_t end)
{
    for (int64_t i = begin; i < end; i++)
        ((int64_t *)squares)[i] = i * i;
}

int report(oph_context *ctx, TENSORS, ATTRIBUTES)
{
    size_t word_size, data_size, declared_size;
    const char *word = oph_bytes_get(words, 1, &word_size);
    const char *data = oph_data(ctx, "data.txt", &data_size);
    char *line = oph_scratch(ctx, 400);
    if (!line || !data || !oph_scratch_declared(ctx, &declared_size) ||
        oph_set_dim(ctx, "K", count))
        return oph_fail(ctx, "the context has failed");
    oph_parallel_for(ctx, count, 1, square_range, squares->data);
    memcpy(row->data, sizes->data, (size_t)oph_size(row) * sizeof(int64_t));
    oph_log(ctx, "logged by the first header");
    int size = snprintf(
        line, 400,
        "abi %u, x %g of %d.%d.%d on %d:%d, shape %d:%lld strides %lld offset %llu, gap %d, "
        "parts %lld:%lld, word %.*s, attributes %d %g %lld, state %s, data %.10s, scratch %zu, "
        "threads %d, stream %d",
        ctx->abi_version, ((const float *)x->data)[5], x->dtype.code, x->dtype.bits, x->dtype.lanes,
        x->device.device_type, x->device.device_id, x->ndim, (long long)x->shape[1],
        (long long)x->strides[0], (unsigned long long)x->byte_offset, gap != NULL,
        (long long)parts->count, (long long)*(const int64_t *)parts->data[1].data, (int)word_size,
        word, flag, scale, (long long)grid->data[1].data[1], (const char *)oph_state(ctx), data,
        declared_size, oph_threads(ctx), oph_stream(ctx) != NULL);
    return oph_bytes_put(ctx, text, 0, line, (size_t)size);
}

int refuse(oph_context *ctx, const oph_tensor *x, UNUSED oph_tensor *y)
{
    return *(const int64_t *)x->data ? oph_fail(ctx, "its own fault")
                                     : oph_invalid(ctx, "the caller's");
}
