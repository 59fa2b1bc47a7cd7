/* Prints text and JSON so that nothing from a plugin or a file can drive the terminal. */
#ifndef OPH_CLI_PRINT_H
#define OPH_CLI_PRINT_H

#include "protocol/base.h"

#include <jansson.h>

/* As fprintf, but control characters other than newline and tab come out as \xNN. */
OPH_PRINTF(2) void oph_print(FILE *file, const char *format, ...);
/* Each line of text, indented. */
void oph_print_indented(FILE *file, int indent, const char *text);
/* Ends a line of stdout with the text, whose further lines are indented. */
void oph_print_hanging(int indent, const char *text);
/* One line on stdout. */
void oph_print_json(const json_t *json);
/* A number, bool or string on stdout. A real gets the fewest digits that tell it apart, up to
 * max_digits. */
void oph_print_value(const json_t *value, int max_digits);
/* An array of strings or integers, with commas between. */
void oph_print_values(const json_t *values);
/* On stdout, with its unit, in 11 columns. */
void oph_print_time(double seconds);
/* A plugin of a reply: its version and ops, and below them its error. note may be NULL. */
void oph_print_plugin(const char *verdict, const json_t *plugin, const char *note);

/* Reports a write to stdout that has failed, now or earlier. */
OPH_MUST_CHECK oph_status oph_print_flush(oph_error *err);

/* The string under key, or "". */
static inline const char *oph_json_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* The number under key, or 0. */
static inline double oph_json_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* Walks the array under key. `break` does not end the walk. */
/* NOLINTBEGIN(bugprone-macro-parentheses): item is a name to declare */
#define OPH_JSON_EACH(item, object, key)                                                           \
    for (size_t item##_index = 0; item##_index < json_array_size(json_object_get(object, key));    \
         item##_index++)                                                                           \
        for (json_t *item = json_array_get(json_object_get(object, key), item##_index); item;      \
             item = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
