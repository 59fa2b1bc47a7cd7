/* Feeds the tree to libyaml's emitter, which quotes whatever text needs it. */
#include "yaml_write.h"

#include <yaml.h>

static bool emit_text(yaml_emitter_t *emitter, const struct oph_yaml *node)
{
    bool is_null = node->kind == OPH_YAML_NULL;
    yaml_event_t event;
    /* Only quotes tell the text "null" from nothing, so what had them keeps them. */
    return yaml_scalar_event_initialize(
               &event, NULL, NULL, (const yaml_char_t *)(is_null ? "null" : node->text), -1, 1, 1,
               node->plain || is_null ? YAML_PLAIN_SCALAR_STYLE
                                      : YAML_DOUBLE_QUOTED_SCALAR_STYLE) &&
           yaml_emitter_emit(emitter, &event);
}

static bool emit(yaml_emitter_t *emitter, const struct oph_yaml *node)
{
    if (node->kind == OPH_YAML_TEXT || node->kind == OPH_YAML_NULL)
        return emit_text(emitter, node);
    bool is_map = node->kind == OPH_YAML_MAP;
    yaml_event_t event = {.type = is_map ? YAML_MAPPING_START_EVENT : YAML_SEQUENCE_START_EVENT};
    if (is_map)
        event.data.mapping_start.style = node->flow ? YAML_FLOW_MAPPING_STYLE : 0;
    else
        event.data.sequence_start.style = node->flow ? YAML_FLOW_SEQUENCE_STYLE : 0;
    bool good = yaml_emitter_emit(emitter, &event);
    for (size_t i = 0; good && i < node->count; i++)
        good = (!is_map || emit(emitter, node->entries[i].key)) &&
               emit(emitter, node->entries[i].value);
    event = (yaml_event_t){.type = is_map ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT};
    return good && yaml_emitter_emit(emitter, &event);
}

static int keep(void *pieces, unsigned char *bytes, size_t size)
{
    oph_words_add(pieces, oph_pool_copy((const char *)bytes, size));
    return 1;
}

oph_status oph_yaml_write(const struct oph_yaml *root, const char **out_text, oph_error *err)
{
    OPH_AUTO(yaml_emitter_delete) yaml_emitter_t emitter;
    if (!yaml_emitter_initialize(&emitter))
        return oph_error_no_memory(err);
    struct oph_words pieces = {0};
    yaml_emitter_set_output(&emitter, keep, &pieces);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    yaml_event_t start = {.type = YAML_DOCUMENT_START_EVENT, .data.document_start.implicit = 1};
    yaml_event_t end = {.type = YAML_DOCUMENT_END_EVENT, .data.document_end.implicit = 1};
    if (!yaml_emitter_emit(&emitter, &(yaml_event_t){.type = YAML_STREAM_START_EVENT}) ||
        !yaml_emitter_emit(&emitter, &start) || !emit(&emitter, root) ||
        !yaml_emitter_emit(&emitter, &end) ||
        !yaml_emitter_emit(&emitter, &(yaml_event_t){.type = YAML_STREAM_END_EVENT}))
        return oph_yaml_fail(root, err, "cannot write the manifest again: %s",
                             emitter.problem ?: "out of memory");
    *out_text = oph_words_join(&pieces, "");
    return OPH_OK;
}
