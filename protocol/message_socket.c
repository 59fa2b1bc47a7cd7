/* Moves frames and their fds over a socket. A frame is a big-endian 32-bit size and a map. */
#include "protocol/message.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#define INTERRUPT_PERIOD_NS (50 * OPH_MS)

union fd_space {
    struct cmsghdr align;
    char bytes[CMSG_SPACE(sizeof(int) * OPH_MAX_MESSAGE_FDS)];
};

static oph_status peer_gone(oph_error *err)
{
    return oph_error_set(err, OPH_UNAVAILABLE, "the peer closed the connection");
}

static oph_status keep_fds(struct oph_message *message, struct msghdr *header, oph_error *err)
{
    bool lost = header->msg_flags & MSG_CTRUNC;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; at < part->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            if (message->n_fds < OPH_MAX_MESSAGE_FDS) {
                message->fds[message->n_fds++] = fd;
            } else {
                close(fd);
                lost = true;
            }
        }
    }
    return lost ? oph_error_set(err, OPH_LIMIT_EXCEEDED,
                                "could not receive a message's fds: too many open files")
                : OPH_OK;
}

/* Never reads past `size`, so fds always land in the message that they were sent with. */
static oph_status read_part(int socket, struct oph_message *message, void *into, size_t size,
                            bool *out_filled, oph_error *err)
{
    union fd_space space;
    struct iovec part = {into, size};
    struct msghdr header = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof space};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
    *out_filled = got == (ssize_t)size;
    if (got < 0 && errno == EAGAIN)
        return OPH_OK;
    if (got <= 0)
        return peer_gone(err);
    message->received += (size_t)got;
    return keep_fds(message, &header, err);
}

oph_status oph_packet_read(int socket, void *packet, size_t size_bytes, struct oph_message *fds,
                           bool *out_complete, oph_error *err)
{
    return read_part(socket, fds, packet, size_bytes, out_complete, err);
}

oph_status oph_message_read(int socket, struct oph_message *message, bool *out_complete,
                            oph_error *err)
{
    const size_t header_size = sizeof message->header;
    bool filled = true;
    *out_complete = false;
    if (message->received < header_size)
        OPH_TRY(read_part(socket, message, message->header + message->received,
                          header_size - message->received, &filled, err));
    if (!filled)
        return OPH_OK;

    uint32_t size;
    memcpy(&size, message->header, sizeof size);
    size = be32toh(size);
    if (size == 0 || size > OPH_MAX_MESSAGE_BYTES)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "a message of %u bytes is outside the limits of 1 to %zu", size,
                             OPH_MAX_MESSAGE_BYTES);
    if (!message->bytes)
        message->bytes = malloc(size);
    if (!message->bytes)
        return oph_error_no_memory(err);
    size_t have = message->received - header_size;
    OPH_TRY(read_part(socket, message, message->bytes + have, size - have, &filled, err));
    if (!filled)
        return OPH_OK;

    OPH_TRY(oph_message_parse(message, message->bytes, size, err));
    free(oph_steal(&message->bytes));
    *out_complete = true;
    return OPH_OK;
}

ssize_t oph_send_some(int socket, const void *bytes, size_t size_bytes, const int *fds,
                      size_t n_fds)
{
    union fd_space space = {0};
    struct iovec part = {(void *)bytes, size_bytes};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    if (n_fds) {
        header.msg_control = &space;
        header.msg_controllen = CMSG_SPACE(sizeof(int) * n_fds);
        space.align.cmsg_len = CMSG_LEN(sizeof(int) * n_fds);
        space.align.cmsg_level = SOL_SOCKET;
        space.align.cmsg_type = SCM_RIGHTS;
        memcpy(space.bytes + CMSG_LEN(0), fds, sizeof(int) * n_fds);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL));
}

oph_status oph_wait_fds(struct pollfd *fds, size_t n_fds, const struct oph_patience *patience,
                        oph_error *err)
{
    static const struct oph_patience endless = {.deadline_ns = OPH_NEVER};
    patience = patience ? patience : &endless;
    for (;;) {
        uint64_t wait_ns = OPH_NEVER;
        if (patience->deadline_ns != OPH_NEVER) {
            uint64_t now = oph_now_ns();
            wait_ns = patience->deadline_ns > now ? patience->deadline_ns - now : 0;
        }
        bool last = !patience->interrupt || wait_ns <= INTERRUPT_PERIOD_NS;
        struct timespec wait = oph_timespec(last ? wait_ns : INTERRUPT_PERIOD_NS);
        int ready = ppoll(fds, n_fds, last && wait_ns == OPH_NEVER ? NULL : &wait, NULL);
        if (ready > 0)
            return OPH_OK;
        if (ready < 0 && errno != EINTR)
            return oph_error_errno(err, OPH_UNAVAILABLE, "cannot wait");
        if (wait_ns && patience->interrupt && patience->interrupt(patience->interrupt_arg))
            return oph_error_set(err, OPH_CANCELLED, "the wait was interrupted");
        if (ready == 0 && last)
            return oph_error_set(err, OPH_TIMEOUT, "the deadline passed");
    }
}

oph_status oph_message_send(int socket, struct oph_writer *writer, const int *fds, size_t n_fds,
                            const struct oph_patience *patience, oph_error *err)
{
    OPH_TRY(oph_writer_finish(writer, err));
    for (size_t sent = 0; sent < writer->buffer.size;) {
        ssize_t wrote = oph_send_some(socket, writer->buffer.data + sent,
                                      writer->buffer.size - sent, fds, sent ? 0 : n_fds);
        if (wrote >= 0) {
            sent += (size_t)wrote;
            continue;
        }
        oph_status status =
            errno == EAGAIN
                ? oph_wait_fds(&(struct pollfd){.fd = socket, .events = POLLOUT}, 1, patience, err)
                : oph_error_errno(err, OPH_UNAVAILABLE, "cannot send a message");
        if (status != OPH_OK) {
            /* The peer would take the next frame for the rest of this one. */
            if (sent)
                shutdown(socket, SHUT_RDWR);
            return status;
        }
    }
    return OPH_OK;
}

oph_status oph_message_receive(int socket, int gone_fd, struct oph_message *message,
                               const struct oph_patience *patience, oph_error *err)
{
    for (bool complete = false; !complete;) {
        struct pollfd fds[] = {{.fd = socket, .events = POLLIN}, {.fd = gone_fd, .events = POLLIN}};
        OPH_TRY(oph_wait_fds(fds, OPH_COUNT(fds), patience, err));
        size_t before = message->received;
        OPH_TRY(oph_message_read(socket, message, &complete, err));
        if (fds[1].revents && message->received == before)
            return peer_gone(err);
    }
    return OPH_OK;
}
