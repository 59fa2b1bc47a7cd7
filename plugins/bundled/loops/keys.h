/* A key is an int32 that stands for an element: the better the element, the larger its key. */
#ifndef OPH_BUNDLED_KEYS_H
#define OPH_BUNDLED_KEYS_H

#include "loops.h"

/* Arrays of these are aligned, and have room for whole vectors. */
typedef int32_t oph_keys __attribute__((vector_size(sizeof(oph_vec)), may_alias));

/* Elements that lie `stride` apart, and how they rank. -0 ties with 0, and all NaNs tie. */
struct oph_line {
    enum oph_element element;
    const void *data;
    int64_t length, stride;
    bool reversed;      /* the smallest is the best */
    bool nan_is_lowest; /* and not above infinity */
};

/* The key of a 64-bit element is coarse: different elements may have the same one. */
static inline bool oph_line_is_coarse(const struct oph_line *line)
{
    return oph_element_bytes(line->element) == 8;
}

/* Writes the keys of `size` elements from `begin`, and may spoil the rest of the last vector. */
void OPH_OWN(make_keys)(const struct oph_line *line, int64_t begin, int64_t size, int32_t *keys);
/* A key of 64 bits, which is exact, for a line whose keys are coarse. */
int64_t OPH_OWN(exact_key)(const struct oph_line *line, int64_t index);

/* For a float that is not NaN, in a line that is not reversed. */
static inline int32_t oph_key_of(float value)
{
    int32_t size = (int32_t)(oph_float_bits(value) & INT32_MAX);
    return value < 0 ? -size : size;
}

OPH_INLINE oph_keys oph_keys_splat(int32_t key)
{
    return key + (oph_keys){0};
}

/* 0, 1, 2 and so on. */
OPH_INLINE oph_keys oph_keys_lanes(void)
{
    return (oph_keys){OPH_PARTNERS(OPH_LANES, 0)};
}

OPH_INLINE int32_t oph_keys_sum(oph_keys x)
{
    if (OPH_LANES > 8)
        x += oph_vec_swap(x, 8);
    if (OPH_LANES > 4)
        x += oph_vec_swap(x, 4);
    x += oph_vec_swap(x, 2);
    return x[0] + x[1];
}

/* In each lane, `yes` where a > b and else `no`. */
OPH_INLINE oph_keys oph_keys_pick(oph_keys a, oph_keys b, oph_keys yes, oph_keys no)
{
#if defined(OPH_X86) && OPH_LANES == 16
    __mmask16 above = _mm512_cmpgt_epi32_mask((__m512i)a, (__m512i)b);
    return (oph_keys)_mm512_mask_blend_epi32(above, (__m512i)no, (__m512i)yes);
#else
    return (oph_keys)oph_vec_select(a > b, (oph_vec)yes, (oph_vec)no);
#endif
}

OPH_INLINE oph_keys oph_keys_max(oph_keys a, oph_keys b)
{
#if defined(OPH_X86) && OPH_LANES == 16
    return (oph_keys)_mm512_max_epi32((__m512i)a, (__m512i)b);
#elif defined(OPH_X86)
    return (oph_keys)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
    return oph_keys_pick(a, b, a, b);
#endif
}

/* Adds one in each lane where a > b. */
OPH_INLINE oph_keys oph_keys_tally(oph_keys counts, oph_keys a, oph_keys b)
{
#if defined(OPH_X86) && OPH_LANES == 16
    return oph_keys_pick(a, b, counts + 1, counts);
#else
    return counts - (a > b);
#endif
}

/* A bit for each lane where a > b. */
OPH_INLINE unsigned oph_keys_above(oph_keys a, oph_keys b)
{
#if defined(OPH_X86) && OPH_LANES == 16
    return _mm512_cmpgt_epi32_mask((__m512i)a, (__m512i)b);
#elif defined(OPH_X86)
    return (unsigned)_mm256_movemask_ps((__m256)(a > b));
#else
    return (unsigned)oph_keys_sum((a > b) & (oph_keys_splat(1) << oph_keys_lanes()));
#endif
}

/* Writes the lanes whose bits are set, in order, and may spoil a vector's length from `to`. */
OPH_INLINE void oph_keys_compress(int32_t *to, oph_keys keys, unsigned bits)
{
#if defined(OPH_X86) && OPH_LANES == 16
    _mm512_storeu_si512(to, _mm512_maskz_compress_epi32((__mmask16)bits, (__m512i)keys));
#elif defined(OPH_X86)
    /* For each four bits, the numbers of those that are set. */
    static const int32_t orders[16][4] = {
        {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    __m256i order =
        _mm256_loadu2_m128i((const void *)orders[bits >> 4], (const void *)orders[bits & 15]);
    __m256 halves = _mm256_permutevar_ps((__m256)keys, order);
    _mm_storeu_ps((float *)to, _mm256_castps256_ps128(halves));
    _mm_storeu_ps((float *)to + __builtin_popcount(bits & 15), _mm256_extractf128_ps(halves, 1));
#else
    for (; bits; bits &= bits - 1)
        *to++ = keys[__builtin_ctz(bits)];
#endif
}

#endif
