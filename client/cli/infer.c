/* The commands that ask an op about inputs without calling it: infer, and describe --source. */
#include "call.h"

#include "protocol/utf8.h"

struct query {
    struct oph_cli_call call;
    oph_spec items[OPH_MAX_CALL_TENSORS], lists[OPH_MAX_TENSORS], outputs[OPH_MAX_TENSORS];
    const oph_spec *inputs[OPH_MAX_TENSORS];
    size_t n_inferred;
    char *formats;
};

static void query_fini(struct query *query)
{
    for (size_t i = 0; i < query->n_inferred; i++)
        free(query->outputs[i].items);
    free(query->formats);
    oph_cli_call_fini(&query->call);
}

static oph_status read_specs(struct query *query, size_t index, oph_error *err)
{
    struct oph_cli_call *call = &query->call;
    const json_t *input = oph_schema_item(call, "inputs", index);
    oph_spec *list = &query->lists[index];
    *list = (oph_spec){.items = &query->items[call->first_file[index]]};
    for (size_t i = call->first_file[index]; i < call->first_file[index + 1]; i++) {
        OPH_TRY(oph_input_read(call, input, &call->files[i], oph_json_flag(input, "values"), err));
        list->items[list->n_items++] = call->files[i].spec;
        query->inputs[index] = oph_json_flag(input, "list") ? list : list->items;
    }
    return OPH_OK;
}

static json_t *json_of_spec(json_t *name, const oph_spec *spec)
{
    json_t *shape = spec->ndim == OPH_UNKNOWN ? json_null() : json_array();
    for (int32_t i = 0; i < spec->ndim; i++)
        json_array_append_new(shape, spec->shape[i] == OPH_UNKNOWN ? json_null()
                                                                   : json_integer(spec->shape[i]));
    bool has_format = spec->format[0] && !oph_streq(spec->format, "ND");
    return json_pack("{s:o, s:s?, s:o, s:s?}", "name", name, "dtype", oph_dtype_name(spec->dtype),
                     "shape", shape, "format", has_format ? spec->format : NULL);
}

static int add_output(json_t *outputs, const char *name, const oph_spec *spec)
{
    if (!spec->items && !spec->dtype.bits) /* in place of an absent input */
        return 0;
    if (!spec->items)
        return json_array_append_new(outputs, json_of_spec(json_string(name), spec));
    if (spec->n_items == OPH_UNKNOWN)
        return json_array_append_new(outputs,
                                     json_of_spec(json_sprintf("%s[?]", name), spec->items));
    int failed = 0;
    for (int i = 0; i < spec->n_items; i++)
        failed |= json_array_append_new(
            outputs, json_of_spec(json_sprintf("%s[%d]", name, i), &spec->items[i]));
    return failed;
}

static void print_output(const json_t *output)
{
    const char *format = oph_json_text(output, "format");
    oph_print(stdout, "%s: %s[%s", oph_json_text(output, "name"), oph_json_text(output, "dtype"),
              json_is_null(json_object_get(output, "shape")) ? "*" : "");
    OPH_JSON_EACH (extent, output, "shape")
        printf(json_is_null(extent) ? "%s?" : "%s%lld", extent_index ? ", " : "",
               json_integer_value(extent));
    oph_print(stdout, "]%s%s\n", *format ? " " : "", format);
}

/* Formats are worth a line only where the op knows others than ND. */
static bool names_a_format(const char *formats)
{
    for (const char *at = formats; (at = strchr(at, '=')); at++)
        if (strncmp(at, "=ND", 3) != 0 || !strchr(",\n", at[3]))
            return true;
    return false;
}

static oph_status print_answer(struct query *query, oph_error *err)
{
    json_auto_t *report =
        json_pack("{s:s, s:[], s:[]}", "op", oph_op_name(query->call.op), "outputs", "formats");
    int failed = 0;
    OPH_JSON_EACH (output, query->call.schema, "outputs")
        failed |= add_output(json_object_get(report, "outputs"), oph_json_text(output, "name"),
                             &query->outputs[output_index]);
    bool shows_formats = names_a_format(query->formats);
    for (char *rest = query->formats, *line; (line = strsep(&rest, "\n")) && *line;)
        failed |= json_array_append_new(json_object_get(report, "formats"), json_string(line));
    if (failed)
        return oph_error_no_memory(err);
    if (query->call.arguments->given & OPH_OPTION_JSON) {
        oph_print_json(report);
        return OPH_OK;
    }
    OPH_JSON_EACH (output, report, "outputs")
        print_output(output);
    OPH_JSON_EACH (line, shows_formats ? report : NULL, "formats")
        oph_print(stdout, "%s  %s\n", line_index ? "" : "formats:\n", json_string_value(line));
    return OPH_OK;
}

oph_status oph_command_infer(const struct oph_arguments *arguments, oph_error *err)
{
    OPH_AUTO(query_fini) struct query query = {.call.arguments = arguments};
    struct oph_cli_call *call = &query.call;
    OPH_TRY(oph_cli_call_init(call, err));
    for (size_t i = 0; i < call->n_inputs; i++)
        OPH_TRY(read_specs(&query, i, err));
    oph_call_options options = oph_cli_call_options(call);
    OPH_TRY(oph_op_supports(call->op, query.inputs, call->n_inputs, &options, &query.formats, err));
    OPH_TRY(oph_infer(call->op, query.inputs, call->n_inputs, query.outputs, call->n_outputs,
                      &options, err));
    query.n_inferred = call->n_outputs;
    return print_answer(&query, err);
}

oph_status oph_command_source(const struct oph_arguments *arguments, oph_error *err)
{
    OPH_AUTO(query_fini) struct query query = {.call.arguments = arguments};
    struct oph_cli_call *call = &query.call;
    OPH_TRY(oph_cli_call_init(call, err));
    size_t n_inputs = call->first_file[call->n_inputs] ? call->n_inputs : 0;
    for (size_t i = 0; i < n_inputs; i++)
        OPH_TRY(read_specs(&query, i, err));
    oph_call_options options = oph_cli_call_options(call);
    OPH_AUTO_FREE char *host = NULL;
    OPH_AUTO_FREE char *device = NULL;
    OPH_TRY(oph_op_source(call->op, query.inputs, n_inputs, &options, &host, &device, err));
    if (!(arguments->given & OPH_OPTION_JSON)) {
        oph_print(stdout, "%s%s%s", host, device ? "\n" : "", device ?: "");
        return OPH_OK;
    }
    json_auto_t *report =
        json_pack("{s:s, s:o, s:o}", "op", oph_op_name(call->op), "host", oph_json_of_message(host),
                  "device", device ? oph_json_of_message(device) : json_null());
    if (!report)
        return oph_error_no_memory(err);
    oph_print_json(report);
    return OPH_OK;
}
