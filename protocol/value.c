/* Flat, a bool is a byte and a number eight. A str is its characters, with a NUL inside a list. A
 * list is its elements, after their count inside another list. */
#include "protocol/value.h"

#include <inttypes.h>
#include <locale.h>

#define WORD sizeof(int64_t)

oph_value oph_value_element(oph_attr_type type, const oph_value *list, int64_t index)
{
    switch (type) {
    case OPH_ATTR_BOOL_LIST:
        return (oph_value){.b = list->bools.data[index]};
    case OPH_ATTR_INT_LIST:
        return (oph_value){.i = list->ints.data[index]};
    case OPH_ATTR_FLOAT_LIST:
        return (oph_value){.f = list->floats.data[index]};
    case OPH_ATTR_STR_LIST:
        return (oph_value){.s = list->strs.data[index]};
    default:
        return (oph_value){.ints = list->int_lists.data[index]};
    }
}

static size_t framing_size(oph_attr_type list_type)
{
    return list_type == OPH_ATTR_STR_LIST ? 1 : list_type == OPH_ATTR_INT_LIST_LIST ? WORD : 0;
}

#define MALFORMED SIZE_MAX

/* Stops counting past the limit. */
size_t oph_value_flat_size(oph_attr_type type, const oph_value *value)
{
    if (type == OPH_ATTR_STR)
        return value->s ? strnlen(value->s, OPH_MAX_VALUE_BYTES + 1) : MALFORMED;
    if (!oph_attr_is_list(type))
        return type == OPH_ATTR_BOOL ? 1 : WORD;
    if (value->ints.count < 0 || (value->ints.count && !value->ints.data))
        return MALFORMED;
    size_t total = 0;
    for (int64_t i = 0; i < value->ints.count && total <= OPH_MAX_VALUE_BYTES; i++) {
        oph_value element = oph_value_element(type, value, i);
        size_t size = oph_value_flat_size(oph_attr_element_type(type), &element);
        total = size == MALFORMED ? MALFORMED : total + framing_size(type) + size;
    }
    return total;
}

oph_status oph_attr_check(const oph_attr *attr, oph_error *err)
{
    if ((unsigned)attr->type > OPH_ATTR_INT_LIST_LIST)
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "attribute \"%s\" has the unknown type %d",
                             attr->name, (int)attr->type);
    size_t size = oph_value_flat_size(attr->type, &attr->value);
    if (size == MALFORMED)
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "attribute \"%s\" %s", attr->name,
                             attr->type == OPH_ATTR_STR ? "is NULL, expected a str"
                                                        : "has a NULL or a negative count in it");
    if (size > OPH_MAX_VALUE_BYTES)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "attribute \"%s\" is too long: a call's strings and lists are limited "
                             "to %zu bytes together",
                             attr->name, OPH_MAX_VALUE_BYTES);
    return OPH_OK;
}

char *oph_value_flatten(oph_attr_type type, const oph_value *value, char *flat)
{
    if (!oph_attr_is_list(type))
        return mempcpy(flat, type == OPH_ATTR_STR ? (const void *)value->s : value,
                       oph_value_flat_size(type, value));
    for (int64_t i = 0; i < value->ints.count; i++) {
        oph_value element = oph_value_element(type, value, i);
        if (type == OPH_ATTR_INT_LIST_LIST)
            flat = mempcpy(flat, &element.ints.count, WORD);
        flat = oph_value_flatten(oph_attr_element_type(type), &element, flat);
        if (type == OPH_ATTR_STR_LIST)
            *flat++ = '\0';
    }
    return flat;
}

size_t oph_value_room(oph_attr_type type, size_t flat_size)
{
    size_t most_headers = type == OPH_ATTR_STR_LIST        ? flat_size * sizeof(char *)
                          : type == OPH_ATTR_INT_LIST_LIST ? flat_size / WORD * sizeof(oph_int_list)
                                                           : 0;
    return oph_round_up(flat_size + 1, WORD) + most_headers;
}

static bool revive_strs(const char *flat, size_t size, const char **headers, oph_value *out_value)
{
    out_value->strs.data = headers;
    for (const char *at = flat; at < flat + size; at += strlen(at) + 1)
        headers[out_value->strs.count++] = at;
    return !size || !flat[size - 1];
}

static bool revive_int_lists(const int64_t *word, size_t n_words, oph_int_list *headers,
                             oph_value *out_value)
{
    out_value->int_lists.data = headers;
    for (const int64_t *end = word + n_words; word < end; word += 1 + *word) {
        if (*word < 0 || *word >= end - word)
            return false;
        headers[out_value->int_lists.count++] = (oph_int_list){word + 1, *word};
    }
    return true;
}

bool oph_value_revive(oph_attr_type type, char *room, size_t flat_size, oph_value *out_value)
{
    void *headers = room + oph_round_up(flat_size + 1, WORD);
    room[flat_size] = '\0';
    *out_value = (oph_value){.reserved = {0}};
    switch (type) {
    case OPH_ATTR_STR:
        out_value->s = room;
        return true;
    case OPH_ATTR_BOOL_LIST:
        for (size_t i = 0; i < flat_size; i++)
            room[i] = (char)(room[i] != 0);
        out_value->bools = (oph_bool_list){(const bool *)room, (int64_t)flat_size};
        return true;
    case OPH_ATTR_INT_LIST:
    case OPH_ATTR_FLOAT_LIST:
        out_value->ints = (oph_int_list){(const int64_t *)room, (int64_t)(flat_size / WORD)};
        return flat_size % WORD == 0;
    case OPH_ATTR_STR_LIST:
        return revive_strs(room, flat_size, headers, out_value);
    case OPH_ATTR_INT_LIST_LIST:
        return flat_size % WORD == 0 &&
               revive_int_lists((const int64_t *)room, flat_size / WORD, headers, out_value);
    default:
        memcpy(out_value, room, OPH_MIN(flat_size, WORD));
        return true;
    }
}

/* With the fewest digits that give the value back. */
static void print_float(FILE *file, double value)
{
    char text[32];
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    uselocale(before);
    if (plain)
        freelocale(plain);
    fprintf(file, "%s%s", text, text[strspn(text, "-0123456789")] ? "" : ".0");
}

static void print_str(FILE *file, const char *text)
{
    fputc('"', file);
    static const char specials[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        const char *special = strchr(specials, *at);
        if (special)
            fprintf(file, "\\%c", letters[special - specials]);
        else
            fprintf(file, *at < ' ' || *at == 0x7f ? "\\x%02x" : "%c", *at);
    }
    fputc('"', file);
}

void oph_value_print(FILE *file, oph_attr_type type, const oph_value *value)
{
    if (type == OPH_ATTR_BOOL) {
        fputs(value->b ? "true" : "false", file);
    } else if (type == OPH_ATTR_INT) {
        fprintf(file, "%" PRId64, value->i);
    } else if (type == OPH_ATTR_FLOAT) {
        print_float(file, value->f);
    } else if (type == OPH_ATTR_STR) {
        print_str(file, value->s);
    } else {
        fputc('[', file);
        for (int64_t i = 0; i < value->ints.count; i++) {
            oph_value element = oph_value_element(type, value, i);
            fputs(i ? ", " : "", file);
            oph_value_print(file, oph_attr_element_type(type), &element);
        }
        fputc(']', file);
    }
}
