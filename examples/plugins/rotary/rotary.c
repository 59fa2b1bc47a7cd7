/* Turns each pair of a head's elements by an angle that grows with the token's position. */
#include <math.h>
#include <ophost/op.h>

/* The op asked for `strided`, so it must find each element by the strides. */
static void turn(oph_tensor *x, int64_t token, int64_t pair, double cosine, double sine)
{
    for (int64_t head = 0; head < x->shape[1]; head++) {
        DTYPE_Q *first = (DTYPE_Q *)x->data + token * x->strides[0] + head * x->strides[1] +
                         pair * x->strides[2];
        DTYPE_Q *second = first + x->shape[2] / 2 * x->strides[2];
        double a = *first, b = *second;
        *first = (DTYPE_Q)(a * cosine - b * sine);
        *second = (DTYPE_Q)(a * sine + b * cosine);
    }
}

/* The two in-place outputs add no arguments. */
int rotary(oph_context *ctx, oph_tensor *q, oph_tensor *k, const oph_tensor *positions, double base)
{
    (void)ctx;
    const int64_t *position = positions->data, n_pairs = q->shape[2] / 2;
    for (int64_t token = 0; token < q->shape[0]; token++) {
        for (int64_t pair = 0; pair < n_pairs; pair++) {
            double angle = (double)position[token] / pow(base, (double)pair / (double)n_pairs);
            double cosine = cos(angle), sine = sin(angle);
            turn(q, token, pair, cosine, sine);
            turn(k, token, pair, cosine, sine);
        }
    }
    return 0;
}
