/* Submitted calls. Each plugin has a queue, which feeds one lane of many slots.
 *
 * The library has no thread, so the queues move only while a caller is in it. Their lock comes
 * before the connection's, and all below needs it unless it says otherwise. */
#ifndef OPH_QUEUE_H
#define OPH_QUEUE_H

#include "trip.h"

struct oph_call {
    struct oph_call *next, **link;
    struct oph_queue *queue; /* NULL once it is done */
    oph_op *op;
    /* Its own copies: each tensor is one for oph_tensor_free_locked. */
    struct oph_arguments arguments;
    oph_call_options options;
    oph_tensor **results;
    oph_tensor **given;   /* the caller's own pointers, to hand back */
    oph_tensor **targets; /* where a given output has a stand-in, which oph_wait copies from */
    double timeout_s;
    uint64_t deadline_ns; /* 0 until the daemon's default starts to run */
    bool is_posted;
    bool reads_view, writes_view; /* of shared memory, which the plain path copies */
    bool is_leaked;               /* a worker that would not die may still use its tensors */
    int n_trips;
    struct oph_trip trip;
    oph_status status;
    char *message;
    struct oph_keepsake *keepsake; /* from when it was last posted, if failed calls are saved */
    char version[OPH_VERSION_SIZE];
    _Alignas(16) char room[]; /* for embedded tensors, and then the arrays */
};

struct oph_queue {
    struct oph_queue *next;
    struct oph_queues *queues;
    struct oph_call *first, **tail;
    struct oph_call *unposted; /* all before it are posted, and none after it */
    struct oph_lane *lane;
    int pidfd;            /* a copy, since two queues may watch one worker */
    bool has_ended;       /* the lane's socket or the pidfd has said so */
    bool is_held;         /* nothing is posted until the last posted call is collected */
    uint64_t deadline_ns; /* no later than any call's */
    struct oph_wait wait;
    struct oph_answer parked; /* the request that binds the first unposted call's op again */
    char plugin[NAME_MAX + 1];
};

struct oph_queues {
    pthread_mutex_t lock;
    oph_connection *connection;
    struct oph_queue *first;
    size_t n_done; /* and not yet waited for */

    /* waiting.c's. One thread at a time sleeps on the fds, and the others on `changed`. */
    pthread_cond_t changed;
    bool has_sleeper;
    int ready_fd; /* an epoll of lanes, pidfds and timer_fd */
    int timer_fd, kick_fd;
    uint64_t timer_ns;
    int poll_fd; /* the caller's: an epoll of ready_fd and done_fd */
    int done_fd;
    bool done_is_set;
};

/* These three take no lock or take it themselves. */
struct oph_queues *oph_queues_new(oph_connection *connection);
void oph_queues_free(struct oph_queues *queues);
/* Ends every call, and stops those that run. */
void oph_queues_close(struct oph_queues *queues);

/* In the child after a fork. */
void oph_queues_disown(struct oph_queues *queues);

OPH_MUST_CHECK oph_status oph_queues_add(struct oph_queues *queues, const char *plugin,
                                         struct oph_call *call, oph_error *err);
/* The binding's queue, if a call can be posted to it now. Starts to fetch the lines for that. */
struct oph_queue *oph_queues_find_ready(const struct oph_queues *queues,
                                        const struct oph_binding *binding);
/* Posts a call whose trip was planned in place on that queue's lane, and holds its binding. */
void oph_queue_add_planned(struct oph_queue *queue, struct oph_call *call);
/* Collects answers, recovers, keeps deadlines and posts. Makes no system call if all is well. */
void oph_queues_advance(struct oph_queues *queues);
/* Ends a call that is not done, with OPH_TIMEOUT, OPH_CANCELLED or OPH_UNAVAILABLE. */
void oph_call_give_up(struct oph_call *call, oph_status status);

#endif
