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

/* Each gives a tensor's name, a list of them, or null. `out_names` has them in a row. */
static void read_items(struct oph_reader *reader, struct oph_call_site *site, json_t **out_names)
{
    const struct oph_schema *schema = site->use->schema;
    json_t *inputs =
        oph_read_list(reader, reader->node, "inputs", schema->min_inputs, schema->n_inputs);
    json_t *outputs =
        oph_read_list(reader, reader->node, "outputs", schema->n_outputs, schema->n_outputs);
    for (size_t slot = 0; slot < oph_schema_tensor_count(schema); slot++) {
        const struct oph_schema_tensor *tensor = &schema->tensors[slot];
        bool is_input = slot < schema->n_inputs;
        json_t *given = is_input ? json_array_get(inputs, slot)
                                 : json_array_get(outputs, slot - schema->n_inputs);
        if (tensor->optional && (!given || json_is_null(given)))
            continue;
        if (tensor->list != json_is_array(given))
            oph_graph_fail(reader->graph, "\"%s\" takes %s", tensor->name,
                           tensor->list ? "a list" : "one name");
        for (size_t i = 0; i < (tensor->list ? json_array_size(given) : 1); i++) {
            if (site->n_items == OPH_MAX_CALL_TENSORS)
                oph_graph_fail(reader->graph, "a call has at most %d tensors",
                               OPH_MAX_CALL_TENSORS);
            json_t *name = out_names[site->n_items] =
                tensor->list ? json_array_get(given, i) : given;
            site->items[site->n_items] = is_input ? oph_read_value(reader, name) : NULL;
            site->slots[site->n_items++] = slot;
            site->n_inputs += is_input;
        }
    }
    size_t n_outputs = site->n_items - site->n_inputs;
    json_t *types = oph_read_list(reader, reader->node, "types", 0, n_outputs);
    for (size_t i = 0; i < json_array_size(types); i++)
        oph_read_keys(reader, site->wishes[site->n_inputs + i] = json_array_get(types, i),
                      "dtype shape");
}

/* A graph's values never change, and all memory is taken before it runs. */
static const char *obstacle(const struct oph_schema *schema)
{
    if (schema->traits & OPH_IS_STATEFUL)
        return "it is stateful";
    bool sees_values = false;
    for (size_t i = 0; i < schema->n_inputs; i++) {
        bool is_returned = false;
        for (size_t k = schema->n_inputs; k < oph_schema_tensor_count(schema); k++)
            is_returned |= oph_schema_inplace_input(schema, k) == (int)i;
        if (schema->tensors[i].mutable && !is_returned)
            return oph_pool_format("it changes its input \"%s\", and does not return it",
                                   schema->tensors[i].name);
        sees_values |= schema->tensors[i].values;
    }
    return sees_values ? "it needs its inputs' values before it runs" : NULL;
}

static const struct oph_graph_use *find_use(struct oph_graph *graph, const char *name)
{
    for (size_t i = 0; i < graph->n_uses; i++) {
        const struct oph_schema *schema = graph->uses[i].schema;
        if (!oph_streq(schema->name, name))
            continue;
        if (obstacle(schema))
            oph_graph_fail(graph, "op \"%s\" cannot be in a graph, since %s", name,
                           obstacle(schema));
        return &graph->uses[i];
    }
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
    oph_read_keys(reader, reader->node, "call inputs outputs attrs defaults gradient types formats");
    if (++reader->n_calls > OPH_MAX_GRAPH_CALLS)
        oph_graph_fail(graph, "a graph has at most %d calls", OPH_MAX_GRAPH_CALLS);
    struct oph_call_site *site = oph_pool_alloc(sizeof *site);
    site->use = find_use(graph, json_string_value(json_object_get(reader->node, "call")));
    json_t *names[OPH_MAX_CALL_TENSORS] = {0};
    read_attrs(reader, site);
    check_defaults(reader, site);
    check_gradient(reader, site);
    read_items(reader, site, names);
    struct oph_node **known =
        oph_node_find(graph, call_key(reader->node, site), site->items, site->n_inputs);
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
