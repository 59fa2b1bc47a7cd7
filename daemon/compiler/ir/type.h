/* The types of values in the intermediate form. */
#ifndef OPH_IR_TYPE_H
#define OPH_IR_TYPE_H

#include "protocol/dtype.h"

enum oph_type {
    OPH_T_BOOL,
    OPH_T_I8,
    OPH_T_I16,
    OPH_T_I32,
    OPH_T_I64,
    OPH_T_U8,
    OPH_T_U16,
    OPH_T_U32,
    OPH_T_U64,
    OPH_T_F16,
    OPH_T_F32,
    OPH_T_F64,
    OPH_T_COUNT,
    /* Those in between are opaque: one for each other dtype, which no expression has. */
    OPH_T_LAST = OPH_T_COUNT + 63
};

#define OPH_TYPE_NAMES "bool, int8 to int64, uint8 to uint64, float16, float32 and float64"

static inline bool oph_type_is_float(enum oph_type type)
{
    return type >= OPH_T_F16 && type <= OPH_T_F64;
}

static inline bool oph_type_is_opaque(enum oph_type type)
{
    return type > OPH_T_COUNT;
}

static inline bool oph_type_is_integer(enum oph_type type)
{
    return type != OPH_T_BOOL && type < OPH_T_F16;
}

static inline bool oph_type_is_signed(enum oph_type type)
{
    return type >= OPH_T_I8 && type <= OPH_T_I64;
}

oph_dtype oph_type_dtype(enum oph_type type);
const char *oph_type_name(enum oph_type type);
int oph_type_bytes(enum oph_type type);
/* These two give OPH_T_COUNT where there is none. */
enum oph_type oph_type_of_dtype(oph_dtype dtype);
enum oph_type oph_type_named(const char *name);
/* For any dtype of the table. */
enum oph_type oph_type_or_opaque(oph_dtype dtype);

/* NumPy's result_type. */
enum oph_type oph_type_promote(enum oph_type a, enum oph_type b);
/* Of an integer type or bool. */
__int128 oph_type_least(enum oph_type type);
__int128 oph_type_greatest(enum oph_type type);

#endif
