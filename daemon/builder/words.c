/* Lists of strings, and small tests on text. */
#include "words.h"

#include <ctype.h>

void oph_words_add(struct oph_words *words, const char *word)
{
    *OPH_APPEND(words->items, words->count) = word;
}

void oph_words_extend(struct oph_words *words, const struct oph_words *more)
{
    for (size_t i = 0; i < more->count; i++)
        oph_words_add(words, more->items[i]);
}

bool oph_words_has(const struct oph_words *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++)
        if (oph_streq(words->items[i], word))
            return true;
    return false;
}

void oph_words_add_new(struct oph_words *words, const char *word)
{
    if (!oph_words_has(words, word))
        oph_words_add(words, word);
}

char *oph_words_join(const struct oph_words *words, const char *separator)
{
    size_t size = 1;
    for (size_t i = 0; i < words->count; i++)
        size += strlen(words->items[i]) + strlen(separator);
    char *text = oph_pool_alloc(size), *end = text;
    for (size_t i = 0; i < words->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), words->items[i]);
    return text;
}

bool oph_words_split(struct oph_words *words, const char *text)
{
    char *out = oph_pool_alloc(strlen(text) + 1), quote = 0;
    while (*(text += strspn(text, " \t\r\n"))) {
        oph_words_add(words, out);
        for (; *text && (quote || !strchr(" \t\r\n", *text)); text++) {
            bool escapes = *text == '\\' && text[1] && quote != '\'';
            if (escapes && (!quote || text[1] == '"' || text[1] == '\\'))
                *out++ = *++text;
            else if (*text == quote)
                quote = 0;
            else if (!quote && (*text == '"' || *text == '\''))
                quote = *text;
            else
                *out++ = *text;
        }
        out++;
    }
    return !quote;
}

const char *oph_text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool oph_text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && oph_streq(text + length - tail, suffix);
}

bool oph_text_is_among(const char *word, const char *list)
{
    for (size_t length; word && *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        if (strncmp(word, list, length) == 0 && !word[length])
            return true;
    }
    return false;
}

bool oph_text_is_identifier(const char *text)
{
    const char *end = text;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    return end > text && !*end && !isdigit((unsigned char)*text);
}

bool oph_text_is_label(const char *text, size_t max_length)
{
    const char *end = text;
    while (isalnum((unsigned char)*end) || (*end && strchr("._-+", *end)))
        end++;
    return end > text && !*end && (size_t)(end - text) <= max_length;
}

char *oph_text_in_capitals(const char *text)
{
    char *copy = oph_pool_format("%s", text);
    for (char *c = copy; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    return copy;
}

char *oph_text_in_small_letters(const char *text)
{
    char *copy = oph_pool_format("%s", text);
    for (char *c = copy; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return copy;
}

char *oph_text_replace(const char *text, const char *from, const char *to)
{
    size_t count = 0, from_length = strlen(from);
    for (const char *at = text; (at = strstr(at, from)); at += from_length)
        count++;
    char *result = oph_pool_alloc(strlen(text) + count * strlen(to) + 1), *out = result;
    for (const char *at; (at = strstr(text, from)); text = at + from_length)
        out = stpcpy(mempcpy(out, text, (size_t)(at - text)), to);
    stpcpy(out, text);
    return result;
}
