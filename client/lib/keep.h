/* A submitted call has its own copy of, or hold on, all that it uses. */
#ifndef OPH_KEEP_H
#define OPH_KEEP_H

#include "queue.h"

/* The block where each tensor starts, and the room that their descriptions take. */
struct oph_holds {
    size_t room_bytes;
    struct oph_block *blocks[2 * OPH_MAX_TENSORS];
};

/* These three need the connection's lock. */

/* For arguments that have not been checked. False if a tensor has no block. */
bool oph_holds_find(const struct oph_heap *heap, const struct oph_arguments *arguments,
                    struct oph_holds *holds);
/* It has no tensors yet. room_bytes is that of the holds, or 0 for oph_call_keep. */
struct oph_call *oph_call_new(const struct oph_binding *binding, const struct oph_arguments *from,
                              uint64_t deadline_ns, size_t room_bytes);
/* For arguments that were planned in place. False if it cannot hold them all. */
bool oph_call_hold(struct oph_call *call, const struct oph_arguments *from,
                   const struct oph_holds *holds);

/* These two must be called without it. */

/* For any arguments that have been verified. */
OPH_MUST_CHECK oph_status oph_call_keep(struct oph_call *call, const struct oph_schema *schema,
                                        const struct oph_arguments *from, oph_error *err);
void oph_call_free(struct oph_call *call);

#endif
