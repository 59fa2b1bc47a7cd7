/* ophost new: writes a small plugin to start from. */
#include "command.h"
#include "npy.h"
#include "protocol/scanner.h"
#include "python_text.h"

#include <dirent.h>
#include <errno.h>

#define TEMPLATES_PATH "libexec/ophost/templates"
#define INPUT_NAME "x.npy"
/* What a template has in place of these. */
#define OP_MARK "my_op"
#define PREFIX_MARK "@PREFIX@"
/* What kernel/op.py needs, and a function of that name would hide when it runs as Python. */
#define KERNEL_GLOBALS "ophost output_tensor range"

/* Each has a folder of its name, with a manifest. A function has a prefix there, so that an op may
 * be called round or index, as in the C library. */
static const struct starter {
    const char *name;
    const char *sources[2]; /* from the folder of all templates */
    bool is_for_clangd;
} templates[] = {{"c", {"c/op.c"}, true},
                 {"c++", {"c++/op.cpp"}, true},
                 {"opencl", {"c/op.c", "opencl/op.cl"}, true},
                 {"cuda", {"c/op.c", "cuda/op.cu"}, true},
                 {"kernel", {"kernel/op.py"}, false},
                 {"library", {NULL}, false}};

struct plugin {
    char folder[PATH_MAX], op[PATH_MAX], prefix[PATH_MAX];
};

static bool is_empty_folder(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    const struct dirent *entry;
    do
        entry = readdir(folder);
    while (entry && (oph_streq(entry->d_name, ".") || oph_streq(entry->d_name, "..")));
    bool empty = !entry;
    closedir(folder);
    return empty;
}

/* Unlike oph_make_folders it leaves the mode to the umask: another user's daemon may read these. */
static oph_status make_empty_folder(char *folder, const char *shown, oph_error *err)
{
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(folder, 0777);
        *slash = '/';
    }
    if (mkdir(folder, 0777) == 0)
        return OPH_OK;
    if (errno != EEXIST)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot make the folder %s", shown);
    if (!is_empty_folder(folder))
        return oph_refuse(err, "%s already exists, and is not an empty folder", shown);
    return OPH_OK;
}

static void fill_in(const struct plugin *plugin, const char *text, FILE *file)
{
    while (*text) {
        bool is_op = strncmp(text, OP_MARK, strlen(OP_MARK)) == 0;
        if (is_op || strncmp(text, PREFIX_MARK, strlen(PREFIX_MARK)) == 0) {
            fputs(is_op ? plugin->op : plugin->prefix, file);
            text += strlen(is_op ? OP_MARK : PREFIX_MARK);
        } else {
            fputc(*text++, file);
        }
    }
}

static oph_status copy_file(const struct plugin *plugin, const char *from, const char *name,
                            oph_error *err)
{
    char folder[PATH_MAX], path[PATH_MAX];
    OPH_TRY(oph_path_join(folder, plugin->prefix, TEMPLATES_PATH, err));
    OPH_TRY(oph_path_join(path, folder, from, err));
    FILE *file = fopen(path, "re");
    OPH_AUTO_FREE char *text = NULL;
    bool is_read = file && getdelim(&text, &(size_t){0}, '\0', file) > 0;
    if (!file || fclose(file) != 0 || !is_read)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot read %s", path);

    OPH_TRY(oph_path_join(path, plugin->folder, name, err));
    file = fopen(path, "wxe");
    if (file)
        fill_in(plugin, text, file);
    bool is_written = file && !ferror(file);
    if (!file || fclose(file) != 0 || !is_written)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot write %s", path);
    return OPH_OK;
}

static oph_status write_input(const char *folder, oph_error *err)
{
    static const float values[] = {1, 2, 3, 4, 5, 6};
    static const int64_t shape[] = {2, 3};
    oph_tensor tensor = oph_tensor_wrap(values, OPH_FLOAT32, OPH_COUNT(shape), shape);
    char path[PATH_MAX];
    OPH_TRY(oph_path_join(path, folder, INPUT_NAME, err));
    return oph_npy_save(path, &tensor, err);
}

/* Spells a path so that a shell, and then ophost, take it for a path. */
static void quote_path(char *out_word, const char *path)
{
    const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
    const char *quote = path[strspn(path, plain)] ? "'" : "";
    char *end = stpcpy(out_word, quote);
    if (path[0] == '-' || (path[0] != '/' && strchr(path, '=')))
        end = stpcpy(end, "./");
    for (; path[strspn(path, "/")]; path++)
        end = *path == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, path, 1);
    stpcpy(end, quote);
}

static void print_next_steps(const char *path, const char *op, const struct starter *starter)
{
    char word[4 * PATH_MAX + 8];
    quote_path(word, path);
    oph_print(stdout,
              "Made the plugin %1$s, with the op %2$s. Try it:\n\n"
              "  ophost run %2$s %1$s/" INPUT_NAME "%3$s --plugins %1$s\n\n"
              "Then edit its files. These build it, look for faults, and keep a running daemon up "
              "to date:\n\n"
              "  ophost check %1$s\n"
              "  ophost test %1$s\n"
              "  ophost load %1$s --watch\n",
              word, op, starter->sources[0] ? " factor=10" : "");
}

static const struct starter *find_template(const char *name)
{
    for (size_t i = 0; i < OPH_COUNT(templates); i++)
        if (oph_streq(templates[i].name, name))
            return &templates[i];
    return NULL;
}

oph_status oph_template_check(const char *name, oph_error *err)
{
    return find_template(name) ? OPH_OK
                               : oph_refuse(err, "got \"%s\", expected " OPH_TEMPLATE_NAMES, name);
}

/* Only a kernel's function has the op's own name. */
static oph_status check_kernel_name(const char *name, oph_error *err)
{
    if (strlen(name) > OPH_MAX_KERNEL_NAME)
        return oph_refuse(err, "a kernel's name has at most %d characters, and this has %zu",
                          OPH_MAX_KERNEL_NAME, strlen(name));
    if (name[0] == '_' || oph_python_name_is_plain(name, KERNEL_GLOBALS))
        return OPH_OK;
    return oph_refuse(err, "a kernel cannot be called \"%s\", which %s; try \"%s_op\"", name,
                      oph_python_name_is_plain(name, "") ? "its own source uses"
                                                         : "is a keyword of Python",
                      name);
}

static oph_status write_files(const struct plugin *plugin, const struct starter *starter,
                              oph_error *err)
{
    for (size_t i = 0; i < OPH_COUNT(starter->sources) && starter->sources[i]; i++)
        OPH_TRY(copy_file(plugin, starter->sources[i], basename(starter->sources[i]), err));
    if (starter->is_for_clangd)
        OPH_TRY(copy_file(plugin, "clangd.yaml", ".clangd", err));
    OPH_TRY(write_input(plugin->folder, err));
    /* Last, since the manifest is what makes a watching daemon start to build. */
    char manifest[PATH_MAX];
    OPH_TRY(oph_path_join(manifest, starter->name, OPH_MANIFEST_NAME, err));
    return copy_file(plugin, manifest, OPH_MANIFEST_NAME, err);
}

oph_status oph_command_new(const struct oph_arguments *arguments, oph_error *err)
{
    const char *path = arguments->words.items[0];
    const struct starter *starter = find_template(arguments->template_name ?: "c");
    if (!starter)
        return oph_template_check(arguments->template_name, err);
    struct plugin plugin;
    if (strlen(path) >= PATH_MAX)
        return oph_over_limit(err, "the path has more than %d bytes", PATH_MAX - 1);
    OPH_TRY(oph_path_absolute(plugin.folder, path, err));
    snprintf(plugin.op, sizeof plugin.op, "%s", strrchr(plugin.folder, '/') + 1);
    for (char *dash = plugin.op; (dash = strchr(dash, '-'));)
        *dash = '_';
    OPH_TRY(oph_name_check(plugin.op, err));
    if (oph_streq(starter->name, "kernel"))
        OPH_TRY(check_kernel_name(plugin.op, err));
    OPH_TRY(oph_find_prefix(plugin.prefix, TEMPLATES_PATH, err));

    OPH_TRY(make_empty_folder(plugin.folder, path, err));
    OPH_TRY(write_files(&plugin, starter, err));
    print_next_steps(path, plugin.op, starter);
    return OPH_OK;
}
