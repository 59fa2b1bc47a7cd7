/* Lowers a loop over a range, or a nest of them over a grid. */
#include "lowering.h"

struct nest {
    struct oph_stmt *loops[OPH_MAX_RANK];
    int count;
    struct oph_term variable;
};

/* Python evaluates it once. */
static const struct oph_expr *read_bound(struct oph_lowering *lowering, struct oph_term term,
                                         const char *name)
{
    const struct oph_expr *bound = oph_need_integer(lowering, term, "a loop's bound");
    return bound->is_stable ? bound : oph_block_let(lowering->block, name, bound);
}

static void read_range(struct oph_lowering *lowering, const struct oph_token *name,
                       const struct oph_syntax *call, struct nest *nest)
{
    static const char *const names[] = {"first", "limit", "step"};
    const struct oph_expr *bounds[] = {oph_index(0), oph_index(0), oph_index(1)};
    for (size_t i = 0; oph_check_arguments(lowering, call, 1, 3) && i < OPH_MIN(call->count, 3);
         i++) {
        size_t at = call->count == 1 ? 1 : i;
        bounds[at] =
            read_bound(lowering, oph_lower_expression(lowering, call->children[i]), names[at]);
    }
    if (call->count == 3) {
        struct oph_spot spot = call->children[2]->start;
        if (oph_is_integer(bounds[2], 0))
            oph_fail_at(&lowering->failure, spot, "a loop's step cannot be zero");
        oph_lower_check(lowering->block, spot, oph_binary(OPH_X_UNEQUAL, bounds[2], oph_index(0)),
                        "a loop's step is zero", false);
    }
    nest->loops[nest->count++] = oph_loop_new(name->text, bounds[0], bounds[1], bounds[2]);
    nest->variable = oph_term_of(name->spot, nest->loops[0]->var->expr, true);
}

static void read_grid(struct oph_lowering *lowering, const struct oph_token *name,
                      const struct oph_syntax *call, struct nest *nest)
{
    if (!oph_check_arguments(lowering, call, 1, 1))
        return;
    struct oph_term shape = oph_lower_expression(lowering, call->children[0]);
    if (shape.kind != OPH_TERM_TUPLE || shape.count > OPH_MAX_RANK) {
        oph_fail_at(&lowering->failure, shape.spot,
                    "grid takes t.shape, or a tuple of up to %d extents", OPH_MAX_RANK);
        return;
    }
    struct oph_term *indices = oph_pool_alloc((size_t)shape.count * sizeof *indices);
    oph_lower_spend(lowering, call->start, (size_t)shape.count);
    for (int i = 0; i < shape.count; i++) {
        nest->loops[nest->count++] =
            oph_loop_new(oph_pool_format("%s_%d", name->text, i), oph_index(0),
                         read_bound(lowering, shape.items[i], "limit"), oph_index(1));
        indices[i] = oph_term_of(name->spot, nest->loops[i]->var->expr, true);
    }
    nest->variable = (struct oph_term){OPH_TERM_TUPLE, name->spot, .items = indices,
                                       .count = shape.count, .rank_of = shape.rank_of};
}

static struct oph_stmt *lower_loop_body(struct oph_lowering *lowering,
                                        const struct oph_syntax *node, const struct nest *nest)
{
    struct oph_inlining *inlining = lowering->inlining;
    const struct oph_binding *mark = inlining->last_set;
    struct oph_block *outer_block = lowering->block;
    struct oph_level *outer = inlining->level, *level = oph_pool_alloc(sizeof *level);
    OPH_BLOCK(body);
    *level = (struct oph_level){&body, .is_loop = true};
    lowering->block = &body;
    lowering->n_blocks += nest->count;
    inlining->level = level;
    oph_name_bind_loop(lowering, node->children[0]->token, outer, nest->variable);
    oph_lower_block(lowering, node->children[2], 0);
    oph_names_unset(lowering, mark);
    *level = (struct oph_level){.is_over = true};
    inlining->level = outer;
    lowering->n_blocks -= nest->count;
    lowering->block = outer_block;
    return body.first;
}

void oph_lower_loop(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    const struct oph_token *name = node->children[0]->token;
    const struct oph_syntax *call = node->children[1];
    struct nest nest = {.variable = oph_term_of(name->spot, NULL, true)};
    if (oph_calls_intrinsic(lowering, call, "range serial parallel vectorize reduce"))
        read_range(lowering, name, call, &nest);
    else if (oph_calls_intrinsic(lowering, call, "grid"))
        read_grid(lowering, name, call, &nest);
    else
        oph_fail_at(&lowering->failure, call->start,
                    "a loop goes over range, serial, parallel, vectorize, reduce or grid, as in "
                    "for i in range(t.shape[0])");
    struct oph_stmt *inner = lower_loop_body(lowering, node, &nest);
    for (int i = nest.count - 1; i >= 0; i--) {
        nest.loops[i]->spot = node->start;
        nest.loops[i]->body = inner;
        inner = nest.loops[i];
    }
    oph_lower_emit(lowering, inner);
}
