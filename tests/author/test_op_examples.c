/* A version takes traffic only once it has passed its examples. */
#include "author.h"

/* Its example is on line 7. */
static const char *doubler(const char *statement)
{
    return test_format("ops:\n"
                       "  twice:\n"
                       "    inputs: {x: 'int64[...]'}\n"
                       "    outputs: {y: 'int64[...]'}\n"
                       "    examples:\n"
                       "      - {inputs: {x: 0}, outputs: {y: 0}}\n"
                       "      - inputs: {x: [[1, 2], [3, 4]]}\n"
                       "        outputs: {y: [[2, 4], [6, 8]]}\n"
                       "code: |\n"
                       "  #include <ophost/op.h>\n"
                       "  #include <stdlib.h>\n"
                       "  int twice(oph_context *ctx, const oph_tensor *x, oph_tensor *y) {\n"
                       "    int64_t *in = x->data, *out = y->data;\n"
                       "    for (int64_t i = 0; i < oph_size(x); i++) { out[i] = 2 * in[i]; %s; }\n"
                       "    return 0;\n"
                       "  }\n",
                       statement);
}

static const char *const mistakes[][2] = {
    {"if (in[i] > 2) out[i]++", "y[1, 0] is 7, expected 6"},
    {"if (in[i] > 2) return oph_fail(ctx, \"too much\")", "too much"},
    {"if (in[i] > 2) abort()", "SIGABRT"},
};

TEST_EACH(an_edit_that_fails_an_example_never_serves, COUNT(mistakes))
{
    test_write("ops/mine/ophost.yaml", doubler(""));
    START_DAEMON("--plugins", "ops", "--max-workers", "1", "--max-connections", "1");
    oph_connection *connection = test_connect();
    oph_op *op = test_bind(connection, "twice");
    ck_assert_int_eq(test_result(op, 3), 6);
    test_write("ops/mine/.new", doubler(mistakes[_i][0]));
    ck_assert_int_eq(rename("ops/mine/.new", "ops/mine/ophost.yaml"), 0);
    int64_t n_calls = 1;
    for (; !*text_of(plugin_status(connection, "mine"), "error"); n_calls++, usleep(2000))
        ck_assert_int_eq(test_result(op, 3), 6);
    const char *error = await_error(connection, "mine", mistakes[_i][1]);
    REQUIRE_CONTAINS(error, "mine/ophost.yaml:7: example 2 of op \"twice\" fails on cpu: ");

    /* Examples are no traffic. */
    oph_error err;
    char *json;
    REQUIRE_OK(oph_stats(connection, &json, &err));
    json_t *stats = test_parse(json);
    ck_assert_int_eq(json_array_size(json_object_get(stats, "ops")), 1);
    ck_assert_int_le(json_integer_value(json_object_get(first_of(stats, "ops"), "calls")), n_calls);
    ck_assert_ptr_null(strstr(test_read("daemon.log", NULL), "crashed"));

    edit("ops/mine/ophost.yaml", mistakes[_i][0], "if (in[i] == 9) out[i] = -1");
    WAIT_UNTIL(test_result(op, 9) == -1);
}

TEST(an_example_that_hangs_is_stopped_or_overtaken)
{
    pid_t daemon = SERVE("--load-timeout", "2", "--timeout", "inf");
    test_write("mine/ophost.yaml", doubler("for (;;) continue"));
    REQUIRE_CONTAINS(EXITS(1, "load", "mine").out, "example 1 of op \"twice\" fails on cpu");
    test_daemon_stop(daemon, SIGTERM);

    test_write("mine/ophost.yaml", doubler("for (oph_log(ctx, \"stuck\");;) continue"));
    daemon = SERVE("--load-timeout", "1000", "--plugins", "mine");
    await_log("stuck");
    edit("mine/ophost.yaml", "for (oph_log(ctx, \"stuck\");;) continue", "");
    oph_connection *connection = test_connect();
    ck_assert_int_eq(test_result(test_bind(connection, "twice"), 4), 8);
    WAIT_UNTIL(count_children(daemon) == 1);
}

TEST(a_definition_must_pass_too)
{
    START_DAEMON(NULL);
    oph_connection *connection = test_connect();
    oph_error err;
    REQUIRE_OK(oph_define(connection, doubler(""), NULL, &err));
    REQUIRE_ERROR(oph_define(connection, doubler("out[i]--"), NULL, &err), OPH_BUILD_ERROR,
                  "example 1 of op \"twice\" fails on cpu: y is -1, expected 0");
    ck_assert_int_eq(test_result(test_bind(connection, "twice"), 4), 8);
}

TEST(a_kernel_has_examples_under_ops)
{
    test_write("mine/k.py",
               "@kernel\ndef shift(x, by=1):\n    y = output_tensor(x.shape, x.dtype)\n"
               "    for i in range(x.shape[0]):\n        y[i] = x[i] + by\n"
               "    return y\n");
    test_write("mine/ophost.yaml", "sources: k.py\nops:\n  shift:\n    examples:\n"
                                   "      - {inputs: {x: [0.5, 1]}, outputs: {y: [1.5, 2]}}\n"
                                   "      - name: whole\n        inputs: {x: [1, 2]}\n"
                                   "        attrs: {by: 2}\n"
                                   "        outputs: {y: {dtype: int64, values: [3, 5]}}\n");
    REQUIRE_CONTAINS(EXITS(1, "check", "mine").out,
                     ":6: example \"whole\" of op \"shift\" fails on cpu: y[1] is 4, expected 5");
}

TEST(examples_run_on_each_device_that_is_there)
{
    if (!test_use_device("opencl"))
        return;
    ck_assert_int_eq(RUN("cp", "-r", TEST_SOURCE_DIR "/examples/plugins/lerp", ".").status, 0);
    edit("lerp/lerp.cl", "a[i] + share", "a[i] - share");
    REQUIRE_CONTAINS(EXITS(1, "check", "lerp").out, "of op \"lerp\" fails on opencl:0: y[0] is ");
}

/* Ops that need no compiler, since the C library's memmove copies x to y. */
#define COPY(dtype, example)                                                                       \
    "library: libc.so.6\nops:\n  f:\n    function: memmove\n"                                      \
    "    args: ptr y, ptr x, size_t nbytes(x)\n    inputs: {x: '" dtype "[...]'}\n"                \
    "    outputs: {y: '" dtype "[...]'}\n    attrs: {n: int = 0, s: 'list[str] = []'}\n"           \
    "    examples: [{" example "}]\n"
#define IO(x, y) "inputs: {x: " x "}, outputs: {y: " y "}"

/* NULL for one that passes. */
static const char *const spellings[][2] = {
    {COPY("float32", IO("[0.1, .nan, -.inf]", "[0.1, nan, -inf]") ", tolerance: 0"), NULL},
    {COPY("float32", IO("1000.001", "1000")), NULL},
    {COPY("float32", IO("1000.1", "1000")), "y is 1000.1, expected 1000"},
    {COPY("float32", IO("1000.1", "1000") ", tolerance: 1e-3"), NULL},
    {COPY("float32", IO("1000.1", "1000") ", tolerance: {absolute: 1e-3}"), "y is 1000.1"},
    {COPY("float32", IO("[0, nan]", "[0, 0]") ", tolerance: 1e30"), "y[1] is nan, expected 0"},
    {COPY("float64", IO("1.000001", "1")), "y is 1.000001, expected 1"},
    {COPY("uint64", IO("18446744073709551615", "18446744073709551614") ", tolerance: 1"),
     "y is 18446744073709551615, expected 18446744073709551614"},
    {COPY("complex64", IO("[1+2j, 3j]", "[1+2j, 1-3j]")), "y[1] is 0+3j, expected 1-3j"},
    {COPY("bool", IO("[true, false]", "[true, true]")), "y[1] is false, expected true"},
    {COPY("int4", IO("[-8, 7, 1]", "[-8, 7, 2]")), "y[2] is 1, expected 2"},
    {COPY("bfloat16", IO("{shape: [2, 2], values: 3}", "[[3, 3], [3, 3]]")), NULL},
    {COPY("int8", IO("{shape: [0, 3]}", "{shape: [0, 3]}") ", attrs: {s: [a, 'b, \"c\"']}"), NULL},
    {COPY("any", IO("{dtype: int8, values: [1]}", "[2]")), "y[0] is 1, expected 2"},
    {COPY("int8", IO("[1, 2]", "[1]")), "output \"y\""},
    {COPY("int8", IO("128", "1")), ":9: example 1 of op \"f\": in \"x\", \"128\" is no int8"},
    {COPY("int8", IO("1", "1.5")), "in \"y\", \"1.5\" is no int8"},
    {COPY("int8", IO("[[1, 2], [3]]", "1")), ":9: expected a list of 2 here"},
    {COPY("int8", IO("[1, [2]]", "1")), ":9: expected one value here"},
    {COPY("int8", IO("{shape: [3], values: [1, 2]}", "1")), "takes 3 values"},
    {COPY("int8", IO("{shape: [99999, 99999], values: 1}", "1")), "at most 16777216 elements"},
    {COPY("int8", IO("{dtype: int7, values: 1}", "1")), "unknown dtype \"int7\""},
    {COPY("int8", IO("{base64: '?'}", "1")), ":9: \"?\" is not base64"},
    {COPY("int8", "inputs: {z: 1}"), ":9: unknown key \"z\""},
    {COPY("int8", "outputs: {y: 1}"), "input \"x\""},
    {COPY("int8", IO("1", "1") ", attrs: {n: 1.5}"),
     ":9: attribute \"n\" takes a value of type int"},
    {COPY("int8", IO("1", "1") ", tolerance: -1"), ":9: \"tolerance\" takes a number"},
    {COPY("int8", IO("1", "1") ", tolerence: 1"), "did you mean \"tolerance\"?"},
};

TEST(values_are_read_and_compared_in_their_dtype)
{
    START_DAEMON(NULL);
    oph_connection *connection = test_connect();
    oph_error err;
    for (size_t i = 0; i < COUNT(spellings); i++) {
        if (spellings[i][1])
            REQUIRE_ERROR(oph_define(connection, spellings[i][0], NULL, &err), OPH_BUILD_ERROR,
                          spellings[i][1]);
        else
            REQUIRE_OK(oph_define(connection, spellings[i][0], NULL, &err));
    }
}
