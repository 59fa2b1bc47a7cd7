/* How threads and event loops wait for submitted calls. All here needs the queues' lock. */
#ifndef OPH_WAITING_H
#define OPH_WAITING_H

#include "queue.h"

/* The fds are opened on first use. */
void oph_waiting_init(struct oph_queues *queues);
OPH_MUST_CHECK oph_status oph_waiting_open(struct oph_queues *queues, oph_error *err);
void oph_waiting_close(struct oph_queues *queues);

OPH_MUST_CHECK oph_status oph_waiting_watch(struct oph_queue *queue, oph_error *err);
void oph_waiting_unwatch(struct oph_queue *queue);

/* Tells whoever waits that a call is done. */
void oph_waiting_announce(struct oph_queues *queues);

/* Advances the queues after a change, and leaves a sleeper or an event loop sure to be woken. */
void oph_waiting_update(struct oph_queues *queues);

/* Until the call is done; else OPH_TIMEOUT or OPH_CANCELLED. Lets go of the lock while it sleeps.
 */
oph_status oph_waiting_wait(struct oph_call *call, uint64_t until_ns);

#endif
