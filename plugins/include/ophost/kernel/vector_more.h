/* The rest of the kernel language's functions on vectors of floats, on top of vector_math.h. Each
 * has a relative error under 3e-6. The series are Taylor's, on ranges small enough for them. */
#ifndef OPH_VECTOR_MORE_H
#define OPH_VECTOR_MORE_H

#include "scalar.h"
#include "vector_math.h"

#define OPH_SIGN_BIT 0x80000000U

OPH_INLINE oph_vec oph_vec_with_sign(oph_vec size, oph_vec sign)
{
    return (oph_vec)((oph_vec_bits)size | ((oph_vec_bits)sign & OPH_SIGN_BIT));
}

/* A float of 2^23 or more is whole, so the sum has to round. */
OPH_INLINE oph_vec oph_vec_round(oph_vec x)
{
    oph_vec size = oph_vec_abs(x);
    return oph_vec_with_sign(oph_vec_select(size < 0x1p23F, (size + 0x1p23F) - 0x1p23F, size), x);
}

OPH_INLINE oph_vec oph_vec_floor(oph_vec x)
{
    oph_vec near = oph_vec_round(x);
    return oph_vec_select(near > x, near - 1, near);
}

OPH_INLINE oph_vec oph_vec_ceil(oph_vec x)
{
    return -oph_vec_floor(-x);
}

OPH_INLINE oph_vec oph_vec_trunc(oph_vec x)
{
    return oph_vec_with_sign(oph_vec_floor(oph_vec_abs(x)), x);
}

OPH_INLINE oph_vec oph_vec_sqrt(oph_vec x)
{
#ifdef __AVX__
    __asm__("vsqrtps %1, %0" : "=v"(x) : "v"(x));
#else
    for (int i = 0; i < OPH_LANES; i++)
        x[i] = __builtin_sqrtf(x[i]);
#endif
    return x;
}

OPH_INLINE oph_vec oph_vec_expm1(oph_vec x)
{
    static const float series[] = {1 / 720.0F, 1 / 120.0F, 1 / 24.0F, 1 / 6.0F, 0.5F, 1};
    return oph_vec_select(oph_vec_abs(x) < 0.25F, x * oph_vec_quintic(x, series),
                          oph_vec_exp(x) - 1);
}

OPH_INLINE oph_vec oph_vec_sigmoid(oph_vec x)
{
    oph_vec small = oph_vec_exp_nonpositive(-oph_vec_abs(x));
    return oph_vec_select(x < 0, small, oph_vec_splat(1)) / (1 + small);
}

OPH_INLINE oph_vec oph_vec_tanh(oph_vec x)
{
    oph_vec size = oph_vec_abs(x), square = x * x, small = oph_vec_exp_nonpositive(-2 * size);
    oph_vec series = oph_vec_fma(square, oph_vec_splat(2 / 15.0F), oph_vec_splat(-1 / 3.0F));
    return oph_vec_with_sign(oph_vec_select(size < 0.125F, oph_vec_fma(series * square, size, size),
                                            (1 - small) / (1 + small)),
                             x);
}

/* x = 2^n * m with m from sqrt(1/2) to sqrt(2), and log m = 2 atanh((m - 1) / (m + 1)). */
OPH_INLINE oph_vec oph_vec_log(oph_vec x)
{
    static const float series[] = {2 / 11.0F, 2 / 9.0F, 2 / 7.0F, 2 / 5.0F, 2 / 3.0F, 2};
    oph_vec_mask is_tiny = x < 0x1p-126F;
    oph_vec_bits bits = (oph_vec_bits)oph_vec_select(is_tiny, x * 0x1p32F, x);
    oph_vec_mask n = (oph_vec_mask)(bits - 0x3f3504f3U) >> 23;
    oph_vec m = (oph_vec)(bits - ((oph_vec_bits)n << 23)), ratio = (m - 1) / (m + 1);
    oph_vec sum =
        oph_vec_fma(__builtin_convertvector(n - (is_tiny & 32), oph_vec),
                    oph_vec_splat(0.693147181F), ratio * oph_vec_quintic(ratio * ratio, series));
    oph_vec edge = oph_vec_select(x == 0, oph_vec_splat(-__builtin_inff()),
                                  oph_vec_select(x < 0, oph_vec_splat(__builtin_nanf("")), x));
    return oph_vec_select((x > 0) & (x < __builtin_inff()), sum, edge);
}

/* |x| = n * pi / 2 + r. Gives sin r, cos r, and n in the low bits. */
OPH_INLINE oph_vec_bits oph_vec_quadrant(oph_vec x, oph_vec *out_sine, oph_vec *out_cosine)
{
    static const float odd[] = {-1 / 39916800.0F, 1 / 362880.0F, -1 / 5040.0F,
                                1 / 120.0F,       -1 / 6.0F,     1};
    static const float even[] = {-1 / 3628800.0F, 1 / 40320.0F, -1 / 720.0F, 1 / 24.0F, -0.5F, 1};
    oph_vec rest = oph_vec_abs(x), rounded = rest * 0.636619772F + 0x1.8p23F,
            n = rounded - 0x1.8p23F;
    rest = oph_vec_fma(n, oph_vec_splat(-0x1.921fb6p0F), rest);
    rest = oph_vec_fma(n, oph_vec_splat(0x1.777a5cp-25F), rest);
    rest = oph_vec_fma(n, oph_vec_splat(0x1.ee59dap-50F), rest);
    *out_sine = rest * oph_vec_quintic(rest * rest, odd);
    *out_cosine = oph_vec_quintic(rest * rest, even);
    return (oph_vec_bits)rounded;
}

/* The reduction above needs fused products, and a moderate x. The C library does the other lanes.
 */
__attribute__((noinline, unused)) static oph_vec oph_vec_mend(oph_vec x, oph_vec y,
                                                              float function(float))
{
    for (int i = 0; i < OPH_LANES; i++)
        if (!OPH_VEC_FUSED || __builtin_fabsf(x[i]) > 0x1p16F)
            y[i] = function(x[i]);
    return y;
}

OPH_INLINE oph_vec oph_vec_mended(oph_vec x, oph_vec y, float function(float))
{
    return !OPH_VEC_FUSED || oph_vec_signs(oph_vec_abs(x) > 0x1p16F) ? oph_vec_mend(x, y, function)
                                                                     : y;
}

OPH_INLINE oph_vec oph_vec_flip(oph_vec x, oph_vec_bits sign)
{
    return (oph_vec)((oph_vec_bits)x ^ (sign & OPH_SIGN_BIT));
}

OPH_INLINE oph_vec oph_vec_sin(oph_vec x)
{
    oph_vec sine, cosine;
    oph_vec_bits n = oph_vec_quadrant(x, &sine, &cosine);
    return oph_vec_mended(
        x, oph_vec_flip(oph_vec_select((n & 1) != 0, cosine, sine), n << 30 ^ (oph_vec_bits)x),
        oph_sin_f32);
}

OPH_INLINE oph_vec oph_vec_cos(oph_vec x)
{
    oph_vec sine, cosine;
    oph_vec_bits n = oph_vec_quadrant(x, &sine, &cosine);
    return oph_vec_mended(
        x, oph_vec_flip(oph_vec_select((n & 1) != 0, sine, cosine), (n + 1) << 30), oph_cos_f32);
}

OPH_INLINE oph_vec oph_vec_tan(oph_vec x)
{
    oph_vec sine, cosine;
    oph_vec_mask is_odd = (oph_vec_quadrant(x, &sine, &cosine) & 1) != 0;
    oph_vec ratio = oph_vec_select(is_odd, -cosine, sine) / oph_vec_select(is_odd, sine, cosine);
    return oph_vec_mended(x, oph_vec_flip(ratio, (oph_vec_bits)x), oph_tan_f32);
}

/* From the nearest of the angles 0, pi / 4 and pi / 2. */
OPH_INLINE oph_vec oph_vec_atan(oph_vec x)
{
    static const float series[] = {1 / 13.0F, -1 / 11.0F, 1 / 9.0F, -1 / 7.0F, 1 / 5.0F, -1 / 3.0F};
    oph_vec size = oph_vec_abs(x), one = oph_vec_splat(1);
    oph_vec_mask is_far = size > 2.41421356F, is_near = ~(size > 0.414213562F);
    oph_vec t = oph_vec_select(is_near, size, oph_vec_select(is_far, -one, size - 1)) /
                oph_vec_select(is_near, one, oph_vec_select(is_far, size, size + 1));
    oph_vec angle =
        oph_vec_select(is_near, oph_vec_splat(0), oph_vec_select(is_far, one + one, one));
    return oph_vec_with_sign(
        angle * 0.785398163F + oph_vec_fma(t * t * t, oph_vec_quintic(t * t, series), t), x);
}

#endif
