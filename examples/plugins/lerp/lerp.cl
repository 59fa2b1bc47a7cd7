/* The grid is rounded up to whole blocks, so the kernel checks its index. */
__kernel void lerp(__global const float *a, __global const float *b, __global float *y,
                   float share, long size)
{
    long i = get_global_id(0);
    if (i < size)
        y[i] = a[i] + share * (b[i] - a[i]);
}
