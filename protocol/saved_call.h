/* The file of a failed call, which libophost writes and `ophost replay` reads: the magic, a frame
 * as on a socket, each part's bytes in the order of the frame, and a seal of 8 bytes.
 *
 * {format, op, version, error, plugins: [path], definitions: [manifest],
 *  precise, deterministic, formats, device, timeout, skipped_outputs,
 *  bound_attrs: [attribute], call_attrs: [attribute], inputs: [tensor], outputs: [tensor]}
 *
 * attribute  {name, type, size}, whose part is its flat value; `type` is an oph_attr_type
 * tensor     {dtype, shape, size, strides}, {items: [tensor]} for a list, or {} for none. An
 *            output has only what the caller settled. An input's part is dense, or with `strides`
 *            all that lies between its lowest and its highest element
 */
#ifndef OPH_PROTOCOL_SAVED_CALL_H
#define OPH_PROTOCOL_SAVED_CALL_H

#include "protocol/hash.h"

#define OPH_SAVED_CALL_MAGIC "OPHCALL\n"
#define OPH_SAVED_CALL_FORMAT 1
#define OPH_SAVE_VARIABLE "OPHOST_SAVE_FAILED"

/* Shows damage, not tampering. The frame is with its header. */
static inline uint64_t oph_saved_call_seal(const char *frame, size_t frame_bytes, const char *parts,
                                           size_t parts_bytes)
{
    return oph_bytes_hash(frame, frame_bytes) ^ oph_bytes_hash(parts, parts_bytes);
}

#endif
