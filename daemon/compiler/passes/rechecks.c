/* Drops the check of an index that has just passed the same one. */
#include "passes.h"

#define MAX_KEPT 16

struct passed {
    const struct oph_stmt *checks[MAX_KEPT]; /* some are NULL */
    size_t count;
};

static void forget_changed(struct passed *passed, struct oph_stmt *stmt)
{
    uint64_t changed = oph_stmt_stamp(stmt);
    for (size_t i = 0; i < MAX_KEPT; i++)
        if (passed->checks[i] && oph_expr_has_stamp(passed->checks[i]->value, changed))
            passed->checks[i] = NULL;
}

static const struct oph_stmt *find(const struct passed *passed, const struct oph_stmt *index)
{
    for (size_t i = 0; i < MAX_KEPT; i++)
        if (passed->checks[i] && oph_expr_equal(passed->checks[i]->value, index->value) &&
            oph_expr_equal(passed->checks[i]->extent, index->extent))
            return passed->checks[i];
    return NULL;
}

static void walk(struct oph_stmt **link, struct passed passed)
{
    for (struct oph_stmt *stmt; (stmt = *link);) {
        OPH_EACH_EXPR (expr, stmt)
            *expr = oph_expr_rewrite(*expr);
        const struct oph_stmt *earlier = stmt->kind == OPH_S_INDEX ? find(&passed, stmt) : NULL;
        if (earlier) {
            stmt->var->replacement = earlier->var->expr;
            *link = stmt->next;
            continue;
        }
        if (stmt->kind == OPH_S_FOR)
            forget_changed(&passed, stmt);
        walk(&stmt->body, passed);
        walk(&stmt->otherwise, passed);
        forget_changed(&passed, stmt);
        if (stmt->kind == OPH_S_INDEX && !stmt->value->has_load)
            passed.checks[passed.count++ % MAX_KEPT] = stmt;
        link = &stmt->next;
    }
}

void oph_pass_rechecks(struct oph_program *program)
{
    walk(&program->body, (struct passed){0});
}
