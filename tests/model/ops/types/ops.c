/* The ops of test_model_types.c, which only a builder can compile. */
#include "../common.h"

#ifdef OPH_OP_WIDTHS
int widths(UNUSED oph_context *ctx, UNUSED const oph_tensor *x, UNUSED const oph_tensor *index,
           UNUSED const oph_tensor *extra, oph_tensor *seen)
{
    static int64_t n_calls;
#ifdef RANK_EXTRA
    const int64_t extra_width = sizeof(DTYPE_EXTRA);
#else
    const int64_t extra_width = 0;
#endif
    const int64_t values[] = {sizeof(DTYPE_X), RANK_X,      sizeof(DTYPE_INDEX),
                              RANK_INDEX,      extra_width, ++n_calls};
    memcpy(seen->data, values, sizeof values);
    return 0;
}
#endif

#ifdef OPH_OP_SECOND
/* Clears a, and then gives b. */
int second(UNUSED oph_context *ctx, oph_tensor *a, const oph_tensor *b, oph_tensor *y)
{
    memset(a->data, 0, dense_bytes(a));
    for (int64_t i = 0; i < oph_size(b); i++)
        ((DTYPE_Y *)y->data)[i] = ((const DTYPE_B *)b->data)[i];
    return 0;
}
#endif
