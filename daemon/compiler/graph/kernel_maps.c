/* A kernel is a map when it is one nest over its outputs' shape, in which each iteration touches
 * only its own element of them. An input that it always reads at the same loops' variables is then
 * taken by the element, and can be computed right there. */
#include "reader.h"

struct nest {
    const struct oph_node *node;
    struct oph_stmt *loops[OPH_MAX_RANK];
    int rank;
    struct oph_stmt *whole; /* holds a copy of the innermost body */
    bool fits;
    /* By array: its one element, or NULL; and whether it is touched elsewhere too. */
    const struct oph_expr *elements[OPH_MAX_TENSORS];
    bool is_scattered[OPH_MAX_TENSORS];
};

static bool same_extent(const struct oph_expr *a, const struct oph_expr *b)
{
    return oph_expr_equal(oph_in_extents(a) ?: a, oph_in_extents(b) ?: b);
}

static bool is_of_shapes(const struct oph_stmt *stmt)
{
    return (stmt->kind == OPH_S_LET && stmt->var->definition) ||
           (stmt->kind == OPH_S_CHECK && stmt->value->is_stable);
}

static bool makes_tensor(const struct oph_stmt *stmt)
{
    return stmt->kind == OPH_S_ALLOCATE || stmt->kind == OPH_S_CLEAR;
}

static bool has_only_outputs(const struct oph_node *node)
{
    const struct oph_graph_value *first = node->values;
    bool fits = node->kernel->n_arrays == node->n_operands + node->n_values;
    for (size_t i = 0; fits && i < node->n_values; i++) {
        fits = node->results[i]->role == OPH_OUTPUT && node->values[i].rank == first->rank;
        for (int axis = 0; fits && axis < first->rank; axis++)
            fits = oph_dims_equal(node->values[i].dims[axis], first->dims[axis]);
    }
    return fits;
}

/* Gives what lies inside, or NULL. A name for an extent may stand between the loops. */
static struct oph_stmt *enter_nest(struct nest *nest, struct oph_stmt *list,
                                   struct oph_block *before)
{
    for (int axis = 0; axis <= nest->rank; axis++) {
        for (; list && (axis < nest->rank || !axis); list = list->next) {
            if (!axis && makes_tensor(list))
                continue;
            if (!is_of_shapes(list) ||
                (axis && (list->kind != OPH_S_LET || !oph_in_extents(list->value))))
                break;
            struct oph_stmt *copy = oph_stmt_new(*list);
            copy->next = NULL;
            oph_block_add(before, copy);
        }
        if (axis == nest->rank)
            break;
        if (!list || list->kind != OPH_S_FOR || list->next || !oph_is_integer(list->begin, 0) ||
            !oph_is_integer(list->step, 1) ||
            !same_extent(list->end, nest->node->results[0]->extents[axis]))
            return NULL;
        list = (nest->loops[axis] = list)->body;
    }
    return list;
}

static int axis_of(const struct nest *nest, const struct oph_expr *index)
{
    while (index->op == OPH_X_VARIABLE && index->var->definition)
        index = index->var->definition;
    for (int axis = 0; axis < nest->rank; axis++)
        if (index == nest->loops[axis]->var->expr)
            return axis;
    return -1;
}

static void drop_checks(const struct nest *nest, struct oph_stmt **link)
{
    for (struct oph_stmt *stmt; (stmt = *link);) {
        OPH_EACH_EXPR (expr, stmt)
            *expr = oph_expr_rewrite(*expr);
        if (stmt->kind == OPH_S_LET && stmt->var->definition)
            stmt->var->definition = stmt->value;
        int axis = stmt->kind == OPH_S_INDEX ? axis_of(nest, stmt->value) : -1;
        if (axis >= 0 && same_extent(stmt->extent, nest->loops[axis]->end)) {
            stmt->var->replacement = nest->loops[axis]->var->expr;
            *link = stmt->next;
            continue;
        }
        drop_checks(nest, &stmt->body);
        drop_checks(nest, &stmt->otherwise);
        link = &stmt->next;
    }
}

static void note_access(void *arg, const struct oph_expr *expr)
{
    struct nest *nest = arg;
    if (expr->op != OPH_X_LOAD)
        return;
    size_t index = 0;
    while (nest->node->kernel->arrays[index] != expr->array)
        index++;
    uint32_t seen = 0;
    for (int i = 0; i < expr->n_operands; i++) {
        int axis = axis_of(nest, expr->operands[i]);
        nest->is_scattered[index] |=
            axis < 0 || seen >> axis & 1 || (index >= nest->node->n_operands && axis != i);
        seen |= axis < 0 ? 0 : 1U << axis;
    }
    nest->is_scattered[index] |=
        nest->elements[index] && !oph_expr_equal(nest->elements[index], expr);
    nest->elements[index] = expr;
}

static void note_statement(void *arg, struct oph_stmt *stmt)
{
    struct nest *nest = arg;
    nest->fits &= !makes_tensor(stmt);
}

static void take_operands(struct oph_graph *graph, struct nest *nest, struct oph_formula *formula,
                          struct oph_graph_value **operands)
{
    const struct oph_node *node = nest->node;
    for (size_t i = 0; i < node->n_operands; i++) {
        const struct oph_expr *element = nest->elements[i];
        operands[i] = node->operands[i];
        if (!element || nest->is_scattered[i]) {
            formula->arrays[i] = node->kernel->arrays[i];
            continue;
        }
        int axes[OPH_MAX_RANK];
        for (int k = 0; k < element->n_operands; k++)
            axes[k] = axis_of(nest, element->operands[k]);
        operands[i] = oph_make_view(graph, operands[i], axes, nest->rank, node->values->dims);
        formula->elements[i] = *oph_formula_over(&operands[i], 1)->elements;
        oph_stmt_replace(nest->whole, element, formula->elements[i]->expr);
    }
}

static void give_results(struct nest *nest, struct oph_formula *formula)
{
    const struct oph_node *node = nest->node;
    for (size_t i = 0; i < node->n_values; i++) {
        const struct oph_array *array = node->results[i];
        const struct oph_expr *element = nest->elements[node->n_operands + i];
        struct oph_var *var = oph_var_new(array->name, array->type, true, __builtin_inf());
        if (element)
            oph_stmt_replace(nest->whole, element, var->expr);
        oph_stmts_insert(&nest->whole->body,
                         OPH_STMT(LET, .var = var, .value = oph_constant(array->type, 0)));
        formula->results[i] = var->expr;
    }
}

struct oph_node *oph_kernel_as_map(struct oph_graph *graph, struct oph_node *kernel)
{
    struct nest nest = {kernel, .rank = kernel->values->rank, .fits = true};
    OPH_BLOCK(before);
    struct oph_stmt *inside =
        has_only_outputs(kernel) ? enter_nest(&nest, kernel->formula->body, &before) : NULL;
    if (!inside)
        return NULL;
    nest.whole = oph_stmt_clone(OPH_STMT(IF, .value = oph_constant(OPH_T_BOOL, 1), .body = inside));
    drop_checks(&nest, &nest.whole->body);
    oph_stmt_visit(nest.whole, note_statement, &nest);
    oph_stmt_visit_exprs(nest.whole, note_access, &nest);
    for (size_t i = 0; i < kernel->n_values; i++)
        nest.fits &= !nest.is_scattered[kernel->n_operands + i];
    if (!nest.fits)
        return NULL;

    oph_block_add(&graph->prologue, before.first);
    struct oph_formula *formula = oph_formula_new(kernel->n_operands, kernel->n_values);
    struct oph_graph_value *operands[OPH_MAX_TENSORS];
    take_operands(graph, &nest, formula, operands);
    give_results(&nest, formula);
    formula->body = nest.whole->body;
    for (int axis = 0; axis < nest.rank; axis++) {
        if (!oph_stmt_contains(nest.whole, nest.loops[axis]->var->expr))
            continue;
        formula->indices =
            formula->indices ?: oph_pool_alloc((size_t)nest.rank * sizeof(struct oph_var *));
        formula->indices[axis] = nest.loops[axis]->var;
    }
    struct oph_node *map = oph_make_map(graph, NULL, formula, kernel->n_values, operands,
                                        kernel->n_operands, kernel->values);
    map->op_name = kernel->op_name;
    return map;
}
