/* Hands an op's results, and the inputs that it changed, to the peer. */
#include "execution.h"
#include "protocol/dtype.h"
#include "reply.h"

static bool is_row_major(const oph_tensor *tensor)
{
    if (!tensor->strides || !oph_dtype_is_plain(tensor->dtype))
        return true;
    int64_t dense[OPH_MAX_RANK];
    oph_dense_strides(tensor->ndim, tensor->shape, dense);
    for (int32_t i = 0; i < tensor->ndim; i++)
        if (tensor->shape[i] > 1 && tensor->strides[i] != dense[i])
            return false;
    return true;
}

static char *gather(char *to, const oph_tensor *tensor, int32_t axis, const char *from)
{
    size_t item_bytes = oph_dtype_size(tensor->dtype);
    if (axis == tensor->ndim)
        return mempcpy(to, from, item_bytes);
    for (int64_t i = 0; i < tensor->shape[axis]; i++)
        to = gather(to, tensor, axis + 1, from + i * tensor->strides[axis] * (int64_t)item_bytes);
    return to;
}

/* The tensor's bytes in row-major order, or NULL. The caller passes *out_copy to free(). */
static const char *rows_of(const oph_tensor *tensor, size_t size_bytes, char **out_copy)
{
    const char *data = size_bytes ? (char *)tensor->data + tensor->byte_offset : "";
    if (!size_bytes || is_row_major(tensor))
        return data;
    if ((*out_copy = malloc(size_bytes)))
        gather(*out_copy, tensor, 0, data);
    return *out_copy;
}

static oph_status write_to_file(const struct oph_placed *placed, const oph_tensor *tensor,
                                oph_error *err)
{
    OPH_AUTO_FREE char *copy = NULL;
    const char *rows = rows_of(tensor, placed->size_bytes, &copy);
    return rows ? oph_shm_write(placed->file, placed->given->offset, rows, placed->size_bytes, err)
                : oph_error_no_memory(err);
}

static oph_status write_files(const struct oph_execution *call, size_t begin, size_t end,
                              oph_error *err)
{
    for (size_t i = begin; i < end; i++) {
        const struct oph_placed *placed = &call->placed[i];
        if (!placed->is_written || !placed->file || placed->is_view)
            continue;
        oph_status status = write_to_file(placed, &call->tensors[i], err);
        if (status != OPH_OK)
            return oph_blame_tensor(call, placed, status, err);
    }
    return OPH_OK;
}

/* A reload since the inference may have made a result too large, and then the reply is. */
static void put_bin(struct oph_writer *reply, const char *key, const char *bytes, size_t size_bytes)
{
    msgpack_object_bin bin = {OPH_MIN(size_bytes, OPH_MAX_MESSAGE_BYTES), bytes};
    reply->failed |= !bytes;
    if (bytes && reply->buffer.size <= OPH_MAX_MESSAGE_BYTES)
        oph_put_object(reply, key, &(msgpack_object){MSGPACK_OBJECT_BIN, .via.bin = bin});
}

static void put_data(struct oph_writer *reply, const oph_tensor *tensor)
{
    size_t size;
    if (!oph_dtype_is_bytes(tensor->dtype)) {
        OPH_AUTO_FREE char *copy = NULL;
        size = oph_tensor_size_bytes(tensor);
        put_bin(reply, "data", rows_of(tensor, size, &copy), size);
        return;
    }
    oph_put_array(reply, "data");
    for (int64_t i = 0, count = oph_size(tensor); i < count; i++) {
        const char *string = oph_bytes_get(tensor, i, &size);
        put_bin(reply, NULL, string, size);
    }
    oph_put_end(reply);
}

static void put_place(struct oph_writer *reply, const oph_tensor *tensor,
                      const struct oph_peer_tensor *given)
{
    oph_put_str(reply, "shm", given->shm);
    oph_put_int(reply, "offset", (int64_t)given->offset);
    if (oph_dtype_is_bytes(tensor->dtype)) /* never a view */
        oph_put_int(reply, "size", (int64_t)oph_tensor_size_bytes(tensor));
    if (!given->strides)
        return;
    oph_put_array(reply, "strides");
    for (int32_t i = 0; i < tensor->ndim; i++)
        oph_put_int(reply, NULL, given->strides[i]);
    oph_put_end(reply);
}

/* A tensor, a list or nil, as an item of the array that is open. given may be NULL. */
static void put_tensor(struct oph_writer *reply, const oph_tensor *tensor,
                       const struct oph_peer_tensor *given, int inplace_input)
{
    if (!tensor) {
        oph_put_object(reply, NULL, NULL);
        return;
    }
    if (oph_tensor_is_list(tensor)) {
        /* A reload since the inference may have made the list longer than the peer's. */
        size_t n_given = given && given->items ? oph_peer_item_count(given) : 0;
        oph_put_array(reply, NULL);
        for (size_t i = 0; i < oph_tensor_item_count(tensor); i++)
            put_tensor(reply, &oph_tensor_items(tensor)[i], i < n_given ? &given->items[i] : NULL,
                       inplace_input);
        oph_put_end(reply);
        return;
    }
    oph_put_map(reply, NULL);
    oph_reply_put_spec(reply, tensor->dtype, tensor->ndim, tensor->shape);
    if (inplace_input >= 0)
        oph_put_int(reply, "input", inplace_input);
    if (given && given->shm)
        put_place(reply, tensor, given);
    else
        put_data(reply, tensor);
    oph_put_end(reply);
}

/* Returns a bit for each input that an output stood for. */
static uint64_t put_outputs(const struct oph_execution *call, struct oph_writer *reply)
{
    const struct oph_peer_request *request = call->request;
    uint64_t shown = 0;
    oph_put_array(reply, "outputs");
    for (size_t i = 0; i < call->n_outputs; i++) {
        const oph_tensor *result = call->outputs[i];
        int input =
            result && !oph_has_bit(call->viewed_outputs, i) ? oph_tensor_inplace_input(result) : -1;
        if (input < 0) {
            put_tensor(reply, result, request->has_outputs ? &request->outputs[i] : NULL, -1);
        } else {
            put_tensor(reply, call->inputs[input], &request->inputs[input], input);
            shown |= UINT64_C(1) << input;
        }
    }
    oph_put_end(reply);
    return shown;
}

static void put_inputs(const struct oph_execution *call, uint64_t changed, struct oph_writer *reply)
{
    bool has_any = false;
    for (size_t i = 0; i < call->request->n_inputs; i++)
        has_any |= oph_has_bit(changed, i) && call->inputs[i];
    if (!has_any)
        return;
    oph_put_array(reply, "inputs");
    for (size_t i = 0; i < call->request->n_inputs; i++)
        put_tensor(reply, oph_has_bit(changed, i) ? call->inputs[i] : NULL,
                   &call->request->inputs[i], -1);
    oph_put_end(reply);
}

oph_status oph_deliver(struct oph_execution *call, struct oph_writer *reply, oph_error *err)
{
    if (call->form->mutable_inputs)
        OPH_TRY(write_files(call, 0, call->n_placed_inputs, err));
    if (call->has_late_outputs) {
        /* The request was sound, and only its room turned out too small. */
        if (oph_place_outputs(call, err) != OPH_OK)
            return err->status = OPH_LIMIT_EXCEEDED;
        OPH_TRY(write_files(call, call->n_placed_inputs, call->n_placed, err));
    }
    oph_put_str(reply, "version", call->options.version);
    uint64_t changed = call->form->mutable_inputs & ~put_outputs(call, reply);
    if (changed)
        put_inputs(call, changed, reply);
    return OPH_OK;
}
