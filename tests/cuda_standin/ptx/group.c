/* Instructions that steer lanes or work across them. run.c does the steering. */
#include "ptx/machine.h"

/* The last input of each .sync instruction is its set of members. */
static uint32_t members(struct warp *warp, const struct instruction *in, unsigned lane)
{
    return (uint32_t)INPUT(in->n_inputs - 1, lane);
}

/* The lane to read from, or -1 if that is out of range. */
static int shuffle_source(const struct instruction *in, int lane, uint64_t b, uint64_t c)
{
    int step = (int)(b & 31), segment = (int)(c >> 8 & 31), first = lane & segment;
    int bound = first | ((int)(c & 31) & ~segment);
    if (HAS(in, up))
        return lane - step >= bound ? lane - step : -1;
    int source = HAS(in, down)   ? lane + step
                 : HAS(in, bfly) ? lane ^ step
                                 : first | (step & ~segment);
    return source <= bound ? source : -1;
}

/* What an absent lane gives is undefined, so it is garbage here. */
static void run_shuffle(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    uint64_t values[LANES];
    memcpy(values, warp->slots[in->inputs[0]], sizeof values);
    EACH_LANE (lane, lanes) {
        int source = shuffle_source(in, (int)lane, INPUT(1, lane), INPUT(2, lane));
        unsigned from = source < 0 ? lane : (unsigned)source;
        bool is_present = (lanes & members(warp, in, lane)) >> from & 1;
        RESULT(0, lane) = is_present ? values[from] : UINT64_MAX;
        RESULT(1, lane) = source >= 0;
    }
}

static void run_vote(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    uint32_t ayes = 0;
    EACH_LANE (lane, lanes)
        ayes |= (uint32_t)(INPUT(0, lane) & 1) << lane;
    EACH_LANE (lane, lanes) {
        uint32_t voters = lanes & members(warp, in, lane), votes = ayes & voters;
        bool is_all = votes == voters;
        RESULT(0, lane) = HAS(in, ballot) ? votes
                          : HAS(in, any)  ? votes != 0
                                          : is_all || (HAS(in, uni) && !votes);
    }
}

static void run_reduce(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    uint64_t values[LANES];
    memcpy(values, warp->slots[in->inputs[0]], sizeof values);
    EACH_LANE (lane, lanes) {
        uint64_t total = values[lane];
        EACH_LANE (other, lanes & members(warp, in, lane) & ~(1U << lane))
            total = integer_combine(in, total, values[other]);
        RESULT(0, lane) = total;
    }
}

static void run_active_mask(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    EACH_LANE (lane, lanes)
        RESULT(0, lane) = lanes;
}

static void run_trap(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    warp_fault(warp, in, (unsigned)__builtin_ctz(lanes), CU_LAUNCH_FAILED, "trap");
}

static void run_assertion(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    warp_fault(warp, in, (unsigned)__builtin_ctz(lanes), CU_ASSERT, "failed assertion");
}

const struct opcode group_opcodes[] = {
    {"bra", 0, 0, 0, "uni", .flow = FLOW_BRANCH, true},
    {"exit", 0, 0, 0, "", .flow = FLOW_EXIT, true},
    {"trap", 0, 0, 0, "", run_trap, .has_no_result = true},
    {"__assertfail", 0, 0, 0, "", run_assertion, .has_no_result = true},
    {"nanosleep", INTEGER, 1, 1, "", .has_no_result = true},
    {"bar", 0, 1, 1, "cta sync", .flow = FLOW_BARRIER, true},
    {"barrier", 0, 1, 1, "cta sync aligned", .flow = FLOW_BARRIER, true},
    {"bar", ANY, 2, 2, "cta red popc and or", .flow = FLOW_BARRIER},
    {"barrier", ANY, 2, 2, "cta red popc and or aligned", .flow = FLOW_BARRIER},
    {"bar", 0, 1, 1, "warp sync", .flow = FLOW_WARP_SYNC, true},
    {"shfl", BITS, 4, 4, "sync up down bfly idx", run_shuffle, .flow = FLOW_WARP_SYNC},
    {"vote", ANY, 2, 2, "sync all any uni ballot", run_vote, .flow = FLOW_WARP_SYNC},
    {"redux", INTEGER, 2, 2, "sync add min max and or xor", run_reduce, .flow = FLOW_WARP_SYNC},
    {"activemask", BITS, 0, 0, "", .run = run_active_mask},
    {0},
};
