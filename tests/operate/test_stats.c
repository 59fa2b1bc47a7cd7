/* The counts, the metrics that show them, and the log. */
#include "support/drivers.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <glob.h>
#include <sched.h>
#include <signal.h>

static oph_error err;

static json_t *stats_of(oph_connection *connection)
{
    char *json = NULL;
    REQUIRE_OK(oph_stats(connection, &json, &err));
    return test_parse(json);
}

static json_int_t integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static json_int_t answered(const json_t *row, size_t from_bucket)
{
    const json_t *buckets = json_object_get(row, "latency_buckets");
    json_int_t sum = 0;
    for (size_t i = from_bucket; i < json_array_size(buckets); i++)
        sum += json_integer_value(json_array_get(buckets, i));
    return sum;
}

static json_t *row_of(oph_connection *connection, const char *op)
{
    json_t *row, *rows = json_object_get(stats_of(connection), "ops");
    size_t i;
    json_array_foreach (rows, i, row)
        if (strcmp(json_string_value(json_object_get(row, "op")), op) == 0)
            return row;
    return NULL;
}

static json_int_t errors_of(oph_connection *connection, const char *op, const char *kind)
{
    return integer(json_object_get(row_of(connection, op), "errors"), kind);
}

/* A worker may count a call just after it has answered, so these wait for their numbers. */
TEST(counts_add_up_over_connections_and_outlast_workers)
{
    START_DAEMON("--plugins", TEST_OPS);
    oph_connection *connection = test_connect(), *other = test_connect();
    oph_op *fail = test_bind(connection, "fail"), *crash = test_bind(connection, "crash");
    for (int64_t i = 0; i < 1000; i++)
        REQUIRE((test_call(fail, i % 3, NULL, NULL, &err) == OPH_OK) == (i % 3 == 0), "call");
    test_result(test_bind(other, "fail"), 0);
    test_disconnect(other);
    test_result(crash, 0);
    REQUIRE_ERROR(test_call(crash, 1, NULL, NULL, &err), OPH_OP_CRASHED, "SIGABRT");
    test_result(fail, 0);
    oph_op *sleep_ms = test_bind(connection, "sleep_ms");
    test_result(sleep_ms, 20);
    REQUIRE_ERROR(test_call(sleep_ms, 99000, NULL, OPH_CALL_OPTIONS(.timeout_s = 0.5), &err),
                  OPH_TIMEOUT, "was stopped");

    WAIT_UNTIL(integer(stats_of(connection), "workers") == 0);
    ck_assert_int_eq(integer(row_of(connection, "fail"), "calls"), 1002);
    ck_assert_int_eq(answered(row_of(connection, "fail"), 0), 1002);
    ck_assert_int_eq(errors_of(connection, "fail", "op_failed"), 333);
    ck_assert_int_eq(errors_of(connection, "fail", "invalid_argument"), 333);
    ck_assert_int_eq(errors_of(connection, "fail", "op_crashed"), 0);
    ck_assert_int_eq(integer(row_of(connection, "crash"), "calls"), 2);
    ck_assert_int_eq(errors_of(connection, "crash", "op_crashed"), 1);
    ck_assert_int_eq(errors_of(connection, "sleep_ms", "timeout"), 1);
    json_t *slept = row_of(connection, "sleep_ms");
    ck_assert_int_eq(answered(slept, 15), 1); /* over 16.4 ms */
    ck_assert_double_ge(json_real_value(json_object_get(slept, "seconds")), 0.02);
    ck_assert_double_gt(json_real_value(json_object_get(slept, "synchronise_seconds")), 0);
    json_t *stats = stats_of(connection);
    ck_assert(integer(stats, "crashes") == 1 && integer(stats, "stops") == 1);

    struct test_run run = RUN(TEST_OPHOST, "stats", "--address", test_address());
    ck_assert_int_eq(run.status, 0);
    REQUIRE_CONTAINS(run.out, "crashes 1, stops 1");
    REQUIRE_CONTAINS(run.out, "1002     666");
    REQUIRE_CONTAINS(run.out, "timeout=1");
}

TEST(a_caller_that_takes_the_workers_cpu_finds_each_call_counted)
{
    test_keep_to_one_cpu();
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *sleep_ms = test_bind(connection, "sleep_ms");
    int worker = (int)test_result(test_bind(connection, "pid"), 0);
    test_result(sleep_ms, 1);
    /* The worker now runs only while nobody else would. */
    glob_t threads;
    ck_assert_int_eq(glob(test_format("/proc/%d/task/*", worker), 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        pid_t thread = (pid_t)strtol(strrchr(threads.gl_pathv[i], '/') + 1, NULL, 10);
        ck_assert_int_eq(sched_setscheduler(thread, SCHED_IDLE, &(struct sched_param){0}), 0);
    }
    globfree(&threads);
    for (int n_calls = 2; n_calls <= 10; n_calls++) {
        test_result(sleep_ms, 1);
        ck_assert_int_eq(answered(row_of(connection, "sleep_ms"), 0), n_calls);
    }
}

TEST(only_what_is_copied_counts_as_copied)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *add = test_bind(connection, "add");
    static float ordinary[1000];
    oph_tensor *shared = test_shared(connection, OPH_FLOAT32, SHAPE(1000)), *sum = NULL;
    oph_tensor large = oph_tensor_wrap(ordinary, OPH_FLOAT32, SHAPE(1000));
    oph_tensor tiny = oph_tensor_wrap(ordinary, OPH_FLOAT32, SHAPE(2));
    oph_call *call;
    REQUIRE_OK(oph_execute(add, INPUTS(shared, shared), &sum, 1, NULL, &err));
    REQUIRE_OK(oph_execute(add, INPUTS(shared, &large), &sum, 1, NULL, &err));
    REQUIRE_OK(oph_submit(add, INPUTS(&large, &large), &sum, 1, NULL, &call, &err));
    REQUIRE_OK(oph_wait(call, NULL, &err));
    REQUIRE_OK(oph_execute(add, INPUTS(&tiny, &tiny), (oph_tensor *[]){&tiny}, 1, NULL, &err));
    oph_tensor_free(sum);
    WAIT_UNTIL(integer(row_of(connection, "add"), "copied_bytes") == 3 * 4000 + 3 * 8);
}

static void define_edition(oph_connection *connection, int edition)
{
    REQUIRE_OK(oph_define(connection,
                          test_format("code: 'void one(long *y) { *y = %d; }'\n"
                                      "ops: {one: {inputs: {x: 'int64[]'}, outputs: {y: 'int64[]'},"
                                      " args: ptr y}}\n",
                                      edition),
                          NULL, &err));
    ck_assert_int_eq(test_result(test_bind(connection, "one"), 0), edition);
}

TEST(each_version_has_a_row_of_its_own)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    define_edition(connection, 1);
    define_edition(connection, 2);
    ck_assert_uint_eq(json_array_size(json_object_get(stats_of(connection), "ops")), 2);
}

TEST(counting_can_be_left_off)
{
    START_DAEMON("--plugins", TEST_OPS, "--no-stats");
    oph_connection *connection = test_connect();
    ck_assert_int_eq(test_result(test_bind(connection, "count"), 2), 2);
    ck_assert_ptr_null(row_of(connection, "count"));
}

static int dial_metrics(void)
{
    const char *key = "metrics: 127.0.0.1:", *line = strstr(test_read("daemon.log", NULL), key);
    ck_assert_ptr_nonnull(line);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtol(line + strlen(key), NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static char *ask(const char *request)
{
    static char reply[1 << 20];
    int fd = dial_metrics();
    send(fd, request, strlen(request), MSG_NOSIGNAL);
    ssize_t got = recv(fd, reply, sizeof reply - 1, MSG_WAITALL);
    close(fd);
    return test_format("%.*s", got > 0 ? (int)got : 0, reply);
}

static void require_promtool_clean(const char *reply)
{
    const char *promtool = getenv("PROMTOOL");
    if (!promtool) {
        test_skip("$PROMTOOL is not set; `make test` sets it");
        return;
    }
    test_write("metrics.txt", strstr(reply, "\r\n\r\n") + 4);
    struct test_run run = RUN("sh", "-c", "exec \"$0\" check metrics <metrics.txt", promtool);
    REQUIRE(run.status == 0, "%s%s", run.out, run.err);
}

#define ODD_NAME "q\"\\\n} 1\nx"

/* A plugin whose name would end a label and a line, and whose op prints a line like the daemon's.
 */
static void write_odd_plugin(const char *body)
{
    test_write(
        "plugins/" ODD_NAME "/ophost.yaml",
        test_format("code: |\n"
                    "  #include <stdio.h>\n"
                    "  void odd(long *y) { puts(\"a\\nostensibly: \\\"ready\\\"\\xff\"); %s }\n"
                    "ops: {odd: {inputs: {x: 'int64[]'}, outputs: {y: 'int64[]'}, args: ptr y}}\n",
                    body));
}

TEST(metrics_pass_promtool_and_no_name_can_forge_a_label)
{
    write_odd_plugin("*y = 1;");
    START_DAEMON("--plugins", "plugins", "--metrics", "127.0.0.1:0");
    oph_connection *connection = test_connect();
    for (int i = 0; i < 3; i++)
        test_result(test_bind(connection, "odd"), 0);
    write_odd_plugin("*y = 2;");
    WAIT_UNTIL(integer(stats_of(connection), "reloads") == 1);
    WAIT_UNTIL(answered(row_of(connection, "odd"), 0) == 3);

    char *reply = ask("GET /metrics?x=1 HTTP/1.1\r\nHost: localhost\r\n\r\n");
    REQUIRE_CONTAINS(reply, "HTTP/1.1 200 OK\r\n");
    REQUIRE_CONTAINS(reply, "\nophost_reloads_total 1\n");
    REQUIRE_CONTAINS(reply,
                     "\nophost_calls_total{op=\"odd\",plugin=\"q\\\"\\\\\\n} 1\\nx\",version=");
    REQUIRE_CONTAINS(reply, ",le=\"+Inf\"} 3\n");
    require_promtool_clean(reply);
}

static double seconds_of(const json_t *row, const char *share)
{
    const json_t *value = json_object_get(row, test_format("%s_seconds", share));
    REQUIRE(json_is_real(value), "a row has no %s_seconds", share);
    return json_real_value(value);
}

/* The command's row is a name, a version, two counts, and then times, each with its unit. */
static void require_mean(const char *table, int nth_time, double expected_s)
{
    char *rest = test_format("%s", strstr(table, "\nmark ")), *word = strtok(rest, " ");
    for (int i = 0; i < 4 + 2 * nth_time; i++)
        word = strtok(NULL, " ");
    const char *unit = strtok(NULL, " ");
    double unit_s = *unit == 'u' ? 1e-6 : *unit == 'm' ? 1e-3 : 1;
    ck_assert_double_eq_tol(strtod(word, NULL), expected_s / unit_s, 0.051);
}

static const char *const shares[] = {"transfer", "wait", "compute", "synchronise"};

static void require_shown_everywhere(const json_t *row)
{
    const char *metrics = ask("GET /metrics HTTP/1.1\r\n\r\n");
    const char *table = RUN(TEST_OPHOST, "stats", "--address", test_address()).out;
    REQUIRE_CONTAINS(table, "99% UNDER   TRANSFER       WAIT    COMPUTE OF IT SYNC MiB COPIED\n");
    REQUIRE_CONTAINS(table, "\nmark ");
    for (int i = 0; i < (int)COUNT(shares); i++) {
        const char *name = test_format("\nophost_%s_seconds_total{op=\"mark\",", shares[i]);
        REQUIRE_CONTAINS(metrics, name);
        double seconds = seconds_of(row, shares[i]);
        ck_assert_double_eq_tol(strtod(strchr(strstr(metrics, name), ' '), NULL), seconds, 1e-6);
        require_mean(table, 2 + i, seconds / (double)answered(row, 0));
    }
    require_promtool_clean(metrics);
}

TEST_EACH(time_is_split_into_transfer_wait_and_compute, COUNT(test_marks))
{
    const char *device = test_marks[_i].device;
    if (!test_use_device(device))
        return;
    START_DAEMON("--plugins", TEST_MARKS, "--metrics", "127.0.0.1:0");
    oph_connection *connection = test_connect();
    /* At odd places, so that even a device which shares the host's memory needs copies. */
    int32_t *memory = test_shared(connection, OPH_INT32, SHAPE(256))->data;
    oph_tensor x = oph_tensor_wrap(memory + 1, OPH_INT32, SHAPE(100));
    oph_tensor y = oph_tensor_wrap(memory + 129, OPH_INT32, SHAPE(100));
    oph_op *mark = test_bind(connection, "mark");
    for (int i = 0; i < 2; i++)
        REQUIRE_OK(oph_execute(mark, INPUTS(&x), (oph_tensor *[]){&y}, 1,
                               OPH_CALL_OPTIONS(.device = device), &err));
    test_disconnect(connection);
    connection = test_connect();
    WAIT_UNTIL(integer(stats_of(connection), "workers") == 0); /* so the counts are final */
    ck_assert_int_eq(answered(row_of(connection, "mark"), 0), 2);
    json_t *row = row_of(connection, "mark");
    ck_assert_int_eq(seconds_of(row, "transfer") > 0, strcmp(device, "cpu") != 0);
    ck_assert_double_eq(seconds_of(row, "wait"), 0); /* host tensors have no producer */
    ck_assert_double_gt(seconds_of(row, "compute"), 0);
    ck_assert_double_eq_tol(seconds_of(row, "transfer") + seconds_of(row, "compute"),
                            json_real_value(json_object_get(row, "seconds")), 1e-9);
    require_shown_everywhere(row);
}

/* This process needs the driver too, and its loader has read $LD_LIBRARY_PATH already. */
TEST(the_wait_for_tensors_on_a_gpu_is_counted)
{
    test_use_device("cuda");
    ck_assert_ptr_nonnull(dlopen(TEST_BUILD_DIR "/tests/cuda-standin/libcuda.so.1", RTLD_NOW));
    START_DAEMON("--plugins", TEST_MARKS, "--metrics", "127.0.0.1:0");
    oph_connection *connection = test_connect();
    oph_tensor *x, *y = NULL;
    REQUIRE_OK(oph_tensor_new_on(connection, "cuda", OPH_INT32, SHAPE(100), &x, &err));
    REQUIRE_OK(oph_execute(test_bind(connection, "mark"), INPUTS(x), &y, 1, NULL, &err));
    oph_tensor_free(x);
    oph_tensor_free(y);
    test_disconnect(connection);
    connection = test_connect();
    WAIT_UNTIL(integer(stats_of(connection), "workers") == 0); /* so the counts are final */
    ck_assert_int_eq(answered(row_of(connection, "mark"), 0), 1);
    json_t *row = row_of(connection, "mark");
    ck_assert_double_gt(seconds_of(row, "wait"), 0);
    require_shown_everywhere(row);
}

TEST(the_listener_is_read_only_and_cannot_be_clogged)
{
    test_write("plugins/bad/ophost.yaml", "nonsense");
    START_DAEMON("--plugins", "plugins", "--strict", "--metrics", "127.0.0.1:0");
    for (int i = 0; i < 100; i++)
        dial_metrics();
    REQUIRE_CONTAINS(ask("GET /ready HTTP/1.0\n\n"), " 503 ");
    const char *head = ask("HEAD /ready HTTP/1.1\r\n\r\n");
    REQUIRE_CONTAINS(head, " 503 ");
    ck_assert_str_eq(strstr(head, "\r\n\r\n"), "\r\n\r\n");
    REQUIRE_CONTAINS(ask("POST /metrics HTTP/1.1\r\n\r\n"), " 405 ");
    REQUIRE_CONTAINS(ask("GET /../x HTTP/1.1\r\n\r\n"), " 404 ");
    REQUIRE_CONTAINS(ask("\r\n\r\n"), " 405 ");
    ck_assert_str_eq(ask(test_format("GET /%9000s", "")), "");
    test_remove_tree("plugins/bad");
    WAIT_UNTIL(strstr(ask("GET /ready HTTP/1.1\r\n\r\n"), " 200 "));

    const char *wrong[] = {"9464", ":9464", "127.0.0.1:", "127.0.0.1:70000", "127.0.0.1:x"};
    for (size_t i = 0; i < COUNT(wrong); i++)
        REQUIRE_CONTAINS(RUN(TEST_OPHOSTD, "--metrics", wrong[i]).err, "expected HOST:PORT");
}

TEST_EACH(the_log_has_one_line_for_each_event, 2)
{
    write_odd_plugin("*y = 1;");
    pid_t daemon = START_DAEMON("--plugins", "plugins", _i ? "--log-json" : NULL);
    oph_connection *connection = test_connect();
    test_result(test_bind(connection, "odd"), 0);
    write_odd_plugin(test_format("oops; %05000d", 0));
    WAIT_UNTIL(integer(stats_of(connection), "failed_builds") >= 1);
    ck_assert_int_eq(test_daemon_stop(daemon, SIGTERM), 0);

    char *log = test_read("daemon.log", NULL);
    REQUIRE_CONTAINS(log, "oops");
    int n_outputs = 0;
    for (char *line; (line = strsep(&log, "\n")) && log;) {
        if (!_i) {
            REQUIRE(strncmp(line, "ophostd: ", 9) == 0, "a line of another's: %s", line);
            n_outputs += strstr(line, "ophostd: [q\"\\\\n} 1\\nx] ") == line;
            continue;
        }
        const char *event, *plugin = NULL;
        json_t *json = test_parse(strdup(line));
        ck_assert_int_eq(json_unpack(json, "{s:s}", "event", &event), 0);
        json_unpack(json, "{s:s}", "plugin", &plugin);
        n_outputs += strcmp(event, "output") == 0 && plugin && strcmp(plugin, ODD_NAME) == 0;
    }
    ck_assert_int_eq(n_outputs, 2);
}
