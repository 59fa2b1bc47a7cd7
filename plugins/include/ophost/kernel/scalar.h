/* Python's and NumPy's arithmetic for generated code, alike in C, OpenCL C and CUDA. Every function
 * has a result for every argument. The headers in this folder may change with each release. */
#ifndef OPH_KERNEL_SCALAR_H
#define OPH_KERNEL_SCALAR_H

#if defined(__OPENCL_VERSION__)
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define OPH_HAS_F64
#endif
#define OPH_FUNCTION static inline
#define OPH_LIBM_f32(name) name
#define OPH_LIBM_f64(name) name
#define OPH_INFINITY INFINITY
#define OPH_NAN NAN
#elif defined(__CUDACC__)
#define OPH_HAS_F64
#define OPH_FUNCTION static inline __device__
#define OPH_LIBM_f32(name) name##f
#define OPH_LIBM_f64(name) name
#define OPH_INFINITY __int_as_float(0x7f800000)
#define OPH_NAN __int_as_float(0x7fc00000)
#else
#include <ophost/op.h>
#define OPH_HAS_F64
#define OPH_FUNCTION static inline
#define OPH_LIBM_f32(name) __builtin_##name##f
#define OPH_LIBM_f64(name) __builtin_##name
#define OPH_INFINITY __builtin_inff()
#define OPH_NAN __builtin_nanf("")
#endif

#if defined(__OPENCL_VERSION__) || defined(__CUDACC__)
#define OPH_UNROLL _Pragma("unroll")
#else
#define OPH_UNROLL _Pragma("GCC unroll 8")
#endif
#define OPH_RARELY(condition) __builtin_expect(!!(condition), 0)
#define OPH_USUALLY(condition) __builtin_expect(!!(condition), 1)
#define OPH_NO_LIMIT 0x7fffffffffffffffL

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef float f32;
#ifdef OPH_HAS_F64
typedef double f64;
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-signed-char-misuse): T is a type */
#define OPH_ORDERED(T)                                                                             \
    OPH_FUNCTION T oph_min_##T(T a, T b)                                                           \
    {                                                                                              \
        return b < a ? b : a;                                                                      \
    }                                                                                              \
    OPH_FUNCTION T oph_max_##T(T a, T b)                                                           \
    {                                                                                              \
        return b > a ? b : a;                                                                      \
    }

/* U is unsigned and no narrower than int, so that it wraps. Dividing by -1 could trap. */
#define OPH_INTEGER(T, U, is_signed)                                                               \
    OPH_ORDERED(T)                                                                                 \
    OPH_FUNCTION T oph_abs_##T(T a)                                                                \
    {                                                                                              \
        return a > 0 ? a : (T)(0 - (U)a);                                                          \
    }                                                                                              \
    OPH_FUNCTION T oph_mod_##T(T a, T b)                                                           \
    {                                                                                              \
        T rest = b == 0 || (is_signed && b == (T)-1) ? 0 : (T)(a % b);                             \
        return rest != 0 && (rest > 0) != (b > 0) ? (T)(rest + b) : rest;                          \
    }                                                                                              \
    OPH_FUNCTION T oph_floor_div_##T(T a, T b)                                                     \
    {                                                                                              \
        if (b == 0 || (is_signed && b == (T)-1))                                                   \
            return (T)((U)a * (U)b);                                                               \
        return (T)(a / b - (a % b != 0 && (a > 0) != (b > 0)));                                    \
    }                                                                                              \
    OPH_FUNCTION T oph_ceil_div_##T(T a, T b)                                                      \
    {                                                                                              \
        return (T)(oph_floor_div_##T(a, b) + (oph_mod_##T(a, b) != 0));                            \
    }                                                                                              \
    OPH_FUNCTION T oph_pow_##T(T a, T b)                                                           \
    {                                                                                              \
        U result = 1, square = (U)a;                                                               \
        for (U left = (U)b; left; left >>= 1, square *= square)                                    \
            result *= left & 1 ? square : 1;                                                       \
        return (T)result;                                                                          \
    }

OPH_INTEGER(i8, u32, 1)
OPH_INTEGER(i16, u32, 1)
OPH_INTEGER(i32, u32, 1)
OPH_INTEGER(i64, u64, 1)
OPH_INTEGER(u8, u32, 0)
OPH_INTEGER(u16, u32, 0)
OPH_INTEGER(u32, u32, 0)
OPH_INTEGER(u64, u64, 0)

/* As a float, `most` may round up to a power of two, which is then too large itself. */
#define OPH_SATURATE(F, T, least, most)                                                            \
    OPH_FUNCTION T oph_##T##_of_##F(F x)                                                           \
    {                                                                                              \
        return x >= (F)(most) ? (T)(most) : x > (F)(least) ? (T)x : x < 0 ? (T)(least) : (T)0;     \
    }

#define OPH_LIBM(F, name, own)                                                                     \
    OPH_FUNCTION F oph_##name##_##F(F x)                                                           \
    {                                                                                              \
        return OPH_LIBM_##F(own)(x);                                                               \
    }

/* clang-format off */
#define OPH_SATURATIONS(F)                                                                         \
    OPH_SATURATE(F, i8, -0x80, 0x7f)                                                               \
    OPH_SATURATE(F, i16, -0x8000, 0x7fff)                                                          \
    OPH_SATURATE(F, i32, -0x7fffffff - 1, 0x7fffffff)                                              \
    OPH_SATURATE(F, i64, -OPH_NO_LIMIT - 1, OPH_NO_LIMIT)                                          \
    OPH_SATURATE(F, u8, 0, 0xff)                                                                   \
    OPH_SATURATE(F, u16, 0, 0xffff)                                                                \
    OPH_SATURATE(F, u32, 0, ~0U)                                                                   \
    OPH_SATURATE(F, u64, 0, ~0UL)
#define OPH_FROM_LIBM(F)                                                                           \
    OPH_LIBM(F, abs, fabs) OPH_LIBM(F, round, rint) OPH_LIBM(F, floor, floor)                      \
    OPH_LIBM(F, ceil, ceil) OPH_LIBM(F, trunc, trunc) OPH_LIBM(F, sqrt, sqrt)                      \
    OPH_LIBM(F, exp, exp) OPH_LIBM(F, expm1, expm1) OPH_LIBM(F, log, log)                          \
    OPH_LIBM(F, tanh, tanh) OPH_LIBM(F, erf, erf) OPH_LIBM(F, sin, sin)                            \
    OPH_LIBM(F, cos, cos) OPH_LIBM(F, tan, tan) OPH_LIBM(F, atan, atan)
/* clang-format on */

#define OPH_FLOAT(F)                                                                               \
    OPH_ORDERED(F)                                                                                 \
    OPH_FROM_LIBM(F)                                                                               \
    OPH_FUNCTION F oph_pow_##F(F a, F b)                                                           \
    {                                                                                              \
        return OPH_LIBM_##F(pow)(a, b);                                                            \
    }                                                                                              \
    OPH_FUNCTION F oph_atan2_##F(F y, F x)                                                         \
    {                                                                                              \
        return OPH_LIBM_##F(atan2)(y, x);                                                          \
    }                                                                                              \
    OPH_FUNCTION F oph_sigmoid_##F(F x)                                                            \
    {                                                                                              \
        F small = oph_exp_##F(-oph_abs_##F(x));                                                    \
        return (x < 0 ? small : 1) / (1 + small);                                                  \
    }                                                                                              \
    OPH_FUNCTION F oph_mod_##F(F a, F b)                                                           \
    {                                                                                              \
        F rest = OPH_LIBM_##F(fmod)(a, b);                                                         \
        return rest == 0               ? OPH_LIBM_##F(copysign)((F)0, b)                           \
               : (rest < 0) != (b < 0) ? rest + b                                                  \
                                       : rest;                                                     \
    }                                                                                              \
    /* By the exact remainder, so that it agrees with %. */                                        \
    OPH_FUNCTION F oph_floor_div_##F(F a, F b)                                                     \
    {                                                                                              \
        F rest = OPH_LIBM_##F(fmod)(a, b);                                                         \
        F near = (a - rest) / b - (F)(rest != 0 && (rest < 0) != (b < 0));                         \
        F whole = oph_floor_##F(near);                                                             \
        return b == 0      ? a / b                                                                 \
               : near == 0 ? OPH_LIBM_##F(copysign)((F)0, a / b)                                   \
                           : whole + (F)(near - whole > (F)0.5F);                                  \
    }                                                                                              \
    OPH_SATURATIONS(F)
/* NOLINTEND(bugprone-macro-parentheses, bugprone-signed-char-misuse) */

OPH_FLOAT(f32)

/* A float16 is computed with as an f32 that is rounded after each step, as NumPy does. */
#if defined(__OPENCL_VERSION__)
OPH_FUNCTION f32 oph_unpack_half(u16 bits)
{
    return vload_half(0, (const half *)&bits);
}
OPH_FUNCTION u16 oph_pack_half(f32 x)
{
    u16 bits;
    vstore_half_rte(x, 0, (half *)&bits);
    return bits;
}
#elif defined(__CUDACC__)
OPH_FUNCTION f32 oph_unpack_half(u16 bits)
{
    f32 x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}
OPH_FUNCTION u16 oph_pack_half(f32 x)
{
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#else
union oph_half {
    u16 bits;
    oph_float16 value;
};
OPH_FUNCTION f32 oph_unpack_half(u16 bits)
{
    return oph_float16_to_float((union oph_half){bits}.value);
}
OPH_FUNCTION u16 oph_pack_half(f32 x)
{
    return (union oph_half){.value = oph_float16_from_float(x)}.bits;
}
#endif

OPH_FUNCTION f32 oph_half(f32 x)
{
    return oph_unpack_half(oph_pack_half(x));
}

#ifdef OPH_HAS_F64
OPH_FLOAT(f64)

/* An inexact step to f32 goes to the odd neighbour, so that the second cannot meet a false tie. */
OPH_FUNCTION f32 oph_half_of_f64(f64 x)
{
    union {
        f32 value;
        u32 bits;
    } near = {(f32)x};
    if (oph_abs_f64(x) < 0x1p17 && (f64)near.value != x)
        near.bits = (near.bits - (oph_abs_f64((f64)near.value) > oph_abs_f64(x))) | 1;
    return oph_half(near.value);
}
#endif

/* len(range(begin, end, step)) */
OPH_FUNCTION i64 oph_trips_i64(i64 begin, i64 end, i64 step)
{
    if (step > 0 ? begin >= end : step == 0 || begin <= end)
        return 0;
    u64 span = step > 0 ? (u64)end - (u64)begin : (u64)begin - (u64)end;
    return (i64)oph_min_u64((span - 1) / (step > 0 ? (u64)step : 0 - (u64)step) + 1, OPH_NO_LIMIT);
}

/* Of two counts. It stops at OPH_NO_LIMIT. */
OPH_FUNCTION i64 oph_product(i64 a, i64 b)
{
    return (a | b) >> 31 && b && a > OPH_NO_LIMIT / b ? OPH_NO_LIMIT : a * b;
}

/* Makes a negative index count from the end. False, and no change, when it is out of range. */
OPH_FUNCTION bool oph_wrap(i64 *index, i64 extent)
{
    if (OPH_USUALLY((u64)*index < (u64)extent))
        return true;
    if (*index >= 0 || *index < -extent)
        return false;
    *index += extent;
    return true;
}

#endif
