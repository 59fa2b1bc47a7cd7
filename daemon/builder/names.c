/* Arithmetic on the names of a version's files. */
#include "names.h"

#include <sys/stat.h>

#define MAX_NAME_BYTES 1024
#define MAX_UPS 16

static bool is_real_folder(const char *path)
{
    struct stat about;
    return lstat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static char *join(const char *folder, const char *path, bool real)
{
    char *whole = oph_pool_format("%s%s%s", path[0] == '/' ? "" : folder, *folder ? "/" : "", path);
    char *name = oph_pool_alloc(strlen(whole) + 1), *start = name, *rest;
    if (whole[0] == '/')
        *start++ = '/';
    char *end = start;
    for (char *part = strtok_r(whole, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        bool up = oph_streq(part, "..");
        if (oph_streq(part, ".") || (up && oph_streq(name, "/")))
            continue;
        char *slash = memrchr(start, '/', (size_t)(end - start));
        if (up && end > start && !oph_streq(slash ? slash + 1 : start, "..") &&
            (!real || is_real_folder(name))) {
            end = slash ? slash : start;
            *end = '\0';
        } else {
            end = stpcpy(stpcpy(end, end > start ? "/" : ""), part);
        }
    }
    return name;
}

const char *oph_name_join(const char *folder, const char *path)
{
    return join(folder, path, false);
}

const char *oph_name_join_real(const char *folder, const char *path)
{
    return join(folder, path, true);
}

const char *oph_name_folder(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? oph_pool_copy(name, slash == name ? 1 : (size_t)(slash - name)) : "";
}

size_t oph_name_ups(const char *name)
{
    size_t ups = 0;
    while ((name = oph_text_after(name, "../")))
        ups++;
    return ups;
}

bool oph_name_is_valid(const char *name)
{
    size_t ups = oph_name_ups(name);
    if (strlen(name) > MAX_NAME_BYTES || ups > MAX_UPS)
        return false;
    for (const char *part = name[0] == '/' ? name + 1 : name + 3 * ups;;) {
        size_t length = strcspn(part, "/");
        if ((length <= 2 && strspn(part, ".") == length) || length > NAME_MAX ||
            oph_text_after(part, OPH_RESERVED_PREFIX))
            return false;
        if (!part[length])
            return true;
        part += length + 1;
    }
}
