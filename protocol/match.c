/* Checks one tensor's dtype, rank and axis, and words the errors. */
#include "protocol/match.h"

#include "protocol/expression.h"

#include <inttypes.h>

/* Starts the message with `input "x" ` or `output "y" `. */
#define refuse_tensor(match, index, err, ...)                                                      \
    name_tensor(match, index, oph_refuse(err, __VA_ARGS__), err)

static const char *role(const struct oph_schema *schema, size_t index)
{
    return index < schema->n_inputs ? "input" : "output";
}

static oph_status name_tensor(const struct oph_match *match, size_t index, oph_status status,
                              oph_error *err)
{
    return oph_error_prefix(err, status, "%s \"%s\" ", role(match->schema, index),
                            match->schema->tensors[index].name);
}

static const char *source_name(const struct oph_match *match, const struct oph_symbol *symbol,
                               size_t slot)
{
    return match->schema->tensors[match->quick ? symbol->input : match->sources[slot]].name;
}

static OPH_COLD oph_status wrong_choice(const struct oph_match *match, size_t index,
                                        const char *got, oph_error *err)
{
    const struct oph_schema *schema = match->schema;
    const struct oph_type_variable *variable = &schema->variables[schema->types[index].variable];
    char choices[OPH_MAX_TYPE_CHOICES * 32] = "", *end = choices;
    for (uint32_t i = 0; i < variable->n_choices; i++) {
        const char *separator = i == 0 ? "" : i + 1 < variable->n_choices ? ", " : " or ";
        end = stpcpy(stpcpy(end, separator), oph_dtype_name(variable->choices[i]));
    }
    return refuse_tensor(match, index, err, "has dtype %s, expected %s", got, choices);
}

static OPH_COLD oph_status wrong_dtype(const struct oph_match *match, size_t index, oph_dtype dtype,
                                       oph_error *err)
{
    const struct oph_schema *schema = match->schema;
    const struct oph_tensor_type *type = &schema->types[index];
    const char *got = oph_dtype_name(dtype);
    const char *expected =
        oph_dtype_name(type->is_any ? match->any_dtypes[index] : oph_match_dtype_of(match, type));
    if (dtype.code == OPH_CODE_LIST)
        return refuse_tensor(match, index, err, "is a list, expected one tensor");
    if (!got)
        return refuse_tensor(match, index, err, "has an unknown dtype (code %d, %d bits, %d lanes)",
                             dtype.code, dtype.bits, dtype.lanes);
    if (!expected && type->is_any)
        return refuse_tensor(match, index, err,
                             "has dtype %s, expected one that is neither packed nor bytes", got);
    if (!expected)
        return wrong_choice(match, index, got, err);
    if (type->variable < 0)
        return refuse_tensor(match, index, err, "has dtype %s, expected %s", got, expected);
    size_t source = 0;
    while (schema->types[source].variable != type->variable ||
           (source < schema->n_inputs && !oph_match_input(match, source)))
        source++;
    if (source == index)
        return refuse_tensor(match, index, err, "has dtype %s, expected %s", got, expected);
    return refuse_tensor(match, index, err, "has dtype %s, expected %s = %s (from %s \"%s\")", got,
                         schema->variables[type->variable].name, expected, role(schema, source),
                         schema->tensors[source].name);
}

static bool take_any(struct oph_match *match, size_t index, oph_dtype dtype)
{
    if (!oph_dtype_is_zero(match->any_dtypes[index]))
        return oph_dtype_equal(match->any_dtypes[index], dtype);
    if (!oph_dtype_find(dtype) || (!match->schema->n_signatures && !oph_dtype_is_plain(dtype)))
        return false;
    match->any_dtypes[index] = dtype;
    return true;
}

oph_status oph_match_dtype(struct oph_match *match, size_t index, oph_dtype dtype, oph_error *err)
{
    const struct oph_tensor_type *type = &match->schema->types[index];
    oph_dtype expected = oph_match_dtype_of(match, type);
    bool fits = type->is_any                  ? take_any(match, index, dtype)
                : oph_dtype_is_zero(expected) ? oph_match_choose(match, type->variable, dtype)
                                              : oph_dtype_equal(dtype, expected);
    return fits ? OPH_OK : wrong_dtype(match, index, dtype, err);
}

oph_status oph_match_check_shape(const struct oph_match *match, size_t index,
                                 const oph_tensor *tensor, bool allow_unknown, oph_error *err)
{
    int32_t least = allow_unknown ? OPH_UNKNOWN : 0;
    if (tensor->ndim > OPH_MAX_RANK)
        return name_tensor(
            match, index,
            oph_over_limit(err, "has rank %d, over the limit of %d", tensor->ndim, OPH_MAX_RANK),
            err);
    if (tensor->ndim < least)
        return refuse_tensor(match, index, err, "has the negative rank %d", tensor->ndim);
    if (tensor->ndim > 0 && !tensor->shape)
        return refuse_tensor(match, index, err, "has rank %d, but its shape is NULL", tensor->ndim);
    for (int32_t i = 0; i < tensor->ndim; i++)
        if (tensor->shape[i] < least)
            return refuse_tensor(match, index, err,
                                 "has the negative extent %" PRId64 " in dimension %d",
                                 tensor->shape[i], i);
    return OPH_OK;
}

oph_status oph_match_check_given(const struct oph_match *match, size_t index,
                                 const oph_tensor *given, oph_error *err)
{
    index += match->schema->n_inputs;
    return oph_dtype_is_zero(given->dtype) ? refuse_tensor(match, index, err, "has no dtype")
                                           : oph_match_check_shape(match, index, given, false, err);
}

static OPH_COLD oph_status wrong_rank(const struct oph_match *match, size_t index, int32_t ndim,
                                      const struct oph_layout *layout, oph_error *err)
{
    const struct oph_tensor_type *type = &match->schema->types[index];
    char reason[3 * OPH_MAX_NAME] = "";
    for (uint32_t i = 0; i < type->n_items && !reason[0]; i++) {
        if (type->items[i].kind != OPH_ITEM_RUN || layout->lengths[i] == OPH_UNKNOWN)
            continue;
        const struct oph_symbol *symbol = oph_schema_symbol_at(match->schema, type->items[i].slot);
        snprintf(reason, sizeof reason, " (%s has length %d in input \"%s\")", symbol->name,
                 layout->lengths[i], source_name(match, symbol, symbol->slot));
    }
    return refuse_tensor(match, index, err, "has rank %d, expected %s%d for %s%s", ndim,
                         layout->n_open ? "at least " : "", layout->n_known,
                         match->schema->tensors[index].type, reason);
}

/* Makes the items [begin, end) stand for `count` dimensions. False when they cannot. */
static bool spread(struct oph_layout *layout, uint32_t begin, uint32_t end, int32_t count)
{
    uint32_t n_open = 0, open = 0;
    for (uint32_t i = begin; i < end; i++) {
        if (layout->lengths[i] == OPH_UNKNOWN)
            n_open++, open = i;
        else
            count -= layout->lengths[i];
    }
    if (n_open == 1 && count >= 0) {
        layout->n_open--;
        oph_layout_set(layout, open, count);
    }
    return n_open ? count >= 0 : count == 0;
}

static oph_status spread_around_axis(const struct oph_match *match, size_t index, int32_t ndim,
                                     struct oph_layout *layout, oph_error *err)
{
    const struct oph_schema *schema = match->schema;
    const struct oph_tensor_type *type = &schema->types[index];
    const char *attr = schema->attrs[type->axis_attr].name;
    int64_t axis = match->attr_values[type->axis_attr].i;
    if (axis < -ndim || axis >= ndim)
        return oph_refuse(err,
                          "attribute \"%s\" is %" PRId64 ", expected %d to %d, since %s \"%s\" has "
                          "rank %d",
                          attr, axis, -ndim, ndim - 1, role(schema, index),
                          schema->tensors[index].name, ndim);
    int32_t position = (int32_t)(axis < 0 ? axis + ndim : axis);
    if (spread(layout, 0, type->axis_item, position) &&
        spread(layout, type->axis_item + 1U, type->n_items, ndim - position - 1))
        return OPH_OK;
    return refuse_tensor(match, index, err,
                         "has rank %d, so %s = %" PRId64 " is dimension %d, which does not fit %s",
                         ndim, attr, axis, position, schema->tensors[index].type);
}

oph_status oph_match_layout(const struct oph_match *match, size_t index, int32_t ndim,
                            struct oph_layout *layout, oph_error *err)
{
    const struct oph_tensor_type *type = &match->schema->types[index];
    if (layout->n_open ? ndim < layout->n_known : ndim != layout->n_known)
        return wrong_rank(match, index, ndim, layout, err);
    if (type->axis_attr >= 0)
        return spread_around_axis(match, index, ndim, layout, err);
    if (layout->n_open)
        spread(layout, 0, type->n_items, ndim);
    return OPH_OK;
}

oph_status oph_match_wrong_extent(const struct oph_match *match, size_t index,
                                  const struct oph_item *item, size_t slot, int32_t dimension,
                                  int64_t extent, int64_t expected, oph_error *err)
{
    if (expected == OPH_VARIES)
        return oph_match_absent(match, slot, err);
    const char *name = item->kind == OPH_ITEM_EXPRESSION ? item->expression->text : NULL;
    char source[3 * OPH_MAX_NAME] = "";
    if (oph_item_is_symbol(item)) {
        const struct oph_symbol *symbol = oph_schema_symbol_at(match->schema, item->slot);
        bool is_run = oph_item_is_run(item);
        name = is_run ? NULL : symbol->name;
        snprintf(source, sizeof source, " (from %s%sinput \"%s\")", is_run ? symbol->name : "",
                 is_run ? " in " : "", source_name(match, symbol, slot));
    }
    return refuse_tensor(match, index, err,
                         "has %" PRId64 " in dimension %d, expected %s%s%" PRId64 "%s", extent,
                         dimension, name ? name : "", name ? " = " : "", expected, source);
}

oph_status oph_match_absent(const struct oph_match *match, size_t slot, oph_error *err)
{
    const struct oph_symbol *symbol = oph_schema_symbol_at(match->schema, slot);
    if (match->slots[slot] == OPH_VARIES)
        return oph_refuse(err, "the items of input \"%s\" differ in %s, so it has no one value",
                          match->schema->tensors[symbol->input].name, symbol->name);
    return oph_refuse(err, "%s comes from input \"%s\", which is absent", symbol->name,
                      match->schema->tensors[symbol->input].name);
}
