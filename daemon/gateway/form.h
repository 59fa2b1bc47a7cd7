/* What the gateway must know of an op's schema to place its tensors. */
#ifndef OPH_GATEWAY_FORM_H
#define OPH_GATEWAY_FORM_H

#include "gateway.h"

struct oph_form {
    /* A bit for each input. `copied` are those that libophost itself may read or write. */
    uint64_t mutable_inputs, strided_inputs, copied_inputs, read_by_infer;
    /* A bit for each output. */
    uint64_t copied_outputs, inplace_outputs;
    uint8_t inplace_input[OPH_MAX_TENSORS]; /* of each of the latter */
    bool decides_sizes, is_stateful;
};

static inline bool oph_has_bit(uint64_t bits, size_t index)
{
    return bits >> index & 1;
}

OPH_MUST_CHECK oph_status oph_form_read(oph_op *op, struct oph_form *out_form, oph_error *err);

#endif
