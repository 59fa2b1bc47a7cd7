/* The interface that a worker runs every compute through. */
#ifndef OPH_DEVICE_H
#define OPH_DEVICE_H

#include "protocol/base.h"

/* Append only. After `open`, any lane's thread may call these. */
struct oph_device_ops {
    const char *name;
    oph_device device;
    oph_status (*open)(int n_threads, oph_error *err);
    /* Optional: makes the device current on this thread. */
    oph_status (*activate)(oph_error *err);
    /* Optional: waits for whatever produced the inputs, where the lane does not order them. */
    oph_status (*await_inputs)(oph_error *err);
    /* Waits for the op's work and collects its asynchronous errors. */
    oph_status (*synchronise)(oph_error *err);
    /* Undoes what the op may have left set on this thread. The caller has its answer by then. */
    void (*reset)(void);
};

extern const struct oph_device_ops oph_cpu_device;

/* Puts this thread's floating-point mode back to the default. */
void oph_cpu_reset_float_mode(void);
/* Waits until this thread's streaming stores can be seen by other CPUs. */
void oph_cpu_flush_stores(void);

#endif
