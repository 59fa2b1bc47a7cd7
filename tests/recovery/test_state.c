/* A stateful op's state is never replaced in silence: the first call after its loss says so. */
#include "scene.h"

static oph_error err;

static struct scene start(enum way way)
{
    write_member("ops/s", NULL, 1);
    return SERVE_SCENE(way, NULL);
}

static struct caller counted_to_two(const struct scene *scene)
{
    struct caller count = scene_caller(scene, "s_count");
    ck_assert_int_eq(call_for_number(&count, 0), 1);
    ck_assert_int_eq(call_for_number(&count, 0), 2);
    return count;
}

/* The call that tells of it does not run, and the next ones count from the start. */
static void require_one_loss(const struct scene *scene, struct caller *count)
{
    REQUIRE_FAILURE(*count, call(count, 7), OPH_STATE_LOST, "s_count");
    ck_assert_int_eq(scene->board->runs[7], 0);
    ck_assert_int_eq(call_for_number(count, 0), 1);
    ck_assert_int_eq(call_for_number(count, 0), 2);
}

static void reload(struct scene *scene)
{
    struct caller tally = scene_caller(scene, "s_tally");
    int number = (int)call_for_number(&tally, 0) + 1;
    set_number("ops/s", number);
    call_until_number(&tally, number);
}

static void crash_another_op(struct scene *scene)
{
    struct caller crash = scene_caller(scene, "s_crash");
    REQUIRE_FAILURE(crash, call(&crash, CRASH_SEGFAULT), OPH_OP_CRASHED, "SIGSEGV");
}

static void kill_idle_worker(struct scene *scene)
{
    kill_worker((pid_t)scene->board->pid);
}

static void cancel_another_op(struct scene *scene)
{
    struct caller held = scene_caller(scene, "s_hold");
    int64_t before = scene->board->n_held;
    oph_call *submitted = call_submit(&held, 0);
    WAIT_UNTIL(!oph_call_done(submitted, 0) && scene->board->n_held > before);
    oph_cancel(submitted);
    ck_assert_int_eq(call_collect(&held, submitted), OPH_CANCELLED);
}

static void restart(struct scene *scene, int signal_number)
{
    test_daemon_stop(scene->daemon, signal_number);
    WAIT_UNTIL(has_ended((pid_t)scene->board->pid));
    scene->daemon = START_DAEMON("--plugins", "ops");
}

static void kill_daemon(struct scene *scene)
{
    restart(scene, SIGKILL);
}

static void stop_daemon(struct scene *scene)
{
    restart(scene, SIGTERM);
}

static void (*const losses[])(struct scene *) = {
    reload, crash_another_op, kill_idle_worker, cancel_another_op, kill_daemon, stop_daemon};

TEST_EACH(each_op_with_state_is_told_once_of_each_loss, COUNT(losses) * N_WAYS)
{
    struct scene scene = start(WAY);
    struct caller first = counted_to_two(&scene), second = counted_to_two(&scene);
    struct caller unused = scene_caller(&scene, "s_count");
    for (int round = 0; round < 2; round++) {
        losses[_i / N_WAYS](&scene);
        require_one_loss(&scene, &first);
    }
    require_one_loss(&scene, &second);
    ck_assert_int_eq(call_for_number(&unused, 0), 1);
}

TEST_BOTH_WAYS(a_deadline_is_reported_first_and_then_the_loss)
{
    struct scene scene = start(WAY);
    struct caller count = counted_to_two(&scene);
    /* On a slow machine a deadline may pass before the call has started, which loses nothing. */
    for (count.timeout_s = 0.1; !scene.board->n_held; count.timeout_s *= 2)
        REQUIRE_FAILURE(count, call(&count, COUNT_AND_HOLD), OPH_TIMEOUT, "s_count");
    count.timeout_s = 0;
    require_one_loss(&scene, &count);
}

TEST_BOTH_WAYS(a_state_that_died_in_its_first_call_is_lost_too)
{
    struct scene scene = start(WAY);
    struct caller count = scene_caller(&scene, "s_count");
    call_begin(&count, COUNT_AND_HOLD);
    WAIT_UNTIL(scene.board->n_held);
    kill_worker((pid_t)scene.board->pid);
    REQUIRE_FAILURE(count, call_end(&count), OPH_OP_CRASHED, "SIGKILL");
    require_one_loss(&scene, &count);
}

TEST_BOTH_WAYS(other_ways_of_meeting_the_new_worker_do_not_swallow_the_loss)
{
    struct scene scene = start(WAY);
    struct caller count = counted_to_two(&scene);
    reload(&scene);
    REQUIRE_OK(oph_op_warm(count.op, &err));
    char *json = NULL;
    REQUIRE_OK(oph_op_schema(count.op, &json, &err));
    free(json);
    require_one_loss(&scene, &count);

    REQUIRE_OK(oph_op_warm(count.op, &err));
    ck_assert_int_eq(call_for_number(&count, 0), 3);
}

TEST_BOTH_WAYS(state_outlasts_what_leaves_its_worker_alone)
{
    write_member("ops/other", NULL, 1);
    struct scene scene = start(WAY);
    struct caller count = counted_to_two(&scene), other = scene_caller(&scene, "other_crash");
    set_number("ops/other", 2);
    call_until_number(&other, 2);
    REQUIRE_FAILURE(other, call(&other, CRASH_ABORT), OPH_OP_CRASHED, "SIGABRT");
    save("ops/s/ophost.yaml", "ops: [");
    await_error(scene.connection, "s", "ophost.yaml");
    ck_assert_int_eq(test_call(count.op, 0, NULL, NULL, &err), OPH_INVALID_ARGUMENT);
    count.way = WAY == EXECUTE ? SUBMIT : EXECUTE;
    ck_assert_int_eq(call_for_number(&count, 0), 3);
}

TEST(of_the_calls_queued_behind_a_crash_the_first_is_told)
{
    struct scene scene = start(SUBMIT);
    struct caller count = counted_to_two(&scene), hold = scene_caller(&scene, "s_hold");
    struct caller queued[] = {count, count, count};
    oph_call *held = call_submit(&hold, 0), *submitted[COUNT(queued)];
    for (size_t i = 0; i < COUNT(queued); i++)
        submitted[i] = call_submit(&queued[i], (int64_t)i);
    WAIT_UNTIL(!oph_call_done(held, 0) && scene.board->n_held);
    kill_worker((pid_t)scene.board->pid);
    for (size_t i = COUNT(queued); i--;)
        call_collect(&queued[i], submitted[i]);
    ck_assert_int_eq(call_collect(&hold, held), OPH_OP_CRASHED);
    REQUIRE_FAILURE(queued[0], queued[0].status, OPH_STATE_LOST, "s_count");
    ck_assert_int_eq(number_of(&queued[1]), 1);
    ck_assert_int_eq(number_of(&queued[2]), 2);
}

TEST_BOTH_WAYS(the_count_never_starts_again_without_an_error_under_reloads)
{
    struct scene scene = start(WAY);
    struct caller count = counted_to_two(&scene), burst[] = {count, count, count, count};
    int64_t last = 2;
    for (int number = 2; number < 12; number++) {
        set_number("ops/s", number);
        for (bool was_told = false; !was_told || !last;) {
            oph_call *submitted[COUNT(burst)] = {0};
            for (size_t i = 0; WAY == SUBMIT && i < COUNT(burst); i++)
                submitted[i] = call_submit(&burst[i], 0);
            for (size_t i = 0; i < COUNT(burst); i++) {
                oph_status status =
                    submitted[i] ? call_collect(&burst[i], submitted[i]) : call(&burst[i], 0);
                REQUIRE(status != OPH_STATE_LOST || !was_told, "one loss was reported twice");
                was_told |= status == OPH_STATE_LOST;
                last = status == OPH_STATE_LOST ? 0 : last + 1;
                REQUIRE(!last || number_of(&burst[i]) == last, "the count is %lld, not %lld",
                        (long long)number_of(&burst[i]), (long long)last);
            }
            usleep(300);
        }
    }
}

TEST_BOTH_WAYS(a_child_loses_the_state_and_its_parent_does_not)
{
    struct scene scene = start(WAY);
    struct caller count = counted_to_two(&scene), dropped = scene_caller(&scene, "s_count");
    REQUIRE_OK(oph_bind(scene.connection, "s_count", NULL, 0, &dropped.op, &err));
    ck_assert_int_eq(call_for_number(&dropped, 0), 1);
    pid_t child = fork();
    if (child == 0) {
        oph_op_free(dropped.op);
        bool was_told = call(&count, 0) == OPH_STATE_LOST;
        _exit(!was_told || call(&count, 0) != OPH_OK || count.result >> NUMBER_SHIFT != 1);
    }
    ck_assert_int_eq(test_wait(child), 0);
    ck_assert_int_eq(call_for_number(&count, 0), 3);
    ck_assert_int_eq(call_for_number(&dropped, 0), 2);
    oph_op_free(dropped.op);
}
