/* ophost run: one call, from files to files or a summary. */
#include "output_files.h"
#include "progress.h"
#include "summary.h"

/* An output, or an input that the op changes and that no output stands for. */
struct result {
    const json_t *about; /* its place in the schema */
    bool is_input, is_list;
    size_t index;
};

struct run {
    struct oph_cli_call call;
    struct oph_output_files files;
    oph_tensor items[OPH_MAX_CALL_TENSORS], lists[OPH_MAX_TENSORS];
    const oph_tensor *inputs[OPH_MAX_TENSORS];
    oph_tensor *outputs[OPH_MAX_TENSORS];
    struct result results[OPH_MAX_TENSORS];
    size_t n_results;
    uint64_t changed_inputs, skipped_outputs;
    char version[OPH_VERSION_SIZE];
};

static void run_fini(struct run *run)
{
    for (size_t i = 0; i < OPH_MAX_TENSORS; i++)
        oph_tensor_free(run->outputs[i]);
    oph_output_files_fini(&run->files);
    oph_cli_call_fini(&run->call);
}

static void list_results(struct run *run)
{
    const struct oph_cli_call *call = &run->call;
    OPH_JSON_EACH (output, call->schema, "outputs")
        run->results[run->n_results++] =
            (struct result){output, false, oph_json_flag(output, "list"), output_index};
    OPH_JSON_EACH (input, call->schema, "inputs") {
        bool is_list = oph_json_flag(input, "list"), is_an_output = false;
        for (struct result *result = run->results; result < run->results + call->n_outputs;
             result++) {
            if (oph_streq(oph_json_text(result->about, "inplace"), oph_json_text(input, "name"))) {
                result->is_list = is_list;
                is_an_output = true;
            }
        }
        if (!oph_json_flag(input, "mutable"))
            continue;
        run->changed_inputs |= UINT64_C(1) << input_index;
        if (!is_an_output && oph_file_count(call, input_index))
            run->results[run->n_results++] = (struct result){input, true, is_list, input_index};
    }
}

static oph_status check_paths(struct run *run, oph_error *err)
{
    const struct oph_strings *paths = &run->call.arguments->outputs;
    size_t n_outputs = run->call.n_outputs;
    if (paths->count && paths->count != run->n_results && run->n_results > n_outputs)
        return oph_refuse(err,
                          "the op also changes input \"%s\", so it needs %zu -o, those of changed "
                          "inputs last, but got %zu; /dev/null drops one",
                          oph_json_text(run->results[n_outputs].about, "name"), run->n_results,
                          paths->count);
    if (paths->count && paths->count != run->n_results)
        return oph_refuse(err, "the op has %zu output%s, but got %zu -o; /dev/null drops one",
                          n_outputs, n_outputs == 1 ? "" : "s", paths->count);
    for (size_t i = 0; i < paths->count; i++) {
        const struct result *result = &run->results[i];
        bool is_dropped = oph_streq(paths->items[i], OPH_DROPPED);
        if (is_dropped && !result->is_input && oph_json_flag(result->about, "optional"))
            run->skipped_outputs |= UINT64_C(1) << i;
        if (result->is_list && !is_dropped && !strstr(paths->items[i], OPH_ITEM_MARK))
            return oph_refuse(err,
                              "\"%s\" is a list, so its -o needs {} for each item's number, as in "
                              "part{}.npy",
                              oph_json_text(result->about, "name"));
    }
    return OPH_OK;
}

static oph_status read_input(struct run *run, size_t index, oph_error *err)
{
    struct oph_cli_call *call = &run->call;
    const json_t *input = oph_schema_item(call, "inputs", index);
    size_t first = call->first_file[index], count = oph_file_count(call, index);
    for (size_t i = first; i < first + count; i++) {
        const oph_spec *spec = &call->files[i].spec;
        OPH_TRY(oph_input_file_read(call, input, &call->files[i], true, err));
        run->items[i] = oph_tensor_wrap(spec->data, spec->dtype, spec->ndim, spec->shape);
    }
    run->lists[index] = oph_tensor_list_wrap(&run->items[first], count);
    if (count)
        run->inputs[index] = oph_json_flag(input, "list") ? &run->lists[index] : &run->items[first];
    return OPH_OK;
}

/* NULL for one that is absent or skipped. */
static const oph_tensor *tensor_of(const struct run *run, const struct result *result)
{
    return result->is_input ? run->inputs[result->index] : run->outputs[result->index];
}

static oph_status summarise(const struct run *run, const struct result *result, json_t *summaries,
                            oph_error *err)
{
    return oph_summaries_add(summaries, oph_json_text(result->about, "name"),
                             tensor_of(run, result), err);
}

static oph_status print_results(const struct run *run, oph_error *err)
{
    json_auto_t *report = json_pack("{s:s, s:s, s:[], s:[]}", "op", oph_op_name(run->call.op),
                                    "version", run->version, "outputs", "inputs");
    for (const struct result *result = run->results; result < run->results + run->n_results;
         result++)
        OPH_TRY(summarise(run, result,
                          json_object_get(report, result->is_input ? "inputs" : "outputs"), err));
    if (run->call.arguments->given & OPH_OPTION_JSON) {
        oph_print_json(report);
        return OPH_OK;
    }
    OPH_JSON_EACH (summary, report, "outputs")
        oph_summary_print(summary, "");
    OPH_JSON_EACH (summary, report, "inputs")
        oph_summary_print(summary, " (a changed input; -o saves it)");
    return OPH_OK;
}

oph_status oph_command_run(const struct oph_arguments *arguments, oph_error *err)
{
    OPH_AUTO(run_fini) struct run run = {.call.arguments = arguments, .files.arguments = arguments};
    struct oph_cli_call *call = &run.call;
    OPH_TRY(oph_output_files_init(&run.files, err));
    OPH_TRY(oph_cli_call_init(call, err));
    list_results(&run);
    OPH_TRY(oph_cli_call_blame(call, check_paths(&run, err), err));
    for (size_t i = 0; i < call->n_inputs; i++)
        OPH_TRY(read_input(&run, i, err));
    oph_call_options options = oph_cli_call_options(call);
    options.version = run.version;
    options.read_only_inputs = ~run.changed_inputs; /* in case of a reload meanwhile */
    options.skipped_outputs = run.skipped_outputs;
    {
        OPH_PROGRESS(call->connection);
        OPH_TRY(oph_execute(call->op, run.inputs, call->n_inputs, run.outputs, call->n_outputs,
                            &options, err));
    }
    for (size_t i = 0; i < arguments->outputs.count; i++)
        OPH_TRY(oph_output_files_assign(&run.files, i, tensor_of(&run, &run.results[i]), err));
    OPH_TRY(oph_output_files_write(&run.files, err));
    bool quiet = arguments->outputs.count && !(arguments->given & OPH_OPTION_JSON);
    return quiet ? OPH_OK : print_results(&run, err);
}
