/* A crash costs the calls that had started, names its cause, and leaves the next call working. */
#include "scene.h"

static const struct {
    enum crash kind;
    const char *cause;
} crashes[] = {
    {CRASH_SEGFAULT, "was killed by SIGSEGV"},
    {CRASH_ABORT, "was killed by SIGABRT"},
    {CRASH_EXIT, "exited with status 0"},
    {CRASH_STACK, "was killed by SIGSEGV"},
    {CRASH_IN_POOL, "was killed by SIGSEGV"},
    {CRASH_THREAD_EXIT, "the op ended the thread that called it"},
    /* With these the worker cannot tell whose call it was. */
    {CRASH_QUICK_EXIT, "exited with status 3"},
    {CRASH_MEMORY, "went over its memory limit of 200 MiB"},
    {CRASH_CLOSING_FDS, "its worker"},
    {CRASH_LEAVING_A_CHILD, "was killed by SIGSEGV"},
};
#define N_BLAMED_CRASHES 6

TEST_EACH(a_crash_names_op_version_and_cause, N_WAYS *COUNT(crashes))
{
    enum crash kind = crashes[_i / N_WAYS].kind;
    if (kind == CRASH_LEAVING_A_CHILD || kind == CRASH_CLOSING_FDS)
        leave_sandbox();
    struct scene scene = START_SCENE(WAY, "--worker-memory", "200", "--threads", "2", NULL);
    struct caller crash = scene_caller(&scene, "crash");
    oph_connection *other = test_connect();
    struct caller neighbour = caller_new(other, "tally", WAY, board_new(other));
    call_for_number(&neighbour, 0);
    pid_t neighbours_worker = (pid_t)BOARD(neighbour.board)->pid;
    call_for_number(&crash, NO_CRASH);
    const char *blame = test_format("op \"crash\" (version %s): ", crash.version);
    pid_t worker = (pid_t)scene.board->pid;
    oph_events *events = subscribe(other);

    REQUIRE_FAILURE(crash, call(&crash, kind), OPH_OP_CRASHED, crashes[_i / N_WAYS].cause);
    REQUIRE_CONTAINS(crash.err.message, blame);
    REQUIRE(!strstr(crash.err.message, "bystander"), "%s", crash.err.message);
    ck_assert(has_ended(worker));
    ck_assert_str_eq(text_of(await_event(events, "crashed"), "plugin"), "trouble");
    oph_events_close(events);

    ck_assert_int_eq(call_for_number(&crash, NO_CRASH), 1);
    ck_assert_int_eq(scene.board->runs[kind], 1);
    call_for_number(&neighbour, 0);
    ck_assert_int_eq(BOARD(neighbour.board)->pid, neighbours_worker);
}

TEST_BOTH_WAYS(an_uncaught_exception_shows_its_text)
{
    save("ops/thrower/op.cc", test_format("#include <ophost/op.h>\n#include <stdexcept>\n"
                                          "static int check(const oph_tensor *x) {\n"
                                          "  if (*(const int64_t *)x->data)\n"
                                          "    throw std::runtime_error(\"out of luck\");\n"
                                          "  return 1;\n}\n%s",
                                          op_source("thrower", "check(x)")));
    save("ops/thrower/ophost.yaml", "sources: [op.cc]\nops:\n  thrower: " SCALAR_SCHEMA);
    START_DAEMON("--plugins", "ops");
    struct caller thrower = caller_new(test_connect(), "thrower", WAY, NULL);
    REQUIRE_FAILURE(thrower, call(&thrower, 1), OPH_OP_CRASHED, "SIGABRT");
    await_log("what():  out of luck");
    ck_assert_int_eq(call_for_number(&thrower, 0), 1);
}

TEST_EACH(a_bystander_is_told_that_it_was_one, N_WAYS *N_BLAMED_CRASHES)
{
    struct scene scene = START_SCENE(WAY, "--threads", "2", NULL);
    struct caller bystander = scene_caller(&scene, "hold_beside");
    /* Submitted calls run one after another, so at most one of the two is submitted. */
    struct caller culprit = caller_new(scene.connection, "crash_beside", EXECUTE, scene.tensor);
    call_begin(&bystander, 100);
    WAIT_UNTIL(scene.board->n_held);

    const char *cause = crashes[_i / N_WAYS].cause;
    REQUIRE_FAILURE(culprit, call(&culprit, crashes[_i / N_WAYS].kind), OPH_OP_CRASHED, cause);
    REQUIRE(!strstr(culprit.err.message, "bystander"), "%s", culprit.err.message);
    REQUIRE_FAILURE(bystander, call_end(&bystander), OPH_OP_CRASHED, "bystander");
    REQUIRE_CONTAINS(bystander.err.message, cause);
    REQUIRE(!strchr(bystander.err.message, '\n'), "%s", bystander.err.message);
    REQUIRE_CONTAINS(bystander.err.message, "op \"hold_beside\"");
    ck_assert_int_eq(scene.board->runs[100], 1);
}

TEST(calls_behind_a_crash_move_to_a_new_worker)
{
    struct scene scene = START_SCENE(SUBMIT, NULL);
    enum {
        N_CALLS = 150 /* more than a lane holds */
    };
    static struct caller callers[N_CALLS];
    oph_call *calls[N_CALLS];
    struct caller crash = scene_caller(&scene, "crash"), tally = scene_caller(&scene, "tally");
    for (int i = 0; i < N_CALLS; i++) {
        callers[i] = i % 50 == 7 ? crash : tally;
        calls[i] = call_submit(&callers[i], i % 50 == 7 ? CRASH_SEGFAULT : 100 + i);
    }
    for (int i = N_CALLS; i-- > 0;) {
        call_collect(&callers[i], calls[i]);
        if (i % 50 == 7) {
            REQUIRE_FAILURE(callers[i], callers[i].status, OPH_OP_CRASHED, "SIGSEGV");
        } else {
            ck_assert_int_eq(number_of(&callers[i]), 1);
            ck_assert_int_eq(scene.board->runs[100 + i], 1);
        }
    }
    ck_assert_int_eq(scene.board->runs[CRASH_SEGFAULT], 3);
}

TEST_BOTH_WAYS(a_plugin_that_crashes_on_every_start_backs_off)
{
    leave_sandbox();
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    call_for_number(&tally, 0);
    test_write(CRASH_FILE, "");
    size_t before = count_starts();
    kill_worker((pid_t)scene.board->pid);

    enum {
        N_CALLS = 200
    };
    for (int i = 0; i < N_CALLS; i++) {
        REQUIRE_FAILURE(tally, call(&tally, 1), OPH_OP_CRASHED, "while loading the op");
        REQUIRE_CONTAINS(tally.err.message, "SIGABRT");
        REQUIRE_CONTAINS(tally.err.message, "op \"tally\"");
    }
    /* The pauses double up to 10 s, so the test's own time-out allows no more than this. */
    ck_assert_uint_le(count_starts() - before, 22);
    ck_assert_int_eq(scene.board->runs[1], 0);

    unlink(CRASH_FILE);
    WAIT_UNTIL(call(&tally, 2) == OPH_OK);
    ck_assert_int_eq(scene.board->runs[2], 1);
}

TEST_BOTH_WAYS(a_worker_that_hangs_while_starting_is_given_up)
{
    leave_sandbox();
    struct scene scene = START_SCENE(WAY, "--load-timeout", "2", NULL);
    struct caller tally = scene_caller(&scene, "tally");
    call_for_number(&tally, 0);
    test_write(HOLD_FILE, "");
    size_t before = count_starts();
    kill_worker((pid_t)scene.board->pid);
    REQUIRE_FAILURE(tally, call(&tally, 1), OPH_TIMEOUT, "loading the op took over 2 s");
    pid_t hung = await_start(before);
    WAIT_UNTIL(has_ended(hung));
    unlink(HOLD_FILE);
    WAIT_UNTIL(call(&tally, 2) == OPH_OK);
}

TEST(results_outlast_a_crash_and_the_connection)
{
    START_DAEMON("--plugins", TEST_OPS);
    oph_connection *connection = test_connect();
    oph_op *add = test_bind(connection, "add"), *crash = test_bind(connection, "crash");
    enum {
        N_RESULTS = 15,
        SIZE = 5000
    };
    oph_tensor *results[N_RESULTS] = {0};
    oph_error err;
    for (int i = 0; i < N_RESULTS; i++) {
        oph_tensor *x = NULL;
        REQUIRE_OK(oph_tensor_new(connection, OPH_FLOAT32, SHAPE(SIZE), &x, &err));
        for (int k = 0; k < SIZE; k++)
            ((float *)x->data)[k] = (float)(i * SIZE + k);
        /* The input is dropped while its call waits behind a crash, and its size is asked for. */
        oph_call *crashing = NULL, *adding = NULL;
        oph_tensor one = oph_tensor_wrap(&(int64_t){1}, OPH_INT64, 0, NULL);
        REQUIRE_OK(oph_submit(crash, INPUTS(&one), NULL, 1, NULL, &crashing, &err));
        REQUIRE_OK(oph_submit(add, INPUTS(x, x), NULL, 1, NULL, &adding, &err));
        oph_tensor_free(x);
        memset(test_shared(connection, OPH_FLOAT32, SHAPE(SIZE))->data, 0xff, SIZE * sizeof(float));
        REQUIRE_OK(oph_wait(adding, &results[i], &err));
        REQUIRE_ERROR(oph_wait(crashing, NULL, &err), OPH_OP_CRASHED, "SIGABRT");
    }
    test_disconnect(connection);
    for (int i = 0; i < N_RESULTS; i++) {
        for (int k = 0; k < SIZE; k++)
            REQUIRE(((float *)results[i]->data)[k] == (float)(2 * (i * SIZE + k)), "result %d", i);
        oph_tensor_free(results[i]);
    }
}
