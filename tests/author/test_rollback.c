/* A rollback returns to the version before, and holds until the source changes. */
#include "author.h"

#define FLAGS "--plugins", "ops", "--state", "state"

/* What a new connection gets, after the daemon has noticed every save. */
static int64_t number(void)
{
    oph_connection *connection = test_connect();
    describe(connection, "mine");
    WAIT_UNTIL(strcmp(text_of(plugin_status(connection, "mine"), "state"), "building") != 0);
    struct caller caller = caller_new(connection, "mine", EXECUTE, NULL);
    return call_for_number(&caller, 0);
}

static void release(bool is_watched, const char *value)
{
    const char *folder = is_watched ? "ops/mine" : "sent/mine";
    write_plugin(folder, "mine", value);
    if (!is_watched)
        EXITS(0, "load", folder);
    WAIT_UNTIL(number() == strtol(value, NULL, 10));
}

static pid_t start(void)
{
    mkdir("ops", 0700);
    return SERVE(FLAGS);
}

static pid_t restart(pid_t daemon)
{
    test_daemon_stop(daemon, SIGKILL);
    return start();
}

TEST_EACH(it_holds_through_a_restart_until_the_source_changes, 2)
{
    pid_t daemon = start();
    release(_i, "1");
    REQUIRE_CONTAINS(EXITS(1, "rollback", "mine").err, "has no earlier version");
    release(_i, "2");
    oph_connection *connection = test_connect();
    struct caller mine = caller_new(connection, "mine", EXECUTE, NULL);
    ck_assert_int_eq(call_for_number(&mine, 0), 2);
    oph_error err;
    REQUIRE_OK(oph_rollback(connection, "mine", NULL, &err));
    ck_assert_int_eq(call_for_number(&mine, 0), 1);
    REQUIRE_ERROR(oph_rollback(connection, "mine", NULL, &err), OPH_NOT_FOUND, "already");

    write_plugin(_i ? "ops/mine" : "sent/mine", "mine", "2"); /* saved, but no different */
    ck_assert_int_eq(number(), 1);
    test_remove_tree("cache");
    daemon = restart(daemon);
    ck_assert_int_eq(number(), 1);
    REQUIRE_CONTAINS(OUTPUT("status", "--wait", "100"), "(rolled back)");
    REQUIRE_CONTAINS(EXITS(1, "rollback", "mine").err, "already");

    release(_i, "3");
    ck_assert_ptr_null(strstr(OUTPUT("status"), "rolled back"));
    release(_i, "2");
    restart(daemon);
    ck_assert_int_eq(number(), 2);
    REQUIRE_CONTAINS(OUTPUT("rollback", "mine"), "(rolled back): mine\n");
    ck_assert_int_eq(number(), 3);

    if (_i)
        test_remove_tree("ops/mine");
    else
        EXITS(0, "unload", "mine");
    WAIT_UNTIL(test_count_files("state/*/*") == 0);
}

TEST(an_edit_made_while_no_daemon_ran_ends_the_hold)
{
    pid_t daemon = start();
    release(true, "1");
    release(true, "2");
    const json_t *plugin = JSON("rollback", "ops/mine");
    ck_assert(json_is_true(json_object_get(plugin, "rolled_back")));
    test_daemon_stop(daemon, SIGTERM);
    write_plugin("ops/mine", "mine", "3");
    start();
    ck_assert_int_eq(number(), 3);
}

TEST(a_broken_edit_is_no_version_to_go_back_from)
{
    pid_t daemon = start();
    release(true, "1");
    release(true, "2");
    write_plugin("ops/mine", "mine", "oops");
    await_error(test_connect(), "mine", "oops");
    EXITS(0, "rollback", "mine");
    ck_assert_int_eq(number(), 1);
    restart(daemon);
    ck_assert_int_eq(number(), 1);
    release(true, "2");
}

TEST(one_that_fails_changes_nothing)
{
    pid_t daemon = start();
    release(false, "1");
    release(false, "2");
    test_write("state/loaded/mine.pack.before", "damaged");
    daemon = restart(daemon);
    REQUIRE_CONTAINS(EXITS(1, "rollback", "mine").err, "plugin \"mine\" cannot go back: ");
    REQUIRE_CONTAINS(EXITS(1, "rollback", "bundled").err, "no watched or loaded plugin");
    ck_assert_int_eq(number(), 2);
    release(false, "3");

    test_daemon_stop(daemon, SIGTERM);
    SERVE(FLAGS, "--read-only");
    REQUIRE_CONTAINS(EXITS(1, "rollback", "mine").err, "read-only, and refuses rollback");
    ck_assert_int_eq(number(), 3);
}

TEST(a_watch_does_not_undo_it_after_a_restart)
{
    pid_t daemon = start();
    release(false, "1");
    release(false, "2");
    write_plugin("sent/other", "other", "5");
    test_write("err", "");
    pid_t watch =
        test_spawn((const char *[]){ophost, "load", "sent", "--watch", NULL}, "out", "err");
    WAIT_UNTIL(strstr(test_read("err", NULL), "watching"));
    EXITS(0, "rollback", "mine");
    EXITS(0, "unload", "other");
    restart(daemon);
    /* It sends them in the order of their names. */
    oph_connection *connection = test_connect();
    WAIT_UNTIL(plugin_status(connection, "other"));
    ck_assert_int_eq(number(), 1);
    write_plugin("sent/mine", "mine", "3");
    WAIT_UNTIL(number() == 3);
    kill(watch, SIGTERM);
    test_wait(watch);
}
