/* abi: mindspore, the convention of MindSpore's ahead-of-time ops. */
#include "foreign.h"

#define PARAMETERS                                                                                 \
    "(int nparam, void **params, int *ndims, int64_t **shapes, const char **dtypes, void *stream," \
    " void *extra)"

/* Writes what it is given into its last output, as text. Its int64_t is not the C library's. */
static const char show_source[] =
    "typedef long long int64_t;\n"
    "int sprintf(char *, const char *, ...);\n"
    "int Show" PARAMETERS " {\n"
    "    char *text = params[nparam - 1];\n"
    "    for (int i = 0; i < nparam; i++) {\n"
    "        text += sprintf(text, \"%s[\", params[i] ? dtypes[i] : \"absent\");\n"
    "        for (int k = 0; k < ndims[i]; k++) text += sprintf(text, \" %lld\", shapes[i][k]);\n"
    "        text += sprintf(text, \" ] \"); }\n"
    "    sprintf(text, \"%d %d\", !stream, !extra);\n"
    "    return 0; }\n";

static void require_text(oph_tensor *tensor, const char *expected)
{
    ck_assert_str_eq(tensor->data, expected);
    oph_tensor_free(tensor);
}

TEST(the_arrays_cover_inputs_lists_and_outputs)
{
    test_write("plugin/show.c", show_source);
    test_write("plugin/ophost.yaml", "sources: [show.c]\n"
                                     "ops:\n"
                                     "  show:\n"
                                     "    abi: mindspore\n"
                                     "    function: Show\n"
                                     "    inputs:\n"
                                     "      x: any[*]\n"
                                     "      maybe: {type: 'bool[2]', optional: true}\n"
                                     "      rest: {type: 'int64[*]', list: true, optional: true}\n"
                                     "    outputs:\n"
                                     "      text: uint8[size]\n"
                                     "    attrs:\n"
                                     "      size: int = 200\n");
    oph_op *op = test_bind(test_connect_private("plugin"), "show");
    int64_t data[24] = {0};
    oph_tensor halves = oph_tensor_wrap(data, OPH_FLOAT16, SHAPE(2, 3, 4));
    oph_tensor scalar = oph_tensor_wrap(data, OPH_FLOAT64, 0, NULL);
    oph_tensor bools = oph_tensor_wrap(data, OPH_BOOL, SHAPE(2));
    oph_tensor items[] = {oph_tensor_wrap(data, OPH_INT64, SHAPE(5)),
                          oph_tensor_wrap(data, OPH_INT64, SHAPE(1, 7))};
    oph_tensor list = oph_tensor_list_wrap(items, 2);
    require_text(result_of(op, INPUTS(&halves, &bools, &list), NULL),
                 "float16[ 2 3 4 ] bool[ 2 ] int64[ 5 ] int64[ 1 7 ] uint8[ 200 ] 1 1");
    require_text(result_of(op, INPUTS(&scalar, NULL, &list), NULL),
                 "float64[ ] absent[ ] int64[ 5 ] int64[ 1 7 ] uint8[ 200 ] 1 1");
    require_text(result_of(op, INPUTS(&halves, &bools), NULL),
                 "float16[ 2 3 4 ] bool[ 2 ] uint8[ 200 ] 1 1");
}

static const char add_source[] =
    "using int64_t = long long;\n"
    "extern \"C\" int strcmp(const char *, const char *);\n"
    "extern \"C\" int CustomAdd" PARAMETERS " {\n"
    "    if (strcmp(dtypes[0], \"float32\") != 0) return 42;\n"
    "    float *a = (float *)params[0], *b = (float *)params[1], *y = (float *)params[2];\n"
    "    int64_t size = 1;\n"
    "    for (int k = 0; k < ndims[2]; k++) size *= shapes[2][k];\n"
    "    for (int64_t i = 0; i < size; i++) y[i] = a[i] + b[i];\n"
    "    return 0; }\n";

/* From source, or as a library that was built elsewhere. */
static oph_connection *serve_add(const char *more_source, bool is_library)
{
    test_write("plugin/add.cc", test_format("%s%s", add_source, more_source));
    if (is_library)
        require_status(RUN("c++", "-shared", "-fPIC", "plugin/add.cc", "-o", "plugin/add.so"), 0,
                       "c++");
    test_write("plugin/ophost.yaml",
               test_format("%s\n"
                           "ops:\n"
                           "  add:\n"
                           "    abi: mindspore\n"
                           "    function: CustomAdd\n"
                           "    types: {T: [float32, int32]}\n"
                           "    inputs: {a: 'T[...]', b: 'T[...]'}\n"
                           "    outputs: {y: 'T[...]'}\n",
                           is_library ? "library: add.so" : "sources: [add.cc]"));
    return test_connect_private("plugin");
}

TEST_EACH(tensors_arrive_dense_and_a_status_fails_the_call, 2)
{
    oph_op *op = test_bind(serve_add("", _i), "add");
    oph_tensor a = oph_tensor_wrap((float[]){1, 2, 3, 4}, OPH_FLOAT32, SHAPE(2, 2)), b = a;
    oph_tensor integers = oph_tensor_wrap((int32_t[]){1}, OPH_INT32, SHAPE(1));
    b.strides = (int64_t[]){1, 2};
    REQUIRE_ERROR(status_of(op, INPUTS(&integers, &integers)), OPH_OP_FAILED, "42");
    REQUIRE_VALUES(result_of(op, INPUTS(&a, &b), NULL), float, 2, 5, 5, 8);
}

TEST_EACH(an_op_with_an_init_function_is_refused_by_name, 2)
{
    oph_connection *connection = serve_add("extern \"C\" int CustomAddInit() { return 0; }\n", _i);
    oph_op *op;
    REQUIRE_ERROR(oph_bind(connection, "add", NULL, 0, &op, &err), OPH_BUILD_ERROR,
                  "CustomAddInit");
}
