/* Variants' names, whose form protocol/schema.h gives. */
#ifndef OPH_SERVER_VARIANT_H
#define OPH_SERVER_VARIANT_H

#include "protocol/message.h"

/* The name of the op's variant that is nearest to `asked`, for the caller to free. The modes are
 * always kept. Where the op lacks the shape, it is that of the first variant; where it lacks the
 * combination, both are. `op` is as the builder described it. */
char *oph_variant_nearest(const msgpack_object *op, const char *asked);

/* The end of a name that gives the shape, with its semicolon; or "". */
const char *oph_variant_shape(const char *name);

#endif
