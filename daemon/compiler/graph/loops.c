/* Writes the statements of a step that is one nest. Each instance goes into the outermost loop that
 * knows its indices. */
#include "plan.h"

#include <math.h>

/* An operation that costs less is not worth looking for among the earlier ones. */
#define LEAST_SHARED_COST 4

static bool reads_mutable(const struct oph_expr *expr)
{
    for (int i = 0; !expr->is_stable && i < expr->n_operands; i++)
        if (reads_mutable(expr->operands[i]))
            return true;
    return expr->op == OPH_X_VARIABLE && expr->var->is_mutable;
}

/* No step reads what it stores, so an expression has one value wherever it stands in a loop. */
static const struct oph_expr *named(struct oph_tier *level, const char *name,
                                    const struct oph_expr *expr)
{
    if (reads_mutable(expr))
        return oph_block_let(&level->body, name, expr);
    if (expr->op <= OPH_X_VARIABLE)
        return expr;
    for (size_t i = 0; i < level->n_shared; i++)
        if (oph_expr_equal(level->shared[i]->value, expr))
            return level->shared[i]->var->expr;
    struct oph_stmt *let = OPH_STMT(LET, .var = oph_var_of(name, expr), .value = expr);
    *OPH_APPEND(level->shared, level->n_shared) = oph_block_add(&level->body, let);
    return let->var->expr;
}

/* A gradient's code computes again what its node did, and finds it here. */
static const struct oph_expr *shared(struct oph_tier *level, const char *name,
                                     const struct oph_expr *expr)
{
    if (expr->op <= OPH_X_LOAD)
        return expr;
    const struct oph_expr *operands[3] = {0};
    for (int i = 0; i < expr->n_operands; i++)
        operands[i] = shared(level, name, expr->operands[i]);
    expr = oph_expr_like(expr, operands);
    return oph_operator_cost(expr->op) < LEAST_SHARED_COST ? expr : named(level, name, expr);
}

static const struct oph_expr *index_expr(struct oph_index index)
{
    return index.level ? oph_binary(OPH_X_ADD, index.level->loop->var->expr, index.offset)
                       : index.offset;
}

static const struct oph_expr *element_of(const struct oph_graph_value *value,
                                         const struct oph_index *indices)
{
    const struct oph_expr *exprs[OPH_MAX_RANK];
    for (int axis = 0; axis < value->rank; axis++)
        exprs[axis] = index_expr(indices[axis]);
    return oph_load(value->storage->array, exprs);
}

static const struct oph_expr *answer(const struct oph_request *request, struct oph_tier *level)
{
    const struct oph_graph_value *value = request->value;
    return request->instance
               ? request->instance->results[value - value->node->values]
               : named(level, value->node->origin->name, element_of(value, request->indices));
}

static void bind_formula(const struct oph_instance *instance, bool is_bound)
{
    const struct oph_node *node = instance->node;
    const struct oph_formula *formula = node->formula;
    for (size_t i = 0; i < node->n_operands; i++) {
        if (formula->elements[i])
            formula->elements[i]->replacement =
                is_bound ? answer(instance->operands[i], instance->level) : NULL;
        else
            formula->arrays[i]->replacement = is_bound ? node->operands[i]->storage->array : NULL;
    }
    for (int axis = 0; formula->indices && axis < node->values->rank; axis++)
        if (formula->indices[axis])
            formula->indices[axis]->replacement =
                is_bound ? index_expr(instance->indices[axis]) : NULL;
    OPH_EACH (stmt, formula->body)
        if (oph_stmt_declares(stmt))
            stmt->var->replacement = NULL;
}

static void write_map(struct oph_instance *instance)
{
    const struct oph_node *node = instance->node;
    struct oph_tier *level = instance->level;
    const char *name = node->origin->name;
    bind_formula(instance, true);
    OPH_EACH (stmt, node->formula->body) {
        if (stmt->kind == OPH_S_LET && !stmt->var->is_mutable) {
            stmt->var->replacement =
                named(level, name, shared(level, name, oph_expr_rewrite(stmt->value)));
            continue;
        }
        struct oph_stmt *twin = oph_stmt_clone(stmt);
        if (twin->kind == OPH_S_SET)
            twin->value = shared(level, name, twin->value);
        if (oph_stmt_declares(stmt))
            stmt->var->replacement = twin->var->expr;
        oph_block_add(&level->body, twin);
    }
    for (size_t i = 0; i < node->n_values; i++)
        instance->results[i] =
            named(level, name, shared(level, name, oph_expr_rewrite(node->formula->results[i])));
    bind_formula(instance, false);
}

/* Puts each loop from this one outwards at the end of the next, until that is `outer`. */
static void close_loops(struct oph_tier *level, const struct oph_tier *outer)
{
    for (; level != outer; level = level->outer) {
        level->loop->body = level->body.first;
        oph_block_add(&level->outer->body, level->loop);
    }
}

static const struct oph_expr *fold(const struct oph_instance *instance, enum oph_operator op,
                                   const struct oph_expr *first, const struct oph_expr *element)
{
    struct oph_var *total = oph_var_new(instance->node->origin->name, first->type, true, INFINITY);
    oph_block_add(&instance->level->body, OPH_STMT(LET, .var = total, .value = first));
    oph_block_add(&instance->reduced->body,
                  OPH_STMT(SET, .var = total, .value = oph_binary(op, total->expr, element)));
    return total->expr;
}

static void write_reduction(struct oph_instance *instance, bool precise)
{
    enum oph_operator op = instance->node->op;
    const struct oph_expr *x = answer(*instance->operands, instance->reduced);
    /* That mode adds one element at a time, and a long sum would stall in float32. */
    if (precise && op == OPH_X_ADD && x->type == OPH_T_F32)
        x = oph_cast(OPH_T_F64, x);
    const struct oph_expr *zero = oph_constant(x->type, 0), *first = zero;
    bool is_float = oph_type_is_float(x->type);
    if (op != OPH_X_ADD)
        first = is_float ? oph_real(x->type, op == OPH_X_MIN ? INFINITY : -INFINITY)
                         : oph_constant(x->type, (op == OPH_X_MIN ? oph_type_greatest
                                                                  : oph_type_least)(x->type));
    const struct oph_expr *total = fold(instance, op, first, x);
    /* min and max pass over a NaN, and a sum does not. */
    if (op != OPH_X_ADD && is_float) {
        const struct oph_expr *nan =
            fold(instance, OPH_X_ADD, zero,
                 oph_ternary(OPH_X_SELECT, oph_binary(OPH_X_UNEQUAL, x, x), x, zero));
        total = oph_ternary(OPH_X_SELECT, oph_binary(OPH_X_UNEQUAL, nan, nan), nan, total);
    }
    close_loops(instance->reduced, instance->level);
    total = oph_cast(instance->node->values->type, total);
    *instance->results = named(instance->level, instance->node->origin->name, total);
}

struct oph_stmt *oph_step_loops(struct oph_graph_step *step, bool precise)
{
    for (size_t i = step->n_instances; i-- > 0;) {
        struct oph_instance *instance = step->instances[i];
        const struct oph_node *node = instance->node;
        instance->results = oph_pool_alloc(node->n_values * sizeof(struct oph_expr *));
        if (node->kind == OPH_N_MAP)
            write_map(instance);
        else if (node->kind == OPH_N_REDUCE)
            write_reduction(instance, precise);
        else
            *instance->results = answer(*instance->operands, instance->level);
        for (size_t k = 0; instance->stores && k < node->n_values; k++)
            if (node->values[k].storage)
                oph_block_add(
                    &instance->level->body,
                    OPH_STMT(STORE, .exprs = {instance->results[k],
                                              element_of(&node->values[k], instance->indices)}));
    }
    close_loops(step->innermost, step->top);
    return step->top->body.first;
}
