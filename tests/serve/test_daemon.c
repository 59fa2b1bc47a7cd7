/* Starting, finding and stopping the daemon, and peers that misbehave on its socket. */
#include "protocol/address.h"
#include "protocol/message.h"
#include "support/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static oph_error err;

static pid_t pid_of(oph_connection *connection)
{
    return (pid_t)json_integer_value(json_object_get(test_status(connection), "pid"));
}

static bool is_private(oph_connection *connection)
{
    return json_is_true(json_object_get(test_status(connection), "private"));
}

TEST(a_second_daemon_is_refused_and_a_dead_ones_socket_replaced)
{
    pid_t first = START_DAEMON("--state", "state");
    struct test_run run = RUN(TEST_OPHOSTD, "--address", test_address());
    ck_assert_int_eq(run.status, 1);
    REQUIRE_CONTAINS(run.err, "another ophostd is already using");
    run = RUN(TEST_OPHOSTD, "--address", "elsewhere", "--state", "state");
    ck_assert_int_eq(run.status, 1);
    REQUIRE_CONTAINS(run.err, "/state");
    ck_assert_int_eq(pid_of(test_connect()), first);

    test_daemon_stop(first, SIGKILL);
    pid_t second = START_DAEMON("--state", "state");
    ck_assert_int_eq(pid_of(test_connect()), second);
    struct stat about;
    ck_assert(stat(test_address(), &about) == 0 && (about.st_mode & 0777) == 0700);
}

TEST(wrong_flags_and_paths_are_named)
{
    test_write("taken/" OPH_SOCKET_NAME, "precious");
    const struct {
        const char *flag, *value, *part;
        int status;
    } cases[] = {
        {"--threads", "0", "--threads got \"0\"", 2}, {"--threads", "2x", "whole number", 2},
        {"--timeout", "nan", "seconds", 2},           {"--nonsense", "1", "nonsense", 2},
        {"plugins", "here", "--plugins", 2},          {"--plugins", "missing", "missing", 1},
        {"--address", "taken", "not a socket", 1}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct test_run run = RUN(TEST_OPHOSTD, cases[i].flag, cases[i].value);
        ck_assert_int_eq(run.status, cases[i].status);
        REQUIRE_CONTAINS(run.err, cases[i].part);
    }
    ck_assert_str_eq(test_read("taken/" OPH_SOCKET_NAME, NULL), "precious");
    REQUIRE_CONTAINS(RUN(TEST_OPHOSTD, "--help").out, "--strict");
}

static oph_call *start_call(oph_connection *connection, const char *op, int64_t argument)
{
    oph_tensor x = oph_tensor_wrap(&argument, OPH_INT64, 0, NULL);
    oph_call *call = NULL;
    REQUIRE_OK(oph_submit(test_bind(connection, op), INPUTS(&x), NULL, 1, NULL, &call, &err));
    return call;
}

TEST_EACH(sigterm_lets_a_running_call_finish_for_a_time, 2)
{
    test_write("slow/ophost.yaml",
               "code: |\n"
               "  #include <stdio.h>\n"
               "  #include <unistd.h>\n"
               "  void slow(long *y) { puts(\"begun\"); while (access(\"go\", F_OK)) usleep(999); "
               "*y = 7; }\n"
               "ops: {slow: {inputs: {x: 'int64[]'}, outputs: {y: 'int64[]'}, args: ptr y}}\n");
    pid_t daemon = START_DAEMON("--plugins", "slow", "--drain-timeout", _i ? "0.1" : "100");
    oph_call *call = start_call(test_connect(), "slow", 0);
    WAIT_UNTIL(strstr(test_read("daemon.log", NULL), "[slow] begun"));
    kill(daemon, SIGTERM);
    WAIT_UNTIL(access("address/" OPH_SOCKET_NAME, F_OK) != 0);
    oph_tensor *y = NULL;
    if (_i) {
        REQUIRE_ERROR(oph_wait(call, &y, &err), OPH_OP_CRASHED, "with the daemon");
    } else {
        ck_assert(!oph_call_done(call, 0.1) && waitpid(daemon, NULL, WNOHANG) == 0);
        test_write("go", "");
        REQUIRE_OK(oph_wait(call, &y, &err));
        ck_assert_int_eq(*(int64_t *)y->data, 7);
    }
    ck_assert_int_eq(test_wait(daemon), 0);
    oph_tensor_free(y);
}

static oph_connection *connect_plainly(void)
{
    oph_connection *connection = NULL;
    REQUIRE_OK(oph_connect(NULL, &connection, &err));
    return connection;
}

TEST(a_client_finds_its_daemon_in_the_stated_order)
{
    pid_t named = START_DAEMON(NULL);
    pid_t usual = test_spawn((const char *[]){TEST_OPHOSTD, NULL}, NULL, "usual.log");
    WAIT_UNTIL(strstr(test_read("usual.log", NULL), "ready"));
    oph_connection *connection = connect_plainly();
    ck_assert_int_eq(pid_of(connection), usual);
    oph_disconnect(connection);

    setenv("OPHOST_ADDRESS", "address", 1);
    connection = connect_plainly();
    ck_assert_int_eq(pid_of(connection), named);
    oph_disconnect(connection);
    ck_assert(is_private(test_connect_private(TEST_OPS)));

    setenv("OPHOST_ADDRESS", "nowhere", 1);
    REQUIRE_ERROR(oph_connect(OPH_CONNECT_OPTIONS(.wait_s = 0.05), &connection, &err),
                  OPH_UNAVAILABLE, "/nowhere");
    const char *plugins[] = {"missing"};
    REQUIRE_ERROR(
        oph_connect(OPH_CONNECT_OPTIONS(.plugins = plugins, .n_plugins = 1), &connection, &err),
        OPH_NOT_FOUND, "missing");
}

static void *start_late(__attribute__((unused)) void *arg)
{
    usleep(100000);
    START_DAEMON(NULL);
    return NULL;
}

TEST(a_client_waits_for_a_daemon_that_starts_later)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, start_late, NULL), 0);
    ck_assert(!is_private(test_connect()));
    pthread_join(thread, NULL);
}

TEST(an_address_may_be_longer_than_a_sockets_name)
{
    const char *address = test_format("%0200d", 1);
    pid_t daemon =
        test_spawn((const char *[]){TEST_OPHOSTD, "--address", address, NULL}, NULL, "log");
    oph_connection *connection;
    REQUIRE_OK(oph_connect(OPH_CONNECT_OPTIONS(.address = address), &connection, &err));
    ck_assert_int_eq(pid_of(connection), daemon);
    oph_disconnect(connection);
}

TEST(a_private_daemon_ends_with_its_last_connection)
{
    int kept[2];
    ck_assert_int_eq(pipe(kept), 0);
    oph_connection *first = test_connect_private(TEST_OPS), *second;
    close(kept[1]);
    ck_assert_int_eq(read(kept[0], &(char){0}, 1), 0); /* it holds none of our fds */
    ck_assert(waitpid(-1, NULL, WNOHANG) == -1);       /* and is no child of ours */

    char address[PATH_MAX];
    oph_connection_address(first, address, sizeof address);
    REQUIRE_OK(oph_connect(OPH_CONNECT_OPTIONS(.address = address), &second, &err));
    struct pollfd daemon = {(int)syscall(SYS_pidfd_open, pid_of(first), 0), POLLIN, 0};
    test_disconnect(first);
    ck_assert_int_eq(test_result(test_bind(second, "count"), 3), 3);
    oph_disconnect(second);
    ck_assert_int_eq(poll(&daemon, 1, -1), 1);
}

TEST(what_an_op_prints_is_marked_and_cannot_stall_the_daemon)
{
    ck_assert_int_eq(mkfifo("daemon.log", 0600), 0);
    int log = open("daemon.log", O_RDWR);
    START_DAEMON("--plugins", TEST_OPS);
    oph_connection *connection = test_connect();
    ck_assert_int_eq(test_result(test_bind(connection, "say"), 50000), 50000);
    ck_assert(!is_private(connection));
    char text[4096] = "";
    ck_assert_int_gt(read(log, text, sizeof text - 1), 0);
    REQUIRE_CONTAINS(text, "\nophostd: [testing] one\nophostd: [testing] ostentatious? line\n");
}

static int dial(void)
{
    struct oph_socket_name name;
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert(oph_socket_name_init(&name, test_address()) &&
              connect(fd, (struct sockaddr *)&name.name, name.size) == 0);
    return fd;
}

TEST(a_peer_that_sends_nonsense_ends_only_its_own_connection)
{
    pid_t daemon = START_DAEMON("--plugins", TEST_OPS);
    oph_connection *connection = test_connect();
    oph_op *count = test_bind(connection, "count");
    REQUIRE_OK(oph_list(connection, NULL, &err));
    OPH_WRITER(hello);
    oph_put_int(&hello, "protocol", 99);
    OPH_MESSAGE(reply);
    int fd = dial();
    REQUIRE_OK(oph_message_send(fd, &hello, NULL, 0, NULL, &err));
    REQUIRE_OK(oph_message_receive(fd, -1, &reply, NULL, &err));
    REQUIRE_ERROR(oph_get_error(&reply.root, &err), OPH_INVALID_ARGUMENT, "protocol 99");
    close(fd);
    int n_fds = test_count_fds(daemon);

    for (size_t length = 0; length < hello.buffer.size; length++) {
        ck_assert_int_eq(write(fd = dial(), hello.buffer.data, length), (ssize_t)length);
        close(fd);
    }
    static const char frames[][9] = {"\xff\xff\xff\xffhuge", "\0\0\0\5\xdd\xff\xff\xff\xff",
                                     "\0\0\0\1\xc1", "GET / HT"};
    for (size_t i = 0; i < COUNT(frames); i++) {
        ck_assert_int_eq(write(fd = dial(), frames[i], 9), 9);
        ck_assert_int_le(read(fd, &(char){0}, 1), 0);
        close(fd);
    }
    ck_assert_int_eq(test_result(count, 1), 1);
    WAIT_UNTIL(test_count_fds(daemon) <= n_fds);
}

TEST(a_message_past_the_limit_is_refused_at_once)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    REQUIRE_ERROR(oph_define(connection, test_format("%*s", 9 << 20, "#"), NULL, &err),
                  OPH_LIMIT_EXCEEDED, "8388608");
    ck_assert(is_private(connection));
}
