/* Makes a schema, and looks names up in it. */
#include "protocol/expression.h"
#include "protocol/tensor_type.h"

static const char *const c_keywords[] = {
    "auto",   "bool",   "break",    "case",     "char",   "const",  "continue", "default",
    "do",     "double", "else",     "enum",     "extern", "false",  "float",    "for",
    "goto",   "if",     "inline",   "int",      "long",   "true",   "register", "restrict",
    "return", "short",  "signed",   "sizeof",   "static", "struct", "switch",   "typedef",
    "union",  "void",   "unsigned", "volatile", "while"};

oph_status oph_schema_new(const char *name, const char *doc, struct oph_schema **out_schema,
                          oph_error *err)
{
    OPH_TRY(oph_name_check(name, err));
    OPH_AUTO(oph_schema_freep) struct oph_schema *schema = calloc(1, sizeof *schema);
    if (!schema)
        return oph_error_no_memory(err);
    schema->name = strdup(name);
    schema->doc = strdup(doc ? doc : "");
    if (!schema->name || !schema->doc)
        return oph_error_no_memory(err);
    schema->quick = true;
    schema->devices = OPH_DEVICE_CPU;
    schema->n_variants = 1;
    uint32_t first_format;
    OPH_TRY(oph_schema_need_format(schema, "ND", &first_format, err));
    *out_schema = oph_steal(&schema);
    return OPH_OK;
}

#define TEXTS_OF(tensor)                                                                           \
    {                                                                                              \
        &(tensor)->name, &(tensor)->type, &(tensor)->format, &(tensor)->init, &(tensor)->inplace,  \
            &(tensor)->count, &(tensor)->capacity                                                  \
    }

static void finish_tensor(struct oph_schema *schema, size_t index)
{
    const char **texts[] = TEXTS_OF(&schema->tensors[index]);
    for (size_t i = 0; i < OPH_COUNT(texts); i++)
        free((char *)*texts[i]);
    oph_tensor_type_fini(&schema->types[index]);
}

void oph_schema_free(struct oph_schema *schema)
{
    if (!schema)
        return;
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++)
        finish_tensor(schema, i);
    for (size_t i = 0; i < schema->n_attrs; i++) {
        free(schema->attrs[i].name);
        free(schema->attrs[i].default_room);
    }
    for (size_t i = 0; i < schema->n_conditions; i++)
        free(schema->conditions[i]);
    for (size_t i = 0; i < schema->n_symbols; i++)
        free(schema->symbols[i].name);
    for (size_t i = 0; i < schema->n_variables; i++)
        free(schema->variables[i].name);
    free(schema->tensors);
    free(schema->types);
    free(schema->attrs);
    free(schema->symbols);
    free(schema->formats);
    free(schema->cells);
    free(schema->row_table);
    free(schema->scratch);
    free(schema->name);
    free(schema->doc);
    free(schema->gradient);
    free(schema);
}

int oph_schema_find_tensor(const struct oph_schema *schema, const char *name)
{
    for (size_t i = 0; i < schema->n_inputs + schema->n_outputs; i++)
        if (oph_streq(schema->tensors[i].name, name))
            return (int)i;
    return -1;
}

oph_status oph_schema_scan_tensor(const struct oph_schema *schema, struct oph_scanner *scanner,
                                  size_t *out_index)
{
    char name[OPH_MAX_NAME];
    OPH_TRY(oph_scan_name(scanner, "the name of a tensor", name));
    int index = oph_schema_find_tensor(schema, name);
    *out_index = (size_t)index;
    if (index >= 0)
        return OPH_OK;
    struct oph_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < schema->n_inputs + schema->n_outputs; i++)
        oph_suggestion_add(&suggestion, schema->tensors[i].name);
    return oph_unknown_word(scanner->err, &suggestion, "tensor", NULL);
}

const struct oph_symbol *oph_schema_find_symbol(const struct oph_schema *schema, const char *name)
{
    for (size_t i = 0; i < schema->n_symbols; i++)
        if (oph_streq(schema->symbols[i].name, name))
            return &schema->symbols[i];
    return NULL;
}

const struct oph_symbol *oph_schema_symbol_at(const struct oph_schema *schema, size_t slot)
{
    for (size_t i = 0; i < schema->n_symbols; i++)
        if (schema->symbols[i].slot == slot)
            return &schema->symbols[i];
    return NULL;
}

int oph_schema_inplace_input(const struct oph_schema *schema, size_t index)
{
    return schema->tensors[index].inplace ? schema->types[index].model : -1;
}

int oph_schema_dtype_source(const struct oph_schema *schema, size_t index)
{
    return schema->types[index].is_tied ? schema->types[index].model
                                        : oph_schema_inplace_input(schema, index);
}

bool oph_schema_inherits_shape(const struct oph_schema *schema, size_t index)
{
    return schema->types[index].is_like;
}

bool oph_schema_is_bounded(const struct oph_schema *schema, size_t index)
{
    return schema->types[index].is_bounded;
}

static bool is_bounded_slot(const struct oph_schema *schema, size_t slot, size_t number)
{
    return oph_schema_symbol_at(schema, slot)->bounded == (int)number;
}

/* An expression names only earlier outputs, so going backwards meets each of them once. */
bool oph_schema_depends_on(const struct oph_schema *schema, size_t index, size_t number)
{
    for (uint64_t left = UINT64_C(1) << index; left; left &= ~(UINT64_C(1) << index)) {
        index = 63 - (size_t)__builtin_clzll(left);
        const struct oph_tensor_type *type = &schema->types[index];
        for (const struct oph_item *item = type->items; item < type->items + type->n_items;
             item++) {
            if (!item->is_bounded)
                continue;
            bool is_expression = item->kind == OPH_ITEM_EXPRESSION;
            if (!is_expression && is_bounded_slot(schema, item->slot, number))
                return true;
            for (size_t i = 0; is_expression && i < item->expression->n_nodes; i++) {
                const struct oph_node *node = &item->expression->nodes[i];
                if (node->kind == OPH_NODE_DIMENSION &&
                    is_bounded_slot(schema, node->index, number))
                    return true;
                left |= node->kind == OPH_NODE_SIZE ? UINT64_C(1) << node->index : 0;
            }
        }
    }
    return false;
}

int oph_schema_find_bounded(const struct oph_schema *schema, const char *name)
{
    const struct oph_symbol *symbol = oph_schema_find_symbol(schema, name);
    return symbol ? symbol->bounded : -1;
}

const char *oph_schema_bounded_name(const struct oph_schema *schema, size_t number)
{
    const struct oph_symbol *symbol = schema->symbols;
    while (symbol->bounded != (int)number)
        symbol++;
    return symbol->name;
}

static oph_status check_distinct(const char *name, const char *taken, bool is_in_c, oph_error *err)
{
    if (oph_streq(name, taken))
        return oph_refuse(err, "the name \"%s\" is used twice", name);
    if (is_in_c && oph_same_in_capitals(name, taken))
        return oph_refuse(err,
                          "the names \"%s\" and \"%s\" differ only in case, but macros have them "
                          "in capitals",
                          taken, name);
    return OPH_OK;
}

oph_status oph_schema_check_new_name(const struct oph_schema *schema, const char *name,
                                     oph_error *err)
{
    OPH_TRY(oph_name_check(name, err));
    /* A kernel's names are in no prototype and no macro. */
    bool is_in_c = !(schema->traits & OPH_IS_KERNEL);
    for (size_t i = 0; is_in_c && i < OPH_COUNT(c_keywords); i++)
        if (oph_streq(name, c_keywords[i]))
            return oph_refuse(err, "the name \"%s\" is a keyword of C", name);
    for (size_t i = 0; i < schema->n_inputs + schema->n_outputs; i++)
        OPH_TRY(check_distinct(name, schema->tensors[i].name, is_in_c, err));
    for (size_t i = 0; i < schema->n_attrs; i++)
        OPH_TRY(check_distinct(name, schema->attrs[i].name, is_in_c, err));
    return OPH_OK;
}

static oph_status make_room_for_tensor(struct oph_schema *schema, size_t count, oph_error *err)
{
    if (count == OPH_MAX_TENSORS)
        return oph_over_limit(err, "an op can have at most %d inputs and outputs together",
                              OPH_MAX_TENSORS);
    struct oph_schema_tensor *tensors = reallocarray(schema->tensors, count + 1, sizeof *tensors);
    if (!tensors)
        return oph_error_no_memory(err);
    schema->tensors = tensors;
    struct oph_tensor_type *types = reallocarray(schema->types, count + 1, sizeof *types);
    if (!types)
        return oph_error_no_memory(err);
    schema->types = types;
    return OPH_OK;
}

static oph_status copy_tensor(struct oph_schema_tensor *copy,
                              const struct oph_schema_tensor *tensor, oph_error *err)
{
    *copy = *tensor;
    copy->type = copy->type ?: "";
    const char **texts[] = TEXTS_OF(copy);
    oph_status status = OPH_OK;
    for (size_t i = 0; i < OPH_COUNT(texts); i++) {
        const char *text = oph_steal(texts[i]);
        if (!text || status != OPH_OK)
            continue;
        if (strlen(text) > OPH_MAX_DECLARATION_BYTES)
            status =
                oph_over_limit(err, "a type can have at most %d bytes", OPH_MAX_DECLARATION_BYTES);
        else if (!(*texts[i] = strndup(text, oph_trimmed_length(text, strlen(text)))))
            status = oph_error_no_memory(err);
    }
    return status;
}

static oph_status add_tensor(struct oph_schema *schema, const struct oph_schema_tensor *tensor,
                             bool is_input, oph_error *err)
{
    size_t index = oph_schema_tensor_count(schema);
    if (schema->n_signatures)
        return oph_refuse(err, "tensors must be added before signatures");
    OPH_TRY(oph_schema_check_new_name(schema, tensor->name, err));
    OPH_TRY(make_room_for_tensor(schema, index, err));
    struct oph_schema_tensor *copy = &schema->tensors[index];
    schema->types[index] = (struct oph_tensor_type){0};
    oph_status status = copy_tensor(copy, tensor, err)
                            ?: oph_tensor_type_parse(schema, copy, is_input, &schema->types[index], err)
                            ?: oph_schema_apply_long_form(schema, is_input, err);
    if (status != OPH_OK)
        finish_tensor(schema, index);
    return status;
}

oph_status oph_schema_add_input(struct oph_schema *schema, const struct oph_schema_tensor *input,
                                oph_error *err)
{
    if (schema->n_outputs)
        return oph_refuse(err, "inputs must be added before outputs");
    OPH_TRY(add_tensor(schema, input, true, err));
    schema->quick &= schema->types[schema->n_inputs++].quick;
    if (!schema->tensors[schema->n_inputs - 1].optional)
        schema->min_inputs = schema->n_inputs;
    return OPH_OK;
}

oph_status oph_schema_add_output(struct oph_schema *schema, const struct oph_schema_tensor *output,
                                 oph_error *err)
{
    OPH_TRY(add_tensor(schema, output, false, err));
    schema->n_outputs++;
    return OPH_OK;
}

oph_status oph_schema_add_condition(struct oph_schema *schema, const char *text, oph_error *err)
{
    if (schema->n_conditions == OPH_MAX_CONDITIONS)
        return oph_over_limit(err, "an op can have at most %d conditions", OPH_MAX_CONDITIONS);
    struct oph_expression **condition = &schema->conditions[schema->n_conditions];
    OPH_TRY(oph_schema_parse_expression(schema, text, OPH_FOR_CONDITION, condition, err));
    schema->n_conditions++;
    if ((*condition)->uses_outputs)
        return oph_refuse(err, "a condition can use only inputs and attributes");
    return OPH_OK;
}

oph_status oph_schema_set_scratch(struct oph_schema *schema, const char *text, oph_error *err)
{
    free(oph_steal(&schema->scratch));
    return oph_schema_parse_expression(schema, text, OPH_FOR_INT_ARGUMENT, &schema->scratch, err);
}

oph_status oph_schema_set_gradient(struct oph_schema *schema, const char *op_name, oph_error *err)
{
    OPH_TRY(oph_name_check(op_name, err));
    free(schema->gradient);
    schema->gradient = strdup(op_name);
    return schema->gradient ? OPH_OK : oph_error_no_memory(err);
}

oph_status oph_schema_add_trait(struct oph_schema *schema, enum oph_trait trait, oph_error *err)
{
    schema->traits |= trait;
    schema->is_general |= trait == OPH_HAS_INFER || trait == OPH_IS_STATEFUL;
    if (trait == OPH_IS_SPECIALIZED && oph_schema_specialized(schema, OPH_MAX_SPECIALIZED))
        return oph_over_limit(err,
                              "an op that is built for each shape can name at most %d dimensions",
                              OPH_MAX_SPECIALIZED);
    if ((schema->traits & OPH_IS_SPECIALIZED) && (schema->traits & OPH_IS_TYPED))
        return oph_refuse(err, "an op is built for each shape or for each set of types, not both");
    return trait == OPH_IS_TYPED ? oph_schema_make_sample(schema, err) : OPH_OK;
}
