/* The timed part of a spin: yielding, and backing off. */
#include "protocol/spin.h"

#define SPIN_NS (50 * OPH_US)
/* Over the cost of a yield or two, or two ends that have once yielded keep each other at it. */
#define YIELD_FROM_NS (4 * OPH_US)
#define SLOW_YIELD_NS (500 * OPH_US)
#define YIELD_BAN_FACTOR 100
#define MAX_YIELD_BAN_NS (500 * OPH_MS)
#define MAX_SKIPS 63

/* A slow yield gave a whole time slice to a busy stranger. A sleeper would have preempted it. */
static uint64_t yield(struct oph_spinner *spinner, uint64_t before)
{
    sched_yield();
    uint64_t now = oph_now_ns(), took = now - before;
    if (took > SLOW_YIELD_NS)
        spinner->yield_after_ns = now + OPH_MIN(took * YIELD_BAN_FACTOR, MAX_YIELD_BAN_NS);
    return now;
}

static bool spin_for_a_time(struct oph_spinner *spinner, const struct oph_spin_goal *goal)
{
    uint64_t start = oph_now_ns();
    for (uint64_t now = start; !oph_spin_arrived(goal);) {
        bool shared = oph_spin_shares_cpu(goal), may_yield = now >= spinner->yield_after_ns;
        if (now - start > SPIN_NS || (shared && !may_yield) ||
            atomic_load_explicit(goal->give_up, memory_order_relaxed))
            return false;
        if (may_yield && (shared || now - start > YIELD_FROM_NS)) {
            now = yield(spinner, now);
        } else {
            oph_cpu_relax();
            now = oph_now_ns();
        }
    }
    return true;
}

bool oph_spin_on(struct oph_spinner *spinner, const struct oph_spin_goal *goal)
{
    spinner->was_prompt = false;
    if (spinner->n_skips) {
        spinner->n_skips--;
        return oph_spin_arrived(goal);
    }
    if (spin_for_a_time(spinner, goal)) {
        spinner->penalty = 0;
        return true;
    }
    spinner->n_skips = spinner->penalty;
    spinner->penalty = OPH_MIN(spinner->penalty * 2 + 1, MAX_SKIPS);
    return false;
}
