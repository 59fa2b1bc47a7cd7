/* Declares an op to ONNX Runtime, which has no type variables: once for each choice of dtypes. */
#include "domain.h"
#include "node.h"
#include "shapes.h"

/* Each session compares every pair of them as it loads. */
#define MAX_OVERLOADS 512

/* An operator without a schema has one list of each, so that its node comes as far as the refusal.
 */
static const struct oph_schema_tensor anything = {.list = true, .optional = true};

static const char *get_name(const OrtCustomOp *table)
{
    return oph_ort_operator_of(table)->name;
}

static const char *get_provider(const OrtCustomOp *table)
{
    (void)table;
    return NULL; /* the CPU */
}

static OrtMemType get_memory(const OrtCustomOp *table, size_t index)
{
    (void)table, (void)index;
    return OrtMemTypeDefault;
}

static size_t count_inputs(const OrtCustomOp *table)
{
    const struct oph_schema *schema = oph_ort_operator_of(table)->schema;
    return schema ? schema->n_inputs : 1;
}

static size_t count_outputs(const OrtCustomOp *table)
{
    const struct oph_schema *schema = oph_ort_operator_of(table)->schema;
    return schema ? schema->n_outputs : 1;
}

static ONNXTensorElementDataType get_input_type(const OrtCustomOp *table, size_t index)
{
    return ((const struct oph_ort_overload *)table)->types[index];
}

static ONNXTensorElementDataType get_output_type(const OrtCustomOp *table, size_t index)
{
    return get_input_type(table, count_inputs(table) + index);
}

static OrtCustomOpInputOutputCharacteristic get_input_role(const OrtCustomOp *table, size_t index)
{
    const struct oph_schema *schema = oph_ort_operator_of(table)->schema;
    const struct oph_schema_tensor *tensor = schema ? &schema->tensors[index] : &anything;
    return tensor->list       ? INPUT_OUTPUT_VARIADIC
           : tensor->optional ? INPUT_OUTPUT_OPTIONAL
                              : INPUT_OUTPUT_REQUIRED;
}

/* ONNX Runtime would refuse the whole domain for a required output without a type. */
bool oph_ort_requires_output(const struct oph_ort_operator *self, size_t index)
{
    const struct oph_schema_tensor *tensors = self->schema->tensors;
    int source = oph_schema_inplace_input(self->schema, index);
    return !self->has_open_dtype && !tensors[index].list && !tensors[index].optional &&
           (source < 0 || !tensors[source].optional);
}

static OrtCustomOpInputOutputCharacteristic get_output_role(const OrtCustomOp *table, size_t output)
{
    size_t index = count_inputs(table) + output;
    return get_input_role(table, index) == INPUT_OUTPUT_VARIADIC        ? INPUT_OUTPUT_VARIADIC
           : oph_ort_requires_output(oph_ort_operator_of(table), index) ? INPUT_OUTPUT_REQUIRED
                                                                        : INPUT_OUTPUT_OPTIONAL;
}

static int get_least_items(const OrtCustomOp *table)
{
    (void)table;
    return 0;
}

static int has_one_item_type(const OrtCustomOp *table)
{
    return oph_ort_operator_of(table)->schema != NULL;
}

static const OrtCustomOp functions = {
    .version = OPH_ORT_VERSION,
    .GetName = get_name,
    .GetExecutionProviderType = get_provider,
    .GetInputMemoryType = get_memory,
    .GetInputTypeCount = count_inputs,
    .GetOutputTypeCount = count_outputs,
    .GetInputType = get_input_type,
    .GetOutputType = get_output_type,
    .GetInputCharacteristic = get_input_role,
    .GetOutputCharacteristic = get_output_role,
    .GetVariadicInputMinArity = get_least_items,
    .GetVariadicOutputMinArity = get_least_items,
    .GetVariadicInputHomogeneity = has_one_item_type,
    .GetVariadicOutputHomogeneity = has_one_item_type,
    .CreateKernelV2 = oph_ort_node_new,
    .KernelComputeV2 = oph_ort_node_run,
    .KernelDestroy = oph_ort_node_free,
};

static bool is_returned(const struct oph_schema *schema, size_t input)
{
    for (size_t i = schema->n_inputs; i < oph_schema_tensor_count(schema); i++)
        if (oph_schema_inplace_input(schema, i) == (int)input)
            return true;
    return false;
}

static oph_status check_form(const struct oph_schema *schema, oph_error *err)
{
    for (size_t i = 0, count = oph_schema_tensor_count(schema); i < count; i++) {
        const struct oph_schema_tensor *tensor = &schema->tensors[i];
        if (tensor->list && i + 1 != schema->n_inputs && i + 1 != count)
            return oph_refuse(err,
                              "\"%s\" is a list, which ONNX Runtime allows only as the last input "
                              "or the last output",
                              tensor->name);
        if (tensor->list && oph_ort_model_gives_shape(schema, i))
            return oph_refuse(err,
                              "the items of output \"%s\" have open shapes; give it an `infer`",
                              tensor->name);
        if (tensor->mutable && !is_returned(schema, i))
            return oph_refuse(err,
                              "it writes to input \"%s\", but no node may change its inputs; give "
                              "it an output with `inplace: %s`",
                              tensor->name, tensor->name);
    }
    return OPH_OK;
}

/* Overloads must differ in their inputs, so an output that those do not settle has no type. */
static oph_status add_overload(struct oph_ort_operator *self, const uint8_t *types, oph_error *err)
{
    const struct oph_schema *schema = self->schema;
    size_t n_inputs = schema ? schema->n_inputs : 0, at = 0;
    while (at < self->n_overloads && memcmp(self->overloads[at].types, types, n_inputs) != 0)
        at++;
    if (at == self->n_overloads) {
        if (at == MAX_OVERLOADS)
            return oph_over_limit(err, "it has over %d choices of dtypes", MAX_OVERLOADS);
        void *grown = reallocarray(self->overloads, at + 1, sizeof *self->overloads);
        if (!grown)
            return oph_error_no_memory(err);
        self->overloads = grown;
        self->overloads[self->n_overloads++] = (struct oph_ort_overload){functions, self, {0}};
        self->overloads[at].table.InferOutputShapeFn = schema ? oph_ort_infer_shapes : NULL;
        memcpy(self->overloads[at].types, types, OPH_MAX_TENSORS);
    }
    uint8_t *kept = self->overloads[at].types;
    for (size_t i = n_inputs; schema && i < oph_schema_tensor_count(schema); i++) {
        kept[i] = kept[i] == types[i] ? kept[i] : OPH_ORT_NO_TYPE;
        self->has_open_dtype |= kept[i] == OPH_ORT_NO_TYPE;
    }
    return OPH_OK;
}

/* Goes through every dtype for each of the inputs in `spelt_out`. */
static oph_status add_overloads(struct oph_ort_operator *self, uint8_t *types, uint64_t spelt_out,
                                oph_error *err)
{
    const struct oph_schema *schema = self->schema;
    for (int type = 0; spelt_out && type < OPH_ORT_TYPE_COUNT; type++) {
        types[__builtin_ctzll(spelt_out)] = (uint8_t)type;
        if (!oph_dtype_is_zero(oph_ort_dtype((ONNXTensorElementDataType)type)))
            OPH_TRY(add_overloads(self, types, spelt_out & (spelt_out - 1), err));
    }
    if (spelt_out)
        return OPH_OK;
    for (size_t i = schema->n_inputs; i < oph_schema_tensor_count(schema); i++)
        if (oph_schema_dtype_source(schema, i) >= 0)
            types[i] = types[oph_schema_dtype_source(schema, i)];
    return add_overload(self, types, err);
}

/* To an output without a type, ONNX Runtime gives that of the last input without one. So an input
 * of any dtype is spelt out where an output has its dtype, or has one of the model's choosing. */
static uint64_t inputs_to_spell_out(const struct oph_schema *schema)
{
    uint64_t untyped = 0, needed = 0;
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++) {
        if (!oph_dtype_is_zero(oph_schema_dtype(schema, 0, i)))
            continue;
        int source = i < schema->n_inputs ? -1 : oph_schema_dtype_source(schema, i);
        if (i < schema->n_inputs)
            untyped |= UINT64_C(1) << i;
        else
            needed |= source < 0 ? untyped : UINT64_C(1) << source;
    }
    return needed & untyped;
}

/* False where ONNX Runtime lacks one of its dtypes. */
static bool read_combination(const struct oph_schema *schema, uint32_t combination,
                             uint8_t *out_types)
{
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++) {
        oph_dtype dtype = oph_schema_dtype(schema, combination, i);
        out_types[i] = (uint8_t)oph_ort_type(dtype);
        if (out_types[i] == OPH_ORT_NO_TYPE && !oph_dtype_is_zero(dtype))
            return false;
    }
    return true;
}

static oph_status add_combinations(struct oph_ort_operator *self, uint64_t spelt_out,
                                   oph_error *err)
{
    self->n_overloads = 0;
    for (uint32_t i = 0; i < oph_schema_variant_count(self->schema); i++) {
        uint8_t types[OPH_MAX_TENSORS] = {0};
        if (read_combination(self->schema, i, types))
            OPH_TRY(add_overloads(self, types, spelt_out, err));
    }
    return self->n_overloads ? OPH_OK : oph_refuse(err, "ONNX Runtime lacks the dtypes it takes");
}

oph_status oph_ort_overloads_make(struct oph_ort_operator *self, oph_error *err)
{
    self->n_overloads = 0;
    if (!self->schema)
        return add_overload(self, (uint8_t[OPH_MAX_TENSORS]){0}, err);
    OPH_TRY(check_form(self->schema, err));
    /* Where that makes too many, ONNX Runtime's guess stands, and each node checks it. */
    return add_combinations(self, inputs_to_spell_out(self->schema), err) == OPH_OK
               ? OPH_OK
               : add_combinations(self, 0, err);
}
