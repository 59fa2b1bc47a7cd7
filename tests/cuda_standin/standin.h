/* All that the stand-in driver exports. A test may link to it and call these. */
#ifndef STANDIN_H
#define STANDIN_H

#include "protocol/cuda_driver.h"

/* The driver's name after CUDA_ERROR_, its code, the runtime's name after cudaError, the text. */
#define STANDIN_ERRORS(X)                                                                          \
    X(INVALID_VALUE, 1, InvalidValue, "invalid argument")                                          \
    X(OUT_OF_MEMORY, 2, MemoryAllocation, "out of memory")                                         \
    X(NOT_INITIALIZED, 3, InitializationError, "initialization error")                             \
    X(NO_DEVICE, 100, NoDevice, "no CUDA-capable device is detected")                              \
    X(INVALID_DEVICE, 101, InvalidDevice, "invalid device ordinal")                                \
    X(INVALID_IMAGE, 200, InvalidKernelImage, "device kernel image is invalid")                    \
    X(INVALID_CONTEXT, 201, DeviceUninitialized, "invalid device context")                         \
    X(NO_BINARY_FOR_GPU, 209, NoKernelImageForDevice,                                              \
      "no kernel image is available for execution on the device")                                  \
    X(INVALID_PTX, 218, InvalidPtx, "a PTX JIT compilation failed")                                \
    X(INVALID_HANDLE, 400, InvalidResourceHandle, "invalid resource handle")                       \
    X(ILLEGAL_STATE, 401, IllegalState, "the operation cannot be performed in the present state")  \
    X(NOT_FOUND, 500, SymbolNotFound, "named symbol not found")                                    \
    X(NOT_READY, 600, NotReady, "device not ready")                                                \
    X(ILLEGAL_ADDRESS, 700, IllegalAddress, "an illegal memory access was encountered")            \
    X(ASSERT, 710, Assert, "device-side assert triggered")                                         \
    X(MISALIGNED_ADDRESS, 716, MisalignedAddress, "misaligned address")                            \
    X(LAUNCH_FAILED, 719, LaunchFailure, "unspecified launch failure")                             \
    X(NOT_PERMITTED, 800, NotPermitted, "operation not permitted")                                 \
    X(NOT_SUPPORTED, 801, NotSupported, "operation not supported")                                 \
    X(STREAM_CAPTURE_UNSUPPORTED, 900, StreamCaptureUnsupported,                                   \
      "operation not permitted when stream is capturing")                                          \
    X(STREAM_CAPTURE_INVALIDATED, 901, StreamCaptureInvalidated,                                   \
      "operation failed due to a previous error during capture")                                   \
    X(STREAM_CAPTURE_IMPLICIT, 906, StreamCaptureImplicit,                                         \
      "operation would make the legacy stream depend on a capturing blocking stream")              \
    X(CAPTURED_EVENT, 907, CapturedEvent,                                                          \
      "operation not permitted on an event last recorded in a capturing stream")                   \
    X(STREAM_CAPTURE_WRONG_THREAD, 908, StreamCaptureWrongThread,                                  \
      "attempt to terminate a thread-local capture sequence from another thread")

#define STANDIN_CODE(name, code, ...) CU_##name = (code),
enum {
    STANDIN_ERRORS(STANDIN_CODE)
};

enum {
    STANDIN_MAX_DEVICES = 16
};
enum {
    STANDIN_UPLOADED,
    STANDIN_DOWNLOADED,
    STANDIN_COPIED,
    STANDIN_LAUNCHES,
    STANDIN_COUNTS
};

#define STANDIN_MORE_FUNCTIONS(X)                                                                  \
    X(, cuCtxGetCurrent, oph_cu_context *)                                                         \
    X(, cuCtxGetDevice, int *)                                                                     \
    X(, cuStreamQuery, oph_cu_stream)                                                              \
    X(, cuStreamWaitEvent, oph_cu_stream, oph_cu_event, unsigned)                                  \
    X(, cuEventSynchronize, oph_cu_event)                                                          \
    X(, cuStreamBeginCapture_v2, oph_cu_stream, unsigned)                                          \
    X(, cuStreamEndCapture, oph_cu_stream, struct CUgraph_st **)                                   \
    X(, cuLaunchHostFunc, oph_cu_stream, void (*)(void *), void *)                                 \
    X(, cuMemGetInfo_v2, size_t *, size_t *)                                                       \
    X(, cuMemcpyHtoD_v2, oph_cu_pointer, const void *, size_t)                                     \
    X(, cuMemcpyDtoH_v2, void *, oph_cu_pointer, size_t)                                           \
    X(, cuMemcpyDtoD_v2, oph_cu_pointer, oph_cu_pointer, size_t)                                   \
    X(, cuMemsetD32Async, oph_cu_pointer, unsigned, size_t, oph_cu_stream)                         \
    X(, cuModuleUnload, oph_cu_module)

#define STANDIN_API __attribute__((visibility("default")))

/* The toolkit's header declares the same names. */
#ifndef CUDA_VERSION
struct CUgraph_st;
#define STANDIN_DECLARE(name, symbol, ...) STANDIN_API oph_cu_result symbol(__VA_ARGS__);
OPH_CU_FUNCTIONS(STANDIN_DECLARE)
STANDIN_MORE_FUNCTIONS(STANDIN_DECLARE)
#endif

/* Bytes and launches that this process has queued. */
STANDIN_API void standin_counts(uint64_t out[STANDIN_COUNTS]);

#endif
