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
/* Adds the files in the list inputs.d, which a compiler has left in the scratch folder. */
OPH_MUST_CHECK oph_status oph_compile_note_inputs(const struct oph_cache *cache,
                                                  struct oph_compiled *compiled, oph_error *err);

#endif
