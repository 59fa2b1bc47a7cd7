/* The peers' files that one connection has mapped. The gateway never touches those mappings, since
 * a peer may truncate a file at any time. One thread at a time. */
#ifndef OPH_GATEWAY_SHM_H
#define OPH_GATEWAY_SHM_H

#include "gateway.h"

#include <sys/types.h>

#define OPH_MAX_SHM_FILES (2 * OPH_MAX_TENSORS) /* each takes an fd */

struct oph_shm_file {
    char name[NAME_MAX + 1];
    dev_t device;
    ino_t inode;
    size_t size_bytes;
    oph_tensor *mapping; /* NULL for an empty file */
    uint64_t last_call;
};

/* All zero is empty. */
struct oph_shm {
    uint64_t call; /* the owner counts it up before each call */
    size_t n_files;
    struct oph_shm_file files[OPH_MAX_SHM_FILES];
};

/* The file as it is now; within one call, as it was at the first look. Valid for the call. */
OPH_MUST_CHECK oph_status oph_shm_get(struct oph_shm *shm, oph_connection *connection,
                                      const char *name, const struct oph_shm_file **out_file,
                                      oph_error *err);
/* These two go through system calls, which fail where the mapping would raise SIGBUS. */
OPH_MUST_CHECK oph_status oph_shm_read(const struct oph_shm_file *file, size_t offset, void *bytes,
                                       size_t size_bytes, oph_error *err);
OPH_MUST_CHECK oph_status oph_shm_write(const struct oph_shm_file *file, size_t offset,
                                        const void *bytes, size_t size_bytes, oph_error *err);
/* The size of the files that this call has not named. */
size_t oph_shm_spare_bytes(const struct oph_shm *shm);
/* Lets go of those files. They count against the connection's quota. */
void oph_shm_make_room(struct oph_shm *shm);
/* Lets go of the files that have been removed or replaced. Not during a call. */
void oph_shm_sweep(struct oph_shm *shm);

#endif
