/* Variants' names, whose form protocol/schema.h gives. */
#ifndef OPH_SERVER_VARIANT_H
#define OPH_SERVER_VARIANT_H

#include "protocol/message.h"

/* The name of the op's variant that is nearest to `asked`, for the caller to free. The modes are
 * always kept. Where the op lacks the shape, it is that of the first variant; where it lacks the
 * combination, both are. Where it lacks the device, it is the first of a kind that is not `absent`.
 * `op` is as the builder described it. */
char *oph_variant_nearest(const msgpack_object *op, const char *asked, int absent);

/* Whether the op is built for each set of types. In the daemon, such a set counts as a shape. */
bool oph_variant_is_typed(const msgpack_object *op);
/* The end of a name that gives the shape, with its semicolon; or "". */
const char *oph_variant_shape(const char *name);

/* The CPU where the name has no device that is valid. */
oph_device oph_variant_device(const char *name);

#endif
