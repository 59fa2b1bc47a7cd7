/* The CUDA kernels of the ops that the Python tests call on devices. */
#include <stdint.h>

__global__ void axpy(const float *x, const float *y, float *z, float a, int64_t n)
{
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        z[i] = a * x[i] + y[i];
}

__global__ void bump(float *x, int64_t n)
{
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        x[i] += 1;
}
