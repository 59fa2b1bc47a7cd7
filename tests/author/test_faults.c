/* `ophost test` finds each kind of fault, and none in ops that have none. */
#include "author.h"

#define SCHEMA                                                                                     \
    "    types: {T: [float32, float64]}\n"                                                         \
    "    inputs: {x: 'T[M, N]'}\n"                                                                 \
    "    outputs: {y: 'T[M, N]'}\n"
#define COPY "for (int64_t i = 0; i < n; i++) out[i] = in[i];"

/* The body is line 6 of op.c. */
static void write_op(const char *body, const char *more_keys)
{
    test_write("mine/ophost.yaml",
               test_format("sources: op.c\nops:\n  f:\n" SCHEMA "%s", more_keys));
    test_write(
        "mine/op.c",
        test_format("#include <ophost/op.h>\n"
                    "#include <stdlib.h>\n"
                    "int f(oph_context *ctx, const oph_tensor *x, oph_tensor *y) {\n"
                    "  DTYPE_X *in = x->data, *out = y->data;\n"
                    "  int64_t n = oph_size(x); static int calls; static void *volatile kept;\n"
                    "  %s\n"
                    "  return 0;\n"
                    "}\n",
                    body));
}

static const struct {
    const char *body, *parts[3];
} faults[] = {
    {COPY "if (n > 1) out[n] = 0;",
     {"f(x: float32[3, 3]) fails on cpu", "wrote past the end of output \"y\", at byte 36 of 36",
      "op.c:6"}},
    {COPY "out[-1] = 0;", {"wrote before the start of output \"y\", at byte -4 of 4"}},
    {COPY "in[0] = out[0];", {"wrote to input \"x\", at byte 0", "op.c:6"}},
    {COPY "out[0] = in[0];", {"f(x: float32[0, 0])", "read past the end of input \"x\""}},
    {"for (int64_t i = 0; i < (n < 8 ? n : n - n % 8); i++) out[i] = in[i];",
     {"y[2, 2] is left unwritten"}},
    {"memcpy(out, in, n * sizeof(float));", {"f(x: float64[1, 1])", "y[0, 0] differs"}},
    {COPY "kept = malloc(24);", {"leaks 24 bytes with each call", "op.c:6"}},
    {COPY "kept = malloc(8); if (!n) return oph_invalid(ctx, \"empty\"); free(kept);",
     {"f(x: float32[0, 0])", "leaks 8 bytes"}},
    {COPY "if (n) out[n - 1] += ++calls % 3;", {"y[0, 0] differs between runs"}},
    {COPY "if (++calls == 3) return oph_fail(ctx, \"tired\");", {"only some runs fail", "tired"}},
    {COPY "kept = malloc(4); ((char *)kept)[n] = 1; free(kept);",
     {"AddressSanitizer: heap-buffer-overflow", "op.c:6"}},
    {COPY "volatile int most = 2147483647; most += n > 1;", {"op.c:6", "signed integer overflow"}},
    {COPY "if (n > 1) *(volatile int *)(n * 8) = 1;", {"SIGSEGV"}},
};

TEST_EACH(a_fault_is_named_with_its_case, COUNT(faults))
{
    write_op(faults[_i].body, "");
    struct test_run run = EXITS(1, "test", "mine");
    REQUIRE_CONTAINS(run.out, "failed   f\n");
    for (size_t i = 0; i < COUNT(faults[_i].parts) && faults[_i].parts[i]; i++)
        REQUIRE_CONTAINS(run.out, faults[_i].parts[i]);
    REQUIRE_CONTAINS(run.err, "ophost: 1 of 1 plugin failed\n");
    REQUIRE(!strstr(run.out, "/files/") && !strstr(run.out, "oph_native_"), "%s", run.out);
}

TEST(a_fault_is_placed_in_the_authors_own_file_and_function)
{
    write_op(COPY "out[n] = 0;", "");
    REQUIRE_CONTAINS(EXITS(1, "test", "mine").out,
                     test_format(", in f at %s:6\n", test_path("mine/op.c")));
}

TEST(a_wrong_example_and_a_broken_plugin_are_reported)
{
    write_op(COPY, "    examples: {inputs: {x: [[1, 2]]}, outputs: {y: [[1, 3]]}}\n");
    test_write("broken/ophost.yaml", "opps:\n");
    json_t *report = test_parse(strdup(EXITS(1, "test", "mine", "broken", "--json").out));
    REQUIRE_CONTAINS(text_at(first_of(first_of(report, "plugins"), "ops"), "error"),
                     "example 1 of op \"f\" fails on cpu: y[0, 1] is 2, expected 3");
    REQUIRE_CONTAINS(text_at(json_array_get(json_object_get(report, "plugins"), 1), "error"),
                     "unknown key \"opps\"");
}

/* A table that is made once, scratch, a condition, and rounding that varies unless it must not. */
TEST(what_a_sound_op_may_do_is_no_fault)
{
    write_op(COPY "kept = kept ?: malloc(99); oph_scratch(ctx, 1 << 20); oph_scratch(ctx, 9);"
                  "if (n && !DETERMINISTIC_MODE) out[0] *= 1 + ++calls % 2 * 2e-7 / (sizeof *in == "
                  "8 ? 1e6 : 1);"
                  "if (!n) return oph_invalid(ctx, \"empty\");",
             "    requires: N % 2 == 0\n");
    json_t *op = first_of(first_of(JSON("test", "mine"), "plugins"), "ops");
    ck_assert_int_eq(json_integer_value(json_object_get(op, "cases")), 8);
    ck_assert_int_eq(json_integer_value(json_object_get(op, "refused")), 6);
}

static const char *const device_faults[][3] = {
    {"a[i] + share", "(size > 2 ? 1 : 0) + a[i] + share", ", and on cpu it is "},
    {"if (i < size)", "y[size] = 0; if (i < size)", "wrote past the end of output \"y\""},
    {"if (i < size)", "if (i < size && i != 2)", "is left unwritten"},
};

TEST_EACH(a_device_is_held_against_the_cpu, COUNT(device_faults))
{
    if (!test_use_device("opencl"))
        return;
    ck_assert_int_eq(RUN("cp", "-r", TEST_SOURCE_DIR "/examples/plugins/lerp", ".").status, 0);
    edit("lerp/lerp.cl", device_faults[_i][0], device_faults[_i][1]);
    const char *report = EXITS(1, "test", "lerp").out;
    REQUIRE_CONTAINS(report, "fails on opencl: ");
    REQUIRE_CONTAINS(report, device_faults[_i][2]);
    REQUIRE_CONTAINS(report, "not tested on cuda: ");
}

TEST(the_example_plugins_and_the_bundled_ops_pass)
{
    json_t *report = JSON("test", TEST_SOURCE_DIR "/examples/plugins",
                          TEST_BUILD_DIR "/libexec/ophost/bundled", "--device", "cpu");
    json_t *plugins = json_object_get(report, "plugins");
    ck_assert_int_ge(json_array_size(plugins), 12);
    for (size_t i = 0; i < json_array_size(plugins); i++) {
        json_t *ops = json_object_get(json_array_get(plugins, i), "ops");
        for (size_t k = 0; k < json_array_size(ops); k++) {
            const json_t *op = json_array_get(ops, k);
            REQUIRE(json_integer_value(json_object_get(op, "cases")) +
                        json_integer_value(json_object_get(op, "examples")),
                    "%s ran nothing", text_at(op, "name"));
        }
    }
}
