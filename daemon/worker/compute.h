/* One compute: from activating the device to waiting for it. */
#ifndef OPH_WORKER_COMPUTE_H
#define OPH_WORKER_COMPUTE_H

#include "frame.h"

union oph_returned {
    ffi_arg integer; /* libffi widens the narrow ones */
    float single;
    double wide;
    void *pointer;
};

static inline bool oph_frame_has_fault(const struct oph_frame *frame)
{
    return atomic_load_explicit(&frame->context.fault, memory_order_relaxed);
}

/* The error of a function that returned `code` or called oph_fail. `who` starts the message. */
OPH_COLD oph_status oph_frame_report(struct oph_frame *frame, const char *who, int code,
                                     oph_error *err);

/* Waits for what the op's code has queued. A device that is lost ends the worker. */
OPH_MUST_CHECK oph_status oph_compute_wait(struct oph_frame *frame, oph_error *err);

/* The arguments have been placed. */
OPH_MUST_CHECK oph_status oph_compute(struct oph_frame *frame, oph_error *err);

#endif
