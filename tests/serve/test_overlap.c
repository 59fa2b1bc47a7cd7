/* The test for shared memory between two views agrees with marking every byte. */
#include "layout.h"
#include "support/test.h"

#include <ophost/ophost.h>

#define MEMORY_BYTES 4096

struct view {
    oph_tensor tensor;
    int64_t shape[3], strides[3];
};

static char memory[MEMORY_BYTES];

static void draw_view(uint64_t *seed, struct view *view)
{
    const oph_dtype dtypes[] = {OPH_UINT8, OPH_INT16, OPH_FLOAT32};
    view->tensor = oph_tensor_wrap(memory + MEMORY_BYTES / 2 + test_random(seed) % 64,
                                   dtypes[test_random(seed) % 3], (int32_t)(test_random(seed) % 4),
                                   view->shape);
    view->tensor.strides = test_random(seed) % 8 ? view->strides : NULL;
    for (int i = 0; i < 3; i++) {
        view->shape[i] = 1 + (int64_t)(test_random(seed) % 4);
        view->strides[i] = (int64_t)(test_random(seed) % 41) - 20;
    }
}

TEST(views_overlap_exactly_when_they_share_a_byte)
{
    uint64_t seed = 6;
    int n_overlapping = 0, n_interleaved = 0;
    for (int round = 0; round < 20000; round++) {
        struct view a, b;
        draw_view(&seed, &a);
        draw_view(&seed, &b);
        char dense[4 * 4 * 4 * 4];
        memset(memory, 0, sizeof memory);
        oph_layout_scatter(&a.tensor, memset(dense, 1, sizeof dense));
        oph_layout_gather(&b.tensor, dense);
        bool shares = memchr(dense, 1, oph_tensor_size_bytes(&b.tensor));
        REQUIRE(oph_layout_overlaps(&a.tensor, &b.tensor) == shares, "round %d", round);
        struct oph_span first = oph_layout_span(&a.tensor), second = oph_layout_span(&b.tensor);
        n_overlapping += shares;
        n_interleaved += !shares && first.start < second.start + second.size_bytes &&
                         second.start < first.start + first.size_bytes;
    }
    ck_assert(n_overlapping > 1000 && n_interleaved > 1000);
}

TEST(slices_of_a_large_tensor_are_told_apart)
{
    int64_t shape[] = {64, 1 << 20, 32, 128}, strides[] = {INT64_C(3) << 32, 3 << 12, 128, 1};
    oph_tensor queries = oph_tensor_wrap(memory, OPH_FLOAT16, 4, shape), keys;
    queries.strides = strides;
    keys = queries;
    keys.byte_offset = 2 << 12;
    ck_assert(!oph_layout_overlaps(&queries, &keys) && !oph_layout_overlaps(&keys, &queries));
    keys.byte_offset--;
    ck_assert(oph_layout_overlaps(&queries, &keys));
}
