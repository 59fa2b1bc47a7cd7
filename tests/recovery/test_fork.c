/* Parent and child both go on calling after fork. */
#include "scene.h"
#include "traffic.h"

enum {
    SIZE = 3000
};

/* A child reports by its exit status, and runs none of the parent's exit handlers. */
#define CHILD_REQUIRE(condition)                                                                   \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (dprintf(STDERR_FILENO, "line %d, in a child: %s\n", __LINE__, #condition), _exit(1)))

static void fill(const oph_tensor *tensor, float value)
{
    for (int i = 0; i < SIZE; i++)
        ((float *)tensor->data)[i] = value;
}

static bool holds(const oph_tensor *tensor, float value)
{
    for (int i = 0; i < SIZE; i++)
        if (((const float *)tensor->data)[i] != value)
            return false;
    return true;
}

/* Doubles x into `out`, or into a new tensor. NULL for a failure. */
static oph_tensor *twice(oph_op *add, enum way way, const oph_tensor *x, oph_tensor *out)
{
    oph_call *submitted;
    oph_error err;
    oph_status status = way == EXECUTE
                            ? oph_execute(add, INPUTS(x, x), &out, 1, NULL, &err)
                            : oph_submit(add, INPUTS(x, x), &out, 1, NULL, &submitted, &err)
                                  ?: oph_wait(submitted, &out, &err);
    if (status != OPH_OK)
        dprintf(STDERR_FILENO, "%s\n", err.message);
    return status == OPH_OK ? out : NULL;
}

TEST_EACH(four_children_call_with_buffers_from_before_the_fork, 2 * N_WAYS)
{
    if (_i < N_WAYS)
        START_DAEMON("--plugins", TEST_OPS);
    oph_connection *connection = _i < N_WAYS ? test_connect() : test_connect_private(TEST_OPS);
    oph_op *add = test_bind(connection, "add"), *pid = test_bind(connection, "pid");
    oph_tensor *x = test_shared(connection, OPH_FLOAT32, SHAPE(SIZE));
    oph_tensor *out = test_shared(connection, OPH_FLOAT32, SHAPE(SIZE));
    fill(x, 1);
    fill(out, -1);
    oph_tensor *dropped = twice(add, WAY, x, NULL), *kept = twice(add, WAY, x, NULL);
    ck_assert(dropped && kept);
    int64_t worker = test_result(pid, 0);
    int gate[2];
    ck_assert_int_eq(pipe(gate), 0);

    pid_t children[4];
    for (int i = 0; i < 4; i++) {
        if ((children[i] = fork()) != 0)
            continue;
        close(gate[1]);
        for (int k = 0; k < 20; k++) {
            fill(x, (float)(100 * i + k));
            CHILD_REQUIRE(twice(add, WAY, x, out) && holds(out, (float)(200 * i + 2 * k)));
        }
        int64_t own;
        CHILD_REQUIRE(test_call(pid, 0, &own, NULL, NULL) == OPH_OK && own != worker);
        fill(kept, 9);
        oph_tensor_free(kept);
        oph_trim(connection);
        CHILD_REQUIRE(read(gate[0], &own, 1) == 0 && holds(dropped, 2));
        oph_disconnect(connection);
        _exit(0);
    }

    /* The block that the children still read is neither reused nor punched out. */
    oph_tensor_free(dropped);
    oph_trim(connection);
    for (int k = 0; k < 50; k++) {
        oph_tensor *result = twice(add, WAY, kept, NULL);
        ck_assert(result && holds(result, 4));
        oph_tensor_free(result);
    }
    close(gate[1]);
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(test_wait(children[i]), 0);
    ck_assert(holds(x, 1) && holds(out, -1) && holds(kept, 2));
    ck_assert_int_eq(test_result(pid, 0), worker);
    oph_tensor_free(kept);
}

TEST(the_parents_calls_and_subscriptions_stay_the_parents)
{
    struct scene scene = START_SCENE(SUBMIT, NULL);
    oph_error err;
    REQUIRE_OK(oph_define(scene.connection, op_manifest("mine", "5"), NULL, &err));
    struct caller mine = caller_new(scene.connection, "mine", SUBMIT, NULL);
    struct caller hold = scene_caller(&scene, "hold"), behind = scene_caller(&scene, "tally");
    oph_events *events = subscribe(scene.connection);
    oph_call *running = call_submit(&hold, 1), *waiting = call_submit(&behind, 2);
    WAIT_UNTIL(scene.board->n_held);
    pid_t child = fork();
    if (child == 0) {
        oph_cancel(running);
        CHILD_REQUIRE(call_collect(&hold, running) == OPH_UNAVAILABLE);
        CHILD_REQUIRE(call_collect(&behind, waiting) == OPH_UNAVAILABLE);
        CHILD_REQUIRE(strstr(behind.err.message, "before the fork"));
        CHILD_REQUIRE(oph_events_next(events, 0, NULL, NULL) == OPH_UNAVAILABLE);
        oph_events_close(events);
        CHILD_REQUIRE(call(&mine, 0) == OPH_OK && mine.result >> NUMBER_SHIFT == 5);
        oph_disconnect(scene.connection);
        _exit(0);
    }
    ck_assert_int_eq(test_wait(child), 0);
    scene.board->is_open = true;
    ck_assert_int_eq(call_collect(&hold, running), OPH_OK);
    ck_assert_int_eq(call_collect(&behind, waiting), OPH_OK);
    ck_assert_int_eq(scene.board->runs[2], 1);
    set_number("ops/trouble", 2);
    await_event(events, "loaded");
    oph_events_close(events);
}

TEST(a_fork_may_come_while_other_threads_call_and_switch)
{
    struct scene scene = START_SCENE(EXECUTE, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    struct traffic *traffic = traffic_start(scene.connection, "tally", scene.tensor);
    for (int i = 0; i < 60; i++) {
        if (i % 6 == 0)
            set_number("ops/trouble", 2 + i / 6);
        tally.way = (enum way)(i % N_WAYS);
        pid_t child = fork();
        if (child == 0) {
            CHILD_REQUIRE(call(&tally, i) == OPH_OK && (uint32_t)tally.result == (uint32_t)i);
            _exit(0);
        }
        ck_assert_int_eq(test_wait(child), 0);
    }
    traffic_await(traffic, 11);
    traffic_stop(traffic);
}

TEST(a_child_does_not_keep_the_parents_workers_alive)
{
    struct scene scene = START_SCENE(EXECUTE, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    pid_t parent = fork(), worker;
    if (parent == 0) {
        oph_connection *connection = test_connect();
        tally = caller_new(connection, "tally", SUBMIT, board_new(connection));
        CHILD_REQUIRE(call(&tally, 0) == OPH_OK);
        worker = (pid_t)BOARD(tally.board)->pid;
        _exit(fork() == 0 ? pause() : write(ends[1], &worker, sizeof worker) < 0);
    }
    ck_assert_int_eq(test_wait(parent), 0);
    ck_assert_int_eq(read(ends[0], &worker, sizeof worker), sizeof worker);
    WAIT_UNTIL(has_ended(worker));
    ck_assert_int_eq(call_for_number(&tally, 0), 1);
}

TEST(regions_do_not_pile_up_over_a_thousand_forks)
{
    START_DAEMON("--plugins", TEST_OPS);
    oph_connection *connection = test_connect();
    oph_op *add = test_bind(connection, "add");
    pid_t worker = (pid_t)test_result(test_bind(connection, "pid"), 0);
    oph_tensor *x = test_shared(connection, OPH_FLOAT32, SHAPE(SIZE));
    fill(x, 1);
    int fds = 0;
    for (int i = 0; i < 1000; i++) {
        /* Never reused, so together these fill many regions. */
        oph_tensor *large = NULL, *result = twice(add, i % N_WAYS, x, NULL);
        oph_error err;
        REQUIRE_OK(oph_tensor_new(connection, OPH_UINT8, SHAPE(1 << 20), &large, &err));
        pid_t child = fork();
        if (child == 0)
            _exit(!holds(result, 2) ||
                  (i % 50 < 2 && !holds(twice(add, i % N_WAYS, result, x), 4)));
        oph_tensor_free(large);
        oph_tensor_free(result);
        REQUIRE(test_wait(child) == 0, "child %d failed", i);
        fds = i == 10 ? test_count_fds(getpid()) : fds;
    }
    /* The one that holds x, and the newest. */
    ck_assert_uint_le(count_mappings(getpid(), "ophost-region"), 2);
    ck_assert_int_le(test_count_fds(getpid()), fds + 1);
    WAIT_UNTIL(count_mappings(worker, "ophost-region") <= 2);
}
