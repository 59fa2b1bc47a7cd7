/* What the features of the op model cost a call, and what they cost an op that has none. Each ratio
 * is taken within one short round. */
#include "bench.h"

#define ROUNDS 41
#define BATCHES 50
#define FLOATS 16

struct caller {
    const char *op_name;
    bool as_list, alternates;
    oph_op *op;
    float *data[3];
    unsigned n_calls;
};

static void call_add(void *state)
{
    static const int64_t shapes[2][2] = {{FLOATS}, {2, FLOATS / 2}};
    struct caller *caller = state;
    int32_t rank = caller->alternates ? (int32_t)(++caller->n_calls % 2) + 1 : 1;
    oph_tensor tensors[3];
    for (size_t i = 0; i < OPH_COUNT(tensors); i++)
        tensors[i] = oph_tensor_wrap(caller->data[i], OPH_FLOAT32, rank, shapes[rank - 1]);
    oph_tensor list = oph_tensor_list_wrap(tensors, 2);
    const oph_tensor *inputs[] = {caller->as_list ? &list : &tensors[0], &tensors[1]};
    oph_error err;
    MUST(oph_execute(caller->op, inputs, caller->as_list ? 1 : 2, (oph_tensor *[]){&tensors[2]}, 1,
                     NULL, &err));
}

/* The sums are checked outside the timing, since reading them would add to every kind of call. */
static double time_adds(struct caller *caller)
{
    static float offset;
    offset++;
    for (int i = 0; i < FLOATS; i++) {
        caller->data[0][i] = (float)i;
        caller->data[1][i] = offset;
    }
    double ns = median_step_ns((struct subject){call_add, caller}, BATCHES);
    for (int twice = 0; twice < 2; twice++) {
        for (int i = 0; i < FLOATS; i++)
            INSIST(caller->data[2][i] == (float)i + offset, "%s is wrong", caller->op_name);
        memset(caller->data[2], 0, FLOATS * sizeof(float));
        call_add(caller);
    }
    return ns;
}

/* target is 0 for a row that has none. */
static void compare(const char *what, struct host *host, struct caller caller, double target)
{
    struct caller native = {.op_name = "add", .alternates = caller.alternates};
    oph_error err;
    MUST(oph_bind(host->connection, caller.op_name, NULL, 0, &caller.op, &err));
    MUST(oph_bind(host->connection, native.op_name, NULL, 0, &native.op, &err));
    for (size_t i = 0; i < OPH_COUNT(caller.data); i++)
        caller.data[i] = native.data[i] = host->tensors[i]->data;
    static struct samples times, ratios;
    times.count = ratios.count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double native_ns = time_adds(&native), ns = time_adds(&caller);
        samples_add(&times, ns);
        samples_add(&ratios, ns / native_ns);
    }
    report_figure(what, samples_median(&times), "ns");
    if (target > 0)
        report_target("  over the native form", samples_median(&ratios), "x", "<=", target);
    else
        report_figure("  over the native form", samples_median(&ratios), "x");
    oph_op_free(caller.op);
    oph_op_free(native.op);
}

/* By now that worker has served each feature. */
static void compare_empty_ops(struct host *host)
{
    struct host beside = *host;
    beside.subject.state = &beside;
    oph_error err;
    MUST(oph_bind(host->connection, "nothing_beside", NULL, 0, &beside.op, &err));
    static struct samples times, ratios;
    for (int round = 0; round < 3 * ROUNDS; round++) {
        double alone_ns = median_step_ns(host->subject, BATCHES);
        double ns = median_step_ns(beside.subject, BATCHES);
        samples_add(&times, ns);
        samples_add(&ratios, ns / alone_ns);
    }
    report_figure("an empty op with no feature, in their plugin", samples_median(&times), "ns");
    /* The two should be equal. The margin is for the noise between two workers. */
    report_target("  over the same in a plugin with none", samples_median(&ratios), "x",
                  "<=", 1.05);
    uint64_t before = counters.allocations;
    measure(beside.subject, 1, 100000, 0, NULL);
    report_target("  its allocations in 100,000 calls", (double)(counters.allocations - before), "",
                  "<=", 0);
    oph_op_free(beside.op);
}

void bench_model(void)
{
    struct host host;
    oph_error err;
    host_open(&host, FLOATS);
    MUST(oph_load(host.connection, BENCH_MODEL_OPS, NULL, &err));
    const struct {
        const char *what;
        struct caller caller;
        double target;
    } rows[] = {
        {"flat, with declared inputs", {.op_name = "flat_declared"}, 1.5},
        {"flat, with declared inputs whose ranks alternate",
         {"flat_declared", .alternates = true},
         1.5},
        {"flat, with any inputs", {.op_name = "flat_open"}, 1.5},
        {"flat, with any inputs whose ranks alternate", {"flat_open", .alternates = true}, 1.5},
        {"the inputs as a list", {"add_list", .as_list = true}, 0},
        {"an infer hook", {.op_name = "add_inferred"}, 0},
        {"an infer hook, and ranks that alternate", {"add_inferred", .alternates = true}, 0},
        {"a stateful op", {.op_name = "add_stateful"}, 0}};
    report_heading("The op model: adding two shared vectors of 64 B");
    for (size_t i = 0; i < OPH_COUNT(rows); i++)
        compare(rows[i].what, &host, rows[i].caller, rows[i].target);
    compare_empty_ops(&host);
    host_close(&host);
}
