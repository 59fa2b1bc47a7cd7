/* Makes cases up from an op's schema. The same arguments always give the same case. */
#ifndef OPH_TESTER_INVENT_H
#define OPH_TESTER_INVENT_H

#include "case.h"

/* A case has one set of dtypes, and one of sizes. */
size_t oph_invent_dtype_sets(const struct oph_schema *schema);
size_t oph_invent_size_sets(void);

/* Fills an empty case, or gives OPH_NOT_FOUND if the schema takes no such one. `example` may be
 * NULL; otherwise it shows ranks, dtypes and attributes that the op takes. */
OPH_MUST_CHECK oph_status oph_invent_case(const msgpack_object *example, size_t dtype_set,
                                          size_t size_set, struct oph_case *test, oph_error *err);

/* Such as "x: float32[3, 5], k=2", for the caller to free; NULL when memory runs out. */
char *oph_case_spell(const struct oph_case *test);

#endif
