/* Arithmetic on dimensions and attributes, for outputs, conditions and type lists. Private to
 * protocol/. */
#ifndef OPH_EXPRESSION_H
#define OPH_EXPRESSION_H

#include "protocol/infer.h"
#include "protocol/scanner.h"

#define OPH_MAX_EXPRESSION_DEPTH 32
#define OPH_MAX_EXPRESSION_NODES 128

enum oph_node_kind {
    OPH_NODE_LITERAL,
    OPH_NODE_DIMENSION,
    OPH_NODE_ATTR,
    OPH_NODE_BOOL_ATTR,
    OPH_NODE_SIZE,
    OPH_NODE_BYTES,
    OPH_NODE_RANK,
    OPH_NODE_ITEM_COUNT,
    OPH_NODE_ITEM_INDEX,
    OPH_NODE_DIMENSION_SUM,
    OPH_NODE_ATTR_LENGTH,
    OPH_NODE_ATTR_SUM,
    OPH_NODE_STR_IS,
    OPH_NODE_ELEMENT, /* attr[left], and in a list of lists attr[left][right] */
    /* From here on, two operands. */
    OPH_NODE_ADD,
    OPH_NODE_SUBTRACT,
    OPH_NODE_MULTIPLY,
    OPH_NODE_DIVIDE,
    OPH_NODE_MIN,
    OPH_NODE_MAX,
    /* From here on, integers only. */
    OPH_NODE_FLOOR_DIV,
    OPH_NODE_CEIL_DIV,
    OPH_NODE_MODULO,
    /* From here on, conditions. */
    OPH_NODE_LESS_OR_EQUAL,
    OPH_NODE_GREATER_OR_EQUAL,
    OPH_NODE_LESS,
    OPH_NODE_GREATER,
    OPH_NODE_EQUAL,
    OPH_NODE_UNEQUAL,
    OPH_NODE_AND,
    OPH_NODE_OR
};

struct oph_node {
    uint8_t kind;
    bool is_float;
    uint8_t left, right; /* indexes of earlier nodes */
    union {
        int64_t integer;
        double real;
        size_t index; /* of a slot, an attribute or a tensor */
        struct {
            uint16_t attr, start, length; /* in the expression's text */
        } str;
    };
};

enum oph_expression_use {
    OPH_FOR_EXTENT,
    OPH_FOR_ITEM_EXTENT, /* in a list output, where i is the item's index */
    OPH_FOR_CONDITION,
    OPH_FOR_INT_ARGUMENT, /* here an absent input has size 0, to go with its NULL */
    OPH_FOR_FLOAT_ARGUMENT
};

/* One block of memory. */
struct oph_expression {
    const char *text;
    enum oph_expression_use use;
    bool constant; /* needs no match */
    bool uses_outputs;
    bool is_bounded; /* it depends on a dimension that the op sets */
    size_t n_nodes;
    struct oph_node nodes[];
};

static inline const struct oph_node *oph_expression_root(const struct oph_expression *expression)
{
    return &expression->nodes[expression->n_nodes - 1];
}

/* Reads as much as belongs to the expression. The caller frees it. */
OPH_MUST_CHECK oph_status oph_expression_parse(const struct oph_schema *schema,
                                               struct oph_scanner *scanner,
                                               enum oph_expression_use use,
                                               struct oph_expression **out_expression);

/* The same for a part of the schema itself, where sum(N) lets a list's items differ in N. */
OPH_MUST_CHECK oph_status oph_schema_scan_expression(struct oph_schema *schema,
                                                     struct oph_scanner *scanner,
                                                     enum oph_expression_use use,
                                                     struct oph_expression **out_expression);
/* And for a whole text. */
OPH_MUST_CHECK oph_status oph_schema_parse_expression(struct oph_schema *schema, const char *text,
                                                      enum oph_expression_use use,
                                                      struct oph_expression **out_expression,
                                                      oph_error *err);

/* A value that rests on an unknown extent clears *out_known, or is an error if that is NULL. */
OPH_MUST_CHECK oph_status oph_expression_int(const struct oph_expression *expression,
                                             const struct oph_match *match, int64_t *out_value,
                                             bool *out_known, oph_error *err);
OPH_MUST_CHECK oph_status oph_expression_float(const struct oph_expression *expression,
                                               const struct oph_match *match, double *out_value,
                                               oph_error *err);

/* The values that a condition's names have, as in "N = 3, k = 5". */
void oph_expression_describe(const struct oph_expression *expression, const struct oph_match *match,
                             char *out_text, size_t size);

#endif
