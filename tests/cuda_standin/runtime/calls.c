/* The runtime's documented calls, each a thin layer over the driver. */
#include "runtime/runtime.h"

enum {
    HOST_TO_HOST,
    HOST_TO_DEVICE,
    DEVICE_TO_HOST,
    DEVICE_TO_DEVICE,
    BY_ADDRESS
};

static _Thread_local oph_cu_result last_error;

oph_cu_result runtime_note(oph_cu_result result)
{
    if (result && result != CU_NOT_READY)
        last_error = result;
    return result;
}

static oph_cu_result use_device(int device)
{
    oph_cu_context context;
    TRY(cuInit(0));
    TRY(cuDevicePrimaryCtxRetain(&context, device));
    return cuCtxSetCurrent(context);
}

oph_cu_result runtime_enter(void)
{
    oph_cu_context context;
    TRY(cuInit(0));
    TRY(cuCtxGetCurrent(&context));
    return context ? 0 : use_device(0);
}

STANDIN_API oph_cu_result cudaPeekAtLastError(void)
{
    return last_error;
}

STANDIN_API oph_cu_result cudaGetLastError(void)
{
    oph_cu_result result = last_error;
    last_error = 0;
    return result;
}

static const char *describe(oph_cu_result result, bool wants_name)
{
#define ROW(driver_name, code, name, text) {code, "cudaError" #name, text},
    static const struct {
        oph_cu_result code;
        const char *name, *text;
    } errors[] = {
        {0, "cudaSuccess", "no error"},
        {INVALID_CONFIGURATION, "cudaErrorInvalidConfiguration", "invalid configuration argument"},
        {INVALID_DIRECTION, "cudaErrorInvalidMemcpyDirection", "invalid copy direction for memcpy"},
        {INVALID_FUNCTION, "cudaErrorInvalidDeviceFunction", "invalid device function"},
        STANDIN_ERRORS(ROW)};
    for (size_t i = 0; i < OPH_COUNT(errors); i++)
        if (errors[i].code == result)
            return wants_name ? errors[i].name : errors[i].text;
    return "unrecognized error code";
}

STANDIN_API const char *cudaGetErrorName(oph_cu_result result)
{
    return describe(result, true);
}

STANDIN_API const char *cudaGetErrorString(oph_cu_result result)
{
    return describe(result, false);
}

STANDIN_API oph_cu_result cudaGetDeviceCount(int *out_count)
{
    return runtime_note(cuInit(0) ?: cuDeviceGetCount(out_count));
}

STANDIN_API oph_cu_result cudaSetDevice(int device)
{
    return runtime_note(use_device(device));
}

STANDIN_API oph_cu_result cudaGetDevice(int *out_device)
{
    return FORWARD(cuCtxGetDevice(out_device));
}

STANDIN_API oph_cu_result cudaDeviceGetAttribute(int *out_value, unsigned attribute, int device)
{
    return runtime_note(cuInit(0) ?: cuDeviceGetAttribute(out_value, attribute, device));
}

STANDIN_API oph_cu_result cudaDeviceSynchronize(void)
{
    return FORWARD(cuCtxSynchronize());
}

STANDIN_API oph_cu_result cudaStreamCreateWithFlags(oph_cu_stream *out_stream, unsigned flags)
{
    return FORWARD(cuStreamCreate(out_stream, flags));
}

STANDIN_API oph_cu_result cudaStreamCreate(oph_cu_stream *out_stream)
{
    return FORWARD(cuStreamCreate(out_stream, 0));
}

STANDIN_API oph_cu_result cudaStreamDestroy(oph_cu_stream stream)
{
    return FORWARD(cuStreamDestroy_v2(stream));
}

STANDIN_API oph_cu_result cudaStreamSynchronize(oph_cu_stream stream)
{
    return FORWARD(cuStreamSynchronize(stream));
}

STANDIN_API oph_cu_result cudaMalloc(void **out_pointer, size_t size_bytes)
{
    NEED(out_pointer, runtime_note(CU_INVALID_VALUE));
    oph_cu_pointer pointer = 0;
    oph_cu_result result = FORWARD(size_bytes ? cuMemAlloc_v2(&pointer, size_bytes) : 0);
    *out_pointer = (void *)(uintptr_t)pointer;
    return result;
}

STANDIN_API oph_cu_result cudaFree(void *pointer)
{
    return FORWARD(cuMemFree_v2((uintptr_t)pointer));
}

STANDIN_API oph_cu_result cudaMemsetAsync(void *to, int value, size_t size_bytes,
                                          oph_cu_stream stream)
{
    return FORWARD(cuMemsetD8Async((uintptr_t)to, (unsigned char)value, size_bytes, stream));
}

STANDIN_API oph_cu_result cudaMemset(void *to, int value, size_t size_bytes)
{
    return cudaMemsetAsync(to, value, size_bytes, NULL);
}

static bool is_on_device(const void *pointer)
{
    return !cuMemGetAddressRange_v2(NULL, NULL, (uintptr_t)pointer);
}

static oph_cu_result copy(void *to, const void *from, size_t size_bytes, unsigned direction,
                          oph_cu_stream stream, bool is_async)
{
    if (direction == BY_ADDRESS)
        direction =
            (is_on_device(to) ? HOST_TO_DEVICE : 0) | (is_on_device(from) ? DEVICE_TO_HOST : 0);
    switch (direction) {
    case HOST_TO_HOST:
        TRY(cuStreamSynchronize(stream));
        memmove(to, from, size_bytes);
        return 0;
    case HOST_TO_DEVICE:
        return is_async ? cuMemcpyHtoDAsync_v2((uintptr_t)to, from, size_bytes, stream)
                        : cuMemcpyHtoD_v2((uintptr_t)to, from, size_bytes);
    case DEVICE_TO_HOST:
        return is_async ? cuMemcpyDtoHAsync_v2(to, (uintptr_t)from, size_bytes, stream)
                        : cuMemcpyDtoH_v2(to, (uintptr_t)from, size_bytes);
    case DEVICE_TO_DEVICE:
        return cuMemcpyDtoDAsync_v2((uintptr_t)to, (uintptr_t)from, size_bytes, stream);
    default:
        return INVALID_DIRECTION;
    }
}

STANDIN_API oph_cu_result cudaMemcpy(void *to, const void *from, size_t size_bytes,
                                     unsigned direction)
{
    return FORWARD(copy(to, from, size_bytes, direction, NULL, false));
}

STANDIN_API oph_cu_result cudaMemcpyAsync(void *to, const void *from, size_t size_bytes,
                                          unsigned direction, oph_cu_stream stream)
{
    return FORWARD(copy(to, from, size_bytes, direction, stream, true));
}
