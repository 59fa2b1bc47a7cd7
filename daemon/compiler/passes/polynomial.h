/* Polynomials with integer factors, in which indices and bounds are reasoned about. */
#ifndef OPH_POLYNOMIAL_H
#define OPH_POLYNOMIAL_H

#include "ir/expr.h"

#define OPH_MAX_DEGREE 3
#define OPH_MAX_MONOMIALS 10

/* An int64 value that is not looked into. */
struct oph_atom {
    const struct oph_expr *expr;
    uint64_t serial;
    const struct oph_fact *facts;  /* in which it is the innermost atom; the newest first */
    struct oph_polynomial *values; /* of a variable with a definition: exact, and modular */
    struct oph_atom *next;
};

struct oph_monomial {
    int64_t factor;
    struct oph_atom *atoms[OPH_MAX_DEGREE]; /* by serial, and then NULL */
};

struct oph_polynomial {
    bool is_lost; /* it grew too large, and so does all that is made from it */
    int count;
    int64_t constant;
    struct oph_monomial monomials[OPH_MAX_MONOMIALS];
};

static inline struct oph_polynomial oph_polynomial_constant(int64_t constant)
{
    return (struct oph_polynomial){.constant = constant};
}

static inline bool oph_polynomial_is_constant(const struct oph_polynomial *p)
{
    return !p->is_lost && !p->count;
}

struct oph_polynomial oph_polynomial_atom(struct oph_atom *atom);
/* a + factor * b + constant */
struct oph_polynomial oph_polynomial_add(struct oph_polynomial a, int64_t factor,
                                         struct oph_polynomial b, int64_t constant);
struct oph_polynomial oph_polynomial_multiply(struct oph_polynomial a, struct oph_polynomial b);
/* Gives `slope` in p = slope * atom + rest. It is lost where the atom has a power. */
struct oph_polynomial oph_polynomial_split(struct oph_polynomial p, const struct oph_atom *atom,
                                           struct oph_polynomial *out_rest);
/* One with smaller factors that is at least 0 for the same integers. */
struct oph_polynomial oph_polynomial_tighten(struct oph_polynomial p);
/* An expression that is true only where p >= 0, however large its atoms are. */
const struct oph_expr *oph_polynomial_test(const struct oph_polynomial *p);

#endif
