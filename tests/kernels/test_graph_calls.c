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

static const char manifest[] =
    "code: |\n"
    "  #include <ophost/op.h>\n"
    "  #include <stdlib.h>\n"
    "  int head(oph_context *c, const oph_tensor *x, oph_tensor *y) {\n"
    "      memcpy(y->data, x->data, (size_t)oph_size(x));\n"
    "      return oph_set_dim(c, \"K\", *(int8_t *)x->data); }\n"
    "  void *make(oph_context *c) { return calloc(1, 1); }\n"
    "  void drop(void *state) { free(state); }\n"
    "  int add(oph_context *c, oph_tensor *x) {\n"
    "      *(int8_t *)x->data = *(int8_t *)oph_state(c) += *(int8_t *)x->data; return 0; }\n"
    "ops:\n"
    "  head: {inputs: {x: 'int8[N]'}, outputs: {y: 'int8[K <= N]'}}\n"
    "  add: {inputs: {x: {type: 'int8[N]', mutable: true}}, create: make, destroy: drop,\n"
    "        stateful: true}\n";

/* The nodes have single quotes, for which it gets `quote`. */
static char *graph_of(const char *nodes, const char *quote)
{
    const char *text = test_format("{'inputs': [{'name': 'x', 'dtype': 'int8', 'shape': [null]}], "
                                   "'nodes': [%s], 'outputs': ['y']}",
                                   nodes);
    char *json = test_format("%s%s", text, text), *end = json;
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, quote) : mempcpy(end, text, 1);
    *end = '\0';
    return json;
}

#define ADD(from, state, to) "{'call': 'add', 'inputs': ['" from "'], " state "'outputs': [" to "]}"
#define HEAD_SQUARED                                                                               \
    "{'call': 'head', 'inputs': ['x'], 'outputs': ['h']}, "                                        \
    "{'op': 'mul', 'inputs': ['h', 'h'], 'outputs': ['y']}"

static oph_status bind_nodes(oph_connection *host, const char *nodes, oph_op **out_op,
                             oph_error *err)
{
    return oph_bind_with(host, OPH_BIND_OPTIONS(.graph = graph_of(nodes, "\"")), out_op, err);
}

static int8_t result_for_two(oph_op *op)
{
    oph_tensor x = oph_tensor_wrap((int8_t[]){2}, OPH_INT8, SHAPE(1)), *y = NULL;
    oph_error err;
    REQUIRE_OK(oph_execute(op, INPUTS(&x), &y, 1, NULL, &err));
    ck_assert_int_eq(*(int8_t *)x.data, 2);
    int8_t result = *(int8_t *)y->data;
    oph_tensor_free(y);
    return result;
}

TEST(each_bound_graph_has_the_states_that_its_text_names)
{
    test_write("mine/ophost.yaml", manifest);
    oph_connection *host = test_connect_private("mine");
    const char *nodes = ADD("x", "'state': 'one', ", "'a'") ", " ADD(
        "x", "'state': 'other', ", "'unused'") ", " ADD("a", "'state': 'one', ", "'y'");
    oph_op *op, *again;
    oph_error err;
    REQUIRE_OK(bind_nodes(host, nodes, &op, &err));
    REQUIRE_OK(bind_nodes(host, nodes, &again, &err));
    ck_assert_int_eq(result_for_two(op), 4);
    ck_assert_int_eq(result_for_two(op), 12);
    ck_assert_int_eq(result_for_two(again), 4);
    oph_op_free(again);
    oph_op_free(op);
    REQUIRE_ERROR(bind_nodes(host, ADD("x", "", "'y'"), &op, &err), OPH_BUILD_ERROR,
                  "\"state\" must name");
    REQUIRE_ERROR(bind_nodes(host, ADD("x", "'state': 'one', ", ""), &op, &err), OPH_BUILD_ERROR,
                  "what becomes of it");
}

TEST(a_peer_gets_a_size_that_an_op_decides_and_no_state)
{
    test_write("mine/ophost.yaml", manifest);
    await_ready(START_DAEMON(NULL));
    oph_error err;
    REQUIRE_OK(oph_load(test_connect(), "mine", NULL, &err));
    int peer = peer_open();
    const char *request = "{'call': 'evaluate', 'graph': '%s', "
                          "'inputs': [{'dtype': 'int8', 'shape': [3], 'data': 'x:%s'}]}";
    require_outputs(ASK(peer, request, graph_of(HEAD_SQUARED, "\\'"), "020507"),
                    "[{'dtype': 'int8', 'shape': [2], 'data': 'x:0419'}]");
    require_outputs(ASK(peer, request, graph_of(HEAD_SQUARED, "\\'"), "030507"),
                    "[{'dtype': 'int8', 'shape': [3], 'data': 'x:091931'}]");
    require_refusal(
        ASK(peer, request, graph_of(ADD("x", "'state': 's', ", "'y'"), "\\'"), "020507"),
        "invalid_argument", "keeps no state");
}

TEST(the_graph_in_the_manual_runs)
{
    const char *text = strstr(test_read_page("graphs.md"), "```json\n");
    ck_assert_ptr_nonnull(text);
    text += strlen("```json\n");
    text = test_format("%.*s", (int)strcspn(text, "`"), text);
    await_ready(START_DAEMON(NULL));
    oph_connection *host = test_connect();
    oph_op *op;
    oph_error err;
    REQUIRE_OK(oph_bind_with(host, OPH_BIND_OPTIONS(.graph = text), &op, &err));
    float values[] = {1, 1, 1, 1};
    oph_tensor x = oph_tensor_wrap(values, OPH_FLOAT32, SHAPE(1, 4)), *y = NULL;
    REQUIRE_OK(oph_execute(op, INPUTS(&x), &y, 1, NULL, &err));
    ck_assert_float_eq_tol(*(float *)y->data, 0.25, 1e-6);
    oph_tensor_free(y);
    oph_op_free(op);
}
