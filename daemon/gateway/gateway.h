/* What the gateway's parts share. */
#ifndef OPH_GATEWAY_H
#define OPH_GATEWAY_H

#include "protocol/files.h"

#include <ophost/ophost.h>
#include <pthread.h>
#include <stdatomic.h>

extern struct oph_gateway {
    /* These are set before the first thread starts. */
    const char *address;
    char shm_folder[PATH_MAX];
    size_t max_calls, max_shared_bytes;
    oph_connection *connection; /* for events, and for calls that the daemon answers at once */

    /* Goes up when a name may have come to mean another op, or none. */
    _Atomic uint64_t catalogue_serial;
} oph_gateway;

static inline void oph_unlock_mutexp(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

/* To the end of the scope. */
#define OPH_HOLD_LOCK(lock)                                                                        \
    OPH_AUTO(oph_unlock_mutexp) pthread_mutex_t *held = (lock);                                    \
    pthread_mutex_lock(held)

/* Has the loop look at waiting calls, or at states, or watch for the removal of files. Any thread.
 */
void oph_gateway_wake(void);
void oph_gateway_time_states(void);
void oph_gateway_watch_files(void);

/* Passes the daemon's events on, from a thread of its own. */
OPH_MUST_CHECK oph_status oph_gateway_publish_events(oph_error *err);

#endif
