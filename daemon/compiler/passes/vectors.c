/* In each nest, one independent loop becomes vector code if that is cheaper. It is the innermost
 * unless that would stride through memory, as a matrix product's does. */
#include "lanes.h"
#include "passes.h"

#include <math.h>

/* For the estimates alone. */
#define LANES 8
#define USUAL_TRIPS 64
#define LANE_COST 2  /* of moving one lane in or out */
#define FOLD_COST 12 /* of bringing a reduction's lanes together */
/* A larger body gains little, and would take the C compiler long. */
#define MAX_VECTOR_COST 20000

struct chooser {
    bool precise;
    double size; /* of the vector code so far */
};

static bool is_of_attributes(const struct oph_expr *expr)
{
    bool all = expr->op == OPH_X_VARIABLE ? expr->var->is_attr : expr->op != OPH_X_LOAD;
    for (int i = 0; all && i < expr->n_operands; i++)
        all = is_of_attributes(expr->operands[i]);
    return all;
}

/* A loop that attributes alone bound is mostly over a small window. */
static double trips_of(const struct oph_stmt *loop)
{
    const struct oph_expr *trips = oph_loop_trips(loop);
    if (oph_is_constant(trips))
        return (double)OPH_MIN(trips->integer, USUAL_TRIPS);
    return is_of_attributes(trips) ? LANES : USUAL_TRIPS;
}

static double vector_expr_cost(const struct chooser *chooser, const struct oph_expr *expr)
{
    if (oph_spread_of(expr) == OPH_UNIFORM)
        return oph_expr_cost(expr);
    if (expr->op == OPH_X_LOAD && oph_access_kind_of(expr) != OPH_GATHERED)
        return oph_access_kind_of(expr) == OPH_CONTIGUOUS ? 1 : LANES * LANE_COST;
    double cost = oph_operator_cost(expr->op);
    if (expr->op == OPH_X_LOAD || !oph_has_vector_form(expr, chooser->precise))
        cost = LANES * (cost + LANE_COST);
    for (int i = 0; i < expr->n_operands; i++)
        cost += vector_expr_cost(chooser, expr->operands[i]);
    return cost;
}

/* Each branch runs, unless all lanes agree. */
static double vector_cost(struct chooser *chooser, const struct oph_stmt *list)
{
    double total = 0;
    OPH_EACH (stmt, list) {
        double own = 1;
        OPH_EACH_EXPR (expr, stmt)
            own += vector_expr_cost(chooser, *expr);
        chooser->size += own;
        total += own +
                 vector_cost(chooser, stmt->body) * (stmt->kind == OPH_S_FOR ? trips_of(stmt) : 1) +
                 (stmt->has_fallback ? 0 : vector_cost(chooser, stmt->otherwise));
    }
    return total;
}

static void unchoose(__attribute__((unused)) void *arg, struct oph_stmt *stmt)
{
    stmt->loop.is_vector = false;
    stmt->loop.not_vector = NULL;
}

static double choose(struct chooser *chooser, struct oph_stmt *list);

static double choose_loop(struct chooser *chooser, struct oph_stmt *stmt)
{
    struct oph_loop *loop = &stmt->loop;
    double trips = trips_of(stmt), scalar = trips * (1 + choose(chooser, stmt->body));
    if (loop->dependence || !stmt->spot.line) /* the C compiler makes a memset of a clearing */
        return scalar;
    double vector = INFINITY;
    chooser->size = 0;
    if (!(loop->not_vector = oph_lanes_begin(stmt)) && 2 * trips >= LANES)
        vector = ceil(trips / LANES) * (1 + vector_cost(chooser, stmt->body)) +
                 FOLD_COST * (double)loop->n_reductions;
    oph_lanes_end(stmt);
    /* An outer loop must be clearly better, since it has no more than one chain of results. */
    bool has_inner = false;
    OPH_EACH (inner, stmt->body)
        has_inner |= oph_stmt_has(inner, OPH_S_FOR);
    if (chooser->size > MAX_VECTOR_COST || vector * (has_inner ? 1.7 : 1) >= scalar) {
        loop->not_vector = has_inner ? NULL
                           : loop->not_vector
                               ?: chooser->size > MAX_VECTOR_COST ? "its body is too large"
                                  : trips < LANES                 ? "it is too short"
                                                  : "most of it would go a lane at a time";
        return scalar;
    }
    oph_stmt_visit(stmt, unchoose, NULL);
    loop->is_vector = true;
    return vector;
}

static double choose(struct chooser *chooser, struct oph_stmt *list)
{
    double total = 0;
    OPH_EACH (stmt, list) {
        total++;
        OPH_EACH_EXPR (expr, stmt)
            total += oph_expr_cost(*expr);
        if (stmt->kind == OPH_S_FOR)
            total += choose_loop(chooser, stmt);
        else
            total += choose(chooser, stmt->body) +
                     (stmt->has_fallback ? 0 : choose(chooser, stmt->otherwise));
    }
    return total;
}

void oph_pass_vectors(struct oph_program *program)
{
    if (program->device_kind == OPH_DEVICE_CPU)
        choose(&(struct chooser){.precise = program->precise}, program->body);
}
