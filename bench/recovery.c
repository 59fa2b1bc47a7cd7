/* How long a reload, a crash and a deadline take, and what a thousand reloads leave behind. */
#include "bench.h"
#include "ops/ops.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define TIMED_RELOADS 41
#define RELOADS 1000
/* The bundled plugin is in use, so it stays. With its CUDA kernels it takes 6.5 MiB. */
#define CACHE_MIB 8
#define DEADLINE_S 0.05
#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

static double ms_since(uint64_t start_ns)
{
    return (double)(oph_now_ns() - start_ns) / 1e6;
}

OPH_PRINTF(2) static void save(const char *path, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OPH_AUTO_CLOSE int fd = open("draft", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    INSIST(fd >= 0 && vdprintf(fd, format, args) > 0 && rename("draft", path) == 0,
           "cannot save %s", path);
    va_end(args);
}

static void save_edition(int64_t edition)
{
    save("plugins/edited/edited.c",
         "#include <ophost/op.h>\n"
         "int edition(oph_context *ctx, const oph_tensor *x, oph_tensor *y)\n"
         "{ *(int64_t *)y->data = *(int64_t *)x->data + %lld; return 0; }\n",
         (long long)edition);
}

/* The least that any host must do: compile and link the same source with the same optimisation. */
static double time_compiler(void)
{
    uint64_t begin = oph_now_ns();
    int status;
    waitpid(start_program((const char *[]){"cc", "-O3", "-march=native", "-g", "-fPIC", "-shared",
                                           "-I", BENCH_OPS "/../../plugins/include",
                                           "plugins/edited/edited.c", "-o", "edited.so", NULL}),
            &status, 0);
    INSIST(status == 0, "the compiler failed");
    return ms_since(begin);
}

/* Saves, and calls until the new version answers. Gives the time of the call that switched. */
static double reload(oph_op *op, int64_t edition, unsigned pause_us)
{
    oph_error err;
    save_edition(edition);
    for (uint64_t until = oph_deadline_in(60);; usleep(pause_us)) {
        int64_t result;
        uint64_t begin = oph_now_ns();
        MUST(call_scalar(op, 5, &result, NULL, &err));
        if (result == edition + 5)
            return ms_since(begin);
        INSIST(result == edition + 4 && begin < until, "edition %lld did not follow the one before",
               (long long)edition);
    }
}

static void time_reloads(oph_op *op, int64_t *edition)
{
    static struct samples compiles, extras, switches;
    for (int i = 0; i < TIMED_RELOADS; i++) {
        double compile_ms = time_compiler();
        uint64_t begin = oph_now_ns();
        samples_add(&switches, reload(op, ++*edition, 200));
        samples_add(&extras, ms_since(begin) - compile_ms);
        samples_add(&compiles, compile_ms);
        usleep(50000);
    }
    report_heading("A reload, under a call every 0.2 ms");
    report_figure("the compiler alone", samples_median(&compiles), "ms");
    report_target("from the save to the first call, beyond that", samples_median(&extras), "ms",
                  "<=", 100);
    report_target("the call that switches", samples_median(&switches), "ms", "<=", 2);
    report_figure("  the slowest of them", samples_percentile(&switches, 100), "ms");
}

static void time_failures(oph_connection *connection)
{
    static struct samples crashes, nexts, lates;
    oph_error err;
    oph_op *op;
    MUST(oph_bind(connection, "obey", NULL, 0, &op, &err));
    for (int64_t i = 0, echo; i < 82; i++) {
        bool crash = i % 2;
        uint64_t begin = oph_now_ns();
        oph_status status =
            call_scalar(op, crash ? ORDER_CRASH : ORDER_HANG, &echo,
                        OPH_CALL_OPTIONS(.timeout_s = crash ? 0 : DEADLINE_S), &err);
        samples_add(crash ? &crashes : &lates, ms_since(begin) - (crash ? 0 : DEADLINE_S * 1000));
        INSIST(status == (crash ? OPH_OP_CRASHED : OPH_TIMEOUT), "got %s", oph_status_name(status));
        begin = oph_now_ns();
        MUST(call_scalar(op, i, &echo, NULL, &err));
        samples_add(&nexts, ms_since(begin));
        INSIST(echo == i, "the call after a failure gave a wrong result");
    }
    oph_op_free(op);
    report_heading("Failures: the slowest of 41 of each");
    report_target("a crash is reported in", samples_percentile(&crashes, 100), "ms", "<=", 50);
    report_target("a deadline is overrun by", samples_percentile(&lates, 100), "ms", "<=", 20);
    report_target("the next call, after either", samples_percentile(&nexts, 100), "ms", "<=", 20);
}

static double count_fds(json_int_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%lld/fd", pid);
    DIR *folder = opendir(path);
    INSIST(folder, "cannot list %s", path);
    double count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

struct usage {
    double daemon_mib, client_mib, fds, workers;
};

static struct usage usage_at_rest(oph_connection *connection, pid_t daemon)
{
    usleep(300000);
    json_auto_t *status = status_of(connection);
    usleep(50000);
    return (struct usage){memory_mib(daemon, "RssAnon:"), memory_mib(getpid(), "RssAnon:"),
                          count_fds(daemon) + count_fds(getpid()),
                          (double)json_array_size(json_object_get(status, "workers"))};
}

static double cache_mib;

static int add_size(__attribute__((unused)) const char *path, const struct stat *about, int kind,
                    __attribute__((unused)) struct FTW *walk)
{
    cache_mib += kind == FTW_F ? (double)about->st_size / OPH_MIB : 0;
    return 0;
}

static void reload_many(oph_connection *connection, oph_op *op, pid_t daemon, int64_t *edition)
{
    struct usage before = usage_at_rest(connection, daemon);
    for (int i = 0; i < RELOADS; i++)
        reload(op, ++*edition, 200);
    struct usage after = usage_at_rest(connection, daemon);
    nftw("reload-cache", add_size, 16, FTW_PHYS);
    report_heading(
        "After " TEXT_OF(RELOADS) " more reloads under traffic, in which no call failed");
    report_figure("growth of the daemon's heap", after.daemon_mib - before.daemon_mib, "MiB");
    report_figure("growth of the client's heap", after.client_mib - before.client_mib, "MiB");
    report_target("growth in fds, of both", after.fds - before.fds, "", "<=", 0);
    report_target("growth in workers", after.workers - before.workers, "", "<=", 0);
    report_target("the cache", cache_mib, "MiB", "<=", CACHE_MIB);
}

void bench_recovery(void)
{
    int64_t edition = 0;
    INSIST(mkdir("plugins", 0755) == 0 && mkdir("plugins/edited", 0755) == 0,
           "cannot make folders");
    save("plugins/edited/ophost.yaml", "sources: [edited.c]\nops:\n  edition:\n    inputs:\n"
                                       "      x: int64[]\n    outputs:\n      y: int64[]\n");
    save_edition(edition);
    pid_t daemon = start_program((const char *[]){
        "env", "OPHOST_CACHE=reload-cache", BENCH_DAEMON, "--address", "run", "--state", "state",
        "--plugins", "plugins", "--plugins", BENCH_OPS, "--cache-size", TEXT_OF(CACHE_MIB), NULL});
    oph_error err;
    oph_connection *connection;
    oph_op *op;
    MUST(oph_connect(OPH_CONNECT_OPTIONS(.address = "run"), &connection, &err));
    MUST(oph_bind(connection, "edition", NULL, 0, &op, &err));
    MUST(oph_list(connection, NULL, &err));

    time_failures(connection);
    time_reloads(op, &edition);
    reload_many(connection, op, daemon, &edition);
    oph_op_free(op);
    oph_disconnect(connection);
    kill(daemon, SIGTERM);
    waitpid(daemon, NULL, 0);
}
