/* Collects lines of code. */
#include "emitter.h"

#define INDENT_COLUMNS 4

static void add(struct oph_code *code, const char *end, const char *format, va_list args)
{
    char *text;
    oph_pool_adopt(vasprintf(&text, format, args) < 0 ? NULL : text, free);
    *OPH_APPEND(code->lines, code->count) =
        oph_pool_format("%*s%s%s", *text || *end ? code->indent * INDENT_COLUMNS : 0, "", text,
                        end + (*end && !*text));
}

void oph_code_line(struct oph_code *code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(code, "", format, args);
    va_end(args);
}

void oph_code_open(struct oph_code *code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add(code, " {", format, args);
    va_end(args);
    code->indent++;
}

void oph_code_close(struct oph_code *code, const char *line)
{
    code->indent--;
    oph_code_line(code, "%s", line);
}

void oph_code_append(struct oph_code *code, const struct oph_code *more)
{
    for (size_t i = 0; i < more->count; i++)
        oph_code_line(code, "%s", more->lines[i]);
}

const char *oph_code_join(const struct oph_code *code, const char *separator)
{
    size_t size = 1;
    for (size_t i = 0; i < code->count; i++)
        size += strlen(code->lines[i]) + strlen(separator);
    char *text = oph_pool_alloc(size), *end = text;
    for (size_t i = 0; i < code->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), code->lines[i]);
    return text;
}

const char *oph_quoted(const char *text)
{
    char *quoted = oph_pool_alloc(4 * strlen(text) + 3), *end = stpcpy(quoted, "\"");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        end += sprintf(end,
                       *c < ' ' || *c > '~'  ? "\\%03o"
                       : strchr("\"\\?", *c) ? "\\%c"
                                             : "%c",
                       *c);
    *end = '"';
    return quoted;
}
