/* Socket names for addresses of any length. */
#include "protocol/address.h"

#include "protocol/message.h"

#include <errno.h>
#include <fcntl.h>

bool oph_socket_name_init(struct oph_socket_name *name, const char *address)
{
    *name = (struct oph_socket_name){.name.sun_family = AF_UNIX, .folder = -1};
    char *path = name->name.sun_path;
    const int room = sizeof name->name.sun_path;
    bool abstract = oph_address_is_private(address);
    int length = snprintf(path, room, abstract ? "%s" : "%s/" OPH_SOCKET_NAME, address);
    if (length >= room) {
        errno = ENAMETOOLONG;
        if (abstract || (name->folder = open(address, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
            return false;
        length = snprintf(path, room, "/proc/self/fd/%d/" OPH_SOCKET_NAME, name->folder);
    }
    if (abstract)
        path[0] = '\0';
    name->size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + (size_t)length);
    return true;
}

void oph_socket_name_fini(struct oph_socket_name *name)
{
    oph_closep(&name->folder);
}

bool oph_user_address(char out_address[PATH_MAX])
{
    const char *runtime = secure_getenv("XDG_RUNTIME_DIR");
    return runtime && *runtime && oph_path_join(out_address, runtime, "ophost", NULL) == OPH_OK;
}

bool oph_peer_is_same_user(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}
