/* Follows a recipe, in the builder's scratch folder. */
#ifndef OPH_BUILDER_COMPILE_H
#define OPH_BUILDER_COMPILE_H

#include "recipe.h"

struct oph_compiled {
    const char *library; /* in the scratch folder */
    const char *symbol;
    struct oph_words inputs; /* what the compiler and the linker read outside the version */
    struct timespec started; /* by the clock that files go by */
};

OPH_MUST_CHECK oph_status oph_compile(const struct oph_workshop *workshop,
                                      const struct oph_recipe *recipe,
                                      struct oph_compiled *out_compiled, oph_error *err);

#endif
