/* Reads a definition that is a graph, with what the daemon has said of the ops that it calls. */
#include "manifest.h"

#include "hash.h"

#define NAME_DIGITS 20
/* Of a plugin's, so that they fit in a message. A graph calls any later kernel as a C op. */
#define MAX_MODULES_BYTES (2 * OPH_MIB)

static void free_message(void *message)
{
    oph_message_fini(message);
}

static void free_schema(void *schema)
{
    oph_schema_free(schema);
}

void oph_put_modules(struct oph_writer *reply, const struct oph_manifest *manifest)
{
    size_t size_bytes = 0;
    oph_put_array(reply, "modules");
    for (const struct oph_module *module = manifest->modules;
         module < manifest->modules + manifest->n_modules; module++) {
        for (size_t i = 0; i < module->n_pieces; i++)
            size_bytes += module->pieces[i].size_bytes;
        if (size_bytes > MAX_MODULES_BYTES)
            break;
        oph_put_array(reply, NULL);
        for (const struct oph_kernel_source *piece = module->pieces;
             piece < module->pieces + module->n_pieces; piece++) {
            oph_put_map(reply, NULL);
            oph_put_str(reply, "file", piece->file);
            oph_put_int(reply, "line", (int64_t)piece->first_line);
            oph_put_str(reply, "text", oph_pool_copy(piece->text, piece->size_bytes));
            oph_put_end(reply);
        }
        oph_put_end(reply);
    }
    oph_put_end(reply);
}

static oph_status read_kernel(const msgpack_object *given, struct oph_graph_use *use,
                              oph_error *err)
{
    struct oph_module module = {0};
    msgpack_object_array pieces = oph_get_array(given, "module");
    for (const msgpack_object *piece = pieces.ptr; piece < pieces.ptr + pieces.size; piece++) {
        const char *text = oph_get_str(piece, "text") ?: "";
        *OPH_APPEND(module.pieces, module.n_pieces) =
            (struct oph_kernel_source){oph_get_str(piece, "file") ?: "",
                                       (size_t)oph_get_int(piece, "line", 1), text, strlen(text)};
    }
    struct oph_kernel *kernels;
    size_t count;
    OPH_TRY(oph_kernels_read(module.pieces, module.n_pieces, &kernels, &count, err));
    for (size_t i = 0; i < count; i++)
        if (oph_streq(kernels[i].name, use->schema->name))
            use->kernel = &kernels[i];
    return OPH_OK;
}

static oph_status read_uses(struct oph_bytes bytes, struct oph_graph_source *source, oph_error *err)
{
    struct oph_message *message = oph_pool_adopt(oph_pool_alloc(sizeof *message), free_message);
    OPH_TRY(oph_message_parse(message, bytes.data, bytes.size, err));
    msgpack_object_array given = oph_get_array(&message->root, "uses");
    struct oph_graph_use *uses = oph_pool_alloc(given.size * sizeof *uses);
    for (size_t i = 0; i < given.size; i++) {
        const msgpack_object *op = oph_get(&given.ptr[i], "op");
        struct oph_schema *schema;
        OPH_TRY(oph_schema_unpack(oph_get(op, "schema"), &schema, err));
        uses[i] = (struct oph_graph_use){oph_get_str(&given.ptr[i], "version"),
                                         oph_pool_adopt(schema, free_schema),
                                         .is_reentrant = oph_get_bool(op, "reentrant")};
        if (oph_get_bool(op, "graph"))
            return oph_error_set(err, OPH_BUILD_ERROR, "a graph cannot call the graph \"%s\"",
                                 schema->name);
        if (oph_get_array(&given.ptr[i], "module").size)
            OPH_TRY(read_kernel(&given.ptr[i], &uses[i], err));
    }
    source->uses = uses;
    source->n_uses = given.size;
    return OPH_OK;
}

static const char *name_of(const char *text)
{
    struct oph_hash hash = oph_hash_bytes((struct oph_bytes){text, strlen(text)});
    return oph_pool_format("graph_%.*s", NAME_DIGITS, hash.text);
}

oph_status oph_manifest_read_graph(struct oph_manifest *manifest,
                                   const struct oph_manifest_files *files, oph_error *err)
{
    const struct oph_yaml *node = oph_yaml_get(manifest->root, "graph");
    const char *text;
    OPH_TRY(oph_yaml_text(node, "graph", &text, err));
    if (manifest->root->count > 1 || !files || !files->is_definition)
        return oph_yaml_fail(node, err,
                             "\"graph\" stands alone, in a definition and not in a plugin");
    struct oph_graph_source *source = oph_pool_alloc(sizeof *source);
    *source = (struct oph_graph_source){name_of(text), .text = text};
    manifest->graph = source;
    if (files->uses.size)
        OPH_TRY(read_uses(files->uses, source, err));
    else if (*(manifest->needs = oph_graph_needs(text)))
        return oph_error_set(err, OPH_BUILD_ERROR, "the graph calls ops that are not given");
    struct oph_graph_summary *summary = oph_pool_alloc(sizeof *summary);
    OPH_TRY(oph_graph_read(source, summary, err));
    struct oph_manifest_op op = {.place = oph_yaml_new_text(node, source->name),
                                 .body = oph_yaml_new(node, OPH_YAML_MAP),
                                 .reentrant = true,
                                 .kernel = &summary->op,
                                 .graph = source,
                                 .summary = summary};
    for (size_t i = 0; i < source->n_uses; i++)
        op.reentrant &= source->uses[i].is_reentrant;
    return oph_manifest_add_generated(manifest, op, err);
}
