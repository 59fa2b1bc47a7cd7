/* oph_execute: a call that the calling thread waits for, on a lane of its own. */
#include "death.h"
#include "keepsake.h"
#include "plan.h"
#include "residence.h"
#include "wake.h"

#include <poll.h>
#include <sys/socket.h>

enum ending {
    ENDED,   /* with its status */
    REFUSED, /* by this version's schema */
    UNSTARTED
};

struct execution {
    oph_op *op;
    struct oph_arguments arguments;
    oph_tensor **results;
    double timeout_s;
    uint64_t deadline_ns; /* the caller's own, or OPH_NEVER */
    enum ending ending;
    bool lane_is_spent;
    struct oph_trip trip;
    struct oph_stage stages[OPH_MAX_TENSORS];
};

static inline oph_status collect(struct execution *call, oph_error *err)
{
    return oph_trip_needs_room(&call->trip) ? OPH_NEEDS_ROOM
                                            : oph_trip_collect(&call->trip, call->results, err);
}

/* The worker is dead, or is to be, and may have answered just before. */
static oph_status end_by_death(struct execution *call, oph_status given_up, oph_error *err)
{
    struct oph_trip *trip = &call->trip;
    struct oph_death death;
    oph_death_confirm(trip->lane, given_up, &death);
    bool is_answered = oph_trip_is_answered(trip),
         was_put_off = is_answered && oph_trip_needs_room(trip);
    bool has_run = oph_trip_may_have_run(trip);
    if (is_answered && !was_put_off) {
        oph_status status = oph_trip_collect(trip, call->results, err);
        /* It saw the withdrawal just after it had marked the call as started. */
        return status == OPH_CANCELLED && given_up != OPH_OK
                   ? oph_trip_given_up(given_up, call->timeout_s, has_run, err)
                   : status;
    }
    if (!death.is_certain)
        trip->n_stages = 0; /* lost, since it may still write to them */
    if (!death.is_certain && trip->survey)
        trip->survey->is_lost = true;
    if (given_up == OPH_OK && !has_run &&
        (was_put_off || oph_lane_withdraw(trip->lane->memory, trip->slot, trip->number)))
        call->ending = UNSTARTED;
    else if (trip->survey)
        trip->survey->may_have_state = true;
    return given_up != OPH_OK ? oph_trip_given_up(given_up, call->timeout_s, true, err)
                              : oph_death_blame(&death, err);
}

static oph_status give_up(struct execution *call, oph_status status, oph_error *err)
{
    struct oph_trip *trip = &call->trip;
    status = status == OPH_TIMEOUT ? status : OPH_CANCELLED;
    bool has_run = oph_trip_may_have_run(trip);
    if (has_run)
        trip->survey->may_have_state = true;
    if (oph_trip_is_answered(trip))
        return oph_trip_needs_room(trip) ? oph_trip_given_up(status, call->timeout_s, has_run, err)
                                         : oph_trip_collect(trip, call->results, err);
    call->lane_is_spent = true;
    return oph_lane_withdraw(trip->lane->memory, trip->slot, trip->number)
               ? oph_trip_given_up(status, call->timeout_s, has_run, err)
               : end_by_death(call, status, err);
}

static __attribute__((noinline)) oph_status sleep_for_answer(struct execution *call, oph_error *err)
{
    struct oph_trip *trip = &call->trip;
    struct oph_lane *lane = trip->lane;
    struct oph_patience patience = oph_connection_patience(call->op->connection, call->deadline_ns);
    /* The daemon's default leaves out builds, and spares a quick call the clock. */
    if (call->arguments.options->timeout_s == 0) {
        call->timeout_s = lane->session->link->timeout_s;
        patience.deadline_ns = oph_deadline_in(call->timeout_s);
    }
    bool is_open = true;
    while (is_open && oph_lane_doze(&lane->memory->client, &trip->slot->answered, trip->number)) {
        struct pollfd fds[] = {{.fd = lane->socket, .events = POLLIN},
                               {.fd = lane->session->pidfd, .events = POLLIN}};
        oph_status status = oph_wait_fds(fds, OPH_COUNT(fds), &patience, NULL);
        if (status == OPH_TIMEOUT && call->arguments.options->timeout_s == 0) {
            patience.deadline_ns =
                oph_trip_default_deadline(trip, patience.deadline_ns, call->timeout_s);
            if (oph_now_ns() < patience.deadline_ns)
                continue;
        }
        if (status != OPH_OK)
            return give_up(call, status, err);
        is_open = oph_lane_drain(lane->socket, MSG_DONTWAIT) && !fds[1].revents;
        if (oph_trip_is_answered(trip))
            break;
    }
    bool is_superseded = oph_lane_is_superseded(lane);
    if (oph_trip_is_answered(trip))
        return collect(call, err);
    if (!is_superseded || oph_lane_has_started(lane->memory, trip->number))
        return end_by_death(call, OPH_OK, err);
    call->ending = UNSTARTED;
    OPH_HOLD(&call->op->connection->lock);
    oph_session_retire(lane->session);
    return oph_error_set(err, OPH_UNAVAILABLE, "its worker was replaced");
}

/* Needs the lock. Leaves trip->lane NULL when the binding's worker takes no more calls. */
static oph_status take_lane(struct execution *call, oph_error *err)
{
    struct oph_trip *trip = &call->trip;
    struct oph_session *session = trip->binding->session;
    if (OPH_UNLIKELY(session->is_retired))
        return OPH_OK;
    OPH_TRY(oph_session_take_lane(session, &trip->lane, err));
    if (OPH_UNLIKELY(oph_lane_is_superseded(trip->lane))) {
        oph_session_retire(session);
        oph_session_close_lane(oph_steal(&trip->lane));
    } else if (OPH_UNLIKELY(call->op->awake_for)) {
        oph_wake_renew(call->op, trip->lane);
    }
    return OPH_OK;
}

static inline oph_status travel(struct execution *call, oph_error *err)
{
    struct oph_trip *trip = &call->trip;
    oph_trip_post(trip, 0);
    if (!trip->is_repeat) /* now, while the worker is busy */
        oph_memo_record(trip, &call->arguments);
    struct oph_spin_goal goal = oph_trip_goal(trip);
    return OPH_LIKELY(oph_spin(&trip->lane->spinner, &goal)) ? collect(call, err)
                                                             : sleep_for_answer(call, err);
}

/* Comes and goes with the lock. */
static OPH_COLD oph_status travel_with_more_room(struct execution *call, oph_error *err)
{
    oph_status status = OPH_NEEDS_ROOM;
    while (status == OPH_NEEDS_ROOM && (status = oph_plan_widen(&call->trip, err)) == OPH_OK) {
        pthread_mutex_unlock(&call->op->connection->lock);
        status = travel(call, err);
        pthread_mutex_lock(&call->op->connection->lock);
    }
    return status;
}

/* Comes and goes with the lock. */
static __attribute__((noinline)) oph_status await_producer(struct execution *call, oph_error *err)
{
    oph_connection *connection = call->op->connection;
    pthread_mutex_unlock(&connection->lock);
    oph_status status = oph_residence_await(connection, &call->arguments, call->deadline_ns, err);
    pthread_mutex_lock(&connection->lock);
    return status;
}

/* Comes and goes with the lock, and lets go of it while the worker has the call. */
static inline __attribute__((always_inline)) oph_status make_trip(struct execution *call,
                                                                  oph_error *err)
{
    struct oph_trip *trip = &call->trip;
    pthread_mutex_t *lock = &call->op->connection->lock;
    call->ending = ENDED;
    call->lane_is_spent = false;
    trip->lane = NULL;
    trip->has_entry = true;
    if (oph_residence_must_await(trip->binding, &call->arguments))
        OPH_TRY(await_producer(call, err));
    OPH_TRY(take_lane(call, err));
    if (trip->lane)
        oph_lane_claim(&trip->lane->memory->slots[0].posted);
    trip->n_drops = call->op->connection->heap.n_drops;
    oph_status status = !trip->lane || oph_memo_recall(trip, &call->arguments)
                            ? OPH_OK
                            : oph_trip_plan(trip, &call->arguments, err);
    if (OPH_UNLIKELY(status != OPH_OK)) {
        call->ending = status == OPH_INVALID_ARGUMENT ? REFUSED : ENDED;
    } else if (OPH_UNLIKELY(!trip->lane || !trip->has_entry)) {
        call->ending = UNSTARTED;
        status = oph_error_set(err, OPH_UNAVAILABLE, "its worker was replaced");
    } else {
        pthread_mutex_unlock(lock);
        status = OPH_UNLIKELY(call->arguments.gpu) ? oph_plan_send(trip, err) : OPH_OK;
        status = status ?: travel(call, err);
        pthread_mutex_lock(lock);
        if (OPH_UNLIKELY(status == OPH_NEEDS_ROOM))
            status = travel_with_more_room(call, err);
    }
    if (trip->n_stages || trip->survey)
        oph_trip_clear(trip);
    if (OPH_LIKELY(trip->lane && !call->lane_is_spent))
        oph_session_give_lane(trip->lane);
    else if (trip->lane)
        oph_session_close_lane(trip->lane);
    return status;
}

/* After a trip that did not succeed. OPH_OK means that there is to be another. */
static OPH_COLD oph_status recover(struct execution *call, oph_status status, int n_trips,
                                   oph_error *err)
{
    oph_op *op = call->op;
    struct oph_trip *trip = &call->trip;
    if (call->ending == REFUSED)
        return oph_op_reconsider(op, trip->binding, status, err);
    if (call->ending != UNSTARTED || n_trips == OPH_MAX_TRIPS)
        return oph_op_blame(op, trip->binding, status, err);
    struct oph_wait wait = {.patience = oph_connection_patience(op->connection, call->deadline_ns)};
    return trip->has_entry ? oph_op_refresh(op, &wait, err)
                           : oph_op_rebind(op, trip->binding, &trip->variant, &wait, err);
}

/* The caller sets op, arguments and results. */
static inline __attribute__((always_inline)) oph_status run(struct execution *call, oph_error *err)
{
    struct oph_trip *trip = &call->trip;
    trip->stages = call->stages;
    trip->n_stages = 0;
    trip->survey = NULL;
    call->timeout_s = call->arguments.options->timeout_s;
    call->deadline_ns = call->timeout_s > 0 ? oph_deadline_in(call->timeout_s) : OPH_NEVER;
    pthread_mutex_t *lock = &call->op->connection->lock;
    char *version = call->arguments.options->version;
    pthread_mutex_lock(lock);
    for (int n_trips = 1;; n_trips++) {
        trip->binding = call->op->binding;
        trip->binding->refs++;
        oph_status status = make_trip(call, err);
        bool is_over = status == OPH_OK;
        if (version)
            memcpy(version, trip->binding->version, OPH_VERSION_SIZE);
        if (OPH_UNLIKELY(!is_over)) {
            pthread_mutex_unlock(lock);
            status = recover(call, status, n_trips, err);
            is_over = status != OPH_OK;
            pthread_mutex_lock(lock);
        }
        oph_binding_unref(trip->binding);
        if (OPH_LIKELY(is_over)) {
            pthread_mutex_unlock(lock);
            return status;
        }
    }
}

/* For the rare callers, which need no copy of their own of the path above. */
static __attribute__((noinline)) oph_status run_apart(struct execution *call, oph_error *err)
{
    return run(call, err);
}

static OPH_COLD oph_status run_and_save(struct execution *call, oph_error *err)
{
    OPH_BINDING(binding, call->op);
    bool has_entry;
    struct oph_variant variant;
    oph_error refusal;
    if (oph_arguments_verify(binding, &call->arguments, &has_entry, &variant, &refusal) != OPH_OK)
        return run_apart(call, err);
    struct oph_keepsake *keepsake = oph_keepsake_new(binding, &call->arguments);
    oph_status status = run_apart(call, err);
    oph_keepsake_save(keepsake, call->op, status, err);
    oph_keepsake_free(keepsake);
    return status;
}

oph_status oph_execute(oph_op *op, const oph_tensor *const *inputs, size_t n_inputs,
                       oph_tensor **outputs, size_t n_outputs, const oph_call_options *options,
                       oph_error *err)
{
    if (OPH_UNLIKELY(!op || (n_inputs && !inputs) || (n_outputs && !outputs)))
        return oph_error_null(err, "the op, inputs or outputs");
    struct execution call;
    oph_call_options room;
    call.op = op;
    call.arguments = (struct oph_arguments){inputs, n_inputs, outputs, .n_outputs = n_outputs};
    call.results = outputs;
    OPH_TRY(oph_arguments_take_options(&call.arguments, options, &room, err));
    OPH_TRY(oph_residence_find(&call.arguments, err));
    return OPH_UNLIKELY(op->connection->save_folder) ? run_and_save(&call, err) : run(&call, err);
}

oph_status oph_execute_inference(oph_op *op, const struct oph_arguments *arguments, oph_error *err)
{
    struct execution call;
    call.op = op;
    call.arguments = *arguments;
    call.results = NULL;
    return run_apart(&call, err);
}
