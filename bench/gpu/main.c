/* What a call on a GPU costs beside a launch and wait in this process, and what a worker takes of
 * the GPU's memory. With --name, it only says which GPU it would use. */
#include "measure.h"

#include "protocol/cuda_driver.h"

#include <dlfcn.h>
#include <ophost/ophost.h>

#define MUST(call) INSIST((call) == OPH_OK, "%s: %s", #call, err.message)
#define MUST_CU(call) MUST(oph_cu_check(oph_cu.call, "the driver failed", &err))

enum {
    ROUNDS = 41,
    BATCH = 100,
    REST_US = 10000,
    N_WORKERS = 3
};

static const char count_ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                                ".visible .entry count(.param .u64 x, .param .u64 y)\n{\n"
                                ".reg .b64 %rd<5>;\n"
                                "ld.param.u64 %rd1, [x];\nld.param.u64 %rd2, [y];\n"
                                "ld.u64 %rd3, [%rd1];\nld.u64 %rd4, [%rd2];\n"
                                "add.s64 %rd4, %rd4, %rd3;\nst.u64 [%rd2], %rd4;\nret;\n}\n";

static oph_error err;

/* Both routes add x, which is 1, to y. */
struct counter {
    oph_connection *connection;
    oph_op *op;
    oph_cu_function kernel;
    oph_cu_stream stream;
    oph_tensor *x, *y;
    int64_t steps;
};

static oph_connection *connect_new(void)
{
    oph_connection *connection;
    MUST(oph_connect(OPH_CONNECT_OPTIONS(.plugins = (const char *[]){BENCH_OPS}, .n_plugins = 1),
                     &connection, &err));
    return connection;
}

static oph_tensor *scalar_new(oph_connection *connection, int64_t value)
{
    const int64_t one = 1;
    oph_tensor *tensor, from = oph_tensor_wrap(&value, OPH_INT64, 1, &one);
    MUST(oph_tensor_new_on(connection, "cuda", OPH_INT64, 1, &one, &tensor, &err));
    MUST(oph_tensor_copy(connection, tensor, &from, NULL, &err));
    return tensor;
}

static void call_worker(void *state)
{
    struct counter *counter = state;
    MUST(oph_execute(counter->op, (const oph_tensor *[]){counter->x}, 1, &counter->y, 1, NULL,
                     &err));
    counter->steps++;
}

static void launch_here(void *state)
{
    struct counter *counter = state;
    void *arguments[] = {&counter->x->data, &counter->y->data};
    MUST_CU(launch(counter->kernel, 1, 1, 1, 1, 1, 1, 0, counter->stream, arguments, NULL));
    MUST_CU(stream_wait(counter->stream));
    counter->steps++;
}

static void compare_routes(struct counter *counter, const char *title, int batch, unsigned rest_us)
{
    static struct samples times[2], ratios;
    const struct subject routes[] = {{launch_here, counter}, {call_worker, counter}};
    times[0].count = times[1].count = ratios.count = 0;
    unsigned seed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0, first = rand_r(&seed) % 2; i < 2; i++) {
            /* The GPU takes time to change from one process to the other, which is left out. */
            measure(routes[i ^ first], 1, 1 + batch / 4, 0, NULL);
            measure(routes[i ^ first], 1, batch, rest_us, &times[i ^ first]);
        }
        samples_add(&ratios, times[1].values[round] / times[0].values[round]);
    }
    report_heading(title);
    report_figure("launch and wait in this process", samples_median(&times[0]) / 1000, "us");
    report_figure("ophost, on tensors that stay on the GPU", samples_median(&times[1]) / 1000,
                  "us");
    report_figure("ophost against the launch", samples_median(&ratios), "x");
}

/* As a service does whose model runs between its calls. */
static void take_turns(void *state)
{
    launch_here(state);
    call_worker(state);
}

static void bench_round_trip(void)
{
    struct counter counter = {.connection = connect_new()};
    oph_cu_module module;
    MUST(oph_bind(counter.connection, "count", NULL, 0, &counter.op, &err));
    MUST_CU(module_load(&module, count_ptx));
    MUST_CU(function_find(&counter.kernel, module, "count"));
    MUST_CU(stream_new(&counter.stream, OPH_CU_STREAM_NON_BLOCKING));
    counter.x = scalar_new(counter.connection, 1);
    counter.y = scalar_new(counter.connection, 0);

    compare_routes(&counter, "An empty kernel, back to back", BATCH, 0);
    compare_routes(&counter, "An empty kernel, after 10 ms of rest", 1, REST_US);
    report_heading("An empty kernel in each process in turn");
    report_figure("one launch here and one call",
                  median_step_ns((struct subject){take_turns, &counter}, 5) / 1000, "us");

    int64_t counted;
    oph_tensor result = oph_tensor_wrap(&counted, OPH_INT64, 1, counter.y->shape);
    MUST(oph_tensor_copy(counter.connection, &result, counter.y, NULL, &err));
    INSIST(counted == counter.steps, "%ld kernels ran, not %ld", counted, counter.steps);
    oph_tensor_free(counter.x);
    oph_tensor_free(counter.y);
    oph_op_free(counter.op);
    oph_disconnect(counter.connection);
}

static double free_mib(void)
{
    oph_cu_result (*ask)(size_t *, size_t *) =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemGetInfo_v2");
    size_t free_bytes, all_bytes;
    INSIST(ask && !ask(&free_bytes, &all_bytes), "cannot ask for the GPU's free memory");
    return (double)free_bytes / (1 << 20);
}

/* The tensors come first, so that only the worker's context and code are counted. It comes before
 * any worker has ended, whose memory could return meanwhile. */
static void bench_memory(oph_connection *connections[N_WORKERS])
{
    report_heading("A worker's GPU memory, after one softmax");
    for (int i = 0; i < N_WORKERS; i++) {
        oph_op *op;
        connections[i] = connect_new();
        oph_tensor *x = scalar_new(connections[i], 0), *y = scalar_new(connections[i], 0);
        oph_tensor from = *x, to = *y;
        from.dtype = to.dtype = OPH_FLOAT64;
        const double before = free_mib();
        MUST(oph_bind(connections[i], "softmax", NULL, 0, &op, &err));
        MUST(oph_execute(op, (const oph_tensor *[]){&from}, 1, (oph_tensor *[]){&to}, 1, NULL,
                         &err));
        char what[32];
        snprintf(what, sizeof what, "worker %d", i + 1);
        report_figure(what, before - free_mib(), "MiB");

        double probability;
        oph_tensor result = oph_tensor_wrap(&probability, OPH_FLOAT64, 1, to.shape);
        MUST(oph_tensor_copy(connections[i], &result, &to, NULL, &err));
        INSIST(probability == 1, "softmax gave %g, not 1", probability);
        oph_op_free(op);
        oph_tensor_free(x);
        oph_tensor_free(y);
    }
}

int main(int argc, char **argv)
{
    INSIST(argc == 1 || (argc == 2 && oph_streq(argv[1], "--name")), "usage: %s [--name]", argv[0]);
    const struct oph_gpu *gpu;
    INSIST(oph_gpu_find(0, &gpu, &err) == OPH_OK, "%s", err.message);
    if (argc == 2) {
        char name[256];
        MUST_CU(device_name(name, sizeof name, gpu->handle));
        return printf("GPU: %s\n", name) < 0;
    }
    MUST_CU(context_set(gpu->context));
    printf("Medians of %d paired, shuffled rounds\n", ROUNDS);
    oph_connection *connections[N_WORKERS];
    bench_memory(connections);
    for (int i = 0; i < N_WORKERS; i++)
        oph_disconnect(connections[i]);
    bench_round_trip();
    return 0;
}
