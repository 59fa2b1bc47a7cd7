/* Counts the allocations and system calls that the call path can make, through the linker's --wrap.
 */
#include "bench.h"

#include <poll.h>
#include <signal.h>

struct counters counters;

#define COUNTED(counter, type, name, parameters, arguments)                                        \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        counters.counter++;                                                                        \
        return __real_##name arguments;                                                            \
    }

COUNTED(allocations, void *, malloc, (size_t size), (size))
COUNTED(allocations, void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(allocations, void *, realloc, (void *old, size_t size), (old, size))
COUNTED(system_calls, int, sched_yield, (void), ())
COUNTED(system_calls, ssize_t, send, (int fd, const void *bytes, size_t size, int flags),
        (fd, bytes, size, flags))
COUNTED(system_calls, ssize_t, recv, (int fd, void *bytes, size_t size, int flags),
        (fd, bytes, size, flags))
COUNTED(system_calls, int, ppoll,
        (struct pollfd * fds, nfds_t count, const struct timespec *wait, const sigset_t *mask),
        (fds, count, wait, mask))
