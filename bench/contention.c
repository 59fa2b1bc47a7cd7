/* Calls beside a Unix socket's round trip, where spinning could do harm. */
#include "bench.h"

#include <limits.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define N_CLIENTS 8
#define CROWD_US 1000000

/* Each call is timed alone. The mean is given too, since a few stalls can hide behind a median. */
static void compare(const char *title, int n_rounds, int n_calls, unsigned rest_us)
{
    static struct samples calls, medians[2], means[2];
    struct host host;
    struct peer peer;
    peer_start_socket(&peer);
    host_open(&host, 16);
    usleep(100000); /* the daemon may still be loading its bundled plugin */
    const struct subject subjects[] = {host.subject, peer.subject};
    medians[0].count = medians[1].count = means[0].count = means[1].count = 0;
    for (int turn = 0; turn < 2 * n_rounds; turn++) {
        int which = (turn ^ turn / 2) & 1;
        calls.count = 0;
        measure(subjects[which], n_calls, 1, rest_us, &calls);
        double sum = 0;
        for (size_t i = 0; i < calls.count; i++)
            sum += calls.values[i];
        samples_add(&medians[which], samples_median(&calls) / 1000);
        samples_add(&means[which], sum / n_calls / 1000);
    }
    host_close(&host);
    peer_stop(&peer);

    report_heading(title);
    report_figure("Unix socket", samples_median(&medians[1]), "us");
    report_figure("ophost", samples_median(&medians[0]), "us");
    report_target("  ratio of the medians",
                  samples_median(&medians[0]) / samples_median(&medians[1]), "x", "<=", 1.3);
    report_figure("  ratio of the means", samples_median(&means[0]) / samples_median(&means[1]),
                  "x");
}

struct crowd {
    _Atomic int n_ready;
    struct {
        _Alignas(128) _Atomic uint64_t n_calls;
    } clients[N_CLIENTS];
};

__attribute__((noreturn)) static void be_client(struct crowd *crowd, size_t index,
                                                const char *address)
{
    struct host host;
    struct peer peer;
    if (address)
        host_join(&host, address, 16);
    else
        peer_start_socket(&peer);
    struct subject subject = address ? host.subject : peer.subject;
    crowd->n_ready++;
    for (uint64_t count = 1;; count++) {
        subject.step(subject.state);
        atomic_store_explicit(&crowd->clients[index].n_calls, count, memory_order_relaxed);
    }
}

static double total_calls(struct crowd *crowd)
{
    uint64_t total = 0;
    for (size_t i = 0; i < N_CLIENTS; i++)
        total += crowd->clients[i].n_calls;
    return (double)total;
}

/* Thousands of calls a second, on the daemon at the address or else on sockets. */
static double crowd_rate(const char *address)
{
    struct crowd *crowd =
        mmap(NULL, sizeof *crowd, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    INSIST(crowd != MAP_FAILED, "cannot map the counters");
    pid_t pids[N_CLIENTS];
    for (size_t i = 0; i < N_CLIENTS; i++)
        if ((pids[i] = fork_child()) == 0)
            be_client(crowd, i, address);
    for (uint64_t until = oph_deadline_in(30); crowd->n_ready < N_CLIENTS; usleep(10000))
        INSIST(oph_now_ns() < until, "a client did not start");
    double before = total_calls(crowd);
    uint64_t start = oph_now_ns();
    usleep(CROWD_US);
    double rate = (total_calls(crowd) - before) * 1e6 / (double)(oph_now_ns() - start);
    for (size_t i = 0; i < N_CLIENTS; i++)
        end_child(pids[i]);
    munmap(crowd, sizeof *crowd);
    return rate;
}

static void compare_crowds(void)
{
    static struct samples ours, theirs;
    struct host host;
    host_open(&host, 16);
    char address[PATH_MAX];
    oph_connection_address(host.connection, address, sizeof address);
    for (int round = 0; round < 5; round++) {
        samples_add(&ours, crowd_rate(address));
        samples_add(&theirs, crowd_rate(NULL));
    }
    host_close(&host);
    report_heading("Eight clients on two CPUs");
    report_figure("eight socket pairs", samples_median(&theirs), "k/s");
    report_figure("ophost", samples_median(&ours), "k/s");
    report_target("  ratio", samples_median(&ours) / samples_median(&theirs), "x", ">=", 1);
}

void bench_contention(void)
{
    compare("After 10 ms of rest", 20, 20, 10000);

    use_cpu(0);
    compare("Both ends on one CPU", 20, 5000, 0);
    use_cpu(-1);

    pid_t busy[2];
    for (size_t i = 0; i < OPH_COUNT(busy); i++)
        for (busy[i] = fork_child(); busy[i] == 0;)
            continue;
    compare("Beside two busy processes", 40, 5000, 0);
    for (size_t i = 0; i < OPH_COUNT(busy); i++)
        end_child(busy[i]);

    compare_crowds();
}
