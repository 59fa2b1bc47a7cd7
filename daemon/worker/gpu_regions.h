/* The client's regions that lie on a GPU. They have the same numbers as the others, and the same
 * rule: a client changes one only while none of its calls use it. */
#ifndef OPH_WORKER_GPU_REGIONS_H
#define OPH_WORKER_GPU_REGIONS_H

#include "protocol/door.h"

/* Lets go of what had the knock's number, and maps fd if the knock is OPH_KNOCK_MAP_GPU. A failure
 * is kept for the calls that use the region. */
void oph_gpu_regions_set(const struct oph_knock *knock, int fd);

/* As oph_reader_locate, for a call on `device`. With NULL, *out_cause may say why. */
void *oph_gpu_regions_locate(oph_device device, uint64_t descriptor, size_t below, size_t size,
                             const char **out_cause);

#endif
