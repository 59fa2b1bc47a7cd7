/* Which loop computes each node, and at which indices. */
#ifndef OPH_GRAPH_PLAN_H
#define OPH_GRAPH_PLAN_H

#include "nodes.h"

/* A loop, or at depth 0 the top of a step. */
struct oph_tier {
    struct oph_tier *outer;
    int depth;
    struct oph_dim *dim;
    struct oph_stmt *loop;
    struct oph_block body;
    struct oph_stmt **shared; /* its declarations, which an equal expression can use again */
    size_t n_shared;
};

/* One index: a loop's variable, or none, and an offset. */
struct oph_index {
    struct oph_tier *level;
    const struct oph_expr *offset;
};

/* One nest of loops, one kernel that is no map, or one call. */
struct oph_graph_step {
    size_t number; /* the last to run has 0 */
    struct oph_node *whole;
    struct oph_tier *top, *innermost;
    struct oph_origin *origin;
    double cost;
    struct oph_instance **instances; /* the last to be computed first */
    size_t n_instances;
    struct oph_graph_value **written, **read; /* in memory */
    size_t n_written, n_read;
};

/* That a step needs a value, at some indices or with NULL whole. */
struct oph_request {
    struct oph_request *next;
    struct oph_graph_value *value;
    struct oph_graph_step *step;
    const struct oph_index *indices;
    const struct oph_node *user;
    double repeated_cost;          /* of the users that are computed again and again for it */
    struct oph_instance *instance; /* which computes it in that step; else it is in memory */
};

/* A node that is computed at some indices. For a concat, it is the storing of one operand. */
struct oph_instance {
    struct oph_node *node;
    const struct oph_index *indices;
    struct oph_tier *level;   /* the innermost that its indices use */
    struct oph_tier *reduced; /* the innermost of a reduction's own */
    struct oph_request **operands;
    bool stores;
    const struct oph_expr **results;
};

/* Why a node's values go through memory. */
struct oph_reason {
    const struct oph_node *node;
    const char *text;
};

struct oph_plan {
    struct oph_graph_step **steps; /* by number */
    size_t n_steps;
    struct oph_reason *reasons;
    size_t n_reasons;
};

struct oph_plan oph_graph_plan(struct oph_graph *graph, struct oph_nodes nodes);

/* ---- loops.c: a step's statements, once its values have arrays ---- */

struct oph_stmt *oph_step_loops(struct oph_graph_step *step, bool precise);

/* ---- assemble.c: the whole program ---- */

void oph_graph_assemble(struct oph_graph *graph, const struct oph_plan *plan);

/* ---- report.c ---- */

const char *oph_plan_json(const struct oph_plan *plan, struct oph_nodes nodes);
/* The names of the nodes that a step computes, for a note. */
const char *oph_step_names(const struct oph_graph_step *step);

#endif
