/* Back-to-back calls beside the floor. Two virtual CPUs may lie near or far, and move, so each
 * ratio is taken within one short round. */
#include "bench.h"
#include "ops/ops.h"

#include <ffi.h>

#define ROUNDS 41
#define BATCHES 200
#define SMALL_FLOATS 16
#define LARGE_FLOATS (64 << 20)

static void bare_call(void *interface)
{
    static void *null, *args[] = {&null, &null, &null, &null};
    ffi_arg status;
    ffi_call(interface, FFI_FN(nothing), &status, args);
    INSIST((int)status == 0, "the bare call failed");
}

static struct subject bare_subject(void)
{
    static ffi_type *types[] = {&ffi_type_pointer, &ffi_type_pointer, &ffi_type_pointer,
                                &ffi_type_pointer};
    static ffi_cif interface;
    INSIST(ffi_prep_cif(&interface, FFI_DEFAULT_ABI, 4, &ffi_type_sint, types) == FFI_OK, "libffi");
    return (struct subject){bare_call, &interface};
}

static double time_bare_call(void)
{
    return median_step_ns(bare_subject(), BATCHES);
}

static double time_spin(void)
{
    struct peer peer;
    peer_start_spinning(&peer);
    double ns = median_step_ns(peer.subject, BATCHES);
    peer_stop(&peer);
    return ns;
}

static void call_with_new_shape(void *state)
{
    static int64_t extent;
    struct host *host = state;
    extent = extent % LARGE_FLOATS + 1;
    oph_tensor views[3];
    for (size_t i = 0; i < OPH_COUNT(views); i++)
        views[i] = oph_tensor_wrap(host->tensors[i]->data, OPH_FLOAT32, 1, &extent);
    oph_error err;
    MUST(oph_execute(host->op, (const oph_tensor *[]){&views[0], &views[1]}, 2,
                     (oph_tensor *[]){&views[2]}, 1, NULL, &err));
}

/* Each step takes the oldest answer and submits in its place. */
struct pipeline {
    struct host *host;
    size_t next;
    oph_call *calls[PIPELINE_DEPTH];
    oph_tensor *outputs[PIPELINE_DEPTH];
};

static void step_pipeline(void *state)
{
    struct pipeline *pipeline = state;
    oph_tensor **tensors = pipeline->host->tensors;
    size_t place = pipeline->next++ % PIPELINE_DEPTH;
    oph_call **call = &pipeline->calls[place];
    oph_error err;
    if (*call)
        MUST(oph_wait(*call, NULL, &err));
    MUST(oph_submit(pipeline->host->op, (const oph_tensor *[]){tensors[0], tensors[1]}, 2,
                    &pipeline->outputs[place], 1, NULL, call, &err));
}

static void time_pipeline(struct host *host, bool has_own_outputs)
{
    static struct samples times, ratios, floor_ratios;
    times.count = ratios.count = floor_ratios.count = 0;
    struct pipeline pipeline = {.host = host};
    oph_error err;
    for (size_t i = 0; i < PIPELINE_DEPTH; i++) {
        pipeline.outputs[i] = host->tensors[2];
        if (has_own_outputs)
            MUST(oph_tensor_new(host->connection, OPH_FLOAT32, 1, &(int64_t){SMALL_FLOATS},
                                &pipeline.outputs[i], &err));
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        double ns = median_step_ns((struct subject){step_pipeline, &pipeline}, BATCHES);
        samples_add(&times, ns);
        double bare_ns = time_bare_call();
        samples_add(&ratios, bare_ns / ns);
        struct peer peer;
        peer_start_pipelined(&peer, bare_subject());
        samples_add(&floor_ratios, bare_ns / median_step_ns(peer.subject, BATCHES));
        peer_stop(&peer);
    }
    for (size_t i = 0; i < PIPELINE_DEPTH; i++) {
        MUST(oph_wait(pipeline.calls[i], NULL, &err));
        if (has_own_outputs)
            oph_tensor_free(pipeline.outputs[i]);
    }
    report_figure(has_own_outputs ? "the same, each with an output of its own"
                                  : "submitted, with 32 in flight",
                  samples_median(&times), "ns");
    report_target("  their rate over a bare ffi_call's", samples_median(&ratios), "x", ">=", 0.5);
    report_figure("  that of a bare ring whose other end makes the ffi_call",
                  samples_median(&floor_ratios), "x");
}

static void count_overheads(struct host *host)
{
    const int n_calls = 1000000;
    measure(host->subject, 1, n_calls / 10, 0, NULL);
    struct counters before = counters;
    measure(host->subject, 1, n_calls, 0, NULL);
    report_target("allocations in a million calls",
                  (double)(counters.allocations - before.allocations), "", "<=", 0);
    uint64_t n_with_any = 0;
    for (int i = 0; i < n_calls; i++) {
        before = counters;
        host->subject.step(host);
        n_with_any += counters.system_calls != before.system_calls;
    }
    report_figure("calls that made a system call, since the answer was late",
                  100.0 * (double)n_with_any / n_calls, "%");
}

void bench_back_to_back(void)
{
    static struct host small, large;
    host_open(&small, SMALL_FLOATS);
    host_open(&large, LARGE_FLOATS);
    const struct {
        const char *name;
        struct subject subject;
        double target;
    } cases[] = {{"64 B each", small.subject, 1.2},
                 {"256 MiB each", large.subject, 1.2},
                 {"a new shape on every call", {call_with_new_shape, &large}, 3}};
    static struct samples spins, bare, times[OPH_COUNT(cases)], ratios[OPH_COUNT(cases)];
    for (size_t round = 0; round < ROUNDS; round++) {
        double bare_ns = time_bare_call();
        samples_add(&bare, bare_ns);
        for (size_t i = 0; i < OPH_COUNT(cases); i++) {
            double spin_ns = time_spin(), ns = median_step_ns(cases[i].subject, BATCHES);
            samples_add(&spins, spin_ns);
            samples_add(&times[i], ns);
            samples_add(&ratios[i], ns / (spin_ns + bare_ns));
        }
    }

    report_heading("Back-to-back calls of an empty op with three tensors");
    report_figure("bare spin floor", samples_median(&spins), "ns");
    report_figure("bare ffi_call", samples_median(&bare), "ns");
    for (size_t i = 0; i < OPH_COUNT(cases); i++) {
        report_figure(cases[i].name, samples_median(&times[i]), "ns");
        report_target("  over the sum of those two", samples_median(&ratios[i]), "x",
                      "<=", cases[i].target);
    }
    time_pipeline(&small, false);
    time_pipeline(&small, true);
    count_overheads(&small);
    host_close(&small);
    host_close(&large);
}
