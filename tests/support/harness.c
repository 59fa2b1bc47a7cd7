/* Runs the registered tests under Check, each in a fresh folder. */
#include "support/test.h"

#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/stat.h>

static struct {
    const char *name;
    const TTest *const *test;
    int repeats;
} tests[256];
static size_t n_tests;

/* Short, since socket paths go under it. */
static char root[] = "/tmp/oph-XXXXXX";
static char *folder;

void test_register(const char *name, const TTest *const *test, int repeats)
{
    if (n_tests == COUNT(tests))
        abort();
    tests[n_tests].name = name;
    tests[n_tests].test = test;
    tests[n_tests++].repeats = repeats;
}

/* Keeps memory reachable, so that the leak checker reports only the code under test. */
static void *keep(void *memory)
{
    static struct kept {
        void *memory;
        struct kept *next;
    } *volatile all;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct kept *entry = malloc(sizeof *entry);
    if (!memory || !entry)
        abort();
    pthread_mutex_lock(&lock);
    *entry = (struct kept){memory, all};
    all = entry;
    pthread_mutex_unlock(&lock);
    return memory;
}

char *test_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return keep(length < 0 ? NULL : text);
}

char *test_replace(const char *text, const char *from, const char *to)
{
    const char *at = strstr(text, from);
    return at ? test_format("%.*s%s%s", (int)(at - text), text, to,
                            test_replace(at + strlen(from), from, to))
              : test_format("%s", text);
}

void test_fail(const char *file, int line, const char *format, ...)
{
    char text[3500]; /* Check refuses longer messages. */
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    ck_abort_msg("%s:%d: %s", file, line, text);
    abort();
}

void test_skip(const char *reason)
{
    printf("SKIPPED %s: %s\n", tcase_name(), reason);
    fflush(stdout);
}

char *test_path(const char *relative)
{
    return test_format("%s/%s", folder, relative);
}

char *test_read(const char *path, size_t *out_size)
{
    FILE *file = fopen(path, "re");
    REQUIRE(file, "cannot read %s: %s", path, strerror(errno));
    char *bytes, chunk[4096];
    size_t size;
    FILE *copy = open_memstream(&bytes, &size);
    for (size_t got; (got = fread(chunk, 1, sizeof chunk, file)) > 0;)
        fwrite(chunk, 1, got, copy);
    fclose(copy);
    fclose(file);
    if (out_size)
        *out_size = size;
    return keep(bytes);
}

char *test_read_page(const char *name)
{
    return test_read(test_format("%s/docs/%s", TEST_SOURCE_DIR, name), NULL);
}

bool test_files_equal(const char *path, const char *other_path)
{
    size_t size, other_size;
    const char *bytes = test_read(path, &size), *other = test_read(other_path, &other_size);
    return size == other_size && memcmp(bytes, other, size) == 0;
}

void test_require_same_file(const char *path, const char *expected_path)
{
    REQUIRE(test_files_equal(path, expected_path), "%s differs from %s", path, expected_path);
}

size_t test_count_files(const char *pattern)
{
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

size_t test_count_libraries(void)
{
    return test_count_files(test_format("%s/versions/*/builds/*/*.so", getenv("OPHOST_CACHE")));
}

void test_write_bytes(const char *path, const void *bytes, size_t size)
{
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
        mkdir(test_format("%.*s", (int)(slash - path), path), 0755);
    FILE *file = fopen(path, "we");
    REQUIRE(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0,
            "cannot write %s: %s", path, strerror(errno));
}

void test_write(const char *path, const char *text)
{
    test_write_bytes(path, text, strlen(text));
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk)
{
    (void)about, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void test_remove_tree(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

uint64_t test_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (*state ^ *state >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 11;
}

int test_keep_to_one_cpu(void)
{
    int cpu = sched_getcpu();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    return cpu;
}

static void enter_folder(void)
{
    folder = test_format("%s/%d", root, getpid());
    REQUIRE(mkdir(folder, 0755) == 0 && chdir(folder) == 0, "%s: %s", folder, strerror(errno));
    setenv("HOME", folder, 1);
    setenv("OPHOST_CACHE", test_path("cache"), 1);
    setenv("XDG_RUNTIME_DIR", test_path("run"), 1);
    unsetenv("XDG_STATE_HOME");
    unsetenv("OPHOST_ADDRESS");
}

/* The sanitizers of the processes that the tests start write to files, since nobody may be looking
 * at their exit status. */
static void collect_reports(void)
{
    const char *options = test_format("log_path=%s/report:allocator_may_return_null=1", root);
    setenv("ASAN_OPTIONS", options, 1);
    setenv("UBSAN_OPTIONS", options, 1);
    setenv("TSAN_OPTIONS", options, 1);
}

static int print_reports(void)
{
    glob_t found;
    int count = 0;
    glob(test_format("%s/report.*", root), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *text = test_read(found.gl_pathv[i], NULL);
        /* A process that is killed during its leak check leaves a note that is no finding. */
        if (strstr(text, "SUMMARY:") || strstr(text, "runtime error:"))
            count += fputs(text, stderr) >= 0;
    }
    globfree(&found);
    return count;
}

int main(int argc, char **argv)
{
    if (!mkdtemp(root) || chmod(root, 0755) != 0)
        return 1;
    collect_reports();
    Suite *suite = suite_create(program_invocation_short_name);
    for (size_t i = 0; i < n_tests; i++) {
        TCase *test_case = tcase_create(tests[i].name);
        tcase_set_timeout(test_case, TEST_TIMEOUT_S);
        tcase_add_checked_fixture(test_case, enter_folder, NULL);
        tcase_add_loop_test(test_case, *tests[i].test, 0, tests[i].repeats);
        suite_add_tcase(suite, test_case);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run(runner, NULL, argc > 1 ? argv[1] : NULL, CK_ENV);
    int failures = srunner_ntests_failed(runner) + (srunner_ntests_run(runner) == 0);
    srunner_free(runner);
    failures += print_reports();
    test_remove_tree(root);
    return failures != 0;
}
