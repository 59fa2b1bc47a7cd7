/* A call on OpenCL, beside a bare launch and wait of the same kernel in this process. */
#include "bench.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define ROUNDS 41
#define BLOCK 256
#define SOURCE                                                                                     \
    "__kernel void count(__global int *x, long n) "                                                \
    "{ long i = get_global_id(0); if (i < n) x[i]++; }"

struct bare {
    cl_command_queue queue;
    cl_kernel kernel;
    size_t n_items, block;
};

static void launch_and_wait(void *state)
{
    const struct bare *bare = state;
    INSIST(clEnqueueNDRangeKernel(bare->queue, bare->kernel, 1, NULL, &bare->n_items, &bare->block,
                                  0, NULL, NULL) == CL_SUCCESS &&
               clFinish(bare->queue) == CL_SUCCESS,
           "the bare launch failed");
}

static void call(void *state)
{
    struct host *host = state;
    oph_error err;
    MUST(oph_execute(host->op, (const oph_tensor *const *)host->tensors, 1, NULL, 0, NULL, &err));
}

static void check_counts(const int32_t *counts, size_t n_items, int expected)
{
    for (size_t i = 0; i < n_items; i++)
        INSIST(counts[i] == expected, "item %zu is %d, expected %d", i, counts[i], expected);
}

/* The peer has its buffer and arguments set once, and the driver's default settings. */
static void compare(struct host *host, struct bare bare, cl_context context, int64_t n_items,
                    int batch, const char *size)
{
    oph_error err;
    const size_t size_bytes = (size_t)n_items * sizeof(int32_t);
    MUST(
        oph_tensor_new_on(host->connection, "opencl", OPH_INT32, 1, &n_items, host->tensors, &err));
    memset(host->tensors[0]->data, 0, size_bytes);
    cl_mem buffer =
        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size_bytes, host->tensors[0]->data, NULL);
    clSetKernelArg(bare.kernel, 0, sizeof(cl_mem), &buffer);
    clSetKernelArg(bare.kernel, 1, sizeof n_items, &n_items);
    bare.n_items = (size_t)n_items;
    bare.block = OPH_MIN(bare.n_items, BLOCK);

    const struct subject subjects[] = {{call, host}, {launch_and_wait, &bare}};
    static struct samples times[2], round_times, ratios;
    times[0].count = times[1].count = ratios.count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double ns[2];
        for (int turn = 0; turn < 2; turn++) {
            int side = (round + turn) % 2;
            round_times.count = 0;
            measure(subjects[side], 1, batch, 0, NULL);
            measure(subjects[side], 5, batch, 0, &round_times);
            samples_add(&times[side], ns[side] = samples_median(&round_times));
        }
        samples_add(&ratios, ns[0] / ns[1]);
    }
    check_counts(host->tensors[0]->data, bare.n_items, ROUNDS * 6 * batch);
    memset(host->tensors[0]->data, 0, size_bytes);
    clEnqueueReadBuffer(bare.queue, buffer, CL_TRUE, 0, size_bytes, host->tensors[0]->data, 0, NULL,
                        NULL);
    check_counts(host->tensors[0]->data, bare.n_items, ROUNDS * 6 * batch);
    clReleaseMemObject(buffer);
    oph_tensor_free(oph_steal(&host->tensors[0]));

    char what[64];
    snprintf(what, sizeof what, "%s: a call", size);
    report_figure(what, samples_median(&times[0]) / 1e3, "us");
    snprintf(what, sizeof what, "%s: a bare launch and wait", size);
    report_figure(what, samples_median(&times[1]) / 1e3, "us");
    snprintf(what, sizeof what, "%s: the call against that", size);
    report_target(what, samples_median(&ratios), "x", "<=", 1.5);
}

void bench_opencl(void)
{
    report_heading("A call on OpenCL");
    struct host host = {0};
    oph_error err;
    MUST(oph_connect(OPH_CONNECT_OPTIONS(.plugins = (const char *[]){BENCH_OPS}, .n_plugins = 1),
                     &host.connection, &err));
    MUST(oph_define(host.connection,
                    "ops: {count: {inputs: {x: {type: 'int32[N]', mutable: true}}, devices: "
                    "{opencl: {args: 'ptr x, int64 N', grid: N, code: '" SOURCE "'}}}}",
                    NULL, &err));
    MUST(oph_bind(host.connection, "count", NULL, 0, &host.op, &err));

    cl_platform_id platform;
    cl_device_id device;
    INSIST(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS &&
               clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS,
           "there is no OpenCL device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &(const char *){SOURCE}, NULL, NULL);
    INSIST(clBuildProgram(program, 1, &device, NULL, NULL, NULL) == CL_SUCCESS,
           "cannot build the kernel");
    struct bare bare = {.queue = clCreateCommandQueue(context, device, 0, NULL),
                        .kernel = clCreateKernel(program, "count", NULL)};
    compare(&host, bare, context, 16, 50, "64 B");
    compare(&host, bare, context, 1 << 16, 20, "256 KiB");
    compare(&host, bare, context, 1 << 24, 1, "64 MiB");
    clReleaseKernel(bare.kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(bare.queue);
    clReleaseContext(context);
    host_close(&host);
}
