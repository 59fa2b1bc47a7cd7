/* Marks the culprit's lane on a crash, and ends a worker that is past a quota. */
#include "guard.h"

#include "contract.h"
#include "stack_walk.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

/* Memory grows only while the CPU is used, so a timer on CPU time lets an idle worker rest. */
#define CHECK_PERIOD_NS (20 * OPH_MS)
#define REPORT_STEP_BYTES (4 * OPH_MIB)
/* For lanes and tallies, and for regions that the client has let go of a moment ago. */
#define SHARED_SLACK_BYTES (128 * OPH_MIB)
#define CHECK_SIGNAL (SIGRTMAX - 4)

_Thread_local struct oph_lane_memory *oph_guard_lane;

struct oph_quotas oph_quotas;

static int check_fd = -1, status_fd = -1;
static pid_t worker_pid;
static bool wants_core;

static void blame_this_thread(void)
{
    /* A child that the op forked shares the lane, but its end is not the worker's. */
    if (oph_guard_lane && getpid() == worker_pid)
        atomic_store_explicit(&oph_guard_lane->culprit, 1, memory_order_relaxed);
}

static void on_crash(int number, __attribute__((unused)) siginfo_t *info, void *context)
{
    blame_this_thread();
    /* A piped core handler ignores the limit, and would delay the caller's error by seconds. */
    if (!wants_core)
        prctl(PR_SET_DUMPABLE, 0); /* NOLINT(bugprone-signal-handler): a bare system call */
    if (getpid() == worker_pid)
        oph_stack_walk_report(number, context);
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_crashes(void)
{
    struct rlimit core;
    wants_core = getrlimit(RLIMIT_CORE, &core) == 0 && core.rlim_cur > 0;
    worker_pid = getpid();
    oph_stack_walk_init();
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_ONSTACK | SA_SIGINFO};
    for (size_t i = 0; i < OPH_COUNT(signals); i++)
        sigaction(signals[i], &action, NULL);
    atexit(blame_this_thread);
}

/* Under memory pressure the kernel should take a worker, and not the service or the daemon. */
static void volunteer_for_oom_kill(void)
{
    OPH_AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        dprintf(fd, "1000");
}

oph_status oph_guard_init(const msgpack_object *start, oph_error *err)
{
    catch_crashes();
    volunteer_for_oom_kill();
    signal(OPH_SIGNAL_MEMORY, SIG_DFL);
    signal(OPH_SIGNAL_DEADLINE, SIG_DFL);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, CHECK_SIGNAL);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    oph_quotas = (struct oph_quotas){(uint64_t)oph_get_int(start, "memory_bytes", INT64_MAX),
                                     (uint64_t)oph_get_int(start, "shared_bytes", INT64_MAX),
                                     (uint64_t)oph_get_int(start, "max_lanes", INT64_MAX),
                                     (uint64_t)oph_get_int(start, "max_threads", INT64_MAX)};
    status_fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    check_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = CHECK_SIGNAL};
    struct itimerspec period = {oph_timespec(CHECK_PERIOD_NS), oph_timespec(CHECK_PERIOD_NS)};
    timer_t timer;
    if (status_fd < 0 || check_fd < 0 ||
        timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) != 0 ||
        timer_settime(timer, 0, &period, NULL) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot watch the worker's memory");
    return OPH_OK;
}

int oph_guard_fd(void)
{
    return check_fd;
}

static uint64_t number_after(const char *status, const char *key)
{
    const char *line = strstr(status, key);
    return line ? strtoull(line + strlen(key), NULL, 10) : 0;
}

/* The daemon adds up a connection's workers. */
static void report_memory(uint64_t private_bytes)
{
    static uint64_t reported;
    if (OPH_MAX(private_bytes, reported) - OPH_MIN(private_bytes, reported) < REPORT_STEP_BYTES)
        return;
    reported = private_bytes;
    OPH_WRITER(report);
    oph_put_int(&report, "private_bytes", (int64_t)private_bytes);
    if (oph_writer_finish(&report, NULL) == OPH_OK)
        oph_send_some(OPH_PARENT_FD, report.buffer.data, report.buffer.size, NULL, 0);
}

void oph_guard_check_quotas(void)
{
    struct signalfd_siginfo tick;
    char status[8192] = "";
    if (read(check_fd, &tick, sizeof tick) < 0 ||
        pread(status_fd, status, sizeof status - 1, 0) < 0)
        return;
    uint64_t private_bytes = number_after(status, "\nRssAnon:") * OPH_KIB;
    if (private_bytes > oph_quotas.private_bytes)
        raise(OPH_SIGNAL_MEMORY);
    if (number_after(status, "\nRssShmem:") * OPH_KIB >
        oph_quotas.shared_bytes + SHARED_SLACK_BYTES)
        oph_guard_die("the worker is past the daemon's --max-shared-memory");
    if (number_after(status, "\nThreads:") > oph_quotas.threads)
        oph_guard_die("the worker is past the daemon's --max-threads");
    report_memory(private_bytes);
}

void oph_guard_die(const char *message)
{
    dprintf(STDERR_FILENO, "%s\n", message);
    blame_this_thread();
    _exit(OPH_EXIT_GAVE_UP);
}
