/* Spells a schema's names and values in Python, so that none of them can become code. */
#ifndef OPH_CLI_PYTHON_TEXT_H
#define OPH_CLI_PYTHON_TEXT_H

#include "print.h"
#include "protocol/files.h"

/* Appends to `names` a name like `wanted` that is no keyword, starts with no underscore and is not
 * there yet. `avoided` is a list like "one two". */
OPH_MUST_CHECK oph_status oph_python_add_name(struct oph_strings *names, const char *wanted,
                                              const char *avoided, oph_error *err);
/* Whether the name would come through as it is, but for `names`. */
bool oph_python_name_is_plain(const char *name, const char *avoided);

/* The inside of a string in double quotes. With an indent, that of a docstring, which keeps lines.
 */
void oph_python_put_text(FILE *file, const char *text, int indent);
/* A default from a schema's JSON. Lists become tuples, which cannot be changed. */
void oph_python_put_value(FILE *file, const json_t *value, bool is_float);

#endif
