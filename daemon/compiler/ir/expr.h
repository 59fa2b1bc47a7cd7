/* The expressions of the intermediate form. They never change, have no effects and cannot fail: a
 * statement before them has checked each index and divisor. */
#ifndef OPH_IR_EXPR_H
#define OPH_IR_EXPR_H

#include "spot.h"
#include "type.h"

/* No call is run with a larger extent, so that sums of extents cannot wrap. */
#define OPH_MAX_EXTENT (INT64_C(1) << 48)

/* Each has its name in generated code, and about what it costs there. */
#define OPH_OPERATORS(X)                                                                           \
    X(CONSTANT, "", 0)                                                                             \
    X(VARIABLE, "", 0)                                                                             \
    X(LOAD, "", 1)                                                                                 \
    X(CAST, "", 1)                                                                                 \
    X(SELECT, "", 1)                                                                               \
    X(TRIPS, "trips", 2) /* of range(a, b, c) */                                                   \
    X(NEGATE, "-", 1)                                                                              \
    X(NOT, "~", 1)                                                                                 \
    X(ADD, "+", 1)                                                                                 \
    X(SUBTRACT, "-", 1)                                                                            \
    X(MULTIPLY, "*", 1)                                                                            \
    X(DIVIDE, "/", 4)                                                                              \
    X(AND, "&", 1)                                                                                 \
    X(OR, "|", 1)                                                                                  \
    X(XOR, "^", 1)                                                                                 \
    X(LESS, "<", 1)                                                                                \
    X(AT_MOST, "<=", 1)                                                                            \
    X(EQUAL, "==", 1)                                                                              \
    X(UNEQUAL, "!=", 1)                                                                            \
    /* From here on, functions. */                                                                 \
    X(MIN, "min", 1)                                                                               \
    X(MAX, "max", 1)                                                                               \
    X(ABS, "abs", 1)                                                                               \
    X(FLOOR_DIV, "floor_div", 12)                                                                  \
    X(CEIL_DIV, "ceil_div", 12)                                                                    \
    X(MODULO, "mod", 12)                                                                           \
    X(FLOOR, "floor", 3)                                                                           \
    X(CEIL, "ceil", 3)                                                                             \
    X(TRUNC, "trunc", 3)                                                                           \
    X(ROUND, "round", 3)                                                                           \
    X(SQRT, "sqrt", 6)                                                                             \
    /* From here on, approximated on floats. */                                                    \
    X(POWER, "pow", 50)                                                                            \
    X(EXP, "exp", 20)                                                                              \
    X(EXPM1, "expm1", 30)                                                                          \
    X(LOG, "log", 25)                                                                              \
    X(TANH, "tanh", 35)                                                                            \
    X(SIGMOID, "sigmoid", 30)                                                                      \
    X(ERF, "erf", 40)                                                                              \
    X(SIN, "sin", 30)                                                                              \
    X(COS, "cos", 30)                                                                              \
    X(TAN, "tan", 40)                                                                              \
    X(ATAN, "atan", 30)                                                                            \
    X(ATAN2, "atan2", 50)

#define OPH_OPERATOR_ENUMERATOR(code, name, cost) OPH_X_##code,
enum oph_operator {
    OPH_OPERATORS(OPH_OPERATOR_ENUMERATOR)
};

const char *oph_operator_name(enum oph_operator op);
int oph_operator_cost(enum oph_operator op);

/* How a value differs between the lanes of a vector loop. */
enum oph_spread {
    OPH_UNIFORM,
    OPH_CONSECUTIVE, /* each lane has one more than the last */
    OPH_VARYING
};

struct oph_var {
    const char *name;
    enum oph_type type;
    uint64_t serial;
    bool is_mutable, is_extent, is_attr;
    double magnitude;                  /* an integer's is at most this */
    const struct oph_expr *definition; /* a stable expression that it always equals, or NULL */
    const struct oph_expr *expr;       /* which reads it */
    size_t phase;                      /* of a graph, from which on it is known */

    /* For whichever pass is running. */
    const struct oph_expr *replacement;
    uint64_t stamp;
    int depth;
    enum oph_spread spread;
    size_t n_reads;
    const char *c_name;
};

enum oph_array_role {
    OPH_INPUT,
    OPH_OUTPUT,
    OPH_TEMPORARY
};

/* A tensor as the code sees it: dense and row-major, with extents that hold for the whole call. */
struct oph_array {
    const char *name;
    enum oph_type type;
    enum oph_array_role role;
    int rank;
    const struct oph_expr *extents[OPH_MAX_RANK];
    struct oph_spot spot;
    bool is_written;
    bool is_from_worker; /* the call that writes it brings its memory */

    struct oph_array *replacement;
    uint64_t stamp;
    const char *c_name;
};

struct oph_expr {
    enum oph_operator op;
    enum oph_type type;
    int n_operands, depth;
    bool has_load;
    bool is_stable;   /* it reads no tensor and no mutable variable */
    bool may_wrap;    /* this operation may overflow */
    double magnitude; /* as a variable's */
    uint64_t hash;
    union {
        int64_t integer; /* the bits, for uint64 */
        double real;
        struct oph_var *var;
        struct oph_array *array;
    };
    const struct oph_expr *operands[]; /* a load's are its indices, all in range */
};

/* Each is larger than the last. */
uint64_t oph_fresh_stamp(void);

struct oph_var *oph_var_new(const char *name, enum oph_type type, bool is_mutable,
                            double magnitude);
/* One that never changes from this value. */
struct oph_var *oph_var_of(const char *name, const struct oph_expr *value);

/* These fold what they can. Operands have one type, other than a choice's condition. */
const struct oph_expr *oph_constant(enum oph_type type, __int128 integer);
const struct oph_expr *oph_real(enum oph_type type, double real);
const struct oph_expr *oph_load(struct oph_array *array, const struct oph_expr *const *indices);
const struct oph_expr *oph_cast(enum oph_type type, const struct oph_expr *a);
const struct oph_expr *oph_unary(enum oph_operator op, const struct oph_expr *a);
const struct oph_expr *oph_binary(enum oph_operator op, const struct oph_expr *a,
                                  const struct oph_expr *b);
const struct oph_expr *oph_ternary(enum oph_operator op, const struct oph_expr *a,
                                   const struct oph_expr *b, const struct oph_expr *c);

static inline const struct oph_expr *oph_index(int64_t integer)
{
    return oph_constant(OPH_T_I64, integer);
}

static inline bool oph_is_constant(const struct oph_expr *expr)
{
    return expr->op == OPH_X_CONSTANT;
}

static inline bool oph_is_comparison(enum oph_operator op)
{
    return op >= OPH_X_LESS && op <= OPH_X_UNEQUAL;
}

/* Of a constant that is no float. */
static inline __int128 oph_integer_of(const struct oph_expr *expr)
{
    return expr->type == OPH_T_U64 ? (__int128)(uint64_t)expr->integer : expr->integer;
}

static inline bool oph_is_integer(const struct oph_expr *expr, int64_t integer)
{
    return oph_is_constant(expr) && !oph_type_is_float(expr->type) &&
           oph_integer_of(expr) == integer;
}

/* Python's answer for +, -, *, //, %, the bitwise operators, comparisons and their like. False for
 * another operator, a divisor of zero, or a result past 128 bits. */
bool oph_fold_integers(enum oph_operator op, __int128 a, __int128 b, __int128 *out_result);

bool oph_expr_equal(const struct oph_expr *a, const struct oph_expr *b);
bool oph_expr_contains(const struct oph_expr *expr, const struct oph_expr *part);
/* The latest of its variables'. */
size_t oph_expr_phase(const struct oph_expr *expr);
size_t oph_array_phase(const struct oph_array *array);

/* Whether its memory cannot be had before a graph runs. */
static inline bool oph_array_is_late(const struct oph_array *array)
{
    return array->is_from_worker || oph_array_phase(array);
}

bool oph_expr_reads(const struct oph_expr *expr, const struct oph_array *array);
/* The same operation on other operands. */
const struct oph_expr *oph_expr_like(const struct oph_expr *like,
                                     const struct oph_expr *const *operands);
/* With each variable and array that has a `replacement` replaced. */
const struct oph_expr *oph_expr_rewrite(const struct oph_expr *expr);
const struct oph_expr *oph_expr_replace(const struct oph_expr *expr, const struct oph_expr *part,
                                        const struct oph_expr *with);
/* The same value from inputs' extents alone, and attributes if asked; or NULL. Each node takes one
 * from the budget, which is below 0 if it ran out. */
const struct oph_expr *oph_expr_expand(const struct oph_expr *expr, bool with_attrs, int *budget);

/* Calls it for the expression and each of its parts. */
typedef void oph_expr_visitor(void *arg, const struct oph_expr *expr);
void oph_expr_visit(const struct oph_expr *expr, oph_expr_visitor *visit, void *arg);

#endif
