/* The daemon under systemd-socket-activate, with the test at the other end of its notifications. */
#include "gateway/peer.h"
#include "manager.h"
#include "workload.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define ACTIVATE "systemd-socket-activate"
#define SOCKET "address/ophost.sock"
#define DAEMON TEST_OPHOSTD, "--address", "address", "--plugins", "ops"
#define NOTIFY test_format("--setenv=NOTIFY_SOCKET=%s", test_path("notify"))
/* It passes on little of its environment. */
#define KEEP "--setenv=OPHOST_CACHE", "--setenv=ASAN_OPTIONS", "--setenv=UBSAN_OPTIONS"

/* Gives the socket for notifications, or -1 after a skip. */
static int prepare(void)
{
    if (!has_program(ACTIVATE))
        return -1;
    test_write("ops/work/ophost.yaml", workload_manifest("1"));
    REQUIRE(mkdir("address", 0700) == 0, "mkdir: %m");
    return manager_bind("notify", SOCK_DGRAM);
}

/* It becomes the daemon at the first connection. With a listener, it takes over that socket. */
static pid_t activate(int listener, const char *const *argv)
{
    test_write("daemon.log", "");
    pid_t child = check_fork();
    if (child == 0) {
        if (!freopen("daemon.log", "a", stderr))
            _exit(1);
        if (listener >= 0)
            manager_pass(listener);
        execvp(argv[0], (char *const *)argv);
        _exit(127);
    }
    WAIT_UNTIL(listener >= 0 || strstr(test_read("daemon.log", NULL), "Listening on"));
    return child;
}
#define START_ON(listener, ...)                                                                    \
    activate(listener, (const char *const[]){ACTIVATE, NOTIFY, KEEP, __VA_ARGS__, NULL})
#define START(...) START_ON(-1, "--listen", test_path(SOCKET), __VA_ARGS__)

static bool is_ready(oph_connection *connection)
{
    return json_is_true(json_object_get(test_status(connection), "ready"));
}

static const char *state_of(oph_connection *connection, const char *name)
{
    size_t i;
    json_t *plugin;
    const json_t *plugins = json_object_get(test_status(connection), "plugins");
    json_array_foreach (plugins, i, plugin)
        if (strcmp(text_of(plugin, "name"), name) == 0)
            return text_of(plugin, "state");
    return "absent";
}

TEST(the_first_client_starts_the_daemon_and_is_served)
{
    int notices = prepare();
    if (notices < 0)
        return;
    pid_t daemon = START(DAEMON);
    REQUIRE(access("address/ophost.lock", F_OK) != 0, "it runs before any client has come");
    oph_connection *connection = test_connect();
    ck_assert_int_eq(workload_number(connection), 1);
    manager_expect(notices, "READY=1");
    ck_assert_int_eq(json_integer_value(json_object_get(test_status(connection), "pid")), daemon);
    workload_run(connection);
    ck_assert_int_eq(test_daemon_stop(daemon, SIGTERM), 0);
}

TEST(readiness_waits_for_every_plugin_when_strict)
{
    int notices = prepare();
    if (notices < 0)
        return;
    test_write("ops/work/ophost.yaml", workload_manifest("misspelt"));
    START(DAEMON, "--strict");
    oph_connection *connection = test_connect();
    WAIT_UNTIL(strcmp(state_of(connection, "work"), "failed") == 0);
    gateway_pid();
    REQUIRE(!is_ready(connection) && !is_readable(notices), "it is ready with a broken plugin");
    test_write("ops/work/ophost.yaml", workload_manifest("2"));
    manager_expect(notices, "READY=1");
    REQUIRE(is_ready(connection), "status does not agree");
    ck_assert_int_eq(workload_number(connection), 2);
}

/* A datagram socket queues ten messages and then blocks the daemon, so a child keeps reading. */
static int relay(int notices)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0, "socketpair: %m");
    if (check_fork() == 0) {
        char text[256];
        for (ssize_t size; (size = recv(notices, text, sizeof text, 0)) > 0;)
            send(ends[1], text, (size_t)size, 0);
        _exit(0);
    }
    return ends[0];
}

TEST(the_watchdog_is_fed_while_serving_and_while_draining)
{
    int notices = prepare();
    if (notices < 0)
        return;
    notices = relay(notices);
    pid_t daemon = START("--setenv=WATCHDOG_USEC=600000", DAEMON, "--drain-timeout", "100");
    oph_connection *connection = test_connect();
    manager_expect(notices, "READY=1");
    for (int i = 0; i < 3; i++)
        ck_assert_str_eq(manager_receive(notices), "WATCHDOG=1");
    struct held held = workload_hold(connection);
    kill(daemon, SIGTERM);
    manager_expect(notices, "STOPPING=1");
    for (int i = 0; i < 3; i++)
        ck_assert_str_eq(manager_receive(notices), "WATCHDOG=1");
    oph_error err;
    REQUIRE_OK(workload_release(held, &err));
    ck_assert_int_eq(test_wait(daemon), 0);
}

/* No file of the plugin changes, so only the signal can make it try again. */
TEST(a_reload_retries_a_plugin_whose_library_came_late)
{
    int notices = prepare();
    if (notices < 0)
        return;
    test_write("ops/late/ophost.yaml",
               "library: liblate.so\nops: {late: {inputs: {x: 'int64[]'}, outputs: {y: 'int64[]'},"
               " args: int64 4, returns: int64 y}}\n");
    test_write("lib/late.c", "long late(long x) { return x + 1; }\n");
    pid_t daemon = START(test_format("--setenv=LD_LIBRARY_PATH=%s", test_path("lib")), DAEMON);
    oph_connection *connection = test_connect();
    manager_expect(notices, "READY=1");
    ck_assert_str_eq(state_of(connection, "late"), "failed");
    ck_assert_int_eq(RUN("cc", "-shared", "-fPIC", "lib/late.c", "-o", "lib/liblate.so").status, 0);

    kill(daemon, SIGHUP);
    manager_expect(notices, "RELOADING=1\nMONOTONIC_USEC=");
    manager_expect(notices, "READY=1");
    ck_assert_str_eq(state_of(connection, "late"), "serving");
    ck_assert_int_eq(test_result(test_bind(connection, "late"), 0), 5);
}

TEST(a_reload_ends_when_an_edit_serves_or_has_failed)
{
    int notices = prepare();
    if (notices < 0)
        return;
    pid_t daemon = START(DAEMON, "--rescan", "1000");
    test_connect();
    manager_expect(notices, "READY=1");
    static const struct {
        const char *edit;
        int serves;
    } steps[] = {{"2", 2}, {"misspelt", 2}, {"misspelt", 2}, {"3", 3}};
    for (size_t i = 0; i < COUNT(steps); i++) {
        test_write("ops/work/ophost.yaml", workload_manifest(steps[i].edit));
        kill(daemon, SIGHUP);
        manager_expect(notices, "RELOADING=1");
        manager_expect(notices, "READY=1");
        ck_assert_int_eq(workload_number(test_connect()), steps[i].serves);
    }
}

/* Here the test holds the socket, as systemd does, since systemd-socket-activate starts only once.
 */
TEST_EACH(the_socket_and_its_clients_outlast_the_daemon, 2)
{
    int notices = prepare();
    if (notices < 0)
        return;
    int listener = manager_bind(test_path(SOCKET), SOCK_STREAM);
    struct stat before, after;
    REQUIRE(stat(SOCKET, &before) == 0, "stat: %m");
    pid_t daemon = START_ON(listener, DAEMON);
    oph_op *number = test_bind(test_connect(), "number");
    for (int round = 1; round <= 3; round++) {
        ck_assert_int_eq(test_result(number, 0), round);
        manager_expect(notices, "READY=1");
        ck_assert_int_eq(test_daemon_stop(daemon, _i ? SIGKILL : SIGTERM), _i ? 128 + SIGKILL : 0);
        if (!_i)
            manager_expect(notices, "STOPPING=1");
        REQUIRE(stat(SOCKET, &after) == 0 && after.st_ino == before.st_ino, "the socket has gone");
        test_write("ops/work/ophost.yaml", workload_manifest(test_format("%d", round + 1)));
        daemon = START_ON(listener, DAEMON);
        WAIT_UNTIL(test_result(number, 0) == round + 1);
    }
}

TEST(a_client_that_comes_during_the_drain_is_served_by_the_next_daemon)
{
    int notices = prepare();
    if (notices < 0)
        return;
    int listener = manager_bind(test_path(SOCKET), SOCK_STREAM);
    pid_t daemon = START_ON(listener, DAEMON, "--drain-timeout", "100");
    struct held held = workload_hold(test_connect());
    manager_expect(notices, "READY=1");
    kill(daemon, SIGTERM);
    manager_expect(notices, "STOPPING=1");
    REQUIRE_CONTAINS(RUN(TEST_OPHOST, "status", "--address", "address").err,
                     "no daemon is running");
    pid_t client = test_spawn(
        (const char *[]){TEST_OPHOST, "list", "--address", "address", "--wait", "60", NULL}, "list",
        NULL);
    oph_error err;
    REQUIRE_OK(workload_release(held, &err));
    ck_assert_int_eq(test_wait(daemon), 0);
    START_ON(listener, DAEMON);
    ck_assert_int_eq(test_wait(client), 0);
    REQUIRE_CONTAINS(test_read("list", NULL), "trouble");
}

/* A connection that was left waiting would make systemd start the service again at once. */
TEST(the_gateway_does_not_wake_a_daemon_that_was_stopped)
{
    int notices = prepare();
    if (notices < 0)
        return;
    int listener = manager_bind(test_path(SOCKET), SOCK_STREAM);
    pid_t daemon = START_ON(listener, TEST_OPHOSTD, "--address", "address", "--plugins", TEST_OPS,
                            "--plugins", GATEWAY_OPS, "--drain-timeout", "100");
    test_disconnect(test_connect());
    manager_expect(notices, "READY=1");
    int holder = peer_open(), latecomer = peer_open();
    require_service(latecomer);
    struct gate *gate = gate_make("gate", false);
    peer_send(holder, hold_request("gate", ""));
    WAIT_UNTIL(gate->n_runs);
    kill(daemon, SIGTERM);
    manager_expect(notices, "STOPPING=1");
    require_refusal(peer_ask(latecomer, "{'call': 'list'}"), "unavailable", "");
    gate->is_open = true;
    require_run(peer_receive(holder), 1);
    ck_assert_int_eq(test_wait(daemon), 0);
    REQUIRE(!is_readable(listener), "a connection is waiting");
}

TEST(children_get_neither_the_socket_nor_the_managers_variables)
{
    int notices = prepare();
    if (notices < 0)
        return;
    int listener = manager_bind(test_path(SOCKET), SOCK_STREAM);
    START_ON(listener, "--setenv=WATCHDOG_USEC=900000000", DAEMON, "--plugins", TEST_OPS);
    struct stat ours, theirs;
    REQUIRE(fstat(listener, &ours) == 0, "fstat: %m");
    const pid_t children[] = {(pid_t)test_result(test_bind(test_connect(), "pid"), 0),
                              gateway_pid()};
    for (size_t i = 0; i < COUNT(children); i++) {
        size_t size;
        const char *variables = test_read(test_format("/proc/%d/environ", children[i]), &size);
        REQUIRE(memmem(variables, size, "OPHOST_CACHE=", 13), "it has no environment");
        for (const char *at = variables; at < variables + size; at += strlen(at) + 1)
            REQUIRE(!strstr(at, "NOTIFY_") && !strstr(at, "LISTEN_") && !strstr(at, "WATCHDOG_"),
                    "a child has %s", at);
        for (int fd = 0; fd < 64; fd++)
            REQUIRE(stat(test_format("/proc/%d/fd/%d", children[i], fd), &theirs) != 0 ||
                        theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino,
                    "a child holds the socket as %d", fd);
    }
}

/* A client that is itself a service must not seem ready because its daemon is. */
TEST(a_private_daemon_leaves_its_clients_manager_alone)
{
    int notices = manager_bind("notify", SOCK_DGRAM);
    setenv("NOTIFY_SOCKET", test_path("notify"), 1);
    oph_connection *connection = test_connect_private(TEST_OPS);
    WAIT_UNTIL(is_ready(connection));
    ck_assert_int_eq(test_result(test_bind(connection, "count"), 2), 2);
    REQUIRE(!is_readable(notices), "it has notified");
}

TEST(readiness_is_told_without_activation_and_a_deaf_manager_stops_nothing)
{
    int notices = manager_bind("notify", SOCK_DGRAM);
    setenv("NOTIFY_SOCKET", test_path("notify"), 1);
    pid_t daemon = START_DAEMON(NULL);
    manager_expect(notices, "READY=1");
    close(notices);
    ck_assert_int_eq(test_daemon_stop(daemon, SIGTERM), 0);
    REQUIRE_CONTAINS(test_read("daemon.log", NULL), "cannot notify the service manager");
    REQUIRE(access(SOCKET, F_OK) != 0, "its own socket is left");
}

TEST_EACH(a_socket_unit_that_does_not_fit_is_refused, 3)
{
    if (prepare() < 0)
        return;
    const char *path = test_path(_i == 0 ? "elsewhere.sock" : SOCKET);
    pid_t daemon = _i == 0   ? START_ON(-1, "-l", path, DAEMON)
                   : _i == 1 ? START_ON(-1, "-l", path, "--seqpacket", DAEMON)
                             : START_ON(-1, "-l", path, "-l", test_path("second.sock"), DAEMON);
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "%s", path);
    int client = socket(AF_UNIX, _i == 1 ? SOCK_SEQPACKET : SOCK_STREAM, 0);
    REQUIRE(connect(client, (struct sockaddr *)&name, sizeof name) == 0, "connect: %m");
    ck_assert_int_eq(test_wait(daemon), 1);
    static const char *const causes[] = {"elsewhere.sock\", expected one at", "ListenStream=PATH",
                                         "passed 2 sockets, expected 1"};
    REQUIRE_CONTAINS(test_read("daemon.log", NULL), causes[_i]);
}
