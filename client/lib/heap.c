/* The allocator. Blocks come in four sizes to each doubling and are never split or joined, so a
 * freed one is reused with its pages still mapped in both processes. */
#include "heap.h"

#include "protocol/cuda_driver.h"
#include "protocol/region.h"

#include <fcntl.h>
#include <sys/mman.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define GRAIN ((size_t)64)
#define REGION_BYTES (64 * OPH_MIB)
#define MAX_SHARED_BLOCK_BYTES (32 * OPH_MIB) /* a larger one has a region to itself */
/* A GPU gives a region all its memory at once. */
#define GPU_REGION_BYTES (8 * OPH_MIB)
#define GPU_ALIGNMENT ((size_t)256)   /* as libraries for CUDA expect */
#define MIN_TRIM_BYTES (16 * OPH_KIB) /* a smaller one shares its pages */
#define MAX_HUGE_BYTES OPH_GIB        /* a larger one may well be left sparse */
#define SWEEP_PERIOD_NS OPH_SECOND
#define IDLE_SWEEPS 3
/* Before the heap grows, idle blocks past this total give their pages back. */
#define MAX_IDLE_BYTES (512 * OPH_MIB)

static size_t size_class(size_t size_bytes, size_t *out_capacity)
{
    size_t grains = (OPH_MAX(size_bytes, 1) - 1) / GRAIN;
    size_t shift = grains < 4 ? 0 : (size_t)(61 - __builtin_clzl(grains));
    *out_capacity = (((grains >> shift) + 1) << shift) * GRAIN;
    return 4 * shift + (grains >> shift);
}

static void leave_idle_list(struct oph_heap *heap, struct oph_block *block)
{
    *block->link = block->next;
    if (block->next)
        block->next->link = block->link;
    block->link = NULL;
    heap->idle_bytes -= block->has_pages ? block->capacity : 0;
}

static void unmap(const struct oph_heap *heap, void *base, size_t size)
{
    if (!heap->gpu) {
        munmap(base, size);
    } else if (oph_cuda_is_ours()) {
        oph_heap_await_gpu(heap); /* the caller's work may still read it */
        oph_gpu_region_unmap(heap->gpu, base, size);
    }
}

static void free_region(struct oph_heap *heap, struct oph_region *region)
{
    for (size_t i = 0; i < region->n_blocks; i++) {
        if (region->blocks[i]->link)
            leave_idle_list(heap, region->blocks[i]);
        free(region->blocks[i]);
    }
    unmap(heap, region->base, region->size);
    oph_closep(&region->fd);
    free(region->blocks);
    free(region);
}

static void unlist_region(struct oph_heap *heap, const struct oph_region *region)
{
    size_t at = 0;
    while (heap->regions[at] != region)
        at++;
    memmove(&heap->regions[at], &heap->regions[at + 1], (--heap->n_regions - at) * sizeof(void *));
    if (!heap->n_regions)
        free(oph_steal(&heap->regions));
    heap->numbers_in_use[region->number / 64] &= ~(UINT64_C(1) << region->number % 64);
    heap->n_drops++;
    if (heap->open == region)
        heap->open = NULL;
}

static void drop_region(struct oph_heap *heap, struct oph_region *region)
{
    if (region->fd >= 0) {
        heap->on_drop(heap->owner, region);
        unlist_region(heap, region);
    }
    free_region(heap, region);
}

/* Gives back what has been idle for at least `age` sweeps. */
static OPH_COLD void sweep(struct oph_heap *heap, uint64_t age)
{
    for (size_t i = heap->n_regions; i-- > 0;)
        if (!heap->regions[i]->n_live && heap->n_sweeps - heap->regions[i]->idle_since >= age)
            drop_region(heap, heap->regions[i]);
    size_t capacity, page = (size_t)getpagesize();
    for (size_t index = size_class(MIN_TRIM_BYTES, &capacity);
         index < OPH_SIZE_CLASSES && !heap->gpu; index++) {
        OPH_EACH (block, heap->idle[index]) {
            if (!block->has_pages || heap->n_sweeps - block->idle_since < age)
                continue;
            madvise(block->data, block->capacity & ~(page - 1), MADV_REMOVE);
            block->has_pages = false;
            block->huge_bytes = 0;
            heap->idle_bytes -= block->capacity;
        }
    }
}

/* The library has no thread, so time is only noticed while it is used. */
static void sweep_if_due(struct oph_heap *heap)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    uint64_t now = (uint64_t)time.tv_sec * OPH_SECOND + (uint64_t)time.tv_nsec;
    if (OPH_LIKELY(now < heap->next_sweep_ns))
        return;
    heap->next_sweep_ns = now + SWEEP_PERIOD_NS;
    heap->n_sweeps++;
    sweep(heap, IDLE_SWEEPS);
}

/* file is -1 for a region of our own. */
static oph_status add_region(struct oph_heap *heap, int file, size_t size,
                             struct oph_region **out_region, oph_error *err)
{
    uint32_t number = OPH_REGION_INLINE + 1;
    while (number < OPH_MAX_REGIONS && heap->numbers_in_use[number / 64] >> number % 64 & 1)
        number++;
    if (number == OPH_MAX_REGIONS)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "a connection holds at most %d regions",
                             OPH_MAX_REGIONS - 1);
    OPH_AUTO_CLOSE int fd = -1;
    void *base = NULL;
    if (heap->gpu)
        OPH_TRY(oph_gpu_region_create(heap->gpu, &size, &fd, &base, err));
    else if (file < 0)
        OPH_TRY(oph_region_create("ophost-region", size, &fd, err));
    else if ((fd = fcntl(file, F_DUPFD_CLOEXEC, 0)) < 0)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot keep the file open");
    if (!heap->gpu)
        OPH_TRY(oph_region_map_file(fd, size, &base, err));
    struct oph_region *region = malloc(sizeof *region);
    struct oph_region **regions =
        region ? reallocarray(heap->regions, heap->n_regions + 1, sizeof *regions) : NULL;
    if (!regions) {
        free(region);
        unmap(heap, base, size);
        return oph_error_no_memory(err);
    }
    *region = (struct oph_region){.heap = heap,
                                  .base = base,
                                  .size = size,
                                  .number = number,
                                  .fd = oph_steal_fd(&fd),
                                  .is_file = file >= 0,
                                  .idle_since = heap->n_sweeps};
    size_t at = heap->n_regions++;
    for (; at > 0 && (uintptr_t)regions[at - 1]->base > (uintptr_t)base; at--)
        regions[at] = regions[at - 1];
    regions[at] = *out_region = region;
    heap->regions = regions;
    heap->numbers_in_use[number / 64] |= UINT64_C(1) << number % 64;
    return OPH_OK;
}

static oph_status cut_block(struct oph_region *region, size_t offset, size_t capacity,
                            struct oph_block **out_block, oph_error *err)
{
    if ((region->n_blocks & (region->n_blocks - 1)) == 0) {
        void *blocks =
            reallocarray(region->blocks, OPH_MAX(region->n_blocks * 2, 1), sizeof(void *));
        if (!blocks)
            return oph_error_no_memory(err);
        region->blocks = blocks;
    }
    struct oph_block *block = malloc(sizeof *block);
    if (!block)
        return oph_error_no_memory(err);
    *block =
        (struct oph_block){.region = region, .data = region->base + offset, .capacity = capacity};
    region->blocks[region->n_blocks++] = *out_block = block;
    region->used = offset + capacity;
    return OPH_OK;
}

size_t oph_heap_most_bytes(void)
{
    return OPH_MIN((size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize(), OPH_MAX_REGION_BYTES);
}

static OPH_COLD oph_status grow(struct oph_heap *heap, size_t size_bytes,
                                struct oph_block **out_block, oph_error *err)
{
    /* Touching more than there is would end in the OOM killer, and not in an error. */
    size_t capacity, page = (size_t)getpagesize();
    size_t most = heap->gpu ? OPH_MAX_REGION_BYTES : oph_heap_most_bytes();
    if (size_bytes > most)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "a tensor of %zu bytes is larger than %s, %zu bytes", size_bytes,
                             heap->gpu ? "a region can be" : "this machine's memory", most);
    if (heap->idle_bytes > MAX_IDLE_BYTES)
        sweep(heap, 0);
    size_class(size_bytes, &capacity);
    struct oph_region *region = heap->open;
    if (capacity > (heap->gpu ? GPU_REGION_BYTES / 4 : MAX_SHARED_BLOCK_BYTES)) {
        OPH_TRY(add_region(heap, -1, capacity, &region, err));
        return cut_block(region, 0, capacity, out_block, err);
    }
    size_t alignment = capacity >= OPH_HUGE_PAGE_BYTES ? OPH_HUGE_PAGE_BYTES
                       : capacity >= MIN_TRIM_BYTES    ? page
                       : heap->gpu                     ? GPU_ALIGNMENT
                                                       : GRAIN;
    if (!region || oph_round_up(region->used, alignment) + capacity > region->size) {
        OPH_TRY(add_region(heap, -1, heap->gpu ? GPU_REGION_BYTES : REGION_BYTES, &region, err));
        heap->open = region;
    }
    return cut_block(region, oph_round_up(region->used, alignment), capacity, out_block, err);
}

/* Idle pages count too, so they go back when they would take the heap past its quota. */
static OPH_COLD oph_status make_room(struct oph_heap *heap, size_t capacity, oph_error *err)
{
    if (capacity > heap->quota_bytes || heap->live_bytes > heap->quota_bytes - capacity)
        return oph_error_set(
            err, OPH_LIMIT_EXCEEDED,
            "%zu more bytes would take this connection's %zu bytes of shared memory "
            "past the daemon's --max-shared-memory of %zu MiB",
            capacity, heap->live_bytes, heap->quota_bytes / OPH_MIB);
    if (heap->live_bytes + heap->idle_bytes + capacity > heap->quota_bytes)
        sweep(heap, 0);
    return OPH_OK;
}

static struct oph_block *hand_out(struct oph_heap *heap, struct oph_block *block)
{
    block->refs = 1;
    block->user = 0;
    block->n_forks = heap->n_forks;
    block->region->n_live++;
    heap->live_bytes += block->capacity;
    return block;
}

static oph_status take(struct oph_heap *heap, size_t size_bytes, struct oph_block **out_block,
                       oph_error *err)
{
    size_t capacity, index = size_class(size_bytes, &capacity);
    struct oph_block **idle =
        index < OPH_SIZE_CLASSES ? &heap->idle[index] : &(struct oph_block *){0};
    if (OPH_UNLIKELY(heap->cooling) && !*idle && oph_heap_should_cool(heap))
        oph_heap_cool_all(heap);
    if (OPH_UNLIKELY(!*idle || !(*idle)->has_pages))
        OPH_TRY(make_room(heap, capacity, err));
    struct oph_block *block = *idle;
    if (OPH_LIKELY(block))
        leave_idle_list(heap, block);
    else
        OPH_TRY(grow(heap, size_bytes, &block, err));
    *out_block = hand_out(heap, block);
    return OPH_OK;
}

oph_status oph_heap_take(struct oph_heap *heap, size_t size_bytes, struct oph_block **out_block,
                         oph_error *err)
{
    oph_status status = take(heap, size_bytes, out_block, err);
    if (OPH_LIKELY(status == OPH_OK) || !heap->gpu)
        return status;
    oph_heap_trim(heap);
    return take(heap, size_bytes, out_block, err);
}

oph_status oph_heap_take_file(struct oph_heap *heap, int fd, size_t size_bytes,
                              struct oph_block **out_block, oph_error *err)
{
    if (size_bytes > OPH_MAX_REGION_BYTES)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "a %s of %zu bytes is past the limit of 1 TiB",
                             fd < 0 ? "bound" : "file", size_bytes);
    OPH_TRY(make_room(heap, size_bytes, err));
    struct oph_region *region;
    struct oph_block *block;
    OPH_TRY(add_region(heap, fd, size_bytes, &region, err));
    region->is_alone = true;
    oph_status status = cut_block(region, 0, size_bytes, &block, err);
    if (status == OPH_OK)
        *out_block = hand_out(heap, block);
    else
        drop_region(heap, region);
    return status;
}

void oph_heap_give(struct oph_block *block)
{
    if (--block->refs)
        return;
    struct oph_region *region = block->region;
    struct oph_heap *heap = region->heap;
    if (OPH_UNLIKELY(block->user) && !heap->is_closed && block->n_forks == heap->n_forks) {
        block->given_at = ++heap->n_gives;
        block->next = heap->cooling;
        heap->cooling = block;
        return;
    }
    heap->live_bytes -= block->capacity;
    if (OPH_UNLIKELY(block->n_forks != heap->n_forks || region->is_alone)) {
        region->is_retired = true;
    } else {
        size_t capacity;
        block->link = &heap->idle[size_class(block->capacity, &capacity)];
        block->next = *block->link;
        if (block->next)
            block->next->link = &block->next;
        *block->link = block;
        block->has_pages = true;
        heap->idle_bytes += capacity;
    }
    block->idle_since = region->idle_since = heap->n_sweeps;
    if (--region->n_live == 0 && (region->is_retired || heap->is_closed))
        drop_region(heap, region);
    if (OPH_LIKELY(!heap->gpu)) /* where giving memory back waits for all work */
        sweep_if_due(heap);
}

void oph_block_warm(struct oph_block *block, size_t size_bytes)
{
    size_t whole = size_bytes & ~(OPH_HUGE_PAGE_BYTES - 1);
    if (OPH_LIKELY(whole <= block->huge_bytes) || whole > MAX_HUGE_BYTES ||
        block->region->heap->gpu)
        return;
    /* The kernel collapses only a range that has a page, and may decline. */
    for (size_t at = block->huge_bytes; at < whole; at += OPH_HUGE_PAGE_BYTES)
        block->data[at] = 0;
    madvise(block->data + block->huge_bytes, whole - block->huge_bytes, MADV_COLLAPSE);
    block->huge_bytes = whole;
}

struct oph_block *oph_heap_find_block(const struct oph_heap *heap, const char *data,
                                      size_t size_bytes)
{
    const struct oph_region *region = oph_heap_find(heap, data, size_bytes);
    for (size_t low = 0, high = region ? region->n_blocks : 0; low < high;) {
        size_t middle = (low + high) / 2;
        struct oph_block *block = region->blocks[middle];
        if (data < block->data)
            high = middle;
        else if (data >= block->data + block->capacity)
            low = middle + 1;
        else
            return block->refs && data + size_bytes <= block->data + block->capacity ? block : NULL;
    }
    return NULL;
}

void oph_heap_trim(struct oph_heap *heap)
{
    oph_heap_cool_all(heap);
    sweep(heap, 0);
}

void oph_heap_close(struct oph_heap *heap)
{
    oph_heap_trim(heap);
    heap->is_closed = true;
}

void oph_heap_make_private(struct oph_heap *heap)
{
    while (heap->n_regions) {
        struct oph_region *region = heap->regions[heap->n_regions - 1];
        unlist_region(heap, region);
        if (!region->n_live) {
            free_region(heap, region);
            continue;
        }
        for (size_t i = 0; i < region->n_blocks; i++)
            if (region->blocks[i]->link)
                leave_idle_list(heap, region->blocks[i]);
        /* Whatever happens, the child must not be able to write to the parent's tensors. */
        if (!heap->gpu &&
            mmap(region->base, region->size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, region->fd, 0) == MAP_FAILED)
            mprotect(region->base, region->size, PROT_READ);
        oph_closep(&region->fd);
    }
}
