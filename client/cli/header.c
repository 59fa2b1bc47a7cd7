/* ophost header: the prototypes of a plugin's ops, for a build of its own. */
#include "builder_job.h"
#include "command.h"
#include "protocol/scanner.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#define FIRST_LINE "/* Written by \"ophost header\". Edit the manifest, and run that again. */"

static oph_status ask_for_header(const char *plugin, struct oph_strings *parts, oph_error *err)
{
    OPH_WRITER(request);
    OPH_MESSAGE(reply);
    oph_put_str(&request, "job", "header");
    oph_put_str(&request, "path", plugin);
    OPH_TRY(oph_builder_ask(&request, -1, &reply, err));
    return oph_strings_add(parts, oph_get_str(&reply.root, "header") ?: "", err);
}

/* An earlier header may be replaced, and so may a pipe or a terminal be written to. */
static bool holds_other_text(const char *path)
{
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode) || !about.st_size)
        return false;
    char start[sizeof FIRST_LINE] = "";
    OPH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 || read(fd, start, sizeof start - 1) < 0 || !oph_streq(start, FIRST_LINE);
}

static void print_header(FILE *file, const struct oph_strings *parts)
{
    fputs(FIRST_LINE, file);
    for (size_t i = 0; i < parts->count; i++)
        fprintf(file, "\n%s", parts->items[i]);
}

static oph_status write_header(const char *path, const struct oph_strings *parts, oph_error *err)
{
    if (holds_other_text(path))
        return oph_refuse(err, "%s exists, and was not written by \"ophost header\"", path);
    FILE *file = fopen(path, "we");
    if (file)
        print_header(file, parts);
    bool written = file && !ferror(file);
    if (!file || fclose(file) != 0 || !written)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot write %s", path);
    /* Inside a Python package, the folder is not one that anybody would guess. */
    char prefix[PATH_MAX];
    if (oph_find_prefix(prefix, OPH_INCLUDE_PATH "/ophost/op.h", NULL) == OPH_OK)
        oph_print(stderr, "Wrote %s. Compile with -I %s/" OPH_INCLUDE_PATH "\n", path, prefix);
    return OPH_OK;
}

oph_status oph_command_header(const struct oph_arguments *arguments, oph_error *err)
{
    OPH_STRINGS(plugins);
    OPH_STRINGS(parts);
    OPH_TRY(oph_need_plugins(arguments->words.items[0], &plugins, err));
    for (size_t i = 0; i < plugins.count; i++)
        OPH_TRY(ask_for_header(plugins.items[i], &parts, err));
    if (arguments->outputs.count && !oph_streq(arguments->outputs.items[0], "-"))
        return write_header(arguments->outputs.items[0], &parts, err);
    print_header(stdout, &parts);
    return OPH_OK;
}
