/* Messages: one msgpack map each, which may carry fds, framed on a Unix stream socket. */
#ifndef OPH_MESSAGE_H
#define OPH_MESSAGE_H

#include "protocol/base.h"

#include <msgpack.h>

#define OPH_PROTOCOL_VERSION 1
#define OPH_MAX_MESSAGE_BYTES (8 * OPH_MIB)
#define OPH_MAX_MESSAGE_FDS 4
#define OPH_SOCKET_NAME "ophost.sock"
/* Where a child finds its socket to whoever started it. */
#define OPH_PARENT_FD 3

/* ---- Writing. Running out of memory is remembered, and reported by oph_writer_finish. ---- */

struct oph_writer {
    msgpack_sbuffer buffer; /* the frame's header, then the map */
    bool failed;
    int depth;
    struct {
        size_t at;
        uint32_t count;
    } open[16];
};

/* Opens the outermost map. */
void oph_writer_init(struct oph_writer *writer);
void oph_writer_fini(struct oph_writer *writer);
#define OPH_WRITER(name)                                                                           \
    OPH_AUTO(oph_writer_fini) struct oph_writer name;                                              \
    oph_writer_init(&(name))

/* key is NULL inside an array. A NULL text or object is written as nil. */
void oph_put_str(struct oph_writer *writer, const char *key, const char *text);
void oph_put_int(struct oph_writer *writer, const char *key, int64_t value);
void oph_put_float(struct oph_writer *writer, const char *key, double value);
void oph_put_bool(struct oph_writer *writer, const char *key, bool value);
void oph_put_object(struct oph_writer *writer, const char *key, const msgpack_object *object);
void oph_put_map(struct oph_writer *writer, const char *key);
void oph_put_array(struct oph_writer *writer, const char *key);
/* Closes the innermost map or array. */
void oph_put_end(struct oph_writer *writer);
/* "error": {"code": ..., "message": ...} */
void oph_put_error(struct oph_writer *writer, const oph_error *error);

/* Closes the outermost map and fills in the header; writer->buffer is then a whole frame. */
OPH_MUST_CHECK oph_status oph_writer_finish(struct oph_writer *writer, oph_error *err);

/* ---- Reading ---- */

/* All zero is an empty message. */
struct oph_message {
    msgpack_object root; /* a map; every string in it ends in NUL and holds none */
    msgpack_zone *zone;
    int fds[OPH_MAX_MESSAGE_FDS];
    size_t n_fds;
    /* The frame, while it comes in. */
    unsigned char header[4];
    char *bytes;
    size_t received;
};

/* Closes the fds that were not taken, and leaves the message empty. */
void oph_message_fini(struct oph_message *message);
#define OPH_MESSAGE(name) OPH_AUTO(oph_message_fini) struct oph_message name = {0}

/* The caller owns the fd. -1 when there is no such fd. */
int oph_message_take_fd(struct oph_message *message, size_t index);

/* Decodes a map that is already in memory, into an empty message. */
OPH_MUST_CHECK oph_status oph_message_parse(struct oph_message *message, const char *bytes,
                                            size_t size_bytes, oph_error *err);
/* Finishes the writer and decodes what it holds. */
OPH_MUST_CHECK oph_status oph_message_from_writer(struct oph_message *message,
                                                  struct oph_writer *writer, oph_error *err);

/* A getter takes a NULL map, and treats a value of another type as missing. */
const msgpack_object *oph_get(const msgpack_object *map, const char *key);
const char *oph_get_str(const msgpack_object *map, const char *key);
int64_t oph_get_int(const msgpack_object *map, const char *key, int64_t missing);
double oph_get_float(const msgpack_object *map, const char *key, double missing);
bool oph_get_bool(const msgpack_object *map, const char *key);
msgpack_object_array oph_get_array(const msgpack_object *map, const char *key);
const char *oph_as_str(const msgpack_object *object);
/* The status under "error", or OPH_OK when there is none. */
OPH_MUST_CHECK oph_status oph_get_error(const msgpack_object *map, oph_error *err);

/* ---- Sockets. A peer that has gone is OPH_UNAVAILABLE; SIGPIPE is never raised. ---- */

/* Takes what has come without blocking. Call again with the same message until it is complete. */
OPH_MUST_CHECK oph_status oph_message_read(int socket, struct oph_message *message,
                                           bool *out_complete, oph_error *err);
/* The same for a packet of a fixed size. Its fds go into an empty message. */
OPH_MUST_CHECK oph_status oph_packet_read(int socket, void *packet, size_t size_bytes,
                                          struct oph_message *fds, bool *out_complete,
                                          oph_error *err);
/* One sendmsg that does not block. Borrows fds. */
ssize_t oph_send_some(int socket, const void *bytes, size_t size_bytes, const int *fds,
                      size_t n_fds);

/* What ends a wait early. A NULL patience waits for ever. */
struct oph_patience {
    uint64_t deadline_ns;         /* then OPH_TIMEOUT */
    bool (*interrupt)(void *arg); /* may be NULL; when it says true, OPH_CANCELLED */
    void *interrupt_arg;
};

struct pollfd;
/* poll(), until an fd is ready or patience ends. */
OPH_MUST_CHECK oph_status oph_wait_fds(struct pollfd *fds, size_t n_fds,
                                       const struct oph_patience *patience, oph_error *err);

/* Finishes the writer and sends it whole. Borrows fds. */
OPH_MUST_CHECK oph_status oph_message_send(int socket, struct oph_writer *writer, const int *fds,
                                           size_t n_fds, const struct oph_patience *patience,
                                           oph_error *err);
/* Waits for a whole message. Gives OPH_UNAVAILABLE as soon as gone_fd, unless -1, is readable. */
OPH_MUST_CHECK oph_status oph_message_receive(int socket, int gone_fd, struct oph_message *message,
                                              const struct oph_patience *patience, oph_error *err);

#endif
