/* Turns a manifest and a variant into commands for the compiler. */
#include "recipe.h"

#include "daemon/worker/contract.h"
#include "drivers.h"
#include "macros.h"
#include "names.h"
#include "sanitize.h"
#include "target.h"

/* Raise it when the same commands would give another library, as after a change to compile.c. */
#define RECIPE_FORMAT "2"

static void add_sources(struct oph_recipe *recipe, const struct oph_cache *cache,
                        const struct oph_yaml *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const char *path = oph_cache_path(cache, oph_name_join("", list->entries[i].value->text));
        if (oph_language_devices(oph_language_of(path)) & recipe->op->kind)
            oph_words_add_new(&recipe->sources, path);
    }
}

void oph_recipe_add_header_paths(struct oph_words *flags, const struct oph_workshop *workshop,
                                 const struct oph_flags *given)
{
    const struct oph_pack *pack = &workshop->snapshot->pack;
    for (size_t i = 0; i < given->n_paths; i++) {
        const struct oph_path_flag *path = &given->paths[i];
        const char *name = oph_name_join("", path->path);
        const char *copy = oph_cache_path(workshop->cache, name);
        if (path->kind == OPH_PATH_HEADER)
            OPH_WORDS_ADD(flags, path->flag, oph_pack_find(pack, name) ? copy : path->path);
        else if (path->kind == OPH_PATH_HEADER_FOLDER && oph_pack_has_folder(pack, name))
            OPH_WORDS_ADD(flags, path->flag, copy);
    }
}

/* One list of flags serves both languages and the linker, so each takes what is its own. */
static bool suits(const char *flag, enum oph_language language)
{
    if (oph_text_after(flag, "-std="))
        return (strstr(flag, "++") != NULL) == (language == OPH_LANGUAGE_CXX);
    return !oph_text_after(flag, "-Wl,") && !oph_text_after(flag, "-cl-");
}

/* To define a macro again, as a more particular flag may, would be a warning. */
static void add_flag(struct oph_words *command, const char *flag)
{
    const char *macro = oph_text_after(flag, "-D");
    if (macro && *macro)
        oph_words_add(command, oph_pool_format("-U%.*s", (int)strcspn(macro, "=("), macro));
    oph_words_add(command, flag);
}

static struct oph_words compile_command(const struct oph_workshop *workshop,
                                        const struct oph_recipe *recipe, enum oph_language language,
                                        const struct oph_variant *variant)
{
    const struct oph_words *flags = &recipe->flags.words;
    struct oph_words command = {0}, macros = oph_macros(recipe->op->schema, variant, language);
    oph_words_extend(&command, &workshop->toolchain.compilers[language].command);
    OPH_WORDS_ADD(&command, "-O3", oph_target_flag(workshop->toolchain.target), "-g", "-fPIC",
                  "-fno-semantic-interposition", "-pipe",
                  oph_pool_format("-fno-builtin-%s", recipe->function));
    for (size_t i = 0; i < OPH_HOOK_COUNT; i++)
        if (recipe->op->hooks[i])
            oph_words_add(&command, oph_pool_format("-fno-builtin-%s", recipe->op->hooks[i]->text));
    /* As mere warnings, which nobody sees, these would give wrong results. */
    if (language == OPH_LANGUAGE_C)
        OPH_WORDS_ADD(&command, "-Werror=implicit-function-declaration",
                      "-Werror=incompatible-pointer-types", "-Werror=int-conversion");
    if (recipe->n_prototypes)
        oph_words_add(&command, "-Werror=return-type");
    oph_words_extend(&command, &macros);
    oph_recipe_add_header_paths(&command, workshop, &recipe->flags);
    OPH_WORDS_ADD(&command, "-I", workshop->toolchain.include_folder);
    if (recipe->op->kind == OPH_DEVICE_CUDA && workshop->toolchain.cuda_include_folder)
        OPH_WORDS_ADD(&command, "-I", workshop->toolchain.cuda_include_folder);
    oph_words_extend(&command, &workshop->toolchain.package_compile_flags);
    for (size_t i = 0; i < flags->count; i++)
        if (suits(flags->items[i], language))
            add_flag(&command, flags->items[i]);
    return command;
}

static void add_run_path(struct oph_words *flags, const char *folder)
{
    OPH_WORDS_ADD(flags, "-Xlinker", "-rpath", "-Xlinker", folder);
}

static void add_library_folder(struct oph_words *flags, const struct oph_workshop *workshop,
                               const char *name)
{
    const struct oph_cache *cache = workshop->cache;
    if (name[0] == '/') {
        OPH_WORDS_ADD(flags, "-L", name);
        add_run_path(flags, name);
    } else if (oph_pack_has_folder(&workshop->snapshot->pack, name)) {
        const char *folder = oph_cache_path(cache, name);
        OPH_WORDS_ADD(flags, "-L", folder);
        /* From builds/RECIPE, since the cache's own path may hold a colon. In a built plugin, the
         * root lies as far above a library. */
        const char *place = workshop->is_portable ? oph_build_portable_name(workshop, name)
                                                  : folder + strlen(cache->version) + 1;
        add_run_path(flags, oph_pool_format("$ORIGIN/../../%s", place));
    }
}

/* nvcc's objects are C++. */
static bool links_cuda(const struct oph_recipe *recipe)
{
    return recipe->compile[OPH_LANGUAGE_CUDA].count && oph_recipe_has_host_code(recipe);
}

static void plan_link(struct oph_recipe *recipe, const struct oph_workshop *workshop)
{
    const struct oph_flags *given = &recipe->flags;
    const struct oph_words *package_flags = &workshop->toolchain.package_link_flags;
    bool any_cxx = recipe->compile[OPH_LANGUAGE_CXX].count || links_cuda(recipe);
    recipe->linker =
        workshop->toolchain.compilers[any_cxx ? OPH_LANGUAGE_CXX : OPH_LANGUAGE_C].command;

    /* The old kind of run path serves the libraries' own needs too. */
    struct oph_words *flags = &recipe->link_flags;
    OPH_WORDS_ADD(flags, "-shared", "-Wl,-z,defs", "-Wl,--disable-new-dtags",
                  oph_pool_format("-Wl,--undefined=%s", recipe->symbol));
    for (size_t i = 0; i < recipe->n_prototypes; i++)
        oph_words_add(flags, oph_pool_format("-Wl,--undefined=" OPH_NATIVE_PREFIX "%s",
                                             recipe->prototypes[i].name));
    if (recipe->may_be_linked)
        OPH_WORDS_ADD(flags, "-Wl,--no-as-needed",
                      oph_pool_format("-Wl,--require-defined=%s", recipe->symbol));
    for (size_t i = 0; i < given->words.count; i++)
        if (!oph_text_after(given->words.items[i], "-cl-"))
            oph_words_add(flags, given->words.items[i]);
    for (size_t i = 0; i < given->n_paths; i++)
        if (given->paths[i].kind == OPH_PATH_LIBRARY_FOLDER)
            add_library_folder(flags, workshop, oph_name_join("", given->paths[i].path));
    for (size_t i = 0; i < given->libraries.count; i++)
        oph_words_add(flags, oph_pool_format("-l%s", given->libraries.items[i]));
    oph_words_extend(flags, package_flags);
    for (size_t i = 0; i < package_flags->count; i++)
        if (oph_text_after(package_flags->items[i], "-L/"))
            add_run_path(flags, package_flags->items[i] + 2);
    oph_words_add(flags, "-Wl,--as-needed");
    if (recipe->op->kind != OPH_DEVICE_CPU && oph_recipe_has_host_code(recipe))
        oph_recipe_link_device(recipe, &workshop->toolchain);
    oph_words_add(flags, "-lm");
}

/* The version's own files are not in it, since the build lies in the version's folder. */
struct oph_hash oph_recipe_hash(const struct oph_recipe *recipe,
                                const struct oph_toolchain *toolchain)
{
    static const char *const variables[] = {"CPATH",        "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
                                            "LIBRARY_PATH", "COMPILER_PATH",  "GCC_EXEC_PREFIX"};
    oph_hasher hasher;
    oph_hasher_init(&hasher);
    oph_hasher_add_text(&hasher, OPH_RELEASE " " RECIPE_FORMAT);
    oph_hasher_add_text(&hasher, recipe->op->schema->name);
    for (size_t i = 0; i < OPH_COUNT(variables); i++)
        oph_hasher_add_text(&hasher, getenv(variables[i]) ?: "");
    for (int language = 0; language < OPH_LANGUAGE_COUNT; language++) {
        oph_hasher_add_words(&hasher, &recipe->compile[language]);
        if (recipe->compile[language].count)
            oph_hasher_add_text(&hasher, toolchain->compilers[language].identity ?: "");
    }
    static const char *const for_nvcc[] = {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"};
    for (size_t i = 0; recipe->compile[OPH_LANGUAGE_CUDA].count && i < OPH_COUNT(for_nvcc); i++)
        oph_hasher_add_text(&hasher, getenv(for_nvcc[i]) ?: "");
    if (recipe->target) {
        oph_hasher_add_text(&hasher, recipe->target);
        oph_hasher_add_words(&hasher, &recipe->definitions);
    }
    oph_hasher_add_words(&hasher, &recipe->link_flags);
    if (recipe->generated.host) {
        oph_hasher_add_text(&hasher, recipe->generated.host);
        oph_hasher_add_text(&hasher, recipe->generated.device ?: "");
    }
    return oph_hasher_finish(&hasher);
}

static bool uses(const struct oph_recipe *recipe, const struct oph_manifest *manifest,
                 enum oph_language language)
{
    for (size_t i = 0; i < recipe->sources.count; i++)
        if (oph_language_of(recipe->sources.items[i]) == language)
            return true;
    if (language == OPH_LANGUAGE_C) /* a device's library always has some */
        return manifest->code || recipe->op->kind != OPH_DEVICE_CPU || !recipe->sources.count;
    return (recipe->op->code || recipe->op->kernel) &&
           language == oph_language_for(recipe->op->kind);
}

static oph_status choose_flags(struct oph_recipe *recipe, struct oph_workshop *workshop,
                               oph_error *err)
{
    const struct oph_manifest *manifest = &workshop->snapshot->manifest;
    struct oph_toolchain *toolchain = &workshop->toolchain;
    for (enum oph_language language = 0; language < OPH_LANGUAGE_COUNT; language++) {
        if (!uses(recipe, manifest, language))
            continue;
        OPH_TRY(oph_toolchain_prepare(toolchain, manifest, language, workshop->cache->limits, err));
        if (language < OPH_LANGUAGE_CUDA && oph_manifest_has_targets(manifest, recipe->op))
            OPH_TRY(oph_toolchain_find_keys(toolchain, language, workshop->cache->limits, err));
    }
    recipe->flags = oph_manifest_flags(manifest, recipe->op, &toolchain->target_keys);
    return OPH_OK;
}

static void name_functions(struct oph_recipe *recipe, const struct oph_manifest *manifest,
                           uint32_t combination)
{
    const struct oph_manifest_op *op = recipe->op;
    recipe->symbol = recipe->function = oph_manifest_function(op, combination);
    if (op->launch.grid) {
        recipe->symbol = OPH_PROGRAM_SYMBOL;
    } else if (oph_manifest_is_native(op)) {
        recipe->symbol = oph_pool_format(OPH_NATIVE_PREFIX "%s", recipe->function);
        recipe->prototypes[recipe->n_prototypes++] =
            oph_prototype_of_function(op, recipe->function);
    } else if (!oph_streq(recipe->function, op->schema->name) || op->function) {
        /* The op's own name must not find a stranger, such as the C library's `erf`. */
        recipe->may_be_linked = recipe->flags.libraries.count || manifest->pkg_config->count;
    }
    for (enum oph_hook hook = 0; hook < OPH_HOOK_COUNT; hook++)
        if (op->hooks[hook])
            recipe->prototypes[recipe->n_prototypes++] = oph_prototype_of_hook(op, hook);
}

static struct oph_recipe begin_recipe(const struct oph_workshop *workshop,
                                      const struct oph_manifest_op *op, oph_device device)
{
    struct oph_recipe recipe = {.op = op, .device = device};
    add_sources(&recipe, workshop->cache, workshop->snapshot->manifest.sources);
    add_sources(&recipe, workshop->cache, op->sources);
    return recipe;
}

oph_status oph_recipe_check_machine(struct oph_workshop *workshop, const struct oph_manifest_op *op,
                                    oph_device device, oph_error *err)
{
    struct oph_recipe recipe = begin_recipe(workshop, op, device);
    OPH_TRY(oph_drivers_target(workshop->cache, device, &recipe.target, err));
    return uses(&recipe, &workshop->snapshot->manifest, OPH_LANGUAGE_CUDA)
               ? oph_toolchain_need_nvcc(&workshop->toolchain, err)
               : OPH_OK;
}

oph_status oph_recipe_make(struct oph_workshop *workshop, const struct oph_manifest_op *op,
                           const struct oph_variant *variant, struct oph_recipe *out_recipe,
                           oph_error *err)
{
    const struct oph_manifest *manifest = &workshop->snapshot->manifest;
    *out_recipe = begin_recipe(workshop, op, variant->device);
    if (op->kind != OPH_DEVICE_CPU)
        OPH_TRY(oph_recipe_find_target(out_recipe, workshop,
                                       uses(out_recipe, manifest, OPH_LANGUAGE_CUDA), err));
    if (op->kind == OPH_DEVICE_CUDA)
        OPH_TRY(oph_toolchain_find_cuda(&workshop->toolchain, err));
    OPH_TRY(choose_flags(out_recipe, workshop, err));
    name_functions(out_recipe, manifest, variant->combination);
    for (enum oph_language language = 0; language < OPH_LANGUAGE_COUNT; language++) {
        if (!uses(out_recipe, manifest, language))
            continue;
        if (language >= OPH_LANGUAGE_CUDA)
            oph_recipe_plan_device(out_recipe, workshop, variant, language);
        else
            out_recipe->compile[language] =
                compile_command(workshop, out_recipe, language, variant);
    }
    if (links_cuda(out_recipe))
        OPH_TRY(oph_toolchain_prepare(&workshop->toolchain, manifest, OPH_LANGUAGE_CXX,
                                      workshop->cache->limits, err));
    plan_link(out_recipe, workshop);
    oph_sanitize_recipe(out_recipe);
    out_recipe->hash = oph_recipe_hash(out_recipe, &workshop->toolchain);
    return OPH_OK;
}
