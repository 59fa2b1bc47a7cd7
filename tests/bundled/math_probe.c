/* Applies vector_math.h to an array. Compiled with each path's flags, under the name PROBE. */
#include "math_probe.h"

#include <ophost/kernel/vector_math.h>

void PROBE(enum function function, const float *x, float *y, int64_t count)
{
    for (int64_t at = 0; at < count; at += OPH_LANES) {
        int lanes = count - at < OPH_LANES ? (int)(count - at) : OPH_LANES;
        oph_vec value = oph_vec_load(x + at, lanes);
        if (function == EXP)
            value = oph_vec_exp(value);
        else
            value = function == ERF ? oph_vec_erf(value) : oph_vec_gelu(value);
        oph_vec_store(y + at, lanes, value);
    }
}
