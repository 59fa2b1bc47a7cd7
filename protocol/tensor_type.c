/* Parses a tensor type. */
#include "protocol/tensor_type.h"

#include "protocol/expression.h"

struct parser {
    struct oph_scanner scanner;
    struct oph_schema *schema;
    struct oph_tensor_type *type;
    const struct oph_schema_tensor *tensor;
    bool is_input;
};

void oph_tensor_type_fini(struct oph_tensor_type *type)
{
    for (uint32_t i = 0; i < type->n_items; i++)
        if (type->items[i].kind == OPH_ITEM_EXPRESSION || type->items[i].kind == OPH_ITEM_BOUND)
            free(type->items[i].expression);
    free(type->count);
    free(type->capacity);
    free(type->items);
    *type = (struct oph_tensor_type){0};
}

static oph_status need_model(const struct parser *parser, const char *what)
{
    return parser->schema->n_inputs
               ? OPH_OK
               : oph_refuse(parser->scanner.err,
                            "an output without %s takes the first input's, but the op has no input",
                            what);
}

static oph_status inherit_dtype(struct parser *parser)
{
    OPH_TRY(need_model(parser, "a dtype"));
    const struct oph_tensor_type *model = &parser->schema->types[parser->type->model];
    parser->type->dtype = model->dtype;
    parser->type->variable = model->variable;
    parser->type->is_any = model->is_any;
    return OPH_OK;
}

/* tie = "dtype" "(" INPUT ")", after the bracket */
static oph_status parse_tie(struct parser *parser)
{
    const struct oph_schema *schema = parser->schema;
    oph_error *err = parser->scanner.err;
    if (parser->is_input)
        return oph_refuse(err, "only an output can take its dtype from another tensor; for inputs, "
                               "use a variable from \"types\"");
    size_t index;
    OPH_TRY(oph_schema_scan_tensor(schema, &parser->scanner, &index));
    if (index >= schema->n_inputs || schema->tensors[index].optional)
        return oph_refuse(err, "dtype() takes an input that is always there, but \"%s\" is %s",
                          schema->tensors[index].name,
                          index < schema->n_inputs ? "optional" : "an output");
    if (parser->tensor->inplace && index != parser->type->model)
        return oph_refuse(err, "it is \"inplace\", so it has its input's dtype");
    parser->type->model = (uint8_t)index;
    parser->type->is_tied = true;
    return oph_scan_expect(&parser->scanner, ")") ?: inherit_dtype(parser);
}

/* dtype = NAME | "any" | tie */
static oph_status parse_dtype(struct parser *parser)
{
    char name[OPH_MAX_NAME];
    OPH_TRY(oph_scan_name(&parser->scanner, "a dtype", name));
    if (oph_streq(name, "dtype") && oph_scan_take(&parser->scanner, "("))
        return parse_tie(parser);
    int index = oph_schema_find_variable(parser->schema, name);
    parser->type->variable = (int8_t)index;
    if (index < 0 && oph_streq(name, "list"))
        return oph_refuse(
            parser->scanner.err,
            "for a list of tensors, write its items' type, and \"list: true\" beside it");
    parser->type->is_any = oph_streq(name, "any");
    if (parser->type->is_any)
        return OPH_OK;
    if (index < 0)
        return oph_schema_need_dtype(parser->schema, name, &parser->type->dtype,
                                     parser->scanner.err);
    parser->type->first = !parser->schema->variables[index].used;
    parser->schema->variables[index].used = true;
    return OPH_OK;
}

static oph_status add_symbol(struct parser *parser, const char *name, struct oph_item *item)
{
    struct oph_schema *schema = parser->schema;
    oph_error *err = parser->scanner.err;
    bool is_run = oph_item_is_run(item), has_sum = parser->tensor->list && !is_run;
    size_t n_names = schema->n_symbols - schema->n_runs + schema->n_sums;
    if (is_run && schema->n_runs == OPH_MAX_RUN_NAMES)
        return oph_over_limit(err, "an op can name at most %d runs", OPH_MAX_RUN_NAMES);
    if (!is_run && n_names + has_sum >= OPH_MAX_DIMENSION_NAMES)
        return oph_over_limit(err, "an op can name at most %d dimensions", OPH_MAX_DIMENSION_NAMES);
    struct oph_symbol *symbols =
        reallocarray(schema->symbols, schema->n_symbols + 1, sizeof *symbols);
    if (!symbols)
        return oph_error_no_memory(err);
    schema->symbols = symbols;
    char *copy = strdup(name);
    if (!copy)
        return oph_error_no_memory(err);
    item->first = true;
    item->slot = (uint16_t)((1 + schema->n_runs) * OPH_RUN_SLOTS + n_names);
    symbols[schema->n_symbols++] = (struct oph_symbol){.name = copy,
                                                       .slot = item->slot,
                                                       .input = (uint8_t)schema->n_inputs,
                                                       .has_sum = has_sum,
                                                       .bounded = -1};
    schema->n_sums += has_sum;
    schema->n_runs += is_run;
    return OPH_OK;
}

static oph_status use_symbol(struct parser *parser, const char *name, struct oph_item *item)
{
    const struct oph_symbol *symbol = oph_schema_find_symbol(parser->schema, name);
    if (!symbol && parser->is_input)
        return add_symbol(parser, name, item);
    if (!symbol)
        return oph_refuse(parser->scanner.err,
                          "no input has the run \"%s\"; write * for dimensions that the caller's "
                          "out_shape gives",
                          name);
    item->slot = symbol->slot;
    return OPH_OK;
}

static oph_status parse_named_run(struct parser *parser, struct oph_item *item)
{
    char name[1 + OPH_MAX_NAME] = "*";
    OPH_TRY(oph_scan_name(&parser->scanner, "a name", name + 1));
    item->kind = OPH_ITEM_RUN;
    return use_symbol(parser, name, item);
}

static oph_status only_on_outputs(struct parser *parser)
{
    return oph_refuse(parser->scanner.err,
                      "only an output can have an expression or an attribute as a dimension");
}

/* broadcast = "broadcast" "(" INPUT {"," INPUT} ")" */
static oph_status parse_broadcast(struct parser *parser, struct oph_item *item)
{
    item->kind = OPH_ITEM_BROADCAST;
    do {
        size_t index;
        OPH_TRY(oph_schema_scan_tensor(parser->schema, &parser->scanner, &index));
        if (index >= parser->schema->n_inputs)
            return oph_refuse(parser->scanner.err,
                              "broadcast takes inputs, but \"%s\" is an output",
                              parser->schema->tensors[index].name);
        if (parser->schema->tensors[index].list)
            return oph_refuse(parser->scanner.err, "broadcast cannot take the list \"%s\"",
                              parser->schema->tensors[index].name);
        item->inputs |= UINT64_C(1) << index;
    } while (oph_scan_take(&parser->scanner, ","));
    return oph_scan_expect(&parser->scanner, ")");
}

static oph_status set_fixed(struct parser *parser, int64_t extent, struct oph_item *item)
{
    if (extent < 0)
        return oph_refuse(parser->scanner.err,
                          "a dimension cannot be %lld; write ? for one of any size",
                          (long long)extent);
    *item = (struct oph_item){.kind = OPH_ITEM_FIXED, .extent = extent};
    return OPH_OK;
}

static bool comes_operator(struct oph_scanner *scanner)
{
    char next = oph_scan_peek(scanner);
    return next && strchr("+-*/%([", next);
}

/* input dimension = INTEGER | NAME */
static oph_status parse_input_dimension(struct parser *parser, struct oph_item *item)
{
    struct oph_scanner *scanner = &parser->scanner;
    char next = oph_scan_peek(scanner), name[OPH_MAX_NAME];
    if (oph_is_digit(next) || (next == '-' && oph_is_digit(scanner->at[1]))) {
        int64_t extent;
        OPH_TRY(oph_scan_int(scanner, &extent));
        return comes_operator(scanner) ? only_on_outputs(parser) : set_fixed(parser, extent, item);
    }
    if (comes_operator(scanner))
        return only_on_outputs(parser);
    OPH_TRY(oph_scan_name(scanner, "a dimension", name));
    if (comes_operator(scanner) || oph_schema_find_attr(parser->schema, name) >= 0)
        return only_on_outputs(parser);
    item->kind = OPH_ITEM_NAME;
    return use_symbol(parser, name, item);
}

/* output dimension = expression */
static oph_status parse_output_dimension(struct parser *parser, struct oph_item *item)
{
    OPH_AUTO_FREE struct oph_expression *expression = NULL;
    OPH_TRY(oph_schema_scan_expression(parser->schema, &parser->scanner,
                                       parser->tensor->list ? OPH_FOR_ITEM_EXTENT : OPH_FOR_EXTENT,
                                       &expression));
    bool is_bounded = expression->is_bounded;
    const struct oph_node *root = oph_expression_root(expression);
    if (expression->constant) {
        int64_t extent;
        OPH_TRY(oph_expression_int(expression, NULL, &extent, NULL, parser->scanner.err));
        return set_fixed(parser, extent, item);
    }
    if (root->kind == OPH_NODE_DIMENSION)
        *item = (struct oph_item){.kind = OPH_ITEM_NAME, .slot = (uint16_t)root->index};
    else
        *item =
            (struct oph_item){.kind = OPH_ITEM_EXPRESSION, .expression = oph_steal(&expression)};
    item->is_bounded = is_bounded;
    return OPH_OK;
}

/* bound = NAME "<=" expression */
static oph_status parse_bound(struct parser *parser, struct oph_item *item)
{
    struct oph_scanner *scanner = &parser->scanner;
    struct oph_schema *schema = parser->schema;
    char name[OPH_MAX_NAME];
    OPH_TRY(oph_scan_name(scanner, "a name", name));
    OPH_TRY(oph_scan_expect(scanner, "<="));
    if (parser->is_input || parser->tensor->list)
        return oph_refuse(scanner->err, "only an output that is no list can bound a dimension%s",
                          parser->is_input ? "; put a condition on an input under \"requires\""
                                           : "");
    if (oph_schema_find_symbol(schema, name) || oph_schema_find_attr(schema, name) >= 0)
        return oph_refuse(scanner->err, "\"%s\" has a value already, so the op cannot set it",
                          name);
    if (schema->n_bounded == OPH_MAX_BOUNDED)
        return oph_over_limit(scanner->err, "an op can set at most %d dimensions", OPH_MAX_BOUNDED);
    *item = (struct oph_item){.kind = OPH_ITEM_BOUND, .is_bounded = true};
    OPH_TRY(oph_schema_scan_expression(schema, scanner, OPH_FOR_EXTENT, &item->expression));
    if (item->expression->is_bounded)
        return oph_refuse(scanner->err, "a bound cannot depend on a dimension that the op sets");
    OPH_TRY(add_symbol(parser, name, item));
    schema->symbols[schema->n_symbols - 1].bounded = (int8_t)schema->n_bounded++;
    return OPH_OK;
}

static bool comes_bound(struct oph_scanner ahead)
{
    char name[OPH_MAX_NAME];
    ahead.err = NULL;
    return oph_scan_name(&ahead, "", name) == OPH_OK && oph_scan_take(&ahead, "<=");
}

/* item = "..." | "*" [NAME] | "?" | broadcast | input dimension | output dimension */
static oph_status parse_item(struct parser *parser, struct oph_item *item)
{
    struct oph_scanner *scanner = &parser->scanner, ahead = *scanner;
    if (oph_scan_take(scanner, "...")) {
        item->kind = OPH_ITEM_RUN;
        return use_symbol(parser, "...", item);
    }
    bool star = oph_scan_take(scanner, "*");
    if (star && oph_is_name_start(oph_scan_peek(scanner)))
        return parse_named_run(parser, item);
    if (star || oph_scan_take(scanner, "?")) {
        *item = (struct oph_item){.kind = star ? OPH_ITEM_ANY_RUN : OPH_ITEM_ANY, .first = true};
        return OPH_OK;
    }
    if (comes_bound(*scanner))
        return parse_bound(parser, item);
    if (parser->is_input)
        return parse_input_dimension(parser, item);
    if (!oph_scan_take(&ahead, "broadcast") || !oph_scan_take(&ahead, "("))
        return parse_output_dimension(parser, item);
    *scanner = ahead;
    return parse_broadcast(parser, item);
}

/* axis = "@" ATTRIBUTE, after the newest item */
static oph_status parse_axis(struct parser *parser)
{
    struct oph_tensor_type *type = parser->type;
    if (type->axis_attr >= 0)
        return oph_refuse(parser->scanner.err, "a type can have only one @");
    if (oph_item_is_run(&type->items[type->n_items - 1]))
        return oph_refuse(parser->scanner.err, "@ must follow one dimension, not a run");
    size_t index;
    OPH_TRY(oph_schema_scan_attr(parser->schema, &parser->scanner, OPH_ATTR_INT, &index));
    type->axis_attr = (int8_t)index;
    type->axis_item = (uint8_t)(type->n_items - 1);
    return OPH_OK;
}

/* items = item [axis] {"," item [axis]} [","] "]" */
static oph_status parse_items(struct parser *parser)
{
    struct oph_scanner *scanner = &parser->scanner;
    struct oph_tensor_type *type = parser->type;
    size_t room = 1;
    for (const char *at = scanner->at; *at; at++)
        room += *at == ',';
    type->items = calloc(OPH_MIN(room, OPH_MAX_ITEMS), sizeof *type->items);
    if (!type->items)
        return oph_error_no_memory(scanner->err);

    while (!oph_scan_take(scanner, "]")) {
        if (type->n_items == OPH_MAX_ITEMS)
            return oph_over_limit(scanner->err, "a type can have at most %d dimensions and runs",
                                  OPH_MAX_ITEMS);
        struct oph_item *item = &type->items[type->n_items++];
        OPH_TRY(parse_item(parser, item));
        type->min_rank += !oph_item_is_run(item);
        type->is_bounded |= item->is_bounded;
        if (type->min_rank > OPH_MAX_RANK)
            return oph_over_limit(scanner->err, "a type can have at most %d dimensions",
                                  OPH_MAX_RANK);
        if (oph_scan_take(scanner, "@"))
            OPH_TRY(parse_axis(parser));
        if (!oph_scan_take(scanner, ",") && oph_scan_peek(scanner) != ']')
            return oph_scan_unexpected(scanner, "\",\" or \"]\"");
    }
    return OPH_OK;
}

/* Whether only the tensor's own rank can give this run's length. */
static bool is_open_run(const struct parser *parser, const struct oph_item *item)
{
    return item->kind == OPH_ITEM_ANY_RUN ||
           (item->kind == OPH_ITEM_RUN && parser->is_input &&
            !oph_schema_symbol_at(parser->schema, item->slot)->required);
}

static oph_status check_runs(const struct parser *parser)
{
    const struct oph_tensor_type *type = parser->type;
    size_t n_open = 0;
    for (uint32_t i = 0; i < type->n_items; i++) {
        const struct oph_item *item = &type->items[i];
        n_open = type->axis_attr >= 0 && i == type->axis_item ? 0 : n_open;
        n_open += is_open_run(parser, item);
        if (n_open > 1)
            return oph_refuse(parser->scanner.err,
                              "cannot tell where one run ends and the next begins; put a dimension "
                              "such as N@axis between them");
        for (uint32_t j = 0; j < i && parser->is_input && item->kind == OPH_ITEM_RUN; j++)
            if (type->items[j].slot == item->slot)
                return oph_refuse(parser->scanner.err,
                                  "the run \"%s\" comes twice; give each its own name, as in "
                                  "[*A, N@axis, *B]",
                                  oph_schema_symbol_at(parser->schema, item->slot)->name);
    }
    return OPH_OK;
}

/* The quick path takes one run, or one on each side of an @, and fills each slot in one place. */
static bool is_quick_input(const struct oph_tensor_type *type,
                           const struct oph_schema_tensor *tensor)
{
    bool fills = type->first;
    uint32_t n_runs = type->n_items - type->min_rank, n_runs_before_axis = 0;
    for (uint32_t i = 0; i < type->n_items; i++) {
        fills |= type->items[i].first && oph_item_is_symbol(&type->items[i]);
        n_runs_before_axis += i < type->axis_item && oph_item_is_run(&type->items[i]);
    }
    if ((tensor->optional && fills) || tensor->list || type->is_any)
        return false;
    return type->axis_attr < 0 ? n_runs <= 1 : n_runs == 2 && n_runs_before_axis == 1;
}

static bool is_quick_output(const struct oph_tensor_type *type)
{
    for (uint32_t i = 0; i < type->n_items; i++)
        if (!oph_item_is_symbol(&type->items[i]) && type->items[i].kind != OPH_ITEM_FIXED)
            return false;
    return type->axis_attr < 0 && !type->first && !type->is_any && !type->is_bounded;
}

static void require_symbols(struct oph_schema *schema, const struct oph_tensor_type *type)
{
    for (size_t i = 0; i < schema->n_symbols; i++)
        for (uint32_t j = 0; j < type->n_items; j++)
            schema->symbols[i].required |= type->items[j].slot == schema->symbols[i].slot;
}

static oph_status inherit_shape(struct parser *parser)
{
    OPH_TRY(need_model(parser, "dimensions in [ ]"));
    parser->type->is_like = true;
    parser->scanner.at = "*]";
    return parse_items(parser);
}

static oph_status find_model(struct parser *parser)
{
    struct oph_scanner scanner = {parser->tensor->inplace, parser->scanner.err};
    size_t index;
    OPH_TRY(oph_schema_scan_tensor(parser->schema, &scanner, &index));
    if (!parser->schema->tensors[index].mutable)
        return oph_refuse(scanner.err,
                          "\"inplace\" names \"%s\", which is no input with \"mutable: true\"",
                          parser->schema->tensors[index].name);
    parser->type->model = (uint8_t)index;
    return oph_scan_end(&scanner);
}

/* type = dtype "[" ("]" | items), where an output may leave out either part or both */
oph_status oph_tensor_type_parse(struct oph_schema *schema, const struct oph_schema_tensor *tensor,
                                 bool is_input, struct oph_tensor_type *out_type, oph_error *err)
{
    struct parser parser = {{tensor->type, err}, schema, out_type, tensor, is_input};
    *out_type = (struct oph_tensor_type){.axis_attr = -1};
    if (tensor->inplace)
        OPH_TRY(find_model(&parser));
    OPH_TRY(!is_input && strchr("[", oph_scan_peek(&parser.scanner)) ? inherit_dtype(&parser)
                                                                     : parse_dtype(&parser));
    if (!is_input && !oph_scan_peek(&parser.scanner))
        OPH_TRY(inherit_shape(&parser));
    else if (oph_scan_take(&parser.scanner, "["))
        OPH_TRY(parse_items(&parser));
    else
        return oph_scan_unexpected(&parser.scanner, "dimensions in [ ], or [] for a scalar,");
    OPH_TRY(oph_scan_end(&parser.scanner));
    OPH_TRY(check_runs(&parser));

    if (out_type->n_items > out_type->min_rank)
        out_type->max_spare = OPH_MAX_RANK - out_type->min_rank;
    out_type->quick = is_input ? is_quick_input(out_type, tensor) : is_quick_output(out_type);
    if (is_input && !tensor->optional)
        require_symbols(schema, out_type);
    return OPH_OK;
}
