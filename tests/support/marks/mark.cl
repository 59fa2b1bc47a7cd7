__kernel void mark_cl(__global const int *x, __global int *y, long count)
{
    if (get_global_id(0) < count)
        y[get_global_id(0)] = x[get_global_id(0)] + 40;
}
