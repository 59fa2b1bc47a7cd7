/* How OpenCL's programs are built, cached and refused. */
#include "devices.h"

#define ADD_ONE "__kernel void add(__global int *x) { x[0] += 1; }\n"

const char *const device = "opencl";

void device_prepare(void)
{
}

static void write_plugin(const char *source, const char *keys)
{
    test_write("adder/add.cl", source);
    test_write("adder/ophost.yaml",
               test_format("sources: add.cl\n"
                           "ops:\n"
                           "  add:\n"
                           "    inputs: {x: {type: 'int32[1]', mutable: true}}\n"
                           "    devices:\n"
                           "      opencl: {args: ptr x, grid: 1, %s}\n",
                           keys));
}

static int32_t added(void)
{
    int32_t value = 0;
    oph_tensor x = oph_tensor_wrap(&value, OPH_INT32, SHAPE(1));
    REQUIRE_OK(oph_execute(test_bind(host, "add"), INPUTS(&x), NULL, 0, NULL, &err));
    return value;
}

static const struct {
    const char *source, *keys, *said[2];
} refusals[] = {
    {"\n\n__kernel void add(__global int *x) { x[0] = nothing; }", "", {"add.cl:3", "nothing"}},
    {ADD_ONE, "function: subtract", {"ophost.yaml:6", "subtract"}},
    {"__kernel void add(__global int *x, long n) {}", "", {"ophost.yaml:6", "2"}},
    {"__kernel void add(long x) {}", "", {"ophost.yaml:6", "long"}},
    {"#include \"absent.h\"\n" ADD_ONE, "", {"add.cl:1", "absent.h"}},
    {ADD_ONE, "flags: -cl-nonsense", {"OpenCL", "-cl-nonsense"}},
};

TEST_EACH(a_program_that_is_wrong_is_refused_with_its_place, COUNT(refusals))
{
    write_plugin(refusals[_i].source, refusals[_i].keys);
    start("adder");
    oph_op *op;
    REQUIRE_ERROR(oph_bind(host, "add", NULL, 0, &op, &err), OPH_BUILD_ERROR, refusals[_i].said[0]);
    REQUIRE_CONTAINS(err.message, refusals[_i].said[1]);
}

TEST(a_source_may_have_a_bom_crlf_and_constants_with_spaces)
{
    write_plugin("\xef\xbb\xbf__kernel void add(__global DTYPE_X *x)\r\n{ x[0] += AMOUNT; }\r\n",
                 "constants: {AMOUNT: (3 + 4)}, flags: -cl-fast-relaxed-math");
    start("adder");
    REQUIRE(added() == 7, "it added %d", added());
}

TEST(an_edit_to_a_header_is_reloaded)
{
    test_write("adder/amount.h", "#define AMOUNT 2\n");
    write_plugin("#include \"amount.h\"\n__kernel void add(__global int *x) { *x += AMOUNT; }", "");
    start("adder");
    REQUIRE(added() == 2, "it added %d", added());
    test_write("adder/amount.h", "#define AMOUNT 30\n");
    WAIT_UNTIL(added() == 30);
}

static const char *built_files(void)
{
    return RUN("find", "cache", "-name", "*.so", "!", "-path", "*/scratch/*", "-printf", "%p %i\n")
        .out;
}

TEST(a_second_daemon_compiles_nothing)
{
    write_plugin(ADD_ONE, "");
    start("adder");
    REQUIRE(added() == 1, "it added %d", added());
    const char *first = built_files();
    REQUIRE_CONTAINS(first, ".so");
    test_disconnect(host);
    start("adder");
    REQUIRE(added() == 1 && strcmp(built_files(), first) == 0, "it was built again: %s",
            built_files());
}

TEST(a_plugin_that_is_built_ahead_needs_no_source_and_no_compiler)
{
    write_plugin(ADD_ONE, "");
    struct test_run run = RUN(TEST_OPHOST, "build", "adder", "-o", "built");
    REQUIRE(run.status == 0, "%s", run.err);
    test_remove_tree("adder");
    test_remove_tree("cache");
    setenv("CC", "false", 1);
    start("built");
    REQUIRE(added() == 1, "it added %d", added());
}

TEST(a_host_function_is_in_the_sandbox)
{
    test_write("outside", "");
    test_write("probe/ophost.yaml",
               test_format("code: |\n"
                           "  #include <errno.h>\n"
                           "  #include <fcntl.h>\n"
                           "  #include <sys/socket.h>\n"
                           "  int probe(void) {\n"
                           "    return (open(\"%s\", O_WRONLY) >= 0) +\n"
                           "           2 * (socket(AF_UNIX, SOCK_DGRAM, 0) >= 0); }\n"
                           "ops:\n"
                           "  probe:\n"
                           "    outputs: {allowed: 'int32[]'}\n"
                           "    devices: {opencl: {args: '', returns: int allowed}}\n",
                           test_path("outside")));
    start("probe");
    const json_t *sandbox = json_object_get(test_status(host), "sandbox");
    if (json_array_size(json_object_get(sandbox, "lacking")))
        return test_skip("this kernel has no whole sandbox");
    const oph_tensor *allowed = call("probe", NULL, 0, NULL);
    REQUIRE(*(int32_t *)allowed->data == 0, "it was allowed %d", *(int32_t *)allowed->data);
}
