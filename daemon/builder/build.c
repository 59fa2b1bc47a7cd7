/* Decides whether a variant must be compiled, and lets only one builder do it. */
#include "build.h"

#include "compile.h"
#include "names.h"
#include "record.h"

static oph_status compile_and_publish(struct oph_workshop *workshop,
                                      const struct oph_recipe *recipe, const char *folder,
                                      struct oph_build *out_build, oph_error *err)
{
    struct oph_compiled compiled = {0};
    uint64_t start_ns = oph_now_ns();
    oph_status status = oph_compile(workshop, recipe, &compiled, err);
    workshop->compile_ns += oph_now_ns() - start_ns;
    OPH_TRY(status);
    return oph_record_publish(workshop->cache, folder, &compiled, out_build, err);
}

static oph_status build_from_source(struct oph_workshop *workshop, const struct oph_manifest_op *op,
                                    const struct oph_variant *variant, struct oph_build *out_build,
                                    oph_error *err)
{
    struct oph_recipe recipe;
    OPH_TRY(oph_recipe_make(workshop, op, variant, &recipe, err));
    const char *folder =
        oph_pool_format("%s/builds/%s", workshop->cache->version, recipe.hash.text);
    if (oph_record_find(folder, out_build))
        return OPH_OK;

    OPH_AUTO_CLOSE int lock = -1;
    OPH_TRY(oph_cache_lock(workshop->cache, folder, &lock, err));
    if (oph_record_find(folder, out_build))
        return OPH_OK;
    return compile_and_publish(workshop, &recipe, folder, out_build, err);
}

const char *oph_build_portable_name(const struct oph_workshop *workshop, const char *name)
{
    const struct oph_cache *cache = workshop->cache;
    const char *in_version = oph_cache_path(cache, name) + strlen(cache->version) + 1;
    return oph_name_join(OPH_BUILT_FOLDER, oph_text_replace(in_version, OPH_RESERVED_PREFIX, ""));
}

static oph_status take_built(struct oph_workshop *workshop, const struct oph_manifest_op *op,
                             const struct oph_variant *variant, struct oph_build *out_build,
                             oph_error *err)
{
    const char *name;
    OPH_TRY(oph_built_find(workshop->target, op, variant, &name, &out_build->symbol, err));
    const struct oph_snapshot *snapshot = workshop->snapshot;
    OPH_TRY_AT(snapshot->manifest.built,
               oph_built_check_file(snapshot->index, name,
                                    oph_pack_find(&snapshot->pack, name)->content, err));
    out_build->library = oph_cache_path(workshop->cache, name);
    return OPH_OK;
}

oph_status oph_build_variant(struct oph_workshop *workshop, const struct oph_manifest_op *op,
                             const struct oph_variant *variant, struct oph_build *out_build,
                             oph_error *err)
{
    const struct oph_manifest *manifest = &workshop->snapshot->manifest;
    const json_t *index = workshop->snapshot->index;
    if (index && !workshop->target)
        OPH_TRY_AT(manifest->built, oph_built_choose(index, &workshop->target, err));
    if (manifest->library && !oph_manifest_compiles(manifest, op) && !oph_built_has(index, op)) {
        const char *name = oph_name_join("", manifest->library->text);
        bool packed = oph_pack_find(&workshop->snapshot->pack, name);
        *out_build = (struct oph_build){packed ? oph_cache_path(workshop->cache, name) : name,
                                        oph_manifest_function(op, variant->combination)};
        return OPH_OK;
    }

    oph_status status =
        oph_variant_check_types(op->schema, variant, err)
            ?: (index ? take_built : build_from_source)(workshop, op, variant, out_build, err);
    if (status == OPH_OK)
        return OPH_OK;
    char name[OPH_VARIANT_NAME_SIZE];
    oph_variant_name(op->schema, variant, name);
    return oph_error_prefix(err, status, "op \"%s\"%s%s: ", op->schema->name, *name ? " for " : "",
                            name + (*name == ';'));
}
