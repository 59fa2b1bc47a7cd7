/* The ops for the Python tests of lists, written inputs, strings, rare dtypes, hooks and state. */
#include <ctype.h>
#include <ophost/op.h>
#include <stdlib.h>

static size_t size_bytes(const oph_tensor *x)
{
    return ((size_t)oph_size(x) * x->dtype.bits + 7) / 8;
}

/* Returns the count. */
static size_t copy_bytes(void *to, const void *from, size_t count)
{
    if (count)
        memcpy(to, from, count);
    return count;
}

int concat(oph_context *ctx, const oph_tensor_list *xs, oph_tensor *y)
{
    (void)ctx;
    char *out = y->data;
    for (int64_t i = 0; i < xs->count; i++)
        out += copy_bytes(out, xs->data[i].data, size_bytes(&xs->data[i]));
    return 0;
}

int split(oph_context *ctx, const oph_tensor *x, oph_tensor_list *parts, const oph_int_list *sizes)
{
    (void)ctx;
    const char *in = x->data;
    for (int64_t i = 0; i < sizes->count; i++)
        in += copy_bytes(parts->data[i].data, in, size_bytes(&parts->data[i]));
    return 0;
}

int count_items(oph_context *ctx, const oph_tensor_list *xs, const oph_tensor *x, oph_tensor *y)
{
    (void)ctx, (void)x;
    *(int64_t *)y->data = xs ? xs->count : -1;
    return 0;
}

int extremes(oph_context *ctx, const oph_tensor *x, oph_tensor *least, oph_tensor *most)
{
    (void)ctx;
    const float *in = x->data;
    float low = in[0], high = in[0];
    for (int64_t i = 0; i < x->shape[0]; i++) {
        low = in[i] < low ? in[i] : low;
        high = in[i] > high ? in[i] : high;
    }
    *(float *)least->data = low;
    if (most)
        *(float *)most->data = high;
    return 0;
}

int bump(oph_context *ctx, oph_tensor *x)
{
    (void)ctx;
    for (int64_t i = 0; i < oph_size(x); i++) {
        if (x->dtype.code == OPH_CODE_FLOAT)
            ((float *)x->data)[i] += 1;
        else
            ((int16_t *)x->data)[i] += 1;
    }
    return 0;
}

int bump_both(oph_context *ctx, oph_tensor *a, oph_tensor *b, oph_tensor *strides)
{
    (void)ctx;
    for (int64_t i = 0; i < a->shape[0]; i++) {
        ((float *)a->data)[i * a->strides[0]] += 1;
        ((float *)b->data)[i * b->strides[0]] += 10;
    }
    memcpy(strides->data, (int64_t[]){a->strides[0], b->strides[0]}, 2 * sizeof(int64_t));
    return 0;
}

int bump_all(oph_context *ctx, oph_tensor_list *xs)
{
    for (int64_t i = 0; i < xs->count; i++)
        bump(ctx, &xs->data[i]);
    return 0;
}

int spoil(oph_context *ctx, oph_tensor *x, oph_tensor *y)
{
    bump(ctx, x);
    copy_bytes(y->data, x->data, size_bytes(x));
    return 0;
}

int columns(oph_context *ctx, const oph_tensor *x, oph_tensor *y, oph_tensor *stored)
{
    (void)ctx;
    copy_bytes(y->data, x->data, size_bytes(x));
    copy_bytes(stored->data, x->data, size_bytes(x));
    return 0;
}

int positives(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t lie)
{
    const float *in = x->data;
    int64_t count = 0;
    for (int64_t i = 0; i < x->shape[0]; i++)
        if (in[i] > 0)
            ((float *)y->data)[count++] = in[i];
    return oph_set_dim(ctx, "K", count + lie);
}

#define SAY(...) (at += snprintf(at, (size_t)(line + sizeof line - at), __VA_ARGS__))

/* For short lists only. */
int describe_lists(oph_context *ctx, oph_tensor *text, const oph_bool_list *bools,
                   const oph_int_list *ints, const oph_float_list *floats, const oph_str_list *strs,
                   const oph_int_list_list *rows)
{
    char line[1024], *at = line;
    for (int64_t i = 0; i < bools->count; i++)
        SAY("b%d ", bools->data[i]);
    for (int64_t i = 0; i < ints->count; i++)
        SAY("i%lld ", (long long)ints->data[i]);
    for (int64_t i = 0; i < floats->count; i++)
        SAY("f%g ", floats->data[i]);
    for (int64_t i = 0; i < strs->count; i++)
        SAY("<%s> ", strs->data[i]);
    for (int64_t i = 0; i < rows->count; i++) {
        SAY("row ");
        for (int64_t k = 0; k < rows->data[i].count; k++)
            SAY("%lld ", (long long)rows->data[i].data[k]);
    }
    return oph_bytes_put(ctx, text, 0, line, (size_t)(at - line));
}

int raw(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    (void)ctx;
    copy_bytes(y->data, x->data, size_bytes(y));
    return 0;
}

int same(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    return raw(ctx, x, y);
}

int from_bits(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    return raw(ctx, x, y);
}

int negate4(oph_context *ctx, oph_tensor *x)
{
    (void)ctx;
    for (int64_t i = 0; i < oph_size(x); i++)
        ((uint8_t *)x->data)[i / 2] ^= i % 2 ? 0x80 : 0x08;
    return 0;
}

int shout(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    for (int64_t i = 0; i < oph_size(x); i++) {
        size_t size;
        const char *in = oph_bytes_get(x, i, &size);
        char *out = oph_scratch(ctx, size + 1);
        for (size_t k = 0; k < size; k++)
            out[k] = (char)toupper((unsigned char)in[k]);
        if (oph_bytes_put(ctx, y, i, out, size))
            return 1;
    }
    return 0;
}

int total_length(oph_context *ctx, const oph_tensor_list *xs, oph_tensor *y)
{
    (void)ctx;
    int64_t *total = y->data;
    *total = 0;
    for (int64_t i = 0; i < xs->count; i++)
        *total += ((const int64_t *)xs->data[i].data)[oph_size(&xs->data[i])];
    return 0;
}

int spell(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    return oph_bytes_put(ctx, y, 0, x->data, size_bytes(x));
}

int zeros_check(oph_context *ctx, const oph_tensor *shape, oph_tensor *y)
{
    (void)y;
    for (int64_t i = 0; i < shape->shape[0]; i++)
        if (((const int64_t *)shape->data)[i] < 0)
            return oph_invalid(ctx, "extent %lld is negative", (long long)i);
    return 0;
}

int zeros_infer(oph_context *ctx, const oph_tensor *shape, oph_tensor *y)
{
    return oph_set_shape(ctx, y, (int32_t)shape->shape[0], shape->data);
}

int zeros(oph_context *ctx, const oph_tensor *shape, oph_tensor *y)
{
    (void)ctx, (void)shape, (void)y;
    return 0;
}

/* Whether this build is precise, is deterministic, and is for NHWC. */
int mode(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    (void)ctx, (void)x;
    int32_t seen[3] = {0};
#ifdef OPH_OP_MODE
#ifdef HIGH_PRECISION
    seen[0] = 1;
#endif
    seen[1] = DETERMINISTIC_MODE;
    seen[2] = FORMAT_X == FORMAT_NHWC;
#endif
    memcpy(y->data, seen, sizeof seen);
    return 0;
}

void *tally_create(oph_context *ctx, int64_t step)
{
    (void)ctx, (void)step;
    return calloc(1, sizeof(int64_t));
}

void tally_destroy(void *state)
{
    free(state);
}

int tally(oph_context *ctx, oph_tensor *total, int64_t step)
{
    *(int64_t *)total->data = *(int64_t *)oph_state(ctx) += step;
    return 0;
}

int crash(oph_context *ctx, oph_tensor *y)
{
    (void)ctx, (void)y;
    abort();
}
