/* The thread that receives a request also runs it and replies, since handing it to another would
 * cost a wake-up. There are more threads than callers, so some thread always listens. */
#include "pool.h"

#include "calls.h"
#include "endpoint.h"
#include "ledger.h"
#include "reply.h"

#include <uv.h>

#define SPARE_THREADS 2
#define MAX_WAITING 1024
#define MAX_WAITING_BYTES (64 * OPH_MIB)
#define MAX_WAIT_S 5
/* Above 1, since a REQ socket that gives up on a call goes on to its next. */
#define MAX_CALLS_OF_PEER 4
#define MAX_ROUTES 4
/* libnanomsg does not linger, and writes a large reply in the background. */
#define LINGER_NS (100 * OPH_MS)

struct job {
    struct job *next;
    struct oph_peer_request request;
    size_t size_bytes;
    struct oph_ticket ticket; /* when it has an id */
    uint64_t deadline_ns;
    uint64_t start_by_ns; /* not 0 while it waits */
    struct oph_caller *caller;
    size_t n_routes; /* of its copies; the latest MAX_ROUTES get the reply */
    struct oph_route routes[MAX_ROUTES];
};

static struct {
    struct oph_caller *callers;
    pthread_mutex_t lock; /* guards the rest */
    struct oph_ledger *ledger;
    struct oph_caller **idle; /* a stack, so that the warmest is used again */
    size_t n_idle;
    struct job *jobs; /* oldest first */
    size_t n_waiting, waiting_bytes;
    size_t n_threads, n_busy_threads;
    uint64_t last_reply_ns; /* of a call that ran */
    bool is_draining;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

#define HOLD_POOL() OPH_HOLD_LOCK(&pool.lock)

static void free_job(struct job *job)
{
    oph_peer_request_fini(&job->request);
    free(job);
}

static struct oph_bytes finish_reply(const struct oph_peer_request *request,
                                     struct oph_writer *reply)
{
    char epoch[OPH_EPOCH_SIZE];
    bool tells_epoch = request->id || request->epoch || request->call == OPH_PEER_STATUS;
    if (tells_epoch) {
        HOLD_POOL();
        oph_ledger_epoch(pool.ledger, epoch);
    }
    return oph_reply_finish(reply, tells_epoch ? epoch : NULL, request->max_reply_bytes);
}

/* Needs the lock. */
static void stop_waiting(struct job *job)
{
    pool.n_waiting--;
    pool.waiting_bytes -= job->size_bytes;
    job->start_by_ns = 0;
}

/* Takes a job off the list. Gives the job that its caller is to run next, or NULL. */
static struct job *retire(struct job *job, struct oph_bytes reply)
{
    HOLD_POOL();
    if (job->request.id)
        oph_ledger_settle(pool.ledger, &job->ticket, reply.data, reply.size_bytes);
    OPH_UNLINK(pool.jobs, job);
    if (!job->caller)
        return NULL;
    pool.last_reply_ns = oph_now_ns();
    OPH_EACH (next, pool.jobs) {
        if (next->start_by_ns && !pool.is_draining) {
            stop_waiting(next);
            next->caller = job->caller;
            return next;
        }
    }
    pool.idle[pool.n_idle++] = job->caller;
    return NULL;
}

/* Consumes a job that is on the list. The caller is free before the peer can ask for it again. */
static struct job *conclude(struct job *job, struct oph_writer *reply)
{
    struct oph_bytes bytes = finish_reply(&job->request, reply);
    struct job *next = retire(job, bytes);
    for (size_t i = 0; i < OPH_MIN(job->n_routes, MAX_ROUTES); i++)
        oph_endpoint_reply(&job->routes[i], bytes.data, bytes.size_bytes);
    free_job(job);
    return next;
}

/* The refusal is kept like any reply, or a later copy might run after all. */
static void refuse(struct job *job, const oph_error *error)
{
    OPH_WRITER(reply);
    oph_reply_put_error(&reply, error);
    conclude(job, &reply);
}

static bool has_route(const struct job *job, const struct oph_route *route)
{
    for (size_t i = 0; i < OPH_MIN(job->n_routes, MAX_ROUTES); i++)
        if (memcmp(&job->routes[i], route, sizeof *route) == 0)
            return true;
    return false;
}

/* Needs the lock. True for a copy of a request that is in flight, whose reply will answer both. */
static bool join(const struct job *copy)
{
    OPH_EACH (job, pool.jobs) {
        if (has_route(job, copy->routes))
            return true;
        if (copy->request.id && job->ticket.digest == copy->ticket.digest &&
            oph_streq(job->request.id, copy->request.id)) {
            job->routes[job->n_routes++ % MAX_ROUTES] = copy->routes[0];
            return true;
        }
    }
    return false;
}

static oph_status shutting_down(oph_error *err)
{
    return oph_error_set(err, OPH_UNAVAILABLE,
                         "the daemon is shutting down, so the call did not run");
}

/* Needs the lock. Puts the job on the list, whatever the status, and gives it a caller or has it
 * wait for one. */
static oph_status enlist(struct job *job, oph_error *err)
{
    size_t n_of_peer = 0;
    struct job **last = &pool.jobs;
    for (; *last; last = &(*last)->next)
        n_of_peer += (*last)->routes[0].peer == job->routes[0].peer;
    *last = job;
    if (pool.is_draining)
        return shutting_down(err);
    if (n_of_peer >= MAX_CALLS_OF_PEER)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "this socket has its limit of %d calls in flight, so the call did "
                             "not run",
                             MAX_CALLS_OF_PEER);
    if (pool.n_idle) {
        job->caller = pool.idle[--pool.n_idle];
        return OPH_OK;
    }
    if (pool.n_waiting == MAX_WAITING || pool.waiting_bytes + job->size_bytes > MAX_WAITING_BYTES)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "the gateway is full: %zu calls of %zu bytes in all wait already, so "
                             "the call did not run",
                             pool.n_waiting, pool.waiting_bytes);
    pool.n_waiting++;
    pool.waiting_bytes += job->size_bytes;
    uint64_t longest_ns = oph_deadline_in(MAX_WAIT_S);
    job->start_by_ns = OPH_MIN(job->deadline_ns, longest_ns);
    oph_gateway_wake();
    return OPH_OK;
}

enum admission {
    RUN,
    WAIT, /* the job is no longer this thread's */
    REFUSE,
    ANSWERED, /* as a copy; these last two are not on the list */
    REJECT
};

static enum admission admit(struct job *job, oph_error *err)
{
    const struct oph_peer_request *request = &job->request;
    const struct oph_kept_reply *kept;
    HOLD_POOL();
    if (join(job))
        return ANSWERED;
    if (oph_ledger_enter(pool.ledger, request->epoch, request->id ? &job->ticket : NULL, &kept,
                         err) != OPH_OK)
        return REJECT;
    if (kept) {
        oph_endpoint_reply(job->routes, kept->bytes, kept->size_bytes);
        return ANSWERED;
    }
    return enlist(job, err) != OPH_OK ? REFUSE : job->caller ? RUN : WAIT;
}

static void run(struct job *job)
{
    while (job) {
        OPH_WRITER(reply);
        oph_call_serve(job->caller, &job->request, job->deadline_ns, &reply);
        job = conclude(job, &reply);
    }
}

/* For what never goes on the list: a prompt call, or with an error one that is not taken. */
static void answer(const struct oph_peer_request *request, const struct oph_route *route,
                   const oph_error *error)
{
    OPH_WRITER(reply);
    if (error)
        oph_reply_put_error(&reply, error);
    else
        oph_call_serve(NULL, request, OPH_NEVER, &reply);
    struct oph_bytes bytes = finish_reply(request, &reply);
    oph_endpoint_reply(route, bytes.data, bytes.size_bytes);
}

static oph_status read_job(struct job *job, const struct oph_incoming *incoming, oph_error *err)
{
    struct oph_peer_request *request = &job->request;
    OPH_TRY(oph_peer_request_parse(request, incoming->bytes, incoming->size_bytes, err));
    job->size_bytes = incoming->size_bytes;
    job->routes[job->n_routes++] = incoming->route;
    job->deadline_ns = request->timeout_s > 0 ? oph_deadline_in(request->timeout_s) : OPH_NEVER;
    if (request->id)
        job->ticket = oph_ledger_ticket(pool.ledger, request->id, incoming->bytes, job->size_bytes);
    return OPH_OK;
}

static void take(struct oph_incoming *incoming)
{
    static const struct oph_peer_request unread = {.max_reply_bytes = OPH_DEFAULT_REPLY_BYTES};
    oph_error err;
    struct job *job = calloc(1, sizeof *job);
    oph_status status = job ? read_job(job, incoming, &err) : oph_error_no_memory(&err);
    oph_incoming_fini(incoming);
    if (status != OPH_OK) {
        answer(&unread, &incoming->route, &err);
    } else if (oph_call_is_prompt(&job->request)) {
        answer(&job->request, &incoming->route, NULL);
    } else {
        enum admission admission = admit(job, &err);
        if (admission == RUN)
            run(job);
        else if (admission == REFUSE)
            refuse(job, &err);
        else if (admission == REJECT)
            answer(&job->request, &incoming->route, &err);
        if (admission < ANSWERED)
            return;
    }
    if (job)
        free_job(job);
}

static void serve(void *unused);

/* Needs the lock. Threads last as long as the gateway. */
static void keep_one_listening(void)
{
    uv_thread_t thread;
    if (pool.n_busy_threads == pool.n_threads &&
        pool.n_threads < oph_gateway.max_calls + SPARE_THREADS)
        pool.n_threads += uv_thread_create(&thread, serve, NULL) == 0;
}

static void set_busy(bool is_busy)
{
    HOLD_POOL();
    pool.n_busy_threads += is_busy ? 1 : -1;
    keep_one_listening();
}

static void serve(__attribute__((unused)) void *unused)
{
    for (struct oph_incoming incoming;;) {
        oph_endpoint_receive(&incoming);
        set_busy(true);
        take(&incoming);
        set_busy(false);
    }
}

oph_status oph_pool_start(oph_error *err)
{
    HOLD_POOL();
    pool.ledger = oph_ledger_new();
    pool.callers = calloc(oph_gateway.max_calls, sizeof *pool.callers);
    pool.idle = calloc(oph_gateway.max_calls, sizeof *pool.idle);
    if (!pool.ledger || !pool.callers || !pool.idle)
        return oph_error_no_memory(err);
    for (; pool.n_idle < oph_gateway.max_calls; pool.n_idle++) {
        pool.idle[pool.n_idle] = &pool.callers[pool.n_idle];
        pthread_mutex_init(&pool.callers[pool.n_idle].lock, NULL);
    }
    keep_one_listening();
    return pool.n_threads ? OPH_OK
                          : oph_error_set(err, OPH_LIMIT_EXCEEDED, "cannot start a thread");
}

static oph_status check_wait(const struct job *job, uint64_t now, oph_error *err)
{
    if (pool.is_draining)
        return shutting_down(err);
    if (now < job->start_by_ns)
        return OPH_OK;
    bool is_late = now >= job->deadline_ns;
    oph_status status = is_late ? OPH_TIMEOUT : OPH_LIMIT_EXCEEDED;
    return oph_error_set(err, status,
                         "the gateway was running its limit of %zu calls (--gateway-calls) for all "
                         "of %g s, so the call did not run",
                         oph_gateway.max_calls, is_late ? job->request.timeout_s : MAX_WAIT_S);
}

static struct job *take_expired(bool *out_others_wait, oph_error *err)
{
    uint64_t now = oph_now_ns();
    HOLD_POOL();
    *out_others_wait = pool.n_waiting;
    OPH_EACH (job, pool.jobs) {
        if (job->start_by_ns && check_wait(job, now, err) != OPH_OK) {
            stop_waiting(job);
            return job;
        }
    }
    return NULL;
}

bool oph_pool_expire(void)
{
    bool others_wait;
    oph_error err;
    for (struct job *job; (job = take_expired(&others_wait, &err));)
        refuse(job, &err);
    return others_wait;
}

void oph_pool_sweep(void)
{
    for (size_t i = 0; i < oph_gateway.max_calls; i++)
        oph_caller_sweep(&pool.callers[i]);
}

bool oph_pool_drain(void)
{
    HOLD_POOL();
    pool.is_draining = true;
    return !pool.jobs && oph_now_ns() >= pool.last_reply_ns + LINGER_NS;
}
