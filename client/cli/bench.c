/* ophost bench: times one or two versions of an op in alternating rounds, and reports. */
#include "timing.h"

#include <math.h>

#define MAX_ROUNDS 10

static const struct {
    const char *key;
    double share;
} percentiles[] = {{"min", 0}, {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}};

struct bench {
    size_t count;
    struct oph_timing timings[2];
};

static void bench_fini(struct bench *bench)
{
    for (size_t i = 0; i < bench->count; i++)
        oph_timing_fini(&bench->timings[i]);
}

static int compare_samples(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static json_t *latency_json(struct oph_timing *timing)
{
    qsort(timing->samples_ns, timing->n_samples, sizeof *timing->samples_ns, compare_samples);
    json_t *latency = json_object();
    for (size_t i = 0; i < OPH_COUNT(percentiles); i++) {
        size_t rank = (size_t)fmax(ceil(percentiles[i].share * (double)timing->n_samples), 1);
        json_object_set_new(latency, percentiles[i].key,
                            json_real((double)timing->samples_ns[rank - 1] / 1e9));
    }
    json_object_set_new(latency, "mean", json_real(timing->times.total_s / timing->times.n_calls));
    return latency;
}

/* What the daemon's counts do not explain of a mean call. */
static double outside_s(const struct oph_times *times)
{
    return fmax(times->total_s - times->transfer_s - times->wait_s - times->compute_s, 0) /
           times->n_calls;
}

/* The library does not time its copies, so they are what calls without them save. */
static json_t *split_json(const struct oph_timing *timing)
{
    const struct oph_times *times = &timing->times, *uncopied = &timing->uncopied;
    if (times->n_counted != times->n_calls || uncopied->n_counted != uncopied->n_calls)
        return json_null();
    double trip_s = fmin(outside_s(times), outside_s(uncopied->n_calls ? uncopied : times));
    double copy_s = outside_s(times) - trip_s + times->transfer_s / times->n_calls;
    double wait_s = times->wait_s / times->n_calls;
    /* The worker's clock runs on a little after its answer, so its count may exceed the call. */
    double compute_s = fmax(times->total_s / times->n_calls - trip_s - copy_s - wait_s, 0);
    return json_pack("{s:f, s:f, s:f, s:f}", "trip", trip_s, "copy", copy_s, "wait", wait_s,
                     "compute", compute_s);
}

static json_t *timing_json(struct oph_timing *timing)
{
    double rate = timing->times.n_calls / timing->times.total_s;
    return json_pack("{s:s, s:I, s:I, s:f, s:f, s:o, s:o}", "version", timing->version, "calls",
                     (json_int_t)timing->times.n_calls, "bytes", (json_int_t)timing->moved_bytes,
                     "calls_per_second", rate, "gb_per_second",
                     rate * (double)timing->moved_bytes / 1e9, "seconds", latency_json(timing),
                     "split", split_json(timing));
}

static bool are_same(const oph_tensor *a, const oph_tensor *b)
{
    if (!a || !b || oph_tensor_item_count(a) != oph_tensor_item_count(b))
        return a == b;
    for (size_t i = 0; i < oph_tensor_item_count(a); i++) {
        const oph_tensor *x = &oph_tensor_items(a)[i], *y = &oph_tensor_items(b)[i];
        size_t size = oph_tensor_size_bytes(x);
        if (!oph_dtype_equal(x->dtype, y->dtype) || x->ndim != y->ndim ||
            (x->ndim && memcmp(x->shape, y->shape, (size_t)x->ndim * sizeof *x->shape) != 0) ||
            size != oph_tensor_size_bytes(y) || (size && memcmp(x->data, y->data, size) != 0))
            return false;
    }
    return true;
}

/* Before the rounds, which change an output that is in place. */
static bool have_same_outputs(const struct bench *bench)
{
    for (size_t i = 0; i < OPH_MAX_TENSORS; i++)
        if (!are_same(bench->timings[0].first_outputs[i], bench->timings[1].first_outputs[i]))
            return false;
    return true;
}

static void print_times(const char *title, const json_t *times)
{
    const char *key;
    json_t *seconds;
    printf("%-8s", title);
    json_object_foreach ((json_t *)times, key, seconds)
        printf(" %10s", key);
    printf("\n%-8s", "");
    json_object_foreach ((json_t *)times, key, seconds)
        oph_print_time(json_number_value(seconds));
    putchar('\n');
}

static void print_report(const json_t *report)
{
    OPH_JSON_EACH (run, report, "runs") {
        oph_print(stdout, "%s%s %s: %.0f calls, %.1f a second, %.3g GB/s\n", run_index ? "\n" : "",
                  oph_json_text(report, "op"), oph_json_text(run, "version"),
                  oph_json_number(run, "calls"), oph_json_number(run, "calls_per_second"),
                  oph_json_number(run, "gb_per_second"));
        print_times("  a call", json_object_get(run, "seconds"));
        if (json_is_object(json_object_get(run, "split")))
            print_times("  split", json_object_get(run, "split"));
        else
            puts("  no split: the daemon counts no calls, or another client called the op too");
    }
    if (json_object_get(report, "speedup"))
        printf("\nThe first is %.2f times as fast, by the medians. Their outputs %s.\n",
               oph_json_number(report, "speedup"),
               oph_json_flag(report, "same_outputs") ? "are the same" : "differ");
}

static double median_of(const json_t *runs, size_t index)
{
    return oph_json_number(json_object_get(json_array_get(runs, index), "seconds"), "p50");
}

/* Each goes first in turn, so that a drift in the machine's speed falls on both alike. */
static oph_status run_rounds(struct bench *bench, double seconds, oph_error *err)
{
    for (size_t round = 0; round < MAX_ROUNDS && bench->timings[0].times.total_s < seconds; round++)
        for (size_t i = 0; i < bench->count; i++)
            OPH_TRY(oph_timing_round(&bench->timings[(round + i) % bench->count],
                                     seconds / MAX_ROUNDS, err));
    return OPH_OK;
}

oph_status oph_command_bench(const struct oph_arguments *arguments, oph_error *err)
{
    struct oph_arguments other = *arguments;
    other.plugins = (struct oph_strings){(char **)&arguments->against, 1};
    other.address = NULL;
    other.given &= ~(unsigned)(OPH_OPTION_ADDRESS | OPH_OPTION_WAIT);
    OPH_AUTO(bench_fini) struct bench bench = {.count = arguments->against ? 2 : 1};
    bench.timings[0].call.arguments = arguments;
    bench.timings[1].call.arguments = &other;
    OPH_TRY(oph_timing_init(&bench.timings[0], err));
    oph_status status = arguments->against ? oph_timing_init(&bench.timings[1], err) : OPH_OK;
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "--against: ");
    bool is_same = have_same_outputs(&bench);
    OPH_TRY(run_rounds(&bench, arguments->seconds ?: 1, err));

    json_t *runs = json_array();
    for (size_t i = 0; i < bench.count; i++)
        json_array_append_new(runs, timing_json(&bench.timings[i]));
    json_auto_t *report =
        json_pack("{s:s, s:o}", "op", oph_op_name(bench.timings[0].call.op), "runs", runs);
    if (!report)
        return oph_error_no_memory(err);
    if (arguments->against)
        json_object_update_new(report, json_pack("{s:f, s:b}", "speedup",
                                                 median_of(runs, 1) / median_of(runs, 0),
                                                 "same_outputs", is_same));
    (arguments->given & OPH_OPTION_JSON ? oph_print_json : print_report)(report);
    return OPH_OK;
}
