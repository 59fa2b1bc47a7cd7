/* Builds for `ophost test`, which have AddressSanitizer and UndefinedBehaviorSanitizer. */
#ifndef OPH_BUILDER_SANITIZE_H
#define OPH_BUILDER_SANITIZE_H

#include "recipe.h"

/* Adds the flags, if this builder works for such a test. Comes before the recipe's hash. */
void oph_sanitize_recipe(struct oph_recipe *recipe);
/* AddressSanitizer's library, or NULL if the C compiler, or either library, is not there. */
const char *oph_sanitize_find_library(const struct oph_limits *limits);

#endif
