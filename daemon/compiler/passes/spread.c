/* The outermost independent loop of each nest becomes a stage, with the independent loops that lie
 * directly in it. A reduction is first cut into parts that do not depend on the number of threads.
 */
#include "passes.h"

#include <math.h>

#define VECTOR_GAIN 8
#define USUAL_TRIPS 32
/* In simple operations: less is not worth a function of its own, or a part of a reduction. */
#define LEAST_STAGE_WORK 256
#define LEAST_PART_WORK 20000
/* Nor is less worth a launch in each iteration of a loop. */
#define LEAST_LAUNCH_WORK 4096
#define MAX_CPU_PARTS 256
#define MAX_DEVICE_PARTS 4096
#define MAX_WORK_DEPTH 16

static const struct oph_expr *real(double value)
{
    return oph_real(OPH_T_F64, value);
}

/* Bounds that have a variable with this stamp are not known yet. With 0, none is. */
static const struct oph_expr *trips_in(const struct oph_stmt *loop, uint64_t unknown)
{
    const struct oph_expr *trips = oph_loop_trips(loop);
    if (unknown && oph_expr_has_stamp(trips, unknown) && oph_is_integer(loop->step, 1))
        trips = oph_ternary(OPH_X_TRIPS, oph_index(0), loop->end, loop->step);
    bool is_known = oph_is_constant(trips) || (unknown && !oph_expr_has_stamp(trips, unknown));
    return is_known ? oph_cast(OPH_T_F64, trips) : real(USUAL_TRIPS);
}

/* An estimate, as a float64 expression. */
static const struct oph_expr *work_of(const struct oph_stmt *list, double scale, uint64_t unknown)
{
    const struct oph_expr *loops = NULL;
    double plain = 0;
    OPH_EACH (stmt, list) {
        plain += scale;
        OPH_EACH_EXPR (expr, stmt)
            plain += scale * oph_expr_cost(*expr);
        const struct oph_stmt *parts[] = {stmt->body, stmt->has_fallback ? NULL : stmt->otherwise};
        for (size_t i = 0; i < OPH_COUNT(parts); i++) {
            uint64_t known = loops && loops->depth > MAX_WORK_DEPTH ? 0 : unknown;
            const struct oph_expr *work =
                work_of(parts[i], stmt->loop.is_vector ? scale / VECTOR_GAIN : scale, known);
            if (stmt->kind == OPH_S_FOR && parts[i])
                work = oph_binary(OPH_X_MULTIPLY, trips_in(stmt, known), work);
            if (oph_is_constant(work))
                plain += work->real;
            else
                loops = loops ? oph_binary(OPH_X_ADD, loops, work) : work;
        }
    }
    return loops ? oph_binary(OPH_X_ADD, loops, real(plain)) : real(plain);
}

static const struct oph_expr *work_of_one(const struct oph_stmt *loop, uint64_t unknown)
{
    return work_of(loop->body, loop->loop.is_vector ? 1.0 / VECTOR_GAIN : 1, unknown);
}

static struct oph_stmt *make_stage(struct oph_stmt *loop)
{
    struct oph_stmt *stage = OPH_STMT(STAGE, .spot = loop->spot, .body = loop), *last = loop;
    for (struct oph_stmt *inner;; last = inner) {
        stage->n_spread++;
        last->loop.is_spread = true;
        inner = last->loop.is_vector ? NULL : oph_loop_within(loop, last);
        if (!inner || inner->loop.dependence || inner->loop.n_reductions)
            break;
        oph_loop_close_up(last, inner);
    }
    stage->value = work_of_one(last, oph_stmt_stamp(loop));
    return stage;
}

/* Gives the loop over the parts, after making `loop` go over one of them. */
static struct oph_stmt *cut(const struct oph_program *program, struct oph_stmt *loop,
                            struct oph_block *before, struct oph_block *part)
{
    const struct oph_expr *trips = oph_block_let(before, "trips", oph_loop_trips(loop));
    const struct oph_expr *most =
        oph_index(program->device_kind == OPH_DEVICE_CPU ? MAX_CPU_PARTS : MAX_DEVICE_PARTS);
    if (program->device_kind == OPH_DEVICE_CUDA) { /* neighbours read neighbouring elements */
        struct oph_stmt *parts =
            oph_loop_new("part", oph_index(0), oph_binary(OPH_X_MIN, trips, most), oph_index(1));
        loop->begin = oph_binary(OPH_X_ADD, loop->begin, parts->var->expr);
        loop->step = most;
        return parts;
    }
    double least = LEAST_PART_WORK / work_of_one(loop, 0)->real;
    const struct oph_expr *size = oph_block_let(
        before, "part_size",
        oph_binary(OPH_X_MAX, oph_index((int64_t)exp2(ceil(log2(1 + least)) - 1) ?: 1),
                   oph_binary(OPH_X_CEIL_DIV, trips, most)));
    struct oph_stmt *parts = oph_loop_new(
        "part", oph_index(0),
        oph_block_let(before, "parts", oph_binary(OPH_X_CEIL_DIV, trips, size)), oph_index(1));
    const struct oph_expr *done = oph_binary(OPH_X_MULTIPLY, parts->var->expr, size);
    loop->begin = oph_block_let(part, "first", oph_binary(OPH_X_ADD, loop->begin, done));
    loop->end = oph_binary(OPH_X_ADD, loop->begin,
                           oph_binary(OPH_X_MIN, size, oph_binary(OPH_X_SUBTRACT, trips, done)));
    return parts;
}

static struct oph_stmt *spread_reduction(struct oph_program *program, struct oph_stmt *loop)
{
    OPH_BLOCK(all);
    OPH_BLOCK(part);
    OPH_BLOCK(stores);
    OPH_BLOCK(folds);
    const struct oph_expr *work = work_of_one(loop, oph_stmt_stamp(loop));
    const struct oph_expr *trips = oph_cast(OPH_T_F64, oph_loop_trips(loop));
    struct oph_stmt *parts = cut(program, loop, &all, &part);
    struct oph_stmt *join = oph_loop_new("part", oph_index(0), parts->end, oph_index(1));
    for (size_t i = 0; i < loop->loop.n_reductions; i++) {
        struct oph_reduction *reduction = &loop->loop.reductions[i];
        struct oph_var *total = reduction->var;
        struct oph_var *own = oph_var_new(total->name, total->type, true, total->magnitude);
        struct oph_array *results = oph_pool_alloc(sizeof *results);
        *results = (struct oph_array){
            oph_pool_format("%s_parts", total->name),
            total->type,
            OPH_TEMPORARY,
            1,
            {oph_index(program->device_kind == OPH_DEVICE_CPU ? MAX_CPU_PARTS : MAX_DEVICE_PARTS)},
            .is_written = true};
        *OPH_APPEND(program->arrays, program->n_arrays) = results;
        oph_block_add(&all, OPH_STMT(ALLOCATE, .array = results));
        oph_block_add(&part, OPH_STMT(LET, .var = own, .value = oph_first_value(*reduction)));
        oph_block_add(&stores,
                      OPH_STMT(STORE, .exprs = {own->expr, oph_load(results, &parts->var->expr)}));
        oph_block_add(&folds, OPH_STMT(SET, .var = total,
                                       .value = oph_binary(reduction->op, total->expr,
                                                           oph_load(results, &join->var->expr))));
        oph_stmt_replace(loop, total->expr, own->expr);
    }
    loop->loop.is_spread = true;
    oph_block_add(&part, loop);
    oph_block_add(&part, stores.first);
    parts->body = part.first;
    join->body = folds.first;
    work = oph_binary(OPH_X_DIVIDE, oph_binary(OPH_X_MULTIPLY, work, trips),
                      oph_cast(OPH_T_F64, parts->end));
    oph_block_add(&all,
                  OPH_STMT(STAGE, .spot = loop->spot, .value = work, .body = parts, .n_spread = 1));
    oph_block_add(&all, join);
    return all.first;
}

static bool is_worth_spreading(struct oph_stmt *loop)
{
    if (loop->loop.dependence || (loop->loop.n_reductions && !oph_is_integer(loop->step, 1)))
        return false;
    const struct oph_expr *trips = oph_loop_trips(loop);
    const struct oph_expr *work = work_of_one(loop, oph_stmt_stamp(loop));
    return !oph_is_constant(trips) ||
           (trips->integer > 1 &&
            (!oph_is_constant(work) || (double)trips->integer * work->real >= LEAST_STAGE_WORK));
}

static struct oph_stmt *spread(struct oph_program *program, struct oph_stmt *list, bool is_in_loop);

static struct oph_stmt *spread_within(struct oph_program *program, struct oph_stmt *loop,
                                      bool is_in_loop)
{
    bool may_launch = program->device_kind != OPH_DEVICE_CPU && !is_in_loop;
    struct oph_stmt *plain = may_launch ? oph_stmt_clone(loop) : NULL;
    const struct oph_expr *work = work_of_one(loop, oph_stmt_stamp(loop));
    if (!loop->loop.is_vector)
        loop->body = spread(program, loop->body, true);
    if (!may_launch || !oph_stmt_has(loop, OPH_S_STAGE) || oph_is_constant(work))
        return loop;
    return OPH_STMT(IF, .value = oph_binary(OPH_X_AT_MOST, real(LEAST_LAUNCH_WORK), work),
                    .body = loop, .otherwise = plain, .has_fallback = true);
}

static struct oph_stmt *spread(struct oph_program *program, struct oph_stmt *list, bool is_in_loop)
{
    OPH_BLOCK(block);
    for (struct oph_stmt *stmt; (stmt = list);) {
        list = oph_steal(&stmt->next);
        if (stmt->kind == OPH_S_IF) {
            stmt->body = spread(program, stmt->body, is_in_loop);
            if (!stmt->has_fallback)
                stmt->otherwise = spread(program, stmt->otherwise, is_in_loop);
        } else if (stmt->kind == OPH_S_FOR) {
            stmt = !is_worth_spreading(stmt) ? spread_within(program, stmt, is_in_loop)
                   : stmt->loop.n_reductions ? spread_reduction(program, stmt)
                                             : make_stage(stmt);
        }
        oph_block_add(&block, stmt);
    }
    return block.first;
}

void oph_pass_spread(struct oph_program *program)
{
    program->body = spread(program, program->body, false);
}
