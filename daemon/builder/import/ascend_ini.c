/* Reads one section of an Ascend ops-info file. */
#include "ascend.h"

#include "protocol/scanner.h"

struct section {
    struct oph_ascend_op *op;
    struct oph_yaml unread; /* a map */
};

/* In any case, since Python's configparser writes keys in small letters. An exact match wins. */
static struct oph_yaml_entry *find(const struct section *section, const char *group,
                                   const char *field)
{
    const char *key = oph_pool_format("%s.%s", group, field);
    struct oph_yaml_entry *found = NULL;
    for (size_t i = 0; i < section->unread.count; i++) {
        struct oph_yaml_entry *entry = &section->unread.entries[i];
        if (oph_streq(entry->key->text, key))
            return entry;
        if (!found && strcasecmp(entry->key->text, key) == 0)
            found = entry;
    }
    return found;
}

/* Marks the key as read. NULL when it is absent. */
static const struct oph_yaml *take(struct section *section, const char *group, const char *field)
{
    struct oph_yaml_entry *entry = find(section, group, field);
    if (!entry)
        return NULL;
    const struct oph_yaml *value = entry->value;
    size_t n_later = --section->unread.count - (size_t)(entry - section->unread.entries);
    memmove(entry, entry + 1, n_later * sizeof *entry);
    return value;
}

static const struct oph_yaml *take_filled(struct section *section, const char *group,
                                          const char *field)
{
    const struct oph_yaml *value = take(section, group, field);
    return value && *value->text ? value : NULL;
}

/* For a key that asks for nothing when it has this value, and is otherwise reported as left out. */
static void take_if(struct section *section, const char *group, const char *field, const char *idle)
{
    const struct oph_yaml_entry *entry = find(section, group, field);
    if (entry && strcasecmp(entry->value->text, idle) == 0)
        take(section, group, field);
}

static oph_status take_flag(struct section *section, const char *group, const char *field,
                            bool *out_flag, oph_error *err)
{
    const struct oph_yaml *value = take_filled(section, group, field);
    *out_flag = value && strcasecmp(value->text, "true") == 0;
    if (value && !*out_flag && strcasecmp(value->text, "false") != 0)
        return oph_yaml_fail(value, err, "%s.%s is \"%.200s\", expected true or false", group,
                             field, value->text);
    return OPH_OK;
}

static oph_status read_value_depend(struct section *section, const char *group, bool *out_values,
                                    oph_error *err)
{
    const struct oph_yaml *value = take_filled(section, group, "valueDepend");
    const char *word = value ? oph_text_in_small_letters(value->text) : "ignored";
    *out_values = oph_text_is_among(word, "required optional true");
    if (value && !*out_values && !oph_text_is_among(word, "ignored false"))
        return oph_yaml_fail(value, err,
                             "%s.valueDepend is \"%.200s\", expected required, optional or ignored",
                             group, value->text);
    return OPH_OK;
}

static oph_status read_tensor(struct section *section, const char *group,
                              struct oph_ascend_tensor *tensor, oph_error *err)
{
    const struct oph_yaml *formats = take_filled(section, group, "format");
    if (formats)
        take_if(section, group, "unknownshape_format", formats->text);
    else
        formats = take_filled(section, group, "unknownshape_format");
    OPH_TRY(oph_ascend_split(formats, &tensor->formats, err));
    OPH_TRY(oph_ascend_split(take_filled(section, group, "dtype"), &tensor->dtypes, err));
    tensor->param_type = take_filled(section, group, "paramType");
    take_if(section, group, "shape", "all");
    if (!tensor->is_output)
        return read_value_depend(section, group, &tensor->values, err);
    tensor->init = take_filled(section, group, "initValue");
    return take_flag(section, group, "outputShapeDependOnCompute", &tensor->computed_shape, err);
}

/* Skipping such a key would drop a tensor, or leave the order of the others open. */
static oph_status refuse_strays(const struct section *section, const char *role, size_t count,
                                oph_error *err)
{
    for (size_t i = 0; i < section->unread.count; i++) {
        const struct oph_yaml *key = section->unread.entries[i].key;
        const char *number = oph_text_after(oph_text_in_small_letters(key->text), role);
        char *end;
        if (!number || !oph_is_digit(*number))
            continue;
        bool is_read = strtoull(number, &end, 10) < count && (*number != '0' || end == number + 1);
        if (*end == '.' && !is_read)
            return oph_yaml_fail(key, err, "there is %.200s, but no %s%zu.name", key->text, role,
                                 count);
    }
    return OPH_OK;
}

static oph_status read_tensors(struct section *section, const char *role, oph_error *err)
{
    struct oph_ascend_op *op = section->op;
    for (size_t count = 0;; count++) {
        const char *group = oph_pool_format("%s%zu", role, count);
        const struct oph_yaml *name = take(section, group, "name");
        if (!name)
            return refuse_strays(section, role, count, err);
        struct oph_ascend_tensor *tensor = OPH_APPEND(op->tensors, op->n_tensors);
        tensor->given_name = name;
        tensor->is_output = oph_streq(role, "output");
        OPH_TRY(read_tensor(section, group, tensor, err));
    }
}

static oph_status read_attrs(struct section *section, oph_error *err)
{
    const struct oph_yaml *names;
    struct oph_words seen = {0};
    OPH_TRY(oph_ascend_split(take_filled(section, "attr", "list"), &names, err));
    for (size_t i = 0; names && i < names->count; i++) {
        const struct oph_yaml *name = names->entries[i].value;
        const char *group = oph_pool_format("attr_%s", name->text);
        OPH_TRY_AT(name, oph_name_check(name->text, err));
        if (oph_words_has(&seen, name->text))
            return oph_yaml_fail(name, err, "attr.list has \"%.200s\" twice", name->text);
        oph_words_add(&seen, name->text);
        struct oph_ascend_attr *attr = OPH_APPEND(section->op->attrs, section->op->n_attrs);
        attr->given_name = name;
        attr->given_type = take_filled(section, group, "type");
        attr->param_type = take_filled(section, group, "paramType");
        attr->default_value = take(section, group, "defaultValue");
        take_if(section, group, "value", "all");
        if (!attr->given_type)
            return oph_yaml_fail(name, err, "attr.list has \"%.200s\", but there is no %.200s.type",
                                 name->text, group);
    }
    return OPH_OK;
}

static oph_status read_flags(struct section *section, oph_error *err)
{
    struct oph_ascend_op *op = section->op;
    op->stem = take_filled(section, "opFile", "value");
    op->interface = take_filled(section, "opInterface", "value");
    /* One build serves every shape and rank here anyway. */
    take_if(section, "dynamicShapeSupport", "flag", "true");
    take_if(section, "dynamicRankSupport", "flag", "true");
    OPH_TRY(take_flag(section, "dynamicFormat", "flag", &op->picks_dtypes, err));
    return take_flag(section, "needCheckSupport", "flag", &op->has_check, err);
}

oph_status oph_ascend_read_section(struct oph_draft *draft, struct oph_yaml_entry entry,
                                   struct oph_ascend_op *out_op, oph_error *err)
{
    struct section section = {out_op, .unread = {.kind = OPH_YAML_MAP}};
    for (size_t i = 0; i < entry.value->count; i++) {
        const struct oph_yaml *key = entry.value->entries[i].key;
        if (oph_text_after(oph_text_in_small_letters(key->text), "opinfo."))
            return oph_yaml_fail(key, err,
                                 "%.200s belongs to the AI-CPU dialect, which cannot be imported; "
                                 "give an AI Core file (aic-CHIP-ops-info.ini) or msopgen JSON",
                                 key->text);
        *OPH_APPEND(section.unread.entries, section.unread.count) = entry.value->entries[i];
    }
    out_op->place = entry.key;
    out_op->is_ini = true;
    OPH_TRY(read_tensors(&section, "input", err));
    OPH_TRY(read_tensors(&section, "output", err));
    OPH_TRY(read_attrs(&section, err));
    OPH_TRY(read_flags(&section, err));
    oph_draft_note_keys(draft, entry.key->text, &section.unread, "");
    return OPH_OK;
}
