/* A linear filter in the transposed direct form II. Its state is what earlier samples will add to
 * each of the coming ones. */
#include <ophost/op.h>
#include <stdlib.h>

static int64_t count_taps(const oph_float_list *b, const oph_float_list *a)
{
    return b->count > a->count ? b->count : a->count;
}

static double tap(const oph_float_list *taps, int64_t index)
{
    return index < taps->count ? taps->data[index] : 0;
}

void *delays_new(oph_context *ctx, const oph_float_list *b, const oph_float_list *a)
{
    if (a->data[0] == 0) {
        oph_invalid(ctx, "a[0] must not be 0");
        return NULL;
    }
    /* The last stays 0, so that the loop needs no special end. */
    return calloc((size_t)count_taps(b, a), sizeof(double));
}

void delays_free(void *state)
{
    free(state);
}

int stream_filter(oph_context *ctx, const oph_tensor *x, oph_tensor *y, const oph_float_list *b,
                  const oph_float_list *a)
{
    double *delays = oph_state(ctx);
    const float *in = x->data;
    float *out = y->data;
    for (int64_t n = 0; n < x->shape[0]; n++) {
        double result = (b->data[0] * in[n] + delays[0]) / a->data[0];
        for (int64_t i = 1; i < count_taps(b, a); i++)
            delays[i - 1] = delays[i] + tap(b, i) * in[n] - tap(a, i) * result;
        out[n] = (float)result;
    }
    return 0;
}
