/* Stream capture: its states and the calls that it forbids. No graph is really made. */
#include "driver/driver.h"

enum {
    MODE_GLOBAL,
    MODE_THREAD_LOCAL,
    MODE_RELAXED
};

static oph_cu_result invalidate(oph_cu_stream stream, oph_cu_result result)
{
    stream->capture = CAPTURE_INVALIDATED;
    return result;
}

static oph_cu_stream capture_that_blocks(oph_cu_stream legacy)
{
    for (oph_cu_stream stream = streams; legacy->is_legacy && stream; stream = stream->next)
        if (stream->capture && stream->is_blocking && stream->context == legacy->context)
            return stream;
    return NULL;
}

oph_cu_result capture_check_use(oph_cu_stream stream)
{
    oph_cu_stream blocking = capture_that_blocks(stream);
    NEED(!blocking, invalidate(blocking, CU_STREAM_CAPTURE_IMPLICIT));
    return stream->capture == CAPTURE_INVALIDATED ? CU_STREAM_CAPTURE_INVALIDATED : 0;
}

oph_cu_result capture_check_wait(oph_cu_stream stream)
{
    NEED(!stream->capture, invalidate(stream, CU_STREAM_CAPTURE_UNSUPPORTED));
    return capture_check_unsafe_call();
}

oph_cu_result capture_check_context(oph_cu_context context)
{
    oph_cu_result result = 0;
    for (oph_cu_stream stream = streams; stream; stream = stream->next)
        if (stream->capture && stream->context == context)
            result = invalidate(stream, CU_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

static bool is_ours(oph_cu_stream stream)
{
    return pthread_equal(stream->capturer, pthread_self());
}

oph_cu_result capture_check_unsafe_call(void)
{
    oph_cu_result result = 0;
    for (oph_cu_stream stream = streams; stream; stream = stream->next)
        if (stream->capture && (stream->capture_mode == MODE_GLOBAL ||
                                (stream->capture_mode == MODE_THREAD_LOCAL && is_ours(stream))))
            result = invalidate(stream, CU_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

oph_cu_result cuStreamIsCapturing(oph_cu_stream stream, unsigned *out_status)
{
    ENTER_CONTEXT();
    NEED(out_status, CU_INVALID_VALUE);
    TRY(stream_find(context, stream, &stream));
    NEED(!capture_that_blocks(stream), CU_STREAM_CAPTURE_IMPLICIT);
    *out_status = stream->capture;
    return 0;
}

oph_cu_result cuStreamBeginCapture_v2(oph_cu_stream stream, unsigned mode)
{
    ENTER_CONTEXT();
    NEED(mode <= MODE_RELAXED, CU_INVALID_VALUE);
    TRY(stream_find(context, stream, &stream));
    NEED(!stream->is_legacy, CU_STREAM_CAPTURE_UNSUPPORTED);
    NEED(!stream->capture, CU_ILLEGAL_STATE);
    stream->capture = CAPTURE_ACTIVE;
    stream->capture_mode = mode;
    stream->capturer = pthread_self();
    return 0;
}

oph_cu_result cuStreamEndCapture(oph_cu_stream stream, struct CUgraph_st **out_graph)
{
    static uint64_t graph;
    ENTER_CONTEXT();
    TRY(stream_find(context, stream, &stream));
    NEED(stream->capture, CU_ILLEGAL_STATE);
    NEED(stream->capture_mode == MODE_RELAXED || is_ours(stream), CU_STREAM_CAPTURE_WRONG_THREAD);
    bool is_whole = stream->capture == CAPTURE_ACTIVE;
    stream->capture = CAPTURE_NONE;
    if (out_graph)
        *out_graph = is_whole ? (struct CUgraph_st *)&graph : NULL;
    return is_whole ? 0 : CU_STREAM_CAPTURE_INVALIDATED;
}
