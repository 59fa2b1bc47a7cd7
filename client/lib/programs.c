/* Finds the installation, and spawns the private daemon and the builder. */
#include "programs.h"

#include "protocol/address.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/random.h>
#include <sys/wait.h>

static bool find_on_path(char out_prefix[PATH_MAX])
{
    char program[PATH_MAX];
    for (const char *folder = secure_getenv("PATH") ?: ""; *folder;) {
        int length = (int)strcspn(folder, ":");
        snprintf(program, sizeof program, "%.*s/ophostd", length, folder);
        if (*folder == '/' && oph_find_prefix_from(out_prefix, program, OPH_WORKER_PATH))
            return true;
        folder += length + (folder[length] != '\0');
    }
    return false;
}

/* The daemon that came with this library is preferred, since it is of the same release. */
static oph_status find_program(char out_path[PATH_MAX], const char *relative, oph_error *err)
{
    static const char marker;
    char prefix[PATH_MAX];
    const char *given = secure_getenv("OPHOST_PREFIX");
    if (given && *given)
        return oph_path_join(out_path, given, relative, err);
    Dl_info library;
    if ((dladdr(&marker, &library) && oph_find_prefix_from(prefix, library.dli_fname, relative)) ||
        oph_find_prefix_from(prefix, "/proc/self/exe", relative) || find_on_path(prefix) ||
        oph_find_prefix_from(prefix, OPH_INSTALL_PREFIX "/bin", relative))
        return oph_path_join(out_path, prefix, relative, err);
    return oph_error_set(err, OPH_UNAVAILABLE,
                         "cannot find %s: put ophostd on the PATH, or set $OPHOST_PREFIX",
                         relative);
}

/* The child gets socket as OPH_PARENT_FD, our stderr, and none of the caller's signal settings. */
static oph_status spawn(const char *const *argv, int socket, pid_t *out_pid, oph_error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int failure = posix_spawn_file_actions_adddup2(&actions, socket, OPH_PARENT_FD)
                      ?: posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0)
                      ?: posix_spawn_file_actions_addopen(&actions, 1, "/dev/null", O_WRONLY, 0)
                      ?: posix_spawn(out_pid, argv[0], &actions, &attributes, (char *const *)argv,
                                     environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = failure;
    return failure ? oph_error_errno(err, OPH_UNAVAILABLE, "cannot start %s", argv[0]) : OPH_OK;
}

/* 0 also when the caller reaps its children itself. */
static int reap(pid_t pid)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status;
}

static oph_status run_daemon(const oph_connection *connection, int listener, oph_error *err)
{
    char program[PATH_MAX], threads[32];
    OPH_TRY(find_program(program, OPH_DAEMON_PATH, err));
    OPH_AUTO_FREE const char **argv = calloc(2 * connection->plugins.count + 4, sizeof *argv);
    if (!argv)
        return oph_error_no_memory(err);
    const char **next = argv;
    *next++ = program;
    *next++ = "--private";
    snprintf(threads, sizeof threads, "--threads=%d", connection->threads);
    if (connection->threads)
        *next++ = threads;
    for (size_t i = 0; i < connection->plugins.count; i++) {
        *next++ = "--plugins";
        *next++ = connection->plugins.items[i];
    }
    pid_t pid;
    OPH_TRY(spawn(argv, listener, &pid, err));
    /* It forks once it has checked its flags, so the caller is left with no child of ours. */
    return reap(pid) == 0
               ? OPH_OK
               : oph_error_set(err, OPH_UNAVAILABLE,
                               "%s failed to start, and gave the cause on stderr", program);
}

/* We listen and connect before it runs, so there is nothing to wait for and nothing to race. */
oph_status oph_spawn_daemon(const oph_connection *connection, int *out_socket,
                            char out_address[PATH_MAX], oph_error *err)
{
    unsigned long long random;
    if (getrandom(&random, sizeof random, 0) < 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot name a private daemon");
    snprintf(out_address, PATH_MAX, "@ophost-%016llx", random);
    OPH_AUTO(oph_socket_name_fini) struct oph_socket_name name;
    OPH_AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    OPH_AUTO_CLOSE int ours = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!oph_socket_name_init(&name, out_address) || listener < 0 || ours < 0 ||
        bind(listener, (struct sockaddr *)&name.name, name.size) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        connect(ours, (struct sockaddr *)&name.name, name.size) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot make a private daemon's socket");
    OPH_TRY(run_daemon(connection, listener, err));
    *out_socket = oph_steal_fd(&ours);
    return OPH_OK;
}

static oph_status ask_packer(const oph_connection *connection, int socket, const char *path, int fd,
                             struct oph_message *reply, oph_error *err)
{
    struct oph_patience patience = oph_connection_patience(connection, OPH_NEVER);
    OPH_WRITER(request);
    oph_put_str(&request, "job", "pack");
    oph_put_str(&request, "name", basename(path));
    oph_put_str(&request, "path", path);
    OPH_TRY(oph_message_send(socket, &request, &fd, 1, &patience, err));
    return oph_message_receive(socket, -1, reply, &patience, err);
}

oph_status oph_spawn_packer(const oph_connection *connection, const char *path, int fd,
                            struct oph_message *reply, oph_error *err)
{
    char program[PATH_MAX];
    OPH_TRY(find_program(program, OPH_BUILDER_PATH, err));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot start a builder");
    OPH_AUTO_CLOSE int ours = ends[0];
    pid_t pid;
    oph_status status = spawn((const char *[]){program, NULL}, ends[1], &pid, err);
    close(ends[1]);
    OPH_TRY(status);
    status = ask_packer(connection, ours, path, fd, reply, err);
    /* After OPH_UNAVAILABLE it has ended, and its pid may be another's by now. */
    if (status != OPH_OK && status != OPH_UNAVAILABLE)
        kill(pid, SIGKILL);
    reap(pid);
    return status == OPH_OK ? OPH_OK : oph_error_prefix(err, status, "cannot pack %s: ", path);
}
