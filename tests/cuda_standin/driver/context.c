/* Start-up, devices, contexts and the names of errors. */
#include "driver/driver.h"

#include <unistd.h>

enum {
    MAX_PUSHES = 64
};

struct driver driver = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
_Thread_local bool is_stream_thread;

/* Read without the lock, which a fork may have copied while it was held. */
static _Atomic pid_t process;
static _Thread_local oph_cu_context stack[MAX_PUSHES];
static _Thread_local int depth;

static long setting(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 10) : otherwise;
}

static void add_device(long physical)
{
    oph_cu_context context = &driver.contexts[driver.n_devices];
    context->device = driver.n_devices++;
    context->physical = (int)physical;
}

/* The list ends at its first entry that names no device. A repeated one hides them all. */
static void add_visible_devices(const char *list, long count)
{
    for (uint32_t seen = 0;;) {
        char *end;
        long physical = strtol(list, &end, 10);
        if (end == list || physical < 0 || physical >= count)
            return;
        if (seen >> physical & 1) {
            driver.n_devices = 0;
            return;
        }
        seen |= 1U << physical;
        add_device(physical);
        list = end + (*end == ',');
    }
}

static void read_settings(void)
{
    long count = setting("STANDIN_DEVICES", 2);
    count = count < STANDIN_MAX_DEVICES ? count : STANDIN_MAX_DEVICES;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *folder = getenv("STANDIN_IPC_DIR");
    if (visible)
        add_visible_devices(visible, count);
    for (long i = 0; !visible && i < count; i++)
        add_device(i);
    driver.arch = (int)setting("STANDIN_ARCH", 80);
    driver.memory_bytes = (size_t)setting("STANDIN_MEMORY_MIB", 1024) << 20;
    driver.delay_us = (uint64_t)setting("STANDIN_DELAY_US", 0);
    snprintf(driver.ipc_folder, sizeof driver.ipc_folder, "%s", folder ? folder : "");
    atomic_store(&process, getpid());
}

oph_cu_result cuInit(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    NEED(!flags, CU_INVALID_VALUE);
    pthread_once(&once, read_settings);
    NEED(atomic_load(&process) == getpid(), CU_NOT_INITIALIZED);
    return driver.n_devices ? 0 : CU_NO_DEVICE;
}

oph_cu_result driver_enter(void)
{
    NEED(atomic_load(&process) == getpid() && driver.n_devices, CU_NOT_INITIALIZED);
    NEED(!is_stream_thread, CU_NOT_PERMITTED);
    pthread_mutex_lock(&driver.lock);
    return 0;
}

void driver_leavep(const oph_cu_result *entered)
{
    if (!*entered)
        pthread_mutex_unlock(&driver.lock);
}

void standin_counts(uint64_t out[STANDIN_COUNTS])
{
    OPH_AUTO(driver_leavep) const oph_cu_result entered = driver_enter();
    for (int i = 0; i < STANDIN_COUNTS; i++)
        out[i] = entered ? 0 : driver.counts[i];
}

static oph_cu_result describe(oph_cu_result result, bool wants_name, const char **out)
{
#define ROW(name, code, runtime_name, text) {code, "CUDA_ERROR_" #name, text},
    static const struct {
        oph_cu_result code;
        const char *name, *text;
    } errors[] = {{0, "CUDA_SUCCESS", "no error"}, STANDIN_ERRORS(ROW)};
    NEED(out, CU_INVALID_VALUE);
    *out = NULL;
    for (size_t i = 0; i < OPH_COUNT(errors); i++)
        if (errors[i].code == result)
            *out = wants_name ? errors[i].name : errors[i].text;
    return *out ? 0 : CU_INVALID_VALUE;
}

oph_cu_result cuGetErrorName(oph_cu_result result, const char **out_name)
{
    return describe(result, true, out_name);
}

oph_cu_result cuGetErrorString(oph_cu_result result, const char **out_text)
{
    return describe(result, false, out_text);
}

#define ENTER_DEVICE(device, out)                                                                  \
    ENTER();                                                                                       \
    NEED(out, CU_INVALID_VALUE);                                                                   \
    NEED(is_device(device), CU_INVALID_DEVICE)

oph_cu_result cuDeviceGetCount(int *out_count)
{
    ENTER_DEVICE(0, out_count);
    *out_count = driver.n_devices;
    return 0;
}

oph_cu_result cuDeviceGet(int *out_device, int number)
{
    ENTER_DEVICE(number, out_device);
    *out_device = number;
    return 0;
}

oph_cu_result cuDeviceGetName(char *out_name, int size_bytes, int device)
{
    ENTER_DEVICE(device, out_name && size_bytes > 0);
    snprintf(out_name, (size_t)size_bytes, "Stand-in GPU %d", driver.contexts[device].physical);
    return 0;
}

oph_cu_result cuDeviceGetUuid_v2(struct oph_cu_uuid *out_uuid, int device)
{
    ENTER_DEVICE(device, out_uuid);
    *out_uuid = (struct oph_cu_uuid){"stand-in GPU"};
    out_uuid->bytes[15] = (char)driver.contexts[device].physical;
    return 0;
}

size_t device_shared_bytes(void)
{
    int major = driver.arch / 10;
    size_t kib = major == 9 || major == 10 ? 227 : driver.arch == 80 ? 163 : major < 8 ? 64 : 99;
    return kib << 10;
}

oph_cu_result cuDeviceGetAttribute(int *out_value, unsigned attribute, int device)
{
    ENTER_DEVICE(device, out_value);
    const int values[] = {
        [1] = 1024,                        /* threads in a block */
        [2] = 1024,                        /* a block's x */
        [3] = 1024,                        /* y */
        [4] = 64,                          /* z */
        [5] = INT32_MAX,                   /* a grid's x */
        [6] = 65535,                       /* y */
        [7] = 65535,                       /* z */
        [8] = 48 << 10,                    /* shared memory */
        [10] = 32,                         /* a warp */
        [16] = 4,                          /* multiprocessors */
        [39] = 2048,                       /* threads on each */
        [41] = 1,                          /* unified addresses */
        [75] = driver.arch / 10,           /* capability, major */
        [76] = driver.arch % 10,           /* minor */
        [97] = (int)device_shared_bytes(), /* shared memory, if raised */
        [102] = 1,                         /* cuMemMap */
        [103] = 1,                         /* export as an fd */
    };
    NEED(attribute < OPH_COUNT(values) && (values[attribute] || attribute == 76), CU_INVALID_VALUE);
    *out_value = values[attribute];
    return 0;
}

oph_cu_result cuDeviceTotalMem_v2(size_t *out_bytes, int device)
{
    ENTER_DEVICE(device, out_bytes);
    *out_bytes = driver.memory_bytes;
    return 0;
}

oph_cu_result cuDevicePrimaryCtxRetain(oph_cu_context *out_context, int device)
{
    ENTER_DEVICE(device, out_context);
    *out_context = &driver.contexts[device];
    (*out_context)->is_retained = true;
    return 0;
}

static bool is_context(oph_cu_context context)
{
    for (int i = 0; i < driver.n_devices; i++)
        if (context == &driver.contexts[i])
            return context->is_retained;
    return false;
}

oph_cu_result context_current(oph_cu_context *out_context)
{
    NEED(depth, CU_INVALID_CONTEXT);
    *out_context = stack[depth - 1];
    return (*out_context)->fault;
}

oph_cu_result cuCtxSetCurrent(oph_cu_context context)
{
    ENTER();
    NEED(!context || is_context(context), CU_INVALID_CONTEXT);
    depth -= depth > 0;
    if (context)
        stack[depth++] = context;
    return 0;
}

oph_cu_result cuCtxPushCurrent_v2(oph_cu_context context)
{
    ENTER();
    NEED(is_context(context), CU_INVALID_CONTEXT);
    NEED(depth < MAX_PUSHES, CU_OUT_OF_MEMORY);
    stack[depth++] = context;
    return 0;
}

oph_cu_result cuCtxPopCurrent_v2(oph_cu_context *out_context)
{
    ENTER();
    NEED(depth, CU_INVALID_CONTEXT);
    depth--;
    if (out_context)
        *out_context = stack[depth];
    return 0;
}

oph_cu_result cuCtxGetCurrent(oph_cu_context *out_context)
{
    ENTER();
    NEED(out_context, CU_INVALID_VALUE);
    *out_context = depth ? stack[depth - 1] : NULL;
    return 0;
}

oph_cu_result cuCtxGetDevice(int *out_device)
{
    ENTER();
    NEED(out_device, CU_INVALID_VALUE);
    NEED(depth, CU_INVALID_CONTEXT);
    *out_device = stack[depth - 1]->device;
    return 0;
}

oph_cu_result cuCtxSynchronize(void)
{
    ENTER_CONTEXT();
    TRY(capture_check_context(context));
    return context_wait(context);
}
