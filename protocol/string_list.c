/* Grows, searches and sorts a list of strings. */
#include "protocol/string_list.h"

oph_status oph_strings_add(struct oph_strings *strings, const char *text, oph_error *err)
{
    if ((strings->count & (strings->count - 1)) == 0) {
        char **items = reallocarray(strings->items, OPH_MAX(strings->count * 2, 1), sizeof *items);
        if (!items)
            return oph_error_no_memory(err);
        strings->items = items;
    }
    char *copy = strdup(text);
    if (!copy)
        return oph_error_no_memory(err);
    strings->items[strings->count++] = copy;
    return OPH_OK;
}

bool oph_strings_has(const struct oph_strings *strings, const char *text)
{
    for (size_t i = 0; i < strings->count; i++)
        if (oph_streq(strings->items[i], text))
            return true;
    return false;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void oph_strings_sort_from(struct oph_strings *strings, size_t first)
{
    if (strings->count > first)
        qsort(strings->items + first, strings->count - first, sizeof(char *), compare_strings);
}

void oph_strings_fini(struct oph_strings *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (struct oph_strings){0};
}
