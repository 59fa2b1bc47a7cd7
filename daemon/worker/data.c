/* Maps data files. */
#include "data.h"

#include "protocol/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct oph_data {
    struct oph_data *next;
    char folder[PATH_MAX];
    size_t n_mapped;
    struct file {
        char *name;
        const void *bytes;
        size_t size;
    } files[];
};

static struct oph_data *opened;

static oph_status map_file(struct file *file, const char *folder, const char *name, oph_error *err)
{
    char path[PATH_MAX];
    OPH_TRY(oph_path_join(path, folder, name, err));
    OPH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat about;
    if (fd < 0 || fstat(fd, &about) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot open the data file %s", name);
    file->size = (size_t)about.st_size;
    file->bytes = file->size ? mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, fd, 0) : "";
    if (file->bytes == MAP_FAILED || !(file->name = strdup(name)))
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot map the data file %s", name);
    return OPH_OK;
}

oph_status oph_data_open(const char *folder, msgpack_object_array names,
                         const struct oph_data **out_data, oph_error *err)
{
    if (!names.size)
        return OPH_OK;
    struct oph_data *data = opened;
    while (data && !oph_streq(data->folder, folder))
        data = data->next;
    if (!data) {
        data = calloc(1, sizeof *data + names.size * sizeof data->files[0]);
        if (!data)
            return oph_error_no_memory(err);
        snprintf(data->folder, sizeof data->folder, "%s", folder);
        data->next = opened;
        opened = data;
    }
    for (; data->n_mapped < names.size; data->n_mapped++)
        OPH_TRY(map_file(&data->files[data->n_mapped], folder,
                         oph_as_str(&names.ptr[data->n_mapped]), err));
    *out_data = data;
    return OPH_OK;
}

const void *oph_data_find(const struct oph_data *data, const char *name, size_t *out_size_bytes)
{
    for (size_t i = 0; data && i < data->n_mapped; i++) {
        if (!oph_streq(data->files[i].name, name))
            continue;
        if (out_size_bytes)
            *out_size_bytes = data->files[i].size;
        return data->files[i].bytes;
    }
    return NULL;
}
