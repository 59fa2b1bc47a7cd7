/* Reads a request's attributes. The values give the types; libophost holds them to the schema. */
#include "fields.h"

#include <inttypes.h>

#define MAX_LIST_ITEMS 32768 /* more cannot fit in a call */

/* By the type of the items. All zero where there is no such list. */
static const struct {
    oph_attr_type list_type;
    size_t item_bytes;
} lists[OPH_ATTR_INT_LIST_LIST + 1] = {
    [OPH_ATTR_BOOL] = {OPH_ATTR_BOOL_LIST, sizeof(bool)},
    [OPH_ATTR_INT] = {OPH_ATTR_INT_LIST, sizeof(int64_t)},
    [OPH_ATTR_FLOAT] = {OPH_ATTR_FLOAT_LIST, sizeof(double)},
    [OPH_ATTR_STR] = {OPH_ATTR_STR_LIST, sizeof(char *)},
    [OPH_ATTR_INT_LIST] = {OPH_ATTR_INT_LIST_LIST, sizeof(oph_int_list)}};

static oph_status read_value(struct oph_peer_request *request, const msgpack_object *value,
                             oph_attr *attr, oph_error *err);

/* The first item's, except that one float makes floats of the integers beside it. */
static oph_attr_type item_type(msgpack_object_array array, oph_attr_type first)
{
    for (uint32_t i = 0; first == OPH_ATTR_INT && i < array.size; i++)
        if (array.ptr[i].type == MSGPACK_OBJECT_FLOAT32 ||
            array.ptr[i].type == MSGPACK_OBJECT_FLOAT64)
            return OPH_ATTR_FLOAT;
    return first;
}

static oph_status read_list(struct oph_peer_request *request, msgpack_object_array array,
                            oph_attr *attr, oph_error *err)
{
    if (array.size > MAX_LIST_ITEMS)
        return oph_over_limit(err, "it has %u items; a call's strings and lists may take 32 KiB",
                              array.size);
    oph_attr_type type = OPH_ATTR_INT;
    char *items = NULL;
    for (uint32_t i = 0; i < array.size; i++) {
        oph_attr item;
        OPH_TRY(read_value(request, &array.ptr[i], &item, err));
        if (i == 0)
            type = item_type(array, item.type);
        if (type == OPH_ATTR_FLOAT && item.type == OPH_ATTR_INT)
            item = (oph_attr){.type = type, .value.f = (double)item.value.i};
        size_t item_bytes = lists[type].item_bytes;
        if (item.type != type || !item_bytes)
            return oph_refuse(err,
                              "item %u does not fit: expected a list of bools, of numbers, of "
                              "strings, or of lists of integers",
                              i);
        if (!items && !(items = oph_request_alloc(request, array.size * item_bytes)))
            return oph_error_no_memory(err);
        memcpy(items + i * item_bytes, &item.value, item_bytes);
    }
    attr->type = lists[type].list_type;
    /* Every kind of list has this layout. */
    attr->value.ints = (oph_int_list){(const int64_t *)(void *)items, array.size};
    return OPH_OK;
}

static oph_status read_value(struct oph_peer_request *request, const msgpack_object *value,
                             oph_attr *attr, oph_error *err)
{
    if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER && !oph_is_size(value))
        return oph_refuse(err, "%" PRIu64 " does not fit an int64", value->via.u64);
    switch (value->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        *attr = (oph_attr){.type = OPH_ATTR_BOOL, .value.b = value->via.boolean};
        return OPH_OK;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        *attr = (oph_attr){.type = OPH_ATTR_INT, .value.i = value->via.i64};
        return OPH_OK;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        *attr = (oph_attr){.type = OPH_ATTR_FLOAT, .value.f = value->via.f64};
        return OPH_OK;
    case MSGPACK_OBJECT_STR:
        *attr = (oph_attr){.type = OPH_ATTR_STR, .value.s = value->via.str.ptr};
        return OPH_OK;
    case MSGPACK_OBJECT_ARRAY:
        return read_list(request, value->via.array, attr, err);
    default:
        return oph_wrong_type("its value", value, "a bool, a number, a string or an array", err);
    }
}

oph_status oph_read_attrs(struct oph_peer_request *request, oph_error *err)
{
    const msgpack_object *attrs = oph_field(&request->message.root, "attrs");
    if (attrs && attrs->type != MSGPACK_OBJECT_MAP)
        return oph_wrong_type("attrs", attrs, "a map", err);
    size_t count = attrs ? attrs->via.map.size : 0;
    if (count > OPH_MAX_ATTRS)
        return oph_over_limit(err, "got %zu attributes; the limit is %d", count, OPH_MAX_ATTRS);
    if (count && !(request->attrs = oph_request_alloc(request, count * sizeof *request->attrs)))
        return oph_error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        const msgpack_object_kv *pair = &attrs->via.map.ptr[i];
        const char *name = oph_as_str(&pair->key);
        if (!name)
            return oph_wrong_type("an attribute's name", &pair->key, "a string", err);
        if (oph_get(attrs, name) != &pair->val)
            return oph_refuse(err, "attribute \"%.100s\" is given twice", name);
        oph_status status = read_value(request, &pair->val, &request->attrs[i], err);
        if (status != OPH_OK)
            return oph_error_prefix(err, status, "attribute \"%.100s\": ", name);
        request->attrs[i].name = name;
    }
    request->n_attrs = count;
    return OPH_OK;
}
