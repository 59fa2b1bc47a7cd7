/* Graphs from C and through the gateway. */
#include "gateway/peer.h"
#include "kernels.h"

/* The gradient of sum(scale(x) * top), where top is the greatest element. It has line ends. */
static const char graph[] =
    "\xef\xbb\xbf{\"inputs\": [{\"name\": \"x\", \"dtype\": \"float32\", \"shape\": [null]}],\r\n"
    "\t\"attrs\": [{\"name\": \"gain\", \"default\": 1.0}],\n"
    " \"nodes\": [{\"op\": \"mul\", \"inputs\": [\"x\", \"gain\"], \"outputs\": [\"a\"]},\n"
    "  {\"call\": \"top_k\", \"inputs\": [\"a\"], \"attrs\": {\"k\": 1}, \"outputs\": [\"top\", "
    "\"at\"]},\n"
    "  {\"call\": \"scale\", \"inputs\": [\"x\"], \"outputs\": [\"b\"]},\n"
    "  {\"op\": \"mul\", \"inputs\": [\"b\", \"top\"], \"outputs\": [\"y\"]},\n"
    "  {\"op\": \"grad\", \"inputs\": [\"y\"], \"by\": [\"b\"], \"outputs\": [\"d\"]},\n"
    "  {\"op\": \"add\", \"inputs\": [\"y\", \"d\"], \"outputs\": [\"z\"]}],\n"
    " \"outputs\": [\"z\"]}\n";

static float first_of(oph_op *op)
{
    float values[] = {1, 5, 2};
    oph_tensor x = oph_tensor_wrap(values, OPH_FLOAT32, SHAPE(3)), *z = NULL;
    oph_error err;
    REQUIRE_OK(oph_execute(op, INPUTS(&x), &z, 1, NULL, &err));
    float first = *(float *)z->data;
    oph_tensor_free(z);
    return first;
}

TEST(a_graph_is_an_op_that_follows_its_own)
{
    test_write("mine.py", TIMES("scale", 3));
    oph_connection *host = test_connect_private("mine.py");
    oph_attr gain = {"gain", OPH_ATTR_FLOAT, {.f = 2}};
    oph_op *op, *again;
    oph_error err;
    REQUIRE_OK(oph_bind_with(host, OPH_BIND_OPTIONS(.graph = graph, .attrs = &gain, .n_attrs = 1),
                             &op, &err));
    REQUIRE_OK(oph_bind_with(host, OPH_BIND_OPTIONS(.graph = graph), &again, &err));
    ck_assert_str_eq(oph_op_name(op), oph_op_name(again));
    ck_assert(first_of(op) == 40 && first_of(again) == 20);
    char *plan;
    REQUIRE_OK(oph_op_plan(op, &plan, &err));
    ck_assert_uint_eq(json_array_size(json_object_get(test_parse(plan), "steps")), 3);
    REQUIRE_ERROR(oph_op_plan(test_bind(host, "scale"), &plan, &err), OPH_INVALID_ARGUMENT,
                  "no graph");

    save_by_rename("mine.py", TIMES("scale", 4));
    WAIT_UNTIL(first_of(op) == 50);
    oph_op_free(again);
    oph_op_free(op);
}

TEST(a_graph_names_an_op_that_is_missing_and_is_in_no_plugin)
{
    await_ready(START_DAEMON(NULL));
    oph_connection *host = test_connect();
    oph_op *op;
    oph_error err;
    REQUIRE_ERROR(oph_bind_with(host, OPH_BIND_OPTIONS(.graph = graph), &op, &err), OPH_BUILD_ERROR,
                  "no op \"scale\"");
    test_write("mine/ophost.yaml", "graph: '{}'\n");
    REQUIRE_ERROR(oph_load(host, "mine", NULL, &err), OPH_BUILD_ERROR, "not in a plugin");
}

#define EVALUATE(input)                                                                            \
    "{'call': 'evaluate', 'inputs': [{'dtype': 'int8', 'shape': [2], 'data': 'x:0305'}], "         \
    "'graph': '"                                                                                   \
    "{\\'inputs\\': [{\\'name\\': \\'x\\', \\'dtype\\': \\'int8\\', \\'shape\\': [null]}], "       \
    "\\'nodes\\': "                                                                                \
    "[{\\'op\\': \\'mul\\', \\'inputs\\': [\\'x\\', \\'" input                                     \
    "\\'], \\'outputs\\': [\\'y\\']}], \\'outputs\\': [\\'y\\']}'}"

TEST(a_peer_evaluates_a_graph_and_is_refused_a_cycle)
{
    await_ready(START_DAEMON(NULL));
    int peer = peer_open();
    for (int twice = 0; twice < 2; twice++) {
        require_outputs(peer_ask(peer, EVALUATE("x")),
                        "[{'dtype': 'int8', 'shape': [2], 'data': 'x:0919'}]");
        require_refusal(peer_ask(peer, EVALUATE("y")), "build_error", "no cycle");
    }
}
