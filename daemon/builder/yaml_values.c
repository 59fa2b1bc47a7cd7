/* Takes values of an expected kind from the tree, and adds to it. */
#include "yaml_tree.h"

#include "protocol/schema.h"

static const struct oph_yaml empty = {.text = ""};

const struct oph_yaml *oph_yaml_get(const struct oph_yaml *map, const char *key)
{
    for (size_t i = 0; map && map->kind == OPH_YAML_MAP && i < map->count; i++)
        if (oph_streq(map->entries[i].key->text, key))
            return map->entries[i].value->kind == OPH_YAML_NULL ? NULL : map->entries[i].value;
    return NULL;
}

struct oph_yaml *oph_yaml_new(const struct oph_yaml *place, enum oph_yaml_kind kind)
{
    struct oph_yaml *node = oph_pool_alloc(sizeof *node);
    *node = (struct oph_yaml){kind, place->file, place->line, .text = ""};
    return node;
}

struct oph_yaml *oph_yaml_new_text(const struct oph_yaml *place, const char *text)
{
    struct oph_yaml *node = oph_yaml_new(place, OPH_YAML_TEXT);
    node->text = text;
    return node;
}

void oph_yaml_add(struct oph_yaml *node, const char *key, const struct oph_yaml *value)
{
    if (value)
        *OPH_APPEND(node->entries, node->count) =
            (struct oph_yaml_entry){key ? oph_yaml_new_text(value, key) : NULL, value};
}

static oph_status wrong_kind(const struct oph_yaml *node, const char *what, const char *expected,
                             oph_error *err)
{
    static const char *const kinds[] = {
        [OPH_YAML_NULL] = "nothing", [OPH_YAML_LIST] = "a list", [OPH_YAML_MAP] = "a map"};
    const char *got =
        node->kind == OPH_YAML_TEXT ? oph_pool_format("\"%.200s\"", node->text) : kinds[node->kind];
    return oph_yaml_fail(node, err, "\"%.200s\" takes %s, and got %s", what, expected, got);
}

oph_status oph_yaml_text(const struct oph_yaml *node, const char *what, const char **out_text,
                         oph_error *err)
{
    *out_text = node ? node->text : NULL;
    return !node || node->kind == OPH_YAML_TEXT ? OPH_OK : wrong_kind(node, what, "text", err);
}

oph_status oph_yaml_bool(const struct oph_yaml *node, const char *what, bool *out_value,
                         oph_error *err)
{
    *out_value = node && oph_text_is_among(node->text, "true True TRUE yes Yes YES on On ON");
    if (!node || *out_value ||
        oph_text_is_among(node->text, "false False FALSE no No NO off Off OFF"))
        return OPH_OK;
    return wrong_kind(node, what, "true or false", err);
}

oph_status oph_yaml_map(const struct oph_yaml *node, const char *what,
                        const struct oph_yaml **out_map, oph_error *err)
{
    *out_map = node ? node : &empty;
    if (node && node->kind != OPH_YAML_MAP)
        return wrong_kind(node, what, "a map (\"name: value\", with the space)", err);
    return OPH_OK;
}

oph_status oph_yaml_texts(const struct oph_yaml *node, const char *what,
                          const struct oph_yaml **out_list, oph_error *err)
{
    *out_list = node ? node : &empty;
    if (node && node->kind != OPH_YAML_LIST) {
        struct oph_yaml *list = oph_yaml_new(node, OPH_YAML_LIST);
        oph_yaml_add(list, NULL, node);
        *out_list = list;
    }
    for (size_t i = 0; i < (*out_list)->count; i++) {
        const struct oph_yaml *item = (*out_list)->entries[i].value;
        if (item->kind != OPH_YAML_TEXT || !*item->text)
            return wrong_kind(item, what, "a list of texts", err);
    }
    return OPH_OK;
}

static oph_status unknown_key(const struct oph_yaml *map, struct oph_yaml_entry entry,
                              const char *known, oph_error *err)
{
    const char *key = entry.key->text;
    if (map->flow && entry.value->kind == OPH_YAML_NULL)
        return oph_yaml_fail(entry.key, err,
                             "unknown key \"%.200s\"; " OPH_YAML_COMMA_HINT " text that holds one",
                             key);
    struct oph_words keys = {0};
    oph_words_split(&keys, known);
    const char *nearest = oph_nearest_word(key, keys.items, keys.count);
    if (nearest)
        return oph_yaml_fail(entry.key, err, "unknown key \"%.200s\"; did you mean \"%s\"?", key,
                             nearest);
    return oph_yaml_fail(entry.key, err, "unknown key \"%.200s\"; the keys here are %s", key,
                         oph_text_replace(known, " ", ", "));
}

oph_status oph_yaml_check_keys(const struct oph_yaml *map, const char *known, oph_error *err)
{
    for (size_t i = 0; i < map->count; i++) {
        const struct oph_yaml *key = map->entries[i].key;
        if (!oph_text_is_among(key->text, known))
            return unknown_key(map, map->entries[i], known, err);
    }
    return OPH_OK;
}
