/* Writes a schema into a message and reads it back. Types travel as text and are parsed anew, so
 * a peer's schema passes the same checks as a manifest's. */
#include "protocol/expression.h"
#include "protocol/hash.h"
#include "protocol/tensor_type.h"
#include "protocol/value.h"

#define FIELD(name)                                                                                \
    {                                                                                              \
#name, offsetof(struct oph_schema_tensor, name)                                            \
    }
#define FIELD_OF(type, tensor, field) (*(type *)((char *)(tensor) + (field).offset))

static const struct {
    const char *key;
    size_t offset;
} flags[] = {FIELD(list), FIELD(strided), FIELD(values), FIELD(mutable), FIELD(clobber)},
  texts[] = {FIELD(name),    FIELD(type),  FIELD(format),  FIELD(init),
             FIELD(inplace), FIELD(count), FIELD(capacity)};

/* In the order of their bits. A typed op is known by its sample. */
static const char *const trait_keys[] = {"infer",      "check", "create", "stateful",
                                         "specialize", NULL,    "kernel"};

static void put_variables(struct oph_writer *writer, const struct oph_schema *schema)
{
    oph_put_map(writer, "types");
    for (size_t i = 0; i < schema->n_variables; i++) {
        oph_put_array(writer, schema->variables[i].name);
        for (uint32_t j = 0; j < schema->variables[i].n_choices; j++)
            oph_put_str(writer, NULL, oph_dtype_name(schema->variables[i].choices[j]));
        oph_put_end(writer);
    }
    oph_put_end(writer);
}

static void put_tensors(struct oph_writer *writer, const struct oph_schema *schema, bool inputs)
{
    size_t first = inputs ? 0 : schema->n_inputs;
    oph_put_array(writer, inputs ? "inputs" : "outputs");
    for (size_t i = first; i < schema->n_inputs + (inputs ? 0 : schema->n_outputs); i++) {
        oph_put_map(writer, NULL);
        const struct oph_schema_tensor *tensor = &schema->tensors[i];
        for (size_t k = 0; k < OPH_COUNT(texts); k++)
            if (FIELD_OF(const char *, tensor, texts[k]))
                oph_put_str(writer, texts[k].key, FIELD_OF(const char *, tensor, texts[k]));
        if (inputs || tensor->optional)
            oph_put_bool(writer, "optional", tensor->optional);
        for (size_t k = 0; k < OPH_COUNT(flags); k++)
            if (FIELD_OF(bool, tensor, flags[k]))
                oph_put_bool(writer, flags[k].key, true);
        if (tensor->fortran)
            oph_put_str(writer, "order", "F");
        oph_put_end(writer);
    }
    oph_put_end(writer);
}

static void put_value(struct oph_writer *writer, const char *key, oph_attr_type type,
                      const oph_value *value)
{
    if (type == OPH_ATTR_BOOL) {
        oph_put_bool(writer, key, value->b);
    } else if (type == OPH_ATTR_INT) {
        oph_put_int(writer, key, value->i);
    } else if (type == OPH_ATTR_FLOAT) {
        oph_put_float(writer, key, value->f);
    } else if (type == OPH_ATTR_STR) {
        oph_put_str(writer, key, value->s);
    } else {
        oph_put_array(writer, key);
        for (int64_t i = 0; i < value->ints.count; i++) {
            oph_value element = oph_value_element(type, value, i);
            put_value(writer, NULL, oph_attr_element_type(type), &element);
        }
        oph_put_end(writer);
    }
}

static void put_signatures(struct oph_writer *writer, const struct oph_schema *schema)
{
    oph_put_array(writer, "signatures");
    for (uint32_t row = 0; row < schema->n_signatures; row++) {
        oph_put_map(writer, NULL);
        for (size_t i = 0; i < oph_schema_tensor_count(schema); i++) {
            char cell[2 * OPH_FORMAT_SIZE];
            stpcpy(stpcpy(stpcpy(cell, oph_dtype_name(oph_schema_dtype(schema, row, i))), " "),
                   oph_schema_format(schema, row, i));
            oph_put_str(writer, schema->tensors[i].name, cell);
        }
        oph_put_end(writer);
    }
    oph_put_end(writer);
}

static void put_rest(struct oph_writer *writer, const struct oph_schema *schema)
{
    if (schema->n_signatures)
        put_signatures(writer, schema);
    if (schema->n_conditions) {
        oph_put_array(writer, "requires");
        for (size_t i = 0; i < schema->n_conditions; i++)
            oph_put_str(writer, NULL, schema->conditions[i]->text);
        oph_put_end(writer);
    }
    if (schema->scratch)
        oph_put_str(writer, "scratch", schema->scratch->text);
    if (schema->gradient)
        oph_put_str(writer, "gradient", schema->gradient);
    for (size_t i = 0; i < OPH_COUNT(trait_keys); i++)
        if (trait_keys[i] && schema->traits >> i & 1)
            oph_put_bool(writer, trait_keys[i], true);
    if (schema->traits & OPH_IS_TYPED) {
        char sample[OPH_VARIANT_NAME_SIZE];
        oph_input_types_write(schema->sample, schema->n_inputs, sample);
        oph_put_str(writer, "sample", sample);
    }
    if (schema->devices != OPH_DEVICE_CPU) {
        oph_put_array(writer, "devices");
        OPH_EACH_DEVICE_KIND (kind)
            if (schema->devices & kind)
                oph_put_str(writer, NULL, oph_device_kind_name(kind));
        oph_put_end(writer);
    }
}

void oph_put_schema(struct oph_writer *writer, const char *key, const struct oph_schema *schema)
{
    oph_put_map(writer, key);
    oph_put_str(writer, "name", schema->name);
    oph_put_int(writer, "id", (int64_t)oph_id_of_op(schema->name));
    oph_put_str(writer, "doc", schema->doc);
    put_variables(writer, schema);
    put_tensors(writer, schema, true);
    put_tensors(writer, schema, false);
    oph_put_array(writer, "attrs");
    for (size_t i = 0; i < schema->n_attrs; i++) {
        const struct oph_schema_attr *attr = &schema->attrs[i];
        oph_put_map(writer, NULL);
        oph_put_str(writer, "name", attr->name);
        oph_put_str(writer, "type", oph_attr_type_name(attr->type));
        if (attr->has_default)
            put_value(writer, "default", attr->type, &attr->default_value);
        oph_put_end(writer);
    }
    oph_put_end(writer);
    put_rest(writer, schema);
    oph_put_end(writer);
}

static oph_status malformed(const char *key, oph_error *err)
{
    return oph_refuse(err, "a schema's \"%s\" is missing or malformed", key);
}

static oph_status unpack_variables(struct oph_schema *schema, const msgpack_object *types,
                                   oph_error *err)
{
    if (!types || types->type != MSGPACK_OBJECT_MAP)
        return malformed("types", err);
    for (uint32_t i = 0; i < types->via.map.size; i++) {
        const char *name = oph_as_str(&types->via.map.ptr[i].key), *dtypes[OPH_MAX_TYPE_CHOICES];
        msgpack_object_array choices = oph_get_array(types, name);
        if (!name || choices.size > OPH_COUNT(dtypes))
            return malformed("types", err);
        for (uint32_t j = 0; j < choices.size; j++) {
            dtypes[j] = oph_as_str(&choices.ptr[j]);
            if (!dtypes[j])
                return malformed("types", err);
        }
        OPH_TRY(oph_schema_add_type(schema, name, dtypes, choices.size, err));
    }
    return OPH_OK;
}

static bool unpack_value(const msgpack_object *object, oph_attr_type type, bool is_element,
                         struct oph_flat *flat)
{
    const msgpack_object_union *via = &object->via;
    if (type == OPH_ATTR_BOOL)
        return object->type == MSGPACK_OBJECT_BOOLEAN && oph_flat_add(flat, &via->boolean, 1);
    if (type == OPH_ATTR_FLOAT)
        return object->type == MSGPACK_OBJECT_FLOAT64 && oph_flat_add(flat, &via->f64, 8);
    if (type == OPH_ATTR_STR)
        return object->type == MSGPACK_OBJECT_STR &&
               oph_flat_add(flat, via->str.ptr, via->str.size + is_element);
    if (type == OPH_ATTR_INT)
        return (object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER ||
                (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && via->u64 <= INT64_MAX)) &&
               oph_flat_add(flat, &via->i64, 8);
    if (object->type != MSGPACK_OBJECT_ARRAY ||
        (is_element && !oph_flat_add(flat, &(int64_t){via->array.size}, 8)))
        return false;
    for (uint32_t i = 0; i < via->array.size; i++)
        if (!unpack_value(&via->array.ptr[i], oph_attr_element_type(type), true, flat))
            return false;
    return true;
}

static oph_status unpack_attr(struct oph_schema *schema, const char *name, const char *type_name,
                              const msgpack_object *entry, oph_error *err)
{
    oph_attr_type type;
    OPH_TRY(oph_attr_type_parse(type_name, &type, err));
    const msgpack_object *object = oph_get(entry, "default");
    struct oph_flat flat;
    flat.size = 0;
    if (object && !unpack_value(object, type, false, &flat))
        return malformed("default", err);
    return oph_schema_append_attr(schema, name, type, object ? &flat : NULL, err);
}

static oph_status unpack_tensor(struct oph_schema *schema, const msgpack_object *entry,
                                bool is_input, oph_error *err)
{
    struct oph_schema_tensor tensor = {.optional = oph_get_bool(entry, "optional"),
                                       .fortran = oph_streq(oph_get_str(entry, "order"), "F")};
    for (size_t i = 0; i < OPH_COUNT(texts); i++)
        FIELD_OF(const char *, &tensor, texts[i]) = oph_get_str(entry, texts[i].key);
    for (size_t i = 0; i < OPH_COUNT(flags); i++)
        FIELD_OF(bool, &tensor, flags[i]) = oph_get_bool(entry, flags[i].key);
    return (is_input ? oph_schema_add_input : oph_schema_add_output)(schema, &tensor, err);
}

int oph_schema_devices_in(const msgpack_object *map)
{
    msgpack_object_array names = oph_get_array(map, "devices");
    int kinds = 0;
    for (uint32_t i = 0; i < names.size; i++)
        kinds |= oph_device_kind_parse(oph_as_str(&names.ptr[i]));
    return kinds ?: OPH_DEVICE_CPU;
}

static oph_status unpack_sample(struct oph_schema *schema, const char *text, oph_error *err)
{
    OPH_TRY(oph_schema_add_trait(schema, OPH_IS_TYPED, err));
    if (oph_input_types_parse(text, schema->sample) != (int)schema->n_inputs)
        return malformed("sample", err);
    struct oph_variant first = oph_variant_first(schema);
    return oph_variant_check_types(schema, &first, err);
}

static oph_status unpack_rest(struct oph_schema *schema, const msgpack_object *map, oph_error *err)
{
    msgpack_object_array rows = oph_get_array(map, "signatures");
    for (uint32_t row = 0; row < rows.size; row++) {
        const char *cells[OPH_MAX_TENSORS];
        for (size_t i = 0; i < oph_schema_tensor_count(schema); i++)
            cells[i] = oph_get_str(&rows.ptr[row], schema->tensors[i].name);
        OPH_TRY(oph_schema_add_signature(schema, cells, err));
    }
    msgpack_object_array conditions = oph_get_array(map, "requires");
    for (uint32_t i = 0; i < conditions.size; i++)
        OPH_TRY(oph_schema_add_condition(schema, oph_as_str(&conditions.ptr[i]) ?: "", err));
    if (oph_get_str(map, "scratch"))
        OPH_TRY(oph_schema_set_scratch(schema, oph_get_str(map, "scratch"), err));
    if (oph_get_str(map, "gradient"))
        OPH_TRY(oph_schema_set_gradient(schema, oph_get_str(map, "gradient"), err));
    for (size_t i = 0; i < OPH_COUNT(trait_keys); i++)
        if (trait_keys[i] && oph_get_bool(map, trait_keys[i]))
            OPH_TRY(oph_schema_add_trait(schema, (enum oph_trait)(1U << i), err));
    schema->devices = oph_schema_devices_in(map);
    const char *sample = oph_get_str(map, "sample");
    return sample ? unpack_sample(schema, sample, err) : OPH_OK;
}

static oph_status unpack_list(struct oph_schema *schema, const msgpack_object *map, const char *key,
                              oph_error *err)
{
    const msgpack_object *list = oph_get(map, key);
    if (!list || list->type != MSGPACK_OBJECT_ARRAY)
        return malformed(key, err);
    for (uint32_t i = 0; i < list->via.array.size; i++) {
        const msgpack_object *entry = &list->via.array.ptr[i];
        const char *name = oph_get_str(entry, "name"), *type = oph_get_str(entry, "type");
        if (!name || !type)
            return malformed(key, err);
        if (oph_streq(key, "attrs"))
            OPH_TRY(unpack_attr(schema, name, type, entry, err));
        else
            OPH_TRY(unpack_tensor(schema, entry, oph_streq(key, "inputs"), err));
    }
    return OPH_OK;
}

oph_status oph_schema_unpack(const msgpack_object *map, struct oph_schema **out_schema,
                             oph_error *err)
{
    const char *name = oph_get_str(map, "name");
    if (!name)
        return malformed("name", err);
    OPH_AUTO(oph_schema_freep) struct oph_schema *schema = NULL;
    OPH_TRY(oph_schema_new(name, oph_get_str(map, "doc"), &schema, err));
    if (oph_get_bool(map, "kernel"))
        OPH_TRY(oph_schema_add_trait(schema, OPH_IS_KERNEL, err));
    OPH_TRY(unpack_variables(schema, oph_get(map, "types"), err));
    OPH_TRY(unpack_list(schema, map, "attrs", err));
    OPH_TRY(unpack_list(schema, map, "inputs", err));
    OPH_TRY(unpack_list(schema, map, "outputs", err));
    OPH_TRY(unpack_rest(schema, map, err));
    *out_schema = oph_steal(&schema);
    return OPH_OK;
}
