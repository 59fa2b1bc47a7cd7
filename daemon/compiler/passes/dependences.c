/* A loop is independent when no iteration touches an element that another writes, and each variable
 * that outlives an iteration is a reduction. */
#include "accesses.h"
#include "passes.h"

/* Keeps the search for the reductions' other uses linear. */
#define MAX_REDUCTIONS 32

struct scalars {
    struct oph_loop *loop;
    uint64_t declared;
};

static enum oph_operator family_of(enum oph_operator op)
{
    return op == OPH_X_SUBTRACT ? OPH_X_ADD : op;
}

/* Whether the value is the variable, with other values folded in by that operator alone. */
static bool folds_into(const struct oph_expr *value, const struct oph_var *var,
                       enum oph_operator op)
{
    if (value == var->expr)
        return true;
    if (family_of(value->op) != op)
        return false;
    bool is_right = oph_expr_contains(value->operands[1], var->expr);
    return !(is_right && value->op == OPH_X_SUBTRACT) &&
           !oph_expr_contains(value->operands[!is_right], var->expr) &&
           folds_into(value->operands[is_right], var, op);
}

static bool can_be_reordered(enum oph_operator op)
{
    return op == OPH_X_ADD || op == OPH_X_MULTIPLY || (op >= OPH_X_AND && op <= OPH_X_XOR) ||
           op == OPH_X_MIN || op == OPH_X_MAX;
}

static void carries(struct oph_loop *loop, const struct oph_var *var)
{
    loop->dependence =
        loop->dependence
            ?: oph_pool_format("%s carries a value from one iteration to the next", var->name);
}

static void note_scalar(void *arg, struct oph_stmt *stmt)
{
    struct scalars *scalars = arg;
    struct oph_loop *loop = scalars->loop;
    struct oph_var *var = stmt->var;
    if (oph_stmt_declares(stmt))
        var->stamp = scalars->declared;
    if (stmt->kind != OPH_S_SET || var->stamp == scalars->declared || loop->dependence)
        return;
    enum oph_operator op = family_of(stmt->value->op);
    size_t i = 0;
    while (i < loop->n_reductions && loop->reductions[i].var != var)
        i++;
    if (i == MAX_REDUCTIONS || !can_be_reordered(op) || !folds_into(stmt->value, var, op) ||
        (i < loop->n_reductions && loop->reductions[i].op != op))
        carries(loop, var);
    else if (i == loop->n_reductions)
        *OPH_APPEND(loop->reductions, loop->n_reductions) = (struct oph_reduction){var, op};
}

static void note_other_uses(void *arg, struct oph_stmt *stmt)
{
    struct oph_loop *loop = arg;
    for (size_t i = 0; i < loop->n_reductions && !loop->dependence; i++) {
        const struct oph_var *var = loop->reductions[i].var;
        OPH_EACH_EXPR (expr, stmt)
            if (stmt->var != var && !(*expr)->is_stable && oph_expr_contains(*expr, var->expr))
                carries(loop, var);
    }
}

static void check_scalars(const struct oph_program *program, struct oph_stmt *stmt)
{
    struct oph_loop *loop = &stmt->loop;
    oph_stmt_visit(stmt, note_scalar, &(struct scalars){loop, oph_fresh_stamp()});
    oph_stmt_visit(stmt, note_other_uses, loop);
    for (size_t i = 0; i < loop->n_reductions && program->precise && !loop->dependence; i++)
        if (oph_type_is_float(loop->reductions[i].var->type))
            loop->dependence =
                oph_pool_format("the precise mode keeps the order in which %s is reduced",
                                loop->reductions[i].var->name);
}

static const char *check_tensors(const struct oph_accesses *accesses)
{
    if (accesses->is_incomplete)
        return "it has too many accesses to compare";
    const struct oph_access *end = accesses->items + accesses->count;
    for (const struct oph_access *write = accesses->items; write < end; write++)
        for (const struct oph_access *other = accesses->items; write->is_write && other < end;
             other++)
            if (!oph_accesses_keep_apart(accesses, write, other))
                return oph_pool_format(
                    "an element of %s that one iteration writes may be %s by "
                    "another%s",
                    write->element->array->name, other->is_write ? "written" : "read",
                    other->spot.line ? oph_pool_format(", on line %zu", other->spot.line) : "");
    return NULL;
}

static void analyse(const struct oph_program *program, struct oph_facts *facts,
                    struct oph_stmt *stmt)
{
    stmt->loop = (struct oph_loop){0};
    check_scalars(program, stmt);
    if (stmt->loop.dependence)
        return;
    const struct oph_undo *mark = facts->undo;
    struct oph_accesses accesses = oph_accesses_find(facts, stmt);
    stmt->loop.dependence = check_tensors(&accesses);
    oph_facts_leave(facts, mark);
}

static void exchange(struct oph_stmt *outer, struct oph_stmt *inner)
{
    struct oph_stmt old = *outer;
    *outer = (struct oph_stmt){old.next, OPH_S_FOR, inner->spot, inner->var, .body = inner};
    memcpy(outer->exprs, inner->exprs, sizeof outer->exprs);
    old.next = NULL;
    old.body = inner->body;
    *inner = old;
}

/* Otherwise a device would get a launch for each iteration of the outer loop. Where the inner one's
 * iterations never meet, whatever the outer one does, the order of the two is free. */
static void bring_out_inner(const struct oph_program *program, struct oph_facts *facts,
                            struct oph_stmt *outer)
{
    struct oph_stmt *inner = oph_loop_within(outer, outer);
    for (int i = 0; inner && i < facts->depth; i++)
        inner = facts->loops[i]->loop.dependence ? inner : NULL;
    if (!inner)
        return;
    oph_loop_close_up(outer, inner);
    exchange(outer, inner);
    analyse(program, facts, outer);
    if (outer->loop.dependence || outer->loop.n_reductions) {
        exchange(outer, inner);
        analyse(program, facts, outer);
    }
}

static enum oph_step visit(void *arg, struct oph_facts *facts, struct oph_stmt **link)
{
    const struct oph_program *program = arg;
    struct oph_stmt *stmt = *link;
    if (stmt->kind == OPH_S_FOR)
        analyse(program, facts, stmt);
    if (stmt->loop.dependence && program->device_kind != OPH_DEVICE_CPU)
        bring_out_inner(program, facts, stmt);
    return OPH_ENTER;
}

void oph_pass_dependences(struct oph_program *program)
{
    oph_facts_walk_program(program, visit, program);
}
