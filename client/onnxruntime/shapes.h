/* Tells ONNX Runtime the shapes of a node's outputs, which its optimiser and its planner use. */
#ifndef OPH_ORT_SHAPES_H
#define OPH_ORT_SHAPES_H

#include "protocol/output_shape.h"
#include "runtime.h"

/* Whether schema->tensors[index] is an output whose shape nothing but the model can give. */
static inline bool oph_ort_model_gives_shape(const struct oph_schema *schema, size_t index)
{
    return index >= schema->n_inputs && !(schema->traits & OPH_HAS_INFER) &&
           !schema->tensors[index].inplace && oph_output_shape_is_open(schema, index);
}

/* Never fails: what it cannot work out stays unknown, and a wrong node is refused as it loads. */
OrtStatus *oph_ort_infer_shapes(const OrtCustomOp *table, OrtShapeInferContext *context);

#endif
