/* Gives each value the type that the schema wants, where ONNX has no type of that kind. */
#include "attrs.h"

static bool has_only_flags(const struct oph_ort_value *value)
{
    for (size_t i = 0; i < value->count; i++)
        if (value->kind != OPH_ATTR_INT || (uint64_t)((const int64_t *)value->items)[i] > 1)
            return false;
    return true;
}

static oph_status as_bools(const struct oph_ort_value *value, struct oph_ort_attr_room *room,
                           oph_attr *attr, oph_error *err)
{
    if (!has_only_flags(value))
        return oph_refuse(err, "attribute \"%s\" has a value other than the ints 0 and 1",
                          attr->name);
    bool *flags = room->converted = calloc(value->count + 1, sizeof *flags);
    if (!flags)
        return oph_error_no_memory(err);
    for (size_t i = 0; i < value->count; i++)
        flags[i] = ((const int64_t *)value->items)[i];
    attr->value = value->rank ? (oph_value){.bools = {flags, (int64_t)value->count}}
                              : (oph_value){.b = flags[0]};
    attr->type = value->rank ? OPH_ATTR_BOOL_LIST : OPH_ATTR_BOOL;
    return OPH_OK;
}

static oph_status as_rows(const struct oph_ort_value *value, struct oph_ort_attr_room *room,
                          oph_attr *attr, oph_error *err)
{
    if (value->kind != OPH_ATTR_INT)
        return oph_refuse(err, "attribute \"%s\" has rank 2, which only ints can have", attr->name);
    oph_int_list *rows = room->converted = calloc(value->n_rows + 1, sizeof *rows);
    if (!rows)
        return oph_error_no_memory(err);
    for (size_t i = 0; i < value->n_rows; i++) {
        size_t width = value->count / value->n_rows;
        rows[i] = (oph_int_list){(const int64_t *)value->items + i * width, (int64_t)width};
    }
    attr->type = OPH_ATTR_INT_LIST_LIST;
    attr->value.int_lists = (oph_int_list_list){rows, (int64_t)value->n_rows};
    return OPH_OK;
}

/* Rows of different lengths fit no type of ONNX's, so they are spelt as a manifest's default. */
static oph_status parse_rows(const char *text, struct oph_ort_attr_room *room, oph_attr *attr,
                             oph_error *err)
{
    char declaration[OPH_MAX_DECLARATION_BYTES + 2];
    attr->type = OPH_ATTR_INT_LIST_LIST;
    snprintf(declaration, sizeof declaration, "%s = %s", oph_attr_type_name(attr->type), text);
    oph_status status = oph_schema_new("rows", NULL, &room->parsed, err)
                            ?: oph_schema_add_attr(room->parsed, "text", declaration, err);
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "attribute \"%s\": ", attr->name);
    attr->value = room->parsed->attrs[0].default_value;
    return OPH_OK;
}

static oph_status convert(const struct oph_ort_value *value, oph_attr_type wanted,
                          struct oph_ort_attr_room *room, oph_attr *attr, oph_error *err)
{
    if (value->rank == 2)
        return as_rows(value, room, attr, err);
    if (wanted == OPH_ATTR_BOOL || wanted == OPH_ATTR_BOOL_LIST)
        return as_bools(value, room, attr, err);
    if (wanted == OPH_ATTR_INT_LIST_LIST && value->kind == OPH_ATTR_STR && !value->rank)
        return parse_rows(*(char **)value->items, room, attr, err);
    static const oph_attr_type lists[] = {[OPH_ATTR_INT] = OPH_ATTR_INT_LIST,
                                          [OPH_ATTR_FLOAT] = OPH_ATTR_FLOAT_LIST,
                                          [OPH_ATTR_STR] = OPH_ATTR_STR_LIST};
    attr->type = value->rank ? lists[value->kind] : value->kind;
    if (value->rank) /* every list has this layout */
        attr->value.ints = (oph_int_list){value->items, (int64_t)value->count};
    else
        memcpy(&attr->value, value->items, sizeof attr->value.i);
    return OPH_OK;
}

oph_status oph_ort_attrs_read(struct oph_ort_attrs *attrs, const struct oph_schema *schema,
                              struct oph_ort_source source, oph_error *err)
{
    for (size_t i = 0; i < schema->n_attrs; i++) {
        const struct oph_schema_attr *declared = &schema->attrs[i];
        struct oph_ort_value value;
        oph_status status = oph_ort_value_fetch(source, declared->name, &value, err);
        attrs->rooms[i].items = value.items;
        OPH_TRY(status);
        if (!value.items)
            continue;
        oph_attr *attr = &attrs->given[attrs->count++];
        attr->name = declared->name;
        OPH_TRY(convert(&value, declared->type, &attrs->rooms[i], attr, err));
    }
    oph_attr_values_init(&attrs->values, schema);
    return oph_attr_values_apply(&attrs->values, schema, attrs->given, attrs->count, err)
               ?: oph_attr_values_check(&attrs->values, schema, err);
}

void oph_ort_attrs_fini(struct oph_ort_attrs *attrs)
{
    for (size_t i = 0; i < OPH_COUNT(attrs->rooms); i++) {
        free(attrs->rooms[i].items);
        free(attrs->rooms[i].converted);
        oph_schema_free(attrs->rooms[i].parsed);
    }
}
