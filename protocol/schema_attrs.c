/* A schema's attributes: their declarations, and the values that a call gives them. */
#include "protocol/tensor_type.h"
#include "protocol/value.h"

static const char *const type_names[] = {[OPH_ATTR_BOOL] = "bool",
                                         [OPH_ATTR_INT] = "int",
                                         [OPH_ATTR_FLOAT] = "float",
                                         [OPH_ATTR_STR] = "str",
                                         [OPH_ATTR_BOOL_LIST] = "list[bool]",
                                         [OPH_ATTR_INT_LIST] = "list[int]",
                                         [OPH_ATTR_FLOAT_LIST] = "list[float]",
                                         [OPH_ATTR_STR_LIST] = "list[str]",
                                         [OPH_ATTR_INT_LIST_LIST] = "list[list[int]]"};
static const char *const call_options[] = {"out", "out_shape", "out_dtype", "timeout", "device"};

const char *oph_attr_type_name(oph_attr_type type)
{
    return (size_t)type < OPH_COUNT(type_names) ? type_names[type] : "unknown";
}

oph_status oph_attr_type_parse(const char *name, oph_attr_type *out_type, oph_error *err)
{
    for (size_t i = 0; i < OPH_COUNT(type_names); i++) {
        *out_type = (oph_attr_type)i;
        if (oph_streq(name, type_names[i]))
            return OPH_OK;
    }
    struct oph_suggestion suggestion = {
        .word = name, .nearest = oph_nearest_word(name, type_names, OPH_ATTR_BOOL_LIST)};
    return oph_unknown_word(err, &suggestion, "attribute type",
                            "use bool, int, float or str, a list of one such as list[int], or "
                            "list[list[int]]");
}

int oph_schema_find_attr(const struct oph_schema *schema, const char *name)
{
    for (size_t i = 0; i < schema->n_attrs; i++)
        if (oph_streq(schema->attrs[i].name, name))
            return (int)i;
    return -1;
}

static OPH_COLD void write_unknown_attr(const struct oph_schema *schema, const char *name,
                                        oph_error *err)
{
    struct oph_suggestion suggestion = {.word = name};
    char advice[OPH_MAX_ATTRS * (OPH_MAX_NAME + 2) + 16];
    char *end = stpcpy(advice, schema->n_attrs ? "the op has " : "the op has none");
    for (size_t i = 0; i < schema->n_attrs; i++) {
        oph_suggestion_add(&suggestion, schema->attrs[i].name);
        end = stpcpy(stpcpy(end, i ? ", " : ""), schema->attrs[i].name);
    }
    oph_suggestion_write(&suggestion, "attribute", advice, err);
}

static oph_status need_attr(const struct oph_schema *schema, const char *name, size_t *out_index,
                            oph_error *err)
{
    int index = oph_schema_find_attr(schema, name);
    if (index < 0) {
        write_unknown_attr(schema, name, err);
        return OPH_INVALID_ARGUMENT;
    }
    *out_index = (size_t)index;
    return OPH_OK;
}

static oph_status wrong_type(const char *name, oph_attr_type got, oph_attr_type expected,
                             oph_error *err)
{
    return oph_refuse(err, "attribute \"%s\" has type %s, expected %s", name,
                      oph_attr_type_name(got), oph_attr_type_name(expected));
}

oph_status oph_schema_scan_attr(const struct oph_schema *schema, struct oph_scanner *scanner,
                                oph_attr_type type, size_t *out_index)
{
    char name[OPH_MAX_NAME];
    OPH_TRY(oph_scan_name(scanner, "the name of an attribute", name));
    OPH_TRY(need_attr(schema, name, out_index, scanner->err));
    oph_attr_type got = schema->attrs[*out_index].type;
    return got == type ? OPH_OK : wrong_type(name, got, type, scanner->err);
}

oph_status oph_schema_append_attr(struct oph_schema *schema, const char *name, oph_attr_type type,
                                  const struct oph_flat *default_value, oph_error *err)
{
    OPH_TRY(oph_schema_check_new_name(schema, name, err));
    for (size_t i = 0; i < OPH_COUNT(call_options); i++)
        if (oph_streq(name, call_options[i]))
            return oph_refuse(err, "the name \"%s\" is reserved for an option of every call", name);
    if (schema->n_attrs == OPH_MAX_ATTRS)
        return oph_over_limit(err, "an op can have at most %d attributes", OPH_MAX_ATTRS);
    struct oph_schema_attr *attrs = reallocarray(schema->attrs, schema->n_attrs + 1, sizeof *attrs);
    if (!attrs)
        return oph_error_no_memory(err);
    schema->attrs = attrs;

    struct oph_schema_attr *attr = &attrs[schema->n_attrs++];
    *attr = (struct oph_schema_attr){
        strdup(name), type, default_value != NULL, {.reserved = {0}}, NULL};
    if (default_value)
        attr->default_room = malloc(oph_value_room(type, default_value->size));
    if (!attr->name || (default_value && !attr->default_room))
        return oph_error_no_memory(err);
    if (default_value)
        oph_value_revive(type,
                         memcpy(attr->default_room, default_value->bytes, default_value->size),
                         default_value->size, &attr->default_value);
    return OPH_OK;
}

void oph_attr_values_init(struct oph_attr_values *values, const struct oph_schema *schema)
{
    values->missing = values->n_converted = 0;
    for (size_t i = 0; i < schema->n_attrs; i++) {
        values->values[i] = schema->attrs[i].default_value;
        values->missing |= (uint64_t)!schema->attrs[i].has_default << i;
    }
}

static oph_status convert_ints(struct oph_attr_values *values, const oph_attr *attr,
                               oph_value *out_value, oph_error *err)
{
    const oph_int_list *ints = &attr->value.ints;
    if ((size_t)ints->count > OPH_COUNT(values->converted) - values->n_converted)
        return oph_over_limit(err,
                              "attribute \"%s\" has type list[int], expected list[float]; only %zu "
                              "integers are converted",
                              attr->name, OPH_COUNT(values->converted));
    out_value->floats = (oph_float_list){&values->converted[values->n_converted], ints->count};
    for (int64_t i = 0; i < ints->count; i++)
        values->converted[values->n_converted++] = (double)ints->data[i];
    return OPH_OK;
}

/* Zeroes the bytes that the type leaves unused, so that equal values are equal as bytes. */
static oph_status convert(struct oph_attr_values *values, const oph_attr *attr, oph_attr_type type,
                          oph_value *out_value, oph_error *err)
{
    if (oph_attr_is_indirect(attr->type))
        OPH_TRY(oph_attr_check(attr, err));
    oph_value value = {.reserved = {0}};
    if (attr->type == OPH_ATTR_INT && type == OPH_ATTR_FLOAT)
        value.f = (double)attr->value.i;
    else if (attr->type == OPH_ATTR_INT_LIST && type == OPH_ATTR_FLOAT_LIST)
        OPH_TRY(convert_ints(values, attr, &value, err));
    else if (oph_attr_is_list(attr->type) && oph_attr_is_list(type) &&
             (attr->type == type || !attr->value.ints.count))
        value = attr->value;
    else if (attr->type != type)
        return wrong_type(attr->name, attr->type, type, err);
    else if (type == OPH_ATTR_BOOL)
        value.b = attr->value.b;
    else
        value.i = attr->value.i;
    *out_value = value;
    return OPH_OK;
}

oph_status oph_attr_values_apply(struct oph_attr_values *values, const struct oph_schema *schema,
                                 const oph_attr *attrs, size_t n_attrs, oph_error *err)
{
    uint64_t given = 0;
    for (size_t i = 0; i < n_attrs; i++) {
        size_t index;
        if (!attrs[i].name)
            return oph_refuse(err, "attribute %zu has no name", i);
        OPH_TRY(need_attr(schema, attrs[i].name, &index, err));
        if (given >> index & 1)
            return oph_refuse(err, "attribute \"%s\" is given twice", attrs[i].name);
        OPH_TRY(convert(values, &attrs[i], schema->attrs[index].type, &values->values[index], err));
        given |= UINT64_C(1) << index;
    }
    values->missing &= ~given;
    return OPH_OK;
}

oph_status oph_attr_values_check(const struct oph_attr_values *values,
                                 const struct oph_schema *schema, oph_error *err)
{
    if (OPH_LIKELY(!values->missing))
        return OPH_OK;
    const struct oph_schema_attr *attr = &schema->attrs[__builtin_ctzll(values->missing)];
    return oph_refuse(err, "attribute \"%s\" is missing, expected a value of type %s", attr->name,
                      oph_attr_type_name(attr->type));
}
