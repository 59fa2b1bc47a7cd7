/* Brings a graph into the form that the planner takes. */
#include "nodes.h"

#define MAX_PUSHED_PIECES 8
#define MAX_VIEW_DEPTH 8

static void drop_marks(struct oph_nodes nodes)
{
    for (size_t i = 0; i < nodes.count; i++)
        for (size_t k = 0; nodes.items[i]->kind == OPH_N_MARK && k < nodes.items[i]->n_values; k++)
            nodes.items[i]->values[k].alias = nodes.items[i]->operands[k];
}

static void count_users(struct oph_graph *graph, struct oph_nodes nodes)
{
    for (size_t i = 0; i < nodes.count; i++) {
        struct oph_node *node = nodes.items[i];
        if (node->kind == OPH_N_UPSTREAM) {
            graph->origin = node->origin;
            oph_graph_fail(graph, "it is used, and no gradient reaches it through a rule");
        }
        for (size_t k = 0; k < node->n_operands; k++) {
            bool is_repeat = false;
            for (size_t before = 0; node->kind == OPH_N_MAP && before < k; before++)
                is_repeat |= node->operands[before] == node->operands[k];
            node->operands[k]->n_users += !is_repeat;
        }
    }
    for (size_t i = 0; i < graph->n_outputs; i++)
        graph->outputs[i]->n_users++;
}

static const struct oph_node *concat_to_pass(const struct oph_node *map)
{
    if (map->kind != OPH_N_MAP || map->n_values != 1 || map->formula->indices ||
        map->values->storage)
        return NULL;
    const struct oph_node *concat = NULL;
    for (size_t i = 0; i < map->n_operands; i++) {
        const struct oph_graph_value *operand = map->operands[i];
        if (oph_node_takes_whole(map, i))
            return NULL;
        if (operand->node->kind == OPH_N_CONCAT && operand->n_users == 1 &&
            operand->node->n_operands <= MAX_PUSHED_PIECES)
            concat = concat ?: operand->node;
    }
    return concat;
}

/* f(concat(a, b)) becomes concat(f(a), f(b)), so the pieces need not be stored before it. */
static void pass_concat(struct oph_graph *graph, struct oph_node *map,
                        const struct oph_node *concat)
{
    struct oph_graph_value **split[OPH_MAX_TENSORS + 1], *pieces[MAX_PUSHED_PIECES];
    graph->origin = map->origin;
    for (size_t i = 0; i < map->n_operands; i++)
        split[i] = oph_make_split(graph, map->operands[i], concat->axis, oph_node_parts(concat),
                                  concat->n_operands);
    for (size_t piece = 0; piece < concat->n_operands; piece++) {
        struct oph_graph_value *operands[OPH_MAX_TENSORS + 1];
        for (size_t i = 0; i < map->n_operands; i++)
            operands[i] = split[i][piece];
        pieces[piece] = oph_make_map(graph, NULL, map->formula, 1, operands, map->n_operands,
                                     concat->operands[piece])
                            ->values;
    }
    graph->origin = concat->origin;
    map->values->alias = oph_make_concat(graph, pieces, concat->n_operands, concat->axis,
                                         map->values->dims[concat->axis]);
    map->values->alias->n_users = map->values->n_users;
}

static void pass_concats(struct oph_graph *graph, struct oph_nodes nodes)
{
    for (size_t i = 0; i < nodes.count; i++) {
        struct oph_node *node = nodes.items[i];
        for (size_t k = 0; k < node->n_operands; k++)
            node->operands[k] = oph_value_resolve(node->operands[k]);
        const struct oph_node *concat = concat_to_pass(node);
        if (concat)
            pass_concat(graph, node, concat);
    }
}

/* A view has no memory of its own, and each output needs some. */
static void add_copies(struct oph_graph *graph, struct oph_nodes nodes)
{
    for (size_t i = 0; i < nodes.count; i++) {
        struct oph_node *node = nodes.items[i];
        for (size_t k = 0; k < node->n_operands; k++) {
            const struct oph_node *source = node->operands[k]->node;
            graph->origin = source->origin;
            if (source->view_depth == MAX_VIEW_DEPTH ||
                (source->view_depth && oph_node_takes_whole(node, k)))
                node->operands[k] = oph_make_copy(graph, node->operands[k]);
        }
        node->view_depth = oph_node_is_view(node) ? node->operands[0]->node->view_depth + 1 : 0;
    }
    for (size_t i = 0; i < graph->n_outputs; i++) {
        struct oph_graph_value *output = graph->outputs[i];
        graph->origin = output->node->origin;
        if (output->is_output || output->node->kind == OPH_N_INPUT ||
            oph_node_is_view(output->node))
            graph->outputs[i] = oph_make_copy(graph, output);
        graph->outputs[i]->is_output = true;
    }
}

struct oph_nodes oph_graph_rewrite(struct oph_graph *graph)
{
    drop_marks(oph_phases_sort(graph));
    struct oph_nodes nodes = oph_phases_sort(graph);
    count_users(graph, nodes);
    if (graph->fuses)
        pass_concats(graph, nodes);
    add_copies(graph, oph_phases_sort(graph));
    return oph_phases_sort(graph);
}
