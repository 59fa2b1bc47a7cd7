/* A channel sits on uv_poll, since libuv's streams can pass only its own handles as fds. */
#include "channel.h"

#include "server.h"

#include <sys/stat.h>

#define MAX_BACKLOG_BYTES OPH_MIB
#define MESSAGES_PER_TURN 64

struct frame {
    struct frame *next;
    char *bytes;
    size_t size, sent;
    int fds[OPH_MAX_MESSAGE_FDS];
    size_t n_fds;
};

struct oph_channel {
    uv_poll_t poll;
    int fd;
    bool ended;
    oph_channel_handler handler;
    void *owner;
    struct oph_message incoming;
    struct frame *outgoing, **tail;
    size_t backlog_bytes;
};

static void drop_frame(struct oph_channel *channel)
{
    struct frame *frame = channel->outgoing;
    channel->outgoing = frame->next;
    if (!frame->next)
        channel->tail = &channel->outgoing;
    channel->backlog_bytes -= frame->size;
    for (size_t i = 0; i < frame->n_fds; i++)
        oph_closep(&frame->fds[i]);
    free(frame->bytes);
    free(frame);
}

/* The owner hears of it from the next read, and so never from inside its own send. */
static void break_off(struct oph_channel *channel, int how)
{
    while (channel->outgoing)
        drop_frame(channel);
    shutdown(channel->fd, how);
}

void oph_channel_read(struct oph_channel *channel)
{
    bool complete = true;
    for (int i = 0; complete && !channel->ended && i < MESSAGES_PER_TURN; i++) {
        if (oph_message_read(channel->fd, &channel->incoming, &complete, NULL) != OPH_OK) {
            channel->ended = true;
            uv_poll_stop(&channel->poll);
        } else if (!complete) {
            return;
        }
        struct oph_message message = channel->incoming;
        channel->incoming = (struct oph_message){0};
        channel->handler(channel->owner, channel->ended ? NULL : &message);
        oph_message_fini(&message);
        oph_advance();
    }
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void flush(struct oph_channel *channel)
{
    for (struct frame *frame; (frame = channel->outgoing);) {
        ssize_t wrote =
            oph_send_some(channel->fd, frame->bytes + frame->sent, frame->size - frame->sent,
                          frame->fds, frame->sent ? 0 : frame->n_fds);
        if (wrote < 0 && errno == EAGAIN)
            break;
        if (wrote < 0)
            break_off(channel, SHUT_RDWR);
        else if ((frame->sent += (size_t)wrote) == frame->size)
            drop_frame(channel);
    }
    uv_poll_start(&channel->poll, UV_READABLE | (channel->outgoing ? UV_WRITABLE : 0), on_ready);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct oph_channel *channel = (struct oph_channel *)poll;
    /* libuv stops the watch on an error, though messages may be left to read. */
    if (status < 0 || (events & UV_WRITABLE)) {
        flush(channel);
        oph_advance();
    }
    oph_channel_read(channel);
}

struct oph_channel *oph_channel_new(int fd, oph_channel_handler handler, void *owner)
{
    struct oph_channel *channel = OPH_NEW(struct oph_channel);
    struct stat about;
    if (fstat(fd, &about) != 0 || !S_ISSOCK(about.st_mode) ||
        uv_poll_init(uv_default_loop(), &channel->poll, fd) != 0) {
        oph_closep(&fd);
        free(channel);
        return NULL;
    }
    channel->fd = fd;
    channel->handler = handler;
    channel->owner = owner;
    channel->tail = &channel->outgoing;
    uv_poll_start(&channel->poll, UV_READABLE, on_ready);
    return channel;
}

void oph_channel_send(struct oph_channel *channel, struct oph_writer *writer, const int *fds,
                      size_t n_fds)
{
    if (channel->ended)
        return;
    if (channel->backlog_bytes > MAX_BACKLOG_BYTES || oph_writer_finish(writer, NULL) != OPH_OK) {
        break_off(channel, SHUT_RDWR);
        return;
    }
    struct frame *frame = OPH_NEW(struct frame);
    frame->size = writer->buffer.size;
    frame->bytes = memcpy(oph_need(malloc(frame->size)), writer->buffer.data, frame->size);
    /* One that cannot be copied is -1, which fails the send. */
    for (; frame->n_fds < n_fds; frame->n_fds++)
        frame->fds[frame->n_fds] = fcntl(fds[frame->n_fds], F_DUPFD_CLOEXEC, 0);
    *channel->tail = frame;
    channel->tail = &frame->next;
    channel->backlog_bytes += frame->size;
    flush(channel);
}

void oph_channel_shut(struct oph_channel *channel)
{
    break_off(channel, SHUT_WR);
}

bool oph_channel_is_flushed(const struct oph_channel *channel)
{
    return channel->ended || !channel->outgoing;
}

void oph_channel_close(struct oph_channel *channel)
{
    if (!channel)
        return;
    channel->ended = true;
    break_off(channel, SHUT_RDWR);
    oph_message_fini(&channel->incoming);
    uv_close((uv_handle_t *)&channel->poll, oph_free_handle);
    close(channel->fd);
}
