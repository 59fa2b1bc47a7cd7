/* How much of the machine this process may use. */
#ifndef OPH_MACHINE_H
#define OPH_MACHINE_H

#include <stdint.h>

/* Both follow the cgroup's limits, of version 1 or 2. `root` is "" but in tests. */
int oph_machine_cpus(const char *root);
uint64_t oph_machine_memory_bytes(const char *root);

#endif
