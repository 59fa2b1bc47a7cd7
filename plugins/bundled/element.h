/* The dtypes that the bundled ops take, and arithmetic on positions in a tensor. */
#ifndef OPH_BUNDLED_ELEMENT_H
#define OPH_BUNDLED_ELEMENT_H

#include <ophost/op.h>

/* In pairs of 2, 4 and 8 bytes. */
enum oph_element {
    OPH_HALF,  /* float16 */
    OPH_BRAIN, /* bfloat16 */
    OPH_SINGLE,
    OPH_INT,
    OPH_DOUBLE,
    OPH_LONG
};

static inline enum oph_element oph_element_of(const oph_tensor *tensor)
{
    oph_dtype dtype = tensor->dtype;
    return (enum oph_element)(dtype.bits / 32 * 2 + (dtype.code != OPH_CODE_FLOAT));
}

static inline int64_t oph_element_bytes(enum oph_element element)
{
    return 2L << element / 2;
}

static inline void *oph_at(enum oph_element element, const void *data, int64_t index)
{
    return (char *)data + index * oph_element_bytes(element);
}

static inline int64_t oph_smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t oph_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static inline int64_t oph_round_up(int64_t a, int64_t multiple)
{
    return oph_ceil_div(a, multiple) * multiple;
}

/* A tensor as [outer, length, inner]. */
struct oph_axis {
    int64_t outer, length, inner;
};

/* x has elements, and the schema has checked the axis. */
static inline struct oph_axis oph_axis_of(const oph_tensor *x, int64_t axis)
{
    axis += axis < 0 ? x->ndim : 0;
    struct oph_axis split = {1, x->shape[axis], 1};
    for (int64_t i = 0; i < axis; i++)
        split.outer *= x->shape[i];
    for (int64_t i = axis + 1; i < x->ndim; i++)
        split.inner *= x->shape[i];
    return split;
}

#endif
