/* Fills a match from the inputs, in the full path. */
#include "protocol/expression.h"
#include "protocol/match.h"

/* Notes that a present input has the item's name, and gives the item's length if it is known. */
static int32_t meet_item(struct oph_match *match, const struct oph_item *item)
{
    int64_t *slot = &match->slots[item->slot];
    if (oph_item_is_symbol(item) && *slot == OPH_ABSENT)
        *slot = OPH_UNKNOWN;
    if (!oph_item_is_run(item))
        return 1;
    return item->kind == OPH_ITEM_RUN ? (int32_t)*slot : OPH_UNKNOWN;
}

struct input {
    struct oph_match *match;
    size_t index;
    const oph_tensor *tensor; /* the input, or one of its items */
    oph_error *err;
};

static oph_status match_extent(const struct input *input, const struct oph_item *item, size_t slot,
                               int32_t dimension)
{
    struct oph_match *match = input->match;
    size_t index = input->index;
    int64_t extent = input->tensor->shape[dimension];
    int64_t expected = item->kind == OPH_ITEM_FIXED ? item->extent : match->slots[slot];
    if (expected == OPH_UNKNOWN) {
        match->slots[slot] = extent;
        match->sources[slot] = (uint8_t)index;
    } else if (extent != expected && extent != OPH_UNKNOWN) {
        if (!item->first || item->kind != OPH_ITEM_NAME ||
            !oph_schema_symbol_at(match->schema, slot)->varies)
            return oph_match_wrong_extent(match, index, item, slot, dimension, extent, expected,
                                          input->err);
        match->slots[slot] = OPH_VARIES;
    }
    return OPH_OK;
}

static oph_status match_run(const struct input *input, const struct oph_item *item,
                            int32_t first_dimension, int32_t length)
{
    struct oph_match *match = input->match;
    size_t index = input->index;
    bool is_new = match->slots[item->slot] == OPH_UNKNOWN;
    if (is_new) {
        match->slots[item->slot] = length;
        match->sources[item->slot] = (uint8_t)index;
    }
    for (int32_t i = 0; i < length; i++) {
        size_t slot = item->slot + 1U + (size_t)i;
        if (is_new)
            match->slots[slot] = OPH_UNKNOWN;
        OPH_TRY(match_extent(input, item, slot, first_dimension + i));
    }
    return OPH_OK;
}

/* `layout` is NULL when the rank is unknown. */
static void add_to_sums(const struct input *input, const struct oph_layout *layout)
{
    const struct oph_tensor_type *type = &input->match->schema->types[input->index];
    int32_t dimension = 0;
    for (uint32_t i = 0; i < type->n_items; i++) {
        if (layout && layout->lengths[i] == OPH_UNKNOWN)
            layout = NULL;
        if (type->items[i].kind == OPH_ITEM_NAME && type->items[i].first) {
            int64_t *sum = &input->match->slots[type->items[i].slot + 1];
            *sum = oph_add_sizes(*sum, layout ? input->tensor->shape[dimension] : OPH_UNKNOWN);
        }
        dimension += layout ? layout->lengths[i] : 0;
    }
}

static oph_status match_tensor(const struct input *input)
{
    struct oph_match *match = input->match;
    const size_t index = input->index;
    const int32_t ndim = input->tensor->ndim;
    OPH_TRY(oph_match_dtype(match, index, input->tensor->dtype, input->err));
    OPH_TRY(oph_match_check_shape(match, index, input->tensor, match->options->allow_unknown,
                                  input->err));
    const struct oph_tensor_type *type = &match->schema->types[index];
    const uint32_t n_items = type->n_items;
    struct oph_layout layout;
    layout.n_known = layout.n_open = 0;
    for (uint32_t i = 0; i < n_items; i++)
        oph_layout_set(&layout, i, meet_item(match, &type->items[i]));
    if (ndim != OPH_UNKNOWN)
        OPH_TRY(oph_match_layout(match, index, ndim, &layout, input->err));
    if (match->schema->tensors[index].list)
        add_to_sums(input, ndim == OPH_UNKNOWN ? NULL : &layout);

    int32_t dimension = 0;
    for (uint32_t i = 0; ndim != OPH_UNKNOWN && i < n_items && layout.lengths[i] != OPH_UNKNOWN;
         i++) {
        const struct oph_item *item = &type->items[i];
        if (item->kind == OPH_ITEM_RUN)
            OPH_TRY(match_run(input, item, dimension, layout.lengths[i]));
        else if (item->kind == OPH_ITEM_NAME || item->kind == OPH_ITEM_FIXED)
            OPH_TRY(match_extent(input, item, item->slot, dimension));
        dimension += layout.lengths[i];
    }
    return OPH_OK;
}

static oph_status match_list(struct oph_match *match, size_t index, const oph_tensor *list,
                             oph_error *err)
{
    const char *name = match->schema->tensors[index].name;
    size_t count = oph_tensor_item_count(list);
    if (!oph_tensor_is_list(list))
        return oph_refuse(err, "input \"%s\" is one tensor, expected a list", name);
    if (count > OPH_MAX_CALL_TENSORS)
        return oph_over_limit(err, "input \"%s\" has %zu items, but a call has at most %d tensors",
                              name, count, OPH_MAX_CALL_TENSORS);
    if (count && !list->data)
        return oph_refuse(err, "the items of input \"%s\" are NULL", name);
    if (!count && !match->schema->tensors[index].optional)
        return oph_refuse(err, "input \"%s\" is an empty list, expected at least one %s", name,
                          match->schema->tensors[index].type);
    for (size_t i = 0; i < count; i++) {
        oph_status status =
            match_tensor(&(struct input){match, index, &oph_tensor_items(list)[i], err});
        if (status != OPH_OK)
            return oph_error_prefix(err, status, "item %zu of ", i);
    }
    return OPH_OK;
}

oph_status oph_match_inputs_fully(struct oph_match *match, oph_error *err)
{
    const struct oph_schema *schema = match->schema;
    if (match->n_inputs > schema->n_inputs)
        return oph_refuse(err, "got %zu input%s, expected %zu", match->n_inputs,
                          match->n_inputs == 1 ? "" : "s", schema->n_inputs);
    match->quick = false;
    match->variant = 0;
    memset(match->dtypes, 0, sizeof match->dtypes);
    memset(match->any_dtypes, 0, oph_schema_tensor_count(schema) * sizeof(oph_dtype));
    for (size_t i = 0; i < schema->n_symbols; i++) {
        match->slots[schema->symbols[i].slot] = OPH_ABSENT;
        if (schema->symbols[i].has_sum)
            match->slots[schema->symbols[i].slot + 1] = 0;
    }

    for (size_t i = 0; i < OPH_MAX(match->n_inputs, schema->min_inputs); i++) {
        const oph_tensor *input = i < match->n_inputs ? match->inputs[i] : NULL;
        if (!input && schema->tensors[i].optional)
            continue;
        if (!input)
            return oph_refuse(err, "input \"%s\" is missing, expected %s%s",
                              schema->tensors[i].name, schema->tensors[i].list ? "a list of " : "",
                              schema->tensors[i].type);
        OPH_TRY(schema->tensors[i].list ? match_list(match, i, input, err)
                                        : match_tensor(&(struct input){match, i, input, err}));
    }
    if (schema->n_signatures || match->options->formats)
        OPH_TRY(oph_match_signature(match, err));
    return oph_match_conditions(match, err);
}

static OPH_COLD oph_status refuse_condition(const struct oph_match *match,
                                            const struct oph_expression *condition, oph_error *err)
{
    char values[1024];
    oph_expression_describe(condition, match, values, sizeof values);
    return oph_refuse(err, "it requires %s%s%s", condition->text, *values ? ", but got " : "",
                      values);
}

oph_status oph_match_conditions(const struct oph_match *match, oph_error *err)
{
    for (size_t i = 0; i < match->schema->n_conditions; i++) {
        int64_t holds;
        bool is_known;
        OPH_TRY(oph_expression_int(match->schema->conditions[i], match, &holds, &is_known, err));
        if (is_known && !holds)
            return refuse_condition(match, match->schema->conditions[i], err);
    }
    return OPH_OK;
}
