/* Takes and copies the memory that a graph's own code cannot. */
#include "graph_memory.h"

#include "staging.h"

oph_status oph_graph_take(struct oph_frame *frame, bool is_on_device, size_t size_bytes,
                          void **out_data, oph_error *err)
{
    if (is_on_device)
        return oph_staging_take(frame, size_bytes, out_data, err);
    return (*out_data = oph_scratch(&frame->context.table, size_bytes))
               ? OPH_OK
               : oph_error_set(err, OPH_LIMIT_EXCEEDED, "there is no memory for %zu bytes",
                               size_bytes);
}

static oph_status bring_to_host(struct oph_frame *frame, struct oph_place *place, size_t size_bytes,
                                oph_error *err)
{
    if (!place->is_on_device)
        return OPH_OK;
    void *buffer = place->data;
    place->is_on_device = false;
    return oph_graph_take(frame, false, size_bytes, &place->data, err)
               ?: oph_staging_read(frame, place->data, buffer, size_bytes, err);
}

oph_status oph_graph_move(struct oph_frame *frame, struct oph_place to, struct oph_place from,
                          size_t size_bytes, oph_error *err)
{
    if (!size_bytes)
        return OPH_OK;
    if (to.is_on_device)
        return bring_to_host(frame, &from, size_bytes, err)
                   ?: oph_staging_write(frame, to.data, from.data, size_bytes, err);
    if (from.is_on_device)
        return oph_staging_read(frame, to.data, from.data, size_bytes, err);
    memcpy(to.data, from.data, size_bytes);
    return OPH_OK;
}

static size_t size_of(const struct oph_graph_tensor *tensor)
{
    return oph_tensor_size_bytes(&(oph_tensor){.data = tensor->data,
                                               .ndim = tensor->ndim,
                                               .dtype = tensor->dtype,
                                               .shape = tensor->shape});
}

oph_status oph_graph_copy(struct oph_frame *frame, const struct oph_graph_call *call,
                          oph_error *err)
{
    struct oph_graph_tensor *from = &call->tensors[0], *to = &call->tensors[1];
    struct oph_place source = oph_graph_place(frame, from->dtype, from->data);
    size_t size = size_of(from);
    if (to->is_late)
        OPH_TRY(oph_graph_take(frame, source.is_on_device, size, &to->data, err));
    return oph_graph_move(frame, oph_graph_place(frame, to->dtype, to->data), source, size, err);
}

/* Goes over the source's axes from the last inwards, and gives the end of what it has written. */
static char *gather(const struct oph_graph_tensor *from, int32_t axis, const char *source,
                    size_t stride_bytes, char *target)
{
    if (axis < 0)
        return mempcpy(target, source, oph_dtype_size(from->dtype));
    size_t extent = (size_t)from->shape[axis];
    for (size_t i = 0; i < extent; i++)
        target = gather(from, axis - 1, source + i * stride_bytes, stride_bytes * extent, target);
    return target;
}

oph_status oph_graph_reverse(struct oph_frame *frame, const struct oph_graph_call *call,
                             oph_error *err)
{
    const struct oph_graph_tensor *from = &call->tensors[0];
    struct oph_place source = oph_graph_place(frame, from->dtype, from->data);
    struct oph_place target = oph_graph_place(frame, from->dtype, call->tensors[1].data);
    struct oph_place reversed = {target.data, false};
    size_t size = size_of(from);
    if (!size)
        return OPH_OK;
    OPH_TRY(bring_to_host(frame, &source, size, err));
    if (target.is_on_device)
        OPH_TRY(oph_graph_take(frame, false, size, &reversed.data, err));
    gather(from, from->ndim - 1, source.data, oph_dtype_size(from->dtype), reversed.data);
    return target.is_on_device ? oph_graph_move(frame, target, reversed, size, err) : OPH_OK;
}
