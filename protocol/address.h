/* Turns an address into a socket's name. */
#ifndef OPH_ADDRESS_H
#define OPH_ADDRESS_H

#include "protocol/files.h"

#include <sys/socket.h>
#include <sys/un.h>

#define OPH_SYSTEM_ADDRESS "/run/ophost"

struct oph_socket_name {
    struct sockaddr_un name;
    socklen_t size;
    int folder; /* open while the name leads through it */
};

/* A private daemon listens on an abstract socket, which leaves nothing behind. */
static inline bool oph_address_is_private(const char *address)
{
    return address[0] == '@';
}

/* Sets errno when it fails. Call oph_socket_name_fini either way. */
bool oph_socket_name_init(struct oph_socket_name *name, const char *address);
void oph_socket_name_fini(struct oph_socket_name *name);

/* $XDG_RUNTIME_DIR/ophost; false when that variable is not set. */
bool oph_user_address(char out_address[PATH_MAX]);

/* An abstract socket has no mode, so both ends check this. */
bool oph_peer_is_same_user(int socket);

#endif
