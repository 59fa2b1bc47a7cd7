/* Checks the paths of -o, and writes the results to them. */
#include "output_files.h"

#include <signal.h>

static oph_status add(struct oph_output_files *files, const char *path, oph_error *err)
{
    struct oph_npy_writer *writer = &files->files[files->count].writer;
    OPH_TRY(oph_npy_writer_init(writer, path, err));
    if (writer->inherited_fd == STDOUT_FILENO && (files->arguments->given & OPH_OPTION_JSON))
        return oph_refuse(err, "--json and -o %s cannot both have standard output", path);
    for (size_t i = 0; i < files->count && !writer->direct; i++)
        if (oph_streq(files->files[i].writer.target, writer->target))
            return oph_refuse(err, "two outputs would be written to %s", path);
    if (isatty(writer->inherited_fd))
        return oph_refuse(err, "cannot write %s: it is a terminal", path);
    files->count++;
    return OPH_OK;
}

oph_status oph_output_files_init(struct oph_output_files *files, oph_error *err)
{
    const struct oph_strings *paths = &files->arguments->outputs;
    if (paths->count > OPH_MAX_TENSORS)
        return oph_over_limit(err, "got %zu -o; the limit is %d", paths->count, OPH_MAX_TENSORS);
    /* In-place outputs may stand for the same list more than once. */
    files->files = calloc(paths->count * (1 + OPH_MAX_CALL_TENSORS) + 1, sizeof *files->files);
    if (!files->files)
        return oph_error_no_memory(err);
    for (size_t i = 0; i < paths->count; i++)
        OPH_TRY(add(files, paths->items[i], err));
    return OPH_OK;
}

void oph_output_files_fini(struct oph_output_files *files)
{
    free(files->files);
    oph_strings_fini(&files->item_paths);
}

static void fill(const struct oph_output_files *files, struct oph_output_file *file,
                 const oph_tensor *tensor)
{
    file->tensor = tensor;
    if (!oph_dtype_is_bytes(tensor->dtype) || oph_is_npy_name(file->writer.path))
        return;
    if (files->arguments->given & OPH_OPTION_LINES)
        file->writer.form = OPH_FILE_LINES;
    else if (tensor->ndim == 0)
        file->writer.form = OPH_FILE_RAW;
}

static oph_status add_item(struct oph_output_files *files, const char *pattern, size_t index,
                           oph_error *err)
{
    const char *mark = strstr(pattern, OPH_ITEM_MARK);
    if (!mark) /* the op was reloaded just before the call */
        return oph_refuse(err, "%s has no %s, but got a list", pattern, OPH_ITEM_MARK);
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%.*s%zu%s", (int)(mark - pattern), pattern, index,
             mark + strlen(OPH_ITEM_MARK));
    OPH_TRY(oph_strings_add(&files->item_paths, path, err));
    return add(files, files->item_paths.items[files->item_paths.count - 1], err);
}

oph_status oph_output_files_assign(struct oph_output_files *files, size_t nth,
                                   const oph_tensor *tensor, oph_error *err)
{
    const char *path = files->files[nth].writer.path;
    if (!tensor || oph_streq(path, OPH_DROPPED))
        return OPH_OK;
    if (!oph_tensor_is_list(tensor)) {
        fill(files, &files->files[nth], tensor);
        return OPH_OK;
    }
    for (size_t i = 0; i < oph_tensor_item_count(tensor); i++) {
        OPH_TRY(add_item(files, path, i, err));
        fill(files, &files->files[files->count - 1], &oph_tensor_items(tensor)[i]);
    }
    return OPH_OK;
}

static oph_status write_some(struct oph_output_files *files, bool direct, oph_error *err)
{
    for (struct oph_output_file *file = files->files; file < files->files + files->count; file++)
        if (file->tensor && file->writer.direct == direct)
            OPH_TRY(oph_npy_write(&file->writer, file->tensor, err));
    return OPH_OK;
}

/* Signals wait, so that they leave no temporary file; pipes come first, since they can block for
 * ever. */
oph_status oph_output_files_write(struct oph_output_files *files, oph_error *err)
{
    signal(SIGXFSZ, SIG_IGN);
    OPH_TRY(write_some(files, true, err));
    sigset_t all, old;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &old);
    oph_status status = write_some(files, false, err);
    for (struct oph_output_file *file = files->files; file < files->files + files->count; file++) {
        if (status == OPH_OK && file->tensor)
            status = oph_npy_commit(&file->writer, err);
        oph_npy_writer_fini(&file->writer);
    }
    sigprocmask(SIG_SETMASK, &old, NULL);
    return status;
}
