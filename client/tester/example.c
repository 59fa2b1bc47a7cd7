/* Turns an example's texts into tensors, and holds results against them. */
#include "example.h"

#include "protocol/scanner.h"

static const msgpack_object *given(const msgpack_object *example, const char *section,
                                   const struct oph_schema *schema, size_t index)
{
    return oph_get(oph_get(example, section), schema->tensors[index].name);
}

/* All zero where none of the items states one. */
static oph_dtype stated_dtype(const msgpack_object *items)
{
    oph_dtype dtype = {0};
    for (uint32_t i = 0; items && i < items->via.array.size; i++)
        oph_dtype_parse(oph_get_str(&items->via.array.ptr[i], "dtype") ?: "", &dtype);
    return dtype;
}

static bool suits(const msgpack_object *example, const struct oph_schema *schema,
                  uint32_t combination)
{
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++) {
        oph_dtype own = oph_schema_dtype(schema, combination, i);
        oph_dtype stated =
            stated_dtype(given(example, i < schema->n_inputs ? "inputs" : "outputs", schema, i));
        if (!oph_dtype_is_zero(stated) && !oph_dtype_is_zero(own) && !oph_dtype_equal(stated, own))
            return false;
    }
    return true;
}

/* With none that suits, the call says what is wrong. */
static uint32_t choose_combination(const msgpack_object *example, const struct oph_schema *schema)
{
    for (uint32_t i = 0; i < oph_schema_variant_count(schema); i++)
        if (suits(example, schema, i))
            return i;
    return 0;
}

static oph_dtype dtype_by_spelling(msgpack_object_array values)
{
    bool are_bools = values.size, are_ints = values.size;
    for (uint32_t i = 0; i < values.size; i++) {
        const char *text = oph_as_str(&values.ptr[i]) ?: "";
        if (strchr(text, 'j'))
            return OPH_COMPLEX64;
        are_bools &= strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0;
        are_ints &= !text[strspn(text, "+-0123456789")];
    }
    return are_bools ? OPH_BOOL : are_ints ? OPH_INT64 : OPH_FLOAT32;
}

static void read_shape(const msgpack_object *item, oph_spec *spec)
{
    msgpack_object_array shape = oph_get_array(item, "shape");
    for (spec->ndim = 0; spec->ndim < (int32_t)OPH_MIN(shape.size, OPH_MAX_RANK); spec->ndim++)
        spec->shape[spec->ndim] = shape.ptr[spec->ndim].via.i64;
}

/* `usual` is all zero where the values' spelling is to decide. */
static oph_status add_item(struct oph_argument *argument, const msgpack_object *item,
                           oph_dtype usual, oph_error *err)
{
    msgpack_object_array values = oph_get_array(item, "values");
    oph_spec spec = {.dtype = oph_dtype_is_zero(usual) ? dtype_by_spelling(values) : usual};
    oph_dtype_parse(oph_get_str(item, "dtype") ?: "", &spec.dtype);
    read_shape(item, &spec);
    OPH_AUTO_FREE msgpack_object_str *texts = calloc(values.size + 1, sizeof *texts);
    if (!texts)
        return oph_error_no_memory(err);
    for (uint32_t i = 0; i < values.size; i++)
        texts[i] = values.ptr[i].type == MSGPACK_OBJECT_BIN
                       ? (msgpack_object_str){values.ptr[i].via.bin.size, values.ptr[i].via.bin.ptr}
                       : values.ptr[i].via.str;
    if (oph_dtype_is_bytes(spec.dtype))
        return oph_argument_add_strings(argument, &spec, texts, values.size, err);
    OPH_TRY(oph_argument_add(argument, &spec, 0, err));
    const oph_tensor *tensor = &argument->items[argument->count - 1];
    for (int64_t i = 0, size = values.size ? oph_size(tensor) : 0; i < size; i++)
        OPH_TRY(oph_element_parse(tensor, i, texts[i % values.size].ptr, err));
    return OPH_OK;
}

static oph_status add_items(struct oph_argument *argument, const char *name,
                            const msgpack_object *items, oph_dtype usual, oph_error *err)
{
    argument->is_present = items != NULL;
    for (uint32_t i = 0; items && i < items->via.array.size; i++) {
        oph_status status = add_item(argument, &items->via.array.ptr[i], usual, err);
        if (status != OPH_OK)
            return oph_error_prefix(err, status, "in \"%s\", ", name);
    }
    return OPH_OK;
}

/* What the schema leaves to the caller is taken from what is expected. */
static void wish_for(struct oph_case *test, size_t index, const msgpack_object *items)
{
    const struct oph_schema *schema = test->schema;
    if (!items || !items->via.array.size || schema->tensors[index].inplace)
        return;
    oph_spec *spec = oph_case_out_spec(test, index - schema->n_inputs);
    spec->dtype = stated_dtype(items);
    if (!(schema->traits & (OPH_HAS_INFER | OPH_IS_KERNEL)) && !schema->tensors[index].list &&
        !oph_schema_is_bounded(schema, index))
        read_shape(items->via.array.ptr, spec);
}

oph_status oph_example_read(const msgpack_object *example, struct oph_case *test, oph_error *err)
{
    const struct oph_schema *schema = test->schema;
    uint32_t combination = choose_combination(example, schema);
    for (size_t i = 0; i < schema->n_inputs; i++)
        OPH_TRY(add_items(&test->inputs.at[i], schema->tensors[i].name,
                          given(example, "inputs", schema, i),
                          oph_schema_dtype(schema, combination, i), err));
    for (size_t i = schema->n_inputs; i < oph_schema_tensor_count(schema); i++)
        wish_for(test, i, given(example, "outputs", schema, i));
    for (size_t i = 0; i < schema->n_attrs; i++) {
        const char *name = schema->attrs[i].name;
        const char *declaration = oph_get_str(oph_get(example, "attrs"), name);
        if (declaration)
            OPH_TRY(oph_case_add_attr(test, name, declaration, err));
    }
    return OPH_OK;
}

struct oph_tolerance oph_example_tolerance(const msgpack_object *example)
{
    return (struct oph_tolerance){.absolute = oph_get_float(example, "absolute", -1),
                                  .relative = oph_get_float(example, "relative", -1)};
}

oph_status oph_example_check(const msgpack_object *example, const struct oph_schema *schema,
                             const struct oph_tensors *results, oph_error *err)
{
    OPH_TENSORS(expected);
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++) {
        const struct oph_argument *result = &results->at[i];
        OPH_TRY(add_items(&expected.at[i], schema->tensors[i].name,
                          given(example, "outputs", schema, i),
                          result->count ? result->items[0].dtype : (oph_dtype){0}, err));
    }
    struct oph_difference wrong;
    if (oph_tensors_differ(schema, results, &expected, oph_example_tolerance(example), &wrong))
        return oph_error_set(err, OPH_OP_FAILED, "%s is %s, expected %s", wrong.place, wrong.first,
                             wrong.second);
    return OPH_OK;
}

oph_status oph_example_blame(const msgpack_object *example, const char *device, oph_status status,
                             oph_error *err)
{
    const char *label = oph_get_str(example, "label");
    return status == OPH_OK ? OPH_OK
           : device         ? oph_error_prefix(err, status, "%s fails on %s: ", label, device)
                            : oph_error_prefix(err, status, "%s: ", label);
}
