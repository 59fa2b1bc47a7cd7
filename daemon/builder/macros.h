/* The macros that tell an op's source which variant it is compiled for. */
#ifndef OPH_BUILDER_MACROS_H
#define OPH_BUILDER_MACROS_H

#include "manifest.h"

/* As flags for the compiler. */
struct oph_words oph_macros(const struct oph_schema *schema, const struct oph_variant *variant,
                            enum oph_language language);

#endif
