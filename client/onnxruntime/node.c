/* Loads a node: binds its op, and refuses whatever the model already shows to be wrong. */
#include "node.h"

#include "allocator.h"
#include "protocol/lane.h"
#include "shapes.h"

void oph_ort_node_free(void *pointer)
{
    struct oph_ort_node *node = pointer;
    for (size_t i = 0; i < OPH_COUNT(node->constants); i++)
        oph_tensor_free(node->constants[i]);
    oph_op_free(node->op);
    if (node->connection)
        oph_ort_client_release(node->client);
    oph_ort_attrs_fini(&node->attrs);
    free(node->wishes);
    free(node->device);
    free(node);
}

oph_status oph_ort_node_check_items(const struct oph_ort_node *node, size_t output, size_t count,
                                    oph_error *err)
{
    const struct oph_schema *schema = node->owner->schema;
    return count == node->n_outputs - output
               ? OPH_OK
               : oph_refuse(err, "output \"%s\" has %zu items, but the node has %zu",
                            schema->tensors[schema->n_inputs + output].name, count,
                            node->n_outputs - output);
}

static oph_status read_session(struct oph_ort_node *node, const OrtKernelInfo *info, oph_error *err)
{
    OrtKeyValuePairs *configuration;
    OPH_ORT_SETTINGS(settings);
    OPH_ORT_TRY(KernelInfo_GetConfigEntries(info, &configuration), err);
    OPH_TRY(oph_ort_settings_read(&settings, configuration, err));
    if (!json_equal(settings.entries, node->client->settings.entries))
        return oph_refuse(err, "an entry of the bridge's was added to the options after the "
                               "library was registered, expected before");
    node->options.timeout_s = settings.timeout_s;
    return settings.shares_memory ? oph_ort_allocator_check(node->client, info, err) : OPH_OK;
}

/* No op can have attributes of these names. */
static oph_status read_call_options(struct oph_ort_node *node, struct oph_ort_source source,
                                    oph_error *err)
{
    struct oph_ort_value value;
    oph_status status = oph_ort_value_fetch(source, "device", &value, err);
    node->device = value.items;
    OPH_TRY(status);
    if (value.items && (value.kind != OPH_ATTR_STR || value.rank))
        return oph_refuse(err, "attribute \"device\" must be a string");
    node->options.device = value.items ? *(char **)value.items : NULL;

    status = oph_ort_value_fetch(source, "timeout", &value, err);
    OPH_AUTO_FREE void *seconds = value.items;
    if (status != OPH_OK || !seconds)
        return status;
    node->options.timeout_s = value.rank || value.kind == OPH_ATTR_STR ? 0
                              : value.kind == OPH_ATTR_INT             ? (double)*(int64_t *)seconds
                                                                       : *(double *)seconds;
    return node->options.timeout_s > 0
               ? OPH_OK
               : oph_refuse(err, "attribute \"timeout\" must be a number of seconds above 0");
}

static void release_type(OrtTypeInfo **type)
{
    oph_ort->ReleaseTypeInfo(*type);
}

/* An absent one is left without a dtype. */
static oph_status read_tensor(const OrtKernelInfo *info, bool is_input, size_t index,
                              oph_spec *out_spec, bool *out_has_shape, oph_error *err)
{
    *out_spec = (oph_spec){.ndim = OPH_UNKNOWN};
    *out_has_shape = false;
    size_t name_size = 0;
    if (is_input)
        OPH_ORT_TRY(KernelInfo_GetInputName(info, index, NULL, &name_size), err);
    else
        OPH_ORT_TRY(KernelInfo_GetOutputName(info, index, NULL, &name_size), err);
    if (name_size <= 1)
        return OPH_OK;
    OPH_AUTO(release_type) OrtTypeInfo *type = NULL;
    if (is_input)
        OPH_ORT_TRY(KernelInfo_GetInputTypeInfo(info, index, &type), err);
    else
        OPH_ORT_TRY(KernelInfo_GetOutputTypeInfo(info, index, &type), err);
    const OrtTensorTypeAndShapeInfo *tensor;
    OPH_ORT_TRY(CastTypeInfoToTensorInfo(type, &tensor), err);
    if (tensor)
        OPH_TRY(oph_ort_read_spec(tensor, out_spec, err));
    if (oph_dtype_is_zero(out_spec->dtype))
        return oph_refuse(err, "%s %zu is no tensor of a dtype that ophost has",
                          is_input ? "input" : "output", index);
    *out_has_shape = oph_ort->TensorTypeAndShape_HasShape(tensor);
    return OPH_OK;
}

/* The model's word on a shape counts only where nothing else gives it. */
static oph_status plan_output(struct oph_ort_node *node, const OrtKernelInfo *info, size_t output,
                              oph_error *err)
{
    const struct oph_schema *schema = node->owner->schema;
    const size_t index = schema->n_inputs + output;
    const struct oph_schema_tensor *declared = &schema->tensors[index];
    const uint64_t bit = UINT64_C(1) << output;
    oph_spec *wish = &node->wishes[output];
    bool has_shape = false, has_hook = schema->traits & OPH_HAS_INFER;
    if (output < node->n_outputs)
        OPH_TRY(read_tensor(info, false, output, wish, &has_shape, err));
    bool is_wanted = !oph_dtype_is_zero(wish->dtype);
    bool is_open = oph_ort_model_gives_shape(schema, index);
    wish->ndim = is_open && has_shape ? OPH_MAX(wish->ndim, 0) : OPH_UNKNOWN;
    if (is_open && !has_shape && (is_wanted || !declared->optional))
        return oph_refuse(err, "output \"%s\" is %s, so the model must declare its shape",
                          declared->name, declared->type);
    if (is_open || node->owner->has_open_dtype) /* only then, since a lane remembers no such call */
        node->options.out_specs = node->wishes;
    if (!is_wanted) {
        node->options.skipped_outputs |= declared->optional ? bit : 0;
        return OPH_OK;
    }
    node->wanted |= bit;
    if (!has_hook && !declared->inplace && !oph_schema_is_bounded(schema, index) &&
        !oph_dtype_is_bytes(wish->dtype))
        node->foreseen |= bit;
    return OPH_OK;
}

static oph_status plan_outputs(struct oph_ort_node *node, const OrtKernelInfo *info, oph_error *err)
{
    OPH_ORT_TRY(KernelInfo_GetInputCount(info, &node->n_inputs), err);
    OPH_ORT_TRY(KernelInfo_GetOutputCount(info, &node->n_outputs), err);
    if (node->n_inputs + node->n_outputs > OPH_MAX_CALL_TENSORS)
        return oph_over_limit(err, "a call has at most %d tensors", OPH_MAX_CALL_TENSORS);
    size_t count = node->owner->schema->n_outputs;
    if (!(node->wishes = calloc(count + 1, sizeof *node->wishes)))
        return oph_error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        OPH_TRY(plan_output(node, info, i, err));
    return OPH_OK;
}

/* As far as the model settles the inputs, with the op's own hooks if that is in full. */
static oph_status check_tensors(const struct oph_ort_node *node, const OrtKernelInfo *info,
                                oph_error *err)
{
    const struct oph_schema *schema = node->owner->schema;
    OPH_AUTO_FREE oph_spec *specs = calloc(node->n_inputs + schema->n_outputs + 1, sizeof *specs);
    if (!specs)
        return oph_error_no_memory(err);
    oph_spec *outputs = specs + node->n_inputs, list;
    const oph_spec *inputs[OPH_MAX_TENSORS];
    for (size_t i = 0; i < node->n_inputs; i++)
        OPH_TRY(read_tensor(info, true, i, &specs[i], &(bool){false}, err));
    size_t count = OPH_MIN(node->n_inputs, schema->n_inputs);
    for (size_t i = 0; i < count; i++) {
        list = (oph_spec){.items = &specs[i], .n_items = (int64_t)(node->n_inputs - i)};
        inputs[i] = schema->tensors[i].list             ? &list
                    : oph_dtype_is_zero(specs[i].dtype) ? NULL
                                                        : &specs[i];
    }
    oph_call_options options = node->options;
    options.out_specs = node->wishes;
    options.timeout_s = 0; /* a deadline for a run leaves no time for a build */
    OPH_TRY(oph_infer(node->op, inputs, count, outputs, schema->n_outputs, &options, err));
    oph_status status = OPH_OK;
    for (size_t i = 0; i < schema->n_outputs; i++) {
        if (outputs[i].items && outputs[i].n_items != OPH_UNKNOWN && node->wanted >> i & 1)
            status = oph_ort_node_check_items(node, i, (size_t)outputs[i].n_items, err);
        free(outputs[i].items);
    }
    return status == OPH_OK ? OPH_OK : oph_error_prefix(err, status, "op \"%s\": ", schema->name);
}

/* The first run fills them. One that finds no room is copied in each call, as any other input. */
static oph_status share_constants(struct oph_ort_node *node, const OrtKernelInfo *info,
                                  oph_error *err)
{
    atomic_init(&node->constants_age, UINT64_MAX);
    for (size_t i = 0; node->client->settings.shares_memory && i < node->n_inputs; i++) {
        int is_constant = 0;
        const OrtValue *value;
        oph_tensor view;
        OPH_ORT_TRY(KernelInfoGetConstantInput_tensor(info, i, &is_constant, &value), err);
        if (!is_constant)
            continue;
        OPH_TRY(oph_ort_view(value, &view, err));
        if (view.data && oph_tensor_size_bytes(&view) > OPH_INLINE_BYTES &&
            oph_tensor_new(node->connection, view.dtype, view.ndim, view.shape, &node->constants[i],
                           NULL) != OPH_OK)
            node->constants[i] = NULL;
    }
    return OPH_OK;
}

/* These errors do not name the op, where those of libophost do. */
static oph_status read_node(struct oph_ort_node *node, const OrtKernelInfo *info, oph_error *err)
{
    const struct oph_ort_operator *owner = node->owner;
    struct oph_ort_source source = {.info = info};
    if (!owner->schema)
        return oph_error_set(err, owner->refusal_status, "%s", owner->refusal);
    OPH_TRY(read_session(node, info, err));
    OPH_TRY(oph_ort_refuse_strays(owner, info, err));
    OPH_TRY(oph_ort_attrs_read(&node->attrs, owner->schema, source, err));
    return read_call_options(node, source, err) ?: plan_outputs(node, info, err);
}

static oph_status load(struct oph_ort_node *node, const OrtKernelInfo *info, oph_error *err)
{
    const struct oph_ort_operator *owner = node->owner;
    oph_status status = read_node(node, info, err);
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "op \"%s\": ", owner->name);
    OPH_TRY(oph_ort_client_hold(node->client, &node->connection, err));
    OPH_TRY(oph_bind(node->connection, owner->name, node->attrs.given, node->attrs.count, &node->op,
                     err));
    OPH_TRY(oph_ort_operator_check(owner, node->op, err));
    return check_tensors(node, info, err) ?: share_constants(node, info, err);
}

OrtStatus *oph_ort_node_new(const OrtCustomOp *table, const OrtApi *api, const OrtKernelInfo *info,
                            void **out_node)
{
    (void)api;
    oph_error err;
    struct oph_ort_node *node = calloc(1, sizeof *node);
    if (!node)
        return oph_ort_failure(oph_error_no_memory(&err), &err);
    node->owner = oph_ort_operator_of(table);
    node->client = node->owner->domain->client;
    node->options.struct_size = sizeof node->options;
    oph_status status = load(node, info, &err);
    if (status == OPH_OK) {
        *out_node = node;
        return NULL;
    }
    oph_ort_node_free(node);
    char name[512] = "";
    if (oph_ort_succeeds(oph_ort->KernelInfo_GetNodeName(info, name, &(size_t){sizeof name})) &&
        *name)
        oph_error_prepend(&err, status, "node \"%s\": ", name);
    return oph_ort_failure(status, &err);
}
