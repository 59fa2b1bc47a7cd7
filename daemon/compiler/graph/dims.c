/* Extents, and what is known to hold between them. Only a constant 1 is ever broadcast. */
#include "emit/emitter.h"
#include "front/lowering.h"
#include "nodes.h"

struct oph_dim *oph_dim_of(const struct oph_expr *expr)
{
    struct oph_dim *dim = oph_pool_alloc(sizeof *dim);
    dim->expr = expr;
    return dim;
}

struct oph_var *oph_extent_new(const char *name)
{
    struct oph_var *var = oph_var_new(name, OPH_T_I64, false, (double)OPH_MAX_EXTENT);
    var->is_extent = true;
    return var;
}

struct oph_dim *oph_dim_class(struct oph_dim *dim)
{
    for (; dim->same; dim = dim->same)
        dim->same = dim->same->same ?: dim->same;
    return dim;
}

const struct oph_expr *oph_dim_expr(struct oph_dim *dim)
{
    return oph_dim_class(dim)->expr;
}

bool oph_dim_is_one(struct oph_dim *dim)
{
    return oph_is_integer(oph_dim_expr(dim), 1);
}

bool oph_dims_equal(struct oph_dim *a, struct oph_dim *b)
{
    return oph_expr_equal(oph_dim_expr(a), oph_dim_expr(b));
}

void oph_graph_require(struct oph_graph *graph, const struct oph_expr *condition, const char *cause)
{
    if (oph_is_integer(condition, 0))
        oph_graph_fail(graph, "%s", cause);
    oph_lower_check(&graph->prologue, graph->origin->spot, condition, cause, true);
}

static const char *dim_text(const struct oph_dim *dim)
{
    return oph_is_constant(dim->expr) ? oph_pool_format("%lld", (long long)dim->expr->integer)
                                      : dim->expr->var->name;
}

static bool is_known_later(const struct oph_expr *a, const struct oph_expr *b)
{
    if (oph_is_constant(a) || oph_is_constant(b))
        return oph_is_constant(b);
    return a->var->phase != b->var->phase ? a->var->phase > b->var->phase
                                          : a->var->serial > b->var->serial;
}

void oph_dims_join(struct oph_graph *graph, struct oph_dim *a, struct oph_dim *b)
{
    if (oph_dims_equal(a, b))
        return;
    a = oph_dim_class(a);
    b = oph_dim_class(b);
    oph_graph_require(graph, oph_binary(OPH_X_EQUAL, a->expr, b->expr),
                      oph_pool_format("the extents %s and %s differ", dim_text(a), dim_text(b)));
    oph_phases_fill(graph);
    struct oph_dim *younger = is_known_later(a->expr, b->expr) ? a : b;
    younger->same = younger == a ? b : a;
    younger->expr->var->definition = younger->same->expr;
}

void oph_shapes_join(struct oph_graph *graph, struct oph_graph_value *a, struct oph_graph_value *b)
{
    if (a->rank != b->rank)
        oph_graph_fail(graph, "the ranks %d and %d differ", a->rank, b->rank);
    for (int axis = 0; axis < a->rank; axis++)
        oph_dims_join(graph, a->dims[axis], b->dims[axis]);
}

const struct oph_expr *oph_dims_offset(struct oph_dim *const *parts, size_t count)
{
    const struct oph_expr *sum = oph_index(0);
    for (size_t i = 0, run; i < count; i += run) {
        for (run = 1; i + run < count && oph_dims_equal(parts[i], parts[i + run]);)
            run++;
        sum =
            oph_binary(OPH_X_ADD, sum,
                       oph_binary(OPH_X_MULTIPLY, oph_index((int64_t)run), oph_dim_expr(parts[i])));
    }
    return sum;
}

const char *oph_dims_key(struct oph_dim *const *dims, size_t count)
{
    struct oph_code words = {0};
    for (size_t i = 0; i < count; i++) {
        const struct oph_expr *expr = oph_dim_expr(dims[i]);
        oph_code_line(&words, "%d:%llx", expr->op, (unsigned long long)expr->integer);
    }
    return oph_code_join(&words, ",");
}

static struct oph_dim *declare(struct oph_graph *graph, struct oph_dim *const *terms, size_t count,
                               int64_t divisor)
{
    const struct oph_expr *value = oph_dims_offset(terms, count), *by = oph_index(divisor);
    if (divisor == 1) {
        oph_graph_require(graph, oph_binary(OPH_X_AT_MOST, value, oph_index(OPH_MAX_EXTENT)),
                          "an extent is over 2^48");
    } else {
        oph_graph_require(
            graph, oph_binary(OPH_X_EQUAL, oph_binary(OPH_X_MODULO, value, by), oph_index(0)),
            oph_pool_format("the extent %s is no multiple of %lld", dim_text(oph_dim_class(*terms)),
                            (long long)divisor));
        value = oph_binary(OPH_X_FLOOR_DIV, value, by);
    }
    if (oph_is_constant(value))
        return oph_dim_of(value);
    struct oph_var *var = oph_extent_new(oph_pool_format("%s_extent", graph->origin->name));
    oph_block_add(&graph->prologue, OPH_STMT(LET, .var = var, .value = value));
    struct oph_dim *dim = oph_dim_of(var->expr);
    for (size_t i = 0; i < count; i++)
        *OPH_APPEND(dim->terms, dim->n_terms) = terms[i];
    dim->divisor = divisor;
    return dim;
}

struct oph_dim *oph_dim_derive(struct oph_graph *graph, struct oph_dim *const *terms, size_t count,
                               int64_t divisor)
{
    if (count == 1 && divisor == 1)
        return terms[0];
    const struct oph_dim *whole = oph_dim_class(terms[0]);
    bool undoes_sum = count == 1 && whole->divisor == 1 && whole->n_terms == (size_t)divisor;
    for (size_t i = 1; undoes_sum && i < whole->n_terms; i++)
        undoes_sum = oph_dims_equal(whole->terms[0], whole->terms[i]);
    if (undoes_sum)
        return whole->terms[0];
    const char *key = oph_pool_format("%s/%lld", oph_dims_key(terms, count), (long long)divisor);
    struct oph_dim **known = oph_graph_memo(graph, key);
    return *known = *known ?: declare(graph, terms, count, divisor);
}
