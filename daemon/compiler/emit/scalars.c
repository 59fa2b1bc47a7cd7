/* Writes expressions, alike in C, OpenCL C and CUDA. */
#include "emitter.h"

#include <math.h>

static const char *real_text(enum oph_type type, double real)
{
    if (!isfinite(real))
        return oph_pool_format("%s(%s)OPH_%s", signbit(real) ? "-" : "", oph_value_type(type),
                               isnan(real) ? "NAN" : "INFINITY");
    const char *text = "";
    for (int digits = 6;
         !*text || (type == OPH_T_F64 ? strtod(text, NULL) : strtof(text, NULL)) != real;)
        text = oph_pool_format("%.*g", digits++, real);
    return oph_pool_format("%s%s%s", text, strpbrk(text, ".e") ? "" : ".0",
                           type == OPH_T_F64 ? "" : "F");
}

static const char *constant_text(const struct oph_expr *expr)
{
    if (oph_type_is_float(expr->type))
        return real_text(expr->type, expr->real);
    if (expr->type == OPH_T_U64 || expr->type == OPH_T_U32)
        return oph_pool_format("%lluU%s", (unsigned long long)expr->integer,
                               expr->type == OPH_T_U64 ? "L" : "");
    if (expr->type == OPH_T_BOOL)
        return expr->integer ? "true" : "false";
    /* The least integer is no literal, since its size does not fit. */
    if (expr->integer == oph_type_least(expr->type) && expr->type >= OPH_T_I32 && expr->integer)
        return oph_pool_format("%lld - 1", (long long)expr->integer + 1);
    return oph_pool_format("%lld", (long long)expr->integer);
}

const char *oph_bracketed(const char *text)
{
    int depth = 0;
    for (const char *c = text; *c; c++) {
        depth += (*c == '(' || *c == '[') - (*c == ')' || *c == ']');
        if (!depth && (*c == ' ' || (*c == '-' && c == text)))
            return oph_pool_format("(%s)", text);
    }
    return text;
}

const char *oph_scalar_operand(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    return oph_bracketed(oph_scalar(emitter, expr));
}

const char *oph_offset(struct oph_emitter *emitter, const struct oph_expr *element,
                       oph_expr_writer *write)
{
    const char *offset = "0";
    for (int axis = 0; axis < element->n_operands; axis++) {
        const char *index = write(emitter, element->operands[axis]);
        bool is_int = axis == 1 && oph_is_constant(element->operands[0]) && write == oph_scalar;
        offset =
            !axis ? index
                  : oph_pool_format("%s%s * %s + %s", is_int ? "(i64)" : "", oph_bracketed(offset),
                                    oph_scalar_operand(emitter, element->array->extents[axis]),
                                    oph_bracketed(index));
    }
    return offset;
}

const char *oph_array_bytes(struct oph_emitter *emitter, const struct oph_array *array)
{
    const char *text = oph_pool_format("%d", oph_type_bytes(array->type));
    for (int axis = 0; axis < array->rank; axis++)
        text =
            oph_pool_format("oph_product(%s, %s)", text, oph_scalar(emitter, array->extents[axis]));
    return text;
}

static const char *load_text(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    const char *element = oph_pool_format("%s[%s]", oph_array_name(emitter, expr->array),
                                          oph_offset(emitter, expr, oph_scalar));
    return expr->type == OPH_T_BOOL  ? oph_pool_format("%s != 0", element)
           : expr->type == OPH_T_F16 ? oph_pool_format("oph_unpack_half(%s)", element)
                                     : element;
}

static const char *cast_text(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    const struct oph_expr *from = expr->operands[0];
    const char *type = oph_value_type(expr->type);
    if (oph_type_is_float(from->type) && !oph_type_is_float(expr->type))
        return oph_pool_format("oph_%s_of_%s(%s)", type, oph_value_type(from->type),
                               oph_scalar(emitter, from));
    if (expr->type == OPH_T_F16 && from->type == OPH_T_F64)
        return oph_pool_format("oph_half_of_f64(%s)", oph_scalar(emitter, from));
    return oph_pool_format("(%s)%s", type, oph_scalar_operand(emitter, from));
}

/* The host's compiler is told that signed integers wrap. A device's cannot be. */
static const char *operator_text(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    enum oph_type type = expr->type;
    bool is_narrow = oph_type_is_integer(type) && oph_type_bytes(type) < 4;
    bool may_overflow = emitter->place == OPH_IN_DEVICE && expr->op <= OPH_X_MULTIPLY &&
                        expr->op != OPH_X_NOT && expr->may_wrap &&
                        (is_narrow ? expr->op == OPH_X_MULTIPLY : oph_type_is_signed(type));
    const char *cast = !may_overflow ? "" : type == OPH_T_I64 ? "(u64)" : "(u32)";
    const char *sign =
        expr->op == OPH_X_NOT && type == OPH_T_BOOL ? "!" : oph_operator_name(expr->op);
    const char *first = oph_scalar_operand(emitter, expr->operands[0]);
    const char *text = expr->n_operands == 1
                           ? oph_pool_format("%s%s%s", sign, cast, first)
                           : oph_pool_format("%s%s %s %s%s", cast, first, sign, cast,
                                             oph_scalar_operand(emitter, expr->operands[1]));
    return is_narrow || may_overflow ? oph_pool_format("(%s)(%s)", oph_value_type(type), text)
                                     : text;
}

const char *oph_function_name(const struct oph_expr *call)
{
    return oph_pool_format("oph_%s_%s", oph_operator_name(call->op), oph_value_type(call->type));
}

static const char *call_text(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    struct oph_code arguments = {0};
    for (int i = 0; i < expr->n_operands; i++)
        oph_code_line(&arguments, "%s", oph_scalar(emitter, expr->operands[i]));
    return oph_pool_format("%s(%s)", oph_function_name(expr), oph_code_join(&arguments, ", "));
}

/* A small constant is an int, and so would be a choice between two. */
static const char *select_text(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    const char *parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = oph_scalar_operand(emitter, expr->operands[i]);
    return oph_pool_format("%s(%s ? %s : %s)", expr->type == OPH_T_I64 ? "(i64)" : "", parts[0],
                           parts[1], parts[2]);
}

bool oph_needs_rounding(const struct oph_expr *expr)
{
    enum oph_operator op = expr->op;
    return expr->type == OPH_T_F16 &&
           ((op == OPH_X_CAST && expr->operands[0]->type != OPH_T_F64) ||
            (op >= OPH_X_ADD && op <= OPH_X_DIVIDE) ||
            (op >= OPH_X_FLOOR_DIV && op <= OPH_X_MODULO) || op >= OPH_X_SQRT);
}

const char *oph_scalar(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    if (oph_is_constant(expr))
        return constant_text(expr);
    if (expr->op == OPH_X_VARIABLE)
        return oph_var_name(emitter, expr->var);
    const char *text =
        (expr->op == OPH_X_LOAD                             ? load_text
         : expr->op == OPH_X_CAST                           ? cast_text
         : expr->op == OPH_X_SELECT                         ? select_text
         : expr->op == OPH_X_TRIPS || expr->op >= OPH_X_MIN ? call_text
                                                            : operator_text)(emitter, expr);
    return oph_needs_rounding(expr) ? oph_pool_format("oph_half(%s)", text) : text;
}
