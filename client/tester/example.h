/* An example, as protocol/testing.h describes it. No error here names it. */
#ifndef OPH_TESTER_EXAMPLE_H
#define OPH_TESTER_EXAMPLE_H

#include "compare.h"

/* Fills an empty case, which then borrows from the example. */
OPH_MUST_CHECK oph_status oph_example_read(const msgpack_object *example, struct oph_case *test,
                                           oph_error *err);
/* The error gives the first wrong element. */
OPH_MUST_CHECK oph_status oph_example_check(const msgpack_object *example,
                                            const struct oph_schema *schema,
                                            const struct oph_tensors *results, oph_error *err);
/* Takes NULL. */
struct oph_tolerance oph_example_tolerance(const msgpack_object *example);

/* Puts the example's name before the message. device is NULL where it never came to run. */
oph_status oph_example_blame(const msgpack_object *example, const char *device, oph_status status,
                             oph_error *err);

#endif
