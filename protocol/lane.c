/* Wakes a lane's ends through their socket. */
#include "protocol/lane.h"

#include <errno.h>
#include <sys/socket.h>

void oph_lane_wake(struct oph_lane_end *peer, int socket)
{
    /* A full socket wakes the peer as well, and a dead peer is noticed by the wait. */
    if (atomic_exchange_explicit(&peer->asleep, 0, memory_order_relaxed))
        send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool oph_lane_drain(int socket, int flags)
{
    char bytes[64];
    ssize_t got = recv(socket, bytes, sizeof bytes, flags);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}
