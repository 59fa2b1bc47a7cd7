/* Moves some of a vector's lanes from and to memory, and touches no others. `on` has a bit for each
 * lane, and a lane has `size` bytes. */
#ifndef OPH_VECTOR_MEMORY_H
#define OPH_VECTOR_MEMORY_H

#include "vector.h"

#if defined(OPH_X86) && defined(__AVX512BW__)
#define OPH_HAS_LANE_MASKS 1
typedef char oph_chars __attribute__((vector_size(64)));
typedef short oph_shorts __attribute__((vector_size(64)));
typedef long long oph_longs __attribute__((vector_size(64)));

OPH_INLINE oph_vec_mask oph_load_lanes(const void *from, uint32_t on, size_t size)
{
    oph_vec_mask zero = {0};
    return size == 1   ? (oph_vec_mask)__builtin_ia32_loaddquqi512_mask(from, (oph_chars)zero, on)
           : size == 2 ? (oph_vec_mask)__builtin_ia32_loaddquhi512_mask(from, (oph_shorts)zero, on)
           : size == 4
               ? __builtin_ia32_loaddqusi512_mask(from, zero, (uint16_t)on)
               : (oph_vec_mask)__builtin_ia32_loaddqudi512_mask(from, (oph_longs)zero, (uint8_t)on);
}

OPH_INLINE void oph_store_lanes(void *to, uint32_t on, size_t size, oph_vec_mask lanes)
{
    if (size == 1)
        __builtin_ia32_storedquqi512_mask(to, (oph_chars)lanes, on);
    else if (size == 2)
        __builtin_ia32_storedquhi512_mask(to, (oph_shorts)lanes, on);
    else if (size == 4)
        __builtin_ia32_storedqusi512_mask(to, lanes, (uint16_t)on);
    else
        __builtin_ia32_storedqudi512_mask(to, (oph_longs)lanes, (uint8_t)on);
}

#else
#define OPH_HAS_LANE_MASKS 0

OPH_INLINE void oph_copy_lanes(void *to, const void *from, uint32_t on, size_t size)
{
    for (; on; on &= on - 1) {
        size_t offset = (size_t)__builtin_ctz(on) * size;
        memcpy((char *)to + offset, (const char *)from + offset, size);
    }
}

#if defined(OPH_X86) && OPH_LANES == 8
OPH_INLINE oph_vec_mask oph_words_on(uint32_t on, size_t size)
{
    return ((size == 4 ? (oph_vec_mask){1, 2, 4, 8, 16, 32, 64, 128}
                       : (oph_vec_mask){1, 1, 2, 2, 4, 4, 8, 8}) &
            (int32_t)on) != 0;
}
#endif

OPH_INLINE oph_vec_mask oph_load_lanes(const void *from, uint32_t on, size_t size)
{
#if defined(OPH_X86) && OPH_LANES == 8
    if (size >= 4)
        return __builtin_ia32_maskloadd256(from, oph_words_on(on, size));
#endif
    oph_vec_mask lanes = {0};
    oph_copy_lanes(&lanes, from, on, size);
    return lanes;
}

OPH_INLINE void oph_store_lanes(void *to, uint32_t on, size_t size, oph_vec_mask lanes)
{
#if defined(OPH_X86) && OPH_LANES == 8
    if (size >= 4) {
        __builtin_ia32_maskstored256(to, oph_words_on(on, size), lanes);
        return;
    }
#endif
    oph_copy_lanes(to, &lanes, on, size);
}
#endif

#endif
