/* Makes a node of a kernel, whose code becomes part of the graph's. */
#include "front/lower.h"
#include "reader.h"

#define MAX_EXTENT_NODES 128

const struct oph_expr *oph_in_extents(const struct oph_expr *expr)
{
    return oph_expr_expand(expr, false, &(int){MAX_EXTENT_NODES});
}

static void substitute(__attribute__((unused)) void *arg, struct oph_stmt *stmt)
{
    OPH_EACH_EXPR (expr, stmt)
        *expr = oph_expr_rewrite(*expr);
    if (stmt->kind == OPH_S_LET && stmt->var->definition)
        stmt->var->definition = stmt->value;
}

/* Its inputs' extents become the graph's, and its attributes constants. */
static void settle(struct oph_program *kernel, const struct oph_call_site *site)
{
    for (size_t i = 0; i < site->n_inputs; i++)
        for (int axis = 0; axis < site->items[i]->rank; axis++)
            kernel->arrays[i]->extents[axis]->var->replacement =
                oph_dim_expr(site->items[i]->dims[axis]);
    for (size_t i = 0; i < kernel->n_attrs; i++) {
        enum oph_type type = kernel->attrs[i]->type;
        oph_value value = site->attrs.values[i];
        kernel->attrs[i]->replacement =
            type == OPH_T_F64 ? oph_real(type, value.f)
                              : oph_constant(type, type == OPH_T_BOOL ? value.b : value.i);
    }
    for (int part = 0; part < 2; part++)
        OPH_EACH (stmt, part ? kernel->body : kernel->prologue)
            oph_stmt_visit(stmt, substitute, NULL);
    for (size_t i = 0; i < kernel->n_arrays; i++)
        for (int axis = 0; axis < kernel->arrays[i]->rank; axis++)
            kernel->arrays[i]->extents[axis] = oph_expr_rewrite(kernel->arrays[i]->extents[axis]);
}

static struct oph_dim *dim_for(struct oph_graph *graph, const struct oph_call_site *site,
                               const struct oph_expr *extent)
{
    const struct oph_expr *plain = oph_in_extents(extent) ?: extent;
    if (oph_is_constant(plain) && (plain->integer < 0 || plain->integer > OPH_MAX_EXTENT))
        oph_graph_fail(graph, "an output's extent is %lld", (long long)plain->integer);
    if (oph_is_constant(plain))
        return oph_dim_of(plain);
    for (size_t i = 0; i < site->n_items && site->items[i]; i++) {
        for (int axis = 0; axis < site->items[i]->rank; axis++) {
            const struct oph_expr *known = oph_dim_expr(site->items[i]->dims[axis]);
            if (oph_expr_equal(oph_in_extents(known) ?: known, plain) || known == extent)
                return site->items[i]->dims[axis];
        }
    }
    struct oph_dim **dim =
        oph_graph_memo(graph, oph_pool_format("extent %p", (const void *)extent));
    return *dim = *dim ?: oph_dim_of(extent);
}

static struct oph_lowered lower(struct oph_graph *graph, const struct oph_call_site *site)
{
    struct oph_kernel_input inputs[OPH_MAX_TENSORS];
    for (size_t i = 0; i < site->n_inputs; i++)
        inputs[i] =
            (struct oph_kernel_input){oph_type_dtype(site->items[i]->type), site->items[i]->rank};
    struct oph_lowered lowered;
    const char *failure =
        oph_lower_checked(site->use->kernel, inputs, graph->program->precise, &lowered);
    if (failure)
        oph_graph_fail(graph, "%s", failure);
    oph_graph_spend(graph, lowered.n_operations);
    return lowered;
}

void oph_call_kernel(struct oph_graph *graph, struct oph_call_site *site)
{
    struct oph_lowered lowered = lower(graph, site);
    struct oph_program *kernel = lowered.program;
    settle(kernel, site);
    oph_block_add(&graph->prologue, oph_steal(&kernel->prologue));
    size_t n_results = site->n_items - site->n_inputs;
    struct oph_node *node =
        oph_node_new(graph, OPH_N_KERNEL, site->items, site->n_inputs, n_results);
    struct oph_formula *formula = oph_formula_new(site->n_inputs, n_results);
    node->formula = formula;
    node->kernel = kernel;
    node->op_name = site->use->schema->name;
    formula->body = kernel->body;
    for (size_t i = 0; i < site->n_inputs; i++)
        if ((formula->arrays[i] = kernel->arrays[i])->is_written ||
            site->use->schema->tensors[i].mutable)
            node->operands[i] = oph_make_copy(graph, node->operands[i]);
    for (size_t i = 0; i < n_results; i++) {
        struct oph_array *array = i < lowered.n_results
                                      ? lowered.results[i].array
                                      : kernel->arrays[oph_call_source(site, site->n_inputs + i)];
        struct oph_dim *dims[OPH_MAX_RANK];
        for (int axis = 0; axis < array->rank; axis++)
            dims[axis] = dim_for(graph, site, array->extents[axis]);
        oph_value_describe(site->items[site->n_inputs + i] = &node->values[i], array->type,
                           array->rank, dims);
        *OPH_APPEND(node->results, node->n_results) = array;
        for (size_t k = 0; k < site->n_inputs; k++)
            if (array == kernel->arrays[k])
                node->values[i].storage = oph_value_storage(node->operands[k]);
    }
    struct oph_node *map = n_results ? oph_kernel_as_map(graph, node) : NULL;
    for (size_t i = 0; map && i < n_results; i++)
        site->items[site->n_inputs + i] = &map->values[i];
}
