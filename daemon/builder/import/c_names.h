/* Names for generated C, which includes op.h and may come to include the C library's headers. */
#ifndef OPH_BUILDER_IMPORT_C_NAMES_H
#define OPH_BUILDER_IMPORT_C_NAMES_H

#include "../words.h"

/* Each of these takes an identifier. */
bool oph_c_is_keyword(const char *name);
/* Whether a function can have the name. */
bool oph_c_may_define(const char *name);
/* A name like it for a parameter, which differs from those in `taken` and joins them. */
const char *oph_c_parameter(const char *name, struct oph_words *taken);

#endif
