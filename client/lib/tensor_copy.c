/* oph_tensor_copy. */
#include "gpu.h"
#include "layout.h"

/* One side of a copy. */
struct side {
    const oph_tensor *tensor;
    struct oph_gpu_use *gpu; /* NULL for host memory */
};

static oph_status check(const oph_tensor *tensor, const char *name, size_t *out_size_bytes,
                        oph_error *err)
{
    size_t below, span;
    if (!oph_dtype_find(tensor->dtype) || oph_dtype_is_bytes(tensor->dtype))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the %s is not a tensor of numbers", name);
    if (tensor->ndim < 0 || tensor->ndim > OPH_MAX_RANK || (tensor->ndim && !tensor->shape) ||
        !oph_size_bytes(tensor->dtype, tensor->ndim, tensor->shape, out_size_bytes) ||
        (*out_size_bytes && tensor->strides && !oph_strided_span(tensor, &below, &span)))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the %s has no valid shape and strides",
                             name);
    if (!oph_device_is_valid(tensor->device))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the %s is on %s, which ophost cannot reach", name,
                             OPH_DEVICE_TEXT(tensor->device));
    if (*out_size_bytes && !tensor->data)
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the data of the %s is NULL", name);
    if (*out_size_bytes && !oph_dtype_is_plain(tensor->dtype) && !oph_layout_is_dense(tensor))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the %s has dtype %s, so it must be dense",
                             name, oph_dtype_name(tensor->dtype));
    return OPH_OK;
}

static oph_status reach(oph_connection *connection, struct side *side, void *stream, oph_error *err)
{
    const oph_tensor *tensor = side->tensor;
    if (oph_is_on_gpu(tensor))
        return oph_gpu_use(connection, tensor->device.device_id, &side->gpu, err)
                   ?: oph_gpu_await(connection, side->gpu, stream, OPH_NEVER, err);
    struct oph_span span = oph_layout_span(tensor);
    OPH_HOLD(&connection->lock);
    if (tensor->device.device_type == OPH_DEVICE_OPENCL &&
        !oph_heap_find(&connection->heap, span.start, span.size_bytes))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "a tensor on %s must be one of this connection's",
                             OPH_DEVICE_TEXT(tensor->device));
    return OPH_OK;
}

static oph_status move(struct side side, struct oph_dense dense, bool scatter, oph_error *err)
{
    if (side.gpu)
        return oph_gpu_finish(side.gpu, oph_gpu_copy(side.gpu, side.tensor, dense, scatter, err),
                              err);
    oph_layout_copy(side.tensor, dense.data, dense.size_bytes, false, scatter);
    return OPH_OK;
}

/* Whether `side` can be the dense end of a copy that `other` makes. */
static bool can_be_dense(struct side side, struct side other)
{
    return oph_layout_is_dense(side.tensor) && (!side.gpu || side.gpu == other.gpu);
}

static struct oph_dense dense_of(struct side side, size_t size_bytes)
{
    return (struct oph_dense){oph_layout_data(side.tensor), size_bytes, side.gpu, false};
}

oph_status oph_tensor_copy(oph_connection *connection, const oph_tensor *to, const oph_tensor *from,
                           void *stream, oph_error *err)
{
    if (!connection || !to || !from)
        return oph_error_null(err, "the connection or a tensor");
    size_t size;
    OPH_TRY(check(to, "target", &size, err) ?: check(from, "source", &size, err));
    if (!oph_dtype_equal(to->dtype, from->dtype) || to->ndim != from->ndim ||
        (to->ndim && memcmp(to->shape, from->shape, (size_t)to->ndim * sizeof(int64_t)) != 0))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the target and the source differ in dtype or shape");
    if (!size)
        return OPH_OK;
    if (oph_layout_overlaps_itself(to) || oph_layout_overlaps(to, from))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the target overlaps itself or the source");
    struct side target = {to, NULL}, source = {from, NULL};
    OPH_TRY(reach(connection, &target, stream, err) ?: reach(connection, &source, stream, err));
    if (can_be_dense(target, source))
        return move(source, dense_of(target, size), false, err);
    if (can_be_dense(source, target))
        return move(target, dense_of(source, size), true, err);
    OPH_AUTO_FREE void *between = malloc(size);
    struct oph_dense dense = {between, size, false, false};
    return between ? move(source, dense, false, err) ?: move(target, dense, true, err)
                   : oph_error_no_memory(err);
}
