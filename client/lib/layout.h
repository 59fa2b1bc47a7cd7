/* Tensors of any strides: where they lie, and copying them to and from dense memory. */
#ifndef OPH_LAYOUT_H
#define OPH_LAYOUT_H

#include "protocol/dtype.h"

static inline char *oph_layout_data(const oph_tensor *tensor)
{
    return (char *)((uintptr_t)tensor->data + tensor->byte_offset);
}

/* The shape must have passed oph_size_bytes for all of these. */

static inline bool oph_layout_is_aligned(const oph_tensor *tensor)
{
    return !((uintptr_t)oph_layout_data(tensor) & (oph_dtype_size(tensor->dtype) - 1));
}

static inline bool oph_layout_is_dense(const oph_tensor *tensor)
{
    int64_t expected = 1;
    for (int32_t i = tensor->strides ? tensor->ndim : 0; i-- > 0; expected *= tensor->shape[i])
        if (tensor->strides[i] != expected && tensor->shape[i] != 1)
            return false;
    return true;
}

/* Whether an op can be given the memory as it is. */
static inline bool oph_layout_is_plain(const oph_tensor *tensor)
{
    return oph_layout_is_aligned(tensor) && oph_layout_is_dense(tensor);
}

bool oph_layout_is_fortran(const oph_tensor *tensor);
/* Whether b, which may be anything, has the same elements as a in the same places. */
bool oph_layout_is_same(const oph_tensor *a, const oph_tensor *b);

/* The rest takes tensors that are not empty. */

/* These two need a plain dtype. */
void oph_layout_gather(const oph_tensor *tensor, void *dense);
void oph_layout_scatter(const oph_tensor *tensor, const void *dense);
/* One of those for any dtype, and for dense memory in either order. */
void oph_layout_copy(const oph_tensor *tensor, void *dense, size_t size_bytes, bool is_fortran,
                     bool scatter);

/* The same elements in as few dimensions as can be, innermost first, and in at least two. */
struct oph_walk {
    int ndim;
    size_t run_bytes; /* contiguous on both sides */
    int64_t shape[OPH_MAX_RANK + 2];
    ptrdiff_t steps[OPH_MAX_RANK + 2]; /* in bytes */
};

void oph_layout_walk(const oph_tensor *tensor, bool is_fortran, struct oph_walk *out_walk);

struct oph_span {
    const char *start;
    size_t size_bytes;
};

struct oph_span oph_layout_span(const oph_tensor *tensor);

/* Whether they share a byte. It says yes where that is very hard to tell. */
bool oph_layout_overlaps(const oph_tensor *a, const oph_tensor *b);
/* May say yes for elements that only interleave. */
bool oph_layout_overlaps_itself(const oph_tensor *tensor);

#endif
