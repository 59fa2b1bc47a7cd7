/* Runs nvcc and OpenCL's compiler. */
#include "device_code.h"

#include "command.h"
#include "contract.h"
#include "daemon/worker/contract.h"
#include "diagnostics.h"
#include "drivers.h"
#include "parameters.h"

#include <errno.h>

/* What nvcc is given in a source's place. */
#define CUDA_UNIT "oph-unit.cu"
#define PTX_UNIT "oph-unit.ptx"

/* So that DTYPE_X means in OpenCL what it does in C, as far as the language has the type. */
static const char opencl_types[] =
    "typedef char int8_t; typedef short int16_t; typedef int int32_t; typedef long int64_t;\n"
    "typedef uchar uint8_t; typedef ushort uint16_t; typedef uint uint32_t;\n"
    "typedef ulong uint64_t;\n";

static const char *link_name(size_t index)
{
    return oph_pool_format("headers-%zu", index);
}

oph_status oph_device_code_begin(const struct oph_workshop *workshop,
                                 const struct oph_recipe *recipe, oph_error *err)
{
    for (size_t i = 0; i < recipe->header_folders.count; i++) {
        const char *link = oph_cache_scratch_path(workshop->cache, link_name(i));
        if ((unlink(link) != 0 && errno != ENOENT) ||
            symlink(recipe->header_folders.items[i], link) != 0)
            return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", link);
    }
    return OPH_OK;
}

static oph_status write_unit(const struct oph_workshop *workshop, const struct oph_recipe *recipe,
                             const char *name, const char *prologue,
                             const struct oph_words *sources, oph_error *err)
{
    struct oph_words lines = {0}, files = {0};
    oph_words_extend(&lines, &recipe->definitions);
    oph_words_add(&lines, prologue);
    oph_words_extend(&files, &recipe->forced_headers);
    oph_words_extend(&files, sources);
    for (size_t i = 0; i < files.count; i++) {
        if (strpbrk(files.items[i], "\"\r\n"))
            return oph_yaml_fail(recipe->op->place, err,
                                 "the path of %s has a quote or a line's end, which a device's "
                                 "compiler cannot take",
                                 basename(files.items[i]));
        oph_words_add(&lines, oph_pool_format("#include \"%s\"", files.items[i]));
    }
    const char *text = oph_pool_format("%s\n", oph_words_join(&lines, "\n"));
    return oph_cache_write_scratch(workshop->cache, name, text, err);
}

static void add_links(struct oph_words *arguments, const struct oph_recipe *recipe)
{
    for (size_t i = 0; i < recipe->header_folders.count; i++)
        oph_words_add(arguments, oph_pool_format("-I%s", link_name(i)));
}

static const char *unit_of(const char *source)
{
    return oph_device_code_is_ptx(source) ? PTX_UNIT : CUDA_UNIT;
}

/* `source` is the one that nvcc's unit stands for, or NULL. */
static oph_status run(const struct oph_workshop *workshop, const struct oph_recipe *recipe,
                      struct oph_words arguments, const char *source, const char *heading,
                      oph_error *err)
{
    const struct oph_cache *cache = workshop->cache;
    struct oph_command command = {arguments, .folder = cache->scratch, .scratch = cache->scratch,
                                  .devices = recipe->op->kind & OPH_DEVICE_OPENCL};
    struct oph_outcome outcome;
    OPH_TRY(oph_command_run(&command, cache->limits, &outcome, err));
    if (outcome.succeeded)
        return OPH_OK;
    const char *output =
        source ? oph_text_replace(outcome.output, unit_of(source), source) : outcome.output;
    for (size_t i = 0; i < recipe->header_folders.count; i++)
        output = oph_text_replace(output, oph_pool_format("%s/", link_name(i)),
                                  oph_pool_format("%s/", recipe->header_folders.items[i]));
    return oph_diagnostics_report(workshop, heading, output, err);
}

/* PTX has no includes, and nvcc writes no list of them. */
static oph_status copy_ptx(const struct oph_workshop *workshop, const char *source, oph_error *err)
{
    struct oph_bytes text, none = {"", 0};
    OPH_TRY(oph_disk_read(source, OPH_MAX_VERSION_BYTES, &text, err));
    OPH_TRY(oph_disk_write(oph_cache_scratch_path(workshop->cache, PTX_UNIT), OPH_ONE_PIECE(text),
                           err));
    return oph_disk_write(oph_cache_scratch_path(workshop->cache, "inputs.d"), OPH_ONE_PIECE(none),
                          err);
}

static oph_status run_nvcc(const struct oph_workshop *workshop, const struct oph_recipe *recipe,
                           const char *source, const char *prologue, const char *stage,
                           const char *output, oph_error *err)
{
    const char *unit = unit_of(source);
    OPH_TRY(oph_device_code_is_ptx(source) ? copy_ptx(workshop, source, err)
                                           : write_unit(workshop, recipe, unit, prologue,
                                                        &(struct oph_words){&source, 1}, err));
    struct oph_words arguments = {0};
    oph_words_extend(&arguments, &recipe->compile[OPH_LANGUAGE_CUDA]);
    add_links(&arguments, recipe);
    OPH_WORDS_ADD(&arguments, "-MD", "-MP", "-MF", "inputs.d", stage, unit, "-o", "unit.out");
    OPH_TRY(run(workshop, recipe, arguments, source, "nvcc failed", err));
    return rename(oph_cache_scratch_path(workshop->cache, "unit.out"), output) == 0
               ? OPH_OK
               : oph_error_errno(err, OPH_BUILD_ERROR, "nvcc left no output");
}

oph_status oph_device_code_object(const struct oph_workshop *workshop,
                                  const struct oph_recipe *recipe, const char *source,
                                  const char *prologue, const char *object, oph_error *err)
{
    return run_nvcc(workshop, recipe, source, prologue, "-c", object, err);
}

static oph_status no_kernel(const struct oph_recipe *recipe, const char *advice, oph_error *err)
{
    return oph_yaml_fail(
        oph_yaml_get(recipe->op->call, "grid"), err, "no %s source defines the kernel \"%s\"%s",
        recipe->op->kind == OPH_DEVICE_CUDA ? ".cu or .ptx" : ".cl", recipe->function, advice);
}

/* A module is one source, so it is the first that has the kernel. */
static oph_status make_fatbin(const struct oph_workshop *workshop, const struct oph_recipe *recipe,
                              const struct oph_words *sources, const char **out_symbol,
                              oph_error *err)
{
    const char *program = oph_cache_scratch_path(workshop->cache, OPH_PROGRAM_FILE);
    if (!recipe->op->launch.grid)
        return run_nvcc(workshop, recipe, sources->items[0], "", "-fatbin", program, err);
    for (size_t i = 0; i < sources->count; i++) {
        struct oph_bytes fatbin;
        OPH_TRY(run_nvcc(workshop, recipe, sources->items[i], "", "-fatbin", program, err));
        OPH_TRY(oph_disk_read(program, OPH_MAX_VERSION_BYTES, &fatbin, err));
        if (!memmem(fatbin.data, fatbin.size, ".target", strlen(".target")))
            return oph_yaml_fail(
                oph_yaml_get(recipe->op->call, "grid"), err,
                "\"cuda_flags\" leave no plain PTX to read the kernel's parameters "
                "from; keep a compute_* code, as -arch=sm_90 does, and do not compress");
        struct oph_parameters parameters = {0};
        OPH_TRY_AT(recipe->op->place,
                   oph_parameters_of_ptx(fatbin, recipe->function, out_symbol, &parameters, err));
        if (*out_symbol)
            return oph_parameters_check(&parameters, recipe->op, recipe->function, err);
    }
    return no_kernel(recipe, " as __global__, outside any namespace and not as a template", err);
}

static oph_status make_binary(const struct oph_workshop *workshop, const struct oph_recipe *recipe,
                              const struct oph_words *sources, const char **out_symbol,
                              oph_error *err)
{
    OPH_TRY(write_unit(workshop, recipe, "unit.cl", recipe->op->kernel ? "" : opencl_types, sources,
                       err));
    struct oph_words options = {0}, arguments = {0};
    oph_words_extend(&options, &recipe->compile[OPH_LANGUAGE_OPENCL]);
    add_links(&options, recipe);
    const char *program,
        *listing = oph_cache_scratch_path(workshop->cache, OPH_PROGRAM_FILE ".parameters");
    OPH_TRY(oph_drivers_program(&program, err));
    OPH_WORDS_ADD(&arguments, program, "compile", oph_pool_format("%d", recipe->device.device_id),
                  "unit.cl", OPH_PROGRAM_FILE, oph_words_join(&options, " "));
    if (recipe->op->launch.grid)
        oph_words_add(&arguments, *out_symbol = recipe->function);
    unlink(listing);
    OPH_TRY(run(workshop, recipe, arguments, NULL, "OpenCL's compiler failed", err));
    struct oph_bytes lines;
    if (!recipe->op->launch.grid)
        return OPH_OK;
    if (oph_disk_read(listing, OPH_MIB, &lines, NULL) != OPH_OK)
        return no_kernel(recipe, "", err);
    struct oph_parameters parameters = oph_parameters_of_opencl(lines);
    return oph_parameters_check(&parameters, recipe->op, recipe->function, err);
}

oph_status oph_device_code_program(const struct oph_workshop *workshop,
                                   const struct oph_recipe *recipe, const struct oph_words *sources,
                                   const char **out_symbol, oph_error *err)
{
    if (!sources->count)
        return no_kernel(recipe, "", err);
    return (recipe->op->kind == OPH_DEVICE_CUDA ? make_fatbin : make_binary)(
        workshop, recipe, sources, out_symbol, err);
}

const char *oph_device_code_glue(bool has_program, bool may_use_cudart)
{
    static const char program[] =
        "__asm__(\".pushsection .rodata; .balign 64\\n\"\n"
        "        \".globl " OPH_PROGRAM_SYMBOL ", " OPH_PROGRAM_SYMBOL "_size\\n\"\n"
        "        \"" OPH_PROGRAM_SYMBOL ": .incbin \\\"" OPH_PROGRAM_FILE "\\\"\\n\"\n"
        "        \"1: .byte 0; .balign 8\\n\"\n"
        "        \"" OPH_PROGRAM_SYMBOL "_size: .quad 1b - " OPH_PROGRAM_SYMBOL "\\n\"\n"
        "        \".popsection\");\n";
    /* Weak, so that the runtime is linked in only where the op uses it. */
    static const char runtime[] =
        "__attribute__((weak)) int cudaGetLastError(void);\n"
        "__attribute__((weak)) const char *cudaGetErrorString(int code);\n"
        "int " OPH_RUNTIME_PREFIX "cudaGetLastError(void)\n"
        "{ return cudaGetLastError ? cudaGetLastError() : 0; }\n"
        "const char *" OPH_RUNTIME_PREFIX "cudaGetErrorString(int code)\n"
        "{ return cudaGetErrorString(code); }\n";
    return oph_pool_format("%s%s", has_program ? program : "", may_use_cudart ? runtime : "");
}
