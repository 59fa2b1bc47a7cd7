/* Reads the keys of a manifest that speak to the compiler and the linker. */
#include "manifest.h"

#include "target.h"

#include <ctype.h>

static const struct {
    const char *flag;
    enum oph_path_kind kind;
} path_flags[] = {
    {"-I", OPH_PATH_HEADER_FOLDER},       {"-iquote", OPH_PATH_HEADER_FOLDER},
    {"-isystem", OPH_PATH_HEADER_FOLDER}, {"-idirafter", OPH_PATH_HEADER_FOLDER},
    {"-include", OPH_PATH_HEADER},        {"-imacros", OPH_PATH_HEADER},
    {"-L", OPH_PATH_LIBRARY_FOLDER},
};

static void add_path(struct oph_flags *flags, struct oph_path_flag path)
{
    /* Compilers search these anyway, at a place in the order that their own headers rely on. */
    if (path.kind == OPH_PATH_HEADER_FOLDER &&
        oph_text_is_among(path.path,
                          "/usr/include /usr/include/ /usr/local/include /usr/local/include/"))
        return;
    *OPH_APPEND(flags->paths, flags->n_paths) = path;
}

static oph_status read_folders(struct oph_flags *flags, const struct oph_yaml *root,
                               const char *key, struct oph_path_flag path, oph_error *err)
{
    const struct oph_yaml *list;
    OPH_TRY(oph_yaml_texts(oph_yaml_get(root, key), key, &list, err));
    for (size_t i = 0; i < list->count; i++) {
        path.place = list->entries[i].value;
        path.path = path.place->text;
        add_path(flags, path);
    }
    return OPH_OK;
}

/* The value of `flag` if words[*at] is that flag, joined to it or in the next word. */
static const char *take_value(const struct oph_words *words, size_t *at, const char *flag)
{
    const char *value = oph_text_after(words->items[*at], flag);
    if (value && !*value)
        return *at + 1 < words->count ? words->items[++*at] : NULL;
    return value;
}

static void sort_flag(struct oph_flags *flags, const struct oph_yaml *place,
                      const struct oph_words *words, size_t *at)
{
    for (size_t i = 0; i < OPH_COUNT(path_flags); i++) {
        const char *path = take_value(words, at, path_flags[i].flag);
        if (path) {
            add_path(flags,
                     (struct oph_path_flag){path_flags[i].kind, path_flags[i].flag, path, place});
            return;
        }
    }
    const char *library = take_value(words, at, "-l");
    if (library)
        oph_words_add(&flags->libraries, library);
    else
        oph_words_add(&flags->words, words->items[*at]);
}

/* An item of a list is one word, so "-DA=1 -DB=2" would define only A, and wrongly. */
static bool is_several_words(const char *item)
{
    for (size_t i = 0; i < OPH_COUNT(path_flags); i++)
        if (oph_text_after(item, oph_pool_format("%s ", path_flags[i].flag)))
            return true;
    const char *next = strstr(item, " -");
    return next && isalpha((unsigned char)next[2]) && !strpbrk(item, "\"'(");
}

static oph_status read_words(const struct oph_yaml *node, const char *key, struct oph_words *words,
                             oph_error *err)
{
    if (node && node->kind == OPH_YAML_TEXT) {
        if (!oph_words_split(words, node->text))
            return oph_yaml_fail(node, err, "\"%s\" has a quote that is not closed", key);
        if (words->count > OPH_YAML_MAX_ENTRIES)
            return oph_yaml_fail(node, err, "there are more than %d flags", OPH_YAML_MAX_ENTRIES);
    } else {
        OPH_TRY(oph_yaml_texts(node, key, &node, err));
        for (size_t i = 0; i < node->count; i++) {
            const struct oph_yaml *item = node->entries[i].value;
            if (is_several_words(item->text))
                return oph_yaml_fail(item, err,
                                     "\"%.200s\" would be one word for the compiler; make it "
                                     "several items, or write \"%s\" as one string",
                                     item->text, key);
            oph_words_add(words, item->text);
        }
    }
    return OPH_OK;
}

static oph_status read_cuda_flags(struct oph_words *words, const struct oph_yaml *node,
                                  oph_error *err)
{
    OPH_TRY(read_words(node, "cuda_flags", words, err));
    for (size_t i = 0; i < words->count; i++)
        if (strpbrk(words->items[i], "$`;&|<>\"'\\\r\n") || oph_text_after(words->items[i], "-I"))
            return oph_yaml_fail(
                node, err,
                "nvcc would hand \"%.200s\" to a shell; put macros in \"constants\" "
                "and folders in \"include\"",
                words->items[i]);
    return OPH_OK;
}

static oph_status read_flags(struct oph_flags *flags, const struct oph_yaml *node, oph_error *err)
{
    struct oph_words words = {0};
    OPH_TRY(read_words(node, "flags", &words, err));
    for (size_t at = 0; at < words.count; at++) {
        if (oph_text_is_among(words.items[at], "-Wl -Wa -Wp"))
            return oph_yaml_fail(node, err, OPH_YAML_COMMA_HINT " a flag like \"%s,...\"",
                                 words.items[at]);
        sort_flag(flags, node, &words, &at);
    }
    return OPH_OK;
}

static oph_status read_link(struct oph_flags *flags, const struct oph_yaml *node, oph_error *err)
{
    OPH_TRY(oph_yaml_texts(node, "link", &node, err));
    for (size_t i = 0; i < node->count; i++) {
        const struct oph_yaml *item = node->entries[i].value;
        const char *name = item->text;
        if (name[0] == '-' || strchr(name, '/'))
            return oph_yaml_fail(
                item, err,
                "\"link\" takes names like \"m\" or \"libm.so.6\", and got \"%s\"; "
                "a folder goes in \"link_dirs\"",
                name);
        bool is_file = oph_text_is_among(strrchr(name, '.'), ".a .so") || strstr(name, ".so.");
        oph_words_add(&flags->libraries,
                      is_file && name[0] != ':' ? oph_pool_format(":%s", name) : name);
    }
    return OPH_OK;
}

/* A list becomes an initialiser. */
static oph_status constant_text(const struct oph_yaml *node, const char *name,
                                const char **out_text, oph_error *err)
{
    if (node->kind == OPH_YAML_LIST) {
        struct oph_words items = {0};
        for (size_t i = 0; i < node->count; i++)
            OPH_TRY(constant_text(node->entries[i].value, name,
                                  OPH_APPEND(items.items, items.count), err));
        *out_text = oph_pool_format("{%s}", oph_words_join(&items, ", "));
        return OPH_OK;
    }
    OPH_TRY(oph_yaml_text(node, name, out_text, err));
    if (strpbrk(node->text, "\r\n"))
        return oph_yaml_fail(node, err, "the constant \"%s\" has more than one line", name);
    /* As YAML and Python's JSON spell them. */
    static const char *const values[][2] = {{"true True TRUE", "1"},
                                            {"false False FALSE", "0"},
                                            {".inf .Inf .INF +.inf Infinity", "__builtin_inf()"},
                                            {"-.inf -.Inf -.INF -Infinity", "(-__builtin_inf())"},
                                            {".nan .NaN .NAN NaN", "__builtin_nan(\"\")"}};
    for (size_t i = 0; node->plain && i < OPH_COUNT(values); i++)
        if (oph_text_is_among(node->text, values[i][0]))
            *out_text = values[i][1];
    return OPH_OK;
}

static oph_status read_constant(struct oph_flags *flags, struct oph_yaml_entry entry,
                                oph_error *err)
{
    const char *name = entry.key->text, *value;
    if (!oph_text_is_identifier(name))
        return oph_yaml_fail(entry.key, err, "the constant \"%.200s\" is not a name in C", name);
    OPH_TRY(constant_text(entry.value, name, &value, err));
    oph_words_add(&flags->words, oph_pool_format("-D%s=%s", name, value));
    return OPH_OK;
}

static oph_status read_flags_and_constants(struct oph_flags *flags, const struct oph_yaml *map,
                                           oph_error *err)
{
    const struct oph_yaml *constants;
    OPH_TRY(read_flags(flags, oph_yaml_get(map, "flags"), err));
    OPH_TRY(oph_yaml_map(oph_yaml_get(map, "constants"), "constants", &constants, err));
    for (size_t i = 0; i < constants->count; i++)
        OPH_TRY(read_constant(flags, constants->entries[i], err));
    return OPH_OK;
}

static oph_status read_target(struct oph_target_flags *target, struct oph_yaml_entry entry,
                              oph_error *err)
{
    const struct oph_yaml *body;
    target->target = entry.key->text;
    if (oph_text_is_among(target->target, "flags constants native"))
        return oph_yaml_fail(entry.key, err,
                             "the keys of \"targets\" are CPUs and levels, such as znver3 or "
                             "x86-64-v3, and \"%s\" is none",
                             target->target);
    OPH_TRY_AT(entry.key, oph_target_check_name(target->target, err));
    OPH_TRY(oph_yaml_map(entry.value, target->target, &body, err));
    OPH_TRY(oph_yaml_check_keys(body, "flags constants", err));
    return read_flags_and_constants(&target->flags, body, err);
}

oph_status oph_manifest_read_scope(const struct oph_yaml *map, struct oph_scope *out_scope,
                                   oph_error *err)
{
    const struct oph_yaml *targets;
    OPH_TRY(read_flags_and_constants(&out_scope->flags, map, err));
    OPH_TRY(oph_yaml_map(oph_yaml_get(map, "targets"), "targets", &targets, err));
    for (size_t i = 0; i < targets->count; i++)
        OPH_TRY(read_target(OPH_APPEND(out_scope->targets, out_scope->n_targets),
                            targets->entries[i], err));
    return OPH_OK;
}

oph_status oph_manifest_read_device_scope(const struct oph_yaml *map, struct oph_scope *out_scope,
                                          oph_error *err)
{
    OPH_TRY(oph_manifest_read_scope(map, out_scope, err));
    return read_link(&out_scope->flags, oph_yaml_get(map, "link"), err);
}

static oph_status read_packages(struct oph_manifest *manifest, const struct oph_yaml *node,
                                oph_error *err)
{
    OPH_TRY(oph_yaml_texts(node, "pkg_config", &manifest->pkg_config, err));
    for (size_t i = 0; i < manifest->pkg_config->count; i++) {
        const struct oph_yaml *package = manifest->pkg_config->entries[i].value;
        if (package->text[0] == '-')
            return oph_yaml_fail(package, err, "\"pkg_config\" takes packages, and got \"%s\"",
                                 package->text);
    }
    return OPH_OK;
}

/* What is added wins: a later flag does, but an earlier folder. */
static void add_flags(struct oph_flags *flags, const struct oph_flags *more)
{
    oph_words_extend(&flags->words, &more->words);
    oph_words_extend(&flags->libraries, &more->libraries);
    for (size_t i = 0, front = 0; i < more->n_paths; i++) {
        *OPH_APPEND(flags->paths, flags->n_paths) = more->paths[i];
        if (more->paths[i].kind == OPH_PATH_HEADER)
            continue;
        struct oph_path_flag *place = &flags->paths[front++];
        memmove(place + 1, place, (flags->n_paths - front) * sizeof *place);
        *place = more->paths[i];
    }
}

/* With NULL keys, for every target. */
static void add_scope(struct oph_flags *flags, const struct oph_scope *scope,
                      const struct oph_words *keys)
{
    add_flags(flags, &scope->flags);
    for (size_t k = 0; k < (keys ? keys->count : 1); k++)
        for (size_t i = 0; i < scope->n_targets; i++)
            if (!keys || oph_streq(scope->targets[i].target, keys->items[k]))
                add_flags(flags, &scope->targets[i].flags);
}

struct oph_words oph_manifest_system_folders(const struct oph_manifest *manifest)
{
    struct oph_words folders = {0};
    for (size_t i = 0; i < manifest->all_flags.n_paths; i++) {
        const struct oph_path_flag *path = &manifest->all_flags.paths[i];
        if (path->kind == OPH_PATH_LIBRARY_FOLDER && path->path[0] == '/')
            oph_words_add_new(&folders, path->path);
    }
    return folders;
}

bool oph_manifest_has_targets(const struct oph_manifest *manifest, const struct oph_manifest_op *op)
{
    return manifest->scope.n_targets || op->scope.n_targets || op->device_scope.n_targets;
}

struct oph_flags oph_manifest_flags(const struct oph_manifest *manifest,
                                    const struct oph_manifest_op *op, const struct oph_words *keys)
{
    struct oph_flags flags = {0};
    add_scope(&flags, &manifest->scope, keys);
    add_scope(&flags, &op->scope, keys);
    add_scope(&flags, &op->device_scope, keys);
    return flags;
}

oph_status oph_manifest_read_flags(struct oph_manifest *manifest, oph_error *err)
{
    const struct oph_yaml *root = manifest->root;
    struct oph_flags *flags = &manifest->scope.flags;
    OPH_TRY(read_folders(flags, root, "include",
                         (struct oph_path_flag){OPH_PATH_HEADER_FOLDER, .flag = "-I"}, err));
    OPH_TRY(read_folders(flags, root, "link_dirs",
                         (struct oph_path_flag){OPH_PATH_LIBRARY_FOLDER, .flag = "-L"}, err));
    OPH_TRY(oph_manifest_read_scope(root, &manifest->scope, err));
    OPH_TRY(read_link(flags, oph_yaml_get(root, "link"), err));
    OPH_TRY(read_packages(manifest, oph_yaml_get(root, "pkg_config"), err));

    add_scope(&manifest->all_flags, &manifest->scope, NULL);
    for (size_t i = 0; i < manifest->n_ops; i++)
        add_scope(&manifest->all_flags, &manifest->ops[i].scope, NULL);
    for (size_t i = 0; i < manifest->n_forms; i++)
        add_scope(&manifest->all_flags, &manifest->forms[i]->device_scope, NULL);
    return read_cuda_flags(&manifest->cuda_flags, oph_yaml_get(root, "cuda_flags"), err);
}
