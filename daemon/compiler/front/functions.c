/* Inlines helpers, and lowers the ways out of a function. */
#include "lowering.h"

struct oph_term oph_lower_outside(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    struct oph_inlining inlining = {.n_frozen = lowering->lowered->program->n_arrays};
    struct oph_level level;
    oph_inlining_begin(lowering, &inlining, &level);
    struct oph_term term = oph_lower_expression(lowering, node);
    oph_inlining_end(lowering);
    return term;
}

static bool returns_early(const struct oph_syntax *block)
{
    for (size_t i = 0; i < block->count; i++) {
        const struct oph_syntax *node = block->children[i];
        if (node->may_return && node->kind != OPH_SYNTAX_RETURN &&
            (node->kind != OPH_SYNTAX_WITH || returns_early(node->children[1])))
            return true;
    }
    return false;
}

void oph_lower_body(struct oph_lowering *lowering)
{
    struct oph_inlining *inlining = lowering->inlining;
    if (returns_early(inlining->function->body)) {
        inlining->done = oph_var_new("done", OPH_T_BOOL, true, 1);
        oph_lower_emit(lowering,
                       OPH_STMT(LET, .var = inlining->done, .value = oph_constant(OPH_T_BOOL, 0)));
    }
    oph_lower_block(lowering, inlining->function->body, 0);
}

static struct oph_result result_of(struct oph_lowering *lowering, struct oph_term term)
{
    for (size_t i = 0; term.kind == OPH_TERM_TENSOR && i < lowering->n_outputs; i++)
        if (lowering->outputs[i].array == term.array)
            return lowering->outputs[i];
    if (term.kind == OPH_TERM_TENSOR && term.array->role == OPH_INPUT)
        return (struct oph_result){.array = term.array};
    oph_fail_at(&lowering->failure, term.spot,
                "a kernel returns only parameters and output tensors, and this is %s",
                term.kind == OPH_TERM_TENSOR   ? "from allocate; make it with output_tensor"
                : term.kind == OPH_TERM_SCALAR ? "a scalar; store it in output_tensor((), dtype)"
                                               : oph_term_describe(term));
    return (struct oph_result){0};
}

static void return_tensors(struct oph_lowering *lowering, struct oph_term value)
{
    struct oph_lowered *lowered = lowering->lowered;
    bool is_tuple = value.kind == OPH_TERM_TUPLE && value.count && !value.rank_of;
    size_t count = is_tuple ? (size_t)value.count : 1;
    bool is_first = !lowering->inlining->has_returned;
    bool differs = !is_first && count != lowered->n_results;
    for (size_t i = 0; i < count && !differs && !lowering->failure.message; i++) {
        struct oph_term item = is_tuple ? value.items[i] : value;
        struct oph_result result = result_of(lowering, item);
        differs = !is_first && result.array != lowered->results[i].array;
        for (size_t k = 0; is_first && result.array && k < i; k++)
            if (lowered->results[k].array == result.array)
                oph_fail_at(&lowering->failure, item.spot, "\"%s\" is returned twice",
                            result.array->name);
        if (is_first)
            *OPH_APPEND(lowered->results, lowered->n_results) = result;
    }
    if (differs)
        oph_fail_at(&lowering->failure, value.spot,
                    "every return of a kernel must name the same tensors, in the same order");
}

/* With several returns, each assigns to the variables that the first declares. */
static void return_scalars(struct oph_lowering *lowering, struct oph_term value)
{
    struct oph_inlining *inlining = lowering->inlining;
    bool is_tuple = value.kind == OPH_TERM_TUPLE;
    int count = is_tuple ? value.count : value.kind != OPH_TERM_NONE;
    const struct oph_term *items = is_tuple ? value.items : &value;
    for (int i = 0; i < count; i++)
        if (items[i].kind != OPH_TERM_SCALAR)
            oph_fail_at(&lowering->failure, items[i].spot,
                        "a helper returns scalars, and this is %s; pass it a tensor to write to",
                        oph_term_describe(items[i]));
    if (count && !inlining->function->body->must_return)
        oph_fail_at(&lowering->failure, value.spot,
                    "\"%s\" returns a value here, but can also end without one",
                    inlining->function->name->text);
    if (!inlining->done) {
        inlining->value = value;
        return;
    }
    if (!inlining->has_returned && oph_lower_spend(lowering, value.spot, (size_t)count)) {
        struct oph_term *variables = oph_pool_alloc((size_t)(count + 1) * sizeof *variables);
        inlining->first_slot = lowering->n_slots;
        for (int i = 0; i < count; i++)
            variables[i] =
                oph_slot_declare(lowering, oph_slot_take(lowering), inlining->function->name->text,
                                 oph_need_scalar(lowering, items[i]), inlining->first_level->block);
        inlining->value = is_tuple || !count ? value : variables[0];
        inlining->value.items = variables;
        inlining->value.count = count;
    }
    if (inlining->value.kind != value.kind || inlining->value.count != count) {
        oph_fail_at(&lowering->failure, value.spot,
                    "every return of a helper must give as many values");
        return;
    }
    for (int i = 0; i < count; i++)
        oph_slot_assign(lowering, inlining->first_slot + (size_t)i, inlining->value.items[i],
                        oph_need_scalar(lowering, items[i]));
}

void oph_lower_return(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    struct oph_inlining *inlining = lowering->inlining;
    if (inlining->level->is_loop) {
        oph_fail_at(&lowering->failure, node->start,
                    "a return cannot be in a loop; keep the value, and return after the loop");
        return;
    }
    struct oph_term value = node->count ? oph_lower_expression(lowering, node->children[0])
                                        : (struct oph_term){OPH_TERM_NONE, .spot = node->start};
    (inlining->caller ? return_scalars : return_tensors)(lowering, value);
    inlining->has_returned = true;
    if (inlining->done)
        oph_lower_emit(lowering,
                       OPH_STMT(SET, .var = inlining->done, .value = oph_constant(OPH_T_BOOL, 1)));
}

static size_t position_of(const struct oph_function *helper, const struct oph_syntax *argument,
                          size_t index)
{
    if (argument->kind != OPH_SYNTAX_KEYWORD)
        return index < helper->n_positional ? index : helper->n_parameters;
    size_t position = 0;
    while (position < helper->n_parameters &&
           helper->parameters[position].name->word != argument->token->word)
        position++;
    return position;
}

/* Gives a term for each parameter, or NULL. */
static struct oph_term *lower_arguments(struct oph_lowering *lowering,
                                        const struct oph_function *helper,
                                        const struct oph_syntax *call)
{
    struct oph_term *terms = oph_pool_alloc(helper->n_parameters * sizeof *terms);
    for (size_t i = 0; i < call->count; i++) {
        const struct oph_syntax *argument = call->children[i];
        bool is_named = argument->kind == OPH_SYNTAX_KEYWORD;
        size_t position = position_of(helper, argument, i);
        if (position == helper->n_parameters || terms[position].spot.at) {
            if (!is_named)
                oph_check_arguments(lowering, call, helper->n_positional, helper->n_positional);
            oph_fail_at(&lowering->failure, argument->start,
                        "%s has no such parameter, or has a value for it already",
                        helper->name->text);
            return NULL;
        }
        terms[position] =
            oph_lower_expression(lowering, is_named ? argument->children[0] : argument);
    }
    for (size_t i = 0; i < helper->n_parameters; i++) {
        const struct oph_parameter *parameter = &helper->parameters[i];
        if (!terms[i].spot.at && !parameter->default_value) {
            oph_fail_at(&lowering->failure, call->start, "%s needs an argument for \"%s\"",
                        helper->name->text, parameter->name->text);
            return NULL;
        }
        if (!terms[i].spot.at)
            terms[i] = oph_lower_outside(lowering, parameter->default_value);
    }
    return terms;
}

static bool can_inline(struct oph_lowering *lowering, const struct oph_token *name)
{
    struct oph_function *helper = name->word->function;
    const char *cause = helper->is_being_inlined      ? "calls itself; write it as a loop"
                        : name->word->n_bindings != 1 ? "is bound more than once in this file"
                                                      : NULL;
    if (cause) {
        oph_fail_at(&lowering->failure, name->spot, "\"%s\" %s", name->text, cause);
        return false;
    }
    struct oph_failure failure = {0};
    lowering->has_parsed |= !helper->body;
    oph_parse_function(helper, &failure);
    if (failure.message) {
        lowering->failure = failure;
        lowering->has_stopped = true;
    }
    return !failure.message;
}

struct oph_term oph_lower_helper(struct oph_lowering *lowering, const struct oph_syntax *call,
                                 bool may_write)
{
    struct oph_function *helper = call->token->word->function;
    struct oph_term *arguments =
        can_inline(lowering, call->token) ? lower_arguments(lowering, helper, call) : NULL;
    if (!arguments || !oph_lower_spend(lowering, call->start, 1 + helper->n_parameters))
        return oph_term_of(call->start, NULL, true);
    struct oph_inlining inlining = {helper,
                                    .n_frozen = may_write ? lowering->inlining->n_frozen
                                                          : lowering->lowered->program->n_arrays,
                                    .value.kind = OPH_TERM_NONE};
    struct oph_level level;
    helper->is_being_inlined = true;
    lowering->depth += 4;
    oph_inlining_begin(lowering, &inlining, &level);
    for (size_t i = 0; i < helper->n_parameters; i++)
        oph_name_assign(lowering, helper->parameters[i].name, arguments[i]);
    oph_lower_body(lowering);
    oph_inlining_end(lowering);
    lowering->depth -= 4;
    helper->is_being_inlined = false;
    inlining.value.spot = call->start;
    return inlining.value;
}
