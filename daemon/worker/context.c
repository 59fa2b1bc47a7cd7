/* The functions in an op's context. */
#include "context.h"

#include "daemon/device/thread_pool.h"
#include "general.h"
#include "guard.h"
#include "stack_walk.h"
#include "staging.h"

/* A large block is kept for the lane's next call, since its pages would each fault again. */
#define LEAST_KEPT_BYTES (64 * OPH_KIB)
#define MAX_KEPT_BYTES (64 * OPH_MIB)

struct oph_scratch {
    struct oph_scratch *next;
    size_t size_bytes;
    _Alignas(64) char bytes[];
};

static int fail(oph_context *ctx, int fault, const char *message)
{
    struct oph_call_context *context = (struct oph_call_context *)ctx;
    int none = 0;
    /* Relaxed, since the op joins its threads before it returns. */
    if (atomic_compare_exchange_strong_explicit(&context->fault, &none, fault ?: OPH_FAULT_OP,
                                                memory_order_relaxed, memory_order_relaxed))
        snprintf(context->message, OPH_LANE_MESSAGE_SIZE, "%.*s", OPH_LANE_MESSAGE_SIZE - 1,
                 message ?: "");
    return 1;
}

static void log_line(__attribute__((unused)) oph_context *ctx, const char *message)
{
    fprintf(stderr, "%s\n", message);
}

static int threads(__attribute__((unused)) oph_context *ctx)
{
    return oph_pool_size();
}

struct loop {
    struct oph_lane_memory *lane;
    oph_range_function body;
    void *arg;
};

/* A crash on one of the pool's threads belongs to the call that it works for. */
static void run_range(void *arg, int64_t begin, int64_t end)
{
    const struct loop *loop = arg;
    struct oph_lane_memory *before = oph_guard_lane;
    if (!before)
        oph_stack_walk_need_signal_stack();
    oph_guard_lane = loop->lane;
    loop->body(loop->arg, begin, end);
    oph_guard_lane = before;
}

static void parallel_for(oph_context *ctx, int64_t count, int64_t grain, oph_range_function body,
                         void *arg)
{
    struct loop loop = {((struct oph_call_context *)ctx)->lane, body, arg};
    oph_pool_run(count, grain, run_range, &loop);
}

static void free_blocks(struct oph_scratch *next)
{
    for (struct oph_scratch *block; (block = next); free(block))
        next = block->next;
}

/* A thread takes the whole list while it looks, and another then finds none. */
static struct oph_scratch *take_spare(struct oph_call_context *context, size_t size_bytes)
{
    struct oph_scratch *block =
        size_bytes < LEAST_KEPT_BYTES ? NULL : atomic_exchange(&context->spare, NULL);
    if (!block)
        return NULL;
    atomic_store(&context->spare, block->next);
    if (block->size_bytes < size_bytes)
        free(oph_steal(&block));
    return block;
}

static void *scratch(oph_context *ctx, size_t size_bytes)
{
    struct oph_call_context *context = (struct oph_call_context *)ctx;
    struct oph_scratch *block = take_spare(context, size_bytes);
    if (!block) {
        if (size_bytes > OPH_MAX_REGION_BYTES ||
            posix_memalign((void **)&block, 64, sizeof *block + size_bytes) != 0)
            return NULL;
        block->size_bytes = size_bytes;
    }
    block->next = atomic_exchange_explicit(&context->scratch, block, memory_order_relaxed);
    return block->bytes;
}

void oph_context_free_scratch(struct oph_call_context *context)
{
    struct oph_scratch *next =
                           atomic_exchange_explicit(&context->scratch, NULL, memory_order_relaxed),
                       *kept = NULL;
    size_t kept_bytes = 0;
    for (struct oph_scratch *block; (block = next);) {
        next = block->next;
        if (block->size_bytes < LEAST_KEPT_BYTES ||
            (kept_bytes += block->size_bytes) > MAX_KEPT_BYTES) {
            free(block);
            continue;
        }
        block->next = kept;
        kept = block;
    }
    if (kept)
        free_blocks(atomic_exchange(&context->spare, kept));
}

void oph_context_fini(struct oph_call_context *context)
{
    free_blocks(atomic_exchange(&context->spare, NULL));
}

static const void *data(oph_context *ctx, const char *name, size_t *out_size_bytes)
{
    return oph_data_find(oph_frame_of(ctx)->entry->data, name, out_size_bytes);
}

static int set_dim(oph_context *ctx, const char *name, int64_t extent)
{
    oph_error err;
    return oph_general_set_dim(oph_frame_of(ctx), name, extent, &err) == OPH_OK
               ? 0
               : fail(ctx, OPH_FAULT_OP, err.message);
}

static void *state(oph_context *ctx)
{
    return oph_frame_of(ctx)->state;
}

static void *declared_scratch(oph_context *ctx, size_t *out_size_bytes)
{
    const struct oph_frame *frame = oph_frame_of(ctx);
    bool has_it = frame->has_scratch;
    if (out_size_bytes)
        *out_size_bytes = has_it ? frame->scratch_bytes : 0;
    return has_it ? frame->scratch : NULL;
}

static int64_t capacity(oph_context *ctx, const oph_tensor *output)
{
    return oph_general_capacity(oph_frame_of(ctx), output);
}

static void *stream(oph_context *ctx)
{
    return oph_frame_stream(oph_frame_of(ctx));
}

static void *kernel(oph_context *ctx, const char *name)
{
    oph_error err;
    void *handle = NULL;
    if (oph_staging_kernel(oph_frame_of(ctx), name, &handle, &err) != OPH_OK)
        fail(ctx, OPH_FAULT_OP, err.message);
    return handle;
}

/* A lost device needs nothing more here: the wait that follows every op finds it. */
static int fail_unless_ok(oph_context *ctx, const char *function, oph_status status, oph_error *err)
{
    if (status == OPH_OK)
        return 0;
    oph_error_prepend(err, status, "%s: ", function);
    return fail(ctx, status == OPH_LIMIT_EXCEEDED ? OPH_FAULT_LIMIT : OPH_FAULT_OP, err->message);
}

static oph_status need_device(const struct oph_frame *frame, oph_error *err)
{
    return frame->entry->is_staged && frame->staging
               ? OPH_OK
               : oph_error_set(err, OPH_OP_FAILED, "it is only for a call on OpenCL or CUDA");
}

static void *device_scratch(oph_context *ctx, size_t size_bytes)
{
    struct oph_frame *frame = oph_frame_of(ctx);
    oph_error err;
    void *buffer = NULL;
    fail_unless_ok(ctx, "oph_device_scratch",
                   need_device(frame, &err) ?: oph_staging_take(frame, size_bytes, &buffer, &err),
                   &err);
    return buffer;
}

static int launch_kernel(oph_context *ctx, const char *name, int64_t items_x, int64_t items_y,
                         int n_args, const void *const *values, const size_t *sizes)
{
    struct oph_frame *frame = oph_frame_of(ctx);
    struct oph_launch launch = {2, {(size_t)items_x, (size_t)items_y, 1}, .is_spread = true};
    oph_error err;
    oph_status status =
        items_x < 0 || items_y < 0 || n_args < 0
            ? oph_error_set(&err, OPH_OP_FAILED, "got %lld x %lld items and %d arguments, and none can be negative",
                            (long long)items_x, (long long)items_y, n_args)
            : need_device(frame, &err)
                  ?: oph_staging_launch(frame, name, launch, (size_t)n_args, sizes, (void **)values, &err);
    return fail_unless_ok(ctx, "oph_launch_kernel", status, &err);
}

static int device_clear(oph_context *ctx, void *buffer, size_t size_bytes)
{
    struct oph_frame *frame = oph_frame_of(ctx);
    oph_error err;
    return fail_unless_ok(
        ctx, "oph_device_clear",
        need_device(frame, &err) ?: oph_staging_clear(frame, buffer, size_bytes, &err), &err);
}

static int device_read(oph_context *ctx, void *host, void *buffer, size_t size_bytes)
{
    struct oph_frame *frame = oph_frame_of(ctx);
    oph_error err;
    return fail_unless_ok(
        ctx, "oph_device_read",
        need_device(frame, &err) ?: oph_staging_read(frame, host, buffer, size_bytes, &err), &err);
}

void oph_context_init(struct oph_call_context *context, struct oph_lane_memory *lane, char *message)
{
    *context = (struct oph_call_context){
        .table = {OPH_OP_ABI_VERSION, sizeof(oph_context), fail, log_line, threads, parallel_for,
                  scratch, data, set_dim, state, declared_scratch, capacity, stream, kernel,
                  device_scratch, launch_kernel, device_clear, device_read},
        .lane = lane,
        .message = message};
}
