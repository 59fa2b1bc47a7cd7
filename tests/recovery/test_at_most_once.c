/* Kills the worker at each step of a call and of a switch. The op counts its runs outside the
 * worker: no call may run twice, and none may succeed without having run. */
#include "protocol/lane.h"
#include "scene.h"

static void require_ran_once(const struct scene *scene, const struct caller *caller, int number)
{
    ck_assert_int_eq(number_of(caller), number);
    ck_assert_int_eq(scene->board->runs[caller->argument], 1);
}

static void call_once(const struct scene *scene, struct caller *caller, int argument, int number)
{
    call(caller, argument);
    require_ran_once(scene, caller, number);
}

/* Long enough, most times, for a call on another thread to be posted. If it is not, the kill comes
 * at an earlier step, where the same must hold. */
static void let_it_post(void)
{
    usleep(50000);
}

TEST_BOTH_WAYS(killed_before_its_first_call_and_between_calls)
{
    leave_sandbox();
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    kill_worker(await_start(1)); /* the first was the trial */
    call_once(&scene, &tally, 1, 1);
    kill_worker((pid_t)scene.board->pid);
    call_once(&scene, &tally, 2, 1);
}

TEST_BOTH_WAYS(killed_while_starting)
{
    leave_sandbox();
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    test_write(HOLD_FILE, "");
    kill_worker(await_start(1));
    call_begin(&tally, 1);
    kill_worker(await_start(2));
    unlink(HOLD_FILE);
    call_end(&tally);
    require_ran_once(&scene, &tally, 1);
}

/* With and without a lane that the worker has already taken from its door. */
TEST_EACH(killed_with_a_call_posted, 2 * N_WAYS)
{
    leave_sandbox();
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    if (_i / N_WAYS)
        call_once(&scene, &tally, 0, 1);
    pid_t worker = await_start(1);
    suspend(worker);
    call_begin(&tally, 1);
    let_it_post();
    kill_worker(worker);
    call_end(&tally);
    require_ran_once(&scene, &tally, 1);
}

TEST_BOTH_WAYS(killed_with_a_call_running_and_one_waiting_for_its_turn)
{
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller hold = scene_caller(&scene, "hold"), tally = scene_caller(&scene, "tally");
    call_begin(&hold, 1);
    WAIT_UNTIL(scene.board->n_held);
    call_begin(&tally, 2);
    let_it_post();
    kill_worker((pid_t)scene.board->pid);
    REQUIRE_FAILURE(hold, call_end(&hold), OPH_OP_CRASHED, "SIGKILL");
    call_end(&tally);
    require_ran_once(&scene, &tally, 1);
    ck_assert_int_eq(scene.board->runs[1], 1);
}

TEST(killed_with_an_answer_not_yet_collected)
{
    struct scene scene = START_SCENE(SUBMIT, NULL);
    struct caller answered = scene_caller(&scene, "nap_ms"), hold = scene_caller(&scene, "hold");
    oph_call *first = call_submit(&answered, 50), *second = call_submit(&hold, 2);
    WAIT_UNTIL(scene.board->n_held);
    kill_worker((pid_t)scene.board->pid);
    REQUIRE_FAILURE(hold, call_collect(&hold, second), OPH_OP_CRASHED, "SIGKILL");
    call_collect(&answered, first);
    require_ran_once(&scene, &answered, 1);
}

enum step {
    TRIAL_LOADS,
    OLD_SERVES_DURING_TRIAL,
    SUCCESSOR_LOADS,
    OLD_SERVES_WHILE_SUCCESSOR_LOADS,
    SUCCESSOR_IS_WARM,
    N_STEPS
};

TEST_EACH(killed_during_a_switch, N_WAYS *N_STEPS)
{
    leave_sandbox();
    enum step step = (enum step)(_i / N_WAYS);
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    call_once(&scene, &tally, 1, 1);
    pid_t old = (pid_t)scene.board->pid;
    test_write(HOLD_FILE, "");
    set_number("ops/trouble", 2);
    pid_t loading = await_start(2);
    if (step >= SUCCESSOR_LOADS) {
        test_write(test_format("go-%d", loading), "");
        loading = await_start(3);
    }
    call_once(&scene, &tally, 2, 1);
    if (step == SUCCESSOR_IS_WARM) {
        unlink(HOLD_FILE);
        WAIT_UNTIL(has_ended(old));
    }

    bool kills_old = step == OLD_SERVES_DURING_TRIAL || step == OLD_SERVES_WHILE_SUCCESSOR_LOADS;
    kill_worker(kills_old ? old : loading);
    call_begin(&tally, 3);
    let_it_post();
    unlink(HOLD_FILE);
    call_end(&tally);
    ck_assert_int_ge(number_of(&tally), step >= OLD_SERVES_WHILE_SUCCESSOR_LOADS ? 2 : 1);
    ck_assert_int_eq(scene.board->runs[3], 1);
    call_until_number(&tally, 2);
}

TEST_EACH(the_old_worker_finishes_its_call_or_is_killed_in_it, 2 * N_WAYS)
{
    leave_sandbox();
    bool is_killed = _i / N_WAYS;
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller hold = scene_caller(&scene, "hold"), behind = scene_caller(&scene, "tally");
    struct caller ahead = caller_new(scene.connection, "hold_beside", EXECUTE, scene.tensor);
    call_begin(&hold, 1);
    WAIT_UNTIL(scene.board->n_held);
    pid_t old = (pid_t)scene.board->pid;
    call_begin(&behind, 2);
    let_it_post();

    /* A new binding is served by the new version while the old one's call still runs. */
    set_number("ops/trouble", 2);
    await_start(3);
    struct caller fresh = caller_new(scene.connection, "tally", EXECUTE, scene.tensor);
    call_once(&scene, &fresh, 3, 2);
    ck_assert(!has_ended(old));

    if (is_killed)
        kill_worker(old);
    scene.board->is_open = true;
    if (is_killed)
        REQUIRE_FAILURE(hold, call_end(&hold), OPH_OP_CRASHED, "SIGKILL");
    else
        ck_assert_int_eq((call_end(&hold), number_of(&hold)), 1);
    ck_assert_int_eq(scene.board->runs[1], 1);
    call_end(&behind);
    require_ran_once(&scene, &behind, 2);
    call_once(&scene, &ahead, 4, 2);
    WAIT_UNTIL(has_ended(old));
}

TEST_BOTH_WAYS(killed_after_it_was_told_to_retire_and_before_it_heard)
{
    leave_sandbox();
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    call_once(&scene, &tally, 1, 1);
    pid_t old = (pid_t)scene.board->pid;
    test_write(HOLD_FILE, "");
    set_number("ops/trouble", 2);
    test_write(test_format("go-%d", await_start(2)), "");
    await_start(3);
    suspend(old);
    unlink(HOLD_FILE);
    call_begin(&tally, 2);
    let_it_post();
    kill_worker(old);
    call_end(&tally);
    require_ran_once(&scene, &tally, 2);
}

#define N_RUNNERS 4
#define CALLS_PER_RUNNER (MAX_TALLIED / N_RUNNERS)

struct runner {
    struct caller caller;
    const _Atomic bool *is_over;
    int64_t first, count;
    oph_status statuses[CALLS_PER_RUNNER];
    pthread_t thread;
};

static void *run(void *arg)
{
    struct runner *runner = arg;
    struct caller *caller = &runner->caller;
    for (int64_t seen = 0; runner->count < CALLS_PER_RUNNER && !*runner->is_over; runner->count++) {
        oph_status status = call(caller, runner->first + runner->count);
        runner->statuses[runner->count] = status;
        REQUIRE(status == OPH_OK || status == OPH_OP_CRASHED, "%s", caller->err.message);
        if (status == OPH_OK) {
            REQUIRE(number_of(caller) >= seen, "back to an older version");
            seen = number_of(caller);
        }
        if (status != OPH_OK || runner->count % 16 == 0)
            usleep(2000);
    }
    return NULL;
}

TEST(killed_at_random_moments_under_reloads)
{
    struct scene scene = START_SCENE(EXECUTE, NULL);
    static struct runner runners[N_RUNNERS];
    static _Atomic bool is_over;
    for (int i = 0; i < N_RUNNERS; i++) {
        runners[i].caller = caller_new(scene.connection, "tally", i % N_WAYS, scene.tensor);
        runners[i].is_over = &is_over;
        runners[i].first = (int64_t)i * CALLS_PER_RUNNER;
        ck_assert_int_eq(pthread_create(&runners[i].thread, NULL, run, &runners[i]), 0);
    }
    uint64_t seed = 1;
    for (int round = 0; round < 120; round++) {
        if (round % 6 == 0)
            set_number("ops/trouble", 2 + round / 6);
        usleep((useconds_t)(test_random(&seed) % 20000));
        /* Only a worker that has served, since its pid is fresh and a trial is no client's. */
        pid_t worker = (pid_t)atomic_exchange(&scene.board->pid, 0);
        if (worker && !has_ended(worker))
            kill(worker, SIGKILL);
    }
    is_over = true;
    for (int i = 0; i < N_RUNNERS; i++) {
        struct runner *runner = &runners[i];
        pthread_join(runner->thread, NULL);
        for (int64_t k = 0; k < runner->count; k++) {
            int runs = scene.board->runs[runner->first + k];
            REQUIRE(runs == 1 || (runs == 0 && runner->statuses[k] != OPH_OK),
                    "a call that gave %s ran %d times", oph_status_name(runner->statuses[k]), runs);
        }
    }
    ck_assert_uint_gt(count_in(test_read("daemon.log", NULL), "crashed trouble"), 1);
    WAIT_UNTIL(call(&runners[0].caller, 0) == OPH_OK && number_of(&runners[0].caller) == 21);
}

TEST(a_lane_that_always_has_calls_does_not_starve_another)
{
    struct scene scene = START_SCENE(SUBMIT, NULL);
    struct caller naps[60], tally = caller_new(scene.connection, "tally", EXECUTE, scene.tensor);
    oph_call *calls[COUNT(naps)];
    for (size_t i = 0; i < COUNT(naps); i++)
        naps[i] = scene_caller(&scene, "nap_ms");
    for (size_t i = 0; i < COUNT(naps); i++)
        calls[i] = call_submit(&naps[i], 30);
    for (int i = 0; i < 5; i++)
        call_for_number(&tally, 0);
    ck_assert_int_lt(scene.board->runs[30], COUNT(naps));
    for (size_t i = 0; i < COUNT(naps); i++)
        ck_assert_int_eq(call_collect(&naps[i], calls[i]), OPH_OK);
}

/* The lane is left as it would be when the numbers have come round, after 2^32 calls. */
TEST(an_old_withdrawal_does_not_hit_a_new_call_of_its_number)
{
    struct scene scene = START_SCENE(EXECUTE, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    call_for_number(&tally, 0);
    const char *maps = test_read("/proc/self/maps", NULL), *line = strstr(maps, "ophost-lane");
    ck_assert_ptr_nonnull(line);
    while (line[-1] != '\n')
        line--;
    struct oph_slot *slot = ((struct oph_lane_memory *)strtoull(line, NULL, 16))->slots;
    ck_assert_uint_eq(slot->answered, 1);
    slot->withdrawn = 2;
    ck_assert_int_eq(call_for_number(&tally, 0), 1);
}
