/* Writes expressions whose values are vectors. A bool is a mask of all ones or all zeros. */
#include "emitter.h"
#include "passes/lanes.h"

const char *oph_vector_type(struct oph_emitter *emitter, enum oph_type type)
{
    emitter->is_wide |= oph_type_bytes(type) == 8;
    return type == OPH_T_BOOL ? "mask" : oph_pool_format("%sv", oph_value_type(type));
}

static const char *stride_of(struct oph_emitter *emitter, const struct oph_expr *element)
{
    const struct oph_expr *stride = oph_index(0);
    for (int axis = 0; axis < element->n_operands; axis++) {
        if (!oph_is_integer(stride, 0))
            stride = oph_binary(OPH_X_MULTIPLY, stride, element->array->extents[axis]);
        stride = oph_binary(OPH_X_ADD, stride,
                            oph_index(oph_spread_of(element->operands[axis]) == OPH_CONSECUTIVE));
    }
    return oph_scalar(emitter, stride);
}

const char *oph_vector_access(struct oph_emitter *emitter, const struct oph_expr *element,
                              const char *stored)
{
    const char *array = oph_array_name(emitter, element->array);
    const char *what = stored ?: oph_pool_format("%sv", oph_element_type(element->type));
    enum oph_access_kind kind = oph_access_kind_of(element);
    if (kind == OPH_GATHERED)
        return oph_pool_format("v_%s(%s, %s, %s, %s)", stored ? "scatter" : "gather", array,
                               oph_offset(emitter, element, oph_vector), emitter->on, what);
    const char *first =
        oph_pool_format("%s + %s", array, oph_bracketed(oph_offset(emitter, element, oph_scalar)));
    const char *verb = stored ? "store" : "load";
    return kind == OPH_CONTIGUOUS
               ? oph_pool_format("v_%s(%s, %s, %s)", verb, first, emitter->on, what)
               : oph_pool_format("v_%s_every(%s, %s, %s, %s)", verb, first,
                                 stride_of(emitter, element), emitter->on, what);
}

static const char *load_text(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    const char *text = oph_vector_access(emitter, expr, NULL);
    return expr->type == OPH_T_BOOL  ? oph_pool_format("v_mask(%s != 0)", text)
           : expr->type == OPH_T_F16 ? oph_pool_format("v_unpack_half(%s)", text)
                                     : text;
}

static const char *cast_text(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    enum oph_type from = expr->operands[0]->type;
    const char *value = oph_vector(emitter, expr->operands[0]),
               *type = oph_vector_type(emitter, expr->type);
    if (expr->type == OPH_T_F16 && from == OPH_T_F64)
        return oph_pool_format("v_each(f32v, oph_half_of_f64, %s)", value);
    if (from == OPH_T_BOOL)
        return oph_pool_format("v_convert(%s, -%s)", type, oph_bracketed(value));
    if (oph_type_is_float(from) && !oph_type_is_float(expr->type))
        return oph_pool_format(
            "v_saturate(%s, %s, %s)", type,
            oph_scalar(emitter, oph_constant(expr->type, oph_type_greatest(expr->type))), value);
    return oph_pool_format("v_convert(%s, %s)", type, value);
}

static const char *operator_text(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    const char *sign = oph_operator_name(expr->op);
    const char *first = oph_bracketed(oph_vector(emitter, expr->operands[0]));
    if (expr->n_operands == 1)
        return oph_pool_format("%s%s", sign, first);
    return oph_pool_format(oph_is_comparison(expr->op) ? "v_mask(%s %s %s)" : "%s %s %s", first,
                           sign, oph_bracketed(oph_vector(emitter, expr->operands[1])));
}

static const char *call_text(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    enum oph_operator op = expr->op;
    const char *name = oph_operator_name(op), *type = oph_value_type(expr->type);
    bool is_whole = oph_has_vector_form(expr, emitter->program->precise);
    bool is_by_constant = is_whole && (op == OPH_X_FLOOR_DIV || op == OPH_X_MODULO);
    struct oph_code list = {0};
    for (int i = 0; i < expr->n_operands; i++)
        oph_code_line(&list, "%s",
                      (is_by_constant && i ? oph_scalar : oph_vector)(emitter, expr->operands[i]));
    const char *arguments = oph_code_join(&list, ", ");
    if (!is_whole)
        return oph_pool_format("v_each%s(%sv, %s, %s)", expr->n_operands == 2 ? "_pair" : "", type,
                               oph_function_name(expr), arguments);
    if (op == OPH_X_SELECT || !oph_type_is_float(expr->type))
        return oph_pool_format("v_%s(%s)", op == OPH_X_SELECT ? "select" : name, arguments);
    return oph_pool_format("v_%s%s(%s, %s)", type, expr->n_operands == 2 ? "_pair" : "", name,
                           arguments);
}

const char *oph_vector(struct oph_emitter *emitter, const struct oph_expr *expr)
{
    const char *type = oph_vector_type(emitter, expr->type);
    enum oph_spread spread = oph_spread_of(expr);
    if (spread == OPH_CONSECUTIVE)
        return oph_pool_format("v_count_from(%s)", oph_scalar(emitter, expr));
    if (spread == OPH_UNIFORM)
        return expr->type == OPH_T_BOOL
                   ? oph_pool_format("v_splat(mask, -%s)", oph_scalar_operand(emitter, expr))
                   : oph_pool_format("v_splat(%s, %s)", type, oph_scalar(emitter, expr));
    if (expr->op == OPH_X_VARIABLE)
        return oph_var_name(emitter, expr->var);
    const char *text =
        (expr->op == OPH_X_LOAD                              ? load_text
         : expr->op == OPH_X_CAST                            ? cast_text
         : expr->op == OPH_X_SELECT || expr->op >= OPH_X_MIN ? call_text
                                                             : operator_text)(emitter, expr);
    return oph_needs_rounding(expr) ? oph_pool_format("v_half(%s)", text) : text;
}
