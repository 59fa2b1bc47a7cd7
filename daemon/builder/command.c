/* Runs a command in a process group of its own, which a guard process ends with the builder. */
#include "command.h"

#include "contract.h"
#include "daemon/sandbox/filters.h"
#include "daemon/sandbox/sandbox.h"
#include "protocol/message.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define MAX_OUTPUT_BYTES (256 * OPH_KIB)

struct pipe {
    int read, write;
};

static bool pipe_open(struct pipe *ends)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) != 0)
        return false;
    *ends = (struct pipe){fds[0], fds[1]};
    return true;
}

static void pipe_close(struct pipe *ends)
{
    oph_closep(&ends->read);
    oph_closep(&ends->write);
}

#define PIPE(name) OPH_AUTO(pipe_close) struct pipe name = {-1, -1}

/* A parent-death signal would reach the compiler's driver but not its children. The guard leads
 * their group, and kills it when the builder's end of the pipe closes. */
static pid_t start_guard(struct pipe *lifeline)
{
    pid_t guard = fork();
    if (guard == 0) {
        close(lifeline->write);
        char byte;
        if (setpgid(0, 0) == 0 && TEMP_FAILURE_RETRY(read(lifeline->read, &byte, 1)) <= 0)
            kill(0, SIGKILL);
        _exit(1);
    }
    if (guard > 0)
        setpgid(guard, guard);
    return guard;
}

struct group {
    struct pipe lifeline;
    pid_t guard;
};

/* The builder is a subreaper, so the orphans of the group are its children too. */
static void end_group(struct group *group)
{
    pipe_close(&group->lifeline);
    if (group->guard <= 0)
        return;
    /* The sandbox refuses this and leaves it to the guard, which nothing in there can stop. */
    kill(-group->guard, SIGKILL);
    while (waitpid(-group->guard, NULL, 0) > 0 || errno == EINTR)
        continue;
}

static void lower_limit(int resource, uint64_t value)
{
    struct rlimit limit;
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max = OPH_MIN(limit.rlim_max, value);
    setrlimit(resource, &limit);
}

/* In the child. posix_spawn cannot set limits. Returns only on failure. */
static void become_command(const struct oph_command *command, const struct oph_limits *limits,
                           pid_t guard, int output)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (setpgid(0, guard) != 0 || chdir(command->folder) != 0 || dup2(null, 0) < 0 ||
        dup2(output, 1) < 0 || dup2(command->only_stdout ? null : output, 2) < 0)
        return;
    /* Messages are read for their words, and the key must not depend on the locale. */
    setenv("LC_ALL", "C", 1);
    setenv("PWD", command->folder, 1);
    if (command->scratch)
        setenv("TMPDIR", command->scratch, 1);
    /* ccache, which some systems put in the compiler's place, could not write its folder. */
    if (oph_sandbox_is_entered())
        setenv("CCACHE_DISABLE", "1", 1);
    bool has_gpu = oph_sandbox_has_gpu(command->devices);
    if (oph_sandbox_enter(&(struct oph_rights){OPH_ROLE_COMPILER, .writable = command->scratch,
                                               .file_bytes = OPH_MAX_VERSION_BYTES, .gpu = has_gpu},
                          NULL) != OPH_OK)
        return;
    lower_limit(RLIMIT_CORE, 0);
    lower_limit(RLIMIT_FSIZE, OPH_MAX_VERSION_BYTES);
    /* A GPU's driver reserves far more addresses than it uses, and so does a sanitizer. */
    if (!has_gpu && !(OPH_SANITIZED && command->devices))
        lower_limit(RLIMIT_AS, limits->memory_bytes);
    execvp(command->arguments.items[0], (char *const *)command->arguments.items);
}

static oph_status start_command(const struct oph_command *command, const struct oph_limits *limits,
                                pid_t guard, int output, pid_t *out_pid, oph_error *err)
{
    PIPE(failure);
    int number = 0;
    *out_pid = pipe_open(&failure) ? fork() : -1;
    if (*out_pid == 0) {
        become_command(command, limits, guard, output);
        number = errno;
        _exit(write(failure.write, &number, sizeof number) < 0 ? 126 : 127);
    }
    if (*out_pid > 0) {
        oph_closep(&failure.write);
        if (TEMP_FAILURE_RETRY(read(failure.read, &number, sizeof number)) <= 0)
            return OPH_OK;
        errno = number;
    }
    return oph_error_errno(err, OPH_BUILD_ERROR, "cannot run \"%s\"", command->arguments.items[0]);
}

/* Reads until the command has exited and the pipe is dry. The pipe's end would not do, since a
 * compiler cache may leave a server behind that holds it. */
static oph_status collect_output(pid_t pid, int pipe, const struct oph_limits *limits, char *text,
                                 oph_error *err)
{
    OPH_AUTO_CLOSE int exited = (int)syscall(SYS_pidfd_open, pid, 0);
    if (exited < 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot wait for the compiler");
    struct pollfd fds[] = {{.fd = pipe, .events = POLLIN}, {.fd = exited, .events = POLLIN}};
    const struct oph_patience patience = {.deadline_ns = limits->deadline_ns};
    for (size_t size = 0; oph_now_ns() < limits->deadline_ns;) {
        OPH_TRY(oph_wait_fds(fds, OPH_COUNT(fds), &patience, err));
        if (!fds[0].revents)
            return OPH_OK;
        char chunk[16 * OPH_KIB];
        ssize_t got = read(pipe, chunk, sizeof chunk);
        for (ssize_t i = 0; i < got && size < MAX_OUTPUT_BYTES; i++)
            text[size++] = (char)(chunk[i] ? chunk[i] : ' ');
        if (got <= 0)
            fds[0].fd = -1;
    }
    return OPH_TIMEOUT;
}

oph_status oph_command_run(const struct oph_command *command, const struct oph_limits *limits,
                           struct oph_outcome *out_outcome, oph_error *err)
{
    const char *program = command->arguments.items[0];
    PIPE(output);
    OPH_AUTO(end_group) struct group group = {{-1, -1}, -1};
    if (pipe_open(&group.lifeline))
        group.guard = start_guard(&group.lifeline);
    if (group.guard < 0 || !pipe_open(&output))
        return oph_error_errno(err, OPH_LIMIT_EXCEEDED, "cannot start \"%s\"", program);
    pid_t pid;
    OPH_TRY(start_command(command, limits, group.guard, output.write, &pid, err));
    oph_closep(&output.write);

    OPH_AUTO_FREE char *text = calloc(1, MAX_OUTPUT_BYTES + 1);
    if (!text)
        return oph_error_no_memory(err);
    oph_status status = collect_output(pid, output.read, limits, text, err);
    if (status == OPH_TIMEOUT)
        return oph_error_set(err, OPH_BUILD_ERROR, "\"%s\" was stopped at the time limit of %g s",
                             program, limits->seconds);
    OPH_TRY(status);
    int how;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &how, 0)) != pid)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot wait for \"%s\"", program);

    out_outcome->succeeded = how == 0;
    if (WIFSIGNALED(how))
        out_outcome->output =
            oph_pool_format("%s\"%s\" died: %s", text, program, strsignal(WTERMSIG(how)));
    else if (how && !*text)
        out_outcome->output = oph_pool_format("\"%s\" exited with %d", program, WEXITSTATUS(how));
    else
        out_outcome->output = oph_pool_format("%s", text);
    return OPH_OK;
}
