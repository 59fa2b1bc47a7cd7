/* Events, which are marks in a stream's queue. */
#include "driver/driver.h"

struct CUevent_st {
    struct CUevent_st *next;
    oph_cu_context context;
    struct mark mark;
    bool is_captured;
};

static oph_cu_event events;

static oph_cu_result check_event(oph_cu_event handle)
{
    for (oph_cu_event event = events; event; event = event->next)
        if (event == handle)
            return event->context->fault;
    return CU_INVALID_HANDLE;
}

static oph_cu_result check_wait(oph_cu_event event)
{
    TRY(check_event(event));
    return event->is_captured ? CU_CAPTURED_EVENT : capture_check_unsafe_call();
}

oph_cu_result cuEventCreate(oph_cu_event *out_event, unsigned flags)
{
    ENTER_CONTEXT();
    /* One for other processes (4) must not be timed (2). */
    NEED(out_event && flags < 8 && (flags & 6) != 4, CU_INVALID_VALUE);
    *out_event = zeroed(sizeof **out_event);
    **out_event = (struct CUevent_st){.next = events, .context = context};
    events = *out_event;
    return 0;
}

oph_cu_result cuEventDestroy_v2(oph_cu_event event)
{
    ENTER_CONTEXT();
    TRY(check_event(event));
    OPH_UNLINK(events, event);
    free(event);
    return 0;
}

oph_cu_result cuEventRecord(oph_cu_event event, oph_cu_stream stream)
{
    ENTER_CONTEXT();
    TRY(check_event(event));
    TRY(stream_use(context, stream, &stream));
    NEED(event->context == stream->context, CU_INVALID_HANDLE);
    event->is_captured = stream->capture;
    event->mark = stream_add(stream, zeroed(sizeof(struct work)));
    return 0;
}

oph_cu_result cuEventQuery(oph_cu_event event)
{
    ENTER();
    TRY(check_wait(event));
    return mark_is_passed(event->mark) ? 0 : CU_NOT_READY;
}

oph_cu_result cuEventSynchronize(oph_cu_event event)
{
    ENTER_CONTEXT();
    TRY(check_wait(event));
    const struct CUevent_st copy = *event;
    while (!mark_is_passed(copy.mark))
        pthread_cond_wait(&driver.changed, &driver.lock);
    return copy.context->fault;
}

oph_cu_result cuStreamWaitEvent(oph_cu_stream stream, oph_cu_event event, unsigned flags)
{
    ENTER_CONTEXT();
    NEED(!flags, CU_INVALID_VALUE);
    TRY(check_event(event));
    TRY(stream_use(context, stream, &stream));
    NEED(!event->is_captured, CU_NOT_SUPPORTED); /* a capture of several streams */
    struct work *work = zeroed(sizeof *work);
    work->after = event->mark;
    stream_add(stream, work);
    return 0;
}
