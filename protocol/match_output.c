/* Works out one output, in the full path. */
#include "protocol/expression.h"
#include "protocol/match.h"

#include <inttypes.h>

struct output {
    struct oph_match *match;
    size_t index;
    const struct oph_tensor_type *type;
    const oph_tensor *wanted; /* NULL unless the caller gives a rank */
    oph_spec *spec;
    oph_error *err;
};

static OPH_COLD oph_status name_output(const struct output *output, oph_status status)
{
    return oph_error_prefix(output->err, status,
                            "output \"%s\": ", output->match->schema->tensors[output->index].name);
}

static OPH_COLD oph_status needs_out_shape(const struct output *output)
{
    const struct oph_schema_tensor *tensor = &output->match->schema->tensors[output->index];
    return oph_refuse(output->err,
                      "the inputs do not settle the shape of output \"%s\", which is %s; give all "
                      "of it as out_shape, or pass the output",
                      tensor->name, tensor->type);
}

/* The lowest input in a set, which is NULL when absent. */
static const oph_tensor *lowest_input(const struct oph_match *match, uint64_t inputs)
{
    return oph_match_input(match, (size_t)__builtin_ctzll(inputs));
}

static int32_t broadcast_rank(const struct oph_match *match, uint64_t inputs)
{
    int32_t rank = 0;
    for (; inputs; inputs &= inputs - 1) {
        const oph_tensor *input = lowest_input(match, inputs);
        if (input && input->ndim == OPH_UNKNOWN)
            return OPH_UNKNOWN;
        if (input)
            rank = OPH_MAX(rank, input->ndim);
    }
    return rank;
}

/* `back` counts from the end, where the last dimension is 1. */
static oph_status broadcast_extent(const struct output *output, uint64_t inputs, int32_t back,
                                   int64_t *out_extent)
{
    const struct oph_schema_tensor *tensors = output->match->schema->tensors;
    int64_t result = 1;
    uint64_t source = inputs;
    for (; inputs; inputs &= inputs - 1) {
        const oph_tensor *input = lowest_input(output->match, inputs);
        if (!input || (input->ndim != OPH_UNKNOWN && input->ndim < back))
            continue;
        int64_t extent =
            input->ndim == OPH_UNKNOWN ? OPH_UNKNOWN : input->shape[input->ndim - back];
        if (extent == 1 || extent == result)
            continue;
        if (result == 1 || result == OPH_UNKNOWN)
            result = extent, source = inputs;
        else if (extent != OPH_UNKNOWN)
            return oph_refuse(output->err,
                              "input \"%s\" has %" PRId64 " in dimension %d, expected 1 or %" PRId64
                              " to broadcast with input \"%s\"",
                              tensors[__builtin_ctzll(inputs)].name, extent, input->ndim - back,
                              result, tensors[__builtin_ctzll(source)].name);
    }
    *out_extent = result;
    return OPH_OK;
}

static oph_status evaluate_extent(const struct output *output,
                                  const struct oph_expression *expression, int64_t *out_extent)
{
    bool known;
    oph_status status =
        oph_expression_int(expression, output->match, out_extent, &known, output->err);
    if (status == OPH_OK && known && *out_extent < 0)
        status = oph_refuse(output->err, "%s is %" PRId64 ", but a dimension cannot be negative",
                            expression->text, *out_extent);
    if (!known)
        *out_extent = OPH_UNKNOWN;
    return status == OPH_OK ? OPH_OK : name_output(output, status);
}

static bool may_stay_open(const struct oph_match *match)
{
    return match->options->allow_unknown || match->options->allow_open;
}

/* Gives each dimension that this output bounds its value. */
static oph_status settle_bounds(const struct output *output)
{
    struct oph_match *match = output->match;
    for (uint32_t i = 0; output->type->is_bounded && i < output->type->n_items; i++) {
        const struct oph_item *item = &output->type->items[i];
        if (item->kind != OPH_ITEM_BOUND)
            continue;
        const struct oph_symbol *symbol = oph_schema_symbol_at(match->schema, item->slot);
        int64_t bound;
        OPH_TRY(evaluate_extent(output, item->expression, &bound));
        int64_t extent =
            match->options->decided ? match->options->decided[symbol->bounded] : OPH_UNDECIDED;
        if (extent != OPH_UNDECIDED && (extent < 0 || extent > bound))
            return oph_error_set(output->err, OPH_OP_FAILED,
                                 "it set %s to %" PRId64 ", expected 0 to its bound of %" PRId64,
                                 symbol->name, extent, bound);
        match->slots[item->slot] = match->options->allow_unknown ? OPH_UNKNOWN
                                   : extent == OPH_UNDECIDED     ? bound
                                                                 : extent;
    }
    return OPH_OK;
}

/* The extent that the schema gives to the item's dimension `offset`, of `length`. */
static oph_status item_extent(const struct output *output, const struct oph_item *item,
                              int32_t offset, int32_t length, int64_t *out_extent)
{
    const int64_t *slot = &output->match->slots[item->slot];
    *out_extent = OPH_UNKNOWN;
    if (item->kind == OPH_ITEM_NAME || item->kind == OPH_ITEM_BOUND)
        *out_extent = *slot;
    else if (item->kind == OPH_ITEM_FIXED)
        *out_extent = item->extent;
    else if (item->kind == OPH_ITEM_RUN && *slot != OPH_UNKNOWN)
        *out_extent = slot[1 + offset];
    else if (item->kind == OPH_ITEM_EXPRESSION)
        return evaluate_extent(output, item->expression, out_extent);
    else if (item->kind == OPH_ITEM_BROADCAST)
        return broadcast_extent(output, item->inputs, length - offset, out_extent);
    return OPH_OK;
}

/* Reads the caller's extent before it writes ours, since the two may be one array. */
static oph_status fill_item(const struct output *output, const struct oph_item *item,
                            int32_t first_dimension, int32_t length)
{
    for (int32_t i = 0; i < length; i++) {
        int32_t dimension = first_dimension + i;
        int64_t extent, wanted = output->wanted && !item->is_bounded
                                     ? output->wanted->shape[dimension]
                                     : OPH_UNKNOWN;
        OPH_TRY(item_extent(output, item, i, length, &extent));
        if (extent == OPH_UNKNOWN)
            extent = wanted;
        else if (wanted != OPH_UNKNOWN && wanted != extent)
            return oph_match_wrong_extent(output->match, output->index, item,
                                          item->slot + (oph_item_is_run(item) ? 1U + (size_t)i : 0),
                                          dimension, wanted, extent, output->err);
        if (extent == OPH_UNKNOWN && !may_stay_open(output->match))
            return needs_out_shape(output);
        output->spec->shape[dimension] = extent;
    }
    return OPH_OK;
}

static oph_status measure_items(const struct output *output, struct oph_layout *out_layout)
{
    const struct oph_match *match = output->match;
    out_layout->n_known = out_layout->n_open = 0;
    for (uint32_t i = 0; i < output->type->n_items; i++) {
        const struct oph_item *item = &output->type->items[i];
        if (oph_item_is_symbol(item) && match->slots[item->slot] < OPH_UNKNOWN)
            return name_output(output, oph_match_absent(match, item->slot, output->err));
        int32_t length = oph_item_is_run(item) ? OPH_UNKNOWN : 1;
        if (item->kind == OPH_ITEM_RUN)
            length = (int32_t)match->slots[item->slot];
        else if (item->kind == OPH_ITEM_BROADCAST)
            length = broadcast_rank(match, item->inputs);
        oph_layout_set(out_layout, i, length);
    }
    if (out_layout->n_known > OPH_MAX_RANK)
        return name_output(output, oph_over_limit(output->err, "rank %d is over the limit of %d",
                                                  out_layout->n_known, OPH_MAX_RANK));
    return OPH_OK;
}

static oph_status fill_shape(const struct output *output)
{
    struct oph_layout layout;
    OPH_TRY(measure_items(output, &layout));
    if (layout.n_open && !output->wanted) {
        output->spec->ndim = OPH_UNKNOWN;
        return may_stay_open(output->match) ? OPH_OK : needs_out_shape(output);
    }
    int32_t ndim = output->wanted ? output->wanted->ndim : layout.n_known, dimension = 0;
    OPH_TRY(oph_match_layout(output->match, output->index, ndim, &layout, output->err));
    for (uint32_t i = 0; i < output->type->n_items && layout.lengths[i] != OPH_UNKNOWN; i++) {
        OPH_TRY(fill_item(output, &output->type->items[i], dimension, layout.lengths[i]));
        dimension += layout.lengths[i];
    }
    output->spec->ndim = ndim;
    /* Past two runs of unknown length, only the caller's extents are known. */
    const struct oph_item rest = {.kind = OPH_ITEM_ANY_RUN};
    return dimension == ndim ? OPH_OK : fill_item(output, &rest, dimension, ndim - dimension);
}

/* The tensor that an output's defaults come from, or NULL. */
static const oph_tensor *model_of(const struct output *output, size_t item)
{
    const oph_tensor *model = oph_match_input(output->match, output->type->model);
    bool is_paired = model && output->match->schema->tensors[output->index].list &&
                     item < oph_tensor_item_count(model);
    return model ? &oph_tensor_items(model)[is_paired ? item : 0] : NULL;
}

static oph_status settle_any(const struct output *output, const oph_tensor *model)
{
    struct oph_match *match = output->match;
    oph_dtype *dtype = &match->any_dtypes[output->index];
    if (match->schema->n_signatures) {
        if (!oph_dtype_is_zero(*dtype))
            return oph_match_signature(match, output->err);
        *dtype = oph_schema_dtype(match->schema, match->variant, output->index);
    }
    if (oph_dtype_is_zero(*dtype) && !model)
        return name_output(
            output, oph_refuse(output->err, "no input settles its dtype; give it as out_dtype"));
    return oph_dtype_is_zero(*dtype)
               ? oph_match_dtype(match, output->index, model->dtype, output->err)
               : OPH_OK;
}

static oph_status settle_dtype(const struct output *output, const oph_tensor *wanted)
{
    struct oph_match *match = output->match;
    const struct oph_tensor_type *type = output->type;
    const oph_tensor *model = model_of(output, 0);
    if (type->is_tied && type->is_any)
        match->any_dtypes[output->index] = match->any_dtypes[type->model];
    if (wanted && !oph_dtype_is_zero(wanted->dtype))
        OPH_TRY(oph_match_dtype(match, output->index, wanted->dtype, output->err));
    if (type->is_any)
        return settle_any(output, model);
    if (oph_dtype_is_zero(oph_match_dtype_of(match, type)) &&
        !(model && oph_match_choose(match, type->variable, model->dtype)))
        match->dtypes[type->variable] = match->schema->variables[type->variable].choices[0];
    return OPH_OK;
}

static struct output output_at(struct oph_match *match, size_t index, oph_error *err)
{
    index += match->schema->n_inputs;
    if (match->quick)
        match->any_dtypes[index] = (oph_dtype){0};
    return (struct output){match, index, &match->schema->types[index], NULL, NULL, err};
}

oph_status oph_match_output_item(struct oph_match *match, size_t index, int64_t item,
                                 const oph_tensor *wanted, oph_spec *out_spec, oph_error *err)
{
    struct output output = output_at(match, index, err);
    const oph_tensor *model = model_of(&output, (size_t)item);
    if (match->schema->tensors[output.index].inplace)
        wanted = model;
    match->item = item;
    OPH_TRY(settle_dtype(&output, wanted));
    out_spec->dtype = oph_match_dtype_at(match, output.index);

    if (wanted)
        OPH_TRY(oph_match_check_shape(match, output.index, wanted, true, err));
    /* In inference, only the hook itself can say whether it keeps the default. */
    bool is_up_to_hook = match->options->allow_unknown && (match->schema->traits & OPH_HAS_INFER);
    if (output.type->is_like && (!wanted || wanted->ndim == OPH_UNKNOWN) && !is_up_to_hook)
        wanted = model;
    output.wanted = wanted && wanted->ndim != OPH_UNKNOWN ? wanted : NULL;
    output.spec = out_spec;
    OPH_TRY(settle_bounds(&output));
    OPH_TRY(fill_shape(&output));
    int64_t size = item < 0 ? OPH_UNKNOWN : oph_count_elements(out_spec->ndim, out_spec->shape);
    match->output_sizes[index] = item > 0 ? oph_add_sizes(match->output_sizes[index], size) : size;
    return OPH_OK;
}

/* Nothing else says that these inputs must agree, and the op may count on it. */
static oph_status check_broadcasts(const struct output *output)
{
    for (uint32_t i = 0; i < output->type->n_items; i++) {
        const struct oph_item *item = &output->type->items[i];
        int64_t extent;
        if (item->kind == OPH_ITEM_BROADCAST)
            for (int32_t back = broadcast_rank(output->match, item->inputs); back > 0; back--)
                OPH_TRY(broadcast_extent(output, item->inputs, back, &extent));
    }
    return OPH_OK;
}

oph_status oph_match_skip_output(struct oph_match *match, size_t index, oph_error *err)
{
    struct output output = output_at(match, index, err);
    match->output_sizes[index] = match->output_counts[index] = 0;
    OPH_TRY(check_broadcasts(&output));
    return output.type->is_any ? settle_bounds(&output)
                               : settle_dtype(&output, NULL) ?: settle_bounds(&output);
}

oph_status oph_match_output_count(struct oph_match *match, size_t index, int64_t *out_count,
                                  oph_error *err)
{
    struct output output = output_at(match, index, err);
    const struct oph_schema_tensor *tensors = match->schema->tensors,
                                   *tensor = &tensors[output.index];
    *out_count = 1;
    if (output.type->count) {
        OPH_TRY(evaluate_extent(&output, output.type->count, out_count));
    } else if (tensor->list || tensor->inplace) {
        size_t source = output.type->model;
        source = tensor->inplace || tensors[source].list ? source : 0;
        while (!tensor->inplace && !tensors[source].list)
            source++;
        const oph_tensor *input = oph_match_input(match, source);
        *out_count = input ? (int64_t)oph_tensor_item_count(input) : 0;
    }
    if (*out_count > OPH_MAX_CALL_TENSORS)
        return name_output(&output, oph_over_limit(err,
                                                   "it has %" PRId64
                                                   " items, but a call has at most %d tensors",
                                                   *out_count, OPH_MAX_CALL_TENSORS));
    match->output_counts[index] = *out_count;
    return OPH_OK;
}
