/* Shows a place in a message. */
#include "spot.h"

/* Of a long line, on each side of the place. */
#define SHOWN_BYTES 100

static bool continues_character(char c)
{
    return (c & 0xc0) == 0x80;
}

size_t oph_spot_column(struct oph_spot spot)
{
    size_t column = 1;
    for (const char *c = spot.line_start; c < spot.at; c++)
        column += !continues_character(*c);
    return column;
}

const char *oph_spot_show(struct oph_spot spot, const char *cause)
{
    const char *start = spot.at - OPH_MIN(spot.at - spot.line_start, SHOWN_BYTES);
    const char *end = spot.at + OPH_MIN(strcspn(spot.at, "\n"), SHOWN_BYTES);
    while (start < spot.at && continues_character(*start))
        start++;
    while (continues_character(*end))
        end++;
    char margin[SHOWN_BYTES + 1], *out = margin;
    for (const char *c = start; c < spot.at; c++)
        if (!continues_character(*c))
            *out++ = *c == '\t' ? '\t' : ' ';
    *out = '\0';
    return oph_pool_format("%s:%zu:%zu: %s\n%.*s\n%s^", spot.file, spot.line, oph_spot_column(spot),
                           cause, (int)(end - start), start, margin);
}
