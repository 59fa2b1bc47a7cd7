/* Vectors of float32 to and from float16 and bfloat16, rounded to nearest even. */
#ifndef OPH_BUNDLED_HALVES_H
#define OPH_BUNDLED_HALVES_H

#include "element.h"

#include <ophost/kernel/vector.h>

#ifdef OPH_X86
#include <immintrin.h>
#endif

typedef uint16_t oph_vec_halves __attribute__((vector_size(OPH_LANES * sizeof(uint16_t))));

/* Reads count 16-bit words, and no more. The other lanes are zero. */
OPH_INLINE oph_vec_halves oph_halves_load(const uint16_t *from, int count)
{
    oph_vec_halves halves = {0};
    memcpy(&halves, from, (size_t)count * sizeof *from);
    return halves;
}

/* Each in the upper half of a lane. */
OPH_INLINE oph_vec_bits oph_halves_raise(oph_vec_halves halves)
{
#if defined(OPH_X86) && OPH_LANES == 16
    return (oph_vec_bits)_mm512_cvtepu16_epi32((__m256i)halves) << 16;
#elif defined(OPH_X86)
    return (oph_vec_bits)_mm256_cvtepu16_epi32((__m128i)halves) << 16;
#else
    return __builtin_convertvector(halves, oph_vec_bits) << 16;
#endif
}

OPH_INLINE oph_vec oph_vec_of_float16(oph_vec_halves halves)
{
#if defined(OPH_X86) && OPH_LANES == 16
    return _mm512_cvtph_ps((__m256i)halves);
#elif defined(OPH_X86)
    return _mm256_cvtph_ps((__m128i)halves);
#else
    /* The product moves the exponent from one bias to the other, also for subnormals. */
    oph_vec_bits bits = oph_halves_raise(halves);
    oph_vec size = (oph_vec)(bits << 1 >> 4) * 0x1p112F;
    oph_vec_bits beyond = (oph_vec_bits)(size >= 0x1p16F) & 0x7f800000U;
    return (oph_vec)((oph_vec_bits)size | beyond | (bits & 0x80000000U));
#endif
}

OPH_INLINE oph_vec_halves oph_vec_to_float16(oph_vec x)
{
#ifdef OPH_X86
    return (oph_vec_halves)OPH_X86(cvtps_ph)(x, _MM_FROUND_TO_NEAREST_INT);
#else
    oph_vec size = oph_vec_min(oph_vec_splat(0x1p16F), oph_vec_abs(x));
    oph_vec_bits bits = (oph_vec_bits)size;
    oph_vec_bits normal = (bits - (112U << 23) + 0xfffU + (bits >> 13 & 1U)) >> 13;
    /* The last place of 0.5 is that of a subnormal float16, so the addition rounds. */
    oph_vec_bits tiny = (oph_vec_bits)(size + 0.5F) - 0x3f000000U;
    oph_vec half = oph_vec_select(size < 0x1p-14F, (oph_vec)tiny, (oph_vec)normal);
    half = oph_vec_select(size >= 0, half, (oph_vec)((oph_vec_bits){0} + 0x7e00U));
    return __builtin_convertvector((oph_vec_bits)half | (oph_vec_bits)x >> 31 << 15,
                                   oph_vec_halves);
#endif
}

OPH_INLINE oph_vec_halves oph_vec_to_bfloat16(oph_vec x)
{
    oph_vec_bits bits = (oph_vec_bits)x, rounded = bits + 0x7fffU + (bits >> 16 & 1U);
    oph_vec upper =
        oph_vec_select(oph_vec_abs(x) >= 0, (oph_vec)rounded, (oph_vec)(bits | 1U << 22));
    return __builtin_convertvector((oph_vec_bits)upper >> 16, oph_vec_halves);
}

/* As oph_vec_load, from element `at` of float32, float16 or bfloat16 data. */
OPH_INLINE oph_vec oph_vec_widen(enum oph_element element, const void *data, int64_t at, int count)
{
    if (element == OPH_SINGLE)
        return oph_vec_load((const float *)data + at, count);
    oph_vec_halves halves = oph_halves_load((const uint16_t *)data + at, count);
    return element == OPH_HALF ? oph_vec_of_float16(halves) : (oph_vec)oph_halves_raise(halves);
}

#endif
