/* Sleeps on all of a connection's queues at once, through one epoll. */
#include "waiting.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#define RETRY_NS (10 * OPH_MS) /* for a queue that waits for the daemon */
#define INTERRUPT_NS (50 * OPH_MS)
#define MAX_EVENTS 64

enum {
    FROM_PIDFD = 1 /* in the low bit of a queue's address */
};

void oph_waiting_init(struct oph_queues *queues)
{
    pthread_cond_init(&queues->changed, NULL);
    queues->has_sleeper = queues->done_is_set = false;
    queues->ready_fd = queues->timer_fd = queues->kick_fd = queues->poll_fd = queues->done_fd = -1;
    queues->timer_ns = OPH_NEVER;
}

void oph_waiting_close(struct oph_queues *queues)
{
    int *fds[] = {&queues->ready_fd, &queues->timer_fd, &queues->kick_fd, &queues->poll_fd,
                  &queues->done_fd};
    for (size_t i = 0; i < OPH_COUNT(fds); i++)
        oph_closep(fds[i]);
}

static bool add(int epoll, int fd, uintptr_t data)
{
    struct epoll_event event = {EPOLLIN, {.u64 = data}};
    return epoll >= 0 && fd >= 0 && epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

static oph_status cannot_watch(oph_error *err)
{
    return oph_error_errno(err, OPH_LIMIT_EXCEEDED, "cannot watch submitted calls");
}

oph_status oph_waiting_open(struct oph_queues *queues, oph_error *err)
{
    if (OPH_LIKELY(queues->ready_fd >= 0))
        return OPH_OK;
    queues->ready_fd = epoll_create1(EPOLL_CLOEXEC);
    queues->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    queues->kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (queues->kick_fd >= 0 && add(queues->ready_fd, queues->timer_fd, 0))
        return OPH_OK;
    oph_status status = cannot_watch(err);
    oph_waiting_close(queues);
    return status;
}

oph_status oph_waiting_watch(struct oph_queue *queue, oph_error *err)
{
    int epoll = queue->queues->ready_fd;
    queue->pidfd = fcntl(queue->lane->session->pidfd, F_DUPFD_CLOEXEC, 0);
    return add(epoll, queue->pidfd, (uintptr_t)queue | FROM_PIDFD) &&
                   add(epoll, queue->lane->socket, (uintptr_t)queue)
               ? OPH_OK
               : cannot_watch(err);
}

/* Closing is not enough while another process has the same file open. */
void oph_waiting_unwatch(struct oph_queue *queue)
{
    epoll_ctl(queue->queues->ready_fd, EPOLL_CTL_DEL, queue->pidfd, NULL);
    epoll_ctl(queue->queues->ready_fd, EPOLL_CTL_DEL, queue->lane->socket, NULL);
    oph_closep(&queue->pidfd);
}

void oph_waiting_announce(struct oph_queues *queues)
{
    pthread_cond_broadcast(&queues->changed);
    if (queues->has_sleeper)
        eventfd_write(queues->kick_fd, 1);
    if (queues->done_fd >= 0 && !queues->done_is_set)
        queues->done_is_set = eventfd_write(queues->done_fd, 1) == 0;
}

static void take_events(struct oph_queues *queues)
{
    struct epoll_event events[MAX_EVENTS];
    int count = epoll_wait(queues->ready_fd, events, MAX_EVENTS, 0);
    for (int i = 0; i < count; i++) {
        uintptr_t data = events[i].data.u64;
        struct oph_queue *queue = (struct oph_queue *)(data & ~(uintptr_t)FROM_PIDFD);
        if (!queue) {
            eventfd_read(queues->timer_fd, &(eventfd_t){0});
            queues->timer_ns = OPH_NEVER;
        } else if ((data & FROM_PIDFD) || !oph_lane_drain(queue->lane->socket, MSG_DONTWAIT)) {
            queue->has_ended = true;
        }
    }
}

/* Asks each worker for a wake-up, and sets the timer. False when an answer has come meanwhile. */
static bool arm(struct oph_queues *queues)
{
    uint64_t when_ns = OPH_NEVER;
    OPH_EACH (queue, queues->first) {
        const struct oph_call *call = queue->first;
        if (!call)
            continue;
        if (!call->is_posted)
            when_ns = OPH_MIN(when_ns, oph_now_ns() + RETRY_NS);
        else if (!oph_lane_doze(&queue->lane->memory->client, &call->trip.slot->answered,
                                call->trip.number))
            return false;
        when_ns = OPH_MIN(when_ns, queue->deadline_ns);
    }
    /* A timer that is early only costs a look, so it is never put off. */
    if (when_ns < queues->timer_ns) {
        queues->timer_ns = when_ns;
        timerfd_settime(queues->timer_fd, TFD_TIMER_ABSTIME,
                        &(struct itimerspec){.it_value = oph_timespec(when_ns)}, NULL);
    }
    return true;
}

static void advance_and_arm(struct oph_queues *queues)
{
    do
        oph_queues_advance(queues);
    while (!arm(queues));
}

void oph_waiting_update(struct oph_queues *queues)
{
    if (queues->has_sleeper || queues->poll_fd >= 0)
        advance_and_arm(queues);
    else
        oph_queues_advance(queues);
}

static oph_status sleep_on_fds(struct oph_queues *queues, uint64_t until_ns)
{
    struct oph_patience patience = oph_connection_patience(queues->connection, until_ns);
    struct pollfd fds[] = {{.fd = queues->ready_fd, .events = POLLIN},
                           {.fd = queues->kick_fd, .events = POLLIN}};
    queues->has_sleeper = true;
    pthread_mutex_unlock(&queues->lock);
    oph_status status = oph_wait_fds(fds, OPH_COUNT(fds), &patience, NULL);
    pthread_mutex_lock(&queues->lock);
    queues->has_sleeper = false;
    if (fds[1].revents)
        eventfd_read(queues->kick_fd, &(eventfd_t){0});
    pthread_cond_broadcast(&queues->changed); /* another may have to take our place */
    return status == OPH_OK || status == OPH_TIMEOUT ? OPH_OK : OPH_CANCELLED;
}

static void sleep_behind_another(struct oph_queues *queues, uint64_t until_ns)
{
    struct timespec until = oph_timespec(OPH_MIN(until_ns, oph_now_ns() + INTERRUPT_NS));
    pthread_cond_clockwait(&queues->changed, &queues->lock, CLOCK_MONOTONIC, &until);
}

static bool is_interrupted(struct oph_queues *queues)
{
    const oph_connection *connection = queues->connection;
    if (!connection->interrupt)
        return false;
    pthread_mutex_unlock(&queues->lock);
    bool interrupted = connection->interrupt(connection->interrupt_arg);
    pthread_mutex_lock(&queues->lock);
    return interrupted;
}

static bool spin_for_next(const struct oph_queue *queue)
{
    if (!queue->first->is_posted)
        return false;
    struct oph_spin_goal goal = oph_trip_goal(&queue->first->trip);
    return oph_spin(&queue->lane->spinner, &goal);
}

oph_status oph_waiting_wait(struct oph_call *call, uint64_t until_ns)
{
    struct oph_queues *queues = call->op->connection->queues;
    if (call->queue)
        oph_waiting_update(queues);
    for (uint64_t ask_ns = 0; call->queue;) {
        uint64_t now = oph_now_ns();
        if (now < until_ns && spin_for_next(call->queue)) {
            oph_waiting_update(queues);
        } else {
            take_events(queues);
            advance_and_arm(queues);
            if (!call->queue)
                break;
            if (now >= until_ns)
                return OPH_TIMEOUT;
            if (queues->has_sleeper)
                sleep_behind_another(queues, until_ns);
            else
                OPH_TRY(sleep_on_fds(queues, until_ns));
            oph_waiting_update(queues);
        }
        /* Other calls' answers may keep each sleep short. */
        if (ask_ns && now >= ask_ns && call->queue && is_interrupted(queues))
            return OPH_CANCELLED;
        ask_ns = now >= ask_ns ? now + INTERRUPT_NS / 2 : ask_ns;
    }
    return OPH_OK;
}

oph_status oph_poll_fd(oph_connection *connection, int *out_fd, oph_error *err)
{
    if (!connection || !out_fd)
        return oph_error_null(err, "the connection or out_fd");
    struct oph_queues *queues = connection->queues;
    OPH_HOLD(&queues->lock);
    OPH_TRY(oph_waiting_open(queues, err));
    if (queues->poll_fd < 0) {
        OPH_AUTO_CLOSE int epoll = epoll_create1(EPOLL_CLOEXEC);
        OPH_AUTO_CLOSE int done = eventfd(queues->n_done > 0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (!add(epoll, done, 0) || !add(epoll, queues->ready_fd, 0))
            return cannot_watch(err);
        queues->poll_fd = oph_steal_fd(&epoll);
        queues->done_fd = oph_steal_fd(&done);
        queues->done_is_set = queues->n_done > 0;
        oph_waiting_update(queues);
    }
    *out_fd = queues->poll_fd;
    return OPH_OK;
}

size_t oph_poll(oph_connection *connection)
{
    struct oph_queues *queues = connection->queues;
    OPH_HOLD(&queues->lock);
    if (queues->ready_fd < 0)
        return queues->n_done;
    if (queues->done_is_set)
        eventfd_read(queues->done_fd, &(eventfd_t){0});
    queues->done_is_set = true; /* what ends now is counted now */
    take_events(queues);
    advance_and_arm(queues);
    queues->done_is_set = false;
    return queues->n_done;
}
