/* Loads, stores and atomics, each checked for bounds and alignment. */
#include "ptx/machine.h"

static bool window_holds(const struct ptx_window *window, uint64_t address, unsigned size_bytes)
{
    uint64_t offset = address - window->base;
    return offset < window->size_bytes && size_bytes <= window->size_bytes - offset;
}

static const struct ptx_window *global_window(struct block *block, uint64_t address, bool is_write)
{
    struct ptx_window *windows = block->windows[is_write];
    for (int i = 0; i < WINDOWS; i++)
        if (window_holds(&windows[i], address, 1))
            return &windows[i];
    struct ptx_window *window = &windows[block->next_window++ % WINDOWS];
    block->launch->close(*window);
    *window = block->launch->open(block->launch->device, address, is_write);
    return window;
}

void block_close_windows(struct block *block)
{
    for (int i = 0; i < 2 * WINDOWS; i++)
        block->launch->close(block->windows[i / WINDOWS][i % WINDOWS]);
    memset(block->windows, 0, sizeof block->windows);
    block->next_window = 0;
}

/* An address that is not in the space that the instruction names gets an empty window. */
static struct ptx_window window_of(struct warp *warp, const struct instruction *in, unsigned lane,
                                   uint64_t address, bool is_write)
{
    struct block *block = warp->block;
    const struct ptx_kernel *kernel = block->launch->kernel;
    uint64_t base = address >> SPACE_SHIFT << SPACE_SHIFT;
    if (!base && !HAS(in, local) && !HAS(in, param))
        return *global_window(block, address, is_write);
    if (HAS(in, global) || HAS(in, const))
        return (struct ptx_window){0};
    if (base == SHARED_BASE && !HAS(in, local))
        return (struct ptx_window){base, block->shared_bytes, block->shared, NULL};
    if (base == LOCAL_BASE)
        return (struct ptx_window){base, kernel->local_bytes,
                                   warp->local + lane * round_up(kernel->local_bytes, 16), NULL};
    if (base == PARAMETER_BASE && !is_write)
        return (struct ptx_window){base, kernel->parameter_bytes, block->launch->parameters, NULL};
    return (struct ptx_window){0};
}

/* The host's bytes for a generic address, or NULL once the fault is reported. */
static char *access_bytes(struct warp *warp, const struct instruction *in, unsigned lane,
                          uint64_t address, unsigned size_bytes, bool is_write)
{
    struct ptx_window window = window_of(warp, in, lane, address, is_write);
    bool is_aligned = !(address & (size_bytes - 1));
    if (is_aligned && window_holds(&window, address, size_bytes))
        return window.bytes + (address - window.base);
    char what[96];
    snprintf(what, sizeof what, "%s %s of %u bytes at %#llx", is_aligned ? "illegal" : "misaligned",
             is_write ? "write" : "read", size_bytes, (unsigned long long)address);
    warp_fault(warp, in, lane, is_aligned ? CU_ILLEGAL_ADDRESS : CU_MISALIGNED_ADDRESS, what);
    return NULL;
}

static char *operand_bytes(struct warp *warp, const struct instruction *in, unsigned lane,
                           bool is_write)
{
    uint64_t address = INPUT(0, lane) + (uint64_t)in->offset;
    if (HAS(in, shared))
        address = SHARED_BASE + (uint32_t)address;
    return access_bytes(warp, in, lane, address, type_bytes(in->type) * vector_length(in),
                        is_write);
}

/* Relaxed atomics, since kernels on two streams may share a word on purpose. */
static uint64_t load(const void *bytes, unsigned size_bytes)
{
#define LOAD(type) __atomic_load_n((const type *)bytes, __ATOMIC_RELAXED)
    if (size_bytes >= 4)
        return size_bytes == 4 ? LOAD(uint32_t) : LOAD(uint64_t);
    return size_bytes == 2 ? LOAD(uint16_t) : LOAD(uint8_t);
}

static void store(void *bytes, unsigned size_bytes, uint64_t value)
{
    if (size_bytes == 8)
        __atomic_store_n((uint64_t *)bytes, value, __ATOMIC_RELAXED);
    else if (size_bytes == 4)
        __atomic_store_n((uint32_t *)bytes, (uint32_t)value, __ATOMIC_RELAXED);
    else if (size_bytes == 2)
        __atomic_store_n((uint16_t *)bytes, (uint16_t)value, __ATOMIC_RELAXED);
    else
        __atomic_store_n((uint8_t *)bytes, (uint8_t)value, __ATOMIC_RELAXED);
}

static bool exchange(void *bytes, unsigned size_bytes, uint64_t old, uint64_t value)
{
#define SWAP(type) __sync_bool_compare_and_swap((type *)bytes, (type)old, (type)value)
    return size_bytes == 8 ? SWAP(uint64_t) : size_bytes == 4 ? SWAP(uint32_t) : SWAP(uint16_t);
}

static void run_load(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    unsigned size = type_bytes(in->type), count = vector_length(in);
    EACH_LANE (lane, lanes) {
        const char *bytes = operand_bytes(warp, in, lane, false);
        for (size_t i = 0; bytes && i < count; i++)
            RESULT(i, lane) = extend(in->type, load(bytes + i * size, size));
    }
}

static void run_store(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    unsigned size = type_bytes(in->type), count = vector_length(in);
    EACH_LANE (lane, lanes) {
        char *bytes = operand_bytes(warp, in, lane, true);
        for (size_t i = 0; bytes && i < count; i++)
            store(bytes + i * size, size, INPUT(1 + i, lane));
    }
}

static uint64_t add_reals(struct type type, uint64_t a, uint64_t b)
{
    uint64_t sum = 0;
    for (unsigned shift = 0; shift <= 16U * type.is_pair; shift += 16)
        sum |= real_pack(type, real_unpack(type, a >> shift) + real_unpack(type, b >> shift))
               << shift;
    return sum;
}

static uint64_t updated(const struct instruction *in, uint64_t old, uint64_t b, uint64_t c)
{
    b = low_bits(b, 8 * type_bytes(in->type));
    if (in->type.family & REAL)
        return add_reals(in->type, old, b);
    if (HAS(in, cas))
        return old == b ? c : old;
    if (HAS(in, inc))
        return old >= b ? 0 : old + 1;
    if (HAS(in, dec))
        return !old || old > b ? b : old - 1;
    return HAS(in, exch) ? b : integer_combine(in, old, b);
}

static void run_atomic(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    unsigned size = type_bytes(in->type);
    EACH_LANE (lane, lanes) {
        char *bytes = operand_bytes(warp, in, lane, true);
        if (!bytes)
            return;
        uint64_t old;
        do
            old = load(bytes, size);
        while (!exchange(bytes, size, old, updated(in, old, INPUT(1, lane), INPUT(2, lane))));
        RESULT(0, lane) = old;
    }
}

static uint64_t convert_address(const struct instruction *in, const uint64_t *x)
{
    if (!HAS(in, shared))
        return x[0];
    return HAS(in, to) ? x[0] - SHARED_BASE : SHARED_BASE + (uint32_t)x[0];
}

static uint64_t is_in_space(const struct instruction *in, const uint64_t *x)
{
    uint64_t base = HAS(in, shared) ? SHARED_BASE : HAS(in, local) ? LOCAL_BASE : 0;
    return x[0] >> SPACE_SHIFT == base >> SPACE_SHIFT;
}

static void run_fence(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    (void)warp, (void)in, (void)lanes;
    __sync_synchronize();
}

#define SPACES "global shared local const param "
#define UPDATES "hint global shared and or xor add min max inc dec "

const struct opcode access_opcodes[] = {
    {"ld", INTEGER | REAL, 1, 2, SPACES "hint v2 v4 v8", .run = run_load},
    {"ldu", INTEGER | REAL, 1, 1, "global v2 v4", .run = run_load},
    {"st", INTEGER | REAL, 2, 10, SPACES "hint v2 v4 v8", run_store, .has_no_result = true},
    {"atom", INTEGER, 2, 3, UPDATES "exch cas", .run = run_atomic},
    {"atom", REAL, 2, 2, "hint global shared add noftz", .run = run_atomic},
    {"red", INTEGER, 2, 2, UPDATES, run_atomic, .has_no_result = true},
    {"red", REAL, 2, 2, "hint global shared add noftz", run_atomic, .has_no_result = true},
    {"cvta", INTEGER, 1, 1, SPACES "to", run_bits, .bits = convert_address},
    {"isspacep", 0, 1, 1, "global shared local", run_bits, .bits = is_in_space},
    {"membar", 0, 0, 0, "hint gl", run_fence, .has_no_result = true},
    {"fence", 0, 0, 0, "hint sc", run_fence, .has_no_result = true},
    {"prefetch", 0, 1, 1, "hint global local L1 L2", .has_no_result = true},
    {0},
};
