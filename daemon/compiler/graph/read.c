/* Reads a graph's text, node by node. */
#include "emit/emitter.h"
#include "reader.h"

#define MAX_LISTED 8 /* of a node's inputs or outputs, in its label */

static json_t *parse(const char *text, json_error_t *error)
{
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, error);
    return root ? oph_graph_keep(root) : NULL;
}

const char **oph_graph_needs(const char *text)
{
    json_t *nodes = json_object_get(parse(text, NULL), "nodes"),
           *seen = oph_graph_keep(json_object());
    const char **names = oph_pool_alloc((OPH_MAX_GRAPH_CALLS + 1) * sizeof *names);
    for (size_t i = 0, count = 0; i < json_array_size(nodes) && count < OPH_MAX_GRAPH_CALLS; i++) {
        const char *name = json_string_value(json_object_get(json_array_get(nodes, i), "call"));
        if (name && !json_object_get(seen, name) && json_object_set(seen, name, json_true()) == 0)
            names[count++] = name;
    }
    return names;
}

static const char *listed(json_t *list, bool is_inner)
{
    struct oph_code words = {0};
    for (size_t i = 0; i < json_array_size(list) && i <= MAX_LISTED; i++) {
        json_t *item = json_array_get(list, i);
        if (i == MAX_LISTED || (is_inner && json_is_array(item)))
            oph_code_line(&words, "...");
        else if (json_is_array(item))
            oph_code_line(&words, "[%s]", listed(item, true));
        else if (json_is_number(item))
            oph_code_line(&words, "%g", json_number_value(item));
        else
            oph_code_line(&words, "%.40s", json_string_value(item) ?: "_");
    }
    return oph_code_join(&words, ", ");
}

static struct oph_origin *origin_new(const char *name, size_t number, const char *label)
{
    char *line = oph_pool_format("%s", label);
    for (char *c = line; *c; c++)
        *c = (char)(*c < ' ' || *c > '~' ? '?' : *c);
    struct oph_origin *origin = oph_pool_alloc(sizeof *origin);
    *origin = (struct oph_origin){name, .spot = {"graph", line, line, number}};
    return origin;
}

static void read_input(struct oph_reader *reader, json_t *input)
{
    struct oph_graph *graph = reader->graph;
    oph_read_keys(reader, input, "name dtype shape");
    const char *name = oph_read_new_name(reader, json_object_get(input, "name"));
    json_t *shape = oph_read_list(reader, input, "shape", 0, OPH_MAX_RANK);
    if (!shape)
        oph_graph_fail(graph, "the input \"%s\" has no \"shape\"", name);
    struct oph_array *array = oph_pool_alloc(sizeof *array);
    *array = (struct oph_array){name, oph_read_dtype(reader, input), OPH_INPUT,
                                .rank = (int)json_array_size(shape)};
    struct oph_dim *dims[OPH_MAX_RANK];
    for (int axis = 0; axis < array->rank; axis++) {
        array->extents[axis] = oph_extent_new(oph_pool_format("%s_%d", name, axis))->expr;
        dims[axis] = oph_dim_of(array->extents[axis]);
        dims[axis]->is_of_input = true;
    }
    graph->origin = origin_new(name, 0, name);
    struct oph_graph_value *value = oph_node_new(graph, OPH_N_INPUT, NULL, 0, 1)->values;
    oph_value_describe(value, array->type, array->rank, dims);
    oph_read_shape(reader, shape, value);
    oph_value_storage(value)->array = array;
    *OPH_APPEND(graph->program->arrays, graph->program->n_arrays) = array;
    *OPH_APPEND(graph->inputs, graph->n_inputs) = value;
    oph_read_define(reader, json_object_get(input, "name"), (struct oph_operand){.value = value});
}

static void read_attr(struct oph_reader *reader, json_t *attr)
{
    struct oph_program *program = reader->graph->program;
    oph_read_keys(reader, attr, "name default");
    json_t *name = json_object_get(attr, "name");
    const struct oph_expr *value =
        oph_read_operand(reader, json_object_get(attr, "default")).scalar;
    if (!value || !oph_is_constant(value))
        oph_graph_fail(reader->graph, "an attribute's \"default\" is a number");
    struct oph_var *var =
        oph_var_new(oph_read_new_name(reader, name), value->type, false, __builtin_inf());
    var->is_attr = true;
    size_t count = program->n_attrs;
    *OPH_APPEND(reader->graph->defaults, count) = value;
    *OPH_APPEND(program->attrs, program->n_attrs) = var;
    oph_read_define(reader, name, (struct oph_operand){.scalar = var->expr});
}

static void read_upstream(struct oph_reader *reader)
{
    oph_read_keys(reader, reader->node, "op inputs outputs");
    struct oph_graph_value *like =
        *oph_read_values(reader, oph_read_list(reader, reader->node, "inputs", 1, 1));
    struct oph_graph_value *value = oph_node_new(reader->graph, OPH_N_UPSTREAM, NULL, 0, 1)->values;
    oph_value_describe(value, like->type, like->rank, like->dims);
    oph_read_results(reader, &value, 1);
}

static void require_alike(struct oph_graph *graph, struct oph_graph_value *gradient,
                          struct oph_graph_value *value, const char *what)
{
    if (gradient->type != value->type)
        oph_graph_fail(graph, "%s is %s, expected %s", what, oph_type_name(gradient->type),
                       oph_type_name(value->type));
    oph_shapes_join(graph, gradient, value);
}

static struct oph_node *read_rule(struct oph_reader *reader, json_t *map)
{
    struct oph_graph *graph = reader->graph;
    oph_read_keys(reader, map, "for upstream gradients");
    struct oph_node *mark = oph_read_value(reader, json_object_get(map, "for"))->node;
    if (mark->kind == OPH_N_MARK && !mark->op_name)
        mark = mark->operands[0]->node;
    if (mark->kind != OPH_N_MARK || !mark->op_name || mark->rule)
        oph_graph_fail(graph, "each rule is \"for\" an output of a call that has no other");
    size_t n_inputs = mark->n_operands - mark->n_values;
    struct oph_rule *rule = mark->rule = oph_pool_alloc(sizeof *rule);
    rule->upstream = oph_read_values(
        reader, oph_read_list(reader, map, "upstream", mark->n_values, mark->n_values));
    for (size_t i = 0; i < mark->n_values; i++) {
        if (rule->upstream[i]->node->kind != OPH_N_UPSTREAM)
            oph_graph_fail(graph, "a rule's \"upstream\" come from the op \"upstream\"");
        require_alike(graph, rule->upstream[i], &mark->values[i], "an upstream gradient");
    }
    json_t *names = oph_read_list(reader, map, "gradients", n_inputs, n_inputs);
    rule->gradients = oph_pool_alloc(n_inputs * sizeof(struct oph_graph_value *));
    for (size_t i = 0; i < n_inputs; i++) {
        if (json_is_null(json_array_get(names, i)))
            continue;
        rule->gradients[i] = oph_read_value(reader, json_array_get(names, i));
        require_alike(graph, rule->gradients[i], mark->operands[mark->n_values + i],
                      oph_pool_format("gradient %zu of op \"%s\"", i, mark->op_name));
    }
    return mark;
}

/* An op in it that keeps a state or decides a size runs even if no gradient has reached it. */
static void end_rule(struct oph_graph *graph, struct oph_node *mark)
{
    for (size_t i = 0; i < mark->n_values; i++) {
        struct oph_graph_value *upstream = mark->rule->upstream[i];
        if (!upstream->alias && !oph_type_is_opaque(upstream->type))
            upstream->alias = oph_make_fill(graph, upstream, oph_constant(upstream->type, 0));
    }
    mark->rule = NULL;
}

static void read_grad(struct oph_reader *reader)
{
    struct oph_graph *graph = reader->graph;
    json_t *node = reader->node;
    oph_read_keys(reader, node, "op inputs by upstream rules outputs");
    json_t *of_names = oph_read_list(reader, node, "inputs", 1, OPH_MAX_GRAPH_NODES);
    json_t *by_names = oph_read_list(reader, node, "by", 1, OPH_MAX_GRAPH_NODES);
    size_t n_of = json_array_size(of_names), n_by = json_array_size(by_names);
    bool has_upstream = json_object_get(node, "upstream");
    struct oph_graph_value **of = oph_read_values(reader, of_names),
                           **by = oph_read_values(reader, by_names);
    struct oph_graph_value **upstream = oph_read_values(
        reader, has_upstream ? oph_read_list(reader, node, "upstream", n_of, n_of) : of_names);
    for (size_t i = 0; i < n_of + n_by; i++) {
        struct oph_graph_value *value = i < n_of ? of[i] : by[i - n_of];
        if (!oph_type_is_float(value->type))
            oph_graph_fail(
                graph, "only floats have gradients, as float16, float32 or float64, and it got %s",
                oph_type_name(value->type));
        if (i < n_of && !has_upstream)
            upstream[i] = oph_make_fill(graph, value, oph_real(value->type, 1));
        if (i < n_of)
            require_alike(graph, upstream[i], value, "an upstream gradient");
    }
    json_t *rules = oph_read_list(reader, node, "rules", 0, OPH_MAX_GRAPH_CALLS);
    struct oph_nodes ruled = {0};
    for (size_t i = 0; i < json_array_size(rules); i++)
        *OPH_APPEND(ruled.items, ruled.count) = read_rule(reader, json_array_get(rules, i));
    oph_graph_differentiate(graph, of, upstream, n_of, by, n_by);
    for (size_t i = 0; i < ruled.count; i++)
        end_rule(graph, ruled.items[i]);
    oph_read_results(reader, by, n_by);
}

static void read_node(struct oph_reader *reader, json_t *node, size_t number)
{
    const char *op = json_string_value(json_object_get(node, "op"));
    const char *callee = json_string_value(json_object_get(node, "call"));
    json_t *outputs = json_object_get(node, "outputs"), *first = json_array_get(outputs, 0);
    for (size_t i = 1; json_is_null(first); i++)
        first = json_array_get(outputs, i);
    first = json_array_get(first, 0) ?: first;
    struct oph_origin *origin = reader->graph->origin =
        origin_new(oph_pool_format("node%zu", number), number,
                   oph_pool_format("%s%s%.100s(%s)", listed(outputs, false), outputs ? " = " : "",
                                   op ?: callee ?: "", listed(json_object_get(node, "inputs"), false)));
    if (first)
        origin->name = oph_read_new_name(reader, first);
    reader->node = node;
    if (!op == !callee)
        oph_graph_fail(reader->graph, "a node is a map with either \"op\" or \"call\"");
    if (callee)
        oph_read_call(reader);
    else if (oph_streq(op, "grad"))
        read_grad(reader);
    else if (oph_streq(op, "upstream"))
        read_upstream(reader);
    else
        oph_read_standard(reader, op);
}

static json_t *names_to_mark(json_t *nodes)
{
    json_t *marked = oph_graph_keep(json_object());
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *by = json_object_get(json_array_get(nodes, i), "by");
        for (size_t k = 0; k < json_array_size(by); k++)
            json_object_set(marked, json_string_value(json_array_get(by, k)) ?: "", json_true());
    }
    return marked;
}

void oph_graph_read_text(struct oph_graph *graph, const char *text)
{
    json_error_t error;
    json_t *root = parse(text, &error);
    if (!root)
        oph_graph_fail(graph, "it is no JSON: %s, at byte %d", error.text, error.position);
    struct oph_reader reader = {graph, .names = oph_graph_keep(json_object())};
    oph_read_keys(&reader, root, "inputs attrs nodes outputs fuse profile");
    graph->fuses = oph_read_flag(&reader, root, "fuse", true);
    graph->profiles = oph_read_flag(&reader, root, "profile", false);
    json_t *nodes = oph_read_list(&reader, root, "nodes", 0, OPH_MAX_GRAPH_NODES);
    json_t *inputs = oph_read_list(&reader, root, "inputs", 0, OPH_MAX_TENSORS - 2);
    json_t *attrs = oph_read_list(&reader, root, "attrs", 0, OPH_MAX_ATTRS);
    json_t *outputs = oph_read_list(&reader, root, "outputs", 1,
                                    OPH_MAX_TENSORS - json_array_size(inputs) - graph->profiles);
    reader.marked = names_to_mark(nodes);
    for (size_t i = 0; i < json_array_size(inputs); i++)
        read_input(&reader, json_array_get(inputs, i));
    for (size_t i = 0; i < json_array_size(attrs); i++)
        read_attr(&reader, json_array_get(attrs, i));
    for (size_t i = 0; i < json_array_size(nodes); i++)
        read_node(&reader, json_array_get(nodes, i), i + 1);
    graph->origin = origin_new("output", 0, "the outputs");
    graph->outputs = oph_read_values(&reader, outputs);
    graph->n_outputs = json_array_size(outputs);
}
