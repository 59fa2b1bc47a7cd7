/* Compares, searches and rewrites expressions. */
#include "expr.h"

bool oph_expr_equal(const struct oph_expr *a, const struct oph_expr *b)
{
    if (a == b)
        return true;
    if (a->hash != b->hash || a->op != b->op || a->type != b->type || a->integer != b->integer)
        return false;
    for (int i = 0; i < a->n_operands; i++)
        if (!oph_expr_equal(a->operands[i], b->operands[i]))
            return false;
    return true;
}

bool oph_expr_contains(const struct oph_expr *expr, const struct oph_expr *part)
{
    for (int i = 0; i < expr->n_operands; i++)
        if (oph_expr_contains(expr->operands[i], part))
            return true;
    return oph_expr_equal(expr, part);
}

size_t oph_expr_phase(const struct oph_expr *expr)
{
    size_t phase = expr->op == OPH_X_VARIABLE ? expr->var->phase : 0;
    for (int i = 0; i < expr->n_operands; i++) {
        size_t inner = oph_expr_phase(expr->operands[i]);
        phase = OPH_MAX(phase, inner);
    }
    return phase;
}

size_t oph_array_phase(const struct oph_array *array)
{
    size_t phase = 0;
    for (int axis = 0; axis < array->rank; axis++)
        phase = OPH_MAX(phase, oph_expr_phase(array->extents[axis]));
    return phase;
}

bool oph_expr_reads(const struct oph_expr *expr, const struct oph_array *array)
{
    for (int i = 0; expr->has_load && i < expr->n_operands; i++)
        if (oph_expr_reads(expr->operands[i], array))
            return true;
    return expr->op == OPH_X_LOAD && expr->array == array;
}

void oph_expr_visit(const struct oph_expr *expr, oph_expr_visitor *visit, void *arg)
{
    visit(arg, expr);
    for (int i = 0; i < expr->n_operands; i++)
        oph_expr_visit(expr->operands[i], visit, arg);
}

const struct oph_expr *oph_expr_like(const struct oph_expr *like,
                                     const struct oph_expr *const *operands)
{
    if (like->op == OPH_X_LOAD)
        return oph_load(like->array, operands);
    if (like->op == OPH_X_CAST)
        return oph_cast(like->type, operands[0]);
    if (like->n_operands == 1)
        return oph_unary(like->op, operands[0]);
    return like->n_operands == 2 ? oph_binary(like->op, operands[0], operands[1])
                                 : oph_ternary(like->op, operands[0], operands[1], operands[2]);
}

/* With no `part`, it goes by the variables' replacements. */
const struct oph_expr *oph_expr_replace(const struct oph_expr *expr, const struct oph_expr *part,
                                        const struct oph_expr *with)
{
    if (part && oph_expr_equal(expr, part))
        return with;
    if (!part && expr->op == OPH_X_VARIABLE)
        return expr->var->replacement ?: expr;
    const struct oph_expr *operands[OPH_MAX_RANK] = {0};
    bool has_changed = false;
    for (int i = 0; i < expr->n_operands; i++) {
        operands[i] = oph_expr_replace(expr->operands[i], part, with);
        has_changed |= operands[i] != expr->operands[i];
    }
    if (!part && expr->op == OPH_X_LOAD && expr->array->replacement)
        return oph_load(expr->array->replacement, operands);
    return has_changed ? oph_expr_like(expr, operands) : expr;
}

const struct oph_expr *oph_expr_rewrite(const struct oph_expr *expr)
{
    return oph_expr_replace(expr, NULL, NULL);
}

const struct oph_expr *oph_expr_expand(const struct oph_expr *expr, bool with_attrs, int *budget)
{
    if (--*budget < 0 || !expr->is_stable)
        return NULL;
    if (expr->op == OPH_X_VARIABLE && expr->var->definition)
        return oph_expr_expand(expr->var->definition, with_attrs, budget);
    if (expr->op == OPH_X_VARIABLE)
        return expr->var->is_extent || (with_attrs && expr->var->is_attr) ? expr : NULL;
    const struct oph_expr *operands[3] = {0};
    for (int i = 0; i < expr->n_operands; i++)
        if (!(operands[i] = oph_expr_expand(expr->operands[i], with_attrs, budget)))
            return NULL;
    return expr->n_operands ? oph_expr_like(expr, operands) : expr;
}
