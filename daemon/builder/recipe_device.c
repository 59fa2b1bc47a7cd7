/* The part of a recipe that only CUDA and OpenCL have. */
#include "drivers.h"
#include "macros.h"
#include "recipe.h"

/* Gives the next word too, where the flag's value is there. */
static void add_definition(struct oph_words *lines, const struct oph_words *flags, size_t *at)
{
    const char *flag = flags->items[*at];
    if (!oph_text_after(flag, "-D") && !oph_text_after(flag, "-U"))
        return;
    const char *macro = flag[2] || *at + 1 == flags->count ? flag + 2 : flags->items[++*at];
    int length = (int)strcspn(macro, "=");
    oph_words_add(lines, oph_pool_format("#undef %.*s", (int)strcspn(macro, "=("), macro));
    if (flag[1] == 'D')
        oph_words_add(lines, oph_pool_format("#define %.*s %s", length, macro,
                                             macro[length] ? macro + length + 1 : "1"));
}

static void add_headers(struct oph_recipe *recipe, const struct oph_workshop *workshop)
{
    struct oph_words flags = {0};
    oph_recipe_add_header_paths(&flags, workshop, &recipe->flags);
    for (size_t i = 0; i + 1 < flags.count; i += 2)
        oph_words_add(oph_text_is_among(flags.items[i], "-include -imacros")
                          ? &recipe->forced_headers
                          : &recipe->header_folders,
                      flags.items[i + 1]);
    /* For `code`. */
    if (recipe->op->code)
        oph_words_add(&recipe->header_folders, workshop->cache->home);
}

static bool names_architectures(const struct oph_manifest *manifest)
{
    for (size_t i = 0; i < manifest->cuda_flags.count; i++) {
        const char *flag = manifest->cuda_flags.items[i];
        if (oph_text_is_among(oph_pool_copy(flag, strcspn(flag, "= ")),
                              "-arch --gpu-architecture -gencode --generate-code"))
            return true;
    }
    return false;
}

oph_status oph_recipe_find_target(struct oph_recipe *recipe, const struct oph_workshop *workshop,
                                  bool uses_nvcc, oph_error *err)
{
    bool is_cuda = recipe->op->kind == OPH_DEVICE_CUDA;
    /* So that a plugin can be built ahead on a machine with no GPU. */
    if (is_cuda && (!uses_nvcc || names_architectures(&workshop->snapshot->manifest))) {
        recipe->target = "";
        return OPH_OK;
    }
    oph_status status = oph_drivers_target(workshop->cache, recipe->device, &recipe->target, err);
    if (status == OPH_OK || !is_cuda)
        return status;
    return oph_error_prefix(err, OPH_BUILD_ERROR,
                            "with no GPU to ask, \"cuda_flags\" must name an architecture, such as "
                            "-arch=sm_80: ");
}

static struct oph_words nvcc_command(const struct oph_recipe *recipe,
                                     const struct oph_workshop *workshop)
{
    const struct oph_toolchain *toolchain = &workshop->toolchain;
    struct oph_words command = {0};
    oph_words_extend(&command, &toolchain->compilers[OPH_LANGUAGE_CUDA].command);
    /* The PTX stays plain, since the kernel's parameters are read from it. */
    OPH_WORDS_ADD(&command, "-O3", "--no-compress", "-Xcompiler", "-fPIC", "-I",
                  toolchain->include_folder);
    if (*recipe->target)
        oph_words_add(&command, oph_pool_format("-arch=%s", recipe->target));
    for (size_t i = 0; i < toolchain->package_compile_flags.count; i++)
        if (oph_text_after(toolchain->package_compile_flags.items[i], "-I/"))
            oph_words_add(&command, toolchain->package_compile_flags.items[i]);
    oph_words_extend(&command, &workshop->snapshot->manifest.cuda_flags);
    return command;
}

void oph_recipe_plan_device(struct oph_recipe *recipe, const struct oph_workshop *workshop,
                            const struct oph_variant *variant, enum oph_language language)
{
    struct oph_words flags = oph_macros(recipe->op->schema, variant, language);
    oph_words_extend(&flags, &workshop->toolchain.package_compile_flags);
    oph_words_extend(&flags, &recipe->flags.words);
    for (size_t at = 0; at < flags.count; at++)
        add_definition(&recipe->definitions, &flags, &at);
    add_headers(recipe, workshop);
    struct oph_words *command = &recipe->compile[language];
    if (language == OPH_LANGUAGE_CUDA) {
        *command = nvcc_command(recipe, workshop);
        return;
    }
    oph_words_add(command, "-cl-kernel-arg-info");
    for (size_t i = 0; i < flags.count; i++)
        if (oph_text_after(flags.items[i], "-cl-"))
            oph_words_add(command, flags.items[i]);
}

void oph_recipe_link_device(struct oph_recipe *recipe, const struct oph_toolchain *toolchain)
{
    struct oph_words *flags = &recipe->link_flags;
    if (recipe->op->kind == OPH_DEVICE_OPENCL) {
        oph_words_add(flags, "-l:libOpenCL.so.1");
        return;
    }
    const char *folder = toolchain->cuda_library_folder;
    if (!folder)
        return;
    OPH_WORDS_ADD(flags, "-L", folder, "-Xlinker", "-rpath", "-Xlinker", folder, "-lcudart_static",
                  "-ldl", "-lrt", "-lpthread");
    const char *stub = oph_pool_format("%s/stubs/libcuda.so", folder);
    if (access(stub, R_OK) == 0)
        oph_words_add(flags, stub);
}
