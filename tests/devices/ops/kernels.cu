#include <ophost/op.h>

#define KERNEL extern "C" __global__
#define GLOBAL
#define ITEM(name, number) ((long)blockIdx.name * blockDim.name + threadIdx.name)
#define TEAM (long)blockDim.x
#define SHARED_PARAMETER
#define MEET __syncthreads
#define ADD atomicAdd

extern __shared__ int shared[];

#include "kernels.h"
