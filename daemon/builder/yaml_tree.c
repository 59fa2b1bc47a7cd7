/* Builds the tree from libyaml's events, since its own loader has no limits. */
#include "yaml_tree.h"

#include "contract.h"

#include <yaml.h>

#define NODE_WEIGHT 32
#define MAX_WEIGHT (8 * OPH_MAX_MANIFEST_BYTES)

struct anchor {
    const char *name;
    const struct oph_yaml *node;
};

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *file;
    struct oph_bytes text;
    struct anchor *anchors;
    size_t n_anchors;
    size_t weight;
};

static void reader_fini(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
}

size_t oph_yaml_line_at(struct oph_bytes text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < OPH_MIN(offset, text.size); i++)
        line += text.data[i] == '\n';
    return line;
}

static const char *syntax_hint(const yaml_parser_t *parser, const char *context)
{
    if (strstr(context, "flow"))
        return "; " OPH_YAML_COMMA_HINT " a type there, as in {x: \"float32[N, D]\"}";
    if (strstr(context, "next token") || strstr(parser->problem, "tab"))
        return "; indent with spaces, not tabs, and put quotes around text that starts with a sign";
    if (strstr(parser->problem, "mapping values"))
        return "; check the indentation, and put quotes around text that holds \": \"";
    return "";
}

static oph_status syntax_error(const struct reader *reader, oph_error *err)
{
    const yaml_parser_t *parser = &reader->parser;
    struct oph_yaml place = {.file = reader->file, .line = parser->problem_mark.line + 1};
    if (!parser->problem)
        return oph_error_no_memory(err);
    if (parser->error == YAML_READER_ERROR) {
        place.line = oph_yaml_line_at(reader->text, parser->problem_offset);
        return oph_yaml_fail(&place, err, "%s; a manifest is text in UTF-8", parser->problem);
    }
    if (!parser->context)
        return oph_yaml_fail(&place, err, "%s%s", parser->problem, syntax_hint(parser, ""));
    return oph_yaml_fail(&place, err, "%s (%s from line %zu)%s", parser->problem, parser->context,
                         parser->context_mark.line + 1, syntax_hint(parser, parser->context));
}

static oph_status advance(struct reader *reader, oph_error *err)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ? OPH_OK : syntax_error(reader, err);
}

static oph_status spend(struct reader *reader, const struct oph_yaml *node, size_t weight,
                        oph_error *err)
{
    reader->weight += weight;
    if (reader->weight > MAX_WEIGHT)
        return oph_yaml_fail(node, err, "with its aliases spelt out, the manifest is over %zu MiB",
                             MAX_WEIGHT / OPH_MIB);
    return OPH_OK;
}

static const struct oph_yaml *find_key(const struct oph_yaml *map, const char *key)
{
    for (size_t i = 0; i < map->count; i++)
        if (oph_streq(map->entries[i].key->text, key))
            return map->entries[i].key;
    return NULL;
}

static oph_status add_entry(struct oph_yaml *node, struct oph_yaml_entry entry, oph_error *err)
{
    if (node->count == OPH_YAML_MAX_ENTRIES)
        return oph_yaml_fail(node, err, "a map or list has more than %d entries",
                             OPH_YAML_MAX_ENTRIES);
    *OPH_APPEND(node->entries, node->count) = entry;
    return OPH_OK;
}

static oph_status merge_map(struct oph_yaml *map, const struct oph_yaml *from, oph_error *err)
{
    if (from->kind != OPH_YAML_MAP)
        return oph_yaml_fail(from, err, "\"<<\" takes a map, or a list of maps");
    for (size_t i = 0; i < from->count; i++)
        if (!find_key(map, from->entries[i].key->text))
            OPH_TRY(add_entry(map, from->entries[i], err));
    return OPH_OK;
}

/* Merged keys take the place of `<<`, since order is an op's argument order. A key that the map
 * has itself gives the value. */
static oph_status resolve_merge(struct oph_yaml *map, oph_error *err)
{
    const struct oph_yaml own = *map;
    map->entries = NULL;
    map->count = 0;
    for (size_t i = 0; i < own.count; i++) {
        const struct oph_yaml *value = own.entries[i].value;
        if (!oph_streq(own.entries[i].key->text, "<<")) {
            size_t at = 0;
            while (at < map->count &&
                   !oph_streq(map->entries[at].key->text, own.entries[i].key->text))
                at++;
            if (at == map->count)
                OPH_TRY(add_entry(map, own.entries[i], err));
            else
                map->entries[at] = own.entries[i];
        } else if (value->kind != OPH_YAML_LIST) {
            OPH_TRY(merge_map(map, value, err));
        } else {
            for (size_t k = 0; k < value->count; k++)
                OPH_TRY(merge_map(map, value->entries[k].value, err));
        }
    }
    return OPH_OK;
}

static oph_status check_key(const struct oph_yaml *map, const struct oph_yaml *key, oph_error *err)
{
    if (key->kind == OPH_YAML_LIST || key->kind == OPH_YAML_MAP)
        return oph_yaml_fail(key, err, "a key must be text");
    const struct oph_yaml *first = find_key(map, key->text);
    if (first)
        return oph_yaml_fail(key, err, "the key \"%.200s\" comes twice, first on line %zu",
                             key->text, first->line);
    return OPH_OK;
}

static oph_status read_node(struct reader *reader, int depth, const struct oph_yaml **out_node,
                            oph_error *err);

static oph_status read_entries(struct reader *reader, struct oph_yaml *node, int depth,
                               oph_error *err)
{
    if (depth == OPH_YAML_MAX_DEPTH)
        return oph_yaml_fail(node, err, "the manifest nests more than %d deep", OPH_YAML_MAX_DEPTH);
    OPH_TRY(advance(reader, err));
    while (reader->event.type != YAML_SEQUENCE_END_EVENT &&
           reader->event.type != YAML_MAPPING_END_EVENT) {
        struct oph_yaml_entry entry = {0};
        if (node->kind == OPH_YAML_MAP) {
            OPH_TRY(read_node(reader, depth + 1, &entry.key, err));
            OPH_TRY(check_key(node, entry.key, err));
        }
        OPH_TRY(read_node(reader, depth + 1, &entry.value, err));
        OPH_TRY(add_entry(node, entry, err));
    }
    return node->kind == OPH_YAML_MAP && find_key(node, "<<") ? resolve_merge(node, err) : OPH_OK;
}

static oph_status read_scalar(struct reader *reader, struct oph_yaml *node, oph_error *err)
{
    const yaml_event_t *event = &reader->event;
    node->text = oph_pool_copy((const char *)event->data.scalar.value, event->data.scalar.length);
    node->plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && !event->data.scalar.tag;
    node->literal = event->data.scalar.style == YAML_LITERAL_SCALAR_STYLE;
    bool null = node->plain && (!*node->text || oph_text_is_among(node->text, "~ null Null NULL"));
    node->kind = null ? OPH_YAML_NULL : OPH_YAML_TEXT;
    if (strlen(node->text) != event->data.scalar.length)
        return oph_yaml_fail(node, err, "text must not hold a NUL");
    return spend(reader, node, event->data.scalar.length, err);
}

/* An anchor counts only once its node is whole, so there are no cycles. */
static oph_status read_alias(struct reader *reader, const struct oph_yaml *place,
                             const struct oph_yaml **out_node, oph_error *err)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    for (size_t i = reader->n_anchors; i-- > 0;) {
        if (oph_streq(reader->anchors[i].name, name)) {
            *out_node = reader->anchors[i].node;
            OPH_TRY(spend(reader, place, (*out_node)->weight, err));
            return advance(reader, err);
        }
    }
    return oph_yaml_fail(place, err, "the alias *%.200s names no anchor that ends before it", name);
}

/* Fills in what the node's first event tells, and gives its anchor or NULL. */
static oph_status start_node(struct reader *reader, struct oph_yaml *node, const char **out_anchor,
                             oph_error *err)
{
    const yaml_event_t *event = &reader->event;
    const yaml_char_t *anchor = event->data.scalar.anchor, *tag = event->data.scalar.tag;
    if (event->type == YAML_SEQUENCE_START_EVENT) {
        node->kind = OPH_YAML_LIST;
        node->flow = event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
        anchor = event->data.sequence_start.anchor;
        tag = event->data.sequence_start.tag;
    } else if (event->type == YAML_MAPPING_START_EVENT) {
        node->kind = OPH_YAML_MAP;
        node->flow = event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
        anchor = event->data.mapping_start.anchor;
        tag = event->data.mapping_start.tag;
    }
    *out_anchor = anchor ? oph_pool_format("%s", anchor) : NULL;
    if (tag && !oph_text_is_among(oph_text_after((const char *)tag, "tag:yaml.org,2002:"),
                                  "str int float bool seq map"))
        return oph_yaml_fail(node, err, "a manifest cannot use the tag %.200s", tag);
    return spend(reader, node, NODE_WEIGHT, err);
}

/* Starts on the node's first event, and ends on the one after its last. */
static oph_status read_node(struct reader *reader, int depth, const struct oph_yaml **out_node,
                            oph_error *err)
{
    struct oph_yaml *node = oph_pool_alloc(sizeof *node);
    *node = (struct oph_yaml){
        .file = reader->file, .line = reader->event.start_mark.line + 1, .text = ""};
    *out_node = node;
    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, node, out_node, err);

    size_t weight_before = reader->weight;
    const char *anchor;
    OPH_TRY(start_node(reader, node, &anchor, err));
    OPH_TRY(reader->event.type == YAML_SCALAR_EVENT ? read_scalar(reader, node, err)
                                                    : read_entries(reader, node, depth, err));
    node->weight = reader->weight - weight_before;
    if (anchor && reader->n_anchors == OPH_YAML_MAX_ENTRIES)
        return oph_yaml_fail(node, err, "there are more than %d anchors", OPH_YAML_MAX_ENTRIES);
    if (anchor)
        *OPH_APPEND(reader->anchors, reader->n_anchors) = (struct anchor){anchor, node};
    return advance(reader, err);
}

oph_status oph_yaml_parse(const char *file, struct oph_bytes text, const struct oph_yaml **out_root,
                          oph_error *err)
{
    OPH_AUTO(reader_fini) struct reader reader = {.file = file, .text = text};
    if (!yaml_parser_initialize(&reader.parser))
        return oph_error_no_memory(err);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text.data, text.size);

    /* Empty documents, as a stray `---` makes, do not count. */
    const struct oph_yaml *root = NULL, *node;
    OPH_TRY(advance(&reader, err));
    for (;;) {
        OPH_TRY(advance(&reader, err));
        if (reader.event.type == YAML_STREAM_END_EVENT)
            break;
        OPH_TRY(advance(&reader, err));
        OPH_TRY(read_node(&reader, 0, &node, err));
        if (node->kind != OPH_YAML_NULL && root)
            return oph_yaml_fail(node, err,
                                 "a manifest is one YAML document, and this is a second");
        root = node->kind == OPH_YAML_NULL ? root : node;
    }
    *out_root = root;
    return root ? OPH_OK : oph_error_set(err, OPH_BUILD_ERROR, "%s:1: the manifest is empty", file);
}
