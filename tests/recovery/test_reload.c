/* Reloads under traffic, which checks every result: see traffic.h. */
#include "scene.h"
#include "traffic.h"

#include <fcntl.h>
#include <sys/stat.h>

/* A slow rescan that never comes, so that only the watch can notice a change. */
#define NO_RESCAN "--rescan", "1000"

TEST(each_save_is_seen_once_and_fails_no_call)
{
    write_plugin("ops/mine", "mine", "1");
    START_DAEMON("--plugins", "ops", NO_RESCAN);
    oph_connection *connection = test_connect();
    struct traffic *traffic = traffic_start(connection, "mine", NULL);
    struct traffic *others = traffic_start(test_connect(), "mine", NULL);
    oph_events *events = subscribe(connection);
    for (int number = 2; number <= 4; number++) {
        test_write("ops/mine/.op.c.swp", test_format("%d", number));
        write_plugin("ops/mine", "mine", test_format("%d", number));
        test_write("ops/mine/op.c~", "not C");
        unlink("ops/mine/.op.c.swp");
        const char *version = traffic_await(traffic, number);
        ck_assert_str_eq(traffic_await(others, number), version);
        ck_assert_str_eq(text_of(describe(connection, "mine"), "version"), version);
        const json_t *event;
        do
            event = await_event(events, "loaded");
        while (strcmp(text_of(event, "plugin"), "mine") != 0);
        ck_assert_str_eq(text_of(event, "version"), version);
    }
    oph_events_close(events);
    traffic_stop(traffic);
    traffic_stop(others);
    const char *log = test_read("daemon.log", NULL);
    ck_assert_uint_eq(count_in(log, "loaded mine"), 4);
    REQUIRE(!strstr(log, "failed") && !strstr(log, "crashed"), "%s", log);
}

TEST(saves_that_overtake_each_other_end_at_the_last)
{
    struct scene scene = START_SCENE(EXECUTE, NO_RESCAN, NULL);
    struct traffic *traffic = traffic_start(scene.connection, "tally", scene.tensor);
    uint64_t seed = 7;
    for (int number = 2; number <= 80; number++) {
        set_number("ops/trouble", number);
        usleep((useconds_t)(test_random(&seed) % 60000));
    }
    traffic_await(traffic, 80);
    traffic_stop(traffic);
}

TEST(a_broken_edit_is_shown_until_it_is_mended)
{
    write_plugin("ops/mine", "mine", "1");
    START_DAEMON("--plugins", "ops", NO_RESCAN);
    oph_connection *connection = test_connect();
    struct traffic *traffic = traffic_start(connection, "mine", NULL);
    write_plugin("ops/mine", "mine", "2");
    const char *version = traffic_await(traffic, 2);

    /* It is mended once by going back, and once by going on. */
    for (int mended = 2; mended <= 3; mended++) {
        write_plugin("ops/mine", "mine", "misspelt");
        REQUIRE_CONTAINS(await_error(connection, "mine", "misspelt"), "ops/mine/op.c:2");
        REQUIRE_CONTAINS(text_of(describe(connection, "mine"), "error"), "misspelt");
        ck_assert_str_eq(text_of(plugin_status(connection, "mine"), "version"), version);
        await_log("misspelt");
        struct caller newcomer = caller_new(test_connect(), "mine", EXECUTE, NULL);
        ck_assert_int_eq(call_for_number(&newcomer, 0), 2);

        write_plugin("ops/mine", "mine", test_format("%d", mended));
        WAIT_UNTIL(!*text_of(plugin_status(connection, "mine"), "error"));
        ck_assert_str_eq(text_of(describe(connection, "mine"), "error"), "");
        traffic_await(traffic, mended);
    }
    traffic_stop(traffic);
    ck_assert_uint_eq(count_in(test_read("daemon.log", NULL), "build_failed mine"), 2);
}

static void point(const char *link, const char *target)
{
    ck_assert_int_eq(symlink(target, "draft-link"), 0);
    ck_assert_int_eq(rename("draft-link", link), 0);
}

TEST(a_configmaps_swaps_are_seen)
{
    write_plugin("ops/mine/..1", "mine", "1");
    point("ops/mine/..data", "..1");
    point("ops/mine/op.c", "..data/op.c");
    point("ops/mine/ophost.yaml", "..data/ophost.yaml");
    START_DAEMON("--plugins", "ops", NO_RESCAN);
    struct traffic *traffic = traffic_start(test_connect(), "mine", NULL);
    for (int number = 2; number <= 3; number++) {
        write_plugin(test_format("ops/mine/..%d", number), "mine", test_format("%d", number));
        point("ops/mine/..data", test_format("..%d", number));
        test_remove_tree(test_format("ops/mine/..%d", number - 1));
        traffic_await(traffic, number);
    }
    traffic_stop(traffic);
    ck_assert_uint_eq(count_in(test_read("daemon.log", NULL), "loaded mine"), 3);
}

TEST_EACH(a_whole_folder_can_be_replaced, 2)
{
    const char *replaced = _i ? "ops" : "ops/trouble";
    struct scene scene = START_SCENE(EXECUTE, NO_RESCAN, NULL);
    struct traffic *traffic = traffic_start(scene.connection, "tally", scene.tensor);
    for (int number = 2; number <= 4; number += 2) {
        write_trouble(_i ? "next/trouble" : "next", number);
        test_remove_tree(replaced);
        ck_assert_int_eq(rename("next", replaced), 0);
        traffic_await(traffic, number);
        /* The new folder is watched in its turn. */
        set_number("ops/trouble", number + 1);
        traffic_await(traffic, number + 1);
    }
    traffic_stop(traffic);
}

TEST(nested_headers_are_watched_wherever_they_lie)
{
    save("ops/mine/op.c", test_format("#include <ophost/op.h>\n#include \"outer.h\"\n%s",
                                      op_source("mine", "NUMBER")));
    save("ops/mine/outer.h", "#include <deep/inner.h>\n");
    save("common/deep/inner.h", "#define NUMBER 1\n");
    save("ops/mine/ophost.yaml",
         "sources: [op.c]\ninclude: [../../common]\nops:\n  mine: " SCALAR_SCHEMA);
    START_DAEMON("--plugins", "ops", NO_RESCAN);
    struct traffic *traffic = traffic_start(test_connect(), "mine", NULL);

    struct stat before;
    ck_assert_int_eq(stat("common/deep/inner.h", &before), 0);
    test_write("next.h", "#define NUMBER 2\n");
    utimensat(AT_FDCWD, "next.h", (struct timespec[]){before.st_atim, before.st_mtim}, 0);
    ck_assert_int_eq(rename("next.h", "common/deep/inner.h"), 0);
    traffic_await(traffic, 2);

    /* One that is missing at first, in a folder that is missing too. */
    save("ops/mine/outer.h", "#include <later/on/new.h>\n");
    await_error(test_connect(), "mine", "new.h");
    save("common/later/on/new.h", "#define NUMBER 3\n");
    traffic_await(traffic, 3);
    traffic_stop(traffic);
}

TEST(the_rescan_finds_a_change_that_sends_no_event)
{
    struct scene scene = START_SCENE(EXECUTE, "--rescan", "0.1", NULL);
    test_write("far/away/other", "");
    ck_assert_int_eq(link("ops/trouble/number", "far/away/number"), 0);
    struct traffic *traffic = traffic_start(scene.connection, "tally", scene.tensor);
    int fd = open("far/away/number", O_WRONLY | O_CLOEXEC);
    for (int number = 2; number <= 4; number++) {
        ck_assert_int_eq(pwrite(fd, &(char){(char)('0' + number)}, 1, 0), 1);
        traffic_await(traffic, number);
    }
    close(fd);
    traffic_stop(traffic);
}

TEST(a_library_that_is_overwritten_or_half_written_tears_nothing)
{
    struct scene scene = START_SCENE(EXECUTE, NO_RESCAN, NULL);
    struct traffic *traffic = traffic_start(scene.connection, "tally", scene.tensor);
    size_t size;
    const char *library = test_read(TROUBLE_LIBRARY, &size);
    test_write_bytes("ops/trouble/libtrouble.so", library, size / 2);
    await_error(scene.connection, "trouble", "libtrouble.so");
    oph_connection *other = test_connect();
    struct caller newcomer = caller_new(other, "tally", EXECUTE, board_new(other));
    ck_assert_int_eq(call_for_number(&newcomer, 0), 1);
    write_trouble("ops/trouble", 2);
    traffic_await(traffic, 2);
    traffic_stop(traffic);
}

TEST(loads_and_definitions_reload_too)
{
    START_DAEMON(NO_RESCAN);
    oph_connection *connection = test_connect();
    oph_error err;
    write_plugin("sent", "sent", "1");
    REQUIRE_OK(oph_load(connection, "sent", NULL, &err));
    REQUIRE_OK(oph_define(connection, op_manifest("defined", "1"), NULL, &err));
    struct traffic *loads = traffic_start(connection, "sent", NULL);
    struct traffic *definitions = traffic_start(connection, "defined", NULL);
    for (int number = 2; number <= 4; number++) {
        write_plugin("sent", "sent", test_format("%d", number));
        REQUIRE_OK(oph_load(connection, "sent", NULL, &err));
        REQUIRE_OK(
            oph_define(connection, op_manifest("defined", test_format("%d", number)), NULL, &err));
        traffic_await(loads, number);
        traffic_await(definitions, number);
    }
    traffic_stop(loads);
    traffic_stop(definitions);
}

TEST(a_private_daemon_reloads)
{
    write_trouble("ops/trouble", 1);
    oph_connection *connection = test_connect_private("ops");
    struct traffic *traffic = traffic_start(connection, "tally", board_new(connection));
    set_number("ops/trouble", 2);
    traffic_await(traffic, 2);
    traffic_stop(traffic);
}
