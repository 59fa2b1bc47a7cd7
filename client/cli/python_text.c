/* Spells names, strings and defaults in Python. */
#include "python_text.h"

#include <float.h>
#include <wchar.h>
#include <wctype.h>

#define KEYWORDS                                                                                   \
    "False None True and as assert async await break class continue def del elif else except "     \
    "finally for from global if import in is lambda nonlocal not or pass raise return try while "  \
    "with yield"

static bool is_among(const char *word, const char *list)
{
    for (size_t length; *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

bool oph_python_name_is_plain(const char *name, const char *avoided)
{
    return name[0] != '_' && !is_among(name, KEYWORDS) && !is_among(name, avoided);
}

oph_status oph_python_add_name(struct oph_strings *names, const char *wanted, const char *avoided,
                               oph_error *err)
{
    /* Each name that is in the way adds at most one character. */
    OPH_AUTO_FREE char *name = malloc(strlen(wanted) + names->count + sizeof "x__");
    if (!name)
        return oph_error_no_memory(err);
    char *end = stpcpy(stpcpy(name, wanted[0] == '_' ? "x" : ""), wanted);
    while (!oph_python_name_is_plain(name, avoided) || oph_strings_has(names, name))
        end = stpcpy(end, "_");
    return oph_strings_add(names, name, err);
}

void oph_python_put_text(FILE *file, const char *text, int indent)
{
    for (const char *end = text + strlen(text); text < end;) {
        wchar_t character;
        ssize_t length = (ssize_t)mbrtowc(&character, text, (size_t)(end - text), &(mbstate_t){0});
        if (length <= 0) {
            length = 1;
            character = (unsigned char)*text;
        }
        if (character == '\n' && indent)
            fprintf(file, "\n%*s", text[1] == '\n' ? 0 : indent, "");
        else if (character == '"' || character == '\\')
            fprintf(file, "\\%c", *text);
        else if (character < 0x80 ? iswprint((wint_t)character) : iswalpha((wint_t)character))
            fwrite(text, 1, (size_t)length, file);
        else if (character < 0x100)
            fprintf(file, "\\x%02x", (unsigned)character);
        else
            fprintf(file, character < 0x10000 ? "\\u%04x" : "\\U%08x", (unsigned)character);
        text += length;
    }
}

static void put_float(FILE *file, double value)
{
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    fprintf(file, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

void oph_python_put_value(FILE *file, const json_t *value, bool is_float)
{
    if (json_is_array(value)) {
        fputc('(', file);
        for (size_t i = 0; i < json_array_size(value); i++) {
            fputs(i ? ", " : "", file);
            oph_python_put_value(file, json_array_get(value, i), is_float);
        }
        fputs(json_array_size(value) == 1 ? ",)" : ")", file);
    } else if (json_is_string(value)) { /* JSON spells inf and nan so too */
        fputs(is_float ? "float(\"" : "\"", file);
        oph_python_put_text(file, json_string_value(value), 0);
        fputs(is_float ? "\")" : "\"", file);
    } else if (json_is_boolean(value)) {
        fputs(json_is_true(value) ? "True" : "False", file);
    } else if (is_float) {
        put_float(file, json_number_value(value));
    } else {
        fprintf(file, "%lld", json_integer_value(value));
    }
}
