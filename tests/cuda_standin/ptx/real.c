/* Floating point, comparisons and conversions. Everything is worked out in double and then rounded
 * to its type. For + - * / and sqrt that equals one rounding, as double has over twice the bits. */
#include "ptx/machine.h"

#include <fenv.h>
#include <math.h>

static int fraction_bits(struct type type)
{
    return type.bits == 64 ? 52 : type.bits == 32 ? 23 : type.family == BRAIN ? 7 : 10;
}

static int exponent_bias(struct type type)
{
    return (1 << (type.bits - 2 - fraction_bits(type))) - 1;
}

union single {
    uint32_t bits;
    float value;
};

union twice {
    uint64_t bits;
    double value;
};

double real_unpack(struct type type, uint64_t bits)
{
    if (type.bits == 64)
        return (union twice){bits}.value;
    if (type.bits == 32 || type.family == BRAIN)
        return (union single){(uint32_t)bits << (32 - type.bits)}.value;
    unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? (1024 + fraction) * 0x1p-25 * (1U << exponent)
                                 : fraction * 0x1p-24;
    return bits & 0x8000 ? -size : size;
}

static uint64_t pack_16(struct type type, double value)
{
    int fraction = fraction_bits(type), bias = exponent_bias(type);
    uint64_t sign = signbit(value) ? 0x8000 : 0, infinity = (uint64_t)(2 * bias + 1) << fraction;
    if (isinf(value) || value == 0)
        return sign | (value == 0 ? 0 : infinity);
    int exponent = ilogb(value) > 1 - bias ? ilogb(value) : 1 - bias;
    /* The leading one adds to the exponent's field, and so does a carry out of the rounding. */
    uint64_t bits = ((uint64_t)(exponent + bias - 1) << fraction) +
                    (uint64_t)fabs(rint(ldexp(value, fraction - exponent)));
    if (bits < infinity)
        return sign | bits;
    int mode = fegetround();
    bool goes_out = mode == FE_TONEAREST || mode == (sign ? FE_DOWNWARD : FE_UPWARD);
    return sign | (infinity - !goes_out);
}

uint64_t real_pack(struct type type, double value)
{
    if (type.bits == 64)
        return (union twice){.value = value}.bits;
    if (isnan(value))
        return low_bits(UINT64_MAX, type.bits - 1U);
    return type.bits == 32 ? (union single){.value = (float)value}.bits : pack_16(type, value);
}

static uint64_t flush(const struct instruction *in, struct type type, uint64_t bits)
{
    /* In a conversion only floats are flushed. */
    if (!HAS(in, ftz) || (in->type.bits != in->source.bits && type.bits != 32))
        return bits;
    bool is_tiny = !(low_bits(bits, type.bits - 1U) >> fraction_bits(type));
    return is_tiny ? bits & UINT64_C(1) << (type.bits - 1) : bits;
}

static double read_real(const struct instruction *in, uint64_t slot, unsigned element)
{
    return real_unpack(in->source, flush(in, in->source, slot >> 16 * element));
}

static uint64_t write_real(const struct instruction *in, double value)
{
    if (HAS(in, sat))
        value = value > 1 ? 1 : value > 0 ? value : 0;
    if (HAS(in, relu) && value <= 0)
        value = 0;
    uint64_t bits = flush(in, in->type, real_pack(in->type, value));
    return bits - (HAS(in, satfinite) && isinf(real_unpack(in->type, bits)));
}

static int rounding_of(const struct instruction *in)
{
    return HAS(in, rz)   ? FE_TOWARDZERO
           : HAS(in, rm) ? FE_DOWNWARD
           : HAS(in, rp) ? FE_UPWARD
                         : FE_TONEAREST;
}

static void run_rounded(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    int mode = rounding_of(in);
    if (mode != FE_TONEAREST)
        fesetround(mode);
    run_bits(warp, in, lanes);
    if (mode != FE_TONEAREST)
        fesetround(FE_TONEAREST);
}

static uint64_t each_element(const struct instruction *in, const uint64_t *slots)
{
    uint64_t result = 0;
    for (unsigned element = 0; element <= in->type.is_pair; element++) {
        double x[3] = {0};
        for (unsigned i = 0; i < in->n_inputs; i++)
            x[i] = read_real(in, slots[i], element);
        result |= write_real(in, in->opcode->real(in, x)) << 16 * element;
    }
    return result;
}

#define FORMULA(name, expression)                                                                  \
    static double name(__attribute__((unused)) const struct instruction *in, const double *x)      \
    {                                                                                              \
        return expression;                                                                         \
    }

FORMULA(add, x[0] + x[1])
FORMULA(subtract, x[0] - x[1])
FORMULA(multiply, x[0] * x[1])
FORMULA(divide, x[0] / x[1])
FORMULA(negate, -x[0])
FORMULA(absolute, fabs(x[0]))
FORMULA(copy_sign, copysign(x[1], x[0]))
FORMULA(reciprocal, 1 / x[0])
FORMULA(root, sqrt(x[0]))
FORMULA(reciprocal_root, 1 / sqrt(x[0]))
FORMULA(power_of_two, exp2(x[0]))
FORMULA(logarithm, log2(x[0]))
FORMULA(sine, sin(x[0]))
FORMULA(cosine, cos(x[0]))
FORMULA(hyperbolic_tangent, tanh(x[0]))

static double fused(const struct instruction *in, const double *x)
{
    if (in->type.bits == 64)
        return fma(x[0], x[1], x[2]);
    if (in->type.bits == 32)
        return fmaf((float)x[0], (float)x[1], (float)x[2]);
    /* The product is exact. An inexact sum is made odd, so that it cannot seem to be a tie. */
    double product = x[0] * x[1], sum = product + x[2], part = sum - product;
    double lost = (product - (sum - part)) + (x[2] - part);
    bool is_even = !((union twice){.value = sum}.bits & 1);
    return isfinite(sum) && lost != 0 && is_even ? nextafter(sum, lost * INFINITY) : sum;
}

/* Unlike fmin and fmax, these promise that -0 is less than +0. */
static double extreme(const struct instruction *in, const double *x, bool wants_least)
{
    if (isnan(x[0]) || isnan(x[1]))
        return HAS(in, NaN) ? NAN : x[isnan(x[0]) != 0];
    bool is_first_less = x[0] == x[1] ? signbit(x[0]) != 0 : x[0] < x[1];
    return x[is_first_less != wants_least];
}

FORMULA(minimum, extreme(in, x, true))
FORMULA(maximum, extreme(in, x, false))

static uint64_t test_class(const struct instruction *in, const uint64_t *x)
{
    double value = real_unpack(in->type, x[0]);
    bool is_tiny = value != 0 && fabs(value) < ldexp(1, 1 - exponent_bias(in->type));
    if (HAS(in, number) || HAS(in, notanumber))
        return isnan(value) ? HAS(in, notanumber) : HAS(in, number);
    if (HAS(in, normal))
        return isfinite(value) && !is_tiny;
    return HAS(in, finite) ? isfinite(value) != 0 : HAS(in, infinite) ? isinf(value) != 0 : is_tiny;
}

static bool holds(const struct instruction *in, uint64_t a, uint64_t b, unsigned element)
{
    if (in->source.family & INTEGER)
        return in->comparison & integer_compare(in->source, a, b);
    double x = read_real(in, a, element), y = read_real(in, b, element);
    return in->comparison & (x < y ? LESS : x == y ? EQUAL : x > y ? GREATER : UNORDERED);
}

static bool with_predicate(const struct instruction *in, bool outcome, uint64_t predicate)
{
    return in->n_inputs == 3 ? integer_combine(in, outcome, predicate) & 1 : outcome;
}

/* A second result is the upper element's outcome for a pair, and otherwise the opposite. */
static void run_setp(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    EACH_LANE (lane, lanes) {
        uint64_t a = INPUT(0, lane), b = INPUT(1, lane), predicate = INPUT(2, lane);
        bool first = holds(in, a, b, 0), second = in->source.is_pair ? holds(in, a, b, 1) : !first;
        RESULT(0, lane) = with_predicate(in, first, predicate);
        RESULT(1, lane) = with_predicate(in, second, predicate);
    }
}

static uint64_t set(const struct instruction *in, const uint64_t *x)
{
    uint64_t result = 0, truth = in->source.is_pair ? 0xffff : UINT32_MAX;
    if (in->type.family & REAL)
        truth = real_pack(in->type, 1);
    for (unsigned element = 0; element <= in->source.is_pair; element++)
        if (with_predicate(in, holds(in, x[0], x[1], element), x[2]))
            result |= truth << 16 * element;
    return result;
}

static uint64_t choose_by_sign(const struct instruction *in, const uint64_t *x)
{
    bool is_first = in->source.family & REAL ? read_real(in, x[2], 0) >= 0 : (int32_t)x[2] >= 0;
    return x[!is_first];
}

static double round_to_whole(const struct instruction *in, double value)
{
    if (HAS(in, rni) || HAS(in, rzi))
        return HAS(in, rni) ? rint(value) : trunc(value);
    return HAS(in, rmi) ? floor(value) : HAS(in, rpi) ? ceil(value) : value;
}

static __int128 read_integer(struct type type, uint64_t slot)
{
    uint64_t value = extend(type, slot);
    return type.family == SIGNED ? (__int128)(int64_t)value : (__int128)value;
}

static uint64_t clamp(struct type type, __int128 value)
{
    __int128 high = low_bits(UINT64_MAX, type.bits - (type.family == SIGNED));
    __int128 low = type.family == SIGNED ? -high - 1 : 0;
    return (uint64_t)(value < low ? low : value > high ? high : value);
}

static uint64_t convert_to_integer(const struct instruction *in, const uint64_t *x)
{
    if (in->source.family & INTEGER) {
        __int128 value = read_integer(in->source, x[0]);
        return HAS(in, sat) ? clamp(in->type, value) : extend(in->type, (uint64_t)value);
    }
    double value = round_to_whole(in, read_real(in, x[0], 0));
    if (isnan(value)) {
        bool is_wide = in->type.bits == 64 || in->source.bits == 64;
        return is_wide ? extend(in->type, UINT64_C(1) << (in->type.bits - 1)) : 0;
    }
    return clamp(in->type, (__int128)fmin(fmax(value, -0x1p65), 0x1p65));
}

static uint64_t convert_to_real(const struct instruction *in, const uint64_t *x)
{
    if (in->source.family & INTEGER) {
        /* A long double holds any 64-bit integer, so this rounds once. */
        long double value = (long double)read_integer(in->source, x[0]);
        return write_real(in, in->type.bits == 32 ? (float)value : (double)value);
    }
    uint64_t first = write_real(in, round_to_whole(in, read_real(in, x[0], 0)));
    return in->type.is_pair ? first << 16 | write_real(in, read_real(in, x[1], 0)) : first;
}

#define ROUNDED "rn rz rm rp ftz sat "
#define TO_WHOLE "rni rzi rmi rpi "
#define BY_ELEMENT(formula) run_rounded, each_element, .real = (formula)

const struct opcode real_opcodes[] = {
    {"add", REAL, 2, 2, ROUNDED, BY_ELEMENT(add)},
    {"sub", REAL, 2, 2, ROUNDED, BY_ELEMENT(subtract)},
    {"mul", REAL, 2, 2, ROUNDED, BY_ELEMENT(multiply)},
    {"fma", REAL, 3, 3, ROUNDED "relu", BY_ELEMENT(fused)},
    {"mad", REAL, 3, 3, ROUNDED, BY_ELEMENT(fused)},
    {"div", REAL, 2, 2, ROUNDED "approx full", BY_ELEMENT(divide)},
    {"rcp", REAL, 1, 1, ROUNDED "approx", BY_ELEMENT(reciprocal)},
    {"sqrt", REAL, 1, 1, ROUNDED "approx", BY_ELEMENT(root)},
    {"rsqrt", REAL, 1, 1, "approx ftz", BY_ELEMENT(reciprocal_root)},
    {"ex2", REAL, 1, 1, "approx ftz", BY_ELEMENT(power_of_two)},
    {"lg2", REAL, 1, 1, "approx ftz", BY_ELEMENT(logarithm)},
    {"sin", REAL, 1, 1, "approx ftz", BY_ELEMENT(sine)},
    {"cos", REAL, 1, 1, "approx ftz", BY_ELEMENT(cosine)},
    {"tanh", REAL, 1, 1, "approx", BY_ELEMENT(hyperbolic_tangent)},
    {"neg", REAL, 1, 1, "ftz", BY_ELEMENT(negate)},
    {"abs", REAL, 1, 1, "ftz", BY_ELEMENT(absolute)},
    {"copysign", REAL, 2, 2, "", BY_ELEMENT(copy_sign)},
    {"min", REAL, 2, 2, "ftz NaN", BY_ELEMENT(minimum)},
    {"max", REAL, 2, 2, "ftz NaN", BY_ELEMENT(maximum)},
    {"testp", REAL, 1, 1, "finite infinite number notanumber normal subnormal", run_bits,
     .bits = test_class},
    {"setp", ANY, 2, 3, "cmp ftz and or xor", .run = run_setp},
    {"set", ANY, 2, 3, "cmp ftz and or xor", run_bits, .bits = set},
    {"slct", ANY, 3, 3, "ftz", run_bits, .bits = choose_by_sign},
    {"cvt", INTEGER, 1, 1, TO_WHOLE "ftz sat", run_bits, .bits = convert_to_integer},
    {"cvt", REAL, 1, 2, ROUNDED TO_WHOLE "relu satfinite", run_rounded, .bits = convert_to_real},
    {0},
};
