/* A CPU cannot foresee a condition on a tensor's values, as in the merge of two lists. Where all
 * that hangs on one is that some counters move, they are moved by its truth, with no branch. */
#include "passes.h"

#define MAX_BRANCHES 4
#define MAX_STEPS 4 /* in one branch */

static bool only_counts(const struct oph_stmt *list)
{
    int count = 0;
    OPH_EACH (stmt, list) {
        const struct oph_expr *value = stmt->value;
        if (stmt->kind != OPH_S_SET || ++count > MAX_STEPS || !oph_type_is_integer(value->type) ||
            (value->op != OPH_X_ADD && value->op != OPH_X_SUBTRACT) ||
            value->operands[0] != stmt->var->expr || !oph_is_constant(value->operands[1]))
            return false;
    }
    return true;
}

/* It will be evaluated even where the first condition holds. */
static bool reads_no_more(const struct oph_expr *condition, const struct oph_expr *first)
{
    if (condition->op == OPH_X_LOAD)
        return oph_expr_contains(first, condition);
    for (int i = 0; i < condition->n_operands; i++)
        if (!reads_no_more(condition->operands[i], first))
            return false;
    return true;
}

static const struct oph_stmt *next_link(const struct oph_stmt *stmt)
{
    const struct oph_stmt *next = stmt->otherwise;
    return next && next->kind == OPH_S_IF && !next->next ? next : NULL;
}

static bool is_chain_of_counters(const struct oph_stmt *first)
{
    if (first->kind != OPH_S_IF || !first->value->has_load)
        return false;
    int count = 0;
    for (const struct oph_stmt *stmt = first; stmt; stmt = next_link(stmt))
        if (++count > MAX_BRANCHES || !reads_no_more(stmt->value, first->value) ||
            !only_counts(stmt->body) || !(next_link(stmt) || only_counts(stmt->otherwise)))
            return false;
    return true;
}

static int count_like(const struct oph_stmt *list, const struct oph_stmt *step)
{
    int count = 0;
    OPH_EACH (stmt, list)
        count += oph_expr_equal(stmt->value, step->value);
    return count;
}

/* Adds the steps of `list`, each times `factor`, but for those that `other` makes as often. */
static void add_steps(struct oph_block *steps, const struct oph_stmt *list,
                      const struct oph_stmt *other, const struct oph_expr *factor, bool is_undone)
{
    OPH_EACH (stmt, list) {
        const struct oph_expr *value = stmt->value;
        if (count_like(list, stmt) == count_like(other, stmt))
            continue;
        const struct oph_expr *step =
            oph_binary(OPH_X_MULTIPLY, oph_cast(value->type, factor), value->operands[1]);
        bool adds = (value->op == OPH_X_ADD) != is_undone;
        value = oph_binary(adds ? OPH_X_ADD : OPH_X_SUBTRACT, stmt->var->expr, step);
        oph_block_add(steps, OPH_STMT(SET, .spot = stmt->spot, .var = stmt->var, .value = value));
    }
}

static bool are_opposite(const struct oph_expr *a, const struct oph_expr *b)
{
    return a->op == OPH_X_LESS && b->op == OPH_X_LESS &&
           oph_expr_equal(a->operands[0], b->operands[1]) &&
           oph_expr_equal(a->operands[1], b->operands[0]);
}

/* The last branch's steps are made always, and each other branch makes up the difference. That
 * leaves the least between one iteration's loads and the next one's. */
static struct oph_stmt *flatten(const struct oph_stmt *first)
{
    OPH_BLOCK(truths);
    OPH_BLOCK(steps);
    const struct oph_stmt *last = first;
    while (next_link(last))
        last = next_link(last);
    const struct oph_expr *is_reached = oph_constant(OPH_T_BOOL, 1);
    add_steps(&steps, last->otherwise, NULL, is_reached, false);
    for (const struct oph_stmt *stmt = first; stmt; stmt = next_link(stmt)) {
        const struct oph_expr *holds = oph_block_let(&truths, "holds", stmt->value);
        const struct oph_expr *is_taken =
            stmt == next_link(first) && are_opposite(first->value, stmt->value)
                ? holds
                : oph_binary(OPH_X_AND, is_reached, holds);
        add_steps(&steps, stmt->body, last->otherwise, is_taken, false);
        add_steps(&steps, last->otherwise, stmt->body, is_taken, true);
        is_reached = oph_binary(OPH_X_AND, is_reached, oph_unary(OPH_X_NOT, holds));
    }
    oph_block_add(&truths, steps.first);
    return truths.first;
}

static void walk(struct oph_stmt **link)
{
    while (*link) {
        struct oph_stmt *stmt = *link;
        if (is_chain_of_counters(stmt)) {
            *link = stmt->next;
            link = oph_stmts_insert(link, flatten(stmt));
            continue;
        }
        walk(&stmt->body);
        walk(&stmt->otherwise);
        link = &stmt->next;
    }
}

void oph_pass_counters(struct oph_program *program)
{
    walk(&program->body);
}
