/* The ops of test_model_variants.c, which only a builder can compile. */
#include "../common.h"

#ifdef OPH_OP_FORMATS
#define NAME_OF(format) ((format) == FORMAT_NHWC ? "NHWC" : (format) == FORMAT_NCHW ? "NCHW" : "ND")

int formats(oph_context *ctx, const oph_tensor *x, UNUSED const oph_tensor *index, oph_tensor *y,
            oph_tensor *text)
{
    for (int64_t i = 0; i < oph_size(x); i++)
        ((DTYPE_Y *)y->data)[i] = ((const DTYPE_X *)x->data)[i];
#if ORIG_DTYPE_INDEX == DT_INT64
    const char *width = "wide";
#else
    const char *width = "narrow";
#endif
    return say(ctx, text, "%s %s %s", NAME_OF(FORMAT_X), width, NAME_OF(FORMAT_Y));
}
#endif

#ifdef OPH_OP_MODES
int modes(oph_context *ctx, oph_tensor *text)
{
    return say(ctx, text,
#ifdef HIGH_PERFORMANCE
               "fast "
#endif
#ifdef HIGH_PRECISION
               "precise "
#endif
               "%d",
               DETERMINISTIC_MODE);
}
#endif

#ifdef OPH_OP_UNROLLED
int unrolled(UNUSED oph_context *ctx, UNUSED const oph_tensor *x, oph_tensor *seen)
{
    static int64_t n_calls;
    memcpy(seen->data, (int64_t[]){DIM_M, DIM_N, ++n_calls}, dense_bytes(seen));
    return 0;
}
#endif
