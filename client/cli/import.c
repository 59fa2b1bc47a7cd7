/* ophost import: has a builder convert a description, and writes the plugin that comes back. */
#include "builder_job.h"
#include "command.h"
#include "protocol/scanner.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

static oph_status convert(const char *path, struct oph_message *reply, oph_error *err)
{
    /* Opening a FIFO would wait for its writer. */
    OPH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot read %s", path);
    OPH_WRITER(request);
    oph_put_str(&request, "job", "import");
    oph_put_str(&request, "name", path);
    return oph_builder_ask(&request, fd, reply, err);
}

static oph_status path_of(char out_path[PATH_MAX], const char *folder, const msgpack_object *file,
                          oph_error *err)
{
    const char *name = oph_get_str(file, "name");
    if (!name || strchr(name, '/') || !oph_get_str(file, "text"))
        return oph_error_set(err, OPH_UNAVAILABLE, "the builder's reply is malformed");
    return oph_path_join(out_path, folder, name, err);
}

static oph_status write_new_file(const char *path, const char *text, oph_error *err)
{
    FILE *file = fopen(path, "wxe");
    if (!file)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot write %s", path);
    bool written = fputs(text, file) >= 0;
    if (fclose(file) == 0 && written)
        return OPH_OK;
    oph_status status = oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot write %s", path);
    unlink(path);
    return status;
}

/* Unlike oph_make_folders it leaves the mode to the umask: another user's daemon may read these. A
 * failure shows when the first file is written. */
static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
}

/* Writes all of the files, or none. */
static oph_status write_files(const char *folder, msgpack_object_array files, oph_error *err)
{
    OPH_STRINGS(paths);
    for (uint32_t i = 0; i < files.size; i++) {
        char path[PATH_MAX];
        OPH_TRY(path_of(path, folder, &files.ptr[i], err));
        if (lstat(path, &(struct stat){0}) == 0)
            return oph_refuse(err, "%s already exists, so nothing was written", path);
        OPH_TRY(oph_strings_add(&paths, path, err));
    }
    for (size_t i = 0; i < paths.count; i++) {
        make_parents(paths.items[i]);
        oph_status status = write_new_file(paths.items[i], oph_get_str(&files.ptr[i], "text"), err);
        if (status == OPH_OK)
            continue;
        while (i)
            unlink(paths.items[--i]);
        return status;
    }
    return OPH_OK;
}

static json_t *make_report(const msgpack_object *reply)
{
    msgpack_object_array ops = oph_get_array(reply, "ops"), files = oph_get_array(reply, "files"),
                         notes = oph_get_array(reply, "notes");
    json_t *report = json_pack("{s:s, s:[], s:[], s:[]}", "format", oph_get_str(reply, "format"),
                               "ops", "files", "notes");
    for (uint32_t i = 0; i < ops.size; i++)
        json_array_append_new(json_object_get(report, "ops"), json_string(oph_as_str(&ops.ptr[i])));
    for (uint32_t i = 0; i < files.size; i++)
        json_array_append_new(json_object_get(report, "files"),
                              json_string(oph_get_str(&files.ptr[i], "name")));
    for (uint32_t i = 0; i < notes.size; i++) {
        const msgpack_object *note = &notes.ptr[i];
        json_array_append_new(
            json_object_get(report, "notes"),
            json_pack("{s:I, s:s, s:s}", "line", (json_int_t)oph_get_int(note, "line", 0), "op",
                      oph_get_str(note, "op"), "message", oph_get_str(note, "message")));
    }
    return report;
}

static void print_report(const json_t *report, const char *path, const char *folder)
{
    oph_print(stdout, "Imported from %s: ", oph_json_text(report, "format"));
    oph_print_values(json_object_get(report, "ops"));
    oph_print(stdout, "\nWrote into %s: ", folder);
    oph_print_values(json_object_get(report, "files"));
    puts(json_array_size(json_object_get(report, "notes")) ? "\nNot carried over:" : "");
    OPH_JSON_EACH (note, report, "notes")
        oph_print(stdout, "  %s:%lld: %s: %s\n", path,
                  json_integer_value(json_object_get(note, "line")), oph_json_text(note, "op"),
                  oph_json_text(note, "message"));
}

oph_status oph_command_import(const struct oph_arguments *arguments, oph_error *err)
{
    const char *path = arguments->words.items[0], *folder = arguments->outputs.items[0];
    OPH_MESSAGE(reply);
    OPH_TRY(convert(path, &reply, err));
    json_auto_t *report = make_report(&reply.root);
    if (!report)
        return oph_error_no_memory(err);
    OPH_TRY(write_files(folder, oph_get_array(&reply.root, "files"), err));
    if (arguments->given & OPH_OPTION_JSON)
        oph_print_json(report);
    else
        print_report(report, path, folder);
    return OPH_OK;
}
