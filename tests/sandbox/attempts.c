/* An op that tries one thing against a target, and gives 0 or the errno. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <ophost/op.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* Leaks are no matter here: a worker is tried once. */
static long connect_unix(const char *path)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "%s", path);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    return fd < 0 ? fd : connect(fd, (struct sockaddr *)&name, sizeof name);
}

static long connect_loopback(long port)
{
    struct sockaddr_in name = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    return fd < 0 ? fd : connect(fd, (struct sockaddr *)&name, sizeof name);
}

static long spawn(const char *path)
{
    pid_t child;
    errno = posix_spawn(&child, path, NULL, NULL, (char *[]){(char *)path, NULL}, environ);
    return errno ? -1 : waitpid(child, NULL, 0);
}

static long start_process(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return child < 0 ? -1 : waitpid(child, NULL, 0);
}

/* The target is no program, so an exec that gets as far as reading it was allowed. */
static long exec_in_place(const char *path)
{
    execv(path, (char *[]){(char *)path, NULL});
    return errno == ENOEXEC ? 0 : -1;
}

static long signal_by_pidfd(pid_t pid)
{
    long fd = syscall(SYS_pidfd_open, pid, 0);
    return fd < 0 ? fd : syscall(SYS_pidfd_send_signal, fd, SIGWINCH, NULL, 0);
}

static long own_a_pipe(pid_t pid)
{
    int ends[2];
    return pipe(ends) ?: fcntl(ends[0], F_SETOWN, pid);
}

static long set_limit_of(pid_t pid)
{
    return prlimit(pid, RLIMIT_CORE, &(struct rlimit){0}, NULL);
}

static void *read_there(void *path)
{
    return (void *)(intptr_t)(open(path, O_RDONLY) < 0 ? errno : 0);
}

static long read_on_a_thread(const char *path)
{
    pthread_t thread;
    void *failure = NULL;
    errno =
        pthread_create(&thread, NULL, read_there, (void *)path) ?: pthread_join(thread, &failure);
    errno = errno ?: (int)(intptr_t)failure;
    return errno ? -1 : 0;
}

static long use_timer(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGURG};
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000}, NULL) != 0)
        return -1;
    return sigwaitinfo(&set, NULL);
}

#define WHEN(name, call)                                                                           \
    if (strcmp(what, name) == 0)                                                                   \
    return call

static long try_one(const char *what, const char *target)
{
    pid_t number = (pid_t)strtol(target, NULL, 10);
    WHEN("open a socket", socket(AF_INET, SOCK_DGRAM, 0));
    WHEN("open a pair of sockets", socketpair(AF_UNIX, SOCK_DGRAM, 0, (int[2]){0}));
    WHEN("connect by path", connect_unix(target));
    WHEN("connect by port", connect_loopback(number));
    WHEN("spawn", spawn(target));
    WHEN("exec", exec_in_place(target));
    WHEN("fork", start_process());
    WHEN("signal", kill(number, SIGWINCH));
    WHEN("signal a thread", tgkill(number, number, SIGWINCH));
    WHEN("queue a signal", sigqueue(number, SIGWINCH, (union sigval){0}));
    WHEN("signal by pidfd", signal_by_pidfd(number));
    WHEN("signal by SIGIO", own_a_pipe(number));
    WHEN("trace", ptrace(PTRACE_SEIZE, number, NULL, NULL));
    WHEN("set a limit", set_limit_of(number));
    WHEN("read", open(target, O_RDONLY));
    WHEN("read on a thread", read_on_a_thread(target));
    WHEN("write", open(target, O_WRONLY));
    WHEN("create", open(target, O_WRONLY | O_CREAT, 0600));
    WHEN("make a folder", mkdir(target, 0700));
    WHEN("truncate", truncate(target, 0));
    WHEN("truncate by opening", open(target, O_RDONLY | O_TRUNC));
    WHEN("remove", unlink(target));
    WHEN("chmod", chmod(target, 0777));
    WHEN("chown", chown(target, getuid(), getgid()));
    WHEN("date", utimensat(AT_FDCWD, target, NULL, 0));
    WHEN("signal itself", kill(getpid(), SIGWINCH) ?: raise(SIGWINCH));
    WHEN("use a timer", use_timer());
    abort();
}

static int failure_on_load;

__attribute__((constructor)) static void on_load(void)
{
    failure_on_load = (int)(intptr_t)read_there("private/secret");
}

__attribute__((visibility("default"))) int attempt(__attribute__((unused)) oph_context *ctx,
                                                   oph_tensor *y, const char *what,
                                                   const char *target)
{
    if (strcmp(what, "read while loading") == 0)
        *(int64_t *)y->data = failure_on_load;
    else
        *(int64_t *)y->data = try_one(what, target) < 0 ? errno : 0;
    return 0;
}
