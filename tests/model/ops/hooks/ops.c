/* The ops of test_model_hooks.c. */
#include "../common.h"

#include <math.h>
#include <signal.h>
#include <stdatomic.h>

static _Atomic int64_t n_checks, n_tiles, n_created, n_alive;

int tally(UNUSED oph_context *ctx, oph_tensor *count, const char *what)
{
    *INTEGERS(count) = strcmp(what, "checks") == 0    ? n_checks
                       : strcmp(what, "tiles") == 0   ? n_tiles
                       : strcmp(what, "created") == 0 ? n_created
                                                      : n_alive;
    return 0;
}

int tile_check(oph_context *ctx, const oph_tensor *x, UNUSED oph_tensor *y, int64_t extra)
{
    n_checks++;
    if (x->data)
        return oph_fail(ctx, "check was given data");
    return x->shape[0] + extra == 13 ? oph_invalid(ctx, "%d rows are unlucky", 13) : 0;
}

int tile_infer(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t extra)
{
    /* The caller's own output says how many rows it expects, and no test gives more than 3. */
    if (x->data || y->data || y->ndim != 2 || y->shape[0] < -1 || y->shape[0] > 3 ||
        y->shape[1] != x->shape[0])
        return oph_fail(ctx, "infer was given data, or not what is known");
    if (x->shape[0] + extra == 13)
        return oph_fail(ctx, "infer ran although check refused");
    y->shape[0] = x->shape[0] + extra;
    return 0;
}

int tile(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *y, UNUSED int64_t extra)
{
    n_tiles++;
    for (int64_t i = 0; i < oph_size(y); i++)
        FLOATS(y)[i] = FLOATS(x)[i % x->shape[0]];
    return 0;
}

int reshape_infer(oph_context *ctx, const oph_tensor *x, const oph_tensor *shape, oph_tensor *y)
{
    if (oph_set_shape(ctx, y, (int32_t)shape->shape[0], shape->data))
        return 1;
    return oph_size(y) == oph_size(x) ? 0 : oph_invalid(ctx, "the sizes differ");
}

int reshape(UNUSED oph_context *ctx, const oph_tensor *x, UNUSED const oph_tensor *shape,
            oph_tensor *y)
{
    memcpy(y->data, x->data, dense_bytes(y));
    return 0;
}

int chunks_infer(UNUSED oph_context *ctx, UNUSED const oph_tensor *x, const oph_tensor *sizes,
                 oph_tensor_list *parts)
{
    for (int64_t i = 0; i < parts->count; i++)
        parts->data[i].shape[0] = INTEGERS(sizes)[i];
    parts->count -= parts->count == 4; /* not for it to say */
    return 0;
}

int chunks(UNUSED oph_context *ctx, const oph_tensor *x, UNUSED const oph_tensor *sizes,
           oph_tensor_list *parts)
{
    for (int64_t i = 0, taken = 0; i < parts->count; i++)
        for (int64_t k = 0; k < oph_size(&parts->data[i]); k++)
            FLOATS(&parts->data[i])[k] = FLOATS(x)[taken++];
    return 0;
}

int misinfer_infer(UNUSED oph_context *ctx, UNUSED const oph_tensor *x, oph_tensor *y,
                   const char *how)
{
    const struct {
        const char *how;
        int32_t ndim;
        int64_t rows, more_columns;
    } answers[] = {{"well", 2, 1, 0},         {"negative", 2, -5, 0}, {"contrary", 2, 1, 1},
                   {"lower", 1, 1, 0},        {"rank", 33, 1, 0},     {"no rank", -7, 1, 0},
                   {"huge", 2, INT64_MAX, 0}, {"silent", 2, -1, 0}};
    if (strcmp(how, "crash") == 0)
        raise(SIGKILL);
    for (size_t i = 0; i < sizeof answers / sizeof *answers; i++) {
        if (strcmp(how, answers[i].how) == 0) {
            y->ndim = answers[i].ndim;
            y->shape[0] = answers[i].rows;
            y->shape[1] += answers[i].more_columns;
            return 0;
        }
    }
    return 4;
}

int misinfer(oph_context *ctx, const oph_tensor *x, oph_tensor *y, UNUSED const char *how)
{
    return tile(ctx, x, y, 0);
}

int root_check(oph_context *ctx, const oph_tensor *x, UNUSED oph_tensor *y)
{
    return *FLOATS(x) < 0 ? oph_invalid(ctx, "%g has no root", *FLOATS(x)) : 0;
}

float root(const float *x)
{
    return sqrtf(*x);
}

struct counter {
    int64_t start, n_calls;
};

void *counter_create(oph_context *ctx, int64_t start, const oph_int_list *more)
{
    if (start == -1)
        oph_invalid(ctx, "start must not be %ld", start);
    if (start < 0)
        return NULL;
    struct counter *counter = calloc(1, sizeof *counter);
    counter->start = start;
    for (int64_t i = 0; i < more->count; i++)
        counter->start += more->data[i];
    n_created++;
    n_alive++;
    return counter;
}

void counter_destroy(void *state)
{
    n_alive--;
    free(state);
}

int table(oph_context *ctx, UNUSED const oph_tensor *x, oph_tensor *y, UNUSED int64_t start,
          UNUSED const oph_int_list *more)
{
    struct counter *counter = oph_state(ctx);
    INTEGERS(y)[0] = counter->start;
    INTEGERS(y)[1] = ++counter->n_calls;
    return 0;
}

int workspace_check(oph_context *ctx, UNUSED const oph_tensor *x, UNUSED oph_tensor *size,
                    UNUSED int64_t each)
{
    size_t size_bytes;
    return oph_scratch_declared(ctx, &size_bytes) || size_bytes
               ? oph_fail(ctx, "a hook was offered scratch memory that is not there yet")
               : 0;
}

int workspace(oph_context *ctx, UNUSED const oph_tensor *x, oph_tensor *size, UNUSED int64_t each)
{
    size_t size_bytes;
    char *declared = oph_scratch_declared(ctx, &size_bytes), *other = oph_scratch(ctx, 64);
    if ((uintptr_t)declared % 64 || oph_state(ctx) || oph_stream(ctx))
        return oph_fail(ctx, "the context is wrong");
    *other = 1;
    if (size_bytes)
        memset(declared, 0, size_bytes);
    *INTEGERS(size) = (int64_t)size_bytes;
    return *other == 1 ? 0 : oph_fail(ctx, "the two kinds of scratch overlap");
}

int take_after_infer(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *y, const char *how)
{
    if (strcmp(how, "rank") == 0) {
        y->ndim = x->ndim;
        return 0;
    }
    if (strcmp(how, "struct") == 0)
        *y = *x;
    if (strcmp(how, "dtype") == 0)
        y->dtype.code = OPH_CODE_INT;
    return oph_set_shape(ctx, y, x->ndim, x->shape);
}

int take_after(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *y, UNUSED const char *how)
{
    for (int64_t i = 0; i < oph_size(x); i++)
        if (y->dtype.code == OPH_CODE_INT)
            *(int32_t *)element(y, i) = (int32_t)*element(x, i);
        else
            *element(y, i) = *element(x, i);
    return 0;
}

int nothing_of_infer(UNUSED oph_context *ctx, UNUSED const oph_tensor *x, oph_tensor *y)
{
    y->shape[0] = 0;
    return 0;
}

int nothing_of(UNUSED oph_context *ctx, UNUSED const oph_tensor *x, UNUSED oph_tensor *y)
{
    return 0;
}
