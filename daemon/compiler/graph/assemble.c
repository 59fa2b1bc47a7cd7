/* Gives stored values their memory, and puts the steps together. The passes see one step at a time,
 * so their time grows in step with the graph. */
#include "passes/passes.h"
#include "plan.h"

#define MAX_ARRAYS_SOUGHT 64

struct assembler {
    struct oph_graph *graph;
    struct oph_block body;
    struct oph_array **spare;
    size_t n_spare, n_slots;
};

static struct oph_array *array_new(struct oph_program *program, const char *name,
                                   const struct oph_graph_value *value, enum oph_array_role role)
{
    struct oph_array *array = oph_pool_alloc(sizeof *array);
    *array = (struct oph_array){name,
                                value->type,
                                role,
                                value->rank,
                                .is_written = true,
                                .is_from_worker = value->storage && value->storage->is_from_worker};
    for (int axis = 0; axis < value->rank; axis++)
        array->extents[axis] = oph_dim_expr(value->dims[axis]);
    return *OPH_APPEND(program->arrays, program->n_arrays) = array;
}

static bool suits(const struct oph_array *array, const struct oph_graph_value *value)
{
    bool same = array->type == value->type && array->rank == value->rank;
    for (int axis = 0; same && axis < value->rank; axis++)
        same = oph_expr_equal(array->extents[axis], oph_dim_expr(value->dims[axis]));
    return same;
}

static void take_memory(struct assembler *assembler, const struct oph_graph_value *value)
{
    struct oph_storage *storage = value->storage;
    size_t count = storage->is_from_worker ? 0 : assembler->n_spare;
    for (size_t i = count; !storage->array && i-- > count - OPH_MIN(count, MAX_ARRAYS_SOUGHT);) {
        if (suits(assembler->spare[i], value)) {
            storage->array = assembler->spare[i];
            assembler->spare[i] = assembler->spare[--assembler->n_spare];
        }
    }
    if (storage->array)
        return;
    storage->array = array_new(assembler->graph->program, "stored", value, OPH_TEMPORARY);
    oph_block_add(&assembler->body, OPH_STMT(ALLOCATE, .array = storage->array));
}

static void give_back(struct assembler *assembler, const struct oph_graph_step *step,
                      struct oph_storage *storage)
{
    if (storage->last_step != step->number || storage->is_free || storage->is_from_worker ||
        storage->array->role != OPH_TEMPORARY)
        return;
    storage->is_free = true;
    if (assembler->n_spare == assembler->n_slots)
        (void)OPH_APPEND(assembler->spare, assembler->n_slots);
    assembler->spare[assembler->n_spare++] = storage->array;
}

static struct oph_stmt *kernel_code(struct oph_program *program, const struct oph_node *node)
{
    const struct oph_program *kernel = node->kernel;
    for (size_t i = 0; i < node->n_operands; i++)
        kernel->arrays[i]->replacement = node->operands[i]->storage->array;
    for (size_t i = 0; i < node->n_values; i++)
        node->results[i]->replacement = node->values[i].storage->array;
    for (size_t i = 0; i < kernel->n_arrays; i++)
        if (kernel->arrays[i]->role == OPH_TEMPORARY)
            *OPH_APPEND(program->arrays, program->n_arrays) = kernel->arrays[i];
    return oph_stmt_clone(OPH_STMT(IF, .body = kernel->body))->body;
}

static struct oph_stmt *call_code(const struct oph_node *node)
{
    struct oph_call_item *item = node->call->items;
    for (size_t i = 0; i < node->n_operands; i++)
        item++->array = node->operands[i]->storage->array;
    for (size_t i = 0; i < node->n_values; i++) {
        bool is_inplace = false;
        for (size_t k = 0; k < node->n_operands; k++)
            is_inplace |= node->operands[k]->storage == node->values[i].storage;
        if (!is_inplace)
            item++->array = node->values[i].storage->array;
    }
    return OPH_STMT(CALL, .call = node->call);
}

static struct oph_stmt *tuned(struct oph_program *program, struct oph_stmt *body)
{
    struct oph_program part = *program;
    part.prologue = NULL;
    part.body = body;
    oph_run_passes(&part);
    part.prologue = program->prologue;
    *program = part;
    return part.body;
}

static const struct oph_expr *read_clock(struct assembler *assembler)
{
    struct oph_var *now = oph_var_new("seconds", OPH_T_F64, false, __builtin_inf());
    return oph_block_add(&assembler->body, OPH_STMT(CLOCK, .var = now))->var->expr;
}

/* `times` may be NULL. */
static void add_step(struct assembler *assembler, struct oph_graph_step *step, size_t position,
                     struct oph_array *times)
{
    struct oph_program *program = assembler->graph->program;
    for (size_t i = 0; i < step->n_written; i++)
        take_memory(assembler, step->written[i]);
    *OPH_APPEND(program->notes, program->n_notes) =
        oph_pool_format("step %zu computes %s", position + 1, oph_step_names(step));
    const struct oph_expr *start = times ? read_clock(assembler) : NULL;
    const struct oph_node *whole = step->whole;
    oph_block_add(&assembler->body,
                  whole && whole->call
                      ? call_code(whole)
                      : tuned(program, whole ? kernel_code(program, whole)
                                             : oph_step_loops(step, program->precise)));
    if (times) {
        const struct oph_expr *index = oph_index((int64_t)position);
        const struct oph_expr *took = oph_binary(OPH_X_SUBTRACT, read_clock(assembler), start);
        oph_block_add(&assembler->body,
                      tuned(program, OPH_STMT(STORE, .exprs = {took, oph_load(times, &index)})));
    }
    if (whole && whole->phase) {
        oph_block_add(&assembler->body, assembler->graph->phases[whole->phase]->first);
        oph_block_add(&assembler->body, OPH_STMT(PHASE));
    }
    for (size_t i = 0; i < step->n_read; i++)
        give_back(assembler, step, step->read[i]->storage);
    for (size_t i = 0; i < step->n_written; i++)
        give_back(assembler, step, step->written[i]->storage);
}

/* The caller could make no room for them, so the worker hands them over. */
static void deliver_late_outputs(struct assembler *assembler)
{
    struct oph_graph *graph = assembler->graph;
    struct oph_call *call = oph_pool_alloc(sizeof *call);
    *call = (struct oph_call){"deliver", .label = ""};
    for (size_t i = 0; i < graph->n_outputs; i++) {
        struct oph_array *array = graph->outputs[i]->storage->array;
        if (oph_array_is_late(array))
            oph_call_add_item(call, graph->n_inputs + i, graph->outputs[i])->array = array;
    }
    if (call->n_items)
        oph_block_add(&assembler->body, OPH_STMT(CALL, .call = call));
}

void oph_graph_assemble(struct oph_graph *graph, const struct oph_plan *plan)
{
    struct oph_program *program = graph->program;
    struct assembler assembler = {graph, .body.tail = &assembler.body.first};
    for (size_t i = 0; i < graph->n_outputs; i++)
        oph_value_storage(graph->outputs[i])->array =
            array_new(program, oph_pool_format("output%zu", i), graph->outputs[i], OPH_OUTPUT);
    struct oph_dim *n_steps = oph_dim_of(oph_index((int64_t)plan->n_steps));
    struct oph_array *times =
        graph->profiles
            ? array_new(program, "seconds",
                        &(struct oph_graph_value){NULL, OPH_T_F64, 1, .dims = &n_steps}, OPH_OUTPUT)
            : NULL;
    for (size_t i = 0; i < plan->n_steps; i++)
        add_step(&assembler, plan->steps[plan->n_steps - 1 - i], i, times);
    deliver_late_outputs(&assembler);
    program->prologue = graph->phases[0]->first;
    program->body = assembler.body.first;
}
