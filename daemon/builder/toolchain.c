/* Asks the compilers who they are, and pkg-config for flags. */
#include "toolchain.h"

#include "command.h"
#include "names.h"
#include "target.h"

static const struct language {
    const char *title, *variable, *program, *option;
} languages[] = {[OPH_LANGUAGE_C] = {"C", "CC", "cc", "-xc"},
                 [OPH_LANGUAGE_CXX] = {"C++", "CXX", "c++", "-xc++"},
                 [OPH_LANGUAGE_CUDA] = {"CUDA", "NVCC", "nvcc", NULL}};

/* The words of an environment variable that names a program. */
static oph_status program_from(const char *variable, const char *fallback,
                               struct oph_words *out_words, oph_error *err)
{
    const char *value = getenv(variable);
    if (value && !oph_words_split(out_words, value))
        return oph_error_set(err, OPH_BUILD_ERROR, "$%s has a quote that is not closed", variable);
    if (!out_words->count)
        oph_words_add(out_words, fallback);
    /* It will run in another folder. */
    if (strchr(out_words->items[0], '/')) {
        char path[PATH_MAX];
        OPH_TRY(oph_path_absolute(path, out_words->items[0], err));
        out_words->items[0] = oph_pool_format("%s", path);
    }
    return OPH_OK;
}

oph_status oph_toolchain_name_compiler(enum oph_language language, struct oph_words *out_command,
                                       oph_error *err)
{
    return program_from(languages[language].variable, languages[language].program, out_command,
                        err);
}

/* NULL when it is neither on the PATH nor where NVIDIA installs it. */
static const char *locate_nvcc(const char *name)
{
    if (strchr(name, '/'))
        return name;
    char *folders = oph_pool_format("%s:/usr/local/cuda/bin", getenv("PATH") ?: "");
    for (const char *folder; (folder = strsep(&folders, ":"));) {
        const char *path = oph_pool_format("%s/%s", folder, name);
        if (*folder == '/' && access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

oph_status oph_toolchain_find_cuda(struct oph_toolchain *toolchain, oph_error *err)
{
    struct oph_words *command = &toolchain->compilers[OPH_LANGUAGE_CUDA].command;
    if (command->count)
        return OPH_OK;
    OPH_TRY(program_from("NVCC", "nvcc", command, err));
    const char *path = locate_nvcc(command->items[0]);
    char real[PATH_MAX];
    if (!path || !realpath(path, real))
        return OPH_OK;
    /* nvcc looks for its own files beside the name that it was run by. */
    command->items[0] = oph_pool_format("%s", real);
    const char *root = oph_name_folder(oph_name_folder(command->items[0]));
    if (!oph_streq(root, "/usr"))
        toolchain->cuda_include_folder = oph_pool_format("%s/include", root);
    static const char *const places[] = {"lib64", "lib", "lib/x86_64-linux-gnu"};
    for (size_t i = 0; i < OPH_COUNT(places) && !toolchain->cuda_library_folder; i++)
        if (access(oph_pool_format("%s/%s/libcudart_static.a", root, places[i]), R_OK) == 0)
            toolchain->cuda_library_folder = oph_pool_format("%s/%s", root, places[i]);
    return OPH_OK;
}

oph_status oph_toolchain_need_nvcc(struct oph_toolchain *toolchain, oph_error *err)
{
    OPH_TRY(oph_toolchain_find_cuda(toolchain, err));
    const char *program = toolchain->compilers[OPH_LANGUAGE_CUDA].command.items[0];
    if (program[0] == '/' && access(program, X_OK) == 0)
        return OPH_OK;
    return oph_error_set(
        err, OPH_UNAVAILABLE,
        "the op's CUDA code needs nvcc, and there is no \"%s\" (install it, or set "
        "$NVCC, or load what \"ophost build\" makes)",
        program);
}

static oph_status find_compiler(struct oph_toolchain *toolchain, enum oph_language language,
                                const struct oph_limits *limits, oph_error *err)
{
    struct oph_compiler *compiler = &toolchain->compilers[language];
    const struct language *about = &languages[language];
    OPH_TRY(language == OPH_LANGUAGE_CUDA
                ? oph_toolchain_find_cuda(toolchain, err)
                : oph_toolchain_name_compiler(language, &compiler->command, err));

    /* The driver prints its version and what `native` stands for, and runs nothing. */
    struct oph_command probe = {.folder = "/"};
    oph_words_extend(&probe.arguments, &compiler->command);
    if (language == OPH_LANGUAGE_CUDA)
        oph_words_add(&probe.arguments, "--version");
    else
        OPH_WORDS_ADD(&probe.arguments, "-###", oph_target_flag(toolchain->target), "-S",
                      about->option, "/dev/null", "-o", "/dev/null");
    struct oph_outcome outcome;
    oph_status status = oph_command_run(&probe, limits, &outcome, err);
    if (status == OPH_OK && !outcome.succeeded)
        status = oph_error_set(err, OPH_BUILD_ERROR, "%s", outcome.output);
    if (status != OPH_OK)
        return oph_error_prefix(err, status,
                                "no working %s compiler (install %s, or set $%s): ", about->title,
                                about->program, about->variable);
    compiler->identity = outcome.output;
    return OPH_OK;
}

static oph_status ask_pkg_config(const struct oph_yaml *packages, const char *question,
                                 const struct oph_limits *limits, struct oph_words *out_flags,
                                 oph_error *err)
{
    struct oph_command command = {.folder = "/", .only_stdout = true};
    OPH_TRY(program_from("PKG_CONFIG", "pkg-config", &command.arguments, err));
    OPH_WORDS_ADD(&command.arguments, "--print-errors", "--errors-to-stdout", question);
    for (size_t i = 0; i < packages->count; i++)
        oph_words_add(&command.arguments, packages->entries[i].value->text);
    struct oph_outcome outcome;
    OPH_TRY_AT(packages, oph_command_run(&command, limits, &outcome, err));
    if (!outcome.succeeded || !oph_words_split(out_flags, outcome.output))
        return oph_yaml_fail(packages, err, "pkg-config failed:\n%s", outcome.output);
    return OPH_OK;
}

static oph_status find_packages(struct oph_toolchain *toolchain, const struct oph_yaml *packages,
                                const struct oph_limits *limits, oph_error *err)
{
    char prefix[PATH_MAX];
    OPH_TRY(oph_find_prefix(prefix, OPH_INCLUDE_PATH "/ophost/op.h", err));
    toolchain->include_folder = oph_pool_format("%s/" OPH_INCLUDE_PATH, prefix);
    if (!packages->count)
        return OPH_OK;
    OPH_TRY(ask_pkg_config(packages, "--cflags", limits, &toolchain->package_compile_flags, err));
    return ask_pkg_config(packages, "--libs", limits, &toolchain->package_link_flags, err);
}

oph_status oph_toolchain_prepare(struct oph_toolchain *toolchain,
                                 const struct oph_manifest *manifest, enum oph_language language,
                                 const struct oph_limits *limits, oph_error *err)
{
    if (language != OPH_LANGUAGE_OPENCL && !toolchain->compilers[language].identity)
        OPH_TRY(find_compiler(toolchain, language, limits, err));
    return toolchain->include_folder ? OPH_OK
                                     : find_packages(toolchain, manifest->pkg_config, limits, err);
}

oph_status oph_toolchain_add_features(const struct oph_toolchain *toolchain,
                                      enum oph_language language, const struct oph_words *flags,
                                      const struct oph_limits *limits, struct oph_words *features,
                                      oph_error *err)
{
    struct oph_command probe = {.folder = "/"};
    oph_words_extend(&probe.arguments, &toolchain->compilers[language].command);
    oph_words_add(&probe.arguments, oph_target_flag(toolchain->target));
    for (size_t i = 0; i < flags->count; i++)
        if (oph_text_after(flags->items[i], "-m") && !oph_streq(flags->items[i], "-mllvm"))
            oph_words_add(&probe.arguments, flags->items[i]);
    OPH_WORDS_ADD(&probe.arguments, "-dM", "-E", languages[language].option, "/dev/null");
    struct oph_outcome outcome;
    OPH_TRY(oph_command_run(&probe, limits, &outcome, err));
    if (!outcome.succeeded)
        return oph_error_set(err, OPH_BUILD_ERROR, "the compiler cannot build for %s:\n%s",
                             toolchain->target, outcome.output);
    oph_target_add_features(features, outcome.output);
    return OPH_OK;
}

oph_status oph_toolchain_find_keys(struct oph_toolchain *toolchain, enum oph_language language,
                                   const struct oph_limits *limits, oph_error *err)
{
    if (toolchain->target_keys.count)
        return OPH_OK;
    struct oph_words features = {0};
    OPH_TRY(oph_toolchain_add_features(toolchain, language, &(struct oph_words){0}, limits,
                                       &features, err));
    toolchain->target_keys = oph_target_levels(&features);
    oph_words_add_new(
        &toolchain->target_keys,
        oph_target_resolve(toolchain->target, toolchain->compilers[language].identity));
    return OPH_OK;
}
