/* Starts the builder that was installed with this program, and waits for its answer. */
#include "builder_job.h"

#include "protocol/files.h"

#include <errno.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

static oph_status start_builder(int socket, pid_t *out_pid, oph_error *err)
{
    char prefix[PATH_MAX], program[PATH_MAX];
    OPH_TRY(oph_find_prefix(prefix, OPH_BUILDER_PATH, err));
    OPH_TRY(oph_path_join(program, prefix, OPH_BUILDER_PATH, err));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int failure =
        posix_spawn_file_actions_adddup2(&actions, socket, OPH_PARENT_FD)
            ?: posix_spawn(out_pid, program, &actions, NULL, (char *[]){program, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = failure;
    return failure ? oph_error_errno(err, OPH_UNAVAILABLE, "cannot start %s", program) : OPH_OK;
}

oph_status oph_builder_ask(struct oph_writer *request, int fd, struct oph_message *reply,
                           oph_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot start a builder");
    OPH_AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    pid_t pid;
    OPH_TRY(start_builder(theirs, &pid, err));
    oph_closep(&theirs);
    oph_status status = oph_message_send(ours, request, &fd, fd >= 0, NULL, err)
                            ?: oph_message_receive(ours, -1, reply, NULL, err);
    oph_closep(&ours);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "the builder gave no answer: ");
    return oph_get_error(&reply->root, err);
}
