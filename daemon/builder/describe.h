/* Tells the daemon what a manifest holds, as contract.h has it for `read`. */
#ifndef OPH_BUILDER_DESCRIBE_H
#define OPH_BUILDER_DESCRIBE_H

#include "manifest.h"

/* Writes `group`, `data` and `ops`. */
void oph_put_manifest(struct oph_writer *reply, const struct oph_manifest *manifest);

#endif
