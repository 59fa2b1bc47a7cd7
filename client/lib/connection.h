/* A connection: all that the client must remember to go on after a worker or the daemon has gone.
 */
#ifndef OPH_CONNECTION_H
#define OPH_CONNECTION_H

#include "heap.h"
#include "protocol/files.h"
#include "protocol/message.h"

#include <ophost/ophost.h>
#include <pthread.h>

struct oph_definition {
    struct oph_definition *next;
    struct oph_message reply; /* the daemon's, which names its ops */
    /* Of a graph: its bound ops, and when the last was bound. Else 0. */
    size_t n_users;
    uint64_t last_use;
    char manifest[];
};

struct oph_connection {
    /* Guards the connection, and its links, sessions, ops and heap. It is never held while waiting
     * for another process or while the caller's interrupt function runs. */
    pthread_mutex_t lock;
    bool is_closed;
    char *save_folder; /* for failed calls, or NULL; fixed, and here to share the lock's line */
    size_t refs;       /* the caller's, and one for each op, shared tensor and subscription */
    struct oph_heap heap;
    struct oph_gpu_use *gpus;
    uint64_t region_numbers[OPH_MAX_REGIONS / 64];
    struct oph_session *sessions;
    struct oph_link *link;              /* NULL until the daemon is needed again */
    struct oph_definition *definitions; /* oldest first */
    uint64_t n_edits;                   /* its loads and definitions so far */
    uint64_t n_serials;                 /* given to sessions, states and graphs so far */
    uint64_t n_saved;                   /* changed atomically */
    bool is_defining_graph;             /* on the thread `definer` */
    pthread_t definer;
    char address[PATH_MAX];

    /* Fixed once it is open. */
    struct oph_queues *queues;
    bool starts_daemon;
    struct oph_strings plugins;
    int threads;
    double wait_s;
    oph_interrupt_function interrupt;
    void *interrupt_arg;

    struct oph_connection *next; /* fork.c's */
};

static inline void oph_unlockp(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

/* Holds the mutex to the end of the scope. */
#define OPH_HOLD(mutex)                                                                            \
    OPH_AUTO(oph_unlockp)                                                                          \
    __attribute__((unused)) pthread_mutex_t *held_ = (pthread_mutex_lock(mutex), (mutex))

/* Drops a reference and the lock, which must be held. */
void oph_connection_unref_and_unlock(oph_connection *connection);

#define oph_error_closed(err) oph_error_set(err, OPH_UNAVAILABLE, "the connection is closed")
#define oph_error_null(err, what) oph_error_set(err, OPH_INVALID_ARGUMENT, "%s is NULL", what)

static inline struct oph_patience oph_connection_patience(const oph_connection *connection,
                                                          uint64_t deadline_ns)
{
    return (struct oph_patience){deadline_ns, connection->interrupt, connection->interrupt_arg};
}

/* Copies a struct that starts with its size. Fields that the caller's release lacks are zero, and
 * those that ours lacks must be. */
OPH_MUST_CHECK oph_status oph_options_copy(void *ours, size_t our_size, const void *theirs,
                                           oph_error *err);

bool oph_definition_has(const struct oph_definition *definition, const char *op);
void oph_definition_free(struct oph_definition *definition);

#endif
