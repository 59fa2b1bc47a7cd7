/* The statements of the intermediate form, and a whole program. */
#ifndef OPH_IR_PROGRAM_H
#define OPH_IR_PROGRAM_H

#include "expr.h"

enum oph_stmt_kind {
    OPH_S_LET,      /* declares var = value, for the rest of its block */
    OPH_S_SET,      /* var = value */
    OPH_S_STORE,    /* target = value, where target is a load */
    OPH_S_INDEX,    /* declares var as the index that value means under extent, or faults */
    OPH_S_CHECK,    /* faults unless value */
    OPH_S_ALLOCATE, /* the array's life begins */
    OPH_S_CLEAR,    /* the array is filled with zeros */
    OPH_S_PREFETCH, /* what lies some way past the element in value will be wanted */
    OPH_S_IF,       /* if value: body, else otherwise */
    OPH_S_FOR,      /* for var in range(begin, end, step), which are stable: body */
    OPH_S_STAGE,    /* body is a function for threads, or a device's kernel */
    /* Only at the top of a graph, where no pass sees them. */
    OPH_S_INFER, /* declares the extents of a call's outputs, other than the late ones */
    OPH_S_CALL,  /* declares those, and their arrays */
    OPH_S_PHASE, /* the extents of the next phase are known, so its arrays take their memory */
    OPH_S_CLOCK  /* declares var as the time, once the device is idle */
};

struct oph_call_item {
    size_t slot; /* among the schema's tensors */
    enum oph_type type;
    int rank;
    const struct oph_expr *extents[OPH_MAX_RANK];
    struct oph_array *array;
    bool is_late; /* an output whose size is known only once the call has run */
};

/* Of one of the worker's services, which is mostly to run an op that it has loaded. */
struct oph_call {
    const char *service, *label;
    size_t callee;
    const struct oph_schema *schema; /* NULL where there is no op */
    const oph_value *attrs;
    struct oph_call_item *items; /* inputs, and then the outputs that are not in place */
    size_t n_inputs, n_items;
    size_t state; /* its number in the graph */
};

struct oph_fault {
    struct oph_spot spot;
    const char *cause; /* for an index, what it is out of range for */
    bool is_callers;
    int number; /* in the generated code, from 1 */
};

/* A variable that a loop only folds values into. */
struct oph_reduction {
    struct oph_var *var;
    enum oph_operator op;
};

#define OPH_STRANDS 4
#define OPH_MAX_UNROLLED 8 /* iterations of a loop that is written out */

/* What the passes know of a loop. */
struct oph_loop {
    const char *dependence; /* why its iterations must run in order, or NULL */
    struct oph_reduction *reductions;
    size_t n_reductions;
    bool has_accumulators; /* they have been looked for */
    bool is_spread, is_vector;
    bool has_one_way;       /* its reductions have one vector each */
    struct oph_stmt *woven; /* a body that does OPH_STRANDS iterations, or NULL */
    const char *not_vector; /* why not, for a loop with none inside */
    const struct oph_expr **guards;
    size_t n_guards;
};

struct oph_stmt {
    struct oph_stmt *next;
    enum oph_stmt_kind kind;
    struct oph_spot spot;
    struct oph_var *var;
    union {
        const struct oph_expr *exprs[3]; /* NULL past the last */
        struct {
            const struct oph_expr *value;
            union {
                const struct oph_expr *target, *extent;
            };
        };
        struct {
            const struct oph_expr *begin, *end, *step;
        };
    };
    struct oph_stmt *body, *otherwise;
    struct oph_array *array;
    struct oph_fault *fault;
    const struct oph_call *call;
    struct oph_loop loop;
    bool has_fallback; /* `otherwise` does the same as `body`, plainly, and is not tuned */
    bool ends_loop;    /* once its condition is false, the loop around it has no more to do */
    /* A stage's body is this many loops, each alone in the last, whose iterations are spread.
     * `value` is then the work of one. With 0, the stage runs once, on a device. */
    int n_spread;
    /* An index needs no check inside this many loops, if the last of those has its guards hold. */
    int safe_depth;
};

struct oph_program {
    const char *name;
    struct oph_array **arrays; /* inputs, outputs in order, and then temporaries */
    size_t n_arrays;
    struct oph_var **attrs;
    size_t n_attrs;
    /* Declares the arrays' extents, other than the inputs', and checks them. */
    struct oph_stmt *prologue;
    struct oph_stmt *body;

    int device_kind;
    bool precise;
    bool infers;        /* it has a second function, which only works out the outputs' shapes */
    const char **notes; /* lines for whoever reads the generated code */
    size_t n_notes;
};

/* Statements are appended at `tail`. It cannot be copied. */
struct oph_block {
    struct oph_stmt *first, **tail;
};
#define OPH_BLOCK(name) struct oph_block name = {NULL, &(name).first}

/* Appends a statement, or a list of them, and gives the first. */
struct oph_stmt *oph_block_add(struct oph_block *block, struct oph_stmt *list);
/* Puts a list before *link, and gives the link that then leads to what was there. */
struct oph_stmt **oph_stmts_insert(struct oph_stmt **link, struct oph_stmt *list);

struct oph_stmt *oph_stmt_new(struct oph_stmt model);
#define OPH_STMT(kind_, ...) oph_stmt_new((struct oph_stmt){.kind = OPH_S_##kind_, __VA_ARGS__})
/* With a variable of its own, and no body yet. */
struct oph_stmt *oph_loop_new(const char *name, const struct oph_expr *begin,
                              const struct oph_expr *end, const struct oph_expr *step);
/* Appends a declaration, and gives what reads it. */
const struct oph_expr *oph_block_let(struct oph_block *block, const char *name,
                                     const struct oph_expr *value);

static inline const struct oph_expr *oph_loop_trips(const struct oph_stmt *loop)
{
    return oph_ternary(OPH_X_TRIPS, loop->begin, loop->end, loop->step);
}

static inline bool oph_stmt_declares(const struct oph_stmt *stmt)
{
    return stmt->var && stmt->kind != OPH_S_SET;
}

#define OPH_EACH_EXPR(at, stmt)                                                                    \
    for (__auto_type(at) = (stmt)->exprs; (at) < (stmt)->exprs + 3 && *(at); (at)++)

/* These take one statement with all that is inside it, and not those that follow. */

typedef void oph_stmt_visitor(void *arg, struct oph_stmt *stmt);
void oph_stmt_visit(struct oph_stmt *stmt, oph_stmt_visitor *visit, void *arg);
void oph_stmt_visit_exprs(struct oph_stmt *stmt, oph_expr_visitor *visit, void *arg);
bool oph_stmt_has(const struct oph_stmt *stmt, enum oph_stmt_kind kind);
bool oph_stmt_contains(const struct oph_stmt *stmt, const struct oph_expr *part);
/* Whether it reads or writes that array, or with NULL any. */
bool oph_stmt_touches(const struct oph_stmt *stmt, const struct oph_array *array);
/* As oph_expr_replace. A store to `part` becomes an assignment to `with`. */
void oph_stmt_replace(struct oph_stmt *stmt, const struct oph_expr *part,
                      const struct oph_expr *with);
/* Gives a fresh stamp to each variable and array that it declares or assigns. */
uint64_t oph_stmt_stamp(struct oph_stmt *stmt);
/* Those of the variables that it declares. */
void oph_stmt_forget_replacements(struct oph_stmt *stmt);
/* The copy has variables of its own for those that the statement declares, and applies the
 * replacements of the others. */
struct oph_stmt *oph_stmt_clone(struct oph_stmt *stmt);

/* Whether some variable in it has that stamp. */
bool oph_expr_has_stamp(const struct oph_expr *expr, uint64_t stamp);

#endif
