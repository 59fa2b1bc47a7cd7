/* A tensor reaches a device in one of four ways: it lies there already; the client lends it by IPC
 * handle; a buffer is laid over it, where the device shares memory; or it is copied. */
#include "staging.h"

#include "guard.h"
#include "protocol/cuda_driver.h"

/* Of one lane's buffers on one device, between calls. */
#define MAX_KEPT_BYTES (256 * OPH_MIB)
/* A kernel may load vectors of up to this size, and count on their alignment. */
#define VECTOR_BYTES 64

struct buffer {
    void *handle;
    size_t size_bytes;
    void *over;   /* the host's memory that it lies over, or NULL */
    bool owns_it; /* that memory */
};

struct placed {
    oph_tensor *tensor;
    void *data; /* as it was */
    size_t size_bytes;
    struct buffer *copy; /* or NULL */
    bool is_written;
    oph_cu_pointer borrowed;
};

struct kernel {
    struct kernel *next;
    const void *program;
    void *handle;
    char name[];
};

struct oph_staging {
    struct oph_staging *next;
    struct oph_open_device *device;
    struct oph_stream stream; /* for reentrant ops */
    struct kernel *kernels;
    bool has_queued;
    size_t n_placed, n_buffers, n_elements;
    uint64_t began_ns;
    struct buffer scratch, buffers[OPH_MAX_CALL_TENSORS];
    struct buffer *extras; /* that the op has asked for, in this call or an earlier one */
    size_t n_extras, n_extras_taken;
    struct placed placed[OPH_MAX_CALL_TENSORS];
    char elements[OPH_MAX_CALL_TENSORS + 2][16]; /* which queued fills borrow */
};

void oph_staging_die_if_lost(struct oph_open_device *device)
{
    oph_error err;
    if (device->id.device_type == OPH_DEVICE_CUDA &&
        device->ops->wait_for_all(&(struct oph_stream){.device = device}, &err) == OPH_OP_CRASHED)
        oph_guard_die(err.message);
}

oph_status oph_staging_begin(struct oph_frame *frame, oph_error *err)
{
    struct oph_open_device *device = frame->entry->device;
    OPH_TRY(oph_device_activate(device, err));
    struct oph_staging *staging = frame->stagings;
    while (staging && staging->device != device)
        staging = staging->next;
    if (!staging) {
        if (!(staging = calloc(1, sizeof *staging)))
            return oph_error_no_memory(err);
        staging->next = frame->stagings;
        staging->stream.device = staging->device = device;
        frame->stagings = staging;
    }
    frame->staging = staging;
    staging->n_extras_taken = 0;
    frame->stream = frame->entry->reentrant ? &staging->stream : &device->stream;
    oph_status status =
        frame->stream->handle ? OPH_OK : device->ops->stream_open(frame->stream, err);
    if (status != OPH_OK)
        oph_staging_die_if_lost(device);
    return status;
}

static void release(const struct oph_staging *staging, struct buffer *buffer)
{
    if (buffer->handle)
        staging->device->ops->buffer_free(buffer->handle);
    if (buffer->owns_it)
        free(buffer->over);
    *buffer = (struct buffer){0};
}

static void release_from(struct oph_staging *staging, size_t first)
{
    for (; staging->n_buffers > first; staging->n_buffers--)
        release(staging, &staging->buffers[staging->n_buffers - 1]);
}

/* With NULL, of memory of its own. */
static oph_status prepare(struct oph_staging *staging, struct buffer *buffer, void *over,
                          size_t size_bytes, oph_error *err)
{
    const struct oph_open_device *device = staging->device;
    bool has_own = !buffer->over || buffer->owns_it;
    if (buffer->handle &&
        (over ? !has_own && buffer->over == over && buffer->size_bytes == size_bytes
              : has_own && buffer->size_bytes >= size_bytes))
        return OPH_OK;
    release(staging, buffer);
    *buffer = (struct buffer){NULL, size_bytes, over, !over && device->shares_memory};
    oph_status status =
        size_bytes > OPH_MAX_REGION_BYTES ||
                (buffer->owns_it &&
                 posix_memalign(&buffer->over, (size_t)2 * VECTOR_BYTES, size_bytes))
            ? oph_error_no_memory(err)
            : device->ops->buffer_new(device, buffer->over, size_bytes, &buffer->handle, err);
    return status == OPH_OK
               ? OPH_OK
               : oph_error_prefix(err, status, "cannot take %zu bytes on %s: ", size_bytes,
                                  OPH_DEVICE_TEXT(device->id));
}

static bool is_aligned(const void *data, size_t size_bytes)
{
    size_t alignment = VECTOR_BYTES;
    while (alignment > size_bytes)
        alignment /= 2;
    return (uintptr_t)data % alignment == 0;
}

static oph_status place_from_host(struct oph_frame *frame, struct placed *placed, bool is_input,
                                  oph_error *err)
{
    struct oph_staging *staging = frame->staging;
    size_t position = (size_t)(placed - staging->placed), size = placed->size_bytes;
    struct buffer *buffer = &staging->buffers[position];
    staging->n_buffers = OPH_MAX(staging->n_buffers, position + 1);
    bool stays = staging->device->shares_memory && is_aligned(placed->data, size);
    OPH_TRY(prepare(staging, buffer, stays ? placed->data : NULL, size, err));
    placed->tensor->data = buffer->handle;
    placed->copy = stays ? NULL : buffer;
    if (stays || !is_input)
        return OPH_OK;
    staging->began_ns = staging->began_ns ?: oph_now_ns();
    if (buffer->over) {
        memcpy(buffer->over, placed->data, size);
        return OPH_OK;
    }
    staging->has_queued = true;
    return staging->device->ops->upload(frame->stream, buffer->handle, placed->data, size, err);
}

/* Its data holds its offset in the allocation until now. */
static oph_status borrow(struct placed *placed, const void *handle_words, oph_error *err)
{
    struct oph_cu_ipc_handle handle;
    memcpy(&handle, handle_words, sizeof handle);
    oph_cu_pointer base;
    OPH_CU_TRY(
        ipc_open(&base, handle, OPH_CU_IPC_LAZY_PEER_ACCESS),
        "cannot open a tensor's IPC handle, which needs one PID namespace for the caller and "
        "the daemon, and may need the daemon's --sandbox off");
    placed->borrowed = base;
    placed->tensor->data = (void *)(uintptr_t)(base + (uintptr_t)placed->data);
    return OPH_OK;
}

static oph_status place_item(struct oph_frame *frame, size_t index, oph_tensor *item,
                             oph_error *err)
{
    const struct oph_schema *schema = frame->entry->schema;
    const struct oph_part *part = frame->request.form == OPH_REQUEST_PLAIN
                                      ? NULL
                                      : &frame->general.parts[item - frame->general.tensors];
    if (part && part->is_on_gpu && !part->ipc_handle)
        return OPH_OK;
    bool is_input = index < schema->n_inputs;
    struct placed *placed = &frame->staging->placed[frame->staging->n_placed++];
    *placed = (struct placed){item, item->data, oph_tensor_size_bytes(item),
                              .is_written = !is_input || schema->tensors[index].mutable};
    item->data = NULL;
    if (!placed->size_bytes)
        return OPH_OK;
    return part && part->ipc_handle ? borrow(placed, part->ipc_handle, err)
                                    : place_from_host(frame, placed, is_input, err);
}

oph_status oph_staging_place(struct oph_frame *frame, oph_error *err)
{
    for (size_t i = 0; i < frame->entry->n_tensors; i++) {
        const oph_tensor *tensor =
            frame->entry->schema->tensors[i].inplace ? NULL : frame->tensors[i];
        for (size_t k = 0; tensor && k < oph_tensor_item_count(tensor); k++)
            OPH_TRY(place_item(frame, i, (oph_tensor *)&oph_tensor_items(tensor)[k], err));
    }
    return OPH_OK;
}

oph_status oph_staging_scratch(struct oph_frame *frame, void **out_buffer, oph_error *err)
{
    struct buffer *scratch = &frame->staging->scratch;
    OPH_TRY(prepare(frame->staging, scratch, NULL, OPH_MAX(frame->scratch_bytes, 1), err));
    *out_buffer = scratch->handle;
    return OPH_OK;
}

oph_status oph_staging_fill(struct oph_frame *frame, const oph_tensor *tensor, const void *element,
                            oph_error *err)
{
    struct oph_staging *staging = frame->staging;
    size_t size = oph_tensor_size_bytes(tensor), element_bytes = oph_dtype_size(tensor->dtype);
    if (!size)
        return OPH_OK;
    staging->has_queued = true;
    return staging->device->ops->fill(
        frame->stream, tensor->data, size,
        memcpy(staging->elements[staging->n_elements++], element, element_bytes), element_bytes,
        err);
}

oph_status oph_staging_settle(struct oph_frame *frame, oph_error *err)
{
    struct oph_staging *staging = frame->staging;
    oph_status status =
        staging->has_queued ? staging->device->ops->wait(frame->stream, err) : OPH_OK;
    if (status == OPH_OP_CRASHED)
        oph_guard_die(err->message);
    if (staging->began_ns)
        frame->times.staging_ns += oph_now_ns() - staging->began_ns;
    staging->has_queued = false;
    staging->began_ns = staging->n_elements = 0;
    return status;
}

oph_status oph_staging_take(struct oph_frame *frame, size_t size_bytes, void **out_buffer,
                            oph_error *err)
{
    struct oph_staging *staging = frame->staging;
    if (staging->n_extras_taken == staging->n_extras) {
        struct buffer *extras =
            reallocarray(staging->extras, staging->n_extras + 1, sizeof *extras);
        if (!extras)
            return oph_error_no_memory(err);
        staging->extras = extras;
        extras[staging->n_extras++] = (struct buffer){0};
    }
    struct buffer *buffer = &staging->extras[staging->n_extras_taken++];
    OPH_TRY(prepare(staging, buffer, NULL, OPH_MAX(size_bytes, 1), err));
    *out_buffer = buffer->handle;
    return OPH_OK;
}

oph_status oph_staging_clear(struct oph_frame *frame, void *buffer, size_t size_bytes,
                             oph_error *err)
{
    static const char zeros[16];
    if (!size_bytes)
        return OPH_OK;
    /* Some drivers fill one element at a time, so the widest that divides the size. */
    size_t element_bytes = OPH_MIN(size_bytes & -size_bytes, sizeof zeros);
    return frame->staging->device->ops->fill(frame->stream, buffer, size_bytes, zeros,
                                             element_bytes, err);
}

oph_status oph_staging_read(struct oph_frame *frame, void *host, void *buffer, size_t size_bytes,
                            oph_error *err)
{
    if (size_bytes)
        OPH_TRY(
            frame->staging->device->ops->download(frame->stream, host, buffer, size_bytes, err));
    frame->staging->has_queued = true;
    return oph_staging_settle(frame, err);
}

oph_status oph_staging_write(struct oph_frame *frame, void *buffer, void *host, size_t size_bytes,
                             oph_error *err)
{
    if (size_bytes)
        OPH_TRY(frame->staging->device->ops->upload(frame->stream, buffer, host, size_bytes, err));
    frame->staging->has_queued = true;
    return oph_staging_settle(frame, err);
}

static oph_status fetch(struct oph_frame *frame, const struct placed *placed, oph_error *err)
{
    struct oph_staging *staging = frame->staging;
    /* Only an op that sets a dimension ends with less than it was given. */
    size_t size = frame->entry->schema->n_bounded
                      ? OPH_MIN(oph_tensor_size_bytes(placed->tensor), placed->size_bytes)
                      : placed->size_bytes;
    if (!size || !placed->copy || !placed->is_written)
        return OPH_OK;
    staging->began_ns = staging->began_ns ?: oph_now_ns();
    if (placed->copy->over) {
        memcpy(placed->data, placed->copy->over, size);
        return OPH_OK;
    }
    staging->has_queued = true;
    return staging->device->ops->download(frame->stream, placed->data, placed->copy->handle, size,
                                          err);
}

/* After memory has run short, the next call should find all that there is. */
static void trim(struct oph_staging *staging, bool is_short)
{
    size_t kept_bytes = staging->scratch.size_bytes, n_kept = 0;
    if (is_short || kept_bytes > MAX_KEPT_BYTES) {
        release(staging, &staging->scratch);
        kept_bytes = 0;
    }
    for (; !is_short && n_kept < staging->n_buffers; n_kept++) {
        const struct buffer *buffer = &staging->buffers[n_kept];
        kept_bytes += buffer->over && !buffer->owns_it ? 0 : buffer->size_bytes;
        if (kept_bytes > MAX_KEPT_BYTES)
            break;
    }
    release_from(staging, n_kept);

    for (n_kept = 0; !is_short && n_kept < staging->n_extras; n_kept++)
        if ((kept_bytes += staging->extras[n_kept].size_bytes) > MAX_KEPT_BYTES)
            break;
    while (staging->n_extras > n_kept)
        release(staging, &staging->extras[--staging->n_extras]);
    staging->n_extras_taken = 0;
}

oph_status oph_staging_end(struct oph_frame *frame, oph_status status, oph_error *err)
{
    struct oph_staging *staging = frame->staging;
    for (size_t i = 0; status == OPH_OK && i < staging->n_placed; i++)
        status = fetch(frame, &staging->placed[i], err);
    /* Only a wait tells a refusal from a context that an earlier fault has spoiled. */
    staging->has_queued |= status != OPH_OK;
    oph_error later;
    oph_status settled = oph_staging_settle(frame, status == OPH_OK ? err : &later);
    for (; staging->n_placed; staging->n_placed--) {
        const struct placed *placed = &staging->placed[staging->n_placed - 1];
        placed->tensor->data = placed->data;
        /* Before the answer, after which the client may free it. */
        if (placed->borrowed)
            oph_cu.ipc_close(placed->borrowed);
    }
    trim(staging, status == OPH_LIMIT_EXCEEDED);
    return status ?: settled;
}

oph_status oph_staging_kernel(struct oph_frame *frame, const char *name, void **out_kernel,
                              oph_error *err)
{
    void *program = frame->entry->program;
    if (!program || !name)
        return oph_error_set(
            err, OPH_OP_FAILED,
            "it asked for a kernel, which only OpenCL's .cl sources and CUDA's \"program\" give");
    struct oph_staging *staging = frame->staging;
    struct kernel *kernel = staging->kernels;
    while (kernel && (kernel->program != program || !oph_streq(kernel->name, name)))
        kernel = kernel->next;
    if (!kernel) {
        OPH_AUTO_FREE struct kernel *fresh = malloc(sizeof *fresh + strlen(name) + 1);
        if (!fresh)
            return oph_error_no_memory(err);
        *fresh = (struct kernel){staging->kernels, program, NULL};
        stpcpy(fresh->name, name);
        oph_status status = staging->device->ops->kernel_new(program, name, &fresh->handle, err);
        if (status != OPH_OK)
            return oph_error_prefix(err, status, "cannot get the kernel \"%.200s\": ", name);
        kernel = staging->kernels = oph_steal(&fresh);
    }
    *out_kernel = kernel->handle;
    return OPH_OK;
}

oph_status oph_staging_launch(struct oph_frame *frame, const char *name, struct oph_launch launch,
                              size_t n_args, const size_t *sizes, void **addresses, oph_error *err)
{
    void *kernel;
    OPH_TRY(oph_staging_kernel(frame, name, &kernel, err));
    if (!launch.items[0] || !launch.items[1] || !launch.items[2])
        return OPH_OK;
    return frame->staging->device->ops->launch(frame->stream, kernel, launch, n_args, sizes,
                                               addresses, err);
}

void oph_staging_fini(struct oph_frame *frame)
{
    for (struct oph_staging *staging; (staging = frame->stagings); free(staging)) {
        const struct oph_device_ops *ops = staging->device->ops;
        frame->stagings = staging->next;
        oph_device_activate(staging->device, NULL);
        trim(staging, true);
        free(staging->extras);
        for (struct kernel *kernel; (kernel = staging->kernels); free(kernel)) {
            staging->kernels = kernel->next;
            ops->kernel_free(kernel->handle);
        }
        if (staging->stream.handle)
            ops->stream_close(&staging->stream);
    }
}
