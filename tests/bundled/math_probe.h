/* The inlined vector functions, as each path compiles them. */
#ifndef MATH_PROBE_H
#define MATH_PROBE_H

#include <stdint.h>

enum function {
    EXP,
    ERF,
    GELU
};

typedef void probe_function(enum function function, const float *x, float *y, int64_t count);
probe_function probe_portable, probe_sixteen_lanes, probe_avx2, probe_avx512;

#endif
