/* Differentiates a map's code. Each element depends on one element of an operand, so carrying a
 * tangent forwards gives the gradient, through branches and loops too. */
#include "nodes.h"
#include "passes/passes.h"

#include <math.h>

/* While this runs, a variable's `replacement` is its tangent. NULL is zero. */
struct dual {
    const struct oph_expr *value, *tangent;
};

typedef const struct oph_expr *expr_t;

static expr_t plus(expr_t a, expr_t b)
{
    return a && b ? oph_binary(OPH_X_ADD, a, b) : a ?: b;
}

static expr_t minus(expr_t a, expr_t b)
{
    return !b ? a : a ? oph_binary(OPH_X_SUBTRACT, a, b) : oph_unary(OPH_X_NEGATE, b);
}

static expr_t times(expr_t a, expr_t b)
{
    return a && b ? oph_binary(OPH_X_MULTIPLY, a, b) : NULL;
}

static expr_t over(expr_t a, expr_t b)
{
    return a ? oph_binary(OPH_X_DIVIDE, a, b) : NULL;
}

static expr_t choice(expr_t condition, expr_t a, expr_t b)
{
    expr_t zero = a || b ? oph_real((a ?: b)->type, 0) : NULL;
    return zero ? oph_ternary(OPH_X_SELECT, condition, a ?: zero, b ?: zero) : NULL;
}

/* As PyTorch has it where the base or the exponent is 0. */
static expr_t tangent_of_power(expr_t y, struct dual a, struct dual b)
{
    expr_t zero = oph_real(y->type, 0);
    expr_t lower = oph_binary(OPH_X_POWER, a.value, minus(b.value, oph_real(y->type, 1)));
    expr_t is_flat = oph_binary(OPH_X_AND, oph_binary(OPH_X_EQUAL, a.value, zero),
                                oph_binary(OPH_X_AT_MOST, zero, b.value));
    return plus(choice(oph_binary(OPH_X_EQUAL, b.value, zero), NULL,
                       times(a.tangent, times(b.value, lower))),
                choice(is_flat, NULL, times(b.tangent, times(y, oph_unary(OPH_X_LOG, a.value)))));
}

/* `y` is the operation's value. */
static expr_t tangent_of(enum oph_operator op, expr_t y, const struct dual *operands)
{
    expr_t a = operands[0].value, da = operands[0].tangent, b = operands[1].value,
           db = operands[1].tangent;
    expr_t zero = oph_real(y->type, 0), one = oph_real(y->type, 1);
    switch (op) {
    case OPH_X_CAST:
        return oph_cast(y->type, da);
    case OPH_X_SELECT:
        return choice(a, db, operands[2].tangent);
    case OPH_X_NEGATE:
        return minus(NULL, da);
    case OPH_X_ADD:
        return plus(da, db);
    case OPH_X_SUBTRACT:
        return minus(da, db);
    case OPH_X_MULTIPLY:
        return plus(times(da, b), times(db, a));
    case OPH_X_DIVIDE:
        return over(minus(da, times(db, y)), b);
    case OPH_X_MIN:
        return choice(oph_binary(OPH_X_LESS, b, a), db, da);
    case OPH_X_MAX:
        return choice(oph_binary(OPH_X_LESS, a, b), db, da);
    case OPH_X_ABS:
        return choice(oph_binary(OPH_X_LESS, a, zero), minus(NULL, da),
                      choice(oph_binary(OPH_X_LESS, zero, a), da, NULL));
    case OPH_X_MODULO:
        return minus(da, times(db, oph_binary(OPH_X_FLOOR_DIV, a, b)));
    case OPH_X_SQRT:
        return over(da, plus(y, y));
    case OPH_X_POWER:
        return tangent_of_power(y, operands[0], operands[1]);
    case OPH_X_EXP:
        return times(da, y);
    case OPH_X_EXPM1:
        return times(da, oph_unary(OPH_X_EXP, a));
    case OPH_X_LOG:
        return over(da, a);
    case OPH_X_TANH:
        return times(da, minus(one, times(y, y)));
    case OPH_X_SIGMOID:
        return times(da, times(y, minus(one, y)));
    case OPH_X_ERF:
        return times(da, times(oph_real(y->type, M_2_SQRTPI),
                               oph_unary(OPH_X_EXP, minus(NULL, times(a, a)))));
    case OPH_X_SIN:
        return times(da, oph_unary(OPH_X_COS, a));
    case OPH_X_COS:
        return minus(NULL, times(da, oph_unary(OPH_X_SIN, a)));
    case OPH_X_TAN:
        return times(da, plus(one, times(y, y)));
    case OPH_X_ATAN:
        return over(da, plus(one, times(a, a)));
    case OPH_X_ATAN2:
        return over(minus(times(da, b), times(db, a)), plus(times(a, a), times(b, b)));
    default: /* those that round */
        return NULL;
    }
}

static bool is_active(expr_t expr)
{
    if (expr->op == OPH_X_VARIABLE)
        return expr->var->replacement;
    for (int i = 0; oph_type_is_float(expr->type) && expr->op != OPH_X_LOAD && i < expr->n_operands;
         i++)
        if (is_active(expr->operands[i]))
            return true;
    return false;
}

/* Each step gets a name, or a rule that uses an operand twice would double the code each time. */
static struct dual dual_of(struct oph_block *block, expr_t expr)
{
    if (expr->op == OPH_X_VARIABLE || !is_active(expr))
        return (struct dual){expr, expr->op == OPH_X_VARIABLE ? expr->var->replacement : NULL};
    struct dual operands[3] = {0};
    expr_t values[3] = {0};
    bool has_tangent = false;
    for (int i = 0; i < expr->n_operands; i++) {
        operands[i] = dual_of(block, expr->operands[i]);
        values[i] = operands[i].value;
        has_tangent |= operands[i].tangent != NULL;
    }
    expr_t value = oph_block_let(block, "part", oph_expr_like(expr, values));
    expr_t tangent = has_tangent ? tangent_of(expr->op, value, operands) : NULL;
    return (struct dual){value, tangent ? oph_block_let(block, "tangent", tangent) : NULL};
}

static void activate(void *has_changed, struct oph_stmt *stmt)
{
    struct oph_var *var = stmt->var;
    if (stmt->kind > OPH_S_SET || var->replacement || !is_active(stmt->value))
        return;
    var->replacement =
        oph_var_new(oph_pool_format("d_%s", var->name), var->type, var->is_mutable, INFINITY)->expr;
    *(bool *)has_changed = true;
}

static struct oph_stmt *with_tangents(const struct oph_stmt *list)
{
    OPH_BLOCK(block);
    OPH_EACH (stmt, list) {
        struct oph_stmt *twin = oph_stmt_new(*stmt);
        twin->next = NULL;
        if (stmt->kind <= OPH_S_SET && stmt->var->replacement) {
            struct dual dual = dual_of(&block, stmt->value);
            twin->value = dual.value;
            oph_block_add(&block, oph_stmt_new((struct oph_stmt){
                                      .kind = stmt->kind,
                                      .var = stmt->var->replacement->var,
                                      .value = dual.tangent ?: oph_real(stmt->var->type, 0)}));
        }
        twin->body = with_tangents(stmt->body);
        twin->otherwise = with_tangents(stmt->otherwise);
        oph_block_add(&block, twin);
    }
    return block.first;
}

static void count(void *n_statements, __attribute__((unused)) struct oph_stmt *stmt)
{
    ++*(size_t *)n_statements;
}

/* Appends the code, and gives the result's tangent. */
static expr_t derive(struct oph_graph *graph, const struct oph_formula *formula, expr_t result,
                     struct oph_block *block)
{
    struct oph_stmt *all = OPH_STMT(IF, .body = formula->body);
    size_t n_statements = 0;
    oph_stmt_visit(all, count, &n_statements);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        oph_stmt_visit(all, activate, &has_changed);
        oph_graph_spend(graph, n_statements);
    }
    oph_block_add(block, with_tangents(formula->body));
    expr_t tangent = dual_of(block, result).tangent;
    oph_stmt_forget_replacements(all);
    return tangent;
}

/* Gives all that the result needs inside one statement, whose value is the result. */
static struct oph_stmt *pruned(struct oph_block *block, expr_t result)
{
    oph_block_add(block, OPH_STMT(CHECK, .value = result));
    struct oph_program program = {.body = block->first};
    oph_pass_tidy(&program);
    struct oph_stmt **last = &program.body;
    while ((*last)->next)
        last = &(*last)->next;
    *last = NULL;
    return OPH_STMT(IF, .value = result, .body = program.body);
}

struct oph_graph_value *oph_map_gradient(struct oph_graph *graph,
                                         const struct oph_graph_value *value, size_t operand,
                                         struct oph_graph_value *upstream)
{
    const struct oph_node *node = value->node;
    const struct oph_formula *old = node->formula;
    struct oph_var *given = *oph_formula_over(&upstream, 1)->elements, *by = old->elements[operand];
    /* As the seed, it leaves a branch that was not taken at exactly zero. */
    bool is_seed = by->type == given->type;
    by->replacement = is_seed ? given->expr : oph_real(by->type, 1);
    OPH_BLOCK(block);
    expr_t result = derive(graph, old, old->results[value - node->values], &block);
    by->replacement = NULL;
    if (!result)
        return NULL;
    if (result == given->expr)
        return upstream;
    struct oph_stmt *code =
        pruned(&block, oph_cast(by->type, is_seed ? result : times(given->expr, result)));

    struct oph_formula *formula = oph_formula_new(node->n_operands + 1, 1);
    struct oph_graph_value *operands[OPH_MAX_TENSORS + 1] = {upstream};
    size_t n_operands = 1;
    formula->elements[0] = given;
    for (size_t i = 0; i < node->n_operands; i++) {
        if (old->elements[i] ? !oph_stmt_contains(code, old->elements[i]->expr)
                             : !oph_stmt_touches(code, old->arrays[i]))
            continue;
        formula->elements[n_operands] = old->elements[i];
        formula->arrays[n_operands] = old->arrays[i];
        operands[n_operands++] = node->operands[i];
    }
    formula->indices = old->indices;
    formula->body = code->body;
    *formula->results = code->value;
    const char *what = oph_pool_format("gradient %p %zu", (const void *)value, operand);
    struct oph_node *gradient = oph_make_map(graph, what, formula, 1, operands, n_operands, value);
    gradient->op_name = node->op_name;
    return gradient->values;
}
