/* Gathers facts on the way through a program, and forgets them on the way out. */
#include "facts.h"

#include <limits.h>

/* The parts of one condition that are looked at. Definitions may share parts. */
#define MAX_ASSUMPTIONS 64

struct oph_undo {
    struct oph_undo *older;
    struct oph_atom *atom; /* which got a fact */
    int *place, value;     /* or else a number that was changed */
};

static void remember(struct oph_facts *facts, struct oph_undo undo)
{
    undo.older = facts->undo;
    facts->undo = memcpy(oph_pool_alloc(sizeof undo), &undo, sizeof undo);
}

static void change(struct oph_facts *facts, int *place, int value)
{
    remember(facts, (struct oph_undo){.place = place, .value = *place});
    *place = value;
}

void oph_facts_leave(struct oph_facts *facts, const struct oph_undo *mark)
{
    for (; facts->undo != mark; facts->undo = facts->undo->older) {
        if (facts->undo->atom)
            facts->undo->atom->facts = facts->undo->atom->facts->older;
        else
            *facts->undo->place = facts->undo->value;
    }
}

struct oph_atom *oph_atom_of(struct oph_facts *facts, const struct oph_expr *expr)
{
    struct oph_atom **bucket =
        &facts->buckets[(expr->hash * UINT64_C(0x9e3779b97f4a7c15) >> 40) % OPH_FACT_BUCKETS];
    OPH_EACH (atom, *bucket)
        if (oph_expr_equal(atom->expr, expr))
            return atom;
    /* Its parts come first, so that a proof takes it apart before it bounds them. */
    for (int i = 0; i < expr->n_operands && expr->op != OPH_X_LOAD; i++)
        if (expr->operands[i]->type == OPH_T_I64)
            oph_polynomial_of(facts, expr->operands[i], false);
    struct oph_atom *atom = oph_pool_alloc(sizeof *atom);
    *atom = (struct oph_atom){expr, oph_fresh_stamp(), .next = *bucket};
    return *bucket = atom;
}

static struct oph_polynomial value_of(struct oph_facts *facts, const struct oph_var *var,
                                      bool is_modular)
{
    struct oph_atom *atom = oph_atom_of(facts, var->expr);
    if (!atom->values) {
        atom->values = oph_pool_alloc(2 * sizeof *atom->values);
        for (int i = 0; i < 2; i++)
            atom->values[i] = oph_polynomial_of(facts, var->definition, i);
    }
    return atom->values[is_modular];
}

struct oph_polynomial oph_polynomial_of(struct oph_facts *facts, const struct oph_expr *expr,
                                        bool is_modular)
{
    if (expr->op == OPH_X_VARIABLE && expr->var->definition)
        return value_of(facts, expr->var, is_modular);
    struct oph_polynomial zero = {0}, p = {.is_lost = true};
    if (oph_is_constant(expr)) {
        p = oph_polynomial_add(zero, 0, zero, expr->integer);
    } else if (expr->op >= OPH_X_NEGATE && expr->op <= OPH_X_MULTIPLY && expr->op != OPH_X_NOT &&
               (is_modular || !expr->may_wrap)) {
        struct oph_polynomial last =
            oph_polynomial_of(facts, expr->operands[expr->n_operands - 1], is_modular);
        p = expr->op == OPH_X_NEGATE ? zero
                                     : oph_polynomial_of(facts, expr->operands[0], is_modular);
        p = expr->op == OPH_X_MULTIPLY
                ? oph_polynomial_multiply(p, last)
                : oph_polynomial_add(p, expr->op == OPH_X_ADD ? 1 : -1, last, 0);
    }
    return p.is_lost ? oph_polynomial_atom(oph_atom_of(facts, expr)) : p;
}

int oph_depth_of(const struct oph_expr *expr)
{
    int depth = expr->has_load ? INT_MAX : expr->op == OPH_X_VARIABLE ? expr->var->depth : 0;
    for (int i = 0; i < expr->n_operands && !expr->has_load; i++) {
        int inner = oph_depth_of(expr->operands[i]);
        depth = OPH_MAX(depth, inner);
    }
    return depth;
}

struct oph_atom *oph_innermost_atom(const struct oph_polynomial *p, const struct oph_atom *kept)
{
    struct oph_atom *best = NULL;
    int best_depth = -1;
    for (int i = 0; i < p->count; i++) {
        for (int k = 0; k < OPH_MAX_DEGREE && p->monomials[i].atoms[k]; k++) {
            struct oph_atom *atom = p->monomials[i].atoms[k];
            int depth = oph_depth_of(atom->expr);
            if (atom != kept && (!best || depth > best_depth ||
                                 (depth == best_depth && atom->serial > best->serial))) {
                best = atom;
                best_depth = depth;
            }
        }
    }
    return best;
}

/* low + gap <= high. Only what is stable stays true. */
static void add_fact(struct oph_facts *facts, const struct oph_expr *low, int64_t gap,
                     const struct oph_expr *high, struct oph_polynomial proviso)
{
    struct oph_polynomial value = oph_polynomial_tighten(oph_polynomial_add(
        oph_polynomial_of(facts, high, false), -1, oph_polynomial_of(facts, low, false), -gap));
    struct oph_atom *atom = oph_innermost_atom(&value, NULL);
    if (!atom || value.is_lost || !low->is_stable || !high->is_stable)
        return;
    struct oph_fact *fact = oph_pool_alloc(sizeof *fact);
    *fact = (struct oph_fact){value, proviso, atom->facts};
    atom->facts = fact;
    remember(facts, (struct oph_undo){.atom = atom});
}

static void assume_comparison(struct oph_facts *facts, const struct oph_expr *comparison,
                              bool truth)
{
    const struct oph_expr *a = oph_cast(OPH_T_I64, comparison->operands[0]);
    const struct oph_expr *b = oph_cast(OPH_T_I64, comparison->operands[1]);
    struct oph_polynomial always = {0};
    if (comparison->op <= OPH_X_AT_MOST) {
        add_fact(facts, truth ? a : b, (comparison->op == OPH_X_LESS) == truth, truth ? b : a,
                 always);
    } else if ((comparison->op == OPH_X_EQUAL) == truth) {
        add_fact(facts, a, 0, b, always);
        add_fact(facts, b, 0, a, always);
    } else if (oph_prove_at_most(facts, a, b)) {
        add_fact(facts, a, 1, b, always);
    } else if (oph_prove_at_most(facts, b, a)) {
        add_fact(facts, b, 1, a, always);
    }
}

static void assume(struct oph_facts *facts, const struct oph_expr *condition, bool truth, int *left)
{
    if (--*left < 0)
        return;
    const struct oph_expr *const *operands = condition->operands;
    if (condition->op == OPH_X_VARIABLE && condition->var->definition) {
        assume(facts, condition->var->definition, truth, left);
    } else if (condition->op == OPH_X_NOT) {
        assume(facts, operands[0], !truth, left);
    } else if (condition->op == (truth ? OPH_X_AND : OPH_X_OR)) {
        assume(facts, operands[0], truth, left);
        assume(facts, operands[1], truth, left);
    } else if (oph_is_comparison(condition->op) && condition->is_stable &&
               operands[0]->type < OPH_T_U64) {
        assume_comparison(facts, condition, truth);
    }
}

void oph_facts_assume(struct oph_facts *facts, const struct oph_expr *condition, bool truth)
{
    assume(facts, condition, truth, &(int){MAX_ASSUMPTIONS});
}

static void note_assignment(void *facts, struct oph_stmt *stmt)
{
    int depth = ((struct oph_facts *)facts)->depth;
    if (stmt->kind == OPH_S_SET && stmt->var->depth != depth)
        change(facts, &stmt->var->depth, depth);
}

static void enter_loop(struct oph_facts *facts, struct oph_stmt *loop)
{
    size_t count = (size_t)facts->depth;
    *OPH_APPEND(facts->loops, count) = loop;
    change(facts, &facts->depth, facts->depth + 1);
    oph_stmt_visit(loop, note_assignment, facts);
    loop->var->depth = facts->depth;

    const struct oph_expr *i = loop->var->expr, *begin = loop->begin, *step = loop->step;
    struct oph_polynomial proviso = {0};
    if (oph_is_constant(step) && step->integer < 0) {
        add_fact(facts, loop->end, 1, begin, proviso);
        add_fact(facts, loop->end, 1, i, proviso);
        add_fact(facts, i, 0, begin, proviso);
        return;
    }
    if (!oph_is_constant(step))
        proviso = oph_polynomial_add(oph_polynomial_of(facts, step, false), 0, proviso, -1);
    add_fact(facts, begin, 1, loop->end, proviso);
    add_fact(facts, begin, 0, i, proviso);
    add_fact(facts, i, 1, loop->end, proviso);
    if (!oph_is_constant(step) || step->integer == 1)
        return;
    /* The last value may lie well short of the end. */
    const struct oph_expr *span =
        oph_binary(OPH_X_SUBTRACT, oph_binary(OPH_X_SUBTRACT, loop->end, begin), oph_index(1));
    if (span->magnitude < 0x1p62)
        add_fact(
            facts, i, 0,
            oph_binary(OPH_X_ADD, begin,
                       oph_binary(OPH_X_MULTIPLY, oph_binary(OPH_X_FLOOR_DIV, span, step), step)),
            proviso);
}

void oph_facts_enter(struct oph_facts *facts, struct oph_stmt *stmt, bool is_otherwise)
{
    if (stmt->kind == OPH_S_FOR)
        enter_loop(facts, stmt);
    else if (stmt->kind == OPH_S_IF)
        oph_facts_assume(facts, stmt->value, !is_otherwise);
}

void oph_facts_pass(struct oph_facts *facts, const struct oph_stmt *stmt)
{
    if (stmt->kind == OPH_S_CHECK)
        oph_facts_assume(facts, stmt->value, true);
    if (stmt->kind != OPH_S_LET && stmt->kind != OPH_S_INDEX)
        return;
    stmt->var->depth = facts->depth;
    /* Now, since a long chain of definitions would be too deep to follow later. */
    if (stmt->var->definition && stmt->var->type == OPH_T_I64)
        value_of(facts, stmt->var, false);
}

void oph_facts_walk(struct oph_facts *facts, struct oph_stmt **block, oph_facts_visitor *visit,
                    void *arg)
{
    for (struct oph_stmt **link = block; *link;) {
        enum oph_step step = visit(arg, facts, link);
        if (step == OPH_VISIT)
            continue;
        struct oph_stmt *stmt = *link;
        for (int side = 0; step == OPH_ENTER && side < 2; side++) {
            struct oph_stmt **inner = side ? &stmt->otherwise : &stmt->body;
            const struct oph_undo *mark = facts->undo;
            if (*inner)
                oph_facts_enter(facts, stmt, side);
            oph_facts_walk(facts, inner, visit, arg);
            oph_facts_leave(facts, mark);
        }
        oph_facts_pass(facts, stmt);
        link = &stmt->next;
    }
}

void oph_facts_walk_program(struct oph_program *program, oph_facts_visitor *visit, void *arg)
{
    struct oph_facts *facts = &(struct oph_facts){0}; /* not in the pool: a graph has many walks */
    OPH_EACH (stmt, program->prologue)
        oph_facts_pass(facts, stmt);
    oph_facts_walk(facts, &program->body, visit, arg);
}
