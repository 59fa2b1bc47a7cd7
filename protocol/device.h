/* The kinds of device, and sets of them. */
#ifndef OPH_PROTOCOL_DEVICE_H
#define OPH_PROTOCOL_DEVICE_H

#include "protocol/base.h"

#define OPH_MAX_DEVICES 64 /* of one kind */
#define OPH_ANY_DEVICE (OPH_DEVICE_CPU | OPH_DEVICE_CUDA | OPH_DEVICE_OPENCL)

_Static_assert(OPH_ANY_DEVICE == 7, "each kind is a bit, so a set of kinds is their sum");

/* In the order of preference, for an op that has several. */
#define OPH_EACH_DEVICE_KIND(kind)                                                                 \
    for (int(kind) = OPH_DEVICE_CPU; (kind) <= OPH_ANY_DEVICE; (kind) *= 2)

/* "cpu", "cuda" or "opencl"; NULL for any other number. */
const char *oph_device_kind_name(int kind);
/* 0 for any other name, or NULL. */
int oph_device_kind_parse(const char *name);

/* For a message. It lasts as long as the block. */
#define OPH_DEVICE_TEXT(device) oph_device_name(device, (char[OPH_DEVICE_NAME_SIZE]){0})

/* Where a device is optional, all zero is the CPU too. */
static inline bool oph_device_is_cpu(oph_device device)
{
    return !(device.device_type & ~OPH_DEVICE_CPU);
}

static inline int oph_device_kind(oph_device device)
{
    return device.device_type ?: OPH_DEVICE_CPU;
}

static inline bool oph_device_equal(oph_device a, oph_device b)
{
    return oph_device_kind(a) == oph_device_kind(b) &&
           (oph_device_is_cpu(a) || a.device_id == b.device_id);
}

static inline bool oph_device_is_valid(oph_device device)
{
    return oph_device_kind_name(device.device_type) && device.device_id >= 0 &&
           device.device_id < OPH_MAX_DEVICES;
}

/* Refuses what oph_device_parse does not take. */
OPH_MUST_CHECK oph_status oph_device_need(const char *name, oph_device *out_device, oph_error *err);
/* The error for a number that is not among the `count` devices of its kind. */
OPH_COLD oph_status oph_device_missing(oph_device device, int count, oph_error *err);

#endif
