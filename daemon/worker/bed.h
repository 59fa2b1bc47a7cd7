/* Where a lane's thread sleeps. A caller that waits leaves its CPU free, and to switch there costs
 * a fraction of waking an idle one. So the thread ties itself to its caller's CPU while it sleeps,
 * for as long as calls are rare and mostly come from that one. */
#ifndef OPH_WORKER_BED_H
#define OPH_WORKER_BED_H

#include "protocol/lane.h"

#include <sched.h>

/* A wrong guess costs nothing unless that CPU is busy, so a few are borne. */
#define OPH_BED_UNTIED_DOUBTS 4
#define OPH_BED_MAX_DOUBTS 7

/* All zero is a fresh one. */
struct oph_bed {
    int cpu;               /* the caller's, when this sleep began */
    unsigned n_doubts;     /* wrong guesses of the caller's CPU, less right ones */
    unsigned n_calls_left; /* before a burst is worth a move to another CPU; or 0 */
    uint32_t number;       /* of the call that ended the last sleep */
    uint64_t woke_ns;
    bool is_tied;
    cpu_set_t allowed; /* while it is tied */
};

void oph_bed_enter(struct oph_bed *bed, struct oph_lane_memory *memory);
/* Before any op runs, since its threads would inherit the tie. */
void oph_bed_leave(struct oph_bed *bed, struct oph_lane_memory *memory, uint32_t number);
/* For a thread that is going to spin: moves it off its caller's CPU, if it is there. */
void oph_bed_step_aside(struct oph_lane_memory *memory);

/* Before each wait. Back to back, two CPUs are several times quicker than one. */
static inline void oph_bed_count_call(struct oph_bed *bed, struct oph_lane_memory *memory)
{
    if (OPH_UNLIKELY(bed->n_calls_left) && --bed->n_calls_left == 0)
        oph_bed_step_aside(memory);
}

/* The next few sleeps are not tied. */
static inline void oph_bed_hold_off(struct oph_bed *bed)
{
    bed->n_doubts = OPH_BED_MAX_DOUBTS;
}

#endif
