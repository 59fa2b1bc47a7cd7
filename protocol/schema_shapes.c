/* Makes up shapes that fit the inputs' types. */
#include "protocol/tensor_type.h"

bool oph_schema_make_shape(const struct oph_schema *schema, size_t index,
                           const struct oph_shape_maker *maker, oph_spec *spec)
{
    const struct oph_tensor_type *type = &schema->types[index];
    /* Past the slots of the names, each input has keys of its own for what has none. */
    size_t own = OPH_MATCH_SLOTS + index * 2 * OPH_RUN_SLOTS;
    spec->ndim = 0;
    for (const struct oph_item *item = type->items; item < type->items + type->n_items; item++) {
        size_t slot = oph_item_is_symbol(item) ? item->slot : own + (size_t)spec->ndim;
        int length = oph_item_is_run(item) ? maker->length(maker->arg, slot) : 1;
        if (spec->ndim + length > OPH_MAX_RANK)
            return false;
        for (int i = 0; i < length; i++)
            spec->shape[spec->ndim++] = item->kind == OPH_ITEM_FIXED
                                            ? item->extent
                                            : maker->extent(maker->arg, slot + (size_t)i);
    }
    return true;
}
