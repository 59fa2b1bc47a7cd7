/* ophost new: writes a small plugin to start from. */
#include "command.h"
#include "npy.h"
#include "protocol/scanner.h"

#include <dirent.h>
#include <errno.h>

#define SOURCE_NAME "op.c"
#define INPUT_NAME "x.npy"

/* The function has a prefix so that an op may be called round or index, as in the C library. */
static const char manifest[] = "sources: [" SOURCE_NAME "]\n"
                               "ops:\n"
                               "  %1$s:\n"
                               "    doc: Multiplies every element by a factor.\n"
                               "    function: run_%1$s\n"
                               "    types:\n"
                               "      T: [float32, float64]\n"
                               "    inputs:\n"
                               "      x: T[...]\n"
                               "    outputs:\n"
                               "      y: T[...]\n"
                               "    attrs:\n"
                               "      factor: float = 2.0\n";

static const char source[] =
    "#include <math.h>\n"
    "#include <ophost/op.h>\n"
    "\n"
    "/* The arguments are the inputs, outputs and attributes of ophost.yaml, in that order.\n"
    " * This file is compiled for each dtype of T, which DTYPE_X and DTYPE_Y stand for. */\n"
    "int run_%1$s(oph_context *ctx, const oph_tensor *x, oph_tensor *y, double factor)\n"
    "{\n"
    "    if (isnan(factor))\n"
    "        return oph_invalid(ctx, \"factor must be a number\");\n"
    "\n"
    "    const DTYPE_X *in = x->data;\n"
    "    DTYPE_Y *out = y->data;\n"
    "    int64_t size = oph_size(x);\n"
    "    for (int64_t i = 0; i < size; i++)\n"
    "        out[i] = in[i] * (DTYPE_Y)factor;\n"
    "    return 0;\n"
    "}\n";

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

static oph_status write_text(const char *folder, const char *name, const char *template,
                             const char *op, oph_error *err)
{
    char path[PATH_MAX];
    OPH_TRY(oph_path_join(path, folder, name, err));
    FILE *file = fopen(path, "wxe");
    bool written = file && fprintf(file, template, op) > 0;
    if (!file || fclose(file) != 0 || !written)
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

static void print_next_steps(const char *path, const char *op)
{
    char word[4 * PATH_MAX + 8];
    quote_path(word, path);
    oph_print(stdout,
              "Made the plugin %1$s, with the op %2$s. Try it:\n\n"
              "  ophost run %2$s %1$s/" INPUT_NAME " factor=10 --plugins %1$s\n\n"
              "Then edit " OPH_MANIFEST_NAME " and " SOURCE_NAME " there. These build it, and keep "
              "a running daemon up to date:\n\n"
              "  ophost check %1$s\n"
              "  ophost load %1$s --watch\n",
              word, op);
}

oph_status oph_command_new(const struct oph_arguments *arguments, oph_error *err)
{
    const char *path = arguments->words.items[0];
    char folder[PATH_MAX], op[PATH_MAX];
    if (strlen(path) >= PATH_MAX)
        return oph_over_limit(err, "the path has more than %d bytes", PATH_MAX - 1);
    OPH_TRY(oph_path_absolute(folder, path, err));
    snprintf(op, sizeof op, "%s", strrchr(folder, '/') + 1);
    for (char *dash = op; (dash = strchr(dash, '-'));)
        *dash = '_';
    OPH_TRY(oph_name_check(op, err));

    OPH_TRY(make_empty_folder(folder, path, err));
    OPH_TRY(write_text(folder, SOURCE_NAME, source, op, err));
    OPH_TRY(write_input(folder, err));
    /* Last, since the manifest is what makes a watching daemon start to build. */
    OPH_TRY(write_text(folder, OPH_MANIFEST_NAME, manifest, op, err));
    print_next_steps(path, op);
    return OPH_OK;
}
