/* Matches a node's inputs against the schema, and carries the names of their dimensions over. */
#include "shapes.h"

#include "attrs.h"
#include "protocol/infer.h"

#include <inttypes.h>

/* Stands for a named dimension. It has many divisors, so that `requires` is likely to let it by. */
#define STAND_IN 55440

struct named_spec {
    oph_spec spec; /* without a dtype when the tensor is absent */
    const char *names[OPH_MAX_RANK];
};

struct inference {
    const struct oph_ort_operator *owner;
    const struct oph_schema *schema;
    struct oph_ort_attrs attrs;
    size_t n_inputs;
    struct named_spec inputs[OPH_MAX_CALL_TENSORS];
    struct named_spec outputs[OPH_MAX_TENSORS], trial[OPH_MAX_TENSORS];
};

static oph_status read_inputs(struct inference *self, const OrtShapeInferContext *context)
{
    OPH_ORT_TRY(ShapeInferContext_GetInputCount(context, &self->n_inputs), NULL);
    if (self->n_inputs > OPH_COUNT(self->inputs))
        return OPH_LIMIT_EXCEEDED;
    for (size_t i = 0; i < self->n_inputs; i++) {
        struct named_spec *input = &self->inputs[i];
        OrtTensorTypeAndShapeInfo *info = NULL; /* borrowed */
        if (!oph_ort_succeeds(oph_ort->ShapeInferContext_GetInputTypeShape(context, i, &info)) ||
            !info)
            continue;
        OPH_TRY(oph_ort_read_spec(info, &input->spec, NULL));
        OPH_ORT_TRY(GetSymbolicDimensions(info, input->names, (size_t)OPH_MAX(input->spec.ndim, 0)),
                    NULL);
    }
    return OPH_OK;
}

/* A list comes last, and is never reported. */
static oph_status match_outputs(const struct oph_schema *schema, struct oph_match *match,
                                struct named_spec *outputs)
{
    for (size_t i = 0; i < schema->n_outputs && !schema->tensors[schema->n_inputs + i].list; i++) {
        int64_t count;
        OPH_TRY(oph_match_output_count(match, i, &count, NULL));
        OPH_TRY(count ? oph_match_output_item(match, i, 0, NULL, &outputs[i].spec, NULL)
                      : oph_match_skip_output(match, i, NULL));
    }
    return OPH_OK;
}

static oph_status match_node(struct inference *self, struct named_spec *outputs)
{
    const struct oph_schema *schema = self->schema;
    oph_tensor views[OPH_MAX_CALL_TENSORS], list;
    const oph_tensor *inputs[OPH_MAX_TENSORS];
    size_t count = OPH_MIN(self->n_inputs, schema->n_inputs);
    for (size_t i = 0; i < self->n_inputs; i++)
        views[i] = oph_ort_spec_view(&self->inputs[i].spec);
    for (size_t i = 0; i < count; i++) {
        list = oph_tensor_list_wrap(&views[i], self->n_inputs - i);
        inputs[i] = schema->tensors[i].list                         ? &list
                    : oph_dtype_is_zero(self->inputs[i].spec.dtype) ? NULL
                                                                    : &views[i];
    }
    struct oph_match match;
    OPH_TRY(oph_match_inputs(&match, schema, inputs, count, self->attrs.values.values, true, NULL));
    return match_outputs(schema, &match, outputs);
}

static void set_extents(struct inference *self, const char *name, int64_t extent)
{
    for (struct named_spec *input = self->inputs; input < self->inputs + self->n_inputs; input++)
        for (int32_t i = 0; i < input->spec.ndim; i++)
            if (oph_streq(input->names[i], name))
                input->spec.shape[i] = extent;
}

/* An unknown extent that only repeats another, and becomes known along with this name, is it. */
static void trace_name(struct inference *self, const char *name)
{
    set_extents(self, name, STAND_IN);
    oph_status status = match_node(self, self->trial);
    set_extents(self, name, OPH_UNKNOWN);
    for (size_t i = 0; status == OPH_OK && i < self->schema->n_outputs; i++) {
        struct named_spec *output = &self->outputs[i];
        const oph_spec *found = &self->trial[i].spec;
        if (oph_output_shape_is_computed(self->schema, self->schema->n_inputs + i))
            continue;
        for (int32_t k = 0; found->ndim == output->spec.ndim && k < found->ndim; k++)
            if (output->spec.shape[k] == OPH_UNKNOWN && found->shape[k] == STAND_IN)
                output->names[k] = name;
    }
}

static void release_info(OrtTensorTypeAndShapeInfo **info)
{
    oph_ort->ReleaseTensorTypeAndShapeInfo(*info);
}

/* Every unknown extent needs a name, and ONNX Runtime takes two with one name for equal. */
static oph_status report(const OrtShapeInferContext *context, size_t place,
                         const struct named_spec *output)
{
    static _Atomic uint64_t n_made_up;
    char made_up[OPH_MAX_RANK][32];
    const char *names[OPH_MAX_RANK];
    size_t rank = (size_t)output->spec.ndim;
    for (size_t i = 0; i < rank; i++) {
        names[i] = output->spec.shape[i] != OPH_UNKNOWN ? "" : output->names[i] ?: made_up[i];
        if (names[i] == made_up[i])
            snprintf(made_up[i], sizeof made_up[i], "ophost_%" PRIu64,
                     atomic_fetch_add_explicit(&n_made_up, 1, memory_order_relaxed));
    }
    OPH_AUTO(release_info) OrtTensorTypeAndShapeInfo *info = NULL;
    OPH_ORT_TRY(CreateTensorTypeAndShapeInfo(&info), NULL);
    OPH_ORT_TRY(SetTensorElementType(info, oph_ort_type(output->spec.dtype)), NULL);
    OPH_ORT_TRY(SetDimensions(info, output->spec.shape, rank), NULL);
    OPH_ORT_TRY(SetSymbolicDimensions(info, names, rank), NULL);
    OPH_ORT_TRY(ShapeInferContext_SetOutputTypeShape(context, place, info), NULL);
    return OPH_OK;
}

static oph_status infer(struct inference *self, const OrtShapeInferContext *context)
{
    OPH_TRY(read_inputs(self, context));
    OPH_TRY(oph_ort_attrs_read(&self->attrs, self->schema,
                               (struct oph_ort_source){.context = context}, NULL));
    OPH_TRY(match_node(self, self->outputs));
    for (struct named_spec *input = self->inputs; input < self->inputs + self->n_inputs; input++)
        for (int32_t i = 0; i < input->spec.ndim; i++)
            if (input->spec.shape[i] == OPH_UNKNOWN && input->names[i] && *input->names[i])
                trace_name(self, input->names[i]);
    /* ONNX Runtime does not say how many outputs the node has, and some releases would write past
     * the last. */
    for (size_t i = 0, index = self->schema->n_inputs; i < self->schema->n_outputs; i++, index++)
        if (oph_ort_requires_output(self->owner, index) &&
            self->outputs[i].spec.ndim != OPH_UNKNOWN &&
            !oph_ort_model_gives_shape(self->schema, index))
            OPH_TRY(report(context, i, &self->outputs[i]));
    return OPH_OK;
}

OrtStatus *oph_ort_infer_shapes(const OrtCustomOp *table, OrtShapeInferContext *context)
{
    const struct oph_ort_operator *owner = oph_ort_operator_of(table);
    OPH_AUTO_FREE struct inference *self = calloc(1, sizeof *self);
    if (self) {
        self->owner = owner;
        self->schema = owner->schema;
        infer(self, context);
        oph_ort_attrs_fini(&self->attrs);
    }
    return NULL;
}
