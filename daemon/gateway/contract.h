/* What the daemon and the gateway say to each other, on the socket at OPH_PARENT_FD.
 *
 * The daemon sends {address, calls, shared_bytes}: how many calls may run at once, and each
 * connection's quota. The gateway answers {} once it listens, or {error} and exits. At the end of
 * its input it finishes the calls that are running, and exits. */
#ifndef OPH_GATEWAY_CONTRACT_H
#define OPH_GATEWAY_CONTRACT_H

#include <sys/un.h>

#define OPH_GATEWAY_PATH "libexec/ophost/ophost-gateway"
#define OPH_DEFAULT_GATEWAY_CALLS 16

/* In the address folder. */
#define OPH_CONTROL_NAME "control.sock"
#define OPH_EVENTS_NAME "events.sock"
#define OPH_SHM_NAME "shm"

/* libnanomsg aborts on a path that does not fit a socket's name. */
#define OPH_MAX_GATEWAY_ADDRESS                                                                    \
    (sizeof((struct sockaddr_un *)0)->sun_path - sizeof "/" OPH_CONTROL_NAME)

#endif
