/* What the sandbox and the metrics add to a call and to a worker's start. Each figure pairs a
 * daemon that has them with one that does not, within one short round, and the two take turns to go
 * first. */
#include "bench.h"

#define ROUNDS 61
#define BATCH 100
#define BATCHES 100

enum {
    OFF,
    ON
};

/* A new connection gets a new worker, whose place on the CPUs is drawn afresh. */
static void time_worker(const char *address, double *out_start_ms, double *out_call_ns)
{
    struct host host;
    uint64_t start = oph_now_ns();
    host_join(&host, address, 16);
    *out_start_ms = (double)(oph_now_ns() - start) / 1e6;
    static struct samples calls;
    calls.count = 0;
    measure(host.subject, BATCHES, BATCH, 0, NULL);
    measure(host.subject, BATCHES, BATCH, 0, &calls);
    *out_call_ns = samples_median(&calls);
    host_close(&host);
    usleep(10000);
}

/* Its address is the sandbox's mode. */
static pid_t start_daemon(const char *mode, const char *flag)
{
    pid_t daemon =
        start_program((const char *[]){BENCH_DAEMON, "--address", mode, "--state", mode,
                                       "--plugins", BENCH_OPS, "--sandbox", mode, flag, NULL});
    struct host host;
    host_join(&host, mode, 16);
    json_auto_t *status = status_of(host.connection);
    const json_t *sandbox = json_object_get(status, "sandbox");
    INSIST(oph_streq(json_string_value(json_object_get(sandbox, "mode")), mode),
           "the daemon's sandbox is not %s", mode);
    if (oph_streq(mode, "on"))
        report_figure("features that this kernel lacks",
                      (double)json_array_size(json_object_get(sandbox, "lacking")), "");
    host_close(&host);
    return daemon;
}

void bench_sandbox(void)
{
    report_heading("The sandbox and the metrics together");
    static const char *const addresses[] = {[OFF] = "off", [ON] = "on"};
    pid_t daemons[] = {start_daemon("off", "--no-stats"), start_daemon("on", NULL)};

    static struct samples starts[2], calls[2], added, ratios;
    for (int round = 0; round < ROUNDS; round++) {
        double start_ms[2], call_ns[2];
        for (int turn = 0; turn < 2; turn++) {
            int side = (round + turn) % 2;
            time_worker(addresses[side], &start_ms[side], &call_ns[side]);
            samples_add(&starts[side], start_ms[side]);
            samples_add(&calls[side], call_ns[side]);
        }
        samples_add(&added, start_ms[ON] - start_ms[OFF]);
        samples_add(&ratios, call_ns[ON] / call_ns[OFF]);
    }
    report_figure("a back-to-back call, off", samples_median(&calls[OFF]), "ns");
    report_figure("a back-to-back call, on", samples_median(&calls[ON]), "ns");
    report_target("on against off", samples_median(&ratios), "x", "<=", 1.1);
    report_figure("from connecting to a new worker's first result, off",
                  samples_median(&starts[OFF]), "ms");
    report_figure("from connecting to a new worker's first result, on", samples_median(&starts[ON]),
                  "ms");
    report_target("added to a worker's start", samples_median(&added), "ms", "<=", 5);
    end_child(daemons[ON]);
    end_child(daemons[OFF]);
}
