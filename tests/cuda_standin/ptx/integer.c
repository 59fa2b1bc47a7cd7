/* Integer, bit and move instructions. */
#include "ptx/machine.h"

#define SCALAR(name)                                                                               \
    static uint64_t name(__attribute__((unused)) const struct instruction *in, const uint64_t *x)
#define A extend(in->type, x[0])
#define B extend(in->type, x[1])

void run_bits(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    EACH_LANE (lane, lanes) {
        const uint64_t x[] = {INPUT(0, lane), INPUT(1, lane), INPUT(2, lane), INPUT(3, lane)};
        RESULT(0, lane) = in->opcode->bits(in, x);
    }
}

unsigned integer_compare(struct type type, uint64_t a, uint64_t b)
{
    a = extend(type, a);
    b = extend(type, b);
    bool is_less = type.family == SIGNED ? (int64_t)a < (int64_t)b : a < b;
    return is_less ? LESS : a == b ? EQUAL : GREATER;
}

uint64_t integer_combine(const struct instruction *in, uint64_t a, uint64_t b)
{
    if (HAS(in, min) || HAS(in, max))
        return (integer_compare(in->type, a, b) == LESS) == HAS(in, min) ? a : b;
    return HAS(in, and) ? a & b : HAS(in, or) ? a | b : HAS(in, xor) ? a ^ b : a + b;
}

static uint64_t saturate(const struct instruction *in, uint64_t value)
{
    if (!HAS(in, sat))
        return value;
    int64_t wide = (int64_t)value;
    return (uint64_t)(wide < INT32_MIN ? INT32_MIN : wide > INT32_MAX ? INT32_MAX : wide);
}

SCALAR(add)
{
    return saturate(in, A + B);
}

SCALAR(subtract)
{
    return saturate(in, A - B);
}

SCALAR(multiply)
{
    if (!HAS(in, hi))
        return A * B;
    if (in->type.family == SIGNED)
        return (uint64_t)((__int128)(int64_t)A * (int64_t)B >> in->type.bits);
    return (uint64_t)((unsigned __int128)A * B >> in->type.bits);
}

SCALAR(multiply_add)
{
    return multiply(in, x) + x[2];
}

SCALAR(multiply_24)
{
    const struct type narrow = {in->type.family, 24, false};
    return (extend(narrow, x[0]) * extend(narrow, x[1]) >> (HAS(in, hi) ? 16 : 0)) + x[2];
}

/* A GPU does not trap on a division by zero, nor on one that overflows. */
SCALAR(divide)
{
    uint64_t a = A, b = B;
    if (!b)
        return UINT64_MAX;
    if (in->type.family != SIGNED)
        return a / b;
    return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
}

SCALAR(modulo)
{
    return A - divide(in, x) * B;
}

SCALAR(negate)
{
    return -x[0];
}

SCALAR(absolute)
{
    return (int64_t)A < 0 ? -A : A;
}

SCALAR(minimum)
{
    return x[integer_compare(in->type, x[0], x[1]) != LESS];
}

SCALAR(maximum)
{
    return x[integer_compare(in->type, x[0], x[1]) == LESS];
}

SCALAR(add_difference)
{
    return maximum(in, x) - minimum(in, x) + x[2];
}

SCALAR(bit_and)
{
    return x[0] & x[1];
}

SCALAR(bit_or)
{
    return x[0] | x[1];
}

SCALAR(bit_xor)
{
    return x[0] ^ x[1];
}

SCALAR(bit_not)
{
    return ~x[0];
}

SCALAR(is_zero)
{
    return !A;
}

SCALAR(look_up)
{
    uint64_t result = 0;
    for (unsigned row = 0; row < 8; row++)
        if (x[3] >> row & 1)
            result |=
                (row & 4 ? x[0] : ~x[0]) & (row & 2 ? x[1] : ~x[1]) & (row & 1 ? x[2] : ~x[2]);
    return result;
}

SCALAR(shift_left)
{
    return (uint32_t)x[1] < 64 ? x[0] << (uint32_t)x[1] : 0;
}

SCALAR(shift_right)
{
    uint32_t count = (uint32_t)x[1];
    if (in->type.family == SIGNED)
        return (uint64_t)((int64_t)A >> (count < 64 ? count : 63));
    return count < 64 ? A >> count : 0;
}

SCALAR(funnel_shift)
{
    uint32_t count = HAS(in, clamp) ? ((uint32_t)x[2] < 32 ? (uint32_t)x[2] : 32) : x[2] & 31;
    uint64_t both = x[1] << 32 | (uint32_t)x[0];
    return HAS(in, l) ? both << count >> 32 : both >> count;
}

SCALAR(count_ones)
{
    return (uint64_t)__builtin_popcountll(A);
}

static unsigned width_of(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

SCALAR(count_leading_zeros)
{
    return in->type.bits - width_of(A);
}

SCALAR(find_top_bit)
{
    unsigned width = width_of(in->type.family == SIGNED && (int64_t)A < 0 ? ~A : A);
    return width && HAS(in, shiftamt) ? in->type.bits - width : width - 1;
}

SCALAR(reverse)
{
    uint64_t result = 0;
    for (unsigned i = 0; i < in->type.bits; i++)
        result = result << 1 | (x[0] >> i & 1);
    return result;
}

SCALAR(extract_field)
{
    unsigned length = x[2] & 255;
    uint64_t field = shift_right(in, (const uint64_t[]){x[0], x[1] & 255});
    const struct type type = {in->type.family, (uint8_t)(length < 64 ? length : 64), false};
    return length ? extend(type, field) : 0;
}

SCALAR(insert_field)
{
    unsigned start = x[2] & 255;
    if (start >= 64)
        return x[1];
    uint64_t mask = low_bits(UINT64_MAX, x[3] & 255) << start;
    return (x[1] & ~mask) | (x[0] << start & mask);
}

SCALAR(permute)
{
    uint64_t both = x[1] << 32 | (uint32_t)x[0], result = 0;
    for (unsigned i = 0; i < 4; i++) {
        uint64_t choice = x[2] >> 4 * i, byte = both >> 8 * (choice & 7) & 255;
        result |= (choice & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
    }
    return result;
}

SCALAR(choose)
{
    return x[2] & 1 ? x[0] : x[1];
}

/* mov also packs a list of registers into one, and unpacks one. */
static void run_move(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    unsigned in_bits = in->type.bits / in->n_inputs, out_bits = in->type.bits / in->n_results;
    EACH_LANE (lane, lanes) {
        uint64_t value = INPUT(0, lane);
        for (unsigned i = 1; i < in->n_inputs; i++)
            value = low_bits(value, i * in_bits) | INPUT(i, lane) << i * in_bits;
        for (unsigned i = 0; i < in->n_results; i++)
            RESULT(i, lane) = value >> i * out_bits;
    }
}

/* The forms that read or write the carry. Their names say which: addc reads it, and .cc writes. */
static void run_carrying(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    const char *name = in->opcode->name;
    unsigned bits = in->type.bits;
    uint64_t *carries = warp->slots[SLOT_CARRY];
    EACH_LANE (lane, lanes) {
        uint64_t x[] = {INPUT(0, lane), INPUT(1, lane)};
        bool is_product = in->n_inputs == 3;
        unsigned __int128 a = low_bits(is_product ? multiply(in, x) : x[0], bits);
        unsigned __int128 b = low_bits(is_product ? INPUT(2, lane) : x[1], bits);
        b += name[3] == 'c' ? carries[lane] & 1 : 0;
        unsigned __int128 total = name[0] == 's' ? a - b : a + b;
        RESULT(0, lane) = (uint64_t)total;
        if (HAS(in, cc))
            carries[lane] = (uint64_t)(total >> bits);
    }
}

#define BY_LANE(function) run_bits, .bits = (function)

const struct opcode integer_opcodes[] = {
    {"mov", ANY, 1, 4, "", .run = run_move},
    {"selp", ANY, 3, 3, "", BY_LANE(choose)},
    {"add", INTEGER, 2, 2, "sat", BY_LANE(add)},
    {"sub", INTEGER, 2, 2, "sat", BY_LANE(subtract)},
    {"mul", INTEGER, 2, 2, "lo hi wide", BY_LANE(multiply)},
    {"mad", INTEGER, 3, 3, "lo hi wide", BY_LANE(multiply_add)},
    {"add", INTEGER, 2, 2, "cc", .run = run_carrying},
    {"addc", INTEGER, 2, 2, "cc", .run = run_carrying},
    {"sub", INTEGER, 2, 2, "cc", .run = run_carrying},
    {"subc", INTEGER, 2, 2, "cc", .run = run_carrying},
    {"mad", INTEGER, 3, 3, "lo hi cc", .run = run_carrying},
    {"madc", INTEGER, 3, 3, "lo hi cc", .run = run_carrying},
    {"mul24", INTEGER, 2, 2, "lo hi", BY_LANE(multiply_24)},
    {"mad24", INTEGER, 3, 3, "lo hi", BY_LANE(multiply_24)},
    {"div", INTEGER, 2, 2, "", BY_LANE(divide)},
    {"rem", INTEGER, 2, 2, "", BY_LANE(modulo)},
    {"neg", INTEGER, 1, 1, "", BY_LANE(negate)},
    {"abs", INTEGER, 1, 1, "", BY_LANE(absolute)},
    {"min", INTEGER, 2, 2, "", BY_LANE(minimum)},
    {"max", INTEGER, 2, 2, "", BY_LANE(maximum)},
    {"sad", INTEGER, 3, 3, "", BY_LANE(add_difference)},
    {"and", BITS | PREDICATE, 2, 2, "", BY_LANE(bit_and)},
    {"or", BITS | PREDICATE, 2, 2, "", BY_LANE(bit_or)},
    {"xor", BITS | PREDICATE, 2, 2, "", BY_LANE(bit_xor)},
    {"not", BITS | PREDICATE, 1, 1, "", BY_LANE(bit_not)},
    {"cnot", BITS, 1, 1, "", BY_LANE(is_zero)},
    {"lop3", BITS, 4, 4, "", BY_LANE(look_up)},
    {"shl", INTEGER, 2, 2, "", BY_LANE(shift_left)},
    {"shr", INTEGER, 2, 2, "", BY_LANE(shift_right)},
    {"shf", BITS, 3, 3, "l r clamp wrap", BY_LANE(funnel_shift)},
    {"popc", BITS, 1, 1, "", BY_LANE(count_ones)},
    {"clz", BITS, 1, 1, "", BY_LANE(count_leading_zeros)},
    {"bfind", INTEGER, 1, 1, "shiftamt", BY_LANE(find_top_bit)},
    {"brev", BITS, 1, 1, "", BY_LANE(reverse)},
    {"bfe", INTEGER, 3, 3, "", BY_LANE(extract_field)},
    {"bfi", BITS, 4, 4, "", BY_LANE(insert_field)},
    {"prmt", BITS, 3, 3, "", BY_LANE(permute)},
    {0},
};
