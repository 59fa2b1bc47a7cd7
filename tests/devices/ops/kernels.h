/* The kernels, in what CUDA and OpenCL have in common. */

#ifdef OPH_OP_AFFINE
KERNEL void affine(GLOBAL const DTYPE_X *x, GLOBAL const DTYPE_X *bias, GLOBAL DTYPE_Y *y,
                   short factor, long count)
{
    long i = ITEM(x, 0);
    if (i < count)
        y[i] = (DTYPE_Y)(x[i] * factor + (bias ? bias[i] : 0));
}
#endif

#ifdef OPH_OP_TRANSPOSE
KERNEL void transpose(GLOBAL const int *x, GLOBAL int *y, int batches, int rows, int columns)
{
    long column = ITEM(x, 0), row = ITEM(y, 1), batch = ITEM(z, 2);
    if (batch < batches && row < rows && column < columns)
        y[(batch * columns + column) * rows + row] = x[(batch * rows + row) * columns + column];
}
#endif

#ifdef OPH_OP_ROW_SUMS
KERNEL void row_sums(GLOBAL const int *x, GLOBAL int *y, int columns SHARED_PARAMETER)
{
    long row = ITEM(x, 0) / TEAM, member = ITEM(x, 0) % TEAM;
    shared[member] = 0;
    for (long i = member; i < columns; i += TEAM)
        shared[member] += x[row * columns + i];
    MEET();
    if (member == 0) {
        y[row] = 0;
        for (long i = 0; i < TEAM; i++)
            y[row] += shared[i];
    }
}
#endif

#ifdef OPH_OP_TALLY
KERNEL void tally(GLOBAL const int *x, GLOBAL int *total, GLOBAL int *counts, int count)
{
    long i = ITEM(x, 0);
    if (i < count) {
        total[i] += x[i];
        ADD(&counts[x[i] & 3], 1);
    }
}
#endif

#ifdef OPH_OP_MIRROR
KERNEL void mirror_sum(GLOBAL const int *a, GLOBAL const int *b, GLOBAL int *y, int count)
{
    long i = ITEM(x, 0);
    y[i] = a[count - 1 - i] + b[count - 1 - i];
}
#endif

#if defined OPH_OP_LATE || defined OPH_OP_ASIDE
KERNEL void step_last(GLOBAL const int *x, GLOBAL int *y, int count, long rounds)
{
    unsigned value = (unsigned)x[count - 1];
    for (long i = 0; i < rounds; i++)
        value = (value ^ value >> 7) * 69069 + 1;
    y[0] = (int)value;
}
#endif

#ifdef OPH_OP_COVER
KERNEL void mark_cells(GLOBAL const int *from, GLOBAL int *to, long rows, long columns)
{
    long column = ITEM(x, 0), row = ITEM(y, 1);
    if (row < rows && column < columns)
        to[row * columns + column] = from[row * columns + column] + 1;
}

KERNEL void run_wild(GLOBAL const int *from, GLOBAL int *to, long rows, long columns)
{
    to[rows << 56] = 1;
}
#endif

#ifdef OPH_OP_RECKLESS
KERNEL void reckless(GLOBAL volatile int *x, GLOBAL int *y)
{
    while (x[1])
        continue;
    y[(long)x[0] << 30] = 1;
}
#endif
