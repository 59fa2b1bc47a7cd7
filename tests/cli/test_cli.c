/* The command line's usage, and the commands that need no running daemon. */
#include "cli.h"

#define TESTING "--plugins", testing

static const char *const commands[] = {"run",   "list",   "describe", "new",   "check",   "status",
                                       "load",  "unload", "events",   "infer", "stats",   "header",
                                       "build", "import", "adapter",  "test",  "rollback"};

TEST_EACH(every_command_has_help_and_takes_an_address, COUNT(commands))
{
    const char *command = commands[_i], *help = OUTPUT(command, "--help");
    REQUIRE_CONTAINS(help, test_format("Usage: ophost %s ", command));
    REQUIRE_CONTAINS(help, "--address DIR");
    ck_assert_str_eq(OUTPUT("help", command), help);
    REQUIRE_CONTAINS(OUTPUT("-h"), test_format("\n  %s ", command));
}

TEST(the_release_is_printed)
{
    ck_assert_str_eq(OUTPUT("--version"), "ophost " OPH_RELEASE "\n");
}

static const struct {
    const char *words[6], *message;
} wrong_usages[] = {
    {{NULL}, "Usage: ophost COMMAND"},
    {{"lst"}, "unknown command \"lst\"; did you mean \"list\"?"},
    {{"rollback"}, "PLUGIN is missing"},
    {{"run"}, "OP is missing"},
    {{"run", ""}, "an argument is empty"},
    {{"describe", "a", "b"}, "unexpected argument \"b\""},
    {{"describe", "a", "--device", "cuda"}, "--device needs --source"},
    {{"list", "--jsn"}, "did you mean \"--json\"?"},
    {{"list", "--json=yes"}, "--json takes no value"},
    {{"list", "--watch"}, "list takes no --watch"},
    {{"list", "--address"}, "--address needs a value"},
    {{"list", "--address="}, "--address: its value is empty"},
    {{"list", "--plugins", "a", "--address", "b"}, "cannot go with --address"},
    {{"list", "--plugins", "a", "--wait", "1"}, "cannot go with --wait"},
    {{"status", "--plugins", "a"}, "status takes no --plugins"},
    {{"status", "--wait", "-1"}, "expected a number of seconds"},
    {{"run", "a", "--timeout", "0"}, "expected a positive number of seconds"},
    {{"run", "a", "--timeout", "5s"}, "got \"5s\""},
    {{"run", "a", "--timeout", "nan"}, "got \"nan\""},
    {{"run", "a", "--out-shape", "2x3"}, "expected sizes such as 2,3"},
    {{"run", "a", "--out-dtype", "real"}, "expected a dtype"},
    {{"run", "a", "--in-dtype", "x=float32"}, "expected an 8-bit float or a 4-bit dtype"},
    {{"infer", "a", "-o", "y.npy"}, "infer takes no --output"},
    {{"replay", "a", "--gdb", "--address", "b"}, "--gdb needs a private daemon"},
    {{"bench", "a", "--seconds", "0"}, "expected a positive number of seconds"},
    {{"stats", "--seconds", "2"}, "--seconds needs --watch"},
    {{"import", "op.ini"}, "-o DIR is missing"},
    {{"build", "plugin"}, "-o DIR is missing"},
    {{"adapter", "a", "-o", "a.py", "-o", "b.py"}, "-o is given 2 times"},
};

TEST_EACH(wrong_usage_exits_with_2_and_says_why, COUNT(wrong_usages))
{
    const char *argv[8] = {ophost};
    memcpy(argv + 1, wrong_usages[_i].words, sizeof wrong_usages[_i].words);
    struct test_run run = require_status(test_run(argv), 2, wrong_usages[_i].message);
    REQUIRE_CONTAINS(run.err, wrong_usages[_i].message);
    ck_assert_str_eq(run.out, "");
}

TEST(a_full_standard_output_is_a_failure)
{
    pid_t list = test_spawn((const char *[]){ophost, "list", TESTING, NULL}, "/dev/full", "err");
    ck_assert_int_eq(test_wait(list), 1);
    REQUIRE_CONTAINS(test_read("err", NULL), "cannot write to standard output");
}

TEST(with_no_daemon_the_bundled_ops_run_and_a_missing_op_gets_advice)
{
    if (!has_no_default_daemon())
        return;
    REQUIRE_CONTAINS(OUTPUT("run", "softmax", NPY("rank32")), "min 1  max 1  mean 1\n");
    REQUIRE_FAILURE("--plugins PATH adds yours", "run", "mine");
    REQUIRE_FAILURE("--plugins PATH adds yours", "describe", "mine");
    ck_assert_ptr_null(strstr(EXITS(1, "run", "mine", TESTING).err, "adds yours"));
}

static const struct {
    const char *file, *summary;
} summaries[] = {
    {NPY("float32"), "y: float32[2, 3, 4]  min 0  max 23  mean 11.5\n"
                     "  23, 22, 21, 20, 19, 18, 17, 16, ...\n"},
    {NPY("big_fortran_int64"), "y: int64[2, 3, 4]  min 0  max 23  mean 11.5\n"
                               "  23, 22, 21, 20, 19, 18, 17, 16, ...\n"},
    {NPY("scalar"), "y: float32[]  min 2.5  max 2.5  mean 2.5\n  2.5\n"},
    {NPY("empty_rows"), "y: float32[2, 0]\n"},
    {NPY("vector"), "y: float32[4]  min -inf  max 4  mean -inf  (1 NaN)\n  4, -inf, nan, 1\n"},
    {NPY("bool"), "y: bool[2, 3, 4]  min false  max true  mean 0.9583333\n"
                  "  true, true, true, true, true, true, true, true, ...\n"},
    {NPY("complex128"), "y: complex128[2, 3, 4]\n"
                        "  23-46j, 22-44j, 21-42j, 20-40j, 19-38j, 18-36j, 17-34j, 16-32j, ...\n"},
};

TEST_EACH(run_summarises_its_outputs, COUNT(summaries))
{
    ck_assert_str_eq(OUTPUT("run", "reverse", summaries[_i].file, TESTING), summaries[_i].summary);
}

TEST(run_gives_json_even_for_nan_and_infinity)
{
    json_t *report = JSON("run", "reverse", NPY("vector"), TESTING);
    ck_assert_str_eq(text_at(report, "op"), "reverse");
    ck_assert_str_eq(text_at(report, "version"),
                     text_at(JSON("describe", "reverse", TESTING), "version"));
    json_t *expected = test_parse(strdup(
        "{\"name\": \"y\", \"dtype\": \"float32\", \"shape\": [4], \"nans\": 1, \"max\": 4.0,"
        "\"min\": \"-inf\", \"mean\": \"-inf\", \"first\": [4.0, \"-inf\", \"nan\", 1.0]}"));
    ck_assert(json_equal(first_of(report, "outputs"), expected));
}

TEST(run_writes_each_output_and_may_replace_its_input)
{
    save("x.npy", oph_tensor_wrap((float[]){3, 5}, OPH_FLOAT32, SHAPE(2)));
    ck_assert_str_eq(OUTPUT("run", "two", "x.npy", "-o", "a.npy", "-o", "x.npy", TESTING), "");
    require_floats("a.npy", (float[]){4, 6}, 2);
    require_floats("x.npy", (float[]){6, 10}, 2);
    EXITS(0, "run", "two", "x.npy", "-o", "/dev/null", "-o", "-", TESTING);
    require_floats(".stdout", (float[]){12, 20}, 2);
}

TEST(a_failed_run_leaves_the_output_files_alone)
{
    test_write("y.npy", "precious");
    save_scalar("one.npy", 1);
    save_scalar("long.npy", 100000);
    REQUIRE_FAILURE("out of luck", "run", "fail", "one.npy", "-o", "y.npy", TESTING);
    REQUIRE_FAILURE("SIGABRT", "run", "crash", "one.npy", "-o", "y.npy", TESTING);
    REQUIRE_FAILURE("deadline of 0.05 s", "run", "sleep_ms", "long.npy", "--timeout", "0.05", "-o",
                    "y.npy", TESTING);
    REQUIRE_FAILURE("2 outputs, but got 1 -o", "run", "two", NPY("vector"), "-o", "y.npy", TESTING);
    REQUIRE_FAILURE("two outputs would be written to", "run", "two", NPY("vector"), "-o", "y.npy",
                    "-o", "./y.npy", TESTING);
    REQUIRE_FAILURE("nowhere/b.npy", "run", "two", NPY("vector"), "-o", "y.npy", "-o",
                    "nowhere/b.npy", TESTING);
    ck_assert_str_eq(test_read("y.npy", NULL), "precious");
}

TEST(an_open_output_takes_its_shape_from_the_command)
{
    REQUIRE_CONTAINS(OUTPUT("run", "fill", "--out-shape", "2,3", TESTING), "int64[2, 3]  min 0");
    REQUIRE_CONTAINS(OUTPUT("run", "fill", "--out-shape", "(4, 1)", TESTING), "int64[4, 1]");
    REQUIRE_FAILURE("\"y\"", "run", "fill", TESTING);
}

/* What the op `describe` says that it got: x's size, count, scale, flag, and label's length and
 * text. */
static const struct {
    const char *words[2], *seen;
} attributes[] = {
    {{"count=3", "-"}, "-1 3 0.5 1 5 plain"},
    {{"count=+010", NPY("vector")}, "4 10 0.5 1 5 plain"},
    {{"count=-9223372036854775808", "scale=2"}, "-1 -9223372036854775808 2 1 5 plain"},
    {{"count= 1\r", "scale=-.25E2"}, "-1 1 -25 1 5 plain"},
    {{"count=1", "scale=-inf"}, "-1 1 -inf 1 5 plain"},
    {{"count=1", "flag=False"}, "-1 1 0.5 0 5 plain"},
    {{"count=1", "flag=0"}, "-1 1 0.5 0 5 plain"},
    {{"count=1", "label=007"}, "-1 1 0.5 1 3 007"},
    {{"count=1", "label=a=b $c %s"}, "-1 1 0.5 1 9 a=b $c %s"},
    {{"count=1", "label="}, "-1 1 0.5 1 0 "},
};

TEST_EACH(attributes_are_read_as_the_schema_types_them, COUNT(attributes))
{
    const char *const *words = attributes[_i].words;
    EXITS(0, "run", "describe", words[0], words[1], "-o", "text.npy", TESTING);
    oph_spec spec;
    void *text;
    oph_error err;
    REQUIRE_OK(oph_npy_load("text.npy", &spec, &text, &err));
    ck_assert_str_eq(text, attributes[_i].seen);
    free(text);
}

static const struct {
    const char *words[3], *message;
} bad_calls[] = {
    {{"revrse"}, "did you mean \"reverse\"?"},
    {{"describe"}, "\"count\""},
    {{"describe", "count=1.5"}, "attribute \"count\" is \"1.5\", expected a 64-bit int"},
    {{"describe", "count=1,000"}, "expected a 64-bit int"},
    {{"describe", "count=9223372036854775808"}, "expected a 64-bit int"},
    {{"describe", "count="}, "expected a 64-bit int"},
    {{"describe", "count=1", "scale=0,5"}, "is \"0,5\", expected a 64-bit float"},
    {{"describe", "count=1", "scale=1e999"}, "expected a 64-bit float"},
    {{"describe", "count=1", "flag=no"}, "expected true or false"},
    {{"describe", "count=1", "count=2"}, "\"count\" is given twice"},
    {{"describe", "count=1", "scal=2"}, "did you mean \"scale\"?"},
    {{"reverse", "y=a.npy"}, "\"y\" is an output, not an attribute"},
    {{"reverse", "x=a.npy", "x=b.npy"}, "input \"x\" is given twice"},
    {{"123"}, "123"},
    {{"reverse"}, "input \"x\" is missing"},
    {{"reverse", "-"}, "input \"x\" is not optional"},
    {{"reverse", NPY("vector"), "y.npy"}, "y.npy is one too many; an output needs -o"},
    {{"reverse", "absent.npy"}, "cannot read absent.npy: No such file"},
    {{"reverse", NPY("object")}, "object.npy"},
    {{"reverse", "\033[2J"}, "cannot read \\x1b[2J"},
    {{"two", NPY("float32")}, "input \"x\" has rank 3"},
    {{"add", NPY("float32"), NPY("float64")}, "has dtype float64, expected float32"},
    {{"reverse", NPY("vector"), "--device=cuda"}, "cuda"},
};

TEST_EACH(a_bad_call_exits_with_1_and_names_the_cause, COUNT(bad_calls))
{
    const char *const *words = bad_calls[_i].words;
    struct test_run run = EXITS(1, "run", TESTING, words[0], words[1], words[2]);
    REQUIRE_CONTAINS(run.err, bad_calls[_i].message);
    ck_assert_str_eq(run.out, "");
}

TEST(a_file_named_like_an_attribute_needs_a_folder_in_front)
{
    save_scalar("step=1.npy", 7);
    REQUIRE_FAILURE("write ./step=1.npy", "run", "reverse", "step=1.npy", TESTING);
    REQUIRE_CONTAINS(OUTPUT("run", "reverse", "./step=1.npy", TESTING), "\n  7\n");
}

TEST(list_and_describe_show_the_schemas)
{
    const char *list = OUTPUT("list", TESTING);
    REQUIRE_CONTAINS(list, "\nreverse ");
    REQUIRE_CONTAINS(list, " bundled  cpu,cuda  Turns each row into probabilities");
    ck_assert_str_eq(text_at(first_of(JSON("list", TESTING), "ops"), "plugin"), "testing");
    REQUIRE_CONTAINS(OUTPUT("describe", "describe", TESTING),
                     "\ninputs:\n  x  float32[N] (optional)\noutputs:\n  text  uint8[256]\n"
                     "attributes:\n  count  int (required)\n  scale  float = 0.5\n"
                     "  flag   bool = true\n  label  str = \"plain\"\ndevices:\n  cpu\nid: ");
}

TEST(a_path_without_plugins_is_refused)
{
    test_write("empty/notes.txt", "");
    REQUIRE_FAILURE("empty holds no plugin", "list", "--plugins", "empty");
    REQUIRE_FAILURE("empty holds no plugin", "check", "empty");
    REQUIRE_FAILURE("absent is neither a plugin nor", "check", "absent");
}

/* The last two are a keyword of C and a function of its library. */
static const char *const new_plugins[][2] = {
    {"my-op", "my_op"}, {"our ops/it's/twice/", "twice"}, {"int", "int"}, {"round", "round"}};

TEST_EACH(what_new_writes_passes_check_and_runs, COUNT(new_plugins))
{
    const char *path = new_plugins[_i][0], *op = new_plugins[_i][1];
    REQUIRE_CONTAINS(OUTPUT("new", path), test_format("ophost run %s ", op));
    REQUIRE_CONTAINS(OUTPUT("check", path), test_format(": %s\n", op));
    EXITS(0, "run", op, test_format("%s/x.npy", path), "--plugins", path, "-o", "y.npy");
    require_floats("y.npy", (float[]){2, 4, 6, 8, 10, 12}, 6);
    REQUIRE_CONTAINS(OUTPUT("run", op, NPY("float64"), "factor=-1", "--plugins", path),
                     "float64[2, 3, 4]  min -23");
}

TEST(new_quotes_its_advice_and_overwrites_nothing)
{
    REQUIRE_CONTAINS(OUTPUT("new", "it's/op"), "ophost check 'it'\\''s/op'\n");
    test_write("mine/op.c", "precious");
    REQUIRE_FAILURE("mine already exists", "new", "mine");
    ck_assert_str_eq(test_read("mine/op.c", NULL), "precious");
    REQUIRE_FAILURE("not a C identifier", "new", "3d");
    ck_assert_int_ne(access("3d", F_OK), 0);
}

TEST(check_reports_every_plugin_and_builds_every_variant)
{
    EXITS(0, "new", "ops/good");
    EXITS(0, "new", "ops/late");
    EXITS(0, "new", "ops/typo");
    edit("ops/late/op.c", "return 0;", "_Static_assert(sizeof *in == 4, \"too wide\"); return 0;");
    edit("ops/typo/ophost.yaml", "inputs", "imputs");
    struct test_run run = EXITS(1, "check", "ops");
    REQUIRE_CONTAINS(run.out, "ok       good ");
    REQUIRE_CONTAINS(run.out, "failed   late ");
    REQUIRE_CONTAINS(run.out, "T=float64");
    REQUIRE_CONTAINS(run.out, "too wide");
    REQUIRE_CONTAINS(run.out, "typo/ophost.yaml:9: unknown key \"imputs\"");
    ck_assert_str_eq(run.err, "ophost: 2 of 3 plugins failed\n");

    json_t *report = test_parse(strdup(EXITS(1, "check", "ops", "--json").out));
    json_t *plugins = json_object_get(report, "plugins");
    ck_assert_int_eq(json_array_size(plugins), 3);
    ck_assert(json_is_null(json_object_get(json_array_get(plugins, 0), "error")));
    REQUIRE_CONTAINS(text_at(json_array_get(plugins, 1), "error"), "too wide");
}

TEST(a_broken_plugin_shows_its_error_in_run_list_and_describe)
{
    EXITS(0, "new", "mine");
    edit("mine/op.c", "return 0;", "return oops;");
    REQUIRE_FAILURE("oops", "run", "mine", "mine/x.npy", "--plugins", "mine");
    REQUIRE_CONTAINS(EXITS(1, "describe", "mine", "--plugins", "mine").out, "oops");
    struct test_run list = EXITS(0, "list", "--plugins", "mine");
    REQUIRE_CONTAINS(list.out, "(not serving)");
    REQUIRE_CONTAINS(list.err, "oops");
    test_write("mine/ophost.yaml", "ops: [\n");
    REQUIRE_FAILURE("mine/ophost.yaml:", "run", "mine", "mine/x.npy", "--plugins", "mine");
}
