/* The passes over the intermediate form, in the order in which they run. */
#ifndef OPH_PASSES_H
#define OPH_PASSES_H

#include "ir/program.h"

/* Gives a loop its own copy of each variable that it only uses within one iteration. */
void oph_pass_localize(struct oph_program *program);
/* Drops the checks that cannot fail, and moves others before their loops. */
void oph_pass_bounds(struct oph_program *program);
/* Drops those that repeat an earlier one. */
void oph_pass_rechecks(struct oph_program *program);
/* Turns each clearing into stores, and leaves out those that would be overwritten unread. */
void oph_pass_clears(struct oph_program *program);
/* Keeps an element in a variable for as long as a loop works on it. */
void oph_pass_accumulators(struct oph_program *program);
/* Drops what has no effect, and makes min and max of the conditions that amount to them. */
void oph_pass_tidy(struct oph_program *program);
/* Moves counters by a condition's truth, in place of a branch. */
void oph_pass_counters(struct oph_program *program);
/* Finds the loops whose iterations are independent. */
void oph_pass_dependences(struct oph_program *program);
/* Chooses the loops that become vector code. */
void oph_pass_vectors(struct oph_program *program);
/* Makes stages of the outermost independent loops. */
void oph_pass_spread(struct oph_program *program);
/* On a device, makes stages of all else that touches a tensor. */
void oph_pass_offload(struct oph_program *program);
/* Finds the serial loops that can stop early. */
void oph_pass_exits(struct oph_program *program);
/* Has a row's later loops fetch the rows that follow. */
void oph_pass_prefetch(struct oph_program *program);
/* Gives light loops a second body, for several iterations at once. No later pass sees that. */
void oph_pass_weave(struct oph_program *program);
/* Says in the notes what became of each loop and check. */
void oph_pass_explain(struct oph_program *program);

void oph_run_passes(struct oph_program *program);

/* ---- What passes share ---- */

/* Counts in each variable's n_reads. */
void oph_count_reads(struct oph_program *program);
/* Takes one statement's reads out of those counts. */
void oph_uncount_reads(struct oph_stmt *stmt);
/* About how many simple operations an expression is. */
double oph_expr_cost(const struct oph_expr *expr);
/* What a part of the reduction starts from. */
const struct oph_expr *oph_first_value(struct oph_reduction reduction);
/* The loop that is all of this one's body, but for declarations that could move into it, and whose
 * bounds are the same in each iteration of `outermost`. Else NULL. */
struct oph_stmt *oph_loop_within(struct oph_stmt *outermost, const struct oph_stmt *loop);
/* Moves those declarations. */
void oph_loop_close_up(struct oph_stmt *loop, struct oph_stmt *inner);

#endif
