/* Paths, the search for plugins, and file stamps. */
#include "protocol/files.h"
#include "support/test.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The test's folder may itself lie behind a link. */
static char *here(const char *relative)
{
    char folder[PATH_MAX];
    ck_assert(getcwd(folder, sizeof folder));
    return test_format("%s/%s", folder, relative);
}

static char *absolute(const char *path)
{
    oph_error err;
    char result[PATH_MAX];
    REQUIRE_OK(oph_path_absolute(result, path, &err));
    return test_format("%s", result);
}

TEST(a_list_of_strings_grows_and_keeps_copies)
{
    oph_error err;
    OPH_STRINGS(strings);
    for (int i = 0; i < 100; i++) {
        char text[16];
        snprintf(text, sizeof text, "%d", i);
        REQUIRE_OK(oph_strings_add(&strings, text, &err));
    }
    ck_assert(strings.count == 100 && oph_streq(strings.items[64], "64"));
    ck_assert(oph_strings_has(&strings, "99") && !oph_strings_has(&strings, "100"));
}

TEST(an_absolute_path_keeps_its_links_and_ends_in_a_name)
{
    test_write("real/sub/file", "");
    ck_assert(symlink("real", "link") == 0);
    ck_assert_str_eq(absolute("./link//sub/."), here("link/sub"));
    ck_assert_str_eq(absolute("not there/"), here("not there"));
    ck_assert_str_eq(absolute("real/sub/.."), here("real"));
    ck_assert_str_eq(absolute("//"), "/");
    ck_assert_str_eq(absolute("/a/./b"), "/a/b");
}

TEST(an_empty_or_overlong_path_is_refused)
{
    oph_error err;
    char path[PATH_MAX];
    REQUIRE_ERROR(oph_path_absolute(path, "", &err), OPH_INVALID_ARGUMENT, "empty");
    REQUIRE_ERROR(oph_path_absolute(path, "missing/..", &err), OPH_NOT_FOUND, "missing/..");
    REQUIRE_OK(oph_path_join(path, "a", test_format("%*s", PATH_MAX - 3, ""), &err));
    REQUIRE_ERROR(oph_path_join(path, "a", test_format("%*s", PATH_MAX - 2, ""), &err),
                  OPH_LIMIT_EXCEEDED, "bytes long");
    REQUIRE_ERROR(oph_path_absolute(path, test_format("%*s", PATH_MAX, ""), &err),
                  OPH_LIMIT_EXCEEDED, "bytes long");
}

TEST(folders_are_made_private_and_only_once)
{
    oph_error err;
    struct stat about;
    REQUIRE_OK(oph_make_folders("a/b/c", &err));
    REQUIRE_OK(oph_make_folders(here("a/b/c/"), &err));
    ck_assert(stat("a/b/c", &about) == 0 && S_ISDIR(about.st_mode) && !(about.st_mode & 077));
}

TEST(a_file_in_the_way_of_a_folder_is_an_error)
{
    oph_error err;
    test_write("file", "");
    REQUIRE_ERROR(oph_make_folders("file/sub", &err), OPH_UNAVAILABLE, "Not a directory");
    REQUIRE_ERROR(oph_make_folders("file", &err), OPH_UNAVAILABLE, "Not a directory");
}

TEST(the_prefix_is_found_upwards_but_not_in_a_folder_open_to_all)
{
    char prefix[PATH_MAX];
    test_write("usr/bin/ophostd", "");
    test_write("usr/lib/triplet/libophost.so", "");
    test_write("usr/lib/too/deep/libophost.so", "");
    ck_assert(symlink("usr/lib/triplet/libophost.so", "link") == 0);
    ck_assert(oph_find_prefix_from(prefix, "link", OPH_DAEMON_PATH));
    ck_assert_str_eq(prefix, here("usr"));
    ck_assert(!oph_find_prefix_from(prefix, "usr/lib/too/deep/libophost.so", OPH_DAEMON_PATH));
    ck_assert(!oph_find_prefix_from(prefix, "missing", OPH_DAEMON_PATH));
    ck_assert(chmod("usr", 01777) == 0 && !oph_find_prefix_from(prefix, "link", OPH_DAEMON_PATH));

    oph_error err;
    REQUIRE_OK(oph_find_prefix(prefix, "include/ophost/types.h", &err));
    REQUIRE_ERROR(oph_find_prefix(prefix, "bin/no-such-part", &err), OPH_UNAVAILABLE,
                  "bin/no-such-part is missing");
}

TEST(a_folder_of_plugins_is_listed_by_name)
{
    oph_error err;
    const char *files[] = {"ops/zeta/ophost.yaml", "ops/alpha/ophost.yaml",
                           "ops/README",           "ops/.swap/ophost.yaml",
                           "ops/draft/op.c",       "elsewhere/ophost.yaml"};
    for (size_t i = 0; i < COUNT(files); i++)
        test_write(files[i], "");
    ck_assert(symlink("../elsewhere", "ops/linked") == 0);
    OPH_STRINGS(plugins);
    OPH_STRINGS(others);
    REQUIRE_OK(oph_find_plugins("ops/zeta/", &plugins, NULL, &err));
    REQUIRE_OK(oph_find_plugins("ops", &plugins, &others, &err));
    REQUIRE_OK(oph_find_plugins("elsewhere/ophost.yaml", &plugins, NULL, &err));
    REQUIRE_OK(oph_find_plugins("ops/draft", &plugins, NULL, &err));
    const char *expected[] = {"ops/zeta", "ops/alpha", "ops/linked", "ops/zeta", "elsewhere"};
    ck_assert(plugins.count == COUNT(expected) && others.count == 1);
    for (size_t i = 0; i < COUNT(expected); i++)
        ck_assert_str_eq(plugins.items[i], here(expected[i]));
    ck_assert_str_eq(others.items[0], here("ops/draft"));

    REQUIRE_ERROR(oph_find_plugins("missing", &plugins, NULL, &err), OPH_NOT_FOUND, "missing");
    REQUIRE_ERROR(oph_find_plugins("ops/README", &plugins, NULL, &err), OPH_NOT_FOUND, "neither");
}

TEST(python_files_are_listed_unless_a_plugin_s_folder_has_their_name)
{
    oph_error err;
    const char *files[] = {"ops/a.py",          "ops/.#a.py",           "ops/a.pyc", "ops/b.py",
                           "ops/b/ophost.yaml", "ops/c.py/ophost.yaml", "ops/d.py",  "ops/d/notes"};
    for (size_t i = 0; i < COUNT(files); i++)
        test_write(files[i], "");
    ck_assert(mkfifo("ops/pipe.py", 0600) == 0 && symlink("a.py", "ops/e.py") == 0);
    OPH_STRINGS(plugins);
    REQUIRE_OK(oph_find_plugins("ops", &plugins, NULL, &err));
    REQUIRE_OK(oph_find_plugins("ops/b.py", &plugins, NULL, &err));
    const char *expected[][2] = {{"ops/a.py", "a"}, {"ops/b", "b"},    {"ops/c.py", "c.py"},
                                 {"ops/d.py", "d"}, {"ops/e.py", "e"}, {"ops/b.py", "b"}};
    ck_assert_uint_eq(plugins.count, COUNT(expected));
    for (size_t i = 0; i < COUNT(expected); i++) {
        char name[NAME_MAX + 1];
        oph_plugin_name(name, plugins.items[i], oph_plugin_is_file(plugins.items[i]));
        ck_assert_str_eq(plugins.items[i], here(expected[i][0]));
        ck_assert_str_eq(name, expected[i][1]);
    }
}

TEST(a_folder_of_too_many_plugins_is_refused)
{
    oph_error err;
    test_write("plugin/ophost.yaml", "");
    ck_assert(mkdir("ops", 0755) == 0);
    for (int i = 0; i <= OPH_MAX_PLUGINS; i++)
        REQUIRE(symlink("../plugin", test_format("ops/p%d", i)) == 0, "cannot link");
    OPH_STRINGS(plugins);
    REQUIRE_ERROR(oph_find_plugins("ops", &plugins, NULL, &err), OPH_LIMIT_EXCEEDED, "4096");
}

static int64_t settled_stamp(const char *path)
{
    int64_t stamp;
    WAIT_UNTIL((stamp = oph_file_stamp(path)) != OPH_STAMP_UNSETTLED);
    return stamp;
}

TEST(a_stamp_changes_with_the_file_even_when_size_and_time_are_put_back)
{
    struct stat about;
    ck_assert(oph_file_stamp("file") == OPH_STAMP_MISSING);
    test_write("file", "one");
    ck_assert(symlink("file", "link") == 0 && stat("file", &about) == 0);
    int64_t first = settled_stamp("file");
    ck_assert(first != OPH_STAMP_MISSING && oph_file_stamp("link") == first);

    test_write("file", "two");
    ck_assert(utimensat(AT_FDCWD, "file", (struct timespec[]){about.st_atim, about.st_mtim}, 0) ==
              0);
    ck_assert(oph_file_stamp("file") != first && settled_stamp("file") != first);
}
