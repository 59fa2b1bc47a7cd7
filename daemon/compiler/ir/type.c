/* Types' ranges, and how they promote. */
#include "type.h"

oph_dtype oph_type_dtype(enum oph_type type)
{
    const oph_dtype dtypes[] = {OPH_BOOL,   OPH_INT8,    OPH_INT16,   OPH_INT32,
                                OPH_INT64,  OPH_UINT8,   OPH_UINT16,  OPH_UINT32,
                                OPH_UINT64, OPH_FLOAT16, OPH_FLOAT32, OPH_FLOAT64};
    return oph_type_is_opaque(type) ? oph_dtype_numbered(type - OPH_T_COUNT) : dtypes[type];
}

const char *oph_type_name(enum oph_type type)
{
    return oph_dtype_name(oph_type_dtype(type));
}

int oph_type_bytes(enum oph_type type)
{
    return (int)oph_dtype_size(oph_type_dtype(type));
}

enum oph_type oph_type_of_dtype(oph_dtype dtype)
{
    enum oph_type type = 0;
    while (type < OPH_T_COUNT && !oph_dtype_equal(oph_type_dtype(type), dtype))
        type++;
    return type;
}

enum oph_type oph_type_or_opaque(oph_dtype dtype)
{
    enum oph_type type = oph_type_of_dtype(dtype);
    return type == OPH_T_COUNT ? (enum oph_type)(type + oph_dtype_number(dtype)) : type;
}

enum oph_type oph_type_named(const char *name)
{
    oph_dtype dtype;
    return oph_dtype_parse(name, &dtype) ? oph_type_of_dtype(dtype) : OPH_T_COUNT;
}

/* The least type from `first` on that has these bytes, or else float64. */
static enum oph_type holding(enum oph_type first, enum oph_type last, int size_bytes)
{
    while (first <= last && oph_type_bytes(first) < size_bytes)
        first++;
    return first <= last ? first : OPH_T_F64;
}

enum oph_type oph_type_promote(enum oph_type a, enum oph_type b)
{
    enum oph_type low = OPH_MIN(a, b), high = OPH_MAX(a, b);
    if (low == OPH_T_BOOL || oph_type_dtype(low).code == oph_type_dtype(high).code)
        return high;
    return oph_type_is_float(high) ? holding(high, OPH_T_F64, 2 * oph_type_bytes(low))
                                   : holding(low, OPH_T_I64, 2 * oph_type_bytes(high));
}

__int128 oph_type_least(enum oph_type type)
{
    return oph_type_is_signed(type) ? -oph_type_greatest(type) - 1 : 0;
}

__int128 oph_type_greatest(enum oph_type type)
{
    int bits = type == OPH_T_BOOL ? 1 : 8 * oph_type_bytes(type) - oph_type_is_signed(type);
    return ((__int128)1 << bits) - 1;
}
