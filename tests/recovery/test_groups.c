/* Plugins that name one group share a worker, through every change to any of them. */
#include "scene.h"
#include "traffic.h"

static oph_error err;

/* Plugins a and b are in the group, with the numbers 1 and 2. */
static struct scene start_pair(enum way way, const char *flag, const char *value)
{
    write_member("ops/a", "pair", 1);
    write_member("ops/b", "pair", 2);
    return SERVE_SCENE(way, flag, value, NULL);
}

static pid_t worker_of(const struct scene *scene, const char *op)
{
    struct caller caller = scene_caller(scene, op);
    call_for_number(&caller, 0);
    return (pid_t)scene->board->pid;
}

static json_t *workers(const struct scene *scene)
{
    return json_object_get(test_status(scene->connection), "workers");
}

static void await_new_version(const struct scene *scene, const char *op, const char *old)
{
    WAIT_UNTIL(strcmp(text_of(describe(scene->connection, op), "version"), old) != 0);
}

TEST_BOTH_WAYS(members_share_a_worker_and_keep_their_own_data_and_versions)
{
    write_member("ops/alone", NULL, 3);
    write_member("ops/apart", "other", 4);
    struct scene scene = start_pair(WAY, NULL, NULL);
    struct caller count = scene_caller(&scene, "a_count");
    ck_assert_int_eq(call_for_number(&count, 0), 1);
    pid_t shared = (pid_t)scene.board->pid;

    struct caller a = scene_caller(&scene, "a_tally"), b = scene_caller(&scene, "b_tally");
    ck_assert_int_eq(call_for_number(&a, 0), 1);
    ck_assert_int_eq(call_for_number(&b, 0), 2);
    ck_assert_int_eq(scene.board->pid, shared);
    ck_assert_int_eq(call_for_number(&count, 0), 2);
    ck_assert_str_eq(a.version, text_of(describe(scene.connection, "a_tally"), "version"));
    ck_assert_str_eq(b.version, text_of(describe(scene.connection, "b_tally"), "version"));

    ck_assert_int_ne(worker_of(&scene, "alone_tally"), shared);
    ck_assert_int_ne(worker_of(&scene, "apart_tally"), shared);
    struct scene other = {.connection = test_connect()};
    other.tensor = board_new(other.connection);
    other.board = BOARD(other.tensor);
    ck_assert_int_ne(worker_of(&other, "a_tally"), shared);
}

TEST(a_first_bind_waits_for_a_member_that_is_still_loading)
{
    leave_sandbox();
    test_write("ops/slow/ophost.yaml",
               test_format("group: pair\n"
                           "code: |\n"
                           "  #include <ophost/op.h>\n"
                           "  #include <unistd.h>\n"
                           "  __attribute__((constructor)) static void wait_for_gate(void)\n"
                           "  { while (access(\"gate\", F_OK)) usleep(1000); }\n"
                           "  %sops: {slow: " SCALAR_SCHEMA "}\n",
                           op_source("slow", "getpid()")));
    struct scene scene = start_pair(EXECUTE, NULL, NULL);
    WAIT_UNTIL(*text_of(plugin_status(scene.connection, "a"), "version"));
    /* A bind that did not wait would be over long before this one opens the gate. */
    pid_t opener = test_spawn((const char *[]){"sh", "-c", "sleep 0.3; : >gate", NULL}, NULL, NULL);
    struct caller count = scene_caller(&scene, "a_count");
    ck_assert_int_eq(call_for_number(&count, 0), 1);
    struct caller slow = caller_new(scene.connection, "slow", EXECUTE, NULL);
    ck_assert_int_eq(call_for_number(&slow, 0), scene.board->pid);
    ck_assert_int_eq(call_for_number(&count, 0), 2);
    test_wait(opener);
}

TEST(reloads_of_each_member_fail_no_call_of_any)
{
    struct scene scene = start_pair(EXECUTE, "--max-workers", "1");
    struct traffic *a = traffic_start(scene.connection, "a_tally", scene.tensor);
    struct traffic *b = traffic_start(scene.connection, "b_tally", scene.tensor);
    for (int number = 3; number <= 14; number++) {
        /* One, the other, and both at once. */
        if (number % 3 != 0)
            set_number("ops/a", number);
        if (number % 3 != 1)
            set_number("ops/b", number);
        if (number % 3 != 0)
            traffic_await(a, number);
        if (number % 3 != 1)
            traffic_await(b, number);
    }
    traffic_stop(a);
    traffic_stop(b);
    ck_assert_int_eq(worker_of(&scene, "a_tally"), worker_of(&scene, "b_tally"));
    WAIT_UNTIL(json_array_size(workers(&scene)) == 1);
    REQUIRE(!strstr(test_read("daemon.log", NULL), "crashed"), "a worker crashed");
}

TEST_BOTH_WAYS(a_reload_warms_the_other_members_and_reports_their_lost_state)
{
    struct scene scene = start_pair(WAY, NULL, NULL);
    struct caller count = scene_caller(&scene, "b_count"), a = scene_caller(&scene, "a_tally");
    ck_assert_int_eq(call_for_number(&count, 0), 1);
    pid_t old = (pid_t)scene.board->pid;
    size_t n_mappings = count_mappings(old, "libtrouble.so");
    set_number("ops/a", 5);
    WAIT_UNTIL(has_ended(old) && json_array_size(workers(&scene)) == 1);
    pid_t warm =
        (pid_t)json_integer_value(json_object_get(json_array_get(workers(&scene), 0), "pid"));
    ck_assert_uint_eq(count_mappings(warm, "libtrouble.so"), n_mappings);

    ck_assert_int_eq(call_for_number(&a, 0), 5);
    REQUIRE_FAILURE(count, call(&count, 0), OPH_STATE_LOST, "b_count");
    ck_assert_int_eq(call_for_number(&count, 0), 1);
    ck_assert_int_eq(scene.board->pid, warm);
}

TEST(changes_to_members_that_are_not_bound_leave_the_worker_alone)
{
    struct scene scene = start_pair(EXECUTE, NULL, NULL);
    struct caller count = scene_caller(&scene, "a_count");
    ck_assert_int_eq(call_for_number(&count, 0), 1);
    const char *old = text_of(describe(scene.connection, "b_tally"), "version");
    set_number("ops/b", 5);
    await_new_version(&scene, "b_tally", old);
    write_member("elsewhere/c", "pair", 3);
    REQUIRE_OK(oph_load(scene.connection, "elsewhere/c", NULL, &err));
    REQUIRE_OK(oph_unload(scene.connection, "c", &err));
    ck_assert_int_eq(call_for_number(&count, 0), 2);

    struct caller b = scene_caller(&scene, "b_tally");
    ck_assert_int_eq(call_for_number(&b, 0), 5);
    ck_assert_int_eq(worker_of(&scene, "a_tally"), worker_of(&scene, "b_tally"));
}

TEST(a_broken_edit_of_one_member_changes_nothing)
{
    struct scene scene = start_pair(EXECUTE, NULL, NULL);
    struct caller count = scene_caller(&scene, "a_count"), b = scene_caller(&scene, "b_tally");
    ck_assert_int_eq(call_for_number(&count, 0), 1);
    save("ops/b/libtrouble.so", "no library");
    await_error(scene.connection, "b", "libtrouble.so");
    ck_assert_int_eq(call_for_number(&b, 0), 2);
    ck_assert_int_eq(call_for_number(&count, 0), 2);
}

TEST(a_new_plugin_or_definition_joins_when_it_is_bound)
{
    struct scene scene = start_pair(EXECUTE, "--max-workers", "1");
    struct traffic *a = traffic_start(scene.connection, "a_tally", board_new(scene.connection));
    write_member("elsewhere/c", "pair", 3);
    REQUIRE_OK(oph_load(scene.connection, "elsewhere/c", NULL, &err));
    pid_t joined = worker_of(&scene, "c_tally");
    ck_assert_int_eq(worker_of(&scene, "a_tally"), joined);

    REQUIRE_OK(oph_define(
        scene.connection,
        test_format("group: pair\nflags: -include unistd.h\n%s", op_manifest("mine", "getpid()")),
        NULL, &err));
    struct caller mine = caller_new(scene.connection, "mine", EXECUTE, NULL);
    joined = (pid_t)call_for_number(&mine, 0);
    ck_assert_int_eq(worker_of(&scene, "a_tally"), joined);
    ck_assert_int_eq(worker_of(&scene, "c_tally"), joined);
    traffic_stop(a);
    WAIT_UNTIL(json_array_size(workers(&scene)) == 1);
}

static bool has_worker_of_its_own(const struct scene *scene, const char *plugin)
{
    json_t *all = workers(scene), *worker;
    size_t i;
    json_array_foreach (all, i, worker)
        if (strcmp(json_string_value(json_object_get(worker, "plugin")), plugin) == 0 &&
            !json_object_get(worker, "group"))
            return true;
    return false;
}

TEST(an_edit_takes_a_member_out_and_back_in)
{
    struct scene scene = start_pair(EXECUTE, NULL, NULL);
    struct traffic *a = traffic_start(scene.connection, "a_tally", board_new(scene.connection));
    const oph_tensor *board = board_new(scene.connection);
    struct caller b = caller_new(scene.connection, "b_tally", SUBMIT, board);
    for (int round = 0; round < 2; round++) {
        write_member("ops/b", NULL, 2);
        WAIT_UNTIL(call_for_number(&b, 0) && BOARD(board)->pid != worker_of(&scene, "a_tally") &&
                   has_worker_of_its_own(&scene, "b"));
        ck_assert_int_ne(worker_of(&scene, "a_tally"), worker_of(&scene, "b_tally"));
        write_member("ops/b", "pair", 2);
        WAIT_UNTIL(call_for_number(&b, 0) && BOARD(board)->pid == worker_of(&scene, "a_tally"));
        WAIT_UNTIL(json_array_size(workers(&scene)) == 1);
    }
    traffic_stop(a);
}

TEST(a_removed_member_goes_on_serving_and_is_alone_after_the_next_move)
{
    struct scene scene = start_pair(EXECUTE, NULL, NULL);
    struct caller a = scene_caller(&scene, "a_tally"), count = scene_caller(&scene, "b_count");
    ck_assert_int_eq(call_for_number(&count, 0), 1);
    ck_assert_int_eq(rename("ops/b", "gone"), 0);
    await_log("removed b");
    ck_assert_int_eq(call_for_number(&count, 0), 2);

    set_number("ops/a", 5);
    call_until_number(&a, 5);
    pid_t of_a = (pid_t)scene.board->pid;
    REQUIRE_FAILURE(count, call(&count, 0), OPH_STATE_LOST, "b_count");
    ck_assert_int_eq(call_for_number(&count, 0), 1);
    ck_assert_int_ne(scene.board->pid, of_a);
}

static json_int_t counted(const struct scene *scene, const char *op, const char *plugin,
                          const char *version)
{
    char *json = NULL;
    REQUIRE_OK(oph_stats(scene->connection, &json, &err));
    const json_t *stats = test_parse(json), *rows = json_object_get(stats, "ops");
    ck_assert_int_eq(json_integer_value(json_object_get(stats, "crashes")), 1);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (strcmp(text_of(row, "op"), op) == 0 && strcmp(text_of(row, "plugin"), plugin) == 0 &&
            strcmp(text_of(row, "version"), version) == 0)
            return json_integer_value(
                json_object_get(json_object_get(row, "errors"), "op_crashed"));
    }
    return -1;
}

TEST_BOTH_WAYS(a_crash_makes_bystanders_of_the_other_members)
{
    write_member("ops/idle", "pair", 3);
    struct scene scene = start_pair(WAY, NULL, NULL);
    struct caller hold = scene_caller(&scene, "a_hold"), crash = scene_caller(&scene, "b_crash");
    crash.way = EXECUTE;
    const char *of_a = text_of(describe(scene.connection, "a_hold"), "version");
    const char *of_b = text_of(describe(scene.connection, "b_crash"), "version");
    call_begin(&hold, 1);
    WAIT_UNTIL(scene.board->n_held);
    REQUIRE_FAILURE(crash, call(&crash, CRASH_ABORT), OPH_OP_CRASHED, of_b);
    REQUIRE(!strstr(crash.err.message, "bystander"), "%s", crash.err.message);
    REQUIRE_FAILURE(hold, call_end(&hold), OPH_OP_CRASHED, "bystander");
    REQUIRE_CONTAINS(hold.err.message, of_a);
    ck_assert_int_eq(worker_of(&scene, "b_tally"), worker_of(&scene, "a_tally"));

    await_log(
        test_format("crashed a %s: the worker of group \"pair\" was killed by SIGABRT", of_a));
    await_log(
        test_format("crashed b %s: the worker of group \"pair\" was killed by SIGABRT", of_b));
    await_log("[group pair] last words");
    ck_assert_uint_eq(count_in(test_read("daemon.log", NULL), "crashed"), 2);
    ck_assert_int_eq(counted(&scene, "a_hold", "a", of_a), 1);
    ck_assert_int_eq(counted(&scene, "b_crash", "b", of_b), 1);
}

TEST(the_status_names_a_workers_group_and_members)
{
    struct scene scene = start_pair(EXECUTE, NULL, NULL);
    pid_t pid = worker_of(&scene, "b_tally");
    REQUIRE_OK(oph_list(scene.connection, NULL, &err));
    WAIT_UNTIL(json_array_size(workers(&scene)) == 1);
    const char *of_a = text_of(describe(scene.connection, "a_tally"), "version");
    const char *of_b = text_of(describe(scene.connection, "b_tally"), "version");
    json_auto_t *expected =
        json_pack("{s:i, s:s, s:s, s:s, s:[{s:s, s:s}, {s:s, s:s}]}", "pid", pid, "plugin", "b",
                  "version", of_b, "group", "pair", "members", "plugin", "b", "version", of_b,
                  "plugin", "a", "version", of_a);
    ck_assert(json_equal(json_array_get(workers(&scene), 0), expected));
}

TEST(members_are_built_again_after_the_cache_is_deleted)
{
    setenv("OPHOST_CACHE", test_path("own-cache"), 1);
    struct scene scene = start_pair(EXECUTE, NULL, NULL);
    struct caller a = scene_caller(&scene, "a_tally");
    REQUIRE_OK(oph_list(scene.connection, NULL, &err));
    test_remove_tree("own-cache");
    struct caller b = scene_caller(&scene, "b_tally");
    ck_assert_int_eq(call_for_number(&b, 0), 2);
    ck_assert_int_eq(call_for_number(&a, 0), 1);
    call_for_number(&b, 0);
    pid_t of_b = (pid_t)scene.board->pid;
    ck_assert_int_eq(worker_of(&scene, "a_tally"), of_b);
}
