/* Lowers expressions. What must come first, such as a check, is appended to the current block. */
#include "lowering.h"

#include <math.h>

/* A deeper one is split, for the sake of the passes and of the compilers after them. */
#define MAX_DEPTH 24

/* A part that is evaluated only sometimes. */
struct arm {
    struct oph_block block;
    struct oph_block *outer;
    struct oph_term value;
};

static void begin_arm(struct oph_lowering *lowering, struct arm *arm)
{
    *arm = (struct arm){{NULL, &arm->block.first}, .outer = lowering->block};
    lowering->block = &arm->block;
    lowering->n_blocks++;
}

static void end_arm(struct oph_lowering *lowering, struct arm *arm, struct oph_term value)
{
    arm->value = oph_need_scalar(lowering, value);
    lowering->block = arm->outer;
    lowering->n_blocks--;
}

static struct oph_var *new_result(struct oph_lowering *lowering, enum oph_type type)
{
    struct oph_var *var = oph_var_new("choice", type, true, INFINITY);
    oph_lower_emit(lowering, OPH_STMT(LET, .var = var, .value = oph_constant(type, 0)));
    return var;
}

static struct oph_term choose(struct oph_lowering *lowering, const struct oph_expr *condition,
                              struct arm *yes, struct arm *no)
{
    struct oph_term result = oph_term_join(yes->value, no->value);
    enum oph_type type = result.expr->type;
    struct oph_block *outer = lowering->block;
    lowering->block = &yes->block;
    const struct oph_expr *first = oph_term_convert(lowering, yes->value, type);
    lowering->block = &no->block;
    const struct oph_expr *second = oph_term_convert(lowering, no->value, type);
    lowering->block = outer;
    if (!yes->block.first && !no->block.first) {
        result.expr = oph_ternary(OPH_X_SELECT, condition, first, second);
        return result;
    }
    struct oph_var *var = new_result(lowering, type);
    oph_block_add(&yes->block, OPH_STMT(SET, .var = var, .value = first));
    oph_block_add(&no->block, OPH_STMT(SET, .var = var, .value = second));
    oph_lower_emit(lowering, OPH_STMT(IF, .value = condition, .body = yes->block.first,
                                      .otherwise = no->block.first));
    result.expr = var->expr;
    return result;
}

/* `left` stays in the result, so that code under it can still count on what it says. */
static struct oph_term combine_truths(struct oph_lowering *lowering, bool is_and,
                                      struct oph_term left, struct arm *right)
{
    struct oph_term result = oph_term_join(left, right->value);
    const struct oph_expr *second = right->value.expr;
    if (right->block.first) {
        struct oph_var *var = new_result(lowering, OPH_T_BOOL);
        oph_block_add(&right->block, OPH_STMT(SET, .var = var, .value = second));
        oph_lower_emit(lowering,
                       OPH_STMT(IF, .value = is_and ? left.expr : oph_unary(OPH_X_NOT, left.expr),
                                .body = right->block.first));
        second = var->expr;
    }
    result.expr = oph_binary(is_and ? OPH_X_AND : OPH_X_OR, left.expr, second);
    return result;
}

static struct oph_term lower(struct oph_lowering *lowering, const struct oph_syntax *node,
                             bool as_truth);

static struct oph_term lower_logic(struct oph_lowering *lowering, const struct oph_syntax *node,
                                   bool as_truth)
{
    bool is_and = oph_token_is(node->token, "and");
    struct oph_term left = oph_need_scalar(lowering, lower(lowering, node->children[0], as_truth));
    struct arm right, same;
    begin_arm(lowering, &right);
    end_arm(lowering, &right, lower(lowering, node->children[1], as_truth));
    if (left.expr->type == OPH_T_BOOL && right.value.expr->type == OPH_T_BOOL)
        return combine_truths(lowering, is_and, left, &right);
    left = oph_term_share(lowering, left);
    begin_arm(lowering, &same);
    end_arm(lowering, &same, left);
    return choose(lowering, oph_term_truth(lowering, left).expr, is_and ? &right : &same,
                  is_and ? &same : &right);
}

static struct oph_term lower_conditional(struct oph_lowering *lowering,
                                         const struct oph_syntax *node)
{
    const struct oph_expr *condition = oph_lower_condition(lowering, node->children[0]).expr;
    struct arm arms[2];
    for (int i = 0; i < 2; i++) {
        begin_arm(lowering, &arms[i]);
        end_arm(lowering, &arms[i], oph_lower_expression(lowering, node->children[1 + i]));
    }
    return choose(lowering, condition, &arms[0], &arms[1]);
}

/* `rest` has the right operand, and then the chain's next link or NULL. */
static struct oph_term lower_chain(struct oph_lowering *lowering, const struct oph_token *token,
                                   struct oph_term left, const struct oph_syntax *const *rest)
{
    struct oph_term right = oph_lower_expression(lowering, rest[0]);
    if (!rest[1])
        return oph_lower_operator(lowering, token, left, right);
    right = oph_term_share(lowering, right);
    struct oph_term first = oph_lower_operator(lowering, token, left, right);
    struct arm later;
    begin_arm(lowering, &later);
    end_arm(lowering, &later, lower_chain(lowering, rest[1]->token, right, rest[1]->children));
    struct oph_term result = combine_truths(lowering, true, first, &later);
    return result.expr->depth > MAX_DEPTH ? oph_term_share(lowering, result) : result;
}

static struct oph_term lower_unary(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    bool is_not = oph_token_is(node->token, "not");
    struct oph_term operand = oph_need_scalar(lowering, lower(lowering, node->children[0], is_not));
    if (is_not)
        return oph_term_of(node->start, oph_unary(OPH_X_NOT, operand.expr), true);
    if (oph_token_is(node->token, "+"))
        return operand;
    return oph_lower_unary(lowering, node->start,
                           oph_token_is(node->token, "-") ? OPH_X_NEGATE : OPH_X_NOT, operand);
}

static struct oph_term lower_tuple(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    struct oph_term *items = oph_pool_alloc(node->count * sizeof *items);
    for (size_t i = 0; i < node->count; i++) {
        items[i] = oph_lower_expression(lowering, node->children[i]);
        if (items[i].kind == OPH_TERM_TUPLE)
            items[i] = oph_lower_fail(lowering, items[i].spot,
                                      "a tuple cannot hold another; list its items, as in g[0]");
    }
    return (struct oph_term){OPH_TERM_TUPLE, .items = items, .count = (int)node->count};
}

static struct oph_term lower_node(struct oph_lowering *lowering, const struct oph_syntax *node,
                                  bool as_truth)
{
    struct oph_term left;
    switch (node->kind) {
    case OPH_SYNTAX_NUMBER:
        return oph_lower_number(lowering, node->token);
    case OPH_SYNTAX_STRING:
        return (struct oph_term){OPH_TERM_STRING, .string = oph_string_value(node->token)};
    case OPH_SYNTAX_NAME:
        return oph_name_read(lowering, node->token);
    case OPH_SYNTAX_TUPLE:
        return lower_tuple(lowering, node);
    case OPH_SYNTAX_ATTRIBUTE:
        return oph_lower_attribute(lowering, node);
    case OPH_SYNTAX_SUBSCRIPT:
        return oph_lower_subscript(lowering, node);
    case OPH_SYNTAX_CALL:
        return oph_lower_call(lowering, node, false);
    case OPH_SYNTAX_UNARY:
        return lower_unary(lowering, node);
    case OPH_SYNTAX_BINARY:
    case OPH_SYNTAX_COMPARISON:
        left = oph_lower_expression(lowering, node->children[0]);
        return lower_chain(lowering, node->token, left, node->children + 1);
    case OPH_SYNTAX_LOGIC:
        return lower_logic(lowering, node, as_truth);
    case OPH_SYNTAX_CONDITIONAL:
        return lower_conditional(lowering, node);
    default:
        return oph_lower_fail(lowering, node->start, "this takes no argument by keyword");
    }
}

static struct oph_term lower(struct oph_lowering *lowering, const struct oph_syntax *node,
                             bool as_truth)
{
    if (!oph_lower_spend(lowering, node->start, 1))
        return oph_term_of(node->start, NULL, true);
    lowering->depth++;
    struct oph_term term = lower_node(lowering, node, as_truth);
    lowering->depth--;
    term.spot = node->start;
    term = as_truth ? oph_term_truth(lowering, term) : term;
    return term.kind == OPH_TERM_SCALAR && term.expr->depth > MAX_DEPTH
               ? oph_term_share(lowering, term)
               : term;
}

struct oph_term oph_lower_expression(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    return lower(lowering, node, false);
}

struct oph_term oph_lower_condition(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    return lower(lowering, node, true);
}
