/* What an edit does to ops that are bound: their state, variants and schemas. */
#include "scene.h"

TEST_BOTH_WAYS(other_plugins_keep_their_workers_and_state)
{
    struct scene scene = START_SCENE(WAY, "--plugins", TEST_OPS, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    struct caller count = caller_new(scene.connection, "count", WAY, NULL);
    oph_op *pid = test_bind(scene.connection, "pid");
    int64_t worker = test_result(pid, 0);
    for (int number = 2; number <= 4; number++) {
        set_number("ops/trouble", number);
        call_until_number(&tally, number);
        ck_assert_int_eq(call(&count, 10), OPH_OK);
        ck_assert_int_eq(count.result, INT64_C(10) * (number - 1));
    }
    ck_assert_int_eq(test_result(pid, 0), worker);
}

static void write_lingering(int hundreds)
{
    save("ops/mine/op.cc",
         test_format(
             "#include <ophost/op.h>\n#include <unistd.h>\n#include <fcntl.h>\n"
             "template <class T> struct Unique { static inline T calls; };\n"
             "struct Farewell {\n  int step = 1;\n"
             "  ~Farewell() { close(creat(\"farewell-%d\", 0600)); }\n};\n"
             "static int next() {\n  static thread_local Farewell farewell;\n"
             "  int sum = 0;\n#pragma omp parallel num_threads(2) reduction(+ : sum)\n"
             "  sum += 50;\n  return sum * %d + (Unique<int>::calls += farewell.step);\n}\n%s",
             hundreds, hundreds, op_source("mine", "next()")));
}

TEST_BOTH_WAYS(statics_threads_and_thread_locals_start_afresh)
{
    leave_sandbox();
    write_lingering(1);
    save("ops/mine/ophost.yaml",
         "sources: [op.cc]\nflags: -fopenmp -std=c++17\nops:\n  mine: " SCALAR_SCHEMA);
    START_DAEMON("--plugins", "ops");
    struct caller mine = caller_new(test_connect(), "mine", WAY, NULL);
    ck_assert_int_eq(call_for_number(&mine, 0), 101);
    ck_assert_int_eq(call_for_number(&mine, 0), 102);
    write_lingering(1000);
    WAIT_UNTIL(call_for_number(&mine, 0) >= 100000);
    ck_assert_int_eq(number_of(&mine), 100001);
    WAIT_UNTIL(access("farewell-1", F_OK) == 0);
    ck_assert_ptr_null(strstr(test_read("daemon.log", NULL), "crashed"));
}

/* The int64 variant, which callers use, is not the first. */
static void write_variants(const char *number)
{
    save("ops/mine/ophost.yaml",
         test_format("code: |\n  #include <ophost/op.h>\n  %sops:\n  mine:\n"
                     "    types: {T: [float64, int64, uint64]}\n"
                     "    inputs: {x: \"T[]\"}\n    outputs: {y: \"T[]\"}\n",
                     op_source("mine", number)));
}

TEST_BOTH_WAYS(every_variant_in_use_is_built_before_the_switch)
{
    write_variants("1");
    START_DAEMON("--plugins", "ops");
    oph_connection *connection = test_connect();
    struct caller mine = caller_new(connection, "mine", WAY, NULL);
    ck_assert_int_eq(call_for_number(&mine, 0), 1);

    write_variants("2 + 0 * sizeof(char[_Generic((DTYPE_X)0, int64_t: -1, default: 1)])");
    await_error(connection, "mine", "negative");
    ck_assert_int_eq(call_for_number(&mine, 0), 1);

    /* One that nobody uses is left until somebody does. */
    write_variants("3 + 0 * sizeof(char[_Generic((DTYPE_X)0, uint64_t: -1, default: 1)])");
    call_until_number(&mine, 3);
    oph_tensor x = oph_tensor_wrap(&(uint64_t){0}, OPH_UINT64, 0, NULL), *y = NULL;
    oph_error err;
    REQUIRE_ERROR(oph_execute(mine.op, INPUTS(&x), &y, 1, NULL, &err), OPH_BUILD_ERROR, "negative");
    ck_assert_int_eq(call_for_number(&mine, 0), 3);
}

TEST_BOTH_WAYS(calls_follow_a_changed_schema)
{
    write_trouble("ops/trouble", 1);
    const char *with_board = test_read("ops/trouble/ophost.yaml", NULL);
    save("ops/trouble/ophost.yaml", op_manifest("tally", "1"));
    START_DAEMON("--plugins", "ops");
    oph_connection *connection = test_connect();
    struct caller old_form = caller_new(connection, "tally", WAY, NULL);
    struct caller new_form = caller_new(connection, "tally", WAY, board_new(connection));
    REQUIRE_FAILURE(new_form, call(&new_form, 0), OPH_INVALID_ARGUMENT, "input");

    set_number("ops/trouble", 2);
    save("ops/trouble/ophost.yaml", with_board);
    WAIT_UNTIL(call(&old_form, 0) != OPH_OK || number_of(&old_form) != 1);
    REQUIRE_FAILURE(old_form, old_form.status, OPH_INVALID_ARGUMENT, "board");
    /* Its own binding still has the old schema, which must not refuse the call. */
    ck_assert_int_eq(call_for_number(&new_form, 0), 2);
    ck_assert_uint_eq(oph_op_input_count(new_form.op), 2);
}

static void write_shaped(const char *shape)
{
    save("ops/shaped/ophost.yaml",
         test_format("code: |\n  #include <ophost/op.h>\n"
                     "  int shaped(oph_context *ctx, const oph_tensor *x, oph_tensor *y) {\n"
                     "    for (int i = 0; i < y->shape[0]; i++) ((int64_t *)y->data)[i] = i;\n"
                     "    return 0;\n  }\n"
                     "ops:\n  shaped: {inputs: {x: \"int64[]\"}, outputs: {y: \"int64[%s]\"}}\n",
                     shape));
}

TEST(a_waiting_call_is_inferred_again_for_the_new_version)
{
    write_shaped("2");
    START_DAEMON("--plugins", "ops");
    oph_connection *connection = test_connect();
    oph_op *shaped = test_bind(connection, "shaped");
    const json_t *workers = json_object_get(test_status(connection), "workers");
    const char *version = text_of(describe(connection, "shaped"), "version");
    write_shaped("1000");
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *worker = json_array_get(workers, i);
        if (strcmp(text_of(worker, "version"), version) == 0)
            WAIT_UNTIL(has_ended((pid_t)json_integer_value(json_object_get(worker, "pid"))));
    }
    oph_tensor x = oph_tensor_wrap(&(int64_t){0}, OPH_INT64, 0, NULL), *y = NULL;
    oph_call *submitted = NULL;
    oph_error err;
    REQUIRE_OK(oph_submit(shaped, INPUTS(&x), NULL, 1, NULL, &submitted, &err));
    REQUIRE_OK(oph_wait(submitted, &y, &err));
    ck_assert_int_eq(y->shape[0], 1000);
    ck_assert_int_eq(((int64_t *)y->data)[999], 999);
    oph_tensor_free(y);
}

TEST(submit_itself_refuses_what_only_the_old_schema_took)
{
    START_DAEMON("--rescan", "1000");
    oph_connection *connection = test_connect();
    oph_error err;
    REQUIRE_OK(oph_define(connection, op_manifest("mine", "1"), NULL, &err));
    struct caller mine = caller_new(connection, "mine", EXECUTE, NULL);
    call_for_number(&mine, 0);
    REQUIRE_OK(oph_define(connection,
                          "code: 'void mine(void *unused) {}'\n"
                          "ops: {mine: {outputs: {y: 'int64[]'}, args: ptr y}}",
                          NULL, &err));
    oph_tensor x = oph_tensor_wrap(&(int64_t){0}, OPH_INT64, 0, NULL);
    oph_call *submitted;
    REQUIRE_ERROR(oph_submit(mine.op, INPUTS(&x), NULL, 1, NULL, &submitted, &err),
                  OPH_INVALID_ARGUMENT, "input");
}

TEST(submit_takes_a_new_definitions_schema_while_the_old_version_still_runs)
{
    struct scene scene = START_SCENE(SUBMIT, NULL);
    struct caller hold = scene_caller(&scene, "hold");
    oph_call *running = call_submit(&hold, 1), *refused;
    WAIT_UNTIL(scene.board->n_held);
    oph_error err;
    REQUIRE_OK(oph_define(scene.connection, op_manifest("hold", "2"), NULL, &err));
    oph_tensor x = oph_tensor_wrap(&(int64_t){0}, OPH_INT64, 0, NULL);
    REQUIRE_ERROR(oph_submit(hold.op, INPUTS(&x, scene.tensor), NULL, 1, NULL, &refused, &err),
                  OPH_INVALID_ARGUMENT, "input");
    scene.board->is_open = true;
    ck_assert_int_eq(call_collect(&hold, running), OPH_OK);
}

static void write_pair(int number, bool with_second)
{
    const char *digits = test_format("%d", number);
    save("ops/pair/ophost.yaml",
         test_format("code: |\n  #include <ophost/op.h>\n  %s  %sops:\n  first: " SCALAR_SCHEMA
                     "%s",
                     op_source("first", digits), op_source("second", digits),
                     with_second ? "\n  second: " SCALAR_SCHEMA : ""));
}

TEST_BOTH_WAYS(a_dropped_op_stays_at_its_last_version)
{
    write_pair(1, true);
    START_DAEMON("--plugins", "ops");
    oph_connection *connection = test_connect();
    struct caller first = caller_new(connection, "first", WAY, NULL);
    struct caller second = caller_new(connection, "second", WAY, NULL);
    write_pair(2, false);
    call_until_number(&first, 2);
    for (int i = 0; i < 3; i++) {
        ck_assert_int_eq(call_for_number(&second, 0), 1);
        ck_assert_int_eq(call_for_number(&first, 0), 2);
    }
    oph_op *op;
    oph_error err;
    REQUIRE_ERROR(oph_bind(connection, "second", NULL, 0, &op, &err), OPH_NOT_FOUND, "second");
    write_pair(3, true);
    call_until_number(&second, 3);
    ck_assert_int_eq(call_for_number(&first, 0), 3);
}

TEST_BOTH_WAYS(the_cache_can_be_deleted_at_any_time)
{
    write_plugin("ops/mine", "mine", "1");
    struct scene scene = START_SCENE(WAY, "--rescan", "0.1", NULL);
    struct caller tally = scene_caller(&scene, "tally");
    struct caller mine = caller_new(scene.connection, "mine", WAY, NULL);
    WAIT_UNTIL(is_ready(scene.connection));
    test_remove_tree("cache");
    call_for_number(&tally, 0);
    kill_worker((pid_t)scene.board->pid);
    ck_assert_int_eq(call_for_number(&tally, 0), 1);
    struct caller newcomer = caller_new(test_connect(), "mine", WAY, NULL);
    ck_assert_int_eq(call_for_number(&newcomer, 0), 1);

    /* Also in the middle of a reload. */
    uint64_t seed = 3;
    for (int number = 2; number <= 7; number++) {
        write_plugin("ops/mine", "mine", test_format("%d", number));
        usleep((useconds_t)(test_random(&seed) % 120000));
        test_remove_tree("cache");
        call_until_number(&mine, number);
    }
}

TEST(a_cache_that_cannot_be_written_is_tried_again_without_a_save)
{
    test_write("cache", "in the way");
    struct scene scene = START_SCENE(EXECUTE, "--rescan", "0.1", NULL);
    await_error(scene.connection, "trouble", "cache");
    await_error(scene.connection, "bundled", "cache");
    unlink("cache");
    WAIT_UNTIL(*text_of(plugin_status(scene.connection, "trouble"), "version") &&
               *text_of(plugin_status(scene.connection, "bundled"), "version"));
    struct caller tally = scene_caller(&scene, "tally");
    ck_assert_int_eq(call_for_number(&tally, 0), 1);
}

TEST(a_data_file_does_not_serve_while_it_is_being_written)
{
    struct scene scene = START_SCENE(EXECUTE, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    FILE *file = fopen("ops/trouble/number", "we");
    for (const char *digit = "23456"; *digit; digit++) {
        ck_assert(fputc(*digit, file) != EOF && fflush(file) == 0);
        usleep(150000);
        ck_assert_int_eq(call_for_number(&tally, 0), 1);
    }
    fclose(file);
    int64_t number;
    WAIT_UNTIL((number = call_for_number(&tally, 0)) != 1);
    ck_assert_int_eq(number, 23456);
}
