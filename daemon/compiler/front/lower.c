/* Lowers a whole kernel, in as many rounds as its scalars' types take to settle. */
#include "lowering.h"

#include <math.h>

#define MAX_ROUNDS 24
#define MAX_DEPTH (OPH_MAX_OPERATOR_DEPTH + 3 * OPH_MAX_NESTING)

bool oph_lower_spend(struct oph_lowering *lowering, struct oph_spot spot, size_t n_operations)
{
    if (lowering->has_stopped)
        return false;
    const char *cause = NULL;
    if ((lowering->lowered->n_operations += n_operations) > OPH_MAX_OPERATIONS)
        cause = oph_pool_format("has over %d operations", OPH_MAX_OPERATIONS);
    else if (lowering->n_blocks > OPH_MAX_NESTING || lowering->depth > MAX_DEPTH)
        cause = oph_pool_format("is nested too deeply: the limits are %d blocks and %d operators",
                                OPH_MAX_NESTING, OPH_MAX_OPERATOR_DEPTH);
    if (cause)
        oph_fail_at(&lowering->failure, spot,
                    "with its helpers and grids written out, the kernel %s", cause);
    return !(lowering->has_stopped = cause);
}

static struct oph_term declare_attr(struct oph_lowering *lowering,
                                    const struct oph_parameter *parameter)
{
    struct oph_lowered *lowered = lowering->lowered;
    struct oph_term value = oph_lower_outside(lowering, parameter->default_value);
    if (value.kind != OPH_TERM_SCALAR || !oph_is_constant(value.expr) || !value.is_weak ||
        value.expr->type == OPH_T_U64)
        value = oph_lower_fail(lowering, value.spot,
                               "an attribute's default is a plain int, float or bool");
    const struct oph_expr *constant =
        oph_cast(parameter->is_float ? OPH_T_F64 : value.expr->type, value.expr);
    struct oph_var *var = oph_var_new(parameter->name->text, constant->type, false, INFINITY);
    var->is_attr = true;
    size_t count = lowered->program->n_attrs;
    *OPH_APPEND(lowered->defaults, count) = constant;
    *OPH_APPEND(lowered->program->attrs, lowered->program->n_attrs) = var;
    return oph_term_of(parameter->name->spot, var->expr, true);
}

static void declare_parameters(struct oph_lowering *lowering, const struct oph_function *kernel,
                               const struct oph_kernel_input *inputs)
{
    oph_lower_spend(lowering, kernel->name->spot, kernel->n_parameters);
    for (size_t i = 0; i < kernel->n_parameters; i++) {
        const struct oph_parameter *parameter = &kernel->parameters[i];
        oph_name_assign(lowering, parameter->name,
                        parameter->default_value
                            ? declare_attr(lowering, parameter)
                            : oph_tensor_input(lowering, parameter->name, *inputs++));
    }
}

/* Puts the outputs in the order of the return, after the inputs. */
static void order_arrays(struct oph_lowering *lowering)
{
    const struct oph_lowered *lowered = lowering->lowered;
    struct oph_program *program = lowered->program;
    struct oph_array **all = program->arrays;
    size_t count = program->n_arrays;
    uint64_t returned = oph_fresh_stamp();
    program->arrays = NULL;
    program->n_arrays = 0;
    for (size_t i = 0; i < count && all[i]->role == OPH_INPUT; i++)
        *OPH_APPEND(program->arrays, program->n_arrays) = all[i];
    for (size_t i = 0; i < lowered->n_results; i++) {
        struct oph_array *array = lowered->results[i].array;
        array->stamp = returned;
        array->is_written = true;
        if (array->role == OPH_OUTPUT)
            *OPH_APPEND(program->arrays, program->n_arrays) = array;
    }
    for (size_t i = 0; i < count; i++) {
        if (all[i]->role == OPH_TEMPORARY)
            *OPH_APPEND(program->arrays, program->n_arrays) = all[i];
        else if (all[i]->role == OPH_OUTPUT && all[i]->stamp != returned)
            oph_fail_at(&lowering->failure, all[i]->spot,
                        "the output \"%s\" is not returned; return it, or make it with allocate",
                        all[i]->name);
    }
}

static void lower_once(struct oph_lowering *lowering, const struct oph_function *kernel,
                       const struct oph_kernel_input *inputs)
{
    struct oph_program *program = lowering->lowered->program;
    OPH_BLOCK(prologue);
    OPH_BLOCK(body);
    lowering->prologue = &prologue;
    lowering->block = &body;
    struct oph_inlining inlining = {.function = kernel};
    struct oph_level level;
    oph_inlining_begin(lowering, &inlining, &level);
    declare_parameters(lowering, kernel, inputs);
    oph_lower_body(lowering);
    oph_inlining_end(lowering);
    if (!kernel->body->must_return)
        oph_fail_at(&lowering->failure, kernel->name->spot,
                    "\"%s\" has no return at its end; return its outputs", kernel->name->text);
    if (!lowering->failure.message)
        order_arrays(lowering);
    program->prologue = prologue.first;
    program->body = body.first;
    lowering->prologue = lowering->block = NULL;
}

const char *oph_lower(struct oph_function *kernel, const struct oph_kernel_input *inputs,
                      bool precise, struct oph_probe *probe, struct oph_lowered *out_lowered)
{
    /* Each is paid for by an operation. Pages that are not used cost nothing. */
    OPH_AUTO_FREE struct oph_slot *slots =
        malloc((OPH_MAX_OPERATIONS + OPH_MAX_TENSORS + OPH_MAX_ATTRS) * sizeof *slots);
    if (!slots)
        return "out of memory";
    uint64_t integers = probe ? probe->integers : 0;
    size_t n_known_slots = 0;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        const void *mark = oph_pool_mark();
        *out_lowered = (struct oph_lowered){.program = oph_pool_alloc(sizeof(struct oph_program))};
        *out_lowered->program = (struct oph_program){kernel->name->text, .precise = precise};
        struct oph_lowering lowering = {
            .lowered = out_lowered, .probe = probe, .slots = slots, .n_known_slots = n_known_slots};
        lower_once(&lowering, kernel, inputs);
        if (!lowering.is_unsettled || lowering.has_stopped || (probe && probe->has_learnt))
            return lowering.failure.message;
        if (probe)
            probe->integers = integers;
        n_known_slots = lowering.n_known_slots;
        if (!lowering.has_parsed)
            oph_pool_release(mark);
    }
    return oph_spot_show(kernel->name->spot, "the types of its scalars rest on each other in too "
                                             "long a chain; cast their first values");
}
