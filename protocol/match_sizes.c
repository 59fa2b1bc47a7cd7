/* What follows from a match: sizes in bytes, dtypes and the variant. */
#include "protocol/expression.h"
#include "protocol/match.h"

/* Of a `bytes` output that states none. Pages that the op leaves alone cost nothing. */
#define BASE_CAPACITY (16 * OPH_MIB)
#define CAPACITY_FOR_EACH_INPUT_BYTE 4

static int64_t count_bytes(const oph_tensor *tensor)
{
    size_t size;
    if (!oph_size_bytes(tensor->dtype, tensor->ndim, tensor->shape, &size))
        return OPH_TOO_LARGE;
    if (!oph_dtype_is_bytes(tensor->dtype))
        return (int64_t)size;
    if (!tensor->data || tensor->device.device_type != OPH_DEVICE_CPU)
        return OPH_UNKNOWN;
    size_t n_chars = oph_tensor_size_bytes(tensor) - size - sizeof(int64_t);
    return n_chars <= INT64_MAX ? (int64_t)n_chars : OPH_TOO_LARGE;
}

int64_t oph_match_measure(const oph_tensor *input, bool in_bytes)
{
    int64_t total = 0;
    for (size_t i = 0; i < oph_tensor_item_count(input); i++) {
        const oph_tensor *item = &oph_tensor_items(input)[i];
        int64_t size = oph_count_elements(item->ndim, item->shape);
        total = oph_add_sizes(total, in_bytes && size > 0 ? count_bytes(item) : size);
    }
    return total;
}

oph_dtype oph_match_dtype_at(const struct oph_match *match, size_t index)
{
    const struct oph_tensor_type *type = &match->schema->types[index];
    return type->is_any ? match->any_dtypes[index] : oph_match_dtype_of(match, type);
}

void oph_match_variant(const struct oph_match *match, struct oph_variant *variant)
{
    variant->combination = match->variant;
    memset(variant->extents, 0, sizeof variant->extents);
    const char *name;
    for (size_t i = 0; (name = oph_schema_specialized(match->schema, i)); i++)
        variant->extents[i] =
            OPH_MAX(match->slots[oph_schema_find_symbol(match->schema, name)->slot], 0);
    variant->n_types = match->schema->traits & OPH_IS_TYPED ? match->schema->n_inputs : 0;
    for (size_t i = 0; i < variant->n_types; i++) {
        const oph_tensor *input = oph_match_input(match, i);
        bool has_dtype = input && oph_schema_call_brings_dtype(match->schema, i);
        variant->types[i] =
            (struct oph_input_type){has_dtype ? (uint8_t)oph_dtype_number(input->dtype) : 0,
                                    (int8_t)(input ? input->ndim : OPH_NO_RANK)};
    }
}

static oph_status evaluate_size(const struct oph_match *match, const char *key,
                                const struct oph_expression *expression, int64_t *out_size,
                                oph_error *err)
{
    oph_status status = oph_expression_int(expression, match, out_size, NULL, err);
    if (status == OPH_OK && *out_size < 0)
        status = oph_refuse(err, "%s is %lld, but a size cannot be negative", expression->text,
                            (long long)*out_size);
    return status == OPH_OK ? OPH_OK : oph_error_prefix(err, status, "\"%s\": ", key);
}

static int64_t default_capacity(const struct oph_match *match)
{
    int64_t capacity = BASE_CAPACITY;
    for (size_t i = 0; i < match->n_inputs; i++) {
        int64_t size = match->inputs[i] ? oph_match_measure(match->inputs[i], true) : 0;
        for (int k = 0; k < CAPACITY_FOR_EACH_INPUT_BYTE; k++)
            capacity = oph_add_sizes(capacity, size);
    }
    return capacity;
}

oph_status oph_match_room(const struct oph_match *match, size_t index, const oph_tensor *output,
                          size_t *out_size_bytes, oph_error *err)
{
    bool fits = oph_size_bytes(output->dtype, output->ndim, output->shape, out_size_bytes);
    if (fits && oph_dtype_is_bytes(output->dtype)) {
        const struct oph_expression *expression = match->schema->types[index].capacity;
        int64_t capacity = expression ? 0 : default_capacity(match);
        if (expression)
            OPH_TRY(evaluate_size(match, "capacity", expression, &capacity, err));
        int64_t size =
            oph_add_sizes(oph_add_sizes((int64_t)*out_size_bytes, sizeof(int64_t)), capacity);
        *out_size_bytes = (size_t)size;
        fits = size >= 0;
    }
    return fits ? OPH_OK
                : oph_over_limit(err, "the size of output \"%s\" overflows 64 bits",
                                 match->schema->tensors[index].name);
}

oph_status oph_match_scratch(const struct oph_match *match, size_t *out_size_bytes, oph_error *err)
{
    int64_t size = 0;
    if (match->schema->scratch)
        OPH_TRY(evaluate_size(match, "scratch", match->schema->scratch, &size, err));
    *out_size_bytes = (size_t)size;
    return OPH_OK;
}
