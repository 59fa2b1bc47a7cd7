/* A new tensor reads as zero. Its clearing is moved into the loops that first touch it, one
 * dimension at a time. It ends as nothing where each element is written before it is read, and else
 * as the clearing of what they leave out, or of a row that is about to be used. */
#include "facts.h"
#include "passes.h"

/* What is still to be cleared: along each axis one index, or else all. */
struct slab {
    struct oph_facts *facts;
    struct oph_array *array;
    const struct oph_expr *indices[OPH_MAX_RANK];
    bool is_trial; /* nothing is changed */
};

/* With `axis` at -1, all of the slab. */
static struct oph_stmt *stores_for(struct slab slab, int axis, const struct oph_expr *begin,
                                   const struct oph_expr *end)
{
    struct oph_stmt *first = NULL, **link = &first;
    for (int i = 0; i < slab.array->rank; i++) {
        if (slab.indices[i])
            continue;
        *link = oph_loop_new("clear", i == axis ? begin : oph_index(0),
                             i == axis ? end : slab.array->extents[i], oph_index(1));
        slab.indices[i] = (*link)->var->expr;
        link = &(*link)->body;
    }
    *link = OPH_STMT(
        STORE, .exprs = {oph_constant(slab.array->type, 0), oph_load(slab.array, slab.indices)});
    return first;
}

/* Whether every access has an index of `top` or less along the axis. */
struct ceiling {
    const struct slab *slab;
    int axis;
    struct oph_polynomial top;
    bool holds;
};

static void check_ceiling(void *arg, const struct oph_expr *expr)
{
    struct ceiling *ceiling = arg;
    if (expr->op != OPH_X_LOAD || expr->array != ceiling->slab->array)
        return;
    struct oph_polynomial room = oph_polynomial_add(
        ceiling->top, -1,
        oph_polynomial_of(ceiling->slab->facts, expr->operands[ceiling->axis], true), 0);
    ceiling->holds &= oph_polynomial_is_constant(&room) && room.constant >= 0;
}

static bool stays_under(const struct slab *slab, struct oph_stmt *stmt, int axis,
                        const struct oph_expr *top)
{
    struct ceiling ceiling = {slab, axis, oph_polynomial_of(slab->facts, top, false), true};
    oph_stmt_visit_exprs(stmt, check_ceiling, &ceiling);
    return ceiling.holds;
}

/* The axis that the loop goes along, never reaching ahead of itself, or -1. What comes before it,
 * from `first` on, may touch only what lies before its start. */
static int axis_of(const struct slab *slab, struct oph_stmt *first, struct oph_stmt *loop)
{
    if (loop->kind != OPH_S_FOR || !oph_is_integer(loop->step, 1) ||
        (first != loop && !oph_is_constant(loop->begin)) ||
        !oph_prove_at_most(slab->facts, oph_index(0), loop->begin))
        return -1;
    const struct oph_expr *before = oph_binary(OPH_X_SUBTRACT, loop->begin, oph_index(1));
    for (int axis = 0; axis < slab->array->rank; axis++) {
        bool fits = !slab->indices[axis] && stays_under(slab, loop, axis, loop->var->expr) &&
                    oph_prove_at_most(slab->facts, loop->end, slab->array->extents[axis]);
        for (struct oph_stmt *stmt = first; fits && stmt != loop; stmt = stmt->next)
            fits = stays_under(slab, stmt, axis, before);
        if (fits)
            return axis;
    }
    return -1;
}

static struct oph_stmt **first_to_touch(const struct slab *slab, struct oph_stmt **link)
{
    for (; *link && !oph_stmt_touches(*link, slab->array); link = &(*link)->next)
        oph_facts_pass(slab->facts, *link);
    return link;
}

/* From here on, the slab may be one element. */
static bool may_read(const struct slab *slab, const struct oph_expr *expr)
{
    for (int i = 0; expr->has_load && i < expr->n_operands; i++)
        if (may_read(slab, expr->operands[i]))
            return true;
    if (expr->op != OPH_X_LOAD || expr->array != slab->array)
        return false;
    for (int axis = 0; axis < expr->n_operands; axis++) {
        struct oph_polynomial distance =
            oph_polynomial_add(oph_polynomial_of(slab->facts, expr->operands[axis], true), -1,
                               oph_polynomial_of(slab->facts, slab->indices[axis], true), 0);
        if (oph_polynomial_is_constant(&distance) && distance.constant)
            return false;
    }
    return true;
}

static bool is_written_first(const struct slab *slab, const struct oph_stmt *list)
{
    while (list && !oph_stmt_touches(list, slab->array))
        list = list->next;
    if (!list || list->kind == OPH_S_FOR || may_read(slab, list->value))
        return false;
    if (list->kind == OPH_S_IF)
        return is_written_first(slab, list->body) && is_written_first(slab, list->otherwise);
    return list->kind == OPH_S_STORE &&
           oph_expr_equal(list->target, oph_load(slab->array, slab->indices));
}

static bool place(struct slab slab, struct oph_stmt **link);

static bool place_within(struct slab slab, struct oph_stmt *stmt)
{
    const struct oph_undo *mark = slab.facts->undo;
    oph_facts_enter(slab.facts, stmt, false);
    bool is_whole = place(slab, &stmt->body);
    oph_facts_leave(slab.facts, mark);
    return is_whole;
}

static bool place_along(struct slab slab, int axis, struct oph_stmt **first, struct oph_stmt **link)
{
    struct oph_stmt *loop = *link;
    const struct oph_expr *extent = slab.array->extents[axis];
    bool leaves_end = !oph_prove_at_most(slab.facts, extent, loop->end);
    bool leaves_start = !oph_is_integer(loop->begin, 0);
    if (leaves_end && !slab.is_trial)
        oph_stmts_insert(
            link, stores_for(slab, axis, oph_binary(OPH_X_MAX, loop->begin, loop->end), extent));
    if (leaves_start && !slab.is_trial)
        oph_stmts_insert(first, stores_for(slab, axis, oph_index(0),
                                           oph_binary(OPH_X_MIN, loop->begin, extent)));
    slab.indices[axis] = loop->var->expr;
    return place_within(slab, loop) && !leaves_start && !leaves_end;
}

/* True when it needed no loop of its own. */
static bool place(struct slab slab, struct oph_stmt **link)
{
    link = first_to_touch(&slab, link);
    bool is_element = true;
    for (int axis = 0; axis < slab.array->rank; axis++)
        is_element &= slab.indices[axis] != NULL;
    if (is_element && is_written_first(&slab, *link))
        return true;
    if (!is_element && *link && (*link)->has_fallback) {
        if (!slab.is_trial)
            oph_stmts_insert(&(*link)->otherwise, stores_for(slab, -1, NULL, NULL));
        return place_within(slab, *link);
    }
    struct oph_stmt **loop = link;
    while (*loop && (*loop)->kind <= OPH_S_STORE)
        loop = &(*loop)->next;
    int axis = *loop && !is_element ? axis_of(&slab, *link, *loop) : -1;
    if (axis >= 0)
        return place_along(slab, axis, link, loop);
    if (!slab.is_trial)
        oph_stmts_insert(link, stores_for(slab, -1, NULL, NULL));
    return is_element;
}

static bool try_placing(struct slab slab, struct oph_stmt **link, bool is_trial)
{
    const struct oph_undo *mark = slab.facts->undo;
    slab.is_trial = is_trial;
    bool is_whole = place(slab, link);
    oph_facts_leave(slab.facts, mark);
    return is_whole;
}

static enum oph_step visit(void *program, struct oph_facts *facts, struct oph_stmt **link)
{
    if ((*link)->kind != OPH_S_CLEAR)
        return OPH_ENTER;
    struct slab slab = {facts, .array = (*link)->array};
    *link = (*link)->next;
    /* A loop beside another would keep a device from spreading both. */
    if (((struct oph_program *)program)->device_kind == OPH_DEVICE_CPU ||
        try_placing(slab, link, true))
        try_placing(slab, link, false);
    else
        oph_stmts_insert(link, stores_for(slab, -1, NULL, NULL));
    return OPH_VISIT;
}

void oph_pass_clears(struct oph_program *program)
{
    oph_facts_walk_program(program, visit, program);
}
