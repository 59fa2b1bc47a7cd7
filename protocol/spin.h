/* How a lane's end waits before it sleeps. docs/architecture.md gives the reason for each rule. */
#ifndef OPH_SPIN_H
#define OPH_SPIN_H

#include "protocol/lane.h"

#include <sched.h>

/* One end's memory of its waits, in its private memory. All zero is a fresh one. */
struct oph_spinner {
    uint32_t n_skips; /* waits that go straight to sleep */
    uint32_t penalty; /* n_skips after the next spin that fails */
    uint64_t yield_after_ns;
    bool was_prompt; /* the last wait ended before the clock was read */
};

struct oph_spin_goal {
    _Atomic uint32_t *word;
    uint32_t number;
    _Atomic uint32_t *give_up; /* ends the spin when it is not 0 */
    struct oph_lane_end *self, *peer;
    /* What the peer writes just before the word. Fetched alongside, it costs no wait of its own. */
    const char *payload;
    size_t payload_bytes;
};

static inline void oph_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Acquire pairs with oph_lane_publish. */
static inline bool oph_spin_arrived(const struct oph_spin_goal *goal)
{
    return atomic_load_explicit(goal->word, memory_order_acquire) == goal->number;
}

/* Publishes our CPU. True when the peer is on it too, and so cannot run while we spin. */
static inline bool oph_spin_shares_cpu(const struct oph_spin_goal *goal)
{
    int cpu = sched_getcpu();
    if (OPH_UNLIKELY(atomic_load_explicit(&goal->self->cpu, memory_order_relaxed) != cpu))
        atomic_store_explicit(&goal->self->cpu, cpu, memory_order_relaxed);
    return atomic_load_explicit(&goal->peer->cpu, memory_order_relaxed) == cpu;
}

bool oph_spin_on(struct oph_spinner *spinner, const struct oph_spin_goal *goal);

/* True when the word has been set; false when it is time to sleep. */
static inline bool oph_spin(struct oph_spinner *spinner, const struct oph_spin_goal *goal)
{
    if (OPH_LIKELY(!oph_spin_shares_cpu(goal) && !spinner->n_skips)) {
        /* A prompt answer should not pay for reading the clock. */
        for (int i = 0; i < 32; i++) {
            if (oph_spin_arrived(goal)) {
                spinner->penalty = 0;
                spinner->was_prompt = true;
                return true;
            }
            oph_cpu_relax();
            for (size_t at = 0; at < goal->payload_bytes; at += 64)
                __builtin_prefetch(goal->payload + at);
        }
    }
    return oph_spin_on(spinner, goal);
}

#endif
