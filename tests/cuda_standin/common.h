/* Small tools that all parts of the stand-in use. */
#ifndef STANDIN_COMMON_H
#define STANDIN_COMMON_H

#include "standin.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        oph_cu_result tried_ = (call);                                                             \
        if (tried_)                                                                                \
            return tried_;                                                                         \
    } while (0)

#define NEED(condition, error)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return (error);                                                                        \
    } while (0)

/* A zeroed new last element. Capacity is the count rounded up to a power of two. */
#define APPEND(array, count) ((array) = grow(array, count, sizeof *(array)), &(array)[(count)++])

#define COMPLAIN(format, ...) fprintf(stderr, "CUDA stand-in: " format "\n", __VA_ARGS__)

/* As a float or a double of any width, bytes of this make a NaN, which spreads to the results. */
enum {
    GARBAGE = 0xff
};

static inline void *zeroed(size_t size_bytes)
{
    void *memory = calloc(1, size_bytes ? size_bytes : 1);
    if (!memory)
        abort();
    return memory;
}

static inline void *grow(void *array, size_t count, size_t element_bytes)
{
    if (!(count & (count - 1)))
        array = realloc(array, (count ? 2 * count : 1) * element_bytes);
    if (!array)
        abort();
    memset((char *)array + count * element_bytes, 0, element_bytes);
    return array;
}

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

#endif
