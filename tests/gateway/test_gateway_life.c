/* The daemon starts, restarts and ends its gateway. */
#include "peer.h"

#include <grp.h>
#include <signal.h>
#include <sys/stat.h>

static json_int_t restarts(void)
{
    return json_integer_value(json_object_get(gateway_status(), "restarts"));
}

static bool is_gone(pid_t pid)
{
    FILE *file = fopen(test_format("/proc/%d/cmdline", pid), "re");
    bool gone = !file || fgetc(file) == EOF;
    if (file)
        fclose(file);
    return gone;
}

static mode_t mode_of(const char *name)
{
    struct stat about;
    return stat(address_path(name), &about) == 0 ? about.st_mode & 0777 : 0;
}

TEST(a_ready_daemon_has_sockets_and_a_folder_for_its_user_alone)
{
    umask(0);
    START_READY(NULL);
    ck_assert(mode_of("control.sock") == 0600 && mode_of("events.sock") == 0600);
    ck_assert_uint_eq(mode_of("shm"), 0700);
    ck_assert_str_eq(text_of(gateway_status(), "state"), "listening");
}

TEST(with_a_group_they_are_the_groups_too)
{
    START_READY("--group", getgrgid(getegid())->gr_name);
    ck_assert(mode_of("control.sock") == 0660 && mode_of("events.sock") == 0660);
    ck_assert_uint_eq(mode_of("shm"), 0770);
}

TEST(it_is_restarted_each_time_and_dies_with_the_daemon)
{
    pid_t daemon = START_READY(NULL);
    int peer = peer_open();
    oph_op *op = test_bind(test_connect(), "count");
    for (int i = 1; i <= 4; i++) {
        kill(gateway_pid(), SIGKILL);
        WAIT_UNTIL(restarts() == i);
        require_service(peer);
        ck_assert_int_eq(test_result(op, 1), i);
    }
    REQUIRE_CONTAINS(text_of(gateway_status(), "error"), "SIGKILL");
    REQUIRE_CONTAINS(test_read("daemon.log", NULL), "the gateway was killed by SIGKILL");
    pid_t gateway = gateway_pid();
    test_daemon_stop(daemon, SIGKILL);
    WAIT_UNTIL(is_gone(gateway));
}

TEST(a_file_in_the_way_is_kept_and_the_daemon_is_not_ready_until_it_has_gone)
{
    test_write("address/control.sock", "precious");
    pid_t daemon = START_DAEMON(NULL);
    WAIT_UNTIL(restarts() >= 5);
    REQUIRE_CONTAINS(text_of(gateway_status(), "error"), "control.sock is in the way");
    char *list;
    oph_error err;
    REQUIRE_OK(oph_list(test_connect(), &list, &err)); /* so no plugin is what it waits for */
    free(list);
    ck_assert(json_is_false(json_object_get(test_status(test_connect()), "ready")));
    ck_assert_str_eq(test_read("address/control.sock", NULL), "precious");
    unlink("address/control.sock");
    await_ready(daemon);
    peer_epoch(peer_open());
}

TEST(a_drain_answers_the_running_call_refuses_others_and_leaves_no_socket)
{
    pid_t daemon = START_READY("--gateway-calls", "1", "--drain-timeout", "100");
    int running = peer_open(), late = peer_open();
    struct gate *gate = gate_make("gate", false);
    peer_epoch(late);
    peer_send(running, hold_request("gate", ""));
    WAIT_UNTIL(gate->n_runs);
    kill(daemon, SIGTERM);
    require_refusal(ASK(late, "%s", hold_request("gate", "")), "unavailable", "shutting down");
    gate->is_open = true;
    require_run(peer_receive(running), 1);
    ck_assert_int_eq(test_wait(daemon), 0);
    ck_assert(!mode_of("control.sock") && !mode_of("events.sock"));
}

TEST_EACH(neither_a_hung_op_nor_a_hung_gateway_outlasts_the_drain, 2)
{
    pid_t daemon = START_READY("--drain-timeout", "0.2"), gateway = gateway_pid();
    int peer = peer_open();
    struct gate *gate = gate_make("gate", false);
    peer_send(peer, hold_request("gate", ""));
    WAIT_UNTIL(gate->n_runs);
    if (_i)
        kill(gateway, SIGSTOP);
    kill(daemon, SIGTERM);
    if (!_i)
        REQUIRE_CONTAINS(text_of(json_object_get(peer_receive(peer), "error"), "message"), "hold");
    ck_assert_int_eq(test_wait(daemon), 0);
    ck_assert(is_gone(gateway));
}

TEST(a_private_daemon_has_none)
{
    json_t *gateway = json_object_get(test_status(test_connect_private(TEST_OPS)), "gateway");
    ck_assert_str_eq(text_of(gateway, "state"), "off");
    ck_assert(json_is_null(json_object_get(gateway, "pid")));
}

TEST_EACH(an_address_that_is_too_long_is_a_reason_for_none, 2)
{
    char *folder = test_path("x");
    char *address = test_format("%s%0*d", folder, 94 + _i - (int)strlen(folder), 0);
    pid_t daemon =
        test_spawn((const char *[]){TEST_OPHOSTD, "--address", address, NULL}, NULL, "daemon.log");
    ck_assert(symlink(address, test_address()) == 0);
    await_ready(daemon);
    json_t *gateway = gateway_status();
    ck_assert_str_eq(text_of(gateway, "state"), _i ? "off" : "listening");
    ck_assert_int_eq(restarts(), 0);
    if (_i) {
        REQUIRE_CONTAINS(text_of(gateway, "error"), "has 95 bytes");
        REQUIRE_CONTAINS(test_read("daemon.log", NULL), text_of(gateway, "error"));
    } else {
        peer_epoch(peer_open());
    }
}
