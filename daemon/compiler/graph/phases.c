/* Some extents are known only once an op has run. Each such call begins a phase, which first works
 * out and checks the extents that follow from its own, as the first phase does for the inputs'. */
#include "nodes.h"

size_t oph_phase_begin(struct oph_graph *graph)
{
    struct oph_block *block = oph_pool_alloc(sizeof *block);
    block->tail = &block->first;
    *OPH_APPEND(graph->phases, graph->n_phases) = block;
    return graph->n_phases - 1;
}

static void raise_phase(void *phase, const struct oph_expr *expr)
{
    if (expr->op == OPH_X_VARIABLE)
        *(size_t *)phase = OPH_MAX(*(size_t *)phase, expr->var->phase);
}

/* Which its variables then have too. */
static size_t take_phase(struct oph_stmt *stmt)
{
    size_t phase = 0;
    oph_stmt_visit_exprs(stmt, raise_phase, &phase);
    if (oph_stmt_declares(stmt))
        stmt->var->phase = phase;
    for (size_t i = 0; stmt->call && i < stmt->call->n_items; i++) {
        const struct oph_call_item *item = &stmt->call->items[i];
        for (int axis = 0; !item->is_late && axis < item->rank; axis++) {
            if (i < stmt->call->n_inputs)
                oph_expr_visit(item->extents[axis], raise_phase, &phase);
            else if (!oph_is_constant(item->extents[axis]))
                item->extents[axis]->var->phase = phase;
        }
    }
    return phase;
}

void oph_phases_fill(struct oph_graph *graph)
{
    for (struct oph_stmt *stmt; (stmt = graph->prologue.first);) {
        graph->prologue.first = oph_steal(&stmt->next);
        oph_block_add(graph->phases[take_phase(stmt)], stmt);
    }
    graph->prologue.tail = &graph->prologue.first;
}

size_t oph_value_phase(const struct oph_graph_value *value)
{
    size_t phase = 0;
    for (int axis = 0; axis < value->rank; axis++)
        oph_expr_visit(oph_dim_expr(value->dims[axis]), raise_phase, &phase);
    return phase;
}

/* Only a registered gradient can make a node rest on one that the text has after it. */
static void check_order(struct oph_graph *graph, struct oph_nodes nodes)
{
    struct oph_nodes pinned = graph->pinned;
    for (size_t i = 0, n_passed = 0, phase = 0; i < nodes.count && n_passed < pinned.count; i++) {
        const struct oph_node *node = nodes.items[i];
        bool is_next = node == pinned.items[n_passed];
        bool is_early = !is_next && (node->phase || (node->call && node->call->state));
        n_passed += is_next;
        phase = node->phase ?: phase;
        for (size_t k = 0; k < node->n_values; k++)
            is_early |= oph_value_phase(&node->values[k]) > phase;
        if (!is_early)
            continue;
        graph->origin = pinned.items[n_passed]->origin;
        oph_graph_fail(graph, "ops that keep a state or decide a size run in the order of the "
                              "text, and through a gradient this one rests on a later one");
    }
}

struct oph_nodes oph_phases_sort(struct oph_graph *graph)
{
    oph_phases_fill(graph);
    size_t n_pinned = graph->pinned.count, count = n_pinned + graph->n_outputs;
    struct oph_graph_value **roots = oph_pool_alloc(count * sizeof(struct oph_graph_value *));
    for (size_t i = 0; i < n_pinned; i++) { /* it may have no value of its own */
        roots[i] = oph_pool_alloc(sizeof *roots[i]);
        roots[i]->node = graph->pinned.items[i];
    }
    for (size_t i = 0; i < graph->n_outputs; i++)
        roots[n_pinned + i] = graph->outputs[i] = oph_value_resolve(graph->outputs[i]);
    struct oph_nodes nodes = oph_graph_sort(graph, roots, count);
    check_order(graph, nodes);
    return nodes;
}
