/* Bounds each index of a loop's accesses, and compares the bounds. */
#include "accesses.h"

struct finder {
    struct oph_accesses *accesses;
    uint64_t written;
    int depth; /* outside the loop */
    const struct oph_stmt *stmt;
};

static void mark_written(void *arg, struct oph_stmt *stmt)
{
    if (stmt->kind == OPH_S_STORE)
        stmt->target->array->stamp = ((struct finder *)arg)->written;
}

static void unmark_own(__attribute__((unused)) void *arg, struct oph_stmt *stmt)
{
    if (stmt->kind == OPH_S_ALLOCATE)
        stmt->array->stamp = 0;
}

static struct oph_range range_of(const struct finder *finder, struct oph_polynomial index,
                                 const struct oph_atom *kept)
{
    struct oph_facts *facts = finder->accesses->facts;
    return (struct oph_range){oph_bound(facts, index, -1, finder->depth, kept),
                              oph_bound(facts, index, 1, finder->depth, kept)};
}

static void note_access(void *arg, const struct oph_expr *expr)
{
    const struct finder *finder = arg;
    struct oph_accesses *accesses = finder->accesses;
    if (expr->op != OPH_X_LOAD || expr->array->stamp != finder->written || accesses->is_incomplete)
        return;
    bool is_write = finder->stmt->kind == OPH_S_STORE && expr == finder->stmt->target;
    /* A bound may rest on a condition, so only an index with no inner atom is ever the same. */
    bool is_plain = true;
    for (int axis = 0; axis < expr->n_operands; axis++)
        is_plain &= expr->operands[axis] == accesses->loop->var->expr ||
                    oph_depth_of(expr->operands[axis]) <= finder->depth;
    for (size_t i = 0; is_plain && i < accesses->count; i++) {
        if (oph_expr_equal(accesses->items[i].element, expr)) {
            accesses->items[i].is_write |= is_write;
            return;
        }
    }
    if ((accesses->is_incomplete = accesses->count == OPH_MAX_ACCESSES))
        return;
    size_t rank = (size_t)expr->n_operands;
    struct oph_range *ranges = oph_pool_alloc(2 * rank * sizeof *ranges);
    const struct oph_atom *counter = oph_atom_of(accesses->facts, accesses->loop->var->expr);
    for (size_t axis = 0; axis < rank; axis++)
        ranges[axis] = range_of(
            finder, oph_polynomial_of(accesses->facts, expr->operands[axis], true), counter);
    *OPH_APPEND(accesses->items, accesses->count) =
        (struct oph_access){expr, finder->stmt->spot, is_write, ranges, ranges + rank};
}

static enum oph_step visit(void *arg, __attribute__((unused)) struct oph_facts *facts,
                           struct oph_stmt **link)
{
    struct finder *finder = arg;
    finder->stmt = *link;
    OPH_EACH_EXPR (expr, *link)
        if ((*expr)->has_load)
            oph_expr_visit(*expr, note_access, finder);
    return finder->accesses->is_incomplete ? OPH_PASS : OPH_ENTER;
}

struct oph_accesses oph_accesses_find(struct oph_facts *facts, struct oph_stmt *loop)
{
    struct oph_accesses accesses = {facts, .loop = loop};
    struct finder finder = {&accesses, oph_fresh_stamp(), .depth = facts->depth};
    oph_stmt_visit(loop, mark_written, &finder);
    oph_stmt_visit(loop, unmark_own, NULL);
    oph_facts_enter(facts, loop, false);
    const struct oph_undo *mark = facts->undo;
    oph_facts_walk(facts, &loop->body, visit, &finder);
    oph_facts_leave(facts, mark);
    accesses.items = accesses.items ?: oph_pool_alloc(0); /* C allows no sum with NULL */
    for (const struct oph_access *access = accesses.items; access < accesses.items + accesses.count;
         access++)
        for (int axis = 0; axis < access->element->n_operands; axis++)
            access->all[axis] = (struct oph_range){
                oph_bound(facts, access->each[axis].low, -1, finder.depth, NULL),
                oph_bound(facts, access->each[axis].high, 1, finder.depth, NULL)};
    return accesses;
}

static bool is_below(struct oph_facts *facts, struct oph_polynomial a, struct oph_polynomial b)
{
    return oph_prove(facts, oph_polynomial_add(b, -1, a, -1));
}

bool oph_accesses_never_meet(const struct oph_accesses *accesses, const struct oph_access *a,
                             const struct oph_access *b)
{
    if (a->element->array != b->element->array)
        return true;
    for (int axis = 0; axis < a->element->n_operands; axis++)
        if (is_below(accesses->facts, a->all[axis].high, b->all[axis].low) ||
            is_below(accesses->facts, b->all[axis].high, a->all[axis].low))
            return true;
    return false;
}

/* Whether both ranges move by one stride in each iteration, and together fit inside it. */
static bool are_tiles(const struct oph_accesses *accesses, struct oph_range a, struct oph_range b)
{
    const struct oph_stmt *loop = accesses->loop;
    const struct oph_atom *counter = oph_atom_of(accesses->facts, loop->var->expr);
    struct oph_polynomial *ends[] = {&a.high, &b.low, &b.high};
    struct oph_polynomial slope = oph_polynomial_split(a.low, counter, &a.low);
    for (size_t i = 0; i < OPH_COUNT(ends); i++) {
        struct oph_polynomial other = oph_polynomial_split(*ends[i], counter, ends[i]);
        other = oph_polynomial_add(other, -1, slope, 0);
        if (!oph_polynomial_is_constant(&other) || other.constant)
            return false;
    }
    /* Any step is at least 1 in size, and the loop's own may say more. */
    struct oph_polynomial strides[] = {
        slope,
        oph_polynomial_multiply(slope, oph_polynomial_of(accesses->facts, loop->step, false))};
    for (int i = 0; i < 4; i++) {
        int sign = i % 2 ? -1 : 1;
        if (is_below(accesses->facts, a.high, oph_polynomial_add(b.low, sign, strides[i / 2], 0)) &&
            is_below(accesses->facts, b.high, oph_polynomial_add(a.low, sign, strides[i / 2], 0)))
            return true;
    }
    return false;
}

bool oph_accesses_keep_apart(const struct oph_accesses *accesses, const struct oph_access *a,
                             const struct oph_access *b)
{
    for (int axis = 0; a->element->array == b->element->array && axis < a->element->n_operands;
         axis++)
        if (are_tiles(accesses, a->each[axis], b->each[axis]))
            return true;
    return oph_accesses_never_meet(accesses, a, b);
}
