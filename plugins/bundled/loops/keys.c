/* Turns elements of any dtype into keys. */
#include "keys.h"

#include "halves.h"

/* The same for a line's every element. */
struct ranking {
    oph_keys infinity, nan, flip;
};

/* `bits` holds a float of any format, with its sign at the top. */
OPH_INLINE oph_keys float_keys(oph_keys bits, const struct ranking *ranking)
{
    oph_keys size = bits & INT32_MAX;
    oph_keys keys = oph_keys_pick(oph_keys_splat(0), bits, -size, size);
    return oph_keys_pick(size, ranking->infinity, ranking->nan, keys) ^ ranking->flip;
}

OPH_INLINE int64_t double_key(double value)
{
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t size = bits & INT64_MAX, sign = bits >> 63; /* A branch on the sign would mispredict. */
    return size > 0x7ffL << 52 ? INT64_MAX : (size ^ sign) - sign;
}

int64_t OPH_OWN(exact_key)(const struct oph_line *line, int64_t index)
{
    const void *at = oph_at(line->element, line->data, index * line->stride);
    int64_t key =
        line->element == OPH_LONG ? *(const int64_t *)at : double_key(*(const double *)at);
    return line->reversed ? ~key : key;
}

/* By halves, since few CPUs convert a vector of int64. */
OPH_INLINE double to_double(int64_t value)
{
    return (int32_t)(value >> 32) * 0x1p32 + (((int32_t)value ^ INT32_MIN) + 0x1p31);
}

/* An integer goes through a double, since its own upper half is too often zero. */
OPH_INLINE void coarse_keys(bool integers, const void *data, int64_t stride, int64_t size,
                            int32_t flip, int32_t *keys)
{
#pragma omp simd
    for (int64_t i = 0; i < size; i++) {
        double value = integers ? to_double(((const int64_t *)data)[i * stride])
                                : ((const double *)data)[i * stride];
        keys[i] = (int32_t)(double_key(value) >> 32) ^ flip;
    }
}

/* Brings elements of 2 or 4 bytes together, each at the top of a word. */
static void gather(const struct oph_line *line, const void *data, int64_t size, int32_t *words)
{
    const int64_t stride = line->stride;
    if (oph_element_bytes(line->element) == 2) {
        for (int64_t i = 0; i < size; i++)
            words[i] = ((const int16_t *)data)[i * stride] * 0x10000;
        return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; i++)
        memcpy(&words[i], (const float *)data + i * stride, sizeof *words);
}

void OPH_OWN(make_keys)(const struct oph_line *line, int64_t begin, int64_t size, int32_t *keys)
{
    const enum oph_element element = line->element;
    const void *data = oph_at(element, line->data, begin * line->stride);
    const int32_t flip = line->reversed ? -1 : 0;
    if (oph_line_is_coarse(line)) {
        if (line->stride != 1)
            coarse_keys(element == OPH_LONG, data, line->stride, size, flip, keys);
        else if (element == OPH_LONG)
            coarse_keys(true, data, 1, size, flip, keys);
        else
            coarse_keys(false, data, 1, size, flip, keys);
        return;
    }

    const struct ranking ranking = {oph_keys_splat(element == OPH_HALF ? 0x7c000000 : 0x7f800000),
                                    oph_keys_splat(line->nan_is_lowest ? INT32_MIN : INT32_MAX),
                                    oph_keys_splat(flip)};
    if (line->stride != 1) {
        gather(line, data, size, keys);
        data = keys;
    } else if (oph_element_bytes(element) == 2) {
        EACH_VECTOR(0, size, {
            oph_vec_halves halves = oph_halves_load((const uint16_t *)data + at, count);
            *(oph_keys *)(keys + at) = float_keys((oph_keys)oph_halves_raise(halves), &ranking);
        });
        return;
    }
    EACH_VECTOR(0, size, {
        oph_keys bits = (oph_keys)oph_vec_load((const float *)data + at, count);
        if (element == OPH_INT)
            *(oph_keys *)(keys + at) = bits ^ flip;
        else
            *(oph_keys *)(keys + at) = float_keys(bits, &ranking);
    });
}
