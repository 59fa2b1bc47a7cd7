/* Children, each the leader of a process group, with a channel and a pipe for their output. */
#include "child.h"

#include "log.h"
#include "systemd.h"

#include <sys/wait.h>

#define LINE_SIZE 1024
#define READS_PER_TURN 16 /* all that a pipe holds */
#define LAST_WORDS_NS (200 * OPH_MS)

struct oph_output {
    uv_poll_t poll;
    int fd;
    char label[NAME_MAX + 1];
    char line[LINE_SIZE], last_line[LINE_SIZE];
    size_t length;
    uint64_t last_line_ns;
};

static size_t n_children;

#ifdef __SANITIZE_THREAD__
/* libuv closes uv_spawn's pipe by a raw system call, so the fd's next use looks like a race. */
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void)
{
    return "race:uv_pipe\n";
}
#endif

static void end_line(struct oph_output *output)
{
    output->line[output->length] = '\0';
    output->length = 0;
    oph_log_output(output->label, output->line);
    const char *words = output->line + strspn(output->line, " \t\r");
    if (*words) {
        stpcpy(output->last_line, words);
        output->last_line_ns = oph_now_ns();
    }
}

static void on_output(uv_poll_t *poll, __attribute__((unused)) int status,
                      __attribute__((unused)) int events)
{
    struct oph_output *output = (struct oph_output *)poll;
    char bytes[4096];
    ssize_t got = 1;
    for (int turn = 0; got > 0 && turn < READS_PER_TURN; turn++) {
        got = read(output->fd, bytes, sizeof bytes);
        for (ssize_t i = 0; i < got; i++) {
            if (bytes[i] != '\n')
                output->line[output->length++] = (char)(bytes[i] ?: '?');
            if (bytes[i] == '\n' || output->length == LINE_SIZE - 1)
                end_line(output);
        }
    }
    if (got == 0)
        uv_poll_stop(poll);
}

static void on_exit_of(uv_process_t *process, int64_t status, int signal_number)
{
    struct oph_child *child = (struct oph_child *)process;
    struct oph_output *output = child->output;
    oph_child_kill(child); /* whatever it started */
    oph_channel_read(child->channel);
    on_output(&output->poll, 0, 0);
    if (output->length)
        end_line(output);
    bool recent = oph_now_ns() - output->last_line_ns < LAST_WORDS_NS;
    child->options.on_exit(child->options.owner, &(struct oph_exit){(int)status, signal_number,
                                                                    output->last_line, recent});
    oph_channel_close(child->channel);
    uv_close((uv_handle_t *)&output->poll, oph_free_handle);
    close(output->fd);
    uv_close((uv_handle_t *)process, oph_free_handle);
    n_children--;
    oph_advance();
}

static oph_status spawn(struct oph_child *child, int output, int socket, oph_error *err)
{
    OPH_AUTO_FREE char *path = oph_format("%s/%s", oph_settings.prefix, child->options.program);
    uv_stdio_container_t stdio[] = {{.flags = UV_IGNORE},
                                    {UV_INHERIT_FD, .data.fd = output},
                                    {UV_INHERIT_FD, .data.fd = output},
                                    [OPH_PARENT_FD] = {UV_INHERIT_FD, .data.fd = socket}};
    OPH_AUTO_FREE char **environment = oph_systemd_child_environment();
    uv_process_options_t options = {.exit_cb = on_exit_of,
                                    .env = environment,
                                    .file = path,
                                    .args = (char *[]){path, (char *)child->options.label, NULL},
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = OPH_COUNT(stdio),
                                    .stdio = stdio};
    int failure = uv_spawn(uv_default_loop(), &child->process, &options);
    if (!failure)
        return OPH_OK;
    uv_close((uv_handle_t *)&child->process, oph_free_handle);
    errno = -failure;
    return oph_error_errno(err, OPH_UNAVAILABLE, "cannot start %s", path);
}

static void close_pair(int (*pair)[2])
{
    oph_closep(&(*pair)[0]);
    oph_closep(&(*pair)[1]);
}

oph_status oph_child_start(const struct oph_child_options *options, struct oph_child **out_child,
                           oph_error *err)
{
    OPH_AUTO(close_pair) int sockets[2] = {-1, -1};
    OPH_AUTO(close_pair) int pipe_ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0 ||
        pipe2(pipe_ends, O_CLOEXEC) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot start a process");
    struct oph_child *child = OPH_NEW(struct oph_child);
    child->options = *options;
    OPH_TRY(spawn(child, pipe_ends[1], sockets[1], err));

    struct oph_output *output = child->output = OPH_NEW(struct oph_output);
    snprintf(output->label, sizeof output->label, "%s", options->label);
    output->fd = oph_steal_fd(&pipe_ends[0]);
    uv_poll_init(uv_default_loop(), &output->poll, output->fd);
    uv_poll_start(&output->poll, UV_READABLE, on_output);
    child->channel =
        oph_need(oph_channel_new(oph_steal_fd(&sockets[0]), options->on_message, options->owner));
    n_children++;
    *out_child = child;
    return OPH_OK;
}

void oph_child_kill(const struct oph_child *child)
{
    kill(-child->process.pid, SIGKILL);
}

static void forget_if_ours(uv_handle_t *handle, void *arg)
{
    pid_t *pid = arg;
    if (handle->type == UV_PROCESS && uv_is_active(handle) && ((uv_process_t *)handle)->pid == *pid)
        *pid = 0;
}

void oph_child_reap_orphans(void)
{
    while (getpid() == 1) {
        siginfo_t ended = {0};
        waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT);
        /* libuv must reap its own. A pass follows that, and finds those behind it. */
        uv_walk(uv_default_loop(), forget_if_ours, &ended.si_pid);
        if (!ended.si_pid || waitpid(ended.si_pid, NULL, WNOHANG) <= 0)
            return;
    }
}

size_t oph_child_count(void)
{
    return n_children;
}

char *oph_exit_describe(const struct oph_exit *exit)
{
    const char *name = sigabbrev_np(exit->signal);
    OPH_AUTO_FREE char *how =
        !exit->signal ? oph_format("exited with status %d", exit->status)
        : name        ? oph_format("was killed by SIG%s (%s)", name, sigdescr_np(exit->signal))
                      : oph_format("was killed by signal %d", exit->signal);
    return exit->line_is_recent ? oph_format("%s after printing: %s", how, exit->last_line)
                                : oph_steal(&how);
}
