/* The function that every route calls. */
#include <stdint.h>

void add(const float *a, const float *b, float *c, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        c[i] = a[i] + b[i];
}
