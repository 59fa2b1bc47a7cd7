/* The programs in docs/c-api.md build against the shared library and print what they say. */
#include "support/test.h"

TEST_EACH(each_program_prints_its_comment, 3)
{
    const char *name = (const char *[]){"first.c", "second.c", "third.c"}[_i];
    const char *page = test_read_page("c-api.md");
    const char *start = strstr(page, test_format("// %s\n", name));
    REQUIRE(start, "the page has no %s", name);
    char *source = test_format("%.*s", (int)(strstr(start, "```") - start), start);
    test_write(name, source);
    const char *expected = strstr(source, "); // ") + strlen("); // ");

    setenv("PKG_CONFIG_PATH", TEST_BUILD_DIR "/lib/pkgconfig", 1);
    setenv("LD_LIBRARY_PATH", TEST_BUILD_DIR "/lib", 1);
    setenv("OPHOST_ADDRESS", test_path("address"), 1); /* never a daemon of the machine's */
    test_spawn((const char *[]){TEST_OPHOSTD, NULL}, NULL, "daemon.log");
    struct test_run run =
        RUN("sh", "-c", "cc -Wall -Werror \"$0\" $(pkg-config --cflags --libs ophost)", name);
    REQUIRE(run.status == 0, "%s", run.err);
    ck_assert_int_eq(symlink(TEST_SOURCE_DIR "/examples", "examples"), 0);
    run = RUN("./a.out");
    ck_assert_str_eq(run.out, test_format("%.*s\n", (int)strcspn(expected, "\n"), expected));
}
