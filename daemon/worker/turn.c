/* With a plain mutex, a lane that has calls queued could overtake another for ever. A strict queue
 * would cost each short call a wake-up. So only lanes that have waited for long form a queue, and
 * nobody overtakes that. */
#include "turn.h"

#include "protocol/base.h"

#include <pthread.h>
#include <stdatomic.h>

#define OVERDUE_NS OPH_MS

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static struct {
    _Atomic uint32_t length; /* read without the lock too, where a stale value costs one turn */
    pthread_mutex_t lock;
    pthread_cond_t moved;
    uint32_t head;
} queue = {0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};

static bool is_queue_empty(void)
{
    return !atomic_load_explicit(&queue.length, memory_order_relaxed);
}

static bool take_before_overdue(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct timespec until = oph_timespec(now.tv_sec * OPH_SECOND + now.tv_nsec + OVERDUE_NS);
    pthread_mutex_lock(&queue.lock);
    while (!is_queue_empty() && pthread_cond_timedwait(&queue.moved, &queue.lock, &until) == 0)
        continue;
    pthread_mutex_unlock(&queue.lock);
    return is_queue_empty() && pthread_mutex_timedlock(&turn, &until) == 0;
}

static void take_in_order(void)
{
    pthread_mutex_lock(&queue.lock);
    uint32_t place = queue.head + atomic_fetch_add_explicit(&queue.length, 1, memory_order_relaxed);
    while (queue.head != place)
        pthread_cond_wait(&queue.moved, &queue.lock);
    pthread_mutex_unlock(&queue.lock);

    pthread_mutex_lock(&turn);

    pthread_mutex_lock(&queue.lock);
    queue.head++;
    atomic_fetch_sub_explicit(&queue.length, 1, memory_order_relaxed);
    pthread_cond_broadcast(&queue.moved);
    pthread_mutex_unlock(&queue.lock);
}

bool oph_turn_take(void)
{
    if (OPH_LIKELY(is_queue_empty() && pthread_mutex_trylock(&turn) == 0))
        return false;
    if (!take_before_overdue())
        take_in_order();
    return true;
}

void oph_turn_give(void)
{
    pthread_mutex_unlock(&turn);
}
