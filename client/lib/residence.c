/* Chooses a call's device. */
#include "residence.h"

#include "gpu.h"

/* Leaves *home alone once it is set. */
static void look_at(const oph_tensor *tensor, oph_device *home)
{
    const oph_tensor *items = tensor ? oph_tensor_items(tensor) : NULL;
    for (size_t i = 0; items && i < OPH_MIN(oph_tensor_item_count(tensor), OPH_MAX_CALL_TENSORS);
         i++)
        if (!home->device_type && !oph_device_is_cpu(items[i].device) &&
            oph_device_is_valid(items[i].device))
            *home = items[i].device;
}

oph_status oph_residence_find_slowly(struct oph_arguments *arguments, oph_error *err)
{
    oph_device *home = &arguments->home, *device = &arguments->device;
    *home = (oph_device){0};
    for (size_t i = 0; i < OPH_MIN(arguments->n_inputs, OPH_MAX_TENSORS); i++)
        look_at(arguments->inputs[i], home);
    for (size_t i = 0; i < OPH_MIN(arguments->n_outputs, OPH_MAX_TENSORS); i++)
        look_at(oph_given_output(arguments, i), home);
    const char *name = arguments->options->device;
    if (name)
        OPH_TRY(oph_device_need(name, device, err));
    /* A kind without a number is the tensors' own device, if it is of that kind. */
    if (!name || (device->device_type == home->device_type && !strchr(name, ':')))
        *device = *home;
    return OPH_OK;
}

oph_status oph_residence_await(oph_connection *connection, struct oph_arguments *arguments,
                               uint64_t deadline_ns, oph_error *err)
{
    struct oph_gpu_use *use;
    OPH_TRY(oph_gpu_use(connection, arguments->home.device_id, &use, err));
    uint64_t start_ns = oph_now_ns();
    OPH_TRY(oph_gpu_await(connection, use, arguments->options->stream, deadline_ns, err));
    arguments->producer_ns = oph_now_ns() - start_ns;
    arguments->gpu = use;
    arguments->user = oph_gpu_stream_key(arguments->options->stream);
    return OPH_OK;
}
