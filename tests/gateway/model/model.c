/* The ops of ophost.yaml. */
#include <ctype.h>
#include <ophost/op.h>
#include <stdlib.h>
#include <unistd.h>

#define U8(tensor) ((uint8_t *)(tensor)->data)

int join(oph_context *ctx, const oph_tensor_list *xs, const oph_tensor *end, oph_tensor *y)
{
    uint8_t *at = y->data;
    for (int64_t i = 0; i < xs->count; at += xs->data[i++].shape[0])
        memcpy(at, xs->data[i].data, (size_t)xs->data[i].shape[0]);
    *at = *U8(end);
    return 0;
}

int cut(oph_context *ctx, const oph_tensor *x, oph_tensor_list *parts, const oph_int_list *sizes)
{
    const uint8_t *at = x->data;
    for (int64_t i = 0; i < sizes->count; at += sizes->data[i++])
        memcpy(parts->data[i].data, at, (size_t)sizes->data[i]);
    return 0;
}

int blanks(oph_context *ctx, oph_tensor_list *ys)
{
    return 0;
}

/* The total shows whether `count` was wanted. */
int weigh(oph_context *ctx, const oph_tensor_list *xs, const oph_tensor *weight, oph_tensor *total,
          oph_tensor *count)
{
    *U8(total) = (uint8_t)(xs->count * (weight ? *U8(weight) : 1) + (count ? 0 : 100));
    if (count)
        *U8(count) += (uint8_t)xs->count;
    return 0;
}

static void add_one(oph_tensor *x)
{
    for (int64_t i = 0; i < x->shape[0]; i++)
        U8(x)[i * x->strides[0]]++;
}

int bump(oph_context *ctx, oph_tensor *x, oph_tensor *old)
{
    *U8(old) = *U8(x);
    add_one(x);
    return 0;
}

int bump_both(oph_context *ctx, oph_tensor *a, oph_tensor *b)
{
    add_one(a);
    add_one(b);
    add_one(b);
    return 0;
}

int number(oph_context *ctx, oph_tensor *x, oph_tensor *y)
{
    for (int64_t i = 0; i < oph_size(x); i++) {
        U8(y)[i] = U8(x)[i];
        U8(x)[i] = (uint8_t)i;
    }
    return 0;
}

int spoil(oph_context *ctx, oph_tensor *x, oph_tensor *y)
{
    memcpy(y->data, x->data, (size_t)x->shape[0]);
    memset(x->data, 0xee, (size_t)x->shape[0]);
    return 0;
}

/* A row of place and value for each. */
int nonzero(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    int64_t count = 0;
    for (int64_t i = 0; i < x->shape[0]; i++)
        count += U8(x)[i] != 0;
    int failed = oph_set_dim(ctx, "K", count);
    for (int64_t i = 0, k = 0; !failed && i < x->shape[0]; i++) {
        if (U8(x)[i]) {
            U8(y)[k] = (uint8_t)i;
            U8(y)[count + k++] = U8(x)[i];
        }
    }
    return failed;
}

int shout(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    for (int64_t i = 0; i < oph_size(x); i++) {
        size_t size;
        const char *text = oph_bytes_get(x, i, &size);
        if (oph_bytes_put(ctx, y, i, text, size))
            return 1;
        for (char *loud = (char *)oph_bytes_get(y, i, &size); size--; loud++)
            *loud = (char)toupper((unsigned char)*loud);
    }
    return 0;
}

int lengths(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    for (size_t i = 0, size; i < (size_t)x->shape[0]; i++) {
        oph_bytes_get(x, (int64_t)i, &size);
        U8(y)[i] = (uint8_t)size;
    }
    return 0;
}

int same(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    memcpy(y->data, x->data, (size_t)(oph_size(x) * x->dtype.bits + 7) / 8);
    return 0;
}

int widen(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    for (int64_t i = 0; i < x->shape[0]; i++)
        U8(y)[i] = (uint8_t)oph_int4_get(x->data, i);
    return 0;
}

int tell(oph_context *ctx, oph_tensor *text, const oph_bool_list *flags, const oph_int_list *ints,
         const oph_float_list *floats, const oph_str_list *words, const oph_int_list_list *rows)
{
    char told[1024] = "", *end = told;
    for (int64_t i = 0; i < flags->count; i++)
        end += sprintf(end, "%c", flags->data[i] ? 'T' : 'F');
    for (int64_t i = 0; i < ints->count; i++)
        end += sprintf(end, " i%d", (int)ints->data[i]);
    for (int64_t i = 0; i < floats->count; i++)
        end += sprintf(end, " f%g", floats->data[i]);
    for (int64_t i = 0; i < words->count; i++)
        end += sprintf(end, " <%s>", words->data[i]);
    for (int64_t i = 0; i < rows->count; i++) {
        end += sprintf(end, " r");
        for (int64_t k = 0; k < rows->data[i].count; k++)
            end += sprintf(end, "%d", (int)rows->data[i].data[k]);
    }
    return oph_bytes_put(ctx, text, 0, told, (size_t)(end - told));
}

/* Which variant this is: precise, deterministic, NHWC. */
int build(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
#ifdef OPH_OP_BUILD
#ifdef HIGH_PRECISION
    U8(y)[0] = 1;
#else
    U8(y)[0] = 0;
#endif
    U8(y)[1] = DETERMINISTIC_MODE;
    U8(y)[2] = FORMAT_X == FORMAT_NHWC;
#endif
    return 0;
}

int ones_check(oph_context *ctx, const oph_tensor *n, oph_tensor *y)
{
    return *U8(n) == 13 ? oph_invalid(ctx, "13 is unlucky") : 0;
}

int ones_infer(oph_context *ctx, const oph_tensor *n, oph_tensor *y)
{
    y->shape[0] = *U8(n);
    return 0;
}

int ones(oph_context *ctx, const oph_tensor *n, oph_tensor *y)
{
    return 0;
}

void *tally_create(oph_context *ctx, int64_t start)
{
    uint8_t *total = malloc(1);
    if (total)
        *total = (uint8_t)start;
    return total;
}

void tally_destroy(void *state)
{
    free(state);
}

int tally(oph_context *ctx, const oph_tensor *x, oph_tensor *gate, oph_tensor *total, int64_t start)
{
    if (*U8(x) == UINT8_MAX)
        abort();
    if (gate)
        for (*U8(gate) = 1; *(volatile uint8_t *)gate->data == 1;)
            usleep(500);
    *U8(total) = *(uint8_t *)oph_state(ctx) += *U8(x);
    return 0;
}
