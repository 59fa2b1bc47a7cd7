/* Works out a kernel's schema, by lowering it for guessed inputs until the guess suits it. */
#include "lower.h"

#include "protocol/tensor_type.h"

struct description {
    struct oph_kernel *kernel;
    struct oph_probe probe;
    struct oph_lowered lowered;
    struct oph_failure failure;
    /* For each input, whether an output's shape has its whole shape, or this extent. */
    bool lends_shape[OPH_MAX_TENSORS];
    const char *dimensions[OPH_MAX_TENSORS][OPH_MAX_RANK];
};

static int exact_rank(const struct oph_probe *probe, size_t input)
{
    return probe->exact_rank[probe->leader[input]];
}

/* With `is_spread`, an extent that is counted from the start is never one from the end. */
static void guess_inputs(const struct description *description, bool is_spread)
{
    const struct oph_kernel *kernel = description->kernel;
    const struct oph_probe *probe = &description->probe;
    for (size_t i = 0; i < kernel->n_inputs; i++) {
        int first = 0, last = 0;
        for (size_t k = 0; k < kernel->n_inputs; k++) {
            if (probe->leader[k] == probe->leader[i]) {
                first = OPH_MAX(first, probe->n_first[k]);
                last = OPH_MAX(last, probe->n_last[k]);
            }
        }
        int rank = is_spread ? first + last + 1 : OPH_MAX(OPH_MAX(first, last), 1);
        enum oph_type type = kernel->function->n_rows ? kernel->function->rows[0][i] : OPH_T_COUNT;
        if (type == OPH_T_COUNT)
            type = probe->without_sign >> i & 1 ? OPH_T_U32
                   : probe->integers >> i & 1   ? OPH_T_I64
                                                : OPH_T_F32;
        kernel->sample[i] = (struct oph_kernel_input){
            oph_type_dtype(type),
            exact_rank(probe, i) >= 0 ? exact_rank(probe, i) : OPH_MIN(rank, OPH_MAX_RANK)};
    }
}

static const char *settle_inputs(struct description *description)
{
    struct oph_probe *probe = &description->probe;
    for (int i = 0; i < OPH_MAX_TENSORS; i++) {
        probe->leader[i] = i;
        probe->exact_rank[i] = -1;
    }
    for (const char *with_signs = NULL;;) {
        uint64_t integers = probe->integers;
        probe->has_learnt = false;
        probe->suspects = 0;
        guess_inputs(description, true);
        const char *failure = oph_lower(description->kernel->function, description->kernel->sample,
                                        false, probe, &description->lowered);
        if (probe->has_learnt) { /* the failure may be the ranks' */
            probe->integers = integers;
        } else if (probe->integers == integers) {
            if (!failure || !(probe->suspects & ~probe->without_sign))
                return failure ? with_signs ?: failure : NULL;
            with_signs = with_signs ?: failure;
            probe->without_sign |= probe->suspects;
        }
    }
}

static bool is_attr(const struct oph_kernel *kernel, const char *name)
{
    for (size_t i = 0; i < kernel->n_attrs; i++)
        if (oph_same_in_capitals(kernel->attrs[i].name, name))
            return true;
    return false;
}

/* A schema takes no keyword of C, and no names that differ only in case. */
static const char *free_name(const struct oph_kernel *kernel, size_t n_tensors, const char *name)
{
    bool is_taken = is_attr(kernel, name) ||
                    (strlen(name) < OPH_MAX_NAME &&
                     oph_schema_check_new_name(&(struct oph_schema){0}, name, NULL) != OPH_OK);
    for (size_t i = 0; i < n_tensors; i++)
        is_taken |= oph_same_in_capitals(kernel->tensors[i].name, name);
    return is_taken ? free_name(kernel, n_tensors, oph_pool_format("%s_", name)) : name;
}

static const char *name_dimension(struct description *description, size_t input, int axis)
{
    const struct oph_kernel *kernel = description->kernel;
    const struct oph_probe *probe = &description->probe;
    int from_end = kernel->sample[input].rank - axis;
    bool is_last = exact_rank(probe, input) < 0 && axis >= probe->n_first[input];
    const char **name = &description->dimensions[input][axis];
    return *name = *name
                       ?: free_name(kernel, 0,
                                    oph_pool_format("%s_%s%d", kernel->tensors[input].name,
                                                    is_last ? "m" : "", is_last ? from_end : axis));
}

static const char *extent_text(struct description *description, const struct oph_expr *expr);

static const char *variable_text(struct description *description, const struct oph_var *var)
{
    struct oph_array *const *inputs = description->lowered.program->arrays;
    for (size_t i = 0; var->is_extent && i < description->kernel->n_inputs; i++)
        for (int axis = 0; axis < inputs[i]->rank; axis++)
            if (inputs[i]->extents[axis] == var->expr)
                return name_dimension(description, i, axis);
    return var->definition ? extent_text(description, var->definition) : var->name;
}

static const char *operand_text(struct description *description, const struct oph_expr *expr)
{
    const char *text = extent_text(description, expr);
    bool is_whole = text && (expr->op == OPH_X_MIN || expr->op == OPH_X_MAX ||
                             expr->op == OPH_X_CEIL_DIV || !strpbrk(text, " -"));
    return !text || is_whole ? text : oph_pool_format("(%s)", text);
}

/* NULL for what a schema cannot say. */
static const char *extent_text(struct description *description, const struct oph_expr *expr)
{
    if (expr->op == OPH_X_CAST && expr->operands[0]->type == OPH_T_BOOL)
        expr = expr->operands[0];
    if (expr->op == OPH_X_VARIABLE && expr->type <= OPH_T_I64)
        return variable_text(description, expr->var);
    if (expr->type != OPH_T_I64)
        return NULL;
    if (oph_is_constant(expr))
        return oph_pool_format("%lld", (long long)expr->integer);
    if (expr->op == OPH_X_NEGATE)
        return extent_text(description,
                           oph_binary(OPH_X_SUBTRACT, oph_index(0), expr->operands[0]));
    bool is_call = expr->op == OPH_X_MIN || expr->op == OPH_X_MAX || expr->op == OPH_X_CEIL_DIV;
    const char *sign = expr->op == OPH_X_FLOOR_DIV ? "//"
                       : expr->op == OPH_X_MODULO  ? "%"
                       : is_call || (expr->op >= OPH_X_ADD && expr->op <= OPH_X_MULTIPLY)
                           ? oph_operator_name(expr->op)
                           : NULL;
    const char *parts[2];
    for (int i = 0; i < 2; i++)
        if (!sign ||
            !(parts[i] = (is_call ? extent_text : operand_text)(description, expr->operands[i])))
            return NULL;
    return is_call ? oph_pool_format("%s(%s, %s)", sign, parts[0], parts[1])
                   : oph_pool_format("%s %s %s", parts[0], sign, parts[1]);
}

static const char *joined(const char *list, const char *item)
{
    return *list ? oph_pool_format("%s, %s", list, item) : item;
}

/* Only what an output needs has a name, since a schema has few. */
static const char *input_dimensions(struct description *description, size_t input)
{
    const struct oph_probe *probe = &description->probe;
    const char *const *names = description->dimensions[input], *list = "";
    int rank = description->kernel->sample[input].rank;
    bool is_open = exact_rank(probe, input) < 0, lends = description->lends_shape[input];
    int n_first = is_open ? probe->n_first[input] : rank, n_last = 0;
    for (int axis = rank - 1; axis >= n_first; axis--)
        n_last = names[axis] ? rank - axis : n_last;
    while (n_last && n_first && !names[n_first - 1])
        n_first--;
    for (int axis = 0; axis <= rank; axis++) {
        if (is_open && axis == n_first)
            list = joined(list,
                          lends ? oph_pool_format("*%s", description->kernel->tensors[input].name)
                                : "*");
        if (axis < n_first || (axis < rank && axis >= rank - n_last))
            list = joined(list, lends ? name_dimension(description, input, axis) : names[axis] ?: "?");
    }
    return list;
}

static const char *output_dimensions(struct description *description,
                                     const struct oph_result *result)
{
    if (result->shape_of)
        return input_dimensions(description, (size_t)result->shape_of - 1);
    const char *list = "";
    for (int axis = 0; axis < result->array->rank; axis++) {
        const char *text = extent_text(description, result->array->extents[axis]);
        if (!text)
            oph_fail_at(&description->failure, result->shape_spot,
                        "an output's shape can use only + - * // %%, min, max and ceil_div, on "
                        "constants, extents and integer attributes");
        list = joined(list, text ?: "");
    }
    return list;
}

const char *oph_attr_declaration(const struct oph_expr *value)
{
    return value->type == OPH_T_BOOL  ? value->integer ? "bool = true" : "bool = false"
           : value->type == OPH_T_I64 ? oph_pool_format("int = %lld", (long long)value->integer)
                                      : oph_pool_format("float = %.17g", value->real);
}

static void describe_attrs(struct description *description)
{
    const struct oph_program *program = description->lowered.program;
    struct oph_kernel *kernel = description->kernel;
    for (size_t i = 0; i < program->n_attrs; i++)
        *OPH_APPEND(kernel->attrs, kernel->n_attrs) = (struct oph_kernel_attr){
            program->attrs[i]->name, oph_attr_declaration(description->lowered.defaults[i])};
}

static void name_tensors(struct description *description)
{
    struct oph_kernel *kernel = description->kernel;
    struct oph_array *const *inputs = description->lowered.program->arrays;
    kernel->n_outputs = description->lowered.n_results;
    kernel->tensors =
        oph_pool_alloc((kernel->n_inputs + kernel->n_outputs) * sizeof *kernel->tensors);
    struct oph_schema_tensor *tensor = kernel->tensors;
    for (size_t i = 0; i < kernel->n_inputs; i++)
        *tensor++ = (struct oph_schema_tensor){free_name(kernel, i, inputs[i]->name),
                                               .mutable = inputs[i]->is_written};
    for (size_t i = 0; i < kernel->n_outputs; i++, tensor++) {
        const struct oph_result *result = &description->lowered.results[i];
        for (size_t k = 0; k < kernel->n_inputs; k++)
            tensor->inplace =
                inputs[k] == result->array ? kernel->tensors[k].name : tensor->inplace;
        tensor->name =
            free_name(kernel, kernel->n_inputs + i,
                      oph_pool_format("%s%s", result->array->name, tensor->inplace ? "_out" : ""));
        if (result->shape_of)
            description->lends_shape[result->shape_of - 1] = true;
    }
}

/* The outputs are gone over twice, since the first time shows which extents need names. */
static void type_tensors(struct description *description)
{
    const struct oph_kernel *kernel = description->kernel;
    for (size_t i = 0; i < 2 * kernel->n_outputs; i++) {
        const struct oph_result *result = &description->lowered.results[i % kernel->n_outputs];
        if (result->array->role == OPH_INPUT || (i < kernel->n_outputs && result->shape_of))
            continue;
        const char *dtype =
            result->dtype_of
                ? oph_pool_format("dtype(%s)", kernel->tensors[result->dtype_of - 1].name)
                : oph_type_name(result->array->type);
        kernel->tensors[kernel->n_inputs + i % kernel->n_outputs].type =
            oph_pool_format("%s[%s]", dtype, output_dimensions(description, result));
    }
    for (size_t i = 0; i < kernel->n_inputs; i++)
        kernel->tensors[i].type = oph_pool_format("any[%s]", input_dimensions(description, i));
}

static const char *count_inputs(const struct oph_function *function, size_t *out_count)
{
    for (size_t i = *out_count = 0; i < function->n_parameters; i++) {
        const struct oph_parameter *parameter = &function->parameters[i];
        if (parameter->default_value)
            continue;
        if (i != *out_count || i >= function->n_positional)
            return oph_spot_show(parameter->name->spot,
                                 "tensors come first, and each attribute has a default");
        if (++*out_count == OPH_MAX_TENSORS)
            return oph_spot_show(parameter->name->spot,
                                 oph_pool_format("an op has at most %d inputs and outputs together",
                                                 OPH_MAX_TENSORS));
    }
    return NULL;
}

/* As inspect.cleandoc does. */
static const char *clean_doc(const char *doc)
{
    size_t margin = SIZE_MAX;
    for (const char *line = doc; (line = strchr(line, '\n'));) {
        size_t indent = strspn(++line, " \t");
        margin = strchr("\n", line[indent]) ? margin : OPH_MIN(margin, indent);
    }
    char *clean = oph_pool_alloc(strlen(doc) + 1), *out = clean;
    for (const char *at = doc + strspn(doc, " \t\n"); *at;)
        if ((*out++ = *at++) == '\n')
            at += OPH_MIN(margin, strspn(at, " \t"));
    while (out > clean && strchr(" \t\n", out[-1]))
        *--out = '\0';
    return clean;
}

const char *oph_describe_kernel(struct oph_function *function, struct oph_kernel *out_kernel,
                                size_t *n_operations)
{
    *out_kernel = (struct oph_kernel){function->name->text, clean_doc(function->doc),
                                      function->name->spot.file, function->name->spot.line,
                                      .function = function};
    struct description description = {.kernel = out_kernel};
    const char *failure = count_inputs(function, &out_kernel->n_inputs);
    out_kernel->sample = oph_pool_alloc(out_kernel->n_inputs * sizeof *out_kernel->sample);
    if ((failure = failure ?: settle_inputs(&description)))
        return failure;
    *n_operations += description.lowered.n_operations;
    describe_attrs(&description);
    name_tensors(&description);
    type_tensors(&description);

    /* The least ranks are the likeliest to be called, if the kernel takes them. */
    const void *mark = oph_pool_mark();
    guess_inputs(&description, false);
    if (oph_lower(function, out_kernel->sample, false, NULL, &(struct oph_lowered){0}))
        guess_inputs(&description, true);
    oph_pool_release(mark);
    return description.failure.message;
}
