/* What a heap on a GPU does differently.
 *
 * A caller may free a tensor that work on its stream has yet to read, as frameworks do. So such a
 * block cools, and is used again only after a wait for that stream which began later. */
#include "heap.h"
#include "protocol/cuda_driver.h"

/* Past either, the blocks of streams that are not called on again are worth a wait for the GPU. */
#define MAX_COOLING_BYTES (512 * OPH_MIB)
#define MAX_COOLING_BLOCKS 1024

void oph_heap_init_gpu(struct oph_heap *heap, const struct oph_heap *host,
                       const struct oph_gpu *gpu)
{
    *heap = (struct oph_heap){.quota_bytes = SIZE_MAX,
                              .on_drop = host->on_drop,
                              .owner = host->owner,
                              .numbers_in_use = host->numbers_in_use,
                              .gpu = gpu};
}

void oph_heap_cool(struct oph_heap *heap, uint64_t user, uint64_t n_gives)
{
    for (struct oph_block **link = &heap->cooling, *block; (block = *link);) {
        if (block->given_at > n_gives || (user != OPH_ANY_USER && block->user != user)) {
            link = &block->next;
            continue;
        }
        *link = block->next;
        block->user = 0;
        block->refs = 1;
        oph_heap_give(block);
    }
}

void oph_heap_await_gpu(const struct oph_heap *heap)
{
    OPH_ON_GPU(heap->gpu);
    oph_cu.context_wait();
}

void oph_heap_cool_all(struct oph_heap *heap)
{
    if (!heap->cooling || !oph_cuda_is_ours())
        return;
    oph_heap_await_gpu(heap);
    oph_heap_cool(heap, OPH_ANY_USER, UINT64_MAX);
}

bool oph_heap_should_cool(const struct oph_heap *heap)
{
    size_t n_blocks = 0, size_bytes = 0;
    OPH_EACH (block, heap->cooling) {
        n_blocks++;
        size_bytes += block->capacity;
    }
    return n_blocks > MAX_COOLING_BLOCKS || size_bytes > MAX_COOLING_BYTES;
}
