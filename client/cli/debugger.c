/* The child sends the worker's pid through a pipe, and watches /proc for gdb to take it. */
#include "debugger.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define LOOK_US 10000

static oph_status become_gdb(int pipe, pid_t child, oph_error *err)
{
    char worker[16] = "";
    if (TEMP_FAILURE_RETRY(read(pipe, worker, sizeof worker - 1)) <= 0) {
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
        _exit(EXIT_FAILURE); /* it has said why */
    }
    execlp("gdb", "gdb", "-q", "-p", worker, "-ex",
           "echo The op is loaded. \"break FILE:LINE\" stops in it, and \"continue\" runs the "
           "call.\\n",
           NULL);
    return oph_error_errno(err, OPH_UNAVAILABLE, "cannot start gdb");
}

oph_status oph_debugger_fork(int *out_pipe, oph_error *err)
{
    int ends[2];
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || pipe2(ends, O_CLOEXEC) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot prepare for gdb");
    OPH_AUTO_CLOSE int reading = ends[0], writing = ends[1];
    pid_t child = fork();
    if (child < 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot fork");
    if (child > 0) {
        oph_closep(&writing);
        return become_gdb(reading, child, err);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGINT, SIG_IGN); /* Ctrl-C is for gdb */
    *out_pipe = oph_steal_fd(&writing);
    return OPH_OK;
}

/* gdb stops each thread as it takes it, so one that it holds and that runs has been let go. */
static bool is_let_go(const char *status_path)
{
    char text[4096] = "";
    OPH_AUTO_CLOSE int fd = open(status_path, O_RDONLY | O_CLOEXEC);
    return read(fd, text, sizeof text - 1) > 0 && !strstr(text, "\nTracerPid:\t0\n") &&
           !strstr(text, "\nState:\tt");
}

static oph_status await_gdb(long long worker, oph_error *err)
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/%lld/task/*/status", worker);
    for (bool is_ready = false; !is_ready; usleep(LOOK_US)) {
        OPH_AUTO(globfree) glob_t threads = {0};
        if (glob(pattern, 0, NULL, &threads) != 0)
            return oph_error_set(err, OPH_UNAVAILABLE, "the worker ended before the call");
        is_ready = true;
        for (size_t i = 0; i < threads.gl_pathc; i++)
            is_ready &= is_let_go(threads.gl_pathv[i]);
    }
    return OPH_OK;
}

static bool holds(const json_t *worker, const char *version)
{
    OPH_JSON_EACH (member, worker, "members")
        if (holds(member, version))
            return true;
    return oph_streq(oph_json_text(worker, "version"), version);
}

oph_status oph_debugger_attach(int pipe, oph_connection *connection, const char *op, oph_error *err)
{
    char *text;
    json_auto_t *about = NULL, *status = NULL;
    OPH_TRY(oph_describe(connection, op, &text, err) ?: oph_reply_parse(text, &about, err));
    OPH_TRY(oph_daemon_status(connection, &text, err) ?: oph_reply_parse(text, &status, err));
    /* The newest comes first, and so before that of the version's trial. */
    OPH_JSON_EACH (worker, status, "workers") {
        long long pid = json_integer_value(json_object_get(worker, "pid"));
        if (holds(worker, oph_json_text(about, "version")) && dprintf(pipe, "%lld", pid) > 0)
            return await_gdb(pid, err);
    }
    return oph_error_set(err, OPH_UNAVAILABLE, "there is no worker for gdb");
}
