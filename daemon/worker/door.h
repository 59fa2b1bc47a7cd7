/* The worker's end of the door, and the regions that came through it. */
#ifndef OPH_WORKER_DOOR_H
#define OPH_WORKER_DOOR_H

#include "protocol/lane.h"

/* Relaxed: a client changes a region only while none of its calls use it. */
struct oph_mapping {
    char *_Atomic base;
    _Atomic uint64_t size_bytes;
};

struct oph_door_state {
    _Atomic uint32_t n_knocks; /* its release publishes `regions` */
    struct oph_mapping regions[OPH_MAX_REGIONS];
};

extern struct oph_door_state oph_door;

/* Consumes fd, and starts the thread that answers it. */
OPH_MUST_CHECK oph_status oph_door_open(int fd, oph_error *err);

/* Takes every knock that is waiting. Any thread. */
void oph_door_answer(void);

static inline uint32_t oph_door_knocks(void)
{
    return atomic_load_explicit(&oph_door.n_knocks, memory_order_acquire);
}

static inline void oph_door_catch_up(uint16_t n_knocks)
{
    if (OPH_UNLIKELY((uint16_t)oph_door_knocks() != n_knocks))
        oph_door_answer();
}

#endif
