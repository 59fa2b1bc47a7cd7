/* The commands that the docs show work as they stand. */
#include "cli.h"

/* The rest of the next block of code that has `opening` in it, or NULL. Moves *page past it. */
static char *next_block(char **page, const char *opening)
{
    char *start = strstr(*page, opening);
    if (!start)
        return NULL;
    start += strlen(opening);
    *page = strstr(start, "```");
    REQUIRE(*page, "a block is not closed: %s", start);
    return test_format("%.*s", (int)(*page - start), start);
}

/* The line starts with "ophost", and has no quotes. Returns what it printed. */
static char *run_line(const char *line)
{
    const char *argv[32] = {0};
    char *words = test_format("%.*s", (int)strcspn(line, "#"), line), *rest;
    size_t count = 0;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        REQUIRE(count < COUNT(argv) - 1, "too many words: %s", line);
        argv[count++] = word;
    }
    argv[0] = ophost;
    return require_status(test_run(argv), 0, line).out;
}

static int run_shell_blocks(char *page)
{
    int count = 0;
    for (char *block; (block = next_block(&page, "```sh\n"));)
        for (const char *line; (line = strsep(&block, "\n"));)
            if (strncmp(line, "ophost ", strlen("ophost ")) == 0)
                count += run_line(line) != NULL;
    return count;
}

TEST(writing_an_op)
{
    char *page = test_read_page("writing-an-op.md");
    test_write("scale_rows/ophost.yaml", next_block(&page, "# scale_rows/ophost.yaml\n"));
    test_write("scale_rows/scale_rows.c", next_block(&page, "// scale_rows/scale_rows.c\n"));
    save("x.npy", oph_tensor_wrap((float[]){1, 2, 3, 4}, OPH_FLOAT32, SHAPE(2, 2)));
    save("weight.npy", oph_tensor_wrap((float[]){10, 100}, OPH_FLOAT32, SHAPE(2)));
    ck_assert_int_ge(run_shell_blocks(page), 2);
    require_floats("y.npy", (float[]){20, 400, 60, 800}, 4);
}

TEST(writing_a_kernel)
{
    char *page = test_read_page("writing-a-kernel.md");
    test_write("signals.py", next_block(&page, "```python\n"));
    save("x.npy", oph_tensor_wrap((float[]){1, 3, 7}, OPH_FLOAT32, SHAPE(1, 3)));
    ck_assert_int_ge(run_shell_blocks(page), 2);
    require_floats("y.npy", (float[]){2, 5}, 2);
}

TEST(bundled_ops)
{
    pid_t daemon = SERVE(NULL);
    ck_assert_int_eq(symlink(TEST_SOURCE_DIR "/examples", "examples"), 0);
    ck_assert_int_ge(run_shell_blocks(test_read_page("bundled-ops.md")), 1);
    REQUIRE_CONTAINS(OUTPUT("run", "softmax", "embeddings.npy"), "float32[5, 384]");
    test_daemon_stop(daemon, SIGTERM);
}

/* In a console block, the lines under a command are how its output starts. */
TEST(command_line)
{
    pid_t daemon = SERVE(NULL);
    char *page = test_read_page("command-line.md");
    int count = 0;
    for (char *block; (block = next_block(&page, "```console\n$ "));) {
        for (char *shown; (shown = strsep(&block, "$")); count++) {
            const char *line = strsep(&shown, "\n"), *printed = without_versions(run_line(line));
            REQUIRE(strncmp(printed, without_versions(shown), strlen(shown)) == 0,
                    "%s printed:\n%sbut the page shows:\n%s", line, printed, shown);
        }
    }
    ck_assert_int_ge(count, 6);
    test_daemon_stop(daemon, SIGTERM);
}
