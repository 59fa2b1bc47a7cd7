/* An element that a loop keeps storing to is loaded once before it, and stored once after. A sum
 * into a tensor is then a sum into a variable, which the later passes know. */
#include "accesses.h"
#include "passes.h"

#define MAX_ACCUMULATORS 16 /* of one loop */

static bool is_fixed(const struct oph_expr *element, int depth)
{
    for (int axis = 0; axis < element->n_operands; axis++)
        if (oph_depth_of(element->operands[axis]) > depth)
            return false;
    return true;
}

struct search {
    int depth;
    bool has_found;
};

static void seek_fixed_store(void *arg, struct oph_stmt *stmt)
{
    struct search *search = arg;
    if (oph_stmt_declares(stmt))
        stmt->var->depth = search->depth + 1;
    search->has_found |= stmt->kind == OPH_S_STORE && is_fixed(stmt->target, search->depth);
}

static bool is_alone(const struct oph_accesses *accesses, const struct oph_access *access)
{
    for (size_t i = 0; i < accesses->count; i++)
        if (&accesses->items[i] != access &&
            !oph_accesses_never_meet(accesses, &accesses->items[i], access))
            return false;
    return true;
}

static size_t choose(struct oph_facts *facts, struct oph_stmt *loop,
                     const struct oph_expr **out_elements)
{
    struct search search = {.depth = facts->depth};
    oph_stmt_visit(loop, seek_fixed_store, &search);
    if (!search.has_found)
        return 0;
    const struct oph_undo *mark = facts->undo;
    struct oph_accesses accesses = oph_accesses_find(facts, loop);
    size_t count = 0;
    for (size_t i = 0; i < accesses.count && !accesses.is_incomplete && count < MAX_ACCUMULATORS;
         i++) {
        const struct oph_access *access = &accesses.items[i];
        if (access->is_write && is_fixed(access->element, search.depth) &&
            is_alone(&accesses, access))
            out_elements[count++] = access->element;
    }
    oph_facts_leave(facts, mark);
    return count;
}

/* The loop may never have reached the element, so it need not exist. */
static const struct oph_expr *exists(struct oph_facts *facts, const struct oph_expr *element)
{
    const struct oph_expr *test = oph_constant(OPH_T_BOOL, 1);
    for (int axis = 0; axis < element->n_operands; axis++) {
        const struct oph_expr *index = element->operands[axis],
                              *extent = element->array->extents[axis];
        if (!oph_is_integer(oph_prove_in_range(facts, index, extent, -1), 1))
            test = oph_binary(OPH_X_AND, test,
                              oph_binary(OPH_X_AND, oph_binary(OPH_X_AT_MOST, oph_index(0), index),
                                         oph_binary(OPH_X_LESS, index, extent)));
    }
    return test;
}

static void promote(struct oph_facts *facts, struct oph_stmt **link, struct oph_stmt *loop,
                    const struct oph_expr *element)
{
    const struct oph_expr *test = exists(facts, element);
    struct oph_var *var = oph_var_new(oph_pool_format("%s_element", element->array->name),
                                      element->type, true, element->magnitude);
    oph_stmt_replace(loop, element, var->expr);
    struct oph_stmt *let = OPH_STMT(LET, .var = var, .value = element);
    struct oph_stmt *store = OPH_STMT(STORE, .spot = loop->spot, .exprs = {var->expr, element});
    if (!oph_is_constant(test)) {
        let->value = oph_constant(var->type, 0);
        let->next =
            OPH_STMT(IF, .value = test, .body = OPH_STMT(SET, .var = var, .value = element));
        store = OPH_STMT(IF, .value = test, .body = store);
    } else if (!test->integer) {
        let->value = oph_constant(var->type, 0);
        store = NULL;
    }
    oph_stmts_insert(link, let);
    oph_stmts_insert(&loop->next, store);
}

static enum oph_step visit(__attribute__((unused)) void *arg, struct oph_facts *facts,
                           struct oph_stmt **link)
{
    struct oph_stmt *stmt = *link;
    if (stmt->has_fallback) {
        const struct oph_undo *mark = facts->undo;
        oph_facts_enter(facts, stmt, false);
        oph_facts_walk(facts, &stmt->body, visit, NULL);
        oph_facts_leave(facts, mark);
        return OPH_PASS;
    }
    if (stmt->kind != OPH_S_FOR || stmt->loop.has_accumulators)
        return OPH_ENTER;
    const struct oph_expr *elements[MAX_ACCUMULATORS];
    stmt->loop.has_accumulators = true;
    for (size_t i = choose(facts, stmt, elements); i-- > 0;)
        promote(facts, link, stmt, elements[i]);
    return OPH_VISIT;
}

/* `out[i] = 0` just before is the variable's first value. The store after the loop replaces it. */
static void forward(__attribute__((unused)) void *arg, struct oph_stmt *stmt)
{
    struct oph_stmt *let = stmt->next, *loop = let ? let->next : NULL,
                    *last = loop ? loop->next : NULL;
    if (stmt->kind != OPH_S_STORE || !last || let->kind != OPH_S_LET || last->kind != OPH_S_STORE ||
        !oph_expr_equal(let->value, stmt->target) || !oph_expr_equal(last->target, stmt->target) ||
        !loop->loop.has_accumulators || last->value != let->var->expr ||
        oph_stmt_touches(loop, stmt->target->array))
        return;
    for (int axis = 0; axis < stmt->target->n_operands; axis++)
        if (!stmt->target->operands[axis]->is_stable)
            return;
    let->value = stmt->value;
    *stmt = *let;
}

void oph_pass_accumulators(struct oph_program *program)
{
    oph_facts_walk_program(program, visit, NULL);
    OPH_EACH (stmt, program->body)
        oph_stmt_visit(stmt, forward, NULL);
}
