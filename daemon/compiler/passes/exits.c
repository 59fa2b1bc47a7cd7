/* The language has no `while`, so people write `for _ in range(bound): if condition:`. An iteration
 * that finds the condition false changes nothing, so all later ones would too, and the loop ends.
 */
#include "passes.h"

struct probe {
    uint64_t own;
    bool has_effect;
};

static void look_for_effect(void *arg, struct oph_stmt *stmt)
{
    struct probe *probe = arg;
    if (oph_stmt_declares(stmt))
        stmt->var->stamp = probe->own;
    probe->has_effect |= stmt->kind == OPH_S_STORE || stmt->kind == OPH_S_STAGE ||
                         (stmt->kind == OPH_S_SET && stmt->var->stamp != probe->own);
}

static void find_exit(__attribute__((unused)) void *arg, struct oph_stmt *loop)
{
    if (loop->kind != OPH_S_FOR || !loop->loop.dependence || !loop->body)
        return;
    struct probe probe = {.own = oph_fresh_stamp()};
    struct oph_stmt *stmt = loop->body;
    for (; stmt->next; stmt = stmt->next) {
        oph_stmt_visit(stmt, look_for_effect, &probe);
        if (probe.has_effect || oph_stmt_contains(stmt, loop->var->expr))
            return;
    }
    stmt->ends_loop = stmt->kind == OPH_S_IF && !stmt->otherwise &&
                      !oph_expr_contains(stmt->value, loop->var->expr);
}

void oph_pass_exits(struct oph_program *program)
{
    OPH_EACH (stmt, program->body)
        oph_stmt_visit(stmt, find_exit, NULL);
}
