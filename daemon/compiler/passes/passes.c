/* The list of passes, and the small tools that they share. */
#include "passes.h"

void oph_run_passes(struct oph_program *program)
{
    static void (*const passes[])(struct oph_program *) = {
        oph_pass_tidy,        oph_pass_localize,     oph_pass_bounds, oph_pass_rechecks,
        oph_pass_clears,      oph_pass_accumulators, oph_pass_tidy,   oph_pass_counters,
        oph_pass_dependences, oph_pass_vectors,      oph_pass_spread, oph_pass_offload,
        oph_pass_exits,       oph_pass_prefetch,     oph_pass_weave,  oph_pass_explain};
    for (size_t i = 0; i < OPH_COUNT(passes); i++)
        passes[i](program);
}

static void forget_reads(__attribute__((unused)) void *arg, struct oph_stmt *stmt)
{
    if (stmt->var)
        stmt->var->n_reads = 0;
}

static void count_read(__attribute__((unused)) void *arg, const struct oph_expr *expr)
{
    if (expr->op == OPH_X_VARIABLE)
        expr->var->n_reads++;
}

void oph_count_reads(struct oph_program *program)
{
    OPH_EACH (stmt, program->body)
        oph_stmt_visit(stmt, forget_reads, NULL);
    OPH_EACH (stmt, program->body)
        oph_stmt_visit_exprs(stmt, count_read, NULL);
}

static void uncount_read(__attribute__((unused)) void *arg, const struct oph_expr *expr)
{
    if (expr->op == OPH_X_VARIABLE)
        expr->var->n_reads--;
}

void oph_uncount_reads(struct oph_stmt *stmt)
{
    oph_stmt_visit_exprs(stmt, uncount_read, NULL);
}

double oph_expr_cost(const struct oph_expr *expr)
{
    double cost = oph_operator_cost(expr->op);
    for (int i = 0; i < expr->n_operands && expr->op != OPH_X_LOAD; i++)
        cost += oph_expr_cost(expr->operands[i]);
    return cost;
}

struct oph_stmt *oph_loop_within(struct oph_stmt *outermost, const struct oph_stmt *loop)
{
    struct oph_stmt *inner = loop->body;
    while (inner && inner->kind == OPH_S_LET && inner->var->definition)
        inner = inner->next;
    if (!inner || inner->kind != OPH_S_FOR || inner->next)
        return NULL;
    uint64_t stamp = oph_stmt_stamp(outermost);
    OPH_EACH_EXPR (bound, inner)
        if (oph_expr_has_stamp(*bound, stamp))
            return NULL;
    return inner;
}

void oph_loop_close_up(struct oph_stmt *loop, struct oph_stmt *inner)
{
    struct oph_stmt **link = &loop->body;
    while (*link != inner)
        link = &(*link)->next;
    *link = inner->body;
    inner->body = loop->body;
    loop->body = inner;
}

const struct oph_expr *oph_first_value(struct oph_reduction reduction)
{
    enum oph_type type = reduction.var->type;
    if (reduction.op == OPH_X_ADD || reduction.op == OPH_X_XOR)
        return oph_type_is_float(type) ? oph_real(type, -0.0) : oph_constant(type, 0);
    return reduction.op == OPH_X_MULTIPLY ? oph_constant(type, 1) : reduction.var->expr;
}
