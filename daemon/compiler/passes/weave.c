/* A short inner loop whose every step waits for the last leaves the CPU idle. Several iterations of
 * the independent loop around it are woven into one, which changes no result. */
#include "passes.h"

#define MAX_COST 24

struct shape {
    const struct oph_stmt *outer;
    struct oph_stmt *inner;
    uint64_t own;
    int n_loops;
    double cost;
    bool shares_load;
};

static void measure(void *arg, struct oph_stmt *stmt)
{
    struct shape *shape = arg;
    bool is_loop = stmt->kind == OPH_S_FOR;
    shape->inner = is_loop ? stmt : shape->inner;
    shape->n_loops += is_loop;
    shape->cost += stmt->kind <= OPH_S_STORE || is_loop ? 1 : MAX_COST;
    OPH_EACH_EXPR (expr, stmt)
        shape->cost +=
            is_loop && oph_expr_has_stamp(*expr, shape->own) ? MAX_COST : oph_expr_cost(*expr);
}

static void seek_shared_load(void *arg, const struct oph_expr *expr)
{
    struct shape *shape = arg;
    shape->shares_load |=
        expr->op == OPH_X_LOAD && !oph_expr_contains(expr, shape->outer->var->expr);
}

/* Around two loops, the gain is in loading once what all strands read, as in a matrix product. */
static bool is_worth_weaving(struct oph_stmt *loop)
{
    if (loop->kind != OPH_S_FOR || loop->loop.dependence || loop->loop.n_reductions ||
        loop->loop.is_vector || !oph_is_integer(loop->step, 1))
        return false;
    struct shape shape = {loop, .own = oph_stmt_stamp(loop)};
    OPH_EACH (stmt, loop->body)
        oph_stmt_visit(stmt, measure, &shape);
    if (!shape.inner || shape.cost > MAX_COST ||
        !(shape.inner->loop.dependence || shape.inner->loop.n_reductions))
        return false;
    oph_stmt_visit_exprs(shape.inner, seek_shared_load, &shape);
    const struct oph_expr *trips = oph_loop_trips(shape.inner);
    bool is_nest = shape.n_loops == 2 && loop->body->kind == OPH_S_FOR && !loop->body->next;
    return (shape.n_loops == 1 || (is_nest && shape.shares_load)) &&
           (!oph_is_constant(trips) || trips->integer > OPH_MAX_UNROLLED);
}

static void keep_one_way(__attribute__((unused)) void *arg, struct oph_stmt *stmt)
{
    stmt->loop.has_one_way = true;
}

/* The lists are alike. A loop is shared, and any other statement is there once for each. */
static struct oph_stmt *weave(struct oph_stmt *strands[OPH_STRANDS])
{
    OPH_BLOCK(block);
    while (strands[0]) {
        struct oph_stmt *first = strands[0], *bodies[OPH_STRANDS];
        for (int i = 0; i < OPH_STRANDS; i++) {
            struct oph_stmt *stmt = strands[i];
            strands[i] = oph_steal(&stmt->next);
            bodies[i] = stmt->body;
            if (!i || stmt->kind != OPH_S_FOR) {
                oph_block_add(&block, stmt);
                continue;
            }
            oph_stmt_replace(stmt, stmt->var->expr, first->var->expr);
            for (size_t k = 0; k < stmt->loop.n_reductions; k++)
                *OPH_APPEND(first->loop.reductions, first->loop.n_reductions) =
                    stmt->loop.reductions[k];
        }
        first->body = weave(bodies);
    }
    return block.first;
}

static void consider(struct oph_stmt *list)
{
    OPH_EACH (loop, list) {
        if (!is_worth_weaving(loop)) {
            consider(loop->loop.is_vector ? NULL : loop->body);
            consider(loop->has_fallback ? NULL : loop->otherwise);
            continue;
        }
        /* Woven or not, an iteration must add up in the same order. */
        oph_stmt_visit(loop, keep_one_way, NULL);
        struct oph_stmt *strands[OPH_STRANDS];
        for (int i = 0; i < OPH_STRANDS; i++) {
            struct oph_stmt *copy = oph_stmt_clone(loop);
            oph_stmt_replace(copy, copy->var->expr,
                             oph_binary(OPH_X_ADD, loop->var->expr, oph_index(i)));
            strands[i] = copy->body;
        }
        loop->loop.woven = weave(strands);
    }
}

void oph_pass_weave(struct oph_program *program)
{
    if (program->device_kind == OPH_DEVICE_CPU)
        consider(program->body);
}
