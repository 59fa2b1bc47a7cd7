/* What a manifest's keys come to in a real daemon. */
#include "cli/cli.h"
#include "driver.h"

static int64_t result_of(oph_op *op, const oph_tensor *const *inputs, size_t n_inputs)
{
    int64_t value = -1;
    oph_tensor result = oph_tensor_wrap(&value, OPH_INT64, 0, NULL), *outputs[] = {&result};
    oph_error err;
    REQUIRE_OK(oph_execute(op, inputs, n_inputs, outputs, 1, NULL, &err));
    return value;
}

TEST(of_hundreds_of_combinations_only_those_in_use_are_built)
{
    static const char *const dtypes[] = {"int8",   "int16",  "int32",  "int64",   "uint8",
                                         "uint16", "uint32", "uint64", "float32", "float64"};
    const char *manifest = "sources: [op.c]\nops:\n  sizes:\n"
                           "    inputs: {a: 'any[]', b: 'any[]', c: 'any[]'}\n"
                           "    outputs: {y: 'int64[]'}\n    signatures:\n";
    for (int i = 0; i < 500; i++)
        manifest = test_format("%s      - {a: %s, b: %s, c: %s}\n", manifest, dtypes[i / 100],
                               dtypes[i / 10 % 10], dtypes[i % 10]);
    write_plugin(manifest, "#include <ophost/op.h>\n"
                           "int sizes(oph_context *ctx, const oph_tensor *a, const oph_tensor *b,\n"
                           "          const oph_tensor *c, oph_tensor *y) {\n"
                           "    *(int64_t *)y->data = 100 * sizeof(DTYPE_A) + 10 * sizeof(DTYPE_B) "
                           "+ sizeof(DTYPE_C);\n"
                           "    return 0;\n}\n");
    oph_op *op = test_bind(test_connect_private("plugin"), "sizes");
    ck_assert_uint_eq(test_count_libraries(), 1);
    int64_t zero = 0;
    oph_tensor a = oph_tensor_wrap(&zero, OPH_INT32, 0, NULL), b = a, c = a;
    b.dtype = OPH_FLOAT64;
    c.dtype = OPH_UINT16;
    ck_assert_int_eq(result_of(op, INPUTS(&a, &b, &c)), 482);
    ck_assert_uint_eq(test_count_libraries(), 2);
}

static const char sima[] =
    "{\"func_name\": \"axpy\", \"datatype\": \"float32\", \"compiler_flags\": %s,\n"
    " \"constant_attrs\": {\"SCALE\": 2.5, \"SHIFTS\": [0, 100]},\n"
    " \"code\": \"void axpy(float *out, float *x, int *k, int r0, int n, int r1, int m, int r2)\\n"
    "{ for (int i = 1; i < n; i++) out[i] += x[i] * SCALE + *k * BOOST + (int[])SHIFTS[1] + r2; "
    "}\"}";

TEST_EACH(a_sima_dict_is_a_manifest_for_define_and_for_a_plugin, 2)
{
    oph_error err;
    test_write("plugins/.keep", "");
    if (_i)
        test_write("plugins/axpy/ophost.yaml", test_format(sima, "\"-O1 -DBOOST=10\""));
    oph_connection *connection = test_connect_private("plugins");
    if (!_i)
        REQUIRE_OK(
            oph_define(connection, test_format(sima, "[\"\", \"-O1 -DBOOST=10\"]"), NULL, &err));
    float values[] = {1, 2, 4}, result[] = {-1, -1, -1};
    int32_t three = 3;
    oph_tensor x = oph_tensor_wrap(values, OPH_FLOAT32, SHAPE(3)), y = x, *outputs[] = {&y};
    oph_tensor k = oph_tensor_wrap(&three, OPH_INT32, 0, NULL);
    y.data = result;
    REQUIRE_OK(oph_execute(test_bind(connection, "axpy"), INPUTS(&x, &k), outputs, 1, NULL, &err));
    ck_assert(result[0] == 0 && result[1] == 135 && result[2] == 140);
}

TEST(a_mindspore_source_that_needs_its_init_function_is_refused)
{
    write_plugin(ANSWER_MANIFEST "    abi: mindspore\n",
                 "int answer(void) { return 0; }\nint answerInit(void) { return 0; }\n");
    REQUIRE_CONTAINS(EXITS(1, "check", "plugin").out, "answerInit");
}
