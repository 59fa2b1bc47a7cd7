/* Looks through the items of an output's type. */
#include "protocol/output_shape.h"

#include "protocol/expression.h"
#include "protocol/tensor_type.h"

bool oph_output_shape_is_open(const struct oph_schema *schema, size_t index)
{
    const struct oph_tensor_type *type = &schema->types[index];
    for (uint32_t i = 0; i < type->n_items && !type->is_like; i++)
        if (type->items[i].kind == OPH_ITEM_ANY || type->items[i].kind == OPH_ITEM_ANY_RUN)
            return true;
    return false;
}

static bool reads_extents(const struct oph_expression *expression)
{
    for (size_t i = 0; i < expression->n_nodes; i++) {
        int kind = expression->nodes[i].kind;
        if (kind == OPH_NODE_DIMENSION || kind == OPH_NODE_DIMENSION_SUM || kind == OPH_NODE_SIZE ||
            kind == OPH_NODE_BYTES)
            return true;
    }
    return false;
}

bool oph_output_shape_is_computed(const struct oph_schema *schema, size_t index)
{
    const struct oph_tensor_type *type = &schema->types[index];
    for (uint32_t i = 0; i < type->n_items; i++) {
        const struct oph_item *item = &type->items[i];
        if (item->kind == OPH_ITEM_BROADCAST ||
            (item->kind == OPH_ITEM_EXPRESSION && reads_extents(item->expression)))
            return true;
    }
    return false;
}
