/* Launches the kernels that are embedded in this library. */
#ifndef OPH_BUNDLED_CUDA_MODULE_H
#define OPH_BUNDLED_CUDA_MODULE_H

#include "job.h"

#include <ophost/op.h>

#define OPH_KERNEL_ENUM(name) OPH_KERNEL_##name,
enum oph_cuda_kernel {
    OPH_KERNELS(OPH_KERNEL_ENUM) OPH_N_KERNELS
};
#undef OPH_KERNEL_ENUM

struct oph_grid {
    int64_t blocks, threads_x, threads_y;
};

/* Queues the kernel for y's dtype on the call's stream, with y's device current. Not 0, and the
 * call fails, if it cannot. Any thread. */
int oph_cuda_launch(oph_context *ctx, const oph_tensor *y, enum oph_cuda_kernel kernel,
                    struct oph_grid grid, const struct oph_cuda_job *job);

#endif
