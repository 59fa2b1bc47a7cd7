/* Reads a manifest's Python text, and makes an op of each kernel in it. */
#include "manifest.h"

#include "manifest_examples.h"
#include "names.h"

/* For text whose lines are those of no file. */
#define NO_FILE "<kernels>"
#define MAX_FIRST_LINE 100000000

static oph_status add_file(struct oph_manifest *manifest, const struct oph_manifest_files *files,
                           const struct oph_yaml *name, oph_error *err)
{
    struct oph_bytes text;
    if (!files)
        return oph_yaml_fail(name, err, "this manifest cannot have the file %s", name->text);
    OPH_TRY(files->read(files->arg, name, &text, err));
    const char *shown =
        files->is_lone ? name->file : oph_name_join(oph_name_folder(name->file), name->text);
    struct oph_module *module = OPH_APPEND(manifest->modules, manifest->n_modules);
    *OPH_APPEND(module->pieces, module->n_pieces) =
        (struct oph_kernel_source){shown, 1, text.data, text.size};
    return OPH_OK;
}

static struct oph_kernel_source piece_of(const struct oph_yaml *text)
{
    /* In other styles than `|`, its lines are not the manifest's. */
    return (struct oph_kernel_source){text->literal ? text->file : NO_FILE,
                                      text->literal ? text->line + 1 : 1, text->text,
                                      strlen(text->text)};
}

static oph_status read_piece(const struct oph_yaml *map, struct oph_kernel_source *out_piece,
                             oph_error *err)
{
    const struct oph_yaml *text = oph_yaml_get(map, "text"), *line = oph_yaml_get(map, "line");
    if (map->kind == OPH_YAML_MAP)
        OPH_TRY(oph_yaml_check_keys(map, "text file line", err));
    if (!text || text->kind != OPH_YAML_TEXT)
        return oph_yaml_fail(map, err,
                             "\"kernels\" takes Python text, or a list of maps with \"text\", and "
                             "perhaps \"file\" and \"line\"");
    const char *file;
    OPH_TRY(oph_yaml_text(oph_yaml_get(map, "file"), "file", &file, err));
    *out_piece = piece_of(text);
    if (!file && !line)
        return OPH_OK;
    const char *digits = line ? line->text : "1";
    out_piece->file = file ?: NO_FILE;
    out_piece->first_line = digits[strspn(digits, "0123456789")] ? 0 : strtoul(digits, NULL, 10);
    if (out_piece->first_line - 1 >= MAX_FIRST_LINE)
        return oph_yaml_fail(map, err, "\"line\" takes 1 to %d, and got \"%.200s\"", MAX_FIRST_LINE,
                             digits);
    return OPH_OK;
}

static oph_status add_text(struct oph_manifest *manifest, const struct oph_yaml *node,
                           oph_error *err)
{
    struct oph_module module = {0};
    if (node->kind == OPH_YAML_TEXT)
        *OPH_APPEND(module.pieces, module.n_pieces) = piece_of(node);
    else if (node->kind != OPH_YAML_LIST || !node->count)
        OPH_TRY(read_piece(node, OPH_APPEND(module.pieces, module.n_pieces), err));
    for (size_t i = 0; node->kind == OPH_YAML_LIST && i < node->count; i++)
        OPH_TRY(
            read_piece(node->entries[i].value, OPH_APPEND(module.pieces, module.n_pieces), err));
    *OPH_APPEND(manifest->modules, manifest->n_modules) = module;
    return OPH_OK;
}

oph_status oph_manifest_read_modules(struct oph_manifest *manifest,
                                     const struct oph_manifest_files *files, oph_error *err)
{
    const struct oph_yaml *sources, *text = oph_yaml_get(manifest->root, "kernels");
    OPH_TRY(oph_yaml_texts(oph_yaml_get(manifest->root, "sources"), "sources", &sources, err));
    struct oph_words seen = {0};
    for (size_t i = 0; i < sources->count; i++) {
        const struct oph_yaml *source = sources->entries[i].value;
        const char *name = oph_name_join("", source->text);
        if (!oph_kernel_stem_length(source->text) || oph_words_has(&seen, name))
            continue;
        oph_words_add(&seen, name);
        OPH_TRY(add_file(manifest, files, source, err));
    }
    return text ? add_text(manifest, text, err) : OPH_OK;
}

void oph_manifest_guess_kernel_names(const struct oph_manifest *manifest, struct oph_words *names)
{
    if (manifest->graph)
        oph_words_add(names, manifest->graph->name);
    for (size_t i = 0; i < manifest->n_modules; i++)
        for (size_t k = 0; k < manifest->modules[i].n_pieces; k++)
            for (const char **name = oph_kernel_guess_names(&manifest->modules[i].pieces[k]);
                 *name && names->count < OPH_YAML_MAX_ENTRIES; name++)
                oph_words_add_new(names, *name);
}

static oph_status fill_schema(struct oph_schema *schema, const struct oph_kernel *kernel,
                              oph_error *err)
{
    OPH_TRY(oph_schema_add_trait(schema, OPH_IS_KERNEL, err));
    for (size_t i = 0; i < kernel->n_attrs; i++)
        OPH_TRY(
            oph_schema_add_attr(schema, kernel->attrs[i].name, kernel->attrs[i].declaration, err));
    for (size_t i = 0; i < kernel->n_inputs + kernel->n_outputs; i++)
        OPH_TRY((i < kernel->n_inputs ? oph_schema_add_input
                                      : oph_schema_add_output)(schema, &kernel->tensors[i], err));
    schema->devices = OPH_ANY_DEVICE;
    if (!kernel->sample) /* a graph says its dtypes and ranks */
        return OPH_OK;
    OPH_TRY(oph_schema_add_trait(schema, OPH_IS_TYPED, err));
    for (size_t i = 0; i < kernel->n_inputs; i++) {
        if (schema->sample[i].dtype)
            schema->sample[i].dtype = (uint8_t)oph_dtype_number(kernel->sample[i].dtype);
        schema->sample[i].rank = (int8_t)kernel->sample[i].rank;
    }
    return OPH_OK;
}

/* What `ops` says of a kernel, which is an empty map where it says nothing. */
static oph_status read_entry(const struct oph_manifest *manifest, struct oph_manifest_op *op,
                             oph_error *err)
{
    const char *name = op->place->text;
    OPH_TRY(oph_yaml_map(oph_yaml_get(oph_yaml_get(manifest->root, "ops"), name), name, &op->body,
                         err));
    OPH_TRY(oph_manifest_check_op_keys(op->body, err));
    for (size_t i = 0; i < op->body->count; i++) {
        const struct oph_yaml *key = op->body->entries[i].key;
        if (!oph_text_is_among(key->text, "doc gradient examples"))
            return oph_yaml_fail(key, err,
                                 "op \"%s\" is the kernel at %s:%zu, so it takes only \"doc\", "
                                 "\"gradient\" and \"examples\" here, and not \"%s\"",
                                 name, op->place->file, op->place->line, key->text);
    }
    return OPH_OK;
}

oph_status oph_manifest_add_generated(struct oph_manifest *manifest, struct oph_manifest_op op,
                                      oph_error *err)
{
    op.sources = oph_yaml_new(op.place, OPH_YAML_LIST);
    op.kind = OPH_DEVICE_CPU;
    op.call = oph_yaml_new(op.place, OPH_YAML_MAP);
    OPH_TRY(oph_manifest_begin_schema(&op, op.kernel->doc, err));
    if (fill_schema(op.schema, op.kernel, err) != OPH_OK) {
        if (op.graph)
            return oph_error_prefix(err, OPH_BUILD_ERROR, "the graph: ");
        oph_error_prepend(err, OPH_BUILD_ERROR, "kernel \"%s\": ", op.kernel->name);
        return oph_yaml_place(op.place, err);
    }
    if (op.graph && op.summary->infers)
        OPH_TRY(oph_schema_add_trait(op.schema, OPH_HAS_INFER, err));
    if (op.graph && op.summary->is_stateful)
        OPH_TRY(oph_schema_add_trait(op.schema, OPH_IS_STATEFUL, err));
    OPH_TRY(oph_manifest_read_examples(&op, err));
    const struct oph_manifest_op common = op;
    OPH_EACH_DEVICE_KIND (kind) {
        if (kind == OPH_DEVICE_CPU)
            continue;
        op.others[kind] = oph_pool_alloc(sizeof op);
        *op.others[kind] = common;
        op.others[kind]->kind = kind;
    }
    *OPH_APPEND(manifest->ops, manifest->n_ops) = op;
    return OPH_OK;
}

static oph_status add_kernel(struct oph_manifest *manifest, const struct oph_kernel *kernel,
                             size_t module, oph_error *err)
{
    const struct oph_yaml *place = oph_yaml_new_text(
        &(struct oph_yaml){.file = kernel->file, .line = kernel->line}, kernel->name);
    const struct oph_manifest_op *other = oph_manifest_find(manifest, kernel->name);
    if (other)
        return oph_yaml_fail(place, err, "there is a kernel \"%s\" already, at %s:%zu",
                             kernel->name, other->place->file, other->place->line);
    if (manifest->n_ops == OPH_YAML_MAX_ENTRIES)
        return oph_yaml_fail(place, err, "a plugin has at most %d kernels", OPH_YAML_MAX_ENTRIES);
    struct oph_manifest_op op = {
        .place = place, .reentrant = true, .kernel = kernel, .module = module};
    OPH_TRY(read_entry(manifest, &op, err));
    return oph_manifest_add_generated(manifest, op, err);
}

oph_status oph_manifest_read_kernels(struct oph_manifest *manifest, oph_error *err)
{
    if (manifest->built && manifest->n_modules)
        return oph_yaml_fail(manifest->built, err, "a plugin that is \"built\" has no kernels");
    for (size_t i = 0; i < manifest->n_modules; i++) {
        struct oph_kernel *kernels;
        size_t count;
        OPH_TRY(oph_kernels_read(manifest->modules[i].pieces, manifest->modules[i].n_pieces,
                                 &kernels, &count, err));
        for (size_t k = 0; k < count; k++)
            OPH_TRY(add_kernel(manifest, &kernels[k], i, err));
    }
    return OPH_OK;
}
