/* What can be asked of an op without calling it: inference, support, its id, and its value. */
#include "model.h"

#include <inttypes.h>
#include <math.h>

#define PLUGIN BUILT_OPS("")
#define TEST_ONCE(name) TEST_SOME_WAYS(name, 1)
#define SPECS(...) ARRAY(const oph_spec *, __VA_ARGS__)

/* The outputs, or the error. */
static char *infer(oph_op *op, const oph_spec *const *inputs, size_t n_inputs)
{
    oph_spec outputs[MOST];
    size_t n_outputs = oph_op_output_count(op);
    if (oph_infer(op, inputs, n_inputs, outputs, n_outputs, NULL, &err) != OPH_OK)
        return err.message;
    char *text = "";
    for (size_t i = 0; i < n_outputs; i++) {
        text = test_format("%s%s%s", text, i ? " | " : "", show_spec(&outputs[i]));
        free(outputs[i].items);
    }
    return text;
}
#define INFERS(expected, op, ...) REQUIRE_TEXT(infer(op, SPECS(__VA_ARGS__)), expected)

static oph_spec *two(const char *first, const char *second)
{
    oph_spec *list = test_memory(3 * sizeof *list);
    list[1] = *spec(first);
    list[2] = *spec(second);
    list->items = list + 1;
    list->n_items = 2;
    return list;
}

static oph_spec *with_values(const oph_tensor *tensor)
{
    oph_spec *made = spec(show(tensor));
    *made->format = 0;
    made->data = tensor->data;
    return made;
}

TEST_ONCE(inference_gives_what_it_can_of_unknown_shapes)
{
    oph_op *add = BIND("add"), *like_first = BIND("like_first"), *pool = BIND("pool");
    INFERS("float32[?,3]", add, spec("float32[?,1]"), spec("float32[3]"));
    INFERS("float32[5,?]", add, spec("float32[?,?]"), spec("float32[5,1]"));
    INFERS("float32[*]", add, spec("float32[*]"), spec("float32[3]"));
    INFERS("int64[?,2] | bool[?,2] | int64[2]", like_first, spec("int64[?,2]"));
    INFERS("int64[*] | bool[*] | int64[2]", like_first, spec("int64[*]"));
    INFERS("uint8[?,3] | uint8[2,?,1,2]", pool, spec("float32[?,3]"));
    INFERS("float64[?]", BIND("copy_any"), spec("float64[?]"));
    INFERS("float32[4,2]", BIND("accumulate_in_place"), spec("float32[4,2]"), spec("float32[?,2]"));
    REQUIRE_CONTAINS(infer(add, SPECS(spec("float32[?,2]"), spec("float32[3]"))), "\"b\" has 3");
    REQUIRE_CONTAINS(infer(pool, SPECS(spec("float32[9,?]"))), "0 < H <= 8");
}

TEST_ONCE(an_outputs_format_is_the_first_inputs_where_the_ranks_allow)
{
    INFERS("int64[1,?,?,3] NHWC | bool[1,?,?,3] NHWC | int64[2]", BIND("like_first"),
           spec("int64[1,?,?,3] NHWC"));
    INFERS("float32[*] NCHW", BIND("copy_any"), spec("float32[*] NCHW"));
}

TEST_ONCE(lists_are_inferred)
{
    oph_op *concat = BIND("concat");
    INFERS("float32[5,4]", concat, two("float32[2,?]", "float32[3,4]"));
    INFERS("float32[?,4]", concat, two("float32[?,4]", "float32[3,?]"));
    INFERS("float32[?,4]", concat, two("float32[*]", "float32[3,4]"));
    INFERS("(float32[1,?]; float32[2,?])", BIND("split", ATTRS(INTS("sizes", 1, 2))),
           spec("float32[?,?]"));
    INFERS("(float32[0]; float32[1])", BIND("prefixes"), spec("float32[2]"));
    INFERS("(float32[?]; ...)", BIND("prefixes"), spec("float32[?]"));
    REQUIRE_CONTAINS(infer(concat, SPECS(two("float32[?,4]", "float32[?,5]"))), "xs");
}

TEST_ONCE(what_the_op_decides_is_unknown)
{
    INFERS("float32[?] | int64[2,?]", BIND("positives"), spec("float32[4]"));
    INFERS("bytes[2,3]", BIND("repeat_each"), spec("bytes[2,3]"));
    INFERS("bytes[?]", BIND("words"), spec("bytes[]"));
}

TEST_ONCE(hooks_answer_when_they_have_all_that_they_need)
{
    oph_op *tile = BIND("tile", ATTRS(INT("extra", 1))), *reshape = BIND("reshape");
    INFERS("float32[4,3]", tile, spec("float32[3]"));
    INFERS("float32[1000000001,1000000000]", tile, spec("float32[1000000000]"));
    INFERS("float32[?,?]", tile, spec("float32[?]"));
    REQUIRE_CONTAINS(infer(tile, SPECS(spec("float32[4611686018427387904]"))), "\"x\" overflows");
    REQUIRE_CONTAINS(infer(tile, SPECS(spec("float32[12]"))), "13 rows are unlucky");
    INFERS("float32[3,2]", reshape, spec("float32[6]"), with_values(t("int64[2] 3 2")));
    INFERS("float32[*]", reshape, spec("float32[6]"), spec("int64[2]"));
    INFERS("(float32[4]; float32[2])", BIND("chunks"), spec("float32[6]"),
           with_values(t("int64[2] 4 2")));
    INFERS("int64[2]", BIND("counter"), spec("float32[]"));
    GIVES("int64[] 0", "tally", .attrs = {STR("what", "tiles")});
    GIVES("int64[] 0", "tally", .attrs = {STR("what", "created")});
}

#define SUPPORTS(status, parts, op, ...)                                                           \
    REQUIRE_STATUS(oph_op_supports(op, SPECS(__VA_ARGS__), NULL, NULL, &err), status, parts)

TEST_ONCE(a_query_says_whether_an_op_takes_inputs_and_why_not)
{
    oph_op *pool = BIND("pool"), *root = BIND("root");
    SUPPORTS(OPH_OK, "", pool, spec("float32[?,3]"));
    SUPPORTS(OPH_INVALID_ARGUMENT, "\"x\" & int64 & float32", pool, spec("int64[2,3]"));
    SUPPORTS(OPH_INVALID_ARGUMENT, "\"x\" & rank 3", pool, spec("float32[?,?,?]"));
    SUPPORTS(OPH_INVALID_ARGUMENT, "0 < H <= 8", pool, spec("float32[9,3]"));
    SUPPORTS(OPH_INVALID_ARGUMENT, "unlucky", BIND("tile"), spec("float32[13]"));
    SUPPORTS(OPH_OK, "", root, spec("float32[]"));
    SUPPORTS(OPH_OK, "", root, with_values(t("float32[] 4")));
    SUPPORTS(OPH_INVALID_ARGUMENT, "no root", root, with_values(t("float32[] -4")));
    oph_spec *elsewhere = spec("float32[2,3]");
    elsewhere->device = (oph_device){OPH_DEVICE_CUDA, 0};
    SUPPORTS(OPH_INVALID_ARGUMENT, "no implementation for cuda & only for cpu", pool, elsewhere);
    elsewhere->device.device_type = 10;
    SUPPORTS(OPH_INVALID_ARGUMENT, "\"x\" & device", pool, elsewhere);
}

TEST_ONCE(an_id_finds_the_op_in_any_daemon)
{
    uint64_t id = oph_op_id(BIND("concat"));
    ck_assert_uint_ne(id, oph_op_id(BIND("split")));
    connection = test_connect_private(BUILT_OPS("lists"));
    oph_op *op = BIND(NULL, .id = id, ATTRS(INT("axis", 1)));
    REQUIRE_TEXT(oph_op_name(op), "concat");
    GIVES("float32[1,2] 1 1", .op = op, .in = {LIST(t("float32[1,1]"), t("float32[1,1]"))});
    char *json;
    REQUIRE_OK(oph_list(connection, &json, &err));
    REQUIRE_CONTAINS(json, test_format("%" PRIu64, id));
    free(json);
    REQUIRE_STATUS(oph_bind_with(connection, OPH_BIND_OPTIONS(.id = id + 1), &op, &err),
                   OPH_NOT_FOUND, "");
    REQUIRE_STATUS(oph_bind_with(connection, OPH_BIND_OPTIONS(.name = NULL), &op, &err),
                   OPH_INVALID_ARGUMENT, "");
}

TEST_ONCE(ops_are_equal_and_hash_alike_when_their_values_are)
{
    /* Those in a row are equal. */
    oph_op *const ops[][2] = {
        {BIND("echo"), BIND("echo", ATTRS(INTS("counts", 1, 1), FLOAT("scale", 0.5)))},
        {BIND("echo", ATTRS(INT("scale", 2), INT("count", 1))),
         BIND("echo", ATTRS(INT("count", 1), FLOAT("scale", 2)))},
        {BIND("echo", ATTRS(FLOAT("scale", NAN))), BIND("echo", ATTRS(FLOAT("scale", NAN)))},
        {BIND("echo", ATTRS(FLOAT("scale", 0.1))), BIND("echo", ATTRS(FLOAT("scale", 0.1)))},
        {BIND("echo", ATTRS(FLOAT("scale", nextafter(0.1, 1))))},
        {BIND("echo", ATTRS(INTS("scales", 1, 2))), BIND("echo", ATTRS(FLOATS("scales", 1, 2)))},
        {BIND("echo", ATTRS(STRS("names", "a", "b")))},
        {BIND("echo", ATTRS(STRS("names", "ab")))},
        {BIND("echo", ATTRS(STRS("names", "a\", \"b")))},
        {BIND("echo", .precise = true)},
        {BIND("echo", .deterministic = true)},
        {BIND("total"), BIND("total", ATTRS(NO_INTS("names")))},
        {BIND("total", ATTRS(NO_INTS("weights")))},
        {BIND("add"), BIND(NULL, .id = oph_op_id(BIND("add")))},
        {BIND("add", .formats = "a=NHWC,b=NCHW"), BIND("add", .formats = "b=NCHW,a=NHWC")},
        {BIND("add", .formats = "a=NCHW,b=NHWC")}};
    for (size_t i = 0; i < COUNT(ops); i++) {
        for (size_t k = 0; k < COUNT(ops); k++) {
            const oph_op *a = ops[i][0], *b = ops[k][1] ?: ops[k][0];
            REQUIRE(oph_op_equal(a, b) == (i == k) &&
                        (oph_op_hash(a) == oph_op_hash(b)) == (i == k),
                    "%s and %s compare wrongly", oph_op_text(a), oph_op_text(b));
        }
    }
}

TEST_ONCE(an_op_prints_as_it_was_bound)
{
    REQUIRE_TEXT(oph_op_text(BIND("add")), "add()");
    REQUIRE_TEXT(oph_op_text(BIND("concat", .precise = true, .formats = "xs=NHWC")),
                 "concat(axis=0)[precise, xs=NHWC]");
    REQUIRE_TEXT(oph_op_text(BIND("total", ATTRS(INTS("weights", 2, 3), STRS("names", "a\"\n")))),
                 "total(weights=[2.0, 3.0], names=[\"a\\\"\\n\"])");
}
