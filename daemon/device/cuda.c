/* CUDA devices, through the driver API. */
#include "device.h"
#include "protocol/cuda_driver.h"

/* A kernel must ask before it may have more. */
#define USUAL_SHARED_BYTES (48 * OPH_KIB)

static oph_cu_pointer pointer_of(const void *buffer)
{
    return (uintptr_t)buffer;
}

static oph_status describe(int number, struct oph_device_facts *out_facts, oph_error *err)
{
    static const char what[] = "cannot ask about a GPU";
    int handle, major, minor;
    size_t memory_bytes;
    OPH_CU_TRY(device_get(&handle, number), what);
    OPH_CU_TRY(device_name(out_facts->model, sizeof out_facts->model, handle), what);
    OPH_CU_TRY(device_memory(&memory_bytes, handle), what);
    OPH_CU_TRY(device_attribute(&major, OPH_CU_CAPABILITY_MAJOR, handle), what);
    OPH_CU_TRY(device_attribute(&minor, OPH_CU_CAPABILITY_MINOR, handle), what);
    out_facts->memory_bytes = memory_bytes;
    snprintf(out_facts->target, sizeof out_facts->target, "sm_%d%d", major, minor);
    return OPH_OK;
}

static oph_status open_gpu(struct oph_open_device *device, oph_error *err)
{
    const struct oph_gpu *gpu;
    OPH_TRY(oph_gpu_find(device->id.device_id, &gpu, err));
    device->own = gpu;
    return OPH_OK;
}

static oph_status activate(const struct oph_open_device *device, oph_error *err)
{
    const struct oph_gpu *gpu = device->own;
    return oph_cu_check(oph_cu.context_set(gpu->context), "cannot activate the GPU", err);
}

/* After an illegal access and its like, every later call gives the same error. */
static oph_status judge(oph_cu_result result, oph_error *err)
{
    oph_status status = oph_cu_check(result, "the GPU reported an error", err);
    return status == OPH_OK || !oph_cu.context_wait() ? status : OPH_OP_CRASHED;
}

/* The op may have made another GPU current. */
static oph_status wait_for_stream(struct oph_stream *stream, oph_error *err)
{
    return activate(stream->device, err) ?: judge(oph_cu.stream_wait(stream->handle), err);
}

static oph_status wait_for_all(struct oph_stream *stream, oph_error *err)
{
    return activate(stream->device, err) ?: judge(oph_cu.context_wait(), err);
}

/* A blocking one, so that what an op puts on the default stream is ordered with it. */
static oph_status stream_open(struct oph_stream *stream, oph_error *err)
{
    oph_cu_stream handle;
    OPH_CU_TRY(stream_new(&handle, 0), "cannot make a stream");
    stream->handle = handle;
    return OPH_OK;
}

static void stream_close(struct oph_stream *stream)
{
    oph_cu.stream_free(stream->handle);
}

static oph_status buffer_new(__attribute__((unused)) const struct oph_open_device *device,
                             __attribute__((unused)) void *over, size_t size_bytes,
                             void **out_buffer, oph_error *err)
{
    oph_cu_pointer pointer;
    OPH_CU_TRY(memory_new(&pointer, size_bytes), "the driver refused");
    *out_buffer = (void *)(uintptr_t)pointer;
    return OPH_OK;
}

static void buffer_free(void *buffer)
{
    oph_cu.memory_free(pointer_of(buffer));
}

static oph_status upload(struct oph_stream *stream, void *buffer, const void *host,
                         size_t size_bytes, oph_error *err)
{
    return oph_cu_check(oph_cu.upload(pointer_of(buffer), host, size_bytes, stream->handle),
                        "cannot copy to the GPU", err);
}

static oph_status download(struct oph_stream *stream, void *host, void *buffer, size_t size_bytes,
                           oph_error *err)
{
    return oph_cu_check(oph_cu.download(host, pointer_of(buffer), size_bytes, stream->handle),
                        "cannot copy from the GPU", err);
}

static oph_status fill(struct oph_stream *stream, void *buffer, size_t size_bytes,
                       const void *element, size_t element_bytes, oph_error *err)
{
    static const char what[] = "cannot fill an output on the GPU";
    const unsigned char *bytes = element;
    oph_cu_pointer start = pointer_of(buffer);
    if (memcmp(bytes, bytes + 1, element_bytes - 1) == 0)
        return oph_cu_check(oph_cu.fill(start, *bytes, size_bytes, stream->handle), what, err);
    OPH_TRY(upload(stream, buffer, element, element_bytes, err));
    for (size_t done = element_bytes; done < size_bytes; done *= 2)
        OPH_CU_TRY(copy(start + done, start, OPH_MIN(done, size_bytes - done), stream->handle),
                   what);
    return OPH_OK;
}

/* Unless memory is short, the fault lies with the plugin. */
static oph_status blame_build(oph_status status, oph_error *err)
{
    return status == OPH_OP_FAILED ? oph_error_prefix(err, OPH_BUILD_ERROR, "%s", "") : status;
}

static oph_status program_load(__attribute__((unused)) const struct oph_open_device *device,
                               const void *bytes, __attribute__((unused)) size_t size_bytes,
                               void **out_program, oph_error *err)
{
    oph_cu_module module = NULL;
    oph_cu_result result = oph_cu.module_load(&module, bytes);
    *out_program = module;
    return blame_build(oph_cu_check(result, "the GPU cannot load the op's kernels", err), err);
}

static oph_status kernel_new(void *program, const char *name, void **out_kernel, oph_error *err)
{
    oph_cu_function function = NULL;
    oph_cu_result result = oph_cu.function_find(&function, program, name);
    *out_kernel = function;
    return blame_build(oph_cu_check(result, "the driver refused", err), err);
}

static void kernel_free(__attribute__((unused)) void *kernel)
{
}

static oph_status launch_kernel(struct oph_stream *stream, void *kernel, struct oph_launch launch,
                                __attribute__((unused)) size_t n_args,
                                __attribute__((unused)) const size_t *sizes, void **addresses,
                                oph_error *err)
{
    int most = 0;
    if (!launch.block[0])
        OPH_CU_TRY(function_get(&most, OPH_CU_FUNCTION_MAX_THREADS, kernel),
                   "cannot ask about the kernel");
    oph_launch_choose_block(&launch, (size_t)most);
    size_t blocks[OPH_LAUNCH_AXES], largest = launch.shared_bytes;
    for (int axis = 0; axis < OPH_LAUNCH_AXES; axis++) {
        blocks[axis] = oph_launch_blocks(&launch, axis);
        largest = OPH_MAX(largest, OPH_MAX(blocks[axis], launch.block[axis]));
    }
    if (largest > INT32_MAX)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "a launch cannot have the size %zu", largest);
    oph_cu_result result = launch.shared_bytes > USUAL_SHARED_BYTES
                               ? oph_cu.function_set(kernel, OPH_CU_FUNCTION_MAX_SHARED_BYTES,
                                                     (int)launch.shared_bytes)
                               : 0;
    result = result
                 ?: oph_cu.launch(kernel, (unsigned)blocks[0], (unsigned)blocks[1],
                                  (unsigned)blocks[2], (unsigned)launch.block[0],
                                  (unsigned)launch.block[1], (unsigned)launch.block[2],
                                  (unsigned)launch.shared_bytes, stream->handle, addresses, NULL);
    if (!result)
        return OPH_OK;
    char what[256];
    snprintf(what, sizeof what,
             "cannot launch %zu x %zu x %zu blocks of %zu x %zu x %zu with %zu shared bytes",
             blocks[0], blocks[1], blocks[2], launch.block[0], launch.block[1], launch.block[2],
             launch.shared_bytes);
    return oph_cu_error(result, what, err);
}

const struct oph_device_ops oph_cuda_ops = {.activate = activate,
                                            .wait = wait_for_stream,
                                            .count = oph_cuda_count,
                                            .describe = describe,
                                            .open = open_gpu,
                                            .wait_for_all = wait_for_all,
                                            .stream_open = stream_open,
                                            .stream_close = stream_close,
                                            .buffer_new = buffer_new,
                                            .buffer_free = buffer_free,
                                            .upload = upload,
                                            .download = download,
                                            .fill = fill,
                                            .program_load = program_load,
                                            .kernel_new = kernel_new,
                                            .kernel_free = kernel_free,
                                            .launch = launch_kernel};
