/* OpenCL devices. */
#include "device.h"
#include "opencl_driver.h"

struct own {
    cl_device_id id;
    cl_context context;
};

static const struct own *own_of(const struct oph_open_device *device)
{
    return device->own;
}

static oph_status describe(int number, struct oph_device_facts *out_facts, oph_error *err)
{
    static const char what[] = "cannot ask about an OpenCL device";
    cl_device_id id;
    OPH_TRY(oph_opencl_find(number, &id, err));
    char version[192], driver[96];
    cl_ulong memory_bytes;
    OPH_CL_TRY(GetDeviceInfo(id, CL_DEVICE_NAME, 200, out_facts->model, NULL), what);
    OPH_CL_TRY(GetDeviceInfo(id, CL_DEVICE_VERSION, sizeof version, version, NULL), what);
    OPH_CL_TRY(GetDeviceInfo(id, CL_DRIVER_VERSION, sizeof driver, driver, NULL), what);
    OPH_CL_TRY(
        GetDeviceInfo(id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof memory_bytes, &memory_bytes, NULL),
        what);
    out_facts->memory_bytes = memory_bytes;
    snprintf(out_facts->target, sizeof out_facts->target, "%.200s, %s, %s", out_facts->model,
             version, driver);
    return OPH_OK;
}

static oph_status stream_open(struct oph_stream *stream, oph_error *err)
{
    const struct own *own = own_of(stream->device);
    cl_int code;
    stream->handle = oph_cl.CreateCommandQueue(own->context, own->id, 0, &code);
    return oph_cl_check(code, "cannot make a queue", err);
}

static void stream_close(struct oph_stream *stream)
{
    oph_cl.ReleaseCommandQueue(stream->handle);
}

static oph_status buffer_new(const struct oph_open_device *device, void *over, size_t size_bytes,
                             void **out_buffer, oph_error *err)
{
    cl_int code;
    *out_buffer = oph_cl.CreateBuffer(own_of(device)->context,
                                      CL_MEM_READ_WRITE | (over ? CL_MEM_USE_HOST_PTR : 0),
                                      size_bytes, over, &code);
    return oph_cl_check(code, "the driver refused", err);
}

static void buffer_free(void *buffer)
{
    oph_cl.ReleaseMemObject(buffer);
}

/* The standard lets a driver keep a copy of the memory that a buffer lies over, and no query tells.
 * So this has the device move a byte that was written late, at the least alignment that is used. */
static bool shares_memory(struct oph_open_device *device)
{
    cl_device_type type = 0;
    oph_cl.GetDeviceInfo(own_of(device)->id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    const char *copies = getenv("OPHOST_OPENCL_COPIES");
    if (!(type & CL_DEVICE_TYPE_CPU) || oph_streq(copies, "1"))
        return false;
    static _Alignas(64) char bytes[4];
    void *from = NULL, *to = NULL;
    bool shares = buffer_new(device, bytes + 1, 1, &from, NULL) == OPH_OK &&
                  buffer_new(device, bytes + 3, 1, &to, NULL) == OPH_OK;
    for (int round = 0; shares && round < 2; round++) {
        bytes[1]++;
        shares = oph_cl.EnqueueCopyBuffer(device->stream.handle, from, to, 0, 0, 1, 0, NULL,
                                          NULL) == CL_SUCCESS &&
                 oph_cl.Finish(device->stream.handle) == CL_SUCCESS && bytes[3] == bytes[1];
    }
    if (from)
        buffer_free(from);
    if (to)
        buffer_free(to);
    return shares;
}

static oph_status open_device(struct oph_open_device *device, oph_error *err)
{
    static struct own owns[OPH_MAX_DEVICES];
    struct own *own = &owns[device->id.device_id];
    OPH_TRY(oph_opencl_find(device->id.device_id, &own->id, err));
    cl_int code = CL_SUCCESS;
    own->context = own->context ?: oph_cl.CreateContext(NULL, 1, &own->id, NULL, NULL, &code);
    OPH_TRY(oph_cl_check(code, "cannot make an OpenCL context", err));
    device->own = own;
    OPH_TRY(stream_open(&device->stream, err));
    device->shares_memory = shares_memory(device);
    return OPH_OK;
}

/* Drivers for GPUs report an illegal access in one of these two ways, and then fail for good. */
static oph_status judge(cl_int finished, cl_int outcome, oph_error *err)
{
    oph_status status = oph_cl_check(finished ?: outcome, "the device reported an error", err);
    bool is_lost = status == OPH_OP_FAILED && (finished || outcome == CL_OUT_OF_RESOURCES);
    return is_lost ? OPH_OP_CRASHED : status;
}

/* clFinish says nothing of a command that failed; only an event does. */
static oph_status wait_for_stream(struct oph_stream *stream, oph_error *err)
{
    cl_event last = oph_steal(&stream->last_launch);
    cl_int outcome =
        last ? CL_SUCCESS : oph_cl.EnqueueMarkerWithWaitList(stream->handle, 0, NULL, &last);
    cl_int finished = oph_cl.Finish(stream->handle);
    if (outcome == CL_SUCCESS) {
        oph_cl.GetEventInfo(last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof outcome, &outcome,
                            NULL);
        oph_cl.ReleaseEvent(last);
    }
    return judge(finished, OPH_MIN(outcome, CL_SUCCESS), err);
}

static oph_status wait_for_all(struct oph_stream *stream, oph_error *err)
{
    oph_status status = wait_for_stream(stream, err);
    cl_int finished = oph_opencl_finish_queues();
    return finished ? judge(finished, CL_SUCCESS, err) : status;
}

static oph_status upload(struct oph_stream *stream, void *buffer, const void *host,
                         size_t size_bytes, oph_error *err)
{
    OPH_CL_TRY(
        EnqueueWriteBuffer(stream->handle, buffer, CL_FALSE, 0, size_bytes, host, 0, NULL, NULL),
        "cannot copy to the device");
    return OPH_OK;
}

static oph_status download(struct oph_stream *stream, void *host, void *buffer, size_t size_bytes,
                           oph_error *err)
{
    OPH_CL_TRY(
        EnqueueReadBuffer(stream->handle, buffer, CL_FALSE, 0, size_bytes, host, 0, NULL, NULL),
        "cannot copy from the device");
    return OPH_OK;
}

static oph_status fill(struct oph_stream *stream, void *buffer, size_t size_bytes,
                       const void *element, size_t element_bytes, oph_error *err)
{
    OPH_CL_TRY(EnqueueFillBuffer(stream->handle, buffer, element, element_bytes, 0, size_bytes, 0,
                                 NULL, NULL),
               "cannot fill an output on the device");
    return OPH_OK;
}

static oph_status program_load(const struct oph_open_device *device, const void *bytes,
                               size_t size_bytes, void **out_program, oph_error *err)
{
    static const char what[] = "the device cannot load the op's kernels";
    const struct own *own = own_of(device);
    const unsigned char *binary = bytes;
    cl_int code;
    *out_program = oph_cl.CreateProgramWithBinary(own->context, 1, &own->id, &size_bytes, &binary,
                                                  NULL, &code);
    if (code != CL_SUCCESS)
        oph_cl_error(code, what, err);
    else if ((code = oph_cl.BuildProgram(*out_program, 1, &own->id, NULL, NULL, NULL)))
        oph_error_prepend(err, oph_opencl_build_error(*out_program, own->id, code, err),
                          "%s: ", what);
    return code == CL_SUCCESS ? OPH_OK : oph_error_prefix(err, OPH_BUILD_ERROR, "%s", "");
}

static oph_status kernel_new(void *program, const char *name, void **out_kernel, oph_error *err)
{
    cl_int code;
    *out_kernel = oph_cl.CreateKernel(program, name, &code);
    return oph_cl_check(code, "the driver refused", err);
}

static void kernel_free(void *kernel)
{
    oph_cl.ReleaseKernel(kernel);
}

static oph_status choose_block(const struct own *own, cl_kernel kernel, struct oph_launch *launch,
                               oph_error *err)
{
    static const char what[] = "cannot ask about the kernel";
    size_t most;
    OPH_CL_TRY(GetKernelWorkGroupInfo(kernel, own->id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                      sizeof launch->block, launch->block, NULL),
               what);
    OPH_CL_TRY(GetKernelWorkGroupInfo(kernel, own->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof most,
                                      &most, NULL),
               what);
    oph_launch_choose_block(launch, most);
    return OPH_OK;
}

/* Some drivers would rather abort at the launch. */
static oph_status set_shared(const struct own *own, cl_kernel kernel, cl_uint position,
                             size_t size_bytes, oph_error *err)
{
    cl_ulong most = 0;
    oph_cl.GetDeviceInfo(own->id, CL_DEVICE_LOCAL_MEM_SIZE, sizeof most, &most, NULL);
    if (size_bytes > most)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "\"shared_bytes\" is %zu, and the device has %llu", size_bytes,
                             (unsigned long long)most);
    return oph_cl_check(oph_cl.SetKernelArg(kernel, position, OPH_MAX(size_bytes, 1), NULL),
                        "cannot give the kernel its \"shared_bytes\"", err);
}

static oph_status launch_kernel(struct oph_stream *stream, void *kernel, struct oph_launch launch,
                                size_t n_args, const size_t *sizes, void **addresses,
                                oph_error *err)
{
    const struct own *own = own_of(stream->device);
    for (cl_uint i = 0; i < n_args; i++)
        OPH_CL_TRY(SetKernelArg(kernel, i, sizes[i], addresses[i]),
                   "cannot give the kernel an argument");
    if (launch.has_shared)
        OPH_TRY(set_shared(own, kernel, (cl_uint)n_args, launch.shared_bytes, err));
    if (!launch.block[0])
        OPH_TRY(choose_block(own, kernel, &launch, err));
    size_t items[OPH_LAUNCH_AXES];
    for (int axis = 0; axis < OPH_LAUNCH_AXES; axis++)
        items[axis] = oph_launch_blocks(&launch, axis) * launch.block[axis];
    cl_event event;
    cl_int code = oph_cl.EnqueueNDRangeKernel(stream->handle, kernel, (cl_uint)launch.n_axes, NULL,
                                              items, launch.block, 0, NULL, &event);
    if (code == CL_SUCCESS) {
        if (stream->last_launch)
            oph_cl.ReleaseEvent(stream->last_launch);
        stream->last_launch = event;
        return OPH_OK;
    }
    char what[256];
    snprintf(what, sizeof what, "cannot launch %zu x %zu x %zu items in blocks of %zu x %zu x %zu",
             items[0], items[1], items[2], launch.block[0], launch.block[1], launch.block[2]);
    return oph_cl_error(code, what, err);
}

const struct oph_device_ops oph_opencl_ops = {.wait = wait_for_stream,
                                              .count = oph_opencl_count,
                                              .describe = describe,
                                              .open = open_device,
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
