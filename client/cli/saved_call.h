/* Reads the file of a failed call, and makes its arguments again. */
#ifndef OPH_CLI_SAVED_CALL_H
#define OPH_CLI_SAVED_CALL_H

#include "protocol/message.h"

#include <ophost/ophost.h>

struct oph_saved_attrs {
    size_t count;
    oph_attr items[OPH_MAX_ATTRS];
    char *rooms[OPH_MAX_ATTRS];
};

/* All zero is empty. */
struct oph_saved_call {
    const char *path;
    char *bytes;
    const char *next_part, *end;
    struct oph_message frame;

    /* From oph_saved_call_unpack. */
    struct oph_saved_attrs bound_attrs, call_attrs;
    size_t n_inputs, n_outputs, n_items, n_wishes;
    const oph_tensor *inputs[OPH_MAX_TENSORS];
    oph_spec out_specs[OPH_MAX_TENSORS], wishes[OPH_MAX_CALL_TENSORS];
    oph_tensor lists[OPH_MAX_TENSORS], items[OPH_MAX_CALL_TENSORS];
    struct oph_saved_item {
        oph_spec spec;
        int64_t strides[OPH_MAX_RANK];
        oph_tensor *shared;
    } places[OPH_MAX_CALL_TENSORS];
};

/* Borrows path. Every error names the file. */
OPH_MUST_CHECK oph_status oph_saved_call_read(struct oph_saved_call *call, const char *path,
                                              oph_error *err);
/* Puts the inputs into the connection's shared memory. */
OPH_MUST_CHECK oph_status oph_saved_call_unpack(struct oph_saved_call *call,
                                                oph_connection *connection, oph_error *err);
void oph_saved_call_fini(struct oph_saved_call *call);

#endif
