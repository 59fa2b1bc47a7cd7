/* The ops of ophost.yaml. */
#include <ophost/op.h>

#include <signal.h>
#include <unistd.h>

#ifdef OPH_OP_AFFINE
int affine(oph_context *ctx, const oph_tensor *x, const oph_tensor *weight, const oph_tensor *bias,
           oph_tensor *y, double factor)
{
    const DTYPE_X *in = x->data, *w = weight->data, *b = bias ? bias->data : NULL;
    DTYPE_X *out = y->data;
    for (int64_t i = 0, n = weight->shape[0]; i < oph_size(x); i++)
        out[i] = in[i] * w[i % n] * factor + (b ? b[i % n] : 0);
    return 0;
}
#endif

#ifdef OPH_OP_AFFINE_GRADIENT
int affine_gradient(oph_context *ctx, const oph_tensor *x, const oph_tensor *weight,
                    const oph_tensor *bias, const oph_tensor *dy, oph_tensor *dx,
                    oph_tensor *dweight, oph_tensor *dbias, double factor)
{
    const DTYPE_X *in = x->data, *w = weight->data, *up = dy->data;
    for (int64_t i = 0, n = weight->shape[0]; i < oph_size(x); i++) {
        ((DTYPE_X *)dx->data)[i] = up[i] * w[i % n] * factor;
        ((DTYPE_X *)dweight->data)[i % n] += up[i] * in[i] * factor;
        if (dbias)
            ((DTYPE_X *)dbias->data)[i % n] += up[i];
    }
    return 0;
}
#endif

int take(oph_context *ctx, const oph_tensor *x, const oph_tensor *places, oph_tensor *y,
         oph_tensor *last)
{
    const int64_t *at = places->data;
    for (int64_t i = 0; i < oph_size(places); i++)
        ((double *)y->data)[i] = ((const double *)x->data)[at[i]];
    *(int64_t *)last->data = at[oph_size(places) - 1];
    return 0;
}

int take_gradient(oph_context *ctx, const oph_tensor *x, const oph_tensor *places,
                  const oph_tensor *dy, const oph_tensor *dlast, oph_tensor *dx)
{
    for (int64_t i = 0; i < oph_size(places); i++)
        ((double *)dx->data)[((const int64_t *)places->data)[i]] += ((const double *)dy->data)[i];
    return 0;
}

int risky(oph_context *ctx, const oph_tensor *x, oph_tensor *y, double lambda)
{
    const float *in = x->data;
    if (in[0] == 1)
        raise(SIGSEGV);
    while (in[0] == 2)
        pause();
    if (in[0] == 3)
        return oph_fail(ctx, "out of luck");
    for (int64_t i = 0; i < oph_size(x); i++)
        ((float *)y->data)[i] = in[i] * (float)lambda;
    return 0;
}
