/* What it costs to start a private daemon, and to leave it at rest. */
#include "bench.h"

#define REST_S 6

static double cpu_ms(json_int_t pid)
{
    clockid_t clock;
    struct timespec used;
    INSIST(clock_getcpuclockid((pid_t)pid, &clock) == 0 && clock_gettime(clock, &used) == 0,
           "cannot read the CPU time of process %lld", pid);
    return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

static void measure_rest(void)
{
    struct host host;
    host_open(&host, 16);
    measure(host.subject, 1, 100000, 0, NULL);
    sleep(1);
    json_auto_t *status = status_of(host.connection);
    json_int_t daemon = 0, worker = 0;
    INSIST(json_unpack(status, "{s:I, s:[{s:I}!]}", "pid", &daemon, "workers", "pid", &worker) == 0,
           "expected a daemon with one worker");
    double daemon_ms = cpu_ms(daemon), worker_ms = cpu_ms(worker);
    sleep(REST_S);
    report_figure("at rest, the daemon's CPU, for its rescans",
                  (cpu_ms(daemon) - daemon_ms) / REST_S / 10, "%");
    report_target("at rest, the worker's CPU", (cpu_ms(worker) - worker_ms) / REST_S / 10, "%",
                  "<=", 0);
    report_target("the daemon's resident memory", memory_mib(daemon, "VmRSS:"), "MiB", "<=", 10);
    report_target("the worker's resident memory", memory_mib(worker, "VmRSS:"), "MiB", "<=", 5);
    host_close(&host);
}

void bench_start(void)
{
    static struct samples starts;
    for (int round = -1; round < 21; round++) {
        struct host host;
        uint64_t start = oph_now_ns();
        host_open(&host, 16);
        if (round >= 0) /* the first warms the cache */
            samples_add(&starts, (double)(oph_now_ns() - start) / 1e6);
        host_close(&host);
        usleep(50000);
    }
    report_heading("A private daemon");
    report_target("from its start to the first result, warm cache", samples_median(&starts), "ms",
                  "<=", 50);
    measure_rest();
}
