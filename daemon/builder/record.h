/* The record in a recipe's folder, which says what files its library was made from. */
#ifndef OPH_BUILDER_RECORD_H
#define OPH_BUILDER_RECORD_H

#include "compile.h"

/* True when the folder has a library, and it and all that it was made from are unchanged. */
bool oph_record_find(const char *folder, struct oph_build *out_build);

/* Moves the library into the folder, whose lock the caller holds, and writes its record. */
OPH_MUST_CHECK oph_status oph_record_publish(struct oph_cache *cache, const char *folder,
                                             const struct oph_compiled *compiled,
                                             struct oph_build *out_build, oph_error *err);

#endif
