/* Sealed memfds and their mappings. */
#include "protocol/region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

oph_status oph_region_create(const char *name, size_t size_bytes, int *out_fd, oph_error *err)
{
    OPH_AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size_bytes) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return oph_error_errno(err, OPH_LIMIT_EXCEEDED, "cannot make %zu bytes of shared memory",
                               size_bytes);
    *out_fd = oph_steal_fd(&fd);
    return OPH_OK;
}

static void *map_aligned(int fd, size_t size)
{
    char *room = mmap(NULL, size + OPH_HUGE_PAGE_BYTES, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return room;
    char *base = (char *)oph_round_up((uintptr_t)room, OPH_HUGE_PAGE_BYTES);
    if (mmap(base, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        munmap(room, size + OPH_HUGE_PAGE_BYTES);
        return MAP_FAILED;
    }
    if (base > room)
        munmap(room, (size_t)(base - room));
    munmap(base + size, OPH_HUGE_PAGE_BYTES - (size_t)(base - room));
    return base;
}

oph_status oph_region_map(int fd, size_t size_bytes, void **out_base, oph_error *err)
{
    /* Without the seal, the peer could truncate the file and fault us with SIGBUS. */
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat about;
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &about) != 0 ||
        (size_t)about.st_size < size_bytes)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "a region is not a memfd of %zu bytes sealed against shrinking",
                             size_bytes);
    return oph_region_map_file(fd, size_bytes, out_base, err);
}

oph_status oph_region_map_file(int fd, size_t size_bytes, void **out_base, oph_error *err)
{
    void *base = size_bytes % OPH_HUGE_PAGE_BYTES == 0
                     ? map_aligned(fd, size_bytes)
                     : mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return oph_error_errno(err, OPH_LIMIT_EXCEEDED, "cannot map %zu bytes of shared memory",
                               size_bytes);
    *out_base = base;
    return OPH_OK;
}
