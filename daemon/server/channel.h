/* Messages with fds on a socket, without ever blocking the loop. */
#ifndef OPH_CHANNEL_H
#define OPH_CHANNEL_H

#include "protocol/message.h"

struct oph_channel;

/* Gets each message, which it may empty to keep it. Gets NULL once, when the peer has gone, sent
 * nonsense or stopped reading; the channel must still be closed. A pass follows each call. */
typedef void (*oph_channel_handler)(void *owner, struct oph_message *message);

/* Consumes fd. NULL when it is not a socket. */
struct oph_channel *oph_channel_new(int fd, oph_channel_handler handler, void *owner);

/* Borrows fds. A message that cannot be sent ends the channel. */
void oph_channel_send(struct oph_channel *channel, struct oph_writer *writer, const int *fds,
                      size_t n_fds);
/* Sends the end of input. Whatever is still queued is lost. */
void oph_channel_shut(struct oph_channel *channel);
/* Hands over what has come by now. */
void oph_channel_read(struct oph_channel *channel);
bool oph_channel_is_flushed(const struct oph_channel *channel);
void oph_channel_close(struct oph_channel *channel);

#endif
