/* A call's arguments, and the checks on them that come before anything is placed or sent. */
#ifndef OPH_ARGUMENTS_H
#define OPH_ARGUMENTS_H

#include "op.h"

struct oph_inference {
    const char *formats[OPH_MAX_TENSORS];
    oph_spec *outputs; /* at most one of these three is wanted */
    char **out_formats;
    struct oph_writer *request; /* for the variant's name */
};

struct oph_arguments {
    const oph_tensor *const *inputs;
    size_t n_inputs;
    oph_tensor *const *outputs; /* NULL, or the given ones among NULLs */
    size_t n_outputs;
    const oph_call_options *options; /* of this release's size */
    size_t copied_bytes;             /* to and from a submitted call's stand-ins in regions */
    struct oph_inference *inference; /* NULL unless the op is only asked about these arguments */

    /* All zero for host tensors that run where their op does by default. See residence.h. */
    oph_device home, device; /* where the tensors lie, and where the op is to run */
    struct oph_gpu_use *gpu; /* of `home`, once the tensors' producer has been waited for */
    uint64_t user;           /* the key of the caller's stream, from then on */
    uint64_t producer_ns, copy_ns;
};

static inline oph_device oph_arguments_device(const struct oph_binding *binding,
                                              const struct oph_arguments *arguments)
{
    return arguments->device.device_type ? arguments->device : binding->device;
}

OPH_COLD oph_status oph_refuse_device(const struct oph_schema *schema,
                                      const struct oph_arguments *arguments, oph_error *err);

OPH_MUST_CHECK oph_status oph_arguments_take_given_options(struct oph_arguments *arguments,
                                                           const oph_call_options *options,
                                                           oph_call_options *room, oph_error *err);

/* Points arguments->options at the caller's, at the defaults for NULL, or at `room` when those are
 * of another size. */
static inline oph_status oph_arguments_take_options(struct oph_arguments *arguments,
                                                    const oph_call_options *options,
                                                    oph_call_options *room, oph_error *err)
{
    static const oph_call_options defaults = {.struct_size = sizeof defaults};
    arguments->options = &defaults;
    return options ? oph_arguments_take_given_options(arguments, options, room, err) : OPH_OK;
}

/* What a binding's schema makes of the arguments. */
struct oph_fit {
    const oph_value *attr_values;
    struct oph_match match;
    struct oph_attr_values overlaid;
};

OPH_MUST_CHECK oph_status oph_fit_attrs(struct oph_fit *fit, const struct oph_binding *binding,
                                        const struct oph_arguments *arguments, oph_error *err);

static inline bool oph_takes_general_path(const struct oph_binding *binding,
                                          const struct oph_arguments *arguments)
{
    return binding->schema->is_general || arguments->inference ||
           arguments->options->skipped_outputs || arguments->home.device_type;
}

static inline oph_status oph_fit_begin(struct oph_fit *fit, const struct oph_binding *binding,
                                       const struct oph_arguments *arguments, oph_error *err)
{
    const struct oph_schema *schema = binding->schema;
    if (OPH_UNLIKELY(arguments->n_outputs != schema->n_outputs))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "got room for %zu outputs, expected %zu",
                             arguments->n_outputs, schema->n_outputs);
    if (OPH_UNLIKELY(arguments->device.device_type & ~schema->devices))
        return oph_refuse_device(schema, arguments, err) ?: OPH_INVALID_ARGUMENT;
    fit->attr_values = binding->values.values;
    if (arguments->options->n_attrs || binding->values.missing)
        OPH_TRY(oph_fit_attrs(fit, binding, arguments, err));
    return OPH_OK;
}

static inline oph_status oph_fit_inputs(struct oph_fit *fit, const struct oph_binding *binding,
                                        const struct oph_arguments *arguments, oph_error *err)
{
    OPH_TRY(oph_fit_begin(fit, binding, arguments, err));
    if (OPH_UNLIKELY(binding->match_options.formats))
        return oph_match_inputs_with(&fit->match, binding->schema, arguments->inputs,
                                     arguments->n_inputs, fit->attr_values, &binding->match_options,
                                     err);
    return oph_match_inputs(&fit->match, binding->schema, arguments->inputs, arguments->n_inputs,
                            fit->attr_values, false, err);
}

static inline oph_tensor oph_spec_view(const oph_spec *spec)
{
    return oph_tensor_wrap(NULL, spec->dtype, spec->ndim, spec->shape);
}

static inline oph_tensor *oph_given_output(const struct oph_arguments *arguments, size_t index)
{
    return arguments->outputs ? arguments->outputs[index] : NULL;
}

/* Counts the inputs and then the outputs. */
static inline const oph_tensor *oph_argument_at(const struct oph_arguments *arguments, size_t index)
{
    return index < arguments->n_inputs ? arguments->inputs[index]
                                       : oph_given_output(arguments, index - arguments->n_inputs);
}

/* For each output in order. */
static inline oph_status oph_fit_output(struct oph_fit *fit, const struct oph_schema *schema,
                                        const struct oph_arguments *arguments, size_t index,
                                        oph_spec *out_spec, oph_error *err)
{
    const oph_tensor *wanted = oph_given_output(arguments, index);
    oph_tensor wish;
    if (OPH_UNLIKELY(!wanted && arguments->options->out_specs)) {
        wish = oph_spec_view(&arguments->options->out_specs[index]);
        wanted = &wish;
    }
    return oph_match_output(&fit->match, schema, index, wanted, out_spec, err);
}

OPH_COLD oph_status oph_refuse_memory(const struct oph_schema *schema, size_t index,
                                      const oph_tensor *tensor, oph_error *err);

/* What a schema does not check of schema->tensors[index]. */
static inline oph_status oph_check_memory(const struct oph_schema *schema, size_t index,
                                          const oph_tensor *tensor, size_t *out_size_bytes,
                                          oph_error *err)
{
    if (OPH_LIKELY(oph_size_bytes(tensor->dtype, tensor->ndim, tensor->shape, out_size_bytes) &&
                   tensor->device.device_type == OPH_DEVICE_CPU &&
                   (tensor->data || !*out_size_bytes)))
        return OPH_OK;
    return oph_refuse_memory(schema, index, tensor, err) ?: OPH_INVALID_ARGUMENT;
}

/* Refuses a given output, which is not empty, if it overlaps itself or an earlier one. */
OPH_MUST_CHECK oph_status oph_check_overlap(const struct oph_schema *schema,
                                            const struct oph_arguments *arguments, size_t index,
                                            oph_error *err);

/* All the checks, for a call that is not sent at once. Leaves the op's name to the caller. */
OPH_MUST_CHECK oph_status oph_arguments_verify(struct oph_binding *binding,
                                               const struct oph_arguments *arguments,
                                               bool *out_has_entry, struct oph_variant *out_variant,
                                               oph_error *err);

#endif
