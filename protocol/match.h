/* The full path of inference, which takes every form and explains what does not match. Private to
 * protocol/. Here `index` counts the schema's tensors: inputs, then outputs. */
#ifndef OPH_MATCH_H
#define OPH_MATCH_H

#include "protocol/tensor_type.h"

/* Beside OPH_UNKNOWN: in a slot that only absent inputs have, for a size past 63 bits, and in a
 * slot that a list's items differ in. */
#define OPH_ABSENT (-2)
#define OPH_TOO_LARGE (-3)
#define OPH_VARIES (-4)

/* NULL for an absent input, which an empty list is too. */
static inline const oph_tensor *oph_match_input(const struct oph_match *match, size_t index)
{
    const oph_tensor *input = index < match->n_inputs ? match->inputs[index] : NULL;
    return input && oph_tensor_item_count(input) ? input : NULL;
}

/* May be OPH_UNKNOWN or OPH_TOO_LARGE. */
static inline int64_t oph_count_elements(int32_t ndim, const int64_t *shape)
{
    int64_t size = ndim == OPH_UNKNOWN ? OPH_UNKNOWN : 1;
    for (int32_t i = 0; i < ndim; i++) {
        if (shape[i] == 0)
            return 0;
        if (shape[i] == OPH_UNKNOWN)
            size = OPH_UNKNOWN;
        else if (size > 0 && __builtin_mul_overflow(size, shape[i], &size))
            size = OPH_TOO_LARGE;
    }
    return size;
}

/* Adds two sizes, each of which may be OPH_UNKNOWN or OPH_TOO_LARGE. */
static inline int64_t oph_add_sizes(int64_t a, int64_t b)
{
    if (a < 0 || b < 0)
        return OPH_MIN(a, b);
    return __builtin_add_overflow(a, b, &a) ? OPH_TOO_LARGE : a;
}

/* The elements or the bytes of a tensor or a list; of `bytes`, the characters. */
int64_t oph_match_measure(const oph_tensor *input, bool in_bytes);

/* Takes dtype as the variable's choice. False when it is none of them. */
static inline bool oph_match_choose(struct oph_match *match, int index, oph_dtype dtype)
{
    const struct oph_type_variable *variable = &match->schema->variables[index];
    for (uint32_t i = 0; i < variable->n_choices; i++) {
        if (oph_dtype_equal(variable->choices[i], dtype)) {
            match->dtypes[index] = dtype;
            match->variant += i * variable->stride;
            return true;
        }
    }
    return false;
}

/* All zero while its variable is not settled. */
static inline oph_dtype oph_match_dtype_of(const struct oph_match *match,
                                           const struct oph_tensor_type *type)
{
    return type->variable < 0 ? type->dtype : match->dtypes[type->variable];
}

/* The match must hold the call's arguments. */
OPH_MUST_CHECK oph_status oph_match_inputs_fully(struct oph_match *match, oph_error *err);
OPH_MUST_CHECK oph_status oph_match_conditions(const struct oph_match *match, oph_error *err);
/* Finds the first combination that suits the formats, and the dtypes that are settled. */
OPH_MUST_CHECK oph_status oph_match_signature(struct oph_match *match, oph_error *err);

/* ---- What inputs and outputs share ---- */

OPH_MUST_CHECK oph_status oph_match_dtype(struct oph_match *match, size_t index, oph_dtype dtype,
                                          oph_error *err);
/* Refuses a rank or an extent that no tensor can have. */
OPH_MUST_CHECK oph_status oph_match_check_shape(const struct oph_match *match, size_t index,
                                                const oph_tensor *tensor, bool allow_unknown,
                                                oph_error *err);

/* How many dimensions each item of a type stands for. */
struct oph_layout {
    int32_t n_known; /* the sum of the known lengths */
    int32_t n_open;  /* how many are OPH_UNKNOWN */
    int32_t lengths[OPH_MAX_ITEMS];
};

static inline void oph_layout_set(struct oph_layout *layout, size_t item, int32_t length)
{
    layout->lengths[item] = length;
    if (length == OPH_UNKNOWN)
        layout->n_open++;
    else
        layout->n_known += length;
}

/* Checks the rank and the axis, and works out from them what lengths it can. */
OPH_MUST_CHECK oph_status oph_match_layout(const struct oph_match *match, size_t index,
                                           int32_t ndim, struct oph_layout *layout, oph_error *err);

/* These always give an error. slot holds `expected`, if the item has slots. */
OPH_COLD oph_status oph_match_wrong_extent(const struct oph_match *match, size_t index,
                                           const struct oph_item *item, size_t slot,
                                           int32_t dimension, int64_t extent, int64_t expected,
                                           oph_error *err);
OPH_COLD oph_status oph_match_absent(const struct oph_match *match, size_t slot, oph_error *err);

#endif
