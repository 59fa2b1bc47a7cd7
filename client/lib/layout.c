/* Strided copies. */
#include "layout.h"

/* In a transposed view, each line that is fetched serves this many rows before it is evicted. */
#define TILE 32

static void plan_walk(const oph_tensor *tensor, struct oph_walk *walk)
{
    size_t size = oph_dtype_size(tensor->dtype);
    *walk = (struct oph_walk){.run_bytes = size, .shape = {1, 1}};
    for (int32_t i = tensor->ndim; i-- > 0;) {
        int64_t extent = tensor->shape[i];
        if (extent == 1)
            continue;
        int last = walk->ndim - 1;
        ptrdiff_t step = tensor->strides[i] * (ptrdiff_t)size;
        if (last < 0 && step == (ptrdiff_t)walk->run_bytes) {
            walk->run_bytes *= (size_t)extent;
        } else if (last >= 0 && step == walk->steps[last] * walk->shape[last]) {
            walk->shape[last] *= extent;
        } else {
            walk->shape[walk->ndim] = extent;
            walk->steps[walk->ndim++] = step;
        }
    }
    walk->ndim = OPH_MAX(walk->ndim, 2);
}

static inline __attribute__((always_inline)) void
copy_plane_of(const struct oph_walk *walk, char *strided, char *dense, size_t run, bool scatter)
{
    const int64_t n_columns = walk->shape[0], n_rows = walk->shape[1];
    const ptrdiff_t column_step = walk->steps[0], row_step = walk->steps[1];
    const int64_t width = labs(row_step) < labs(column_step) && n_rows > 1 ? TILE : n_columns;
    for (int64_t first = 0; first < n_columns; first += width) {
        int64_t count = OPH_MIN(width, n_columns - first);
        for (int64_t row = 0; row < n_rows; row++) {
            char *there = strided + row * row_step + first * column_step;
            char *here = dense + (size_t)(row * n_columns + first) * run;
            for (int64_t i = 0; i < count; i++, there += column_step, here += run)
                memcpy(scatter ? there : here, scatter ? here : there, run);
        }
    }
}

/* A constant size makes each memcpy one move. */
static inline __attribute__((always_inline)) void
copy_plane(const struct oph_walk *walk, char *strided, char *dense, bool scatter)
{
    switch (walk->run_bytes) {
    case 1:
        return copy_plane_of(walk, strided, dense, 1, scatter);
    case 2:
        return copy_plane_of(walk, strided, dense, 2, scatter);
    case 4:
        return copy_plane_of(walk, strided, dense, 4, scatter);
    case 8:
        return copy_plane_of(walk, strided, dense, 8, scatter);
    default:
        return copy_plane_of(walk, strided, dense, walk->run_bytes, scatter);
    }
}

static char *copy_from_dimension(const struct oph_walk *walk, int dimension, char *strided,
                                 char *dense, bool scatter)
{
    if (dimension > 1) {
        for (int64_t i = 0; i < walk->shape[dimension]; i++)
            dense = copy_from_dimension(walk, dimension - 1, strided + i * walk->steps[dimension],
                                        dense, scatter);
        return dense;
    }
    if (scatter)
        copy_plane(walk, strided, dense, true);
    else
        copy_plane(walk, strided, dense, false);
    return dense + (size_t)(walk->shape[0] * walk->shape[1]) * walk->run_bytes;
}

static void copy(const oph_tensor *tensor, char *dense, bool scatter)
{
    char *data = oph_layout_data(tensor);
    if (!tensor->strides || oph_layout_is_plain(tensor)) {
        memcpy(scatter ? data : dense, scatter ? dense : data,
               (size_t)oph_size(tensor) * oph_dtype_size(tensor->dtype));
        return;
    }
    struct oph_walk walk;
    plan_walk(tensor, &walk);
    copy_from_dimension(&walk, walk.ndim - 1, data, dense, scatter);
}

void oph_layout_gather(const oph_tensor *tensor, void *dense)
{
    copy(tensor, dense, false);
}

void oph_layout_scatter(const oph_tensor *tensor, const void *dense)
{
    copy(tensor, (char *)dense, true);
}

static const int64_t *strides_of(const oph_tensor *tensor, int64_t room[OPH_MAX_RANK])
{
    if (!tensor->strides)
        oph_dense_strides(tensor->ndim, tensor->shape, room);
    return tensor->strides ?: room;
}

/* A tensor in order F is one whose transpose is dense. */
struct transpose {
    oph_tensor tensor;
    int64_t shape[OPH_MAX_RANK], strides[OPH_MAX_RANK];
};

static const oph_tensor *transpose(const oph_tensor *tensor, struct transpose *room)
{
    int64_t dense[OPH_MAX_RANK];
    const int64_t *strides = strides_of(tensor, dense);
    for (int32_t i = 0; i < tensor->ndim; i++) {
        room->shape[i] = tensor->shape[tensor->ndim - 1 - i];
        room->strides[i] = strides[tensor->ndim - 1 - i];
    }
    room->tensor = *tensor;
    room->tensor.shape = room->shape;
    room->tensor.strides = room->strides;
    return &room->tensor;
}

bool oph_layout_is_fortran(const oph_tensor *tensor)
{
    struct transpose room;
    return oph_layout_is_dense(transpose(tensor, &room));
}

void oph_layout_walk(const oph_tensor *tensor, bool is_fortran, struct oph_walk *out_walk)
{
    struct transpose room;
    int64_t dense[OPH_MAX_RANK];
    oph_tensor view = is_fortran ? *transpose(tensor, &room) : *tensor;
    view.strides = (int64_t *)strides_of(&view, dense);
    plan_walk(&view, out_walk);
}

void oph_layout_copy(const oph_tensor *tensor, void *dense, size_t size_bytes, bool is_fortran,
                     bool scatter)
{
    struct transpose room;
    char *data = oph_layout_data(tensor);
    if (oph_dtype_is_plain(tensor->dtype))
        copy(is_fortran ? transpose(tensor, &room) : tensor, dense, scatter);
    else
        memcpy(scatter ? data : dense, scatter ? dense : data, size_bytes);
}

bool oph_layout_is_same(const oph_tensor *a, const oph_tensor *b)
{
    if (a->ndim != b->ndim || !oph_dtype_equal(a->dtype, b->dtype) ||
        (a->ndim &&
         (!b->shape || memcmp(a->shape, b->shape, (size_t)a->ndim * sizeof(int64_t)) != 0)))
        return false;
    int64_t a_room[OPH_MAX_RANK], b_room[OPH_MAX_RANK];
    const int64_t *a_strides = strides_of(a, a_room), *b_strides = strides_of(b, b_room);
    bool is_same = oph_layout_data(a) == oph_layout_data(b);
    for (int32_t i = 0; i < a->ndim; i++)
        is_same &= a->shape[i] == 1 || a_strides[i] == b_strides[i];
    return is_same || !oph_size(a);
}
