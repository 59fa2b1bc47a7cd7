/* Makes and maps the sealed memfds that regions and lanes live in. */
#ifndef OPH_REGION_H
#define OPH_REGION_H

#include "protocol/base.h"

#define OPH_HUGE_PAGE_BYTES (2 * OPH_MIB)

/* name only shows in /proc. The caller owns *out_fd. */
OPH_MUST_CHECK oph_status oph_region_create(const char *name, size_t size_bytes, int *out_fd,
                                            oph_error *err);

/* Borrows fd, and refuses one that could shrink or is too small. A large mapping is aligned for
 * huge pages. The caller passes it to munmap. */
OPH_MUST_CHECK oph_status oph_region_map(int fd, size_t size_bytes, void **out_base,
                                         oph_error *err);

/* The same for any file. Touching the mapping after the file has shrunk raises SIGBUS. */
OPH_MUST_CHECK oph_status oph_region_map_file(int fd, size_t size_bytes, void **out_base,
                                              oph_error *err);

#endif
