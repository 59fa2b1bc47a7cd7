/* The general path's view of a call: its tensors one by one, with lists spread out, checked against
 * the schema. Ops whose schemas are not general never come here, but for inference. */
#ifndef OPH_SURVEY_H
#define OPH_SURVEY_H

#include "arguments.h"
#include "protocol/cuda_driver.h"

struct oph_piece {
    const oph_tensor *tensor; /* the caller's; NULL for an output that is to be made */
    size_t index;             /* in the schema */
    size_t size_bytes;        /* when dense; of an output that the op sizes, the most or 0 */
    bool is_written;
    bool needs_copy; /* so that the op's writes do not reach it */
    oph_tensor wish; /* what the caller says of an output */
    oph_spec spec;   /* and what the schema makes of that */

    /* Where the worker has it; for plan.c. */
    const struct oph_region *region; /* NULL when it rides in the slot */
    size_t offset, room_bytes;
    struct oph_block *block; /* owned, or NULL */
    bool is_staged, has_strides, is_filled;
    bool is_lent; /* by this handle, and then it has no region */
    struct oph_cu_ipc_handle handle;
};

struct oph_survey {
    struct oph_binding *binding;
    const struct oph_arguments *arguments;
    oph_device device; /* where the op runs */
    uint64_t copy_ns;  /* for plan.c */
    struct oph_match_options options;
    int64_t decided[OPH_MAX_BOUNDED];
    int64_t counts[OPH_MAX_TENSORS]; /* of each tensor's items; OPH_UNKNOWN has one piece */
    size_t n_pieces, first_output, capacity;
    size_t inline_bytes, n_widenings; /* for plan.c */
    uint64_t state_key;
    bool may_have_state; /* the worker has taken the call up */
    bool reads_early; /* it copies from shared memory, which a call before it may still write to */
    bool is_lost;     /* a worker that would not die may still use its blocks */
    struct oph_fit fit;
    struct oph_piece pieces[]; /* in the schema's order; an in-place output has none */
};

/* Borrows both. The caller frees *out_survey even after an error. */
OPH_MUST_CHECK oph_status oph_survey_new(struct oph_binding *binding,
                                         const struct oph_arguments *arguments,
                                         struct oph_survey **out_survey, oph_error *err);

/* Works the outputs out again, with what the worker has answered, which may be anything. */
OPH_MUST_CHECK oph_status oph_survey_take_answer(struct oph_survey *survey,
                                                 const struct oph_slot *slot, bool has_run,
                                                 oph_error *err);

/* A graph may learn its outputs' sizes only by running. */
static inline bool oph_may_run_before_room(const struct oph_schema *schema)
{
    return (schema->traits & OPH_IS_KERNEL) && (schema->traits & OPH_HAS_INFER);
}

static inline bool oph_is_skipped(const struct oph_arguments *arguments, size_t output)
{
    return arguments->options->skipped_outputs >> output & 1;
}

#endif
