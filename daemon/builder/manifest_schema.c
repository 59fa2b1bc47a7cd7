/* Reads the keys of an op that make its schema. */
#include "manifest.h"

#include "protocol/scanner.h"

#define TENSOR_KEYS "type optional list format order strided"
#define INPUT_KEYS "values mutable clobber"
#define OUTPUT_KEYS "init inplace count capacity"
#define FLAT_INPUTS 32

static oph_status read_type(struct oph_manifest_op *op, struct oph_yaml_entry entry, oph_error *err)
{
    const struct oph_yaml *list;
    OPH_TRY(oph_yaml_texts(entry.value, entry.key->text, &list, err));
    struct oph_words dtypes = {0};
    for (size_t i = 0; i < list->count; i++)
        oph_words_add(&dtypes, list->entries[i].value->text);
    OPH_TRY_AT(entry.key,
               oph_schema_add_type(op->schema, entry.key->text, dtypes.items, dtypes.count, err));
    return OPH_OK;
}

static oph_status read_attr(struct oph_manifest_op *op, struct oph_yaml_entry entry, oph_error *err)
{
    const char *declaration;
    OPH_TRY(oph_yaml_text(entry.value, entry.key->text, &declaration, err));
    OPH_TRY_AT(entry.key, oph_schema_add_attr(op->schema, entry.key->text, declaration, err));
    return OPH_OK;
}

static oph_status read_long_form(const struct oph_yaml *map, struct oph_schema_tensor *tensor,
                                 oph_error *err)
{
    const char *order;
    const struct {
        const char *key, **text;
        bool *flag;
    } fields[] = {{"format", .text = &tensor->format},     {"order", .text = &order},
                  {"init", .text = &tensor->init},         {"inplace", .text = &tensor->inplace},
                  {"count", .text = &tensor->count},       {"capacity", .text = &tensor->capacity},
                  {"optional", .flag = &tensor->optional}, {"list", .flag = &tensor->list},
                  {"strided", .flag = &tensor->strided},   {"values", .flag = &tensor->values},
                  {"mutable", .flag = &tensor->mutable},   {"clobber", .flag = &tensor->clobber}};
    for (size_t i = 0; i < OPH_COUNT(fields); i++) {
        const struct oph_yaml *node = oph_yaml_get(map, fields[i].key);
        OPH_TRY(fields[i].flag ? oph_yaml_bool(node, fields[i].key, fields[i].flag, err)
                               : oph_yaml_text(node, fields[i].key, fields[i].text, err));
    }
    if (order && !oph_text_is_among(order, "C F"))
        return oph_yaml_fail(oph_yaml_get(map, "order"), err,
                             "\"order\" takes C or F, and got \"%.200s\"", order);
    tensor->fortran = oph_streq(order, "F");
    return OPH_OK;
}

static oph_status check_tensor_keys(const struct oph_yaml *map, bool is_input, oph_error *err)
{
    for (size_t i = 0; i < map->count; i++) {
        const struct oph_yaml *key = map->entries[i].key;
        if (oph_text_is_among(key->text, is_input ? OUTPUT_KEYS : INPUT_KEYS))
            return oph_yaml_fail(key, err, "\"%s\" is only for %s", key->text,
                                 is_input ? "outputs" : "inputs");
    }
    return oph_yaml_check_keys(
        map, is_input ? TENSOR_KEYS " " INPUT_KEYS : TENSOR_KEYS " " OUTPUT_KEYS, err);
}

/* The short form is the long one's `type` alone. */
static oph_status read_tensor(struct oph_yaml_entry entry, bool is_input,
                              struct oph_schema_tensor *out_tensor, oph_error *err)
{
    const struct oph_yaml *type = entry.value;
    const char *name = entry.key->text;
    *out_tensor = (struct oph_schema_tensor){.name = name};
    if (type->kind == OPH_YAML_MAP) {
        OPH_TRY(check_tensor_keys(type, is_input, err));
        OPH_TRY(read_long_form(type, out_tensor, err));
        type = oph_yaml_get(type, "type");
    }
    if (!type || type->kind == OPH_YAML_NULL)
        return is_input ? oph_yaml_fail(entry.key, err, "\"%.200s\" has no \"type\"", name)
                        : OPH_OK;
    if (type->kind == OPH_YAML_LIST)
        return oph_yaml_fail(type, err,
                             "the type of \"%.200s\" is a list to YAML; put quotes around a type "
                             "that starts with \"[\"",
                             name);
    return oph_yaml_text(type, "type", &out_tensor->type, err);
}

/* The schema's error has no place, but it quotes the key that it is about, or that key's value. */
static bool is_about(const char *message, struct oph_yaml_entry entry)
{
    return strstr(message, oph_pool_format("\"%s\"", entry.key->text)) ||
           (oph_text_is_among(entry.key->text, "init inplace format") &&
            strstr(message, oph_pool_format("\"%s\"", entry.value->text)));
}

static oph_status fail_at_tensor(struct oph_yaml_entry tensor, oph_error *err)
{
    const struct oph_yaml *map = tensor.value, *place = oph_yaml_get(map, "type") ?: tensor.key;
    for (size_t i = 0; err && map->kind == OPH_YAML_MAP && i < map->count; i++)
        if (is_about(err->message, map->entries[i]))
            place = map->entries[i].key;
    return oph_yaml_place(place, err);
}

static oph_status read_input(struct oph_manifest_op *op, struct oph_yaml_entry entry,
                             oph_error *err)
{
    struct oph_schema_tensor input;
    OPH_TRY(read_tensor(entry, true, &input, err));
    return oph_schema_add_input(op->schema, &input, err) ? fail_at_tensor(entry, err) : OPH_OK;
}

/* On any device, since all share the schema. */
static bool is_flat(const struct oph_manifest_op *op)
{
    const struct oph_yaml *devices = oph_yaml_get(op->body, "devices");
    const struct oph_yaml *maps[] = {op->body, oph_yaml_get(devices, "cpu"),
                                     oph_yaml_get(devices, "cuda"),
                                     oph_yaml_get(devices, "opencl")};
    for (size_t i = 0; i < OPH_COUNT(maps); i++) {
        const struct oph_yaml *abi = oph_yaml_get(maps[i], "abi");
        if (abi && oph_streq(abi->text, "flat"))
            return true;
    }
    return false;
}

static oph_status read_output(struct oph_manifest_op *op, struct oph_yaml_entry entry,
                              oph_error *err)
{
    struct oph_schema_tensor output;
    OPH_TRY(read_tensor(entry, false, &output, err));
    if (is_flat(op) && !output.inplace)
        output.init = output.init ?: "0";
    return oph_schema_add_output(op->schema, &output, err) ? fail_at_tensor(entry, err) : OPH_OK;
}

static oph_status read_section(struct oph_manifest_op *op, const char *key,
                               oph_status (*read)(struct oph_manifest_op *, struct oph_yaml_entry,
                                                  oph_error *),
                               oph_error *err)
{
    const struct oph_yaml *map;
    OPH_TRY(oph_yaml_map(oph_yaml_get(op->body, key), key, &map, err));
    for (size_t i = 0; i < map->count; i++)
        OPH_TRY(read(op, map->entries[i], err));
    return OPH_OK;
}

static oph_status read_inputs(struct oph_manifest_op *op, oph_error *err)
{
    if (!is_flat(op) || oph_yaml_get(op->body, "inputs"))
        return read_section(op, "inputs", read_input, err);
    for (int i = 0; i < FLAT_INPUTS; i++) {
        struct oph_schema_tensor input = {oph_pool_format("in%d", i), "any[*]", .optional = true};
        OPH_TRY_AT(op->place, oph_schema_add_input(op->schema, &input, err));
    }
    return OPH_OK;
}

static oph_status unknown_tensor(const struct oph_schema *schema, const struct oph_yaml *name,
                                 oph_error *err)
{
    struct oph_suggestion suggestion = {.word = name->text};
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++)
        oph_suggestion_add(&suggestion, schema->tensors[i].name);
    oph_suggestion_write(&suggestion, "tensor", NULL, err);
    return oph_yaml_place(name, err);
}

static oph_status read_signature(struct oph_schema *schema, const struct oph_yaml *row,
                                 oph_error *err)
{
    const char *cells[OPH_MAX_TENSORS] = {0};
    if (row->kind != OPH_YAML_MAP)
        return oph_yaml_fail(row, err,
                             "a row of \"signatures\" is a map from tensors to dtypes, such as "
                             "{x: float16 NCHW, y: float32}");
    for (size_t i = 0; i < row->count; i++) {
        const struct oph_yaml *name = row->entries[i].key;
        int index = oph_schema_find_tensor(schema, name->text);
        if (index < 0)
            return unknown_tensor(schema, name, err);
        OPH_TRY(oph_yaml_text(row->entries[i].value, name->text, &cells[index], err));
    }
    OPH_TRY_AT(row, oph_schema_add_signature(schema, cells, err));
    return OPH_OK;
}

static oph_status read_signatures(struct oph_manifest_op *op, oph_error *err)
{
    const struct oph_yaml *rows = oph_yaml_get(op->body, "signatures");
    if (!rows)
        return OPH_OK;
    if (rows->kind == OPH_YAML_MAP)
        return read_signature(op->schema, rows, err);
    if (!rows->count)
        return oph_yaml_fail(rows, err, "\"signatures\" takes a list of one or more rows");
    for (size_t i = 0; i < rows->count; i++)
        OPH_TRY(read_signature(op->schema, rows->entries[i].value, err));
    return OPH_OK;
}

static bool leaves_bracket_open(const char *text)
{
    int depth = 0;
    for (; *text; text++)
        depth += (*text == '(') - (*text == ')');
    return depth > 0;
}

static oph_status read_conditions(struct oph_manifest_op *op, oph_error *err)
{
    const struct oph_yaml *list;
    OPH_TRY(oph_yaml_texts(oph_yaml_get(op->body, "requires"), "requires", &list, err));
    for (size_t i = 0; i < list->count; i++) {
        const struct oph_yaml *condition = list->entries[i].value;
        if (list->flow && condition->plain && leaves_bracket_open(condition->text))
            return oph_yaml_fail(condition, err,
                                 OPH_YAML_COMMA_HINT " a condition like \"%.200s, ...\"",
                                 condition->text);
        OPH_TRY_AT(condition, oph_schema_add_condition(op->schema, condition->text, err));
    }
    return OPH_OK;
}

static oph_status read_scratch(struct oph_manifest_op *op, oph_error *err)
{
    const struct oph_yaml *node = oph_yaml_get(op->body, "scratch");
    const char *text;
    OPH_TRY(oph_yaml_text(node, "scratch", &text, err));
    if (node)
        OPH_TRY_AT(node, oph_schema_set_scratch(op->schema, text, err));
    return OPH_OK;
}

static oph_status read_specialize(struct oph_manifest_op *op, oph_error *err)
{
    const struct oph_yaml *node = oph_yaml_get(op->body, "specialize");
    if (!node)
        return OPH_OK;
    bool is_typed = oph_streq(node->text, "types");
    if (!is_typed && !oph_streq(node->text, "shapes"))
        return oph_yaml_fail(node, err, "\"specialize\" takes only \"shapes\" or \"types\"");
    OPH_TRY_AT(node,
               oph_schema_add_trait(op->schema, is_typed ? OPH_IS_TYPED : OPH_IS_SPECIALIZED, err));
    const char *name;
    for (size_t i = 0; (name = oph_schema_specialized(op->schema, i)); i++)
        for (size_t k = 0; k < i; k++)
            if (oph_same_in_capitals(name, oph_schema_specialized(op->schema, k)))
                return oph_yaml_fail(node, err,
                                     "the dimensions \"%s\" and \"%s\" differ only in case, but "
                                     "macros have them in capitals",
                                     oph_schema_specialized(op->schema, k), name);
    return OPH_OK;
}

static oph_status read_traits(struct oph_manifest_op *op, oph_error *err)
{
    static const enum oph_trait traits[] = {[OPH_HOOK_INFER] = OPH_HAS_INFER,
                                            [OPH_HOOK_CHECK] = OPH_HAS_CHECK,
                                            [OPH_HOOK_CREATE] = OPH_HAS_CREATE};
    for (size_t i = 0; i < OPH_COUNT(traits); i++)
        if (op->hooks[i])
            OPH_TRY_AT(op->hooks[i], oph_schema_add_trait(op->schema, traits[i], err));

    const struct oph_yaml *node = oph_yaml_get(op->body, "stateful");
    bool stateful;
    OPH_TRY(oph_yaml_bool(node, "stateful", &stateful, err));
    if (stateful && !op->hooks[OPH_HOOK_CREATE])
        return oph_yaml_fail(node, err, "\"stateful\" needs \"create\", which makes the state");
    if (stateful)
        OPH_TRY_AT(node, oph_schema_add_trait(op->schema, OPH_IS_STATEFUL, err));
    return read_specialize(op, err);
}

static void free_schema(void *schema)
{
    oph_schema_free(schema);
}

oph_status oph_manifest_begin_schema(struct oph_manifest_op *op, const char *usual_doc,
                                     oph_error *err)
{
    const char *doc, *gradient;
    OPH_TRY(oph_yaml_text(oph_yaml_get(op->body, "doc"), "doc", &doc, err));
    OPH_TRY_AT(op->place, oph_schema_new(op->place->text, doc ?: usual_doc, &op->schema, err));
    oph_pool_adopt(op->schema, free_schema);
    const struct oph_yaml *node = oph_yaml_get(op->body, "gradient");
    OPH_TRY(oph_yaml_text(node, "gradient", &gradient, err));
    if (node)
        OPH_TRY_AT(node, oph_schema_set_gradient(op->schema, gradient, err));
    return OPH_OK;
}

oph_status oph_manifest_read_schema(struct oph_manifest_op *op, oph_error *err)
{
    OPH_TRY(oph_manifest_begin_schema(op, "", err));
    OPH_TRY(read_section(op, "types", read_type, err));
    OPH_TRY(read_section(op, "attrs", read_attr, err));
    OPH_TRY(read_inputs(op, err));
    OPH_TRY(read_section(op, "outputs", read_output, err));
    OPH_TRY(read_signatures(op, err));
    OPH_TRY(read_conditions(op, err));
    OPH_TRY(read_scratch(op, err));
    return read_traits(op, err);
}
