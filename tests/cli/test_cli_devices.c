/* What the commands say and do about devices. */
#include "cli.h"
#include "support/drivers.h"

static const char marks[] = TEST_MARKS;

static void use_no_devices(void)
{
    test_use_gpus(0);
    test_hide_opencl();
}

static void save_input(void)
{
    save("x.npy", oph_tensor_wrap((int32_t[]){1, 2, 3}, OPH_INT32, SHAPE(3)));
}

static void require_marked(const char *printed, int32_t added)
{
    REQUIRE_CONTAINS(printed, test_format("\n  %d, %d, %d\n", added + 1, added + 2, added + 3));
}

static void require_json(const json_t *json, const char *expected)
{
    char *text = json_dumps(json, JSON_ENCODE_ANY);
    ck_assert_str_eq(text, expected);
    free(text);
}

/* A CUDA driver that runs these statements as it is loaded. */
static void use_driver(const char *statements)
{
    test_write(
        "driver/driver.c",
        test_format(
            "#include <signal.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
            "__attribute__((constructor)) static void load(void) { %s }\n",
            statements));
    struct test_run run =
        RUN("cc", "-shared", "-fPIC", "-o", "driver/libcuda.so.1", "driver/driver.c");
    REQUIRE(run.status == 0, "%s", run.err);
    setenv("LD_LIBRARY_PATH", test_path("driver"), 1);
    test_hide_opencl();
}

static json_t *status_with_devices(void)
{
    json_t *status;
    WAIT_UNTIL(first_of(status = JSON("status", "--wait", "100"), "devices"));
    require_json(json_object_get(status, "devices_error"), "null");
    ck_assert_str_eq(text_at(first_of(status, "devices"), "device"), "cpu");
    return status;
}

static const char *absence(const json_t *status, const char *kind)
{
    return text_at(json_object_get(status, "absent_devices"), kind);
}

TEST(status_lists_each_gpu_and_says_why_a_kind_is_absent)
{
    test_use_device("cuda");
    setenv("STANDIN_MEMORY_MIB", "512", 1);
    pid_t daemon = SERVE(NULL);
    test_use_gpus(0); /* the daemon's devices count, not the command's */
    json_t *status = status_with_devices(), *devices = json_object_get(status, "devices");
    ck_assert_uint_eq(json_array_size(devices), 3);
    json_t *gpu = json_array_get(devices, 2);
    ck_assert_str_eq(text_at(gpu, "device"), "cuda:1");
    ck_assert_str_eq(text_at(gpu, "target"), "sm_80");
    require_json(json_object_get(gpu, "memory_bytes"), "536870912");
    ck_assert_uint_eq(json_object_size(json_object_get(status, "absent_devices")), 1);

    const char *text = OUTPUT("status");
    REQUIRE_CONTAINS(text, "\nDevices:\ncpu      ");
    REQUIRE_CONTAINS(text, test_format("\ncuda:1   %s, 512 MiB\n", text_at(gpu, "model")));
    REQUIRE_CONTAINS(text, test_format("\nopencl   none: %s\n", absence(status, "opencl")));
    test_daemon_stop(daemon, SIGTERM);
}

TEST(status_lists_opencl)
{
    if (!test_use_device("opencl"))
        return;
    pid_t daemon = SERVE(NULL);
    json_t *status = status_with_devices();
    json_t *device = json_array_get(json_object_get(status, "devices"), 1);
    ck_assert_str_eq(text_at(device, "device"), "opencl:0");
    ck_assert_str_eq(absence(status, "cuda"), "the driver shows no device");
    REQUIRE_CONTAINS(OUTPUT("status"), test_format("\nopencl:0 %s, ", text_at(device, "model")));
    test_daemon_stop(daemon, SIGTERM);
}

TEST(status_does_not_wait_for_a_slow_driver)
{
    use_driver(test_format("while (access(\"%s\", F_OK)) usleep(2000);", test_path("go")));
    pid_t daemon = SERVE(NULL);
    REQUIRE_CONTAINS(OUTPUT("status", "--wait", "100"),
                     "\nDevices:\nthe drivers have not answered yet\n");
    json_t *status = JSON("status");
    require_json(json_object_get(status, "ready"), "true");
    require_json(json_object_get(status, "devices"), "null");
    ck_assert_str_eq(text_at(status, "devices_error"), "the drivers have not answered yet");
    test_write("go", "");
    REQUIRE_CONTAINS(absence(status_with_devices(), "cuda"), "the CUDA driver lacks");
    test_daemon_stop(daemon, SIGTERM);
}

/* So that not even their own time limit ends them. Returns how many there are. */
static int freeze_builders(pid_t daemon)
{
    char *list = test_read(test_format("/proc/%d/task/%d/children", daemon, daemon), NULL);
    int count = 0;
    for (pid_t pid; (pid = (pid_t)strtol(list, &list, 10)) > 0;)
        if (strstr(RUN("cat", test_format("/proc/%d/comm", pid)).out, "builder"))
            count += kill(pid, SIGSTOP) == 0;
    return count;
}

static bool stop_once(void *daemon)
{
    if (*(pid_t *)daemon)
        kill(*(pid_t *)daemon, SIGTERM);
    *(pid_t *)daemon = 0;
    return false;
}

TEST(a_driver_that_hangs_changes_neither_readiness_nor_shutdown)
{
    use_driver("pause();");
    test_write("bad/ophost.yaml", "nonsense");
    pid_t daemon = SERVE("--strict", "--plugins", "bad", "--build-timeout", "100000");
    EXITS(0, "list");
    struct test_run run = EXITS(1, "status");
    REQUIRE_CONTAINS(run.out, "the drivers have not answered yet");
    REQUIRE_CONTAINS(run.err, "the daemon is not ready");

    /* The signal comes while a request waits, which must not start the asking again. */
    ck_assert_int_ge(freeze_builders(daemon), 1);
    pid_t to_stop = 0;
    oph_connection *connection;
    oph_error err;
    REQUIRE_OK(oph_connect(
        OPH_CONNECT_OPTIONS(.interrupt = stop_once, .interrupt_arg = &to_stop, .wait_s = -1),
        &connection, &err));
    to_stop = daemon;
    REQUIRE_ERROR(oph_devices(connection, NULL, &err), OPH_UNAVAILABLE, "daemon");
    oph_disconnect(connection);
    ck_assert_int_eq(test_wait(daemon), 0);
}

TEST(a_driver_that_hangs_is_given_up_and_the_other_is_still_asked)
{
    use_driver("pause();");
    pid_t daemon = SERVE("--build-timeout", "6");
    json_t *status = status_with_devices();
    REQUIRE_CONTAINS(absence(status, "cuda"), "time limit");
    REQUIRE_CONTAINS(absence(status, "opencl"), "driver");
    ck_assert_ptr_null(strstr(absence(status, "opencl"), "time limit"));
    test_daemon_stop(daemon, SIGTERM);
}

TEST(a_driver_that_crashes_is_absent_and_its_words_stay_text)
{
    /* A sanitizer's handler would turn the fault into an exit. */
    use_driver("puts(\"\\033[2J\\xff\\nPlugins:\"); fflush(stdout); "
               "signal(SIGSEGV, SIG_DFL); *(volatile int *)0 = 0;");
    pid_t daemon = SERVE(NULL);
    REQUIRE_CONTAINS(absence(status_with_devices(), "cuda"), "died: Segmentation fault");
    REQUIRE_CONTAINS(OUTPUT("status"),
                     "\ncuda     none: the cuda driver failed: \\x1b[2J?\n         Plugins:\n");
    REQUIRE_CONTAINS(OUTPUT("check", marks), "not checked on cuda");
    test_daemon_stop(daemon, SIGTERM);
}

TEST(list_and_describe_show_devices_that_the_machine_lacks_too)
{
    use_no_devices();
    pid_t daemon = SERVE("--plugins", marks, "--plugins", testing);
    const char *text = OUTPUT("list");
    REQUIRE_CONTAINS(text, "  DEVICES          DESCRIPTION\n");
    REQUIRE_CONTAINS(text, "  marks    cpu,cuda,opencl  Adds the device's mark.\n");
    REQUIRE_CONTAINS(text, "  marks    opencl  ");
    REQUIRE_CONTAINS(text, "  testing  cpu  ");
    text = OUTPUT("describe", "mark");
    REQUIRE_CONTAINS(text, "\ndevices:\n  cpu, cuda, opencl\n");
    ck_assert_ptr_null(strstr(text, "also:"));
    REQUIRE_CONTAINS(OUTPUT("describe", "pid"), "\ndevices:\n  cpu\n");
    json_t *schema = json_object_get(JSON("describe", "mark_cuda"), "schema");
    require_json(json_object_get(schema, "devices"), "[\"cuda\"]");
    test_daemon_stop(daemon, SIGTERM);
}

TEST_EACH(run_runs_on_the_device_that_is_named, COUNT(test_marks))
{
    const struct test_mark *mark = &test_marks[_i];
    if (!test_use_device(mark->device))
        return;
    save_input();
    pid_t daemon = SERVE("--plugins", marks);
    require_marked(OUTPUT("run", "mark", "x.npy", "--device", mark->device), mark->added);
    require_marked(OUTPUT("run", "mark", "x.npy"), 10);
    ck_assert_str_eq(OUTPUT("infer", "mark", "int32[?]", "--device", mark->device),
                     "y: int32[?]\n");
    test_daemon_stop(daemon, SIGTERM);
}

TEST(run_finds_the_device_of_an_op_with_no_cpu_form_and_explains_bad_ones)
{
    test_use_device("cuda");
    save_input();
    pid_t daemon = SERVE("--plugins", marks);
    REQUIRE_CONTAINS(EXITS(2, "run", "mark", "x.npy", "--device", "gpu").err,
                     "expected cpu, cuda or opencl");
    REQUIRE_FAILURE("there is no device cuda:2", "run", "mark", "x.npy", "--device", "cuda:2");
    REQUIRE_FAILURE("no implementation for cpu, only for cuda", "run", "mark_cuda", "x.npy",
                    "--device", "cpu");
    REQUIRE_FAILURE("OpenCL", "run", "mark_opencl", "x.npy");
    require_marked(OUTPUT("run", "mark_cuda", "x.npy"), 20);
    test_daemon_stop(daemon, SIGTERM);
}

TEST(check_names_what_it_could_not_check)
{
    use_no_devices();
    const char *text = OUTPUT("check", marks);
    REQUIRE_CONTAINS(text, "ok       marks ");
    REQUIRE_CONTAINS(text, "\n    not checked on cuda: mark, mark_cuda\n"
                           "      the driver shows no device\n"
                           "    not checked on opencl: mark, mark_opencl\n");
    json_t *plugin = first_of(JSON("check", marks), "plugins");
    require_json(first_of(plugin, "unchecked"),
                 "{\"device\": \"cuda\", \"ops\": [\"mark\", \"mark_cuda\"], "
                 "\"reason\": \"the driver shows no device\"}");
    require_json(json_object_get(first_of(JSON("check", testing), "plugins"), "unchecked"), "[]");
}

TEST(check_leaves_nothing_out_where_every_device_is_there)
{
    if (!test_use_device("opencl"))
        return;
    test_use_gpus(1);
    json_t *plugin = first_of(JSON("check", marks), "plugins");
    require_json(json_object_get(plugin, "unchecked"), "[]");
}

/* A load builds only the first dtype, and a warm-up only the CPU's forms. */
TEST_EACH(check_finds_an_error_in_a_later_dtype_of_device_code, 2)
{
    const char *kind = _i ? "opencl" : "cuda", *source = _i ? "form.cl" : "form.c";
    if (!test_use_device(kind))
        return;
    test_write("late/ophost.yaml",
               test_format("ops:\n  late:\n    types: {T: [int32, int64]}\n"
                           "    inputs: {x: 'T[N]'}\n    outputs: {y: 'T[N]'}\n    devices:\n"
                           "      cpu: {args: ptr y, sources: [cpu.c]}\n"
                           "      %s: {args: ptr y, sources: [%s]%s}\n",
                           kind, source, _i ? ", grid: N" : ""));
    test_write("late/cpu.c", "void late(void *y) {}\n");
    test_write(test_format("late/%s", source),
               test_format("%s\ntypedef char oops[sizeof(DTYPE_X) == 8 ? -1 : 1];\n%s {}\n",
                           _i ? "" : "#include <stdint.h>",
                           _i ? "__kernel void late(__global DTYPE_Y *y)" : "void late(void *y)"));
    EXITS(0, "describe", "late", "--plugins", "late");
    const char *text = EXITS(1, "check", "late").out;
    REQUIRE_CONTAINS(text, "failed   late ");
    REQUIRE_CONTAINS(text, test_format("T=int64;@%s:0", kind));
    REQUIRE_CONTAINS(text, test_format("late/%s:2:", source));
    REQUIRE_CONTAINS(text, "oops");
    use_no_devices();
    REQUIRE_CONTAINS(OUTPUT("check", "late"), test_format("not checked on %s: late\n", kind));
}

TEST(header_declares_the_host_functions_of_every_device)
{
    use_no_devices();
    EXITS(0, "header", marks, "-o", "marks.h");
    const char *text = test_read("marks.h", NULL);
    REQUIRE_CONTAINS(text, "/* mark: Adds the device's mark. */\nint mark(");
    REQUIRE_CONTAINS(text, "/* mark on cuda: Adds the device's mark. */\nint mark_cuda(");
    REQUIRE_CONTAINS(text, "/* mark_opencl on opencl */\n/* mark_cl has the form that \"args\"");
    ck_assert_ptr_null(strstr(text, "int mark_opencl("));
    struct test_run run = RUN("cc", "-fsyntax-only", "-Werror=missing-prototypes", "-include",
                              "marks.h", ("-I" TEST_SOURCE_DIR "/plugins/include"),
                              (TEST_MARKS "/cpu.c"), (TEST_MARKS "/cuda.c"));
    REQUIRE(run.status == 0, "%s", run.err);
}

TEST(build_needs_an_opencl_device_and_then_writes_nothing)
{
    use_no_devices();
    REQUIRE_FAILURE("op \"mark\" can be built for opencl only on a machine with such a device",
                    "build", marks, "-o", "built");
    ck_assert_int_ne(access("built", F_OK), 0);
}

TEST(a_built_plugin_runs_on_each_device_with_no_compiler)
{
    if (!test_use_device("opencl"))
        return;
    test_use_gpus(2);
    const char *text = OUTPUT("build", marks, "-o", "built");
    REQUIRE_CONTAINS(text, ": 5 builds for native");
    REQUIRE_CONTAINS(text, ", with cuda and opencl\n");
    json_t *plugin = first_of(JSON("build", marks, "-o", "built"), "plugins");
    require_json(json_object_get(plugin, "devices"), "[\"cuda\", \"opencl\"]");

    setenv("CC", "false", 1);
    setenv("OPHOST_CACHE", test_path("another-cache"), 1);
    save_input();
    pid_t daemon = SERVE("--plugins", "built");
    for (const struct test_mark *mark = test_marks; mark < test_marks + COUNT(test_marks); mark++)
        require_marked(OUTPUT("run", "mark", "x.npy", "--device", mark->device), mark->added);
    require_marked(OUTPUT("run", "mark_opencl", "x.npy"), 40);
    test_daemon_stop(daemon, SIGTERM);

    use_no_devices();
    require_marked(OUTPUT("run", "mark", "x.npy", "--plugins", "built"), 10);
    REQUIRE_CONTAINS(OUTPUT("check", "built"), "not checked on opencl: mark, mark_opencl\n");
}
