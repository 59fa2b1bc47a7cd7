/* Removes dead code, and recognises `if x > top: top = x`. */
#include "passes.h"

static void make_extreme(struct oph_stmt *stmt)
{
    const struct oph_stmt *set = stmt->body;
    const struct oph_expr *condition = stmt->value;
    if (stmt->otherwise || !set || set->next || set->kind != OPH_S_SET)
        return;
    if (condition->op == OPH_X_AT_MOST && oph_type_is_integer(condition->operands[0]->type))
        condition = oph_binary(OPH_X_LESS, condition->operands[0], condition->operands[1]);
    if (condition->op != OPH_X_LESS)
        return;
    const struct oph_expr *value = oph_ternary(OPH_X_SELECT, condition, set->value, set->var->expr);
    if (value->op != OPH_X_SELECT)
        *stmt = (struct oph_stmt){stmt->next, OPH_S_SET, set->spot, set->var, .value = value};
}

static bool is_dead(const struct oph_stmt *stmt)
{
    if (stmt->kind == OPH_S_LET || stmt->kind == OPH_S_SET)
        return !stmt->var->n_reads && (stmt->kind == OPH_S_SET || !stmt->var->is_mutable);
    return (stmt->kind == OPH_S_IF || stmt->kind == OPH_S_FOR) && !stmt->body && !stmt->otherwise;
}

static struct oph_stmt *reversed(struct oph_stmt *list)
{
    struct oph_stmt *done = NULL;
    for (struct oph_stmt *stmt; (stmt = list); done = stmt) {
        list = stmt->next;
        stmt->next = done;
    }
    return done;
}

/* Backwards, so that what only a dead statement read is dead too. */
static struct oph_stmt *tidy(struct oph_stmt *list)
{
    struct oph_stmt *kept = NULL;
    for (struct oph_stmt *rest = reversed(list), *stmt; (stmt = rest);) {
        rest = oph_steal(&stmt->next);
        stmt->otherwise = tidy(stmt->otherwise);
        stmt->body = tidy(stmt->body);
        if (stmt->kind == OPH_S_IF)
            make_extreme(stmt);
        if (stmt->kind == OPH_S_IF && oph_is_constant(stmt->value))
            oph_stmts_insert(&kept, stmt->value->integer ? stmt->body : stmt->otherwise);
        else if (is_dead(stmt))
            oph_uncount_reads(stmt);
        else
            oph_stmts_insert(&kept, stmt);
    }
    return kept;
}

void oph_pass_tidy(struct oph_program *program)
{
    oph_count_reads(program);
    program->body = tidy(program->body);
}
