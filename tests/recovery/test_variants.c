/* The daemon's side of variants and ids: which variant a bind gets, and what a reload builds. */
#include "protocol/address.h"
#include "protocol/hash.h"
#include "protocol/message.h"
#include "scene.h"

#include <poll.h>

static oph_error err;

/* The number shows the build: EDITION, then precise, deterministic, and two digits of N. */
static void write_sized(int edition, const char *guard)
{
    save("ops/sized/op.c",
         test_format("#include <ophost/op.h>\n"
                     "%s\n"
                     "#ifdef HIGH_PRECISION\n"
                     "#define PRECISE 1\n"
                     "#else\n"
                     "#define PRECISE 0\n"
                     "#endif\n"
                     "int sized(oph_context *ctx, const oph_tensor *x, oph_tensor *y)\n"
                     "{\n"
                     "    *(int64_t *)y->data = %d0000 + PRECISE * 1000 + DETERMINISTIC_MODE * 100"
                     " + DIM_N;\n"
                     "    return 0;\n"
                     "}\n",
                     guard, edition));
    if (access("ops/sized/ophost.yaml", F_OK) != 0)
        save("ops/sized/ophost.yaml", "sources: [op.c]\n"
                                      "ops:\n"
                                      "  sized:\n"
                                      "    specialize: shapes\n"
                                      "    types: {T: [float32, int32]}\n"
                                      "    inputs: {x: 'T[N]'}\n"
                                      "    outputs: {y: 'int64[]'}\n");
}

static int64_t call_sized(oph_op *op, enum way way, int64_t extent)
{
    static const float zeros[64];
    int64_t number = 0;
    oph_tensor x = oph_tensor_wrap(zeros, OPH_FLOAT32, 1, &extent);
    oph_tensor y = oph_tensor_wrap(&number, OPH_INT64, 0, NULL), *outputs[] = {&y};
    oph_call *submitted = NULL;
    REQUIRE_OK(way == EXECUTE ? oph_execute(op, INPUTS(&x), outputs, 1, NULL, &err)
                              : oph_submit(op, INPUTS(&x), outputs, 1, NULL, &submitted, &err)
                                    ?: oph_wait(submitted, NULL, &err));
    return number;
}

TEST_BOTH_WAYS(a_reload_builds_and_keeps_the_modes_and_shapes_in_use)
{
    write_sized(1, "");
    struct scene scene = SERVE_SCENE(WAY, NULL);
    oph_op *plain = test_bind(scene.connection, "sized"), *exact = NULL;
    REQUIRE_OK(oph_bind_with(
        scene.connection, OPH_BIND_OPTIONS(.name = "sized", .precise = true, .deterministic = true),
        &exact, &err));
    ck_assert_int_eq(call_sized(plain, WAY, 3), 10003);
    ck_assert_int_eq(call_sized(exact, WAY, 5), 11105);

    write_sized(2, "#if DIM_N == 5 && defined HIGH_PRECISION\n#error not for five\n#endif");
    await_error(scene.connection, "sized", "not for five");
    ck_assert_int_eq(call_sized(plain, WAY, 3), 10003);

    /* Nobody uses this shape in this mode, so it is not built. */
    write_sized(3, "#if DIM_N == 3 && defined HIGH_PRECISION\n#error not for three\n#endif");
    WAIT_UNTIL(call_sized(exact, WAY, 5) == 31105);
    ck_assert_int_eq(call_sized(plain, WAY, 3), 30003);

    test_daemon_stop(scene.daemon, SIGTERM);
    START_DAEMON("--plugins", "ops");
    ck_assert_int_eq(call_sized(exact, WAY, 5), 31105);
    oph_op_free(exact);
}

TEST_BOTH_WAYS(an_op_can_stop_and_start_being_specialized)
{
    write_sized(1, "#ifndef DIM_N\n#define DIM_N 99\n#endif");
    struct scene scene = SERVE_SCENE(WAY, NULL);
    oph_op *op = NULL;
    REQUIRE_OK(oph_bind_with(scene.connection, OPH_BIND_OPTIONS(.name = "sized", .precise = true),
                             &op, &err));
    ck_assert_int_eq(call_sized(op, WAY, 3), 11003);
    char *manifest = test_read("ops/sized/ophost.yaml", NULL), *plain = test_format("%s", manifest);
    *strstr(plain, "specialize") = '#';
    save("ops/sized/ophost.yaml", plain);
    WAIT_UNTIL(call_sized(op, WAY, 3) == 11099);
    save("ops/sized/ophost.yaml", manifest);
    WAIT_UNTIL(call_sized(op, WAY, 3) == 11003);
    oph_op_free(op);
}

static int connect_bare(void)
{
    OPH_AUTO(oph_socket_name_fini) struct oph_socket_name name;
    int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(oph_socket_name_init(&name, test_address()));
    ck_assert_int_eq(connect(link, (struct sockaddr *)&name.name, name.size), 0);
    OPH_WRITER(hello);
    OPH_MESSAGE(welcome);
    oph_put_int(&hello, "protocol", OPH_PROTOCOL_VERSION);
    REQUIRE_OK(oph_message_send(link, &hello, NULL, 0, NULL, &err));
    REQUIRE_OK(oph_message_receive(link, -1, &welcome, NULL, &err));
    return link;
}

/* Gives the socket for the reply. */
static int send_bind(int link, const char *op, const char *variant)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    OPH_WRITER(empty);
    OPH_WRITER(request);
    oph_put_str(&request, "call", "bind");
    oph_put_str(&request, "op", op);
    oph_put_str(&request, "variant", variant);
    REQUIRE_OK(oph_message_send(ends[0], &request, NULL, 0, NULL, &err));
    REQUIRE_OK(oph_message_send(link, &empty, &ends[1], 1, NULL, &err));
    close(ends[1]);
    return ends[0];
}

/* On a connection of its own, whose worker has no other. */
static const char *variant_for(const char *op, const char *asked)
{
    OPH_AUTO_CLOSE int link = connect_bare();
    OPH_AUTO_CLOSE int socket = send_bind(link, op, asked);
    OPH_MESSAGE(reply);
    REQUIRE_OK(oph_message_receive(socket, -1, &reply, NULL, &err));
    REQUIRE_OK(oph_get_error(&reply.root, &err));
    msgpack_object_array entries = oph_get_array(&reply.root, "entries");
    ck_assert_uint_eq(entries.size, 1);
    return test_format("%s", oph_get_str(entries.ptr, "variant"));
}

TEST(a_bind_gets_the_nearest_variant_that_the_version_has)
{
    write_sized(1, "");
    save("ops/rows/ophost.yaml", "code: 'void rows(void) {}'\n"
                                 "ops:\n"
                                 "  rows:\n"
                                 "    args: ''\n"
                                 "    inputs: {x: 'any[*]'}\n"
                                 "    outputs: {y: 'any[*]'}\n"
                                 "    signatures:\n"
                                 "      - {x: float32, y: float32}\n"
                                 "      - {x: float16 NCHW, y: int64 ND}\n");
    START_DAEMON("--plugins", "ops");
    static const char *const cases[][3] = {
        {"sized", NULL, "T=float32;N=64"},
        {"sized", ";precise", "T=float32;precise;N=64"},
        {"sized", "T=int32;deterministic;N=0", "T=int32;deterministic;N=0"},
        {"sized", "T=int8;precise;N=3", "T=float32;precise;N=64"},
        {"sized", "T;N=3", "T=float32;N=64"},
        {"sized", "T=int32", "T=int32;N=64"},
        {"sized", "T=int32;M=3", "T=int32;N=64"},
        {"sized", "T=int32;N=3,M=3", "T=int32;N=64"},
        {"sized", "T=int32;N=03", "T=int32;N=64"},
        {"sized", "T=int32;N=-3", "T=int32;N=64"},
        {"sized", "T=int32;N=", "T=int32;N=64"},
        {"sized", "T=int32;N=99999999999999999999", "T=int32;N=64"},
        {"sized", "T=int32;precise=3", "T=int32;N=64"},
        {"rows", "float16:NCHW,int64:ND", "float16:NCHW,int64:ND"},
        {"rows", "float16:NCHW,int64:ND;N=3", "float16:NCHW,int64:ND"},
        {"rows", "float16:NHWC,int64:ND;precise", "float32:ND,float32:ND;precise"}};
    for (size_t i = 0; i < COUNT(cases); i++)
        ck_assert_str_eq(variant_for(cases[i][0], cases[i][1]), cases[i][2]);
}

TEST(a_version_takes_256_shapes_of_an_op)
{
    write_sized(1, "");
    START_DAEMON("--plugins", "ops");
    oph_connection *connection = test_connect();
    oph_op *op = test_bind(connection, "sized");
    ck_assert_int_eq(call_sized(op, EXECUTE, 1), 10001);

    /* A shape counts once it is asked for, so these are withdrawn without being built. */
    int link = connect_bare(), sockets[255];
    for (size_t i = 0; i < COUNT(sockets); i++)
        sockets[i] = send_bind(link, "sized", test_format("T=float32;N=%zu", 100 + i));
    int last = send_bind(link, "sized", "T=float32;N=2");
    OPH_MESSAGE(reply);
    REQUIRE_OK(oph_message_receive(last, -1, &reply, NULL, &err));
    REQUIRE_ERROR(oph_get_error(&reply.root, &err), OPH_LIMIT_EXCEEDED, "256 shapes");
    for (size_t i = 0; i < COUNT(sockets); i++) {
        OPH_MESSAGE(other);
        if (poll(&(struct pollfd){.fd = sockets[i], .events = POLLIN}, 1, 0) == 1)
            REQUIRE_OK(oph_message_receive(sockets[i], -1, &other, NULL, &err)
                           ?: oph_get_error(&other.root, &err));
        close(sockets[i]);
    }

    oph_tensor x = oph_tensor_wrap((float[2]){0}, OPH_FLOAT32, SHAPE(2)), *y = NULL;
    REQUIRE_ERROR(oph_execute(op, INPUTS(&x), &y, 1, NULL, &err), OPH_LIMIT_EXCEEDED, "256 shapes");
    ck_assert_int_eq(call_sized(op, EXECUTE, 1), 10001);
    ck_assert_int_eq(call_sized(op, EXECUTE, 64), 10064);
    ck_assert_str_eq(variant_for("sized", "T=int32;precise;N=1"), "T=int32;precise;N=1");

    write_sized(2, "");
    WAIT_UNTIL(call_sized(op, EXECUTE, 1) == 20001);
    ck_assert_int_eq(call_sized(op, EXECUTE, 2), 20002);
}

TEST(an_id_finds_its_op_unless_two_names_have_it)
{
    const char *name = "op_w3hq2io0iwf", *twin = "op_c0hemqukpnd";
    uint64_t id = oph_id_of_op(name);
    ck_assert_uint_eq(oph_id_of_op(twin), id);
    write_plugin("ops/mine", name, "1");
    START_DAEMON("--plugins", "ops");
    oph_connection *connection = test_connect();
    oph_op *op = NULL;
    REQUIRE_ERROR(oph_bind_with(connection, OPH_BIND_OPTIONS(.id = id + 1), &op, &err),
                  OPH_NOT_FOUND, test_format("%llu", (unsigned long long)id + 1));
    ck_assert_int_eq(json_integer_value(json_object_get(describe(connection, name), "id")), id);

    /* The same name twice is one op, which the definition wins. */
    REQUIRE_OK(oph_define(connection, op_manifest(name, "2"), NULL, &err));
    REQUIRE_OK(oph_bind_with(connection, OPH_BIND_OPTIONS(.id = id), &op, &err));
    ck_assert_int_eq(test_result(op, 0) >> NUMBER_SHIFT, 2);
    oph_op_free(op);

    REQUIRE_OK(oph_define(connection, op_manifest(twin, "3"), NULL, &err));
    REQUIRE_ERROR(oph_bind_with(connection, OPH_BIND_OPTIONS(.id = id), &op, &err),
                  OPH_INVALID_ARGUMENT, twin);
    REQUIRE_CONTAINS(err.message, name);
    ck_assert_int_eq(test_result(test_bind(connection, twin), 0) >> NUMBER_SHIFT, 3);
}
