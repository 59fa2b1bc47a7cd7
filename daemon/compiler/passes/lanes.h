/* How the values of a loop differ between neighbouring iterations, were those a vector's lanes. */
#ifndef OPH_LANES_H
#define OPH_LANES_H

#include "ir/program.h"

enum oph_access_kind {
    OPH_CONTIGUOUS,
    OPH_STRIDED,
    OPH_GATHERED
};

/* Sets each variable's `spread`, until oph_lanes_end. Gives NULL, or why there can be no lanes. */
const char *oph_lanes_begin(struct oph_stmt *loop);
void oph_lanes_end(struct oph_stmt *loop);

enum oph_spread oph_spread_of(const struct oph_expr *expr);
/* Of a load that is not uniform. */
enum oph_access_kind oph_access_kind_of(const struct oph_expr *element);
/* Whether a vector does it in whole, and not a lane at a time. */
bool oph_has_vector_form(const struct oph_expr *expr, bool precise);

#endif
