/* What ops and compilers cannot do. Each attempt also succeeds with the sandbox off, and each
 * target is the test's own. */
#include "trial.h"

#include <errno.h>
#include <glob.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum target {
    PATH,
    IN_VERSION, /* a pattern under the folder of the op's own version */
    DAEMON,
    OF_DAEMON, /* a file under its /proc */
    PORT
};

static const struct {
    const char *what;
    enum target kind;
    const char *name;
} refused[] = {{"open a socket", PATH, ""},
               {"open a pair of sockets", PATH, ""},
               {"connect by path", PATH, "address/ophost.sock"},
               {"connect by port", PORT, ""},
               {"spawn", PATH, "private/script"},
               {"exec", PATH, "private/secret"},
               {"fork", PATH, ""},
               {"signal", DAEMON, ""},
               {"signal a thread", DAEMON, ""},
               {"queue a signal", DAEMON, ""},
               {"signal by pidfd", DAEMON, ""},
               {"signal by SIGIO", DAEMON, ""},
               {"set a limit", DAEMON, ""},
               {"read", OF_DAEMON, "environ"},
               {"read", PATH, "private/secret"},
               {"read", PATH, "private"},
               {"read", PATH, "ops/attempts/table"},
               {"read", PATH, "cache/versions"},
               {"read on a thread", PATH, "private/secret"},
               {"read while loading", PATH, ""},
               {"create", PATH, "private/new"},
               {"create", PATH, "cache/new"},
               {"make a folder", PATH, "cache/new"},
               {"create", IN_VERSION, "new"},
               {"write", IN_VERSION, "table"},
               {"truncate", IN_VERSION, "table"},
               {"truncate by opening", IN_VERSION, "table"},
               {"remove", IN_VERSION, "table"},
               {"chmod", IN_VERSION, "table"},
               {"chown", IN_VERSION, "table"},
               {"date", IN_VERSION, "table"}};

static const char *in_version(oph_connection *connection, const char *name)
{
    REQUIRE(attempt(connection, "signal itself", "") == 0, "the op cannot signal itself");
    glob_t found;
    REQUIRE(glob(test_path("cache/versions/*/files/table"), 0, NULL, &found) == 0, "no version");
    int length = (int)(strrchr(found.gl_pathv[0], '/') - found.gl_pathv[0]);
    const char *path = test_format("%.*s/%s", length, found.gl_pathv[0], name);
    globfree(&found);
    return path;
}

static const char *listen_on_loopback(void)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof name;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(bind(fd, (struct sockaddr *)&name, size) == 0 && listen(fd, 4) == 0 &&
                getsockname(fd, (struct sockaddr *)&name, &size) == 0,
            "cannot listen: %m");
    return test_format("%d", ntohs(name.sin_port));
}

static const char *target_of(struct trial trial, enum target kind, const char *name)
{
    return kind == IN_VERSION  ? in_version(trial.connection, name)
           : kind == DAEMON    ? test_format("%d", trial.daemon)
           : kind == OF_DAEMON ? test_format("/proc/%d/%s", trial.daemon, name)
           : kind == PORT      ? listen_on_loopback()
                               : test_path(name);
}

static void write_program(const char *path, const char *text)
{
    test_write(path, text);
    REQUIRE(chmod(path, 0755) == 0, "chmod: %m");
}

static bool is_refusal(int failure)
{
    return failure == EPERM || failure == EACCES;
}

TEST_EACH(an_op_is_refused_what_it_may_do_without_the_sandbox, COUNT(refused))
{
    write_attempts();
    write_program("private/script", "#!/bin/sh\n");
    REQUIRE(chmod("private/secret", 0755) == 0, "chmod: %m");
    const char *what = refused[_i].what;
    for (int is_off = 0; is_off < 2; is_off++) {
        struct trial trial = trial_start(is_off ? "off" : "on");
        if (skips_for_kernel(trial.connection))
            return;
        const char *target = target_of(trial, refused[_i].kind, refused[_i].name);
        int failure = attempt(trial.connection, what, target);
        REQUIRE(is_off ? failure == 0 : is_refusal(failure), "%s %s with the sandbox %s: %s", what,
                target, is_off ? "off" : "on", strerror(failure));
        trial_stop(trial);
    }
}

TEST(an_op_cannot_trace_another_process)
{
    write_attempts();
    pid_t other = test_spawn((const char *[]){"sleep", "100", NULL}, NULL, NULL);
    struct trial trial = trial_start("on");
    bool skips = skips_for_kernel(trial.connection);
    if (!skips)
        REQUIRE(is_refusal(attempt(trial.connection, "trace", test_format("%d", other))), "traced");
    trial_stop(trial);
    trial = trial_start("off");
    if (attempt(trial.connection, "trace", test_format("%d", other)) != 0)
        test_skip("this system refuses tracing without the sandbox too");
    trial_stop(trial);
    test_daemon_stop(other, SIGKILL);
}

TEST(an_op_keeps_its_own_files_signals_and_timers)
{
    write_attempts();
    struct trial trial = trial_start("on");
    const char *allowed[][2] = {{"read", in_version(trial.connection, "table")},
                                {"read on a thread", in_version(trial.connection, "table")},
                                {"read", "/proc/self/status"},
                                {"read", "/proc/cpuinfo"},
                                {"read", "/dev/urandom"},
                                {"write", "/dev/null"},
                                {"use a timer", ""}};
    if (skips_for_kernel(trial.connection))
        return;
    for (size_t i = 0; i < COUNT(allowed); i++) {
        int failure = attempt(trial.connection, allowed[i][0], allowed[i][1]);
        REQUIRE(!failure, "%s %s: %s", allowed[i][0], allowed[i][1], strerror(failure));
    }
    trial_stop(trial);
}

static long long only_worker(oph_connection *connection)
{
    const json_t *workers;
    WAIT_UNTIL(json_array_size(workers = json_object_get(test_status(connection), "workers")) == 1);
    return json_integer_value(json_object_get(json_array_get(workers, 0), "pid"));
}

/* Else the kernel may forget the name's inode, to which the right to read it belongs. */
TEST(a_worker_holds_the_files_of_proc_that_it_may_read)
{
    write_attempts();
    struct trial trial = trial_start("on");
    if (skips_for_kernel(trial.connection))
        return;
    ck_assert_int_eq(attempt(trial.connection, "read", "/proc/meminfo"), 0);
    glob_t found;
    REQUIRE(glob(test_format("/proc/%lld/fd/*", only_worker(trial.connection)), 0, NULL, &found) ==
                0,
            "no fds");
    size_t n_held = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char target[64] = "";
        n_held += readlink(found.gl_pathv[i], target, sizeof target - 1) > 0 &&
                  strcmp(target, "/proc/meminfo") == 0;
    }
    globfree(&found);
    ck_assert_uint_ge(n_held, 1);
    trial_stop(trial);
}

TEST(every_thread_of_a_worker_is_confined_and_its_address_space_is_not_limited)
{
    write_attempts();
    struct trial trial = trial_start("on");
    if (skips_for_kernel(trial.connection))
        return;
    REQUIRE(attempt(trial.connection, "signal itself", "") == 0, "the op failed");
    long long pid = only_worker(trial.connection);
    glob_t found;
    REQUIRE(glob(test_format("/proc/%lld/task/*/status", pid), 0, NULL, &found) == 0, "no threads");
    REQUIRE(found.gl_pathc >= 3, "expected the main thread, the door's and a lane's");
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *status = test_read(found.gl_pathv[i], NULL);
        REQUIRE_CONTAINS(status, "NoNewPrivs:\t1");
        REQUIRE_CONTAINS(status, "Seccomp:\t2");
        REQUIRE(strtoull(strstr(status, "CapPrm:") + 7, NULL, 16) <= 6, "it has capabilities");
    }
    globfree(&found);
    const char *limits = test_read(test_format("/proc/%lld/limits", pid), NULL);
    const char *space = strstr(test_read("/proc/self/limits", NULL), "Max address space");
    REQUIRE_CONTAINS(limits, test_format("%.*s", (int)strcspn(space, "\n"), space));
    REQUIRE_CONTAINS(limits, "Max msgqueue size         0                    0 ");
    trial_stop(trial);
}

/* A compiler that does one thing first, and fails with a word if it cannot. */
static const char *const compilers_deeds[] = {
    "echo > \"$HOME/private/new\"",
    "echo > \"$HOME/cache/versions/new\"",
    "chmod 600 \"$HOME/private/secret\"",
    "kill -s WINCH \"$(cat \"$HOME/daemon.pid\")\"",
    "kill -s WINCH \"$PPID\"",
    "bash -c 'echo > \"/dev/tcp/127.0.0.1/$(cat \"$HOME/port\")\"'",
};

TEST_EACH(a_compiler_is_refused_what_it_may_do_without_the_sandbox, COUNT(compilers_deeds))
{
    write_attempts();
    test_write("port", listen_on_loopback());
    write_program("compiler", test_format("#!/bin/sh\ncase \" $* \" in *' -c '*)\n"
                                          "echo > \"$TMPDIR/its-own\" || exit 1\n"
                                          "%s || { echo 'error: stopped short'; exit 1; };; esac\n"
                                          "exec cc \"$@\"\n",
                                          compilers_deeds[_i]));
    setenv("CC", test_path("compiler"), 1);
    const char *manifest = "code: 'int one(void) { return 1; }'\n"
                           "ops: {one: {outputs: {y: \"int32[]\"}, args: '', returns: int y}}\n";
    for (int is_off = 0; is_off < 2; is_off++) {
        struct trial trial = trial_start(is_off ? "off" : "on");
        if (skips_for_kernel(trial.connection))
            return;
        test_write("daemon.pid", test_format("%d", trial.daemon));
        oph_error err;
        if (is_off)
            REQUIRE_OK(oph_define(trial.connection, manifest, NULL, &err));
        else
            REQUIRE_ERROR(oph_define(trial.connection, manifest, NULL, &err), OPH_BUILD_ERROR,
                          "stopped short");
        trial_stop(trial);
    }
}
