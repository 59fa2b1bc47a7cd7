/* What the machine's drivers say, through ophost-device. */
#ifndef OPH_BUILDER_DRIVERS_H
#define OPH_BUILDER_DRIVERS_H

#include "cache.h"
#include "protocol/device.h"

/* The path of that program. */
OPH_MUST_CHECK oph_status oph_drivers_program(const char **out_path, oph_error *err);

/* {devices: [{device, model, memory_bytes, target}], absent: {KIND: cause}}, as text. */
OPH_MUST_CHECK oph_status oph_drivers_report(struct oph_cache *cache, const char **out_json,
                                             oph_error *err);

/* What a build for the device depends on. OPH_UNAVAILABLE when there is no such device. */
OPH_MUST_CHECK oph_status oph_drivers_target(struct oph_cache *cache, oph_device device,
                                             const char **out_target, oph_error *err);

#endif
