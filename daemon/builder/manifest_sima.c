/* Takes a SiMa op, a dict with `func_name` and `code`, for the manifest that it stands for. */
#include "manifest.h"

#define KEYS "code func_name datatype compiler_flags constant_attrs"

static bool is_sima(const struct oph_yaml *root)
{
    if (oph_yaml_get(root, "ops"))
        return false;
    for (size_t i = 0; i < root->count; i++)
        if (!oph_streq(root->entries[i].key->text, "code") &&
            oph_text_is_among(root->entries[i].key->text, KEYS))
            return true;
    return false;
}

static oph_status need_text(const struct oph_yaml *dict, const char *key,
                            const struct oph_yaml **out_node, oph_error *err)
{
    const char *text;
    *out_node = oph_yaml_get(dict, key);
    if (!*out_node)
        return oph_yaml_fail(dict, err, "the SiMa op has no \"%s\"", key);
    return oph_yaml_text(*out_node, key, &text, err);
}

/* Such a list is for joining with spaces, so an item may be empty, or several flags. */
static oph_status read_flags(const struct oph_yaml *node, const struct oph_yaml **out_flags,
                             oph_error *err)
{
    const char *text;
    *out_flags = node;
    if (!node || node->kind != OPH_YAML_LIST)
        return oph_yaml_text(node, "compiler_flags", &text, err);
    struct oph_words items = {0};
    for (size_t i = 0; i < node->count; i++)
        OPH_TRY(oph_yaml_text(node->entries[i].value, "compiler_flags",
                              OPH_APPEND(items.items, items.count), err));
    *out_flags = oph_yaml_new_text(node, oph_words_join(&items, " "));
    return OPH_OK;
}

static oph_status read_op(const struct oph_yaml *dict, struct oph_yaml *ops, oph_error *err)
{
    const struct oph_yaml *name, *dtype;
    OPH_TRY(need_text(dict, "func_name", &name, err));
    OPH_TRY(need_text(dict, "datatype", &dtype, err));
    if (!oph_dtype_parse(dtype->text, &(oph_dtype){0}))
        return oph_yaml_fail(dtype, err,
                             "\"datatype\" takes a dtype by its full name, such as float32, and "
                             "got \"%.200s\"",
                             dtype->text);
    struct oph_yaml *op = oph_yaml_new(name, OPH_YAML_MAP);
    struct oph_yaml *outputs = oph_yaml_new(dtype, OPH_YAML_MAP);
    oph_yaml_add(outputs, "out", dtype);
    oph_yaml_add(op, "abi", oph_yaml_new_text(name, "flat"));
    oph_yaml_add(op, "outputs", outputs);
    oph_yaml_add(ops, name->text, op);
    return OPH_OK;
}

oph_status oph_manifest_expand_sima(const struct oph_yaml **root, oph_error *err)
{
    const struct oph_yaml *dict = *root, *code, *flags, *constants;
    if (!is_sima(dict))
        return OPH_OK;
    struct oph_yaml *manifest = oph_yaml_new(dict, OPH_YAML_MAP);
    struct oph_yaml *ops = oph_yaml_new(dict, OPH_YAML_MAP);
    const struct oph_yaml *given = oph_yaml_get(dict, "constant_attrs");
    OPH_TRY(oph_yaml_check_keys(dict, KEYS, err));
    OPH_TRY(need_text(dict, "code", &code, err));
    OPH_TRY(read_flags(oph_yaml_get(dict, "compiler_flags"), &flags, err));
    OPH_TRY(oph_yaml_map(given, "constant_attrs", &constants, err));
    OPH_TRY(read_op(dict, ops, err));
    oph_yaml_add(manifest, "code", code);
    oph_yaml_add(manifest, "flags", flags);
    oph_yaml_add(manifest, "constants", given);
    oph_yaml_add(manifest, "ops", ops);
    *root = manifest;
    return OPH_OK;
}
