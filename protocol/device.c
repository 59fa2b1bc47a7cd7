/* Writes and reads the names of devices. */
#include "protocol/device.h"

static const char *const kind_names[] = {
    [OPH_DEVICE_CPU] = "cpu", [OPH_DEVICE_CUDA] = "cuda", [OPH_DEVICE_OPENCL] = "opencl"};

const char *oph_device_kind_name(int kind)
{
    return (size_t)kind < OPH_COUNT(kind_names) ? kind_names[kind] : NULL;
}

int oph_device_kind_parse(const char *name)
{
    OPH_EACH_DEVICE_KIND (kind)
        if (oph_streq(kind_names[kind], name))
            return kind;
    return 0;
}

const char *oph_device_name(oph_device device, char buffer[OPH_DEVICE_NAME_SIZE])
{
    const char *kind = oph_device_kind_name(oph_device_kind(device));
    if (!kind)
        snprintf(buffer, OPH_DEVICE_NAME_SIZE, "a device of type %d", device.device_type);
    else
        snprintf(buffer, OPH_DEVICE_NAME_SIZE, oph_device_is_cpu(device) ? "%s" : "%s:%d", kind,
                 device.device_id);
    return buffer;
}

bool oph_device_parse(const char *name, oph_device *out_device)
{
    char kind[8];
    size_t length = name ? strcspn(name, ":") : sizeof kind;
    if (length >= sizeof kind)
        return false;
    *(char *)mempcpy(kind, name, length) = '\0';
    const char *digits = name[length] ? name + length + 1 : "0";
    size_t n_digits = strspn(digits, "0123456789");
    if (!n_digits || n_digits > 2 || digits[n_digits])
        return false;
    oph_device device = {oph_device_kind_parse(kind), (int32_t)strtol(digits, NULL, 10)};
    if (!oph_device_is_valid(device) || (oph_device_is_cpu(device) && device.device_id))
        return false;
    *out_device = device;
    return true;
}

oph_status oph_device_need(const char *name, oph_device *out_device, oph_error *err)
{
    if (oph_device_parse(name, out_device))
        return OPH_OK;
    return oph_error_set(err, OPH_INVALID_ARGUMENT,
                         "got the device \"%.200s\", expected cpu, cuda or opencl, and after those "
                         "two perhaps a number from :0 to :%d",
                         name ?: "", OPH_MAX_DEVICES - 1);
}

oph_status oph_device_missing(oph_device device, int count, oph_error *err)
{
    return oph_error_set(err, OPH_UNAVAILABLE, "there is no device %s; the %s driver shows %d",
                         OPH_DEVICE_TEXT(device),
                         device.device_type == OPH_DEVICE_CUDA ? "CUDA" : "OpenCL", count);
}
