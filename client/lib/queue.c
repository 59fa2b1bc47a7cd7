/* Moves submitted calls through their lanes, in order, and on to a new worker when they must. */
#include "queue.h"

#include "death.h"
#include "keepsake.h"
#include "plan.h"
#include "waiting.h"

/* How long the first go waits for the daemon. Later ones only look: the caller may be an event
 * loop. */
#define SLICE_NS (20 * OPH_MS)

/* The analyser cannot see that a finished call has left its queue's list.
 * NOLINTBEGIN(clang-analyzer-core.NullDereference) */

static pthread_mutex_t *connection_lock(const struct oph_queue *queue)
{
    return &queue->queues->connection->lock;
}

static void end_trip(struct oph_call *call)
{
    if (!call->is_posted)
        return;
    call->is_posted = false;
    OPH_HOLD(connection_lock(call->queue));
    if (call->trip.survey)
        call->trip.survey->is_lost = call->is_leaked;
    if (!call->is_leaked || call->trip.survey)
        oph_trip_clear(&call->trip);
    oph_binding_unref(call->trip.binding);
}

static void pass_unposted(struct oph_queue *queue)
{
    queue->unposted = queue->unposted->next;
    if (OPH_UNLIKELY(queue->parked.link))
        oph_answer_fini(&queue->parked);
}

/* err is read only for a failure. */
static void finish(struct oph_call *call, oph_status status, const oph_error *err)
{
    struct oph_queue *queue = call->queue;
    end_trip(call);
    call->status = status;
    call->message = status == OPH_OK ? NULL : strdup(err->message);
    *call->link = call->next;
    *(call->next ? &call->next->link : &queue->tail) = call->link;
    if (queue->unposted == call)
        pass_unposted(queue);
    call->queue = NULL;
    queue->queues->n_done++;
    oph_waiting_announce(queue->queues);
}

static void fail(struct oph_call *call, oph_status status, oph_error *err)
{
    OPH_BINDING(current, call->op);
    oph_op_blame(call->op, call->is_posted ? call->trip.binding : current, status, err);
    if (call->is_posted && call->op->connection->save_folder)
        oph_keepsake_save(call->keepsake, call->op, status, err);
    finish(call, status, err);
}

static void collect(struct oph_queue *queue)
{
    for (struct oph_call *call; (call = queue->first) && call->is_posted &&
                                oph_trip_is_answered(&call->trip) &&
                                !oph_trip_needs_room(&call->trip);) {
        oph_error err;
        oph_status status = oph_trip_collect(&call->trip, call->results, &err);
        if (status == OPH_OK)
            finish(call, status, &err);
        else
            fail(call, status, &err);
    }
}

static bool has_posted(const struct oph_queue *queue)
{
    return queue->first && queue->first->is_posted;
}

/* None of the calls that are still posted may have started. */
static void close_lane(struct oph_queue *queue)
{
    for (struct oph_call *call = queue->first; call && call->is_posted; call = call->next) {
        end_trip(call);
        if (call->options.timeout_s == 0)
            call->deadline_ns = 0;
    }
    queue->unposted = queue->first;
    queue->has_ended = false;
    if (!queue->lane)
        return;
    oph_waiting_unwatch(queue);
    OPH_HOLD(connection_lock(queue));
    oph_session_close_lane(oph_steal(&queue->lane));
}

static bool is_late(const struct oph_call *call)
{
    return call->deadline_ns && oph_now_ns() >= call->deadline_ns;
}

static oph_status describe_end(const struct oph_call *call, oph_status status, bool had_started,
                               oph_error *err)
{
    return status == OPH_UNAVAILABLE ? oph_error_closed(err)
                                     : oph_trip_given_up(status, call->timeout_s, had_started, err);
}

/* Makes sure of the worker's death, which is on purpose when there is a call to stop. */
static void bury(struct oph_queue *queue, const struct oph_call *to_stop, oph_status reason)
{
    struct oph_death death;
    oph_death_confirm(queue->lane, reason, &death);
    OPH_EACH (call, queue->first)
        if (!death.is_certain && call->is_posted) /* so that it starts none later */
            oph_lane_withdraw(queue->lane->memory, call->trip.slot, call->trip.number);
    collect(queue);
    struct oph_call *call = queue->first;
    oph_error err;
    if (has_posted(queue) && (oph_lane_has_started(queue->lane->memory, call->trip.number) ||
                              oph_trip_may_have_run(&call->trip))) {
        call->is_leaked = !death.is_certain;
        if (call->trip.survey)
            call->trip.survey->may_have_state = true;
        /* The worker ends itself at a deadline that nobody was here to keep. */
        bool timed_out = death.is_bystander && is_late(call);
        death.is_bystander |= to_stop != NULL;
        fail(call,
             call == to_stop || timed_out
                 ? describe_end(call, call == to_stop ? reason : OPH_TIMEOUT, true, &err)
                 : oph_death_blame(&death, &err),
             &err);
    } else if (has_posted(queue) && ++call->n_trips >= OPH_MAX_TRIPS) {
        fail(call, oph_death_blame(&death, &err), &err);
    }
    close_lane(queue);
}

static void fail_while_idle(struct oph_call *call, oph_status status)
{
    bool has_run = call->is_posted && oph_trip_may_have_run(&call->trip);
    if (has_run)
        call->trip.survey->may_have_state = true;
    oph_error err;
    fail(call, describe_end(call, status, has_run, &err), &err);
}

void oph_call_give_up(struct oph_call *call, oph_status status)
{
    struct oph_queue *queue = call->queue;
    if (!call->is_posted ||
        oph_lane_withdraw(queue->lane->memory, call->trip.slot, call->trip.number)) {
        fail_while_idle(call, status);
        return;
    }
    collect(queue);
    if (call->queue && oph_trip_is_answered(&call->trip) && oph_trip_needs_room(&call->trip))
        fail_while_idle(call, status);
    else if (call->queue)
        bury(queue, call, status);
}

static void publish(struct oph_call *call)
{
    bool is_own = call->options.timeout_s > 0 && call->deadline_ns != OPH_NEVER;
    oph_trip_post(&call->trip, is_own ? call->deadline_ns : 0);
}

/* Such a call is the only one that is posted, so the next slot is free. */
static void give_room(struct oph_queue *queue)
{
    struct oph_call *call = queue->first;
    if (!has_posted(queue) || !oph_trip_is_answered(&call->trip) ||
        !oph_trip_needs_room(&call->trip))
        return;
    oph_error err;
    pthread_mutex_lock(connection_lock(queue));
    oph_status status = oph_plan_widen(&call->trip, &err);
    pthread_mutex_unlock(connection_lock(queue));
    if (status == OPH_OK)
        publish(call);
    else
        fail(call, status, &err);
}

static void follow_worker(struct oph_queue *queue)
{
    if (!queue->lane)
        return;
    bool is_superseded = oph_lane_is_superseded(queue->lane);
    collect(queue);
    give_room(queue);
    if (!is_superseded && !queue->has_ended)
        return;
    if (!is_superseded || (has_posted(queue) &&
                           oph_lane_has_started(queue->lane->memory, queue->first->trip.number))) {
        bury(queue, NULL, OPH_OK);
        return;
    }
    pthread_mutex_lock(connection_lock(queue));
    oph_session_retire(queue->lane->session);
    pthread_mutex_unlock(connection_lock(queue));
    close_lane(queue);
}

/* By the cheap clock, which lags by up to a tick. */
static bool is_far_off(uint64_t deadline_ns)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return deadline_ns / OPH_SECOND > (uint64_t)now.tv_sec + 1;
}

static void keep_deadlines(struct oph_queue *queue)
{
    if (is_far_off(queue->deadline_ns) || oph_now_ns() < queue->deadline_ns)
        return;
    struct oph_call *running = queue->first;
    if (has_posted(queue) && running->options.timeout_s == 0 && is_late(running))
        running->deadline_ns =
            oph_trip_default_deadline(&running->trip, running->deadline_ns, running->timeout_s);
    /* Those behind go first, or stopping the one that runs would let them start. */
    queue->deadline_ns = OPH_NEVER;
    for (struct oph_call **link = queue->first ? &queue->first->next : &queue->first; *link;) {
        struct oph_call *call = *link;
        if (!is_late(call)) {
            link = &call->next;
            continue;
        }
        struct oph_call *first = queue->first;
        oph_call_give_up(call, OPH_TIMEOUT);
        if (queue->first != first)
            link = queue->first ? &queue->first->next : &queue->first;
    }
    while (queue->first && is_late(queue->first))
        oph_call_give_up(queue->first, OPH_TIMEOUT);
    OPH_EACH (call, queue->first)
        queue->deadline_ns = OPH_MIN(queue->deadline_ns, call->deadline_ns ?: OPH_NEVER);
}

/* A slot is free once it is answered and collected, also when its call was withdrawn. */
static bool has_room(const struct oph_queue *queue)
{
    const struct oph_lane *lane = queue->lane;
    const struct oph_slot *slot = oph_lane_slot(lane->memory, lane->n_slots, lane->number + 1);
    uint32_t answered = atomic_load_explicit(&slot->answered, memory_order_acquire);
    /* Only the first lap reads the line that the worker spins on. */
    return (answered == lane->number + 1 - lane->n_slots ||
            answered == atomic_load_explicit(&slot->posted, memory_order_relaxed)) &&
           (!has_posted(queue) || lane->number + 1 - queue->first->trip.number < lane->n_slots);
}

static bool fits(const struct oph_queue *queue, const struct oph_binding *binding)
{
    return queue->lane && queue->lane->session == binding->session && has_room(queue);
}

static oph_status open_lane(struct oph_queue *queue, struct oph_session *session, oph_error *err)
{
    close_lane(queue);
    pthread_mutex_lock(connection_lock(queue));
    oph_status status = oph_session_open_lane(session, OPH_MAX_SLOTS, &queue->lane, err);
    pthread_mutex_unlock(connection_lock(queue));
    status = status ?: oph_waiting_watch(queue, err);
    if (status != OPH_OK)
        close_lane(queue);
    return status;
}

/* The daemon is back, whoever found that out. */
static void end_absence(struct oph_queue *queue)
{
    if (OPH_UNLIKELY(queue->wait.absent_since_ns))
        queue->wait = (struct oph_wait){.parked = &queue->parked};
}

/* Leaves the call unposted when it needs another binding, or those before it to be done. */
static oph_status post(struct oph_call *call, struct oph_binding *binding, oph_error *err)
{
    struct oph_queue *queue = call->queue;
    struct oph_trip *trip = &call->trip;
    trip->binding = binding;
    trip->lane = queue->lane;
    pthread_mutex_lock(connection_lock(queue));
    oph_status status = oph_trip_plan(trip, &call->arguments, err);
    call->is_posted =
        status == OPH_OK && trip->has_entry &&
        !((trip->survey ? trip->survey->reads_early : call->reads_view) && has_posted(queue));
    if (call->is_posted && OPH_UNLIKELY(call->arguments.gpu)) {
        pthread_mutex_unlock(connection_lock(queue));
        status = oph_plan_send(trip, err);
        call->is_posted = status == OPH_OK;
        pthread_mutex_lock(connection_lock(queue));
    }
    if (call->is_posted)
        binding->refs++;
    else
        oph_trip_clear(trip);
    pthread_mutex_unlock(connection_lock(queue));
    memcpy(call->version, binding->version, OPH_VERSION_SIZE);
    if (call->is_posted) {
        /* Each then waits for the one before, which may write what it is to copy. */
        if (OPH_UNLIKELY(call->op->connection->save_folder)) {
            oph_keepsake_free(call->keepsake);
            call->keepsake = oph_keepsake_new(binding, &call->arguments);
            trip->writes_late = true;
        }
        publish(call);
        pass_unposted(queue);
        end_absence(queue);
        queue->is_held = trip->writes_late || (call->writes_view && !trip->survey);
    }
    return status;
}

/* False when the daemon needs longer than one go. */
static bool rebind(struct oph_call *call, const struct oph_binding *binding, bool needs_variant)
{
    struct oph_queue *queue = call->queue;
    struct oph_wait *wait = &queue->wait;
    wait->patience.deadline_ns = queue->deadline_ns;
    wait->pause_ns = oph_now_ns() + (queue->parked.link || wait->absent_since_ns ? 0 : SLICE_NS);
    wait->is_paused = false;
    oph_error err;
    oph_status status = needs_variant
                            ? oph_op_rebind(call->op, binding, &call->trip.variant, wait, &err)
                            : oph_op_refresh(call->op, wait, &err);
    if (wait->is_paused)
        return false;
    if (status != OPH_OK)
        finish(call, status, &err);
    /* The calls behind have waited for the daemon just as long. */
    if (!queue->first)
        *wait = (struct oph_wait){.parked = &queue->parked};
    return true;
}

/* False when the call must wait. */
static bool send_next(struct oph_queue *queue)
{
    struct oph_call *call = queue->unposted;
    OPH_BINDING(binding, call->op);
    pthread_mutex_lock(connection_lock(queue));
    bool is_retired = binding->session->is_retired;
    pthread_mutex_unlock(connection_lock(queue));
    bool has_slot = !is_retired && fits(queue, binding);
    if (has_posted(queue) && (!has_slot || queue->is_held))
        return false;
    if (is_retired)
        return rebind(call, binding, false);
    oph_error err;
    oph_status status = has_slot ? OPH_OK : open_lane(queue, binding->session, &err);
    status = status ?: post(call, binding, &err);
    if (status != OPH_OK)
        fail(call, status, &err);
    else if (!call->is_posted)
        return !has_posted(queue) && rebind(call, binding, true);
    return true;
}

/* The daemon's default is for one call, so it counts no wait behind others or for a worker. */
static void start_default_deadline(struct oph_queue *queue)
{
    struct oph_call *call = queue->first;
    if (!has_posted(queue) || call->deadline_ns)
        return;
    call->deadline_ns = oph_deadline_in(call->timeout_s);
    queue->deadline_ns = OPH_MIN(queue->deadline_ns, call->deadline_ns);
}

static void free_queue(struct oph_queue **link)
{
    struct oph_queue *queue = *link;
    close_lane(queue);
    *link = queue->next;
    free(queue);
}

void oph_queues_advance(struct oph_queues *queues)
{
    for (struct oph_queue **link = &queues->first, *queue; (queue = *link);) {
        follow_worker(queue);
        keep_deadlines(queue);
        while (queue->unposted && send_next(queue))
            continue;
        start_default_deadline(queue);
        if (queue->first || queue->lane)
            link = &queue->next;
        else
            free_queue(link);
    }
}

static struct oph_queue *find_queue(const struct oph_queues *queues, const char *plugin)
{
    struct oph_queue *queue = queues->first;
    while (queue && !oph_streq(queue->plugin, plugin))
        queue = queue->next;
    return queue;
}

static void append(struct oph_queue *queue, struct oph_call *call)
{
    call->queue = queue;
    call->link = queue->tail;
    *queue->tail = call;
    queue->tail = &call->next;
    queue->deadline_ns = OPH_MIN(queue->deadline_ns, call->deadline_ns ?: OPH_NEVER);
}

struct oph_queue *oph_queues_find_ready(const struct oph_queues *queues,
                                        const struct oph_binding *binding)
{
    struct oph_queue *queue = find_queue(queues, binding->plugin);
    if (!queue || queue->unposted || (queue->is_held && has_posted(queue)) || !fits(queue, binding))
        return NULL;
    const struct oph_lane *lane = queue->lane;
    oph_lane_claim(&oph_lane_slot(lane->memory, lane->n_slots, lane->number + 1)->posted);
    if (has_posted(queue))
        __builtin_prefetch(&queue->first->trip.slot->answered);
    return queue;
}

void oph_queue_add_planned(struct oph_queue *queue, struct oph_call *call)
{
    append(queue, call);
    memcpy(call->version, call->trip.binding->version, OPH_VERSION_SIZE);
    call->is_posted = true;
    queue->is_held = false;
    publish(call);
    end_absence(queue);
}

oph_status oph_queues_add(struct oph_queues *queues, const char *plugin, struct oph_call *call,
                          oph_error *err)
{
    OPH_TRY(oph_waiting_open(queues, err));
    struct oph_queue *queue = find_queue(queues, plugin);
    if (!queue) {
        queue = malloc(sizeof *queue);
        if (!queue)
            return oph_error_no_memory(err);
        *queue = (struct oph_queue){.next = queues->first,
                                    .queues = queues,
                                    .tail = &queue->first,
                                    .pidfd = -1,
                                    .deadline_ns = OPH_NEVER,
                                    .wait.parked = &queue->parked,
                                    .parked.socket = -1};
        stpcpy(queue->plugin, plugin);
        queues->first = queue;
    }
    append(queue, call);
    queue->unposted = queue->unposted ?: call;
    return OPH_OK;
}

struct oph_queues *oph_queues_new(oph_connection *connection)
{
    struct oph_queues *queues = malloc(sizeof *queues);
    if (!queues)
        return NULL;
    *queues = (struct oph_queues){.connection = connection};
    pthread_mutex_init(&queues->lock, NULL);
    oph_waiting_init(queues);
    return queues;
}

void oph_queues_free(struct oph_queues *queues)
{
    if (!queues)
        return;
    oph_waiting_close(queues);
    pthread_mutex_destroy(&queues->lock);
    free(queues);
}

void oph_queues_close(struct oph_queues *queues)
{
    OPH_HOLD(&queues->lock);
    while (queues->first) {
        struct oph_queue *queue = queues->first;
        /* From the back, so that none starts while the one before it is stopped. */
        while (queue->first)
            oph_call_give_up((struct oph_call *)queue->tail, OPH_UNAVAILABLE);
        free_queue(&queues->first);
    }
}

void oph_queues_disown(struct oph_queues *queues)
{
    oph_waiting_close(queues);
    oph_waiting_init(queues);
    oph_error err;
    oph_error_write(&err, OPH_UNAVAILABLE, "the parent submitted this call, before the fork");
    while (queues->first) {
        while (queues->first->first)
            finish(queues->first->first, err.status, &err);
        free_queue(&queues->first);
    }
}

/* NOLINTEND(clang-analyzer-core.NullDereference) */

_Static_assert(offsetof(struct oph_call, next) == 0, "a queue's tail points at its last call");
