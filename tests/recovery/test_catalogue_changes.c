/* Plugins that come and go, hide each other, and are loaded, unloaded and defined. */
#include "scene.h"

static void require_unbindable(oph_connection *connection, const char *name, oph_status status,
                               const char *part)
{
    oph_op *op;
    oph_error err;
    REQUIRE_ERROR(oph_bind(connection, name, NULL, 0, &op, &err), status, part);
}

static int64_t number_for_newcomer(const char *op)
{
    struct caller newcomer = caller_new(test_connect(), op, EXECUTE, NULL);
    return call_for_number(&newcomer, 0);
}

TEST_BOTH_WAYS(a_removed_plugin_serves_those_who_had_bound_it)
{
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller tally = scene_caller(&scene, "tally");
    oph_events *events = subscribe(scene.connection);
    test_remove_tree("ops/trouble");
    ck_assert_str_eq(text_of(await_event(events, "removed"), "plugin"), "trouble");
    oph_events_close(events);
    require_unbindable(scene.connection, "tally", OPH_NOT_FOUND, "tally");
    ck_assert_int_eq(call_for_number(&tally, 0), 1);
    kill_worker((pid_t)scene.board->pid);
    ck_assert_int_eq(call_for_number(&tally, 0), 1);
    write_trouble("ops/trouble", 2);
    call_until_number(&tally, 2);
}

TEST(a_plugin_can_be_bound_as_soon_as_it_is_written)
{
    START_SCENE(EXECUTE, "--rescan", "1000", NULL);
    for (int i = 0; i < 3; i++) {
        const char *name = test_format("new%d", i);
        write_plugin(test_format("ops/%s", name), name, "5");
        ck_assert_int_eq(number_for_newcomer(name), 5);
    }
}

TEST_BOTH_WAYS(a_users_op_hides_a_bundled_one_even_while_it_is_broken)
{
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller softmax = caller_new(scene.connection, "softmax", WAY, NULL);
    REQUIRE_FAILURE(softmax, call(&softmax, 0), OPH_INVALID_ARGUMENT, "int64");

    write_plugin("ops/mine", "softmax", "misspelt");
    await_error(scene.connection, "mine", "misspelt");
    require_unbindable(scene.connection, "softmax", OPH_BUILD_ERROR, "misspelt");
    write_plugin("ops/mine", "softmax", "7");
    WAIT_UNTIL(call(&softmax, 0) == OPH_OK);
    ck_assert_int_eq(number_of(&softmax), 7);

    /* What was bound to the user's op never turns into the bundled one. */
    test_remove_tree("ops/mine");
    WAIT_UNTIL(!plugin_status(scene.connection, "mine"));
    ck_assert_str_eq(text_of(describe(scene.connection, "softmax"), "plugin"), "bundled");
    struct caller bundled = caller_new(scene.connection, "softmax", WAY, NULL);
    REQUIRE_FAILURE(bundled, call(&bundled, 0), OPH_INVALID_ARGUMENT, "int64");
    ck_assert_int_eq(call_for_number(&softmax, 0), 7);
    test_daemon_stop(scene.daemon, SIGTERM);
    START_DAEMON("--plugins", "ops");
    REQUIRE_FAILURE(softmax, call(&softmax, 0), OPH_NOT_FOUND, "softmax");
}

TEST_BOTH_WAYS(of_two_plugins_with_one_op_the_first_by_flag_and_name_wins)
{
    write_plugin("early/y", "same", "1");
    write_plugin("early/z", "same", "2");
    write_plugin("late/a", "same", "3");
    START_DAEMON("--plugins", "early", "--plugins", "late");
    oph_connection *connection = test_connect();
    struct caller same = caller_new(connection, "same", WAY, NULL);
    ck_assert_int_eq(call_for_number(&same, 0), 1);
    REQUIRE_CONTAINS(await_error(connection, "z", "early/y"), "early/z");
    REQUIRE_CONTAINS(await_error(connection, "a", "early/y"), "late/a");
    ck_assert_str_eq(text_of(plugin_status(connection, "y"), "error"), "");

    test_remove_tree("early/y");
    call_until_number(&same, 2);
    ck_assert_str_eq(text_of(plugin_status(connection, "z"), "error"), "");
}

TEST_BOTH_WAYS(load_replace_and_unload)
{
    START_DAEMON("--rescan", "1000");
    oph_connection *connection = test_connect();
    WAIT_UNTIL(is_ready(connection));
    oph_events *events = subscribe(test_connect());
    oph_error err;
    write_plugin("sent", "mine", "1");
    REQUIRE_OK(oph_load(connection, "sent", NULL, &err));
    test_remove_tree("sent");
    struct caller mine = caller_new(connection, "mine", WAY, NULL);
    ck_assert_int_eq(call_for_number(&mine, 0), 1);
    ck_assert_str_eq(text_of(await_event(events, "loaded"), "version"), mine.version);

    write_plugin("sent", "mine", "misspelt");
    REQUIRE_ERROR(oph_load(connection, "sent", NULL, &err), OPH_BUILD_ERROR, "misspelt");
    REQUIRE_CONTAINS(text_of(await_event(events, "build_failed"), "message"), "misspelt");
    ck_assert_int_eq(call_for_number(&mine, 0), 1);

    /* The sender's very next call is on the new version. */
    write_plugin("sent", "mine", "2");
    REQUIRE_OK(oph_load(connection, "sent", NULL, &err));
    ck_assert_int_eq(call_for_number(&mine, 0), 2);
    ck_assert_str_eq(text_of(plugin_status(connection, "sent"), "error"), "");

    write_plugin("rival", "mine", "3");
    REQUIRE_ERROR(oph_load(connection, "rival", NULL, &err), OPH_BUILD_ERROR, "clashes with");
    ck_assert_ptr_null(plugin_status(connection, "rival"));

    REQUIRE_OK(oph_unload(connection, "sent", &err));
    ck_assert_str_eq(text_of(await_event(events, "removed"), "plugin"), "sent");
    require_unbindable(connection, "mine", OPH_NOT_FOUND, "mine");
    ck_assert_int_eq(call_for_number(&mine, 0), 2);
    REQUIRE_ERROR(oph_unload(connection, "sent", &err), OPH_NOT_FOUND, "sent");
    oph_events_close(events);
}

TEST(a_watched_plugin_is_neither_loaded_over_nor_unloaded)
{
    struct scene scene = START_SCENE(EXECUTE, NULL);
    oph_error err;
    write_trouble("elsewhere/trouble", 2);
    REQUIRE_ERROR(oph_load(scene.connection, "elsewhere", NULL, &err), OPH_INVALID_ARGUMENT,
                  "watched");
    REQUIRE_ERROR(oph_unload(scene.connection, "trouble", &err), OPH_INVALID_ARGUMENT, "watched");
}

TEST_BOTH_WAYS(a_definition_is_private_and_hides_other_ops)
{
    write_plugin("ops/public", "mine", "1");
    START_DAEMON("--plugins", "ops");
    oph_connection *connection = test_connect();
    struct caller mine = caller_new(connection, "mine", WAY, NULL);
    ck_assert_int_eq(call_for_number(&mine, 0), 1);
    oph_error err;
    for (int number = 2; number <= 4; number++) {
        REQUIRE_OK(
            oph_define(connection, op_manifest("mine", test_format("%d", number)), NULL, &err));
        ck_assert_int_eq(call_for_number(&mine, 0), number);
    }
    ck_assert_int_eq(number_for_newcomer("mine"), 1);
    REQUIRE_ERROR(oph_define(connection, op_manifest("mine", "misspelt"), NULL, &err),
                  OPH_BUILD_ERROR, "misspelt");
    ck_assert_int_eq(call_for_number(&mine, 0), 4);
    ck_assert_str_eq(text_of(describe(connection, "mine"), "error"), "");
}

TEST(a_read_only_daemon_refuses_changes_and_still_reloads)
{
    struct scene scene = START_SCENE(EXECUTE, "--read-only", NULL);
    oph_error err;
    write_plugin("sent", "mine", "1");
    REQUIRE_ERROR(oph_load(scene.connection, "sent", NULL, &err), OPH_INVALID_ARGUMENT,
                  "read-only");
    REQUIRE_ERROR(oph_unload(scene.connection, "sent", &err), OPH_INVALID_ARGUMENT, "read-only");
    REQUIRE_ERROR(oph_define(scene.connection, op_manifest("mine", "1"), NULL, &err),
                  OPH_INVALID_ARGUMENT, "read-only");
    struct caller tally = scene_caller(&scene, "tally");
    set_number("ops/trouble", 2);
    call_until_number(&tally, 2);
}

TEST(a_subscriber_hears_when_nothing_came_and_when_the_daemon_has_gone)
{
    struct scene scene = START_SCENE(EXECUTE, NULL);
    WAIT_UNTIL(is_ready(scene.connection));
    oph_events *events = subscribe(scene.connection);
    oph_error err;
    ck_assert_int_eq(oph_events_next(events, 0.01, NULL, &err), OPH_TIMEOUT);
    test_daemon_stop(scene.daemon, SIGTERM);
    await_event(events, "draining");
    REQUIRE_ERROR(oph_events_next(events, 100, NULL, &err), OPH_UNAVAILABLE, "has gone");
    oph_events_close(events);
}
