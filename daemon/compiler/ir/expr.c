/* Makes expressions, and folds constants on the way. */
#include "expr.h"

#include <math.h>

/* Below this, a double's rounding cannot hide an overflow. */
#define SAFE_MAGNITUDE 0x1p62

#define OPERATOR_ROW(code, name, cost) {name, cost},
static const struct {
    const char *name;
    int cost;
} operators[] = {OPH_OPERATORS(OPERATOR_ROW)};

const char *oph_operator_name(enum oph_operator op)
{
    return operators[op].name;
}

int oph_operator_cost(enum oph_operator op)
{
    return operators[op].cost;
}

uint64_t oph_fresh_stamp(void)
{
    static uint64_t last;
    return ++last;
}

static double widest(enum oph_type type)
{
    return oph_type_is_float(type) ? INFINITY : (double)(oph_type_greatest(type) + 1);
}

static double magnitude_of(const struct oph_expr *expr)
{
    const struct oph_expr *const *operands = expr->operands;
    switch (expr->op) {
    case OPH_X_ADD:
    case OPH_X_SUBTRACT:
    case OPH_X_TRIPS:
        return operands[0]->magnitude + operands[1]->magnitude;
    case OPH_X_MULTIPLY:
        return operands[0]->magnitude * operands[1]->magnitude;
    case OPH_X_MIN:
    case OPH_X_MAX:
        return OPH_MAX(operands[0]->magnitude, operands[1]->magnitude);
    case OPH_X_SELECT:
        return OPH_MAX(operands[1]->magnitude, operands[2]->magnitude);
    case OPH_X_MODULO:
        return operands[1]->magnitude;
    case OPH_X_CAST:
    case OPH_X_NEGATE:
    case OPH_X_ABS:
    case OPH_X_FLOOR_DIV:
    case OPH_X_CEIL_DIV:
        return operands[0]->magnitude;
    default:
        return INFINITY;
    }
}

static struct oph_expr *make(enum oph_operator op, enum oph_type type, uint64_t payload,
                             int n_operands, const struct oph_expr *const *operands)
{
    struct oph_expr *expr = oph_pool_alloc(sizeof *expr + (size_t)n_operands * sizeof *operands);
    *expr = (struct oph_expr){op,
                              type,
                              n_operands,
                              .has_load = op == OPH_X_LOAD,
                              .is_stable = op != OPH_X_LOAD,
                              .integer = (int64_t)payload};
    expr->hash = payload * 977 + op;
    for (int i = 0; i < n_operands; i++) {
        expr->operands[i] = operands[i];
        expr->depth = OPH_MAX(expr->depth, operands[i]->depth + 1);
        expr->has_load |= operands[i]->has_load;
        expr->is_stable &= operands[i]->is_stable;
        expr->hash = (expr->hash ^ operands[i]->hash) * UINT64_C(0x9e3779b97f4a7c15);
    }
    double magnitude = type == OPH_T_I64 ? magnitude_of(expr) : INFINITY;
    expr->may_wrap = !(magnitude < SAFE_MAGNITUDE);
    expr->magnitude = expr->may_wrap ? widest(type) : magnitude;
    return expr;
}

#define MAKE(op, type, ...)                                                                        \
    make(op, type, 0, OPH_COUNT(((const struct oph_expr *[]){__VA_ARGS__})),                       \
         (const struct oph_expr *[]){__VA_ARGS__})

struct oph_var *oph_var_new(const char *name, enum oph_type type, bool is_mutable, double magnitude)
{
    struct oph_var *var = oph_pool_alloc(sizeof *var);
    struct oph_expr *expr = make(OPH_X_VARIABLE, type, (uintptr_t)var, 0, NULL);
    expr->is_stable = !is_mutable;
    expr->magnitude = OPH_MIN(magnitude, expr->magnitude);
    *var = (struct oph_var){
        name, type, oph_fresh_stamp(), is_mutable, .magnitude = expr->magnitude, .expr = expr};
    return var;
}

struct oph_var *oph_var_of(const char *name, const struct oph_expr *value)
{
    struct oph_var *var = oph_var_new(name, value->type, false, value->magnitude);
    var->definition = value->is_stable ? value : NULL;
    return var;
}

const struct oph_expr *oph_constant(enum oph_type type, __int128 integer)
{
    if (oph_type_is_float(type))
        return oph_real(type, (double)integer);
    __int128 least = oph_type_least(type);
    integer = type == OPH_T_BOOL
                  ? integer != 0
                  : least + (__int128)(((unsigned __int128)integer - (unsigned __int128)least) &
                                       (unsigned __int128)(oph_type_greatest(type) - least));
    struct oph_expr *expr = make(OPH_X_CONSTANT, type, (uint64_t)integer, 0, NULL);
    expr->magnitude = fabs((double)integer);
    return expr;
}

const struct oph_expr *oph_real(enum oph_type type, double real)
{
    if (type == OPH_T_F16 && isfinite(real) && real != 0) {
        int last_place = OPH_MAX(ilogb(real), -14) - 10;
        real = ldexp(nearbyint(ldexp(real, -last_place)), last_place);
        real = fabs(real) > 65504 ? copysign(INFINITY, real) : real;
    } else if (type == OPH_T_F32) {
        real = (float)real;
    }
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return make(OPH_X_CONSTANT, type, bits, 0, NULL);
}

const struct oph_expr *oph_load(struct oph_array *array, const struct oph_expr *const *indices)
{
    return make(OPH_X_LOAD, array->type, (uintptr_t)array, array->rank, indices);
}

static const struct oph_expr *cast_constant(enum oph_type type, const struct oph_expr *a)
{
    if (!oph_type_is_float(a->type))
        return type == OPH_T_F32 ? oph_real(type, (float)oph_integer_of(a))
                                 : oph_constant(type, oph_integer_of(a));
    if (oph_type_is_float(type))
        return oph_real(type, a->real);
    if (type == OPH_T_BOOL || isnan(a->real))
        return oph_constant(type, type == OPH_T_BOOL && a->real != 0);
    __int128 whole = (__int128)fmax(fmin(a->real, 0x1p65), -0x1p65);
    return oph_constant(type,
                        OPH_MAX(OPH_MIN(whole, oph_type_greatest(type)), oph_type_least(type)));
}

const struct oph_expr *oph_cast(enum oph_type type, const struct oph_expr *a)
{
    if (a->type == type)
        return a;
    if (oph_is_constant(a))
        return cast_constant(type, a);
    if (type == OPH_T_BOOL)
        return oph_binary(OPH_X_UNEQUAL, a, oph_constant(a->type, 0));
    bool narrows = oph_type_is_integer(type) && oph_type_is_integer(a->type) &&
                   oph_type_bytes(type) < oph_type_bytes(a->type);
    if (narrows && a->op == OPH_X_CAST && !oph_type_is_float(a->operands[0]->type))
        return oph_cast(type, a->operands[0]);
    /* The low bits are the same, and a sum into a narrower tensor stays a plain sum. */
    if (narrows && (a->op == OPH_X_ADD || a->op == OPH_X_SUBTRACT) &&
        a->operands[0]->op == OPH_X_CAST)
        return oph_binary(a->op, oph_cast(type, a->operands[0]), oph_cast(type, a->operands[1]));
    return MAKE(OPH_X_CAST, type, a);
}

const struct oph_expr *oph_unary(enum oph_operator op, const struct oph_expr *a)
{
    bool is_float = oph_type_is_float(a->type);
    if (oph_is_constant(a) && op == OPH_X_NEGATE)
        return is_float ? oph_real(a->type, -a->real) : oph_constant(a->type, -oph_integer_of(a));
    if (oph_is_constant(a) && op == OPH_X_NOT)
        return oph_constant(a->type, a->type == OPH_T_BOOL ? !a->integer : ~a->integer);
    if (oph_is_constant(a) && is_float && op == OPH_X_SQRT)
        return oph_real(a->type, sqrt(a->real));
    return op == OPH_X_NOT && a->op == OPH_X_NOT ? a->operands[0] : MAKE(op, a->type, a);
}

static __int128 floor_div(__int128 a, __int128 b)
{
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

bool oph_fold_integers(enum oph_operator op, __int128 a, __int128 b, __int128 *out_result)
{
    if (op == OPH_X_MULTIPLY)
        return !__builtin_mul_overflow(a, b, out_result);
    bool divides = op >= OPH_X_FLOOR_DIV && op <= OPH_X_MODULO;
    if (divides && b == 0)
        return false;
    __int128 quotient = divides ? floor_div(a, b) : 0, rest = a - quotient * b;
    const __int128 results[] = {[OPH_X_ADD] = a + b,
                                [OPH_X_SUBTRACT] = a - b,
                                [OPH_X_AND] = a & b,
                                [OPH_X_OR] = a | b,
                                [OPH_X_XOR] = a ^ b,
                                [OPH_X_LESS] = a < b,
                                [OPH_X_AT_MOST] = a <= b,
                                [OPH_X_EQUAL] = a == b,
                                [OPH_X_UNEQUAL] = a != b,
                                [OPH_X_MIN] = OPH_MIN(a, b),
                                [OPH_X_MAX] = OPH_MAX(a, b),
                                [OPH_X_FLOOR_DIV] = quotient,
                                [OPH_X_CEIL_DIV] = quotient + (rest != 0),
                                [OPH_X_MODULO] = rest};
    if (op >= OPH_COUNT(results) || op == OPH_X_DIVIDE)
        return false;
    *out_result = results[op];
    return true;
}

/* A double has enough digits that rounding twice changes none of the first four. */
static const struct oph_expr *fold_reals(enum oph_operator op, enum oph_type type, double a,
                                         double b)
{
    switch (op) {
    case OPH_X_ADD:
        return oph_real(type, a + b);
    case OPH_X_SUBTRACT:
        return oph_real(type, a - b);
    case OPH_X_MULTIPLY:
        return oph_real(type, a * b);
    case OPH_X_DIVIDE:
        return oph_real(type, a / b);
    case OPH_X_POWER:
        return oph_real(type, pow(a, b));
    default:
        return NULL;
    }
}

/* `a` is what the operation gives when its other operand is `b`. */
static bool leaves_alone(enum oph_operator op, const struct oph_expr *b)
{
    if (op == OPH_X_MULTIPLY || (op == OPH_X_AND && b->type == OPH_T_BOOL))
        return oph_is_integer(b, 1);
    return (op == OPH_X_ADD || op == OPH_X_OR) && oph_is_integer(b, 0);
}

const struct oph_expr *oph_binary(enum oph_operator op, const struct oph_expr *a,
                                  const struct oph_expr *b)
{
    enum oph_type type = oph_is_comparison(op) ? OPH_T_BOOL : a->type;
    __int128 result;
    if (oph_is_constant(a) && oph_is_constant(b)) {
        if (oph_type_is_float(a->type))
            return fold_reals(op, type, a->real, b->real) ?: MAKE(op, type, a, b);
        if (oph_fold_integers(op, oph_integer_of(a), oph_integer_of(b), &result))
            return oph_constant(type, result);
    }
    if (leaves_alone(op == OPH_X_SUBTRACT ? OPH_X_ADD : op, b))
        return a;
    return leaves_alone(op, a) ? b : MAKE(op, type, a, b);
}

static const struct oph_expr *trips(const struct oph_expr *begin, const struct oph_expr *end,
                                    const struct oph_expr *step)
{
    __int128 count;
    if (oph_is_constant(begin) && oph_is_constant(end) && oph_is_constant(step) &&
        oph_fold_integers(OPH_X_CEIL_DIV, (__int128)end->integer - begin->integer, step->integer,
                          &count))
        return oph_index((int64_t)OPH_MIN(OPH_MAX(count, 0), INT64_MAX));
    if (oph_is_integer(begin, 0) && oph_is_integer(step, 1) && end->op == OPH_X_VARIABLE &&
        end->var->is_extent)
        return end;
    return MAKE(OPH_X_TRIPS, OPH_T_I64, begin, end, step);
}

const struct oph_expr *oph_ternary(enum oph_operator op, const struct oph_expr *a,
                                   const struct oph_expr *b, const struct oph_expr *c)
{
    if (op == OPH_X_TRIPS)
        return trips(a, b, c);
    if (oph_is_constant(a))
        return a->integer ? b : c;
    /* As min or max, it can be a reduction. */
    for (int side = 0; a->op == OPH_X_LESS && side < 2; side++)
        if (oph_expr_equal(a->operands[side], b) && oph_expr_equal(a->operands[!side], c))
            return oph_binary(side ? OPH_X_MAX : OPH_X_MIN, c, b);
    return MAKE(op, b->type, a, b, c);
}
