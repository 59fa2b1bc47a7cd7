/* A client goes on after the daemon has been killed or stopped. */
#include "scene.h"
#include "traffic.h"

TEST_BOTH_WAYS(tensors_ops_and_definitions_outlast_the_daemon)
{
    struct scene scene = START_SCENE(WAY, NULL);
    oph_error err;
    REQUIRE_OK(oph_define(scene.connection, op_manifest("mine", "5"), NULL, &err));
    REQUIRE_OK(oph_define(scene.connection, op_manifest("mine", "6"), NULL, &err));
    REQUIRE_ERROR(oph_define(scene.connection, op_manifest("mine", "misspelt"), NULL, &err),
                  OPH_BUILD_ERROR, "misspelt");
    struct caller tally = scene_caller(&scene, "tally");
    struct caller mine = caller_new(scene.connection, "mine", WAY, NULL);
    for (int round = 1; round <= 3; round++) {
        ck_assert_int_eq(call_for_number(&tally, 9), 1);
        ck_assert_int_eq(scene.board->runs[9], round);
        ck_assert_int_eq(call_for_number(&mine, 0), 6);
        test_daemon_stop(scene.daemon, SIGKILL);
        scene.daemon = START_DAEMON("--plugins", "ops");
        WAIT_UNTIL(has_ended((pid_t)scene.board->pid));
    }
}

TEST_BOTH_WAYS(a_running_call_fails_and_one_behind_it_waits_for_the_daemon)
{
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller hold = scene_caller(&scene, "hold"), tally = scene_caller(&scene, "tally");
    call_begin(&hold, 1);
    WAIT_UNTIL(scene.board->n_held);
    call_begin(&tally, 2);
    test_daemon_stop(scene.daemon, SIGKILL);
    REQUIRE_FAILURE(hold, call_end(&hold), OPH_OP_CRASHED, "ended with the daemon");
    START_DAEMON("--plugins", "ops");
    call_end(&tally);
    ck_assert_int_eq(number_of(&tally), 1);
    ck_assert_int_eq(scene.board->runs[1], 1);
    ck_assert_int_eq(scene.board->runs[2], 1);
}

TEST_BOTH_WAYS(the_wait_for_the_daemon_is_bounded)
{
    struct scene scene = START_SCENE(WAY, NULL);
    oph_connection *connection = NULL;
    oph_error err;
    REQUIRE_OK(oph_connect(OPH_CONNECT_OPTIONS(.address = test_address(), .wait_s = 0.1),
                           &connection, &err));
    struct caller brief = caller_new(connection, "tally", WAY, board_new(connection));
    struct caller hurried = scene_caller(&scene, "tally");
    test_daemon_stop(scene.daemon, SIGTERM);
    REQUIRE_FAILURE(brief, call(&brief, 0), OPH_UNAVAILABLE, "no daemon is running");
    hurried.timeout_s = 0.05;
    REQUIRE_FAILURE(hurried, call(&hurried, 0), OPH_TIMEOUT, "deadline");

    START_DAEMON("--plugins", "ops");
    ck_assert_int_eq(call_for_number(&brief, 0), 1);
    oph_disconnect(connection);
}

TEST(an_orderly_restart_fails_no_call)
{
    struct scene scene = START_SCENE(EXECUTE, NULL);
    struct traffic *traffic = traffic_start(scene.connection, "tally", scene.tensor);
    for (int number = 2; number <= 5; number++) {
        ck_assert_int_eq(test_daemon_stop(scene.daemon, SIGTERM), 0);
        set_number("ops/trouble", number);
        scene.daemon = START_DAEMON("--plugins", "ops");
        traffic_await(traffic, number);
    }
    traffic_stop(traffic);
}

TEST_EACH(a_running_call_has_the_drain_time_to_finish, 2)
{
    struct scene scene = START_SCENE(EXECUTE, "--drain-timeout", _i ? "0.1" : "100", NULL);
    struct caller hold = scene_caller(&scene, "hold");
    call_begin(&hold, 1);
    WAIT_UNTIL(scene.board->n_held);
    kill(scene.daemon, SIGTERM);
    await_log("draining");
    scene.board->is_open = !_i;
    ck_assert_int_eq(call_end(&hold), _i ? OPH_OP_CRASHED : OPH_OK);
    ck_assert_int_eq(test_wait(scene.daemon), 0);
}

TEST_BOTH_WAYS(a_private_daemon_is_started_again)
{
    write_trouble("ops/trouble", 1);
    oph_connection *connection = test_connect_private("ops");
    struct caller tally = caller_new(connection, "tally", WAY, board_new(connection));
    call_for_number(&tally, 1);
    pid_t daemon = (pid_t)json_integer_value(json_object_get(test_status(connection), "pid"));
    kill_worker(daemon);
    WAIT_UNTIL(has_ended((pid_t)BOARD(tally.board)->pid));
    ck_assert_int_eq(chdir("/"), 0);
    ck_assert_int_eq(call_for_number(&tally, 1), 1);
    ck_assert_int_eq(BOARD(tally.board)->runs[1], 2);
}

TEST(a_client_can_wait_for_a_daemon_at_the_default_address)
{
    oph_connection *connection = NULL;
    oph_error err;
    if (access("/run/ophost/ophost.sock", F_OK) == 0) {
        test_skip("this machine has a daemon of its own");
        return;
    }
    REQUIRE_ERROR(oph_connect(OPH_CONNECT_OPTIONS(.never_start = true), &connection, &err),
                  OPH_UNAVAILABLE, "no daemon is running");
    test_spawn((const char *[]){TEST_OPHOSTD, NULL}, NULL, "daemon.log");
    REQUIRE_OK(
        oph_connect(OPH_CONNECT_OPTIONS(.never_start = true, .wait_s = 100), &connection, &err));
    oph_disconnect(connection);
}

/* The client is a child, which tells the pid of its worker once that runs an endless op. */
TEST_EACH(killing_the_client_or_both_leaves_no_process, 2)
{
    write_trouble("ops/trouble", 1);
    pid_t daemon = START_DAEMON("--plugins", "ops");
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    pid_t client = fork(), worker;
    if (client == 0) {
        oph_connection *connection = test_connect();
        struct caller spin = caller_new(connection, "spin", SUBMIT, board_new(connection));
        call_submit(&spin, 0);
        WAIT_UNTIL(BOARD(spin.board)->n_held);
        worker = (pid_t)BOARD(spin.board)->pid;
        _exit(write(ends[1], &worker, sizeof worker) < 0 || pause());
    }
    ck_assert_int_eq(read(ends[0], &worker, sizeof worker), sizeof worker);
    kill(client, SIGKILL);
    if (_i)
        test_daemon_stop(daemon, SIGKILL);
    test_wait(client);
    WAIT_UNTIL(has_ended(worker) && count_children(daemon) == 0);
    if (!_i)
        ck_assert_int_eq(
            json_integer_value(json_object_get(test_status(test_connect()), "connections")), 1);
}

TEST(each_absence_of_the_daemon_is_waited_for_in_full)
{
    pid_t daemon = START_DAEMON("--plugins", TEST_OPS);
    oph_connection *connection = NULL;
    oph_error err;
    REQUIRE_OK(oph_connect(OPH_CONNECT_OPTIONS(.address = test_address(), .wait_s = 2), &connection,
                           &err));
    REQUIRE_OK(oph_define(connection, op_manifest("mine", "5"), NULL, &err));
    /* Two plugins have two queues, and only one of them finds the daemon again. */
    struct caller callers[] = {caller_new(connection, "count", SUBMIT, NULL),
                               caller_new(connection, "mine", SUBMIT, NULL)};
    for (int round = 0; round < 2; round++) {
        usleep(round * 2100000);
        ck_assert_int_eq(test_daemon_stop(daemon, SIGTERM), 0);
        oph_call *calls[] = {call_submit(&callers[0], 1), call_submit(&callers[1], 1)};
        ck_assert(!oph_call_done(calls[0], 0.1) && !oph_call_done(calls[1], 0));
        daemon = START_DAEMON("--plugins", TEST_OPS);
        for (size_t i = 0; i < COUNT(calls); i++)
            REQUIRE(call_collect(&callers[i], calls[i]) == OPH_OK, "%s", callers[i].err.message);
    }
    oph_disconnect(connection);
}

TEST(a_socket_that_accepts_before_the_daemon_answers_blocks_no_event_loop)
{
    struct scene scene = START_SCENE(SUBMIT, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    ck_assert_int_eq(test_daemon_stop(scene.daemon, SIGTERM), 0);
    scene.daemon = START_DAEMON("--plugins", "ops");
    suspend(scene.daemon);
    oph_call *submitted = call_submit(&tally, 1);
    for (int i = 0; i < 20; i++)
        ck_assert(!oph_call_done(submitted, 0.005) && oph_poll(scene.connection) == 0);
    kill(scene.daemon, SIGCONT);
    call_collect(&tally, submitted);
    ck_assert_int_eq(number_of(&tally), 1);
}
