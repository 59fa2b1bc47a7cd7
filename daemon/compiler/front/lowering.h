/* What the parts of lowering share.
 *
 * A scalar's type is that of all that is assigned to it, so a kernel is lowered again until no
 * type changes. A round goes on past a failure, since that may be due to a type that it has yet to
 * learn. */
#ifndef OPH_LOWERING_H
#define OPH_LOWERING_H

#include "lower.h"

/* What an expression of the source stands for. */
struct oph_term {
    enum {
        OPH_TERM_SCALAR,
        OPH_TERM_TENSOR, /* whose items are its extents */
        OPH_TERM_TUPLE,
        OPH_TERM_DTYPE,
        OPH_TERM_STRING,
        OPH_TERM_NONE
    } kind;
    struct oph_spot spot;
    const struct oph_expr *expr;
    bool is_weak;
    bool is_of_rank;  /* it rests on a guessed rank */
    uint64_t sources; /* a bit for each input whose dtype went into its type */
    struct oph_array *array;
    enum oph_type dtype;
    const char *string;
    const struct oph_term *items;
    int count;
    int rank_of, dtype_of; /* the inputs that it has these from, counted from 1 */
};

/* What the rounds so far know of a scalar's declaration. They are numbered in the source's order.
 */
struct oph_slot {
    bool is_reassigned, has_strong;
    enum oph_type weak, strong;
    uint64_t sources;
};

/* The body of a function or a loop. */
struct oph_level {
    struct oph_block *block;
    int n_branches; /* that are open in it */
    bool is_loop, is_over;
};

struct oph_binding {
    struct oph_word *word;
    struct oph_binding *hidden, *older;
    const struct oph_inlining *inlining;
    const struct oph_level *level;
    struct oph_term term;
    size_t slot;
    bool is_set, is_loop_variable;
    struct oph_binding *set_before;
};

/* One call of a helper, or the kernel itself. */
struct oph_inlining {
    const struct oph_function *function;
    struct oph_inlining *caller;
    struct oph_level *level, *first_level;
    struct oph_binding *bindings, *last_set;
    size_t n_frozen;       /* the arrays before this one cannot be written */
    struct oph_var *done;  /* NULL unless it can return early */
    bool has_returned;     /* in the text so far */
    struct oph_term value; /* what a helper returns */
    size_t first_slot;     /* of that */
};

struct oph_lowering {
    struct oph_failure failure;
    bool has_stopped, is_unsettled, has_parsed;
    struct oph_lowered *lowered;
    struct oph_probe *probe;
    struct oph_block *block, *prologue;
    struct oph_inlining *inlining;
    struct oph_slot *slots;
    size_t n_slots, n_known_slots;
    struct oph_result *outputs; /* in the order of their declarations */
    size_t n_outputs;
    int depth, n_blocks;
};

/* Fails, and gives a term that harms nothing. */
#define oph_lower_fail(lowering, spot, ...)                                                        \
    (oph_fail_at(&(lowering)->failure, spot, __VA_ARGS__), oph_term_of(spot, NULL, true))

/* Counts work against the limits. False when the round must stop. */
bool oph_lower_spend(struct oph_lowering *lowering, struct oph_spot spot, size_t n_operations);

static inline void oph_lower_emit(struct oph_lowering *lowering, struct oph_stmt *stmt)
{
    oph_block_add(lowering->block, stmt);
}

/* ---- terms.c ---- */

/* With NULL, False. */
struct oph_term oph_term_of(struct oph_spot spot, const struct oph_expr *expr, bool is_weak);
const char *oph_term_describe(struct oph_term term);
struct oph_term oph_need_scalar(struct oph_lowering *lowering, struct oph_term term);
/* As an int64. `use` is like "an index". */
const struct oph_expr *oph_need_integer(struct oph_lowering *lowering, struct oph_term term,
                                        const char *use);
void oph_refuse_float(struct oph_lowering *lowering, struct oph_term term, const char *use);
/* One that can be used twice for the cost of once; and one that also keeps its value. */
struct oph_term oph_term_share(struct oph_lowering *lowering, struct oph_term term);
struct oph_term oph_term_hold(struct oph_lowering *lowering, struct oph_term term,
                              const char *name);
/* The type, weakness and sources of what two scalars make together, with any value. */
struct oph_term oph_term_join(struct oph_term a, struct oph_term b);
enum oph_type oph_weak_with_strong(enum oph_type weak, enum oph_type strong);
/* Refuses a constant that does not fit, and checks any other weak integer. */
const struct oph_expr *oph_term_convert(struct oph_lowering *lowering, struct oph_term term,
                                        enum oph_type type);
struct oph_term oph_term_truth(struct oph_lowering *lowering, struct oph_term term);
struct oph_term oph_term_integer(struct oph_lowering *lowering, struct oph_spot spot,
                                 __int128 integer);
void oph_lower_check(struct oph_block *block, struct oph_spot spot,
                     const struct oph_expr *condition, const char *cause, bool is_callers);

/* ---- arithmetic.c ---- */

struct oph_term oph_lower_unary(struct oph_lowering *lowering, struct oph_spot spot,
                                enum oph_operator op, struct oph_term a);
struct oph_term oph_lower_binary(struct oph_lowering *lowering, struct oph_spot spot,
                                 enum oph_operator op, struct oph_term a, struct oph_term b);
/* For a binary operator or a comparison, also one that assigns. */
struct oph_term oph_lower_operator(struct oph_lowering *lowering, const struct oph_token *token,
                                   struct oph_term a, struct oph_term b);

/* ---- names.c ---- */

void oph_inlining_begin(struct oph_lowering *lowering, struct oph_inlining *inlining,
                        struct oph_level *level);
void oph_inlining_end(struct oph_lowering *lowering);
/* NULL unless the function has given the name a meaning. */
struct oph_binding *oph_name_find(const struct oph_lowering *lowering, const struct oph_word *word);
struct oph_term oph_name_read(struct oph_lowering *lowering, const struct oph_token *name);
void oph_name_assign(struct oph_lowering *lowering, const struct oph_token *name,
                     struct oph_term value);
void oph_name_bind_loop(struct oph_lowering *lowering, const struct oph_token *name,
                        const struct oph_level *outer, struct oph_term value);
/* Unsets the names that were set after `mark`, and gives them in a list that ends in NULL. */
struct oph_binding **oph_names_unset(struct oph_lowering *lowering, const struct oph_binding *mark);
/* Sets those of the list that are in `also`, unless that is NULL. */
void oph_names_set(struct oph_lowering *lowering, struct oph_binding **list,
                   struct oph_binding **also);
size_t oph_slot_take(struct oph_lowering *lowering);
/* A mutable variable. With a block, it is declared there as zero. */
struct oph_term oph_slot_declare(struct oph_lowering *lowering, size_t slot, const char *name,
                                 struct oph_term first, struct oph_block *block);
void oph_slot_assign(struct oph_lowering *lowering, size_t slot, struct oph_term variable,
                     struct oph_term value);

/* ---- tensors.c ---- */

struct oph_term oph_tensor_input(struct oph_lowering *lowering, const struct oph_token *name,
                                 struct oph_kernel_input input);
bool oph_is_tensor_maker(const struct oph_lowering *lowering, const struct oph_syntax *node);
struct oph_term oph_tensor_make(struct oph_lowering *lowering, const struct oph_token *name,
                                const struct oph_syntax *call);
/* Tells the probe that two tuples are to be equally long, and says whether they are. */
bool oph_match_lengths(struct oph_lowering *lowering, struct oph_term a, struct oph_term b);
struct oph_term oph_lower_attribute(struct oph_lowering *lowering, const struct oph_syntax *node);
struct oph_term oph_lower_subscript(struct oph_lowering *lowering, const struct oph_syntax *node);
/* `element` is what oph_lower_subscript gave. */
void oph_lower_store(struct oph_lowering *lowering, struct oph_term element, struct oph_term value);

/* ---- The rest have a file each ---- */

struct oph_term oph_lower_expression(struct oph_lowering *lowering, const struct oph_syntax *node);
struct oph_term oph_lower_condition(struct oph_lowering *lowering, const struct oph_syntax *node);
struct oph_term oph_lower_number(struct oph_lowering *lowering, const struct oph_token *token);

struct oph_term oph_lower_call(struct oph_lowering *lowering, const struct oph_syntax *call,
                               bool may_write);
/* Whether it calls that intrinsic, or one of a list, and not something of the user's. */
bool oph_calls_intrinsic(const struct oph_lowering *lowering, const struct oph_syntax *node,
                         const char *names);
bool oph_check_arguments(struct oph_lowering *lowering, const struct oph_syntax *call, size_t least,
                         size_t most);

struct oph_term oph_lower_helper(struct oph_lowering *lowering, const struct oph_syntax *call,
                                 bool may_write);
void oph_lower_body(struct oph_lowering *lowering);
void oph_lower_return(struct oph_lowering *lowering, const struct oph_syntax *node);
/* In a scope that has only the module's names. */
struct oph_term oph_lower_outside(struct oph_lowering *lowering, const struct oph_syntax *node);

void oph_lower_block(struct oph_lowering *lowering, const struct oph_syntax *block, size_t first);
void oph_lower_loop(struct oph_lowering *lowering, const struct oph_syntax *node);

#endif
