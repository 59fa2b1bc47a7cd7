/* What the graph compiler refuses, and that its work grows in step with a graph. */
#include "compile.h"
#include "daemon/compiler/graph.h"

#define INPUTS                                                                                     \
    "'inputs': [{'name': 'x', 'dtype': 'float32', 'shape': [null, 6]},"                            \
    " {'name': 'k', 'dtype': 'int8', 'shape': [4]}, {'name': 'b', 'dtype': 'bfloat16', 'shape': "  \
    "[4]}]"
#define NODES(nodes) "{" INPUTS ", 'nodes': [" nodes "], 'outputs': ['y']}"
#define Y(op, inputs, more)                                                                        \
    NODES("{'op': '" op "', 'inputs': [" inputs "], 'outputs': ['y']" more "}")

/* Its text has single quotes. */
static struct oph_graph_source source_of(const char *text)
{
    char *json = test_format("%s", text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return (struct oph_graph_source){"g", .text = json};
}

static const char *const faults[][2] = {
    {"{'inputs': [", "it is no JSON"},
    {"[]", "expected a map"},
    {"{" INPUTS ", 'output': ['x']}", "no key \"output\""},
    {"{" INPUTS ", 'outputs': []}", "\"outputs\" has 0 items"},
    {"{'inputs': [{'name': 'x', 'dtype': 'float', 'shape': []}], 'outputs': ['x']}", "is no dtype"},
    {Y("neg", "'b'", ""), "y = neg(b): a standard op takes no bfloat16"},
    {Y("cast", "'b'", ", 'dtype': 'float32'"), "takes no bfloat16"},
    {Y("cast", "'x'", ", 'dtype': 'bytes'"), "takes no bytes"},
    {Y("sum", "'b'", ""), "takes no bfloat16"},
    {Y("split", "'b'", ", 'axis': 0"), "takes no bfloat16"},
    {Y("concat", "'b', 'k'", ", 'axis': 0"), "takes no bfloat16"},
    {Y("grad", "'b'", ", 'by': ['x']"), "only floats"},
    {"{'inputs': [{'name': 'a b', 'dtype': 'int8', 'shape': []}], 'outputs': ['x']}", "is no name"},
    {"{'inputs': [{'name': 'x', 'dtype': 'int8', 'shape': [-1]}], 'outputs': ['x']}",
     "is no extent"},
    {Y("add", "'x', 'y'", ""), "node 1 of the graph, y = add(x, y): \"y\" is not defined before"},
    {NODES("{'op': 'neg', 'inputs': ['y'], 'outputs': ['z']}, {'op': 'neg', 'inputs': ['z'], "
           "'outputs': ['y']}"),
     "no cycle"},
    {NODES("{'op': 'neg', 'inputs': ['k'], 'outputs': ['x']}"), "\"x\" is defined twice"},
    {Y("add", "'x', 'k'", ""), "the extents 6 and 4 differ"},
    {Y("add", "'x'", ""), "\"inputs\" has 1 items, expected 2"},
    {Y("add", "1, 2", ""), "none of its inputs is a tensor"},
    {Y("add", "'k', 300", ""), "does not fit int8"},
    {Y("xor", "'x', 1", ""), "must be an integer"},
    {Y("sigmod", "'x'", ""), "did you mean \"sigmoid\""},
    {Y("sum", "'x'", ", 'axes': [2]"), "2 is no axis"},
    {Y("sum", "'x'", ", 'axis': 1"), "no key \"axis\""},
    {Y("split", "'x'", ", 'axis': 1, 'sizes': [5]"), "the extents 6 and 5 differ"},
    {Y("concat", "'x', 'k'", ", 'axis': 0"), "the ranks 2 and 1 differ"},
    {Y("grad", "'x'", ", 'by': ['k']"), "only floats"},
    {Y("upstream", "'x'", ""), "no gradient reaches it"},
    {NODES("{'call': 'absent', 'inputs': ['x'], 'outputs': ['y']}"), "there is no op \"absent\""},
};

TEST_EACH(a_fault_is_named, COUNT(faults))
{
    struct oph_graph_source source = source_of(faults[_i][0]);
    oph_error err;
    REQUIRE_ERROR(oph_graph_read(&source, &(struct oph_graph_summary){0}, &err), OPH_BUILD_ERROR,
                  faults[_i][1]);
}

static struct oph_graph_source chain(size_t count, bool fuses)
{
    char *nodes = repeated(" ", 80 * count), *end = nodes;
    for (size_t i = 0; i < count; i++)
        end += sprintf(end, "{'op': '%s', 'inputs': ['v%zu'], 'outputs': ['v%zu']},",
                       i % 2 ? "tanh" : "neg", i, i + 1);
    return source_of(
        test_format("{'inputs': [{'name': 'v0', 'dtype': 'float32', 'shape': [null]}], 'fuse': %s,"
                    " 'nodes': [%s {'op': 'grad', 'inputs': ['v%zu'], 'by': ['v0'], 'outputs': "
                    "['d']}], 'outputs': ['d']}",
                    fuses ? "true" : "false", nodes, count));
}

TEST_EACH(the_code_grows_in_step_with_the_graph, 2)
{
    size_t sizes[2];
    oph_error err;
    for (size_t i = 0; i < 2; i++) {
        struct oph_graph_source source = chain(i ? 10000 : 1000, _i);
        struct oph_generated code;
        REQUIRE_OK(oph_graph_generate(&source, OPH_DEVICE_CPU, false, &code, &err));
        sizes[i] = strlen(code.host);
    }
    ck_assert_uint_lt(sizes[1], 11 * sizes[0]);
}

TEST(a_graph_past_the_limit_is_refused)
{
    struct oph_graph_source source = chain(OPH_MAX_GRAPH_NODES, true);
    oph_error err;
    REQUIRE_ERROR(oph_graph_read(&source, &(struct oph_graph_summary){0}, &err), OPH_BUILD_ERROR,
                  "16385 items, expected 0 to 16384");
}
