/* Paths, the search for plugins, and file stamps. */
#include "protocol/files.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

/* Over the coarsest timer tick. */
#define SETTLE_NS ((int64_t)(11 * OPH_MS))

oph_status oph_path_join(char out_path[PATH_MAX], const char *folder, const char *name,
                         oph_error *err)
{
    if (snprintf(out_path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "a path under %.200s is over %d bytes long",
                             folder, PATH_MAX - 1);
    return OPH_OK;
}

oph_status oph_path_absolute(char out_path[PATH_MAX], const char *path, oph_error *err)
{
    char here[PATH_MAX] = "", joined[PATH_MAX];
    if (!path[0])
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "a path is empty");
    if (path[0] != '/' && !getcwd(here, sizeof here))
        return oph_error_errno(err, OPH_NOT_FOUND, "cannot tell the current folder");
    OPH_TRY(oph_path_join(joined, here, path, err));

    char *end = out_path, *rest;
    for (char *part = strtok_r(joined, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (oph_streq(part, "."))
            continue;
        *end++ = '/';
        end = stpcpy(end, part);
    }
    if (end == out_path)
        stpcpy(out_path, "/");
    if (oph_streq(basename(out_path), "..") && !realpath(path, out_path))
        return oph_error_errno(err, OPH_NOT_FOUND, "%s", path);
    return OPH_OK;
}

oph_status oph_make_folders(const char *path, oph_error *err)
{
    char folder[PATH_MAX];
    OPH_TRY(oph_path_join(folder, path, "", err));
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0700) != 0 && errno != EEXIST)
            return oph_error_errno(err, OPH_UNAVAILABLE, "cannot make the folder %s", folder);
        *slash = '/';
    }
    if (access(folder, F_OK) != 0 && errno == ENOTDIR) /* by the last slash, for a plain file */
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot make the folder %s", path);
    return OPH_OK;
}

static bool holds(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return oph_path_join(path, folder, name, NULL) == OPH_OK && access(path, F_OK) == 0;
}

bool oph_find_prefix_from(char out_prefix[PATH_MAX], const char *start, const char *relative)
{
    if (!realpath(start, out_prefix))
        return false;
    /* The deepest start is PREFIX/lib/TRIPLET/FILE. */
    for (int up = 0; up < 3; up++) {
        char *slash = strrchr(out_prefix, '/');
        if (!slash)
            break;
        *slash = '\0';
        /* Anyone could plant a program under a folder like /tmp. */
        struct stat about;
        if (stat(out_prefix, &about) == 0 && (about.st_mode & S_IWOTH) && (about.st_mode & S_ISVTX))
            break;
        if (holds(out_prefix, relative))
            return true;
    }
    return false;
}

oph_status oph_find_prefix(char out_prefix[PATH_MAX], const char *relative, oph_error *err)
{
    if (oph_find_prefix_from(out_prefix, "/proc/self/exe", relative))
        return OPH_OK;
    return oph_error_set(err, OPH_UNAVAILABLE, "the installation is incomplete: %s is missing",
                         relative);
}

size_t oph_kernel_stem_length(const char *path)
{
    const char *suffix = strrchr(path, '.');
    return oph_streq(suffix, OPH_KERNEL_SUFFIX) ? (size_t)(suffix - path) : 0;
}

bool oph_plugin_is_file(const char *path)
{
    struct stat about;
    return oph_kernel_stem_length(path) && (stat(path, &about) != 0 || !S_ISDIR(about.st_mode));
}

void oph_plugin_name(char out_name[NAME_MAX + 1], const char *path, bool is_file)
{
    const char *name = basename(path);
    snprintf(out_name, NAME_MAX + 1, "%.*s",
             (int)(is_file ? oph_kernel_stem_length(name) : strlen(name)), name);
}

bool oph_plugin_is_doubtful(const char *path, const char *found)
{
    char absolute[PATH_MAX];
    return oph_plugin_is_file(found) && oph_path_absolute(absolute, path, NULL) == OPH_OK &&
           !oph_streq(absolute, found);
}

oph_status oph_no_plugins(const char *path, oph_error *err)
{
    return oph_error_set(
        err, OPH_NOT_FOUND,
        "%s holds no plugin: neither it nor a folder in it has an %s, and no " OPH_KERNEL_SUFFIX
        " file in it has a kernel",
        path, OPH_MANIFEST_NAME);
}

/* As in Python, a folder wins its name from a file, which may well be its adapter or its test. */
static bool may_be_kernel_file(const char *path)
{
    char stem[PATH_MAX];
    struct stat about;
    size_t length = oph_kernel_stem_length(path);
    *(char *)mempcpy(stem, path, length) = '\0';
    return length && stat(path, &about) == 0 && S_ISREG(about.st_mode) &&
           !holds(stem, OPH_MANIFEST_NAME);
}

static oph_status list_folder(DIR *folder, const char *path, struct oph_strings *out_plugins,
                              struct oph_strings *out_others, oph_error *err)
{
    OPH_STRINGS(files);
    for (struct dirent *entry; (entry = readdir(folder));) {
        char child[PATH_MAX];
        if (entry->d_name[0] == '.' ||
            (entry->d_type == DT_REG && !oph_kernel_stem_length(entry->d_name)))
            continue;
        OPH_TRY(oph_path_join(child, path, entry->d_name, err));
        if (oph_plugin_is_file(child)) {
            OPH_TRY(may_be_kernel_file(child) ? oph_strings_add(&files, child, err) : OPH_OK);
            continue;
        }
        struct oph_strings *list = holds(child, OPH_MANIFEST_NAME) ? out_plugins : out_others;
        if (list && list->count == OPH_MAX_PLUGINS)
            return oph_error_set(err, OPH_LIMIT_EXCEEDED, "%s holds more than %d folders", path,
                                 OPH_MAX_PLUGINS);
        if (list)
            OPH_TRY(oph_strings_add(list, child, err));
    }
    /* Too many are no error, since none of them need be a plugin. */
    oph_strings_sort_from(&files, 0);
    for (size_t i = 0; i < OPH_MIN(files.count, OPH_MAX_PLUGINS); i++)
        OPH_TRY(oph_strings_add(out_plugins, files.items[i], err));
    return OPH_OK;
}

oph_status oph_find_plugins(const char *path, struct oph_strings *out_plugins,
                            struct oph_strings *out_others, oph_error *err)
{
    char absolute[PATH_MAX];
    OPH_TRY(oph_path_absolute(absolute, path, err));
    if (oph_streq(basename(absolute), OPH_MANIFEST_NAME))
        *strrchr(absolute, '/') = '\0';
    if (holds(absolute, OPH_MANIFEST_NAME))
        return oph_strings_add(out_plugins, absolute, err);

    DIR *folder = opendir(absolute);
    if (!folder && errno == ENOTDIR && oph_kernel_stem_length(basename(absolute)))
        return oph_strings_add(out_plugins, absolute, err);
    if (!folder)
        return oph_error_errno(err, OPH_NOT_FOUND, "%s is neither a plugin nor a folder of plugins",
                               path);
    size_t first = out_plugins->count;
    oph_status status = list_folder(folder, absolute, out_plugins, out_others, err);
    closedir(folder);
    oph_strings_sort_from(out_plugins, first);
    return status;
}

static int64_t to_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * OPH_SECOND + (uint64_t)time.tv_nsec);
}

int64_t oph_file_stamp(const char *path)
{
    struct stat about;
    if (stat(path, &about) != 0)
        return OPH_STAMP_MISSING;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t age_ns = to_ns(now) - to_ns(about.st_ctim);
    if (age_ns > -SETTLE_NS && age_ns < SETTLE_NS)
        return OPH_STAMP_UNSETTLED;

    /* A writer can put the modification time back, but not the change time. */
    uint64_t parts[] = {about.st_dev, about.st_ino, (uint64_t)about.st_size,
                        (uint64_t)to_ns(about.st_mtim), (uint64_t)to_ns(about.st_ctim)};
    uint64_t stamp = 0;
    for (size_t i = 0; i < OPH_COUNT(parts); i++)
        stamp = stamp * UINT64_C(0x9e3779b97f4a7c15) + parts[i];
    return (int64_t)(stamp & INT64_MAX) | INT64_C(1) << 62;
}
