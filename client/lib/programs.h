/* Starts ophost's own programs from inside the caller's process. */
#ifndef OPH_PROGRAMS_H
#define OPH_PROGRAMS_H

#include "connection.h"

/* Starts a private daemon, and gives a socket that is connected to it. */
OPH_MUST_CHECK oph_status oph_spawn_daemon(const oph_connection *connection, int *out_socket,
                                           char out_address[PATH_MAX], oph_error *err);

/* Has a builder pack the plugin at path into fd. The reply may hold an error of the plugin's. */
OPH_MUST_CHECK oph_status oph_spawn_packer(const oph_connection *connection, const char *path,
                                           int fd, struct oph_message *reply, oph_error *err);

#endif
