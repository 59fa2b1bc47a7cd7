/* The CUDA driver, which is loaded on first use. Its ABI is declared here, so that building needs
 * no toolkit; a test compares every declaration with the toolkit's. */
#ifndef OPH_CUDA_DRIVER_H
#define OPH_CUDA_DRIVER_H

#include "protocol/device.h"

typedef unsigned oph_cu_result;
typedef unsigned long long oph_cu_pointer, oph_cu_allocation;
typedef struct CUctx_st *oph_cu_context;
typedef struct CUstream_st *oph_cu_stream;
typedef struct CUevent_st *oph_cu_event;
typedef struct CUmod_st *oph_cu_module;
typedef struct CUfunc_st *oph_cu_function;

enum {
    OPH_CU_OUT_OF_MEMORY = 2,
    OPH_CU_NO_DEVICE = 100,
    OPH_CU_NOT_READY = 600,
    OPH_CU_CAPTURE_IMPLICIT = 906,

    OPH_CU_CAPABILITY_MAJOR = 75,
    OPH_CU_CAPABILITY_MINOR = 76,
    OPH_CU_FUNCTION_MAX_THREADS = 0,
    OPH_CU_FUNCTION_MAX_SHARED_BYTES = 8,
    OPH_CU_STREAM_NON_BLOCKING = 1,
    OPH_CU_STREAM_LEGACY = 1,
    OPH_CU_STREAM_PER_THREAD = 2,
    OPH_CU_EVENT_NO_TIMING = 2,
    OPH_CU_ALLOCATION_PINNED = 1,
    OPH_CU_HANDLE_FD = 1,
    OPH_CU_LOCATION_DEVICE = 1,
    OPH_CU_ACCESS_READ_WRITE = 3,
    OPH_CU_IPC_LAZY_PEER_ACCESS = 1
};

struct oph_cu_location {
    unsigned type;
    int id;
};

struct oph_cu_properties {
    unsigned type, handle_types;
    struct oph_cu_location location;
    void *for_windows;
    unsigned char flags[8];
};

struct oph_cu_access {
    struct oph_cu_location location;
    unsigned flags;
};

struct oph_cu_uuid {
    char bytes[16];
};

struct oph_cu_ipc_handle {
    char bytes[64];
};

/* Our name, the driver's symbol, and the parameters. */
#define OPH_CU_FUNCTIONS(X)                                                                        \
    X(init, cuInit, unsigned)                                                                      \
    X(error_name, cuGetErrorName, oph_cu_result, const char **)                                    \
    X(error_text, cuGetErrorString, oph_cu_result, const char **)                                  \
    X(device_count, cuDeviceGetCount, int *)                                                       \
    X(device_get, cuDeviceGet, int *, int)                                                         \
    X(device_name, cuDeviceGetName, char *, int, int)                                              \
    X(device_uuid, cuDeviceGetUuid_v2, struct oph_cu_uuid *, int)                                  \
    X(device_attribute, cuDeviceGetAttribute, int *, unsigned, int)                                \
    X(device_memory, cuDeviceTotalMem_v2, size_t *, int)                                           \
    X(context_retain, cuDevicePrimaryCtxRetain, oph_cu_context *, int)                             \
    X(context_set, cuCtxSetCurrent, oph_cu_context)                                                \
    X(context_push, cuCtxPushCurrent_v2, oph_cu_context)                                           \
    X(context_pop, cuCtxPopCurrent_v2, oph_cu_context *)                                           \
    X(context_wait, cuCtxSynchronize, void)                                                        \
    X(stream_new, cuStreamCreate, oph_cu_stream *, unsigned)                                       \
    X(stream_free, cuStreamDestroy_v2, oph_cu_stream)                                              \
    X(stream_wait, cuStreamSynchronize, oph_cu_stream)                                             \
    X(stream_capture, cuStreamIsCapturing, oph_cu_stream, unsigned *)                              \
    X(event_new, cuEventCreate, oph_cu_event *, unsigned)                                          \
    X(event_record, cuEventRecord, oph_cu_event, oph_cu_stream)                                    \
    X(event_query, cuEventQuery, oph_cu_event)                                                     \
    X(event_free, cuEventDestroy_v2, oph_cu_event)                                                 \
    X(memory_new, cuMemAlloc_v2, oph_cu_pointer *, size_t)                                         \
    X(memory_free, cuMemFree_v2, oph_cu_pointer)                                                   \
    X(memory_range, cuMemGetAddressRange_v2, oph_cu_pointer *, size_t *, oph_cu_pointer)           \
    X(upload, cuMemcpyHtoDAsync_v2, oph_cu_pointer, const void *, size_t, oph_cu_stream)           \
    X(download, cuMemcpyDtoHAsync_v2, void *, oph_cu_pointer, size_t, oph_cu_stream)               \
    X(copy, cuMemcpyDtoDAsync_v2, oph_cu_pointer, oph_cu_pointer, size_t, oph_cu_stream)           \
    X(fill, cuMemsetD8Async, oph_cu_pointer, unsigned char, size_t, oph_cu_stream)                 \
    X(granularity, cuMemGetAllocationGranularity, size_t *, const struct oph_cu_properties *,      \
      unsigned)                                                                                    \
    X(allocation_new, cuMemCreate, oph_cu_allocation *, size_t, const struct oph_cu_properties *,  \
      unsigned long long)                                                                          \
    X(allocation_release, cuMemRelease, oph_cu_allocation)                                         \
    X(allocation_export, cuMemExportToShareableHandle, void *, oph_cu_allocation, unsigned,        \
      unsigned long long)                                                                          \
    X(allocation_import, cuMemImportFromShareableHandle, oph_cu_allocation *, void *, unsigned)    \
    X(addresses_reserve, cuMemAddressReserve, oph_cu_pointer *, size_t, size_t, oph_cu_pointer,    \
      unsigned long long)                                                                          \
    X(addresses_free, cuMemAddressFree, oph_cu_pointer, size_t)                                    \
    X(map, cuMemMap, oph_cu_pointer, size_t, size_t, oph_cu_allocation, unsigned long long)        \
    X(unmap, cuMemUnmap, oph_cu_pointer, size_t)                                                   \
    X(set_access, cuMemSetAccess, oph_cu_pointer, size_t, const struct oph_cu_access *, size_t)    \
    X(ipc_export, cuIpcGetMemHandle, struct oph_cu_ipc_handle *, oph_cu_pointer)                   \
    X(ipc_open, cuIpcOpenMemHandle_v2, oph_cu_pointer *, struct oph_cu_ipc_handle, unsigned)       \
    X(ipc_close, cuIpcCloseMemHandle, oph_cu_pointer)                                              \
    X(module_load, cuModuleLoadData, oph_cu_module *, const void *)                                \
    X(function_find, cuModuleGetFunction, oph_cu_function *, oph_cu_module, const char *)          \
    X(function_get, cuFuncGetAttribute, int *, unsigned, oph_cu_function)                          \
    X(function_set, cuFuncSetAttribute, oph_cu_function, unsigned, int)                            \
    X(launch, cuLaunchKernel, oph_cu_function, unsigned, unsigned, unsigned, unsigned, unsigned,   \
      unsigned, unsigned, oph_cu_stream, void **, void **)

#define OPH_CU_MEMBER(name, symbol, ...) oph_cu_result (*(name))(__VA_ARGS__);
/* Filled in once oph_cuda_count or oph_gpu_find has succeeded. */
extern struct oph_cu {
    OPH_CU_FUNCTIONS(OPH_CU_MEMBER)
} oph_cu;
#undef OPH_CU_MEMBER

/* `what` says what failed, as in "cannot copy to the GPU". No memory is OPH_LIMIT_EXCEEDED, and all
 * else OPH_OP_FAILED. */
OPH_COLD oph_status oph_cu_error(oph_cu_result result, const char *what, oph_error *err);

static inline oph_status oph_cu_check(oph_cu_result result, const char *what, oph_error *err)
{
    return OPH_LIKELY(!result) ? OPH_OK : oph_cu_error(result, what, err) ?: OPH_OP_FAILED;
}

#define OPH_CU_TRY(call, what) OPH_TRY(oph_cu_check(oph_cu.call, what, err))

/* It lasts as long as the process. */
struct oph_gpu {
    oph_device device;
    int handle;
    uint64_t identity;      /* the same in every process, which a number is not */
    oph_cu_context context; /* the primary one, which frameworks and CUDA's runtime use too */
};

/* These two give OPH_UNAVAILABLE where there is no driver or no such GPU, and in the child of a
 * process that had used the driver. The second makes the GPU's context. */
OPH_MUST_CHECK oph_status oph_cuda_count(int *out_count, oph_error *err);
OPH_MUST_CHECK oph_status oph_gpu_find(int number, const struct oph_gpu **out_gpu, oph_error *err);
/* -1 when this process sees no such GPU. */
int oph_gpu_number(uint64_t identity);
/* False in such a child, where the driver must be left alone. */
bool oph_cuda_is_ours(void);

/* Makes the GPU current to the end of the scope, and then puts back what was. */
const struct oph_gpu *oph_gpu_enter(const struct oph_gpu *gpu);
void oph_gpu_leavep(const struct oph_gpu **gpu);
#define OPH_ON_GPU(gpu)                                                                            \
    OPH_AUTO(oph_gpu_leavep)                                                                       \
    __attribute__((unused)) const struct oph_gpu *entered_ = oph_gpu_enter(gpu)

/* A region on a GPU. Making one rounds its size up. Mapping borrows the fd. */
OPH_MUST_CHECK oph_status oph_gpu_region_create(const struct oph_gpu *gpu, size_t *size_bytes,
                                                int *out_fd, void **out_base, oph_error *err);
OPH_MUST_CHECK oph_status oph_gpu_region_map(const struct oph_gpu *gpu, int fd, size_t size_bytes,
                                             void **out_base, oph_error *err);
void oph_gpu_region_unmap(const struct oph_gpu *gpu, void *base, size_t size_bytes);

#endif
