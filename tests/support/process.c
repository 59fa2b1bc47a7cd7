/* Starts programs for tests. Check kills a test's process group when the test ends. */
#include "support/test.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

pid_t test_spawn(const char *const *argv, const char *out_path, const char *err_path)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    if (out_path)
        posix_spawn_file_actions_addopen(&actions, 1, out_path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (err_path)
        posix_spawn_file_actions_addopen(&actions, 2, err_path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    pid_t pid;
    int error = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    REQUIRE(error == 0, "cannot start %s: %s", argv[0], strerror(error));
    return pid;
}

int test_wait(pid_t pid)
{
    int status;
    REQUIRE(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid, "waitpid: %s", strerror(errno));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

struct test_run test_run(const char *const *argv)
{
    const char *out = test_path(".stdout"), *err = test_path(".stderr");
    int status = test_wait(test_spawn(argv, out, err));
    return (struct test_run){status, test_read(out, NULL), test_read(err, NULL)};
}
