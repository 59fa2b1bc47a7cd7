/* A connection's regions, and the blocks in them. All records are in private memory, out of an op's
 * reach. The connection's lock guards everything here. */
#ifndef OPH_HEAP_H
#define OPH_HEAP_H

#include "protocol/lane.h"

#define OPH_SIZE_CLASSES 144
#define OPH_ANY_USER UINT64_MAX

struct oph_block {
    struct oph_region *region;
    char *data;
    size_t capacity;
    size_t refs;
    uint64_t n_forks;  /* the heap's, when it was handed out */
    size_t huge_bytes; /* how much of it has been given huge pages */
    uint64_t user;     /* on a GPU, the caller's stream that may use it; 0 while none has seen it */
    uint64_t given_at; /* the heap's n_gives, while it cools */
    /* While it is idle, or for `next` also while it cools. */
    struct oph_block *next, **link;
    uint64_t idle_since; /* in sweeps */
    bool has_pages;
};

struct oph_region {
    struct oph_heap *heap;
    char *base;
    size_t size, used;
    uint32_t number;
    int fd;          /* -1 in the child after a fork, where it is ordinary memory */
    bool is_retired; /* it holds a freed block that is never used again */
    bool is_file;    /* the caller's */
    bool is_alone;   /* it is one block, and goes with it */
    size_t n_live;   /* blocks that are handed out */
    uint64_t idle_since;
    struct oph_block **blocks; /* in the order of their addresses */
    size_t n_blocks;
};

struct oph_heap {
    struct oph_region **regions; /* in the order of their addresses */
    size_t n_regions;
    struct oph_region *open; /* where new small blocks are cut */
    uint64_t n_drops, n_forks, n_sweeps, next_sweep_ns;
    size_t live_bytes, quota_bytes;
    size_t idle_bytes; /* in blocks that have pages */
    bool is_closed;
    /* Workers must let go of a region too. */
    void (*on_drop)(void *owner, const struct oph_region *region);
    void *owner;
    struct oph_block *idle[OPH_SIZE_CLASSES];
    uint64_t *numbers_in_use; /* a bit for each region; a connection's heaps share them */

    const struct oph_gpu *gpu; /* NULL for the host's */
    struct oph_block *cooling;
    uint64_t n_gives;
};

OPH_MUST_CHECK oph_status oph_heap_take(struct oph_heap *heap, size_t size_bytes,
                                        struct oph_block **out_block, oph_error *err);
/* Makes a block of a whole file, and borrows fd. With -1 the file is new, and may be larger than
 * oph_heap_most_bytes. */
OPH_MUST_CHECK oph_status oph_heap_take_file(struct oph_heap *heap, int fd, size_t size_bytes,
                                             struct oph_block **out_block, oph_error *err);
size_t oph_heap_most_bytes(void);
/* Drops one reference. */
void oph_heap_give(struct oph_block *block);

/* Makes the first touch of a large block cheaper. Slow, so call it without the lock. */
void oph_block_warm(struct oph_block *block, size_t size_bytes);

/* The region that holds all of those bytes, or NULL. */
static inline struct oph_region *oph_heap_find(const struct oph_heap *heap, const char *data,
                                               size_t size_bytes)
{
    for (size_t low = 0, high = heap->n_regions; low < high;) {
        size_t middle = (low + high) / 2;
        struct oph_region *region = heap->regions[middle];
        size_t offset = (uintptr_t)data - (uintptr_t)region->base;
        if (offset < region->size)
            return size_bytes <= region->size - offset ? region : NULL;
        if ((uintptr_t)data < (uintptr_t)region->base)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

/* The live block that holds all of those bytes, or NULL. */
struct oph_block *oph_heap_find_block(const struct oph_heap *heap, const char *data,
                                      size_t size_bytes);

void oph_heap_trim(struct oph_heap *heap);
/* Live blocks stay valid, and each region goes with its last one. */
void oph_heap_close(struct oph_heap *heap);
/* In the child after a fork. */
void oph_heap_make_private(struct oph_heap *heap);

/* ---- heap_gpu.c ---- */

void oph_heap_init_gpu(struct oph_heap *heap, const struct oph_heap *host,
                       const struct oph_gpu *gpu);
/* After a wait for that user's stream, which began when the heap had n_gives. */
void oph_heap_cool(struct oph_heap *heap, uint64_t user, uint64_t n_gives);
/* These two wait for all of this process's work on the GPU. */
void oph_heap_await_gpu(const struct oph_heap *heap);
void oph_heap_cool_all(struct oph_heap *heap);
/* Whether that is better than to grow. */
bool oph_heap_should_cool(const struct oph_heap *heap);

#endif
