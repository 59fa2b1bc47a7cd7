/* Clients' connections, and the requests that wait on each. */
#ifndef OPH_SERVER_CONNECTION_H
#define OPH_SERVER_CONNECTION_H

#include "catalogue.h"
#include "channel.h"

struct oph_connection {
    struct oph_connection *next;
    struct oph_channel *channel;
    bool has_greeted, has_ended;
    bool is_uncounted;            /* a tester's, or the first that a gateway needs to start */
    struct oph_version *tested;   /* a reference to all that it is served, if it is a tester's */
    struct oph_request *requests; /* oldest first */
    size_t n_requests;
    struct oph_plugin *definitions; /* newest first */
    struct oph_hold *holds;
    uint64_t followed_serial; /* the catalogue's, when all of its workers were last current */
    bool is_warming;          /* a successor of one of its workers */
    uint64_t swept_serial;
};

struct oph_request {
    struct oph_request *next;
    struct oph_connection *connection;
    struct oph_channel *channel;
    struct oph_message message;
    enum {
        OPH_REQUEST_COMING,
        OPH_REQUEST_OPEN,
        OPH_REQUEST_ANSWERED,
        OPH_REQUEST_SUBSCRIBED
    } state;
    bool has_ended;

    /* For the handlers. */
    struct oph_plugin *plugin;
    struct oph_job *job; /* cancelled when the request ends */
    bool has_begun;
    uint64_t look_ticket, look_until_ns;
};

extern struct oph_connection *oph_connections;

/* Consumes fd. */
void oph_connection_accept(int fd);
void oph_connections_advance(void);
void oph_connections_close(void);
/* Those that count against the quota. */
int oph_connections_count(void);
bool oph_connections_are_only_testers(void);

/* A handler is called in every pass, until it replies or fails. Returning OPH_OK without a reply
 * means that it waits. */
typedef oph_status (*oph_handler)(struct oph_request *request, oph_error *err);
void oph_request_reply(struct oph_request *request, struct oph_writer *reply, const int *fds,
                       size_t n_fds);
/* Replies with an empty map. */
void oph_request_acknowledge(struct oph_request *request);

/* False until what was saved before the request came has been noticed and read. */
bool oph_request_has_looked(struct oph_request *request);

#endif
