/* Compiles each source, links them, and checks that the op's functions are there. */
#include "compile.h"

#include "command.h"
#include "contract.h"
#include "daemon/worker/contract.h"
#include "device_code.h"
#include "diagnostics.h"
#include "elf_file.h"
#include "names.h"

#define MAX_DEPFILE_BYTES (16 * OPH_MIB)

struct compilation {
    const struct oph_workshop *workshop;
    const struct oph_recipe *recipe;
    struct oph_compiled *result;
    struct oph_words objects;
    /* For each prototype, what the compiler said of the sources that it did not fit. */
    const char *clashes[OPH_MAX_PROTOTYPES];
};

/* How a prototype is put before a source. */
enum declaration {
    DECLARE_EXACTLY,
    DECLARE_NOEXCEPT,
    DECLARE_LOOSELY /* in C++ as an overload, and in C not at all */
};

static const char *scratch_path(const struct compilation *run, const char *name)
{
    return oph_cache_scratch_path(run->workshop->cache, name);
}

static oph_status write_scratch(const struct compilation *run, const char *name, const char *text,
                                oph_error *err)
{
    return oph_cache_write_scratch(run->workshop->cache, name, text, err);
}

/* Makes the compiler count lines as the manifest does. */
static const char *line_directive(const struct compilation *run, size_t line, const char *suffix)
{
    const char *path = oph_cache_path(run->workshop->cache, OPH_MANIFEST_NAME);
    char *escaped = oph_pool_alloc(4 * strlen(path) + 1), *out = escaped;
    for (const unsigned char *c = (const unsigned char *)path; *c; c++)
        out += sprintf(out, *c < ' ' || strchr("\"\\?", *c) ? "\\%03o" : "%c", *c);
    return oph_pool_format("#line %zu \"%s%s\"\n", line, escaped, suffix);
}

static const char *code_source(const struct compilation *run, const struct oph_yaml *code)
{
    /* In other styles than `|`, the code's lines are not the manifest's. */
    if (!code->literal && strchr(code->text, '\n'))
        return oph_pool_format("%s%s\n",
                               line_directive(run, 1, oph_pool_format(":%zu: code", code->line)),
                               code->text);
    return oph_pool_format("%s%s\n", line_directive(run, code->line + code->literal, ""),
                           code->text);
}

/* Follows the manifest's name where the compiler speaks of this prototype. */
static const char *mark_of(const struct oph_prototype *prototype)
{
    return oph_pool_format(" (%s)", prototype->key);
}

static const char *declare(const struct compilation *run, const struct oph_prototype *prototype,
                           enum oph_language language, enum declaration how)
{
    bool c_linkage = how != DECLARE_LOOSELY;
    if (language == OPH_LANGUAGE_C && !c_linkage)
        return "";
    return oph_pool_format(
        "%s%s__attribute__((visibility(\"default\"))) %s%s __asm__(\"" OPH_NATIVE_PREFIX "%s\");\n",
        line_directive(run, prototype->place->line, mark_of(prototype)),
        language == OPH_LANGUAGE_CXX && c_linkage ? "extern \"C\" " : "",
        oph_prototype_raw(prototype, language), how == DECLARE_NOEXCEPT ? " noexcept" : "",
        prototype->name);
}

/* It comes before the source's own feature macros and types, so it includes nothing. */
static const char *prologue(const struct compilation *run, enum oph_language language,
                            const enum declaration *how)
{
    const char *text = oph_prototype_preamble();
    for (size_t i = 0; i < run->recipe->n_prototypes; i++)
        text = oph_pool_format("%s%s", text,
                               declare(run, &run->recipe->prototypes[i], language, how[i]));
    return text;
}

/* Undoes the escapes of make's syntax, in place. */
static void unescape(char *path)
{
    char *out = path;
    for (const char *c = path; *c; c++) {
        if ((*c == '\\' && c[1] && strchr(" \t#", c[1])) || (*c == '$' && c[1] == '$'))
            c++;
        *out++ = *c;
    }
    *out = '\0';
}

/* Both the compiler and the linker end their depfile with a line "PATH:" for each file. */
oph_status oph_compile_note_inputs(const struct oph_cache *cache, struct oph_compiled *compiled,
                                   oph_error *err)
{
    const char *depfile = oph_cache_scratch_path(cache, "inputs.d");
    struct oph_bytes text;
    OPH_TRY(oph_disk_read(depfile, MAX_DEPFILE_BYTES, &text, err));
    unlink(depfile);
    char *rest, *lines = oph_pool_copy(text.data, text.size);
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (line[0] != '/' || !oph_text_ends_with(line, ":"))
            continue;
        *strrchr(line, ':') = '\0';
        unescape(line);
        if (!oph_text_after(line, cache->version) && !oph_text_after(line, cache->scratch) &&
            !oph_words_has(&compiled->inputs, line))
            oph_words_add(&compiled->inputs, line);
    }
    return OPH_OK;
}

static oph_status note_inputs(struct compilation *run, oph_error *err)
{
    return oph_compile_note_inputs(run->workshop->cache, run->result, err);
}

static oph_status run_tool(const struct compilation *run, struct oph_words arguments,
                           struct oph_outcome *out_outcome, oph_error *err)
{
    const struct oph_cache *cache = run->workshop->cache;
    struct oph_command command = {arguments, .folder = cache->home, .scratch = cache->scratch};
    return oph_command_run(&command, cache->limits, out_outcome, err);
}

static oph_status run_compiler(const struct compilation *run, const char *source,
                               const enum declaration *how, struct oph_outcome *out_outcome,
                               oph_error *err)
{
    const struct oph_cache *cache = run->workshop->cache;
    enum oph_language language = oph_language_of(source);
    struct oph_words arguments = {0};
    oph_words_extend(&arguments, &run->recipe->compile[language]);
    /* `code` includes files as if it lay in the plugin's folder. */
    if (oph_text_after(source, cache->scratch))
        OPH_WORDS_ADD(&arguments, "-iquote", cache->home);
    if (run->recipe->n_prototypes) {
        OPH_TRY(write_scratch(run, "prologue.h", prologue(run, language, how), err));
        OPH_WORDS_ADD(&arguments, "-include", scratch_path(run, "prologue.h"));
    }
    OPH_WORDS_ADD(&arguments, "-MD", "-MP", "-MF", scratch_path(run, "inputs.d"), "-c", source,
                  "-o", run->objects.items[run->objects.count - 1]);
    return run_tool(run, arguments, out_outcome, err);
}

static oph_status undefined(const struct compilation *run, size_t index, oph_error *err)
{
    const struct oph_prototype *prototype = &run->recipe->prototypes[index];
    const char *advice = oph_streq(prototype->key, "function")
                             ? "a function with other parameters needs \"args\""
                             : oph_pool_format("\"%s\" always has this form", prototype->key);
    const char *cause = oph_pool_format(
        "%s:%zu: no source defines \"%s\" as the manifest has it, outside any namespace and not "
        "static:\n    %s\n(%s)",
        prototype->place->file, prototype->place->line, prototype->name,
        oph_prototype_text(prototype, OPH_PROTOTYPE_NAMED, SIZE_MAX), advice);
    return oph_diagnostics_report(run->workshop, cause, run->clashes[index] ?: "", err);
}

/* Loosens each declaration that the compiler failed over, and says whether there was one. */
static oph_status loosen(struct compilation *run, const char *output, bool is_cxx,
                         enum declaration *how, bool *out_changed, oph_error *err)
{
    *out_changed = false;
    for (size_t i = 0; i < run->recipe->n_prototypes; i++) {
        const char *mark = mark_of(&run->recipe->prototypes[i]);
        if (!strstr(output, oph_pool_format(OPH_MANIFEST_NAME "%s:", mark)))
            continue;
        if (how[i] == DECLARE_LOOSELY)
            return undefined(run, i, err);
        *out_changed = true;
        if (is_cxx && how[i] == DECLARE_EXACTLY && strstr(output, "exception specifi")) {
            how[i] = DECLARE_NOEXCEPT;
        } else {
            how[i] = DECLARE_LOOSELY;
            run->clashes[i] = oph_pool_format("%s%s", run->clashes[i] ?: "", output);
        }
    }
    return OPH_OK;
}

static const char *add_object(struct compilation *run, const char *source)
{
    const char *stem = oph_pool_format("%zu-%.200s.o", run->objects.count, basename(source));
    oph_words_add(&run->objects, scratch_path(run, stem));
    return run->objects.items[run->objects.count - 1];
}

/* A source may use a function's name for something else, as <math.h> does for an op `erf`. So one
 * that a prototype does not fit is compiled again loosely. If it was the definition that did not
 * fit, the symbol will be missing. */
static oph_status compile_source(struct compilation *run, const char *source, oph_error *err)
{
    add_object(run, source);
    bool is_cxx = oph_language_of(source) == OPH_LANGUAGE_CXX;
    enum declaration how[OPH_MAX_PROTOTYPES] = {DECLARE_EXACTLY};
    struct oph_outcome outcome;
    for (bool again = true; again;) {
        OPH_TRY(run_compiler(run, source, how, &outcome, err));
        OPH_TRY(loosen(run, outcome.succeeded ? "" : outcome.output, is_cxx, how, &again, err));
    }
    if (!outcome.succeeded)
        return oph_diagnostics_report(run->workshop, "the compiler failed", outcome.output, err);
    return note_inputs(run, err);
}

/* How C++ starts the symbol of a function that is in no namespace. */
static const char *mangled_start(const char *function)
{
    return oph_pool_format("_Z%zu%s", strlen(function), function);
}

/* Everything but the op's functions is local. So the plugin's own names win over the C library's,
 * and two variants in one worker share no statics. */
static const char *version_script(const struct oph_recipe *recipe)
{
    /* A worker must see this one, to refuse an op that depends on it. */
    const char *init = oph_streq(recipe->op->convention.abi, "mindspore")
                           ? oph_pool_format("\"%sInit\"; ", recipe->symbol)
                           : "";
    return oph_pool_format("{ global: oph_op_abi_version*; " OPH_RUNTIME_PREFIX
                           "*; " OPH_NATIVE_PREFIX "*; \"%s\"; %s%s*; local: *; };\n",
                           recipe->symbol, init, mangled_start(recipe->symbol));
}

static oph_status link_objects(struct compilation *run, oph_error *err)
{
    const struct oph_recipe *recipe = run->recipe;
    OPH_TRY(write_scratch(run, "exports", version_script(recipe), err));
    struct oph_words arguments = {0};
    oph_words_extend(&arguments, &recipe->linker);
    oph_words_extend(&arguments, &run->objects);
    oph_words_extend(&arguments, &recipe->link_flags);
    OPH_WORDS_ADD(&arguments, "-Xlinker",
                  oph_pool_format("--version-script=%s", scratch_path(run, "exports")), "-Xlinker",
                  oph_pool_format("--dependency-file=%s", scratch_path(run, "inputs.d")),
                  "-Wl,-Bsymbolic", "-o", run->result->library);
    struct oph_outcome outcome;
    OPH_TRY(run_tool(run, arguments, &outcome, err));
    if (!outcome.succeeded)
        return oph_diagnostics_report(run->workshop, "the linker failed", outcome.output, err);
    return note_inputs(run, err);
}

static oph_status find_symbol(struct compilation *run, oph_error *err)
{
    const struct oph_recipe *recipe = run->recipe;
    struct oph_bytes bytes;
    struct oph_elf elf;
    OPH_TRY(oph_disk_read(run->result->library, OPH_MAX_VERSION_BYTES, &bytes, err));
    OPH_TRY(oph_elf_parse("what the linker wrote", bytes, &elf, err));
    for (size_t i = 0; i < recipe->n_prototypes; i++)
        if (!oph_words_has(&elf.defined,
                           oph_pool_format(OPH_NATIVE_PREFIX "%s", recipe->prototypes[i].name)))
            return undefined(run, i, err);
    if (recipe->op->launch.grid)
        return OPH_OK;
    run->result->symbol = recipe->symbol;
    if (oph_words_has(&elf.defined, recipe->symbol))
        return OPH_OK;

    size_t count = 0;
    for (size_t i = 0; i < elf.defined.count; i++) {
        if (oph_text_after(elf.defined.items[i], mangled_start(recipe->symbol))) {
            run->result->symbol = elf.defined.items[i];
            count++;
        }
    }
    if (count > 1)
        return oph_yaml_fail(recipe->op->place, err,
                             "\"%s\" has %zu overloads; mark the one to call extern \"C\"",
                             recipe->function, count);
    if (count || recipe->may_be_linked)
        return OPH_OK;
    return oph_yaml_fail(recipe->op->place, err,
                         "no source defines the function \"%s\", other than as static or hidden%s",
                         recipe->function,
                         recipe->op->kind == OPH_DEVICE_CPU ? "" : "; a kernel needs \"grid\"");
}

static oph_status compile_glue(struct compilation *run, bool has_program, oph_error *err)
{
    const struct oph_cache *cache = run->workshop->cache;
    OPH_TRY(write_scratch(
        run, "glue.c", oph_device_code_glue(has_program, run->recipe->op->kind == OPH_DEVICE_CUDA),
        err));
    struct oph_command command = {.folder = cache->scratch, .scratch = cache->scratch};
    oph_words_extend(&command.arguments,
                     &run->workshop->toolchain.compilers[OPH_LANGUAGE_C].command);
    OPH_WORDS_ADD(&command.arguments, "-fPIC", "-c", "glue.c", "-o", add_object(run, "glue.c"));
    struct oph_outcome outcome;
    OPH_TRY(oph_command_run(&command, cache->limits, &outcome, err));
    return outcome.succeeded
               ? OPH_OK
               : oph_diagnostics_report(run->workshop, "the compiler failed", outcome.output, err);
}

static oph_status compile_for_device(struct compilation *run, struct oph_words sources,
                                     oph_error *err)
{
    const struct oph_recipe *recipe = run->recipe;
    const struct oph_manifest_op *op = recipe->op;
    bool is_cuda = op->kind == OPH_DEVICE_CUDA;
    if (op->code) {
        const char *name = is_cuda ? "code.cu" : "code.cl";
        OPH_TRY(write_scratch(run, name, code_source(run, op->code), err));
        oph_words_add(&sources, scratch_path(run, name));
    }
    OPH_TRY(oph_device_code_begin(run->workshop, recipe, err));
    /* A CUDA module is one source, which gives no object. */
    const char *module =
        is_cuda && op->program
            ? oph_cache_path(run->workshop->cache, oph_name_join("", op->program->text))
            : NULL;
    bool has_program = op->launch.grid || module || (!is_cuda && sources.count);
    if (has_program)
        OPH_TRY(oph_device_code_program(run->workshop, recipe,
                                        module ? &(struct oph_words){&module, 1} : &sources,
                                        &run->result->symbol, err)
                    ?: is_cuda ? note_inputs(run, err)
                               : OPH_OK);
    /* A kernel's hooks are looked for in .cu sources only when there are no others. */
    bool needs_objects =
        is_cuda && oph_recipe_has_host_code(recipe) && !(op->launch.grid && run->objects.count);
    const enum declaration how[OPH_MAX_PROTOTYPES] = {DECLARE_EXACTLY};
    for (size_t i = 0; needs_objects && i < sources.count; i++)
        if (!oph_device_code_is_ptx(sources.items[i]) && !oph_streq(sources.items[i], module))
            OPH_TRY(oph_device_code_object(run->workshop, recipe, sources.items[i],
                                           prologue(run, OPH_LANGUAGE_CXX, how),
                                           add_object(run, sources.items[i]), err)
                        ?: note_inputs(run, err));
    return compile_glue(run, has_program, err);
}

oph_status oph_compile(const struct oph_workshop *workshop, const struct oph_recipe *recipe,
                       struct oph_compiled *out_compiled, oph_error *err)
{
    struct compilation run = {.workshop = workshop, .recipe = recipe, .result = out_compiled};
    OPH_TRY(oph_cache_need_scratch(workshop->cache, err));
    *out_compiled = (struct oph_compiled){.library = scratch_path(&run, "library.so")};
    clock_gettime(CLOCK_REALTIME, &out_compiled->started);

    const struct oph_yaml *code = workshop->snapshot->manifest.code;
    bool has_host_code = oph_recipe_has_host_code(recipe);
    if (code && has_host_code) {
        OPH_TRY(write_scratch(&run, "code.c", code_source(&run, code), err));
        OPH_TRY(compile_source(&run, scratch_path(&run, "code.c"), err));
    }
    struct oph_words for_device = {0};
    for (size_t i = 0; i < recipe->sources.count; i++) {
        const char *source = recipe->sources.items[i];
        if (oph_language_of(source) >= OPH_LANGUAGE_CUDA)
            oph_words_add(&for_device, source);
        else if (has_host_code)
            OPH_TRY(compile_source(&run, source, err));
    }
    if (recipe->op->kind != OPH_DEVICE_CPU)
        OPH_TRY(compile_for_device(&run, for_device, err));
    if (!run.objects.count)
        return oph_yaml_fail(recipe->op->place, err,
                             "no source in C or C++ defines \"%s\" for the CPU", recipe->function);
    OPH_TRY(link_objects(&run, err));
    return find_symbol(&run, err);
}
