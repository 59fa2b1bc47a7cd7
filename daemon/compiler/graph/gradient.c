/* Adds the nodes of a gradient, in reverse mode. They are like any others. */
#include "nodes.h"

struct pass {
    struct oph_graph *graph;
    uint64_t depends; /* on a value that the gradient is taken by */
};

static bool wants(const struct pass *pass, const struct oph_graph_value *value)
{
    return value->stamp == pass->depends;
}

/* Whether a gradient would pass through it, if there were arithmetic for it. */
static bool is_inexact(enum oph_type type)
{
    oph_dtype dtype = oph_type_dtype(type);
    return type != OPH_T_BOOL && dtype.code != OPH_CODE_INT && dtype.code != OPH_CODE_UINT &&
           !oph_dtype_is_bytes(dtype);
}

static void add(const struct pass *pass, struct oph_graph_value *value,
                struct oph_graph_value *part)
{
    if (part && wants(pass, value))
        value->gradient =
            value->gradient ? oph_make_binary(pass->graph, OPH_X_ADD, value->gradient, part) : part;
}

static struct oph_graph_value *gradient_of(struct oph_graph *graph,
                                           const struct oph_graph_value *value)
{
    return value->gradient ?: oph_make_fill(graph, value, oph_constant(value->type, 0));
}

__attribute__((noreturn)) static void refuse(struct oph_graph *graph, const struct oph_node *node)
{
    graph->origin = node->origin;
    oph_graph_fail(graph, "op \"%s\" has no gradient%s; register one", node->op_name,
                   node->formula ? ", since it is a kernel that is not element-wise in that input"
                                 : "");
}

static void through_map(const struct pass *pass, const struct oph_node *node)
{
    for (size_t i = 0; i < node->n_operands; i++) {
        if (!wants(pass, node->operands[i]))
            continue;
        if (oph_node_takes_whole(node, i))
            refuse(pass->graph, node);
        for (const struct oph_graph_value *value = node->values;
             value < node->values + node->n_values; value++)
            if (value->gradient)
                add(pass, node->operands[i],
                    oph_map_gradient(pass->graph, value, i, value->gradient));
    }
}

/* Elements that tie for the least or greatest share it evenly. */
static struct oph_graph_value *through_reduction(struct oph_graph *graph,
                                                 const struct oph_node *node)
{
    struct oph_graph_value *x = node->operands[0], *gradient = node->values->gradient;
    if (node->op == OPH_X_ADD)
        return oph_make_broadcast(graph, gradient, x);
    struct oph_graph_value *wins = oph_make_cast(
        graph, oph_make_binary(graph, OPH_X_EQUAL, x, oph_make_broadcast(graph, node->values, x)),
        x->type);
    gradient = oph_make_binary(graph, OPH_X_DIVIDE, gradient,
                               oph_make_reduction(graph, OPH_X_ADD, wins, node->reduced));
    return oph_make_binary(graph, OPH_X_MULTIPLY, wins, oph_make_broadcast(graph, gradient, x));
}

static struct oph_graph_value *through_view(struct oph_graph *graph, const struct oph_node *node)
{
    const struct oph_graph_value *x = node->operands[0];
    int back[OPH_MAX_RANK];
    memset(back, -1, sizeof back);
    uint32_t repeated = (uint32_t)((UINT64_C(1) << node->values->rank) - 1);
    for (int axis = 0; axis < x->rank; axis++) {
        if (node->axes[axis] >= 0) {
            back[node->axes[axis]] = axis;
            repeated &= ~(1U << node->axes[axis]);
        }
    }
    return oph_make_view(graph,
                         oph_make_reduction(graph, OPH_X_ADD, node->values->gradient, repeated),
                         back, x->rank, x->dims);
}

static struct oph_graph_value *through_split(struct oph_graph *graph, const struct oph_node *node)
{
    struct oph_graph_value **pieces =
        oph_pool_alloc(node->n_values * sizeof(struct oph_graph_value *));
    for (size_t i = 0; i < node->n_values; i++)
        pieces[i] = gradient_of(graph, &node->values[i]);
    return oph_make_concat(graph, pieces, node->n_values, node->axis,
                           node->operands[0]->dims[node->axis]);
}

static void through_concat(const struct pass *pass, const struct oph_node *node)
{
    struct oph_graph_value **pieces = oph_make_split(
        pass->graph, node->values->gradient, node->axis, oph_node_parts(node), node->n_operands);
    for (size_t i = 0; i < node->n_operands; i++)
        add(pass, node->operands[i], pieces[i]);
}

static void through_mark(const struct pass *pass, const struct oph_node *node)
{
    const struct oph_rule *rule = node->rule;
    for (size_t i = 0; i < node->n_values; i++) {
        if (!rule) {
            add(pass, node->operands[i], node->values[i].gradient);
            continue;
        }
        if (oph_type_is_opaque(node->values[i].type))
            continue;
        struct oph_graph_value *gradient = gradient_of(pass->graph, &node->values[i]);
        if (rule->upstream[i]->alias || oph_value_resolve(gradient) == rule->upstream[i])
            oph_graph_fail(pass->graph, "an \"upstream\" serves only one rule");
        rule->upstream[i]->alias = gradient;
    }
    for (size_t i = node->n_values; rule && i < node->n_operands; i++)
        add(pass, node->operands[i], rule->gradients[i - node->n_values]);
}

static struct oph_origin *gradient_origin(struct oph_origin *origin)
{
    if (!origin->gradient) {
        const char *label = oph_pool_format("the gradient of %.200s", origin->spot.at);
        origin->gradient = oph_pool_alloc(sizeof *origin);
        *origin->gradient = (struct oph_origin){oph_pool_format("d_%s", origin->name),
                                                .spot = {"graph", label, label, origin->spot.line}};
    }
    return origin->gradient;
}

static void step_back(const struct pass *pass, const struct oph_node *node)
{
    bool has_gradient = false, goes_on = false;
    for (size_t i = 0; i < node->n_values; i++)
        has_gradient |= node->values[i].gradient != NULL;
    for (size_t i = 0; i < node->n_operands; i++)
        goes_on |= wants(pass, node->operands[i]);
    if (!has_gradient || !goes_on)
        return;
    pass->graph->origin = gradient_origin(node->origin);
    for (size_t i = 0; i < node->n_operands; i++)
        if (wants(pass, node->operands[i]) && oph_type_is_opaque(node->operands[i]->type))
            oph_graph_fail(pass->graph, "no gradient passes through a tensor of %s",
                           oph_type_name(node->operands[i]->type));
    if (node->kind == OPH_N_MAP)
        through_map(pass, node);
    else if (node->kind == OPH_N_REDUCE)
        add(pass, node->operands[0], through_reduction(pass->graph, node));
    else if (node->kind == OPH_N_VIEW)
        add(pass, node->operands[0], through_view(pass->graph, node));
    else if (node->kind == OPH_N_SPLIT)
        add(pass, node->operands[0], through_split(pass->graph, node));
    else if (node->kind == OPH_N_CONCAT)
        through_concat(pass, node);
    else if (node->kind == OPH_N_MARK)
        through_mark(pass, node);
    else
        refuse(pass->graph, node);
}

void oph_graph_differentiate(struct oph_graph *graph, struct oph_graph_value **of,
                             struct oph_graph_value *const *upstream, size_t n_of,
                             struct oph_graph_value **by, size_t n_by)
{
    struct oph_origin *origin = graph->origin;
    struct pass pass = {graph, oph_fresh_stamp()};
    struct oph_nodes nodes = oph_graph_sort(graph, of, n_of);
    oph_graph_spend(graph, nodes.count);
    for (size_t i = 0; i < n_by; i++) {
        by[i]->stamp = pass.depends;
        by[i]->gradient = NULL;
    }
    for (size_t i = 0; i < nodes.count; i++) {
        struct oph_node *node = nodes.items[i];
        bool depends = false;
        for (size_t k = 0; k < node->n_operands; k++)
            depends |= wants(&pass, node->operands[k]);
        for (struct oph_graph_value *value = node->values; value < node->values + node->n_values;
             value++) {
            value->gradient = NULL;
            if (depends && is_inexact(value->type))
                value->stamp = pass.depends;
        }
    }
    for (size_t i = 0; i < n_of; i++)
        add(&pass, of[i], upstream[i]);
    for (size_t i = nodes.count; i-- > 0;)
        step_back(&pass, nodes.items[i]);
    graph->origin = origin;
    for (size_t i = 0; i < n_by; i++)
        by[i] = gradient_of(graph, by[i]);
}
