/* Reads the format of protocol/saved_call.h, and trusts none of its numbers. */
#include "saved_call.h"

#include "protocol/dtype.h"
#include "protocol/saved_call.h"
#include "protocol/scanner.h"
#include "protocol/value.h"

#include <endian.h>

#define MAGIC_BYTES (sizeof OPH_SAVED_CALL_MAGIC - 1)

#define damaged(call, err, cause) oph_refuse(err, "%s: the file is damaged: " cause, (call)->path)

static void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

/* What follows the magic. It may come from a pipe. */
static oph_status read_rest(struct oph_saved_call *call, oph_error *err)
{
    OPH_AUTO(close_file) FILE *file = fopen(call->path, "re");
    char magic[MAGIC_BYTES] = "";
    if (!file || (fread(magic, 1, sizeof magic, file) < sizeof magic && ferror(file)))
        return oph_error_errno(err, OPH_NOT_FOUND, "cannot read %s", call->path);
    if (memcmp(magic, OPH_SAVED_CALL_MAGIC, sizeof magic) != 0)
        return oph_refuse(err,
                          "%s: this is not a file that --save-failed wrote, or it has been "
                          "changed as if it were text",
                          call->path);
    for (size_t size = 0, room = BUFSIZ; !feof(file); room *= 2) {
        char *bytes = realloc(call->bytes, room);
        if (!bytes)
            return oph_error_no_memory(err);
        call->bytes = bytes;
        size += fread(bytes + size, 1, room - size, file);
        call->end = bytes + size;
        if (ferror(file))
            return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot read %s", call->path);
    }
    return OPH_OK;
}

oph_status oph_saved_call_read(struct oph_saved_call *call, const char *path, oph_error *err)
{
    call->path = path;
    OPH_TRY(read_rest(call, err));
    uint32_t size;
    uint64_t seal;
    size_t left = (size_t)(call->end - call->bytes);
    if (!call->bytes || left < sizeof size + sizeof seal)
        return damaged(call, err, "it is cut short");
    memcpy(&size, call->bytes, sizeof size);
    if (be32toh(size) > left - sizeof size - sizeof seal)
        return damaged(call, err, "it is cut short");
    const char *frame = call->bytes + sizeof size;
    call->next_part = frame + be32toh(size);
    if (oph_message_parse(&call->frame, frame, be32toh(size), NULL) != OPH_OK)
        return damaged(call, err, "its description cannot be read");
    const msgpack_object *root = &call->frame.root;
    if (oph_get_int(root, "format", 0) != OPH_SAVED_CALL_FORMAT)
        return oph_refuse(err, "%s: it is of format %lld, and this ophost reads %d", path,
                          (long long)oph_get_int(root, "format", 0), OPH_SAVED_CALL_FORMAT);
    call->end -= sizeof seal;
    memcpy(&seal, call->end, sizeof seal);
    if (seal != oph_saved_call_seal(call->bytes, (size_t)(call->next_part - call->bytes),
                                    call->next_part, (size_t)(call->end - call->next_part)))
        return damaged(call, err, "it is cut short or changed");
    return oph_get_str(root, "op") ? OPH_OK : damaged(call, err, "it names no op");
}

static const char *take_part(struct oph_saved_call *call, const msgpack_object *about,
                             size_t *out_size)
{
    *out_size = (size_t)oph_get_int(about, "size", -1);
    if (*out_size > (size_t)(call->end - call->next_part))
        return NULL;
    call->next_part += *out_size;
    return call->next_part - *out_size;
}

static oph_status unpack_attrs(struct oph_saved_call *call, const char *key,
                               struct oph_saved_attrs *attrs, oph_error *err)
{
    msgpack_object_array list = oph_get_array(&call->frame.root, key);
    for (; attrs->count < list.size; attrs->count++) {
        const msgpack_object *about = &list.ptr[attrs->count];
        uint64_t type = (uint64_t)oph_get_int(about, "type", -1);
        size_t size;
        const char *part = take_part(call, about, &size);
        if (!part || type > OPH_ATTR_INT_LIST_LIST || attrs->count == OPH_MAX_ATTRS)
            return damaged(call, err, "an attribute is malformed");
        oph_attr *attr = &attrs->items[attrs->count];
        *attr = (oph_attr){.name = oph_get_str(about, "name"), .type = (oph_attr_type)type};
        char *room = attrs->rooms[attrs->count] = malloc(oph_value_room(attr->type, size));
        if (!room)
            return oph_error_no_memory(err);
        if (!oph_value_revive(attr->type, memcpy(room, part, size), size, &attr->value))
            return damaged(call, err, "an attribute is malformed");
    }
    return OPH_OK;
}

/* Gives their count, or OPH_UNKNOWN. */
static int32_t read_numbers(const msgpack_object *about, const char *key,
                            int64_t out_numbers[OPH_MAX_RANK])
{
    msgpack_object_array list = oph_get_array(about, key);
    if (!oph_get(about, key) || list.size > OPH_MAX_RANK)
        return OPH_UNKNOWN;
    for (uint32_t i = 0; i < list.size; i++)
        out_numbers[i] = list.ptr[i].via.i64;
    return (int32_t)list.size;
}

static void read_type(const msgpack_object *about, oph_spec *out_spec)
{
    oph_dtype_parse(oph_get_str(about, "dtype") ?: "", &out_spec->dtype);
    out_spec->ndim = read_numbers(about, "shape", out_spec->shape);
}

/* Whether the tensor covers exactly its part, whose start is its data so far. */
static bool settle(oph_tensor *tensor, size_t size)
{
    size_t needed, below;
    if (!oph_dtype_find(tensor->dtype) || tensor->ndim < 0 ||
        !oph_size_bytes(tensor->dtype, tensor->ndim, tensor->shape, &needed))
        return false;
    if (oph_dtype_is_bytes(tensor->dtype))
        return !tensor->strides && needed + sizeof(int64_t) <= size &&
               oph_tensor_size_bytes(tensor) == size;
    if (!tensor->strides)
        return needed == size;
    if (!needed || !oph_strided_span(tensor, &below, &needed) || needed != size)
        return false;
    tensor->data = (char *)tensor->data + below;
    return true;
}

static oph_status unpack_item(struct oph_saved_call *call, const msgpack_object *about,
                              oph_connection *connection, oph_error *err)
{
    size_t size;
    const char *part = take_part(call, about, &size);
    if (!part || call->n_items == OPH_MAX_CALL_TENSORS)
        return damaged(call, err, "an input has no data");
    struct oph_saved_item *place = &call->places[call->n_items];
    oph_tensor *tensor = &call->items[call->n_items++];
    OPH_TRY(oph_tensor_new(connection, OPH_UINT8, 1, &(int64_t){(int64_t)size + 1}, &place->shared,
                           err));
    read_type(about, &place->spec);
    *tensor = oph_tensor_wrap(memcpy(place->shared->data, part, size), place->spec.dtype,
                              place->spec.ndim, place->spec.shape);
    if (read_numbers(about, "strides", place->strides) == tensor->ndim)
        tensor->strides = place->strides;
    return settle(tensor, size) ? OPH_OK : damaged(call, err, "an input does not fit its data");
}

static oph_status unpack_input(struct oph_saved_call *call, const msgpack_object *about,
                               oph_connection *connection, oph_error *err)
{
    size_t index = call->n_inputs++;
    const oph_tensor *first = &call->items[call->n_items];
    if (!oph_get(about, "items")) {
        call->inputs[index] = oph_get(about, "size") ? first : NULL;
        return call->inputs[index] ? unpack_item(call, about, connection, err) : OPH_OK;
    }
    msgpack_object_array items = oph_get_array(about, "items");
    for (uint32_t i = 0; i < items.size; i++)
        OPH_TRY(unpack_item(call, &items.ptr[i], connection, err));
    call->lists[index] = oph_tensor_list_wrap(first, items.size);
    call->inputs[index] = &call->lists[index];
    return OPH_OK;
}

static oph_status unpack_output(struct oph_saved_call *call, const msgpack_object *about,
                                oph_error *err)
{
    oph_spec *spec = &call->out_specs[call->n_outputs++];
    msgpack_object_array items = oph_get_array(about, "items");
    if (items.size > OPH_MAX_CALL_TENSORS - call->n_wishes)
        return damaged(call, err, "it has too many tensors");
    read_type(about, spec);
    spec->items = items.size ? &call->wishes[call->n_wishes] : NULL;
    for (; spec->n_items < items.size; spec->n_items++)
        read_type(&items.ptr[spec->n_items], &call->wishes[call->n_wishes++]);
    return OPH_OK;
}

oph_status oph_saved_call_unpack(struct oph_saved_call *call, oph_connection *connection,
                                 oph_error *err)
{
    OPH_TRY(unpack_attrs(call, "bound_attrs", &call->bound_attrs, err));
    OPH_TRY(unpack_attrs(call, "call_attrs", &call->call_attrs, err));
    msgpack_object_array inputs = oph_get_array(&call->frame.root, "inputs"),
                         outputs = oph_get_array(&call->frame.root, "outputs");
    if ((size_t)inputs.size + outputs.size > OPH_MAX_TENSORS)
        return damaged(call, err, "it has too many tensors");
    for (uint32_t i = 0; i < inputs.size; i++)
        OPH_TRY(unpack_input(call, &inputs.ptr[i], connection, err));
    for (uint32_t i = 0; i < outputs.size; i++)
        OPH_TRY(unpack_output(call, &outputs.ptr[i], err));
    return call->next_part == call->end ? OPH_OK : damaged(call, err, "some data has no owner");
}

void oph_saved_call_fini(struct oph_saved_call *call)
{
    for (size_t i = 0; i < OPH_MAX_ATTRS; i++) {
        free(call->bound_attrs.rooms[i]);
        free(call->call_attrs.rooms[i]);
    }
    for (size_t i = 0; i < call->n_items; i++)
        oph_tensor_free(call->places[i].shared);
    oph_message_fini(&call->frame);
    free(call->bytes);
}
