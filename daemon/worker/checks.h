/* What a worker adds to each call under `ophost test`. A fault that it finds ends the worker. */
#ifndef OPH_WORKER_CHECKS_H
#define OPH_WORKER_CHECKS_H

#include "frame.h"

extern bool oph_checks_are_on;

/* Comes first in main. Where checks are wanted, it starts the program over with the sanitizer. */
void oph_checks_start(char **argv);
/* After oph_guard_init, whose handler then gets the faults that are not on a guard page. */
void oph_checks_catch_faults(void);

/* Calls `compute` on guarded copies of the frame's tensors. One call at a time. */
OPH_MUST_CHECK oph_status oph_checks_compute(struct oph_frame *frame,
                                             oph_status (*compute)(struct oph_frame *, oph_error *),
                                             oph_error *err);
/* Does for outputs that have been placed on a device what that does on the host. */
OPH_MUST_CHECK oph_status oph_checks_poison_placed(struct oph_frame *frame, oph_error *err);

#endif
