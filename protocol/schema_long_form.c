/* Checks the keys of a tensor's long form against each other, and against its type. */
#include "protocol/expression.h"
#include "protocol/tensor_type.h"

#include <math.h>

static oph_status check_keys(const struct oph_schema_tensor *t, bool is_input, oph_error *err)
{
    const struct {
        bool is_broken;
        const char *rule;
    } rules[] = {
        {is_input && (t->init || t->inplace || t->count || t->capacity),
         "\"init\", \"inplace\", \"count\" and \"capacity\" are for outputs"},
        {!is_input && (t->values || t->mutable || t->clobber),
         "\"values\", \"mutable\" and \"clobber\" are for inputs"},
        {t->mutable && t->clobber,
         "the caller sees what is written to a \"mutable\" input, so it cannot be \"clobber\" too"},
        {t->strided && t->fortran, "a \"strided\" tensor has no one \"order\""},
        {t->count && !t->list, "\"count\" needs \"list: true\""},
        {t->inplace && (t->init || t->count || t->capacity),
         "an \"inplace\" output is its input, so it has no \"init\", \"count\" or \"capacity\""},
    };
    for (size_t i = 0; i < OPH_COUNT(rules); i++)
        if (rules[i].is_broken)
            return oph_refuse(err, "%s", rules[i].rule);
    return OPH_OK;
}

static bool encode_int(const char *text, double real, oph_dtype dtype, char *out_element)
{
    int64_t value;
    struct oph_scanner scanner = {text, NULL};
    /* A double would round the large ones. */
    if (oph_scan_int(&scanner, &value) != OPH_OK) {
        if (real != floor(real) || fabs(real) > 0x1p53)
            return false;
        value = (int64_t)real;
    }
    int bits = dtype.code == OPH_CODE_BOOL ? 1 : dtype.bits - (dtype.code == OPH_CODE_INT);
    if ((value < 0 && dtype.code != OPH_CODE_INT) ||
        (bits < 63 && (value < 0 ? ~value : value) >> bits))
        return false;
    value = oph_dtype_is_packed(dtype) ? (value & 0xf) * 0x11 : value;
    memcpy(out_element, &value, oph_dtype_size(dtype));
    return true;
}

static bool encode_float(double value, oph_dtype dtype, char *out_element)
{
    int bits = dtype.code == OPH_CODE_COMPLEX ? dtype.bits / 2 : dtype.bits;
    float narrow = (float)value;
    if (dtype.code == OPH_CODE_BFLOAT) {
        oph_bfloat16 half = oph_bfloat16_from_float(narrow);
        narrow = oph_bfloat16_to_float(half);
        memcpy(out_element, &half, sizeof half);
    } else if (bits == 16) {
        __auto_type half = oph_float16_from_float(narrow);
        narrow = oph_float16_to_float(half);
        memcpy(out_element, &half, sizeof half);
    } else {
        memcpy(out_element, bits == 32 ? (void *)&narrow : &value, (size_t)bits / 8);
    }
    return bits == 64 || isinf(value) || !isinf(narrow);
}

oph_status oph_schema_init_element(const struct oph_schema *schema, size_t index, oph_dtype dtype,
                                   char out_element[16], oph_error *err)
{
    const char *text = schema->tensors[index].init;
    memset(out_element, 0, 16);
    bool has_zero = !oph_dtype_is_bytes(dtype) && dtype.code != OPH_CODE_FLOAT8_E8M0FNU;
    if (oph_streq(text, "0") && has_zero)
        return OPH_OK;
    double value;
    struct oph_scanner scanner = {text, err};
    OPH_TRY(oph_scan_float(&scanner, &value));
    OPH_TRY(oph_scan_end(&scanner));
    bool fits = dtype.code <= OPH_CODE_UINT || dtype.code == OPH_CODE_BOOL
                    ? encode_int(text, value, dtype, out_element)
                : dtype.code < OPH_CODE_BOOL ? encode_float(value, dtype, out_element)
                                             : has_zero && value == 0;
    return fits ? OPH_OK
                : oph_refuse(err, "output \"%s\" cannot be filled with %s as %s",
                             schema->tensors[index].name, text, oph_dtype_name(dtype));
}

oph_status oph_schema_admit_dtype(struct oph_schema *schema, size_t index, oph_dtype dtype,
                                  oph_error *err)
{
    const struct oph_schema_tensor *tensor = &schema->tensors[index];
    schema->is_general |= !oph_dtype_is_plain(dtype);
    if (tensor->fortran && !oph_dtype_is_plain(dtype))
        return oph_refuse(err, "a tensor of %s cannot have \"order: F\"", oph_dtype_name(dtype));
    if (tensor->mutable && oph_dtype_is_bytes(dtype))
        return oph_refuse(err, "a tensor of bytes cannot be \"mutable\"");
    char element[16];
    return tensor->init ? oph_schema_init_element(schema, index, dtype, element, err) : OPH_OK;
}

static oph_status admit_dtypes(struct oph_schema *schema, size_t index, oph_error *err)
{
    const struct oph_tensor_type *type = &schema->types[index];
    schema->has_any_dtype |= type->is_any;
    if (type->variable < 0) /* the widest shows whether `init` is a number at all */
        return oph_schema_admit_dtype(schema, index, type->is_any ? OPH_FLOAT64 : type->dtype, err);
    const struct oph_type_variable *variable = &schema->variables[type->variable];
    for (uint32_t i = 0; i < variable->n_choices; i++)
        OPH_TRY(oph_schema_admit_dtype(schema, index, variable->choices[i], err));
    return OPH_OK;
}

static oph_status parse_size(struct oph_schema *schema, const char *key, const char *text,
                             struct oph_expression **out_expression, oph_error *err)
{
    oph_status status =
        oph_schema_parse_expression(schema, text, OPH_FOR_EXTENT, out_expression, err);
    if (status == OPH_OK && (*out_expression)->uses_outputs)
        status = oph_refuse(err, "it can use only inputs and attributes");
    return status == OPH_OK ? OPH_OK : oph_error_prefix(err, status, "\"%s\": ", key);
}

static oph_status apply_output_keys(struct oph_schema *schema, size_t index, oph_error *err)
{
    struct oph_schema_tensor *tensor = &schema->tensors[index];
    struct oph_tensor_type *type = &schema->types[index];
    if (tensor->inplace) {
        if (type->is_bounded)
            return oph_refuse(err, "an \"inplace\" output has its input's shape");
        tensor->list = schema->tensors[type->model].list;
        tensor->optional |= schema->tensors[type->model].optional;
    }
    bool has_list_input = false;
    for (size_t i = 0; i < schema->n_inputs; i++)
        has_list_input |= schema->tensors[i].list;
    if (tensor->list && !tensor->count && !has_list_input)
        return oph_refuse(err, "no input is a list, so this list needs a \"count\"");
    if (tensor->capacity && type->variable < 0 && !type->is_any && !oph_dtype_is_bytes(type->dtype))
        return oph_refuse(err, "\"capacity\" is for an output of bytes");
    if (tensor->count)
        OPH_TRY(parse_size(schema, "count", tensor->count, &type->count, err));
    if (tensor->capacity)
        OPH_TRY(parse_size(schema, "capacity", tensor->capacity, &type->capacity, err));
    if (oph_schema_inherits_format(schema, index))
        type->format = schema->types[type->model].format;
    schema->is_general |= tensor->optional || type->is_bounded;
    return OPH_OK;
}

oph_status oph_schema_apply_long_form(struct oph_schema *schema, bool is_input, oph_error *err)
{
    size_t index = oph_schema_tensor_count(schema);
    const struct oph_schema_tensor *tensor = &schema->tensors[index];
    OPH_TRY(check_keys(tensor, is_input, err));
    if (tensor->format)
        OPH_TRY(oph_schema_need_format(schema, tensor->format, &schema->types[index].format, err));
    schema->is_general |=
        tensor->list || tensor->strided || tensor->fortran || tensor->mutable || tensor->clobber;
    if (!is_input)
        OPH_TRY(apply_output_keys(schema, index, err));
    return admit_dtypes(schema, index, err);
}
