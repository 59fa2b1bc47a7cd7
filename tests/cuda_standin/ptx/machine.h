/* The decoded form of PTX, and the machine that runs it a warp at a time.
 *
 * Every operand is a slot, which holds 64 bits for each lane; constants and special registers are
 * slots too. Bits above a value's width are junk, so each reader cuts a value to its type. */
#ifndef STANDIN_MACHINE_H
#define STANDIN_MACHINE_H

#include "ptx/ptx.h"

enum {
    LANES = 32,
    MAX_OPERANDS = 8,
    WINDOWS = 8,
    DYNAMIC_ALIGNMENT = 16
};

/* Generic addresses of the spaces that are not global. Only shared memory has short ones too. */
#define SPACE_SHIFT 56
#define SHARED_BASE (UINT64_C(1) << SPACE_SHIFT)
#define LOCAL_BASE (UINT64_C(2) << SPACE_SHIFT)
#define PARAMETER_BASE (UINT64_C(3) << SPACE_SHIFT)

enum {
    SLOT_SINK,
    SLOT_ZERO,
    SLOT_CARRY,
    SLOT_DYNAMIC_BASE,
    SLOT_DYNAMIC_BYTES,
    SLOT_LANE,
    SLOT_WARP,
    SLOT_LANE_MASKS, /* eq, lt, le, gt, ge */
    SLOT_TID = SLOT_LANE_MASKS + 5,
    SLOT_NTID = SLOT_TID + 3,
    SLOT_CTAID = SLOT_NTID + 3,
    SLOT_NCTAID = SLOT_CTAID + 3,
    SLOT_CLOCK = SLOT_NCTAID + 3,
    FIXED_SLOTS
};

enum family {
    BITS = 1,
    UNSIGNED = 2,
    SIGNED = 4,
    IEEE = 8,
    BRAIN = 16,
    PREDICATE = 32
};
enum {
    INTEGER = BITS | UNSIGNED | SIGNED,
    REAL = IEEE | BRAIN,
    ANY = INTEGER | REAL | PREDICATE
};

struct type {
    uint8_t family, bits; /* of one element */
    bool is_pair;
};

/* clang-format off */
#define MODIFIERS(X)                                                                               \
    X(rz) X(rm) X(rp) X(rni) X(rzi) X(rmi) X(rpi) X(ftz) X(sat) X(relu) X(NaN) X(satfinite)        \
    X(lo) X(hi) X(wide) X(cc) X(shiftamt) X(l) X(clamp) X(and) X(or) X(xor) X(add) X(min) X(max)   \
    X(inc) X(dec) X(exch) X(cas) X(popc) X(up) X(down) X(bfly) X(all) X(any) X(uni) X(ballot)      \
    X(global) X(shared) X(local) X(const) X(param) X(to) X(v2) X(v4) X(v8) X(finite) X(infinite)   \
    X(number) X(notanumber) X(normal) X(subnormal)
/* clang-format on */

#define MODIFIER_INDEX(name) MODIFIER_##name,
enum {
    MODIFIERS(MODIFIER_INDEX)
};
#define HAS(instruction, name) ((instruction)->modifiers >> MODIFIER_##name & 1)

/* A comparison is the set of outcomes for which it holds. */
enum {
    LESS = 1,
    EQUAL = 2,
    GREATER = 4,
    UNORDERED = 8
};

enum flow {
    FLOW_NEXT,
    FLOW_BRANCH,
    FLOW_EXIT,
    FLOW_BARRIER,
    FLOW_WARP_SYNC
};

struct warp;
struct instruction;

/* A row of the instruction set. `run` does the work, for most by calling `bits` or `real`. */
struct opcode {
    const char *name;
    uint8_t families; /* of the first type, or 0 if it has none */
    uint8_t min_inputs, max_inputs;
    const char *modifiers; /* those that it accepts, between spaces; "hint" and "cmp" are sets */
    void (*run)(struct warp *warp, const struct instruction *in, uint32_t lanes);
    uint64_t (*bits)(const struct instruction *in, const uint64_t *x);
    double (*real)(const struct instruction *in, const double *x);
    enum flow flow;
    bool has_no_result;
};

/* Each ends with a row of zeros. */
extern const struct opcode integer_opcodes[], real_opcodes[], access_opcodes[], group_opcodes[];

struct instruction {
    const struct opcode *opcode;
    uint64_t modifiers;
    int64_t offset;  /* added to an address */
    uint32_t target; /* of a branch */
    uint32_t guard;  /* a slot, or 0 */
    uint32_t line;
    uint32_t results[MAX_OPERANDS], inputs[MAX_OPERANDS + 2];
    uint8_t n_results, n_inputs, comparison;
    bool is_guard_negated;
    struct type type, source; /* the first type that it names, and the last */
};

struct block {
    const struct ptx_launch *launch;
    char *shared;
    uint32_t shared_bytes, index[3];
    struct ptx_window windows[2][WINDOWS]; /* for reading, and for writing */
    unsigned next_window;
    oph_cu_result fault;
};

struct warp {
    struct block *block;
    uint64_t (*slots)[LANES];
    char *local;
    uint32_t pc[LANES];
    uint32_t live, at_barrier, at_sync; /* sets of lanes */
};

#define EACH_LANE(lane, lanes)                                                                     \
    for (uint32_t lane##_rest = (lanes), (lane) = 0;                                               \
         lane##_rest && ((lane) = (uint32_t)__builtin_ctz(lane##_rest), true);                     \
         lane##_rest &= lane##_rest - 1)

/* These use the `warp` and `in` that are in scope. */
#define INPUT(i, lane) (warp->slots[in->inputs[i]][lane])
#define RESULT(i, lane) (warp->slots[in->results[i]][lane])

static inline uint64_t low_bits(uint64_t value, unsigned bits)
{
    return bits < 64 ? value & ((UINT64_C(1) << bits) - 1) : value;
}

static inline uint64_t extend(struct type type, uint64_t value)
{
    unsigned spare = (64 - (type.bits << type.is_pair)) & 63;
    value <<= spare;
    return type.family == SIGNED ? (uint64_t)((int64_t)value >> spare) : value >> spare;
}

static inline unsigned type_bytes(struct type type)
{
    return (type.bits << type.is_pair) / 8;
}

static inline unsigned vector_length(const struct instruction *in)
{
    return HAS(in, v8) ? 8 : HAS(in, v4) ? 4 : HAS(in, v2) ? 2 : 1;
}

/* Calls the opcode's `bits` for each lane, with the inputs as they lie in their slots. */
void run_bits(struct warp *warp, const struct instruction *in, uint32_t lanes);
/* Gives LESS, EQUAL or GREATER. */
unsigned integer_compare(struct type type, uint64_t a, uint64_t b);
/* Applies the instruction's and, or, xor, add, min or max. */
uint64_t integer_combine(const struct instruction *in, uint64_t a, uint64_t b);

/* These take one element of the type. Packing rounds in the thread's current mode. */
double real_unpack(struct type type, uint64_t bits);
uint64_t real_pack(struct type type, double value);

void block_close_windows(struct block *block);
void warp_fault(struct warp *warp, const struct instruction *in, unsigned lane, oph_cu_result fault,
                const char *what);

#endif
