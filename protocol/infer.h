/* Checks a call against a schema and works out its outputs. Runs on every call, so it allocates
 * nothing. Errors are OPH_INVALID_ARGUMENT or OPH_LIMIT_EXCEEDED; they name the argument, what came
 * and what was expected, and leave the op's name to the caller. */
#ifndef OPH_INFER_H
#define OPH_INFER_H

#include "protocol/schema.h"

/* A run's slots are its length and then its extents. The first run is a spare. */
#define OPH_RUN_SLOTS (1 + OPH_MAX_RANK)
#define OPH_MATCH_SLOTS ((1 + OPH_MAX_RUN_NAMES) * OPH_RUN_SLOTS + OPH_MAX_DIMENSION_NAMES)

#define OPH_UNDECIDED INT64_MIN

/* All zero is a call: every extent is known, and each bounded dimension is at its bound. */
struct oph_match_options {
    bool allow_unknown;         /* in inputs and outputs; a bounded dimension is then unknown too */
    bool allow_open;            /* in outputs, which an `infer` hook is still to settle */
    const char *const *formats; /* NULL, or for each tensor NULL or the caller's format */
    const int64_t *decided;     /* NULL, or each bounded dimension's value or OPH_UNDECIDED */
};

/* What the inputs have settled. Needs no set-up; borrows the inputs and attribute values. */
struct oph_match {
    uint32_t variant; /* the combination; final once every output has been matched */

    /* Private to protocol/. */
    const struct oph_match_options *options;
    bool quick; /* the quick path matched the inputs, so every slot is known */
    const struct oph_schema *schema;
    const oph_tensor *const *inputs;
    size_t n_inputs;
    const oph_value *attr_values;
    oph_dtype dtypes[OPH_MAX_TYPE_VARIABLES]; /* zero until settled */
    int64_t output_sizes[OPH_MAX_TENSORS];
    int64_t slots[OPH_MATCH_SLOTS];
    uint8_t sources[OPH_MATCH_SLOTS]; /* the input that filled each slot, unless quick */
    int64_t item;                     /* of the list output that is being matched */
    int64_t output_counts[OPH_MAX_TENSORS];
    oph_dtype any_dtypes[OPH_MAX_TENSORS]; /* of the tensors typed `any`; zero until settled */
};

/* inputs[i] is NULL, or past n_inputs, for an absent input. Only dtype, ndim and shape are read,
 * and the last offset of `bytes` whose data is not NULL.
 * With allow_unknown, an ndim or extent may be OPH_UNKNOWN. */
OPH_MUST_CHECK oph_status oph_match_inputs(struct oph_match *match, const struct oph_schema *schema,
                                           const oph_tensor *const *inputs, size_t n_inputs,
                                           const oph_value *attr_values, bool allow_unknown,
                                           oph_error *err);

/* Borrows the options too. */
OPH_MUST_CHECK oph_status oph_match_inputs_with(struct oph_match *match,
                                                const struct oph_schema *schema,
                                                const oph_tensor *const *inputs, size_t n_inputs,
                                                const oph_value *attr_values,
                                                const struct oph_match_options *options,
                                                oph_error *err);

/* Works out output `index`; call it for each in order. wanted is NULL, or the caller's tensor or
 * wish (where ndim and extents may be OPH_UNKNOWN, and dtype zero): it settles what the schema
 * leaves open and must agree with the rest. */
OPH_MUST_CHECK oph_status oph_match_output(struct oph_match *match, const struct oph_schema *schema,
                                           size_t index, const oph_tensor *wanted,
                                           oph_spec *out_spec, oph_error *err);

/* Refuses a caller's own output that leaves open what only a wish may. oph_match_output asks this
 * of a `wanted` that has data. */
OPH_MUST_CHECK oph_status oph_match_check_given(const struct oph_match *match, size_t index,
                                                const oph_tensor *given, oph_error *err);

/* In place of oph_match_output, for every form of output: count it, and then match each of its
 * items, or skip it if it has none or is not wanted. The count may be OPH_UNKNOWN, and so may then
 * stand as the one item's index. */
OPH_MUST_CHECK oph_status oph_match_output_count(struct oph_match *match, size_t index,
                                                 int64_t *out_count, oph_error *err);
OPH_MUST_CHECK oph_status oph_match_output_item(struct oph_match *match, size_t index, int64_t item,
                                                const oph_tensor *wanted, oph_spec *out_spec,
                                                oph_error *err);
OPH_MUST_CHECK oph_status oph_match_skip_output(struct oph_match *match, size_t index,
                                                oph_error *err);

/* The rest needs every output matched. Here `index` counts the schema's tensors. */

/* All zero for an absent tensor whose dtype each call brings. */
oph_dtype oph_match_dtype_at(const struct oph_match *match, size_t index);
/* The format of an output of this rank. */
const char *oph_match_format(const struct oph_match *match, size_t index, int32_t ndim);
/* Whether a combination suits the dtypes of the inputs, and the formats that the caller named. */
bool oph_match_suits(const struct oph_match *match, uint32_t combination);
/* Sets the combination, the extents and the types. */
void oph_match_variant(const struct oph_match *match, struct oph_variant *variant);
/* The bytes that an output of this shape needs; for `bytes`, with the characters of its capacity.
 */
OPH_MUST_CHECK oph_status oph_match_room(const struct oph_match *match, size_t index,
                                         const oph_tensor *output, size_t *out_size_bytes,
                                         oph_error *err);
/* 0 when the schema asks for none. */
OPH_MUST_CHECK oph_status oph_match_scratch(const struct oph_match *match, size_t *out_size_bytes,
                                            oph_error *err);

#endif
