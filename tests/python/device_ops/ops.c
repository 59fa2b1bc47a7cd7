/* The host functions of the ops that the Python tests call on devices. */
#include <stdint.h>
#include <stdlib.h>

void axpy(const float *x, const float *y, float *z, float a, int64_t n)
{
    for (int64_t i = 0; i < n; i++)
        z[i] = a * x[i] + y[i];
}

void nothing(int unused)
{
    (void)unused;
}

void crash(int unused)
{
    (void)unused;
    abort();
}
