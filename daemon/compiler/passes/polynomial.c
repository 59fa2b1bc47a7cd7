/* Arithmetic on polynomials. */
#include "polynomial.h"

#include <math.h>

#define MAX_FACTOR (INT64_C(1) << 32)
#define MAX_CONSTANT (INT64_C(1) << 61)

struct oph_polynomial oph_polynomial_atom(struct oph_atom *atom)
{
    return (struct oph_polynomial){.count = 1, .monomials = {{1, {atom}}}};
}

static int64_t limited(struct oph_polynomial *p, __int128 value, int64_t most)
{
    p->is_lost |= value > most || value < -most;
    return p->is_lost ? 0 : (int64_t)value;
}

static void add_monomial(struct oph_polynomial *p, __int128 factor,
                         struct oph_atom *const atoms[OPH_MAX_DEGREE])
{
    int i = 0;
    while (i < p->count && memcmp(p->monomials[i].atoms, atoms, sizeof p->monomials[i].atoms) != 0)
        i++;
    p->is_lost |= i == OPH_MAX_MONOMIALS;
    if (p->is_lost)
        return;
    struct oph_monomial *monomial = &p->monomials[i];
    if (i == p->count) {
        p->monomials[p->count++].factor = 0;
        memcpy(monomial->atoms, atoms, sizeof monomial->atoms);
    }
    monomial->factor = limited(p, monomial->factor + factor, MAX_FACTOR);
    if (!monomial->factor)
        *monomial = p->monomials[--p->count];
}

struct oph_polynomial oph_polynomial_add(struct oph_polynomial a, int64_t factor,
                                         struct oph_polynomial b, int64_t constant)
{
    a.is_lost |= b.is_lost;
    a.constant = limited(&a, (__int128)factor * b.constant + a.constant + constant, MAX_CONSTANT);
    for (int i = 0; i < b.count; i++)
        add_monomial(&a, (__int128)factor * b.monomials[i].factor, b.monomials[i].atoms);
    return a;
}

static int degree_of(const struct oph_monomial *monomial)
{
    int degree = 0;
    while (degree < OPH_MAX_DEGREE && monomial->atoms[degree])
        degree++;
    return degree;
}

static void add_product(struct oph_polynomial *p, const struct oph_monomial *a,
                        const struct oph_monomial *b)
{
    int n_a = degree_of(a), n_b = degree_of(b);
    p->is_lost |= n_a + n_b > OPH_MAX_DEGREE;
    struct oph_atom *atoms[OPH_MAX_DEGREE] = {0};
    for (int i = 0, k = 0; !p->is_lost && i + k < n_a + n_b;) {
        bool takes_a = k == n_b || (i < n_a && a->atoms[i]->serial < b->atoms[k]->serial);
        atoms[i + k] = takes_a ? a->atoms[i] : b->atoms[k];
        i += takes_a;
        k += !takes_a;
    }
    add_monomial(p, (__int128)a->factor * b->factor, atoms);
}

struct oph_polynomial oph_polynomial_multiply(struct oph_polynomial a, struct oph_polynomial b)
{
    struct oph_polynomial product =
        oph_polynomial_add(oph_polynomial_constant(0), a.constant, b, 0);
    product.is_lost |= a.is_lost;
    for (int i = 0; i < a.count; i++) {
        add_monomial(&product, (__int128)a.monomials[i].factor * b.constant, a.monomials[i].atoms);
        for (int k = 0; k < b.count; k++)
            add_product(&product, &a.monomials[i], &b.monomials[k]);
    }
    return product;
}

struct oph_polynomial oph_polynomial_split(struct oph_polynomial p, const struct oph_atom *atom,
                                           struct oph_polynomial *out_rest)
{
    struct oph_polynomial slope = {.is_lost = p.is_lost};
    *out_rest = (struct oph_polynomial){p.is_lost, .constant = p.constant};
    for (const struct oph_monomial *monomial = p.monomials; monomial < p.monomials + p.count;
         monomial++) {
        struct oph_atom *others[OPH_MAX_DEGREE] = {0};
        int degree = degree_of(monomial), n_others = 0;
        for (int i = 0; i < degree; i++)
            if (monomial->atoms[i] != atom)
                others[n_others++] = monomial->atoms[i];
        slope.is_lost |= n_others < degree - 1;
        if (!n_others)
            slope.constant = monomial->factor;
        else
            add_monomial(n_others == degree ? out_rest : &slope, monomial->factor, others);
    }
    return slope;
}

struct oph_polynomial oph_polynomial_tighten(struct oph_polynomial p)
{
    int64_t divisor = 0;
    for (int i = 0; i < p.count; i++)
        for (int64_t other = llabs(p.monomials[i].factor), rest; other; other = rest) {
            rest = divisor % other;
            divisor = other;
        }
    if (divisor < 2)
        return p;
    for (int i = 0; i < p.count; i++)
        p.monomials[i].factor /= divisor;
    p.constant = p.constant / divisor - (p.constant % divisor < 0);
    return p;
}

/* The product, after adding to `test` what keeps it under `room`. */
static const struct oph_expr *bounded_product(const struct oph_monomial *monomial, double room,
                                              const struct oph_expr **test)
{
    int degree = degree_of(monomial);
    const struct oph_expr *product = oph_index(llabs(monomial->factor));
    int64_t most = INT64_C(1) << ilogb(room / (double)product->integer) / OPH_MAX(degree, 1);
    for (int i = 0; i < degree; i++) {
        const struct oph_expr *atom = monomial->atoms[i]->expr;
        product = oph_binary(OPH_X_MULTIPLY, product, atom);
        if (atom->magnitude > (double)most)
            *test =
                oph_binary(OPH_X_AND, *test,
                           oph_binary(OPH_X_AND, oph_binary(OPH_X_AT_MOST, oph_index(-most), atom),
                                      oph_binary(OPH_X_AT_MOST, atom, oph_index(most))));
    }
    return product;
}

const struct oph_expr *oph_polynomial_test(const struct oph_polynomial *p)
{
    if (p->count == 1 && degree_of(p->monomials) == 1 && llabs(p->monomials->factor) == 1) {
        const struct oph_expr *atom = p->monomials->atoms[0]->expr;
        return p->monomials->factor > 0 ? oph_binary(OPH_X_AT_MOST, oph_index(-p->constant), atom)
                                        : oph_binary(OPH_X_AT_MOST, atom, oph_index(p->constant));
    }
    const struct oph_expr *test = oph_constant(OPH_T_BOOL, 1),
                          *sides[] = {oph_index(0), oph_index(0)};
    for (int i = 0; i < p->count; i++) {
        const struct oph_expr **side = &sides[p->monomials[i].factor > 0];
        *side = oph_binary(OPH_X_ADD, *side, bounded_product(&p->monomials[i], 0x1p57, &test));
    }
    sides[p->constant > 0] =
        oph_binary(OPH_X_ADD, sides[p->constant > 0], oph_index(llabs(p->constant)));
    return oph_binary(OPH_X_AND, test, oph_binary(OPH_X_AT_MOST, sides[0], sides[1]));
}
