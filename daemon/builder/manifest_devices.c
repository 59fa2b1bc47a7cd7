/* Reads an op's `devices` and `sync`, and makes its form for each device. */
#include "manifest.h"

#define CALL_KEYS "function abi args returns status"
#define CPU_KEYS CALL_KEYS " sources link " OPH_OP_COMPILER_KEYS
#define LAUNCH_KEYS "grid block shared_bytes"
#define DEVICE_KEYS CPU_KEYS " code program sync " LAUNCH_KEYS

static oph_status read_sync(const struct oph_yaml *map, bool *waits_for_device, oph_error *err)
{
    const struct oph_yaml *node = oph_yaml_get(map, "sync");
    const char *word;
    OPH_TRY(oph_yaml_text(node, "sync", &word, err));
    if (node && !oph_text_is_among(word, "stream device"))
        return oph_yaml_fail(node, err, "\"sync\" is stream or device, and got \"%.200s\"", word);
    *waits_for_device = node ? oph_streq(word, "device") : *waits_for_device;
    return OPH_OK;
}

/* A list stands for its items with commas between them. */
static oph_status read_sizes(const struct oph_yaml *entry, const char *key, const char **out_text,
                             oph_error *err)
{
    const struct oph_yaml *node = oph_yaml_get(entry, key), *list;
    OPH_TRY(oph_yaml_texts(node, key, &list, err));
    struct oph_words sizes = {0};
    for (size_t i = 0; i < list->count; i++)
        oph_words_add(&sizes, list->entries[i].value->text);
    *out_text = node ? oph_words_join(&sizes, ", ") : NULL;
    if (node && !oph_yaml_get(entry, "grid"))
        return oph_yaml_fail(node, err, "\"%s\" needs \"grid\"", key);
    return OPH_OK;
}

static oph_status read_launch(struct oph_manifest_op *form, oph_error *err)
{
    struct oph_launch_texts *texts = &form->launch;
    OPH_TRY(read_sizes(form->call, "grid", &texts->grid, err));
    OPH_TRY(read_sizes(form->call, "block", &texts->block, err));
    OPH_TRY(read_sizes(form->call, "shared_bytes", &texts->shared_bytes, err));
    if (!texts->grid)
        return OPH_OK;
    OPH_AUTO(oph_type_list_freep) struct oph_type_list *list = NULL;
    struct oph_launch_rule *rule = NULL;
    OPH_TRY_AT(oph_yaml_get(form->call, "grid"),
               oph_type_list_new(form->schema, &form->convention, &list, err)
                   ?: oph_launch_rule_new(form->schema, list, texts, &rule, err));
    oph_launch_rule_free(rule);
    return OPH_OK;
}

static oph_status read_program(struct oph_manifest_op *form, const struct oph_yaml *entry,
                               oph_error *err)
{
    const char *name;
    form->program = oph_yaml_get(entry, "program");
    OPH_TRY(oph_yaml_text(form->program, "program", &name, err));
    if (name && oph_yaml_get(entry, "grid"))
        return oph_yaml_fail(
            form->program, err,
            "\"program\" is for a host function; a kernel with \"grid\" is found in \"sources\"");
    if (name && oph_language_of(name) != oph_language_for(form->kind))
        return oph_yaml_fail(form->program, err, "\"program\" takes a %s file, and got \"%.200s\"",
                             form->kind == OPH_DEVICE_CUDA ? ".cu or .ptx" : ".cl", name);
    return OPH_OK;
}

static oph_status add_sources(struct oph_manifest_op *form, const struct oph_yaml *entry,
                              oph_error *err)
{
    const struct oph_yaml *lists[] = {form->sources, NULL};
    OPH_TRY(oph_manifest_read_sources(entry, false, &lists[1], err));
    struct oph_yaml *all = oph_yaml_new(entry, OPH_YAML_LIST);
    for (size_t k = 0; k < OPH_COUNT(lists); k++)
        for (size_t i = 0; i < lists[k]->count; i++)
            oph_yaml_add(all, NULL, lists[k]->entries[i].value);
    oph_yaml_add(all, NULL, form->program);
    form->sources = all;
    return OPH_OK;
}

/* The op's own keys for calling are the CPU's. */
static oph_status merge_calls(const struct oph_yaml *body, const struct oph_yaml *entry,
                              const struct oph_yaml **out_call, oph_error *err)
{
    struct oph_yaml *call = oph_yaml_new(body, OPH_YAML_MAP);
    struct oph_words keys = {0};
    oph_words_split(&keys, CALL_KEYS);
    for (size_t i = 0; i < keys.count; i++) {
        const struct oph_yaml *own = oph_yaml_get(body, keys.items[i]);
        const struct oph_yaml *inner = oph_yaml_get(entry, keys.items[i]);
        if (own && (inner || !entry))
            return oph_yaml_fail(own, err, "the op's own \"%s\" is for the CPU, %s", keys.items[i],
                                 inner ? "and \"cpu\" has one too"
                                       : "which \"devices\" does not list; move it under a device");
        oph_yaml_add(call, keys.items[i], own ?: inner);
    }
    *out_call = call;
    return OPH_OK;
}

static oph_status read_form(struct oph_manifest_op *form, const struct oph_yaml *entry,
                            oph_error *err)
{
    bool is_cpu = form->kind == OPH_DEVICE_CPU;
    const char *code;
    OPH_TRY(oph_yaml_check_keys(entry, is_cpu ? CPU_KEYS : DEVICE_KEYS, err));
    form->call = is_cpu ? form->call : entry;
    form->code = oph_yaml_get(entry, "code");
    OPH_TRY(oph_yaml_text(form->code, "code", &code, err));
    OPH_TRY(read_sync(entry, &form->waits_for_device, err));
    OPH_TRY(oph_manifest_read_call(form, err));
    OPH_TRY(oph_manifest_read_device_scope(entry, &form->device_scope, err));
    return read_program(form, entry, err) ?: add_sources(form, entry, err) ?: read_launch(form, err);
}

/* Leaves NULL for a kind that the op lacks. */
static oph_status find_entries(const struct oph_yaml *body,
                               const struct oph_yaml *out_entries[OPH_ANY_DEVICE], oph_error *err)
{
    const struct oph_yaml *node = oph_yaml_get(body, "devices"), *devices;
    OPH_TRY(oph_yaml_map(node, "devices", &devices, err));
    OPH_TRY(oph_yaml_check_keys(devices, "cpu cuda opencl", err));
    if (!devices->count)
        out_entries[OPH_DEVICE_CPU] = oph_yaml_new(body, OPH_YAML_MAP);
    for (size_t i = 0; i < devices->count; i++) {
        const struct oph_yaml *key = devices->entries[i].key, *value = devices->entries[i].value;
        const struct oph_yaml **entry = &out_entries[oph_device_kind_parse(key->text)];
        *entry = oph_yaml_new(key, OPH_YAML_MAP);
        if (value->kind != OPH_YAML_NULL)
            OPH_TRY(oph_yaml_map(value, key->text, entry, err));
    }
    for (size_t i = 0; i < body->count; i++) {
        const struct oph_yaml *key = body->entries[i].key;
        if (oph_text_is_among(key->text, LAUNCH_KEYS))
            return oph_yaml_fail(key, err, "\"%s\" belongs to a device under \"devices\"",
                                 key->text);
    }
    return OPH_OK;
}

oph_status oph_manifest_read_devices(struct oph_manifest_op *op, oph_error *err)
{
    const struct oph_yaml *entries[OPH_ANY_DEVICE] = {0};
    OPH_TRY(find_entries(op->body, entries, err));
    OPH_TRY(read_sync(op->body, &op->waits_for_device, err));
    OPH_TRY(merge_calls(op->body, entries[OPH_DEVICE_CPU], &op->call, err));
    const struct oph_manifest_op common = *op;
    op->schema->devices = 0;
    op->kind = OPH_DEVICE_CPU;
    OPH_EACH_DEVICE_KIND (kind) {
        if (!entries[kind])
            continue;
        struct oph_manifest_op *form = op;
        if (kind != OPH_DEVICE_CPU) {
            form = op->others[kind] = oph_pool_alloc(sizeof *form);
            *form = common;
            form->kind = kind;
        }
        op->schema->devices |= kind;
        OPH_TRY(read_form(form, entries[kind], err));
    }
    return OPH_OK;
}

const struct oph_manifest_op *oph_manifest_form(const struct oph_manifest_op *op, int kind)
{
    return !(op->schema->devices & kind) ? NULL : kind == OPH_DEVICE_CPU ? op : op->others[kind];
}
