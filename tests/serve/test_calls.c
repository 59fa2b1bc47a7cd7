/* Binding, attributes, inference, and calls that are refused or fail. */
#include "support/daemon.h"

#include <math.h>

#define INT_ATTR(key, number)                                                                      \
    {                                                                                              \
        key, OPH_ATTR_INT,                                                                         \
        {                                                                                          \
            .i = (number)                                                                          \
        }                                                                                          \
    }
#define STR_ATTR(key, text)                                                                        \
    {                                                                                              \
        key, OPH_ATTR_STR,                                                                         \
        {                                                                                          \
            .s = (text)                                                                            \
        }                                                                                          \
    }
#define ATTRS(...)                                                                                 \
    OPH_CALL_OPTIONS(.attrs = (oph_attr[]){__VA_ARGS__},                                           \
                     .n_attrs = sizeof((oph_attr[]){__VA_ARGS__}) / sizeof(oph_attr))

static oph_error err;
static float floats[64] = {1, 2, 3};

static oph_op *testing_op(const char *name)
{
    return test_bind(test_connect_private(TEST_OPS), name);
}

TEST(the_daemon_compiles_an_op_and_each_dtype_on_first_use)
{
    test_write("ops/twice/ophost.yaml", "sources: [twice.c]\n"
                                        "ops:\n"
                                        "  twice:\n"
                                        "    types: {T: [float32, int64]}\n"
                                        "    inputs: {x: 'T[N]'}\n"
                                        "    outputs: {y: 'T[N]'}\n");
    test_write("ops/twice/twice.c",
               "#include <ophost/op.h>\n"
               "int twice(oph_context *ctx, const oph_tensor *x, oph_tensor *y) {\n"
               "    for (int64_t i = 0; i < x->shape[0]; i++)\n"
               "        ((DTYPE_Y *)y->data)[i] = 2 * ((DTYPE_X *)x->data)[i];\n"
               "    return 0;\n"
               "}\n");
    oph_connection *connection = test_connect_private("ops");
    oph_op *op = test_bind(connection, "twice");
    int64_t integers[] = {INT64_C(1) << 60, -7};
    oph_tensor x = oph_tensor_wrap(floats, OPH_FLOAT32, SHAPE(3)), *y = NULL, *z = NULL;
    oph_tensor n = oph_tensor_wrap(integers, OPH_INT64, SHAPE(2));
    char version[OPH_VERSION_SIZE];
    REQUIRE_OK(oph_execute(op, INPUTS(&n), &z, 1, NULL, &err));
    REQUIRE_OK(oph_execute(op, INPUTS(&x), &y, 1, OPH_CALL_OPTIONS(.version = version), &err));
    const float *reals = y->data;
    ck_assert(reals[0] == 2 && reals[1] == 4 && reals[2] == 6);
    const int64_t *doubled = z->data;
    ck_assert(doubled[0] == INT64_C(1) << 61 && doubled[1] == -14);

    char *json;
    REQUIRE_OK(oph_describe(connection, "twice", &json, &err));
    ck_assert_str_eq(json_string_value(json_object_get(test_parse(json), "version")), version);
    ck_assert_uint_eq(strlen(version), 12);
    oph_tensor_free(y);
    oph_tensor_free(z);
}

static oph_status describe(oph_op *op, const oph_tensor *x, const oph_call_options *options,
                           char text[256])
{
    oph_tensor out = oph_tensor_wrap(text, OPH_UINT8, SHAPE(256));
    return oph_execute(op, &x, x != NULL, (oph_tensor *[]){&out}, 1, options, &err);
}

TEST(attributes_come_from_defaults_the_bind_and_the_call)
{
    char label[] = "bound", text[256];
    oph_attr bound[] = {INT_ATTR("count", INT64_MIN), STR_ATTR("label", label)};
    oph_op *op;
    REQUIRE_OK(oph_bind(test_connect_private(TEST_OPS), "describe", bound, 2, &op, &err));
    label[0] = 'X';
    REQUIRE_OK(describe(op, NULL, NULL, text));
    ck_assert_str_eq(text, "-1 -9223372036854775808 0.5 1 5 bound");

    oph_tensor x = oph_tensor_wrap(floats, OPH_FLOAT32, SHAPE(3));
    REQUIRE_OK(describe(op, &x,
                        ATTRS(INT_ATTR("scale", 3), {"flag", OPH_ATTR_BOOL, {.b = false}},
                              STR_ATTR("label", "%s \"\xc3\xa9\"\n")),
                        text));
    ck_assert_str_eq(text, "3 -9223372036854775808 3 0 8 %s \"\xc3\xa9\"\n");
    REQUIRE_OK(describe(op, NULL, NULL, text));
    REQUIRE_CONTAINS(text, "0.5 1 5 bound");
    oph_op_free(op);
}

TEST(wrong_attributes_are_refused_by_name)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *op = test_bind(connection, "describe"), *other;
    char text[256];
    REQUIRE_ERROR(describe(op, NULL, NULL, text), OPH_INVALID_ARGUMENT, "\"count\"");
    REQUIRE_ERROR(describe(op, NULL, ATTRS(INT_ATTR("cuont", 1)), text), OPH_INVALID_ARGUMENT,
                  "\"count\"");
    REQUIRE_ERROR(describe(op, NULL, ATTRS(STR_ATTR("count", "1")), text), OPH_INVALID_ARGUMENT,
                  "expected int");
    REQUIRE_CONTAINS(err.message, "op \"describe\"");
    REQUIRE_ERROR(
        oph_bind(connection, "describe", (oph_attr[]){INT_ATTR("flag", 1)}, 1, &other, &err),
        OPH_INVALID_ARGUMENT, "\"flag\"");

    REQUIRE_OK(describe(op, NULL,
                        ATTRS(INT_ATTR("count", 1), STR_ATTR("label", test_format("%32768s", ""))),
                        text));
    REQUIRE_CONTAINS(text, " 32768 ");
    REQUIRE_ERROR(
        describe(op, NULL,
                 ATTRS(INT_ATTR("count", 1), STR_ATTR("label", test_format("%32769s", ""))), text),
        OPH_LIMIT_EXCEEDED, "32768 bytes");
}

TEST(wrong_tensors_are_refused_before_the_op_runs)
{
    oph_op *op = testing_op("count");
    int64_t five = 5;
    oph_tensor good = oph_tensor_wrap(&five, OPH_INT64, 0, NULL), *y[2] = {0};
    oph_tensor dtype = oph_tensor_wrap(&five, OPH_FLOAT64, 0, NULL);
    oph_tensor rank = oph_tensor_wrap(&five, OPH_INT64, SHAPE(1));
    oph_tensor null = oph_tensor_wrap(NULL, OPH_INT64, 0, NULL), gpu = good;
    gpu.device.device_type = OPH_DEVICE_CUDA;
#define REFUSED(part, ...)                                                                         \
    REQUIRE_ERROR(oph_execute(op, __VA_ARGS__, &err), OPH_INVALID_ARGUMENT, part)
    REFUSED("input \"x\" is missing", NULL, 0, y, 1, NULL);
    REFUSED("got 2 inputs, expected 1", INPUTS(&good, &good), y, 1, NULL);
    REFUSED("2 outputs, expected 1", INPUTS(&good), y, 2, NULL);
    REFUSED("float64", INPUTS(&dtype), y, 1, NULL);
    REFUSED("rank 1", INPUTS(&rank), y, 1, NULL);
    REFUSED("\"x\" is NULL", INPUTS(&null), y, 1, NULL);
    REFUSED("no implementation for cuda, where its tensors lie", INPUTS(&gpu), y, 1, NULL);
    gpu.device.device_type = 10;
    REFUSED("input \"x\" is on a device of type 10", INPUTS(&gpu), y, 1, NULL);
    REFUSED("output \"y\"", INPUTS(&good), (oph_tensor *[]){&dtype}, 1, NULL);
    REFUSED("no implementation for cuda, only for cpu", INPUTS(&good), y, 1,
            OPH_CALL_OPTIONS(.device = "cuda"));
    REFUSED("timeout", INPUTS(&good), y, 1, OPH_CALL_OPTIONS(.timeout_s = NAN));
    REFUSED("struct_size", INPUTS(&good), y, 1, &(oph_call_options){0});
    ck_assert_ptr_null(y[0]);
    ck_assert_int_eq(test_result(op, 1), 1);
}

TEST(a_dimension_that_disagrees_is_named)
{
    oph_op *op = testing_op("two");
    oph_tensor x = oph_tensor_wrap(floats, OPH_FLOAT32, SHAPE(3));
    oph_tensor b = oph_tensor_wrap(floats + 8, OPH_FLOAT32, SHAPE(4)), *outputs[] = {NULL, &b};
    REFUSED("output \"b\"", INPUTS(&x), outputs, 2, NULL);
    REQUIRE_CONTAINS(err.message, "4");
    REQUIRE_CONTAINS(err.message, "3");
    ck_assert_ptr_null(outputs[0]);
}

TEST(options_of_an_older_or_newer_release_are_taken)
{
    oph_op *op = testing_op("count");
    struct {
        oph_call_options known;
        int64_t future;
    } options = {{.struct_size = sizeof options}, 0};
    REQUIRE_OK(test_call(op, 1, NULL, &options.known, &err));
    options.future = 1;
    REQUIRE_ERROR(test_call(op, 1, NULL, &options.known, &err), OPH_INVALID_ARGUMENT, "lacks");
    options.known = (oph_call_options){offsetof(oph_call_options, attrs), .device = "unseen"};
    REQUIRE_OK(test_call(op, 1, NULL, &options.known, &err));
}

TEST(an_ops_failure_has_its_kind_and_its_words)
{
    oph_op *op = testing_op("fail");
    REQUIRE_ERROR(test_call(op, 1, NULL, NULL, &err), OPH_OP_FAILED, "out of luck");
    REQUIRE_CONTAINS(err.message, "op \"fail\" (version ");
    REQUIRE_ERROR(test_call(op, 2, NULL, NULL, &err), OPH_INVALID_ARGUMENT, "x must not be 2");
    REQUIRE_ERROR(test_call(op, -3, NULL, NULL, &err), OPH_OP_FAILED, "status -3");
    ck_assert_int_eq(test_call(op, 1, NULL, NULL, NULL), OPH_OP_FAILED);
    ck_assert_int_eq(test_result(op, 0), 0);
}

TEST(an_unknown_op_gets_the_nearest_name)
{
    oph_op *op;
    REQUIRE_ERROR(oph_bind(test_connect_private(TEST_OPS), "sofmax", NULL, 0, &op, &err),
                  OPH_NOT_FOUND, "did you mean \"softmax\"");
}

TEST(inference_gives_what_can_be_known)
{
    oph_op *op = testing_op("mean_pool");
    oph_spec hidden = {.dtype = OPH_FLOAT32, .ndim = 3, .shape = {OPH_UNKNOWN, 7, 384}},
             mask = {.dtype = OPH_INT64, .ndim = 2, .shape = {OPH_UNKNOWN, 7}};
    const oph_spec *inputs[] = {&hidden, &mask};
    oph_spec pooled;
    REQUIRE_OK(oph_infer(op, inputs, 2, &pooled, 1, NULL, &err));
    ck_assert_str_eq(oph_dtype_name(pooled.dtype), "float32");
    ck_assert(pooled.ndim == 2 && pooled.shape[0] == OPH_UNKNOWN && pooled.shape[1] == 384);
    mask.shape[1] = 8;
    REQUIRE_ERROR(oph_infer(op, inputs, 2, &pooled, 1, NULL, &err), OPH_INVALID_ARGUMENT, "mask");

    char *json;
    REQUIRE_OK(oph_op_schema(op, &json, &err));
    ck_assert_uint_eq(json_array_size(json_object_get(test_parse(json), "inputs")), 2);
    ck_assert(oph_op_input_count(op) == 2 && oph_op_output_count(op) == 1);
}

TEST(the_caller_gives_a_shape_that_the_schema_leaves_open)
{
    oph_op *op = testing_op("fill");
    oph_tensor *y = NULL;
    REFUSED("\"y\"", NULL, 0, &y, 1, NULL);
    oph_spec wish = {.ndim = 2, .shape = {50, 3}};
    REQUIRE_OK(oph_execute(op, NULL, 0, &y, 1, OPH_CALL_OPTIONS(.out_specs = &wish), &err));
    ck_assert(y->shape[0] == 50 && y->strides[0] == 3 && ((int64_t *)y->data)[149] == 149);
    oph_tensor_free(y);
}

TEST(an_op_that_leaves_flush_to_zero_on_does_not_touch_the_next)
{
    oph_op *op = testing_op("subnormal");
    ck_assert_int_eq(test_result(op, 1), 1);
    ck_assert_int_eq(test_result(op, 0), 1);
}

TEST(a_fast_math_plugin_leaves_subnormals_alone)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    REQUIRE_OK(oph_define(connection,
                          "flags: -ffast-math\n"
                          "code: |\n"
                          "  #include <ophost/op.h>\n"
                          "  int fast(oph_context *c, const oph_tensor *x, oph_tensor *y) {\n"
                          "      volatile float tiny = 1e-40f, twice = tiny + tiny;\n"
                          "      *(int64_t *)y->data = *(volatile int32_t *)&twice != 0;\n"
                          "      return 0; }\n"
                          "ops: {fast: {inputs: {x: 'int64[]'}, outputs: {y: 'int64[]'}}}\n",
                          NULL, &err));
    ck_assert_int_eq(test_result(test_bind(connection, "fast"), 0), 1);
    ck_assert_int_eq(test_result(test_bind(connection, "subnormal"), 0), 1);
}

TEST(a_closed_connection_refuses_calls)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *op = test_bind(connection, "count");
    ck_assert_int_eq(test_result(op, 1), 1);
    test_disconnect(connection);
    REQUIRE_ERROR(test_call(op, 1, NULL, NULL, &err), OPH_UNAVAILABLE, "closed");
}
