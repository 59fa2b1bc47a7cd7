/* Deadlines, cancelling and interrupts really stop an op; a suspended process hangs nobody. */
#include "scene.h"

#include <math.h>
#include <poll.h>

/* Times out until the op had started, which a loaded machine may not manage at the first try. */
static void spin_until_stopped(const struct scene *scene, struct caller *spin)
{
    do
        REQUIRE_FAILURE(*spin, call(spin, 1), OPH_TIMEOUT, "op \"spin\" (version ");
    while (!scene->board->n_held);
    REQUIRE_CONTAINS(spin->err.message, "deadline of 0.2 s and was stopped");
    ck_assert(has_ended((pid_t)scene->board->pid));
    ck_assert_int_eq(scene->board->runs[1], 1);
}

TEST_BOTH_WAYS(a_deadline_stops_an_endless_loop)
{
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller spin = scene_caller(&scene, "spin"), tally = scene_caller(&scene, "tally");
    oph_events *events = subscribe(scene.connection);
    spin.timeout_s = 0.2;
    spin_until_stopped(&scene, &spin);
    ck_assert_str_eq(text_of(await_event(events, "stopped"), "version"), spin.version);
    oph_events_close(events);
    ck_assert_int_eq(call_for_number(&tally, 2), 1);
}

TEST_BOTH_WAYS(the_daemons_default_applies_unless_the_call_has_its_own)
{
    struct scene scene = START_SCENE(WAY, "--timeout", "0.2", NULL);
    struct caller spin = scene_caller(&scene, "spin"), nap = scene_caller(&scene, "nap_ms");
    spin_until_stopped(&scene, &spin);
    nap.timeout_s = INFINITY;
    ck_assert_int_eq(call_for_number(&nap, 400), 1);
    nap.timeout_s = 100;
    ck_assert_int_eq(call_for_number(&nap, 401), 1);
}

TEST(the_default_does_not_count_the_wait_for_a_new_worker)
{
    leave_sandbox();
    struct scene scene = START_SCENE(SUBMIT, "--timeout", "1.5", NULL);
    struct caller tally = scene_caller(&scene, "tally");
    call_for_number(&tally, 0);
    test_write(HOLD_FILE, "");
    kill_worker((pid_t)scene.board->pid);
    oph_call *submitted = call_submit(&tally, 1);
    ck_assert(!oph_call_done(submitted, 1.7));
    unlink(HOLD_FILE);
    call_collect(&tally, submitted);
    ck_assert_int_eq(number_of(&tally), 1);
}

TEST_BOTH_WAYS(the_default_begins_anew_when_a_call_gets_its_turn)
{
    struct scene scene = START_SCENE(WAY, "--timeout", "3", NULL);
    struct caller hold = caller_new(scene.connection, "hold", EXECUTE, scene.tensor);
    struct caller nap = scene_caller(&scene, "nap_ms");
    hold.timeout_s = INFINITY;
    call_begin(&hold, 1);
    WAIT_UNTIL(scene.board->n_held);
    call_begin(&nap, 1700);
    usleep(1700000);
    scene.board->is_open = true;
    ck_assert(call_end(&hold) == OPH_OK && call_end(&nap) == OPH_OK);
}

TEST(a_deadline_is_kept_while_nobody_waits)
{
    struct scene scene = START_SCENE(SUBMIT, NULL);
    struct caller spin = scene_caller(&scene, "spin"), tally = scene_caller(&scene, "tally");
    spin.timeout_s = 1.5;
    oph_call *spinning = call_submit(&spin, 1), *behind = call_submit(&tally, 2);
    WAIT_UNTIL(scene.board->n_held);
    pid_t worker = (pid_t)scene.board->pid;
    WAIT_UNTIL(has_ended(worker));
    REQUIRE_FAILURE(spin, call_collect(&spin, spinning), OPH_TIMEOUT, "and was stopped");
    call_collect(&tally, behind);
    ck_assert_int_eq(number_of(&tally), 1);
    ck_assert_int_eq(scene.board->runs[2], 1);
}

TEST(an_event_loop_is_woken_for_a_deadline_and_for_the_calls_behind)
{
    struct scene scene = START_SCENE(SUBMIT, NULL);
    struct caller spin = scene_caller(&scene, "spin"), tally = scene_caller(&scene, "tally");
    struct pollfd ready = {.events = POLLIN};
    oph_error err;
    REQUIRE_OK(oph_poll_fd(scene.connection, &ready.fd, &err));
    spin.timeout_s = 0.2;
    oph_call *spinning = call_submit(&spin, 1), *behind = call_submit(&tally, 2);
    do
        poll(&ready, 1, -1);
    while (oph_poll(scene.connection) < 2);
    REQUIRE_FAILURE(spin, call_collect(&spin, spinning), OPH_TIMEOUT, "deadline");
    call_collect(&tally, behind);
    ck_assert_int_eq(number_of(&tally), 1);
}

TEST_BOTH_WAYS(a_call_that_times_out_in_line_never_runs_and_harms_no_other)
{
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller hold = scene_caller(&scene, "hold"), tally = scene_caller(&scene, "tally");
    call_begin(&hold, 1);
    WAIT_UNTIL(scene.board->n_held);
    pid_t worker = (pid_t)scene.board->pid;
    tally.timeout_s = 0.02;
    for (int i = 0; i < 3; i++)
        REQUIRE_FAILURE(tally, call(&tally, 2), OPH_TIMEOUT, "before it started");
    scene.board->is_open = true;
    call_end(&hold);
    ck_assert_int_eq(number_of(&hold), 1);
    tally.timeout_s = 0;
    call_for_number(&tally, 3);
    ck_assert_int_eq(scene.board->runs[2], 0);
    ck_assert_int_eq(scene.board->pid, worker);
}

TEST_BOTH_WAYS(the_bystander_of_a_cancelled_call_is_told_so)
{
    struct scene scene = START_SCENE(EXECUTE, NULL);
    struct caller bystander = scene_caller(&scene, "hold_beside"), late = bystander;
    call_begin(&bystander, 1);
    WAIT_UNTIL(scene.board->n_held);
    if (WAY == SUBMIT) {
        oph_call *submitted = call_submit(&late, 2);
        WAIT_UNTIL(scene.board->n_held == 2);
        oph_cancel(submitted);
        REQUIRE_FAILURE(late, call_collect(&late, submitted), OPH_CANCELLED, "and was stopped");
    } else {
        late.timeout_s = 0.2;
        do
            REQUIRE_FAILURE(late, call(&late, 2), OPH_TIMEOUT, "deadline");
        while (!strstr(late.err.message, "and was stopped"));
    }
    REQUIRE_FAILURE(bystander, call_end(&bystander), OPH_OP_CRASHED, "bystander");
    REQUIRE_CONTAINS(bystander.err.message, "was stopped");
}

TEST(cancelling_withdraws_a_call_or_stops_it)
{
    struct scene scene = START_SCENE(SUBMIT, NULL);
    struct caller hold = scene_caller(&scene, "hold"), withdrawn = scene_caller(&scene, "tally");
    struct caller finished = withdrawn, behind = withdrawn;
    oph_call *calls[4];
    calls[0] = call_submit(&finished, 0);
    calls[1] = call_submit(&hold, 1);
    calls[2] = call_submit(&withdrawn, 2);
    calls[3] = call_submit(&behind, 3);
    WAIT_UNTIL(scene.board->n_held);
    pid_t worker = (pid_t)scene.board->pid;

    oph_cancel(calls[0]);
    oph_cancel(calls[2]);
    call_collect(&finished, calls[0]);
    ck_assert_int_eq(number_of(&finished), 1);
    REQUIRE_FAILURE(withdrawn, call_collect(&withdrawn, calls[2]), OPH_CANCELLED, "before it");
    ck_assert(!has_ended(worker));

    oph_cancel(calls[1]);
    ck_assert(has_ended(worker));
    REQUIRE_FAILURE(hold, call_collect(&hold, calls[1]), OPH_CANCELLED, "and was stopped");
    call_collect(&behind, calls[3]);
    ck_assert_int_eq(number_of(&behind), 1);
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(scene.board->runs[i], i != 2);
}

static bool take_flag(void *flag)
{
    return *(_Atomic bool *)flag;
}

TEST_BOTH_WAYS(an_interrupt_stops_a_call_and_ends_a_wait_for_the_daemon)
{
    struct scene scene = START_SCENE(WAY, NULL);
    _Atomic bool interrupted = false;
    oph_connection *connection = NULL;
    oph_error err;
    REQUIRE_OK(
        oph_connect(OPH_CONNECT_OPTIONS(.address = test_address(), .wait_s = INFINITY,
                                        .interrupt = take_flag, .interrupt_arg = &interrupted),
                    &connection, &err));
    const oph_tensor *board = board_new(connection);
    struct caller spin = caller_new(connection, "spin", WAY, board);
    struct caller tally = caller_new(connection, "tally", WAY, board);
    call_begin(&spin, 1);
    WAIT_UNTIL(BOARD(board)->n_held);
    interrupted = true;
    REQUIRE_FAILURE(spin, call_end(&spin), OPH_CANCELLED, "cancelled and was stopped");
    ck_assert(has_ended((pid_t)BOARD(board)->pid));
    interrupted = false;
    call_for_number(&tally, 2);

    test_daemon_stop(scene.daemon, SIGKILL);
    WAIT_UNTIL(has_ended((pid_t)BOARD(board)->pid));
    interrupted = true;
    REQUIRE_FAILURE(tally, call(&tally, 3), OPH_CANCELLED, "op \"tally\"");
    oph_disconnect(connection);
}

TEST_BOTH_WAYS(disconnecting_stops_a_running_call)
{
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller spin = scene_caller(&scene, "spin");
    call_begin(&spin, 1);
    WAIT_UNTIL(scene.board->n_held);
    test_disconnect(scene.connection);
    REQUIRE_FAILURE(spin, call_end(&spin), OPH_UNAVAILABLE, "the connection is closed");
    ck_assert(has_ended((pid_t)scene.board->pid));
    REQUIRE_FAILURE(spin, call(&spin, 2), OPH_UNAVAILABLE, "the connection is closed");
}

TEST_BOTH_WAYS(a_suspended_worker_is_replaced)
{
    struct scene scene = START_SCENE(WAY, "--timeout", "inf", NULL);
    struct caller tally = scene_caller(&scene, "tally");
    call_for_number(&tally, 0);
    pid_t worker = (pid_t)scene.board->pid;
    suspend(worker);
    ck_assert_int_eq(call_for_number(&tally, 1), 1);
    ck_assert(has_ended(worker));
    ck_assert_int_eq(scene.board->runs[1], 1);
    await_log("a signal had suspended it");
}

TEST_BOTH_WAYS(a_suspended_daemon_stops_neither_calls_nor_deadlines)
{
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller spin = scene_caller(&scene, "spin"), tally = scene_caller(&scene, "tally");
    oph_events *events = subscribe(scene.connection);
    suspend(scene.daemon);
    ck_assert_int_eq(call_for_number(&tally, 0), 1);
    spin.timeout_s = 0.2;
    spin_until_stopped(&scene, &spin);
    tally.timeout_s = 0.1;
    REQUIRE_FAILURE(tally, call(&tally, 2), OPH_TIMEOUT, "deadline");

    kill(scene.daemon, SIGCONT);
    await_event(events, "stopped");
    oph_events_close(events);
    tally.timeout_s = 0;
    ck_assert_int_eq(call_for_number(&tally, 3), 1);
    ck_assert_int_eq(scene.board->runs[2], 0);
}

/* Both ways at once, since it takes as long as the library's patience. */
TEST(a_call_without_a_deadline_gives_up_on_a_suspended_daemon)
{
    struct scene scene = START_SCENE(EXECUTE, "--timeout", "inf", NULL);
    struct caller executed = scene_caller(&scene, "tally"), first = executed, second = executed;
    call_for_number(&executed, 0);
    suspend(scene.daemon);
    kill_worker((pid_t)scene.board->pid);
    call_begin(&executed, 1);
    oph_call *calls[2];
    calls[0] = call_submit(&first, 2);
    calls[1] = call_submit(&second, 3);
    REQUIRE_FAILURE(first, call_collect(&first, calls[0]), OPH_UNAVAILABLE, "has not answered");
    ck_assert(oph_call_done(calls[1], 0));
    REQUIRE_FAILURE(second, call_collect(&second, calls[1]), OPH_UNAVAILABLE, "has not answered");
    REQUIRE_FAILURE(executed, call_end(&executed), OPH_UNAVAILABLE, "has not answered");

    kill(scene.daemon, SIGCONT);
    first.way = SUBMIT;
    ck_assert_int_eq(call_for_number(&first, 4), 1);
    ck_assert_int_eq(call_for_number(&executed, 5), 1);
}
