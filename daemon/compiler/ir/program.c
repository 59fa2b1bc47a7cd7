/* Makes, searches and copies statements. */
#include "program.h"

/* The statements directly inside another. */
#define EACH_INNER(inner, stmt)                                                                    \
    for (int side_ = 0; side_ < 2; side_++)                                                        \
        OPH_EACH (inner, side_ ? (stmt)->otherwise : (stmt)->body)

struct oph_stmt *oph_block_add(struct oph_block *block, struct oph_stmt *list)
{
    for (*block->tail = list; *block->tail;)
        block->tail = &(*block->tail)->next;
    return list;
}

struct oph_stmt **oph_stmts_insert(struct oph_stmt **link, struct oph_stmt *list)
{
    struct oph_stmt *rest = *link;
    for (*link = list; *link;)
        link = &(*link)->next;
    *link = rest;
    return link;
}

struct oph_stmt *oph_stmt_new(struct oph_stmt model)
{
    return memcpy(oph_pool_alloc(sizeof model), &model, sizeof model);
}

struct oph_stmt *oph_loop_new(const char *name, const struct oph_expr *begin,
                              const struct oph_expr *end, const struct oph_expr *step)
{
    double magnitude = OPH_MAX(begin->magnitude, end->magnitude);
    return OPH_STMT(FOR, .var = oph_var_new(name, OPH_T_I64, false, magnitude),
                    .exprs = {begin, end, step});
}

const struct oph_expr *oph_block_let(struct oph_block *block, const char *name,
                                     const struct oph_expr *value)
{
    return oph_block_add(block, OPH_STMT(LET, .var = oph_var_of(name, value), .value = value))
        ->var->expr;
}

void oph_stmt_visit(struct oph_stmt *stmt, oph_stmt_visitor *visit, void *arg)
{
    visit(arg, stmt);
    EACH_INNER (inner, stmt)
        oph_stmt_visit(inner, visit, arg);
}

void oph_stmt_visit_exprs(struct oph_stmt *stmt, oph_expr_visitor *visit, void *arg)
{
    OPH_EACH_EXPR (expr, stmt)
        oph_expr_visit(*expr, visit, arg);
    EACH_INNER (inner, stmt)
        oph_stmt_visit_exprs(inner, visit, arg);
}

bool oph_stmt_has(const struct oph_stmt *stmt, enum oph_stmt_kind kind)
{
    if (stmt->kind == kind)
        return true;
    EACH_INNER (inner, stmt)
        if (oph_stmt_has(inner, kind))
            return true;
    return false;
}

bool oph_stmt_contains(const struct oph_stmt *stmt, const struct oph_expr *part)
{
    OPH_EACH_EXPR (expr, stmt)
        if (oph_expr_contains(*expr, part))
            return true;
    EACH_INNER (inner, stmt)
        if (oph_stmt_contains(inner, part))
            return true;
    return false;
}

bool oph_stmt_touches(const struct oph_stmt *stmt, const struct oph_array *array)
{
    OPH_EACH_EXPR (expr, stmt)
        if (array ? oph_expr_reads(*expr, array) : (*expr)->has_load)
            return true;
    EACH_INNER (inner, stmt)
        if (oph_stmt_touches(inner, array))
            return true;
    return false;
}

void oph_stmt_replace(struct oph_stmt *stmt, const struct oph_expr *part,
                      const struct oph_expr *with)
{
    OPH_EACH_EXPR (expr, stmt)
        *expr = oph_expr_replace(*expr, part, with);
    if (stmt->kind == OPH_S_SET)
        stmt->var = oph_expr_replace(stmt->var->expr, part, with)->var;
    for (size_t i = 0; i < stmt->loop.n_reductions; i++)
        stmt->loop.reductions[i].var =
            oph_expr_replace(stmt->loop.reductions[i].var->expr, part, with)->var;
    if (stmt->kind == OPH_S_STORE && stmt->target->op == OPH_X_VARIABLE) {
        stmt->kind = OPH_S_SET;
        stmt->var = oph_steal(&stmt->target)->var;
    }
    if (stmt->kind == OPH_S_LET && stmt->var->definition)
        stmt->var->definition = stmt->value->is_stable ? stmt->value : NULL;
    EACH_INNER (inner, stmt)
        oph_stmt_replace(inner, part, with);
}

static void stamp_own(void *stamp, struct oph_stmt *stmt)
{
    if (stmt->var)
        stmt->var->stamp = *(uint64_t *)stamp;
    if (stmt->kind == OPH_S_ALLOCATE)
        stmt->array->stamp = *(uint64_t *)stamp;
}

uint64_t oph_stmt_stamp(struct oph_stmt *stmt)
{
    uint64_t stamp = oph_fresh_stamp();
    oph_stmt_visit(stmt, stamp_own, &stamp);
    return stamp;
}

bool oph_expr_has_stamp(const struct oph_expr *expr, uint64_t stamp)
{
    for (int i = 0; i < expr->n_operands; i++)
        if (oph_expr_has_stamp(expr->operands[i], stamp))
            return true;
    return expr->op == OPH_X_VARIABLE && expr->var->stamp == stamp;
}

static struct oph_stmt *copy(const struct oph_stmt *stmt)
{
    struct oph_stmt *twin = oph_stmt_new(*stmt);
    twin->next = NULL;
    twin->array = stmt->array && stmt->array->replacement ? stmt->array->replacement : stmt->array;
    OPH_EACH_EXPR (expr, twin)
        *expr = oph_expr_rewrite(*expr);
    struct oph_var *var = stmt->var;
    if (oph_stmt_declares(stmt)) {
        twin->var = oph_var_new(var->name, var->type, var->is_mutable, var->magnitude);
        twin->var->definition = var->definition ? twin->value : NULL;
        var->replacement = twin->var->expr;
    } else if (var) {
        twin->var = oph_expr_rewrite(var->expr)->var;
    }
    twin->loop.n_guards = twin->loop.n_reductions = 0;
    for (size_t i = 0; i < stmt->loop.n_reductions; i++)
        *OPH_APPEND(twin->loop.reductions, twin->loop.n_reductions) = (struct oph_reduction){
            oph_expr_rewrite(stmt->loop.reductions[i].var->expr)->var, stmt->loop.reductions[i].op};
    OPH_BLOCK(body);
    OPH_BLOCK(otherwise);
    OPH_EACH (inner, stmt->body)
        oph_block_add(&body, copy(inner));
    OPH_EACH (inner, stmt->otherwise)
        oph_block_add(&otherwise, copy(inner));
    twin->body = body.first;
    twin->otherwise = otherwise.first;
    return twin;
}

static void forget_replacement(__attribute__((unused)) void *arg, struct oph_stmt *stmt)
{
    if (oph_stmt_declares(stmt))
        stmt->var->replacement = NULL;
}

void oph_stmt_forget_replacements(struct oph_stmt *stmt)
{
    oph_stmt_visit(stmt, forget_replacement, NULL);
}

struct oph_stmt *oph_stmt_clone(struct oph_stmt *stmt)
{
    struct oph_stmt *twin = copy(stmt);
    oph_stmt_forget_replacements(stmt);
    return twin;
}
