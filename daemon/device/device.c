/* Keeps the devices that are open. */
#include "device.h"

const struct oph_device_ops *oph_device_ops_of(int kind)
{
    return kind == OPH_DEVICE_CUDA     ? &oph_cuda_ops
           : kind == OPH_DEVICE_OPENCL ? &oph_opencl_ops
                                       : &oph_cpu_ops;
}

oph_status oph_device_open(oph_device id, struct oph_open_device **out_device, oph_error *err)
{
    static struct oph_open_device cpu = {&oph_cpu_ops, .id = {OPH_DEVICE_CPU, 0}};
    static struct oph_open_device others[2][OPH_MAX_DEVICES];
    struct oph_open_device *device = *out_device =
        oph_device_is_cpu(id) ? &cpu : &others[id.device_type == OPH_DEVICE_OPENCL][id.device_id];
    const struct oph_device_ops *ops = oph_device_ops_of(id.device_type);
    if (!device->ops) {
        *device = (struct oph_open_device){.id = id, .stream.device = device};
        OPH_TRY(ops->open(device, err));
        device->ops = ops;
    }
    OPH_TRY(oph_device_activate(device, err));
    return !ops->stream_open || device->stream.handle ? OPH_OK
                                                      : ops->stream_open(&device->stream, err);
}
