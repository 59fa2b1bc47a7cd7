/* The ops of test_model_sizes.c. */
#include "../common.h"

int positives(oph_context *ctx, const oph_tensor *x, oph_tensor *values, oph_tensor *pairs)
{
    int64_t count = 0;
    for (int64_t i = 0; i < oph_size(x); i++)
        if (FLOATS(x)[i] > 0)
            FLOATS(values)[count++] = FLOATS(x)[i];
    if (oph_set_dim(ctx, "K", count))
        return 1;
    for (int64_t i = 0, k = 0; i < oph_size(x); i++) {
        if (FLOATS(x)[i] > 0) {
            INTEGERS(pairs)[k] = i;
            INTEGERS(pairs)[pairs->strides[0] + k] = pairs->shape[1];
            k++;
        }
    }
    return 0;
}

int grid(oph_context *ctx, const oph_tensor *sizes, oph_tensor *y, UNUSED int64_t most)
{
    if (oph_set_dim(ctx, "H", INTEGERS(sizes)[0]) || oph_set_dim(ctx, "W", INTEGERS(sizes)[1]))
        return 1;
    for (int64_t i = 0; i < oph_size(y); i++)
        *element(y, i) = (float)i + 1;
    return 0;
}

static void scribble(const oph_tensor *tensor, int64_t extent)
{
    tensor->shape[0] = tensor->strides[0] = extent;
    ((oph_tensor *)tensor)->ndim = 7;
    ((oph_tensor *)tensor)->dtype.bits = 128;
    ((oph_tensor *)tensor)->data = NULL;
}

/* Returns 0 whatever it is told. */
int misbehave(oph_context *ctx, const oph_tensor *x, oph_tensor *y, oph_tensor *fixed,
              const char *how, int64_t k)
{
    memcpy(y->data, x->data, dense_bytes(x));
    memcpy(fixed->data, x->data, dense_bytes(x));
    if (strstr(how, "first"))
        oph_set_dim(ctx, "K", 1);
    if (strstr(how, "set"))
        oph_set_dim(ctx, "K", k);
    if (strstr(how, "fixed"))
        oph_set_dim(ctx, "N", k);
    if (strstr(how, "nameless"))
        oph_set_dim(ctx, NULL, k);
    if (strstr(how, "scribble")) {
        scribble(x, k);
        scribble(y, k);
        scribble(fixed, k);
    }
    if (strstr(how, "last"))
        oph_set_dim(ctx, "K", 1);
    return 0;
}

int repeat_each(oph_context *ctx, const oph_tensor *texts, oph_tensor *repeated, int64_t times)
{
    for (int64_t i = 0; i < oph_size(texts); i++) {
        size_t size;
        const char *text = oph_bytes_get(texts, i, &size);
        char *whole = oph_scratch(ctx, size * (size_t)times + 1);
        for (size_t k = 0; k < (size_t)times; k++)
            memcpy(whole + k * size, text, size);
        if (oph_bytes_put(ctx, repeated, i, whole, size * (size_t)times))
            return 1;
    }
    return 0;
}

/* Each word ends in a space. */
int words(oph_context *ctx, const oph_tensor *text, oph_tensor *found, bool count_first)
{
    size_t size;
    const char *at = oph_bytes_get(text, 0, &size), *end = at + size;
    int64_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += at[i] == ' ';
    int status = count_first ? oph_set_dim(ctx, "K", count) : 0;
    for (int64_t i = 0; i < count && !status; i++) {
        const char *space = memchr(at, ' ', (size_t)(end - at));
        status = oph_bytes_put(ctx, found, i, at, (size_t)(space - at));
        at = space + 1;
    }
    return status ?: count_first ? 0 : oph_set_dim(ctx, "K", count);
}

int lengths(UNUSED oph_context *ctx, const oph_tensor_list *lists, oph_tensor *sizes)
{
    size_t *out = sizes->data;
    for (int64_t i = 0; i < lists->count; i++)
        for (int64_t k = 0; k < oph_size(&lists->data[i]); k++)
            oph_bytes_get(&lists->data[i], k, out++);
    return 0;
}

/* Returns 0 whatever it is told. */
int miswrite(oph_context *ctx, const oph_tensor *offsets, oph_tensor *texts, const char *how)
{
    if (strcmp(how, "offsets") == 0) {
        memcpy(texts->data, offsets->data, dense_bytes(offsets));
        memset(oph_bytes_chars(texts), 'x', 8);
    } else {
        oph_bytes_put(ctx, texts, strcmp(how, "skip") == 0, "a", 1);
    }
    return 0;
}

/* Sets only the dimensions of the first two outputs, where it has them. */
int pick(oph_context *ctx, const oph_tensor *x, oph_tensor *some, oph_tensor *others,
         UNUSED oph_tensor *one_more)
{
    if (some)
        *FLOATS(some) = *FLOATS(x);
    return (some && oph_set_dim(ctx, "K", 1)) || (others && oph_set_dim(ctx, "M", 0));
}

int claim(oph_context *ctx, UNUSED oph_tensor *y, int64_t size)
{
    return oph_set_dim(ctx, "K", size);
}
