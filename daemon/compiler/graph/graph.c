/* Takes a graph from its text to its schema, and to code. */
#include "emit/emitter.h"
#include "front/lower.h"
#include "plan.h"
#include "reader.h"

#define MAX_EXTENT_TERMS 16 /* in the schema's text for one */

struct compiled {
    struct oph_graph graph;
    struct oph_nodes nodes;
    struct oph_plan plan;
    size_t n_names; /* of dimensions */
    struct oph_graph_summary summary;
};

/* NULL for what the schema cannot say. */
static const char *extent_text(struct compiled *compiled, struct oph_dim *dim, int *budget)
{
    dim = oph_dim_class(dim);
    if (oph_is_constant(dim->expr))
        return oph_pool_format("%lld", (long long)dim->expr->integer);
    if (dim->is_of_input && !dim->name && compiled->n_names < OPH_MAX_DIMENSION_NAMES)
        dim->name = oph_pool_format("extent_%zu_", compiled->n_names++);
    if (dim->name || !dim->divisor || (*budget -= (int)dim->n_terms) < 0)
        return dim->name;
    struct oph_code terms = {0};
    for (size_t i = 0; i < dim->n_terms; i++) {
        const char *term = extent_text(compiled, dim->terms[i], budget);
        if (!term)
            return NULL;
        oph_code_line(&terms, "%s", term);
    }
    const char *sum = oph_code_join(&terms, " + ");
    return dim->divisor == 1 ? oph_pool_format("(%s)", sum)
                             : oph_pool_format("(%s // %lld)", sum, (long long)dim->divisor);
}

/* An input's dimensions have their classes' names, so that the client refuses what it can. */
static const char *type_text(struct compiled *compiled, const struct oph_graph_value *value,
                             bool is_input)
{
    struct oph_code extents = {0};
    for (int axis = 0; axis < value->rank; axis++) {
        struct oph_dim *dim = oph_dim_class(value->dims[axis]);
        const char *text = is_input && !oph_is_constant(dim->expr)
                               ? dim->name
                               : extent_text(compiled, dim, &(int){MAX_EXTENT_TERMS});
        compiled->summary.infers |= !text && !is_input;
        oph_code_line(&extents, "%s", text ?: "?");
    }
    compiled->summary.infers |=
        oph_value_phase(value) || (value->storage && value->storage->is_from_worker);
    return oph_pool_format("%s[%s]", oph_type_name(value->type), oph_code_join(&extents, ", "));
}

static void describe(struct compiled *compiled)
{
    const struct oph_graph *graph = &compiled->graph;
    struct oph_kernel *op = &compiled->summary.op;
    *op = (struct oph_kernel){graph->program->name, "A graph.", .n_inputs = graph->n_inputs,
                              .n_outputs = graph->n_outputs + graph->profiles};
    op->tensors = oph_pool_alloc((op->n_inputs + op->n_outputs) * sizeof *op->tensors);
    for (size_t i = 0; i < op->n_outputs; i++)
        op->tensors[op->n_inputs + i] = (struct oph_schema_tensor){
            oph_pool_format("output_%zu_", i),
            .type = i < graph->n_outputs ? type_text(compiled, graph->outputs[i], false)
                                         : oph_pool_format("float64[%zu]", compiled->plan.n_steps)};
    for (size_t i = 0; i < op->n_inputs; i++)
        op->tensors[i] = (struct oph_schema_tensor){
            graph->program->arrays[i]->name, .type = type_text(compiled, graph->inputs[i], true)};
    for (size_t i = 0; i < graph->program->n_attrs; i++)
        *OPH_APPEND(op->attrs, op->n_attrs) = (struct oph_kernel_attr){
            graph->program->attrs[i]->name, oph_attr_declaration(graph->defaults[i])};
    compiled->summary.is_stateful = graph->n_states;
    compiled->summary.callees = graph->callees;
    compiled->summary.n_callees = graph->n_callees;
}

static oph_status compile(struct compiled *compiled, const struct oph_graph_source *source,
                          int device_kind, bool precise, oph_error *err)
{
    struct oph_graph *graph = &compiled->graph;
    graph->made = oph_graph_keep(json_object());
    graph->uses = source->uses;
    graph->n_uses = source->n_uses;
    graph->prologue.tail = &graph->prologue.first;
    oph_phase_begin(graph);
    graph->program = oph_pool_alloc(sizeof *graph->program);
    *graph->program =
        (struct oph_program){source->name, .device_kind = device_kind, .precise = precise};
    if (setjmp(graph->failed))
        return oph_error_set(err, OPH_BUILD_ERROR, "%s", graph->failure);
    oph_graph_read_text(graph, source->text);
    compiled->nodes = oph_graph_rewrite(graph);
    compiled->plan = oph_graph_plan(graph, compiled->nodes);
    describe(compiled);
    return OPH_OK;
}

oph_status oph_graph_read(const struct oph_graph_source *source,
                          struct oph_graph_summary *out_summary, oph_error *err)
{
    struct compiled *compiled = oph_pool_alloc(sizeof *compiled);
    OPH_TRY(compile(compiled, source, OPH_DEVICE_CPU, false, err));
    *out_summary = compiled->summary;
    out_summary->plan = oph_plan_json(&compiled->plan, compiled->nodes);
    return OPH_OK;
}

oph_status oph_graph_generate(const struct oph_graph_source *source, int device_kind, bool precise,
                              struct oph_generated *out_generated, oph_error *err)
{
    struct compiled *compiled = oph_pool_alloc(sizeof *compiled);
    OPH_TRY(compile(compiled, source, device_kind, precise, err));
    oph_graph_assemble(&compiled->graph, &compiled->plan);
    compiled->graph.program->infers = compiled->summary.infers;
    *out_generated = oph_emit(compiled->graph.program);
    return OPH_OK;
}
