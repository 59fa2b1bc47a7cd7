/* ophost bench, ophost stats --watch, and a build's progress. No test here limits a time from
 * above. */
#include "cli.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>

#define BRIEFLY "--seconds", "0.05"

static double number_at(const json_t *object, const char *key)
{
    REQUIRE(json_is_number(json_object_get(object, key)), "there is no number \"%s\"", key);
    return json_number_value(json_object_get(object, key));
}

static void require_sound(const json_t *run)
{
    const json_t *seconds = json_object_get(run, "seconds"), *split = json_object_get(run, "split");
    static const char *const rising[] = {"min", "p50", "p90", "p99", "max"};
    for (size_t i = 1; i < COUNT(rising); i++)
        ck_assert(number_at(seconds, rising[i - 1]) <= number_at(seconds, rising[i]));
    double mean = number_at(seconds, "mean");
    ck_assert_double_eq_tol(number_at(run, "calls_per_second") * mean, 1, 1e-9);
    ck_assert_double_eq_tol(number_at(run, "gb_per_second") * mean * 1e9, number_at(run, "bytes"),
                            1e-3);
    ck_assert_double_eq_tol(number_at(split, "trip") + number_at(split, "copy") +
                                number_at(split, "wait") + number_at(split, "compute"),
                            mean, mean * 1e-6);
}

static double copied_bytes(void)
{
    return number_at(first_of(JSON("stats"), "ops"), "copied_bytes");
}

TEST(bench_takes_shapes_and_copies_only_when_told)
{
    SERVE("--plugins", testing);
    const json_t *run =
        first_of(JSON("bench", "add", "float32[9, 1000]", "float32[9,1000]", BRIEFLY), "runs");
    require_sound(run);
    ck_assert(number_at(run, "bytes") == 3 * 36000);
    ck_assert(number_at(json_object_get(run, "split"), "copy") == 0 && copied_bytes() == 0);
    /* Two more are made before the timed ones. */
    ck_assert(number_at(first_of(JSON("stats"), "ops"), "calls") == number_at(run, "calls") + 2);

    run =
        first_of(JSON("bench", "add", "float32[9000]", "float32[9000]", "--copy", BRIEFLY), "runs");
    require_sound(run);
    WAIT_UNTIL(copied_bytes() == (number_at(run, "calls") + 1) * 2 * 36000);

    REQUIRE_FAILURE("float32[?]: no values can be made up for it; give every extent", "bench",
                    "add", "float32[?]", "float32[2]");
    REQUIRE_FAILURE("input \"b\"", "bench", "add", "float32[3]", "float32[2]");
}

TEST(bench_takes_files_and_finds_the_time_in_the_op)
{
    save_scalar("5.npy", 5);
    const json_t *run = first_of(
        JSON("bench", "sleep_ms", "5.npy", "--plugins", testing, "--seconds", "0.2"), "runs");
    require_sound(run);
    ck_assert(number_at(json_object_get(run, "seconds"), "min") >= 0.005);
    ck_assert(number_at(json_object_get(run, "split"), "compute") >= 0.004);
    SERVE("--plugins", testing, "--no-stats");
    REQUIRE_CONTAINS(OUTPUT("bench", "sleep_ms", "5.npy", BRIEFLY),
                     "no split: the daemon counts no calls");
}

static void write_napper(const char *folder, int nap_us, int result)
{
    test_write(
        test_format("%s/ophost.yaml", folder),
        test_format("code: |\n  #include <unistd.h>\n  long nap(void) { usleep(%d); return %d; }\n"
                    "ops:\n  nap: {inputs: {x: 'int64[]'}, outputs: {y: 'int64[]'}, args: ptr x, "
                    "returns: int64 y}\n",
                    nap_us, result));
}

TEST(bench_compares_two_versions)
{
    write_napper("new", 0, 1);
    write_napper("old", 50000, 1);
    const json_t *report =
        JSON("bench", "nap", "int64[]", "--plugins", "new", "--against", "old", BRIEFLY);
    const json_t *ours = first_of(report, "runs"),
                 *theirs = json_array_get(json_object_get(report, "runs"), 1);
    ck_assert_str_ne(text_at(ours, "version"), text_at(theirs, "version"));
    double slow = number_at(json_object_get(theirs, "seconds"), "p50");
    ck_assert(slow >= 0.05);
    ck_assert_double_eq(number_at(report, "speedup"),
                        slow / number_at(json_object_get(ours, "seconds"), "p50"));
    ck_assert(json_is_true(json_object_get(report, "same_outputs")));

    write_napper("old", 0, 2);
    const char *text =
        OUTPUT("bench", "nap", "int64[]", "--plugins", "new", "--against", "old", BRIEFLY);
    REQUIRE_CONTAINS(text, "GB/s\n  a call        min        p50");
    REQUIRE_CONTAINS(text, "Their outputs differ.");
    REQUIRE_FAILURE("--against: ", "bench", "nap", "int64[]", "--plugins", "new", "--against",
                    testing);
}

/* Whether some row of the op has these totals, with rates that are above 0 or are 0. */
static bool has_row(const char *op, double calls, double errors, bool is_busy)
{
    const char *start = test_format("\n%s ", op);
    for (char *row = test_read("out", NULL); (row = strstr(row, start));) {
        row += strlen(start);
        row += strspn(row, " ");
        row += strcspn(row, " ");
        double columns[4];
        for (size_t i = 0; i < COUNT(columns); i++)
            columns[i] = strtod(row, &row);
        if (columns[0] == calls && columns[1] == errors && (columns[2] > 0) == is_busy &&
            (columns[3] > 0) == (is_busy && errors))
            return true;
    }
    return false;
}

TEST(stats_follows_calls_and_errors_live)
{
    pid_t daemon = SERVE("--plugins", testing);
    pid_t watch =
        test_spawn((const char *[]){ophost, "stats", "--watch", BRIEFLY, NULL}, "out", "err");
    WAIT_UNTIL(strstr(test_read("out", NULL), "CALLS/S"));
    oph_connection *connection = test_connect();
    test_result(test_bind(connection, "count"), 0);
    WAIT_UNTIL(has_row("count", 1, 0, true) && has_row("count", 1, 0, false));
    oph_error err;
    ck_assert_int_ne(test_call(test_bind(connection, "fail"), 1, &(int64_t){0}, NULL, &err),
                     OPH_OK);
    WAIT_UNTIL(has_row("fail", 1, 1, false));
    ck_assert(!strchr(test_read("out", NULL), '\033'));
    test_daemon_stop(daemon, SIGTERM);
    ck_assert_int_eq(test_wait(watch), 1);
}

/* Its builds last until the file `go` is there. */
static void use_slow_compiler(void)
{
    test_write("slow-cc",
               test_format("#!/bin/sh\ncase \"$*\" in *op.c*)\n"
                           "  until [ -e '%s' ]; do sleep 0.05; done;;\nesac\nexec cc \"$@\"\n",
                           test_path("go")));
    ck_assert_int_eq(chmod("slow-cc", 0755), 0);
    setenv("CC", test_path("slow-cc"), 1);
}

TEST(a_long_build_shows_on_a_terminal_and_not_in_a_file)
{
    EXITS(0, "new", "slow");
    use_slow_compiler();
    setenv("TERM", "xterm", 1);
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    ck_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    int other_end = open(ptsname(terminal), O_RDWR | O_NOCTTY | O_CLOEXEC);
    const char *argv[] = {ophost, "check", "slow", NULL};
    pid_t quiet = test_spawn(argv, "quiet.out", "quiet.err"),
          shown = test_spawn(argv, "shown.out", ptsname(terminal));
    char *text = "";
    for (char piece[256]; !strstr(text, "slow");)
        text = test_format("%s%.*s", text, (int)read(terminal, piece, sizeof piece), piece);
    test_write("go", "");
    ck_assert_int_eq(test_wait(shown) + test_wait(quiet), 0);
    for (char piece[256]; poll(&(struct pollfd){terminal, POLLIN, 0}, 1, 100) == 1;)
        text = test_format("%s%.*s", text, (int)read(terminal, piece, sizeof piece), piece);
    REQUIRE_CONTAINS(text, " s: building ");
    ck_assert_str_eq(strrchr(text, '\033'), "\033[K\r");
    ck_assert_str_eq(test_read("quiet.err", NULL), "");
    ck_assert_str_eq(test_read("quiet.out", NULL), test_read("shown.out", NULL));
    close(other_end);
    close(terminal);
}
