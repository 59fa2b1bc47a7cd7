/* Vectors of floats, as wide as the compiler's target allows. Stands alone.
 *
 * Arithmetic and comparisons are the compiler's own operators. Defining OPH_GENERIC_LANES gives
 * that many lanes in plain C on any target. */
#ifndef OPH_VECTOR_H
#define OPH_VECTOR_H

#include <stdint.h>
#include <string.h>

#if defined(OPH_GENERIC_LANES)
#define OPH_LANES OPH_GENERIC_LANES
#elif defined(__AVX512F__)
#define OPH_LANES 16
#define OPH_X86(name) _mm512_##name
#elif defined(__AVX2__) && defined(__FMA__)
#define OPH_LANES 8
#define OPH_X86(name) _mm256_##name
#else
#define OPH_LANES 4
#endif

/* <immintrin.h> takes longer to read than a kernel does to compile, so this file uses what lies
 * beneath it. Whoever uses OPH_X86 includes it. */
#define OPH_CURRENT_ROUNDING 4
#define OPH_NOT_LESS 5

#define OPH_INLINE static inline __attribute__((always_inline))

typedef float oph_vec __attribute__((vector_size(OPH_LANES * sizeof(float))));
typedef uint32_t oph_vec_bits __attribute__((vector_size(sizeof(oph_vec))));
/* What a comparison gives: all ones or all zeros in each lane. */
typedef int32_t oph_vec_mask __attribute__((vector_size(sizeof(oph_vec))));

OPH_INLINE oph_vec oph_vec_splat(float value)
{
    return value - (oph_vec){0}; /* Adding would lose the sign of -0. */
}

OPH_INLINE oph_vec oph_vec_select(oph_vec_mask mask, oph_vec yes, oph_vec no)
{
    return (oph_vec)((mask & (oph_vec_mask)yes) | (~mask & (oph_vec_mask)no));
}

OPH_INLINE oph_vec oph_vec_abs(oph_vec x)
{
    return (oph_vec)((oph_vec_bits)x & 0x7fffffffU);
}

/* Gives b where either is NaN. */
OPH_INLINE oph_vec oph_vec_max(oph_vec a, oph_vec b)
{
#if defined(OPH_X86) && OPH_LANES == 16 && !defined(__clang__)
    return __builtin_ia32_maxps512_mask(a, b, a, 0xffff, OPH_CURRENT_ROUNDING);
#elif defined(OPH_X86) && OPH_LANES == 8
    return __builtin_ia32_maxps256(a, b);
#else
    return oph_vec_select(a > b, a, b);
#endif
}

/* Gives b where either is NaN. */
OPH_INLINE oph_vec oph_vec_min(oph_vec a, oph_vec b)
{
#if defined(OPH_X86) && OPH_LANES == 16 && !defined(__clang__)
    return __builtin_ia32_minps512_mask(a, b, a, 0xffff, OPH_CURRENT_ROUNDING);
#elif defined(OPH_X86) && OPH_LANES == 8
    return __builtin_ia32_minps256(a, b);
#else
    return oph_vec_select(a < b, a, b);
#endif
}

/* a * b + c, sure to be rounded once only if OPH_VEC_FUSED is 1. */
OPH_INLINE oph_vec oph_vec_fma(oph_vec a, oph_vec b, oph_vec c)
{
#if defined(OPH_X86) && OPH_LANES == 16
#define OPH_VEC_FUSED 1
    return __builtin_ia32_vfmaddps512_mask(a, b, c, 0xffff, OPH_CURRENT_ROUNDING);
#elif defined(OPH_X86)
#define OPH_VEC_FUSED 1
    return __builtin_ia32_vfmaddps256(a, b, c);
#else
#define OPH_VEC_FUSED 0
    return a * b + c;
#endif
}

/* A bit for each lane that is set. */
OPH_INLINE uint32_t oph_vec_signs(oph_vec_mask mask)
{
#if defined(OPH_X86) && defined(__AVX512DQ__)
    return __builtin_ia32_cvtd2mask512(mask);
#elif defined(OPH_X86) && OPH_LANES == 8
    return (uint32_t)__builtin_ia32_movmskps256((oph_vec)mask);
#else
    uint32_t signs = 0;
    for (int i = 0; i < OPH_LANES; i++)
        signs |= (uint32_t)(mask[i] < 0) << i;
    return signs;
#endif
}

/* Set in the first count lanes. */
OPH_INLINE oph_vec_mask oph_vec_first(int count)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    _Static_assert(sizeof numbers >= sizeof(oph_vec), "too many lanes");
    oph_vec_mask lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes < count;
}

/* Reads count floats, from 1 to OPH_LANES, and no more. The other lanes are zero. With a constant
 * OPH_LANES this is one plain load, so a loop's body and its tail can be the same code. */
OPH_INLINE oph_vec oph_vec_load(const float *from, int count)
{
    oph_vec value = {0};
    if (count == OPH_LANES) {
        memcpy(&value, from, sizeof value);
        return value;
    }
#if defined(OPH_X86) && OPH_LANES == 16
    value = __builtin_ia32_loadups512_mask(from, value, (uint16_t)((1U << count) - 1));
#elif defined(OPH_X86)
    value = __builtin_ia32_maskloadps256((const oph_vec *)from, oph_vec_first(count));
#else
    for (int i = 0; i < OPH_LANES - 1; i++)
        value[i] = i < count ? from[i] : 0;
#endif
    return value;
}

/* Writes count floats, from 1 to OPH_LANES, and no more. */
OPH_INLINE void oph_vec_store(float *to, int count, oph_vec value)
{
    /* Unlike memcpy, this type tells the compiler that only floats change. */
    typedef oph_vec unaligned __attribute__((aligned(sizeof(float))));
    if (count == OPH_LANES) {
        *(unaligned *)to = value;
        return;
    }
#if defined(OPH_X86) && OPH_LANES == 16
    __builtin_ia32_storeups512_mask(to, value, (uint16_t)((1U << count) - 1));
#else
    /* AVX2 has a masked store, but AMD's CPUs run it more slowly than this. */
    for (int i = 0; i < OPH_LANES - 1; i++)
        if (i < count)
            to[i] = value[i];
#endif
}

/* The first count lanes of value, and filler in the others. */
OPH_INLINE oph_vec oph_vec_keep(oph_vec value, int count, float filler)
{
    if (count == OPH_LANES)
        return value;
    return oph_vec_select(oph_vec_first(count), value, oph_vec_splat(filler));
}

/* Lane i gets lane i ^ distance. */
#define OPH_PARTNERS_4(d, at) (at) ^ (d), ((at) + 1) ^ (d), ((at) + 2) ^ (d), ((at) + 3) ^ (d)
#define OPH_PARTNERS_8(d, at) OPH_PARTNERS_4(d, at), OPH_PARTNERS_4(d, (at) + 4)
#define OPH_PARTNERS_16(d, at) OPH_PARTNERS_8(d, at), OPH_PARTNERS_8(d, (at) + 8)
#define OPH_PARTNERS_OF(lanes, d) OPH_PARTNERS_##lanes((d) % (lanes), 0)
#define OPH_PARTNERS(lanes, d) OPH_PARTNERS_OF(lanes, d)
#define oph_vec_swap(x, distance) __builtin_shufflevector(x, x, OPH_PARTNERS(OPH_LANES, distance))

OPH_INLINE float oph_vec_sum(oph_vec x)
{
    if (OPH_LANES > 8)
        x += oph_vec_swap(x, 8);
    if (OPH_LANES > 4)
        x += oph_vec_swap(x, 4);
    x += oph_vec_swap(x, 2);
    return x[0] + x[1];
}

/* The largest lane, in every lane. x must hold no NaN. */
OPH_INLINE oph_vec oph_vec_largest(oph_vec x)
{
    if (OPH_LANES > 8)
        x = oph_vec_max(x, oph_vec_swap(x, 8));
    if (OPH_LANES > 4)
        x = oph_vec_max(x, oph_vec_swap(x, 4));
    x = oph_vec_max(x, oph_vec_swap(x, 2));
    return oph_vec_max(x, oph_vec_swap(x, 1));
}

#endif
