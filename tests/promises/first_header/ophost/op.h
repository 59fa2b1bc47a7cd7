/* The op ABI: all that a plugin needs. Stands alone and compiles as C, C++ and CUDA. */
#ifndef OPHOST_OP_H
#define OPHOST_OP_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only when an older host could not run the plugin. The context grows without it. */
#define OPH_OP_ABI_VERSION 1

/* The numbers are DLPack's. */
enum {
    OPH_DEVICE_CPU = 1,
    OPH_DEVICE_CUDA = 2,
    OPH_DEVICE_OPENCL = 4
};
enum {
    OPH_CODE_INT = 0,
    OPH_CODE_UINT = 1,
    OPH_CODE_FLOAT = 2,
    OPH_CODE_BFLOAT = 4,
    OPH_CODE_COMPLEX = 5,
    OPH_CODE_BOOL = 6,
    OPH_CODE_FLOAT8_E3M4 = 7,
    OPH_CODE_FLOAT8_E4M3 = 8,
    OPH_CODE_FLOAT8_E4M3B11FNUZ = 9,
    OPH_CODE_FLOAT8_E4M3FN = 10,
    OPH_CODE_FLOAT8_E4M3FNUZ = 11,
    OPH_CODE_FLOAT8_E5M2 = 12,
    OPH_CODE_FLOAT8_E5M2FNUZ = 13,
    OPH_CODE_FLOAT8_E8M0FNU = 14,
    OPH_CODE_FLOAT4_E2M1FN = 17,
    OPH_CODE_BYTES = 128 /* our own */
};

typedef struct oph_device {
    int32_t device_type;
    int32_t device_id;
} oph_device;

typedef struct oph_dtype {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} oph_dtype;

/* The compiler's own type where it has one. oph_float16_to_float and its partner take either. */
#if defined(__FLT16_MAX__) && !defined(__CUDACC__) &&                                              \
    (!defined(__cplusplus) || defined(__x86_64__) || defined(__clang__) || __GNUC__ >= 13)
__extension__ typedef _Float16 oph_float16;
#else
typedef struct oph_float16 {
    uint16_t bits;
} oph_float16;
#endif

/* The upper half of a float. A struct, so that arithmetic on the raw bits does not compile. */
typedef struct oph_bfloat16 {
    uint16_t bits;
} oph_bfloat16;

typedef struct oph_float8_e3m4 {
    uint8_t bits;
} oph_float8_e3m4;
typedef struct oph_float8_e4m3 {
    uint8_t bits;
} oph_float8_e4m3;
typedef struct oph_float8_e4m3b11fnuz {
    uint8_t bits;
} oph_float8_e4m3b11fnuz;
typedef struct oph_float8_e4m3fn {
    uint8_t bits;
} oph_float8_e4m3fn;
typedef struct oph_float8_e4m3fnuz {
    uint8_t bits;
} oph_float8_e4m3fnuz;
typedef struct oph_float8_e5m2 {
    uint8_t bits;
} oph_float8_e5m2;
typedef struct oph_float8_e5m2fnuz {
    uint8_t bits;
} oph_float8_e5m2fnuz;
typedef struct oph_float8_e8m0fnu {
    uint8_t bits;
} oph_float8_e8m0fnu;

/* Two elements to a byte, the first in the low four bits. Rows are not padded. */
typedef struct oph_int4x2 {
    uint8_t bits;
} oph_int4x2;
typedef struct oph_uint4x2 {
    uint8_t bits;
} oph_uint4x2;
typedef struct oph_float4_e2m1fnx2 {
    uint8_t bits;
} oph_float4_e2m1fnx2;

/* DLPack's DLTensor. An op gets it with byte_offset 0 and strides (counted in elements) filled in,
 * and dense and row-major unless its manifest says `strided` or `order: F`. data is aligned to the
 * element's size. */
typedef struct oph_tensor {
    void *data;
    oph_device device;
    int32_t ndim;
    oph_dtype dtype;
    int64_t *shape;
    int64_t *strides;
    uint64_t byte_offset;
} oph_tensor;

typedef struct oph_tensor_list {
    oph_tensor *data;
    int64_t count;
} oph_tensor_list;
typedef struct oph_bool_list {
    const bool *data;
    int64_t count;
} oph_bool_list;
typedef struct oph_int_list {
    const int64_t *data;
    int64_t count;
} oph_int_list;
typedef struct oph_float_list {
    const double *data;
    int64_t count;
} oph_float_list;
typedef struct oph_str_list {
    const char *const *data;
    int64_t count;
} oph_str_list;
typedef struct oph_int_list_list {
    const oph_int_list *data;
    int64_t count;
} oph_int_list_list;

typedef struct oph_context oph_context;

/* Handles items [begin, end) of a parallel loop. */
typedef void (*oph_range_function)(void *arg, int64_t begin, int64_t end);

enum {
    OPH_FAULT_OP = 1,
    OPH_FAULT_CALLER = 2
};

/* What the worker offers an op, valid until the op returns. Append only: an entry is present when
 * struct_size covers it. C and C++ ops use the wrappers below. */
struct oph_context {
    uint32_t abi_version;
    uint32_t struct_size;
    int (*fail)(oph_context *ctx, int fault, const char *message);
    void (*log)(oph_context *ctx, const char *message);
    int (*threads)(oph_context *ctx);
    void (*parallel_for)(oph_context *ctx, int64_t count, int64_t grain, oph_range_function body,
                         void *arg);
    void *(*scratch)(oph_context *ctx, size_t size_bytes);
    const void *(*data)(oph_context *ctx, const char *name, size_t *out_size_bytes);
    int (*set_dim)(oph_context *ctx, const char *name, int64_t extent);
    void *(*state)(oph_context *ctx);
    void *(*declared_scratch)(oph_context *ctx, size_t *out_size_bytes);
    int64_t (*capacity)(oph_context *ctx, const oph_tensor *output);
    void *(*stream)(oph_context *ctx);
};

#ifdef OPH_PLUGIN
/* Lets a worker refuse a plugin made for another ABI. The builder defines OPH_PLUGIN. */
__attribute__((weak, visibility("default"))) extern const uint32_t oph_op_abi_version;
__attribute__((used)) const uint32_t oph_op_abi_version = OPH_OP_ABI_VERSION;
#endif

/* The number of elements. */
static inline int64_t oph_size(const oph_tensor *tensor)
{
    uint64_t size = 1;
    for (int32_t i = 0; i < tensor->ndim; i++)
        size *= (uint64_t)tensor->shape[i];
    return (int64_t)size;
}

#define OPH_FORMAT_INTO(text, format)                                                              \
    char text[1024];                                                                               \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    vsnprintf(text, sizeof(text), format, args);                                                   \
    va_end(args)

/* Fails the call as the op's own fault: `return oph_fail(ctx, ...)`. Any thread. */
__attribute__((format(printf, 2, 3))) static inline int oph_fail(oph_context *ctx,
                                                                 const char *format, ...)
{
    OPH_FORMAT_INTO(text, format);
    return ctx->fail(ctx, OPH_FAULT_OP, text);
}

/* Refuses the caller's arguments: `return oph_invalid(ctx, ...)`. Any thread. */
__attribute__((format(printf, 2, 3))) static inline int oph_invalid(oph_context *ctx,
                                                                    const char *format, ...)
{
    OPH_FORMAT_INTO(text, format);
    return ctx->fail(ctx, OPH_FAULT_CALLER, text);
}

/* Writes one line to the daemon's log. Any thread. */
__attribute__((format(printf, 2, 3))) static inline void oph_log(oph_context *ctx,
                                                                 const char *format, ...)
{
    OPH_FORMAT_INTO(text, format);
    ctx->log(ctx, text);
}

#undef OPH_FORMAT_INTO

/* The most threads that a parallel loop uses. */
static inline int oph_threads(oph_context *ctx)
{
    return ctx->threads(ctx);
}

/* Covers [0, count) with calls of body on the worker's threads, and returns when all are done.
 * Every range but the last has at least grain items, so a small loop stays on this thread. */
static inline void oph_parallel_for(oph_context *ctx, int64_t count, int64_t grain,
                                    oph_range_function body, void *arg)
{
    ctx->parallel_for(ctx, count, grain, body, arg);
}

/* Uncleared memory, aligned to 64 bytes, that lasts until the op returns; NULL when there is none.
 * Any thread. */
static inline void *oph_scratch(oph_context *ctx, size_t size_bytes)
{
    return ctx->scratch(ctx, size_bytes);
}

/* A read-only mapping of a file listed under `data`, which lasts as long as the worker; NULL when
 * the manifest lists no such file. Any thread. */
static inline const void *oph_data(oph_context *ctx, const char *name, size_t *out_size_bytes)
{
    return ctx->data(ctx, name, out_size_bytes);
}

/* What `create` returned for this call's attributes, or NULL when the op has no such hook. */
static inline void *oph_state(oph_context *ctx)
{
    return ctx->state(ctx);
}

/* The uncleared memory that the manifest's `scratch` asks for, aligned to 64 bytes. */
static inline void *oph_scratch_declared(oph_context *ctx, size_t *out_size_bytes)
{
    return ctx->declared_scratch(ctx, out_size_bytes);
}

/* The device's stream, which is NULL on the CPU. */
static inline void *oph_stream(oph_context *ctx)
{
    return ctx->stream(ctx);
}

/* Sets a bounded dimension. The outputs that use it get their final shapes and strides at once,
 * and their data is read as dense in those. Not 0, and the call fails, past the bound. */
static inline int oph_set_dim(oph_context *ctx, const char *name, int64_t extent)
{
    return ctx->set_dim(ctx, name, extent);
}

/* For an `infer` hook, which may also write to ndim and shape itself. Not 0 past rank 32. */
static inline int oph_set_shape(oph_context *ctx, oph_tensor *output, int32_t ndim,
                                const int64_t *shape)
{
    if (ndim < 0 || ndim > 32)
        return oph_fail(ctx, "infer gave the rank %d, expected 0 to 32", (int)ndim);
    if (ndim)
        memmove(output->shape, shape, (size_t)ndim * sizeof *shape);
    output->ndim = ndim;
    return 0;
}

/* A `bytes` tensor of n strings holds n + 1 offsets of 64 bits, the first being 0, and right after
 * them the characters. String i lies between offsets i and i + 1, and ends in no NUL. */
static inline char *oph_bytes_chars(const oph_tensor *tensor)
{
    return (char *)tensor->data + tensor->byte_offset + (size_t)(oph_size(tensor) + 1) * 8;
}

static inline const char *oph_bytes_get(const oph_tensor *tensor, int64_t index,
                                        size_t *out_size_bytes)
{
    const int64_t *offsets = (const int64_t *)((char *)tensor->data + tensor->byte_offset);
    *out_size_bytes = (size_t)(offsets[index + 1] - offsets[index]);
    return oph_bytes_chars(tensor) + offsets[index];
}

/* Writes an output's strings, in order. Not 0, and the call fails, past the output's `capacity`. */
static inline int oph_bytes_put(oph_context *ctx, oph_tensor *output, int64_t index,
                                const void *bytes, size_t size_bytes)
{
    int64_t *offsets = (int64_t *)output->data, room = ctx->capacity(ctx, output);
    if (index < 0 || index >= oph_size(output) || offsets[index] < 0)
        return oph_fail(ctx, "string %lld was put out of order", (long long)index);
    if (offsets[index] > room || size_bytes > (size_t)(room - offsets[index]))
        return oph_fail(ctx, "the strings of an output are past its \"capacity\" of %lld bytes",
                        (long long)room);
    if (size_bytes)
        memcpy(oph_bytes_chars(output) + offsets[index], bytes, size_bytes);
    offsets[index + 1] = offsets[index] + (int64_t)size_bytes;
    return 0;
}

/* Small floats. For float16, bfloat16 and each 8-bit float there are
 *     float oph_DTYPE_to_float(oph_DTYPE value)    oph_DTYPE oph_DTYPE_from_float(float value)
 * which round to nearest even, as ml_dtypes does. What is too large becomes infinity, or NaN in a
 * dtype that has no infinity. No compiler flag or rounding mode changes a result. */
#ifdef __CUDACC__
#define OPH_CONVERTER static inline __host__ __device__
#else
#define OPH_CONVERTER static inline
#endif

OPH_CONVERTER uint32_t oph_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

OPH_CONVERTER float oph_float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A float's magnitude in a format with this mantissa and bias, and an exponent without end. */
OPH_CONVERTER uint32_t oph_small_round(float value, uint32_t mantissa, uint32_t bias)
{
    uint32_t bits = oph_float_bits(value) & 0x7fffffff, least_normal = (128U - bias) << 23;
    uint32_t shift = 23U - mantissa;
    if (bits < least_normal && bias < 127) {
        shift += (least_normal >> 23) - (bits >> 23);
        shift = shift < 25 ? shift : 25;
        bits = (bits & 0x7fffff) | 0x800000;
    } else {
        bits -= least_normal - 0x800000;
    }
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

/* The value of such a magnitude, with a sign. */
OPH_CONVERTER float oph_small_value(uint32_t magnitude, bool negative, uint32_t mantissa,
                                    uint32_t bias)
{
    uint32_t bits = (magnitude << (23 - mantissa)) + ((127U - bias) << 23);
    if (bias < 127 && magnitude >> mantissa == 0)
        bits = oph_float_bits((float)magnitude * oph_float_of_bits((128U - bias - mantissa) << 23));
    return oph_float_of_bits(bits | (uint32_t)negative << 31);
}

/* `beyond` is the least magnitude that is not finite. Where `nan` is more, it is infinity. Where it
 * is the sign bit, NaN has the place of -0. */
#define OPH_SMALL_FLOAT(dtype, word, mantissa, bias, beyond, nan)                                  \
    OPH_CONVERTER float oph_##dtype##_to_float(oph_##dtype value)                                  \
    {                                                                                              \
        word bits;                                                                                 \
        memcpy(&bits, &value, sizeof bits);                                                        \
        uint32_t sign = 1U << (8 * sizeof bits - 1), magnitude = bits & (sign - 1);                \
        if (magnitude < (beyond) && bits != (nan))                                                 \
            return oph_small_value(magnitude, bits >= sign, mantissa, bias);                       \
        uint32_t special = magnitude == (beyond) && (nan) > (beyond) ? 0x7f800000 : 0x7fc00000;    \
        return oph_float_of_bits(special | (uint32_t)(bits >= sign) << 31);                        \
    }                                                                                              \
    OPH_CONVERTER oph_##dtype oph_##dtype##_from_float(float value)                                \
    {                                                                                              \
        uint32_t sign = 1U << (8 * sizeof(word) - 1), wide = oph_float_bits(value);                \
        uint32_t magnitude = oph_small_round(value, mantissa, bias);                               \
        magnitude = magnitude < (beyond) ? magnitude : (beyond);                                   \
        magnitude = wide << 1 > 0xff000000 ? (nan) : magnitude;                                    \
        word bits =                                                                                \
            (word)(wide >> 31 && (magnitude || (nan) != sign) ? magnitude | sign : magnitude);     \
        oph_##dtype result;                                                                        \
        memcpy(&result, &bits, sizeof bits);                                                       \
        return result;                                                                             \
    }

OPH_SMALL_FLOAT(float16, uint16_t, 10, 15, 0x7c00, 0x7e00)
OPH_SMALL_FLOAT(bfloat16, uint16_t, 7, 127, 0x7f80, 0x7fc0)
OPH_SMALL_FLOAT(float8_e3m4, uint8_t, 4, 3, 0x70, 0x78)
OPH_SMALL_FLOAT(float8_e4m3, uint8_t, 3, 7, 0x78, 0x7c)
OPH_SMALL_FLOAT(float8_e4m3b11fnuz, uint8_t, 3, 11, 0x80, 0x80)
OPH_SMALL_FLOAT(float8_e4m3fn, uint8_t, 3, 7, 0x7f, 0x7f)
OPH_SMALL_FLOAT(float8_e4m3fnuz, uint8_t, 3, 8, 0x80, 0x80)
OPH_SMALL_FLOAT(float8_e5m2, uint8_t, 2, 15, 0x7c, 0x7e)
OPH_SMALL_FLOAT(float8_e5m2fnuz, uint8_t, 2, 16, 0x80, 0x80)
#undef OPH_SMALL_FLOAT

/* Only an exponent: 2^-127 to 2^127, and NaN, which zero and negative values also become. A tie
 * rounds up. */
OPH_CONVERTER float oph_float8_e8m0fnu_to_float(oph_float8_e8m0fnu value)
{
    return oph_float_of_bits((uint32_t)value.bits << 23 | (value.bits % 255 ? 0 : 0x400000));
}

OPH_CONVERTER oph_float8_e8m0fnu oph_float8_e8m0fnu_from_float(float value)
{
    uint32_t bits = oph_float_bits(value), exponent = bits < 0x600000 ? 0 : (bits + 0x400000) >> 23;
    oph_float8_e8m0fnu result = {(uint8_t)(bits && bits < 0x7f800000 ? exponent : 255)};
    return result;
}

/* Element `index` of packed 4-bit data. A write also rewrites its neighbour in the byte, so threads
 * must share out whole bytes. Integers wrap. */
OPH_CONVERTER int oph_uint4_get(const oph_uint4x2 *data, int64_t index)
{
    return ((const uint8_t *)data)[index >> 1] >> (index & 1) * 4 & 15;
}

OPH_CONVERTER void oph_uint4_set(oph_uint4x2 *data, int64_t index, int value)
{
    uint8_t *byte = (uint8_t *)data + (index >> 1), low = (uint8_t)(value & 15);
    *byte = (uint8_t)(index & 1 ? (*byte & 0x0f) | low << 4 : (*byte & 0xf0) | low);
}

OPH_CONVERTER int oph_int4_get(const oph_int4x2 *data, int64_t index)
{
    return (oph_uint4_get((const oph_uint4x2 *)data, index) ^ 8) - 8;
}

OPH_CONVERTER void oph_int4_set(oph_int4x2 *data, int64_t index, int value)
{
    oph_uint4_set((oph_uint4x2 *)data, index, value);
}

OPH_CONVERTER float oph_float4_e2m1fn_get(const oph_float4_e2m1fnx2 *data, int64_t index)
{
    uint32_t bits = (uint32_t)oph_uint4_get((const oph_uint4x2 *)data, index);
    return oph_small_value(bits & 7, bits > 7, 1, 1);
}

/* What is too large becomes 6 or -6, and NaN becomes a zero of the other sign, as in ml_dtypes. */
OPH_CONVERTER void oph_float4_e2m1fn_set(oph_float4_e2m1fnx2 *data, int64_t index, float value)
{
    uint32_t wide = oph_float_bits(value), magnitude = oph_small_round(value, 1, 1);
    uint32_t bits = wide << 1 > 0xff000000 ? 8 : magnitude < 7 ? magnitude : 7;
    oph_uint4_set((oph_uint4x2 *)data, index, (int)(bits ^ wide >> 31 << 3));
}

#undef OPH_CONVERTER

#ifdef __cplusplus
}
#endif

#endif
