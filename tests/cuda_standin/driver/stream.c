/* Streams: a queue and a thread for each, and the order between them. */
#include "driver/driver.h"

#include <signal.h>
#include <time.h>

oph_cu_stream streams;

/* Numbers streams, threads and work alike. Of two pieces of work, the lower was queued first. */
static uint64_t last_serial;
static _Thread_local uint64_t this_thread;

static bool has_passed(oph_cu_stream stream, uint64_t serial)
{
    return !stream->first || stream->first->serial > serial;
}

bool mark_is_passed(struct mark mark)
{
    for (oph_cu_stream stream = streams; stream; stream = stream->next)
        if (stream->id == mark.stream_id)
            return has_passed(stream, mark.serial);
    return true;
}

/* Whether those streams of a context that have the wanted trait are all past a serial. */
static bool all_have_passed(oph_cu_context context, bool legacy, bool blocking, bool others,
                            uint64_t serial)
{
    for (oph_cu_stream stream = streams; stream; stream = stream->next) {
        bool counts = stream->is_legacy ? legacy : stream->is_blocking ? blocking : others;
        if (counts && stream->context == context && !has_passed(stream, serial))
            return false;
    }
    return true;
}

static bool can_start(oph_cu_stream stream)
{
    return stream->first && mark_is_passed(stream->first->after) &&
           all_have_passed(stream->context, stream->is_blocking, stream->is_legacy, false,
                           stream->first->serial);
}

/* The work stays queued while it runs, which is what others wait on. */
static void run_first(oph_cu_stream stream)
{
    struct work *work = stream->first;
    oph_cu_context context = stream->context;
    pthread_mutex_unlock(&driver.lock);
    struct timespec delay = {(time_t)(driver.delay_us / 1000000),
                             (long)(driver.delay_us % 1000000 * 1000)};
    if (driver.delay_us)
        nanosleep(&delay, NULL);
    oph_cu_result result = work->run && !context->fault ? work->run(work, context) : 0;
    pthread_mutex_lock(&driver.lock);
    if (!context->fault)
        context->fault = result;
    stream->first = work->next;
    free(work);
    pthread_cond_broadcast(&driver.changed);
}

static void stream_free(oph_cu_stream stream)
{
    OPH_UNLINK(streams, stream);
    free(stream);
}

static void *serve(void *argument)
{
    oph_cu_stream stream = argument;
    is_stream_thread = true;
    pthread_mutex_lock(&driver.lock);
    while (stream->first || !stream->is_destroyed) {
        if (can_start(stream))
            run_first(stream);
        else
            pthread_cond_wait(&driver.changed, &driver.lock);
    }
    stream_free(stream);
    pthread_mutex_unlock(&driver.lock);
    return NULL;
}

/* The thread leaves the program's signals to the program, but for its own crashes. */
static void start_thread(oph_cu_stream stream)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, serve, stream);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        COMPLAIN("cannot start a stream's thread: error %d", error);
        abort();
    }
    pthread_detach(thread);
    stream->has_thread = true;
}

struct mark stream_add(oph_cu_stream stream, struct work *work)
{
    if (stream->capture) {
        free(work);
        return (struct mark){0};
    }
    work->serial = ++last_serial;
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    if (!stream->has_thread)
        start_thread(stream);
    pthread_cond_broadcast(&driver.changed);
    return (struct mark){stream->id, work->serial};
}

static oph_cu_stream stream_new(oph_cu_context context)
{
    oph_cu_stream stream = zeroed(sizeof *stream);
    *stream = (struct CUstream_st){.next = streams, .id = ++last_serial, .context = context};
    return streams = stream;
}

static void stream_destroy(oph_cu_stream stream)
{
    stream->is_destroyed = true;
    stream->capture = CAPTURE_NONE;
    if (!stream->has_thread)
        stream_free(stream);
    pthread_cond_broadcast(&driver.changed);
}

static void end_thread(void *unused)
{
    (void)unused;
    OPH_AUTO(driver_leavep) const oph_cu_result entered = driver_enter();
    for (oph_cu_stream stream = entered ? NULL : streams, next; stream; stream = next) {
        next = stream->next;
        if (stream->owner == this_thread)
            stream_destroy(stream);
    }
}

/* Numbers the calling thread, and has its default streams end with it. */
static uint64_t thread_number(void)
{
    static pthread_key_t key;
    static bool has_key;
    if (!has_key)
        has_key = pthread_key_create(&key, end_thread) == 0;
    if (!this_thread && has_key)
        pthread_setspecific(key, &key);
    return this_thread ? this_thread : (this_thread = ++last_serial);
}

static oph_cu_stream default_stream(oph_cu_context context, bool is_legacy)
{
    uint64_t owner = is_legacy ? 0 : thread_number();
    oph_cu_stream stream = streams;
    for (; stream; stream = stream->next)
        if (stream->context == context && stream->is_legacy == is_legacy && stream->owner == owner)
            return stream;
    stream = stream_new(context);
    stream->is_legacy = is_legacy;
    stream->is_blocking = !is_legacy;
    stream->owner = owner;
    return stream;
}

static bool is_stream(oph_cu_stream handle)
{
    for (oph_cu_stream stream = streams; stream; stream = stream->next)
        if (stream == handle)
            return !stream->is_destroyed;
    return false;
}

oph_cu_result stream_find(oph_cu_context context, oph_cu_stream handle, oph_cu_stream *out_stream)
{
    bool is_default = (uintptr_t)handle <= 2;
    NEED(is_default || is_stream(handle), CU_INVALID_HANDLE);
    *out_stream = is_default ? default_stream(context, (uintptr_t)handle != 2) : handle;
    return 0;
}

oph_cu_result stream_use(oph_cu_context context, oph_cu_stream handle, oph_cu_stream *out_stream)
{
    TRY(stream_find(context, handle, out_stream));
    TRY((*out_stream)->context->fault);
    return capture_check_use(*out_stream);
}

/* It takes a copy, since another thread may destroy a stream that is being waited for. */
static bool is_done(const struct CUstream_st *copy, uint64_t serial)
{
    return mark_is_passed((struct mark){copy->id, serial}) &&
           all_have_passed(copy->context, false, copy->is_legacy, false, serial);
}

oph_cu_result stream_wait(oph_cu_stream stream)
{
    const struct CUstream_st copy = *stream;
    for (uint64_t serial = last_serial; !is_done(&copy, serial);)
        pthread_cond_wait(&driver.changed, &driver.lock);
    return copy.context->fault;
}

oph_cu_result context_wait(oph_cu_context context)
{
    for (uint64_t serial = last_serial; !all_have_passed(context, true, true, true, serial);)
        pthread_cond_wait(&driver.changed, &driver.lock);
    return context->fault;
}

oph_cu_result cuStreamCreate(oph_cu_stream *out_stream, unsigned flags)
{
    ENTER_CONTEXT();
    NEED(out_stream && flags <= 1, CU_INVALID_VALUE);
    *out_stream = stream_new(context);
    (*out_stream)->is_blocking = !flags;
    return 0;
}

oph_cu_result cuStreamDestroy_v2(oph_cu_stream stream)
{
    ENTER_CONTEXT();
    NEED(is_stream(stream), CU_INVALID_HANDLE);
    stream_destroy(stream);
    return 0;
}

oph_cu_result cuStreamSynchronize(oph_cu_stream stream)
{
    ENTER_CONTEXT();
    TRY(stream_use(context, stream, &stream));
    TRY(capture_check_wait(stream));
    return stream_wait(stream);
}

oph_cu_result cuStreamQuery(oph_cu_stream stream)
{
    ENTER_CONTEXT();
    TRY(stream_use(context, stream, &stream));
    TRY(capture_check_wait(stream));
    return is_done(stream, last_serial) ? 0 : CU_NOT_READY;
}

struct host_call {
    struct work work;
    void (*function)(void *);
    void *data;
};

static oph_cu_result run_host_call(struct work *work, oph_cu_context context)
{
    (void)context;
    struct host_call *call = (struct host_call *)work;
    call->function(call->data);
    return 0;
}

oph_cu_result cuLaunchHostFunc(oph_cu_stream stream, void (*function)(void *), void *data)
{
    ENTER_CONTEXT();
    NEED(function, CU_INVALID_VALUE);
    TRY(stream_use(context, stream, &stream));
    struct host_call *call = zeroed(sizeof *call);
    *call = (struct host_call){{.run = run_host_call}, function, data};
    stream_add(stream, &call->work);
    return 0;
}
