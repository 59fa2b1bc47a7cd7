/* Each index is proved in range, or tested once before a loop, or else checked where it is used.
 * A loop with such a test gets a fallback: a plain copy that checks as it goes, so that it fails
 * only where Python would. */
#include "facts.h"
#include "passes.h"

#include <limits.h>

#define MAX_GUARDS 64 /* of one loop */
#define UNSAFE INT_MAX

static bool add_guard(struct oph_loop *loop, const struct oph_expr *guard)
{
    if (guard->op == OPH_X_AND)
        return add_guard(loop, guard->operands[0]) && add_guard(loop, guard->operands[1]);
    for (size_t i = 0; i < loop->n_guards; i++)
        if (oph_expr_equal(loop->guards[i], guard))
            return true;
    if (loop->n_guards == MAX_GUARDS)
        return false;
    *OPH_APPEND(loop->guards, loop->n_guards) = guard;
    return true;
}

static const struct oph_expr *from_end(const struct oph_stmt *index)
{
    return oph_binary(OPH_X_ADD, index->extent, index->value);
}

static void judge_index(struct oph_facts *facts, struct oph_stmt *index)
{
    /* Until a check is dropped, its `step` holds what the index then means. */
    index->step =
        oph_prove_at_most(facts, index->value, oph_index(-1)) ? from_end(index) : index->value;
    index->safe_depth = UNSAFE;
    for (int depth = -1; depth < facts->depth && index->safe_depth == UNSAFE; depth++) {
        const struct oph_expr *guard = oph_prove_in_range(facts, index->step, index->extent, depth);
        if (oph_is_integer(guard, 1))
            index->safe_depth = 0;
        else if (!oph_is_constant(guard) && add_guard(&facts->loops[depth]->loop, guard))
            index->safe_depth = depth + 1;
    }
}

static enum oph_step judge(__attribute__((unused)) void *arg, struct oph_facts *facts,
                           struct oph_stmt **link)
{
    struct oph_stmt *stmt = *link;
    if (stmt->kind == OPH_S_INDEX)
        judge_index(facts, stmt);
    if (stmt->kind != OPH_S_CHECK || !oph_prove_condition(facts, stmt->value))
        return OPH_ENTER;
    *link = stmt->next;
    return OPH_VISIT;
}

static const struct oph_expr *all_of(const struct oph_expr *const *guards, size_t count)
{
    return count == 1 ? guards[0]
                      : oph_binary(OPH_X_AND, all_of(guards, count / 2),
                                   all_of(guards + count / 2, count - count / 2));
}

/* False when the statement is no longer needed. */
static bool settle_index(struct oph_stmt *index, int n_guarded)
{
    const struct oph_expr *meaning = oph_steal(&index->step);
    if (index->safe_depth > n_guarded)
        return true;
    if (!meaning->has_load) {
        index->var->replacement = meaning;
        return false;
    }
    *index = (struct oph_stmt){index->next, OPH_S_LET, index->spot, index->var, .value = meaning};
    return true;
}

/* The guards of the outermost `n_guarded` loops hold here. */
static void apply(struct oph_stmt **link, int depth, int n_guarded)
{
    for (struct oph_stmt *stmt; (stmt = *link);) {
        OPH_EACH_EXPR (expr, stmt)
            *expr = oph_expr_rewrite(*expr);
        if (stmt->kind == OPH_S_INDEX && !settle_index(stmt, n_guarded)) {
            *link = stmt->next;
            continue;
        }
        if (stmt->loop.n_guards) {
            struct oph_stmt *fallback = oph_stmt_clone(stmt);
            apply(&fallback, depth, depth);
            *link = OPH_STMT(IF, .next = oph_steal(&stmt->next), .spot = stmt->spot,
                             .value = all_of(stmt->loop.guards, stmt->loop.n_guards), .body = stmt,
                             .otherwise = fallback, .has_fallback = true);
        }
        apply(&stmt->body, depth + (stmt->kind == OPH_S_FOR), n_guarded);
        apply(&stmt->otherwise, depth, n_guarded);
        link = &(*link)->next;
    }
}

void oph_pass_bounds(struct oph_program *program)
{
    oph_facts_walk_program(program, judge, NULL);
    apply(&program->body, 0, UNSAFE - 1);
}
