/* The examples of a manifest's ops. */
#ifndef OPH_BUILDER_MANIFEST_EXAMPLES_H
#define OPH_BUILDER_MANIFEST_EXAMPLES_H

#include "manifest.h"

/* Needs the op's schema. */
OPH_MUST_CHECK oph_status oph_manifest_read_examples(struct oph_manifest_op *op, oph_error *err);
/* In the form that protocol/testing.h gives. */
void oph_put_examples(struct oph_writer *reply, const struct oph_manifest *manifest);

#endif
