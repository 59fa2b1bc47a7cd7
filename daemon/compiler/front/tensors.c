/* Declares tensors, and lowers what reads their shapes and elements. */
#include "lowering.h"

#define MAX_ARRAYS 256
#define MAX_SHAPE_NODES 128

static struct oph_term add_array(struct oph_lowering *lowering, const struct oph_token *name,
                                 struct oph_array model)
{
    struct oph_program *program = lowering->lowered->program;
    if (program->n_arrays == MAX_ARRAYS)
        return oph_lower_fail(lowering, name->spot, "a kernel has at most %d tensors", MAX_ARRAYS);
    struct oph_array *array = oph_pool_alloc(sizeof *array);
    struct oph_term *items = oph_pool_alloc((size_t)model.rank * sizeof *items);
    *array = model;
    array->name = name->text;
    array->spot = name->spot;
    for (int i = 0; i < array->rank; i++)
        items[i] = oph_term_of(name->spot, array->extents[i], true);
    *OPH_APPEND(program->arrays, program->n_arrays) = array;
    return (struct oph_term){OPH_TERM_TENSOR,      name->spot,     .array = array,
                             .dtype = array->type, .items = items, .count = array->rank};
}

static struct oph_var *new_extent(const struct oph_token *tensor, int axis)
{
    struct oph_var *var = oph_var_new(oph_pool_format("%s_%d", tensor->text, axis), OPH_T_I64,
                                      false, (double)OPH_MAX_EXTENT);
    var->is_extent = true;
    return var;
}

struct oph_term oph_tensor_input(struct oph_lowering *lowering, const struct oph_token *name,
                                 struct oph_kernel_input input)
{
    struct oph_array model = {.type = oph_type_of_dtype(input.dtype), .rank = input.rank};
    if (model.type == OPH_T_COUNT) {
        oph_fail_at(&lowering->failure, name->spot,
                    "\"%s\" is %s, and kernels take " OPH_TYPE_NAMES, name->text,
                    oph_dtype_name(input.dtype) ?: "of no known dtype");
        model.type = OPH_T_F32;
    }
    for (int i = 0; i < model.rank; i++)
        model.extents[i] = new_extent(name, i)->expr;
    struct oph_term term = add_array(lowering, name, model);
    term.rank_of = term.dtype_of = (int)lowering->lowered->program->n_arrays;
    term.sources = UINT64_C(1) << (term.dtype_of - 1);
    return term;
}

bool oph_is_tensor_maker(const struct oph_lowering *lowering, const struct oph_syntax *node)
{
    return oph_calls_intrinsic(lowering, node, "output_tensor allocate");
}

static const struct oph_expr *read_extent(struct oph_lowering *lowering,
                                          const struct oph_token *name, int axis,
                                          struct oph_term item, bool is_output)
{
    int budget = MAX_SHAPE_NODES;
    const struct oph_expr *value =
        oph_expr_expand(oph_need_integer(lowering, item, "an extent"), true, &budget);
    if (!value || (is_output && item.is_of_rank)) {
        oph_fail_at(&lowering->failure, item.spot, "%s",
                    value        ? "an output's shape cannot rest on len(t.shape); count from the "
                                   "end, as in t.shape[-1]"
                    : budget < 0 ? "this extent has too many operators"
                                 : "a shape can use only constants, extents, attributes, and "
                                   "names that are assigned such values once");
        return oph_index(0);
    }
    if (oph_is_constant(value) && (value->integer < 0 || value->integer > OPH_MAX_EXTENT))
        oph_fail_at(&lowering->failure, item.spot, "an extent cannot be %lld",
                    (long long)value->integer);
    if (oph_is_constant(value) || (value->op == OPH_X_VARIABLE && value->var->is_extent))
        return value;
    oph_lower_check(lowering->prologue, item.spot,
                    oph_binary(OPH_X_AND, oph_binary(OPH_X_AT_MOST, oph_index(0), value),
                               oph_binary(OPH_X_AT_MOST, value, oph_index(OPH_MAX_EXTENT))),
                    "this extent is negative, or over 2^48", true);
    struct oph_var *var = new_extent(name, axis);
    var->definition = value;
    oph_block_add(lowering->prologue, OPH_STMT(LET, .var = var, .value = value));
    return var->expr;
}

static struct oph_term read_dtype(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    bool is_cast = node->kind == OPH_SYNTAX_NAME && !oph_name_find(lowering, node->token->word) &&
                   oph_type_named(node->token->text) != OPH_T_COUNT;
    struct oph_term term =
        is_cast ? oph_term_of(node->start, NULL, true) : oph_lower_expression(lowering, node);
    if (term.kind == OPH_TERM_STRING)
        term.dtype = oph_type_named(term.string);
    if ((term.kind == OPH_TERM_STRING && term.dtype != OPH_T_COUNT) || term.kind == OPH_TERM_DTYPE)
        return term;
    return oph_lower_fail(lowering, node->start,
                          "a dtype is t.dtype, or in quotes one of " OPH_TYPE_NAMES);
}

/* The parameters have these names in MindSpore. */
static bool sort_arguments(struct oph_lowering *lowering, const struct oph_syntax *call,
                           size_t most, const struct oph_syntax *out_arguments[3])
{
    static const char *const names[] = {"shape", "dtype", "scope"};
    for (size_t i = 0; i < call->count && call->count <= most; i++) {
        const struct oph_syntax *argument = call->children[i];
        bool is_named = argument->kind == OPH_SYNTAX_KEYWORD;
        for (size_t k = 0; k < most; k++)
            if (is_named ? oph_token_is(argument->token, names[k]) : k == i)
                out_arguments[k] = is_named ? argument->children[0] : argument;
    }
    bool fits = out_arguments[0] && out_arguments[1] && (call->count == 2 || out_arguments[2]);
    if (!fits)
        oph_fail_at(&lowering->failure, call->start,
                    "%s takes a shape and a dtype%s, as in %s(a.shape, a.dtype)", call->token->text,
                    most == 3 ? ", and perhaps a scope" : "", call->token->text);
    return fits;
}

struct oph_term oph_tensor_make(struct oph_lowering *lowering, const struct oph_token *name,
                                const struct oph_syntax *call)
{
    bool is_output = oph_token_is(call->token, "output_tensor");
    const struct oph_inlining *inlining = lowering->inlining;
    const struct oph_syntax *arguments[3] = {0};
    if (!sort_arguments(lowering, call, is_output ? 2 : 3, arguments))
        return oph_term_of(call->start, NULL, true);
    if (is_output && (inlining->caller || inlining->level->is_loop || inlining->level->n_branches))
        oph_fail_at(
            &lowering->failure, call->start,
            "an output is made by the kernel itself, outside any loop or \"if\", and before "
            "any \"return\"");
    if (arguments[2] && arguments[2]->kind != OPH_SYNTAX_STRING)
        oph_fail_at(&lowering->failure, arguments[2]->start,
                    "a scope is a string, as in \"local\"");
    struct oph_term shape = oph_lower_expression(lowering, arguments[0]);
    struct oph_term dtype = read_dtype(lowering, arguments[1]);
    if (shape.kind != OPH_TERM_TUPLE || shape.count > OPH_MAX_RANK)
        return oph_lower_fail(lowering, arguments[0]->start,
                              "a shape is t.shape, or a tuple of up to %d extents, such as (n,)",
                              OPH_MAX_RANK);
    struct oph_array model = {
        .type = dtype.dtype, .role = is_output ? OPH_OUTPUT : OPH_TEMPORARY, .rank = shape.count};
    for (int i = 0; i < shape.count; i++)
        model.extents[i] = read_extent(lowering, name, i, shape.items[i], is_output);
    struct oph_term term = add_array(lowering, name, model);
    if (term.kind != OPH_TERM_TENSOR)
        return term;
    term.rank_of = shape.rank_of;
    term.dtype_of = dtype.dtype_of;
    term.sources = dtype.sources;
    if (is_output)
        *OPH_APPEND(lowering->outputs, lowering->n_outputs) =
            (struct oph_result){term.array, term.dtype_of, term.rank_of, arguments[0]->start};
    oph_lower_emit(lowering, OPH_STMT(ALLOCATE, .array = term.array));
    oph_lower_emit(lowering, OPH_STMT(CLEAR, .array = term.array));
    oph_lower_spend(lowering, call->start, 4 * (size_t)shape.count);
    return term;
}

/* Two ranks that are both known are never changed, so a clash shows where it is. */
bool oph_match_lengths(struct oph_lowering *lowering, struct oph_term a, struct oph_term b)
{
    struct oph_probe *probe = lowering->probe;
    if (!a.rank_of && b.rank_of)
        return oph_match_lengths(lowering, b, a);
    if (!probe || !a.rank_of)
        return a.count == b.count;
    int first = probe->leader[a.rank_of - 1],
        second = b.rank_of ? probe->leader[b.rank_of - 1] : -1;
    int ours = probe->exact_rank[first], theirs = second < 0 ? b.count : probe->exact_rank[second];
    if (first == second || (ours >= 0 && theirs >= 0) || theirs > OPH_MAX_RANK)
        return a.count == b.count;
    for (int i = 0; i < OPH_MAX_TENSORS; i++)
        probe->leader[i] = probe->leader[i] == second ? first : probe->leader[i];
    probe->exact_rank[first] = OPH_MAX(ours, theirs);
    probe->has_learnt = true;
    return a.count == b.count;
}

struct oph_term oph_lower_attribute(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    const struct oph_syntax *inner = node->children[0];
    if (inner->kind == OPH_SYNTAX_NAME && !oph_name_find(lowering, inner->token->word) &&
        inner->token->word->n_bindings && !inner->token->word->assigned)
        return oph_lower_fail(lowering, node->start,
                              "only a tensor has attributes, and \"%s\" is none; write a number, "
                              "inf or nan, or a dtype in quotes",
                              inner->token->text);
    struct oph_term term = oph_lower_expression(lowering, inner);
    if (term.kind != OPH_TERM_TENSOR)
        return oph_lower_fail(lowering, node->start, "only a tensor has attributes, and this is %s",
                              oph_term_describe(term));
    if (!oph_token_is_among(node->token, "shape dtype"))
        return oph_lower_fail(lowering, node->token->spot,
                              "a tensor has only the attributes shape and dtype, and not \"%s\"%s",
                              node->token->text,
                              oph_token_is(node->token, "ndim") ? "; write len(t.shape)" : "");
    term.kind = oph_token_is(node->token, "shape") ? OPH_TERM_TUPLE : OPH_TERM_DTYPE;
    return term;
}

static void note_least_rank(struct oph_probe *probe, struct oph_term tuple, int64_t position)
{
    int *count = &(position < 0 ? probe->n_last : probe->n_first)[tuple.rank_of - 1];
    int64_t needed = position < 0 ? -position : position + 1;
    if (needed > *count && needed <= OPH_MAX_RANK) {
        *count = (int)needed;
        probe->has_learnt = true;
    }
}

static struct oph_term take_item(struct oph_lowering *lowering, struct oph_term tuple,
                                 struct oph_term index)
{
    const struct oph_expr *position = oph_need_integer(lowering, index, "an index");
    if (!oph_is_constant(position))
        return oph_lower_fail(lowering, index.spot,
                              "a shape or another tuple takes a constant index, as in t.shape[0]");
    int64_t at = OPH_MAX(OPH_MIN(position->integer, INT32_MAX), -INT32_MAX);
    if (lowering->probe && tuple.rank_of && !index.is_of_rank)
        note_least_rank(lowering->probe, tuple, at);
    if (at >= tuple.count || at < -tuple.count)
        return oph_lower_fail(lowering, index.spot, "%lld is out of range for a %s of %d",
                              (long long)position->integer, tuple.rank_of ? "rank" : "length",
                              tuple.count);
    struct oph_term item = tuple.items[at < 0 ? at + tuple.count : at];
    item.is_of_rank |= index.is_of_rank;
    item.spot = tuple.spot;
    return item;
}

static const struct oph_expr *checked_index(struct oph_lowering *lowering,
                                            const struct oph_array *array, int axis,
                                            struct oph_term index)
{
    struct oph_fault *fault = oph_pool_alloc(sizeof *fault);
    *fault = (struct oph_fault){index.spot,
                                .cause = oph_pool_format("axis %d of \"%s\"", axis, array->name)};
    struct oph_var *var = oph_var_new("index", OPH_T_I64, false, (double)OPH_MAX_EXTENT);
    oph_lower_emit(lowering, OPH_STMT(INDEX, .spot = index.spot, .var = var, .fault = fault,
                                      .exprs = {oph_need_integer(lowering, index, "an index"),
                                                array->extents[axis]}));
    return var->expr;
}

struct oph_term oph_lower_subscript(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    const struct oph_syntax *inner = node->children[0];
    if (inner->kind == OPH_SYNTAX_SUBSCRIPT)
        oph_fail_at(&lowering->failure, node->token->spot,
                    "a tensor takes all its indices at once; write t[i, j] for t[i][j]");
    struct oph_term owner = oph_lower_expression(lowering, inner);
    struct oph_term index = oph_lower_expression(lowering, node->children[1]), indices = index;
    if (owner.kind == OPH_TERM_TUPLE)
        return take_item(lowering, owner, index);
    if (owner.kind != OPH_TERM_TENSOR)
        return oph_lower_fail(lowering, node->token->spot, "this is %s, so it takes no index",
                              oph_term_describe(owner));
    if (index.kind != OPH_TERM_TUPLE)
        indices = (struct oph_term){OPH_TERM_TUPLE, .items = &index, .count = 1};
    if (!oph_match_lengths(lowering, owner, indices))
        return oph_lower_fail(lowering, node->start,
                              "\"%s\" has rank %d, and gets %d ind%s; give one for each dimension, "
                              "as in t[i, j]",
                              owner.array->name, owner.count, indices.count,
                              indices.count == 1 ? "ex" : "ices");
    const struct oph_expr *checked[OPH_MAX_RANK];
    oph_lower_spend(lowering, node->start, (size_t)owner.count);
    for (int i = 0; i < owner.count; i++) {
        struct oph_term item = indices.items[i];
        item.spot = node->children[1]->kind == OPH_SYNTAX_TUPLE ? item.spot : index.spot;
        checked[i] = checked_index(lowering, owner.array, i, item);
    }
    struct oph_term element = oph_term_of(node->start, oph_load(owner.array, checked), false);
    element.sources = owner.sources;
    return element;
}

void oph_lower_store(struct oph_lowering *lowering, struct oph_term element, struct oph_term value)
{
    value = oph_need_scalar(lowering, value);
    if (element.kind != OPH_TERM_SCALAR || element.expr->op != OPH_X_LOAD) {
        oph_fail_at(&lowering->failure, element.spot, "only a tensor's element can be assigned");
        return;
    }
    struct oph_array *array = element.expr->array;
    for (size_t i = 0; i < lowering->inlining->n_frozen; i++)
        if (lowering->lowered->program->arrays[i] == array)
            oph_fail_at(&lowering->failure, element.spot,
                        "this writes to \"%s\" from inside an expression; call the helper as a "
                        "statement, or as all that is assigned to a name",
                        array->name);
    array->is_written = true;
    oph_lower_emit(lowering, OPH_STMT(STORE, .spot = element.spot,
                                      .exprs = {oph_term_convert(lowering, value, array->type),
                                                element.expr}));
}
