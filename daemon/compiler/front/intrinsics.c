/* Lowers calls, and knows the intrinsics. */
#include "lowering.h"

#include "protocol/scanner.h"

#include <math.h>

typedef struct oph_term meaning(struct oph_lowering *lowering, const struct oph_syntax *call,
                                enum oph_operator op, struct oph_term first);

static struct oph_term weak_real(struct oph_spot spot, double real)
{
    return oph_term_of(spot, oph_real(OPH_T_F64, real), true);
}

static struct oph_term apply(struct oph_lowering *lowering, const struct oph_syntax *call,
                             enum oph_operator op, struct oph_term first)
{
    if (call->count == 1)
        return oph_lower_unary(lowering, call->start, op, first);
    for (size_t i = 1; i < call->count; i++) {
        first = i % 8 ? first : oph_term_share(lowering, first);
        first = oph_lower_binary(lowering, call->start, op, first,
                                 oph_lower_expression(lowering, call->children[i]));
    }
    return first;
}

static struct oph_term invert(struct oph_lowering *lowering, const struct oph_syntax *call,
                              enum oph_operator op, struct oph_term x)
{
    return oph_lower_binary(lowering, call->start, OPH_X_DIVIDE, weak_real(call->start, 1),
                            oph_lower_unary(lowering, call->start, op, x));
}

static struct oph_term sign(struct oph_lowering *lowering, const struct oph_syntax *call,
                            __attribute__((unused)) enum oph_operator op, struct oph_term x)
{
    x = oph_term_share(lowering, oph_need_scalar(lowering, x));
    if (x.expr->type == OPH_T_BOOL && !x.is_weak)
        return oph_lower_fail(lowering, call->start, "a bool has no sign; cast it with int32()");
    const struct oph_expr *value =
        x.expr->type == OPH_T_BOOL ? oph_cast(OPH_T_I64, x.expr) : x.expr;
    const struct oph_expr *zero = oph_constant(value->type, 0);
    const struct oph_expr *rest =
        oph_type_is_float(value->type) ? oph_unary(OPH_X_ABS, value) : zero;
    rest = oph_ternary(OPH_X_SELECT, oph_binary(OPH_X_LESS, value, zero),
                       oph_constant(value->type, -1), rest);
    x.expr = oph_ternary(OPH_X_SELECT, oph_binary(OPH_X_LESS, zero, value),
                         oph_constant(value->type, 1), rest);
    return x;
}

/* isnan is x != x, and the other two compare the size with infinity. */
static struct oph_term classify(struct oph_lowering *lowering, const struct oph_syntax *call,
                                enum oph_operator op, struct oph_term x)
{
    x = oph_term_share(lowering, oph_need_scalar(lowering, x));
    if (!oph_type_is_float(x.expr->type))
        return oph_term_of(call->start, oph_constant(OPH_T_BOOL, op == OPH_X_LESS), x.is_weak);
    if (op == OPH_X_UNEQUAL)
        return oph_lower_binary(lowering, call->start, op, x, x);
    return oph_lower_binary(lowering, call->start, op,
                            oph_lower_unary(lowering, call->start, OPH_X_ABS, x),
                            weak_real(call->start, INFINITY));
}

static struct oph_term cast(struct oph_lowering *lowering, const struct oph_syntax *call,
                            enum oph_operator op, struct oph_term x)
{
    x = oph_need_scalar(lowering, x);
    struct oph_term result =
        oph_term_of(call->start, oph_cast(oph_type_named(call->token->text), x.expr), false);
    result.is_of_rank = op == OPH_X_CAST && x.is_of_rank;
    return result;
}

static struct oph_term length(struct oph_lowering *lowering, const struct oph_syntax *call,
                              __attribute__((unused)) enum oph_operator op, struct oph_term x)
{
    if (x.kind == OPH_TERM_TENSOR && x.count) {
        if (lowering->probe && x.rank_of && !lowering->probe->n_first[x.rank_of - 1]) {
            lowering->probe->n_first[x.rank_of - 1] = 1;
            lowering->probe->has_learnt = true;
        }
        return x.items[0];
    }
    if (x.kind != OPH_TERM_TUPLE)
        return oph_lower_fail(lowering, x.spot, "len takes a shape, or a tensor of rank 1 or more");
    struct oph_term result = oph_term_of(call->start, oph_index(x.count), true);
    const struct oph_probe *probe = lowering->probe;
    result.is_of_rank = probe && x.rank_of && probe->exact_rank[probe->leader[x.rank_of - 1]] < 0;
    return result;
}

#define UNARY(name, op)                                                                            \
    {                                                                                              \
        name, apply, OPH_X_##op, 1, 1                                                              \
    }
#define CAST(name)                                                                                 \
    {                                                                                              \
        name, cast, OPH_X_CAST, 1, 1                                                               \
    }
static const struct intrinsic {
    const char *name;
    meaning *lower;
    enum oph_operator op;
    size_t least, most;
} intrinsics[] = {UNARY("sqrt", SQRT),
                  UNARY("exp", EXP),
                  UNARY("expm1", EXPM1),
                  UNARY("log", LOG),
                  UNARY("tanh", TANH),
                  UNARY("sigmoid", SIGMOID),
                  UNARY("erf", ERF),
                  UNARY("sin", SIN),
                  UNARY("cos", COS),
                  UNARY("tan", TAN),
                  UNARY("atan", ATAN),
                  UNARY("abs", ABS),
                  UNARY("floor", FLOOR),
                  UNARY("ceil", CEIL),
                  UNARY("trunc", TRUNC),
                  UNARY("round", ROUND),
                  CAST("int8"),
                  CAST("int16"),
                  CAST("int32"),
                  CAST("int64"),
                  CAST("uint8"),
                  CAST("uint16"),
                  CAST("uint32"),
                  CAST("uint64"),
                  CAST("float16"),
                  CAST("float32"),
                  CAST("float64"),
                  {"atan2", apply, OPH_X_ATAN2, 2, 2},
                  {"power", apply, OPH_X_POWER, 2, 2},
                  {"ceil_div", apply, OPH_X_CEIL_DIV, 2, 2},
                  {"min", apply, OPH_X_MIN, 2, SIZE_MAX},
                  {"max", apply, OPH_X_MAX, 2, SIZE_MAX},
                  {"rsqrt", invert, OPH_X_SQRT, 1, 1},
                  {"sign", sign, OPH_X_SELECT, 1, 1},
                  {"isnan", classify, OPH_X_UNEQUAL, 1, 1},
                  {"isinf", classify, OPH_X_EQUAL, 1, 1},
                  {"isfinite", classify, OPH_X_LESS, 1, 1},
                  {"len", length, OPH_X_CONSTANT, 1, 1}};

static const struct {
    const char *names, *advice;
} misplaced[] = {
    {"output_tensor allocate", "it stands alone on the right of an assignment to a name"},
    {"range serial parallel vectorize reduce grid", "it stands after \"for NAME in\""},
    {"attr block_realize", "it stands after \"with\""},
    {"int", "cast with int32() or int64()"},
    {"float", "cast with float32() or float64(); infinity is inf, and NaN nan"},
    {"bool", "write x != 0"},
    {"pow exp2", "write a ** b"},
    {"log2 log10", "write log(x) / log(base)"},
    {"sum any all", "write it as a loop"},
    {"print", "to debug, run the kernel as plain Python with @ophost.kernel"}};

static struct oph_term refuse_unknown(struct oph_lowering *lowering, const struct oph_token *name)
{
    for (size_t i = 0; i < OPH_COUNT(misplaced); i++)
        if (oph_token_is_among(name, misplaced[i].names))
            return oph_lower_fail(lowering, name->spot, "\"%s\" cannot be called here; %s",
                                  name->text, misplaced[i].advice);
    struct oph_suggestion suggestion = {.word = name->text};
    for (size_t i = 0; i < OPH_COUNT(intrinsics); i++)
        oph_suggestion_add(&suggestion, intrinsics[i].name);
    return oph_lower_fail(
        lowering, name->spot, "\"%s\" is neither an intrinsic nor a function of this file%s",
        name->text,
        suggestion.nearest ? oph_pool_format("; did you mean \"%s\"?", suggestion.nearest) : "");
}

bool oph_calls_intrinsic(const struct oph_lowering *lowering, const struct oph_syntax *node,
                         const char *names)
{
    return node->kind == OPH_SYNTAX_CALL && oph_token_is_among(node->token, names) &&
           (!node->token->word->function || node->token->word->function->mark) &&
           !oph_name_find(lowering, node->token->word);
}

bool oph_check_arguments(struct oph_lowering *lowering, const struct oph_syntax *call, size_t least,
                         size_t most)
{
    if (call->count >= least && call->count <= most)
        return true;
    const char *range = most == SIZE_MAX ? " or more"
                        : most > least   ? oph_pool_format(" to %zu", most)
                                         : "";
    oph_fail_at(&lowering->failure, call->start, "%s takes %zu%s argument%s, and got %zu",
                call->token->text, least, range, most == 1 ? "" : "s", call->count);
    return false;
}

struct oph_term oph_lower_call(struct oph_lowering *lowering, const struct oph_syntax *call,
                               bool may_write)
{
    const struct oph_token *name = call->token;
    if (oph_name_find(lowering, name->word))
        return oph_lower_fail(lowering, name->spot,
                              "\"%s\" is a variable here, so it cannot be called; rename it",
                              name->text);
    if (name->word->function && !name->word->function->mark)
        return oph_lower_helper(lowering, call, may_write);
    for (const struct intrinsic *row = intrinsics; row < intrinsics + OPH_COUNT(intrinsics);
         row++) {
        if (!oph_token_is(name, row->name))
            continue;
        if (!oph_check_arguments(lowering, call, row->least, row->most))
            return oph_term_of(call->start, NULL, true);
        return row->lower(lowering, call, row->op,
                          oph_lower_expression(lowering, call->children[0]));
    }
    if (name->word->function)
        return oph_lower_fail(lowering, name->spot,
                              "\"%s\" is a kernel; move what they share to a helper", name->text);
    return refuse_unknown(lowering, name);
}
