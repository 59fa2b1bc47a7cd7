/* Compiles every variant for each target, and puts the libraries, the data files, an index and a
 * new manifest into a pack. */
#include "prebuild.h"

#include "contract.h"
#include "drivers.h"
#include "elf_file.h"
#include "names.h"
#include "recipe.h"
#include "target.h"
#include "unpack.h"
#include "yaml_write.h"

#define NAME_DIGITS 16
#define MANIFEST_HEADING "# Written by \"ophost build\". Edit the plugin that it was made from.\n"

struct making {
    struct oph_workshop *workshop;
    const struct oph_manifest *manifest;
    const struct oph_order *order;
    struct oph_prebuilt *result;
    json_t *files; /* the index's */
    size_t size_bytes;
};

static oph_status add_file(struct making *making, const char *name, struct oph_bytes content,
                           oph_error *err)
{
    struct oph_pack *pack = &making->result->pack;
    if (json_object_get(making->files, name))
        return OPH_OK;
    making->size_bytes += content.size;
    if (making->size_bytes > OPH_MAX_VERSION_BYTES - OPH_MAX_INDEX_BYTES)
        return oph_error_set(err, OPH_BUILD_ERROR, "with %s the built plugin is over %zu GiB", name,
                             OPH_MAX_VERSION_BYTES / OPH_GIB);
    if (!oph_name_is_valid(name) ||
        json_object_set_new(making->files, name, json_string(oph_hash_bytes(content).text)) != 0)
        return oph_error_set(err, OPH_BUILD_ERROR, "a built plugin cannot have a file named %s",
                             name);
    *OPH_APPEND(pack->files, pack->n_files) = (struct oph_pack_file){name, content};
    return OPH_OK;
}

static struct oph_yaml *plain(const struct oph_yaml *place, const char *text)
{
    struct oph_yaml *node = oph_yaml_new_text(place, text);
    node->plain = true;
    return node;
}

static void put(struct oph_yaml *map, struct oph_yaml_entry entry)
{
    *OPH_APPEND(map->entries, map->count) = entry;
}

static const struct oph_yaml *built_devices(const struct oph_yaml *devices)
{
    struct oph_yaml *all = oph_yaml_new(devices, OPH_YAML_MAP);
    for (size_t i = 0; i < devices->count; i++) {
        const struct oph_yaml *old = devices->entries[i].value;
        struct oph_yaml *entry = oph_yaml_new(old, OPH_YAML_MAP);
        for (size_t k = 0; k < old->count; k++)
            if (!oph_text_is_among(old->entries[k].key->text,
                                   "sources code link " OPH_OP_COMPILER_KEYS))
                put(entry, old->entries[k]);
        put(all, (struct oph_yaml_entry){devices->entries[i].key, entry});
    }
    return all;
}

/* The kinds of device for which it is built from source. */
static int compiled_kinds(const struct oph_manifest *manifest, const struct oph_manifest_op *op)
{
    int kinds = 0;
    for (size_t i = 0; i < manifest->n_forms; i++)
        if (manifest->forms[i]->schema == op->schema &&
            oph_manifest_compiles(manifest, manifest->forms[i]))
            kinds |= manifest->forms[i]->kind;
    return kinds;
}

/* As in any library, its hooks go by their symbols. */
static const struct oph_yaml *built_op(const struct oph_manifest_op *op, bool compiles)
{
    struct oph_yaml *body = oph_yaml_new(op->body, OPH_YAML_MAP);
    for (size_t i = 0; i < op->body->count; i++) {
        struct oph_yaml_entry entry = op->body->entries[i];
        for (size_t k = 0; compiles && k < OPH_HOOK_COUNT; k++)
            if (op->hooks[k] && oph_streq(entry.key->text, oph_hook_key(k)))
                entry.value =
                    plain(entry.value, oph_pool_format(OPH_NATIVE_PREFIX "%s", entry.value->text));
        if (oph_streq(entry.key->text, "devices"))
            entry.value = built_devices(entry.value);
        if (!oph_text_is_among(entry.key->text, "sources " OPH_OP_COMPILER_KEYS))
            put(body, entry);
    }
    return body;
}

static const struct oph_yaml *built_manifest(const struct making *making)
{
    const struct oph_manifest *manifest = making->manifest;
    const struct oph_yaml *old = manifest->root;
    struct oph_yaml *root = oph_yaml_new(old, OPH_YAML_MAP), *ops = oph_yaml_new(old, OPH_YAML_MAP);
    put(root, (struct oph_yaml_entry){plain(old, "built"), plain(old, OPH_BUILT_INDEX)});
    for (size_t i = 0; i < old->count; i++) {
        struct oph_yaml_entry entry = old->entries[i];
        const char *name = oph_name_join("", entry.value->text);
        if (manifest->library && oph_streq(entry.key->text, "library") &&
            oph_pack_find(&making->workshop->snapshot->pack, name))
            entry.value = oph_yaml_new_text(old, oph_build_portable_name(making->workshop, name));
        if (!oph_text_is_among(entry.key->text, "ops built sources code " OPH_PLUGIN_COMPILER_KEYS))
            put(root, entry);
    }
    for (size_t i = 0; i < manifest->n_ops; i++) {
        const struct oph_manifest_op *op = &manifest->ops[i];
        put(ops, (struct oph_yaml_entry){op->place, built_op(op, compiled_kinds(manifest, op))});
    }
    put(root, (struct oph_yaml_entry){plain(old, "ops"), ops});
    return root;
}

static oph_status add_manifest(struct making *making, oph_error *err)
{
    const char *text;
    OPH_TRY(oph_yaml_write(built_manifest(making), &text, err));
    text = oph_pool_format(MANIFEST_HEADING "%s", text);
    struct oph_bytes content = {text, strlen(text)};
    /* With its aliases spelt out, it may be past a limit. */
    OPH_TRY(oph_manifest_parse("the built plugin's manifest", content, NULL,
                               &(struct oph_manifest){0}, err));
    return add_file(making, OPH_MANIFEST_NAME, content, err);
}

static oph_status add_data(struct making *making, const struct oph_yaml *item, oph_error *err)
{
    const char *name = oph_name_join("", item->text), *path = oph_pool_format("/%s/", item->text);
    if (strstr(path, "/../"))
        return oph_yaml_fail(item, err,
                             "a built plugin is one folder, so the data file %s cannot have \"..\" "
                             "in its name; make a link to it in the plugin's folder",
                             item->text);
    if (oph_streq(name, OPH_MANIFEST_NAME) ||
        oph_text_after(oph_pool_format("%s/", name), OPH_BUILT_FOLDER "/"))
        return oph_yaml_fail(item, err, "a built plugin needs the name %s for itself", name);
    return add_file(making, name, oph_pack_find(&making->workshop->snapshot->pack, name)->content,
                    err);
}

static oph_status add_own_files(struct making *making, oph_error *err)
{
    OPH_TRY(add_manifest(making, err));
    for (size_t i = 0; i < making->manifest->data->count; i++)
        OPH_TRY(add_data(making, making->manifest->data->entries[i].value, err));
    const struct oph_pack *pack = &making->workshop->snapshot->pack;
    for (size_t i = 0; i < pack->n_files; i++) {
        const struct oph_pack_file *file = &pack->files[i];
        if (oph_elf_parse("", file->content, &(struct oph_elf){0}, NULL) == OPH_OK)
            OPH_TRY(add_file(making, oph_build_portable_name(making->workshop, file->name),
                             file->content, err));
    }
    return OPH_OK;
}

static oph_status count_builds(const struct making *making, oph_error *err)
{
    const struct oph_order *order = making->order;
    size_t count = 0;
    for (size_t i = 0; i < making->manifest->n_ops; i++) {
        const struct oph_manifest_op *op = &making->manifest->ops[i];
        if (op->schema->traits & OPH_IS_SPECIALIZED)
            return oph_yaml_fail(oph_yaml_get(op->body, "specialize"), err,
                                 "op \"%s\" is compiled for each shape that it meets, so it cannot "
                                 "be built ahead",
                                 op->schema->name);
        if (op->schema->traits & OPH_IS_TYPED)
            return oph_yaml_fail(oph_yaml_get(op->body, "specialize") ?: op->place, err,
                                 "op \"%s\" is compiled for each set of dtypes and ranks that it "
                                 "meets, so it cannot "
                                 "be built ahead",
                                 op->schema->name);
        int kinds = compiled_kinds(making->manifest, op);
        if (kinds && kinds != op->schema->devices &&
            (op->schema->traits & (OPH_HAS_INFER | OPH_HAS_CHECK | OPH_HAS_CREATE)))
            return oph_yaml_fail(op->place, err,
                                 "op \"%s\" has hooks both in \"library\" and in sources, so it "
                                 "cannot be built ahead",
                                 op->schema->name);
        count += (size_t)__builtin_popcount((unsigned)kinds) * oph_schema_variant_count(op->schema);
    }
    making->result->n_builds = count =
        count * order->targets.count * (1 + order->precise) * (1 + order->deterministic);
    if (count + making->result->pack.n_files >= OPH_MAX_VERSION_FILES)
        return oph_error_set(err, OPH_BUILD_ERROR,
                             "%zu builds would give the plugin more than %d files; name fewer "
                             "targets or modes",
                             count, OPH_MAX_VERSION_FILES);
    return OPH_OK;
}

static json_t *json_of_words(const struct oph_words *words)
{
    json_t *array = json_array();
    for (size_t i = 0; i < words->count; i++)
        json_array_append_new(array, json_string(words->items[i]));
    return array;
}

/* This machine's first of the form's kind. */
static oph_device device_of(const struct oph_manifest_op *form)
{
    return (oph_device){form->kind & ~OPH_DEVICE_CPU, 0};
}

static oph_status add_needs(struct oph_workshop *workshop, const struct oph_manifest_op *op,
                            struct oph_words *needs, const char **out_cpu, oph_error *err)
{
    const struct oph_toolchain *toolchain = &workshop->toolchain;
    struct oph_recipe recipe;
    OPH_TRY(oph_recipe_make(workshop, op, &(struct oph_variant){.device = device_of(op)}, &recipe,
                            err));
    for (enum oph_language language = 0; language < OPH_LANGUAGE_CUDA; language++) {
        if (!recipe.compile[language].count)
            continue;
        OPH_TRY(oph_toolchain_add_features(toolchain, language, &recipe.compile[language],
                                           workshop->cache->limits, needs, err));
        *out_cpu = oph_target_resolve(toolchain->target, toolchain->compilers[language].identity);
    }
    return OPH_OK;
}

static void restart_clock(const struct making *making)
{
    making->order->limits->deadline_ns = oph_deadline_in(making->order->limits->seconds);
}

/* Gives the target's entry in the index, as yet without builds. */
static oph_status plan_target(struct making *making, struct oph_workshop *workshop, json_t *targets,
                              oph_error *err)
{
    const char *name = workshop->toolchain.target, *cpu = name;
    struct oph_words needs = {0};
    OPH_TRY(oph_target_check_name(name, err));
    for (size_t i = 0; i < making->manifest->n_forms; i++) {
        restart_clock(making);
        if (oph_manifest_compiles(making->manifest, making->manifest->forms[i]))
            OPH_TRY(add_needs(workshop, making->manifest->forms[i], &needs, &cpu, err));
    }
    name = oph_streq(name, cpu) ? name : oph_pool_format("%s-%s", name, cpu);
    oph_words_add(&making->result->targets, name);
    json_t *target =
        json_pack("{s:s,s:o,s:{}}", "name", name, "needs", json_of_words(&needs), "ops");
    return json_array_append_new(targets, target) == 0 ? OPH_OK : oph_error_no_memory(err);
}

static oph_status add_build(struct making *making, struct oph_workshop *workshop,
                            const struct oph_manifest_op *op, const struct oph_variant *variant,
                            const char *folder, json_t *builds, oph_error *err)
{
    struct oph_build build;
    struct oph_bytes content;
    restart_clock(making);
    OPH_TRY(oph_build_variant(workshop, op, variant, &build, err));
    OPH_TRY(oph_disk_read(build.library, OPH_MAX_VERSION_BYTES, &content, err));
    /* By its content, so that building again changes no file that the old index names. */
    const char *library =
        oph_pool_format(OPH_BUILT_FOLDER "/%s/%s-%.*s.so", folder, op->schema->name, NAME_DIGITS,
                        oph_hash_bytes(content).text);
    OPH_TRY(add_file(making, library, content, err));
    char name[OPH_VARIANT_NAME_SIZE];
    oph_variant_name(op->schema, variant, name);
    json_t *entry = json_pack("{s:s,s:s,s:s}", "library", library, "symbol", build.symbol, "form",
                              oph_built_form(op, variant->combination));
    return json_object_set_new(builds, name, entry) == 0 ? OPH_OK : oph_error_no_memory(err);
}

static oph_status add_op(struct making *making, struct oph_workshop *workshop,
                         const struct oph_manifest_op *op, json_t *target, oph_error *err)
{
    const char *folder = json_string_value(json_object_get(target, "name"));
    json_t *ops = json_object_get(target, "ops"), *builds = json_object_get(ops, op->schema->name);
    if (!builds && json_object_set_new(ops, op->schema->name, builds = json_object()) != 0)
        return oph_error_no_memory(err);
    for (uint32_t i = 0; i < oph_schema_variant_count(op->schema); i++)
        for (int precise = 0; precise <= making->order->precise; precise++)
            for (int deterministic = 0; deterministic <= making->order->deterministic;
                 deterministic++) {
                struct oph_variant variant = {i, precise, .deterministic = deterministic,
                                              .device = device_of(op)};
                if (add_build(making, workshop, op, &variant, folder, builds, err) != OPH_OK)
                    return oph_error_prefix(err, err->status, "target %s: ", folder);
            }
    return OPH_OK;
}

/* Each target is tried on the compiler before the first is built. */
static oph_status add_targets(struct making *making, json_t *targets, oph_error *err)
{
    const struct oph_words *names = &making->order->targets;
    struct oph_workshop *workshops = oph_pool_alloc(names->count * sizeof *workshops);
    for (size_t i = 0; i < names->count; i++) {
        workshops[i] = *making->workshop;
        workshops[i].toolchain = (struct oph_toolchain){.target = names->items[i]};
        OPH_TRY(plan_target(making, &workshops[i], targets, err));
    }
    for (size_t i = 0; i < names->count; i++)
        for (size_t k = 0; k < making->manifest->n_forms; k++)
            if (oph_manifest_compiles(making->manifest, making->manifest->forms[k]))
                OPH_TRY(add_op(making, &workshops[i], making->manifest->forms[k],
                               json_array_get(targets, i), err));
    return OPH_OK;
}

/* A plugin that quietly lacked a device's builds would fail only where it is deployed.
 * CUDA's recipe judges for itself, since it can do without a GPU. */
static oph_status find_devices(struct making *making, oph_error *err)
{
    for (size_t i = 0; i < making->manifest->n_forms; i++) {
        const struct oph_manifest_op *form = making->manifest->forms[i];
        if (form->kind == OPH_DEVICE_CPU || !oph_manifest_compiles(making->manifest, form))
            continue;
        const char *target, *kind = oph_device_kind_name(form->kind);
        if (form->kind != OPH_DEVICE_CUDA &&
            oph_drivers_target(making->workshop->cache, device_of(form), &target, err) != OPH_OK)
            return oph_error_prefix(err, err->status,
                                    "op \"%s\" can be built for %s only on a machine with such a "
                                    "device: ",
                                    form->schema->name, kind);
        oph_words_add_new(&making->result->devices, kind);
    }
    return OPH_OK;
}

static oph_status add_index(struct making *making, json_t *targets, oph_error *err)
{
    struct oph_words folders = oph_manifest_system_folders(making->manifest);
    json_auto_t *index =
        json_pack("{s:i,s:O,s:o,s:O}", "format", OPH_BUILT_FORMAT, "targets", targets, "link_dirs",
                  json_of_words(&folders), "files", making->files);
    const char *text =
        oph_pool_format("%s\n", (char *)oph_pool_adopt(json_dumps(index, JSON_INDENT(1)), free));
    struct oph_pack *pack = &making->result->pack;
    if (strlen(text) > OPH_MAX_INDEX_BYTES)
        return oph_error_set(err, OPH_BUILD_ERROR, "the index of the builds is over %zu MiB",
                             OPH_MAX_INDEX_BYTES / OPH_MIB);
    *OPH_APPEND(pack->files, pack->n_files) =
        (struct oph_pack_file){OPH_BUILT_INDEX, {text, strlen(text)}};
    oph_pack_seal(pack);
    return OPH_OK;
}

oph_status oph_prebuild(struct oph_workshop *workshop, const struct oph_order *order,
                        struct oph_prebuilt *out_prebuilt, oph_error *err)
{
    const struct oph_manifest *manifest = &workshop->snapshot->manifest;
    OPH_TRY(oph_manifest_refuse_built(manifest, err));
    *out_prebuilt = (struct oph_prebuilt){0};
    workshop->is_portable = true;
    struct making making = {workshop, manifest, order, out_prebuilt,
                            .files = oph_built_keep(json_object())};
    json_t *targets = oph_built_keep(json_array());
    OPH_TRY(count_builds(&making, err));
    OPH_TRY(add_own_files(&making, err));
    OPH_TRY(oph_unpack_check(&out_prebuilt->pack, order->destination, err));
    OPH_TRY(find_devices(&making, err));
    OPH_TRY(add_targets(&making, targets, err));
    return add_index(&making, targets, err);
}
