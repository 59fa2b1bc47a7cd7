/* exp, erf and GELU on vectors, as inlined polynomials. Needs only vector.h.
 *
 * NaN gives NaN. A result below 2^-126 may come out as zero. Do not compile with -ffast-math,
 * which would fold away the additions that round. */
#ifndef OPH_VECTOR_MATH_H
#define OPH_VECTOR_MATH_H

#include "vector.h"

#define OPH_LOG2_E 1.44269504F

/* Adding this to a small float rounds it to an integer n, and leaves the exponent field of 2^n in
 * the low bits of the sum. */
#define OPH_ROUNDER (0x1.8p23F + 127)

/* 2^n for n from -126 to 127, and zero for -127. */
OPH_INLINE oph_vec oph_vec_power_of_two(oph_vec n_plus_rounder)
{
    return (oph_vec)((oph_vec_bits)n_plus_rounder << 23);
}

/* Horner's rule; the highest power's coefficient comes first. */
OPH_INLINE oph_vec oph_vec_quintic(oph_vec x, const float coefficients[6])
{
    oph_vec sum = oph_vec_splat(coefficients[0]);
#pragma GCC unroll 5
    for (int i = 1; i < 6; i++)
        sum = oph_vec_fma(sum, x, oph_vec_splat(coefficients[i]));
    return sum;
}

/* 2^x on [-1/2, 1/2]: a minimax fit with a relative error of 1e-7, exact at 0. */
OPH_INLINE oph_vec oph_vec_exp2_fraction(oph_vec x)
{
    static const float fit[] = {0.00132647308F, 0.00967151392F, 0.0555073358F,
                                0.240222424F,   0.693147004F,   1};
    return oph_vec_quintic(x, fit);
}

/* e^x / 2^n, where n is the integer nearest to x / ln 2. */
OPH_INLINE oph_vec oph_vec_exp_reduced(oph_vec x, oph_vec *out_n_plus_rounder)
{
    *out_n_plus_rounder = oph_vec_fma(x, oph_vec_splat(OPH_LOG2_E), oph_vec_splat(OPH_ROUNDER));
    oph_vec minus_n = OPH_ROUNDER - *out_n_plus_rounder;
    if (OPH_VEC_FUSED)
        return oph_vec_exp2_fraction(oph_vec_fma(x, oph_vec_splat(OPH_LOG2_E), minus_n));
    /* ln 2 in two parts, the first so short that its product with n is exact. */
    oph_vec rest = (x + minus_n * 0.693359375F) - minus_n * 2.12194440e-4F;
    return oph_vec_exp2_fraction(rest * OPH_LOG2_E);
}

/* e^x for x <= 0, with a relative error under 2e-6. */
OPH_INLINE oph_vec oph_vec_exp_nonpositive(oph_vec x)
{
    oph_vec rounded, reduced = oph_vec_exp_reduced(oph_vec_max(oph_vec_splat(-88), x), &rounded);
    return reduced * oph_vec_power_of_two(rounded);
}

/* e^x for any x, with a relative error under 2e-6. */
OPH_INLINE oph_vec oph_vec_exp(oph_vec x)
{
    x = oph_vec_min(oph_vec_splat(89), oph_vec_max(oph_vec_splat(-88), x));
    oph_vec rounded, reduced = oph_vec_exp_reduced(x, &rounded);
#if defined(OPH_X86) && OPH_LANES == 16
    /* The lanes that are left out give zero, and not a subnormal, which some CPUs are slow at. */
    uint16_t is_normal = __builtin_ia32_cmpps512_mask(x, oph_vec_splat(-87.33655F), OPH_NOT_LESS,
                                                      0xffff, OPH_CURRENT_ROUNDING);
    return __builtin_ia32_scalefps512_mask(reduced, rounded - OPH_ROUNDER, (oph_vec){0}, is_normal,
                                           OPH_CURRENT_ROUNDING);
#else
    /* n reaches 128, and 2^128 is no float, so one factor of two is applied apart. */
    oph_vec apart = oph_vec_select(x > 0, oph_vec_splat(1), oph_vec_splat(0));
    return reduced * (1 + apart) * oph_vec_power_of_two(rounded - apart);
#endif
}

/* The standard normal distribution's mass above |x|, with an absolute error under 6e-7. */
OPH_INLINE oph_vec oph_vec_normal_tail(oph_vec x)
{
    /* A weighted minimax fit to the mass's logarithm. It falls for ever, so the result reaches
     * zero with no need to limit x. */
    static const float fit[] = {-0.000512156694F, 0.00735595729F, -0.0524943173F,
                                -0.45929423F,     -1.15108466F,   -1};
    oph_vec power = oph_vec_max(oph_vec_splat(-127), oph_vec_quintic(oph_vec_abs(x), fit));
    oph_vec rounded = power + OPH_ROUNDER;
    return oph_vec_exp2_fraction(power - (rounded - OPH_ROUNDER)) * oph_vec_power_of_two(rounded);
}

/* With a relative error under 2e-6. */
OPH_INLINE oph_vec oph_vec_erf(oph_vec x)
{
    /* Near zero, 1 - tail would cancel, so the Taylor series serves there. */
    static const float series[] = {-8.54832702e-4F, 5.22397763e-3F, -0.0268661706F,
                                   0.112837917F,    -0.376126389F,  1.12837917F};
    oph_vec far = 1 - 2 * oph_vec_normal_tail(x * 1.41421356F);
    return oph_vec_select(oph_vec_abs(x) < 0.625F, x * oph_vec_quintic(x * x, series),
                          oph_vec_select(x < 0, -far, far));
}

/* x / 2 * (1 + erf(x / sqrt 2)), with an error under 1e-6 times the larger of 1 and the result. */
OPH_INLINE oph_vec oph_vec_gelu(oph_vec x)
{
    oph_vec tail = oph_vec_normal_tail(x);
    return x * oph_vec_select((oph_vec_mask)x < 0, tail, 1 - tail);
}

#endif
