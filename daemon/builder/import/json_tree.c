/* jansson parses, but keeps no lines. It does keep the order, so a cursor can follow its values
 * through the text that it accepted. */
#include "trees.h"

#include <jansson.h>

#define SEPARATORS " \t\r\n,:]}"

struct cursor {
    const char *at;
    struct oph_yaml here;
};

/* Moves past the next string, number, word or opening bracket, and gives its start. */
static const char *step(struct cursor *cursor)
{
    for (; strchr(SEPARATORS, *cursor->at); cursor->at++)
        cursor->here.line += *cursor->at == '\n';
    const char *start = cursor->at++;
    if (*start == '"') {
        while (*cursor->at != '"')
            cursor->at += 1 + (*cursor->at == '\\');
        cursor->at++;
    } else if (*start != '[' && *start != '{') {
        cursor->at += strcspn(cursor->at, SEPARATORS);
    }
    return start;
}

static const struct oph_yaml *follow(struct cursor *cursor, json_t *json)
{
    const char *start = step(cursor), *name;
    struct oph_yaml *node = oph_yaml_new(&cursor->here, OPH_YAML_TEXT);
    json_t *item;
    if (json_is_object(json)) {
        node->kind = OPH_YAML_MAP;
        json_object_foreach (json, name, item) {
            step(cursor);
            oph_yaml_add(node, oph_pool_format("%s", name), follow(cursor, item));
        }
    } else if (json_is_array(json)) {
        node->kind = OPH_YAML_LIST;
        for (size_t i = 0; i < json_array_size(json); i++)
            oph_yaml_add(node, NULL, follow(cursor, json_array_get(json, i)));
    } else if (json_is_string(json)) {
        node->text = oph_pool_format("%s", json_string_value(json));
    } else {
        node->kind = json_is_null(json) ? OPH_YAML_NULL : OPH_YAML_TEXT;
        node->text = oph_pool_copy(start, (size_t)(cursor->at - start));
        node->plain = true;
    }
    return node;
}

oph_status oph_tree_of_json(const char *file, struct oph_bytes text,
                            const struct oph_yaml **out_root, oph_error *err)
{
    json_error_t error;
    /* As reals, integers past 63 bits are no error. */
    json_auto_t *json =
        json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error);
    if (!json)
        return oph_error_set(
            err, OPH_BUILD_ERROR, "%s:%d: this is not valid JSON: %s", file, OPH_MAX(error.line, 1),
            json_error_code(&error) == json_error_null_character ? "text must not hold a NUL"
                                                                 : error.text);
    *out_root = follow(&(struct cursor){text.data, {.file = file, .line = 1}}, json);
    return OPH_OK;
}
