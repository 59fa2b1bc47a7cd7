/* Parses an expression. Each rule leaves its result as the newest node. */
#include "protocol/expression.h"
#include "protocol/tensor_type.h"
#include "protocol/value.h"

struct parser {
    struct oph_scanner *scanner;
    const struct oph_schema *schema;
    enum oph_expression_use use;
    int depth;
    const char *start;
    bool constant, uses_outputs, is_bounded;
    size_t n_nodes;
    struct oph_node nodes[OPH_MAX_EXPRESSION_NODES];
};

static oph_status parse_sum(struct parser *parser);
static oph_status parse_condition(struct parser *parser);

static uint8_t newest(const struct parser *parser)
{
    return (uint8_t)(parser->n_nodes - 1);
}

static bool is_condition(const struct oph_node *node)
{
    return node->kind >= OPH_NODE_LESS_OR_EQUAL || node->kind == OPH_NODE_STR_IS;
}

/* This also keeps chains, which share their middle values, from doubling the work at each level. */
static oph_status need_number(const struct parser *parser, uint8_t index)
{
    return is_condition(&parser->nodes[index])
               ? oph_refuse(parser->scanner->err, "a condition cannot be used as a number")
               : OPH_OK;
}

static oph_status add_node(struct parser *parser, struct oph_node node)
{
    if (parser->n_nodes == OPH_MAX_EXPRESSION_NODES)
        return oph_over_limit(parser->scanner->err,
                              "an expression can have at most %d values and operators",
                              OPH_MAX_EXPRESSION_NODES);
    parser->constant &= node.kind == OPH_NODE_LITERAL || node.kind >= OPH_NODE_ADD;
    parser->nodes[parser->n_nodes++] = node;
    return OPH_OK;
}

/* Joins the newest node with what `parse_right` reads next. */
static oph_status join(struct parser *parser, enum oph_node_kind kind,
                       oph_status (*parse_right)(struct parser *))
{
    struct oph_node node = {.kind = kind, .left = newest(parser)};
    OPH_TRY(parse_right(parser));
    node.right = newest(parser);
    if (kind >= OPH_NODE_AND)
        return add_node(parser, node);
    OPH_TRY(need_number(parser, node.left) ?: need_number(parser, node.right));
    node.is_float = kind == OPH_NODE_DIVIDE || parser->nodes[node.left].is_float ||
                    parser->nodes[node.right].is_float;
    if (node.is_float && kind >= OPH_NODE_FLOOR_DIV)
        return oph_refuse(parser->scanner->err, "//, %% and ceil_div take integers, not floats");
    return add_node(parser, node);
}

static oph_status parse_number(struct parser *parser)
{
    const char *digits = parser->scanner->at + (*parser->scanner->at == '-');
    char after = digits[strspn(digits, "0123456789")];
    struct oph_node node = {.is_float = after == '.' || after == 'e' || after == 'E'};
    OPH_TRY(node.is_float ? oph_scan_float(parser->scanner, &node.real)
                          : oph_scan_int(parser->scanner, &node.integer));
    return add_node(parser, node);
}

/* arguments = sum "," sum, and for min and max {"," sum} */
static oph_status parse_arguments(struct parser *parser, enum oph_node_kind kind)
{
    OPH_TRY(parse_sum(parser));
    OPH_TRY(oph_scan_expect(parser->scanner, ","));
    do
        OPH_TRY(join(parser, kind, parse_sum));
    while (kind != OPH_NODE_CEIL_DIV && oph_scan_take(parser->scanner, ","));
    return OPH_OK;
}

static oph_status add_measure(struct parser *parser, enum oph_node_kind kind, const char *function)
{
    const struct oph_schema *schema = parser->schema;
    struct oph_node node = {.kind = kind};
    OPH_TRY(oph_schema_scan_tensor(schema, parser->scanner, &node.index));
    bool is_output = node.index >= schema->n_inputs, is_list = schema->tensors[node.index].list;
    const char *expected =
        kind == OPH_NODE_ITEM_COUNT && !is_list ? "a list; size counts a tensor's elements"
        : kind == OPH_NODE_RANK && (is_output || is_list) ? "an input that is no list"
        : kind == OPH_NODE_BYTES && is_output             ? "an input"
                                                          : NULL;
    if (expected)
        return oph_refuse(parser->scanner->err, "%s(%s): expected %s", function,
                          schema->tensors[node.index].name, expected);
    parser->uses_outputs |= is_output;
    parser->is_bounded |= kind == OPH_NODE_SIZE && schema->types[node.index].is_bounded;
    return add_node(parser, node);
}

static oph_status parse_len(struct parser *parser)
{
    struct oph_scanner ahead = *parser->scanner;
    char name[OPH_MAX_NAME];
    OPH_TRY(oph_scan_name(&ahead, "the name of a list", name));
    int index = oph_schema_find_attr(parser->schema, name);
    if (index < 0)
        return add_measure(parser, OPH_NODE_ITEM_COUNT, "len");
    if (!oph_attr_is_list(parser->schema->attrs[index].type))
        return oph_refuse(ahead.err, "len(%s): expected a list", name);
    *parser->scanner = ahead;
    return add_node(parser,
                    (struct oph_node){.kind = OPH_NODE_ATTR_LENGTH, .index = (size_t)index});
}

static oph_status parse_total(struct parser *parser)
{
    char name[OPH_MAX_NAME];
    OPH_TRY(oph_scan_name(parser->scanner, "a name", name));
    const struct oph_symbol *symbol = oph_schema_find_symbol(parser->schema, name);
    int index = oph_schema_find_attr(parser->schema, name);
    if (symbol && symbol->has_sum)
        return add_node(parser,
                        (struct oph_node){.kind = OPH_NODE_DIMENSION_SUM, .index = symbol->slot});
    if (index >= 0 && parser->schema->attrs[index].type == OPH_ATTR_INT_LIST)
        return add_node(parser,
                        (struct oph_node){.kind = OPH_NODE_ATTR_SUM, .index = (size_t)index});
    return oph_refuse(
        parser->scanner->err,
        "sum(%s): expected a list[int] attribute, or a dimension that a list input is "
        "the first to name",
        name);
}

/* call = ("min" | "max" | "ceil_div") "(" arguments ")"
 *      | ("size" | "nbytes" | "rank" | "len" | "sum") "(" NAME ")" */
static oph_status parse_call(struct parser *parser, const char *name)
{
    static const char *const names[] = {"min",    "max",  "ceil_div", "size",
                                        "nbytes", "rank", "len",      "sum"};
    static const enum oph_node_kind kinds[] = {OPH_NODE_MIN,  OPH_NODE_MAX,   OPH_NODE_CEIL_DIV,
                                               OPH_NODE_SIZE, OPH_NODE_BYTES, OPH_NODE_RANK};
    oph_error *err = parser->scanner->err;
    for (size_t i = 0; i < OPH_COUNT(kinds); i++)
        if (oph_streq(name, names[i]))
            return kinds[i] >= OPH_NODE_ADD ? parse_arguments(parser, kinds[i])
                                            : add_measure(parser, kinds[i], name);
    if (oph_streq(name, "len"))
        return parse_len(parser);
    if (oph_streq(name, "sum"))
        return parse_total(parser);
    if (oph_streq(name, "broadcast"))
        return oph_refuse(err, "broadcast gives a shape, so it cannot be part of an expression");
    struct oph_suggestion suggestion = {.word = name,
                                        .nearest = oph_nearest_word(name, names, OPH_COUNT(names))};
    return oph_unknown_word(err, &suggestion, "function",
                            "there are min, max, ceil_div, size, nbytes, rank, len and sum");
}

static oph_status unknown_name(const struct parser *parser, const char *name)
{
    const struct oph_schema *schema = parser->schema;
    if (oph_schema_find_tensor(schema, name) >= 0)
        return oph_refuse(parser->scanner->err,
                          "\"%s\" is a tensor, not a number; size(%s) counts its elements", name,
                          name);
    struct oph_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < schema->n_symbols; i++)
        oph_suggestion_add(&suggestion, schema->symbols[i].name);
    for (size_t i = 0; i < schema->n_attrs; i++)
        oph_suggestion_add(&suggestion, schema->attrs[i].name);
    return oph_unknown_word(parser->scanner->err, &suggestion, "name",
                            parser->use < OPH_FOR_CONDITION
                                ? "use an attribute, a dimension of an input, or ? for a size "
                                  "that the caller's out_shape gives"
                                : "use an attribute or a dimension of an input");
}

/* index = "[" sum "]" */
static oph_status parse_index(struct parser *parser, const struct oph_schema_attr *attr,
                              uint8_t *out_node)
{
    if (!oph_scan_take(parser->scanner, "["))
        return oph_refuse(parser->scanner->err, "attribute \"%s\" is a %s, so it needs %s",
                          attr->name, oph_attr_type_name(attr->type),
                          attr->type == OPH_ATTR_INT_LIST_LIST ? "two indexes" : "an index");
    OPH_TRY(parse_sum(parser));
    *out_node = newest(parser);
    if (parser->nodes[*out_node].is_float)
        return oph_refuse(parser->scanner->err, "an index is an integer, not a float");
    return need_number(parser, *out_node) ?: oph_scan_expect(parser->scanner, "]");
}

/* element = ATTRIBUTE index [index] */
static oph_status parse_element(struct parser *parser, size_t index)
{
    const struct oph_schema_attr *attr = &parser->schema->attrs[index];
    struct oph_node node = {
        .kind = OPH_NODE_ELEMENT, .is_float = attr->type == OPH_ATTR_FLOAT_LIST, .index = index};
    OPH_TRY(parse_index(parser, attr, &node.left));
    if (attr->type == OPH_ATTR_INT_LIST_LIST)
        OPH_TRY(parse_index(parser, attr, &node.right));
    return add_node(parser, node);
}

static oph_status use_name(struct parser *parser, const char *name)
{
    const struct oph_symbol *symbol = oph_schema_find_symbol(parser->schema, name);
    if (symbol && symbol->bounded >= 0)
        parser->is_bounded = parser->uses_outputs = true;
    if (symbol)
        return add_node(parser,
                        (struct oph_node){.kind = OPH_NODE_DIMENSION, .index = symbol->slot});
    if (oph_streq(name, "true") || oph_streq(name, "false"))
        return add_node(parser, (struct oph_node){.integer = name[0] == 't'});
    int index = oph_schema_find_attr(parser->schema, name);
    if (index < 0 && parser->use == OPH_FOR_ITEM_EXTENT && oph_streq(name, "i"))
        return add_node(parser, (struct oph_node){.kind = OPH_NODE_ITEM_INDEX});
    if (index < 0)
        return unknown_name(parser, name);
    oph_attr_type type = parser->schema->attrs[index].type;
    if (type == OPH_ATTR_STR || type == OPH_ATTR_STR_LIST)
        return oph_refuse(parser->scanner->err, "attribute \"%s\" is a %s, not a number", name,
                          oph_attr_type_name(type));
    if (oph_attr_is_list(type))
        return parse_element(parser, (size_t)index);
    if (oph_scan_peek(parser->scanner) == '[')
        return oph_refuse(parser->scanner->err, "attribute \"%s\" is no list", name);
    return add_node(parser, (struct oph_node){.kind = type == OPH_ATTR_BOOL ? OPH_NODE_BOOL_ATTR
                                                                            : OPH_NODE_ATTR,
                                              .is_float = type == OPH_ATTR_FLOAT,
                                              .index = (size_t)index});
}

/* primary = NUMBER | NAME | element | call | "(" (sum | condition) ")" */
static oph_status parse_primary(struct parser *parser)
{
    struct oph_scanner *scanner = parser->scanner;
    char next = oph_scan_peek(scanner), name[OPH_MAX_NAME];
    if (oph_is_digit(next) || ((next == '.' || next == '-') && oph_is_digit(scanner->at[1])))
        return parse_number(parser);
    if (oph_scan_take(scanner, "(")) {
        OPH_TRY(parser->use == OPH_FOR_CONDITION ? parse_condition(parser) : parse_sum(parser));
        return oph_scan_expect(scanner, ")");
    }
    OPH_TRY(oph_scan_name(scanner, "a number or a name", name));
    if (!oph_scan_take(scanner, "("))
        return use_name(parser, name);
    OPH_TRY(parse_call(parser, name));
    return oph_scan_expect(scanner, ")");
}

/* unary = "-" unary | primary */
static oph_status parse_unary(struct parser *parser)
{
    struct oph_scanner *scanner = parser->scanner;
    if (++parser->depth > OPH_MAX_EXPRESSION_DEPTH)
        return oph_over_limit(scanner->err, "an expression can nest at most %d deep",
                              OPH_MAX_EXPRESSION_DEPTH);
    if (oph_scan_peek(scanner) == '-' && !oph_is_digit(scanner->at[1])) {
        scanner->at++;
        /* Unlike 0 - x, this gives a float zero the right sign. */
        OPH_TRY(add_node(parser, (struct oph_node){.integer = -1}));
        OPH_TRY(join(parser, OPH_NODE_MULTIPLY, parse_unary));
    } else {
        OPH_TRY(parse_primary(parser));
    }
    parser->depth--;
    return OPH_OK;
}

/* product = unary {("*" | "//" | "/" | "%") unary} */
static oph_status parse_product(struct parser *parser)
{
    OPH_TRY(parse_unary(parser));
    for (;;) {
        if (oph_scan_take(parser->scanner, "*"))
            OPH_TRY(join(parser, OPH_NODE_MULTIPLY, parse_unary));
        else if (oph_scan_take(parser->scanner, "//"))
            OPH_TRY(join(parser, OPH_NODE_FLOOR_DIV, parse_unary));
        else if (oph_scan_take(parser->scanner, "/"))
            OPH_TRY(join(parser, OPH_NODE_DIVIDE, parse_unary));
        else if (oph_scan_take(parser->scanner, "%"))
            OPH_TRY(join(parser, OPH_NODE_MODULO, parse_unary));
        else
            return OPH_OK;
    }
}

/* sum = product {("+" | "-") product} */
static oph_status parse_sum(struct parser *parser)
{
    OPH_TRY(parse_product(parser));
    for (;;) {
        if (oph_scan_take(parser->scanner, "+"))
            OPH_TRY(join(parser, OPH_NODE_ADD, parse_product));
        else if (oph_scan_take(parser->scanner, "-"))
            OPH_TRY(join(parser, OPH_NODE_SUBTRACT, parse_product));
        else
            return OPH_OK;
    }
}

static oph_status add_pair(struct parser *parser, enum oph_node_kind kind, uint8_t left,
                           uint8_t right)
{
    return add_node(parser, (struct oph_node){.kind = kind, .left = left, .right = right});
}

static oph_status negate(struct parser *parser)
{
    uint8_t operand = newest(parser);
    OPH_TRY(add_node(parser, (struct oph_node){.integer = 0}));
    return add_pair(parser, OPH_NODE_EQUAL, operand, newest(parser));
}

/* What stands on the left of a comparison: a str attribute, or else a node. */
struct subject {
    int str_attr;
    uint8_t node;
};

/* Compares the subject with what comes next, which then becomes the subject. */
static oph_status compare(struct parser *parser, enum oph_node_kind kind, struct subject *subject)
{
    struct oph_scanner *scanner = parser->scanner;
    if (subject->str_attr < 0) {
        uint8_t left = subject->node;
        OPH_TRY(parse_sum(parser));
        subject->node = newest(parser);
        return need_number(parser, left) ?: need_number(parser, subject->node)
                   ?: add_pair(parser, kind, left, subject->node);
    }
    char quote = oph_scan_peek(scanner);
    const char *text = scanner->at + 1,
               *end = quote == '"' || quote == '\'' ? strchr(text, quote) : NULL;
    if (!end || kind < OPH_NODE_EQUAL)
        return oph_refuse(scanner->err, "a str is compared with a text in quotes, by ==, != or in");
    scanner->at = end + 1;
    OPH_TRY(add_node(parser, (struct oph_node){.kind = OPH_NODE_STR_IS,
                                               .str = {(uint16_t)subject->str_attr,
                                                       (uint16_t)(text - parser->start),
                                                       (uint16_t)(end - text)}}));
    return kind == OPH_NODE_EQUAL ? OPH_OK : negate(parser);
}

/* choices = "(" value {"," value} ")", or the same in [ ] */
static oph_status parse_choices(struct parser *parser, const struct subject *subject)
{
    const char *closing = oph_scan_take(parser->scanner, "[") ? "]" : ")";
    if (*closing == ')')
        OPH_TRY(oph_scan_expect(parser->scanner, "("));
    for (bool is_first = true; is_first || oph_scan_take(parser->scanner, ","); is_first = false) {
        uint8_t before = newest(parser);
        struct subject copy = *subject;
        OPH_TRY(compare(parser, OPH_NODE_EQUAL, &copy));
        if (!is_first)
            OPH_TRY(add_pair(parser, OPH_NODE_OR, before, newest(parser)));
    }
    return oph_scan_expect(parser->scanner, closing);
}

static oph_status parse_subject(struct parser *parser, struct subject *out_subject)
{
    for (size_t i = 0; i < parser->schema->n_attrs; i++) {
        const struct oph_schema_attr *attr = &parser->schema->attrs[i];
        *out_subject = (struct subject){.str_attr = (int)i};
        if (attr->type == OPH_ATTR_STR && oph_scan_take(parser->scanner, attr->name))
            return OPH_OK;
    }
    OPH_TRY(parse_sum(parser));
    *out_subject = (struct subject){-1, newest(parser)};
    return OPH_OK;
}

/* comparison = subject ({SIGN value} | ["not"] "in" choices) */
static oph_status parse_comparison(struct parser *parser)
{
    static const char *const signs[] = {"<=", ">=", "<", ">", "==", "!="};
    struct subject subject;
    OPH_TRY(parse_subject(parser, &subject));
    if (oph_scan_take(parser->scanner, "in"))
        return parse_choices(parser, &subject);
    if (oph_scan_take(parser->scanner, "not"))
        return oph_scan_expect(parser->scanner, "in") ?: parse_choices(parser, &subject) ?: negate(parser);
    for (bool is_first = true;; is_first = false) {
        size_t sign = 0;
        while (sign < OPH_COUNT(signs) && !oph_scan_take(parser->scanner, signs[sign]))
            sign++;
        if (sign == OPH_COUNT(signs))
            return is_first && subject.str_attr >= 0
                       ? oph_scan_unexpected(parser->scanner, "==, != or in")
                       : OPH_OK;
        uint8_t before = newest(parser);
        OPH_TRY(compare(parser, (enum oph_node_kind)(OPH_NODE_LESS_OR_EQUAL + sign), &subject));
        if (!is_first)
            OPH_TRY(add_pair(parser, OPH_NODE_AND, before, newest(parser)));
    }
}

/* negation = {"not"} comparison */
static oph_status parse_negation(struct parser *parser)
{
    bool is_negated = false;
    while (oph_scan_take(parser->scanner, "not"))
        is_negated = !is_negated;
    OPH_TRY(parse_comparison(parser));
    return is_negated ? negate(parser) : OPH_OK;
}

/* conjunction = negation {"and" negation} */
static oph_status parse_conjunction(struct parser *parser)
{
    OPH_TRY(parse_negation(parser));
    while (oph_scan_take(parser->scanner, "and"))
        OPH_TRY(join(parser, OPH_NODE_AND, parse_negation));
    return OPH_OK;
}

/* condition = conjunction {"or" conjunction} */
static oph_status parse_condition(struct parser *parser)
{
    OPH_TRY(parse_conjunction(parser));
    while (oph_scan_take(parser->scanner, "or"))
        OPH_TRY(join(parser, OPH_NODE_OR, parse_conjunction));
    return OPH_OK;
}

oph_status oph_expression_parse(const struct oph_schema *schema, struct oph_scanner *scanner,
                                enum oph_expression_use use, struct oph_expression **out_expression)
{
    struct parser parser = {.scanner = scanner, .schema = schema, .use = use, .constant = true};
    oph_scan_peek(scanner);
    const char *start = parser.start = scanner->at;
    OPH_TRY(use == OPH_FOR_CONDITION ? parse_condition(&parser) : parse_sum(&parser));
    size_t length = oph_trimmed_length(start, (size_t)(scanner->at - start));
    if (parser.nodes[parser.n_nodes - 1].is_float && use != OPH_FOR_FLOAT_ARGUMENT)
        return oph_refuse(scanner->err, "\"%.*s\" is a float, expected an integer%s", (int)length,
                          start, memchr(start, '/', length) ? "; // divides integers" : "");

    size_t nodes_bytes = parser.n_nodes * sizeof parser.nodes[0];
    struct oph_expression *expression = calloc(1, sizeof *expression + nodes_bytes + length + 1);
    if (!expression)
        return oph_error_no_memory(scanner->err);
    expression->text = memcpy(mempcpy(expression->nodes, parser.nodes, nodes_bytes), start, length);
    expression->use = use;
    expression->constant = parser.constant;
    expression->uses_outputs = parser.uses_outputs;
    expression->is_bounded = parser.is_bounded;
    expression->n_nodes = parser.n_nodes;
    *out_expression = expression;
    return OPH_OK;
}

oph_status oph_schema_scan_expression(struct oph_schema *schema, struct oph_scanner *scanner,
                                      enum oph_expression_use use,
                                      struct oph_expression **out_expression)
{
    OPH_TRY(oph_expression_parse(schema, scanner, use, out_expression));
    const struct oph_expression *expression = *out_expression;
    for (size_t i = 0; i < expression->n_nodes; i++)
        if (expression->nodes[i].kind == OPH_NODE_DIMENSION_SUM)
            ((struct oph_symbol *)oph_schema_symbol_at(schema, expression->nodes[i].index))
                ->varies = true;
    return OPH_OK;
}

oph_status oph_schema_parse_expression(struct oph_schema *schema, const char *text,
                                       enum oph_expression_use use,
                                       struct oph_expression **out_expression, oph_error *err)
{
    if (strlen(text) > OPH_MAX_DECLARATION_BYTES)
        return oph_over_limit(err, "an expression can have at most %d bytes",
                              OPH_MAX_DECLARATION_BYTES);
    struct oph_scanner scanner = {text, err};
    OPH_AUTO_FREE struct oph_expression *expression = NULL;
    OPH_TRY(oph_schema_scan_expression(schema, &scanner, use, &expression));
    OPH_TRY(oph_scan_end(&scanner));
    *out_expression = oph_steal(&expression);
    return OPH_OK;
}
