/* A kernel's first result waits for this, so one command compiles and links the host's code. */
#include "generated.h"

#include "command.h"
#include "device_code.h"
#include "diagnostics.h"
#include "drivers.h"
#include "sanitize.h"
#include "target.h"

#define HOST_FILE "kernel.c"
#define RUNTIME_FOLDER "ophost/kernel"

oph_status oph_generated_of(const struct oph_manifest_op *op, const struct oph_variant *variant,
                            struct oph_generated *out_generated, oph_error *err)
{
    if (op->graph)
        return oph_graph_generate(op->graph, oph_device_kind(variant->device), variant->precise,
                                  out_generated, err);
    struct oph_kernel_input inputs[OPH_MAX_TENSORS];
    for (size_t i = 0; i < variant->n_types; i++)
        inputs[i] = (struct oph_kernel_input){oph_variant_dtype(op->schema, variant, i),
                                              variant->types[i].rank};
    return oph_kernel_generate(op->kernel, inputs, oph_device_kind(variant->device),
                               variant->precise, out_generated, err);
}

static oph_status plan_device(struct oph_recipe *recipe, struct oph_workshop *workshop,
                              oph_error *err)
{
    struct oph_toolchain *toolchain = &workshop->toolchain;
    enum oph_language language = oph_language_for(recipe->op->kind);
    OPH_TRY(oph_drivers_target(workshop->cache, recipe->device, &recipe->target, err));
    OPH_TRY(oph_toolchain_prepare(toolchain, &workshop->snapshot->manifest, language,
                                  workshop->cache->limits, err));
    oph_words_add(&recipe->header_folders, toolchain->include_folder);
    struct oph_words *command = &recipe->compile[language];
    if (language == OPH_LANGUAGE_CUDA) {
        oph_words_extend(command, &toolchain->compilers[language].command);
        OPH_WORDS_ADD(command, "-O3", "--no-compress", "-fmad=false",
                      oph_pool_format("-arch=%s", recipe->target));
    }
    oph_words_add(command, "-w");
    return OPH_OK;
}

oph_status oph_generated_plan(struct oph_workshop *workshop, const struct oph_manifest_op *op,
                              const struct oph_variant *variant, struct oph_recipe *out_recipe,
                              oph_error *err)
{
    struct oph_toolchain *toolchain = &workshop->toolchain;
    *out_recipe =
        (struct oph_recipe){.op = op, .symbol = OPH_KERNEL_SYMBOL, .device = variant->device};
    OPH_TRY(oph_generated_of(op, variant, &out_recipe->generated, err));
    OPH_TRY(oph_toolchain_prepare(toolchain, &workshop->snapshot->manifest, OPH_LANGUAGE_C,
                                  workshop->cache->limits, err));
    struct oph_words *command = &out_recipe->compile[OPH_LANGUAGE_C];
    oph_words_extend(command, &toolchain->compilers[OPH_LANGUAGE_C].command);
    OPH_WORDS_ADD(command, oph_target_flag(toolchain->target), "-fPIC", "-pipe", "-I",
                  toolchain->include_folder);
    oph_words_split(command, OPH_KERNEL_FLAGS);
    /* The worker has the C library already, and reading it is half of a link's time. */
    OPH_WORDS_ADD(&out_recipe->link_flags, "-shared", "-nostdlib", "-Wl,-Bsymbolic", "-lm",
                  "-lgcc");
    if (out_recipe->generated.device)
        OPH_TRY(plan_device(out_recipe, workshop, err));
    oph_sanitize_recipe(out_recipe);
    out_recipe->hash = oph_recipe_hash(out_recipe, toolchain);
    return OPH_OK;
}

/* OpenCL's compiler does not say what it has read. */
static void note_runtime(const struct oph_workshop *workshop, struct oph_compiled *compiled)
{
    const char *folder = oph_pool_format("%s/" RUNTIME_FOLDER, workshop->toolchain.include_folder);
    struct oph_words names = oph_disk_list(folder);
    for (size_t i = 0; i < names.count; i++)
        oph_words_add_new(&compiled->inputs, oph_pool_format("%s/%s", folder, names.items[i]));
}

static oph_status compile_device(const struct oph_workshop *workshop,
                                 const struct oph_recipe *recipe, struct oph_compiled *compiled,
                                 oph_error *err)
{
    bool is_cuda = recipe->op->kind == OPH_DEVICE_CUDA;
    const char *name = is_cuda ? "kernel.cu" : "kernel.cl";
    const char *source = oph_cache_scratch_path(workshop->cache, name);
    OPH_TRY(oph_cache_write_scratch(workshop->cache, name, recipe->generated.device, err));
    OPH_TRY(oph_device_code_begin(workshop, recipe, err));
    OPH_TRY(oph_device_code_program(workshop, recipe, &(struct oph_words){&source, 1},
                                    &compiled->symbol, err));
    note_runtime(workshop, compiled);
    return is_cuda ? oph_compile_note_inputs(workshop->cache, compiled, err) : OPH_OK;
}

oph_status oph_generated_compile(const struct oph_workshop *workshop,
                                 const struct oph_recipe *recipe, struct oph_compiled *out_compiled,
                                 oph_error *err)
{
    struct oph_cache *cache = workshop->cache;
    OPH_TRY(oph_cache_need_scratch(cache, err));
    *out_compiled = (struct oph_compiled){.library = oph_cache_scratch_path(cache, "library.so"),
                                          .symbol = recipe->symbol};
    clock_gettime(CLOCK_REALTIME, &out_compiled->started);
    if (recipe->generated.device)
        OPH_TRY(compile_device(workshop, recipe, out_compiled, err));
    OPH_TRY(oph_cache_write_scratch(
        cache, HOST_FILE,
        oph_pool_format("%s\n%s", recipe->generated.host,
                        oph_device_code_glue(recipe->generated.device, false)),
        err));

    struct oph_command command = {.folder = cache->scratch, .scratch = cache->scratch};
    oph_words_extend(&command.arguments, &recipe->compile[OPH_LANGUAGE_C]);
    OPH_WORDS_ADD(&command.arguments, "-MD", "-MP", "-MF", "inputs.d", HOST_FILE, "-o",
                  out_compiled->library);
    oph_words_extend(&command.arguments, &recipe->link_flags);
    struct oph_outcome outcome;
    OPH_TRY(oph_command_run(&command, cache->limits, &outcome, err));
    if (!outcome.succeeded)
        return oph_diagnostics_report(workshop, "the C compiler failed on the generated code",
                                      outcome.output, err);
    return oph_compile_note_inputs(cache, out_compiled, err);
}
