/* Times one version of an op, a round at a time. */
#ifndef OPH_CLI_TIMING_H
#define OPH_CLI_TIMING_H

#include "call.h"

/* Sums over some calls. */
struct oph_times {
    double n_calls, total_s;
    /* By the daemon's counts, which may lack calls, or have other clients' among them. */
    double n_counted, transfer_s, wait_s, compute_s;
};

/* All zero, apart from call.arguments, is ready for use. */
struct oph_timing {
    struct oph_cli_call call;
    /* The same inputs, in shared and in ordinary memory. */
    struct oph_timed_inputs {
        oph_tensor items[OPH_MAX_CALL_TENSORS], lists[OPH_MAX_TENSORS];
        const oph_tensor *inputs[OPH_MAX_TENSORS];
    } shared, ordinary;
    oph_tensor *first_outputs[OPH_MAX_TENSORS];
    char version[OPH_VERSION_SIZE];
    size_t moved_bytes; /* of a call's inputs and outputs */

    struct oph_times times;
    struct oph_times uncopied; /* with --copy, of as many rounds in shared memory */
    uint64_t *samples_ns;
    size_t n_samples;
};

/* Connects, makes the inputs, and calls once. */
OPH_MUST_CHECK oph_status oph_timing_init(struct oph_timing *timing, oph_error *err);
/* Makes at least one call. */
OPH_MUST_CHECK oph_status oph_timing_round(struct oph_timing *timing, double seconds,
                                           oph_error *err);
void oph_timing_fini(struct oph_timing *timing);

#endif
