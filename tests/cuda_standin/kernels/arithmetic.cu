/* Integer, float and double arithmetic, and the maths library. */
#include "check.cuh"

#include <cfenv>

using u32 = uint32_t;
using u64 = unsigned long long;
using i64 = long long;

template <class F> auto in_mode(int mode, F formula)
{
    fesetround(mode);
    volatile auto result = formula();
    fesetround(FE_TONEAREST);
    return result;
}
#define ROUNDED(mode, expression) in_mode(mode, [&] { return expression; })

template <class R> R clamped(long double value)
{
    using limits = std::numeric_limits<R>;
    return value != value ? 0 : R(fminl(fmaxl(value, limits::min()), limits::max()));
}

static u32 reversed(u32 value)
{
    u32 result = 0;
    for (int i = 0; i < 32; i++)
        result |= (value >> i & 1) << (31 - i);
    return result;
}

void check_integers()
{
    SAME(u32, u32, a * b + c - (a ^ ~b) + (a & c | b));
    SAME(u64, u64, a * b + (c >> (a & 63)) + (b << (c & 63)));
    SAME(int, int, b > 0 ? a / b ^ a % b ^ c / 7 : a >> (c & 31));
    SAME(i64, i64, b > 0 ? a / b ^ a % b ^ c % 1000003 : a >> (c & 63));
    SAME(u64, u64, b ? a / b + a % b : c / 10);
    SAME(int, i64, i64(a) * b + c);
    SAME(int, int, (a < b) + 2 * (u32(a) >= u32(c)) + 4 * (a != c && b <= c));
    SAME(int, int, max(a, b) ^ min(b, c) ^ min(u32(a), u32(c)) ^ abs(a / 2));
    SAME(int, i64, int8_t(a) + uint8_t(b >> 8) + int16_t(c >> 3));
    SAME(i64, i64, (a << 20 >> 44) ^ (u64(b) >> 9 & 0x7ff));
    SAME(u32, u32, a << 7 | a >> 25);
    SAME(u64, u64, u64(((unsigned __int128)a * b + c) >> 64));
    EQUAL(i64, i64, __mul64hi(a, b), i64(__int128(a) * b >> 64));
    EQUAL(u32, u32, __popc(a) + 64 * __clz(b),
          __builtin_popcount(a) + 64 * (b ? __builtin_clz(b) : 32));
    EQUAL(u32, u32, __brev(a) ^ __ffs(b), reversed(a) ^ __builtin_ffs(b));
    EQUAL(u32, u32, __byte_perm(a, b, 0x7610), a & 0xffff | b & 0xffff0000);
    EQUAL(u32, u32, __funnelshift_r(a, b, c), u32((u64(b) << 32 | a) >> (c & 31)));
}

void check_rounding()
{
    SAME(float, float, fmaf(a, b, c));
    SAME(float, float, a / b - sqrtf(c));
    SAME(double, double, fma(a, b, c));
    SAME(double, double, a / b - sqrt(c));
    SAME(float, int, (a < b) + 2 * !(a >= c) + 4 * (b != c) + 8 * (a == b));
    SAME(float, float, floorf(a) + ceilf(b) - truncf(c));
    SAME(double, double, rint(a) + copysign(b, c));
    SAME(double, float, float(a));
    SAME(i64, float, float(a));
    SAME(u64, double, double(a));
    NEAR(float, float, 1e-30, fmaxf(a, fminf(b, c)), fmaxf(a, fminf(b, c)));
    EQUAL(float, float, __saturatef(a), a > 1 ? 1 : a > 0 ? a : 0);
    EQUAL(float, float, __fadd_rd(a, b), ROUNDED(FE_DOWNWARD, a + b));
    EQUAL(float, float, __fmaf_ru(a, b, c), ROUNDED(FE_UPWARD, fmaf(a, b, c)));
    EQUAL(double, double, __dmul_rz(a, b), ROUNDED(FE_TOWARDZERO, a * b));
    EQUAL(double, float, __double2float_ru(a), ROUNDED(FE_UPWARD, float(a)));
    EQUAL(i64, float, __ll2float_rd(a), ROUNDED(FE_DOWNWARD, float(a)));
    EQUAL(float, int, __float2int_rn(a), clamped<int>(rintf(a)));
    EQUAL(float, u32, __float2uint_ru(a), clamped<u32>(ceilf(a)));
    EQUAL(double, i64, a == a ? __double2ll_rd(a) : 0, clamped<i64>(floor(a)));
}

#define LIBRARY(name)                                                                              \
    NEAR(float, float, 1e-6, name##f(a), name(double(a)));                                         \
    NEAR(double, double, 2e-15, name(a), name##l(a))

void check_library()
{
    LIBRARY(exp);
    LIBRARY(erf);
    LIBRARY(log);
    LIBRARY(log1p);
    LIBRARY(tanh);
    LIBRARY(sin);
    LIBRARY(atan);
    LIBRARY(cbrt);
    NEAR(float, float, 1e-6, powf(a, b), pow(double(a), double(b)));
    NEAR(double, double, 2e-15, pow(a, b), powl(a, b));
    NEAR(float, float, 1e-6, rsqrtf(a), 1 / sqrt(double(a)));
    NEAR(float, float, 1e-5, __expf(a), exp(double(a)));
    SAME(float, float, fmodf(a, b));
}

static void check()
{
    check_integers();
    check_rounding();
    check_library();
}
