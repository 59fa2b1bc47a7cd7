/* The table of dtypes. */
#include "protocol/dtype.h"

/* Append only: built plugins hold the rows' indexes. */
const struct oph_dtype_info oph_dtypes[] = {
    {{OPH_CODE_FLOAT, 32, 1}, "float32", "float", "DT_FLOAT"},
    {{OPH_CODE_FLOAT, 64, 1}, "float64", "double", "DT_DOUBLE"},
    {{OPH_CODE_FLOAT, 16, 1}, "float16", "oph_float16", "DT_FLOAT16"},
    {{OPH_CODE_BFLOAT, 16, 1}, "bfloat16", "oph_bfloat16", "DT_BF16"},
    {{OPH_CODE_INT, 8, 1}, "int8", "int8_t", "DT_INT8"},
    {{OPH_CODE_INT, 16, 1}, "int16", "int16_t", "DT_INT16"},
    {{OPH_CODE_INT, 32, 1}, "int32", "int32_t", "DT_INT32"},
    {{OPH_CODE_INT, 64, 1}, "int64", "int64_t", "DT_INT64"},
    {{OPH_CODE_UINT, 8, 1}, "uint8", "uint8_t", "DT_UINT8"},
    {{OPH_CODE_UINT, 16, 1}, "uint16", "uint16_t", "DT_UINT16"},
    {{OPH_CODE_UINT, 32, 1}, "uint32", "uint32_t", "DT_UINT32"},
    {{OPH_CODE_UINT, 64, 1}, "uint64", "uint64_t", "DT_UINT64"},
    {{OPH_CODE_BOOL, 8, 1}, "bool", "bool", "DT_BOOL"},
    {{OPH_CODE_COMPLEX, 64, 1}, "complex64", "float _Complex", "DT_COMPLEX64"},
    {{OPH_CODE_COMPLEX, 128, 1}, "complex128", "double _Complex", "DT_COMPLEX128"},
    {{OPH_CODE_FLOAT8_E3M4, 8, 1}, "float8_e3m4", "oph_float8_e3m4", "DT_FLOAT8_E3M4"},
    {{OPH_CODE_FLOAT8_E4M3, 8, 1}, "float8_e4m3", "oph_float8_e4m3", "DT_FLOAT8_E4M3"},
    {{OPH_CODE_FLOAT8_E4M3B11FNUZ, 8, 1},
     "float8_e4m3b11fnuz",
     "oph_float8_e4m3b11fnuz",
     "DT_FLOAT8_E4M3B11FNUZ"},
    {{OPH_CODE_FLOAT8_E4M3FN, 8, 1}, "float8_e4m3fn", "oph_float8_e4m3fn", "DT_FLOAT8_E4M3FN"},
    {{OPH_CODE_FLOAT8_E4M3FNUZ, 8, 1},
     "float8_e4m3fnuz",
     "oph_float8_e4m3fnuz",
     "DT_FLOAT8_E4M3FNUZ"},
    {{OPH_CODE_FLOAT8_E5M2, 8, 1}, "float8_e5m2", "oph_float8_e5m2", "DT_FLOAT8_E5M2"},
    {{OPH_CODE_FLOAT8_E5M2FNUZ, 8, 1},
     "float8_e5m2fnuz",
     "oph_float8_e5m2fnuz",
     "DT_FLOAT8_E5M2FNUZ"},
    {{OPH_CODE_FLOAT8_E8M0FNU, 8, 1}, "float8_e8m0fnu", "oph_float8_e8m0fnu", "DT_FLOAT8_E8M0FNU"},
    {{OPH_CODE_INT, 4, 1}, "int4", "oph_int4x2", "DT_INT4"},
    {{OPH_CODE_UINT, 4, 1}, "uint4", "oph_uint4x2", "DT_UINT4"},
    {{OPH_CODE_FLOAT4_E2M1FN, 4, 1}, "float4_e2m1fn", "oph_float4_e2m1fnx2", "DT_FLOAT4_E2M1"},
    {{OPH_CODE_BYTES, 64, 1}, "bytes", "char", "DT_STRING"},
};
const size_t oph_dtype_count = OPH_COUNT(oph_dtypes);

const struct oph_dtype_info *oph_dtype_find(oph_dtype dtype)
{
    for (size_t i = 0; i < oph_dtype_count; i++)
        if (oph_dtype_equal(oph_dtypes[i].dtype, dtype))
            return &oph_dtypes[i];
    return NULL;
}

const char *oph_dtype_name(oph_dtype dtype)
{
    const struct oph_dtype_info *info = oph_dtype_find(dtype);
    return info ? info->name : NULL;
}

bool oph_dtype_parse(const char *name, oph_dtype *out_dtype)
{
    for (size_t i = 0; i < oph_dtype_count; i++) {
        if (oph_streq(oph_dtypes[i].name, name)) {
            *out_dtype = oph_dtypes[i].dtype;
            return true;
        }
    }
    return false;
}

size_t oph_tensor_size_bytes(const oph_tensor *tensor)
{
    size_t size = 0;
    oph_size_bytes(tensor->dtype, tensor->ndim, tensor->shape, &size);
    if (!oph_dtype_is_bytes(tensor->dtype))
        return size;
    int64_t n_chars;
    memcpy(&n_chars, (const char *)tensor->data + tensor->byte_offset + size, sizeof n_chars);
    return size + sizeof n_chars + (size_t)n_chars;
}

bool oph_offsets_are_sound(const void *offsets, int64_t n_strings, uint64_t max_chars)
{
    int64_t last = 0;
    for (int64_t i = 0, offset; i <= n_strings; i++, last = offset) {
        memcpy(&offset, (const char *)offsets + i * sizeof offset, sizeof offset);
        if (offset < last || (i == 0 && offset != 0))
            return false;
    }
    return (uint64_t)last <= max_chars;
}

bool oph_strided_span(const oph_tensor *tensor, size_t *out_below, size_t *out_size_bytes)
{
    int64_t size = (int64_t)oph_dtype_size(tensor->dtype), low = 0, high = size, reach;
    for (int32_t i = 0; i < tensor->ndim; i++) {
        int64_t *end = tensor->strides[i] < 0 ? &low : &high;
        if (__builtin_mul_overflow(tensor->strides[i], (tensor->shape[i] - 1) * size, &reach) ||
            __builtin_add_overflow(*end, reach, end))
            return false;
    }
    *out_below = -(size_t)low;
    *out_size_bytes = (size_t)high + *out_below;
    return *out_size_bytes <= INT64_MAX;
}
