/* Makes, finds and orders nodes. */
#include "nodes.h"

#include "emit/emitter.h"

/* Of all nodes, gradients and kernels together. */
#define MAX_OPERATIONS 1000000

void oph_graph_fail(struct oph_graph *graph, const char *format, ...)
{
    char cause[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    const struct oph_origin *origin = graph->origin;
    graph->failure = origin && origin->spot.line
                         ? oph_pool_format("node %zu of the graph, %.300s: %s", origin->spot.line,
                                           origin->spot.at, cause)
                         : oph_pool_format("the graph: %s", cause);
    longjmp(graph->failed, 1);
}

void oph_graph_spend(struct oph_graph *graph, size_t n_operations)
{
    if ((graph->n_operations += n_operations) > MAX_OPERATIONS)
        oph_graph_fail(graph, "with its gradients and kernels, it has over %d operations",
                       MAX_OPERATIONS);
}

static void release(void *json)
{
    json_decref(json);
}

json_t *oph_graph_keep(json_t *json)
{
    return oph_pool_adopt(json, release);
}

struct oph_node *oph_node_new(struct oph_graph *graph, enum oph_node_kind kind,
                              struct oph_graph_value *const *operands, size_t n_operands,
                              size_t n_values)
{
    oph_graph_spend(graph, 1 + n_operands + n_values);
    struct oph_node *node = oph_pool_alloc(sizeof *node);
    *node = (struct oph_node){kind, graph->origin, .n_values = n_values,
                              .values = oph_pool_alloc(n_values * sizeof *node->values)};
    for (size_t i = 0; i < n_operands; i++)
        *OPH_APPEND(node->operands, node->n_operands) = operands[i];
    for (size_t i = 0; i < n_values; i++)
        node->values[i].node = node;
    return node;
}

void *oph_graph_memo(struct oph_graph *graph, const char *key)
{
    if (!json_object_get(graph->made, key) &&
        json_object_set_new_nocheck(graph->made, key,
                                    json_integer((intptr_t)oph_pool_alloc(sizeof(void *)))) != 0)
        abort();
    return (void *)(intptr_t)json_integer_value(json_object_get(graph->made, key));
}

struct oph_node **oph_node_find(struct oph_graph *graph, const char *what,
                                struct oph_graph_value *const *operands, size_t n_operands)
{
    struct oph_code words = {0};
    oph_code_line(&words, "%s of", what);
    for (size_t i = 0; i < n_operands; i++)
        oph_code_line(&words, "%p", (void *)operands[i]);
    return oph_graph_memo(graph, oph_code_join(&words, " "));
}

void oph_value_describe(struct oph_graph_value *value, enum oph_type type, int rank,
                        struct oph_dim *const *dims)
{
    value->type = type;
    value->rank = rank;
    value->dims = oph_pool_alloc((size_t)rank * sizeof(struct oph_dim *));
    for (int axis = 0; axis < rank; axis++)
        value->dims[axis] = dims[axis];
}

struct oph_graph_value *oph_value_resolve(struct oph_graph_value *value)
{
    struct oph_graph_value *last = value;
    while (last->alias)
        last = last->alias;
    for (struct oph_graph_value *next; (next = value->alias); value = next)
        value->alias = last;
    return last;
}

struct oph_storage *oph_value_storage(struct oph_graph_value *value)
{
    if (!value->storage) {
        value->storage = oph_pool_alloc(sizeof *value->storage);
        value->storage->last_step = SIZE_MAX;
    }
    return value->storage;
}

struct oph_call_item *oph_call_add_item(struct oph_call *call, size_t slot,
                                        const struct oph_graph_value *value)
{
    struct oph_call_item *item = OPH_APPEND(call->items, call->n_items);
    *item = (struct oph_call_item){slot, value->type, .rank = value->rank};
    for (int axis = 0; axis < value->rank; axis++)
        item->extents[axis] = oph_dim_expr(value->dims[axis]);
    return item;
}

/* A chain may be as long as the graph, so this keeps a stack of its own. */
struct oph_nodes oph_graph_sort(struct oph_graph *graph, struct oph_graph_value **values,
                                size_t count)
{
    struct oph_nodes sorted = {0}, stack = {0};
    struct oph_node root = {.operands = values, .n_operands = count};
    uint64_t open = oph_fresh_stamp(), done = oph_fresh_stamp();
    size_t depth = 0;
    for (struct oph_node *node = &root; node != &root || root.n_visited < count;) {
        if (node->n_visited == node->n_operands) {
            node->stamp = done;
            *OPH_APPEND(sorted.items, sorted.count) = node;
            node = stack.items[--depth];
            continue;
        }
        struct oph_graph_value **operand = &node->operands[node->n_visited++];
        struct oph_node *next = (*operand = oph_value_resolve(*operand))->node;
        if (next->stamp == open) {
            graph->origin = next->origin;
            oph_graph_fail(graph, "it rests on itself, through a registered gradient");
        }
        if (next->stamp == done)
            continue;
        if (depth == stack.count)
            (void)OPH_APPEND(stack.items, stack.count);
        stack.items[depth++] = node;
        node = next;
        node->stamp = open;
        node->n_visited = 0;
    }
    return sorted;
}
