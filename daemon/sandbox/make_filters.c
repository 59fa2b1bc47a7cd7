/* ophost-make-filters FILE: lists the system calls that each role may make, and writes them as C.
 * Any other call fails with EPERM. */
#include "filters.h"
#include "protocol/base.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* The newest call that these lists know. Later ones seem absent, so that libraries fall back. */
#define NEWEST_CALL SYS_futex_waitv

#define NAMESPACES                                                                                 \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |  \
     CLONE_NEWNET)

static const char for_everyone[] =
    /* Memory */
    "brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall "
    "munlockall membarrier memfd_create mbind get_mempolicy set_mempolicy pkey_alloc pkey_free "
    "pkey_mprotect "
    /* Fds that it has. Every socket among them is connected, and takes no other address. */
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close "
    "close_range dup dup2 dup3 pipe pipe2 eventfd eventfd2 ftruncate fallocate fsync fdatasync "
    "fadvise64 readahead sendfile sendto sendmsg recvfrom recvmsg shutdown getsockopt getsockname "
    "getpeername poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait "
    "epoll_pwait epoll_pwait2 "
    /* Looking at files */
    "stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink "
    "readlinkat getdents getdents64 getcwd chdir fchdir umask "
    /* Threads. OpenMP sets the affinity of its threads by their ids. */
    "futex futex_waitv set_robust_list set_tid_address rseq arch_prctl exit exit_group sched_yield "
    "sched_getaffinity sched_setaffinity sched_getparam sched_getscheduler sched_getattr "
    "sched_get_priority_max sched_get_priority_min getcpu getpriority wait4 waitid "
    /* Its own signals and timers */
    "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait "
    "sigaltstack signalfd signalfd4 restart_syscall pause alarm getitimer setitimer timer_create "
    "timer_settime timer_gettime timer_getoverrun timer_delete timerfd_create timerfd_settime "
    "timerfd_gettime nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times "
    /* Who and where it is */
    "getpid gettid getppid getpgid getpgrp getsid getuid geteuid getresuid getgid getegid "
    "getresgid getgroups capget getrlimit setrlimit getrusage uname sysinfo getrandom";

/* Landlock decides where. Nothing here changes a mode or an owner, which Landlock cannot limit. */
static const char for_folders[] =
    "creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2";
static const char for_builds[] = "execve execveat fork vfork pidfd_open link linkat symlink "
                                 "symlinkat flock copy_file_range splice";

/* A filter cannot see the arguments of the first two. Callers do without all three. */
static const char seemingly_absent[] = "clone3 openat2 io_uring_setup";

static scmp_filter_ctx filter;

static void insist(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "ophost-make-filters: failed at %s\n", what);
        exit(1);
    }
}

static void add_rule(uint32_t action, const char *name, unsigned n_tests,
                     const struct scmp_arg_cmp *tests)
{
    int number = seccomp_syscall_resolve_name(name);
    insist(number != __NR_SCMP_ERROR, name);
    if (number >= 0) /* else this kind of CPU has no such call */
        insist(seccomp_rule_add_array(filter, action, number, n_tests, tests) == 0, name);
}

static void add_rules(uint32_t action, const char *names)
{
    char name[32];
    for (int length; sscanf(names, "%31s%n", name, &length) == 1; names += length)
        add_rule(action, name, 0, NULL);
}

static struct scmp_arg_cmp has_bits(unsigned argument, uint32_t mask, uint32_t bits)
{
    return (struct scmp_arg_cmp){argument, SCMP_CMP_MASKED_EQ, mask, bits};
}

/* The kernel ignores the upper half of an int. */
static struct scmp_arg_cmp equals(unsigned argument, uint32_t value)
{
    return has_bits(argument, UINT32_MAX, value);
}

#define ALLOW_IF(name, ...)                                                                        \
    add_rule(SCMP_ACT_ALLOW, name,                                                                 \
             sizeof((struct scmp_arg_cmp[]){__VA_ARGS__}) / sizeof(struct scmp_arg_cmp),           \
             (struct scmp_arg_cmp[]){__VA_ARGS__})

static void allow_values(const char *name, unsigned argument, const uint32_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ALLOW_IF(name, equals(argument, values[i]));
}

#define ALLOW_VALUES(name, argument, ...)                                                          \
    allow_values(name, argument, (uint32_t[]){__VA_ARGS__},                                        \
                 sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))

static void allow_opening(uint32_t mask, uint32_t flags)
{
    ALLOW_IF("open", has_bits(1, mask, flags));
    ALLOW_IF("openat", has_bits(2, mask, flags));
}

static void allow_basics(bool may_write)
{
    add_rules(SCMP_ACT_ALLOW, for_everyone);
    add_rules(SCMP_ACT_ERRNO(ENOSYS), seemingly_absent);
    /* Before its third ABI, Landlock lets O_RDONLY | O_TRUNC empty any file that may be read. */
    allow_opening(O_ACCMODE | O_TRUNC | O_CREAT, O_RDONLY);
    if (may_write) {
        allow_opening(O_ACCMODE, O_WRONLY);
        allow_opening(O_ACCMODE, O_RDWR);
    }

    static const char *const signalling[] = {"kill", "tgkill", "rt_sigqueueinfo",
                                             "rt_tgsigqueueinfo"};
    for (size_t i = 0; i < OPH_COUNT(signalling); i++)
        ALLOW_VALUES(signalling[i], 0, OPH_FILTER_OWN_PID);
    ALLOW_VALUES("prlimit64", 0, 0);
    /* Not F_SETOWN and its ioctl, which send signals, nor TIOCSTI. */
    ALLOW_VALUES("fcntl", 1, F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GETLK,
                 F_SETLK, F_SETLKW, F_GET_SEALS, F_ADD_SEALS, F_GETPIPE_SZ, F_SETPIPE_SZ);
    ALLOW_VALUES("ioctl", 1, TCGETS, TIOCGWINSZ, FIONREAD, FIONBIO, FIOCLEX, FIONCLEX);
    /* Not PR_SET_PDEATHSIG, which would let it outlive the daemon. */
    ALLOW_VALUES("prctl", 0, PR_SET_NAME, PR_GET_NAME, PR_SET_DUMPABLE, PR_GET_DUMPABLE,
                 PR_SET_TIMERSLACK, PR_GET_TIMERSLACK, PR_SET_THP_DISABLE, PR_GET_THP_DISABLE,
                 PR_SET_NO_NEW_PRIVS, PR_GET_NO_NEW_PRIVS, PR_SVE_GET_VL, PR_SET_VMA);
}

/* The leak checker stops the threads by tracing them, from a process that shares their memory. */
static void allow_leak_checker(void)
{
    add_rules(SCMP_ACT_ALLOW, "ptrace");
    ALLOW_VALUES("prctl", 0, PR_SET_PTRACER, PR_SET_PDEATHSIG);
    ALLOW_VALUES("clone", 0, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED);
}

/* It starts threads only, since another process would be outside its memory cap. */
static void allow_serving(void)
{
    ALLOW_IF("clone", has_bits(0, CLONE_THREAD | NAMESPACES, CLONE_THREAD));
    /* A lock on its folder would stall builders. Libraries read on where there are no locks. */
    add_rules(SCMP_ACT_ERRNO(ENOSYS), "flock");
}

static void allow_compiling(void)
{
    add_rules(SCMP_ACT_ALLOW, for_builds);
    ALLOW_IF("clone", has_bits(0, NAMESPACES, 0));
    /* Some runtimes start a child through one. A pair for datagrams could send to any address. */
    ALLOW_IF("socketpair", equals(0, AF_UNIX), has_bits(1, 0xf, SOCK_STREAM));
    ALLOW_IF("socketpair", equals(0, AF_UNIX), has_bits(1, 0xf, SOCK_SEQPACKET));
}

/* It dates the cache's files, puts compilers into a group and a sandbox, and ends that group from
 * within. */
static void allow_leading_compilers(void)
{
    add_rules(SCMP_ACT_ALLOW, "setpgid capset seccomp landlock_create_ruleset landlock_add_rule "
                              "landlock_restrict_self");
    ALLOW_IF("utimensat", (struct scmp_arg_cmp){1, SCMP_CMP_EQ, 0, 0}); /* by fd */
    ALLOW_IF("kill", equals(0, 0), equals(1, SIGKILL));
}

/* NVIDIA's driver also listens on a Unix socket of its own. Nothing may connect anywhere. */
static void allow_driving_gpus(void)
{
    /* NVIDIA's two drivers, DRM, AMD's compute driver and that of WSL. */
    static const unsigned char drivers[] = {'F', 0, 'd', 'K', 'G'};
    for (size_t i = 0; i < OPH_COUNT(drivers); i++)
        ALLOW_IF("ioctl",
                 has_bits(1, _IOC_TYPEMASK << _IOC_TYPESHIFT, drivers[i] << _IOC_TYPESHIFT));
    ALLOW_IF("socket", equals(0, AF_UNIX), has_bits(1, 0xf, SOCK_SEQPACKET));
    ALLOW_IF("socket", equals(0, AF_UNIX), has_bits(1, 0xf, SOCK_STREAM));
    add_rules(SCMP_ACT_ALLOW, "bind listen setsockopt");
}

static void fill(enum oph_filter which, bool has_gpu)
{
    allow_basics(which != OPH_FILTER_WORKER_WITHOUT_LANDLOCK || has_gpu || OPH_SANITIZED);
    if (which >= OPH_FILTER_WORKER_WITH_FOLDER)
        add_rules(SCMP_ACT_ALLOW, for_folders);
    if (has_gpu)
        allow_driving_gpus();
    if (which == OPH_FILTER_BUILDER || which == OPH_FILTER_COMPILER)
        allow_compiling();
    else
        allow_serving();
    if (which == OPH_FILTER_BUILDER)
        allow_leading_compilers();
    if (OPH_SANITIZED && which != OPH_FILTER_COMPILER)
        allow_leak_checker();
}

static void write_step(FILE *out, struct sock_filter step)
{
    fprintf(out, "    {%u, %u, %u, %uU},\n", step.code, step.jt, step.jf, step.k);
}

static void write_filter(FILE *out, enum oph_filter which)
{
    filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    insist(filter && seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)) == 0,
           "making a filter");
    fill(which % OPH_FILTER_GPU, which >= OPH_FILTER_GPU);
    FILE *program = tmpfile();
    insist(program && seccomp_export_bpf(filter, fileno(program)) == 0, "exporting a filter");
    seccomp_release(filter);

    /* libseccomp cannot name a range of calls. */
    static const struct sock_filter refuse_newer[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JGT, NEWEST_CALL, 0, 1),
        BPF_STMT(BPF_RET, SCMP_ACT_ERRNO(ENOSYS))};
    fprintf(out, "\nstatic const struct sock_filter filter_%d[] = {\n", which);
    for (size_t i = 0; i < OPH_COUNT(refuse_newer); i++)
        write_step(out, refuse_newer[i]);
    rewind(program);
    for (struct sock_filter step; fread(&step, sizeof step, 1, program) == 1;)
        write_step(out, step);
    fputs("};\n", out);
    fclose(program);
}

int main(int argc, char **argv)
{
    FILE *out = argc == 2 ? fopen(argv[1], "we") : NULL;
    insist(out, "opening the file to write");
    fputs("/* Made by ophost-make-filters. */\n#include \"daemon/sandbox/filters.h\"\n", out);
    for (int i = 0; i < OPH_FILTER_COUNT; i++)
        write_filter(out, i);
    fputs("\nconst struct sock_fprog oph_filters[] = {\n", out);
    for (int i = 0; i < OPH_FILTER_COUNT; i++)
        fprintf(out, "    {sizeof filter_%d / sizeof *filter_%d, (void *)filter_%d},\n", i, i, i);
    fputs("};\n", out);
    insist(fclose(out) == 0, "writing the file");
    return 0;
}
