/* Waits for a lane's calls, runs them and answers. */
#include "lane.h"

#include "bed.h"
#include "call.h"
#include "contract.h"
#include "daemon/device/device.h"
#include "guard.h"
#include "late.h"
#include "protocol/region.h"
#include "protocol/spin.h"
#include "request.h"
#include "tally.h"
#include "turn.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#define STACK_BYTES (8 * OPH_MIB)
/* Below this, reading the clock twice more would be a good part of the call. */
#define BRIEF_CALL_NS (5 * OPH_US)
#define SPINS_TO_CLOCK 256
#define SPINS_TO_SOCKET 65536

struct oph_tally *oph_tallies;

struct lane {
    struct lane *next;
    struct oph_lane_memory *memory;
    uint32_t n_slots;
    int socket;
    struct oph_spinner spinner;
    struct oph_bed bed;
    uint64_t clock_offset_ns; /* ours minus the client's, or a little more */
    struct oph_tally *tally;  /* of the call that has started, if calls are counted */
    uint64_t clock_ns;        /* when the last call ended, and then when this one was taken up */
    /* Its call may end with results to hold, so it must hear the client even once it is superseded.
     * Each side stores and then loads, in the one total order, as with `started`. */
    _Atomic bool stays_open;
    bool has_timer;
    timer_t timer;
    struct oph_frame frame;
    oph_error error;
    char signal_stack[OPH_SIGNAL_STACK_BYTES];
};

static struct {
    _Atomic uint32_t superseded;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t emptied;
    struct lane *first;
    size_t count;
    pthread_t last_ended; /* or 0; each thread joins the one before, so joining it waits for all */
} lanes = {0, PTHREAD_MUTEX_INITIALIZER, .emptied = PTHREAD_COND_INITIALIZER};

/* The store comes before the daemon hears of it, and so before any call to the next version. */
static bool is_superseded(void)
{
    return atomic_load_explicit(&lanes.superseded, memory_order_seq_cst);
}

/* The load pairs with the store in the client's keep_awake. */
static bool is_kept_awake(const struct lane *lane)
{
    uint64_t until_ns = atomic_load_explicit(&lane->memory->awake_until_ns, memory_order_seq_cst);
    return until_ns && oph_now_ns() - lane->clock_offset_ns < until_ns;
}

/* In place of a sleep on the socket, and as that, false when it has closed. */
static bool stay_awake(struct lane *lane, const struct oph_spin_goal *goal)
{
    atomic_store_explicit(&goal->self->asleep, 0, memory_order_relaxed);
    oph_bed_hold_off(&lane->bed); /* the next hint too would find the caller at work */
    oph_bed_step_aside(lane->memory);
    for (unsigned n_spins = 1; !oph_spin_arrived(goal); n_spins++) {
        if (n_spins % SPINS_TO_CLOCK == 0 && (is_superseded() || !is_kept_awake(lane)))
            return true;
        if (n_spins % SPINS_TO_SOCKET == 0 && !oph_lane_drain(lane->socket, MSG_DONTWAIT))
            return false;
        if (oph_spin_shares_cpu(goal)) {
            sched_yield();
            n_spins |= SPINS_TO_CLOCK - 1; /* a yield may take a whole time slice */
        }
        oph_cpu_relax();
    }
    return true;
}

static bool sleep_on_socket(struct lane *lane, uint32_t number)
{
    if (lane->n_slots > 1) /* whoever submits goes on using its CPU */
        return oph_lane_drain(lane->socket, 0);
    oph_bed_enter(&lane->bed, lane->memory);
    bool is_open = oph_lane_drain(lane->socket, 0);
    oph_bed_leave(&lane->bed, lane->memory, number);
    return is_open;
}

/* False when the lane is to end. */
static bool await_request(struct lane *lane, struct oph_slot *slot, uint32_t number)
{
    struct oph_lane_memory *memory = lane->memory;
    struct oph_spin_goal goal = {&slot->posted,
                                 number,
                                 &lanes.superseded,
                                 &memory->worker,
                                 &memory->client,
                                 slot->data,
                                 OPH_MIN(lane->frame.input_bytes, OPH_INLINE_BYTES)};
    oph_bed_count_call(&lane->bed, memory);
    if (OPH_LIKELY(oph_spin(&lane->spinner, &goal)))
        return true;
    while (oph_lane_doze(&memory->worker, &slot->posted, number)) {
        if ((is_superseded() && !lane->frame.held) ||
            !(is_kept_awake(lane) ? stay_awake(lane, &goal) : sleep_on_socket(lane, number)))
            return false;
        if (oph_spin_arrived(&goal))
            break;
    }
    return true;
}

/* Nobody may be waiting for a submitted call, so the worker keeps its deadline too. */
static OPH_COLD oph_status call_with_deadline(struct lane *lane, struct oph_slot *slot)
{
    uint64_t deadline_ns = lane->frame.deadline_ns + lane->clock_offset_ns;
    if (oph_now_ns() >= deadline_ns)
        return oph_error_set(&lane->error, OPH_TIMEOUT, "the deadline passed before it started");
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = OPH_SIGNAL_DEADLINE};
    if (!lane->has_timer && timer_create(CLOCK_MONOTONIC, &event, &lane->timer) != 0)
        return oph_error_errno(&lane->error, OPH_LIMIT_EXCEEDED, "cannot make a timer");
    lane->has_timer = true;
    timer_settime(lane->timer, TIMER_ABSTIME,
                  &(struct itimerspec){.it_value = oph_timespec(deadline_ns)}, NULL);
    oph_status status = oph_frame_call(&lane->frame, slot, &lane->error);
    timer_settime(lane->timer, 0, &(struct itimerspec){0}, NULL);
    return status;
}

static oph_status start_call(struct lane *lane, struct oph_slot *slot, uint32_t number)
{
    if (OPH_UNLIKELY(!oph_lane_start(lane->memory, slot, number)))
        return oph_error_set(&lane->error, OPH_CANCELLED, "it was withdrawn");
    if (oph_tallies && OPH_LIKELY(lane->frame.request.form != OPH_REQUEST_INFERENCE)) {
        lane->tally = &oph_tallies[lane->frame.request.entry];
        oph_tally_add(&lane->tally->started, 1);
    }
    return OPH_UNLIKELY(lane->frame.deadline_ns) && !oph_late_is_fetch(&lane->frame)
               ? call_with_deadline(lane, slot)
               : oph_frame_call(&lane->frame, slot, &lane->error);
}

static void answer(struct lane *lane, struct oph_slot *slot, uint32_t number, oph_status status)
{
    if (OPH_UNLIKELY(status != OPH_OK))
        snprintf(slot->message, sizeof slot->message, "%.*s", (int)sizeof slot->message - 1,
                 lane->error.message);
    slot->status = status;
    oph_lane_publish(&slot->answered, number, &lane->memory->client, lane->socket);
}

/* A caller that sleeps, or shares our CPU, may take that CPU as soon as it has its answer. Counted
 * after that, the call would be missing from its stats, and then include the caller's own time. */
static bool counts_before_answer(const struct lane *lane, oph_status status)
{
    const struct oph_lane_end *client = &lane->memory->client;
    return status != OPH_OK || atomic_load_explicit(&client->asleep, memory_order_relaxed) ||
           atomic_load_explicit(&client->cpu, memory_order_relaxed) ==
               atomic_load_explicit(&lane->memory->worker.cpu, memory_order_relaxed);
}

static void count_call(struct lane *lane, oph_status status)
{
    struct oph_tally *tally = oph_steal(&lane->tally);
    uint64_t now = oph_now_ns(), took_ns = now - lane->clock_ns;
    lane->clock_ns = now;
    if (OPH_UNLIKELY(status == OPH_NEEDS_ROOM)) { /* it comes again, and counts then */
        oph_tally_add(&tally->started, UINT64_MAX);
        return;
    }
    oph_tally_add(&tally->buckets[oph_tally_bucket(took_ns)], 1);
    oph_tally_add(&tally->total_ns, took_ns);
    if (status != OPH_OK)
        oph_tally_add(&tally->errors[status], 1);
    if (lane->frame.copied_bytes)
        oph_tally_add(&tally->copied_bytes, lane->frame.copied_bytes);
    if (lane->frame.synchronise_ns)
        oph_tally_add(&tally->synchronise_ns, lane->frame.synchronise_ns);
    if (OPH_UNLIKELY(lane->frame.has_times)) {
        oph_tally_add(&tally->producer_ns, lane->frame.times.producer_ns);
        oph_tally_add(&tally->client_copy_ns, lane->frame.times.client_copy_ns);
        oph_tally_add(&tally->staging_ns, lane->frame.times.staging_ns);
    }
    lane->frame.times_synchronise = took_ns > BRIEF_CALL_NS;
}

/* False when the call is left to the next version. */
static bool run_request(struct lane *lane, struct oph_slot *slot, uint32_t number)
{
    /* A prompt request came within a microsecond of the last call's end, which will do. */
    if (oph_tallies && (!lane->spinner.was_prompt || !lane->clock_ns)) {
        lane->clock_ns = oph_now_ns();
        lane->frame.times_synchronise = true;
    }
    oph_status status = oph_frame_fill(&lane->frame, slot, &lane->error);
    oph_lane_claim(&slot->answered);
    bool takes_turn = status == OPH_OK && !lane->frame.entry->reentrant;
    if (takes_turn && OPH_UNLIKELY(oph_turn_take()))
        atomic_store_explicit(&lane->memory->turn_ns, oph_now_ns() - lane->clock_offset_ns,
                              memory_order_relaxed);
    bool may_hold = OPH_UNLIKELY(lane->frame.request.form == OPH_REQUEST_GENERAL) &&
                    status == OPH_OK && lane->frame.entry->callees;
    if (may_hold)
        atomic_store_explicit(&lane->stays_open, true, memory_order_seq_cst);
    bool ours = !is_superseded() || (may_hold && oph_late_is_fetch(&lane->frame));
    oph_status result = ours && status == OPH_OK ? start_call(lane, slot, number) : status;
    if (OPH_UNLIKELY(atomic_load_explicit(&lane->stays_open, memory_order_relaxed)) &&
        (result != OPH_NEEDS_ROOM || !lane->frame.held)) {
        oph_late_drop(&lane->frame);
        atomic_store_explicit(&lane->stays_open, false, memory_order_seq_cst);
    }
    if (!lane->tally)
        lane->clock_ns = 0;
    else if (OPH_UNLIKELY(counts_before_answer(lane, result)))
        count_call(lane, result);
    if (OPH_LIKELY(ours))
        answer(lane, slot, number, result);
    /* Only now, or the next op's crash could lose an answer that was ready. */
    if (takes_turn)
        oph_turn_give();
    if (lane->tally) /* here it delays nobody */
        count_call(lane, result);
    if (status == OPH_OK)
        oph_cpu_reset_float_mode();
    if (OPH_UNLIKELY(atomic_load_explicit(&lane->frame.context.scratch, memory_order_relaxed)))
        oph_context_free_scratch(&lane->frame.context);
    return ours;
}

static void close_lane(struct lane *lane)
{
    oph_frame_fini(&lane->frame);
    /* Release: whoever sees this also sees our last answer. */
    atomic_store_explicit(&lane->memory->superseded, 1, memory_order_release);
    pthread_mutex_lock(&lanes.lock);
    OPH_UNLINK(lanes.first, lane);
    shutdown(lane->socket, SHUT_RDWR);
    close(lane->socket);
    munmap(lane->memory, oph_lane_size(lane->n_slots));
    if (lane->has_timer)
        timer_delete(lane->timer);
    munmap(lane, sizeof *lane);
    pthread_t before = lanes.last_ended;
    lanes.last_ended = pthread_self();
    if (--lanes.count == 0)
        pthread_cond_signal(&lanes.emptied);
    pthread_mutex_unlock(&lanes.lock);
    if (before)
        pthread_join(before, NULL);
}

/* The thread ends this way only when an op calls pthread_exit, which would leave a silent hang. */
static void on_thread_exit(__attribute__((unused)) void *arg)
{
#ifdef __SANITIZE_ADDRESS__
    /* The frames that were unwound have left their guard zones marked. */
    __asan_unpoison_memory_region((char *)__builtin_frame_address(0) - OPH_MIB, OPH_MIB);
#endif
    oph_guard_die("the op ended the thread that called it");
}

static void serve_calls(struct lane *lane)
{
    for (uint32_t number = 1;; number++) {
        struct oph_slot *slot = oph_lane_slot(lane->memory, lane->n_slots, number);
        if (!await_request(lane, slot, number) || !run_request(lane, slot, number))
            return;
    }
}

static void *serve(void *arg)
{
    struct lane *lane = arg;
    /* So that a stack overflow is blamed on the right call too. */
    stack_t ours = {.ss_sp = lane->signal_stack, .ss_size = sizeof lane->signal_stack}, before;
    sigaltstack(&ours, &before);
    oph_guard_lane = lane->memory;
    pthread_cleanup_push(on_thread_exit, NULL);
    serve_calls(lane);
    pthread_cleanup_pop(0);
    oph_guard_lane = NULL;
    sigaltstack(&before, NULL);
    close_lane(lane);
    return NULL;
}

static oph_status start_thread(struct lane *lane, oph_error *err)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_mutex_lock(&lanes.lock);
    lane->next = lanes.first;
    lanes.first = lane;
    lanes.count++;
    pthread_mutex_unlock(&lanes.lock);
    pthread_t thread;
    int failure = pthread_create(&thread, &attributes, serve, lane);
    pthread_attr_destroy(&attributes);
    errno = failure;
    return failure ? oph_error_errno(err, OPH_LIMIT_EXCEEDED, "cannot start a lane's thread")
                   : OPH_OK;
}

/* libophost keeps the quota itself. There is room here for lanes that it has just closed. */
static bool is_full(void)
{
    pthread_mutex_lock(&lanes.lock);
    bool full = lanes.count >= oph_quotas.lanes + OPH_MAX_LANES;
    pthread_mutex_unlock(&lanes.lock);
    return full;
}

/* A failure ends the worker, so nothing is undone. */
oph_status oph_lane_open(const struct oph_knock *knock, int memory_fd, int socket, oph_error *err)
{
    if (knock->lane_version != OPH_LANE_VERSION)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the client's lane is of version %u, and the worker's of %d",
                             knock->lane_version, OPH_LANE_VERSION);
    if (is_full())
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "the client is past the daemon's --max-lanes");
    if (socket < 0 || knock->n_slots > OPH_MAX_SLOTS || __builtin_popcount(knock->n_slots) != 1)
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the client's lane is malformed");
    void *memory;
    OPH_TRY(oph_region_map(memory_fd, oph_lane_size(knock->n_slots), &memory, err));
    /* Mapped, so that its large arrays cost nothing until they are used. */
    struct lane *lane =
        mmap(NULL, sizeof *lane, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (lane == MAP_FAILED)
        return oph_error_no_memory(err);
    lane->memory = memory;
    lane->n_slots = knock->n_slots;
    lane->socket = socket;
    lane->clock_offset_ns = oph_now_ns() - knock->now_ns;
    oph_context_init(&lane->frame.context, memory, lane->frame.message);
    return start_thread(lane, err);
}

void oph_lanes_supersede(void)
{
    atomic_store_explicit(&lanes.superseded, 1, memory_order_seq_cst);
    pthread_mutex_lock(&lanes.lock);
    OPH_EACH (lane, lanes.first)
        if (!atomic_load_explicit(&lane->stays_open, memory_order_seq_cst))
            shutdown(lane->socket, SHUT_RD); /* wakes its thread, and not the client */
    pthread_mutex_unlock(&lanes.lock);
}

void oph_lanes_wait(unsigned exit_seconds)
{
    pthread_mutex_lock(&lanes.lock);
    while (lanes.count)
        pthread_cond_wait(&lanes.emptied, &lanes.lock);
    pthread_t last = lanes.last_ended;
    lanes.last_ended = 0;
    pthread_mutex_unlock(&lanes.lock);
    alarm(exit_seconds);
    if (last)
        pthread_join(last, NULL);
}
