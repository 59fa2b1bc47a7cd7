/* Reads a node that calls an op of the catalogue. */
#include "reader.h"

#include "protocol/value.h"

static bool read_scalar(struct oph_reader *reader, oph_attr_type type, json_t *json, oph_value *out)
{
    if (type == OPH_ATTR_STR)
        return (out->s = json_string_value(json));
    const struct oph_expr *number = oph_read_operand(reader, json).scalar;
    if (!number || !oph_is_constant(number))
        return false;
    if (type == OPH_ATTR_FLOAT)
        out->f = oph_cast(OPH_T_F64, number)->real;
    else if (type == OPH_ATTR_INT)
        out->i = number->integer;
    else
        out->b = number->integer;
    return type == OPH_ATTR_FLOAT ? number->type != OPH_T_BOOL
                                  : number->type == (type == OPH_ATTR_INT ? OPH_T_I64 : OPH_T_BOOL);
}

static bool read_value(struct oph_reader *reader, oph_attr_type type, json_t *json, oph_value *out)
{
    if (!oph_attr_is_list(type))
        return read_scalar(reader, type, json, out);
    oph_attr_type inner = oph_attr_element_type(type);
    size_t count = json_array_size(json);
    size_t size = inner == OPH_ATTR_BOOL       ? sizeof(bool)
                  : inner == OPH_ATTR_INT_LIST ? sizeof(oph_int_list)
                                               : sizeof(int64_t);
    char *items = oph_pool_alloc(count * size);
    for (size_t i = 0; i < count; i++) {
        oph_value item;
        if (!read_value(reader, inner, json_array_get(json, i), &item))
            return false;
        memcpy(items + i * size, &item, size);
    }
    out->ints = (oph_int_list){(const void *)items, (int64_t)count}; /* all lists have its layout */
    return json_is_array(json);
}

static void read_attrs(struct oph_reader *reader, struct oph_call_site *site)
{
    const struct oph_schema *schema = site->use->schema;
    json_t *attrs = json_object_get(reader->node, "attrs"), *json;
    if (attrs && !json_is_object(attrs))
        oph_graph_fail(reader->graph, "\"attrs\" is no map");
    oph_attr_values_init(&site->attrs, schema);
    oph_error err;
    const char *name;
    json_object_foreach (attrs, name, json) {
        int index = oph_schema_find_attr(schema, name);
        oph_attr attr = {name, .type = index < 0 ? OPH_ATTR_INT : schema->attrs[index].type};
        if (index >= 0 && !read_value(reader, attr.type, json, &attr.value))
            oph_graph_fail(reader->graph, "attribute \"%s\" takes a constant of the type %s", name,
                           oph_attr_type_name(attr.type));
        if (oph_attr_check(&attr, &err) ||
            oph_attr_values_apply(&site->attrs, schema, &attr, 1, &err))
            oph_graph_fail(reader->graph, "%s", err.message);
    }
    if (oph_attr_values_check(&site->attrs, schema, &err))
        oph_graph_fail(reader->graph, "%s", err.message);
}

static const char *printed(oph_attr_type type, const oph_value *value)
{
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file)
        abort();
    oph_value_print(file, type, value);
    fclose(file);
    return oph_pool_adopt(text, free);
}

/* A registered gradient has the defaults in its own nodes, which no reload would change. */
static void check_defaults(struct oph_reader *reader, const struct oph_call_site *site)
{
    const struct oph_schema *schema = site->use->schema;
    const char *name;
    json_t *json;
    json_object_foreach (json_object_get(reader->node, "defaults"), name, json) {
        int index = oph_schema_find_attr(schema, name);
        oph_attr_type type = index < 0 ? OPH_ATTR_INT : schema->attrs[index].type;
        oph_value value;
        if (index < 0 || !read_value(reader, type, json, &value) ||
            !oph_streq(printed(type, &value), printed(type, &site->attrs.values[index])))
            oph_graph_fail(reader->graph, "the default of \"%.100s\" is no longer the graph's",
                           name);
    }
}

/* Likewise, the graph has made its rule from the gradient that the manifest named then. */
static void check_gradient(struct oph_reader *reader, const struct oph_call_site *site)
{
    json_t *counted_on = json_object_get(reader->node, "gradient");
    if (counted_on && !oph_streq(json_string_value(counted_on), site->use->schema->gradient ?: ""))
        oph_graph_fail(reader->graph, "the op's \"gradient\" is no longer the graph's");
}

static bool is_changed_and_not_returned(const struct oph_schema *schema, size_t input)
{
    for (size_t i = schema->n_inputs; i < oph_schema_tensor_count(schema); i++)
        if (oph_schema_inplace_input(schema, i) == (int)input)
            return false;
    return schema->tensors[input].mutable;
}

/* `given` is a name, a list of them, or null. `names` has all in a row. */
static void read_tensor(struct oph_reader *reader, struct oph_call_site *site, size_t slot,
                        json_t *given, json_t **names)
{
    const struct oph_schema_tensor *tensor = &site->use->schema->tensors[slot];
    if (tensor->optional && (!given || json_is_null(given)))
        return;
    if (tensor->list != json_is_array(given))
        oph_graph_fail(reader->graph, "\"%s\" takes %s", tensor->name,
                       tensor->list ? "a list" : "one name");
    for (size_t i = 0; i < (tensor->list ? json_array_size(given) : 1); i++) {
        if (site->n_items == OPH_MAX_CALL_TENSORS)
            oph_graph_fail(reader->graph, "a call has at most %d tensors", OPH_MAX_CALL_TENSORS);
        names[site->n_items] = tensor->list ? json_array_get(given, i) : given;
        site->slots[site->n_items++] = slot;
    }
}

static void read_changed(struct oph_reader *reader, struct oph_call_site *site, size_t slot,
                         json_t *given, json_t **names)
{
    size_t expected = site->n_items;
    for (size_t i = 0; i < site->n_inputs; i++)
        expected += site->slots[i] == slot;
    if (given)
        read_tensor(reader, site, slot, given, names);
    if (site->n_items != expected)
        oph_graph_fail(reader->graph,
                       "op \"%s\" changes its input \"%s\" and does not return it, so \"outputs\" "
                       "must go on to name what becomes of it",
                       site->use->schema->name, site->use->schema->tensors[slot].name);
}

static void read_items(struct oph_reader *reader, struct oph_call_site *site, json_t **out_names)
{
    const struct oph_schema *schema = site->use->schema;
    size_t n_changed = 0, place = 0;
    for (size_t slot = 0; slot < schema->n_inputs; slot++)
        n_changed += is_changed_and_not_returned(schema, slot);
    json_t *inputs =
        oph_read_list(reader, reader->node, "inputs", schema->min_inputs, schema->n_inputs);
    json_t *outputs = oph_read_list(reader, reader->node, "outputs", schema->n_outputs,
                                    schema->n_outputs + n_changed);
    for (size_t slot = 0; slot < schema->n_inputs; slot++)
        read_tensor(reader, site, slot, json_array_get(inputs, slot), out_names);
    for (; site->n_inputs < site->n_items; site->n_inputs++)
        site->items[site->n_inputs] = oph_read_value(reader, out_names[site->n_inputs]);
    for (size_t slot = schema->n_inputs; slot < oph_schema_tensor_count(schema); slot++)
        read_tensor(reader, site, slot, json_array_get(outputs, place++), out_names);
    for (size_t slot = 0; slot < schema->n_inputs; slot++)
        if (is_changed_and_not_returned(schema, slot))
            read_changed(reader, site, slot, json_array_get(outputs, place++), out_names);
    size_t n_outputs = site->n_items - site->n_inputs;
    json_t *types = oph_read_list(reader, reader->node, "types", 0, n_outputs);
    for (size_t i = 0; i < json_array_size(types); i++)
        oph_read_keys(reader, site->wishes[site->n_inputs + i] = json_array_get(types, i),
                      "dtype shape");
}

int oph_call_source(const struct oph_call_site *site, size_t item)
{
    const struct oph_schema *schema = site->use->schema;
    size_t slot = site->slots[item], source = 0;
    int input = slot < schema->n_inputs ? (int)slot : oph_schema_inplace_input(schema, slot);
    if (input < 0)
        return -1;
    while (site->slots[source] != (size_t)input)
        source++;
    for (size_t before = item; before > site->n_inputs && site->slots[--before] == slot;)
        source++;
    return (int)source;
}

static size_t read_state(struct oph_reader *reader, const struct oph_schema *schema)
{
    json_t *name = json_object_get(reader->node, "state");
    bool is_stateful = schema->traits & OPH_IS_STATEFUL;
    if (is_stateful ? !json_is_string(name) : name != NULL)
        oph_graph_fail(reader->graph, "op \"%s\" is %s", schema->name,
                       is_stateful ? "stateful, so \"state\" must name its state"
                                   : "not stateful, and takes no \"state\"");
    if (!is_stateful)
        return 0;
    size_t *number = oph_graph_memo(
        reader->graph, oph_pool_format("state %s %s", schema->name, json_string_value(name)));
    return *number = *number ?: ++reader->graph->n_states;
}

static const struct oph_graph_use *find_use(struct oph_graph *graph, const char *name)
{
    for (size_t i = 0; i < graph->n_uses; i++)
        if (oph_streq(graph->uses[i].schema->name, name))
            return &graph->uses[i];
    oph_graph_fail(graph, "there is no op \"%.100s\"", name);
}

/* Two calls are equal when their nodes say the same, but for names. */
static const char *call_key(json_t *node, const struct oph_call_site *site)
{
    json_t *facts = oph_graph_keep(json_copy(node)), *slots = json_array();
    json_object_del(facts, "outputs");
    json_object_del(facts, "defaults");
    json_object_del(facts, "gradient");
    for (size_t i = 0; i < site->n_items; i++)
        json_array_append_new(slots, json_integer((json_int_t)site->slots[i]));
    json_object_set_new(facts, "inputs", slots);
    return oph_pool_adopt(json_dumps(facts, JSON_SORT_KEYS), free);
}

/* The mark has the results and the inputs as the text knows them, for a registered gradient. */
static struct oph_node *mark_of(struct oph_graph *graph, const struct oph_call_site *site,
                                struct oph_graph_value *const *results)
{
    size_t n_results = site->n_items - site->n_inputs;
    struct oph_node *mark = oph_node_new(graph, OPH_N_MARK, results, n_results, n_results);
    for (size_t i = 0; i < site->n_inputs; i++)
        *OPH_APPEND(mark->operands, mark->n_operands) = site->items[i];
    for (size_t i = 0; i < n_results; i++)
        oph_value_describe(&mark->values[i], results[i]->type, results[i]->rank, results[i]->dims);
    mark->op_name = site->use->schema->name;
    return mark;
}

void oph_read_call(struct oph_reader *reader)
{
    struct oph_graph *graph = reader->graph;
    oph_read_keys(reader, reader->node,
                  "call inputs outputs attrs defaults gradient types formats state");
    if (++reader->n_calls > OPH_MAX_GRAPH_CALLS)
        oph_graph_fail(graph, "a graph has at most %d calls", OPH_MAX_GRAPH_CALLS);
    struct oph_call_site *site = oph_pool_alloc(sizeof *site);
    site->use = find_use(graph, json_string_value(json_object_get(reader->node, "call")));
    json_t *names[OPH_MAX_CALL_TENSORS] = {0};
    read_attrs(reader, site);
    check_defaults(reader, site);
    check_gradient(reader, site);
    read_items(reader, site, names);
    site->state = read_state(reader, site->use->schema);
    struct oph_node *unshared = NULL, **known = &unshared;
    if (!site->state)
        known = oph_node_find(graph, call_key(reader->node, site), site->items, site->n_inputs);
    if (!*known && site->use->kernel)
        oph_call_kernel(graph, site);
    else if (!*known)
        oph_call_foreign(reader, site);
    struct oph_node *mark = *known =
        mark_of(graph, site, *known ? (*known)->operands : site->items + site->n_inputs);
    for (size_t i = site->n_inputs; i < site->n_items; i++) {
        struct oph_graph_value *value = &mark->values[i - site->n_inputs];
        json_t *wish = site->wishes[i];
        if (json_object_get(wish, "dtype") && oph_read_dtype(reader, wish) != value->type)
            oph_graph_fail(graph, "output \"%s\" is %s, and the graph was made for another dtype",
                           site->use->schema->tensors[site->slots[i]].name,
                           oph_type_name(value->type));
        if (json_object_get(wish, "shape"))
            oph_read_shape(reader, json_object_get(wish, "shape"), value);
        oph_read_define(reader, names[i], (struct oph_operand){.value = value});
    }
}
