/* What a worker is told by the daemon, on the stream socket at OPH_PARENT_FD.
 *
 * {readable: [path], devices, cache, threads, memory_bytes, shared_bytes, max_lanes, max_threads}
 *     With the door as fd, and then the tallies unless calls are not counted. Comes first, and is
 *     not answered. `devices` is the set of kinds that its plugins' ops have.
 *
 * {entry, op, variant, library, symbol, folder, data: [name], readable, callees: [{op, entry}]}
 *     Loads one variant of one op as the entry with that number. `op` is the builder's description.
 *     With no `library` there is nothing to load, and the entry takes no call.
 *  -> {}, {error}, or {outdated: true} when the sandbox that it entered lacks one of those paths
 *
 * Unasked, it sends {private_bytes} whenever that has changed by a few MiB.
 *
 * As it crashes, it sends {frames: [{library, address, count}], cut}, innermost first and without
 * its own. An address is as in the library's file. `cut` says that the stack goes on.
 *
 * End of input retires the worker. It shuts its own end down once no call can start any more,
 * and exits when the started ones are done. */
#ifndef OPH_WORKER_CONTRACT_H
#define OPH_WORKER_CONTRACT_H

#include <signal.h>

#define OPH_MAX_FRAMES 32

/* What the builder adds to a device's library: its program, with the size under that name and
 * "_size", and a way to two functions of a CUDA runtime that is linked in. */
#define OPH_PROGRAM_SYMBOL "oph_device_program"
#define OPH_RUNTIME_PREFIX "oph_device_"

/* A worker ends itself with these, so that its exit status tells the cause. */
#define OPH_EXIT_RETIRED 117 /* not 0, which an op's own exit() would give */
#define OPH_EXIT_GAVE_UP 118 /* its last line says why */
#define OPH_SIGNAL_MEMORY (SIGRTMAX - 2)
#define OPH_SIGNAL_DEADLINE (SIGRTMAX - 3)

#endif
