/* What the state folder keeps through restarts and kills. */
#include "scene.h"

#include <glob.h>

#define FLAGS "--plugins", "ops", "--state", "state"

static int64_t number_after_restart(pid_t *daemon, const char *op, bool has_board)
{
    test_daemon_stop(*daemon, SIGKILL);
    *daemon = START_DAEMON(FLAGS);
    oph_connection *connection = test_connect();
    struct caller caller =
        caller_new(connection, op, EXECUTE, has_board ? board_new(connection) : NULL);
    return call_for_number(&caller, 0);
}

TEST_EACH(the_last_good_version_serves_after_a_restart, 2)
{
    write_plugin("ops/mine", "mine", "1");
    pid_t daemon = START_DAEMON(FLAGS);
    struct caller mine = caller_new(test_connect(), "mine", EXECUTE, NULL);
    write_plugin("ops/mine", "mine", "2");
    call_until_number(&mine, 2);
    const char *broken = _i ? "ops/mine/ophost.yaml" : "ops/mine/op.c";
    const char *good = test_read(broken, NULL);
    save(broken, "misspelt: [");
    await_error(test_connect(), "mine", broken);

    test_daemon_stop(daemon, SIGKILL);
    test_remove_tree("cache");
    START_DAEMON(FLAGS, "--strict");
    oph_connection *connection = test_connect();
    struct caller newcomer = caller_new(connection, "mine", SUBMIT, NULL);
    ck_assert_int_eq(call_for_number(&newcomer, 0), 2);
    ck_assert_int_eq(call_for_number(&mine, 0), 2);
    REQUIRE_CONTAINS(text_of(describe(connection, "mine"), "error"), broken);
    WAIT_UNTIL(is_ready(connection));

    save(broken, good);
    WAIT_UNTIL(!*text_of(plugin_status(connection, "mine"), "error"));
    write_plugin("ops/mine", "mine", "3");
    call_until_number(&mine, 3);
}

TEST(loads_and_unloads_outlast_the_daemon_and_the_cache)
{
    struct scene scene = START_SCENE(EXECUTE, "--state", "state", NULL);
    oph_error err;
    write_plugin("sent/kept", "kept", "4");
    write_plugin("sent/gone", "gone", "5");
    REQUIRE_OK(oph_load(scene.connection, "sent", NULL, &err));
    REQUIRE_OK(oph_unload(scene.connection, "gone", &err));
    write_plugin("sent/kept", "kept", "misspelt");
    REQUIRE_ERROR(oph_load(scene.connection, "sent/kept", NULL, &err), OPH_BUILD_ERROR, "misspelt");
    test_remove_tree("sent");
    test_remove_tree("cache");
    ck_assert_int_eq(number_after_restart(&scene.daemon, "kept", false), 4);
    ck_assert_ptr_null(plugin_status(scene.connection, "gone"));

    /* The layout that the manual gives. */
    WAIT_UNTIL(is_ready(scene.connection));
    ck_assert_str_eq(test_read("state/format", NULL), "ophost-state 1\n");
    ck_assert_int_eq(access("state/loaded/kept.pack", F_OK), 0);
    glob_t found;
    ck_assert_int_eq(glob("state/last-good/trouble-*.pack", 0, NULL, &found), 0);
    globfree(&found);
}

struct loader {
    oph_connection *connection;
    _Atomic int sent, confirmed;
};

static void *load_until_it_fails(void *arg)
{
    struct loader *loader = arg;
    for (;;) {
        set_number("sent", ++loader->sent);
        if (oph_load(loader->connection, "sent", NULL, NULL) != OPH_OK)
            return NULL;
        loader->confirmed = loader->sent;
    }
}

TEST(a_kill_in_the_middle_of_a_load_leaves_it_done_or_undone)
{
    write_plugin("ops/other", "other", "1");
    write_trouble("sent", 1);
    pid_t daemon = START_DAEMON(FLAGS);
    oph_error err;
    REQUIRE_OK(oph_load(test_connect(), "sent", NULL, &err));
    struct loader loader = {.sent = 1, .confirmed = 1};
    uint64_t seed = 11;
    for (int round = 0; round < 25; round++) {
        REQUIRE_OK(oph_connect(OPH_CONNECT_OPTIONS(.address = test_address(), .wait_s = -1),
                               &loader.connection, &err));
        pthread_t thread;
        ck_assert_int_eq(pthread_create(&thread, NULL, load_until_it_fails, &loader), 0);
        usleep((useconds_t)(test_random(&seed) % 80000));
        kill(daemon, SIGKILL);
        pthread_join(thread, NULL);
        oph_disconnect(loader.connection);
        int64_t number = number_after_restart(&daemon, "tally", true);
        REQUIRE(number == loader.confirmed || number == loader.sent,
                "number %lld serves, after %d was confirmed and %d sent", (long long)number,
                loader.confirmed, loader.sent);
        loader.confirmed = (int)number;
    }
}

TEST(a_kill_in_the_middle_of_a_reload_never_brings_back_an_older_version)
{
    struct scene scene = START_SCENE(EXECUTE, "--state", "state", NULL);
    struct caller tally = scene_caller(&scene, "tally");
    const char *manifest = test_read("ops/trouble/ophost.yaml", NULL);
    uint64_t seed = 13;
    for (int number = 2; number < 22; number++) {
        set_number("ops/trouble", number);
        save("ops/trouble/ophost.yaml", manifest);
        usleep((useconds_t)(test_random(&seed) % 80000));
        int64_t served = call_for_number(&tally, 0);
        kill(scene.daemon, SIGKILL);
        save("ops/trouble/ophost.yaml", "broken: [");
        ck_assert_int_ge(number_after_restart(&scene.daemon, "tally", true), served);
    }
}

TEST(a_kill_during_the_first_start_leaves_a_usable_folder)
{
    write_trouble("ops/trouble", 1);
    uint64_t seed = 17;
    for (int round = 0; round < 15; round++) {
        test_remove_tree("state");
        pid_t daemon = test_spawn(
            (const char *[]){TEST_OPHOSTD, "--address", test_address(), FLAGS, NULL}, NULL, "log");
        usleep((useconds_t)(test_random(&seed) % (1000 + 3000 * round)));
        ck_assert_int_eq(number_after_restart(&daemon, "tally", true), 1);
        test_daemon_stop(daemon, SIGTERM);
    }
}

TEST(a_damaged_pack_fails_only_its_plugin)
{
    test_write("state/loaded/torn.pack", "not a pack");
    struct scene scene = START_SCENE(EXECUTE, "--state", "state", NULL);
    await_error(scene.connection, "torn", "pack");
    struct caller tally = scene_caller(&scene, "tally");
    ck_assert_int_eq(call_for_number(&tally, 0), 1);
    oph_error err;
    REQUIRE_OK(oph_unload(scene.connection, "torn", &err));
    ck_assert_int_ne(access("state/loaded/torn.pack", F_OK), 0);
}

TEST(a_newer_format_is_refused_untouched)
{
    test_write("state/format", "ophost-state 2\n");
    struct test_run run = RUN(TEST_OPHOSTD, "--address", test_address(), "--state", "state");
    ck_assert_int_eq(run.status, 1);
    REQUIRE_CONTAINS(run.err, "is of format 2, and this ophostd reads 1");
    ck_assert_str_eq(test_read("state/format", NULL), "ophost-state 2\n");
}

TEST(two_daemons_share_neither_an_address_nor_a_state_folder)
{
    START_DAEMON("--state", "state");
    struct test_run run = RUN(TEST_OPHOSTD, "--address", "other", "--state", "state");
    ck_assert_int_eq(run.status, 1);
    REQUIRE_CONTAINS(run.err, "another ophostd is already using");
    run = RUN(TEST_OPHOSTD, "--address", test_address(), "--state", "other");
    ck_assert_int_eq(run.status, 1);
    REQUIRE_CONTAINS(run.err, "another ophostd is already using");
    test_status(test_connect());
}
