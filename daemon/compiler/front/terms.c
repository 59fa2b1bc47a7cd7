/* What terms are, and how their types meet. */
#include "lowering.h"

#include <errno.h>

struct oph_term oph_term_of(struct oph_spot spot, const struct oph_expr *expr, bool is_weak)
{
    return (struct oph_term){OPH_TERM_SCALAR, spot, expr ?: oph_constant(OPH_T_BOOL, 0),
                             .is_weak = is_weak};
}

const char *oph_term_describe(struct oph_term term)
{
    static const char *const kinds[] = {"a scalar", "a tensor", "a tuple",
                                        "a dtype",  "a string", "nothing"};
    return kinds[term.kind];
}

struct oph_term oph_need_scalar(struct oph_lowering *lowering, struct oph_term term)
{
    if (term.kind == OPH_TERM_SCALAR)
        return term;
    return oph_lower_fail(
        lowering, term.spot, "expected a number, and got %s%s", oph_term_describe(term),
        term.kind == OPH_TERM_TENSOR ? "; loop over it, and take one element, as in t[i]"
        : term.kind == OPH_TERM_TUPLE
            ? "; take its items one by one, as in a.shape[0] == b.shape[0]"
        : term.kind == OPH_TERM_STRING ? "; infinity is written inf, and NaN nan"
                                       : "");
}

void oph_refuse_float(struct oph_lowering *lowering, struct oph_term term, const char *use)
{
    if (lowering->probe && !lowering->failure.message)
        lowering->probe->integers |= lowering->probe->suspects = term.sources;
    oph_fail_at(&lowering->failure, term.spot, "%s must be an integer, and this is %s; %s", use,
                oph_type_name(term.expr->type),
                term.expr->op == OPH_X_DIVIDE ? "divide with //" : "cast it with int64()");
}

const struct oph_expr *oph_need_integer(struct oph_lowering *lowering, struct oph_term term,
                                        const char *use)
{
    term = oph_need_scalar(lowering, term);
    const struct oph_expr *expr = term.expr;
    if (!oph_type_is_integer(expr->type))
        oph_refuse_float(lowering, term, use);
    if (expr->type == OPH_T_U64) /* a huge one must not count from the end */
        expr = oph_binary(OPH_X_MIN, expr, oph_constant(OPH_T_U64, INT64_MAX));
    return oph_cast(OPH_T_I64, expr);
}

struct oph_term oph_term_share(struct oph_lowering *lowering, struct oph_term term)
{
    if (term.kind == OPH_TERM_SCALAR && term.expr->op > OPH_X_VARIABLE)
        term.expr = oph_block_let(lowering->block, "part", term.expr);
    return term;
}

struct oph_term oph_term_hold(struct oph_lowering *lowering, struct oph_term term, const char *name)
{
    if (term.kind == OPH_TERM_SCALAR && (term.expr->op > OPH_X_VARIABLE || !term.expr->is_stable))
        term.expr = oph_block_let(lowering->block, name, term.expr);
    if (term.kind != OPH_TERM_TUPLE || !oph_lower_spend(lowering, term.spot, (size_t)term.count))
        return term;
    struct oph_term *items = oph_pool_alloc((size_t)term.count * sizeof *items);
    for (int i = 0; i < term.count; i++)
        items[i] = oph_term_hold(lowering, term.items[i], name);
    term.items = items;
    return term;
}

static int kind_of(enum oph_type type)
{
    return oph_type_is_float(type) ? 2 : type != OPH_T_BOOL;
}

enum oph_type oph_weak_with_strong(enum oph_type weak, enum oph_type strong)
{
    return kind_of(weak) > kind_of(strong) ? weak : strong;
}

struct oph_term oph_term_join(struct oph_term a, struct oph_term b)
{
    enum oph_type first = a.expr->type, second = b.expr->type;
    enum oph_type type = a.is_weak && b.is_weak ? OPH_MAX(first, second)
                         : a.is_weak            ? oph_weak_with_strong(first, second)
                         : b.is_weak            ? oph_weak_with_strong(second, first)
                                                : oph_type_promote(first, second);
    struct oph_term term = oph_term_of(a.spot, oph_constant(type, 0), a.is_weak && b.is_weak);
    term.sources = a.sources | b.sources;
    term.is_of_rank = a.is_of_rank || b.is_of_rank;
    return term;
}

const struct oph_expr *oph_term_convert(struct oph_lowering *lowering, struct oph_term term,
                                        enum oph_type type)
{
    const struct oph_expr *expr = term.expr;
    if (term.is_weak && oph_is_constant(expr) && oph_type_is_integer(expr->type) &&
        oph_type_is_integer(type) && oph_integer_of(oph_cast(type, expr)) != oph_integer_of(expr))
        oph_fail_at(&lowering->failure, term.spot,
                    "this constant does not fit %s; use a wider type, or wrap it with %s()",
                    oph_type_name(type), oph_type_name(type));
    if (term.is_weak && !oph_is_constant(expr) && expr->type == OPH_T_I64 &&
        oph_type_is_integer(type) && type != OPH_T_I64) {
        expr = oph_term_share(lowering, term).expr;
        int64_t most = (int64_t)OPH_MIN(oph_type_greatest(type), INT64_MAX);
        const struct oph_expr *fits = oph_binary(
            OPH_X_AND, oph_binary(OPH_X_AT_MOST, oph_index((int64_t)oph_type_least(type)), expr),
            oph_binary(OPH_X_AT_MOST, expr, oph_index(most)));
        oph_lower_check(lowering->block, term.spot, fits,
                        oph_pool_format("this integer does not fit %s; cast what it meets with "
                                        "int64(), or wrap it with %s()",
                                        oph_type_name(type), oph_type_name(type)),
                        false);
    }
    return oph_cast(type, expr);
}

struct oph_term oph_term_truth(struct oph_lowering *lowering, struct oph_term term)
{
    term = oph_need_scalar(lowering, term);
    return oph_term_of(term.spot, oph_cast(OPH_T_BOOL, term.expr), term.is_weak);
}

struct oph_term oph_term_integer(struct oph_lowering *lowering, struct oph_spot spot,
                                 __int128 integer)
{
    if (integer < INT64_MIN || integer > UINT64_MAX)
        return oph_lower_fail(lowering, spot, "this integer is past 64 bits; write it as a float");
    return oph_term_of(spot, oph_constant(integer > INT64_MAX ? OPH_T_U64 : OPH_T_I64, integer),
                       true);
}

/* NULL where an underscore is not between digits. */
static char *without_underscores(const char *text, bool has_base)
{
    char *plain = oph_pool_alloc(strlen(text) + 1), *out = plain;
    for (const char *c = text; *c; c++) {
        if (*c != '_')
            *out++ = *c;
        else if (!c[1] || c[1] == '_' ||
                 (!has_base && (strchr(".eE+-", c[-1]) || strchr(".eE", c[1]))))
            return NULL;
    }
    return plain;
}

/* The builder never leaves the C locale. */
struct oph_term oph_lower_number(struct oph_lowering *lowering, const struct oph_token *token)
{
    char letter = (char)(token->text[0] == '0' ? token->text[1] | 0x20 : 0);
    int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    char *text = without_underscores(token->text, base != 10), *end;
    if (text && base == 10 && strpbrk(text, ".eE")) {
        double real = strtod(text, &end);
        if (!*end)
            return oph_term_of(token->spot, oph_real(OPH_T_F64, real), true);
    } else if (text) {
        const char *digits = text + (base == 10 ? 0 : 2);
        errno = 0;
        __int128 integer = strtoull(digits, &end, base);
        integer += errno == ERANGE;
        if (!*end && end > digits && !strpbrk(digits, "xX") &&
            (base != 10 || *digits != '0' || !integer))
            return oph_term_integer(lowering, token->spot, integer);
    }
    return oph_lower_fail(lowering, token->spot, "\"%.100s\" is neither an integer nor a float",
                          token->text);
}

void oph_lower_check(struct oph_block *block, struct oph_spot spot,
                     const struct oph_expr *condition, const char *cause, bool is_callers)
{
    if (oph_is_integer(condition, 1))
        return;
    struct oph_fault *fault = oph_pool_alloc(sizeof *fault);
    *fault = (struct oph_fault){spot, cause, .is_callers = is_callers};
    oph_block_add(block, OPH_STMT(CHECK, .spot = spot, .value = condition, .fault = fault));
}
