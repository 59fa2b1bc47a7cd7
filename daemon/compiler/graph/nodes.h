/* A graph as the compiler holds it. Each node of the text becomes a few of the kinds below. */
#ifndef OPH_GRAPH_NODES_H
#define OPH_GRAPH_NODES_H

#include "graph.h"
#include "ir/program.h"

#include <jansson.h>
#include <setjmp.h>

/* An extent. Those that are checked to be equal form a class, which a constant or else the member
 * that is known first stands for. */
struct oph_dim {
    struct oph_dim *same;
    const struct oph_expr *expr; /* a constant, or a variable that the prologue knows */
    bool is_of_input;
    struct oph_dim **terms; /* it is their sum over `divisor`, where that is not 0 */
    size_t n_terms;
    int64_t divisor;
    const char *name; /* in the schema */
};

/* A node of the text, or its gradient. */
struct oph_origin {
    const char *name;
    struct oph_spot spot;        /* its number, as the line, and what it says */
    struct oph_origin *gradient; /* made on first use */
    uint64_t stamp;
};

struct oph_storage {
    struct oph_array *array;
    size_t last_step; /* that uses it, counted from the end */
    bool is_free, is_from_worker;
};

struct oph_graph_value {
    struct oph_node *node;
    enum oph_type type;
    int rank;
    struct oph_dim **dims;
    struct oph_graph_value *alias; /* which has taken its place */
    struct oph_storage *storage;

    /* For whichever pass is running. */
    uint64_t stamp;
    struct oph_graph_value *gradient;
    size_t n_users;
    bool is_output;
    struct oph_request *requests;
};

/* Code that a node runs. For each operand it has a variable, which stands for one element, or else
 * an array. A map's code gives one element of each result. */
struct oph_formula {
    struct oph_var **elements;
    struct oph_array **arrays;
    struct oph_var **indices; /* NULL unless it asks where it is */
    struct oph_stmt *body;
    const struct oph_expr **results;
};

enum oph_node_kind {
    OPH_N_INPUT,
    OPH_N_MAP,      /* element by element */
    OPH_N_REDUCE,   /* keeps each reduced axis, as 1 */
    OPH_N_VIEW,     /* broadcasts, permutes, and drops axes of 1 */
    OPH_N_SPLIT,    /* as a view, it costs nothing */
    OPH_N_CONCAT,   /* each operand is stored into its place */
    OPH_N_KERNEL,   /* one that is no map */
    OPH_N_CALL,     /* of any other op, or of the worker's own copy */
    OPH_N_MARK,     /* gives its first operands as they are, under values that are its own */
    OPH_N_UPSTREAM, /* stands for a gradient until that is known */
};

struct oph_node {
    enum oph_node_kind kind;
    struct oph_origin *origin;
    struct oph_graph_value **operands, *values;
    size_t n_operands, n_values;

    const struct oph_formula *formula; /* of a map or a kernel */
    enum oph_operator op;              /* of a reduction */
    uint32_t reduced;                  /* a bit for each of its axes */
    int axis;                          /* of a split or a concat */
    int *axes;                         /* a view's for each of its operand's, or -1 for index 0 */
    struct oph_program *kernel;
    struct oph_array **results; /* a kernel's own, for its values */
    size_t n_results;
    struct oph_call *call;
    const char *op_name; /* in the catalogue */
    size_t phase;        /* that begins after it, or 0 */

    uint64_t stamp;
    size_t n_visited;
    int view_depth;
    struct oph_rule *rule;
};

/* A registered gradient of the op whose results and inputs a mark has. */
struct oph_rule {
    struct oph_graph_value **upstream;  /* for each result */
    struct oph_graph_value **gradients; /* for each input; NULL for zero */
};

struct oph_nodes {
    struct oph_node **items;
    size_t count;
};

struct oph_graph {
    jmp_buf failed;
    const char *failure;
    struct oph_origin *origin; /* of what is being made */
    json_t *made;              /* nodes, by what they compute */
    size_t n_operations;

    const struct oph_graph_use *uses;
    size_t n_uses;
    struct oph_program *program;
    struct oph_block prologue; /* what has not yet been given to a phase */
    struct oph_block **phases; /* for each, the statements that work out and check its extents */
    size_t n_phases;
    struct oph_nodes pinned; /* which run in this order, whether or not they are used */
    size_t n_states;
    struct oph_graph_value **inputs, **outputs;
    size_t n_inputs, n_outputs;
    const struct oph_expr **defaults;
    struct oph_graph_callee *callees;
    size_t n_callees;
    bool fuses, profiles;
};

/* ---- nodes.c ---- */

/* Ends the whole reading, and names the node. */
__attribute__((noreturn))
OPH_PRINTF(2) void oph_graph_fail(struct oph_graph *graph, const char *format, ...);
/* Counts work against the limit. */
void oph_graph_spend(struct oph_graph *graph, size_t n_operations);
json_t *oph_graph_keep(json_t *json);

/* With a copy of the operands, and values that the caller describes. */
struct oph_node *oph_node_new(struct oph_graph *graph, enum oph_node_kind kind,
                              struct oph_graph_value *const *operands, size_t n_operands,
                              size_t n_values);
/* Where a pointer is kept under this key. It holds NULL at first. */
void *oph_graph_memo(struct oph_graph *graph, const char *key);
/* Where the node that computes `what` of these operands is kept. */
struct oph_node **oph_node_find(struct oph_graph *graph, const char *what,
                                struct oph_graph_value *const *operands, size_t n_operands);
void oph_value_describe(struct oph_graph_value *value, enum oph_type type, int rank,
                        struct oph_dim *const *dims);
struct oph_graph_value *oph_value_resolve(struct oph_graph_value *value);
struct oph_storage *oph_value_storage(struct oph_graph_value *value);

struct oph_call_item *oph_call_add_item(struct oph_call *call, size_t slot,
                                        const struct oph_graph_value *value);

static inline bool oph_node_takes_whole(const struct oph_node *node, size_t operand)
{
    return node->kind == OPH_N_CALL || (node->formula && !node->formula->elements[operand]);
}

static inline bool oph_node_is_view(const struct oph_node *node)
{
    return node->kind == OPH_N_VIEW || node->kind == OPH_N_SPLIT;
}

/* What these values need, each node after its operands, which no longer have aliases. */
struct oph_nodes oph_graph_sort(struct oph_graph *graph, struct oph_graph_value **values,
                                size_t count);

/* ---- dims.c ---- */

/* `expr` is a constant, or a variable that the prologue has declared. */
struct oph_dim *oph_dim_of(const struct oph_expr *expr);
struct oph_var *oph_extent_new(const char *name);
struct oph_dim *oph_dim_class(struct oph_dim *dim);
const struct oph_expr *oph_dim_expr(struct oph_dim *dim);
bool oph_dim_is_one(struct oph_dim *dim);
bool oph_dims_equal(struct oph_dim *a, struct oph_dim *b);
/* A text that equal shapes share. */
const char *oph_dims_key(struct oph_dim *const *dims, size_t count);
/* Refuses the call, as early as that can be told, unless the condition holds. */
void oph_graph_require(struct oph_graph *graph, const struct oph_expr *condition,
                       const char *cause);
void oph_dims_join(struct oph_graph *graph, struct oph_dim *a, struct oph_dim *b);
/* The same for whole shapes. */
void oph_shapes_join(struct oph_graph *graph, struct oph_graph_value *a, struct oph_graph_value *b);
/* The sum of the terms, which `divisor` must divide. */
struct oph_dim *oph_dim_derive(struct oph_graph *graph, struct oph_dim *const *terms, size_t count,
                               int64_t divisor);
/* The sum of the first `count`, in a form that the passes can reason about. */
const struct oph_expr *oph_dims_offset(struct oph_dim *const *parts, size_t count);

/* ---- phases.c ---- */

/* Gives its number. */
size_t oph_phase_begin(struct oph_graph *graph);
/* Moves each statement of the prologue to the first phase that knows all that it reads. */
void oph_phases_fill(struct oph_graph *graph);
size_t oph_value_phase(const struct oph_graph_value *value);
/* The pinned nodes and what the outputs need, with none before the phase of its extents. */
struct oph_nodes oph_phases_sort(struct oph_graph *graph);

/* ---- forms.c: each gives an equal node's value, where there is one ---- */

struct oph_formula *oph_formula_new(size_t n_operands, size_t n_results);
/* One with no code yet, and a variable for each operand. */
struct oph_formula *oph_formula_over(struct oph_graph_value *const *operands, size_t n_operands);
/* Each operand has the shape of `like`, or is taken whole. With no `what`, it is equal to none. */
struct oph_node *oph_make_map(struct oph_graph *graph, const char *what,
                              const struct oph_formula *formula, size_t n_results,
                              struct oph_graph_value *const *operands, size_t n_operands,
                              const struct oph_graph_value *like);
/* Each element of it has that value. */
struct oph_graph_value *oph_make_fill(struct oph_graph *graph, const struct oph_graph_value *like,
                                      const struct oph_expr *element);
/* It is equal to no other. */
struct oph_graph_value *oph_make_copy(struct oph_graph *graph, struct oph_graph_value *x);
/* With its axes the other way round, which is what Fortran's order is to C's. */
struct oph_graph_value *oph_make_reversed(struct oph_graph *graph, struct oph_graph_value *x);
struct oph_graph_value *oph_make_cast(struct oph_graph *graph, struct oph_graph_value *x,
                                      enum oph_type type);
/* Both have one shape and one type. */
struct oph_graph_value *oph_make_binary(struct oph_graph *graph, enum oph_operator op,
                                        struct oph_graph_value *a, struct oph_graph_value *b);
struct oph_graph_value *oph_make_view(struct oph_graph *graph, struct oph_graph_value *x,
                                      const int *axes, int rank, struct oph_dim *const *dims);
struct oph_graph_value *oph_make_broadcast(struct oph_graph *graph, struct oph_graph_value *x,
                                           const struct oph_graph_value *like);
struct oph_graph_value *oph_make_reduction(struct oph_graph *graph, enum oph_operator op,
                                           struct oph_graph_value *x, uint32_t axes);
/* The parts add up to the extent. */
struct oph_graph_value **oph_make_split(struct oph_graph *graph, struct oph_graph_value *x,
                                        int axis, struct oph_dim *const *parts, size_t count);
/* With NULL for `extent`, it is worked out. */
struct oph_graph_value *oph_make_concat(struct oph_graph *graph,
                                        struct oph_graph_value *const *pieces, size_t count,
                                        int axis, struct oph_dim *extent);
/* The extents of a split's values, or of a concat's operands, along its axis. */
struct oph_dim **oph_node_parts(const struct oph_node *node);

/* ---- derivative.c and gradient.c ---- */

/* What `upstream`, the gradient of one of a map's values, adds to that of one of its operands.
 * NULL for nothing. */
struct oph_graph_value *oph_map_gradient(struct oph_graph *graph,
                                         const struct oph_graph_value *value, size_t operand,
                                         struct oph_graph_value *upstream);
/* Replaces each of `by` by the gradient with respect to it. */
void oph_graph_differentiate(struct oph_graph *graph, struct oph_graph_value **of,
                             struct oph_graph_value *const *upstream, size_t n_of,
                             struct oph_graph_value **by, size_t n_by);

/* ---- rewrite.c ---- */

/* Readies the graph for planning, and gives the nodes that are to be computed. */
struct oph_nodes oph_graph_rewrite(struct oph_graph *graph);

#endif
