/* Ops that show what reached them through an adapter. */
#include <ophost/op.h>

#ifdef OPH_OP_SCALE
int scale(oph_context *ctx, const oph_tensor *x, const oph_tensor *bias, oph_tensor *y,
          double factor)
{
    for (int64_t i = 0; i < oph_size(x); i++)
        ((DTYPE_Y *)y->data)[i] =
            ((DTYPE_X *)x->data)[i] * factor + (bias ? ((DTYPE_BIAS *)bias->data)[i] : 0);
    return 0;
}
#endif

int keywords(oph_context *ctx, const oph_tensor *a, const oph_tensor *b, const oph_tensor *c,
             oph_tensor *y, int64_t d, int64_t e, int64_t f, int64_t g, int64_t h)
{
    int64_t values[] = {
        *(int64_t *)a->data, b ? *(int64_t *)b->data : 0, *(int64_t *)c->data, d, e, f, g, h};
    memcpy(y->data, values, sizeof values);
    return 0;
}

int defaults(oph_context *ctx, oph_tensor *text, bool flag, int64_t count, double tiny,
             double limit, const char *str, const oph_bool_list *flags, const oph_int_list *pads,
             const oph_float_list *weights, const oph_str_list *names,
             const oph_int_list_list *blocks)
{
    memset(text->data, 0, 256);
    snprintf(text->data, 256, "%d %lld %a %g %s %d %lld %g %s %lld", flag, (long long)count, tiny,
             limit, str, flags->data[0], (long long)pads->data[1], weights->data[2], names->data[1],
             (long long)blocks->count);
    return 0;
}

int swap(oph_context *ctx, const oph_tensor_list *parts, oph_tensor *total,
         oph_tensor_list *reversed, oph_tensor *count)
{
    for (int64_t k = 0; k < parts->count; k++) {
        const float *part = parts->data[k].data;
        for (int64_t i = 0; i < oph_size(total); i++) {
            ((float *)reversed->data[parts->count - 1 - k].data)[i] = part[i];
            ((float *)total->data)[i] += part[i];
        }
    }
    if (count)
        *(int64_t *)count->data = parts->count;
    return 0;
}

int measure(oph_context *ctx, const oph_tensor *words, oph_tensor *lengths)
{
    for (int64_t i = 0; i < oph_size(words); i++)
        oph_bytes_get(words, i, (size_t *)lengths->data + i);
    return 0;
}
