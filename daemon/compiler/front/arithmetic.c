/* Gives operators the meaning that they have in Python and NumPy 2. */
#include "lowering.h"

#include <math.h>

static struct oph_term like(struct oph_term model, const struct oph_expr *expr)
{
    model.expr = expr;
    return model;
}

static bool is_weak_constant(struct oph_term term)
{
    return term.is_weak && oph_is_constant(term.expr) && !oph_type_is_float(term.expr->type);
}

static struct oph_term refuse_bool(struct oph_lowering *lowering, struct oph_spot spot)
{
    return oph_lower_fail(lowering, spot,
                          "bool values cannot take this; use &, |, ^ or ~, or cast with int32()");
}

struct oph_term oph_lower_unary(struct oph_lowering *lowering, struct oph_spot spot,
                                enum oph_operator op, struct oph_term a)
{
    a = oph_need_scalar(lowering, a);
    if (op == OPH_X_NOT && oph_type_is_float(a.expr->type)) {
        oph_refuse_float(lowering, a, "the operand of ~");
        return oph_term_of(spot, NULL, true);
    }
    a.spot = spot;
    if (is_weak_constant(a) && (op <= OPH_X_NOT || op == OPH_X_ABS)) {
        __int128 value = oph_integer_of(a.expr);
        bool negates = op != OPH_X_ABS || value < 0;
        return oph_term_integer(lowering, spot, negates ? -value - (op == OPH_X_NOT) : value);
    }
    enum oph_type type = a.is_weak ? OPH_MAX(a.expr->type, OPH_T_I64) : a.expr->type;
    if (op >= OPH_X_SQRT)
        type = a.is_weak ? OPH_T_F64 : oph_type_promote(type, OPH_T_F16);
    if (op == OPH_X_NEGATE && type == OPH_T_BOOL)
        return refuse_bool(lowering, spot);
    a.expr = oph_cast(type, a.expr);
    bool does_nothing = !oph_type_is_float(type) && op >= OPH_X_ABS &&
                        !(op == OPH_X_ABS && oph_type_is_signed(type));
    return does_nothing ? a : like(a, oph_unary(op, a.expr));
}

/* No type holds both, so the sign is looked at first. */
static const struct oph_expr *compare_with_uint64(enum oph_operator op, const struct oph_expr *a,
                                                  const struct oph_expr *b)
{
    const struct oph_expr *with_sign = a->type == OPH_T_U64 ? b : a;
    const struct oph_expr *is_negative =
        oph_binary(OPH_X_LESS, with_sign, oph_constant(with_sign->type, 0));
    const struct oph_expr *rest = oph_binary(op, oph_cast(OPH_T_U64, a), oph_cast(OPH_T_U64, b));
    return op == OPH_X_UNEQUAL || (op != OPH_X_EQUAL && with_sign == a)
               ? oph_binary(OPH_X_OR, is_negative, rest)
               : oph_binary(OPH_X_AND, oph_unary(OPH_X_NOT, is_negative), rest);
}

/* A weak integer is compared by its value, so it takes the other's type only if it fits. */
static const struct oph_expr *fitted(struct oph_term term, enum oph_type type)
{
    const struct oph_expr *cast = oph_cast(type, term.expr);
    return is_weak_constant(term) && oph_integer_of(cast) == oph_integer_of(term.expr) ? cast
                                                                                       : term.expr;
}

static struct oph_term compare(struct oph_lowering *lowering, enum oph_operator op,
                               struct oph_term a, struct oph_term b)
{
    struct oph_term result = oph_term_join(a, b);
    enum oph_type type = result.expr->type;
    result.sources = 0;
    if (!oph_type_is_float(a.expr->type) && !oph_type_is_float(b.expr->type)) {
        a.expr = fitted(a, b.expr->type);
        b.expr = fitted(b, a.expr->type);
        type = oph_type_promote(a.expr->type, b.expr->type);
        if (type == OPH_T_F64) {
            a = oph_term_share(lowering, a);
            return like(result, compare_with_uint64(op, a.expr, oph_term_share(lowering, b).expr));
        }
    }
    type = type == OPH_T_BOOL ? OPH_T_U8 : type;
    return like(result, oph_binary(op, oph_cast(type, a.expr), oph_cast(type, b.expr)));
}

/* The common exponents, where there is a shorter way to the same answer. Else NULL. */
static const struct oph_expr *quick_power(struct oph_lowering *lowering,
                                          const struct oph_expr *base,
                                          const struct oph_expr *exponent)
{
    enum oph_type type = base->type;
    bool is_float = oph_type_is_float(type);
    double power = is_float ? exponent->real : (double)oph_integer_of(exponent);
    bool may_round_twice = !is_float || (type != OPH_T_F16 && !lowering->lowered->program->precise);
    if (power == -1 && is_float)
        return oph_binary(OPH_X_DIVIDE, oph_real(type, 1), base);
    if (power != 0.5 && power != 2 && !(power == 3 && may_round_twice))
        return power == 1 ? base : NULL;
    base = oph_term_share(lowering, oph_term_of((struct oph_spot){0}, base, false)).expr;
    const struct oph_expr *square = oph_binary(OPH_X_MULTIPLY, base, base);
    if (power != 0.5)
        return power == 2 ? square : oph_binary(OPH_X_MULTIPLY, square, base);
    return oph_ternary(OPH_X_SELECT, oph_binary(OPH_X_EQUAL, base, oph_real(type, -INFINITY)),
                       oph_real(type, INFINITY),
                       oph_binary(OPH_X_ADD, oph_unary(OPH_X_SQRT, base), oph_real(type, 0)));
}

static bool fold_power(__int128 base, __int128 exponent, __int128 *out_result)
{
    exponent = base >= -1 && base <= 1 && exponent ? 2 - exponent % 2 : exponent;
    for (*out_result = 1; exponent > 0; exponent--)
        if (__builtin_mul_overflow(*out_result, base, out_result))
            return false;
    return true;
}

static enum oph_type type_of_result(enum oph_operator op, struct oph_term joined, struct oph_term b)
{
    enum oph_type type = joined.expr->type;
    bool inverts =
        op == OPH_X_POWER && joined.is_weak && is_weak_constant(b) && oph_integer_of(b.expr) < 0;
    if (op == OPH_X_ATAN2)
        return joined.is_weak ? OPH_T_F64 : oph_type_promote(type, OPH_T_F16);
    if (op == OPH_X_DIVIDE || inverts)
        return oph_type_is_float(type) ? type : OPH_T_F64;
    bool keeps_bool = (op >= OPH_X_AND && op <= OPH_X_XOR) || op == OPH_X_MIN || op == OPH_X_MAX;
    return joined.is_weak && !keeps_bool ? OPH_MAX(type, OPH_T_I64) : type;
}

static const struct oph_expr *on_integers(struct oph_lowering *lowering, struct oph_spot spot,
                                          enum oph_operator op, const struct oph_expr *a,
                                          const struct oph_expr *b)
{
    bool divides = op >= OPH_X_FLOOR_DIV && op <= OPH_X_MODULO;
    if (divides || (op == OPH_X_POWER && oph_type_is_signed(b->type))) {
        b = oph_term_share(lowering, oph_term_of(spot, b, false)).expr;
        const struct oph_expr *zero = oph_constant(b->type, 0);
        oph_lower_check(
            lowering->block, spot,
            divides ? oph_binary(OPH_X_UNEQUAL, b, zero) : oph_binary(OPH_X_AT_MOST, zero, b),
            divides ? "integer division by zero" : "an integer has a negative power", false);
    }
    return oph_binary(op, a, b);
}

/* A weak integer may not fit the other's type, and then must not win by wrapping. */
static struct oph_term pick_by_value(struct oph_lowering *lowering, enum oph_operator op,
                                     struct oph_term a, struct oph_term b)
{
    struct oph_term result = oph_term_join(a, b);
    enum oph_type type = result.expr->type;
    a = oph_term_share(lowering, a);
    b = oph_term_share(lowering, b);
    struct oph_term b_wins =
        compare(lowering, OPH_X_LESS, op == OPH_X_MIN ? b : a, op == OPH_X_MIN ? a : b);
    return like(result, oph_ternary(OPH_X_SELECT, b_wins.expr, oph_cast(type, b.expr),
                                    oph_cast(type, a.expr)));
}

struct oph_term oph_lower_binary(struct oph_lowering *lowering, struct oph_spot spot,
                                 enum oph_operator op, struct oph_term a, struct oph_term b)
{
    a = oph_need_scalar(lowering, a);
    b = oph_need_scalar(lowering, b);
    if (oph_is_comparison(op))
        return compare(lowering, op, a, b);
    struct oph_term result = oph_term_join(a, b);
    enum oph_type type = type_of_result(op, result, b);
    if (op >= OPH_X_AND && op <= OPH_X_XOR && oph_type_is_float(type)) {
        result.spot = spot;
        oph_refuse_float(lowering, result, "what &, | or ^ works on");
        return oph_term_of(spot, NULL, true);
    }
    if (is_weak_constant(a) && is_weak_constant(b) && oph_type_is_integer(type)) {
        __int128 left = oph_integer_of(a.expr), right = oph_integer_of(b.expr), folded;
        bool fits = op == OPH_X_POWER ? fold_power(left, right, &folded)
                                      : oph_fold_integers(op, left, right, &folded);
        if (fits || right)
            return like(result,
                        oph_term_integer(lowering, spot, fits ? folded : (__int128)1 << 64).expr);
    }
    if ((op == OPH_X_MIN || op == OPH_X_MAX) && oph_type_is_integer(type) &&
        a.is_weak != b.is_weak &&
        oph_type_promote(fitted(a.is_weak ? a : b, type)->type, type) != type)
        return pick_by_value(lowering, op, a, b);
    const struct oph_expr *left = oph_term_convert(lowering, a, type);
    const struct oph_expr *right = oph_term_convert(lowering, b, type);
    if (type == OPH_T_BOOL) {
        op = op == OPH_X_ADD || op == OPH_X_MAX        ? OPH_X_OR
             : op == OPH_X_MULTIPLY || op == OPH_X_MIN ? OPH_X_AND
                                                       : op;
        return op >= OPH_X_AND && op <= OPH_X_XOR ? like(result, oph_binary(op, left, right))
                                                  : refuse_bool(lowering, spot);
    }
    const struct oph_expr *quick =
        op == OPH_X_POWER && oph_is_constant(right) && !oph_is_constant(left)
            ? quick_power(lowering, left, right)
            : NULL;
    if (quick || !oph_type_is_float(type))
        return like(result, quick ?: on_integers(lowering, spot, op, left, right));
    if (op == OPH_X_CEIL_DIV)
        return like(result,
                    oph_unary(OPH_X_NEGATE,
                              oph_binary(OPH_X_FLOOR_DIV, oph_unary(OPH_X_NEGATE, left), right)));
    return like(result, oph_binary(op, left, right));
}

struct oph_term oph_lower_operator(struct oph_lowering *lowering, const struct oph_token *token,
                                   struct oph_term a, struct oph_term b)
{
    static const struct {
        const char *tokens;
        enum oph_operator op;
    } table[] = {{"+ +=", OPH_X_ADD},         {"- -=", OPH_X_SUBTRACT}, {"* *=", OPH_X_MULTIPLY},
                 {"/ /=", OPH_X_DIVIDE},      {"% %=", OPH_X_MODULO},   {"** **=", OPH_X_POWER},
                 {"// //=", OPH_X_FLOOR_DIV}, {"& &=", OPH_X_AND},      {"| |=", OPH_X_OR},
                 {"^ ^=", OPH_X_XOR},         {"< >", OPH_X_LESS},      {"<= >=", OPH_X_AT_MOST},
                 {"==", OPH_X_EQUAL},         {"!=", OPH_X_UNEQUAL}};
    size_t row = 0;
    while (!oph_token_is_among(token, table[row].tokens))
        row++;
    bool swaps = *token->text == '>';
    struct oph_term result =
        oph_lower_binary(lowering, token->spot, table[row].op, swaps ? b : a, swaps ? a : b);
    result.spot = a.spot;
    return result;
}
