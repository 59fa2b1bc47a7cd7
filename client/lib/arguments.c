/* Checks arguments against a binding. */
#include "arguments.h"

#include "layout.h"
#include "survey.h"

oph_status oph_arguments_take_given_options(struct oph_arguments *arguments,
                                            const oph_call_options *options, oph_call_options *room,
                                            oph_error *err)
{
    if (OPH_UNLIKELY(options->struct_size != sizeof *options)) {
        OPH_TRY(oph_options_copy(room, sizeof *room, options, err));
        options = room;
    }
    arguments->options = options;
    if (OPH_UNLIKELY(!(options->timeout_s >= 0)))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "got a timeout of %g s, expected 0 or more",
                             options->timeout_s);
    if (OPH_UNLIKELY(options->n_attrs && !options->attrs))
        return oph_error_null(err, "attrs");
    return OPH_OK;
}

oph_status oph_fit_attrs(struct oph_fit *fit, const struct oph_binding *binding,
                         const struct oph_arguments *arguments, oph_error *err)
{
    const struct oph_schema *schema = binding->schema;
    fit->overlaid.missing = binding->values.missing;
    fit->overlaid.n_converted = 0;
    fit->attr_values =
        memcpy(fit->overlaid.values, binding->values.values, schema->n_attrs * sizeof(oph_value));
    OPH_TRY(oph_attr_values_apply(&fit->overlaid, schema, arguments->options->attrs,
                                  arguments->options->n_attrs, err));
    return oph_attr_values_check(&fit->overlaid, schema, err);
}

oph_status oph_refuse_memory(const struct oph_schema *schema, size_t index,
                             const oph_tensor *tensor, oph_error *err)
{
    const char *role = index < schema->n_inputs ? "input" : "output";
    const char *name = schema->tensors[index].name;
    size_t size;
    if (!oph_size_bytes(tensor->dtype, tensor->ndim, tensor->shape, &size))
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "the size of %s \"%s\" overflows 64 bits",
                             role, name);
    if (tensor->device.device_type != OPH_DEVICE_CPU && !oph_device_is_valid(tensor->device))
        return oph_error_set(
            err, OPH_INVALID_ARGUMENT, "%s \"%s\" is on %s, which ophost cannot reach", role, name,
            tensor->device.device_type ? OPH_DEVICE_TEXT(tensor->device) : "a device of type 0");
    return oph_error_set(err, OPH_INVALID_ARGUMENT, "the data of %s \"%s\" is NULL", role, name);
}

oph_status oph_refuse_device(const struct oph_schema *schema, const struct oph_arguments *arguments,
                             oph_error *err)
{
    char kinds[32] = "", *end = kinds;
    OPH_EACH_DEVICE_KIND (kind)
        if (schema->devices & kind)
            end = stpcpy(stpcpy(end, end == kinds ? "" : " and "), oph_device_kind_name(kind));
    return oph_error_set(err, OPH_INVALID_ARGUMENT,
                         "it has no implementation for %s%s, only for %s",
                         oph_device_kind_name(arguments->device.device_type),
                         arguments->options->device ? "" : ", where its tensors lie", kinds);
}

oph_status oph_check_overlap(const struct oph_schema *schema, const struct oph_arguments *arguments,
                             size_t index, oph_error *err)
{
    const struct oph_schema_tensor *outputs = &schema->tensors[schema->n_inputs];
    const oph_tensor *output = arguments->outputs[index];
    if (oph_layout_overlaps_itself(output))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the elements of output \"%s\" overlap",
                             outputs[index].name);
    for (size_t i = 0; i < index; i++) {
        const oph_tensor *earlier = arguments->outputs[i];
        if (earlier && oph_size(earlier) && oph_layout_overlaps(earlier, output))
            return oph_error_set(err, OPH_INVALID_ARGUMENT, "outputs \"%s\" and \"%s\" overlap",
                                 outputs[i].name, outputs[index].name);
    }
    return OPH_OK;
}

oph_status oph_arguments_verify(struct oph_binding *binding, const struct oph_arguments *arguments,
                                bool *out_has_entry, struct oph_variant *out_variant,
                                oph_error *err)
{
    if (OPH_UNLIKELY(oph_takes_general_path(binding, arguments))) {
        OPH_AUTO_FREE struct oph_survey *survey = NULL;
        OPH_TRY(oph_survey_new(binding, arguments, &survey, err));
        *out_has_entry = oph_binding_entry(binding, &survey->fit.match, survey->device,
                                           out_variant) != OPH_NO_ENTRY;
        return OPH_OK;
    }
    const struct oph_schema *schema = binding->schema;
    struct oph_fit fit;
    size_t size;
    OPH_TRY(oph_fit_inputs(&fit, binding, arguments, err));
    for (size_t i = 0; i < arguments->n_inputs; i++)
        if (arguments->inputs[i])
            OPH_TRY(oph_check_memory(schema, i, arguments->inputs[i], &size, err));
    for (size_t i = 0; i < arguments->n_outputs; i++) {
        oph_spec spec;
        OPH_TRY(oph_fit_output(&fit, schema, arguments, i, &spec, err));
        const oph_tensor *given = oph_given_output(arguments, i);
        if (given)
            OPH_TRY(oph_check_memory(schema, schema->n_inputs + i, given, &size, err));
        if (given && size)
            OPH_TRY(oph_check_overlap(schema, arguments, i, err));
    }
    *out_has_entry =
        oph_binding_entry(binding, &fit.match, oph_arguments_device(binding, arguments),
                          out_variant) != OPH_NO_ENTRY;
    return OPH_OK;
}
