/* One Python file as a plugin. */
#include "cli/cli.h"
#include "kernels.h"

#define BACKGROUND(...) test_spawn((const char *[]){ophost, __VA_ARGS__, NULL}, "out", "err")

/* As the daemon has it once it has looked at the files; NULL when it shows none of that name. */
static json_t *plugin_named(const char *name)
{
    json_t *plugins = json_object_get(JSON("list"), "plugins"), *plugin;
    size_t i;
    json_array_foreach (plugins, i, plugin)
        if (strcmp(text_at(plugin, "name"), name) == 0)
            return plugin;
    return NULL;
}

static bool has_error(const char *plugin, const char *part)
{
    return strstr(text_at(plugin_named(plugin), "error"), part);
}

TEST_EACH(a_watched_file_follows_saves_and_keeps_its_last_good_version, 2)
{
    test_write("ops/mine.py", TIMES("scale", 2));
    const char *root = _i ? "ops/mine.py" : "ops";
    pid_t daemon = SERVE("--plugins", root);
    oph_connection *host = test_connect();
    ck_assert_int_eq(factor_of(host, "scale"), 2);
    ck_assert_str_eq(text_at(plugin_named("mine"), "path"), test_path("ops/mine.py"));
    test_write("ops/mine.py", TIMES("scale", 3));
    WAIT_UNTIL(factor_of(host, "scale") == 3);
    save_by_rename("ops/mine.py", TIMES("scale", 4));
    WAIT_UNTIL(factor_of(host, "scale") == 4);

    save_by_rename("ops/mine.py", BROKEN("scale"));
    WAIT_UNTIL(has_error("mine", test_path("ops/mine.py:5:")));
    ck_assert_int_eq(factor_of(host, "scale"), 4);
    test_write("ops/mine.py", "");
    WAIT_UNTIL(has_error("mine", "has no kernel"));
    ck_assert_int_eq(factor_of(host, "scale"), 4);

    test_daemon_stop(daemon, SIGKILL);
    daemon = SERVE("--plugins", root);
    ck_assert_int_eq(factor_of(host, "scale"), 4);
    ck_assert(has_error("mine", "has no kernel"));
    unlink("ops/mine.py");
    WAIT_UNTIL(!plugin_named("mine"));
    ck_assert_int_eq(factor_of(host, "scale"), 0);
    test_daemon_stop(daemon, SIGTERM);
}

TEST(a_python_file_in_a_folder_is_unheard_of_until_it_has_a_kernel)
{
    test_write("ops/notes.py", NO_KERNEL);
    test_write("ops/gone.py", NO_KERNEL);
    test_write_bytes("ops/binary.py", "\xff\0\xfe", 3);
    pid_t daemon = SERVE("--strict", "--plugins", "ops");
    REQUIRE(!strstr(OUTPUT("status", "--wait", "100"), "notes"), "status shows the file");
    ck_assert_str_eq(EXITS(0, "list").err, "");
    ck_assert_str_eq(EXITS(1, "describe", "absent").err, "ophost: there is no op \"absent\"\n");
    unlink("ops/gone.py");
    test_write("elsewhere/binary.py", TIMES("other", 7));
    EXITS(0, "load", "elsewhere");

    save_by_rename("ops/notes.py", BROKEN("scale"));
    WAIT_UNTIL(has_error("notes", "notes.py:5:"));
    REQUIRE_FAILURE("notes.py:5:", "run", "scale", NPY("float32"));
    save_by_rename("ops/notes.py", NO_KERNEL);
    WAIT_UNTIL(!plugin_named("notes"));

    save_by_rename("ops/notes.py", TIMES("scale", 2));
    save_by_rename("ops/new.py", TIMES("fresh", 5));
    oph_connection *host = test_connect();
    ck_assert_int_eq(factor_of(host, "scale"), 2);
    ck_assert_int_eq(factor_of(host, "fresh"), 5);
    test_daemon_stop(daemon, SIGTERM);
    REQUIRE(!strstr(test_read("daemon.log", NULL), "gone"), "the log tells of the file");
}

TEST(check_passes_over_a_file_without_a_kernel_unless_it_is_named)
{
    test_write("ops/notes.py", NO_KERNEL);
    REQUIRE_FAILURE("ops holds no plugin", "check", "ops");
    test_write("ops/mine.py", TIMES("scale", 2));
    json_t *plugins = json_object_get(JSON("check", "ops"), "plugins");
    ck_assert_uint_eq(json_array_size(plugins), 1);
    ck_assert_str_eq(text_at(json_array_get(plugins, 0), "name"), "mine");
    REQUIRE_CONTAINS(EXITS(1, "check", "ops/notes.py").out,
                     test_path("ops/notes.py has no kernel"));
    REQUIRE_FAILURE("notes.py has no kernel", "run", "scale", "--plugins", "ops/notes.py");
    REQUIRE_FAILURE("neither a plugin", "check", "ops/absent.py");
}

TEST(a_file_is_loaded_outlasts_a_restart_and_is_unloaded)
{
    pid_t daemon = SERVE(NULL);
    test_write("ops/notes.py", NO_KERNEL);
    oph_connection *host = test_connect();
    oph_error err;
    REQUIRE_ERROR(oph_load(host, "ops", NULL, &err), OPH_NOT_FOUND, "holds no plugin");
    REQUIRE_ERROR(oph_load(host, "ops/notes.py", NULL, &err), OPH_BUILD_ERROR, "has no kernel");
    test_write("ops/odd: \"name\".py", TIMES("scale", 2));
    REQUIRE(!strstr(OUTPUT("load", "ops"), "notes"), "load tells of the file");
    test_write("ops/odd: \"name\".py", BROKEN("scale"));
    REQUIRE_CONTAINS(EXITS(1, "load", "ops").out, test_path("ops/odd: \"name\".py:5:"));

    test_daemon_stop(daemon, SIGKILL);
    daemon = SERVE(NULL);
    ck_assert_int_eq(factor_of(host, "scale"), 2);
    ck_assert(plugin_named("odd: \"name\""));
    EXITS(0, "unload", "ops/odd: \"name\".py");
    ck_assert_int_eq(factor_of(host, "scale"), 0);
    test_daemon_stop(daemon, SIGTERM);
}

TEST(a_watch_sends_a_file_once_it_has_a_kernel)
{
    pid_t daemon = SERVE(NULL);
    oph_connection *host = test_connect();
    test_write("ops/mine.py", TIMES("scale", 2));
    test_write("ops/notes.py", NO_KERNEL);
    pid_t watch = BACKGROUND("load", "ops", "--watch");
    WAIT_UNTIL(factor_of(host, "scale") == 2);
    save_by_rename("ops/mine.py", "");
    WAIT_UNTIL(strstr(test_read("out", NULL), "(still serving)"));
    REQUIRE(!strstr(test_read("out", NULL), "notes"), "the watch tells of the file");
    save_by_rename("ops/notes.py", TIMES("noted", 3));
    WAIT_UNTIL(factor_of(host, "noted") == 3);
    ck_assert_int_eq(factor_of(host, "scale"), 2);
    kill(watch, SIGTERM);
    test_wait(watch);
    test_daemon_stop(daemon, SIGTERM);
}

TEST(a_plugin_s_folder_wins_its_name_from_a_file)
{
    test_write("ops/mine.py", TIMES("of_file", 2));
    test_write("ops/mine/k.py", TIMES("of_folder", 3));
    pid_t daemon = SERVE("--plugins", "ops");
    oph_connection *host = test_connect();
    ck_assert_int_eq(factor_of(host, "of_file"), 2);
    REQUIRE_FAILURE("the watched file", "unload", "mine");
    save_by_rename("ops/mine/ophost.yaml", "sources: k.py\n");
    WAIT_UNTIL(factor_of(host, "of_file") == 0);
    ck_assert_int_eq(factor_of(host, "of_folder"), 3);
    test_daemon_stop(daemon, SIGTERM);
}

TEST(a_broken_kernel_hides_the_bundled_op_of_its_name)
{
    test_write("mine.py", BROKEN("softmax"));
    REQUIRE_FAILURE("mine.py:5:", "run", "softmax", NPY("float32"), "--plugins", "mine.py");
}

TEST(header_and_build_say_what_a_kernel_is)
{
    test_write("mine.py", TIMES("scale", 2));
    REQUIRE_CONTAINS(OUTPUT("header", "mine.py"), "/* scale is a kernel");
    REQUIRE_FAILURE("mine.py:2: op \"scale\" is compiled for each set of dtypes and ranks", "build",
                    "mine.py", "-o", "built");
    ck_assert(access("built", F_OK) != 0);
}
