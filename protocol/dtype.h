/* The table of dtypes, and the arithmetic of tensor sizes. */
#ifndef OPH_DTYPE_H
#define OPH_DTYPE_H

#include "protocol/base.h"

struct oph_dtype_info {
    oph_dtype dtype;
    const char *name;
    const char *c_type;   /* what DTYPE_<NAME> stands for in C */
    const char *constant; /* what ORIG_DTYPE_<NAME> stands for; its value is the row's index */
};

extern const struct oph_dtype_info oph_dtypes[];
extern const size_t oph_dtype_count;

/* NULL for a dtype that is not in the table. */
const struct oph_dtype_info *oph_dtype_find(oph_dtype dtype);

/* A number from 1, which the lane has 6 bits for; and back, where a wrong one gives all zero. */
static inline uint64_t oph_dtype_number(oph_dtype dtype)
{
    return (uint64_t)(oph_dtype_find(dtype) - oph_dtypes) + 1;
}

static inline oph_dtype oph_dtype_numbered(uint64_t number)
{
    return number - 1 < oph_dtype_count ? oph_dtypes[number - 1].dtype : (oph_dtype){0};
}

static inline bool oph_dtype_equal(oph_dtype a, oph_dtype b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

static inline bool oph_dtype_is_zero(oph_dtype dtype)
{
    return oph_dtype_equal(dtype, (oph_dtype){0});
}

static inline bool oph_dtype_is_bytes(oph_dtype dtype)
{
    return dtype.code == OPH_CODE_BYTES;
}

static inline bool oph_dtype_is_packed(oph_dtype dtype)
{
    return dtype.bits == 4;
}

/* Whether each element has an address of its own, which strides need. */
static inline bool oph_dtype_is_plain(oph_dtype dtype)
{
    return !oph_dtype_is_bytes(dtype) && !oph_dtype_is_packed(dtype);
}

/* 1 for a packed dtype. */
static inline size_t oph_dtype_size(oph_dtype dtype)
{
    return (dtype.bits + 7U) / 8U;
}

/* Whether the n_strings + 1 offsets start at 0 and rise to at most max_chars. */
bool oph_offsets_are_sound(const void *offsets, int64_t n_strings, uint64_t max_chars);

/* False for a negative extent, or when the extents other than 0 multiply past 63 bits. For `bytes`
 * it counts one offset for each string, and no more. */
static inline bool oph_size_bytes(oph_dtype dtype, int32_t ndim, const int64_t *shape,
                                  size_t *out_size_bytes)
{
    int64_t size = (int64_t)oph_dtype_size(dtype);
    bool empty = false;
    for (int32_t i = 0; i < ndim; i++) {
        if (OPH_UNLIKELY(shape[i] <= 0)) {
            if (shape[i] < 0)
                return false;
            empty = true;
        } else if (__builtin_mul_overflow(size, shape[i], &size)) {
            return false;
        }
    }
    *out_size_bytes = empty                        ? 0
                      : oph_dtype_is_packed(dtype) ? ((size_t)size + 1) / 2
                                                   : (size_t)size;
    return true;
}

/* The shape must have passed oph_size_bytes. */
static inline void oph_dense_strides(int32_t ndim, const int64_t *shape, int64_t *out_strides)
{
    int64_t stride = 1;
    for (int32_t i = ndim - 1; i >= 0; i--) {
        out_strides[i] = stride;
        stride *= OPH_MAX(shape[i], 1);
    }
}

/* The same for order F, where the first dimension is the fastest. */
static inline void oph_fortran_strides(int32_t ndim, const int64_t *shape, int64_t *out_strides)
{
    int64_t stride = 1;
    for (int32_t i = 0; i < ndim; i++) {
        out_strides[i] = stride;
        stride *= OPH_MAX(shape[i], 1);
    }
}

/* How many bytes a tensor with strides, which is not empty, reaches below its data, and how many it
 * covers in all. False when they overflow. */
bool oph_strided_span(const oph_tensor *tensor, size_t *out_below, size_t *out_size_bytes);

#endif
