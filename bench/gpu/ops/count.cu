/* A kernel that is as good as empty. main.c has the same as PTX. */
#include <stdint.h>

extern "C" __global__ void count(const int64_t *x, int64_t *y)
{
    *y += *x;
}
