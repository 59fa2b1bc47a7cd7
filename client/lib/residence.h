/* Where a call's tensors lie, and where its op runs. */
#ifndef OPH_RESIDENCE_H
#define OPH_RESIDENCE_H

#include "arguments.h"

/* Sets `home` and `device`. What is wrong with a tensor is left to the checks that can name it. */
OPH_MUST_CHECK oph_status oph_residence_find_slowly(struct oph_arguments *arguments,
                                                    oph_error *err);

static inline bool oph_is_plainly_on_host(const oph_tensor *tensor)
{
    return !tensor || (tensor->device.device_type == OPH_DEVICE_CPU && !oph_tensor_is_list(tensor));
}

static inline oph_status oph_residence_find(struct oph_arguments *arguments, oph_error *err)
{
    bool is_plain = !arguments->options->device;
    for (size_t i = 0; i < OPH_MIN(arguments->n_inputs, OPH_MAX_TENSORS); i++)
        is_plain &= oph_is_plainly_on_host(arguments->inputs[i]);
    for (size_t i = 0; i < OPH_MIN(arguments->n_outputs, OPH_MAX_TENSORS); i++)
        is_plain &= oph_is_plainly_on_host(oph_given_output(arguments, i));
    return OPH_LIKELY(is_plain) ? OPH_OK : oph_residence_find_slowly(arguments, err);
}

/* Whether oph_residence_await must come before the call is planned. A call that the schema will
 * refuse for its device does not load the driver. */
static inline bool oph_residence_must_await(const struct oph_binding *binding,
                                            const struct oph_arguments *arguments)
{
    return OPH_UNLIKELY(arguments->home.device_type == OPH_DEVICE_CUDA) && !arguments->gpu &&
           !arguments->inference && (binding->schema->devices & arguments->device.device_type);
}

/* Waits for whatever produced the tensors, and sets `gpu`. Call it without the lock. */
OPH_MUST_CHECK oph_status oph_residence_await(oph_connection *connection,
                                              struct oph_arguments *arguments, uint64_t deadline_ns,
                                              oph_error *err);

#endif
