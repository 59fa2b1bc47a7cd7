/* The grid is rounded up to whole blocks, so the kernel checks its index. */
__global__ void lerp(const float *a, const float *b, float *y, float share, long size)
{
    long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size)
        y[i] = a[i] + share * (b[i] - a[i]);
}
