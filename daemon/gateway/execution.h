/* One execute, infer or supports, from the request's tensors to the reply's.
 *
 * A file that a peer cuts short raises SIGBUS in whoever touches its mapping. So libophost gets a
 * view of a file only where it will pass the view on untouched. Any other tensor goes between the
 * file and a copy by system calls. */
#ifndef OPH_GATEWAY_EXECUTION_H
#define OPH_GATEWAY_EXECUTION_H

#include "caller.h"

#define OPH_NO_ITEM SIZE_MAX
#define OPH_MAX_PLACED (OPH_MAX_CALL_TENSORS + 2 * OPH_MAX_TENSORS)

/* A tensor, or one item of a list. */
struct oph_placed {
    const struct oph_peer_tensor *given; /* NULL for an output of which the peer said nothing */
    const struct oph_shm_file *file;     /* NULL when inline */
    size_t size_bytes;
    oph_tensor *copy; /* owned: what was read from the file */
    bool is_output, is_written;
    bool is_view; /* the op works on the file itself */
    size_t index, item;
};

struct oph_execution {
    struct oph_caller *caller;
    const struct oph_peer_request *request;
    oph_op *op;
    const struct oph_form *form;
    oph_call_options options;

    /* Inputs come first. A list's items lie side by side. */
    size_t n_placed, n_placed_inputs;
    struct oph_placed placed[OPH_MAX_PLACED];
    oph_tensor tensors[OPH_MAX_PLACED];
    oph_tensor lists[2 * OPH_MAX_TENSORS]; /* of inputs, then of outputs */
    const oph_tensor *inputs[OPH_MAX_TENSORS];
    size_t reply_bytes;

    size_t n_outputs;
    size_t n_specs; /* that have been inferred, and may own items */
    oph_spec wanted[OPH_MAX_TENSORS], specs[OPH_MAX_TENSORS];
    oph_tensor *outputs[OPH_MAX_TENSORS];
    uint64_t viewed_outputs; /* a bit for each that is ours, and not libophost's */
    bool has_late_outputs;   /* some must be placed again once the op has run */
    bool has_unknown_sizes;
    bool has_run;
};

/* place.c. For a query it fetches only the values that `infer` reads. */
OPH_MUST_CHECK oph_status oph_place_inputs(struct oph_execution *call, oph_error *err);
/* By the inferred specs, or once the op has run, by its results. */
OPH_MUST_CHECK oph_status oph_place_outputs(struct oph_execution *call, oph_error *err);
void oph_make_room(struct oph_execution *call);
/* Puts the op's name and the tensor's place in the request before the message. */
OPH_MUST_CHECK oph_status oph_blame_tensor(const struct oph_execution *call,
                                           const struct oph_placed *placed, oph_status status,
                                           oph_error *err);

/* results.c. Writes to the files what is not there yet, and the rest to the reply. */
OPH_MUST_CHECK oph_status oph_deliver(struct oph_execution *call, struct oph_writer *reply,
                                      oph_error *err);

/* query.c */
OPH_MUST_CHECK oph_status oph_infer_outputs(struct oph_execution *call, oph_error *err);
OPH_MUST_CHECK oph_status oph_answer_infer(struct oph_execution *call, struct oph_writer *reply,
                                           oph_error *err);
OPH_MUST_CHECK oph_status oph_answer_supports(struct oph_execution *call, struct oph_writer *reply,
                                              oph_error *err);

#endif
