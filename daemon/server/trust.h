/* Who may reach the daemon, and how far its children are confined. */
#ifndef OPH_TRUST_H
#define OPH_TRUST_H

#include "server.h"

#include <jansson.h>

/* Settles the sandbox's mode, for the children too, and finds the group. Fails when the sandbox is
 * required and the kernel lacks a part of it. */
OPH_MUST_CHECK oph_status oph_trust_init(oph_error *err);

/* Makes the address folder, and with --group opens it to that group. */
OPH_MUST_CHECK oph_status oph_trust_make_address(const char *address, oph_error *err);

/* For the sockets in the address folder. They get their group from the folder. */
mode_t oph_trust_socket_mode(void);

/* {mode, in_force: [feature], lacking: [feature], landlock_abi} */
json_t *oph_trust_sandbox_json(void);

#endif
