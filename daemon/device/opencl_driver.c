/* Loads OpenCL, numbers its devices and words its errors. */
#include "opencl_driver.h"

#include <dlfcn.h>

#define MAX_PLATFORMS 16

struct oph_cl oph_cl;

static struct {
    bool is_loaded;
    cl_uint count;
    cl_device_id devices[OPH_MAX_DEVICES];
} driver;

static const char *name_of(cl_int code)
{
#define NAME(name)                                                                                 \
    case CL_##name:                                                                                \
        return "CL_" #name;
    switch (code) {
        NAME(BUILD_PROGRAM_FAILURE)
        NAME(COMPILER_NOT_AVAILABLE)
        NAME(DEVICE_NOT_AVAILABLE)
        NAME(EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        NAME(INVALID_ARG_SIZE)
        NAME(INVALID_ARG_VALUE)
        NAME(INVALID_BINARY)
        NAME(INVALID_BUFFER_SIZE)
        NAME(INVALID_BUILD_OPTIONS)
        NAME(INVALID_COMMAND_QUEUE)
        NAME(INVALID_GLOBAL_WORK_SIZE)
        NAME(INVALID_KERNEL_ARGS)
        NAME(INVALID_KERNEL_NAME)
        NAME(INVALID_MEM_OBJECT)
        NAME(INVALID_VALUE)
        NAME(INVALID_WORK_GROUP_SIZE)
        NAME(INVALID_WORK_ITEM_SIZE)
        NAME(MEM_OBJECT_ALLOCATION_FAILURE)
        NAME(OUT_OF_HOST_MEMORY)
        NAME(OUT_OF_RESOURCES)
    default:
        return "OpenCL error";
    }
}

oph_status oph_cl_error(cl_int code, const char *what, oph_error *err)
{
    bool lacks_memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
                        code == CL_INVALID_BUFFER_SIZE;
    oph_status status = lacks_memory ? OPH_LIMIT_EXCEEDED : OPH_OP_FAILED;
    return oph_error_set(err, status, "%s: %s (%d)", what, name_of(code), code);
}

oph_status oph_opencl_build_error(cl_program program, cl_device_id device, cl_int code,
                                  oph_error *err)
{
    size_t size = 0;
    oph_cl.GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    OPH_AUTO_FREE char *log = calloc(1, size + 1);
    if (log)
        oph_cl.GetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    return oph_error_set(err, OPH_BUILD_ERROR, "%s", log && *log ? log : name_of(code));
}

void oph_opencl_configure(const char *folder, int n_threads)
{
    /* Else PoCL would run a linker for each new size of a work group, which no worker may. */
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 1);
    /* Its handler would hide a division by zero in host code. */
    setenv("POCL_SIGFPE_HANDLER", "0", 1);
    if (folder)
        setenv("POCL_CACHE_DIR", folder, 1);
    char count[16];
    snprintf(count, sizeof count, "%d", n_threads);
    setenv("POCL_MAX_PTHREAD_COUNT", count, 0);
}

static oph_status find_functions(oph_error *err)
{
#define SYMBOL(name) {"cl" #name, offsetof(struct oph_cl, name)},
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {OPH_CL_FUNCTIONS(SYMBOL)};
    void *library = dlopen(OPH_OPENCL_LOADER, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < OPH_COUNT(symbols); i++) {
        void *function = library ? dlsym(library, symbols[i].name) : NULL;
        if (!function)
            return oph_error_set(err, OPH_UNAVAILABLE, "there is no OpenCL driver: %s", dlerror());
        memcpy((char *)&oph_cl + symbols[i].offset, &function, sizeof function);
    }
    return OPH_OK;
}

static void add_devices(const cl_platform_id *platforms, cl_uint n_platforms, cl_device_type type)
{
    for (cl_uint i = 0; i < n_platforms && driver.count < OPH_MAX_DEVICES; i++) {
        cl_uint room = OPH_MAX_DEVICES - driver.count, count;
        if (oph_cl.GetDeviceIDs(platforms[i], type, room, &driver.devices[driver.count], &count) ==
            CL_SUCCESS)
            driver.count += OPH_MIN(count, room);
    }
}

oph_status oph_opencl_count(int *out_count, oph_error *err)
{
    if (!driver.is_loaded) {
        OPH_TRY(find_functions(err));
        cl_platform_id platforms[MAX_PLATFORMS];
        cl_uint count = 0;
        if (oph_cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS || !count)
            return oph_error_set(err, OPH_UNAVAILABLE,
                                 "there is no OpenCL driver: the loader finds no platform");
        static const cl_device_type types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR,
                                               CL_DEVICE_TYPE_CPU};
        for (size_t i = 0; i < OPH_COUNT(types); i++)
            add_devices(platforms, OPH_MIN(count, MAX_PLATFORMS), types[i]);
        driver.is_loaded = true;
    }
    *out_count = (int)driver.count;
    return OPH_OK;
}

oph_status oph_opencl_find(int number, cl_device_id *out_device, oph_error *err)
{
    int count;
    OPH_TRY(oph_opencl_count(&count, err));
    if (number >= count)
        return oph_device_missing((oph_device){OPH_DEVICE_OPENCL, number}, count, err)
                   ?: OPH_UNAVAILABLE;
    *out_device = driver.devices[number];
    return OPH_OK;
}
