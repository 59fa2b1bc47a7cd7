/* Socket activation, readiness, the watchdog and reload. Without a service manager, only the reload
 * does anything. */
#ifndef OPH_SYSTEMD_H
#define OPH_SYSTEMD_H

#include "server.h"

/* Comes before inherited fds are closed. *out_listener is OPH_PARENT_FD, or -1 if the manager has
 * passed no socket. Fails if that socket is not the address's own. */
OPH_MUST_CHECK oph_status oph_systemd_init(int *out_listener, oph_error *err);

/* Then the socket's file is the manager's, and outlives us. */
bool oph_systemd_owns_socket(void);

/* For SIGHUP: scans now, and tries the plugins that have failed again. */
void oph_systemd_reload(void);

/* Tells the manager of any change of state. Each pass calls it. */
void oph_systemd_advance(void);

/* Our environment without the manager's variables. The caller frees the array only. */
char **oph_systemd_child_environment(void);

#endif
