/* Parses a manifest's `args`, `returns` and `status`, and evaluates a type list's scalars. */
#include "protocol/type_list.h"

#include "protocol/expression.h"
#include "protocol/tensor_type.h"
#include "protocol/value.h"

#include <inttypes.h>
#include <math.h>

static const struct {
    const char *name;
    oph_dtype dtype;
    int64_t least, most; /* of the integers that an expression can give */
} c_types[] = {
    [OPH_C_BOOL] = {"bool", {OPH_CODE_BOOL, 8, 1}, 0, 1},
    [OPH_C_INT8] = {"int8", {OPH_CODE_INT, 8, 1}, INT8_MIN, INT8_MAX},
    [OPH_C_INT16] = {"int16", {OPH_CODE_INT, 16, 1}, INT16_MIN, INT16_MAX},
    [OPH_C_INT32] = {"int32", {OPH_CODE_INT, 32, 1}, INT32_MIN, INT32_MAX},
    [OPH_C_INT64] = {"int64", {OPH_CODE_INT, 64, 1}, INT64_MIN, INT64_MAX},
    [OPH_C_UINT8] = {"uint8", {OPH_CODE_UINT, 8, 1}, 0, UINT8_MAX},
    [OPH_C_UINT16] = {"uint16", {OPH_CODE_UINT, 16, 1}, 0, UINT16_MAX},
    [OPH_C_UINT32] = {"uint32", {OPH_CODE_UINT, 32, 1}, 0, UINT32_MAX},
    [OPH_C_UINT64] = {"uint64", {OPH_CODE_UINT, 64, 1}, 0, INT64_MAX},
    [OPH_C_FLOAT] = {"float", {OPH_CODE_FLOAT, 32, 1}, 0, 0},
    [OPH_C_DOUBLE] = {"double", {OPH_CODE_FLOAT, 64, 1}, 0, 0},
};

static const struct {
    const char *word;
    enum oph_arg_kind kind;
} arg_words[] = {{"ptr", OPH_ARG_PTR},         {"tensor", OPH_ARG_TENSOR},
                 {"shape", OPH_ARG_SHAPE},     {"str", OPH_ARG_ATTR},
                 {"null", OPH_ARG_NULL},       {"context", OPH_ARG_CONTEXT},
                 {"strides", OPH_ARG_STRIDES}, {"state", OPH_ARG_STATE},
                 {"stream", OPH_ARG_STREAM},   {"scratch", OPH_ARG_SCRATCH}};

_Static_assert(sizeof(int) == 4 && sizeof(size_t) == 8, "int is int32, and size_t is uint64");

static bool is_float(enum oph_c_type type)
{
    return type == OPH_C_FLOAT || type == OPH_C_DOUBLE;
}

static oph_status store_float(const struct oph_arg *arg, const struct oph_match *match,
                              void *out_value, oph_error *err)
{
    double value;
    OPH_TRY(oph_expression_float(arg->expression, match, &value, err));
    float narrow = (float)value;
    if (arg->c_type == OPH_C_DOUBLE)
        memcpy(out_value, &value, sizeof value);
    else if ((isinf(narrow) && !isinf(value)) || (narrow == 0 && value != 0))
        return oph_refuse(err, "%s is %g, which does not fit float", arg->expression->text, value);
    else
        memcpy(out_value, &narrow, sizeof narrow);
    return OPH_OK;
}

static oph_status store_int(const struct oph_arg *arg, const struct oph_match *match,
                            void *out_value, oph_error *err)
{
    int64_t value;
    OPH_TRY(oph_expression_int(arg->expression, match, &value, NULL, err));
    if (value < c_types[arg->c_type].least || value > c_types[arg->c_type].most)
        return oph_refuse(err, "%s is %" PRId64 ", which does not fit %s", arg->expression->text,
                          value, c_types[arg->c_type].name);
    unsigned bits = c_types[arg->c_type].dtype.bits;
    if (bits == 32)
        memcpy(out_value, &(uint32_t){(uint32_t)value}, 4);
    else if (bits == 64)
        memcpy(out_value, &value, 8);
    else if (bits == 16)
        memcpy(out_value, &(uint16_t){(uint16_t)value}, 2);
    else
        memcpy(out_value, &(uint8_t){(uint8_t)value}, 1);
    return OPH_OK;
}

static oph_status store_scalar(const struct oph_arg *arg, const struct oph_match *match,
                               void *out_value, oph_error *err)
{
    return is_float(arg->c_type) ? store_float(arg, match, out_value, err)
                                 : store_int(arg, match, out_value, err);
}

oph_status oph_type_list_evaluate(const struct oph_type_list *list, size_t position,
                                  const struct oph_match *match, void *out_value, oph_error *err)
{
    oph_status status = store_scalar(&list->args[position], match, out_value, err);
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "argument %zu of the function: ", position + 1);
    return OPH_OK;
}

/* Takes "int32", "int32_t" and "int" alike, and "float32" for "float". */
static oph_status find_c_type(const char *name, const char *what, const char *advice,
                              struct oph_suggestion *suggestion, enum oph_c_type *out_type,
                              oph_error *err)
{
    const char *plain = oph_streq(name, "int")      ? "int32"
                        : oph_streq(name, "size_t") ? "uint64"
                                                    : name;
    oph_suggestion_add(suggestion, "int");
    oph_suggestion_add(suggestion, "size_t");
    for (size_t i = 0; i < OPH_COUNT(c_types); i++) {
        const struct oph_dtype_info *info = oph_dtype_find(c_types[i].dtype);
        *out_type = (enum oph_c_type)i;
        if (oph_streq(plain, info->name) || oph_streq(plain, info->c_type))
            return OPH_OK;
        oph_suggestion_add(suggestion, c_types[i].name);
    }
    return oph_unknown_word(err, suggestion, what, advice);
}

/* scalar = C_TYPE expression, where `word` is the type */
static oph_status parse_scalar(const struct oph_schema *schema, struct oph_scanner *scanner,
                               const char *word, struct oph_arg *arg)
{
    struct oph_suggestion suggestion = {.word = word};
    for (size_t i = 0; i < OPH_COUNT(arg_words) && !arg->by_reference; i++)
        oph_suggestion_add(&suggestion, arg_words[i].word);
    OPH_TRY(find_c_type(word, arg->by_reference ? "C scalar type" : "kind of argument",
                        arg->by_reference ? "ref goes before a type such as int or double"
                                          : "use ptr, tensor, shape, strides, str, null, context, "
                                            "state, stream, scratch, ref or a "
                                            "C scalar type such as int or double",
                        &suggestion, &arg->c_type, scanner->err));
    arg->kind = OPH_ARG_SCALAR;
    OPH_TRY(oph_expression_parse(
        schema, scanner, is_float(arg->c_type) ? OPH_FOR_FLOAT_ARGUMENT : OPH_FOR_INT_ARGUMENT,
        &arg->expression));
    /* A constant that does not fit is the manifest's fault, so it shows now and not in a call. */
    int64_t unused;
    return arg->expression->constant ? store_scalar(arg, NULL, &unused, scanner->err) : OPH_OK;
}

static bool take_list_attr(const struct oph_schema *schema, struct oph_scanner *scanner,
                           struct oph_arg *arg)
{
    for (arg->index = 0; arg->index < schema->n_attrs; arg->index++)
        if (oph_attr_is_list(schema->attrs[arg->index].type) &&
            oph_scan_take(scanner, schema->attrs[arg->index].name))
            return true;
    return false;
}

static oph_status parse_tensor(const struct oph_schema *schema, struct oph_scanner *scanner,
                               struct oph_arg *arg)
{
    OPH_TRY(oph_schema_scan_tensor(schema, scanner, &arg->index));
    if (schema->tensors[arg->index].inplace)
        arg->index = schema->types[arg->index].model;
    if (!schema->tensors[arg->index].list)
        return OPH_OK;
    if (arg->kind != OPH_ARG_TENSOR && arg->kind != OPH_ARG_PTR)
        return oph_refuse(scanner->err, "\"%s\" is a list, which only ptr and tensor take",
                          schema->tensors[arg->index].name);
    arg->kind = arg->kind == OPH_ARG_PTR ? OPH_ARG_LIST_PTRS : OPH_ARG_LIST;
    return OPH_OK;
}

/* What follows the word that gave the argument its kind. */
static oph_status parse_operand(const struct oph_schema *schema, struct oph_scanner *scanner,
                                struct oph_arg *arg)
{
    if (arg->kind == OPH_ARG_SCRATCH && !schema->scratch)
        return oph_refuse(scanner->err, "the op has no \"scratch\" key to give its size");
    if (arg->kind == OPH_ARG_STATE && !(schema->traits & OPH_HAS_CREATE))
        return oph_refuse(scanner->err, "the op has no \"create\" hook to make its state");
    if (arg->kind == OPH_ARG_ATTR)
        return oph_schema_scan_attr(schema, scanner, OPH_ATTR_STR, &arg->index);
    if (arg->kind == OPH_ARG_PTR && take_list_attr(schema, scanner, arg)) {
        arg->kind = OPH_ARG_ATTR_DATA;
        return OPH_OK;
    }
    bool takes_tensor = arg->kind >= OPH_ARG_TENSOR && arg->kind <= OPH_ARG_STRIDES;
    return takes_tensor ? parse_tensor(schema, scanner, arg) : OPH_OK;
}

/* argument = ("ptr" | "tensor" | "shape" | "strides") TENSOR | ("ptr" | "str") ATTRIBUTE
 *          | "null" | "context" | "state" | "stream" | "scratch" | ["ref"] scalar */
static oph_status parse_argument(const struct oph_schema *schema, struct oph_scanner *scanner,
                                 struct oph_arg *arg)
{
    for (size_t i = 0; i < OPH_COUNT(arg_words); i++) {
        arg->kind = arg_words[i].kind;
        if (oph_scan_take(scanner, arg_words[i].word))
            return parse_operand(schema, scanner, arg);
    }
    char word[OPH_MAX_NAME];
    arg->by_reference = oph_scan_take(scanner, "ref");
    OPH_TRY(oph_scan_name(scanner, "a type, as in \"ptr x\" or \"int N\",", word));
    return parse_scalar(schema, scanner, word, arg);
}

/* args = [argument {"," argument} [","]] */
oph_status oph_type_list_parse_args(struct oph_type_list *list, const struct oph_schema *schema,
                                    const char *text, oph_error *err)
{
    if (strlen(text) > OPH_MAX_ARGS_BYTES)
        return oph_over_limit(err, "a type list can have at most %zu bytes", OPH_MAX_ARGS_BYTES);
    size_t room = 1;
    for (const char *at = text; *at; at++)
        room += *at == ',';
    free(list->args);
    list->args = calloc(OPH_MIN(room, OPH_MAX_ARGS), sizeof *list->args);
    if (!list->args)
        return oph_error_no_memory(err);

    for (struct oph_scanner scanner = {text, err}; oph_scan_peek(&scanner);) {
        if (list->n_args == OPH_MAX_ARGS)
            return oph_over_limit(err, "a function can have at most %d arguments", OPH_MAX_ARGS);
        struct oph_arg *arg = &list->args[list->n_args++];
        oph_status status = parse_argument(schema, &scanner, arg);
        if (status == OPH_OK && oph_scan_peek(&scanner))
            status = oph_scan_expect(&scanner, ",");
        if (status != OPH_OK)
            return oph_error_prefix(err, status, "argument %zu: ", list->n_args);
        list->needs_match |= arg->kind == OPH_ARG_SCALAR;
    }
    return OPH_OK;
}

static bool is_scalar_output(const struct oph_schema *schema, size_t index)
{
    const struct oph_schema_tensor *tensor = &schema->tensors[index];
    return index >= schema->n_inputs && !schema->types[index].n_items && !tensor->list &&
           !tensor->optional && !tensor->inplace;
}

static oph_status check_return_output(const struct oph_type_list *list,
                                      const struct oph_schema *schema, oph_error *err)
{
    size_t index = list->return_index;
    oph_dtype dtype = c_types[list->return_type].dtype;
    if (index < schema->n_inputs)
        return oph_refuse(err, "\"%s\" is an input, but a returned value goes to an output",
                          schema->tensors[index].name);
    bool fits = is_scalar_output(schema, index);
    for (uint32_t i = 0; i < schema->n_variants; i++)
        fits &= oph_dtype_equal(oph_schema_dtype(schema, i, index), dtype);
    if (!fits)
        return oph_refuse(err, "output \"%s\" is %s, expected %s[] for a returned %s",
                          schema->tensors[index].name, schema->tensors[index].type,
                          oph_dtype_name(dtype), c_types[list->return_type].name);
    return OPH_OK;
}

/* returns = "void" | "status" | C_TYPE OUTPUT */
oph_status oph_type_list_parse_returns(struct oph_type_list *list, const struct oph_schema *schema,
                                       const char *text, oph_error *err)
{
    struct oph_scanner scanner = {text, err};
    char word[OPH_MAX_NAME];
    OPH_TRY(oph_scan_name(&scanner, "void, status, or a C type and an output", word));
    if (oph_streq(word, "void") || oph_streq(word, "status")) {
        list->returns = oph_streq(word, "void") ? OPH_RETURN_VOID : OPH_RETURN_STATUS;
        return oph_scan_end(&scanner);
    }
    struct oph_suggestion suggestion = {.word = word};
    oph_suggestion_add(&suggestion, "void");
    oph_suggestion_add(&suggestion, "status");
    OPH_TRY(find_c_type(word, "return type", "use void, status, or a C type and an output",
                        &suggestion, &list->return_type, err));
    if (!oph_scan_peek(&scanner))
        return oph_refuse(err,
                          "name the scalar output that gets the returned %s, or write status for "
                          "an int that is 0 on success",
                          word);
    list->returns = OPH_RETURN_SCALAR;
    OPH_TRY(oph_schema_scan_tensor(schema, &scanner, &list->return_index));
    OPH_TRY(oph_scan_end(&scanner));
    return check_return_output(list, schema, err);
}

/* status = OUTPUT */
oph_status oph_type_list_parse_status(struct oph_type_list *list, const struct oph_schema *schema,
                                      const char *text, oph_error *err)
{
    struct oph_scanner scanner = {text, err};
    size_t index;
    OPH_TRY(oph_schema_scan_tensor(schema, &scanner, &index));
    bool fits = is_scalar_output(schema, index);
    for (uint32_t i = 0; i < schema->n_variants; i++) {
        oph_dtype dtype = oph_schema_dtype(schema, i, index);
        fits &= dtype.code <= OPH_CODE_UINT && dtype.bits >= 8;
    }
    if (!fits)
        return oph_refuse(
            err, "\"status\" names \"%s\", expected a scalar output of integers, such as int32[]",
            schema->tensors[index].name);
    list->status_index = (int)index;
    return oph_scan_end(&scanner);
}
