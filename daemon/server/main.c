/* ophostd: takes its address and its state folder, and then runs the loop. */
#include "metrics.h"
#include "protocol/address.h"
#include "protocol/message.h"
#include "protocol/saved_call.h"
#include "server.h"
#include "state.h"
#include "systemd.h"
#include "trust.h"

#include <sys/resource.h>
#include <sys/stat.h>

/* The kernel drops the lock when we die, so whoever gets it may replace the socket. */
static oph_status lock_address(const char *address, oph_error *err)
{
    OPH_TRY(oph_trust_make_address(address, err));
    OPH_TRY(oph_lock_folder(address, "ophost.lock", err));
    if (oph_systemd_owns_socket())
        return OPH_OK;
    char path[PATH_MAX];
    OPH_TRY(oph_path_join(path, address, OPH_SOCKET_NAME, err));
    struct stat about;
    if (lstat(path, &about) == 0 && !S_ISSOCK(about.st_mode))
        return oph_error_set(err, OPH_UNAVAILABLE, "%s is in the way, and is not a socket", path);
    unlink(path);
    return OPH_OK;
}

static oph_status listen_at(const char *address, int *out_listener, oph_error *err)
{
    OPH_AUTO(oph_socket_name_fini) struct oph_socket_name name;
    OPH_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    mode_t mask = umask(0777 & ~oph_trust_socket_mode());
    bool is_bound = oph_socket_name_init(&name, address) && fd >= 0 &&
                    bind(fd, (struct sockaddr *)&name.name, name.size) == 0;
    umask(mask);
    if (!is_bound || listen(fd, SOMAXCONN) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot listen in %s", address);
    *out_listener = oph_steal_fd(&fd);
    return OPH_OK;
}

/* Leaves the client's session, so that its Ctrl-C does not reach us and it need not reap us. */
static oph_status detach(int *out_listener, oph_error *err)
{
    struct sockaddr_un name = {0};
    socklen_t size = sizeof name - 1;
    if (getsockname(OPH_PARENT_FD, (struct sockaddr *)&name, &size) != 0 ||
        fcntl(OPH_PARENT_FD, F_SETFD, FD_CLOEXEC) != 0)
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "--private is for libophost");
    snprintf(oph_settings.address, PATH_MAX, "@%s", name.sun_path + 1);
    pid_t pid = fork();
    if (pid < 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot fork");
    if (pid > 0)
        _exit(0);
    setsid();
    *out_listener = OPH_PARENT_FD;
    return OPH_OK;
}

static void prepare_process(void)
{
    /* Our own fds must not land where children would take them for stdio. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    closefrom(OPH_PARENT_FD + (oph_settings.is_private || oph_systemd_owns_socket()));
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
    /* It is for clients. The gateway would copy a peer's file, and die if that had shrunk. */
    unsetenv(OPH_SAVE_VARIABLE);
}

static oph_status start(int argc, char **argv, int *out_listener, oph_error *err)
{
    OPH_TRY(oph_settings_parse(argc, argv, err));
    OPH_TRY(oph_systemd_init(out_listener, err));
    prepare_process();
    OPH_TRY(oph_trust_init(err));
    OPH_STRINGS(plugins);
    for (size_t i = 0; i < oph_settings.roots.count; i++)
        OPH_TRY(oph_find_plugins(oph_settings.roots.items[i], &plugins, NULL, err));
    if (oph_settings.is_private)
        return detach(out_listener, err);
    OPH_TRY(lock_address(oph_settings.address, err));
    OPH_TRY(oph_state_open(err));
    OPH_TRY(oph_metrics_listen(err));
    return oph_systemd_owns_socket() ? OPH_OK : listen_at(oph_settings.address, out_listener, err);
}

int main(int argc, char **argv)
{
    oph_error err;
    int listener = -1;
    if (start(argc, argv, &listener, &err) != OPH_OK) {
        fprintf(stderr, "ophostd: %s\n", err.message);
        return 1;
    }
    return oph_server_run(listener);
}
