/* oph_infer and its kin: a call without data, which only an op's hooks need a trip for. */
#include "inference.h"

#include "residence.h"
#include "trip.h"

/* Specs, as the tensors that a survey takes. */
struct views {
    const oph_tensor *inputs[OPH_MAX_TENSORS];
    oph_tensor lists[OPH_MAX_TENSORS], tensors[OPH_MAX_CALL_TENSORS];
    size_t n_tensors;
    bool is_complete; /* nothing is unknown that a hook may read */
};

static oph_status take_format(const oph_spec *spec, const char *name, const char **format,
                              oph_error *err)
{
    if (!spec->format[0])
        return OPH_OK;
    if (!memchr(spec->format, '\0', sizeof spec->format))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the format of \"%s\" has no NUL at its end", name);
    if (*format && !oph_streq(*format, spec->format))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "\"%s\" has the format %s, expected %s",
                             name, spec->format, *format);
    *format = spec->format;
    return OPH_OK;
}

static oph_status view_item(struct views *views, const struct oph_schema_tensor *declared,
                            const oph_spec *spec, const char **format, oph_error *err)
{
    if (views->n_tensors == OPH_MAX_CALL_TENSORS)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "a call has at most %d tensors",
                             OPH_MAX_CALL_TENSORS);
    oph_tensor *view = &views->tensors[views->n_tensors++];
    *view = oph_spec_view(spec);
    view->device = spec->device.device_type ? spec->device : view->device;
    bool is_known = spec->ndim != OPH_UNKNOWN;
    for (int32_t i = 0; i < OPH_MIN(spec->ndim, OPH_MAX_RANK); i++)
        is_known &= spec->shape[i] != OPH_UNKNOWN;
    view->data = is_known && declared->values ? (void *)spec->data : NULL;
    views->is_complete &= is_known && (!declared->values || view->data);
    return take_format(spec, declared->name, format, err);
}

static oph_status view_specs(struct views *views, const struct oph_binding *binding,
                             const oph_spec *const *inputs, const struct oph_arguments *arguments,
                             oph_error *err)
{
    const struct oph_schema *schema = binding->schema;
    const char **formats =
        memcpy(arguments->inference->formats, binding->formats, sizeof binding->formats);
    views->n_tensors = 0;
    views->is_complete = true;
    memset(views->inputs, 0, sizeof views->inputs);
    for (size_t i = 0; i < OPH_MIN(arguments->n_inputs, schema->n_inputs); i++) {
        const oph_spec *spec = inputs[i];
        if (!spec)
            continue;
        views->inputs[i] = &views->tensors[views->n_tensors];
        if (spec->items && spec->n_items < 0)
            return oph_error_set(err, OPH_INVALID_ARGUMENT,
                                 "the length of input \"%s\" must be known",
                                 schema->tensors[i].name);
        if (spec->items) {
            views->lists[i] = oph_tensor_list_wrap(views->inputs[i], (size_t)spec->n_items);
            views->inputs[i] = &views->lists[i];
        }
        for (int64_t k = 0; k < (spec->items ? spec->n_items : 1); k++)
            OPH_TRY(view_item(views, &schema->tensors[i], spec->items ? &spec->items[k] : spec,
                              &formats[i], err));
    }
    const oph_spec *wishes = arguments->options->out_specs;
    for (size_t i = 0; wishes && i < OPH_MIN(arguments->n_outputs, schema->n_outputs); i++)
        OPH_TRY(take_format(&wishes[i], schema->tensors[schema->n_inputs + i].name,
                            &formats[schema->n_inputs + i], err));
    return OPH_OK;
}

static void describe(const struct oph_survey *survey, size_t index, const oph_spec *found,
                     oph_spec *out_spec)
{
    oph_spec spec = {.dtype = found->dtype, .ndim = found->ndim, .device = survey->arguments->home};
    spec.device.device_type = oph_device_kind(spec.device);
    memcpy(spec.shape, found->shape, (size_t)OPH_MAX(found->ndim, 0) * sizeof spec.shape[0]);
    stpcpy(spec.format, oph_match_format(&survey->fit.match, index, spec.ndim));
    *out_spec = spec;
}

/* One that is skipped, or in place of an absent input, has no dtype and no rank. */
static oph_status report_output(struct oph_survey *survey, size_t output,
                                const struct oph_piece **piece, oph_spec *out_spec, oph_error *err)
{
    const struct oph_schema *schema = survey->binding->schema;
    size_t index = schema->n_inputs + output;
    int64_t count = survey->counts[index], n_specs = count < 0 ? 1 : count;
    oph_spec *specs = out_spec, found;
    *out_spec = (oph_spec){.ndim = OPH_UNKNOWN};
    if (schema->tensors[index].list) {
        out_spec->n_items = count;
        if (!(specs = out_spec->items = calloc((size_t)n_specs + 1, sizeof *specs)))
            return oph_error_no_memory(err);
    }
    for (int64_t i = 0; i < n_specs; i++) {
        if (schema->tensors[index].inplace)
            OPH_TRY(oph_match_output_item(&survey->fit.match, output, i, NULL, &found, err));
        describe(survey, index, schema->tensors[index].inplace ? &found : &(*piece)++->spec,
                 &specs[i]);
    }
    return OPH_OK;
}

static oph_status report_outputs(struct oph_survey *survey, oph_spec *outputs, oph_error *err)
{
    /* The caller's outputs may be its out_specs too, which the formats point into. */
    size_t n_outputs = survey->binding->schema->n_outputs;
    OPH_AUTO_FREE oph_spec *specs = calloc(n_outputs + 1, sizeof *specs);
    if (!specs)
        return oph_error_no_memory(err);
    const struct oph_piece *piece = &survey->pieces[survey->first_output];
    oph_status status = OPH_OK;
    for (size_t i = 0; i < n_outputs && status == OPH_OK; i++)
        status = report_output(survey, i, &piece, &specs[i], err);
    for (size_t i = 0; i < n_outputs; i++)
        if (status == OPH_OK)
            outputs[i] = specs[i];
        else
            free(specs[i].items);
    return status;
}

static bool has_same_formats(const struct oph_schema *schema, uint32_t a, uint32_t b)
{
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++)
        if (oph_schema_format(schema, a, i) != oph_schema_format(schema, b, i))
            return false;
    return true;
}

static oph_status report_formats(const struct oph_survey *survey, char **out_formats,
                                 oph_error *err)
{
    const struct oph_schema *schema = survey->binding->schema;
    uint32_t n_rows = OPH_MAX(schema->n_signatures, 1), n_shown = 0;
    OPH_AUTO_FREE uint32_t *shown = calloc(n_rows, sizeof *shown);
    OPH_AUTO_FREE char *text = NULL;
    size_t size;
    FILE *file = shown ? open_memstream(&text, &size) : NULL;
    for (uint32_t row = 0; file && row < n_rows; row++) {
        bool is_new = oph_match_suits(&survey->fit.match, row);
        for (uint32_t i = 0; is_new && i < n_shown; i++)
            is_new = !has_same_formats(schema, shown[i], row);
        if (!is_new)
            continue;
        shown[n_shown++] = row;
        for (size_t i = 0, n_named = 0; i < oph_schema_tensor_count(schema); i++)
            if (survey->counts[i])
                fprintf(file, "%s%s=%s", n_named++ ? "," : "", schema->tensors[i].name,
                        oph_schema_format(schema, row, i));
        fputc('\n', file);
    }
    if (!file || fclose(file) != 0 || !text)
        return oph_error_no_memory(err);
    *out_formats = oph_steal(&text);
    return OPH_OK;
}

static oph_status report_variant(const struct oph_survey *survey, struct oph_writer *request,
                                 oph_error *err)
{
    const struct oph_binding *binding = survey->binding;
    for (const struct oph_piece *piece = survey->pieces;
         piece < survey->pieces + survey->first_output; piece++)
        if (piece->tensor->ndim == OPH_UNKNOWN)
            return oph_error_set(err, OPH_INVALID_ARGUMENT,
                                 "its code depends on the rank of input \"%s\", which is unknown",
                                 binding->schema->tensors[piece->index].name);
    struct oph_variant variant = {.device = survey->device};
    oph_match_variant(&survey->fit.match, &variant);
    oph_op_put_variant(request, binding->op, binding, &variant);
    return OPH_OK;
}

oph_status oph_inference_report(struct oph_survey *survey, oph_error *err)
{
    const struct oph_inference *inference = survey->arguments->inference;
    if (inference->request)
        return report_variant(survey, inference->request, err);
    return inference->outputs       ? report_outputs(survey, inference->outputs, err)
           : inference->out_formats ? report_formats(survey, inference->out_formats, err)
                                    : OPH_OK;
}

/* Sets *out_needs_trip where it leaves the report to one. */
static oph_status infer_here(struct oph_binding *binding, const struct oph_arguments *arguments,
                             bool is_complete, bool *out_needs_trip, oph_error *err)
{
    OPH_AUTO_FREE struct oph_survey *survey = NULL;
    OPH_TRY(oph_survey_new(binding, arguments, &survey, err));
    for (size_t i = 0; i < oph_schema_tensor_count(binding->schema); i++)
        is_complete &= survey->counts[i] != OPH_UNKNOWN;
    *out_needs_trip = is_complete && (binding->schema->traits & (OPH_HAS_INFER | OPH_HAS_CHECK));
    return *out_needs_trip ? OPH_OK : oph_inference_report(survey, err);
}

static bool is_outdated(oph_op *op)
{
    OPH_HOLD(&op->connection->lock);
    oph_session_check(op->binding->session);
    return op->binding->session->is_retired;
}

/* n_outputs is SIZE_MAX for as many as the op has. */
static oph_status infer(oph_op *op, const oph_spec *const *inputs, size_t n_inputs,
                        size_t n_outputs, const oph_call_options *options,
                        struct oph_inference *inference, oph_error *err)
{
    if (n_inputs > OPH_MAX_TENSORS)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "got %zu inputs; the limit is %d", n_inputs,
                             OPH_MAX_TENSORS);
    OPH_AUTO_FREE struct views *views = malloc(sizeof *views);
    if (!views)
        return oph_error_no_memory(err);
    struct oph_arguments arguments = {
        .inputs = views->inputs, .n_inputs = n_inputs, .inference = inference};
    oph_call_options room;
    OPH_TRY(oph_arguments_take_options(&arguments, options, &room, err));
    if (is_outdated(op))
        OPH_TRY(oph_op_refresh(op, NULL, err));
    for (;;) {
        OPH_BINDING(binding, op);
        arguments.n_outputs = n_outputs == SIZE_MAX ? binding->schema->n_outputs : n_outputs;
        bool needs_trip = false;
        oph_status status =
            view_specs(views, binding, inputs, &arguments, err)
                ?: oph_residence_find_slowly(&arguments, err)
                ?: infer_here(binding, &arguments, views->is_complete, &needs_trip, err);
        if (status == OPH_OK)
            return needs_trip ? oph_execute_inference(op, &arguments, err) : OPH_OK;
        OPH_TRY(oph_op_reconsider(op, binding, status, err));
    }
}

oph_status oph_infer(oph_op *op, const oph_spec *const *inputs, size_t n_inputs, oph_spec *outputs,
                     size_t n_outputs, const oph_call_options *options, oph_error *err)
{
    if (!op || (n_inputs && !inputs) || (n_outputs && !outputs))
        return oph_error_null(err, "the op, inputs or outputs");
    return infer(op, inputs, n_inputs, OPH_MIN(n_outputs, SIZE_MAX - 1), options,
                 &(struct oph_inference){.outputs = outputs}, err);
}

oph_status oph_op_supports(oph_op *op, const oph_spec *const *inputs, size_t n_inputs,
                           const oph_call_options *options, char **out_formats, oph_error *err)
{
    if (!op || (n_inputs && !inputs))
        return oph_error_null(err, "the op or inputs");
    return infer(op, inputs, n_inputs, SIZE_MAX, options,
                 &(struct oph_inference){.out_formats = out_formats}, err);
}

static oph_status put_sample(oph_op *op, const struct oph_binding *binding,
                             const oph_call_options *options, struct oph_writer *request,
                             oph_error *err)
{
    struct oph_arguments arguments = {0};
    oph_call_options room;
    OPH_TRY(oph_arguments_take_options(&arguments, options, &room, err)
                ?: oph_residence_find_slowly(&arguments, err));
    struct oph_variant sample = oph_variant_first(binding->schema);
    sample.device = arguments.device;
    oph_op_put_variant(request, op, binding, &sample);
    return OPH_OK;
}

oph_status oph_op_source(oph_op *op, const oph_spec *const *inputs, size_t n_inputs,
                         const oph_call_options *options, char **out_host, char **out_device,
                         oph_error *err)
{
    if (!op || (n_inputs && !inputs) || !out_host || !out_device)
        return oph_error_null(err, "the op, inputs, out_host or out_device");
    OPH_TRY(oph_op_refresh(op, NULL, err));
    OPH_BINDING(binding, op);
    if (!(binding->schema->traits & OPH_IS_KERNEL))
        return oph_op_blame(
            op, binding,
            oph_error_set(
                err, OPH_INVALID_ARGUMENT,
                "it is not written in the kernel language, so no code is generated for it"),
            err);
    OPH_WRITER(request);
    oph_put_str(&request, "call", "source");
    oph_put_str(&request, "op", op->name);
    OPH_TRY(n_inputs ? infer(op, inputs, n_inputs, SIZE_MAX, options,
                             &(struct oph_inference){.request = &request}, err)
                     : put_sample(op, binding, options, &request, err));
    OPH_ANSWER(answer);
    oph_status status = oph_ask(op->connection, &request, -1, NULL, &answer, err);
    if (status != OPH_OK)
        return oph_op_blame(op, binding, status, err);
    const char *device = oph_get_str(&answer.reply.root, "device");
    OPH_AUTO_FREE char *host = strdup(oph_get_str(&answer.reply.root, "host") ?: "");
    char *copy = host && device ? strdup(device) : NULL;
    if (!host || (device && !copy))
        return oph_error_no_memory(err);
    *out_host = oph_steal(&host);
    *out_device = copy;
    return OPH_OK;
}

oph_status oph_op_plan(oph_op *op, char **out_json, oph_error *err)
{
    if (!op || !out_json)
        return oph_error_null(err, "the op or out_json");
    OPH_TRY(oph_op_refresh(op, NULL, err));
    OPH_WRITER(request);
    oph_put_str(&request, "call", "source");
    oph_put_str(&request, "op", op->name);
    oph_put_bool(&request, "plan", true);
    OPH_ANSWER(answer);
    oph_status status = oph_ask(op->connection, &request, -1, NULL, &answer, err);
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "op \"%s\": ", op->name);
    return (*out_json = strdup(oph_get_str(&answer.reply.root, "plan") ?: ""))
               ? OPH_OK
               : oph_error_no_memory(err);
}
