/* Opens a connection's GPUs, and waits for the caller's streams.
 *
 * The wait is the client's. An event that a worker could wait for needs a shared /dev/shm, which
 * containers lack and the sandbox closes. */
#include "gpu.h"

#include <sched.h>

#define SPIN_NS (200 * OPH_US)
/* A sleep is this share of the wait so far, which bounds what it adds. */
#define SLEEP_SHARE 16
#define INTERRUPT_NS (25 * OPH_MS)

static struct oph_gpu_use *find(const oph_connection *connection, const struct oph_gpu *gpu)
{
    OPH_EACH (use, connection->gpus)
        if (use->gpu == gpu)
            return use;
    return NULL;
}

oph_status oph_gpu_use(oph_connection *connection, int number, struct oph_gpu_use **out_use,
                       oph_error *err)
{
    const struct oph_gpu *gpu;
    OPH_TRY(oph_gpu_find(number, &gpu, err));
    OPH_HOLD(&connection->lock);
    if ((*out_use = find(connection, gpu)))
        return OPH_OK;
    if (connection->is_closed)
        return oph_error_closed(err);
    OPH_AUTO_FREE struct oph_gpu_use *use = calloc(1, sizeof *use);
    if (!use)
        return oph_error_no_memory(err);
    OPH_ON_GPU(gpu);
    OPH_CU_TRY(stream_new(&use->stream, OPH_CU_STREAM_NON_BLOCKING), "cannot make a stream");
    use->gpu = gpu;
    oph_heap_init_gpu(&use->heap, &connection->heap, gpu);
    use->next = connection->gpus;
    connection->gpus = *out_use = oph_steal(&use);
    return OPH_OK;
}

void oph_gpu_uses_free(oph_connection *connection)
{
    for (struct oph_gpu_use *use; (use = connection->gpus); free(use)) {
        connection->gpus = use->next;
        if (!oph_cuda_is_ours())
            continue;
        OPH_ON_GPU(use->gpu);
        oph_cu.stream_free(use->stream);
    }
}

uint64_t oph_gpu_stream_key(void *stream)
{
    /* That one handle means another stream on each thread. */
    return (uintptr_t)stream == OPH_CU_STREAM_PER_THREAD ? (uint64_t)gettid() << 2 | 3
                                                         : (uintptr_t)stream ?: OPH_CU_STREAM_LEGACY;
}

static oph_status refuse_capture(void *stream, oph_error *err)
{
    unsigned state = 0;
    oph_cu_result result = oph_cu.stream_capture(stream, &state);
    if (state || result == OPH_CU_CAPTURE_IMPLICIT)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "a CUDA graph is being captured, and cannot hold the work of another "
                             "process");
    return oph_cu_check(result, "cannot use the caller's stream", err);
}

/* Polled, since the driver's own wait heeds no deadline and no interrupt. */
static oph_status await_event(const oph_connection *connection, oph_cu_event event,
                              uint64_t deadline_ns, oph_error *err)
{
    oph_cu_result result;
    uint64_t start_ns = oph_now_ns(), ask_ns = start_ns + INTERRUPT_NS;
    while ((result = oph_cu.event_query(event)) == OPH_CU_NOT_READY) {
        uint64_t now = oph_now_ns();
        if (now >= deadline_ns)
            return oph_error_set(err, OPH_TIMEOUT,
                                 "the deadline passed while the caller's stream was still busy");
        if (now >= ask_ns && connection->interrupt &&
            connection->interrupt(connection->interrupt_arg))
            return oph_error_set(err, OPH_CANCELLED, "it was cancelled before it started");
        ask_ns = now >= ask_ns ? now + INTERRUPT_NS : ask_ns;
        struct timespec pause = oph_timespec(OPH_MIN((now - start_ns) / SLEEP_SHARE, OPH_MS));
        if (now - start_ns < SPIN_NS)
            sched_yield();
        else
            nanosleep(&pause, NULL);
    }
    return oph_cu_check(result, "the work on the caller's stream failed", err);
}

static oph_status await_stream(const oph_connection *connection, const struct oph_gpu *gpu,
                               void *stream, uint64_t deadline_ns, oph_error *err)
{
    OPH_ON_GPU(gpu);
    OPH_TRY(refuse_capture(stream, err));
    oph_cu_event event;
    OPH_CU_TRY(event_new(&event, OPH_CU_EVENT_NO_TIMING), "cannot make an event");
    oph_status status =
        oph_cu_check(oph_cu.event_record(event, stream), "cannot use the caller's stream", err)
            ?: await_event(connection, event, deadline_ns, err);
    oph_cu.event_free(event);
    return status;
}

oph_status oph_gpu_await(oph_connection *connection, struct oph_gpu_use *use, void *stream,
                         uint64_t deadline_ns, oph_error *err)
{
    pthread_mutex_lock(&connection->lock);
    uint64_t n_gives = use->heap.n_gives;
    pthread_mutex_unlock(&connection->lock);
    OPH_TRY(await_stream(connection, use->gpu, stream, deadline_ns, err));
    OPH_HOLD(&connection->lock);
    oph_heap_cool(&use->heap, oph_gpu_stream_key(stream), n_gives);
    return OPH_OK;
}

bool oph_gpu_lend(const struct oph_gpu_use *use, const char *data, size_t size_bytes,
                  struct oph_cu_ipc_handle *out_handle, size_t *out_offset)
{
    OPH_ON_GPU(use->gpu);
    oph_cu_pointer base;
    size_t size;
    if (oph_cu.memory_range(&base, &size, (uintptr_t)data) || oph_cu.ipc_export(out_handle, base))
        return false;
    *out_offset = (uintptr_t)data - base;
    return *out_offset < OPH_MAX_REGION_BYTES && size_bytes <= size - *out_offset;
}
