/* Reads an op's `examples`. Only the tester can tell whether their values suit the dtypes. */
#include "manifest_examples.h"

#include "protocol/scanner.h"
#include "protocol/value.h"

#include <math.h>
#include <sodium.h>

#define EXAMPLE_KEYS "name inputs attrs outputs tolerance"
#define VALUES_KEYS "dtype shape values base64"
#define TOLERANCE_KEYS "absolute relative"
#define MAX_ELEMENTS (1 << 24)

struct tensor {
    const char *dtype; /* or NULL */
    int32_t ndim;
    int64_t shape[OPH_MAX_RANK];
    struct oph_words values;
    size_t *sizes; /* of the values, if they are binary */
};

struct argument {
    const char *name;
    struct tensor *items;
    size_t count;
};

struct arguments {
    struct argument *items;
    size_t count;
};

struct oph_manifest_example {
    const char *label;
    struct arguments inputs, outputs;
    struct oph_words attrs;    /* each name is followed by a declaration with its value */
    double absolute, relative; /* below 0 where the dtype decides */
};

/* The first item at each depth has settled the shape. */
static oph_status flatten(const struct oph_yaml *node, int32_t depth, struct tensor *tensor,
                          oph_error *err)
{
    if (depth == tensor->ndim && node->kind == OPH_YAML_TEXT) {
        oph_words_add(&tensor->values, node->text);
        return OPH_OK;
    }
    if (depth == tensor->ndim)
        return oph_yaml_fail(node, err, "expected one value here");
    if (node->kind != OPH_YAML_LIST || (int64_t)node->count != tensor->shape[depth])
        return oph_yaml_fail(node, err, "expected a list of %lld here, like the first at its depth",
                             (long long)tensor->shape[depth]);
    for (size_t i = 0; i < node->count; i++)
        OPH_TRY(flatten(node->entries[i].value, depth + 1, tensor, err));
    return OPH_OK;
}

static oph_status read_values(const struct oph_yaml *node, struct tensor *tensor, oph_error *err)
{
    _Static_assert(OPH_YAML_MAX_DEPTH <= OPH_MAX_RANK, "every nest of lists has a shape");
    for (const struct oph_yaml *at = node; at->kind == OPH_YAML_LIST; at = at->entries[0].value) {
        tensor->shape[tensor->ndim++] = (int64_t)at->count;
        if (!at->count)
            break;
    }
    return flatten(node, 0, tensor, err);
}

static oph_status read_shape(const struct oph_yaml *node, struct tensor *tensor, oph_error *err)
{
    const struct oph_yaml *list;
    OPH_TRY(oph_yaml_texts(node, "shape", &list, err));
    if (list->count > OPH_MAX_RANK)
        return oph_yaml_fail(node, err, "a shape has at most %d dimensions", OPH_MAX_RANK);
    tensor->ndim = (int32_t)list->count;
    for (size_t i = 0; i < list->count; i++) {
        struct oph_scanner scanner = {list->entries[i].value->text, err};
        OPH_TRY_AT(node, oph_scan_int(&scanner, &tensor->shape[i]) ?: oph_scan_end(&scanner));
    }
    size_t size;
    if (!oph_size_bytes(OPH_UINT8, tensor->ndim, tensor->shape, &size) || size > MAX_ELEMENTS)
        return oph_yaml_fail(node, err, "a shape has no negative extent, and at most %d elements",
                             MAX_ELEMENTS);
    if (tensor->values.count != size && tensor->values.count != 1)
        return oph_yaml_fail(node, err,
                             "this shape takes %zu values, or one for all, and there are %zu", size,
                             tensor->values.count);
    return OPH_OK;
}

static oph_status decode_values(const struct oph_yaml *node, struct tensor *tensor, oph_error *err)
{
    tensor->sizes = oph_pool_alloc((tensor->values.count + 1) * sizeof *tensor->sizes);
    for (size_t i = 0; i < tensor->values.count; i++) {
        const char *text = tensor->values.items[i];
        unsigned char *bytes = oph_pool_alloc(strlen(text) + 1);
        if (sodium_base642bin(bytes, strlen(text), text, strlen(text), " \n", &tensor->sizes[i],
                              NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
            return oph_yaml_fail(node, err, "\"%.40s\" is not base64", text);
        tensor->values.items[i] = (const char *)bytes;
    }
    tensor->dtype = "bytes";
    return OPH_OK;
}

static oph_status read_tensor(const struct oph_yaml *node, struct tensor *tensor, oph_error *err)
{
    if (node->kind != OPH_YAML_MAP)
        return read_values(node, tensor, err);
    OPH_TRY(oph_yaml_check_keys(node, VALUES_KEYS, err));
    OPH_TRY(oph_yaml_text(oph_yaml_get(node, "dtype"), "dtype", &tensor->dtype, err));
    if (tensor->dtype && !oph_dtype_parse(tensor->dtype, &(oph_dtype){0}))
        return oph_yaml_fail(node, err, "unknown dtype \"%.200s\"", tensor->dtype);
    const struct oph_yaml *encoded = oph_yaml_get(node, "base64");
    if (encoded && (tensor->dtype || oph_yaml_get(node, "values")))
        return oph_yaml_fail(node, err, "\"base64\" stands for both \"dtype\" and \"values\"");
    const struct oph_yaml *values = encoded ?: oph_yaml_get(node, "values"),
                          *shape = oph_yaml_get(node, "shape");
    if (!values && !shape)
        return oph_yaml_fail(node, err, "the tensor has no \"values\"");
    if (values)
        OPH_TRY(read_values(values, tensor, err));
    if (encoded)
        OPH_TRY(decode_values(encoded, tensor, err));
    return shape ? read_shape(shape, tensor, err) : OPH_OK;
}

static oph_status read_argument(const struct oph_schema *schema, struct oph_yaml_entry entry,
                                struct argument *argument, oph_error *err)
{
    const struct oph_yaml *node = entry.value;
    argument->name = entry.key->text;
    size_t index = (size_t)oph_schema_find_tensor(schema, argument->name);
    int input = oph_schema_inplace_input(schema, index);
    if (!schema->tensors[input < 0 ? index : (size_t)input].list)
        return read_tensor(node, OPH_APPEND(argument->items, argument->count), err);
    if (node->kind != OPH_YAML_LIST)
        return oph_yaml_fail(node, err, "\"%s\" takes a list of tensors", argument->name);
    for (size_t i = 0; i < node->count; i++)
        OPH_TRY(
            read_tensor(node->entries[i].value, OPH_APPEND(argument->items, argument->count), err));
    return OPH_OK;
}

static oph_status read_named(const struct oph_yaml *example, const char *key,
                             const struct oph_words *names, const struct oph_yaml **out_map,
                             oph_error *err)
{
    OPH_TRY(oph_yaml_map(oph_yaml_get(example, key), key, out_map, err));
    if ((*out_map)->count && !names->count)
        return oph_yaml_fail(*out_map, err, "the op has no \"%s\"", key);
    return oph_yaml_check_keys(*out_map, oph_words_join(names, " "), err);
}

/* Among the outputs is what a mutable input holds afterwards. */
static oph_status read_arguments(const struct oph_schema *schema, const struct oph_yaml *example,
                                 bool are_inputs, struct arguments *arguments, oph_error *err)
{
    struct oph_words names = {0};
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++)
        if ((i < schema->n_inputs) == are_inputs || schema->tensors[i].mutable)
            oph_words_add(&names, schema->tensors[i].name);
    const struct oph_yaml *map;
    OPH_TRY(read_named(example, are_inputs ? "inputs" : "outputs", &names, &map, err));
    for (size_t i = 0; i < map->count; i++)
        if (map->entries[i].value->kind != OPH_YAML_NULL)
            OPH_TRY(read_argument(schema, map->entries[i],
                                  OPH_APPEND(arguments->items, arguments->count), err));
    return OPH_OK;
}

/* As the default of an attribute would be. */
static const char *spell(const struct oph_yaml *node, oph_attr_type type)
{
    if (node->kind != OPH_YAML_LIST && type == OPH_ATTR_STR)
        return oph_pool_format(strchr(node->text, '"') ? "'%s'" : "\"%s\"", node->text);
    if (node->kind != OPH_YAML_LIST)
        return oph_text_is_among(node->text, ".inf -.inf .nan")
                   ? oph_text_replace(node->text, ".", "")
                   : node->text;
    struct oph_words items = {0};
    for (size_t i = 0; i < node->count; i++)
        oph_words_add(&items, spell(node->entries[i].value,
                                    oph_attr_is_list(type) ? oph_attr_element_type(type) : type));
    return oph_pool_format("[%s]", oph_words_join(&items, ", "));
}

static oph_status read_attrs(const struct oph_schema *schema, const struct oph_yaml *example,
                             struct oph_words *attrs, oph_error *err)
{
    struct oph_words names = {0};
    for (size_t i = 0; i < schema->n_attrs; i++)
        oph_words_add(&names, schema->attrs[i].name);
    const struct oph_yaml *map;
    OPH_TRY(read_named(example, "attrs", &names, &map, err));
    for (size_t i = 0; i < map->count; i++) {
        const struct oph_yaml *key = map->entries[i].key, *value = map->entries[i].value;
        oph_attr_type type = schema->attrs[oph_schema_find_attr(schema, key->text)].type;
        const char *declaration =
            oph_pool_format("%s = %s", oph_attr_type_name(type), spell(value, type));
        OPH_AUTO(oph_schema_freep) struct oph_schema *holder = NULL;
        OPH_TRY(oph_schema_new("holder", NULL, &holder, err));
        if (type == OPH_ATTR_STR && value->kind != OPH_YAML_TEXT)
            return oph_yaml_fail(key, err, "attribute \"%s\" takes a str", key->text);
        if (oph_schema_add_attr(holder, "value", declaration, err) != OPH_OK) {
            oph_error_prepend(err, OPH_BUILD_ERROR,
                              "attribute \"%s\" takes a value of type %s: ", key->text,
                              oph_attr_type_name(type));
            return oph_yaml_place(key, err);
        }
        OPH_WORDS_ADD(attrs, key->text, declaration);
    }
    return OPH_OK;
}

static oph_status read_bound(const struct oph_yaml *node, double *out_bound, oph_error *err)
{
    *out_bound = 0;
    struct oph_scanner scanner = {node ? node->text : "0", NULL};
    if (node && (oph_scan_float(&scanner, out_bound) != OPH_OK || oph_scan_peek(&scanner) ||
                 !isfinite(*out_bound) || *out_bound < 0))
        return oph_yaml_fail(node, err,
                             "\"tolerance\" takes a number of at least 0, or a map with such "
                             "numbers under \"absolute\" and \"relative\"");
    return OPH_OK;
}

static oph_status read_tolerance(const struct oph_yaml *node, struct oph_manifest_example *example,
                                 oph_error *err)
{
    example->absolute = example->relative = -1;
    if (!node)
        return OPH_OK;
    bool is_map = node->kind == OPH_YAML_MAP;
    if (is_map)
        OPH_TRY(oph_yaml_check_keys(node, TOLERANCE_KEYS, err));
    OPH_TRY(read_bound(is_map ? oph_yaml_get(node, "absolute") : node, &example->absolute, err));
    return read_bound(is_map ? oph_yaml_get(node, "relative") : node, &example->relative, err);
}

static oph_status read_example(struct oph_manifest_op *op, const struct oph_yaml *node,
                               oph_error *err)
{
    if (node->kind != OPH_YAML_MAP)
        return oph_yaml_fail(node, err, "an example is a map, with \"inputs\" and \"outputs\"");
    OPH_TRY(oph_yaml_check_keys(node, EXAMPLE_KEYS, err));
    const char *name;
    OPH_TRY(oph_yaml_text(oph_yaml_get(node, "name"), "name", &name, err));
    struct oph_manifest_example *example = OPH_APPEND(op->examples, op->n_examples);
    example->label = oph_pool_format("%s:%zu: example %s of op \"%s\"", node->file, node->line,
                                     name ? oph_pool_format("\"%.200s\"", name)
                                          : oph_pool_format("%zu", op->n_examples),
                                     op->schema->name);
    return read_arguments(op->schema, node, true, &example->inputs, err)
               ?: read_arguments(op->schema, node, false, &example->outputs, err)
               ?: read_attrs(op->schema, node, &example->attrs, err)
               ?: read_tolerance(oph_yaml_get(node, "tolerance"), example, err);
}

oph_status oph_manifest_read_examples(struct oph_manifest_op *op, oph_error *err)
{
    const struct oph_yaml *list = oph_yaml_get(op->body, "examples");
    if (list && list->kind != OPH_YAML_LIST)
        return read_example(op, list, err);
    for (size_t i = 0; list && i < list->count; i++)
        OPH_TRY(read_example(op, list->entries[i].value, err));
    return OPH_OK;
}

static void put_tensor(struct oph_writer *reply, const struct tensor *tensor)
{
    oph_put_map(reply, NULL);
    oph_put_str(reply, "dtype", tensor->dtype);
    oph_put_array(reply, "shape");
    for (int32_t i = 0; i < tensor->ndim; i++)
        oph_put_int(reply, NULL, tensor->shape[i]);
    oph_put_end(reply);
    oph_put_array(reply, "values");
    for (size_t i = 0; i < tensor->values.count; i++) {
        const char *value = tensor->values.items[i];
        if (tensor->sizes)
            oph_put_object(reply, NULL,
                           &(msgpack_object){MSGPACK_OBJECT_BIN,
                                             .via.bin = {(uint32_t)tensor->sizes[i], value}});
        else
            oph_put_str(reply, NULL, value);
    }
    oph_put_end(reply);
    oph_put_end(reply);
}

static void put_arguments(struct oph_writer *reply, const char *key, struct arguments arguments)
{
    oph_put_map(reply, key);
    for (size_t i = 0; i < arguments.count; i++) {
        oph_put_array(reply, arguments.items[i].name);
        for (size_t k = 0; k < arguments.items[i].count; k++)
            put_tensor(reply, &arguments.items[i].items[k]);
        oph_put_end(reply);
    }
    oph_put_end(reply);
}

static void put_example(struct oph_writer *reply, const char *op,
                        const struct oph_manifest_example *example)
{
    oph_put_map(reply, NULL);
    oph_put_str(reply, "op", op);
    oph_put_str(reply, "label", example->label);
    put_arguments(reply, "inputs", example->inputs);
    put_arguments(reply, "outputs", example->outputs);
    oph_put_map(reply, "attrs");
    for (size_t i = 0; i < example->attrs.count; i += 2)
        oph_put_str(reply, example->attrs.items[i], example->attrs.items[i + 1]);
    oph_put_end(reply);
    oph_put_float(reply, "absolute", example->absolute);
    oph_put_float(reply, "relative", example->relative);
    oph_put_end(reply);
}

void oph_put_examples(struct oph_writer *reply, const struct oph_manifest *manifest)
{
    oph_put_array(reply, "examples");
    for (size_t i = 0; i < manifest->n_ops; i++)
        for (size_t k = 0; k < manifest->ops[i].n_examples; k++)
            put_example(reply, manifest->ops[i].schema->name, &manifest->ops[i].examples[k]);
    oph_put_end(reply);
}
