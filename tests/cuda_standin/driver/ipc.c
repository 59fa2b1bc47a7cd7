/* Legacy IPC. A handle is only bytes and carries no fd, so it names a file in $STANDIN_IPC_DIR. */
#include "driver/driver.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAGIC UINT64_C(0x6370692d646e6174)

struct handle {
    uint64_t magic, file, size_bytes;
};

struct path {
    char text[sizeof driver.ipc_folder + 32];
};

static struct path path_of(uint64_t file)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/gpu-%llx", driver.ipc_folder,
             (unsigned long long)file);
    return path;
}

int ipc_file_new(size_t size_bytes, uint64_t *out_file)
{
    static uint32_t count;
    if (!*driver.ipc_folder)
        return -1;
    uint64_t file = (uint64_t)getpid() << 32 | ++count;
    int fd = open(path_of(file).text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return -1;
    if (ftruncate(fd, (off_t)size_bytes) != 0) {
        close(fd);
        ipc_file_remove(file);
        return -1;
    }
    *out_file = file;
    return fd;
}

void ipc_file_remove(uint64_t file)
{
    if (file)
        unlink(path_of(file).text);
}

/* A pointer into an allocation gives the handle of the whole. */
oph_cu_result cuIpcGetMemHandle(struct oph_cu_ipc_handle *out_handle, oph_cu_pointer pointer)
{
    ENTER_CONTEXT();
    const struct mapping *mapping = mapping_find(pointer);
    NEED(out_handle && mapping && mapping->origin == FROM_ALLOC, CU_INVALID_VALUE);
    NEED(mapping->file, CU_NOT_SUPPORTED);
    const struct handle handle = {MAGIC, mapping->file, mapping->size_bytes};
    *out_handle = (struct oph_cu_ipc_handle){0};
    memcpy(out_handle, &handle, sizeof handle);
    return 0;
}

static oph_cu_result map_file(oph_cu_context context, const struct handle *handle,
                              struct mapping **out_mapping)
{
    int fd = open(path_of(handle->file).text, O_RDWR | O_CLOEXEC);
    NEED(fd >= 0, CU_INVALID_HANDLE);
    bool fits = (uint64_t)lseek(fd, 0, SEEK_END) == handle->size_bytes;
    char *bytes = fits ? mmap(NULL, handle->size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                       : MAP_FAILED;
    close(fd);
    *out_mapping = mapping_new(context, FROM_IPC, 0, bytes, handle->size_bytes);
    NEED(*out_mapping, fits ? CU_OUT_OF_MEMORY : CU_INVALID_HANDLE);
    (*out_mapping)->file = handle->file;
    return 0;
}

oph_cu_result cuIpcOpenMemHandle_v2(oph_cu_pointer *out_pointer, struct oph_cu_ipc_handle bytes,
                                    unsigned flags)
{
    ENTER_CONTEXT();
    struct handle handle;
    memcpy(&handle, &bytes, sizeof handle);
    NEED(out_pointer && flags == 1 && handle.magic == MAGIC, CU_INVALID_VALUE);
    NEED(handle.file >> 32 != (uint64_t)getpid(), CU_INVALID_CONTEXT);
    struct mapping *mapping = mappings;
    while (mapping && (mapping->file != handle.file || mapping->context != context))
        mapping = mapping->next;
    if (!mapping)
        TRY(map_file(context, &handle, &mapping));
    mapping->opens++;
    *out_pointer = mapping->base;
    return 0;
}

oph_cu_result cuIpcCloseMemHandle(oph_cu_pointer pointer)
{
    ENTER_CONTEXT();
    struct mapping *mapping = mapping_find(pointer);
    NEED(mapping && mapping->origin == FROM_IPC && mapping->base == pointer, CU_INVALID_VALUE);
    if (!--mapping->opens)
        mapping_remove(mapping);
    return 0;
}
