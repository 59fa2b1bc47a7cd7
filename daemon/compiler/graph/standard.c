/* The standard ops, with NumPy's types and broadcasting. Their arithmetic is the kernels'. */
#include "emit/emitter.h"
#include "front/lowering.h"
#include "reader.h"

#define KEYS "op inputs outputs"
#define MAX_PIECES 256
#define MAX_ARITY 3

struct standard {
    const char *name;
    void (*read)(struct oph_reader *reader, const struct standard *row);
    enum oph_operator op;
    size_t arity;
    bool is_turned; /* its operands are swapped, or its result is inverted or divided */
};

static void refuse_opaque(struct oph_graph *graph, enum oph_type type)
{
    if (oph_type_is_opaque(type))
        oph_graph_fail(graph, "a standard op takes no %s, only " OPH_TYPE_NAMES,
                       oph_type_name(type));
}

static struct oph_term compute(struct oph_lowering *lowering, const struct standard *row,
                               struct oph_spot spot, struct oph_term *terms)
{
    if (row->arity == 1) {
        struct oph_term result = oph_lower_unary(lowering, spot, row->op, terms[0]);
        struct oph_term one = oph_term_of(spot, oph_real(OPH_T_F64, 1), true);
        return row->is_turned ? oph_lower_binary(lowering, spot, OPH_X_DIVIDE, one, result)
                              : result;
    }
    if (row->op == OPH_X_SELECT) {
        enum oph_type type = oph_term_join(terms[1], terms[2]).expr->type;
        const struct oph_expr *first = oph_term_convert(lowering, terms[1], type);
        return oph_term_of(spot,
                           oph_ternary(OPH_X_SELECT, oph_cast(OPH_T_BOOL, terms[0].expr), first,
                                       oph_term_convert(lowering, terms[2], type)),
                           false);
    }
    struct oph_term result =
        oph_lower_binary(lowering, spot, row->op, terms[row->is_turned], terms[!row->is_turned]);
    const struct oph_expr *b = oph_cast(result.expr->type, terms[1].expr);
    /* A kernel's min and max pass over a NaN in second place, as Python's do. */
    if ((row->op == OPH_X_MIN || row->op == OPH_X_MAX) && oph_type_is_float(b->type) &&
        !(oph_is_constant(b) && b->real == b->real))
        result.expr = oph_ternary(OPH_X_SELECT, oph_binary(OPH_X_UNEQUAL, b, b), b, result.expr);
    return result;
}

static struct oph_graph_value broadcast_shape(struct oph_graph *graph,
                                              struct oph_graph_value *const *values, size_t count)
{
    struct oph_graph_value shape = {.dims =
                                        oph_pool_alloc(OPH_MAX_RANK * sizeof(struct oph_dim *))};
    for (size_t i = 0; i < count; i++)
        shape.rank = OPH_MAX(shape.rank, values[i]->rank);
    for (size_t i = 0; i < count; i++) {
        for (int axis = 0; axis < values[i]->rank; axis++) {
            struct oph_dim *own = values[i]->dims[axis];
            struct oph_dim **known = &shape.dims[axis + shape.rank - values[i]->rank];
            if (!*known || oph_dim_is_one(*known))
                *known = own;
            else if (!oph_dim_is_one(own))
                oph_dims_join(graph, *known, own);
        }
    }
    return shape;
}

/* A device may have no float64. */
static void narrow_on_host(struct oph_graph *graph, struct oph_formula *formula,
                           const struct oph_expr *attr)
{
    for (enum oph_type type = OPH_T_F16; type <= OPH_T_F32; type++) {
        const struct oph_expr *cast = oph_cast(type, attr);
        if (!oph_expr_contains(*formula->results, cast))
            continue;
        const struct oph_expr **known =
            oph_graph_memo(graph, oph_pool_format("attr %s %d", attr->var->name, type));
        *known = *known ?: oph_block_let(&graph->prologue, attr->var->name, cast);
        *formula->results = oph_expr_replace(*formula->results, cast, *known);
    }
}

static void read_map(struct oph_reader *reader, const struct standard *row)
{
    struct oph_graph *graph = reader->graph;
    oph_read_keys(reader, reader->node, KEYS);
    json_t *names = oph_read_list(reader, reader->node, "inputs", row->arity, row->arity);
    struct oph_spot spot = graph->origin->spot;
    struct oph_formula *formula = oph_formula_new(row->arity, 1);
    struct oph_graph_value *values[MAX_ARITY] = {0};
    struct oph_term terms[MAX_ARITY] = {0};
    const char *what = row->name;
    size_t count = 0;
    for (size_t i = 0; i < row->arity; i++) {
        struct oph_operand operand = oph_read_operand(reader, json_array_get(names, i));
        const struct oph_expr *expr = operand.scalar;
        if (operand.value) {
            refuse_opaque(graph, operand.value->type);
            values[count] = operand.value;
            formula->elements[count] = *oph_formula_over(&operand.value, 1)->elements;
            expr = formula->elements[count++]->expr;
        }
        terms[i] = oph_term_of(spot, expr, !operand.value);
        what = operand.value ? oph_pool_format("%s _", what)
                             : oph_pool_format("%s %d:%d:%llx", what, expr->op, expr->type,
                                               (unsigned long long)expr->integer);
    }
    if (!count)
        oph_graph_fail(graph, "none of its inputs is a tensor");
    OPH_BLOCK(body);
    struct oph_lowering lowering = {.lowered = &(struct oph_lowered){.program = graph->program},
                                    .block = &body};
    *formula->results = compute(&lowering, row, spot, terms).expr;
    formula->body = body.first;
    for (size_t i = 0; i < row->arity; i++)
        if (terms[i].is_weak && terms[i].expr->type == OPH_T_F64 && !oph_is_constant(terms[i].expr))
            narrow_on_host(graph, formula, terms[i].expr);
    const char *failure =
        lowering.failure.message ? strchr(lowering.failure.message, ' ') + 1 : NULL;
    if (failure)
        oph_graph_fail(graph, "%.*s", (int)strcspn(failure, ";\n"), failure);
    struct oph_graph_value shape = broadcast_shape(graph, values, count);
    for (size_t i = 0; i < count; i++)
        values[i] = oph_make_broadcast(graph, values[i], &shape);
    oph_read_results(reader, &oph_make_map(graph, what, formula, 1, values, count, &shape)->values,
                     1);
}

static struct oph_graph_value *read_only_input(struct oph_reader *reader, const char *keys)
{
    oph_read_keys(reader, reader->node, keys);
    return *oph_read_values(reader, oph_read_list(reader, reader->node, "inputs", 1, 1));
}

static void read_cast(struct oph_reader *reader, __attribute__((unused)) const struct standard *row)
{
    struct oph_graph_value *x = read_only_input(reader, KEYS " dtype");
    enum oph_type type = oph_read_dtype(reader, reader->node);
    if (type != x->type)
        refuse_opaque(reader->graph, OPH_MAX(type, x->type));
    x = oph_make_cast(reader->graph, x, type);
    oph_read_results(reader, &x, 1);
}

static uint32_t read_axes(struct oph_reader *reader, int rank)
{
    json_t *list = oph_read_list(reader, reader->node, "axes", 0, (size_t)rank);
    uint32_t axes = list ? 0 : (uint32_t)((UINT64_C(1) << rank) - 1);
    for (size_t i = 0; i < json_array_size(list); i++) {
        int axis = oph_read_axis(reader, json_array_get(list, i), rank);
        if (axes >> axis & 1)
            oph_graph_fail(reader->graph, "the axis %d is there twice", axis);
        axes |= 1U << axis;
    }
    return axes;
}

static struct oph_graph_value *mean_of(struct oph_graph *graph, struct oph_graph_value *x,
                                       uint32_t axes)
{
    enum oph_type type = oph_type_is_float(x->type) ? x->type : OPH_T_F64;
    enum oph_type wide = OPH_MAX(type, OPH_T_F32);
    const struct oph_expr *count = oph_index(1);
    for (int axis = 0; axis < x->rank; axis++)
        if (axes >> axis & 1)
            count = oph_binary(OPH_X_MULTIPLY, count, oph_dim_expr(x->dims[axis]));
    const char *what =
        oph_pool_format("mean %x %d %s", axes, type, oph_dims_key(x->dims, (size_t)x->rank));
    x = oph_make_reduction(graph, OPH_X_ADD, oph_make_cast(graph, x, wide), axes);
    struct oph_formula *formula = oph_formula_over(&x, 1);
    *formula->results =
        oph_cast(type, oph_binary(OPH_X_DIVIDE, formula->elements[0]->expr, oph_cast(wide, count)));
    return oph_make_map(graph, what, formula, 1, &x, 1, x)->values;
}

static void read_reduction(struct oph_reader *reader, const struct standard *row)
{
    struct oph_graph *graph = reader->graph;
    struct oph_graph_value *x = read_only_input(reader, KEYS " axes keepdims");
    refuse_opaque(graph, x->type);
    uint32_t reduced = read_axes(reader, x->rank);
    bool keeps = oph_read_flag(reader, reader->node, "keepdims", false);
    for (int axis = 0; row->op != OPH_X_ADD && axis < x->rank; axis++)
        if (reduced >> axis & 1)
            oph_graph_require(graph,
                              oph_binary(OPH_X_LESS, oph_index(0), oph_dim_expr(x->dims[axis])),
                              "an empty axis has no least or greatest element");
    if (row->op == OPH_X_ADD && !row->is_turned && !oph_type_is_float(x->type))
        x = oph_make_cast(graph, x, x->type <= OPH_T_I64 ? OPH_T_I64 : OPH_T_U64);
    x = row->is_turned ? mean_of(graph, x, reduced)
                       : oph_make_reduction(graph, row->op, x, reduced);
    struct oph_dim *dims[OPH_MAX_RANK];
    int axes[OPH_MAX_RANK], rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        axes[axis] = rank;
        if (keeps || !(reduced >> axis & 1))
            dims[rank++] = x->dims[axis];
    }
    x = oph_make_view(graph, x, axes, rank, dims);
    oph_read_results(reader, &x, 1);
}

static void read_split(struct oph_reader *reader,
                       __attribute__((unused)) const struct standard *row)
{
    struct oph_graph *graph = reader->graph;
    struct oph_graph_value *x = read_only_input(reader, KEYS " axis sizes");
    refuse_opaque(graph, x->type);
    int axis = oph_read_axis(reader, json_object_get(reader->node, "axis"), x->rank);
    size_t count = json_array_size(oph_read_list(reader, reader->node, "outputs", 1, MAX_PIECES));
    json_t *sizes = json_object_get(reader->node, "sizes");
    struct oph_dim *parts[MAX_PIECES];
    if (sizes) {
        oph_read_list(reader, reader->node, "sizes", count, count);
        for (size_t i = 0; i < count; i++)
            parts[i] = oph_dim_of(oph_index(oph_read_extent(reader, json_array_get(sizes, i))));
        oph_dims_join(graph, x->dims[axis], oph_dim_derive(graph, parts, count, 1));
    } else {
        parts[0] = oph_dim_derive(graph, &x->dims[axis], 1, (int64_t)count);
        for (size_t i = 1; i < count; i++)
            parts[i] = parts[0];
    }
    oph_read_results(reader, oph_make_split(graph, x, axis, parts, count), count);
}

static void read_concat(struct oph_reader *reader,
                        __attribute__((unused)) const struct standard *row)
{
    struct oph_graph *graph = reader->graph;
    oph_read_keys(reader, reader->node, KEYS " axis");
    json_t *names = oph_read_list(reader, reader->node, "inputs", 1, MAX_PIECES);
    struct oph_graph_value **pieces = oph_read_values(reader, names), *first = pieces[0];
    size_t count = json_array_size(names);
    int axis = oph_read_axis(reader, json_object_get(reader->node, "axis"), first->rank);
    enum oph_type type = first->type;
    for (size_t i = 0; i < count; i++) {
        refuse_opaque(graph, pieces[i]->type);
        if (pieces[i]->rank != first->rank)
            oph_graph_fail(graph, "the ranks %d and %d differ", first->rank, pieces[i]->rank);
        for (int k = 0; k < first->rank; k++)
            if (k != axis)
                oph_dims_join(graph, first->dims[k], pieces[i]->dims[k]);
        type = oph_type_promote(type, pieces[i]->type);
    }
    for (size_t i = 0; i < count; i++)
        pieces[i] = oph_make_cast(graph, pieces[i], type);
    first = oph_make_concat(graph, pieces, count, axis, NULL);
    oph_read_results(reader, &first, 1);
}

static void read_expect(struct oph_reader *reader,
                        __attribute__((unused)) const struct standard *row)
{
    oph_read_keys(reader, reader->node, "op inputs shape");
    json_t *names = oph_read_list(reader, reader->node, "inputs", 1, OPH_MAX_CALL_TENSORS);
    struct oph_graph_value **values = oph_read_values(reader, names), *first = values[0];
    if (json_object_get(reader->node, "shape"))
        oph_read_shape(reader, json_object_get(reader->node, "shape"), first);
    for (size_t i = 1; i < json_array_size(names); i++)
        for (int back = 1; back <= OPH_MIN(first->rank, values[i]->rank); back++)
            oph_dims_join(reader->graph, first->dims[first->rank - back],
                          values[i]->dims[values[i]->rank - back]);
}

/* clang-format off */
#define MAP(name, op, ...) {name, read_map, OPH_X_##op, .arity = __VA_ARGS__}
static const struct standard standards[] = {
    MAP("add", ADD, 2), MAP("sub", SUBTRACT, 2), MAP("mul", MULTIPLY, 2), MAP("div", DIVIDE, 2),
    MAP("floor_div", FLOOR_DIV, 2), MAP("mod", MODULO, 2), MAP("power", POWER, 2),
    MAP("maximum", MAX, 2), MAP("minimum", MIN, 2), MAP("atan2", ATAN2, 2),
    MAP("less", LESS, 2), MAP("less_equal", AT_MOST, 2), MAP("greater", LESS, 2, true),
    MAP("greater_equal", AT_MOST, 2, true), MAP("equal", EQUAL, 2), MAP("not_equal", UNEQUAL, 2),
    MAP("and", AND, 2), MAP("or", OR, 2), MAP("xor", XOR, 2), MAP("invert", NOT, 1),
    MAP("neg", NEGATE, 1), MAP("abs", ABS, 1), MAP("floor", FLOOR, 1), MAP("ceil", CEIL, 1),
    MAP("sqrt", SQRT, 1), MAP("rsqrt", SQRT, 1, true), MAP("exp", EXP, 1), MAP("expm1", EXPM1, 1),
    MAP("log", LOG, 1), MAP("tanh", TANH, 1), MAP("sigmoid", SIGMOID, 1), MAP("erf", ERF, 1),
    MAP("sin", SIN, 1), MAP("cos", COS, 1), MAP("tan", TAN, 1), MAP("atan", ATAN, 1),
    MAP("where", SELECT, 3),
    {"sum", read_reduction, .op = OPH_X_ADD}, {"mean", read_reduction, OPH_X_ADD, .is_turned = true},
    {"max", read_reduction, .op = OPH_X_MAX}, {"min", read_reduction, .op = OPH_X_MIN},
    {"cast", .read = read_cast}, {"split", .read = read_split}, {"concat", .read = read_concat}, {"expect", .read = read_expect}};
/* clang-format on */

void oph_read_standard(struct oph_reader *reader, const char *op)
{
    const char *names[OPH_COUNT(standards)];
    for (size_t i = 0; i < OPH_COUNT(standards); i++) {
        if (oph_streq(names[i] = standards[i].name, op)) {
            standards[i].read(reader, &standards[i]);
            return;
        }
    }
    const char *near = oph_nearest_word(op, names, OPH_COUNT(names));
    oph_graph_fail(reader->graph, "there is no standard op \"%.100s\"; %s", op,
                   near ? oph_pool_format("did you mean \"%s\"?", near)
                        : "an op of the catalogue goes under \"call\"");
}
