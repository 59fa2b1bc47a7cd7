/* The commands that look at and change a running daemon. */
#include "cli.h"

#include <sys/stat.h>

#define BACKGROUND(...) test_spawn((const char *[]){ophost, __VA_ARGS__, NULL}, "out", "err")

static void await_text(const char *path, const char *part)
{
    while (!strstr(test_read(path, NULL), part))
        usleep(10000);
}

/* Whether the op that `new` wrote makes 6 into this. */
static bool mine_gives(int max)
{
    return strstr(OPHOST("run", "mine", "mine/x.npy").out, test_format("max %d ", max)) != NULL;
}

TEST(commands_that_manage_a_daemon_never_start_one)
{
    EXITS(0, "new", "mine");
    setenv("OPHOST_ADDRESS", test_address(), 1);
    const char *message = test_format("no daemon is running at %s", test_address());
    REQUIRE_FAILURE(message, "status");
    REQUIRE_FAILURE(message, "status", "--wait", "0.05");
    REQUIRE_FAILURE(message, "events");
    REQUIRE_FAILURE(message, "load", "mine");
    REQUIRE_FAILURE(message, "unload", "mine");
    REQUIRE_FAILURE(message, "list", "--wait", "0");
    unsetenv("OPHOST_ADDRESS");
    if (has_no_default_daemon())
        REQUIRE_FAILURE("no daemon is running", "status");
}

TEST(wait_waits_for_a_daemon_at_the_default_address)
{
    if (!has_no_default_daemon())
        return;
    pid_t list = BACKGROUND("list", "--wait", "100");
    usleep(100000); /* so that it most likely looks before there is a daemon */
    mkdir("run", 0700);
    pid_t daemon =
        test_spawn((const char *[]){TEST_OPHOSTD, "--plugins", testing, NULL}, NULL, "log");
    ck_assert_int_eq(test_wait(list), 0);
    REQUIRE_CONTAINS(test_read("out", NULL), " testing ");
    test_daemon_stop(daemon, SIGTERM);
}

TEST(status_shows_the_daemon_its_plugins_and_its_workers)
{
    pid_t daemon = START_DAEMON("--plugins", testing);
    int64_t worker = test_result(test_bind(test_connect(), "pid"), 0);
    setenv("OPHOST_ADDRESS", test_path("elsewhere"), 1);
    const char *text = OUTPUT("status", "--address", test_address(), "--wait", "100");
    REQUIRE_CONTAINS(text, " is ready\n");
    REQUIRE_CONTAINS(text, "\nserving  testing ");
    REQUIRE_CONTAINS(text, test_format("\n%-8ld testing ", worker));
    json_t *status = JSON("status", "--address", test_address());
    ck_assert_int_eq(json_integer_value(json_object_get(status, "pid")), daemon);
    test_daemon_stop(daemon, SIGTERM);
}

TEST(status_fails_until_a_strict_daemon_is_ready)
{
    EXITS(0, "new", "mine");
    edit("mine/op.c", "return 0;", "return oops;");
    pid_t daemon = SERVE("--strict", "--plugins", "mine");
    EXITS(0, "list"); /* waits for the first build */
    struct test_run run = EXITS(1, "status");
    REQUIRE_CONTAINS(run.out, " is not ready\n");
    REQUIRE_CONTAINS(run.out, "oops");
    edit("mine/op.c", "return oops;", "return 0;");
    REQUIRE_CONTAINS(OUTPUT("status", "--wait", "100"), " is ready\n");
    test_daemon_stop(daemon, SIGTERM);
}

TEST(status_does_not_hang_on_a_stuck_daemon)
{
    pid_t daemon = SERVE(NULL);
    kill(daemon, SIGSTOP);
    REQUIRE_FAILURE("the daemon does not answer", "status");
    test_daemon_stop(daemon, SIGKILL);
}

TEST(load_sends_a_snapshot_and_unload_takes_it_back)
{
    pid_t daemon = SERVE(NULL);
    EXITS(0, "new", "mine");
    json_t *loaded = first_of(JSON("load", "mine"), "plugins");
    edit("mine/op.c", "in[i] *", "10 * in[i] *");
    edit("mine/ophost.yaml", "factor: 10", "factor: 1"); /* so that its example holds */
    ck_assert_str_eq(text_at(JSON("run", "mine", "mine/x.npy"), "version"),
                     text_at(loaded, "version"));
    ck_assert(mine_gives(12));
    REQUIRE_CONTAINS(OUTPUT("load", "mine/"), "loaded   mine ");
    ck_assert(mine_gives(120));

    EXITS(0, "unload", "./mine/");
    REQUIRE_FAILURE("there is no op \"mine\"", "run", "mine", "mine/x.npy");
    REQUIRE_FAILURE("no plugin \"mine\"", "unload", "mine");
    test_daemon_stop(daemon, SIGTERM);
}

TEST(a_failed_load_leaves_the_old_version_and_run_says_so)
{
    pid_t daemon = SERVE(NULL);
    EXITS(0, "new", "mine");
    EXITS(0, "load", "mine");
    ck_assert_str_eq(EXITS(0, "run", "mine", "mine/x.npy").err, "");
    edit("mine/op.c", "return 0;", "return oops;");
    const char *report = EXITS(1, "load", "mine").out;
    REQUIRE_CONTAINS(report, "(still serving)");
    REQUIRE_CONTAINS(report, "oops");
    REQUIRE_CONTAINS(OUTPUT("describe", "mine"), "oops");
    REQUIRE_CONTAINS(EXITS(0, "run", "mine", "mine/x.npy").err,
                     "newest edit of plugin mine failed");
    ck_assert(mine_gives(12));
    test_daemon_stop(daemon, SIGTERM);
}

TEST(one_broken_plugin_does_not_keep_the_others_out)
{
    pid_t daemon = SERVE(NULL);
    test_write("broken/ophost.yaml", "opps:\n");
    EXITS(0, "new", "mine");
    struct test_run run = EXITS(1, "load", ".");
    REQUIRE_CONTAINS(run.out, "failed   broken\n");
    REQUIRE_CONTAINS(run.err, "1 plugin was not loaded");
    ck_assert(mine_gives(12));
    test_daemon_stop(daemon, SIGTERM);
}

TEST(a_read_only_daemon_refuses_changes_and_ends_a_watch)
{
    pid_t daemon = SERVE("--read-only");
    REQUIRE_FAILURE("read-only", "load", testing);
    REQUIRE_FAILURE("read-only", "load", testing, "--watch");
    REQUIRE_FAILURE("read-only", "unload", "testing");
    test_daemon_stop(daemon, SIGTERM);
}

TEST(a_watch_follows_edits_new_plugins_and_a_restart)
{
    pid_t daemon = SERVE(NULL);
    EXITS(0, "new", "mine");
    edit("mine/op.c", "return 0;", "return oops;");
    pid_t watch = BACKGROUND("load", ".", "--watch");
    await_text("err", "watching .");
    REQUIRE_CONTAINS(test_read("out", NULL), "oops");

    edit("mine/op.c", "return oops;", "return 0;");
    await_text("out", "loaded   mine");
    ck_assert(mine_gives(12));
    edit("mine/ophost.yaml", "2.0", "3.0");
    WAIT_UNTIL(mine_gives(18));
    EXITS(0, "new", "other");
    await_text("out", "loaded   other");

    /* The next daemon has no state folder, so only the watch can give it the plugins. */
    test_daemon_stop(daemon, SIGKILL);
    await_text("err", "trying again");
    daemon = SERVE(NULL);
    WAIT_UNTIL(mine_gives(18));
    kill(watch, SIGTERM);
    ck_assert_int_eq(test_wait(watch), 128 + SIGTERM);
    ck_assert(mine_gives(18));
    test_daemon_stop(daemon, SIGTERM);
}

TEST_EACH(events_are_printed_as_they_come_until_the_daemon_goes, 2)
{
    pid_t daemon = SERVE(NULL);
    EXITS(0, "status", "--wait", "100");
    pid_t events = BACKGROUND("events", _i ? "--json" : NULL);
    await_text("err", "following the events");
    EXITS(0, "load", testing);
    save_scalar("one.npy", 1);
    EXITS(1, "run", "crash", "one.npy");
    await_text("out", "SIGABRT");
    test_daemon_stop(daemon, SIGTERM);
    ck_assert_int_eq(test_wait(events), 1);
    REQUIRE_CONTAINS(test_read("err", NULL), "the daemon has gone");

    char *printed = test_read("out", NULL);
    static const char *const expected[] = {"loaded", "crashed"};
    for (size_t i = 0; i < COUNT(expected); i++) {
        const char *line = strsep(&printed, "\n");
        if (_i)
            ck_assert_str_eq(text_at(test_parse(strdup(line)), "event"), expected[i]);
        else
            REQUIRE_CONTAINS(line, test_format(" %s testing ", expected[i]));
    }
}
