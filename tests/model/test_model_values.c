/* Attributes, conditions, expressions, small dtypes and type lists. */
#include "model.h"

#define PLUGIN BUILT_OPS("values")
#define TEST_BOTH_WAYS(name) TEST_SOME_WAYS(name, 2)

static oph_attr table(const char *name, const oph_int_list *rows, size_t count)
{
    return (oph_attr){name, OPH_ATTR_INT_LIST_LIST, {.int_lists = {rows, (int64_t)count}}};
}
#define ROW(...) ((oph_int_list){ARRAY(int64_t, __VA_ARGS__)})
#define TABLE(name, ...) table(name, ARRAY(oph_int_list, __VA_ARGS__))

static char *pooled_types(void)
{
    char *text = "";
    for (size_t i = 0; i < 2; i++) {
        const char *shown = show(results[i]);
        text = test_format("%s%.*s", text, (int)strcspn(shown, " "), shown);
    }
    return text;
}

TEST_BOTH_WAYS(every_type_of_attribute_has_its_default)
{
    GIVES("bytes[] '1 -3 0.5 <a \"b\", c> [1;0;] [1;1;] [0.25;2;] [a;b c;] [1;2;] [] [3;]'", "echo",
          .in = {NULL});
}

TEST_BOTH_WAYS(every_type_of_attribute_arrives)
{
    GIVES("bytes[] '0 -9223372036854775808 3 <> [0;0;1;] [7;] [1;-2;] [;%s\n;] [4;] [5;6;7;]'",
          "echo",
          .attrs = {BOOL("flag", false), INT("count", INT64_MIN), INT("scale", 3), STR("name", ""),
                    BOOLS("flags", false, false, true), INTS("counts", 7), INTS("scales", 1, -2),
                    STRS("names", "", "%s\n")},
          .op = BIND("echo", ATTRS(TABLE("table", ROW(4), ROW(5, 6, 7)))));
    GIVES("bytes[] '1 -3 0.5 <a \"b\", c> [] [] [] []'", "echo",
          .attrs = {NO_INTS("flags"), NO_INTS("counts"), NO_INTS("scales"), NO_INTS("names"),
                    NO_INTS("table")});
}

TEST_BOTH_WAYS(bound_lists_are_copied_and_a_call_lays_its_own_over_them)
{
    double weights[] = {1, 2};
    char name[] = "abcd";
    oph_attr attrs[] = {{"weights", OPH_ATTR_FLOAT_LIST, {.floats = {weights, 2}}},
                        STRS("names", name)};
    oph_op *op = BIND("total", .attrs = attrs, .n_attrs = 2);
    weights[0] = 100;
    name[1] = 0;
    GIVES("float64[] 7", .op = op);
    GIVES("float64[] 106", .op = op, .attrs = {attrs[0]});
    weights[0] = 200; /* the same pointer and count as in the last call */
    GIVES("float64[] 206", .op = op, .attrs = {attrs[0]});
    GIVES("float64[] 7", .op = op);
    GIVES("float64[] 3", .op = BIND("total", ATTRS(INTS("weights", 1, 2))));
}

TEST_SOME_WAYS(a_queued_call_keeps_its_own_copy_of_a_list, 1)
{
    double weight;
    struct request request = {
        "total", .attrs = {{"weights", OPH_ATTR_FLOAT_LIST, {.floats = {&weight, 1}}}}};
    oph_call *calls[200];
    for (int i = 0; i < 200; i++) {
        weight = i;
        REQUIRE_OK(start_call(&request, &calls[i]));
    }
    for (int i = 0; i < 200; i++) {
        REQUIRE_OK(finish_call(&request, calls[i]));
        HOLDS(results[0], test_format("float64[] %d", i));
    }
}

TEST_BOTH_WAYS(the_lists_and_strings_of_a_call_have_32_kib)
{
    double *weights = test_memory(4097 * sizeof *weights);
    weights[3999] = 5;
    oph_attr many = {"weights", OPH_ATTR_FLOAT_LIST, {.floats = {weights, 4000}}};
    GIVES("float64[] 5", "total", .attrs = {many});
    const char *name = memset(test_memory(1000), 'x', 1000);
    REQUIRE_STATUS(CALL("total", .attrs = {many, STRS("names", name)}), OPH_LIMIT_EXCEEDED, "");
    many.value.floats.count = 4097;
    REQUIRE_STATUS(CALL("total", .attrs = {many}), OPH_LIMIT_EXCEEDED, "");
    many.value.floats.count = INT64_MAX;
    REQUIRE_STATUS(CALL("total", .attrs = {many}), OPH_LIMIT_EXCEEDED, "");
}

TEST_BOTH_WAYS(a_list_that_is_not_one_is_refused)
{
    REFUSES("counts", "echo", .attrs = {{"counts", OPH_ATTR_INT_LIST, {.ints = {NULL, 2}}}});
    REFUSES("counts", "echo",
            .attrs = {{"counts", OPH_ATTR_INT_LIST, {.ints = {(int64_t[]){1}, -1}}}});
    REFUSES("names", "echo", .attrs = {STRS("names", "a", NULL)});
    REFUSES("table", "echo", .attrs = {TABLE("table", ROW(1), {NULL, 1})});
    REFUSES("count", "echo", .attrs = {{"count", (oph_attr_type)99, {.i = 1}}});
}

TEST_BOTH_WAYS(shapes_come_from_lists_and_facts_about_tensors)
{
    WORKS("pool", .in = {t("float32[2,3]")});
    REQUIRE_TEXT(pooled_types(), "uint8[2,3]uint8[2,24,1,2]");
    WORKS("pool", .in = {t("float32[2,3]")},
          .attrs = {INTS("steps", 3, 2, 1), TABLE("pads", ROW(3, 5), ROW(0))});
    REQUIRE_TEXT(pooled_types(), "uint8[3,2]uint8[2,24,2,6]");
}

TEST_BOTH_WAYS(a_loose_call_is_refused_before_the_op_runs_with_what_came_and_was_expected)
{
    oph_tensor *x = t("float32[2,3]");
    REFUSES("weights & missing & list[float]", "total", .in = {NULL});
    REFUSES("stepz & \"steps\"", "pool", .in = {x}, .attrs = {INTS("stepz", 1, 1)});
    REFUSES("steps & list[float] & list[int]", "pool", .in = {x}, .attrs = {FLOATS("steps", 1, 1)});
    REFUSES("steps & type int & list[int]", "pool", .in = {x}, .attrs = {INT("steps", 1)});
    REFUSES("pads & list[list[int]]", "pool", .in = {x}, .attrs = {INTS("pads", 1, 1)});
    REFUSES("mode & list[str]", "pool", .in = {x}, .attrs = {STRS("mode", "max")});
    REFUSES("steps & twice", "pool", .in = {x}, .attrs = {INTS("steps", 1, 1), INTS("steps", 1)});
    REFUSES("2 inputs & 1", "pool", .in = {x, x});
    REFUSES("\"x\" & float64 & float32", "pool", .in = {t("float64[2,3]")});
    REFUSES("\"x\" & rank 1 & 2", "pool", .in = {t("float32[2]")});
    REFUSES("\"y\" & 4 & 3", "pool", .in = {x}, .out = {t("uint8[2,4]")});
    REFUSES("steps & 1", "pool", .in = {x}, .attrs = {INTS("steps", 1)});
    REFUSES("pads", "pool", .in = {x}, .attrs = {TABLE("pads", ROW(1))});
    REFUSES("zero", "pool", .in = {x}, .attrs = {INTS("steps", 0, 1)});
    REFUSES("overflow", "pool", .in = {x}, .attrs = {INTS("steps", INT64_MAX, 1)});
    GIVES("int64[] 0", "runs", .in = {NULL});
}

TEST_BOTH_WAYS(a_call_must_meet_each_condition)
{
    oph_tensor *odd = t("float32[8,3]"), *even = t("float32[1,2]");
    WORKS("pool", .in = {odd}, .attrs = {STR("mode", "max")});
    WORKS("pool", .in = {even}, .attrs = {STR("mode", "max"), BOOL("strict", true)});
    REFUSES("0 < H <= 8 & 9", "pool", .in = {t("float32[9,3]")});
    REFUSES("0 < H <= 8", "pool", .in = {t("float32[0,3]")});
    REFUSES("mode in & maximum", "pool", .in = {odd}, .attrs = {STR("mode", "maximum")});
    REFUSES("not strict", "pool", .in = {odd}, .attrs = {STR("mode", "max"), BOOL("strict", true)});
    REFUSES("not strict", "pool", .in = {even}, .attrs = {BOOL("strict", true)});
    GIVES("int64[] 2", "runs", .in = {NULL});
}

static void define_with(const char *keys)
{
    REQUIRE_OK(oph_define(connection,
                          test_format("code: 'void changing(void) {}'\n"
                                      "ops: {changing: {args: '', %s}}",
                                      keys),
                          NULL, &err));
}

TEST_BOTH_WAYS(a_reload_that_changes_the_schema_holds_for_an_op_that_is_bound)
{
    define_with("inputs: {x: 'float32[N]'}, attrs: {sizes: 'list[int]'},"
                "outputs: {y: {type: 'int32[sizes[0]]', init: 1}}");
    oph_op *op = BIND("changing", ATTRS(INTS("sizes", 2, 3)));
    oph_tensor *x = t("float32[1]");
    GIVES("int32[2] 1 1", .op = op, .in = {x});
    define_with("inputs: {x: 'float32[N]'}, attrs: {sizes: 'list[int]'},"
                "outputs: {y: {type: 'int64[sizes[i]]', init: 2, list: true, count: len(sizes)}}");
    GIVES("(int64[2] 2 2; int64[3] 2 2 2)", .op = op, .in = {x});
    define_with("inputs: {x: 'float32[N]'}, attrs: {sizes: 'list[int]'}, requires: N > 1,"
                "outputs: {y: 'int32[0]'}");
    REFUSES("N > 1", .op = op, .in = {x});
    define_with("inputs: {x: 'float32[N]'}, attrs: {sizes: 'list[str]'}, outputs: {y: 'int32[0]'}");
    REFUSES("sizes & list[int] & list[str]", .op = op, .in = {x});
}

TEST_BOTH_WAYS(an_input_that_a_reload_makes_mutable_is_not_written_unasked)
{
    static const float constant[1] = {1};
    oph_tensor x = oph_tensor_wrap(constant, OPH_FLOAT32, SHAPE(1));
    define_with("inputs: {x: 'float32[N]'}");
    oph_op *op = BIND("changing");
    WORKS(.op = op, .in = {&x});
    define_with("inputs: {x: {type: 'float32[N]', mutable: true}}");
    REFUSES("\"x\" & mutable & bind", .op = op, .in = {&x});
    WORKS(.op = op, .in = {t("float32[1]")}, .read_only = ~UINT64_C(1));
    WORKS(.op = BIND("changing"), .in = {t("float32[1]")});
}

TEST_WAYS(each_8_bit_float_keeps_its_dtype_and_bits)
{
    for (int code = OPH_CODE_FLOAT8_E3M4; code <= OPH_CODE_FLOAT8_E8M0FNU; code++) {
        const char *name = oph_dtype_name(OPH_DTYPE(code, 8));
        GIVES(test_format("%s[3] 255 128 0 | int64[] %d", name, code), "reverse8",
              .in = {t("%s[3] 0 128 255", name)});
    }
    GIVES("float8_e5m2[2] 3 1 | int64[] 12", "reverse8",
          .in = {view(t("float8_e5m2[4]"), 0, SHAPE(2), STRIDES(2))});
    REFUSES("\"x\" & uint8", "reverse8", .in = {t("uint8[1]")});
}

TEST_WAYS(packed_elements_are_counted_by_the_shape_and_start_in_the_low_bits)
{
    const char *const names[] = {"int4", "uint4", "float4_e2m1fn"};
    for (size_t i = 0; i < COUNT(names); i++)
        GIVES(test_format("%s[2,3] 86 52 18 | uint8[2,3] 1 2 3 4 5 6", names[i]), "reverse4",
              .in = {t("%s[2,3] 0x21 0x43 0x65", names[i])});
    GIVES("int4[3] 35 1 | uint8[3] 1 2 3", "reverse4", .in = {t("int4[3] 0x21 0x03")},
          .out = {t("int4[3] 0 0")});
    ck_assert_uint_eq(oph_tensor_size_bytes(results[0]), 2);
    GIVES("int4[] 5 | uint8[] 5", "reverse4", .in = {t("int4[] 5")});
    GIVES("int4[0] | uint8[0]", "reverse4", .in = {t("int4[0]")});

    oph_tensor *large = t("uint4[2000]"), *reversed = t("uint4[2000]");
    WORKS("reverse4", .in = {large}, .out = {reversed});
    WORKS("reverse4", .in = {reversed}, .out = {reversed});
    HOLDS(reversed, show(large));
    WORKS("reverse4", .in = {view(large, 0, SHAPE(2, 4), STRIDES(4, 1))});
    REFUSES("\"x\" & dense", "reverse4", .in = {view(large, 0, SHAPE(4), STRIDES(2))});
}

TEST_BOTH_WAYS(each_scalar_of_a_type_list_arrives_whole_or_is_refused)
{
    GIVES("bytes[] '-1 1 -1 1 -1 1 -1 1 2 1 1.5 0.75 5 1.5 9'", "scalars", .in = {NULL});
    GIVES("bytes[] '0 0 0 0 0 0 0 0 3 0 -3 -1.5 -7 -3 1099511627769'", "scalars",
          .attrs = {INT("n", 0), FLOAT("f", -3), INTS("pads", 0, -7, INT64_C(1) << 40)});
    REFUSES("-129 & int8", "scalars", .attrs = {INT("n", 129)});
    REFUSES("-1 & uint8", "scalars", .attrs = {INT("n", -1)});
    REFUSES("1e+300 & float", "scalars", .attrs = {FLOAT("f", 1e300)});
    REFUSES("1e-50 & float", "scalars", .attrs = {FLOAT("f", 1e-50)});
    REFUSES("4294967296 & int", "scalars", .attrs = {INTS("pads", 0, INT64_C(1) << 32)});
    REFUSES("pads", "scalars", .attrs = {INTS("pads", 0)});
}

TEST_WAYS(each_pointer_of_a_type_list_arrives)
{
    oph_tensor *x = t("float32[2,3]");
    GIVES("bytes[] '4 3 2 8 2 2 2 word 7' | float32[] 9", "pointers",
          .in = {x, LIST(x, t("float32[] 8"))});
    GIVES("bytes[] '4 3 2 -1 -1 0 6 other 7' | -", "pointers", .in = {x}, .skipped = 2,
          .attrs = {INTS("scales", 5, 6), STR("name", "other")});
}

TEST_WAYS(a_returned_value_or_an_output_may_be_the_status)
{
    GIVES("float64[] 1.25", "halve", .in = {t("float64[] 2.5")});
    GIVES("bool[] 1", "is_negative", .in = {t("float64[] -1")}, .out = {t("bool[] 0")});
    GIVES("int32[] 8 | int32[] 0", "report", .in = {t("int32[] 0")});
    FAILS("info & 3", "report", .in = {t("int32[] 3")});
    FAILS("info & 256", "report", .in = {t("int32[] 256")});
    GIVES("int32[] 8 | int32[] 0 | int32[] 0", "report_by_return", .in = {t("int32[] 0")});
    FAILS("info & -3", "report_by_return", .in = {t("int32[] 3")});
}

TEST_SOME_WAYS(any_number_of_64_optional_inputs_may_be_left_off, 1)
{
    const char *inputs = "";
    for (int i = 0; i < OPH_MAX_TENSORS; i++)
        inputs = test_format("%s      x%d: {type: 'any[]', optional: true}\n", inputs, i);
    REQUIRE_OK(oph_define(
        connection,
        test_format(
            "code: 'int count(void *a, void *b, void *z, int n) { return !!a + !!b + !!z != n; }'\n"
            "ops:\n  count:\n    args: ptr x0, ptr x1, ptr x63, int n\n"
            "    returns: status\n    attrs: {n: int}\n    inputs:\n%s",
            inputs),
        NULL, &err));
    const oph_tensor *given[OPH_MAX_TENSORS];
    for (size_t i = 0; i < OPH_MAX_TENSORS; i++)
        given[i] = t("int8[]");
    const int cases[][2] = {{64, 3}, {0, 0}, {63, 2}, {1, 1}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        oph_op *op = BIND("count", ATTRS(INT("n", cases[i][1])));
        for (int twice = 0; twice < 2; twice++)
            REQUIRE_OK(oph_execute(op, given, (size_t)cases[i][0], NULL, 0, NULL, &err));
    }
}
