/* The manager's end of sd_listen_fds and sd_notify. */
#include "manager.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#define FIRST_PASSED_FD 3
#define PATIENCE_MS 60000

bool has_program(const char *name)
{
    bool has = RUN("env", name, "--version").status == 0;
    if (!has)
        test_skip(test_format("%s is not installed", name));
    return has;
}

int manager_bind(const char *path, int type)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "%s", path);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    REQUIRE(bind(fd, (struct sockaddr *)&name, sizeof name) == 0 &&
                (type != SOCK_STREAM || listen(fd, SOMAXCONN) == 0),
            "cannot bind %s: %m", path);
    return fd;
}

void manager_pass(int listener)
{
    if (dup2(listener, FIRST_PASSED_FD) < 0 || fcntl(FIRST_PASSED_FD, F_SETFD, 0) != 0)
        _exit(1);
    setenv("LISTEN_FDS", "1", 1);
    setenv("LISTEN_PID", test_format("%d", getpid()), 1);
}

const char *manager_receive(int notices)
{
    char text[256] = "";
    REQUIRE(poll(&(struct pollfd){.fd = notices, .events = POLLIN}, 1, PATIENCE_MS) == 1 &&
                recv(notices, text, sizeof text - 1, 0) > 0,
            "no notification came:\n%s", test_read("daemon.log", NULL));
    return test_format("%s", text);
}

const char *manager_expect(int notices, const char *start)
{
    const char *text;
    do
        text = manager_receive(notices);
    while (strcmp(text, "WATCHDOG=1") == 0);
    REQUIRE(strncmp(text, start, strlen(start)) == 0, "got %s, expected %s", text, start);
    return text;
}

bool is_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}
