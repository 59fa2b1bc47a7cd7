/* Reads a request's inputs and outputs. */
#include "fields.h"

#include <limits.h>

struct reading {
    struct oph_peer_request *request;
    const char *key;
    oph_status (*read)(struct reading *reading, const msgpack_object *map,
                       struct oph_peer_tensor *tensor, oph_error *err);
    size_t index;   /* of the input or output that is being read */
    bool is_item;   /* of a list */
    size_t n_items; /* in all lists so far */
};

static oph_status overflow(oph_error *err)
{
    return oph_over_limit(err, "its size overflows 64 bits");
}

static oph_status read_shape(const msgpack_object *shape, bool is_whole, oph_spec *spec,
                             oph_error *err)
{
    if (!shape && !is_whole)
        return OPH_OK;
    if (!shape || shape->type != MSGPACK_OBJECT_ARRAY)
        return oph_wrong_type("shape", shape, "an array", err);
    if (shape->via.array.size > OPH_MAX_RANK)
        return oph_over_limit(err, "rank %u is over the limit of %d", shape->via.array.size,
                              OPH_MAX_RANK);
    spec->ndim = (int32_t)shape->via.array.size;
    for (int32_t i = 0; i < spec->ndim; i++) {
        const msgpack_object *extent = &shape->via.array.ptr[i];
        if (extent->type == MSGPACK_OBJECT_NIL && !is_whole)
            spec->shape[i] = OPH_UNKNOWN;
        else if (oph_is_size(extent))
            spec->shape[i] = extent->via.i64;
        else
            return oph_wrong_type("an extent", extent, OPH_A_SIZE, err);
    }
    return OPH_OK;
}

static oph_status read_dtype(const msgpack_object *dtype, oph_spec *spec, oph_error *err)
{
    if (!oph_as_str(dtype))
        return oph_wrong_type("dtype", dtype, "a string", err);
    if (!oph_dtype_parse(oph_as_str(dtype), &spec->dtype))
        return oph_refuse(err, "the dtype \"%.100s\" is unknown", oph_as_str(dtype));
    return OPH_OK;
}

static oph_status read_place(const msgpack_object *map, struct oph_peer_tensor *tensor,
                             oph_error *err)
{
    OPH_TRY(oph_read_text(map, "shm", &tensor->shm, err));
    const char *name = tensor->shm;
    if (!name)
        return oph_field(map, "offset") || oph_field(map, "size") || oph_field(map, "strides")
                   ? oph_refuse(err, "offset, size and strides have no meaning without shm")
                   : OPH_OK;
    if (!*name || strchr(name, '/') || oph_streq(name, ".") || oph_streq(name, "..") ||
        strlen(name) > NAME_MAX)
        return oph_refuse(err,
                          "shm is \"%.100s\", expected the name of a file directly in the shm "
                          "folder",
                          name);
    return oph_read_size(map, "offset", &tensor->offset, err);
}

static oph_status read_strides(struct oph_peer_request *request, const msgpack_object *strides,
                               struct oph_peer_tensor *tensor, oph_error *err)
{
    const oph_spec *spec = &tensor->spec;
    if (!oph_dtype_is_plain(spec->dtype))
        return oph_refuse(err, "%s has no strides", oph_dtype_name(spec->dtype));
    if (strides->type != MSGPACK_OBJECT_ARRAY || strides->via.array.size != (uint32_t)spec->ndim)
        return oph_refuse(err, "strides must be an array of %d, like shape", spec->ndim);
    if (!(tensor->strides = oph_request_alloc(request, (size_t)spec->ndim * sizeof(int64_t))))
        return oph_error_no_memory(err);
    int64_t span = 1, step;
    for (int32_t i = 0; i < spec->ndim; i++) {
        const msgpack_object *stride = &strides->via.array.ptr[i];
        if (!oph_is_size(stride))
            return oph_wrong_type("a stride", stride, OPH_A_SIZE, err);
        tensor->strides[i] = stride->via.i64;
        if (__builtin_mul_overflow(OPH_MAX(spec->shape[i] - 1, 0), stride->via.i64, &step) ||
            __builtin_add_overflow(span, step, &span))
            return overflow(err);
    }
    bool is_empty = !tensor->size_bytes;
    return is_empty || oph_size_bytes(spec->dtype, 1, &span, &tensor->size_bytes) ? OPH_OK
                                                                                  : overflow(err);
}

static msgpack_object_bin string_of(const msgpack_object *string)
{
    return string->type == MSGPACK_OBJECT_STR
               ? (msgpack_object_bin){string->via.str.size, string->via.str.ptr}
               : string->via.bin;
}

/* Lays the strings out as op.h has them. */
static oph_status read_strings(struct oph_peer_request *request, const msgpack_object *data,
                               struct oph_peer_tensor *tensor, oph_error *err)
{
    if (!data || data->type != MSGPACK_OBJECT_ARRAY)
        return oph_wrong_type("data", data, "an array of strings, or shm in its place", err);
    size_t count = tensor->size_bytes / sizeof(int64_t) - 1;
    const msgpack_object *strings = data->via.array.ptr;
    if (data->via.array.size != count)
        return oph_refuse(err, "data has %u strings, expected %zu for its shape",
                          data->via.array.size, count);
    for (size_t i = 0; i < count; i++) {
        if (strings[i].type != MSGPACK_OBJECT_BIN && strings[i].type != MSGPACK_OBJECT_STR)
            return oph_wrong_type("an item of data", &strings[i], "bin or a string", err);
        tensor->size_bytes += string_of(&strings[i]).size;
    }
    int64_t *offsets = tensor->data = oph_request_alloc(request, tensor->size_bytes);
    if (!offsets)
        return oph_error_no_memory(err);
    offsets[0] = 0;
    for (size_t i = 0; i < count; i++) {
        msgpack_object_bin string = string_of(&strings[i]);
        memcpy((char *)(offsets + count + 1) + offsets[i], string.ptr, string.size);
        offsets[i + 1] = offsets[i] + string.size;
    }
    return OPH_OK;
}

static oph_status read_contents(struct oph_peer_request *request, const msgpack_object *map,
                                struct oph_peer_tensor *tensor, oph_error *err)
{
    const oph_spec *spec = &tensor->spec;
    const msgpack_object *data = oph_field(map, "data"), *strides = oph_field(map, "strides");
    if (!oph_size_bytes(spec->dtype, spec->ndim, spec->shape, &tensor->size_bytes))
        return overflow(err);
    if (oph_dtype_is_bytes(spec->dtype))
        tensor->size_bytes += sizeof(int64_t);
    if (tensor->shm && data)
        return oph_refuse(err, "it has both shm and data, expected one of them");
    if (tensor->shm)
        return strides ? read_strides(request, strides, tensor, err) : OPH_OK;
    if (oph_dtype_is_bytes(spec->dtype))
        return read_strings(request, data, tensor, err);
    if (!data || data->type != MSGPACK_OBJECT_BIN)
        return oph_wrong_type("data", data, "bin, or shm in its place", err);
    if (data->via.bin.size != tensor->size_bytes)
        return oph_refuse(err, "data has %u bytes, expected %zu for its dtype and shape",
                          data->via.bin.size, tensor->size_bytes);
    tensor->data = (char *)data->via.bin.ptr; /* the message's own copy */
    return OPH_OK;
}

static oph_status read_format(const struct oph_peer_request *request, const msgpack_object *format,
                              oph_spec *spec, oph_error *err)
{
    const char *name = oph_as_str(format);
    if (request->call == OPH_PEER_EXECUTE)
        return oph_refuse(err, "execute takes formats by name, in the request's \"formats\"");
    if (!name || strlen(name) >= sizeof spec->format)
        return oph_refuse(err, "format must be a name of up to %zu bytes, such as \"NHWC\"",
                          sizeof spec->format - 1);
    stpcpy(spec->format, name);
    return OPH_OK;
}

static oph_status read_input(struct reading *reading, const msgpack_object *map,
                             struct oph_peer_tensor *tensor, oph_error *err)
{
    struct oph_peer_request *request = reading->request;
    OPH_TRY(oph_check_keys(
        map, OPH_KEYS("dtype", "shape", "shm", "offset", "data", "strides", "format"), err));
    OPH_TRY(read_dtype(oph_field(map, "dtype"), &tensor->spec, err));
    OPH_TRY(read_place(map, tensor, err));
    bool is_whole = request->call == OPH_PEER_EXECUTE || tensor->shm || oph_field(map, "data");
    OPH_TRY(read_shape(oph_field(map, "shape"), is_whole, &tensor->spec, err));
    const msgpack_object *format = oph_field(map, "format");
    if (format)
        OPH_TRY(read_format(request, format, &tensor->spec, err));
    return is_whole ? read_contents(request, map, tensor, err) : OPH_OK;
}

static oph_status read_output(struct reading *reading, const msgpack_object *map,
                              struct oph_peer_tensor *tensor, oph_error *err)
{
    OPH_TRY(oph_check_keys(map,
                           reading->is_item
                               ? OPH_KEYS("shm", "offset", "size", "dtype", "shape")
                               : OPH_KEYS("shm", "offset", "size", "dtype", "shape", "skip"),
                           err));
    if (oph_field(map, "dtype"))
        OPH_TRY(read_dtype(oph_field(map, "dtype"), &tensor->spec, err));
    OPH_TRY(read_shape(oph_field(map, "shape"), false, &tensor->spec, err));
    OPH_TRY(read_place(map, tensor, err));
    bool is_skipped = false;
    OPH_TRY(oph_read_flag(map, "skip", &is_skipped, err));
    if (is_skipped && tensor->shm)
        return oph_refuse(err, "it has both skip and shm, expected one of them");
    reading->request->skipped_outputs |= (uint64_t)is_skipped << reading->index;
    tensor->size_bytes = SIZE_MAX;
    return oph_read_size(map, "size", &tensor->size_bytes, err);
}

static oph_status read_tensor(struct reading *reading, const msgpack_object *value,
                              struct oph_peer_tensor *tensor, oph_error *err)
{
    *tensor = (struct oph_peer_tensor){.is_absent = value->type == MSGPACK_OBJECT_NIL,
                                       .spec.ndim = OPH_UNKNOWN};
    if (value->type == MSGPACK_OBJECT_MAP)
        return reading->read(reading, value, tensor, err);
    if (reading->is_item && reading->read == read_input)
        return oph_wrong_type("it", value, "a map", err);
    return tensor->is_absent ? OPH_OK : oph_wrong_type("it", value, "a map or nil", err);
}

static oph_status read_list(struct reading *reading, msgpack_object_array array,
                            struct oph_peer_tensor *list, oph_error *err)
{
    if ((reading->n_items += array.size) > OPH_MAX_CALL_TENSORS)
        return oph_over_limit(err, "%s[%zu] has %u items; a call has at most %d tensors",
                              reading->key, reading->index, array.size, OPH_MAX_CALL_TENSORS);
    *list = (struct oph_peer_tensor){
        .items = oph_request_alloc(reading->request, array.size * sizeof *list->items),
        .spec = {.ndim = OPH_UNKNOWN,
                 .items = oph_request_alloc(reading->request, array.size * sizeof(oph_spec)),
                 .n_items = array.size}};
    if (!list->items || !list->spec.items)
        return oph_error_no_memory(err);
    for (uint32_t i = 0; i < array.size; i++) {
        oph_status status = read_tensor(reading, &array.ptr[i], &list->items[i], err);
        if (status != OPH_OK)
            return oph_error_prefix(err, status, "%s[%zu][%u]: ", reading->key, reading->index, i);
        list->spec.items[i] = list->items[i].spec;
    }
    return OPH_OK;
}

static oph_status read_all(struct reading *reading, struct oph_peer_tensor **out_tensors,
                           size_t *out_count, oph_error *err)
{
    const char *key = reading->key;
    const msgpack_object *all = oph_field(&reading->request->message.root, key);
    if (!all)
        return OPH_OK;
    if (all->type != MSGPACK_OBJECT_ARRAY)
        return oph_wrong_type(key, all, "an array", err);
    size_t count = all->via.array.size;
    if (count > OPH_MAX_TENSORS)
        return oph_over_limit(err, "got %zu %s; the limit is %d", count, key, OPH_MAX_TENSORS);
    if (!(*out_tensors = oph_request_alloc(reading->request, count * sizeof **out_tensors)))
        return oph_error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        const msgpack_object *value = &all->via.array.ptr[i];
        reading->index = i;
        reading->is_item = value->type == MSGPACK_OBJECT_ARRAY;
        if (reading->is_item) {
            OPH_TRY(read_list(reading, value->via.array, &(*out_tensors)[i], err));
            continue;
        }
        oph_status status = read_tensor(reading, value, &(*out_tensors)[i], err);
        if (status != OPH_OK)
            return oph_error_prefix(err, status, "%s[%zu]: ", key, i);
    }
    *out_count = count;
    return OPH_OK;
}

oph_status oph_read_tensors(struct oph_peer_request *request, oph_error *err)
{
    struct reading reading = {.request = request, .key = "inputs", .read = read_input};
    OPH_TRY(read_all(&reading, &request->inputs, &request->n_inputs, err));
    reading.key = "outputs";
    reading.read = read_output;
    OPH_TRY(read_all(&reading, &request->outputs, &request->n_outputs, err));
    request->has_outputs = request->outputs;
    return OPH_OK;
}
