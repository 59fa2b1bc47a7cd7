/* Each quota refuses clearly, and what is within it goes on working. */
#include "support/daemon.h"

#include <fcntl.h>
#include <sys/resource.h>

#define MIB (INT64_C(1) << 20)

static oph_error err;

static json_int_t status_number(oph_connection *connection, const char *key)
{
    return json_integer_value(json_object_get(test_status(connection), key));
}

static json_int_t refusals(oph_connection *connection)
{
    char *json = NULL;
    REQUIRE_OK(oph_stats(connection, &json, &err));
    return json_integer_value(json_object_get(test_parse(json), "refusals"));
}

TEST(connections)
{
    START_DAEMON("--max-connections", "3");
    oph_connection *first = test_connect(), *held[3] = {0};
    size_t count = 0;
    while (count < COUNT(held) && oph_connect(OPH_CONNECT_OPTIONS(.address = test_address()),
                                              &held[count], &err) == OPH_OK)
        count++;
    ck_assert(count == 2 && err.status == OPH_LIMIT_EXCEEDED);
    REQUIRE_CONTAINS(err.message, "--max-connections of 3");
    ck_assert_int_eq(refusals(first), 1);
    for (size_t i = 0; i < count; i++)
        oph_disconnect(held[i]);
    WAIT_UNTIL(status_number(first, "connections") == 1);
    test_connect();
}

TEST(a_thousand_idle_connections_are_held)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    START_DAEMON("--plugins", TEST_OPS);
    oph_connection *first = test_connect(), *last = NULL;
    for (int i = 1; i < 1000; i++)
        last = test_connect();
    WAIT_UNTIL(status_number(last, "connections") == 1000);
    ck_assert_int_eq(test_result(test_bind(first, "count"), 4), 4);
    ck_assert_int_eq(test_result(test_bind(last, "count"), 5), 5);
}

static void write_plugin(const char *name, const char *body)
{
    test_write(test_format("plugins/%s/ophost.yaml", name),
               test_format("flags: -pthread\n"
                           "code: |\n"
                           "  #include <pthread.h>\n"
                           "  #include <stdio.h>\n"
                           "  #include <stdlib.h>\n"
                           "  #include <string.h>\n"
                           "  #include <unistd.h>\n"
                           "  %s\n"
                           "ops: {%s: {inputs: {x: 'int64[]'}, outputs: {y: 'int64[]'},"
                           " function: run, args: 'ptr x, ptr y'}}\n",
                           body, name));
}

TEST(workers_and_a_full_daemon_still_reloads)
{
    write_plugin("one", "void run(long *x, long *y) { *y = 1; }");
    START_DAEMON("--plugins", "plugins", "--max-workers", "2", "--max-warm-ups", "1");
    oph_connection *first = test_connect(), *third = test_connect();
    oph_op *ops[] = {test_bind(first, "one"), test_bind(test_connect(), "one")}, *refused;
    REQUIRE_ERROR(oph_bind(third, "one", NULL, 0, &refused, &err), OPH_LIMIT_EXCEEDED,
                  "--max-workers of 2");
    ck_assert_int_eq(refusals(first), 1);
    write_plugin("one", "void run(long *x, long *y) { *y = 2; }");
    WAIT_UNTIL(test_result(ops[0], 0) + test_result(ops[1], 0) == 4);
    test_disconnect(first);
    WAIT_UNTIL(json_array_size(json_object_get(test_status(third), "workers")) == 1);
    ck_assert_int_eq(test_result(test_bind(third, "one"), 0), 2);
}

/* The log shows when each began and ended. */
static int most_at_once(const char *log)
{
    int now = 0, most = 0;
    for (; (log = strchr(log, '@')); log++) {
        now += log[1] == '+' ? 1 : -1;
        most = now > most ? now : most;
    }
    return most;
}

TEST_EACH(warm_ups_take_turns, 2)
{
    write_plugin("one", "void run(long *x, long *y) { *y = 1; }");
    START_DAEMON("--plugins", "plugins", "--max-warm-ups", _i ? "2" : "1");
    oph_op *ops[4];
    for (size_t i = 0; i < COUNT(ops); i++)
        ops[i] = test_bind(test_connect(), "one");
    write_plugin("one", "__attribute__((constructor)) static void load(void) { puts(\"@+\");"
                        " usleep(400000); puts(\"@-\"); usleep(50000); }"
                        " void run(long *x, long *y) { *y = 2; }");
    for (size_t i = 0; i < COUNT(ops); i++)
        WAIT_UNTIL(test_result(ops[i], 0) == 2);
    ck_assert_int_eq(most_at_once(test_read("daemon.log", NULL)), _i + 1);
}

TEST_EACH(builds_take_turns, 2)
{
    test_write("cc.sh", "case \" $* \" in *' -shared '*) ;; *) exec cc \"$@\" ;; esac\n"
                        "echo @+ >>\"$TURNS\"; sleep 1; echo @- >>\"$TURNS\"; exec cc \"$@\"\n");
    setenv("CC", test_format("sh %s", test_path("cc.sh")), 1);
    setenv("TURNS", test_path("turns"), 1);
    for (int i = 0; i < 4; i++)
        write_plugin(test_format("op%d", i), "void run(long *x, long *y) { *y = 1; }");
    START_DAEMON("--plugins", "plugins", "--max-builds", _i ? "3" : "1", "--sandbox", "off");
    REQUIRE_OK(oph_list(test_connect(), NULL, &err));
    int most = most_at_once(test_read("turns", NULL));
    ck_assert(_i ? most == 2 || most == 3 : most == 1);
}

TEST(lanes)
{
    START_DAEMON("--plugins", TEST_OPS, "--max-lanes", "1");
    oph_connection *connection = test_connect();
    oph_op *count = test_bind(connection, "count"), *softmax = test_bind(connection, "softmax");
    float one = 3;
    oph_tensor x = oph_tensor_wrap(&one, OPH_FLOAT32, SHAPE(1));
    for (int64_t i = 1; i <= 20; i++) { /* an idle lane makes way */
        ck_assert_int_eq(test_result(count, 1), i);
        REQUIRE_OK(oph_execute(softmax, INPUTS(&x), (oph_tensor *[]){&x}, 1, NULL, &err));
    }
    oph_tensor two = oph_tensor_wrap(&(int64_t){2}, OPH_INT64, 0, NULL);
    oph_call *call;
    REQUIRE_OK(oph_submit(test_bind(connection, "meet"), INPUTS(&two), NULL, 1, NULL, &call, &err));
    REQUIRE_ERROR(test_call(count, 1, NULL, NULL, &err), OPH_LIMIT_EXCEEDED, "--max-lanes of 1");
    oph_cancel(call);
    ck_assert_int_eq(oph_wait(call, NULL, &err), OPH_CANCELLED);
}

TEST(shared_memory_is_refused_at_allocation)
{
    START_DAEMON("--plugins", TEST_OPS, "--max-shared-memory", "20");
    oph_connection *connection = test_connect();
    oph_op *reverse = test_bind(connection, "reverse");
    oph_tensor *x, *y = NULL;
    REQUIRE_OK(oph_tensor_new(connection, OPH_UINT8, SHAPE(12 * MIB), &x, &err));
    REQUIRE_ERROR(oph_tensor_new(connection, OPH_UINT8, SHAPE(12 * MIB), &y, &err),
                  OPH_LIMIT_EXCEEDED, "--max-shared-memory of 20 MiB");
    REQUIRE_ERROR(oph_execute(reverse, INPUTS(x), &y, 1, NULL, &err), OPH_LIMIT_EXCEEDED,
                  "--max-shared-memory");
    test_shared(test_connect(), OPH_UINT8, SHAPE(12 * MIB)); /* another connection has its own */

    int fd = open("file", O_RDWR | O_CREAT, 0600);
    ck_assert_int_eq(ftruncate(fd, 9 * MIB), 0);
    REQUIRE_ERROR(oph_tensor_map_file(connection, fd, &y, &err), OPH_LIMIT_EXCEEDED, "20 MiB");
    oph_tensor_free(x);
    for (int64_t size = 1; size <= 10; size++) { /* idle blocks of other sizes make way */
        REQUIRE_OK(oph_tensor_new(connection, OPH_UINT8, SHAPE(size * MIB), &x, &err));
        REQUIRE_OK(oph_execute(reverse, INPUTS(x), &y, 1, NULL, &err));
        oph_tensor_free(x);
        oph_tensor_free(y);
        y = NULL;
    }
}

/* Each of these ops keeps the CPU busy, since that is when a worker looks at its usage. */
#define BUSY "for (clock_t end = clock() + *x * 1000; clock() < end;) {}"

TEST(private_memory_is_added_up_over_a_connections_workers)
{
    const char *hog = "void run(long *x, long *y) { static char held[300 << 20];"
                      " memset(held, 1, sizeof held); " BUSY " *y = held[*x]; }";
    write_plugin("first", hog);
    write_plugin("second", hog);
    START_DAEMON("--plugins", "plugins", "--max-private-memory", "500");
    oph_connection *connection = test_connect();
    ck_assert_int_eq(test_result(test_bind(connection, "first"), 100), 1);
    ck_assert_int_eq(test_result(test_bind(test_connect(), "second"), 100), 1);
    REQUIRE_ERROR(test_call(test_bind(connection, "second"), 50000, NULL, NULL, &err),
                  OPH_OP_CRASHED, "--max-private-memory of 500 MiB");
    ck_assert_int_eq(test_result(test_bind(connection, "first"), 0), 1);
}

#define LOADS_300_MIB(number)                                                                      \
    "static char held[300 << 20]; __attribute__((constructor)) static void load(void) {"           \
    " long *x = &(long){150}; memset(held, " #number ", sizeof held); " BUSY " }"                  \
    " void run(long *x, long *y) { *y = held[*x]; }"

TEST(a_reload_needs_no_more_private_memory_than_one_version)
{
    write_plugin("big", LOADS_300_MIB(1));
    START_DAEMON("--plugins", "plugins", "--max-private-memory", "500");
    oph_op *big = test_bind(test_connect(), "big");
    write_plugin("big", LOADS_300_MIB(2));
    WAIT_UNTIL(test_result(big, 0) == 2);
}

TEST(a_connection_with_no_memory_to_load_an_op_hinders_no_other)
{
    write_plugin("first", LOADS_300_MIB(1));
    write_plugin("second", LOADS_300_MIB(2));
    START_DAEMON("--plugins", "plugins", "--max-private-memory", "500");
    oph_connection *full = test_connect();
    oph_op *first = test_bind(full, "first"), *refused;
    for (int i = 0; i < 4; i++)
        REQUIRE_ERROR(oph_bind(full, "second", NULL, 0, &refused, &err), OPH_LIMIT_EXCEEDED,
                      "--max-private-memory of 500 MiB");
    ck_assert_int_eq(test_result(test_bind(test_connect(), "second"), 0), 2);
    ck_assert_int_eq(test_result(first, 0), 1);
}

TEST(threads)
{
    write_plugin("many", "static void *idle(void *a) { for (;;) pause(); }"
                         " void run(long *x, long *y) { pthread_t t;"
                         " for (int i = 0; i < 20; i++) pthread_create(&t, 0, idle, 0); " BUSY
                         " *y = 1; }");
    START_DAEMON("--plugins", "plugins", "--max-threads", "32");
    oph_op *many = test_bind(test_connect(), "many");
    ck_assert_int_eq(test_result(many, 100), 1);
    REQUIRE_ERROR(test_call(many, 50000, NULL, NULL, &err), OPH_OP_CRASHED, "--max-threads");
    ck_assert_int_eq(test_result(many, 0), 1);
}

TEST(the_pool_fits_under_the_quota_of_threads)
{
    struct test_run run = RUN(TEST_OPHOSTD, "--threads", "8", "--max-threads", "8");
    ck_assert_int_eq(run.status, 2);
    REQUIRE_CONTAINS(run.err, "--threads 8 leaves no room under --max-threads 8");
    REQUIRE_CONTAINS(RUN(TEST_OPHOSTD, "--max-shared-memory", "1G").err, "number of MiB");
    START_DAEMON("--max-threads", "3");
    ck_assert_int_eq(status_number(test_connect(), "threads"), 1);
}
