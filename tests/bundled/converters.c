/* Applies each converter of op.h to an array. Compiles as C, as C++ and as CUDA kernels. */
#include <ophost/op.h>

#if defined(__CUDACC__)
#define ENTRY extern "C" __global__
#elif defined(__cplusplus)
#define ENTRY extern "C"
#else
#define ENTRY
#endif

#define LOOP(name, from, to, statement)                                                            \
    ENTRY void name(const from x[], to y[], int count)                                             \
    {                                                                                              \
        for (int i = 0; i < count; i++)                                                            \
            (statement);                                                                           \
    }

#define SMALL(dtype)                                                                               \
    LOOP(widen_##dtype, oph_##dtype, float, y[i] = oph_##dtype##_to_float(x[i]))                   \
    LOOP(narrow_##dtype, float, oph_##dtype, y[i] = oph_##dtype##_from_float(x[i]))

#define PACKED(dtype, wide)                                                                        \
    LOOP(get_##dtype, oph_##dtype##x2, wide, y[i] = oph_##dtype##_get(x, i))                       \
    LOOP(set_##dtype, wide, oph_##dtype##x2, oph_##dtype##_set(y, i, x[i]))

SMALL(float16)
SMALL(bfloat16)
SMALL(float8_e3m4)
SMALL(float8_e4m3)
SMALL(float8_e4m3b11fnuz)
SMALL(float8_e4m3fn)
SMALL(float8_e4m3fnuz)
SMALL(float8_e5m2)
SMALL(float8_e5m2fnuz)
SMALL(float8_e8m0fnu)
PACKED(int4, int)
PACKED(uint4, int)
PACKED(float4_e2m1fn, float)
