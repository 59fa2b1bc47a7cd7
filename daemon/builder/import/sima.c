/* Writes a SiMa op's code into a source, and the rest into a manifest. */
#include "sima.h"

#include "protocol/scanner.h"

#define KEYS "code func_name datatype compiler_flags constant_attrs"

/* JSON's numbers and truth values are YAML's too. */
static const char *spell(const struct oph_yaml *text)
{
    return text->plain ? text->text : oph_draft_scalar(text->text, false);
}

static oph_status write_constants(struct oph_draft *draft, const struct oph_yaml *constants,
                                  oph_error *err)
{
    if (constants && constants->count)
        oph_draft_line(draft, constants, "constants:");
    for (size_t i = 0; constants && i < constants->count; i++) {
        struct oph_yaml_entry entry = constants->entries[i];
        const char *text;
        OPH_TRY_AT(entry.key, oph_name_check(entry.key->text, err));
        OPH_TRY(oph_yaml_text(entry.value, entry.key->text, &text, err));
        oph_draft_line(draft, entry.value, "  %s: %s", spell(entry.key), spell(entry.value));
    }
    return OPH_OK;
}

static void write_map(struct oph_draft *draft, const struct oph_yaml *map, int indent)
{
    for (size_t i = 0; i < map->count; i++) {
        const struct oph_yaml *key = map->entries[i].key, *value = map->entries[i].value;
        bool nests = value->kind == OPH_YAML_MAP;
        oph_draft_line(draft, value, "%*s%s:%s%s", indent, "", spell(key), nests ? "" : " ",
                       nests ? "" : spell(value));
        write_map(draft, value, indent + 2);
    }
}

oph_status oph_sima_import(struct oph_draft *draft, const struct oph_yaml *root, oph_error *err)
{
    const struct oph_yaml *name = oph_yaml_get(root, "func_name");
    if (!name)
        return oph_yaml_fail(root, err, "the SiMa op has no \"func_name\"");
    OPH_TRY_AT(name, oph_name_check(name->text, err));
    struct oph_yaml *known = oph_yaml_new(root, OPH_YAML_MAP);
    for (size_t i = 0; i < root->count; i++)
        if (oph_text_is_among(root->entries[i].key->text, KEYS))
            oph_yaml_add(known, root->entries[i].key->text, root->entries[i].value);
    oph_draft_note_keys(draft, name->text, root, KEYS);
    const struct oph_yaml *manifest = known;
    OPH_TRY(oph_manifest_expand_sima(&manifest, err));

    const char *source = oph_pool_format("%s.c", name->text);
    const struct oph_yaml *flags = oph_yaml_get(manifest, "flags");
    oph_words_add(oph_draft_source(draft, source), oph_yaml_get(manifest, "code")->text);
    oph_draft_line(draft, name, "sources: [%s]", source);
    if (flags && *flags->text)
        oph_draft_line(draft, flags, "flags: %s", spell(flags));
    OPH_TRY(write_constants(draft, oph_yaml_get(manifest, "constants"), err));
    oph_draft_line(draft, name, "ops:");
    write_map(draft, oph_yaml_get(manifest, "ops"), 2);
    return oph_draft_check(draft, err);
}
