/* Loads the driver, keeps a context for each GPU in use, and makes and maps regions there. */
#include "protocol/cuda_driver.h"

#include "protocol/hash.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

#define DRIVER "libcuda.so.1"

struct oph_cu oph_cu;

static struct {
    pthread_mutex_t lock; /* guards the rest; `process` is set before it is first taken */
    _Atomic pid_t process;
    bool is_loaded;
    int count;
    struct oph_gpu gpus[OPH_MAX_DEVICES];
} driver = {.lock = PTHREAD_MUTEX_INITIALIZER};

oph_status oph_cu_error(oph_cu_result result, const char *what, oph_error *err)
{
    const char *name = NULL, *text = NULL;
    oph_cu.error_name(result, &name);
    oph_cu.error_text(result, &text);
    oph_status status = result == OPH_CU_OUT_OF_MEMORY ? OPH_LIMIT_EXCEEDED : OPH_OP_FAILED;
    return name && text ? oph_error_set(err, status, "%s: %s (%s)", what, text, name)
                        : oph_error_set(err, status, "%s: CUDA error %u", what, result);
}

static oph_status find_functions(oph_error *err)
{
#define SYMBOL(name, symbol, ...) {#symbol, offsetof(struct oph_cu, name)},
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {OPH_CU_FUNCTIONS(SYMBOL)};
    void *library = dlopen(DRIVER, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return oph_error_set(err, OPH_UNAVAILABLE, "there is no CUDA driver: %s", dlerror());
    for (size_t i = 0; i < OPH_COUNT(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return oph_error_set(
                err, OPH_UNAVAILABLE,
                "the CUDA driver lacks %s; ophost needs one for CUDA 11.4 or later",
                symbols[i].name);
        memcpy((char *)&oph_cu + symbols[i].offset, &function, sizeof function);
    }
    return OPH_OK;
}

static oph_status find_gpus(oph_error *err)
{
    oph_cu_result result = oph_cu.init(0);
    if (result == OPH_CU_NO_DEVICE)
        return OPH_OK;
    OPH_TRY(oph_cu_check(result, "the CUDA driver cannot start", err));
    OPH_CU_TRY(device_count(&driver.count), "cannot count the GPUs");
    driver.count = OPH_MIN(driver.count, OPH_MAX_DEVICES);
    for (int i = 0; i < driver.count; i++) {
        struct oph_gpu *gpu = &driver.gpus[i];
        struct oph_cu_uuid uuid;
        OPH_CU_TRY(device_get(&gpu->handle, i), "cannot find a GPU");
        OPH_CU_TRY(device_uuid(&uuid, gpu->handle), "cannot identify a GPU");
        gpu->device = (oph_device){OPH_DEVICE_CUDA, i};
        gpu->identity = oph_bytes_hash(&uuid, sizeof uuid);
    }
    return OPH_OK;
}

bool oph_cuda_is_ours(void)
{
    pid_t none = 0, self = getpid();
    return atomic_compare_exchange_strong(&driver.process, &none, self) || none == self;
}

oph_status oph_cuda_count(int *out_count, oph_error *err)
{
    if (!oph_cuda_is_ours())
        return oph_error_set(err, OPH_UNAVAILABLE,
                             "CUDA cannot be used after a fork from a process that had used it");
    pthread_mutex_lock(&driver.lock);
    oph_status status = driver.is_loaded ? OPH_OK : find_functions(err) ?: find_gpus(err);
    driver.is_loaded = status == OPH_OK;
    *out_count = driver.count;
    pthread_mutex_unlock(&driver.lock);
    return status == OPH_OK ? OPH_OK : oph_error_prefix(err, OPH_UNAVAILABLE, "%s", "");
}

oph_status oph_gpu_find(int number, const struct oph_gpu **out_gpu, oph_error *err)
{
    int count;
    OPH_TRY(oph_cuda_count(&count, err));
    if (number < 0 || number >= count)
        return oph_device_missing((oph_device){OPH_DEVICE_CUDA, number}, count, err);
    struct oph_gpu *gpu = &driver.gpus[number];
    pthread_mutex_lock(&driver.lock);
    oph_cu_result result = gpu->context ? 0 : oph_cu.context_retain(&gpu->context, gpu->handle);
    pthread_mutex_unlock(&driver.lock);
    *out_gpu = gpu;
    return oph_cu_check(result, "cannot make a context on the GPU", err);
}

int oph_gpu_number(uint64_t identity)
{
    int count;
    for (int i = oph_cuda_count(&count, NULL) == OPH_OK ? count : 0; i-- > 0;)
        if (driver.gpus[i].identity == identity)
            return i;
    return -1;
}

const struct oph_gpu *oph_gpu_enter(const struct oph_gpu *gpu)
{
    return oph_cu.context_push(gpu->context) ? NULL : gpu;
}

void oph_gpu_leavep(const struct oph_gpu **gpu)
{
    oph_cu_context ours;
    if (*gpu)
        oph_cu.context_pop(&ours);
}

/* The mapping keeps the memory, so the allocation's handle is released whatever the result. */
static oph_status map_allocation(const struct oph_gpu *gpu, oph_cu_allocation allocation,
                                 size_t size_bytes, void **out_base, oph_error *err)
{
    const struct oph_cu_access access = {{OPH_CU_LOCATION_DEVICE, gpu->handle},
                                         OPH_CU_ACCESS_READ_WRITE};
    oph_cu_pointer base = 0;
    oph_cu_result result = oph_cu.addresses_reserve(&base, size_bytes, 0, 0, 0);
    if (!result && !(result = oph_cu.map(base, size_bytes, 0, allocation, 0)) &&
        (result = oph_cu.set_access(base, size_bytes, &access, 1)))
        oph_cu.unmap(base, size_bytes);
    if (result && base)
        oph_cu.addresses_free(base, size_bytes);
    oph_cu.allocation_release(allocation);
    *out_base = result ? NULL : (void *)(uintptr_t)base;
    return oph_cu_check(result, "cannot map a region on the GPU", err);
}

oph_status oph_gpu_region_create(const struct oph_gpu *gpu, size_t *size_bytes, int *out_fd,
                                 void **out_base, oph_error *err)
{
    OPH_ON_GPU(gpu);
    const struct oph_cu_properties properties = {OPH_CU_ALLOCATION_PINNED, OPH_CU_HANDLE_FD,
                                                 .location = {OPH_CU_LOCATION_DEVICE, gpu->handle}};
    size_t grain;
    OPH_CU_TRY(granularity(&grain, &properties, 0), "this GPU's memory cannot be shared");
    *size_bytes = (*size_bytes + grain - 1) / grain * grain;
    oph_cu_allocation allocation;
    char what[96];
    snprintf(what, sizeof what, "cannot take %zu bytes on %s", *size_bytes,
             OPH_DEVICE_TEXT(gpu->device));
    OPH_CU_TRY(allocation_new(&allocation, *size_bytes, &properties, 0), what);
    int exported;
    oph_cu_result result = oph_cu.allocation_export(&exported, allocation, OPH_CU_HANDLE_FD, 0);
    if (result) {
        oph_cu.allocation_release(allocation);
        return oph_cu_error(result, "cannot share a region on the GPU", err);
    }
    OPH_AUTO_CLOSE int fd = exported;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    OPH_TRY(map_allocation(gpu, allocation, *size_bytes, out_base, err));
    *out_fd = oph_steal_fd(&fd);
    return OPH_OK;
}

oph_status oph_gpu_region_map(const struct oph_gpu *gpu, int fd, size_t size_bytes, void **out_base,
                              oph_error *err)
{
    OPH_ON_GPU(gpu);
    oph_cu_allocation allocation;
    OPH_CU_TRY(allocation_import(&allocation, (void *)(intptr_t)fd, OPH_CU_HANDLE_FD),
               "cannot import a region on the GPU");
    return map_allocation(gpu, allocation, size_bytes, out_base, err);
}

void oph_gpu_region_unmap(const struct oph_gpu *gpu, void *base, size_t size_bytes)
{
    OPH_ON_GPU(gpu);
    oph_cu.unmap((uintptr_t)base, size_bytes);
    oph_cu.addresses_free((uintptr_t)base, size_bytes);
}
