/* The OpenCL loader, which is loaded on first use, and the devices of all its platforms. */
#ifndef OPH_OPENCL_DRIVER_H
#define OPH_OPENCL_DRIVER_H

#include "protocol/device.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define OPH_OPENCL_LOADER "libOpenCL.so.1"

#define OPH_CL_FUNCTIONS(X)                                                                        \
    X(BuildProgram)                                                                                \
    X(CreateBuffer)                                                                                \
    X(CreateCommandQueue)                                                                          \
    X(CreateContext)                                                                               \
    X(CreateKernel)                                                                                \
    X(CreateProgramWithBinary)                                                                     \
    X(CreateProgramWithSource)                                                                     \
    X(EnqueueCopyBuffer)                                                                           \
    X(EnqueueFillBuffer)                                                                           \
    X(EnqueueMarkerWithWaitList)                                                                   \
    X(EnqueueNDRangeKernel)                                                                        \
    X(EnqueueReadBuffer)                                                                           \
    X(EnqueueWriteBuffer)                                                                          \
    X(Finish)                                                                                      \
    X(GetCommandQueueInfo)                                                                         \
    X(GetDeviceIDs)                                                                                \
    X(GetDeviceInfo)                                                                               \
    X(GetEventInfo)                                                                                \
    X(GetKernelArgInfo)                                                                            \
    X(GetKernelInfo)                                                                               \
    X(GetKernelWorkGroupInfo)                                                                      \
    X(GetPlatformIDs)                                                                              \
    X(GetProgramBuildInfo)                                                                         \
    X(GetProgramInfo)                                                                              \
    X(ReleaseCommandQueue)                                                                         \
    X(ReleaseEvent)                                                                                \
    X(ReleaseKernel)                                                                               \
    X(ReleaseMemObject)                                                                            \
    X(RetainCommandQueue)                                                                          \
    X(SetKernelArg)

#define OPH_CL_MEMBER(name) __typeof__(cl##name) *(name);
/* Filled in once oph_opencl_count has succeeded. */
extern struct oph_cl {
    OPH_CL_FUNCTIONS(OPH_CL_MEMBER)
} oph_cl;
#undef OPH_CL_MEMBER

/* Before the driver loads and before any thread starts. `folder` is where it may write. */
void oph_opencl_configure(const char *folder, int n_threads);

/* These three are for one thread. GPUs come first, and a missing driver is OPH_UNAVAILABLE. */
OPH_MUST_CHECK oph_status oph_opencl_count(int *out_count, oph_error *err);
OPH_MUST_CHECK oph_status oph_opencl_find(int number, cl_device_id *out_device, oph_error *err);
/* `program` has failed to build with `code`. */
OPH_COLD oph_status oph_opencl_build_error(cl_program program, cl_device_id device, cl_int code,
                                           oph_error *err);

/* As oph_cu_error. */
OPH_COLD oph_status oph_cl_error(cl_int code, const char *what, oph_error *err);

static inline oph_status oph_cl_check(cl_int code, const char *what, oph_error *err)
{
    return OPH_LIKELY(code == CL_SUCCESS) ? OPH_OK : oph_cl_error(code, what, err) ?: OPH_OP_FAILED;
}

#define OPH_CL_TRY(call, what) OPH_TRY(oph_cl_check(oph_cl.call, what, err))

/* ---- opencl_queues.c: OpenCL cannot wait for a device, so the queues that ops make are noted. */

/* Gives the first failure. */
cl_int oph_opencl_finish_queues(void);

#endif
