/* Arrays of float32 to and from the 16-bit floats. */
#include "halves.h"

#include "loops.h"

void OPH_OWN(widen)(enum oph_element element, const void *from, void *to, int64_t size)
{
    if (element == OPH_HALF)
        MAP_VECTORS((float *)to, 0, size, oph_vec_widen(OPH_HALF, from, at, count));
    else
        MAP_VECTORS((float *)to, 0, size, oph_vec_widen(OPH_BRAIN, from, at, count));
}

void OPH_OWN(narrow)(enum oph_element element, const void *from, void *to, int64_t size)
{
    EACH_VECTOR(0, size, {
        oph_vec value = oph_vec_load((const float *)from + at, count);
        oph_vec_halves halves =
            element == OPH_HALF ? oph_vec_to_float16(value) : oph_vec_to_bfloat16(value);
        memcpy((uint16_t *)to + at, &halves, (size_t)count * sizeof(uint16_t));
    });
}
