/* The key `device`, and the call `devices`. */
#include "peer.h"
#include "support/drivers.h"

#define INLINE_INPUT "'inputs': [{'dtype': 'int32', 'shape': [2], 'data': 'x:0100000002000000'}]"

static int start(void)
{
    START_READY("--plugins", TEST_MARKS);
    return peer_open();
}

/* device is JSON. */
static json_t *ask_on(int peer, const char *call, const char *op, const char *device)
{
    return ASK(peer, "{'call': '%s', 'op': '%s', 'device': %s, " INLINE_INPUT "}", call, op,
               device);
}

static void require_marked(const json_t *reply, int32_t added)
{
    require_outputs(
        reply, test_format("[{'dtype': 'int32', 'shape': [2], 'data': 'x:%02x000000%02x000000'}]",
                           added + 1, added + 2));
}

TEST_EACH(inline_and_shared_tensors_reach_the_device_that_is_named, COUNT(test_marks))
{
    const struct test_mark *mark = &test_marks[_i];
    if (!test_use_device(mark->device))
        return;
    int peer = start();
    const char *device = test_format("'%s'", mark->device);
    for (int i = 0; i < 2; i++) { /* the same request but for the device, on the same worker */
        require_marked(ask_on(peer, "execute", "mark", device), mark->added);
        require_marked(ask_on(peer, "execute", "mark", "null"), 10);
    }
    require_outputs(ask_on(peer, "infer", "mark", device), "[{'dtype': 'int32', 'shape': [2]}]");
    require_member(ask_on(peer, "supports", "mark", device), "supported", "true");

    int32_t *file = shm_make("frame", 4096);
    for (int32_t i = 0; i < 1024; i++)
        file[i] = i;
    require_outputs(ASK(peer,
                        "{'call': 'execute', 'op': 'mark', 'device': %s, 'inputs': [{'dtype': "
                        "'int32', 'shape': [300], 'shm': 'frame', 'offset': 4}], 'outputs': "
                        "[{'shm': 'frame', 'offset': 2004}]}",
                        device),
                    "[{'dtype': 'int32', 'shape': [300], 'shm': 'frame', 'offset': 2004}]");
    for (int32_t i = 0; i < 1024; i++)
        REQUIRE(file[i] == (i > 500 && i <= 800 ? i - 500 + mark->added : i), "element %d is %d", i,
                file[i]);
}

TEST_EACH(a_bad_device_is_refused_and_calls_go_on, 2)
{
    const char *kind = _i ? "opencl" : "cuda", *other = _i ? "cuda" : "opencl";
    if (!test_use_device(kind))
        return;
    int peer = start();
    static const char *const bad_names[] = {"'gpu'",     "''",        "'CUDA'", "'cuda:'",
                                            "'cuda:-1'", "'cuda:64'", "'cpu:1'"};
    for (size_t i = 0; i < COUNT(bad_names); i++) {
        require_refusal(ask_on(peer, "execute", "mark", bad_names[i]), "invalid_argument",
                        "expected cpu, cuda or opencl");
        require_member(ask_on(peer, "supports", "mark", bad_names[i]), "supported", "false");
    }
    require_refusal(ask_on(peer, "execute", "mark", "0"), "invalid_argument", "device");
    require_refusal(ask_on(peer, "execute", "mark", test_format("'%s:63'", kind)), "unavailable",
                    test_format("there is no device %s:63", kind));
    require_refusal(ask_on(peer, "execute", "mark", test_format("'%s'", other)), "unavailable",
                    _i ? "CUDA" : "OpenCL");
    require_refusal(ask_on(peer, "execute", test_format("mark_%s", other), "null"), "unavailable",
                    _i ? "CUDA" : "OpenCL");

    const char *op = test_format("mark_%s", kind);
    const char *reason = test_format("no implementation for cpu, only for %s", kind);
    require_refusal(ask_on(peer, "execute", op, "'cpu'"), "invalid_argument", reason);
    require_refusal(ask_on(peer, "infer", op, "'cpu'"), "invalid_argument", reason);
    REQUIRE_CONTAINS(text_of(ask_on(peer, "supports", op, "'cpu'"), "reason"), reason);

    require_marked(ask_on(peer, "execute", op, "null"), _i ? 40 : 20);
    require_marked(ask_on(peer, "execute", "mark", "null"), 10);
    require_member(ASK(peer, "{'call': 'stats'}"), "crashes", "0");
}

TEST(a_peer_can_learn_the_devices_of_the_machine_and_of_an_op)
{
    test_use_device("cuda");
    int peer = start();
    json_t *reply = ASK(peer, "{'call': 'devices'}"), *devices = json_object_get(reply, "devices");
    ck_assert_uint_eq(json_array_size(devices), 3);
    require_member(json_array_get(devices, 2), "device", "'cuda:1'");
    REQUIRE_CONTAINS(text_of(json_object_get(reply, "absent"), "opencl"), "driver");
    reply = ASK(peer, "{'call': 'describe', 'op': 'mark'}");
    require_member(json_object_get(reply, "schema"), "devices", "['cpu', 'cuda', 'opencl']");
}
