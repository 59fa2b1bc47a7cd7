/* The examples in the pages on manifests, ops and builds work as they stand. */
#include "cli/cli.h"
#include "driver.h"

/* The next block of code in this language, or in any for "", or NULL. Moves *page past it. */
static char *next_block(char **page, const char *language)
{
    char *start = strstr(*page, test_format("\n```%s", language));
    if (!start)
        return NULL;
    char *block = strchr(start + 1, '\n') + 1, *end = strstr(block, "\n```");
    REQUIRE(end, "a block is not closed: %s", start);
    *page = end + strlen("\n```");
    return test_format("%.*s\n", (int)(end - block), block);
}

/* Writes each block whose first line is a comment with a file's path. */
static void write_examples(const char *name)
{
    char path[64], *page = test_read_page(name);
    for (char *block; (block = next_block(&page, ""));)
        if (sscanf(block, "%*[#/]%*1[ ]%63[a-z_./]", path) == 1)
            test_write(path, block);
}

static char *with_prefix(char *text)
{
    const char *place = strstr(text, "PREFIX/include");
    if (!place)
        return text;
    char prefix[PATH_MAX];
    ck_assert_ptr_nonnull(realpath(TEST_BUILD_DIR, prefix));
    return test_format("%.*s%s/" OPH_INCLUDE_PATH "%s", (int)(place - text), text, prefix,
                       place + strlen("PREFIX/include"));
}

static struct test_run run_line(const char *line)
{
    const char *argv[32] = {0};
    char *words = test_format("%s", line), *rest;
    size_t count = 0;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        REQUIRE(count < COUNT(argv) - 1, "too many words: %s", line);
        argv[count++] = oph_streq(word, "ophost") ? ophost : word;
    }
    return test_run(argv);
}

/* The lines under a command are all that it prints. */
static int run_console_blocks(const char *name)
{
    int count = 0;
    char *page = test_read_page(name);
    for (char *block; (block = next_block(&page, "console"));) {
        block++;
        for (char *shown; (shown = strsep(&block, "$")); count++) {
            shown = with_prefix(shown);
            const char *line = strsep(&shown, "\n");
            struct test_run run = run_line(line);
            bool fails = strncmp(shown, "ophost: ", strlen("ophost: ")) == 0;
            require_status(run, fails, line);
            const char *printed = without_versions(test_format("%s%s", run.out, run.err));
            REQUIRE(oph_streq(printed, without_versions(shown)),
                    "%s printed:\n%sbut the page shows:\n%s", line, printed, shown);
        }
    }
    return count;
}

TEST(the_commands_of_the_guide_print_what_it_shows)
{
    write_examples("writing-an-op.md");
    save("x.npy", oph_tensor_wrap((float[]){1, -2, 3, -4, 5, 9}, OPH_FLOAT32, SHAPE(2, 3)));
    test_write("names.txt", "cat.jpg\nnotes\n");
    ck_assert_int_ge(run_console_blocks("writing-an-op.md"), 9);
}

TEST(the_page_on_devices_runs_its_kernel)
{
    write_examples("devices.md");
    save("x.npy", oph_tensor_wrap((float[]){1, -2, 3, -4, 5, 9}, OPH_FLOAT32, SHAPE(2, 3)));
    ck_assert_int_ge(run_console_blocks("devices.md"), 1);
}

TEST(dot_needs_no_code)
{
    write_examples("writing-an-op.md");
    ck_assert_str_eq(built(GOOD(build(GOOD(read_folder("blas")).fd, "dot")), 0, "symbol"),
                     "cblas_sdot");
}

#ifdef __x86_64__
TEST(the_commands_on_builds_print_what_the_page_shows)
{
    write_examples("writing-an-op.md");
    write_examples("builds.md");
    ck_assert_int_ge(run_console_blocks("builds.md"), 5);
}
#endif

static const char *indented(const char *indent, char *block)
{
    const char *text = "";
    for (const char *line; *(line = strsep(&block, "\n"));)
        text = test_format("%s%s%s\n", text, indent, line);
    return text;
}

TEST(each_fragment_of_the_reference_is_part_of_a_good_manifest)
{
    static const struct {
        const char *before, *indent;
    } places[] = {
        {"ops:\n f:\n  types: {T: int8}\n  inputs:\n", "   "},
        {"ops:\n", " "},
        {"ops:\n f:\n  inputs: {x: 'int8[N, D]'}\n"
         "  attrs: {k: int, mode: str, antialias: bool, scale: float}\n",
         "  "},
        {"ops:\n f:\n", "  "},
        {ANSWER_OP, ""},
        {"ops:\n  f:\n    inputs: {x: 'any[*]', weight: 'any[*]'}\n    outputs: {y: any}\n"
         "    attrs: {factor: float}\n",
         "    "},
    };
    char *page = test_read_page("manifest.md");
    for (size_t i = 0; i < COUNT(places); i++) {
        char *block = next_block(&page, "yaml");
        ck_assert_ptr_nonnull(block);
        GOOD(read_text(
            test_format("code: x\n%s%s", places[i].before, indented(places[i].indent, block))));
    }
    ck_assert_ptr_null(next_block(&page, "yaml"));
}
