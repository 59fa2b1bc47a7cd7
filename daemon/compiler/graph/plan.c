/* Fusion. From the outputs backwards, each user tells its operands at which indices it needs them,
 * and a node is computed right there unless that would repeat much work or leave it unfinished for
 * another step. A node only ever moves to where its own indices are known, so no result changes. */
#include "plan.h"

#include "passes/passes.h"

/* A larger loop would gain nothing, and the C compiler's time grows faster than its size. */
#define MAX_STEP_COST 1200
#define STORE_COST 24
#define INNER_LOOP_COST 64
/* Of all that is computed again for each row that a value is broadcast to. */
#define MAX_REPEATED_COST 4
/* A node that costs more is computed in at most two of a row's loops. */
#define CHEAP_COST 8
#define MAX_INSTANCES 8
#define MAX_STEPS_SOUGHT 32

struct planner {
    struct oph_graph *graph;
    struct oph_plan plan;
};

static void add_cost(void *cost, struct oph_stmt *stmt)
{
    *(double *)cost += stmt->kind == OPH_S_FOR ? INNER_LOOP_COST : stmt->kind != OPH_S_LET;
    OPH_EACH_EXPR (expr, stmt)
        *(double *)cost += oph_expr_cost(*expr);
}

static double cost_of(const struct oph_node *node)
{
    if (node->kind != OPH_N_MAP)
        return INNER_LOOP_COST;
    double cost = 0;
    OPH_EACH (stmt, node->formula->body)
        oph_stmt_visit(stmt, add_cost, &cost);
    for (size_t i = 0; i < node->n_values; i++)
        cost += oph_expr_cost(node->formula->results[i]);
    return cost;
}

static struct oph_tier *level_new(struct oph_tier *outer, struct oph_dim *dim,
                                  struct oph_origin *origin)
{
    struct oph_tier *level = oph_pool_alloc(sizeof *level);
    *level = (struct oph_tier){outer, outer ? outer->depth + 1 : 0, dim,
                               .body.tail = &level->body.first};
    if (outer) {
        level->loop = oph_loop_new(oph_pool_format("i%d", outer->depth), oph_index(0),
                                   oph_dim_expr(dim), oph_index(1));
        level->loop->spot = origin->spot;
        level->loop->spot.line =
            origin->spot.line ?: 1; /* the passes leave a loop with none alone */
    }
    return level;
}

static struct oph_graph_step *step_new(struct planner *planner, struct oph_origin *origin)
{
    struct oph_graph_step *step = oph_pool_alloc(sizeof *step);
    *step = (struct oph_graph_step){planner->plan.n_steps, .origin = origin};
    step->top = step->innermost = level_new(NULL, NULL, origin);
    return *OPH_APPEND(planner->plan.steps, planner->plan.n_steps) = step;
}

static struct oph_index *indices_copy(const struct oph_index *indices, int rank)
{
    struct oph_index *copy = oph_pool_alloc((size_t)rank * sizeof *copy);
    for (int axis = 0; axis < rank; axis++)
        copy[axis] = indices ? indices[axis] : (struct oph_index){NULL, oph_index(0)};
    return copy;
}

static struct oph_tier *innermost_of(struct oph_graph_step *step, const struct oph_index *indices,
                                     int rank)
{
    struct oph_tier *level = step->top;
    for (int axis = 0; axis < rank; axis++)
        if (indices[axis].level && indices[axis].level->depth > level->depth)
            level = indices[axis].level;
    return level;
}

/* Whether some loop around it leaves its indices as they are. */
static bool is_repeated(const struct oph_request *request)
{
    int n_levels = 0, rank = request->value->rank;
    for (int axis = 0; axis < rank; axis++)
        n_levels += request->indices[axis].level != NULL;
    return n_levels < innermost_of(request->step, request->indices, rank)->depth;
}

/* Whether each of its elements comes up exactly once. */
static bool covers(const struct oph_request *request)
{
    bool all = !is_repeated(request);
    for (int axis = 0; all && axis < request->value->rank; axis++) {
        struct oph_index index = request->indices[axis];
        struct oph_dim *dim = request->value->dims[axis];
        all = index.level ? oph_dims_equal(index.level->dim, dim) && oph_is_integer(index.offset, 0)
                          : oph_dim_is_one(dim);
    }
    return all;
}

/* Passes through views, which only change the indices. */
static struct oph_request *ask(struct oph_request model)
{
    for (const struct oph_node *view;
         model.indices && oph_node_is_view(view = model.value->node);) {
        struct oph_graph_value *source = view->operands[0];
        bool splits = view->kind == OPH_N_SPLIT;
        struct oph_index *indices = indices_copy(splits ? model.indices : NULL, source->rank);
        if (splits)
            indices[view->axis].offset = oph_binary(
                OPH_X_ADD, indices[view->axis].offset,
                oph_dims_offset(oph_node_parts(view), (size_t)(model.value - view->values)));
        for (int axis = 0; !splits && axis < source->rank; axis++)
            if (view->axes[axis] >= 0)
                indices[axis] = model.indices[view->axes[axis]];
        model.value = source;
        model.indices = indices;
    }
    model.next = model.value->requests;
    return model.value->requests = memcpy(oph_pool_alloc(sizeof model), &model, sizeof model);
}

static struct oph_instance *instance_new(struct oph_graph_step *step, struct oph_node *node,
                                         const struct oph_index *indices)
{
    struct oph_instance *instance = oph_pool_alloc(sizeof *instance);
    *instance = (struct oph_instance){
        node, indices, innermost_of(step, indices, node->values->rank),
        .operands = oph_pool_alloc(node->n_operands * sizeof(struct oph_request *))};
    return *OPH_APPEND(step->instances, step->n_instances) = instance;
}

static struct oph_instance *compute(struct oph_graph_step *step, struct oph_node *node,
                                    const struct oph_index *indices, double repeated_cost)
{
    struct oph_instance *instance = instance_new(step, node, indices);
    step->cost += 1 + cost_of(node);
    if (node->kind == OPH_N_REDUCE) {
        const struct oph_graph_value *x = node->operands[0];
        struct oph_index *inner = indices_copy(indices, x->rank);
        instance->reduced = instance->level;
        for (int axis = 0; axis < x->rank; axis++)
            if (node->reduced >> axis & 1)
                inner[axis] = (struct oph_index){
                    instance->reduced = level_new(instance->reduced, x->dims[axis], node->origin),
                    oph_index(0)};
        indices = inner;
    }
    for (size_t i = 0; i < node->n_operands; i++)
        instance->operands[i] = ask((struct oph_request){
            NULL, node->operands[i], step, oph_node_takes_whole(node, i) ? NULL : indices, node,
            .repeated_cost = repeated_cost});
    return instance;
}

/* The indices at which the step's outer loops go over that shape, or NULL. */
static struct oph_index *indices_over(const struct oph_graph_step *step,
                                      const struct oph_graph_value *shape)
{
    struct oph_tier *levels[OPH_MAX_RANK];
    for (struct oph_tier *level = step->innermost; level->outer; level = level->outer)
        levels[level->depth - 1] = level;
    struct oph_index *indices = indices_copy(NULL, shape->rank);
    int depth = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (oph_dim_is_one(shape->dims[axis]))
            continue;
        if (depth == step->innermost->depth ||
            !oph_dims_equal(levels[depth]->dim, shape->dims[axis]))
            return NULL;
        indices[axis].level = levels[depth++];
    }
    return indices;
}

/* One that runs before the step `after`, which may be NULL, and goes over that shape. */
static struct oph_graph_step *step_for(struct planner *planner, const struct oph_node *node,
                                       const struct oph_graph_value *shape,
                                       const struct oph_graph_step *after)
{
    size_t count = planner->plan.n_steps, first = after ? after->number + 1 : 0;
    first = OPH_MAX(first, count - OPH_MIN(count, MAX_STEPS_SOUGHT));
    for (size_t i = first; planner->graph->fuses && i < count; i++) {
        struct oph_graph_step *step = planner->plan.steps[i];
        if (!step->whole && step->cost + STORE_COST + cost_of(node) <= MAX_STEP_COST &&
            indices_over(step, shape))
            return step;
    }
    struct oph_graph_step *step = step_new(planner, node->origin);
    for (int axis = 0; axis < shape->rank; axis++)
        if (!oph_dim_is_one(shape->dims[axis]))
            step->innermost = level_new(step->innermost, shape->dims[axis], node->origin);
    return step;
}

/* What the users of a node's values ask for. */
struct demand {
    struct oph_graph_step *first; /* of their steps to run, or NULL */
    struct oph_request **near;    /* those of that step */
    size_t n_near;
    const struct oph_request *far; /* one of another step, or NULL */
    bool is_output;
};

static struct demand demand_for(const struct oph_node *node)
{
    struct demand demand = {0};
    for (int round = 0; round < 2; round++) {
        for (const struct oph_graph_value *value = node->values;
             value < node->values + node->n_values; value++) {
            demand.is_output |= value->is_output;
            OPH_EACH (request, value->requests) {
                if (!round && (!demand.first || request->step->number > demand.first->number))
                    demand.first = request->step;
                else if (round && request->step == demand.first)
                    *OPH_APPEND(demand.near, demand.n_near) = request;
                else if (round)
                    demand.far = request;
            }
        }
    }
    return demand;
}

static bool same_indices(const struct oph_request *a, const struct oph_request *b)
{
    for (int axis = 0; axis < a->value->rank; axis++)
        if (a->indices[axis].level != b->indices[axis].level ||
            !oph_expr_equal(a->indices[axis].offset, b->indices[axis].offset))
            return false;
    return true;
}

static const char *user_of(const struct oph_request *request)
{
    return oph_pool_format("{%s}", request->user->origin->name);
}

/* NULL when it can be computed where its first users are. */
static const char *obstacle(const struct oph_node *node, const struct demand *demand)
{
    const struct oph_request *distinct[MAX_INSTANCES];
    size_t n_distinct = 0, n_loops = 0;
    bool is_covered = false;
    double cost = cost_of(node);
    for (size_t i = 0; i < demand->n_near; i++) {
        const struct oph_request *request = demand->near[i];
        if (!request->indices)
            return oph_pool_format("%s takes it whole, and not element by element",
                                   user_of(request));
        if (is_repeated(request) && request->repeated_cost + cost > MAX_REPEATED_COST)
            return oph_pool_format(
                "%s would compute it again for each index that it is broadcast over",
                user_of(request));
        is_covered |= covers(request);
        bool is_known = false, has_loop = false;
        for (size_t k = 0; k < n_distinct; k++) {
            is_known |= same_indices(distinct[k], request);
            has_loop |= innermost_of(request->step, distinct[k]->indices, node->values->rank) ==
                        innermost_of(request->step, request->indices, node->values->rank);
        }
        n_loops += !has_loop;
        if ((!is_known && n_distinct == MAX_INSTANCES) || (cost > CHEAP_COST && n_loops > 2))
            return "it would be computed in too many places";
        if (!is_known)
            distinct[n_distinct++] = request;
    }
    if ((demand->far || demand->is_output) && !is_covered && demand->near)
        return oph_pool_format("%s takes it in parts or broadcast, and %s needs all of it",
                               user_of(*demand->near),
                               demand->far ? user_of(demand->far) : "the caller");
    if (demand->first->cost + STORE_COST + (double)n_distinct * cost > MAX_STEP_COST)
        return "the loop after it is as large as a loop may be";
    return NULL;
}

static void explain(struct planner *planner, const struct oph_node *node, const char *text)
{
    *OPH_APPEND(planner->plan.reasons, planner->plan.n_reasons) = (struct oph_reason){node, text};
}

/* Notes where the values lie in memory, for those who have not been given an instance. */
static void store(struct oph_graph_step *step, struct oph_node *node)
{
    for (struct oph_graph_value *value = node->values; value < node->values + node->n_values;
         value++) {
        bool is_needed = value->is_output || step->whole;
        OPH_EACH (request, value->requests) {
            if (request->instance)
                continue;
            is_needed = true;
            *OPH_APPEND(request->step->read, request->step->n_read) = value;
            oph_value_storage(value)->last_step =
                OPH_MIN(oph_value_storage(value)->last_step, request->step->number);
        }
        if (!is_needed)
            continue;
        oph_value_storage(value)->last_step =
            OPH_MIN(oph_value_storage(value)->last_step, step->number);
        *OPH_APPEND(step->written, step->n_written) = value;
        step->cost += STORE_COST;
    }
}

static void fuse(struct planner *planner, struct oph_node *node, const struct demand *demand)
{
    bool must_store = demand->far || demand->is_output;
    for (size_t i = 0; i < demand->n_near; i++) {
        struct oph_request *request = demand->near[i];
        if (request->instance)
            continue;
        double repeated_cost = 0;
        for (size_t k = i; k < demand->n_near; k++)
            if (is_repeated(request) && same_indices(request, demand->near[k]))
                repeated_cost =
                    OPH_MAX(repeated_cost, demand->near[k]->repeated_cost + cost_of(node));
        struct oph_instance *instance =
            compute(demand->first, node, request->indices, repeated_cost);
        for (size_t k = i; k < demand->n_near; k++)
            if (same_indices(request, demand->near[k]))
                demand->near[k]->instance = instance;
        instance->stores = must_store && covers(request);
        must_store &= !instance->stores;
    }
    store(demand->first, node);
    if (demand->far && demand->near)
        explain(planner, node,
                oph_pool_format("it is fused into %s, and %s needs it in a later step",
                                user_of(*demand->near), user_of(demand->far)));
}

static void plan_computed(struct planner *planner, struct oph_node *node,
                          const struct demand *demand)
{
    const char *reason = !demand->first          ? NULL
                         : planner->graph->fuses ? obstacle(node, demand)
                                                 : "fusion is off";
    if (demand->first && !reason) {
        fuse(planner, node, demand);
        return;
    }
    struct oph_graph_step *step = step_for(planner, node, node->values, demand->first);
    compute(step, node, indices_over(step, node->values), 0)->stores = true;
    store(step, node);
    if (reason)
        explain(planner, node, reason);
}

static void plan_concat(struct planner *planner, struct oph_node *node, const struct demand *demand)
{
    struct oph_graph_step *earliest = NULL;
    struct oph_dim **parts = oph_node_parts(node);
    for (size_t i = node->n_operands; i-- > 0;) {
        struct oph_graph_value *piece = node->operands[i];
        struct oph_graph_step *step = step_for(planner, node, piece, demand->first);
        struct oph_index *indices = indices_over(step, piece),
                         *place = indices_copy(indices, piece->rank);
        place[node->axis].offset = oph_dims_offset(parts, i);
        struct oph_instance *instance = instance_new(step, node, place);
        instance->stores = true;
        *instance->operands = ask((struct oph_request){NULL, piece, step, indices, .user = node});
        step->cost += STORE_COST;
        earliest = earliest && earliest->number > step->number ? earliest : step;
        /* Each of those steps keeps its memory from being used again. */
        *OPH_APPEND(step->read, step->n_read) = node->values;
        oph_value_storage(node->values)->last_step =
            OPH_MIN(oph_value_storage(node->values)->last_step, step->number);
    }
    if (earliest)
        store(earliest, node);
    if (demand->near)
        explain(planner, node,
                oph_pool_format("%s needs its pieces side by side", user_of(*demand->near)));
}

static void plan_whole(struct planner *planner, struct oph_node *node, const struct demand *demand)
{
    struct oph_graph_step *step = step_new(planner, node->origin);
    step->whole = node;
    for (size_t i = 0; i < node->n_operands; i++)
        ask((struct oph_request){NULL, node->operands[i], step, .user = node});
    store(step, node);
    if (demand->first)
        explain(planner, node,
                node->kind == OPH_N_CALL
                    ? "it is not written in the kernel language"
                    : "it is a kernel that is not one nest over its outputs' elements");
}

struct oph_plan oph_graph_plan(struct oph_graph *graph, struct oph_nodes nodes)
{
    struct planner planner = {.graph = graph};
    for (size_t i = nodes.count; i-- > 0;) {
        struct oph_node *node = nodes.items[i];
        if (node->kind == OPH_N_INPUT || oph_node_is_view(node))
            continue;
        struct demand demand = demand_for(node);
        if (node->kind == OPH_N_CONCAT)
            plan_concat(&planner, node, &demand);
        else if (node->kind == OPH_N_KERNEL || node->kind == OPH_N_CALL)
            plan_whole(&planner, node, &demand);
        else
            plan_computed(&planner, node, &demand);
    }
    return planner.plan;
}
