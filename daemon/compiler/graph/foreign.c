/* Makes a node of an op that the worker calls between the graph's own steps. Its dtypes and ranks
 * come from its schema here, and its outputs' extents from the worker: before the graph runs where
 * they can be inferred, and else with the call. */
#include "reader.h"

#include "protocol/infer.h"

struct foreign {
    struct oph_reader *reader;
    struct oph_call_site *site;
    oph_tensor tensors[OPH_MAX_CALL_TENSORS], lists[OPH_MAX_TENSORS];
    const oph_tensor *inputs[OPH_MAX_TENSORS];
    const char *formats[OPH_MAX_TENSORS];
    struct oph_match match;
    struct oph_match_options options;
    oph_spec specs[OPH_MAX_CALL_TENSORS];
    bool needs_data; /* to tell its outputs' shapes, or whether it takes the call */
};

static void need(struct foreign *foreign, oph_status status, const oph_error *err)
{
    if (status != OPH_OK)
        oph_graph_fail(foreign->reader->graph, "%s", err->message);
}

static void read_formats(struct foreign *foreign)
{
    json_t *formats = json_object_get(foreign->reader->node, "formats"), *format;
    const char *name;
    json_object_foreach (formats, name, format) {
        int slot = oph_schema_find_tensor(foreign->site->use->schema, name);
        if (slot < 0 || !(foreign->formats[slot] = json_string_value(format)))
            oph_graph_fail(foreign->reader->graph, "\"formats\" maps tensors' names to formats");
    }
    foreign->options =
        (struct oph_match_options){true, .formats = formats ? foreign->formats : NULL};
}

static void match_inputs(struct foreign *foreign)
{
    const struct oph_call_site *site = foreign->site;
    const struct oph_schema *schema = site->use->schema;
    for (size_t i = 0, first = 0; i < site->n_inputs; i++) {
        const struct oph_graph_value *value = site->items[i];
        int64_t *shape = foreign->specs[i].shape;
        for (int axis = 0; axis < value->rank; axis++) {
            const struct oph_expr *extent = oph_dim_expr(value->dims[axis]);
            shape[axis] = oph_is_constant(extent) ? extent->integer : OPH_UNKNOWN;
        }
        foreign->tensors[i] =
            (oph_tensor){.ndim = value->rank, .dtype = oph_type_dtype(value->type), .shape = shape};
        size_t slot = site->slots[i];
        foreign->needs_data |=
            schema->tensors[slot].values || oph_dtype_is_bytes(foreign->tensors[i].dtype);
        first = site->slots[first] == slot ? first : i;
        foreign->lists[slot] = oph_tensor_list_wrap(&foreign->tensors[first], i + 1 - first);
        foreign->inputs[slot] =
            schema->tensors[slot].list ? &foreign->lists[slot] : &foreign->tensors[i];
    }
    oph_error err;
    need(foreign,
         oph_match_inputs_with(&foreign->match, schema, foreign->inputs, schema->n_inputs,
                               site->attrs.values, &foreign->options, &err),
         &err);
}

static void match_item(struct foreign *foreign, size_t item, int64_t place)
{
    struct oph_reader *reader = foreign->reader;
    const struct oph_schema *schema = foreign->site->use->schema;
    json_t *wish = foreign->site->wishes[item];
    json_t *extents = oph_read_list(reader, wish, "shape", 0, OPH_MAX_RANK);
    int64_t shape[OPH_MAX_RANK];
    for (size_t axis = 0; axis < json_array_size(extents); axis++) {
        json_t *extent = json_array_get(extents, axis);
        shape[axis] = json_is_null(extent) ? OPH_UNKNOWN : oph_read_extent(reader, extent);
    }
    oph_dtype dtype = json_object_get(wish, "dtype") ? oph_type_dtype(oph_read_dtype(reader, wish))
                                                     : (oph_dtype){0};
    oph_tensor wanted = {.ndim = extents ? (int32_t)json_array_size(extents) : OPH_UNKNOWN,
                         .dtype = dtype,
                         .shape = shape};
    size_t slot = foreign->site->slots[item];
    oph_spec *spec = &foreign->specs[item];
    oph_error err;
    need(
        foreign,
        oph_match_output_item(&foreign->match, slot - schema->n_inputs, place, &wanted, spec, &err),
        &err);
    if (spec->ndim == OPH_UNKNOWN)
        oph_graph_fail(reader->graph,
                       "the schema leaves the rank of \"%s\" open, so \"types\" must give it",
                       schema->tensors[slot].name);
    if (!oph_dtype_name(spec->dtype))
        oph_graph_fail(reader->graph,
                       "the schema leaves the dtype of \"%s\" open, so \"types\" must give it",
                       schema->tensors[slot].name);
}

static void match_outputs(struct foreign *foreign)
{
    const struct oph_call_site *site = foreign->site;
    const struct oph_schema *schema = site->use->schema;
    oph_error err;
    for (size_t output = 0, item = site->n_inputs; output < schema->n_outputs; output++) {
        size_t slot = schema->n_inputs + output;
        int64_t count, given = 0;
        need(foreign, oph_match_output_count(&foreign->match, output, &count, &err), &err);
        while (item + (size_t)given < site->n_items && site->slots[item + (size_t)given] == slot)
            given++;
        if (count != OPH_UNKNOWN && given != count && (given || !schema->tensors[slot].optional))
            oph_graph_fail(foreign->reader->graph,
                           "output \"%s\" has %lld items, and got %lld names",
                           schema->tensors[slot].name, (long long)count, (long long)given);
        if (!given)
            need(foreign, oph_match_skip_output(&foreign->match, output, &err), &err);
        for (int64_t place = 0; place < given; place++)
            match_item(foreign, item++, place);
    }
}

static size_t add_callee(struct foreign *foreign)
{
    struct oph_graph *graph = foreign->reader->graph;
    const struct oph_schema *schema = foreign->site->use->schema;
    struct oph_graph_callee callee = {.use = foreign->site->use};
    oph_match_variant(&foreign->match, &callee.variant);
    for (size_t i = 0; i < OPH_MAX_SPECIALIZED; i++)
        if (callee.variant.extents[i] < 0)
            oph_graph_fail(graph, "op \"%s\" is built for each shape, so \"expect\" must fix %s",
                           schema->name, oph_schema_specialized(schema, i));
    char name[OPH_VARIANT_NAME_SIZE];
    oph_variant_name(schema, &callee.variant, name);
    size_t *number = oph_graph_memo(graph, oph_pool_format("callee %s %s", schema->name, name));
    if (!*number) {
        *OPH_APPEND(graph->callees, graph->n_callees) = callee;
        *number = graph->n_callees;
    }
    return *number - 1;
}

static void add_output(struct foreign *foreign, struct oph_node *node, size_t item)
{
    struct oph_graph *graph = foreign->reader->graph;
    struct oph_call_site *site = foreign->site;
    const struct oph_schema *schema = site->use->schema;
    struct oph_graph_value *value = &node->values[item - site->n_inputs];
    size_t slot = site->slots[item];
    int source = oph_call_source(site, item);
    if (source >= 0) {
        struct oph_graph_value *copy = node->operands[source];
        oph_value_describe(value, copy->type, copy->rank, copy->dims);
        value->storage = oph_value_storage(copy);
        site->items[item] =
            schema->tensors[site->slots[source]].fortran ? oph_make_reversed(graph, value) : value;
        return;
    }
    const oph_spec *spec = &foreign->specs[item];
    bool is_late = foreign->needs_data || oph_schema_is_bounded(schema, slot) ||
                   oph_dtype_is_bytes(spec->dtype);
    struct oph_dim *dims[OPH_MAX_RANK];
    for (int axis = 0; axis < spec->ndim; axis++) {
        if (spec->shape[axis] >= 0) {
            dims[axis] = oph_dim_of(oph_index(spec->shape[axis]));
            continue;
        }
        struct oph_var *extent =
            oph_extent_new(oph_pool_format("%s_%d", graph->origin->name, axis));
        if (is_late)
            extent->phase = node->phase = node->phase ?: oph_phase_begin(graph);
        dims[axis] = oph_dim_of(extent->expr);
    }
    oph_value_describe(value, oph_type_or_opaque(spec->dtype), spec->ndim, dims);
    oph_call_add_item(node->call, slot, value)->is_late = is_late;
    oph_value_storage(value)->is_from_worker = is_late;
    for (int axis = 0; schema->tensors[slot].fortran && axis < spec->ndim; axis++)
        value->dims[axis] = dims[spec->ndim - 1 - axis];
    site->items[item] = schema->tensors[slot].fortran ? oph_make_reversed(graph, value) : value;
}

void oph_call_foreign(struct oph_reader *reader, struct oph_call_site *site)
{
    struct oph_graph *graph = reader->graph;
    const struct oph_schema *schema = site->use->schema;
    struct foreign *foreign = oph_pool_alloc(sizeof *foreign);
    foreign->reader = reader;
    foreign->site = site;
    read_formats(foreign);
    match_inputs(foreign);
    match_outputs(foreign);

    struct oph_node *node = oph_node_new(graph, OPH_N_CALL, site->items, site->n_inputs,
                                         site->n_items - site->n_inputs);
    node->op_name = schema->name;
    struct oph_call *call = node->call = oph_pool_alloc(sizeof *call);
    *call = (struct oph_call){
        "run",
        oph_pool_format("op \"%.64s\" (version %s)", schema->name, site->use->version),
        add_callee(foreign),
        schema,
        site->attrs.values,
        .n_inputs = site->n_inputs,
        .state = site->state};
    for (size_t i = 0; i < site->n_inputs; i++) {
        const struct oph_schema_tensor *tensor = &schema->tensors[site->slots[i]];
        oph_call_add_item(call, site->slots[i], site->items[i]);
        if (tensor->fortran)
            node->operands[i] = oph_make_reversed(graph, node->operands[i]);
        if (tensor->mutable || tensor->clobber)
            node->operands[i] = oph_make_copy(graph, node->operands[i]);
    }
    for (size_t i = site->n_inputs; i < site->n_items; i++)
        add_output(foreign, node, i);
    if (!foreign->needs_data)
        oph_block_add(&graph->prologue, OPH_STMT(INFER, .call = call));
    if (node->phase || site->state)
        *OPH_APPEND(graph->pinned.items, graph->pinned.count) = node;
}
