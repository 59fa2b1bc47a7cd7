/* Evaluates an expression, with Python's rounding and no silent overflow. */
#include "protocol/expression.h"

#include "protocol/match.h"
#include "protocol/value.h"

#include <math.h>

enum outcome {
    KNOWN,
    UNKNOWN,
    OVERFLOWS,
    DIVIDES_BY_ZERO,
    OUT_OF_RANGE,
    LACKS_EXTENT /* its input is absent, or its items differ */
};

struct evaluation {
    const struct oph_expression *expression;
    const struct oph_match *match;
    const struct oph_node *culprit; /* with the last two outcomes */
};

static enum outcome divide(enum oph_node_kind kind, int64_t a, int64_t b, int64_t *out_value)
{
    if (b == 0)
        return DIVIDES_BY_ZERO;
    if (b == -1) /* INT64_MIN / -1 would trap. */
        return __builtin_sub_overflow(0, kind == OPH_NODE_MODULO ? 0 : a, out_value) ? OVERFLOWS
                                                                                     : KNOWN;
    int64_t quotient = a / b, remainder = a % b;
    bool rounded_up = remainder && (remainder < 0) != (b < 0);
    if (kind == OPH_NODE_MODULO)
        *out_value = rounded_up ? remainder + b : remainder;
    else if (kind == OPH_NODE_FLOOR_DIV)
        *out_value = quotient - rounded_up;
    else
        *out_value = quotient + (remainder && !rounded_up);
    return KNOWN;
}

static enum outcome combine_ints(enum oph_node_kind kind, int64_t a, int64_t b, int64_t *out_value)
{
    switch (kind) {
    case OPH_NODE_ADD:
        return __builtin_add_overflow(a, b, out_value) ? OVERFLOWS : KNOWN;
    case OPH_NODE_SUBTRACT:
        return __builtin_sub_overflow(a, b, out_value) ? OVERFLOWS : KNOWN;
    case OPH_NODE_MULTIPLY:
        return __builtin_mul_overflow(a, b, out_value) ? OVERFLOWS : KNOWN;
    case OPH_NODE_MIN:
    case OPH_NODE_MAX:
        *out_value = (a < b) == (kind == OPH_NODE_MIN) ? a : b;
        return KNOWN;
    default:
        return divide(kind, a, b, out_value);
    }
}

static double combine_floats(enum oph_node_kind kind, double a, double b)
{
    switch (kind) {
    case OPH_NODE_ADD:
        return a + b;
    case OPH_NODE_SUBTRACT:
        return a - b;
    case OPH_NODE_MULTIPLY:
        return a * b;
    case OPH_NODE_DIVIDE:
        return a / b;
    default:
        return isnan(a) || (kind == OPH_NODE_MIN ? a < b : a > b) ? a : b;
    }
}

/* May be one of the marks. */
static int64_t measure_tensor(const struct evaluation *evaluation, const struct oph_node *node)
{
    const struct oph_match *match = evaluation->match;
    size_t output = node->index - match->schema->n_inputs;
    if (node->index >= match->schema->n_inputs)
        return (node->kind == OPH_NODE_SIZE ? match->output_sizes : match->output_counts)[output];
    const oph_tensor *input = oph_match_input(match, node->index);
    if (node->kind == OPH_NODE_ITEM_COUNT)
        return input ? (int64_t)oph_tensor_item_count(input) : 0;
    if (!input)
        return evaluation->expression->use <= OPH_FOR_CONDITION ? OPH_ABSENT : 0;
    return node->kind == OPH_NODE_RANK ? input->ndim
                                       : oph_match_measure(input, node->kind == OPH_NODE_BYTES);
}

/* For a dimension or a size, where a negative value is a mark. */
static enum outcome judge_extent(struct evaluation *evaluation, const struct oph_node *node,
                                 int64_t value)
{
    if (OPH_LIKELY(value >= 0))
        return KNOWN;
    evaluation->culprit = node;
    /* What a condition asks of an absent input does not count. */
    if (value == OPH_UNKNOWN ||
        (value == OPH_ABSENT && evaluation->expression->use == OPH_FOR_CONDITION))
        return UNKNOWN;
    return value == OPH_TOO_LARGE ? OVERFLOWS : LACKS_EXTENT;
}

static enum outcome evaluate_float(struct evaluation *evaluation, const struct oph_node *node,
                                   double *out_value);
static enum outcome evaluate_rare(struct evaluation *evaluation, const struct oph_node *node,
                                  int64_t *out_value);
static enum outcome evaluate_operator(struct evaluation *evaluation, const struct oph_node *node,
                                      int64_t *out_value);

static inline enum outcome evaluate_int(struct evaluation *evaluation, const struct oph_node *node,
                                        int64_t *out_value)
{
    switch (node->kind) {
    case OPH_NODE_LITERAL:
        *out_value = node->integer;
        return KNOWN;
    case OPH_NODE_DIMENSION:
        *out_value = evaluation->match->slots[node->index];
        return judge_extent(evaluation, node, *out_value);
    case OPH_NODE_ATTR:
        *out_value = evaluation->match->attr_values[node->index].i;
        return KNOWN;
    case OPH_NODE_BOOL_ATTR:
        *out_value = evaluation->match->attr_values[node->index].b;
        return KNOWN;
    case OPH_NODE_SIZE ... OPH_NODE_ITEM_COUNT:
        *out_value = measure_tensor(evaluation, node);
        return judge_extent(evaluation, node, *out_value);
    case OPH_NODE_ADD ... OPH_NODE_MODULO:
        return evaluate_operator(evaluation, node, out_value);
    default:
        return evaluate_rare(evaluation, node, out_value);
    }
}

/* As in Python, an index below 0 counts from the end. */
static enum outcome evaluate_element(struct evaluation *evaluation, const struct oph_node *node,
                                     oph_value *out_value)
{
    oph_attr_type type = evaluation->match->schema->attrs[node->index].type;
    *out_value = evaluation->match->attr_values[node->index];
    for (uint8_t operand = node->left; oph_attr_is_list(type); operand = node->right) {
        int64_t index = 0, count = out_value->ints.count;
        enum outcome outcome =
            evaluate_int(evaluation, &evaluation->expression->nodes[operand], &index);
        if (outcome != KNOWN)
            return outcome;
        evaluation->culprit = node;
        if (index < -count || index >= count)
            return OUT_OF_RANGE;
        *out_value = oph_value_element(type, out_value, index < 0 ? index + count : index);
        type = oph_attr_element_type(type);
    }
    if (type == OPH_ATTR_BOOL)
        *out_value = (oph_value){.i = out_value->b};
    return KNOWN;
}

/* Wide enough for every integer and every double. */
static enum outcome evaluate_number(struct evaluation *evaluation, uint8_t index,
                                    long double *out_value)
{
    const struct oph_node *node = &evaluation->expression->nodes[index];
    double real = 0;
    int64_t integer = 0;
    enum outcome outcome = node->is_float ? evaluate_float(evaluation, node, &real)
                                          : evaluate_int(evaluation, node, &integer);
    *out_value = node->is_float ? (long double)real : (long double)integer;
    return outcome;
}

static enum outcome evaluate_condition(struct evaluation *evaluation, const struct oph_node *node,
                                       int64_t *out_value)
{
    long double a, b;
    bool is_logic = node->kind >= OPH_NODE_AND, decides = node->kind == OPH_NODE_OR;
    *out_value = decides;
    enum outcome left = evaluate_number(evaluation, node->left, &a);
    if (left > UNKNOWN || (is_logic && left == KNOWN && (a != 0) == decides))
        return left;
    enum outcome right = evaluate_number(evaluation, node->right, &b);
    if (is_logic && right == KNOWN && (b != 0) == decides)
        return KNOWN;
    const bool results[] = {a <= b, a >= b, a<b, a> b, a == b, a != b, true, false};
    *out_value = results[node->kind - OPH_NODE_LESS_OR_EQUAL];
    return left == KNOWN ? right : UNKNOWN;
}

static enum outcome add_up(const oph_int_list *list, int64_t *out_value)
{
    *out_value = 0;
    for (int64_t i = 0; i < list->count; i++)
        if (__builtin_add_overflow(*out_value, list->data[i], out_value))
            return OVERFLOWS;
    return KNOWN;
}

static enum outcome evaluate_rare(struct evaluation *evaluation, const struct oph_node *node,
                                  int64_t *out_value)
{
    const struct oph_match *match = evaluation->match;
    switch (node->kind) {
    case OPH_NODE_ITEM_INDEX:
        *out_value = match->item;
        return match->item < 0 ? UNKNOWN : KNOWN;
    case OPH_NODE_DIMENSION_SUM:
        *out_value = match->slots[node->index + 1];
        return judge_extent(evaluation, node, *out_value);
    case OPH_NODE_ATTR_LENGTH:
        *out_value = match->attr_values[node->index].ints.count;
        return KNOWN;
    case OPH_NODE_ATTR_SUM:
        return add_up(&match->attr_values[node->index].ints, out_value);
    case OPH_NODE_STR_IS: {
        const char *text = match->attr_values[node->str.attr].s;
        *out_value =
            strlen(text) == node->str.length &&
            memcmp(text, evaluation->expression->text + node->str.start, node->str.length) == 0;
        return KNOWN;
    }
    case OPH_NODE_ELEMENT: {
        oph_value element;
        enum outcome outcome = evaluate_element(evaluation, node, &element);
        *out_value = element.i;
        return outcome;
    }
    default:
        return evaluate_condition(evaluation, node, out_value);
    }
}

static enum outcome evaluate_operator(struct evaluation *evaluation, const struct oph_node *node,
                                      int64_t *out_value)
{
    const struct oph_node *nodes = evaluation->expression->nodes;
    int64_t a = 0, b = 0;
    enum outcome left = evaluate_int(evaluation, &nodes[node->left], &a);
    if (left > UNKNOWN)
        return left;
    enum outcome right = evaluate_int(evaluation, &nodes[node->right], &b);
    if (left != KNOWN || right != KNOWN)
        return OPH_MAX(left, right);
    return combine_ints(node->kind, a, b, out_value);
}

static enum outcome evaluate_float(struct evaluation *evaluation, const struct oph_node *node,
                                   double *out_value)
{
    if (!node->is_float) {
        int64_t value = 0;
        enum outcome outcome = evaluate_int(evaluation, node, &value);
        *out_value = (double)value;
        return outcome;
    }
    if (node->kind == OPH_NODE_ELEMENT) {
        oph_value element;
        enum outcome outcome = evaluate_element(evaluation, node, &element);
        *out_value = element.f;
        return outcome;
    }
    if (node->kind < OPH_NODE_ADD) {
        *out_value = node->kind == OPH_NODE_LITERAL ? node->real
                                                    : evaluation->match->attr_values[node->index].f;
        return KNOWN;
    }
    double a = 0, b = 0;
    enum outcome outcome =
        evaluate_float(evaluation, &evaluation->expression->nodes[node->left], &a);
    if (outcome == KNOWN)
        outcome = evaluate_float(evaluation, &evaluation->expression->nodes[node->right], &b);
    if (outcome != KNOWN)
        return outcome;
    if (node->kind == OPH_NODE_DIVIDE && b == 0)
        return DIVIDES_BY_ZERO;
    *out_value = combine_floats(node->kind, a, b);
    return isinf(*out_value) && isfinite(a) && isfinite(b) ? OVERFLOWS : KNOWN;
}

static OPH_COLD oph_status explain(const struct evaluation *evaluation, enum outcome outcome,
                                   oph_error *err)
{
    const char *text = evaluation->expression->text;
    if (outcome == UNKNOWN)
        return oph_refuse(err, "%s is not known", text);
    if (outcome == OVERFLOWS)
        return oph_refuse(err, "%s overflows 64 bits", text);
    if (outcome == DIVIDES_BY_ZERO)
        return oph_refuse(err, "%s divides by zero", text);
    if (outcome == OUT_OF_RANGE)
        return oph_refuse(err, "attribute \"%s\" has too few values for %s",
                          evaluation->match->schema->attrs[evaluation->culprit->index].name, text);
    if (evaluation->culprit->kind == OPH_NODE_DIMENSION)
        return oph_match_absent(evaluation->match, evaluation->culprit->index, err);
    return oph_refuse(err, "%s needs input \"%s\", which is absent", text,
                      evaluation->match->schema->tensors[evaluation->culprit->index].name);
}

oph_status oph_expression_int(const struct oph_expression *expression,
                              const struct oph_match *match, int64_t *out_value, bool *out_known,
                              oph_error *err)
{
    struct evaluation evaluation = {expression, match, expression->nodes};
    enum outcome outcome = evaluate_int(&evaluation, oph_expression_root(expression), out_value);
    if (out_known)
        *out_known = outcome == KNOWN;
    if (outcome == KNOWN || (outcome == UNKNOWN && out_known))
        return OPH_OK;
    return explain(&evaluation, outcome, err);
}

oph_status oph_expression_float(const struct oph_expression *expression,
                                const struct oph_match *match, double *out_value, oph_error *err)
{
    struct evaluation evaluation = {expression, match, expression->nodes};
    enum outcome outcome = evaluate_float(&evaluation, oph_expression_root(expression), out_value);
    return outcome == KNOWN ? OPH_OK : explain(&evaluation, outcome, err);
}

static void describe_node(FILE *file, const struct oph_expression *expression,
                          const struct oph_match *match, const struct oph_node *node)
{
    const struct oph_schema *schema = match->schema;
    static const char *const functions[] = {"size", "nbytes", "rank", "len"};
    const char *separator = ftell(file) ? ", " : "";
    int64_t value = 0;
    if (node->kind == OPH_NODE_ATTR || node->kind == OPH_NODE_BOOL_ATTR ||
        node->kind >= OPH_NODE_ATTR_LENGTH) {
        size_t index = node->kind == OPH_NODE_STR_IS ? node->str.attr : node->index;
        fprintf(file, "%s%s = ", separator, schema->attrs[index].name);
        oph_value_print(file, schema->attrs[index].type, &match->attr_values[index]);
    } else if (evaluate_int(&(struct evaluation){expression, match, node}, node, &value) != KNOWN) {
        return;
    } else if (node->kind == OPH_NODE_DIMENSION || node->kind == OPH_NODE_DIMENSION_SUM) {
        fprintf(file, node->kind == OPH_NODE_DIMENSION ? "%s%s = %lld" : "%ssum(%s) = %lld",
                separator, oph_schema_symbol_at(schema, node->index)->name, (long long)value);
    } else if (node->kind >= OPH_NODE_SIZE && node->kind <= OPH_NODE_ITEM_COUNT) {
        fprintf(file, "%s%s(%s) = %lld", separator, functions[node->kind - OPH_NODE_SIZE],
                schema->tensors[node->index].name, (long long)value);
    }
}

/* The same for two nodes that describe_node would write alike, and 0 for one that names nothing. */
static size_t subject_of(const struct oph_node *node)
{
    if (node->kind == OPH_NODE_LITERAL || node->kind >= OPH_NODE_ADD)
        return 0;
    size_t index = node->kind == OPH_NODE_STR_IS ? node->str.attr : node->index;
    return index << 8 | (node->kind >= OPH_NODE_ATTR_LENGTH ? OPH_NODE_ATTR : node->kind);
}

void oph_expression_describe(const struct oph_expression *expression, const struct oph_match *match,
                             char *out_text, size_t size)
{
    memset(out_text, 0, size);
    FILE *file = fmemopen(out_text, size - 1, "w");
    for (size_t i = 0; file && i < expression->n_nodes; i++) {
        size_t subject = subject_of(&expression->nodes[i]), first = 0;
        while (subject_of(&expression->nodes[first]) != subject)
            first++;
        if (subject && first == i)
            describe_node(file, expression, match, &expression->nodes[i]);
    }
    if (file)
        fclose(file);
}
