/* Scans text for #include and __has_include. In doubt it finds too much, which costs only a file
 * more in the version. */
#include "include_scan.h"

#include <ctype.h>

/* A copy with continued lines joined, and "\n" for every other line end. */
static char *join_lines(struct oph_bytes text)
{
    char *joined = oph_pool_alloc(text.size + 1), *out = joined;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (c == '\r' && i + 1 < text.size && text.data[i + 1] == '\n')
            continue;
        if ((c == '\r' || c == '\n') && out > joined && out[-1] == '\\')
            *--out = '\0';
        else if (c)
            *out++ = (char)(c == '\r' ? '\n' : c);
    }
    return joined;
}

/* Skips blanks, and comments that end on this line. */
static const char *skip_space(const char *at)
{
    for (;;) {
        at += strspn(at, " \t\f\v");
        const char *end = oph_text_after(at, "/*") ? strstr(at + 2, "*/") : NULL;
        if (!end)
            return at;
        at = end + 2;
    }
}

static const char *skip_name(const char *at)
{
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    return at;
}

static void read_operand(struct oph_includes *includes, const char *at)
{
    at = skip_space(at);
    if (*at == '"' || *at == '<') {
        const char *end = memchr(at + 1, *at == '"' ? '"' : '>', strnlen(at + 1, PATH_MAX));
        if (end && end > at + 1)
            oph_words_add(*at == '"' ? &includes->quoted : &includes->angled,
                          oph_pool_copy(at + 1, (size_t)(end - at - 1)));
    } else if (skip_name(at) > at) {
        /* More words after the first would be prose in a comment. */
        const char *next = skip_space(skip_name(at));
        includes->computed |= !*next || strchr("()/", *next);
    }
}

/* Whether `at` starts a directive. */
static bool read_directive(struct oph_includes *includes, const char *at)
{
    at = skip_space(at);
    if (*at != '#')
        return false;
    at = skip_space(at + 1);
    static const char *const words[] = {"include", "include_next", "import", "embed"};
    for (size_t i = 0; i < OPH_COUNT(words); i++)
        if (oph_text_after(at, words[i]) == skip_name(at))
            read_operand(includes, skip_name(at));
    return true;
}

static void read_line(struct oph_includes *includes, const char *line)
{
    /* A directive may also follow the end of a comment that began on an earlier line. */
    const char *comment_end = strstr(line, "*/");
    if (!read_directive(includes, line) &&
        !(comment_end && read_directive(includes, comment_end + 2)))
        return;
    for (const char *at = line; (at = strstr(at, "__has_include"));) {
        at = skip_name(at);
        at += strspn(at, " \t");
        if (*at == '(' && !oph_text_after(at += 1 + strspn(at + 1, " \t"), "/*"))
            read_operand(includes, at);
    }
}

struct oph_includes oph_includes_scan(struct oph_bytes text)
{
    struct oph_includes includes = {0};
    char *lines = join_lines(text), *rest;
    lines += oph_text_after(lines, "\xef\xbb\xbf") ? 3 : 0;
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        read_line(&includes, line);
    return includes;
}
