/* Paths, and what compilers and drivers print, need not be UTF-8, as JSON must be.
 * Inline, since libophost does not link Jansson. */
#ifndef OPH_UTF8_H
#define OPH_UTF8_H

#include <jansson.h>

/* In a text that is not UTF-8, each byte beyond ASCII becomes "?". */
static inline void oph_make_utf8(char *text)
{
    json_auto_t *valid = json_string(text);
    for (char *at = text; !valid && *at; at++)
        if (*at & 0x80)
            *at = '?';
}

/* May change the message. */
static inline json_t *oph_json_of_message(char *message)
{
    oph_make_utf8(message);
    return json_string(message);
}

#endif
