/* Makes an op's inputs, and calls it back to back as a service would, with new outputs. */
#include "timing.h"

#include "counts.h"
#include "progress.h"

#define MAX_SAMPLES (16 * OPH_MIB)
#define SEED 1
#define RETRY_US 2000
#define MAX_TRIES 25

/* Floats lie in [-1, 1), and the rest is 0 or 1, which is safe as a mask and as an index. */
static void fill(const oph_tensor *tensor, size_t size_bytes, unsigned short seed[3])
{
    oph_dtype dtype = tensor->dtype;
    memset(tensor->data, 0, size_bytes);
    bool is_real = dtype.code == OPH_CODE_FLOAT || dtype.code == OPH_CODE_COMPLEX;
    size_t step = oph_dtype_size(dtype) / (dtype.code == OPH_CODE_COMPLEX ? 2 : 1);
    for (char *at = tensor->data; at < (char *)tensor->data + size_bytes; at += step) {
        float value = (float)(2 * erand48(seed) - 1);
        if (dtype.code == OPH_CODE_BFLOAT)
            *(oph_bfloat16 *)at = oph_bfloat16_from_float(value);
        else if (is_real && step == 2)
            *(oph_float16 *)at = oph_float16_from_float(value);
        else if (is_real && step == 4)
            *(float *)at = value;
        else if (is_real)
            *(double *)at = value;
        else
            *at = (char)(value > 0);
    }
}

static oph_status make_up(const struct oph_cli_call *call, struct oph_input_file *file,
                          unsigned short seed[3], oph_error *err)
{
    oph_spec *spec = &file->spec;
    if (strpbrk(file->path, "?*") || oph_dtype_is_bytes(spec->dtype))
        return oph_refuse(err, "%s: no values can be made up for it; give %s", file->path,
                          oph_dtype_is_bytes(spec->dtype) ? "a file" : "every extent");
    oph_tensor *tensor;
    oph_status status =
        oph_tensor_new(call->connection, spec->dtype, spec->ndim, spec->shape, &tensor, err);
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "%s: ", file->path);
    file->shared = tensor;
    spec->data = tensor->data;
    if (oph_size(tensor))
        fill(tensor, oph_tensor_size_bytes(tensor), seed);
    return OPH_OK;
}

/* A file's data comes in one kind of memory, and is copied to the other. */
static oph_status place_item(struct oph_timing *timing, size_t index, oph_error *err)
{
    struct oph_input_file *file = &timing->call.files[index];
    const oph_spec *spec = &file->spec;
    oph_tensor item = oph_tensor_wrap(spec->data, spec->dtype, spec->ndim, spec->shape);
    size_t size = oph_tensor_size_bytes(&item);
    timing->moved_bytes += size;
    timing->shared.items[index] = timing->ordinary.items[index] = item;
    if (size && !file->shared) {
        OPH_TRY(oph_tensor_new(timing->call.connection, OPH_UINT8, 1, &(int64_t){(int64_t)size},
                               &file->shared, err));
        timing->shared.items[index].data = memcpy(file->shared->data, item.data, size);
    } else if (size && (timing->call.arguments->given & OPH_OPTION_COPY)) {
        if (!(file->owned = malloc(size)))
            return oph_error_no_memory(err);
        timing->ordinary.items[index].data = memcpy(file->owned, item.data, size);
    }
    return OPH_OK;
}

static void point_at(struct oph_timed_inputs *set, size_t index, size_t first, size_t count,
                     bool is_list)
{
    set->lists[index] = oph_tensor_list_wrap(&set->items[first], count);
    if (count)
        set->inputs[index] = is_list ? &set->lists[index] : &set->items[first];
}

static oph_status make_inputs(struct oph_timing *timing, oph_error *err)
{
    struct oph_cli_call *call = &timing->call;
    unsigned short seed[3] = {SEED};
    for (size_t i = 0; i < call->n_inputs; i++) {
        const json_t *input = oph_schema_item(call, "inputs", i);
        size_t first = call->first_file[i], count = oph_file_count(call, i);
        for (size_t k = first; k < first + count; k++) {
            struct oph_input_file *file = &call->files[k];
            OPH_TRY(oph_input_read(call, input, file, true, err));
            if (!file->shared && !file->owned)
                OPH_TRY(make_up(call, file, seed, err));
            OPH_TRY(place_item(timing, k, err));
        }
        point_at(&timing->shared, i, first, count, oph_json_flag(input, "list"));
        point_at(&timing->ordinary, i, first, count, oph_json_flag(input, "list"));
    }
    return OPH_OK;
}

oph_status oph_timing_init(struct oph_timing *timing, oph_error *err)
{
    struct oph_cli_call *call = &timing->call;
    OPH_TRY(oph_cli_call_init(call, err));
    OPH_TRY(make_inputs(timing, err));
    if (!(timing->samples_ns = malloc(MAX_SAMPLES * sizeof *timing->samples_ns)))
        return oph_error_no_memory(err);
    oph_call_options options = oph_cli_call_options(call);
    options.version = timing->version;
    OPH_PROGRESS(call->connection);
    OPH_TRY(oph_execute(call->op, timing->shared.inputs, call->n_inputs, timing->first_outputs,
                        call->n_outputs, &options, err));
    for (size_t i = 0; i < call->n_outputs; i++) {
        const oph_tensor *output = timing->first_outputs[i];
        for (size_t k = 0; output && k < oph_tensor_item_count(output); k++)
            timing->moved_bytes += oph_tensor_size_bytes(&oph_tensor_items(output)[k]);
    }
    return OPH_OK;
}

static oph_status time_call(const struct oph_timing *timing, const struct oph_timed_inputs *set,
                            uint64_t *out_took_ns, oph_error *err)
{
    const struct oph_cli_call *call = &timing->call;
    oph_tensor *outputs[OPH_MAX_TENSORS] = {0};
    char version[OPH_VERSION_SIZE];
    oph_call_options options = oph_cli_call_options(call);
    options.version = version;
    uint64_t start_ns = oph_now_ns();
    OPH_TRY(oph_execute(call->op, set->inputs, call->n_inputs, outputs, call->n_outputs, &options,
                        err));
    *out_took_ns = oph_now_ns() - start_ns;
    for (size_t i = 0; i < call->n_outputs; i++)
        oph_tensor_free(outputs[i]);
    if (oph_streq(version, timing->version))
        return OPH_OK;
    return oph_error_set(err, OPH_UNAVAILABLE, "version %s took over from %s while it was timed",
                         version, timing->version);
}

static bool is_ours(const struct oph_timing *timing, const json_t *row)
{
    return oph_streq(oph_json_text(row, "op"), oph_op_name(timing->call.op)) &&
           oph_streq(oph_json_text(row, "version"), timing->version);
}

/* A worker counts a call's time only after it has answered. */
static oph_status ask_when_counted(const struct oph_timing *timing, json_t **out_stats,
                                   oph_error *err)
{
    for (int tries = 1;; tries++, usleep(RETRY_US)) {
        OPH_TRY(oph_counts_ask(timing->call.connection, out_stats, err));
        bool lags = false;
        OPH_JSON_EACH (row, *out_stats, "ops")
            lags |=
                is_ours(timing, row) && oph_counts_answered(row) < oph_json_number(row, "calls");
        if (!lags || tries == MAX_TRIES)
            return OPH_OK;
        json_decref(oph_steal(out_stats));
    }
}

static void add_counts(struct oph_times *times, const struct oph_timing *timing,
                       const json_t *stats, const json_t *before)
{
    OPH_JSON_EACH (row, stats, "ops") {
        if (!is_ours(timing, row))
            continue;
        json_auto_t *gain = oph_counts_since(row, before);
        double synchronise_s = oph_json_number(gain, "synchronise_seconds");
        times->n_counted += oph_json_number(gain, "calls");
        times->transfer_s += oph_json_number(gain, "transfer_seconds");
        times->wait_s += oph_json_number(gain, "wait_seconds") + synchronise_s;
        times->compute_s += oph_json_number(gain, "compute_seconds") - synchronise_s;
    }
}

static oph_status time_calls(struct oph_timing *timing, const struct oph_timed_inputs *set,
                             double seconds, struct oph_times *times, oph_error *err)
{
    uint64_t took_ns;
    /* The first calls touch fresh pages. */
    if (!times->n_calls)
        OPH_TRY(time_call(timing, set, &took_ns, err));
    json_auto_t *before = NULL, *after = NULL;
    OPH_TRY(ask_when_counted(timing, &before, err));
    uint64_t end_ns = oph_deadline_in(seconds);
    do {
        OPH_TRY(time_call(timing, set, &took_ns, err));
        times->n_calls++;
        times->total_s += (double)took_ns / 1e9;
        if (times == &timing->times && timing->n_samples < MAX_SAMPLES)
            timing->samples_ns[timing->n_samples++] = took_ns;
    } while (oph_now_ns() < end_ns);
    OPH_TRY(ask_when_counted(timing, &after, err));
    add_counts(times, timing, after, before);
    return OPH_OK;
}

oph_status oph_timing_round(struct oph_timing *timing, double seconds, oph_error *err)
{
    if (!(timing->call.arguments->given & OPH_OPTION_COPY))
        return time_calls(timing, &timing->shared, seconds, &timing->times, err);
    OPH_TRY(time_calls(timing, &timing->shared, seconds, &timing->uncopied, err));
    return time_calls(timing, &timing->ordinary, seconds, &timing->times, err);
}

void oph_timing_fini(struct oph_timing *timing)
{
    for (size_t i = 0; i < OPH_MAX_TENSORS; i++)
        oph_tensor_free(timing->first_outputs[i]);
    free(timing->samples_ns);
    oph_cli_call_fini(&timing->call);
}
