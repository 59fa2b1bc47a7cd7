/* The quick path of inference. It only ever says yes: a form that it does not take, and anything
 * that is wrong, goes to the full path in match.h. */
#include "protocol/match.h"

#define INLINE static inline __attribute__((always_inline))

INLINE bool take_extent(int64_t *slot, bool first, int64_t extent)
{
    if (!first)
        return *slot == extent;
    *slot = extent;
    return extent >= 0;
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): a NULL shape has no extent to take. */
/* `length` is that of the first run; a second one has the rest of `spare`. */
INLINE bool take_shape(struct oph_match *match, const struct oph_tensor_type *type,
                       const int64_t *extent, int64_t length, int64_t spare)
{
    const struct oph_item *item = type->items;
    for (const struct oph_item *end = item + type->n_items; item != end; item++) {
        int64_t *slot = &match->slots[item->slot];
        bool first = item->first;
        if (OPH_UNLIKELY(item->kind == OPH_ITEM_FIXED)) {
            if (*extent++ != item->extent)
                return false;
        } else if (!oph_item_is_run(item)) {
            if (!take_extent(slot, first, *extent++))
                return false;
        } else {
            if (!take_extent(slot, first, length))
                return false;
            for (int64_t i = 1; i <= length; i++)
                if (!take_extent(slot + i, first, *extent++))
                    return false;
            length = spare - length;
        }
    }
    return true;
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

INLINE bool take_input(struct oph_match *match, const struct oph_tensor_type *type,
                       const oph_tensor *input)
{
    if (type->first ? !oph_match_choose(match, type->variable, input->dtype)
                    : !oph_dtype_equal(input->dtype, oph_match_dtype_of(match, type)))
        return false;
    uint64_t spare = (uint32_t)input->ndim - type->min_rank, length = spare;
    if (spare > type->max_spare || (OPH_UNLIKELY(!input->shape) && input->ndim))
        return false;
    if (OPH_UNLIKELY(type->axis_attr >= 0)) {
        int64_t axis = match->attr_values[type->axis_attr].i;
        length = (uint64_t)(axis < 0 ? axis + input->ndim : axis) - (type->axis_item - 1U);
        if (length > spare)
            return false;
    }
    return take_shape(match, type, input->shape, (int64_t)length, (int64_t)spare);
}

INLINE void begin(struct oph_match *match, const struct oph_schema *schema,
                  const oph_tensor *const *inputs, size_t n_inputs, const oph_value *attr_values,
                  const struct oph_match_options *options)
{
    match->variant = 0;
    match->options = options;
    match->quick = true;
    match->schema = schema;
    match->inputs = inputs;
    match->n_inputs = n_inputs;
    match->attr_values = attr_values;
    memset(match->dtypes, 0, sizeof match->dtypes);
}

oph_status oph_match_inputs_with(struct oph_match *match, const struct oph_schema *schema,
                                 const oph_tensor *const *inputs, size_t n_inputs,
                                 const oph_value *attr_values,
                                 const struct oph_match_options *options, oph_error *err)
{
    begin(match, schema, inputs, n_inputs, attr_values, options);
    return oph_match_inputs_fully(match, err);
}

oph_status oph_match_inputs(struct oph_match *match, const struct oph_schema *schema,
                            const oph_tensor *const *inputs, size_t n_inputs,
                            const oph_value *attr_values, bool allow_unknown, oph_error *err)
{
    static const struct oph_match_options options[] = {{0}, {.allow_unknown = true}};
    begin(match, schema, inputs, n_inputs, attr_values, &options[allow_unknown]);
    if (OPH_UNLIKELY(allow_unknown || !schema->quick || n_inputs > schema->n_inputs))
        return oph_match_inputs_fully(match, err);

    const struct oph_tensor_type *type = schema->types;
    for (size_t i = 0, count = schema->n_inputs; i < count; i++, type++) {
        const oph_tensor *input = OPH_LIKELY(i < n_inputs) ? inputs[i] : NULL;
        if (OPH_LIKELY(input) ? !take_input(match, type, input) : !schema->tensors[i].optional)
            return oph_match_inputs_fully(match, err);
    }
    return OPH_UNLIKELY(schema->n_conditions) ? oph_match_conditions(match, err) : OPH_OK;
}

struct output_shape {
    const oph_tensor *wanted;
    int64_t *extents;
    size_t ndim;
    int64_t size;
};

/* Writes only what the caller's shape has too, since the two may be one array. */
INLINE bool give_extent(struct output_shape *shape, int64_t extent)
{
    if (shape->wanted && shape->wanted->shape[shape->ndim] != extent)
        return false;
    shape->extents[shape->ndim++] = extent;
    return !__builtin_mul_overflow(shape->size, extent, &shape->size);
}

INLINE bool give_output(struct oph_match *match, const struct oph_tensor_type *type, size_t index,
                        const oph_tensor *wanted, oph_spec *out_spec)
{
    oph_dtype dtype = oph_match_dtype_of(match, type);
    int64_t spare = (wanted ? wanted->ndim : OPH_MAX_RANK) - (int64_t)type->min_rank;
    if (wanted && (!oph_dtype_equal(wanted->dtype, dtype) || (uint64_t)spare > type->max_spare ||
                   !wanted->shape))
        return false;

    struct output_shape shape = {wanted, out_spec->shape, 0, 1};
    const struct oph_item *item = type->items;
    for (const struct oph_item *end = item + type->n_items; item != end; item++) {
        const int64_t *slot = &match->slots[item->slot];
        if (!oph_item_is_run(item)) {
            if (!give_extent(&shape,
                             OPH_LIKELY(item->kind == OPH_ITEM_NAME) ? *slot : item->extent))
                return false;
            continue;
        }
        int64_t length = *slot;
        spare -= length;
        if (spare < 0)
            return false;
        for (int64_t i = 1; i <= length; i++)
            if (!give_extent(&shape, slot[i]))
                return false;
    }
    if (wanted && spare)
        return false;
    out_spec->dtype = dtype;
    out_spec->ndim = (int32_t)shape.ndim;
    match->output_sizes[index] = shape.size;
    return true;
}

oph_status oph_match_output(struct oph_match *match, const struct oph_schema *schema, size_t index,
                            const oph_tensor *wanted, oph_spec *out_spec, oph_error *err)
{
    const struct oph_tensor_type *type = &schema->types[schema->n_inputs + index];
    /* Two copies, so that neither tests `wanted` in its loops. */
    if (OPH_LIKELY(match->quick && type->quick) &&
        (wanted ? give_output(match, type, index, wanted, out_spec)
                : give_output(match, type, index, NULL, out_spec)))
        return OPH_OK;
    if (wanted && wanted->data)
        OPH_TRY(oph_match_check_given(match, index, wanted, err));
    return oph_match_output_item(match, index, 0, wanted, out_spec, err);
}
