/* Turns a request in a slot into a frame. */
#ifndef OPH_WORKER_REQUEST_H
#define OPH_WORKER_REQUEST_H

#include "frame.h"

/* Copies the request, and checks and uses the copy. Runs no op code. */
OPH_MUST_CHECK oph_status oph_frame_fill(struct oph_frame *frame, struct oph_slot *slot,
                                         oph_error *err);

/* ---- What plain and general requests share ---- */

struct oph_reader {
    struct oph_slot *slot;
    const uint64_t *word, *end;
    uint64_t *top;
    size_t inline_bytes, copied_bytes;
    const char *cause; /* of a refusal, where the request itself is sound; or NULL */
};

/* The address of `size` bytes that start `below` the descriptor's place. NULL when they are not all
 * inside its region. */
void *oph_reader_locate(struct oph_reader *reader, uint64_t descriptor, size_t below, size_t size);

/* Reads a general request up to its attributes. False when it is malformed. */
bool oph_read_general(struct oph_frame *frame, struct oph_reader *reader);

#endif
