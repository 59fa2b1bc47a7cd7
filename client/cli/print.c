/* Prints text and JSON. */
#include "print.h"

#include <wchar.h>
#include <wctype.h>

static void put_escaped(FILE *file, const char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        wchar_t character;
        ssize_t length = (ssize_t)mbrtowc(&character, text, (size_t)(end - text), &(mbstate_t){0});
        if (length > 0 && (!iswcntrl((wint_t)character) || *text == '\n' || *text == '\t')) {
            fwrite(text, 1, (size_t)length, file);
            text += length;
        } else if (text[0] == '\r' && text[1] == '\n') {
            text++;
        } else {
            fprintf(file, "\\x%02x", (unsigned char)*text++);
        }
    }
}

void oph_print(FILE *file, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    put_escaped(file, length < 0 ? "(out of memory)\n" : text);
    if (length >= 0)
        free(text);
}

void oph_print_indented(FILE *file, int indent, const char *text)
{
    while (*text) {
        int length = (int)strcspn(text, "\n");
        oph_print(file, "%*s%.*s\n", indent, "", length, text);
        text += length + (text[length] == '\n');
    }
}

void oph_print_hanging(int indent, const char *text)
{
    int length = (int)strcspn(text, "\n");
    oph_print(stdout, "%.*s\n", length, text);
    oph_print_indented(stdout, indent, text + length + (text[length] == '\n'));
}

void oph_print_json(const json_t *json)
{
    json_dumpf(json, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
}

static void print_real(double value, int max_digits)
{
    char text[32];
    for (int digits = OPH_MIN(15, max_digits); digits <= max_digits; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    fputs(text, stdout);
}

void oph_print_value(const json_t *value, int max_digits)
{
    if (json_is_real(value))
        print_real(json_real_value(value), max_digits);
    else if (json_is_string(value))
        put_escaped(stdout, json_string_value(value));
    else
        json_dumpf(value, stdout, JSON_ENCODE_ANY);
}

void oph_print_values(const json_t *values)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        fputs(i ? ", " : "", stdout);
        oph_print_value(json_array_get(values, i), 0);
    }
}

void oph_print_plugin(const char *verdict, const json_t *plugin, const char *note)
{
    const char *version = oph_json_text(plugin, "version"), *error = oph_json_text(plugin, "error");
    const json_t *ops = json_object_get(plugin, "ops");
    oph_print(stdout, "%-8s %s%s%s", verdict, oph_json_text(plugin, "name"), *version ? " " : "",
              version);
    if (note)
        oph_print(stdout, " (%s)", note);
    if (*version && json_array_size(ops)) {
        fputs(": ", stdout);
        oph_print_values(ops);
    }
    putchar('\n');
    oph_print_indented(stdout, 4, error);
}

oph_status oph_print_flush(oph_error *err)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write to standard output");
    return OPH_OK;
}

void oph_print_time(double seconds)
{
    if (seconds < 1e-3)
        printf(" %7.1f us", seconds * 1e6);
    else
        printf(seconds < 1 ? " %7.1f ms" : " %8.1f s", seconds < 1 ? seconds * 1e3 : seconds);
}
