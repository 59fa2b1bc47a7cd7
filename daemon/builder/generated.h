/* Builds the code that the kernel compiler generates. No flag of the manifest's applies to it. */
#ifndef OPH_BUILDER_GENERATED_H
#define OPH_BUILDER_GENERATED_H

#include "compile.h"

/* OPH_INVALID_ARGUMENT where the kernel cannot take the variant's types. */
OPH_MUST_CHECK oph_status oph_generated_of(const struct oph_manifest_op *op,
                                           const struct oph_variant *variant,
                                           struct oph_generated *out_generated, oph_error *err);

/* These stand in for oph_recipe_make and oph_compile. */
OPH_MUST_CHECK oph_status oph_generated_plan(struct oph_workshop *workshop,
                                             const struct oph_manifest_op *op,
                                             const struct oph_variant *variant,
                                             struct oph_recipe *out_recipe, oph_error *err);
OPH_MUST_CHECK oph_status oph_generated_compile(const struct oph_workshop *workshop,
                                                const struct oph_recipe *recipe,
                                                struct oph_compiled *out_compiled, oph_error *err);

#endif
