/* Reads the keys at the top of a manifest. */
#include "manifest.h"

#include "contract.h"

#define KEYS                                                                                       \
    "ops sources kernels code library built " OPH_PLUGIN_COMPILER_KEYS " data version group graph"

enum oph_language oph_language_of(const char *path)
{
    const char *suffix = strrchr(path, '.');
    if (oph_streq(suffix, ".c"))
        return OPH_LANGUAGE_C;
    if (oph_text_is_among(suffix, ".cu .ptx"))
        return OPH_LANGUAGE_CUDA;
    if (oph_streq(suffix, ".cl"))
        return OPH_LANGUAGE_OPENCL;
    return oph_text_is_among(suffix, ".cc .cpp .cxx") ? OPH_LANGUAGE_CXX : OPH_LANGUAGE_COUNT;
}

oph_status oph_manifest_read_sources(const struct oph_yaml *map, bool is_top,
                                     const struct oph_yaml **out_list, oph_error *err)
{
    const struct oph_yaml *all;
    OPH_TRY(oph_yaml_texts(oph_yaml_get(map, "sources"), "sources", &all, err));
    struct oph_yaml *list = oph_yaml_new(all, OPH_YAML_LIST);
    *out_list = list;
    for (size_t i = 0; i < all->count; i++) {
        const struct oph_yaml *source = all->entries[i].value;
        if (oph_kernel_stem_length(source->text) && is_top)
            continue;
        if (oph_kernel_stem_length(source->text))
            return oph_yaml_fail(source, err,
                                 "%s makes ops of its own, so it belongs in the \"sources\" at the "
                                 "top of the manifest",
                                 source->text);
        if (oph_language_of(source->text) == OPH_LANGUAGE_COUNT)
            return oph_yaml_fail(
                source, err,
                "the source \"%s\" does not end in .c, .cc, .cpp, .cxx, .cu, .ptx, .cl or .py "
                "(headers are found without being listed)",
                source->text);
        oph_yaml_add(list, NULL, source);
    }
    return OPH_OK;
}

static oph_status read_label(const struct oph_yaml *root, const char *key, const char **out_label,
                             oph_error *err)
{
    const struct oph_yaml *node = oph_yaml_get(root, key);
    OPH_TRY(oph_yaml_text(node, key, out_label, err));
    if (node && !oph_text_is_label(node->text, OPH_MAX_VERSION_LABEL))
        return oph_yaml_fail(node, err,
                             "\"%s\" takes 1 to %d letters, digits and signs of \"._-+\", and got "
                             "\"%.200s\"",
                             key, OPH_MAX_VERSION_LABEL, node->text);
    return OPH_OK;
}

static oph_status read_data(struct oph_manifest *manifest, const struct oph_yaml *node,
                            oph_error *err)
{
    OPH_TRY(oph_yaml_texts(node, "data", &manifest->data, err));
    for (size_t i = 0; i < manifest->data->count; i++) {
        const struct oph_yaml *name = manifest->data->entries[i].value;
        if (name->text[0] == '/')
            return oph_yaml_fail(name, err,
                                 "the data file %s must be named from the plugin's folder; a link "
                                 "there may point anywhere",
                                 name->text);
    }
    return OPH_OK;
}

static oph_status read_code(struct oph_manifest *manifest, const struct oph_yaml *root,
                            oph_error *err)
{
    const char *code, *library, *built;
    manifest->built = oph_yaml_get(root, "built");
    OPH_TRY(oph_yaml_text(manifest->built, "built", &built, err));
    manifest->code = oph_yaml_get(root, "code");
    manifest->library = oph_yaml_get(root, "library");
    OPH_TRY(oph_yaml_text(manifest->code, "code", &code, err));
    OPH_TRY(oph_yaml_text(manifest->library, "library", &library, err));
    OPH_TRY(oph_manifest_read_sources(root, true, &manifest->sources, err));
    if (library && !*library)
        return oph_yaml_fail(manifest->library, err, "\"library\" is empty");
    if (!!code + !!library + !!manifest->sources->count > 1)
        return oph_yaml_fail(library ? manifest->library : manifest->code, err,
                             "a plugin has only one of \"sources\", \"code\" and \"library\"");
    return OPH_OK;
}

bool oph_manifest_compiles(const struct oph_manifest *manifest, const struct oph_manifest_op *op)
{
    return op->kernel || manifest->code || manifest->sources->count || op->sources->count ||
           op->code;
}

oph_status oph_manifest_refuse_built(const struct oph_manifest *manifest, oph_error *err)
{
    if (manifest->built)
        return oph_yaml_fail(manifest->built, err,
                             "the plugin is built already; name the one that it was made from");
    return OPH_OK;
}

/* Nothing would ever compile it, and its author would wonder why. */
static oph_status refuse_idle_sources(const struct oph_yaml *sources, int kinds, oph_error *err)
{
    for (size_t i = 0; i < sources->count; i++) {
        const struct oph_yaml *source = sources->entries[i].value;
        int wanted = oph_language_devices(oph_language_of(source->text));
        if (!(kinds & wanted))
            return oph_yaml_fail(source, err, "%s is for an op that has \"%s\" under \"devices\"",
                                 source->text, oph_device_kind_name(wanted));
    }
    return OPH_OK;
}

static oph_status add_form(struct oph_manifest *manifest, const struct oph_manifest_op *op,
                           oph_error *err)
{
    *OPH_APPEND(manifest->forms, manifest->n_forms) = op;
    bool compiles = oph_manifest_compiles(manifest, op);
    if (compiles)
        OPH_TRY(oph_manifest_check_c_names(op, err));
    if (manifest->built && compiles)
        return oph_yaml_fail(manifest->built, err,
                             "a plugin that is \"built\" has no \"sources\" or \"code\"");
    if (!manifest->library && !manifest->built && !compiles)
        return oph_yaml_fail(
            op->place, err, "op \"%s\" has no \"sources\", \"code\" or \"library\"%s%s",
            op->schema->name, op->schema->devices == OPH_DEVICE_CPU ? "" : " for ",
            op->schema->devices == OPH_DEVICE_CPU ? "" : oph_device_kind_name(op->kind));
    if (op->launch.grid && !manifest->built && !compiles)
        return oph_yaml_fail(oph_yaml_get(op->call, "grid"), err,
                             "a kernel with \"grid\" comes from \"sources\" or \"code\", and not "
                             "from a \"library\"");
    return refuse_idle_sources(op->sources, op->schema->devices, err);
}

static oph_status read_ops(struct oph_manifest *manifest, const struct oph_yaml *root,
                           oph_error *err)
{
    const struct oph_yaml *ops;
    OPH_TRY(oph_yaml_map(oph_yaml_get(root, "ops"), "ops", &ops, err));
    if (!ops->count && !manifest->n_modules && !manifest->graph)
        return oph_yaml_fail(root, err, "the manifest has no \"ops\"");
    OPH_TRY(oph_manifest_read_kernels(manifest, err));
    /* Once and for all, since the forms point into it. */
    struct oph_manifest_op *all = oph_pool_alloc((manifest->n_ops + ops->count) * sizeof *all);
    for (size_t i = 0; i < manifest->n_ops; i++)
        all[i] = manifest->ops[i];
    manifest->ops = all;
    int kinds = 0;
    for (size_t i = 0; i < ops->count; i++) {
        if (manifest->n_modules && oph_manifest_find(manifest, ops->entries[i].key->text))
            continue;
        struct oph_manifest_op *op = &manifest->ops[manifest->n_ops++];
        OPH_TRY(oph_manifest_read_op(ops->entries[i], op, err));
        kinds |= op->schema->devices;
        OPH_EACH_DEVICE_KIND (kind)
            if (op->schema->devices & kind)
                OPH_TRY(add_form(manifest, oph_manifest_form(op, kind), err));
    }
    return kinds ? refuse_idle_sources(manifest->sources, kinds, err) : OPH_OK;
}

const struct oph_manifest_op *oph_manifest_find(const struct oph_manifest *manifest,
                                                const char *name)
{
    for (size_t i = 0; i < manifest->n_ops; i++)
        if (oph_streq(manifest->ops[i].schema->name, name))
            return &manifest->ops[i];
    return NULL;
}

/* Ignoring such a key would let its author think that it has an effect. */
static oph_status refuse_keys(const struct oph_yaml *map, const char *keys, oph_error *err)
{
    for (size_t i = 0; i < map->count; i++) {
        const struct oph_yaml *key = map->entries[i].key, *value = map->entries[i].value;
        bool given = value->count || (value->kind == OPH_YAML_TEXT && *value->text);
        if (given && oph_text_is_among(key->text, keys))
            return oph_yaml_fail(key, err, "\"%s\" is for the compiler, and a \"library\" is built",
                                 key->text);
    }
    return OPH_OK;
}

static oph_status refuse_keys_beside_kernels(const struct oph_manifest *manifest, oph_error *err)
{
    if (manifest->sources->count)
        return oph_yaml_fail(manifest->sources->entries[0].value, err,
                             "%s is for an op under \"ops\", and there are only kernels",
                             manifest->sources->entries[0].value->text);
    for (size_t i = 0; i < manifest->root->count; i++) {
        const struct oph_yaml *key = manifest->root->entries[i].key;
        if (oph_text_is_among(key->text, "code library " OPH_PLUGIN_COMPILER_KEYS))
            return oph_yaml_fail(
                key, err, "\"%s\" has no effect on kernels, and there is no other op", key->text);
    }
    return OPH_OK;
}

static oph_status refuse_idle_keys(const struct oph_manifest *manifest, oph_error *err)
{
    if (!manifest->n_forms)
        return refuse_keys_beside_kernels(manifest, err);
    bool any_compiles = false;
    for (size_t i = 0; i < manifest->n_ops; i++) {
        if (manifest->ops[i].kernel)
            continue;
        bool compiles = false;
        OPH_EACH_DEVICE_KIND (kind) {
            const struct oph_manifest_op *form = oph_manifest_form(&manifest->ops[i], kind);
            if (form && oph_manifest_compiles(manifest, form))
                any_compiles = compiles = true;
            else if (form)
                OPH_TRY(refuse_keys(form->call, OPH_OP_COMPILER_KEYS " link", err));
        }
        if (!compiles)
            OPH_TRY(refuse_keys(manifest->ops[i].body, OPH_OP_COMPILER_KEYS " specialize", err));
    }
    return any_compiles ? OPH_OK : refuse_keys(manifest->root, OPH_PLUGIN_COMPILER_KEYS, err);
}

static oph_status read_manifest(const char *file, struct oph_bytes text,
                                const struct oph_manifest_files *files,
                                struct oph_manifest *out_manifest, oph_error *err)
{
    const struct oph_yaml *root;
    OPH_TRY(oph_yaml_parse(file, text, &root, err));
    if (root->kind != OPH_YAML_MAP)
        return oph_yaml_fail(root, err, "a manifest is a map, with keys such as \"ops:\"");
    OPH_TRY(oph_manifest_expand_sima(&root, err));
    out_manifest->root = root;
    OPH_TRY(oph_yaml_check_keys(root, KEYS, err));
    if (oph_yaml_get(root, "graph"))
        OPH_TRY(oph_manifest_read_graph(out_manifest, files, err));
    OPH_TRY(oph_manifest_read_modules(out_manifest, files, err));
    OPH_TRY(read_label(root, "version", &out_manifest->label, err));
    OPH_TRY(read_label(root, "group", &out_manifest->group, err));
    OPH_TRY(read_code(out_manifest, root, err));
    OPH_TRY(read_data(out_manifest, oph_yaml_get(root, "data"), err));
    OPH_TRY(read_ops(out_manifest, root, err));
    OPH_TRY(oph_manifest_read_flags(out_manifest, err));
    return refuse_idle_keys(out_manifest, err);
}

oph_status oph_manifest_parse(const char *file, struct oph_bytes text,
                              const struct oph_manifest_files *files,
                              struct oph_manifest *out_manifest, oph_error *err)
{
    *out_manifest = (struct oph_manifest){0};
    if (text.size > OPH_MAX_MANIFEST_BYTES)
        return oph_error_set(err, OPH_BUILD_ERROR, "%s has %zu bytes, over the limit of %zu", file,
                             text.size, OPH_MAX_MANIFEST_BYTES);
    oph_status status = read_manifest(file, text, files, out_manifest, err);
    /* Text copied from a web page has them, and no message would show the difference. */
    const char *odd = status != OPH_OK && err ? memmem(text.data, text.size, "\xc2\xa0", 2) : NULL;
    if (!odd)
        return status;
    return oph_error_set(
        err, status, "%s (line %zu has a no-break space, U+00A0, which is no space to YAML)",
        oph_pool_format("%s", err->message), oph_yaml_line_at(text, (size_t)(odd - text.data)));
}

/* For text that is not YAML: the keys at the first indentation under a line "ops:". */
static void guess_from_lines(char *text, struct oph_words *names)
{
    bool inside = false;
    size_t op_indent = 0;
    char *rest;
    for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        size_t indent = strspn(line, " \t");
        char *key = line + indent, *colon = strchr(key, ':');
        if (!colon || *key == '#')
            continue;
        *colon = '\0';
        if (!indent)
            inside = oph_streq(key, "ops") || oph_streq(key, "\xef\xbb\xbfops");
        else if (inside && (!op_indent || indent <= op_indent) && oph_text_is_identifier(key)) {
            op_indent = indent;
            if (names->count < OPH_YAML_MAX_ENTRIES && !oph_words_has(names, key))
                oph_words_add(names, key);
        }
    }
}

struct oph_words oph_manifest_guess_op_names(struct oph_bytes text)
{
    struct oph_words names = {0};
    const struct oph_yaml *root;
    if (!text.size || text.size > OPH_MAX_MANIFEST_BYTES)
        return names;
    if (oph_yaml_parse("", text, &root, NULL) != OPH_OK) {
        guess_from_lines(oph_pool_copy(text.data, text.size), &names);
        return names;
    }
    const struct oph_yaml *ops = oph_yaml_get(root, "ops"), *sima = oph_yaml_get(root, "func_name");
    if (sima && sima->kind == OPH_YAML_TEXT)
        oph_words_add(&names, sima->text);
    for (size_t i = 0; ops && ops->kind == OPH_YAML_MAP && i < ops->count; i++)
        oph_words_add(&names, ops->entries[i].key->text);
    return names;
}
