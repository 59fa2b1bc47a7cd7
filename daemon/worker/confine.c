/* The worker's side of the sandbox. */
#include "confine.h"

#include "checks.h"
#include "daemon/sandbox/sandbox.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#define OPENMP_MARK "/__KMP_REGISTERED_LIB_"

oph_status oph_confine_worker(const msgpack_object *start, const char *writable, oph_error *err)
{
    msgpack_object_array paths = oph_get_array(start, "readable");
    OPH_AUTO_FREE const char **readable = calloc(paths.size + 1, sizeof *readable);
    if (!readable)
        return oph_error_no_memory(err);
    for (uint32_t i = 0; i < paths.size; i++)
        readable[i] = oph_as_str(&paths.ptr[i]) ?: "";
    /* The sanitizer names no function unless it can read the program too. */
    readable[paths.size] = "/proc/self/exe";
    size_t n_readable = paths.size + oph_checks_are_on;
    uint64_t memory_bytes = (uint64_t)oph_get_int(start, "memory_bytes", INT64_MAX);
    return oph_sandbox_enter(
        &(struct oph_rights){OPH_ROLE_WORKER, readable, n_readable, writable,
                             .file_bytes = memory_bytes,
                             .gpu = oph_sandbox_has_gpu((int)oph_get_int(start, "devices", 0))},
        err);
}

bool oph_confine_is_outdated(const msgpack_object *request)
{
    msgpack_object_array paths = oph_get_array(request, "readable");
    for (uint32_t i = 0; i < paths.size; i++)
        if (oph_sandbox_misses(oph_as_str(&paths.ptr[i]) ?: ""))
            return true;
    return false;
}

/* Before release 17, LLVM's OpenMP runtime aborts unless it can leave a mark in /dev/shm. That
 * folder holds other programs' memory, so the mark goes into a file that has no name. */
__attribute__((visibility("default"))) int shm_open(const char *name, int flags, mode_t mode)
{
    if (oph_sandbox_is_entered() && (flags & O_CREAT) &&
        strncmp(name, OPENMP_MARK, strlen(OPENMP_MARK)) == 0)
        return memfd_create("openmp", MFD_CLOEXEC);
    __typeof__(shm_open) *real = dlsym(RTLD_NEXT, "shm_open");
    return real(name, flags, mode);
}
