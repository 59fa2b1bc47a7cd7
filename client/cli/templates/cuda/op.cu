/* The arguments are the `args` of ophost.yaml. The grid is rounded up to whole blocks, so the
 * kernel checks its index. */
__global__ void run_my_op_kernel(const DTYPE_X *x, DTYPE_Y *y, float factor, long size)
{
    long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size)
        y[i] = x[i] * factor;
}
