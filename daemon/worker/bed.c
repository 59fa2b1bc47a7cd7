/* Ties a sleeping thread to a CPU, and frees it again. A failure only costs time. */
#include "bed.h"

/* From call to call. On a crowded machine sleeps are long too, but a tie there cuts the rate. */
#define RARE_CALL_NS (500 * OPH_US)
/* By then, sharing a CPU has cost as much as waking another would. */
#define BURST_CALLS 48

static int callers_cpu(struct oph_lane_memory *memory)
{
    return atomic_load_explicit(&memory->client.cpu, memory_order_relaxed);
}

/* Whether the thread may run on that CPU and on another. */
static bool has_choice(cpu_set_t *out_allowed, int cpu)
{
    return cpu >= 0 && cpu < CPU_SETSIZE &&
           sched_getaffinity(0, sizeof *out_allowed, out_allowed) == 0 &&
           CPU_ISSET(cpu, out_allowed) && CPU_COUNT(out_allowed) > 1;
}

void oph_bed_enter(struct oph_bed *bed, struct oph_lane_memory *memory)
{
    bed->cpu = callers_cpu(memory);
    if (bed->n_doubts >= OPH_BED_UNTIED_DOUBTS || !has_choice(&bed->allowed, bed->cpu))
        return;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(bed->cpu, &one);
    /* First, so that a caller who comes meanwhile yields to us. */
    atomic_store_explicit(&memory->worker.cpu, bed->cpu, memory_order_relaxed);
    /* It fails when a call has come, which is no time to move. */
    bed->is_tied = atomic_compare_exchange_strong_explicit(&memory->worker.asleep, &(uint32_t){1},
                                                           OPH_ASLEEP_TIED, memory_order_seq_cst,
                                                           memory_order_seq_cst) &&
                   sched_setaffinity(0, sizeof one, &one) == 0;
}

void oph_bed_leave(struct oph_bed *bed, struct oph_lane_memory *memory, uint32_t number)
{
    cpu_set_t cpus;
    /* Whoever has set other CPUs meanwhile, as with taskset, has the last word. */
    if (bed->is_tied && sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1 &&
        CPU_ISSET(bed->cpu, &cpus))
        sched_setaffinity(0, sizeof bed->allowed, &bed->allowed);
    bed->n_calls_left = bed->is_tied ? BURST_CALLS : 0;
    bed->is_tied = false;
    uint64_t now = oph_now_ns();
    bool is_rare = now - bed->woke_ns > (number - bed->number) * RARE_CALL_NS;
    bed->woke_ns = now;
    bed->number = number;
    if (!is_rare)
        oph_bed_hold_off(bed);
    else if (callers_cpu(memory) != bed->cpu)
        bed->n_doubts += bed->n_doubts < OPH_BED_MAX_DOUBTS;
    else
        bed->n_doubts -= bed->n_doubts > 0;
}

void oph_bed_step_aside(struct oph_lane_memory *memory)
{
    cpu_set_t allowed, others;
    int cpu = sched_getcpu();
    if (cpu != callers_cpu(memory) || !has_choice(&allowed, cpu))
        return;
    others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
