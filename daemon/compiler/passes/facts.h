/* What is known at each point of a program, from the loops and conditions around it. */
#ifndef OPH_FACTS_H
#define OPH_FACTS_H

#include "ir/program.h"
#include "polynomial.h"

#define OPH_FACT_BUCKETS 4096

/* value >= 0, provided that proviso >= 0. */
struct oph_fact {
    struct oph_polynomial value, proviso;
    const struct oph_fact *older;
};

struct oph_facts {
    struct oph_stmt **loops; /* around this point, the outermost first */
    int depth;               /* their number */
    int fuel;                /* of the proof that is under way */
    struct oph_undo *undo;
    struct oph_atom *buckets[OPH_FACT_BUCKETS];
};

/* ---- facts.c ---- */

/* Of an int64 expression. An exact one takes each operation that may wrap as an atom. A modular
 * one equals the expression modulo 2^64, and so equals it wherever it is in an index's range. */
struct oph_polynomial oph_polynomial_of(struct oph_facts *facts, const struct oph_expr *expr,
                                        bool is_modular);
/* The number of loops that it takes for its value to change; INT_MAX if it reads a tensor. */
int oph_depth_of(const struct oph_expr *expr);
/* The one that changes most often, other than `kept`, or NULL. */
struct oph_atom *oph_innermost_atom(const struct oph_polynomial *p, const struct oph_atom *kept);
struct oph_atom *oph_atom_of(struct oph_facts *facts, const struct oph_expr *expr);

void oph_facts_assume(struct oph_facts *facts, const struct oph_expr *condition, bool truth);
/* Goes into a statement's `body`, or with `is_otherwise` its other block. */
void oph_facts_enter(struct oph_facts *facts, struct oph_stmt *stmt, bool is_otherwise);
/* Goes past a statement. */
void oph_facts_pass(struct oph_facts *facts, const struct oph_stmt *stmt);
/* Forgets all that came after `mark`, which is an earlier value of facts->undo. */
void oph_facts_leave(struct oph_facts *facts, const struct oph_undo *mark);

/* It may change what *link leads to, and then says what the walk does with that. */
enum oph_step {
    OPH_ENTER,
    OPH_PASS,
    OPH_VISIT
};
typedef enum oph_step oph_facts_visitor(void *arg, struct oph_facts *facts, struct oph_stmt **link);
void oph_facts_walk(struct oph_facts *facts, struct oph_stmt **block, oph_facts_visitor *visit,
                    void *arg);
void oph_facts_walk_program(struct oph_program *program, oph_facts_visitor *visit, void *arg);

/* ---- prove.c ---- */

/* Whether p >= 0 is sure; whether a <= b is; and whether a condition is. */
bool oph_prove(struct oph_facts *facts, struct oph_polynomial p);
bool oph_prove_at_most(struct oph_facts *facts, const struct oph_expr *a, const struct oph_expr *b);
bool oph_prove_condition(struct oph_facts *facts, const struct oph_expr *condition);
/* A condition that can be tested inside only `depth` loops, and under which the index is in range.
 * It is false where none was found. A depth below 0 allows only a constant. */
const struct oph_expr *oph_prove_in_range(struct oph_facts *facts, const struct oph_expr *index,
                                          const struct oph_expr *extent, int depth);
/* An upper bound with a `direction` of 1, and a lower with -1. It has no atom that is deeper than
 * `depth`, other than `kept`, and is lost where there is none. */
struct oph_polynomial oph_bound(struct oph_facts *facts, struct oph_polynomial p, int direction,
                                int depth, const struct oph_atom *kept);

#endif
