/* The ops of test_model_values.c. */
#include "../common.h"

#define PRINT_LIST(file, list, format)                                                             \
    do {                                                                                           \
        fputs(" [", file);                                                                         \
        for (int64_t at = 0; at < (list)->count; at++)                                             \
            fprintf(file, format ";", (list)->data[at]);                                           \
        fputs("]", file);                                                                          \
    } while (0)

int echo(oph_context *ctx, oph_tensor *text, bool flag, int64_t count, double scale,
         const char *name, const oph_bool_list *flags, const oph_int_list *counts,
         const oph_float_list *scales, const oph_str_list *names, const oph_int_list_list *table)
{
    char line[1024] = "";
    FILE *file = fmemopen(line, sizeof line - 1, "w");
    fprintf(file, "%d %ld %g <%s>", flag, count, scale, name);
    PRINT_LIST(file, flags, "%d");
    PRINT_LIST(file, counts, "%ld");
    PRINT_LIST(file, scales, "%g");
    PRINT_LIST(file, names, "%s");
    for (int64_t i = 0; i < table->count; i++)
        PRINT_LIST(file, &table->data[i], "%ld");
    fclose(file);
    return say(ctx, text, "%s", line);
}

int total(UNUSED oph_context *ctx, oph_tensor *sum, const oph_float_list *weights,
          const oph_str_list *names)
{
    double *out = sum->data;
    *out = 0;
    for (int64_t i = 0; i < weights->count; i++)
        *out += weights->data[i];
    for (int64_t i = 0; i < names->count; i++)
        *out += (double)strlen(names->data[i]);
    return 0;
}

static int64_t n_runs;

int pool(UNUSED oph_context *ctx, UNUSED const oph_tensor *x, UNUSED oph_tensor *y,
         UNUSED oph_tensor *facts, UNUSED const oph_int_list *steps,
         UNUSED const oph_int_list_list *pads, UNUSED const char *mode, UNUSED bool strict)
{
    n_runs++;
    return 0;
}

int runs(UNUSED oph_context *ctx, oph_tensor *count)
{
    *INTEGERS(count) = n_runs;
    return 0;
}

int reverse8(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *y, oph_tensor *code)
{
    for (int64_t i = 0, size = oph_size(x); i < size; i++)
        ((uint8_t *)y->data)[i] = ((const uint8_t *)x->data)[size - 1 - i];
    *INTEGERS(code) = x->dtype.code;
    return 0;
}

int reverse4(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *y, oph_tensor *unpacked)
{
    uint8_t *values = unpacked->data, *out = y->data;
    int64_t size = oph_size(x);
    for (int64_t i = 0; i < size; i++)
        values[i] = ((const uint8_t *)x->data)[i / 2] >> i % 2 * 4 & 15;
    for (int64_t i = 0; i < size; i++)
        out[i / 2] =
            (uint8_t)(i % 2 ? out[i / 2] | values[size - 1 - i] << 4 : values[size - 1 - i]);
    return 0;
}

int scalars(oph_context *ctx, oph_tensor *text, int8_t a, uint8_t b, int16_t c, uint16_t d,
            int32_t e, uint32_t f, int64_t g, uint64_t h, size_t i, bool j, float k, double l,
            const int *m, const float *n, const int64_t *o)
{
    return say(ctx, text, "%d %d %d %d %d %u %ld %lu %zu %d %g %g %d %g %ld", a, b, c, d, e, f, g,
               h, i, j, k, l, *m, *n, *o);
}

void *make_seven(UNUSED oph_context *ctx, UNUSED const oph_float_list *scales,
                 UNUSED const char *name)
{
    static int seven = 7;
    return &seven;
}

int pointers(oph_context *ctx, oph_tensor *text, const float *x, const int64_t *shape,
             const int64_t *strides, float *const *rest, const oph_tensor_list *list, int count,
             float *extra, const double *scales, const char *name, void *none, void *stream,
             const int *state, void *scratch)
{
    if (none || stream || !scratch || scratch != oph_scratch_declared(ctx, &(size_t){0}))
        return oph_fail(ctx, "null, stream or scratch is wrong");
    if (extra)
        *extra = 9;
    return say(ctx, text, "%g %ld %ld %g %ld %d %g %s %d", x[1], shape[1], strides[1],
               rest ? rest[count - 1][0] : -1, list ? list->count : -1, count, scales[1], name,
               *state);
}

double halve(const double *x)
{
    return *x / 2;
}

bool is_negative(const double *x)
{
    return *x < 0;
}

int report(const int32_t *x, int32_t *y, int32_t *info)
{
    *y = 8;
    *info = *x;
    return -*x;
}
