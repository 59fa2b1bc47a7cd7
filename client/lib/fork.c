/* The child keeps its tensors, ops and definitions, and drops all that it shares with the parent.
 * Its next call then recovers as it would after a restart of the daemon. */
#include "fork.h"

#include "gpu.h"
#include "link.h"
#include "queue.h"
#include "session.h"

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static oph_connection *connections;

static void before_fork(void)
{
    pthread_mutex_lock(&list_lock);
    OPH_EACH (connection, connections) {
        pthread_mutex_lock(&connection->queues->lock);
        pthread_mutex_lock(&connection->lock);
        connection->heap.n_forks++;
    }
}

static void unlock_all(void)
{
    OPH_EACH (connection, connections) {
        pthread_mutex_unlock(&connection->lock);
        pthread_mutex_unlock(&connection->queues->lock);
    }
    pthread_mutex_unlock(&list_lock);
}

static void in_child(void)
{
    OPH_EACH (connection, connections) {
        oph_sessions_disown(connection);
        connection->is_defining_graph = false;
        if (connection->link) {
            oph_closep(&connection->link->socket);
            oph_link_drop(connection->link);
        }
        oph_heap_make_private(&connection->heap);
        /* The child has none of the GPU's memory, so its blocks there can only be freed. */
        OPH_EACH (use, connection->gpus) {
            use->heap.n_forks++;
            oph_heap_cool(&use->heap, OPH_ANY_USER, UINT64_MAX);
            oph_heap_make_private(&use->heap);
        }
    }
    unlock_all();
    /* The child has one thread, so the queues need no lock. */
    OPH_EACH (connection, connections)
        oph_queues_disown(connection->queues);
}

static bool has_handlers;

/* At load, since registering under list_lock could deadlock with a fork on another thread. */
__attribute__((constructor(101))) static void add_handlers(void)
{
    has_handlers = pthread_atfork(before_fork, unlock_all, in_child) == 0;
}

bool oph_fork_guard(oph_connection *connection)
{
    OPH_HOLD(&list_lock);
    if (has_handlers) {
        connection->next = connections;
        connections = connection;
    }
    return has_handlers;
}

void oph_fork_unguard(oph_connection *connection)
{
    OPH_HOLD(&list_lock);
    OPH_UNLINK(connections, connection);
}
