/* What the ops of these tests share. */
#ifndef TEST_MODEL_OPS_H
#define TEST_MODEL_OPS_H

#include <ophost/op.h>
#include <stdlib.h>

#define UNUSED __attribute__((unused))
#define FLOATS(tensor) ((float *)(tensor)->data)
#define INTEGERS(tensor) ((int64_t *)(tensor)->data)

static inline size_t dense_bytes(const oph_tensor *tensor)
{
    return ((size_t)oph_size(tensor) * tensor->dtype.bits + 7) / 8;
}

/* The nth float in row-major order, by the strides that the op was given. */
static inline float *element(const oph_tensor *tensor, int64_t nth)
{
    float *place = tensor->data;
    for (int32_t i = tensor->ndim; i--; nth /= tensor->shape[i])
        place += nth % tensor->shape[i] * tensor->strides[i];
    return place;
}

/* Writes the one string of a `bytes[]` output. */
__attribute__((format(printf, 3, 4))) static inline int say(oph_context *ctx, oph_tensor *text,
                                                            const char *format, ...)
{
    char line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    return oph_bytes_put(ctx, text, 0, line, strlen(line));
}

#endif
