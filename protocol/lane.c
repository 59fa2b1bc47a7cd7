/* Wakes a lane's ends through their socket. */
#include "protocol/lane.h"

#include <errno.h>
#include <sys/socket.h>

bool oph_lane_wake(struct oph_lane_end *peer, int socket)
{
    /* A full socket wakes the peer as well, and a dead peer is noticed by the wait. */
    uint32_t asleep = atomic_exchange_explicit(&peer->asleep, 0, memory_order_relaxed);
    if (asleep)
        send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    return asleep == OPH_ASLEEP_TIED;
}

bool oph_lane_drain(int socket, int flags)
{
    char bytes[64];
    ssize_t got = recv(socket, bytes, sizeof bytes, flags);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}
