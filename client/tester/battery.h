/* All that `ophost test` does to one op. The daemon's workers must be checking. */
#ifndef OPH_TESTER_BATTERY_H
#define OPH_TESTER_BATTERY_H

#include "case.h"

struct oph_battery {
    oph_connection *connection;
    const struct oph_schema *schema;
    msgpack_object_array examples; /* of the whole plugin */
    size_t n_devices;
    const char *devices[OPH_ANY_DEVICE]; /* the others are held against the first */

    /* What has passed, and the made-up cases for which the op returned an error. */
    size_t n_examples, n_cases, n_refused;
    oph_error refusal; /* of one of those, by preference one that it failed */
};

/* Stops at the first fault, which the error describes with its case. */
OPH_MUST_CHECK oph_status oph_battery_run(struct oph_battery *battery, oph_error *err);

#endif
