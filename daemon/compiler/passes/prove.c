/* Proves that a polynomial is not negative, by putting bounds in the place of its atoms from the
 * innermost out. Each proof has a fixed amount of fuel, and fails when that is gone. */
#include "facts.h"

#define FUEL 96
#define MAX_FACTS_TRIED 8 /* of one atom */

static const struct oph_expr *truth(bool value)
{
    return oph_constant(OPH_T_BOOL, value);
}

/* Here NULL is false, which most attempts end in. */
static const struct oph_expr *both(const struct oph_expr *a, const struct oph_expr *b)
{
    return a && b ? oph_expr_equal(a, b) ? a : oph_binary(OPH_X_AND, a, b) : NULL;
}

static const struct oph_expr *either(const struct oph_expr *a, const struct oph_expr *b)
{
    if (!a || !b || oph_is_constant(b) || oph_expr_equal(a, b))
        return b ?: a;
    return oph_is_constant(a) ? a : oph_binary(OPH_X_OR, a, b);
}

static struct oph_polynomial exact(struct oph_facts *facts, const struct oph_expr *expr)
{
    return oph_polynomial_of(facts, expr, false);
}

static struct oph_polynomial scaled(struct oph_polynomial p, int64_t factor, int64_t constant)
{
    return oph_polynomial_add(oph_polynomial_constant(0), factor, p, constant);
}

/* What follows from the atom's own operation: up to two facts. */
static int own_facts(struct oph_facts *facts, struct oph_atom *atom, struct oph_fact out_facts[2])
{
    const struct oph_expr *expr = atom->expr, *const *operands = expr->operands;
    struct oph_polynomial x = oph_polynomial_atom(atom);
    out_facts[0] = out_facts[1] = (struct oph_fact){.value = x};
    if (expr->op == OPH_X_VARIABLE || expr->op == OPH_X_TRIPS)
        return expr->op == OPH_X_TRIPS || expr->var->is_extent;
    if (expr->op == OPH_X_CAST)
        return operands[0]->type < OPH_T_U64 && !oph_type_is_signed(operands[0]->type);
    if (expr->op == OPH_X_LOAD || expr->n_operands != 2)
        return 0;
    struct oph_polynomial a = exact(facts, operands[0]), b = exact(facts, operands[1]);
    if (expr->op == OPH_X_MIN || expr->op == OPH_X_MAX) {
        for (int i = 0; i < 2; i++)
            out_facts[i].value =
                scaled(oph_polynomial_add(x, -1, i ? b : a, 0), expr->op == OPH_X_MAX ? 1 : -1, 0);
        return 2;
    }
    if (expr->op == OPH_X_MODULO || expr->op == OPH_X_AND) {
        int64_t gap = expr->op == OPH_X_MODULO;
        out_facts[1].value = oph_polynomial_add(b, -1, x, -gap);
        out_facts[0].proviso = out_facts[1].proviso = scaled(b, 1, -gap);
        return 2;
    }
    if ((expr->op != OPH_X_FLOOR_DIV && expr->op != OPH_X_CEIL_DIV) ||
        !oph_polynomial_is_constant(&b) || b.constant < 1)
        return 0;
    out_facts[0].value =
        scaled(oph_polynomial_add(a, -b.constant, x, 0), expr->op == OPH_X_FLOOR_DIV ? 1 : -1, 0);
    out_facts[1].value = scaled(out_facts[0].value, -1, b.constant - 1);
    return 2;
}

/* Those that bound the atom from below, with a `sign` of 1, or else from above. The oldest, which
 * is its loop's, comes last. */
static int gather(struct oph_facts *facts, struct oph_atom *atom, int sign, struct oph_fact own[2],
                  const struct oph_fact **out_list, int64_t *out_factors)
{
    const struct oph_fact *all[MAX_FACTS_TRIED + 2] = {&own[0], &own[1]};
    int n_all = own_facts(facts, atom, own), count = 0;
    int n_own = n_all, n_seen = 0;
    for (const struct oph_fact *fact = atom->facts; fact && n_seen < 16 * MAX_FACTS_TRIED;
         fact = fact->older, n_seen++) {
        n_all -= n_all - n_own == MAX_FACTS_TRIED && !fact->older;
        if (n_all - n_own < MAX_FACTS_TRIED)
            all[n_all++] = fact;
    }
    for (int i = 0; i < n_all && all[i]; i++) {
        struct oph_polynomial rest, slope = oph_polynomial_split(all[i]->value, atom, &rest);
        if (oph_polynomial_is_constant(&slope) && slope.constant * sign > 0) {
            out_list[count] = all[i];
            out_factors[count++] = slope.constant * sign;
        }
    }
    return count;
}

static const struct oph_expr *prove(struct oph_facts *facts, struct oph_polynomial p, int depth);

/* An atom that equals one of two values is bounded by both. */
static const struct oph_expr *prove_cases(struct oph_facts *facts, const struct oph_expr *choice,
                                          struct oph_polynomial slope, struct oph_polynomial rest,
                                          int depth)
{
    bool has_condition = choice->op == OPH_X_SELECT;
    const struct oph_expr *proof = truth(true);
    for (int i = 0; i < 2 && proof; i++) {
        const struct oph_undo *mark = facts->undo;
        int fuel = facts->fuel;
        if (has_condition)
            oph_facts_assume(facts, choice->operands[0], !i);
        facts->fuel = fuel;
        struct oph_polynomial value = exact(facts, choice->operands[has_condition + i]);
        proof =
            both(proof,
                 prove(facts, oph_polynomial_add(rest, 1, oph_polynomial_multiply(slope, value), 0),
                       depth));
        oph_facts_leave(facts, mark);
    }
    return proof;
}

/* With f * atom + g >= 0, and a slope of f's sign: |f| * p >= |f| * p - |slope| * (f * atom + g),
 * which no longer has the atom. */
static const struct oph_expr *eliminate(struct oph_facts *facts, struct oph_polynomial p,
                                        struct oph_atom *atom, int depth)
{
    struct oph_polynomial rest, slope = oph_polynomial_split(p, atom, &rest);
    int sign = (slope.count ? slope.monomials[0].factor : slope.constant) > 0 ? 1 : -1;
    enum oph_operator op = atom->expr->op;
    if (op == OPH_X_SELECT || op == (sign > 0 ? OPH_X_MIN : OPH_X_MAX))
        return prove_cases(facts, atom->expr, slope, rest, depth);
    slope = scaled(slope, sign, 0);
    const struct oph_expr *has_sign = prove(facts, slope, depth), *proof = NULL;
    struct oph_fact own[2];
    const struct oph_fact *list[MAX_FACTS_TRIED + 2];
    int64_t factors[MAX_FACTS_TRIED + 2];
    int count = has_sign ? gather(facts, atom, sign, own, list, factors) : 0;
    for (int i = 0; i < count && !(proof && oph_is_constant(proof)); i++) {
        const struct oph_expr *applies = prove(facts, list[i]->proviso, depth);
        struct oph_polynomial weaker = oph_polynomial_add(
            scaled(p, factors[i], 0), -1, oph_polynomial_multiply(slope, list[i]->value), 0);
        proof = either(proof, applies ? both(applies, prove(facts, weaker, depth)) : NULL);
    }
    return both(has_sign, proof);
}

static const struct oph_expr *prove(struct oph_facts *facts, struct oph_polynomial p, int depth)
{
    if (oph_polynomial_is_constant(&p))
        return p.constant >= 0 ? truth(true) : NULL;
    if (p.is_lost || --facts->fuel < 0)
        return NULL;
    p = oph_polynomial_tighten(p);
    struct oph_atom *atom = oph_innermost_atom(&p, NULL);
    if (oph_depth_of(atom->expr) > depth)
        return eliminate(facts, p, atom, depth);
    int fuel = facts->fuel;
    const struct oph_expr *test = oph_prove(facts, p)                   ? truth(true)
                                  : oph_prove(facts, scaled(p, -1, -1)) ? NULL
                                                                        : oph_polynomial_test(&p);
    facts->fuel = fuel - FUEL / 16; /* which keeps a guard short */
    return test;
}

/* As oph_prove_in_range, for p >= 0. */
static const struct oph_expr *prove_under(struct oph_facts *facts, struct oph_polynomial p,
                                          int depth)
{
    facts->fuel = FUEL;
    return prove(facts, p, depth) ?: truth(false);
}

bool oph_prove(struct oph_facts *facts, struct oph_polynomial p)
{
    return oph_is_integer(prove_under(facts, p, -1), 1);
}

bool oph_prove_at_most(struct oph_facts *facts, const struct oph_expr *a, const struct oph_expr *b)
{
    return oph_prove(facts, oph_polynomial_add(exact(facts, b), -1, exact(facts, a), 0));
}

bool oph_prove_condition(struct oph_facts *facts, const struct oph_expr *condition)
{
    const struct oph_expr *const *operands = condition->operands;
    if (condition->op == OPH_X_AND)
        return oph_prove_condition(facts, operands[0]) && oph_prove_condition(facts, operands[1]);
    if (!oph_is_comparison(condition->op) || operands[0]->type != OPH_T_I64)
        return oph_is_integer(condition, 1);
    struct oph_polynomial excess =
        oph_polynomial_add(exact(facts, operands[1]), -1, exact(facts, operands[0]), 0);
    if (condition->op == OPH_X_EQUAL)
        return oph_prove(facts, excess) && oph_prove(facts, scaled(excess, -1, 0));
    return oph_prove(facts, scaled(excess, 1, -(condition->op != OPH_X_AT_MOST))) ||
           (condition->op == OPH_X_UNEQUAL && oph_prove(facts, scaled(excess, -1, -1)));
}

/* Both ends must be proved of the same polynomial, or a modular one could still have wrapped. */
const struct oph_expr *oph_prove_in_range(struct oph_facts *facts, const struct oph_expr *index,
                                          const struct oph_expr *extent, int depth)
{
    struct oph_polynomial limit = exact(facts, extent);
    for (int is_modular = 1; is_modular >= 0; is_modular--) {
        struct oph_polynomial p = oph_polynomial_of(facts, index, is_modular);
        const struct oph_expr *low = prove_under(facts, p, depth);
        if (oph_is_integer(low, 0))
            continue;
        const struct oph_expr *high =
            prove_under(facts, oph_polynomial_add(limit, -1, p, -1), depth);
        if (!oph_is_integer(high, 0))
            return both(low, high);
    }
    return truth(false);
}

static bool has_atom(struct oph_polynomial p, const struct oph_atom *atom)
{
    struct oph_polynomial rest, slope = oph_polynomial_split(p, atom, &rest);
    return !p.is_lost && (slope.count || slope.constant);
}

static struct oph_polynomial bound(struct oph_facts *facts, struct oph_polynomial p, int direction,
                                   int depth, const struct oph_atom *kept, int *left)
{
    struct oph_atom *atom = oph_innermost_atom(&p, kept);
    if (p.is_lost || !atom || oph_depth_of(atom->expr) <= depth)
        return p;
    struct oph_polynomial best = {.is_lost = true};
    struct oph_polynomial rest, slope = oph_polynomial_split(p, atom, &rest);
    int sign = (slope.count ? slope.monomials[0].factor : slope.constant) > 0 ? 1 : -1;
    slope = scaled(slope, sign, 0);
    if (--*left < 0 || !oph_prove(facts, slope))
        return best;
    struct oph_fact own[2];
    const struct oph_fact *list[MAX_FACTS_TRIED + 2];
    int64_t factors[MAX_FACTS_TRIED + 2];
    /* A bound that moves with `kept` is the one that can tell iterations apart. */
    for (int i = gather(facts, atom, -sign * direction, own, list, factors);
         i-- > 0 && (best.is_lost || (kept && !has_atom(best, kept)));) {
        if (factors[i] != 1 || !oph_prove(facts, list[i]->proviso))
            continue;
        struct oph_polynomial wider = bound(
            facts,
            oph_polynomial_add(p, direction, oph_polynomial_multiply(slope, list[i]->value), 0),
            direction, depth, kept, left);
        best = best.is_lost || has_atom(wider, kept) ? wider : best;
    }
    return best;
}

struct oph_polynomial oph_bound(struct oph_facts *facts, struct oph_polynomial p, int direction,
                                int depth, const struct oph_atom *kept)
{
    return bound(facts, p, direction, depth, kept, &(int){FUEL / 4});
}
