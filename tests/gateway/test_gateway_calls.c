/* Each call through the gateway, and the files that it may name. */
#include "peer.h"

#include <nanomsg/pubsub.h>
#include <sys/stat.h>

#define REVERSE "{'call': 'execute', 'op': 'reverse', "
#define FOUR_IN(file) "'inputs': [{'dtype': 'int16', 'shape': [4], 'shm': '" file "'}]"
#define FOUR_REVERSED "[{'dtype': 'int16', 'shape': [4], 'data': 'x:0400030002000100'}]"

static int start(void)
{
    START_READY(NULL);
    return peer_open();
}

static int16_t *make_four(const char *name, size_t size)
{
    return memcpy(shm_make(name, size), (int16_t[]){1, 2, 3, 4}, 8);
}

TEST(inline_data_comes_back_inline_with_the_version)
{
    int peer = start();
    json_t *reply = ASK(peer, REVERSE "'device': 'cpu', 'timeout': 20, 'inputs': "
                                      "[{'dtype': 'uint8', 'shape': [1, 3], 'data': 'x:010203'}]}");
    require_outputs(reply, "[{'dtype': 'uint8', 'shape': [1, 3], 'data': 'x:030201'}]");
    ck_assert_str_eq(text_of(reply, "version"),
                     text_of(ASK(peer, "{'call': 'describe', 'op': 'reverse'}"), "version"));
    require_outputs(
        ASK(peer, REVERSE "'inputs': [{'dtype': 'int64', 'shape': [2, 0], 'data': 'x:'}]}"),
        "[{'dtype': 'int64', 'shape': [2, 0], 'data': 'x:'}]");
}

TEST(shared_and_inline_tensors_mix_and_nothing_else_is_written)
{
    int peer = start();
    float *file = shm_make("frame-7", 8192);
    for (int i = 0; i < 2048; i++)
        file[i] = -1;
    file[1] = 3;
    require_outputs(ASK(peer, "{'call': 'execute', 'op': 'two', 'inputs': [{'dtype': 'float32', "
                              "'shape': [1], 'shm': 'frame-7', 'offset': 4}], 'outputs': [null, "
                              "{'shm': 'frame-7', 'offset': 4096, 'size': 64}]}"),
                    "[{'dtype': 'float32', 'shape': [1], 'data': 'x:00008040'}, "
                    "{'dtype': 'float32', 'shape': [1], 'shm': 'frame-7', 'offset': 4096}]");
    for (int i = 0; i < 2048; i++)
        REQUIRE(file[i] == (i == 1 ? 3 : i == 1024 ? 6 : -1), "element %d is %g", i, file[i]);
}

TEST(attributes_absent_inputs_and_open_shapes_reach_the_op)
{
    int peer = start();
    char *text = shm_make("text", 256);
    ASK(peer, "{'call': 'execute', 'op': 'describe', 'inputs': [null], 'outputs': [{'shm': "
              "'text'}], 'attrs': {'count': -3, 'scale': 2, 'flag': false, 'label': 'hi'}}");
    ck_assert_str_eq(text, "-1 -3 2 0 2 hi");
    require_refusal(ASK(peer, "{'call': 'execute', 'op': 'describe'}"), "invalid_argument",
                    "count");
    require_refusal(ASK(peer, "{'call': 'execute', 'op': 'fill'}"), "invalid_argument",
                    "give all of it as \"shape\"");
    require_outputs(
        ASK(peer, "{'call': 'execute', 'op': 'fill', 'outputs': [{'shape': [1, 2]}]}"),
        "[{'dtype': 'int64', 'shape': [1, 2], 'data': 'x:00000000000000000100000000000000'}]");
}

TEST(errors_of_ops_keep_their_kinds)
{
    int peer = start();
    require_refusal(ASK(peer, "%s", scalar_request("fail", 1, "")), "op_failed", "out of luck");
    require_refusal(ASK(peer, "%s", scalar_request("crash", 1, "")), "op_crashed", "SIGABRT");
    require_refusal(ASK(peer, "%s", scalar_request("sleep_ms", 60000, ", 'timeout': 0.3")),
                    "timeout", "deadline");
    require_refusal(ASK(peer, "%s", scalar_request("nowhere", 1, "")), "not_found", "nowhere");
    require_refusal(ASK(peer, "%s", scalar_request("pid", 1, ", 'device': 'cuda'")),
                    "invalid_argument", "cuda");
    require_refusal(ASK(peer, "%s", scalar_request("pid", 1, ", 'outputs': [null, null]")),
                    "invalid_argument", "2 outputs");
    require_refusal(ASK(peer, "{'call': 'evaluate'}"), "invalid_argument", "expected JSON text");
    require_service(peer);
}

TEST(an_error_that_quotes_other_bytes_is_still_utf8)
{
    int peer = start();
    nn_send(peer,
            "\x81\xa4"
            "call\xa2\xff\xfe",
            9, 0);
    require_refusal(peer_receive(peer), "not_found", "no call \"??\"");
}

TEST(list_describe_infer_status_and_stats_answer)
{
    int peer = start();
    require_service(peer);
    json_t *ops = json_object_get(ASK(peer, "{'call': 'list'}"), "ops"), *op;
    size_t index, n_found = 0;
    json_array_foreach (ops, index, op)
        n_found += !strcmp(text_of(op, "name"), "softmax") || !strcmp(text_of(op, "name"), "hold");
    ck_assert_uint_eq(n_found, 2);
    REQUIRE_CONTAINS(show(ASK(peer, "{'call': 'describe', 'op': 'hold'}")), "int32[2]");
    require_outputs(ASK(peer, "{'call': 'infer', 'op': 'add', 'inputs': [{'dtype': 'float32', "
                              "'shape': [null, 8]}, {'dtype': 'float32', 'shape': null}]}"),
                    "[{'dtype': 'float32', 'shape': [null, 8]}]");
    json_t *status = ASK(peer, "{'call': 'status'}");
    ck_assert(json_is_true(json_object_get(status, "ready")) && *text_of(status, "epoch"));
    REQUIRE_CONTAINS(show(ASK(peer, "{'call': 'stats'}")), "sleep_ms");
}

static void write_answer(const char *value)
{
    test_write("answer/ophost.yaml",
               test_format("code: 'void answer(char *y) { *y = %s; }'\n"
                           "ops: {answer: {outputs: {y: 'uint8[]'}, args: ptr y}}\n",
                           value));
}

static void await_event(int subscriber, const char *event, const char *plugin)
{
    json_t *got;
    while (strcmp(text_of(got = peer_receive(subscriber), "event"), event) != 0)
        continue;
    ck_assert_str_eq(text_of(got, "plugin"), plugin);
}

TEST(load_and_unload_hold_for_the_next_call_and_are_published)
{
    int peer = start(), subscriber = peer_open_as(AF_SP, NN_SUB, "events.sock");
    nn_setsockopt(subscriber, NN_SUB, NN_SUB_SUBSCRIBE, "", 0);
    /* A subscriber is not told when it has joined. */
    do
        ASK(peer, "%s", scalar_request("crash", 1, ""));
    while (nn_poll(&(struct nn_pollfd){subscriber, NN_POLLIN, 0}, 1, 100) != 1);
    await_event(subscriber, "crashed", "testing");

    const char *load = test_format("{'call': 'load', 'path': '%s'}", test_path("answer"));
    const char *call = "{'call': 'execute', 'op': 'answer'}";
    for (int value = 1; value <= 3; value++) {
        write_answer(test_format("%d", value));
        REQUIRE_CONTAINS(show(ASK(peer, "%s", load)), "serving");
        require_outputs(ASK(peer, "%s", call),
                        test_format("[{'dtype': 'uint8', 'shape': [], 'data': 'x:0%d'}]", value));
        await_event(subscriber, "loaded", "answer");
    }
    write_answer("undeclared");
    json_t *reply = ASK(peer, "%s", load);
    require_refusal(reply, "build_error", "undeclared");
    ck_assert_uint_eq(json_array_size(json_object_get(reply, "plugins")), 1);
    ck_assert_str_eq(show(ASK(peer, "{'call': 'unload', 'plugin': 'answer'}")), "{}");
    require_refusal(ASK(peer, "%s", call), "not_found", "answer");
    await_event(subscriber, "removed", "answer");
}

TEST(a_read_only_daemon_refuses_a_load_through_the_gateway_too)
{
    START_READY("--read-only");
    write_answer("1");
    require_refusal(ASK(peer_open(), "{'call': 'load', 'path': '%s'}", test_path("answer")),
                    "invalid_argument", "read-only");
}

TEST(only_plain_files_directly_in_the_folder_are_opened)
{
    int peer = start();
    test_write("address/outside", "12345678");
    test_write("address/shm/folder/inner", "12345678");
    ck_assert(symlink("../outside", address_path("shm/link")) == 0 &&
              mkfifo(address_path("shm/fifo"), 0600) == 0);
    const char *cases[][2] = {{"link", "symbolic link"},
                              {"fifo", "special file"},
                              {"folder", "a folder"},
                              {"folder/inner", "directly in"},
                              {"../outside", "directly in"},
                              {"..", "directly in"},
                              {".", "directly in"},
                              {"", "directly in"},
                              {address_path("outside"), "directly in"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        require_refusal(ASK(peer, REVERSE FOUR_IN("%s") "}", cases[i][0]), "invalid_argument",
                        cases[i][1]);
        const char *output = test_format(", 'outputs': [{'shm': '%s'}]", cases[i][0]);
        require_refusal(ASK(peer, "%s", scalar_request("pid", 0, output)), "invalid_argument",
                        cases[i][1]);
    }
    ck_assert_str_eq(test_read("address/outside", NULL), "12345678");
    require_refusal(ASK(peer, REVERSE FOUR_IN("missing") "}"), "not_found", "shm/missing");
}

TEST(places_that_do_not_fit_are_refused)
{
    int peer = start();
    make_four("a", 24);
    shm_make("empty", 0);
    ck_assert(link(address_path("shm/a"), address_path("shm/twin")) == 0);
    static const char *const cases[][2] = {
        {"'a', 'offset': 9", "multiple of 2"},
        {"'a', 'offset': 18", "has 24"},
        {"'a', 'offset': 9223372036854775806", "has 24"},
        {"'empty'", "has 0"},
        {"'a', 'offset': 8, 'size': 7", "takes 8 bytes, but size is 7"},
        {"'a', 'offset': 6", "overlaps inputs[0]"},
        {"'twin'", "overlaps inputs[0]"}};
    for (size_t i = 0; i < COUNT(cases); i++)
        require_refusal(ASK(peer, REVERSE FOUR_IN("a") ", 'outputs': [{'shm': %s}]}", cases[i][0]),
                        "invalid_argument", cases[i][1]);
    require_refusal(ASK(peer, "{'call': 'execute', 'op': 'two', 'inputs': [{'dtype': 'float32', "
                              "'shape': [1], 'shm': 'a'}], 'outputs': [{'shm': 'a', 'offset': 8}, "
                              "{'shm': 'twin', 'offset': 8}]}"),
                    "invalid_argument", "overlaps outputs[0]");
    require_outputs(ASK(peer, REVERSE "'inputs': [{'dtype': 'int64', 'shape': [0], 'shm': "
                                      "'empty'}], 'outputs': [{'shm': 'a', 'offset': 24}]}"),
                    "[{'dtype': 'int64', 'shape': [0], 'shm': 'a', 'offset': 24}]");
}

TEST(a_name_means_the_file_that_has_it_now)
{
    int peer = start();
    char *path = address_path("shm/a");
    shm_make("a", 8);
    ASK(peer, REVERSE FOUR_IN("a") "}");
    unlink(path);
    make_four("a", 8);
    require_outputs(ASK(peer, REVERSE FOUR_IN("a") "}"), FOUR_REVERSED);
    ck_assert(truncate(path, 1 << 20) == 0);
    ASK(peer, REVERSE FOUR_IN("a") ", 'outputs': [{'shm': 'a', 'offset': 65536}]}");
    REQUIRE(memcmp(test_read(path, NULL) + 65536, (int16_t[]){4, 3, 2, 1}, 8) == 0, "not reversed");
    ck_assert(truncate(path, 4) == 0);
    require_refusal(ASK(peer, REVERSE FOUR_IN("a") "}"), "invalid_argument", "has 4");
}

static bool maps_a_file(json_int_t pid)
{
    return strstr(test_read(test_format("/proc/%lld/maps", pid), NULL), "/address/shm/");
}

TEST(removed_files_are_let_go_without_another_call)
{
    int peer = start();
    pid_t gateway = gateway_pid();
    require_service(peer);
    json_t *workers = json_object_get(ASK(peer, "{'call': 'status'}"), "workers");
    json_int_t worker = json_integer_value(json_object_get(json_array_get(workers, 0), "pid"));
    int n_fds = test_count_fds(gateway);
    enum {
        N_FILES = 300
    }; /* more than are kept mapped */
    for (int i = 0; i < N_FILES; i++) {
        make_four(test_format("%d", i), 8);
        require_outputs(ASK(peer, REVERSE FOUR_IN("%d") "}", i), FOUR_REVERSED);
    }
    ck_assert(maps_a_file(worker));
    ck_assert_int_lt(test_count_fds(gateway), n_fds + N_FILES / 2);
    for (int i = 0; i < N_FILES; i++)
        unlink(address_path(test_format("shm/%d", i)));
    WAIT_UNTIL(!maps_a_file(gateway) && !maps_a_file(worker) &&
               test_count_fds(gateway) <= n_fds + 4);
}
