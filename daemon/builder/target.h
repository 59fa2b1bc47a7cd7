/* Targets: the CPUs that code is compiled for, and the features that it then needs. A feature has
 * its name in /proc/cpuinfo. */
#ifndef OPH_BUILDER_TARGET_H
#define OPH_BUILDER_TARGET_H

#include "words.h"

#define OPH_TARGET_NATIVE "native"

/* Refuses what cannot name a CPU or a level. Only a compiler can tell whether it does. */
OPH_MUST_CHECK oph_status oph_target_check_name(const char *name, oph_error *err);
/* Such as "-march=x86-64-v3". */
const char *oph_target_flag(const char *name);
/* The CPU that a compiler took the target for, from what it prints for -###. */
const char *oph_target_resolve(const char *name, const char *identity);

/* Adds the features that a compiler may use when it has these macros, as -dM prints them. */
void oph_target_add_features(struct oph_words *features, const char *macros);
/* The levels that a CPU with these features meets, from the lowest. */
struct oph_words oph_target_levels(const struct oph_words *features);

/* Those of the features that this machine's CPU does not have. */
OPH_MUST_CHECK oph_status oph_target_find_missing(const struct oph_words *features,
                                                  struct oph_words *out_missing, oph_error *err);

#endif
