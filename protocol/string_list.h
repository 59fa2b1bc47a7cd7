/* A growing list that owns its strings. */
#ifndef OPH_STRING_LIST_H
#define OPH_STRING_LIST_H

#include "protocol/base.h"

/* All zero is empty. */
struct oph_strings {
    char **items;
    size_t count;
};

OPH_MUST_CHECK oph_status oph_strings_add(struct oph_strings *strings, const char *text,
                                          oph_error *err);
bool oph_strings_has(const struct oph_strings *strings, const char *text);
/* Leaves those before `first` as they are. */
void oph_strings_sort_from(struct oph_strings *strings, size_t first);
void oph_strings_fini(struct oph_strings *strings);
#define OPH_STRINGS(name) OPH_AUTO(oph_strings_fini) struct oph_strings name = {0}

#endif
