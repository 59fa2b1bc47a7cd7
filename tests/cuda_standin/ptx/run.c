/* Runs a grid: one block at a time, and its warps in turn. In a warp the lanes that are furthest
 * behind go first, which brings them together again after a branch. */
#include "ptx/machine.h"

#include <fenv.h>
#include <time.h>

/* A warp yields after this many jumps, since it may be spinning on another. */
enum {
    JUMPS_PER_TURN = 1024
};

void warp_fault(struct warp *warp, const struct instruction *in, unsigned lane, oph_cu_result fault,
                const char *what)
{
    struct block *block = warp->block;
    if (block->fault)
        return;
    block->fault = fault;
    COMPLAIN("%s in %s, PTX line %u, block (%u, %u, %u), thread %u", what,
             block->launch->kernel->name, in->line, block->index[0], block->index[1],
             block->index[2], (unsigned)warp->slots[SLOT_WARP][lane] * LANES + lane);
}

static uint32_t enabled_lanes(const struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    if (!in->guard)
        return lanes;
    uint32_t set = 0;
    for (unsigned lane = 0; lane < LANES; lane++)
        set |= (uint32_t)(warp->slots[in->guard][lane] & 1) << lane;
    return lanes & (in->is_guard_negated ? ~set : set);
}

static void move_lanes(struct warp *warp, uint32_t lanes, uint32_t pc)
{
    EACH_LANE (lane, lanes)
        warp->pc[lane] = pc;
}

static bool lacks_members(const struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    uint32_t members = 0;
    EACH_LANE (lane, lanes)
        members |= (uint32_t)INPUT(in->n_inputs - 1, lane);
    return members & warp->live & ~lanes;
}

/* Runs lanes that are at one place until they part, stop or reach `limit`. With `is_forced`, a
 * first instruction that waits for members goes on without them. */
static void run_group(struct warp *warp, uint32_t lanes, uint32_t pc, uint32_t limit,
                      bool is_forced)
{
    const struct instruction *code = warp->block->launch->kernel->code;
    for (; pc < limit && !warp->block->fault; pc++, is_forced = false) {
        const struct instruction *in = &code[pc];
        enum flow flow = in->opcode->flow;
        uint32_t enabled = enabled_lanes(warp, in, lanes);
        if (!enabled)
            continue;
        if (flow == FLOW_WARP_SYNC && !is_forced && lacks_members(warp, in, enabled)) {
            warp->at_sync |= enabled;
            move_lanes(warp, lanes, pc + 1);
            move_lanes(warp, enabled, pc);
            return;
        }
        if (in->opcode->run)
            in->opcode->run(warp, in, enabled);
        if (flow == FLOW_NEXT || flow == FLOW_WARP_SYNC)
            continue;
        move_lanes(warp, lanes, pc + 1);
        if (flow == FLOW_BRANCH)
            move_lanes(warp, enabled, in->target);
        else if (flow == FLOW_EXIT)
            warp->live &= ~enabled;
        else
            warp->at_barrier |= enabled;
        return;
    }
    move_lanes(warp, lanes, pc);
}

static void run_turn(struct warp *warp)
{
    for (int jumps = 0; jumps < JUMPS_PER_TURN && !warp->block->fault; jumps++) {
        uint32_t awake = warp->live & ~warp->at_barrier, ready = awake & ~warp->at_sync;
        if (!awake)
            return;
        uint32_t pc = UINT32_MAX, limit = UINT32_MAX, lanes = 0;
        EACH_LANE (lane, ready ? ready : awake)
            pc = warp->pc[lane] < pc ? warp->pc[lane] : pc;
        EACH_LANE (lane, awake) {
            if (warp->pc[lane] == pc)
                lanes |= 1U << lane;
            else if (warp->pc[lane] > pc && warp->pc[lane] < limit)
                limit = warp->pc[lane];
        }
        warp->at_sync &= ~lanes;
        run_group(warp, lanes, pc, limit, !ready);
    }
}

/* Lets every thread go on, and gives bar.red its result. */
static void open_barrier(struct warp *warps, uint32_t n_warps)
{
    const struct instruction *code = warps->block->launch->kernel->code;
    uint64_t threads = 0, ayes = 0;
    for (struct warp *warp = warps; warp < warps + n_warps; warp++) {
        EACH_LANE (lane, warp->at_barrier) {
            const struct instruction *in = &code[warp->pc[lane] - 1];
            threads++;
            ayes += INPUT(1, lane) & 1;
        }
    }
    for (struct warp *warp = warps; warp < warps + n_warps; warp++) {
        EACH_LANE (lane, warp->at_barrier) {
            const struct instruction *in = &code[warp->pc[lane] - 1];
            RESULT(0, lane) = HAS(in, popc) ? ayes : HAS(in, and) ? ayes == threads : ayes != 0;
        }
        warp->at_barrier = 0;
    }
}

static void set_slot(struct warp *warp, uint32_t slot, uint64_t value)
{
    for (int lane = 0; lane < LANES; lane++)
        warp->slots[slot][lane] = value;
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint32_t count_threads(const struct ptx_launch *launch)
{
    return launch->block[0] * launch->block[1] * launch->block[2];
}

/* Gives whether any thread is left. */
static bool run_round(struct block *block, struct warp *warps, uint32_t n_warps)
{
    uint32_t live = 0, awake = 0;
    uint64_t clock_ns = now_ns();
    for (struct warp *warp = warps; warp < warps + n_warps; warp++) {
        set_slot(warp, SLOT_CLOCK, clock_ns);
        run_turn(warp);
        live |= warp->live;
        awake |= warp->live & ~warp->at_barrier;
    }
    if (live && !awake)
        open_barrier(warps, n_warps);
    if (!block->fault) /* relaxed: it carries no data, and only has to be seen at some time */
        block->fault = atomic_load_explicit(block->launch->stop, memory_order_relaxed);
    return live && !block->fault;
}

static void run_block(struct block *block, struct warp *warps, uint32_t n_warps)
{
    memset(block->shared, GARBAGE, block->shared_bytes);
    for (uint32_t i = 0; i < n_warps; i++) {
        warps[i].live = (uint32_t)low_bits(UINT32_MAX, count_threads(block->launch) - i * LANES);
        memset(warps[i].pc, 0, sizeof warps[i].pc);
        for (uint32_t axis = 0; axis < 3; axis++)
            set_slot(&warps[i], SLOT_CTAID + axis, block->index[axis]);
    }
    while (run_round(block, warps, n_warps))
        continue;
    block_close_windows(block); /* so that the next block notices an unmapping */
}

static void init_slots(struct warp *warp, uint32_t number)
{
    const struct ptx_launch *launch = warp->block->launch;
    for (uint32_t slot = 0; slot < launch->kernel->n_slots; slot++)
        set_slot(warp, slot, launch->kernel->slots[slot]);
    set_slot(warp, SLOT_WARP, number);
    set_slot(warp, SLOT_DYNAMIC_BASE, warp->block->shared_bytes - launch->dynamic_bytes);
    set_slot(warp, SLOT_DYNAMIC_BYTES, launch->dynamic_bytes);
    for (uint32_t lane = 0; lane < LANES; lane++) {
        uint32_t own = 1U << lane, below = own - 1, rest = number * LANES + lane;
        const uint32_t masks[] = {own, below, below | own, ~(below | own), ~below};
        for (size_t i = 0; i < OPH_COUNT(masks); i++)
            warp->slots[SLOT_LANE_MASKS + i][lane] = masks[i];
        warp->slots[SLOT_LANE][lane] = lane;
        for (int axis = 0; axis < 3; rest /= launch->block[axis++]) {
            warp->slots[SLOT_TID + axis][lane] = rest % launch->block[axis];
            warp->slots[SLOT_NTID + axis][lane] = launch->block[axis];
            warp->slots[SLOT_NCTAID + axis][lane] = launch->grid[axis];
        }
    }
}

static bool next_block(struct block *block)
{
    for (int axis = 0; axis < 3; block->index[axis++] = 0)
        if (++block->index[axis] < block->launch->grid[axis])
            return true;
    return false;
}

oph_cu_result ptx_run(struct ptx_launch *launch)
{
    const struct ptx_kernel *kernel = launch->kernel;
    struct block block = {launch, .shared_bytes = kernel->shared_bytes};
    if (launch->dynamic_bytes)
        block.shared_bytes =
            (uint32_t)round_up(kernel->shared_bytes, DYNAMIC_ALIGNMENT) + launch->dynamic_bytes;
    uint32_t n_warps = (count_threads(launch) + LANES - 1) / LANES;
    size_t slot_bytes = sizeof(uint64_t) * LANES * kernel->n_slots;
    size_t local_bytes = LANES * round_up(kernel->local_bytes, 16);
    char *scratch = malloc(n_warps * (slot_bytes + local_bytes) + block.shared_bytes);
    NEED(scratch, CU_OUT_OF_MEMORY);
    launch->scratch = scratch;

    struct warp warps[1024 / LANES];
    for (uint32_t i = 0; i < n_warps; i++, scratch += slot_bytes + local_bytes) {
        warps[i] = (struct warp){&block, (void *)scratch, .local = scratch + slot_bytes};
        memset(warps[i].local, GARBAGE, local_bytes);
        init_slots(&warps[i], i);
    }
    block.shared = scratch;
    fesetenv(FE_DFL_ENV); /* a thread inherits its maker's rounding and flushing */
    do
        run_block(&block, warps, n_warps);
    while (!block.fault && next_block(&block));
    free(launch->scratch);
    return block.fault;
}
