/* What an output's type says about where its extents come from. `index` counts a schema's tensors.
 */
#ifndef OPH_OUTPUT_SHAPE_H
#define OPH_OUTPUT_SHAPE_H

#include "protocol/schema.h"

/* Whether it has ? or *, so that `infer` or the caller must give the shape. */
bool oph_output_shape_is_open(const struct oph_schema *schema, size_t index);
/* Whether an extent is worked out from the inputs' extents, and is not just one of them. */
bool oph_output_shape_is_computed(const struct oph_schema *schema, size_t index);

#endif
