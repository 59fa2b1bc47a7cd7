/* Working memory for one range of a parallel loop. Unlike scratch memory it goes back when the
 * range ends, so the thread's next range finds it in the cache. */
#ifndef OPH_BUNDLED_ROOM_H
#define OPH_BUNDLED_ROOM_H

#include <ophost/op.h>

#include <stdatomic.h>
#include <stdlib.h>

/* `count` words of 4 bytes, aligned to a cache line. Or NULL, which sets *starved. It is aligned
 * by hand, because glibc's posix_memalign costs a small call as much as its loops do. */
static inline void *oph_room_new(int64_t count, atomic_bool *starved)
{
    uint8_t *block = malloc((size_t)count * 4 + 64);
    if (block) {
        uint8_t gap = (uint8_t)(64 - (uintptr_t)block % 64);
        block[gap - 1] = gap;
        return block + gap;
    }
    /* Relaxed, since the end of the loop orders it before oph_room_status. */
    atomic_store_explicit(starved, true, memory_order_relaxed);
    return NULL;
}

static inline void oph_room_free(void *room)
{
    uint8_t *start = room;
    if (start)
        free(start - start[-1]);
}

/* What an op returns after such a loop. */
static inline int oph_room_status(oph_context *ctx, atomic_bool *starved)
{
    return atomic_load_explicit(starved, memory_order_relaxed) ? oph_fail(ctx, "out of memory") : 0;
}

#endif
