/* Asks each driver once in a job. */
#include "drivers.h"

#include "built.h"
#include "command.h"
#include "daemon/device/machine.h"
#include "protocol/utf8.h"

oph_status oph_drivers_program(const char **out_path, oph_error *err)
{
    char prefix[PATH_MAX];
    OPH_TRY(oph_find_prefix(prefix, OPH_DEVICE_PATH, err));
    *out_path = oph_pool_format("%s/" OPH_DEVICE_PATH, prefix);
    return OPH_OK;
}

static oph_status ask(struct oph_cache *cache, int kind, json_t **out_answer, oph_error *err)
{
    const char *program;
    OPH_TRY(oph_drivers_program(&program, err));
    if (kind == OPH_DEVICE_OPENCL)
        OPH_TRY(oph_cache_need_scratch(cache, err));
    struct oph_command command = {
        .folder = "/", .scratch = cache->scratch, .only_stdout = true, .devices = kind};
    OPH_WORDS_ADD(&command.arguments, program, "list", oph_device_kind_name(kind));
    struct oph_outcome outcome;
    OPH_TRY(oph_command_run(&command, cache->limits, &outcome, err));
    *out_answer = json_loads(strrchr(outcome.output, '\n') ?: "", 0, NULL);
    return *out_answer ? OPH_OK
                       : oph_error_set(err, OPH_UNAVAILABLE, "the %s driver failed: %s",
                                       oph_device_kind_name(kind), outcome.output);
}

/* Whatever goes wrong, it only means that there is no such device. */
static oph_status list(struct oph_cache *cache, int kind, json_t **out_devices, oph_error *err)
{
    static json_t *answers[OPH_ANY_DEVICE];
    if (!answers[kind]) {
        if (ask(cache, kind, &answers[kind], err) != OPH_OK)
            return oph_error_prefix(err, OPH_UNAVAILABLE, "%s", "");
        oph_built_keep(answers[kind]);
    }
    const char *cause = json_string_value(json_object_get(answers[kind], "error"));
    *out_devices = json_object_get(answers[kind], "devices");
    return cause ? oph_error_set(err, OPH_UNAVAILABLE, "%s", cause) : OPH_OK;
}

oph_status oph_drivers_target(struct oph_cache *cache, oph_device device, const char **out_target,
                              oph_error *err)
{
    json_t *devices;
    OPH_TRY(list(cache, device.device_type, &devices, err));
    *out_target = json_string_value(
        json_object_get(json_array_get(devices, (size_t)device.device_id), "target"));
    return *out_target ? OPH_OK : oph_device_missing(device, (int)json_array_size(devices), err);
}

/* Each of the two drivers has half the time, so that one which hangs does not hide the other. */
static oph_status list_in_turn(struct oph_cache *cache, int kind, json_t **out_devices,
                               oph_error *err)
{
    const struct oph_limits *whole = cache->limits;
    struct oph_limits half = *whole;
    half.seconds /= 2;
    half.deadline_ns = oph_deadline_in(half.seconds);
    cache->limits = &half;
    oph_status status = list(cache, kind, out_devices, err);
    cache->limits = whole;
    return status;
}

oph_status oph_drivers_report(struct oph_cache *cache, const char **out_json, oph_error *err)
{
    json_t *all = json_pack("[{s:s, s:s, s:I, s:s}]", "device", "cpu", "model",
                            oph_pool_format("%d CPUs", oph_machine_cpus("")), "memory_bytes",
                            (json_int_t)oph_machine_memory_bytes(""), "target", "native");
    json_t *absent = json_object();
    json_auto_t *report = json_pack("{s:o, s:o}", "devices", all, "absent", absent);
    for (int kind = OPH_DEVICE_CUDA; report && kind <= OPH_ANY_DEVICE; kind *= 2) {
        json_t *devices;
        oph_error cause;
        bool has_driver = list_in_turn(cache, kind, &devices, &cause) == OPH_OK;
        if (has_driver && json_array_size(devices))
            json_array_extend(all, devices);
        else
            json_object_set_new(absent, oph_device_kind_name(kind),
                                has_driver ? json_string("the driver shows no device")
                                           : oph_json_of_message(cause.message));
    }
    char *text = json_dumps(report, 0);
    if (!text)
        return oph_error_no_memory(err);
    *out_json = oph_pool_adopt(text, free);
    return OPH_OK;
}
