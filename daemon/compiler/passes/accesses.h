/* Which elements a loop reads and writes. */
#ifndef OPH_ACCESSES_H
#define OPH_ACCESSES_H

#include "facts.h"

#define OPH_MAX_ACCESSES 256 /* different ones, to the tensors that one loop writes */

struct oph_range {
    struct oph_polynomial low, high;
};

struct oph_access {
    const struct oph_expr *element;
    struct oph_spot spot;
    bool is_write;
    /* For each axis: in one iteration, as a function of the loop's variable; and in all. */
    struct oph_range *each, *all;
};

struct oph_accesses {
    struct oph_facts *facts;
    struct oph_stmt *loop;
    struct oph_access *items;
    size_t count;
    bool is_incomplete;
};

/* Those to each tensor that the loop writes and does not allocate. `facts` are those before the
 * loop; on return they are those inside it. */
struct oph_accesses oph_accesses_find(struct oph_facts *facts, struct oph_stmt *loop);
/* Whether the two never touch one element; and whether they do so only within one iteration. */
bool oph_accesses_never_meet(const struct oph_accesses *accesses, const struct oph_access *a,
                             const struct oph_access *b);
bool oph_accesses_keep_apart(const struct oph_accesses *accesses, const struct oph_access *a,
                             const struct oph_access *b);

#endif
