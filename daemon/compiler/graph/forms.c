/* Makes each kind of node from operands that suit it. */
#include "emit/emitter.h"
#include "nodes.h"

struct oph_formula *oph_formula_new(size_t n_operands, size_t n_results)
{
    struct oph_formula *formula = oph_pool_alloc(sizeof *formula);
    formula->elements = oph_pool_alloc(n_operands * sizeof(struct oph_var *));
    formula->arrays = oph_pool_alloc(n_operands * sizeof(struct oph_array *));
    formula->results = oph_pool_alloc(n_results * sizeof(struct oph_expr *));
    return formula;
}

struct oph_formula *oph_formula_over(struct oph_graph_value *const *operands, size_t n_operands)
{
    struct oph_formula *formula = oph_formula_new(n_operands, 1);
    for (size_t i = 0; i < n_operands; i++)
        formula->elements[i] = oph_var_new("element", operands[i]->type, false, __builtin_inf());
    return formula;
}

struct oph_node *oph_make_map(struct oph_graph *graph, const char *what,
                              const struct oph_formula *formula, size_t n_results,
                              struct oph_graph_value *const *operands, size_t n_operands,
                              const struct oph_graph_value *like)
{
    struct oph_node *unshared = NULL, **node = &unshared;
    if (what) {
        const char *shape = n_operands ? "" : oph_dims_key(like->dims, (size_t)like->rank);
        node = oph_node_find(graph, oph_pool_format("%s[%s]", what, shape), operands, n_operands);
    }
    if (*node)
        return *node;
    *node = oph_node_new(graph, OPH_N_MAP, operands, n_operands, n_results);
    (*node)->formula = formula;
    for (size_t i = 0; i < n_results; i++)
        oph_value_describe(&(*node)->values[i], formula->results[i]->type, like->rank, like->dims);
    return *node;
}

struct oph_graph_value *oph_make_fill(struct oph_graph *graph, const struct oph_graph_value *like,
                                      const struct oph_expr *element)
{
    struct oph_formula *formula = oph_formula_new(0, 1);
    *formula->results = element;
    struct oph_graph_value *scalar =
        oph_make_map(graph, NULL, formula, 1, NULL, 0, &(struct oph_graph_value){0})->values;
    return oph_make_broadcast(graph, scalar, like);
}

static struct oph_graph_value *convert(struct oph_graph *graph, const char *what,
                                       struct oph_graph_value *x, enum oph_type type)
{
    struct oph_formula *formula = oph_formula_over(&x, 1);
    *formula->results = oph_cast(type, formula->elements[0]->expr);
    return oph_make_map(graph, what, formula, 1, &x, 1, x)->values;
}

/* No loop can have an opaque element. */
static struct oph_graph_value *copy_in_worker(struct oph_graph *graph, const char *service,
                                              struct oph_graph_value *x,
                                              struct oph_dim *const *dims)
{
    struct oph_node *node = oph_node_new(graph, OPH_N_CALL, &x, 1, 1);
    oph_value_describe(node->values, x->type, x->rank, dims);
    node->call = oph_pool_alloc(sizeof *node->call);
    *node->call = (struct oph_call){service, "a copy", .n_inputs = 1};
    oph_call_add_item(node->call, 0, x);
    oph_call_add_item(node->call, 1, node->values)->is_late =
        oph_value_storage(node->values)->is_from_worker =
            oph_dtype_is_bytes(oph_type_dtype(x->type));
    return node->values;
}

struct oph_graph_value *oph_make_copy(struct oph_graph *graph, struct oph_graph_value *x)
{
    return oph_type_is_opaque(x->type) ? copy_in_worker(graph, "copy", x, x->dims)
                                       : convert(graph, NULL, x, x->type);
}

struct oph_graph_value *oph_make_reversed(struct oph_graph *graph, struct oph_graph_value *x)
{
    if (x->rank < 2)
        return x;
    struct oph_dim *dims[OPH_MAX_RANK];
    int axes[OPH_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        dims[axes[axis] = x->rank - 1 - axis] = x->dims[axis];
    return oph_type_is_opaque(x->type) ? copy_in_worker(graph, "reverse", x, dims)
                                       : oph_make_view(graph, x, axes, x->rank, dims);
}

struct oph_graph_value *oph_make_cast(struct oph_graph *graph, struct oph_graph_value *x,
                                      enum oph_type type)
{
    return x->type == type ? x : convert(graph, oph_type_name(type), x, type);
}

struct oph_graph_value *oph_make_binary(struct oph_graph *graph, enum oph_operator op,
                                        struct oph_graph_value *a, struct oph_graph_value *b)
{
    struct oph_graph_value *operands[] = {a, b};
    struct oph_formula *formula = oph_formula_over(operands, 2);
    *formula->results = oph_binary(op, formula->elements[0]->expr, formula->elements[1]->expr);
    return oph_make_map(graph, oph_operator_name(op), formula, 1, operands, 2, a)->values;
}

struct oph_graph_value *oph_make_view(struct oph_graph *graph, struct oph_graph_value *x,
                                      const int *axes, int rank, struct oph_dim *const *dims)
{
    bool changes = rank != x->rank;
    int *own = oph_pool_alloc((size_t)x->rank * sizeof *own);
    struct oph_code words = {0};
    oph_code_line(&words, "view %s", oph_dims_key(dims, (size_t)rank));
    for (int axis = 0; axis < x->rank; axis++) {
        own[axis] = oph_dim_is_one(x->dims[axis]) ? -1 : axes[axis];
        changes = changes || (own[axis] < 0 ? !oph_dim_is_one(dims[axis]) : own[axis] != axis);
        oph_code_line(&words, "%d", own[axis]);
    }
    if (!changes)
        return x;
    struct oph_node **node = oph_node_find(graph, oph_code_join(&words, " "), &x, 1);
    if (!*node) {
        *node = oph_node_new(graph, OPH_N_VIEW, &x, 1, 1);
        (*node)->axes = own;
        oph_value_describe((*node)->values, x->type, rank, dims);
    }
    return (*node)->values;
}

struct oph_graph_value *oph_make_broadcast(struct oph_graph *graph, struct oph_graph_value *x,
                                           const struct oph_graph_value *like)
{
    int axes[OPH_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        axes[axis] = axis + like->rank - x->rank;
    return oph_make_view(graph, x, axes, like->rank, like->dims);
}

struct oph_graph_value *oph_make_reduction(struct oph_graph *graph, enum oph_operator op,
                                           struct oph_graph_value *x, uint32_t axes)
{
    struct oph_dim *dims[OPH_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        axes &= ~((uint32_t)oph_dim_is_one(x->dims[axis]) << axis);
        dims[axis] = axes >> axis & 1 ? oph_dim_of(oph_index(1)) : x->dims[axis];
    }
    if (!axes)
        return x;
    /* A long sum would stall in float16, and bool has no order in the generated code. */
    enum oph_type type = x->type;
    x = oph_make_cast(graph, x,
                      type == OPH_T_F16    ? OPH_T_F32
                      : type == OPH_T_BOOL ? OPH_T_U8
                                           : type);
    struct oph_node **node = oph_node_find(graph, oph_pool_format("reduce %d %x", op, axes), &x, 1);
    if (!*node) {
        *node = oph_node_new(graph, OPH_N_REDUCE, &x, 1, 1);
        (*node)->op = op;
        (*node)->reduced = axes;
        oph_value_describe((*node)->values, x->type, x->rank, dims);
    }
    return oph_make_cast(graph, (*node)->values, type);
}

struct oph_dim **oph_node_parts(const struct oph_node *node)
{
    bool splits = node->kind == OPH_N_SPLIT;
    struct oph_dim **parts = NULL;
    for (size_t count = 0, i = 0; i < (splits ? node->n_values : node->n_operands); i++)
        *OPH_APPEND(parts, count) =
            (splits ? &node->values[i] : node->operands[i])->dims[node->axis];
    return parts;
}

static bool undoes(const struct oph_node *concat, int axis, struct oph_dim *const *parts,
                   size_t count)
{
    bool fits = concat->kind == OPH_N_CONCAT && concat->axis == axis && concat->n_operands == count;
    for (size_t i = 0; fits && i < count; i++)
        fits = oph_dims_equal(concat->operands[i]->dims[axis], parts[i]);
    return fits;
}

struct oph_graph_value **oph_make_split(struct oph_graph *graph, struct oph_graph_value *x,
                                        int axis, struct oph_dim *const *parts, size_t count)
{
    if (undoes(x->node, axis, parts, count))
        return x->node->operands;
    struct oph_node **node = oph_node_find(
        graph, oph_pool_format("split %d %s", axis, oph_dims_key(parts, count)), &x, 1);
    if (!*node) {
        *node = oph_node_new(graph, OPH_N_SPLIT, &x, 1, count);
        (*node)->axis = axis;
        for (size_t i = 0; i < count; i++) {
            oph_value_describe(&(*node)->values[i], x->type, x->rank, x->dims);
            (*node)->values[i].dims[axis] = parts[i];
        }
    }
    struct oph_graph_value **pieces = oph_pool_alloc(count * sizeof(struct oph_graph_value *));
    for (size_t i = 0; i < count; i++)
        pieces[i] = &(*node)->values[i];
    return pieces;
}

struct oph_graph_value *oph_make_concat(struct oph_graph *graph,
                                        struct oph_graph_value *const *pieces, size_t count,
                                        int axis, struct oph_dim *extent)
{
    struct oph_node **node =
        oph_node_find(graph, oph_pool_format("concat %d", axis), pieces, count);
    if (!*node) {
        *node = oph_node_new(graph, OPH_N_CONCAT, pieces, count, 1);
        (*node)->axis = axis;
        oph_value_describe((*node)->values, pieces[0]->type, pieces[0]->rank, pieces[0]->dims);
        (*node)->values->dims[axis] =
            extent ?: oph_dim_derive(graph, oph_node_parts(*node), count, 1);
    }
    if (extent)
        oph_dims_join(graph, extent, (*node)->values->dims[axis]);
    return (*node)->values;
}
