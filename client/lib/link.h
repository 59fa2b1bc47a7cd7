/* A link is a connection's socket to one run of the daemon. After a restart there is a new one. */
#ifndef OPH_LINK_H
#define OPH_LINK_H

#include "connection.h"

#define OPH_REDIAL_NS (10 * OPH_MS)

struct oph_link {
    oph_connection *connection;
    size_t refs;
    int socket;
    uint64_t greet_by_ns; /* not 0 while the hello is unanswered */
    size_t max_lanes, max_shared_bytes;
    double timeout_s; /* the daemon's default for a call */
};

/* One wait for the daemon, which may be made in several goes. */
struct oph_wait {
    struct oph_patience patience;
    uint64_t absent_since_ns; /* 0 until the daemon is found to be away */
    uint64_t ping_ns;         /* when to ask whether the daemon still answers */
    bool was_silent;

    /* Only for a wait in goes. A go ends at pause_ns, with OPH_TIMEOUT and is_paused, and its
     * request stays open for the next: one that began afresh each time might never be answered. */
    struct oph_answer *parked;
    uint64_t pause_ns;
    bool is_paused;
};

/* These two need the connection's lock. Dropping hangs up, if the link is the current one. */
void oph_link_unref(struct oph_link *link);
void oph_link_drop(struct oph_link *link);

/* The rest must be called without it. */
void oph_link_releasep(struct oph_link **link);
#define OPH_LINK(name) OPH_AUTO(oph_link_releasep) struct oph_link *(name) = NULL

/* Gives a reference to the current link, and first makes one if there is none. With
 * OPH_TIMEOUT it may give one that is half greeted, which the next go passes back in *out_link. */
OPH_MUST_CHECK oph_status oph_link_get(oph_connection *connection, struct oph_wait *wait,
                                       struct oph_link **out_link, oph_error *err);

/* Sends a request, and gives the socket for its reply. Borrows fd, which may be -1. */
OPH_MUST_CHECK oph_status oph_link_send(const struct oph_link *link, struct oph_writer *request,
                                        int fd, const struct oph_patience *patience,
                                        int *out_socket, oph_error *err);

/* What a request brought. All zero but for socket, which starts at -1. */
struct oph_answer {
    struct oph_message reply;
    struct oph_link *link;
    int socket;
};

void oph_answer_fini(struct oph_answer *answer);
#define OPH_ANSWER(name) OPH_AUTO(oph_answer_fini) struct oph_answer name = {.socket = -1}

/* Asks until a daemon answers, so the request must be safe to repeat. An error in the reply is
 * returned, with the answer filled in. A NULL wait has no deadline. */
OPH_MUST_CHECK oph_status oph_ask(oph_connection *connection, struct oph_writer *request, int fd,
                                  struct oph_wait *wait, struct oph_answer *answer, oph_error *err);

#endif
