/* What every test has. A test runs in its own process, in an empty folder of its own that also
 * holds its HOME, cache and runtime folder. `test_NAME CASE` runs one case. */
#ifndef TEST_H
#define TEST_H

#include <check.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#undef fail /* a macro of Check's, and a member in op.h */

#define TEST_TIMEOUT_S 120

void test_register(const char *name, const TTest *const *test, int repeats);

/* Runs the body for each _i in [0, repeats). */
#define TEST_EACH(name, repeats)                                                                   \
    static void name##_body(int _i);                                                               \
    START_TEST(name)                                                                               \
    {                                                                                              \
        name##_body(_i);                                                                           \
    }                                                                                              \
    END_TEST                                                                                       \
    __attribute__((constructor)) static void name##_register(void)                                 \
    {                                                                                              \
        test_register(#name, &(name), (int)(repeats));                                             \
    }                                                                                              \
    static void name##_body(__attribute__((unused)) int _i)

#define TEST(name) TEST_EACH(name, 1)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Unlike ck_assert it makes no system call when it holds, so it suits loops and threads. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, __VA_ARGS__))
__attribute__((noreturn, format(printf, 3, 4))) void test_fail(const char *file, int line,
                                                               const char *format, ...);

#define REQUIRE_CONTAINS(text, part)                                                               \
    do {                                                                                           \
        const char *text_ = (text), *part_ = (part);                                               \
        REQUIRE(text_ &&strstr(text_, part_), "expected \"%s\" in: %s", part_,                     \
                text_ ? text_ : "(null)");                                                         \
    } while (0)

/* These use an `oph_error err` that is in scope. */
#define REQUIRE_OK(call) REQUIRE((call) == OPH_OK, "%s: %s", #call, err.message)
#define REQUIRE_ERROR(call, expected, part)                                                        \
    do {                                                                                           \
        oph_status got_ = (call);                                                                  \
        REQUIRE(got_ == (expected), "%s gave %s, expected %s: %s", #call, oph_status_name(got_),   \
                oph_status_name(expected), got_ ? err.message : "");                               \
        REQUIRE_CONTAINS(err.message, part);                                                       \
    } while (0)

/* For what sends no event. The test's own time-out bounds it. */
#define WAIT_UNTIL(condition)                                                                      \
    while (!(condition))                                                                           \
    usleep(2000)

/* Says visibly that the machine lacks something. The caller then returns. */
void test_skip(const char *reason);

/* Strings from these last until the test ends. */
__attribute__((format(printf, 1, 2))) char *test_format(const char *format, ...);
char *test_path(const char *relative); /* absolute, in the test's folder */
char *test_read(const char *path, size_t *out_size);
char *test_read_page(const char *name);                                 /* of docs/ */
char *test_replace(const char *text, const char *from, const char *to); /* each occurrence */

bool test_files_equal(const char *path, const char *other_path);
void test_require_same_file(const char *path, const char *expected_path);
size_t test_count_files(const char *pattern);
/* Those that builders have put in the test's cache. */
size_t test_count_libraries(void);

/* Both make the folders on the way, and write in place. */
void test_write(const char *path, const char *text);
void test_write_bytes(const char *path, const void *bytes, size_t size);
void test_remove_tree(const char *path);

/* A seeded generator. */
uint64_t test_random(uint64_t *state);

/* Ties this thread, and what it starts, to the CPU that it is on. Gives that CPU. */
int test_keep_to_one_cpu(void);

struct test_run {
    int status; /* the exit status, or 128 plus the signal */
    char *out, *err;
};

/* argv ends in NULL. The output goes to the two files, or where ours does if they are NULL. */
pid_t test_spawn(const char *const *argv, const char *out_path, const char *err_path);
int test_wait(pid_t pid);
struct test_run test_run(const char *const *argv);
#define RUN(...) test_run((const char *const[]){__VA_ARGS__, NULL})

#define TEST_OPHOST TEST_BUILD_DIR "/bin/ophost"
#define TEST_OPHOSTD TEST_BUILD_DIR "/bin/ophostd"

#endif
