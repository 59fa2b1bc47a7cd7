/* The arguments are the `args` of ophost.yaml. The grid is rounded up to whole blocks, so the kernel
 * checks its index. */
__kernel void run_my_op_kernel(__global const DTYPE_X *x, __global DTYPE_Y *y, float factor,
                               long size)
{
    long i = get_global_id(0);
    if (i < size)
        y[i] = x[i] * factor;
}
