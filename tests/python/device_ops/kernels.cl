/* The OpenCL kernels of the ops that the Python tests call on devices. */

kernel void axpy(global const float *x, global const float *y, global float *z, float a, long n)
{
    long i = get_global_id(0);
    if (i < n)
        z[i] = a * x[i] + y[i];
}

kernel void bump(global float *x, long n)
{
    long i = get_global_id(0);
    if (i < n)
        x[i] += 1;
}
