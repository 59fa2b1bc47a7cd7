/* A program, a plugin and a state folder from release 0.1.0 go on working. */
#include "support/daemon.h"

#include <signal.h>

#define HERE TEST_SOURCE_DIR "/tests/promises"
#define LIBRARY TEST_BUILD_DIR "/lib/libophost.so.0"

static const char *output_of(struct test_run run)
{
    REQUIRE(run.status == 0, "%s", run.err);
    return run.out;
}

TEST(the_library_exports_what_it_did_and_only_what_its_headers_declare)
{
    REQUIRE_CONTAINS(output_of(RUN("readelf", "-d", LIBRARY)), "soname: [libophost.so.0]");
    char *exported = test_format("%s", output_of(RUN("nm", "-D", "--defined-only", LIBRARY)));
    int count = 0;
    for (char *rest = test_read(HERE "/symbols.txt", NULL), *name; *(name = strsep(&rest, "\n"));
         count++)
        REQUIRE_CONTAINS(exported, test_format(" T %s\n", name));
    ck_assert_int_ge(count, 52);

    const char *headers =
        test_format("%s%s", test_read(TEST_BUILD_DIR "/include/ophost/ophost.h", NULL),
                    test_read(TEST_BUILD_DIR "/include/ophost/types.h", NULL));
    for (const char *at = headers; (at = strstr(at, "\nOPH_API ")); at++) {
        const char *end = strchr(at, '('), *name = end;
        while (name[-1] != ' ' && name[-1] != '*' && name[-1] != '\n')
            name--;
        REQUIRE_CONTAINS(exported, test_format(" T %.*s@@", (int)(end - name), name));
    }
    for (const char *line; *(line = strsep(&exported, "\n"));) {
        const char *name = strrchr(line, ' ') + 1;
        if (!strstr(line, " A OPHOST_"))
            REQUIRE_CONTAINS(headers, test_format("%.*s(", (int)strcspn(name, "@"), name));
    }
}

#define PIN(type, field, offset) ck_assert_uint_eq(offsetof(type, field), offset)

/* A struct that starts with its size may grow at its end. */
TEST(the_public_structs_and_numbers_stay)
{
    PIN(oph_connect_options, address, 8);
    PIN(oph_connect_options, plugins, 16);
    PIN(oph_connect_options, n_plugins, 24);
    PIN(oph_connect_options, wait_s, 32);
    PIN(oph_connect_options, threads, 40);
    PIN(oph_connect_options, never_start, 44);
    PIN(oph_connect_options, interrupt, 48);
    PIN(oph_connect_options, interrupt_arg, 56);
    PIN(oph_bind_options, name, 8);
    PIN(oph_bind_options, id, 16);
    PIN(oph_bind_options, attrs, 24);
    PIN(oph_bind_options, n_attrs, 32);
    PIN(oph_bind_options, precise, 40);
    PIN(oph_bind_options, deterministic, 41);
    PIN(oph_bind_options, formats, 48);
    PIN(oph_bind_options, graph, 56);
    PIN(oph_call_options, timeout_s, 8);
    PIN(oph_call_options, attrs, 16);
    PIN(oph_call_options, n_attrs, 24);
    PIN(oph_call_options, out_specs, 32);
    PIN(oph_call_options, device, 40);
    PIN(oph_call_options, version, 48);
    PIN(oph_call_options, read_only_inputs, 56);
    PIN(oph_call_options, skipped_outputs, 64);
    PIN(oph_call_options, stream, 72);
    PIN(oph_call_options, cuda_ipc, 80);
    PIN(oph_spec, shape, 8);
    PIN(oph_spec, format, 264);
    PIN(oph_spec, device, 288);
    PIN(oph_spec, data, 296);
    PIN(oph_spec, items, 304);
    PIN(oph_attr, value, 16);
    PIN(oph_error, message, 4);
    ck_assert_uint_eq(sizeof(oph_spec), 320);
    ck_assert_uint_eq(sizeof(oph_attr), 32);
    ck_assert_uint_eq(sizeof(oph_error), 8192);
    ck_assert_int_eq(OPH_VERSION_SIZE, 64);
    ck_assert_int_eq(OPH_ATTR_INT_LIST_LIST, 8);
    const char *names = "";
    for (int code = 0; code <= 10; code++)
        names = test_format("%s %s", names, oph_status_name((oph_status)code));
    ck_assert_str_eq(names, " ok not_found invalid_argument build_error op_failed op_crashed "
                            "timeout state_lost unavailable limit_exceeded cancelled");
}

TEST(a_plugin_built_against_the_first_header_serves)
{
    START_DAEMON("--plugins", TEST_BUILD_DIR "/tests/promises/first", "--threads", "3");
    oph_connection *connection = test_connect();
    oph_tensor x = oph_tensor_wrap((float[]){0, 0, 0, 0, 0, 2.5F}, OPH_FLOAT32, SHAPE(2, 3));
    oph_tensor items[] = {oph_tensor_wrap(&(int64_t){5}, OPH_INT64, 0, NULL),
                          oph_tensor_wrap(&(int64_t){6}, OPH_INT64, 0, NULL)};
    struct {
        int64_t offsets[3];
        char chars[8];
    } strings = {{0, 3, 6}, "onetwo"};
    oph_tensor parts = oph_tensor_list_wrap(items, 2),
               words = oph_tensor_wrap(&strings, OPH_BYTES, SHAPE(2));
    oph_tensor *outputs[3] = {0};
    oph_error err;
    REQUIRE_OK(oph_execute(test_bind(connection, "report"), INPUTS(&x, NULL, &parts, &words),
                           outputs, 3, NULL, &err));
    size_t size;
    const char *text = oph_bytes_get(outputs[0], 0, &size);
    ck_assert_str_eq(
        test_format("%.*s", (int)size, text),
        "abi 1, x 2.5 of 2.32.1 on 1:0, shape 2:3 strides 3 offset 0, gap 0, parts 2:6, word two, "
        "attributes 1 0.5 3, state old, data # Its copy, scratch 96, threads 3, stream 0");
    ck_assert(oph_size(outputs[1]) == 4 && oph_size(outputs[2]) == 2);
    ck_assert(memcmp(outputs[1]->data, (int64_t[]){0, 1, 4, 9}, 32) == 0);
    ck_assert(memcmp(outputs[2]->data, (int64_t[]){7, 8}, 16) == 0);
    for (size_t i = 0; i < COUNT(outputs); i++)
        oph_tensor_free(outputs[i]);
    WAIT_UNTIL(strstr(test_read("daemon.log", NULL), "logged by the first header"));

    oph_op *refuse = test_bind(connection, "refuse");
    REQUIRE_ERROR(test_call(refuse, 1, &(int64_t){0}, NULL, &err), OPH_OP_FAILED, "its own fault");
    REQUIRE_ERROR(test_call(refuse, 0, &(int64_t){0}, NULL, &err), OPH_INVALID_ARGUMENT,
                  "the caller's");
}

static void require_call(oph_connection *connection, const char *op, int32_t ndim, int64_t expected,
                         const char *expected_version)
{
    int64_t result = 0;
    oph_tensor x = oph_tensor_wrap(&(int64_t){7}, OPH_INT64, ndim, (int64_t[]){1}),
               y = oph_tensor_wrap(&result, OPH_INT64, ndim, x.shape);
    char version[OPH_VERSION_SIZE];
    oph_error err;
    REQUIRE_OK(oph_execute(test_bind(connection, op), INPUTS(&x), &(oph_tensor *){&y}, 1,
                           OPH_CALL_OPTIONS(.version = version), &err));
    ck_assert_int_eq(result, expected);
    ck_assert_str_eq(version, expected_version);
}

/* The watched plugin is broken now, so only its last good pack can serve. */
TEST(the_released_state_folder_opens_whole)
{
    output_of(RUN("cp", "-R", HERE "/state", "kept"));
    test_write("watched/ophost.yaml", "ops: [");
    test_write("path", test_path("watched"));
    const char *pack =
        test_format("kept/last-good/watched-%.16s.pack", output_of(RUN("sha256sum", "path")));
    ck_assert_int_eq(rename("kept/last-good/watched-TAG.pack", pack), 0);
    pid_t daemon = START_DAEMON("--state", "kept", "--plugins", test_path("watched"));
    oph_connection *connection = test_connect();
    require_call(connection, "offset", 0, 26, "1.2.0+8a2724b50c91");
    require_call(connection, "square", 1, 49, "a655d07b7da1");
    require_call(connection, "negate", 0, -7, "d777ff403725");
    ck_assert_int_eq(test_daemon_stop(daemon, SIGTERM), 0);

    ck_assert_int_eq(rename(pack, "kept/last-good/watched-TAG.pack"), 0);
    ck_assert_str_eq(RUN("diff", "-r", "--exclude=lock", HERE "/state", "kept").out, "");
}
