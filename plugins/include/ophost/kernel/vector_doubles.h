/* The kernel language's commonest functions on vectors of doubles, with a relative error under
 * 1e-15. A vector is as large as one of floats, and so has half the lanes. */
#ifndef OPH_VECTOR_DOUBLES_H
#define OPH_VECTOR_DOUBLES_H

#include "vector.h"

typedef double oph_dvec __attribute__((vector_size(sizeof(oph_vec))));
typedef uint64_t oph_dvec_bits __attribute__((vector_size(sizeof(oph_vec))));
typedef long oph_dvec_mask __attribute__((vector_size(sizeof(oph_vec))));

/* Adding this rounds a small double to an integer, which the sum then has in its low bits. */
#define OPH_DVEC_ROUNDER 0x1.8p52
/* ln 2 in two parts, the first so short that its product with an exponent is exact. */
#define OPH_LN2_HIGH 0x1.62e42feep-1
#define OPH_LN2_LOW 0x1.a39ef35793c76p-33

OPH_INLINE oph_dvec oph_dvec_splat(double value)
{
    return value - (oph_dvec){0};
}

/* The mask is a comparison's, whose type differs between compilers. */
#define oph_dvec_select(mask, yes, no) oph_dvec_blend((oph_dvec_bits)(mask), yes, no)
OPH_INLINE oph_dvec oph_dvec_blend(oph_dvec_bits mask, oph_dvec yes, oph_dvec no)
{
    return (oph_dvec)((mask & (oph_dvec_bits)yes) | (~mask & (oph_dvec_bits)no));
}

OPH_INLINE oph_dvec oph_dvec_fma(oph_dvec a, oph_dvec b, oph_dvec c)
{
#if defined(OPH_X86) && OPH_LANES == 16
    return __builtin_ia32_vfmaddpd512_mask(a, b, c, 0xff, OPH_CURRENT_ROUNDING);
#elif defined(OPH_X86)
    return __builtin_ia32_vfmaddpd256(a, b, c);
#else
    return a * b + c;
#endif
}

/* These two give b where either is NaN. */
OPH_INLINE oph_dvec oph_dvec_max(oph_dvec a, oph_dvec b)
{
    return oph_dvec_select(a > b, a, b);
}

OPH_INLINE oph_dvec oph_dvec_min(oph_dvec a, oph_dvec b)
{
    return oph_dvec_select(a < b, a, b);
}

OPH_INLINE oph_dvec oph_dvec_abs(oph_dvec x)
{
    return (oph_dvec)((oph_dvec_bits)x << 1 >> 1);
}

OPH_INLINE oph_dvec oph_dvec_with_sign(oph_dvec size, oph_dvec sign)
{
    return (oph_dvec)((oph_dvec_bits)oph_dvec_abs(size) | (oph_dvec_bits)sign >> 63 << 63);
}

OPH_INLINE oph_dvec oph_dvec_round(oph_dvec x)
{
    oph_dvec size = oph_dvec_abs(x);
    return oph_dvec_with_sign(oph_dvec_select(size < 0x1p52, (size + 0x1p52) - 0x1p52, size), x);
}

OPH_INLINE oph_dvec oph_dvec_floor(oph_dvec x)
{
    oph_dvec near = oph_dvec_round(x);
    return oph_dvec_select(near > x, near - 1, near);
}

OPH_INLINE oph_dvec oph_dvec_ceil(oph_dvec x)
{
    return -oph_dvec_floor(-x);
}

OPH_INLINE oph_dvec oph_dvec_trunc(oph_dvec x)
{
    return oph_dvec_with_sign(oph_dvec_floor(oph_dvec_abs(x)), x);
}

OPH_INLINE oph_dvec oph_dvec_sqrt(oph_dvec x)
{
#ifdef __AVX__
    __asm__("vsqrtpd %1, %0" : "=v"(x) : "v"(x));
#else
    for (int i = 0; i < OPH_LANES / 2; i++)
        x[i] = __builtin_sqrt(x[i]);
#endif
    return x;
}

/* e^r - 1, where x = n ln 2 + r. */
OPH_INLINE oph_dvec oph_dvec_exp_reduced(oph_dvec x, oph_dvec *out_n)
{
    *out_n = (x * 1.4426950408889634 + OPH_DVEC_ROUNDER) - OPH_DVEC_ROUNDER;
    oph_dvec rest = (x - *out_n * OPH_LN2_HIGH) - *out_n * OPH_LN2_LOW;
    double factorial = 6227020800;
    oph_dvec sum = oph_dvec_splat(1 / factorial);
#pragma GCC unroll 11
    for (int k = 13; k > 2; k--)
        sum = oph_dvec_fma(sum, rest, oph_dvec_splat(1 / (factorial /= k)));
    return oph_dvec_fma(sum * rest, rest, rest);
}

/* For n from -1022 to 1023. */
OPH_INLINE oph_dvec oph_dvec_power_of_two(oph_dvec n)
{
    return (oph_dvec)((oph_dvec_bits)(n + (OPH_DVEC_ROUNDER + 1023)) << 52);
}

/* 2^n is applied in halves, so the result can overflow or be subnormal as it should. */
OPH_INLINE oph_dvec oph_dvec_exp(oph_dvec x)
{
    x = oph_dvec_min(oph_dvec_splat(710), oph_dvec_max(oph_dvec_splat(-746), x));
    oph_dvec n, reduced = 1 + oph_dvec_exp_reduced(x, &n);
    oph_dvec half = (n * 0.5 + OPH_DVEC_ROUNDER) - OPH_DVEC_ROUNDER;
    return reduced * oph_dvec_power_of_two(half) * oph_dvec_power_of_two(n - half);
}

OPH_INLINE oph_dvec oph_dvec_expm1(oph_dvec x)
{
    oph_dvec limited = oph_dvec_min(oph_dvec_splat(710), oph_dvec_max(oph_dvec_splat(-60), x));
    oph_dvec n, reduced = oph_dvec_exp_reduced(limited, &n), half = oph_dvec_power_of_two(n - 1);
    return oph_dvec_select(n == 0, oph_dvec_with_sign(reduced, x),
                           2 * oph_dvec_fma(half, reduced, half - 0.5));
}

OPH_INLINE oph_dvec oph_dvec_sigmoid(oph_dvec x)
{
    oph_dvec small = oph_dvec_exp(-oph_dvec_abs(x));
    return oph_dvec_select(x < 0, small, oph_dvec_splat(1)) / (1 + small);
}

OPH_INLINE oph_dvec oph_dvec_tanh(oph_dvec x)
{
    oph_dvec less_one = oph_dvec_expm1(-2 * oph_dvec_abs(x));
    return oph_dvec_with_sign(less_one / (less_one + 2), x);
}

/* As for floats. */
OPH_INLINE oph_dvec oph_dvec_log(oph_dvec x)
{
    oph_dvec scale = oph_dvec_select(x < 0x1p-1022, oph_dvec_splat(64), oph_dvec_splat(0));
    oph_dvec_bits bits = (oph_dvec_bits)(x * oph_dvec_power_of_two(scale));
    oph_dvec_bits field = (bits + (0x3ff0000000000000U - 0x3fe6a09e667f3bcdU)) >> 52;
    oph_dvec n = (oph_dvec)(field | 0x4330000000000000U) - (0x1p52 + 1023) - scale;
    oph_dvec m = (oph_dvec)(bits - ((field - 1023) << 52)), ratio = (m - 1) / (m + 1);
    oph_dvec square = ratio * ratio, sum = oph_dvec_splat(2 / 21.0);
#pragma GCC unroll 9
    for (int k = 19; k > 1; k -= 2)
        sum = oph_dvec_fma(sum, square, oph_dvec_splat(2.0 / k));
    sum = n * OPH_LN2_HIGH + (2 * ratio + oph_dvec_fma(sum * square, ratio, n * OPH_LN2_LOW));
    oph_dvec edge = oph_dvec_select(x == 0, oph_dvec_splat(-__builtin_inf()),
                                    oph_dvec_select(x < 0, oph_dvec_splat(__builtin_nan("")), x));
    return oph_dvec_select((x > 0) & (x < __builtin_inf()), sum, edge);
}

#endif
