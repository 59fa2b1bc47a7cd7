/* Writes the description of each op. */
#include "describe.h"

#include "manifest_examples.h"
#include "prototype.h"

static void put_hooks(struct oph_writer *reply, const struct oph_manifest_op *op, bool compiles)
{
    oph_put_map(reply, "hooks");
    for (size_t i = 0; i < OPH_HOOK_COUNT; i++)
        if (op->hooks[i])
            oph_put_str(
                reply, oph_hook_key(i),
                oph_pool_format("%s%s", compiles ? OPH_NATIVE_PREFIX : "", op->hooks[i]->text));
    if (op->graph && op->summary->infers)
        oph_put_str(reply, oph_hook_key(OPH_HOOK_INFER), OPH_GRAPH_INFER_SYMBOL);
    oph_put_end(reply);
}

static void put_form(struct oph_writer *reply, const struct oph_manifest *manifest,
                     const struct oph_manifest_op *form)
{
    oph_put_str(reply, "abi", form->convention.abi);
    oph_put_str(reply, "args", form->convention.args);
    oph_put_str(reply, "returns", form->convention.returns);
    oph_put_str(reply, "status", form->convention.status);
    put_hooks(reply, form, oph_manifest_compiles(manifest, form));
}

static void put_devices(struct oph_writer *reply, const struct oph_manifest *manifest,
                        const struct oph_manifest_op *op)
{
    oph_put_map(reply, "devices");
    OPH_EACH_DEVICE_KIND (kind) {
        const struct oph_manifest_op *form = op->others[kind];
        if (!form)
            continue;
        oph_put_map(reply, oph_device_kind_name(kind));
        put_form(reply, manifest, form);
        oph_put_str(reply, "grid", form->launch.grid);
        oph_put_str(reply, "block", form->launch.block);
        oph_put_str(reply, "shared_bytes", form->launch.shared_bytes);
        oph_put_bool(reply, "waits_for_device", form->waits_for_device);
        oph_put_end(reply);
    }
    oph_put_end(reply);
}

static void put_op(struct oph_writer *reply, const struct oph_manifest *manifest,
                   const struct oph_manifest_op *op)
{
    struct oph_variant first = oph_variant_first(op->schema);
    char first_name[OPH_VARIANT_NAME_SIZE];
    oph_variant_name(op->schema, &first, first_name);
    oph_put_map(reply, NULL);
    oph_put_str(reply, "name", op->schema->name);
    oph_put_schema(reply, "schema", op->schema);
    oph_put_bool(reply, "reentrant", op->reentrant);
    /* Reading a kernel has shown its errors, and a guess at its types would often be built in vain.
     */
    oph_put_str(reply, "first_variant", op->kernel ? "" : first_name);
    if (op->graph)
        oph_put_bool(reply, "graph", true);
    else if (op->kernel)
        oph_put_int(reply, "module", (int64_t)op->module);
    put_form(reply, manifest, op);
    put_devices(reply, manifest, op);
    oph_put_array(reply, "signature_names");
    for (uint32_t i = 0; i < op->schema->n_signatures; i++)
        oph_put_str(reply, NULL, oph_manifest_combination(op, i));
    oph_put_end(reply);
    oph_put_end(reply);
}

void oph_put_manifest(struct oph_writer *reply, const struct oph_manifest *manifest)
{
    oph_put_str(reply, "group", manifest->group);
    oph_put_array(reply, "data");
    for (size_t i = 0; i < manifest->data->count; i++)
        oph_put_str(reply, NULL, manifest->data->entries[i].value->text);
    oph_put_end(reply);

    oph_put_modules(reply, manifest);
    oph_put_examples(reply, manifest);
    oph_put_array(reply, "ops");
    for (size_t i = 0; i < manifest->n_ops; i++)
        put_op(reply, manifest, &manifest->ops[i]);
    oph_put_end(reply);
}
