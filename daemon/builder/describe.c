/* Writes the description of each op. */
#include "describe.h"

#include "prototype.h"

static void put_hooks(struct oph_writer *reply, const struct oph_manifest_op *op, bool compiles)
{
    oph_put_map(reply, "hooks");
    for (size_t i = 0; i < OPH_HOOK_COUNT; i++)
        if (op->hooks[i])
            oph_put_str(
                reply, oph_hook_keys[i],
                oph_pool_format("%s%s", compiles ? OPH_NATIVE_PREFIX : "", op->hooks[i]->text));
    oph_put_end(reply);
}

static void put_op(struct oph_writer *reply, const struct oph_manifest_op *op, bool compiles)
{
    struct oph_variant first = oph_variant_first(op->schema);
    char first_name[OPH_VARIANT_NAME_SIZE];
    oph_variant_name(op->schema, &first, first_name);
    oph_put_map(reply, NULL);
    oph_put_str(reply, "name", op->schema->name);
    oph_put_schema(reply, "schema", op->schema);
    oph_put_bool(reply, "reentrant", op->reentrant);
    oph_put_str(reply, "first_variant", first_name);
    oph_put_str(reply, "abi", op->convention.abi);
    oph_put_str(reply, "args", op->convention.args);
    oph_put_str(reply, "returns", op->convention.returns);
    oph_put_str(reply, "status", op->convention.status);
    put_hooks(reply, op, compiles);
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

    oph_put_array(reply, "ops");
    for (size_t i = 0; i < manifest->n_ops; i++)
        put_op(reply, &manifest->ops[i], oph_manifest_compiles(manifest, &manifest->ops[i]));
    oph_put_end(reply);
}
