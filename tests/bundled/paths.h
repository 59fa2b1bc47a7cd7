/* Runs the bundled ops in this process, through the path that a test chooses. */
#ifndef PATHS_H
#define PATHS_H

#include "cases.h"
#include "math_probe.h"
#include "ops.h"
#include "path.h"

#ifdef __x86_64__
#define N_PATHS 4
#else
#define N_PATHS 2
#endif

extern const struct choice {
    const char *name;
    const struct oph_path *path;
    probe_function *probe;
} * chosen;

/* False, with a visible skip, when this CPU cannot run that path. */
bool choose(int index);

/* It cuts each loop into the shortest ranges allowed. */
extern oph_context context;
extern int most_ranges;    /* of any loop so far */
extern int64_t set_extent; /* the last that an op set */

int call_op(const struct call *call);

#endif
