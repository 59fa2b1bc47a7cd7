/* Expanding type lists, and evaluating their scalars. */
#include "notation.h"
#include "protocol/type_list.h"

#include <math.h>

#define OP                                                                                         \
    "type T float32 float64; attr alpha float = 1; attr k int = 0; attr on bool = true;"           \
    "attr mode str = N; in a T[M, K]; opt bias T[B]; out c T[M, 3]; out dot float32[];"            \
    "out any T[]; out count int32[]; out open int8[?]"
#define WANTED " -> - - - - int8[7]"
#define LIST(name) OPH_AUTO(oph_type_list_freep) struct oph_type_list *(name) = NULL

TEST(the_native_form_is_context_tensors_and_attributes)
{
    oph_error err;
    SCHEMA(schema) = make_schema(OP);
    LIST(list);
    REQUIRE_OK(oph_type_list_new(schema, CONVENTION(NULL, NULL), &list, &err));
    ck_assert(list->n_args == 12 && list->returns == OPH_RETURN_STATUS && !list->needs_match);
    ck_assert(list->args[0].kind == OPH_ARG_CONTEXT);
    for (size_t i = 0; i < 7; i++)
        ck_assert(list->args[1 + i].kind == OPH_ARG_TENSOR && list->args[1 + i].index == i);
    for (size_t i = 0; i < 4; i++)
        ck_assert(list->args[8 + i].kind == OPH_ARG_ATTR && list->args[8 + i].index == i);
}

TEST(args_expand_in_order)
{
    oph_error err;
    SCHEMA(schema) = make_schema(OP);
    LIST(list);
    REQUIRE_OK(
        oph_type_list_new(schema,
                          CONVENTION("context,null , ptr c,\r\n tensor bias, shape a, str mode, "
                                     "int min(M, K), ref double alpha, size_t size(c),\n",
                                     NULL),
                          &list, &err));
    const struct oph_arg expected[] = {
        {.kind = OPH_ARG_CONTEXT},
        {.kind = OPH_ARG_NULL},
        {.kind = OPH_ARG_PTR, .index = 2},
        {.kind = OPH_ARG_TENSOR, .index = 1},
        {.kind = OPH_ARG_SHAPE, .index = 0},
        {.kind = OPH_ARG_ATTR, .index = 3},
        {.kind = OPH_ARG_SCALAR, .c_type = OPH_C_INT32},
        {.kind = OPH_ARG_SCALAR, .c_type = OPH_C_DOUBLE, .by_reference = true},
        {.kind = OPH_ARG_SCALAR, .c_type = OPH_C_UINT64}};
    ck_assert(list->n_args == COUNT(expected) && list->returns == OPH_RETURN_VOID);
    ck_assert(list->needs_match);
    for (size_t i = 0; i < COUNT(expected); i++)
        REQUIRE(list->args[i].kind == expected[i].kind &&
                    list->args[i].index == expected[i].index &&
                    list->args[i].c_type == expected[i].c_type &&
                    list->args[i].by_reference == expected[i].by_reference,
                "argument %zu differs", i);
}

TEST(a_function_returns_nothing_a_status_or_a_scalar_output)
{
    const struct {
        const char *text;
        enum oph_return_kind kind;
        enum oph_c_type type;
        size_t index;
    } rows[] = {{"void", OPH_RETURN_VOID, 0, 0},
                {" status\n", OPH_RETURN_STATUS, 0, 0},
                {"float dot", OPH_RETURN_SCALAR, OPH_C_FLOAT, 3},
                {"int count", OPH_RETURN_SCALAR, OPH_C_INT32, 5}};
    SCHEMA(schema) = make_schema(OP);
    for (size_t i = 0; i < COUNT(rows); i++) {
        oph_error err;
        LIST(list);
        REQUIRE_OK(oph_type_list_new(schema, CONVENTION("", rows[i].text), &list, &err));
        ck_assert(list->n_args == 0 && !list->needs_match && list->returns == rows[i].kind);
        ck_assert(list->return_type == rows[i].type && list->return_index == rows[i].index);
    }
}

TEST(a_wrong_type_list_is_refused_with_its_cause)
{
    const char *rows[][3] = {
        {"ptr a, prt c", NULL,
         "argument 2: unknown kind of argument \"prt\"; did you mean \"ptr\"?"},
        {"M", NULL, "use ptr, tensor, shape"},
        {"101", NULL, "expected a type, as in"},
        {"ptr a,, ptr c", NULL, "argument 2: expected a type"},
        {"ptr a ptr c", NULL, "expected \",\" at \"ptr c\""},
        {"ptr", NULL, "expected the name of a tensor"},
        {"ptr bais", NULL, "did you mean \"bias\"?"},
        {"str k", NULL, "has type int, expected str"},
        {"ref ptr a", NULL, "ref goes before a type"},
        {"int", NULL, "expected a number or a name at the end"},
        {"int Z", NULL, "unknown name \"Z\""},
        {"int alpha", NULL, "\"alpha\" is a float, expected an integer"},
        {"int64 1.0", NULL, "is a float"},
        {"bool 1e0", NULL, "is a float"},
        {"int mode", NULL, "is a str"},
        {"float alpha % 2", NULL, "take integers"},
        {"int8 128", NULL, "128 is 128, which does not fit int8"},
        {"size_t -1", NULL, "does not fit uint64"},
        {"float 1e39", NULL, "does not fit float"},
        {"state", NULL, "no \"create\" hook"},
        {"scratch", NULL, "no \"scratch\" key"},
        {NULL, "void", "\"returns\" needs \"args\""},
        {"", "", "expected void, status"},
        {"", "staus", "did you mean \"status\"?"},
        {"", "void dot", "expected nothing more"},
        {"", "int", "or write status"},
        {"", "float a", "\"a\" is an input"},
        {"", "float c", "output \"c\" is T[M, 3], expected float32[]"},
        {"", "float any", "output \"any\" is T[], expected float32[]"},
        {"", "double dot", "expected float64[] for a returned double"},
    };
    SCHEMA(schema) = make_schema(OP);
    for (size_t i = 0; i < COUNT(rows); i++) {
        oph_error err;
        LIST(list);
        REQUIRE_ERROR(oph_type_list_new(schema, CONVENTION(rows[i][0], rows[i][1]), &list, &err),
                      OPH_INVALID_ARGUMENT, rows[i][2]);
    }
}

TEST(a_type_list_is_bounded)
{
    oph_error err;
    SCHEMA(schema) = make_schema(OP);
    LIST(list);
    REQUIRE_ERROR(oph_type_list_new(schema, CONVENTION(repeat("int M,", OPH_MAX_ARGS + 1), NULL),
                                    &list, &err),
                  OPH_LIMIT_EXCEEDED, "256 arguments");
    REQUIRE_ERROR(oph_type_list_new(schema, CONVENTION(repeat(" ", OPH_MAX_ARGS_BYTES + 1), NULL),
                                    &list, &err),
                  OPH_LIMIT_EXCEEDED, "65536 bytes");
    REQUIRE_OK(
        oph_type_list_new(schema, CONVENTION(repeat("int M,", OPH_MAX_ARGS), NULL), &list, &err));
}

static oph_status evaluate(const char *argument, const char *call_text, void *out_value,
                           oph_error *err)
{
    SCHEMA(schema) = make_schema(OP);
    LIST(list);
    struct call call;
    parse_call(&call, test_format("%s" WANTED, call_text));
    REQUIRE_CONTAINS(run_call(&call, schema, false), "int8[7]");
    REQUIRE(oph_type_list_new(schema, CONVENTION(argument, NULL), &list, err) == OPH_OK, "%s",
            err->message);
    return oph_type_list_evaluate(list, 0, &call.match, out_value, err);
}

static void require_bytes(const char *argument, const char *call, const void *value, size_t size)
{
    oph_error err;
    unsigned char got[16], expected[16];
    memset(got, 0xa5, sizeof got);
    memcpy(memset(expected, 0xa5, sizeof expected), value, size);
    REQUIRE_OK(evaluate(argument, call, got, &err));
    REQUIRE(memcmp(got, expected, sizeof got) == 0, "%s is wrong for %s", argument, call);
}

#define REQUIRE_VALUE(argument, call, type, value)                                                 \
    require_bytes(argument, call, &(type){value}, sizeof(type))

TEST(a_scalar_is_stored_as_its_c_type_and_no_wider)
{
    REQUIRE_VALUE("int M * K", "[4,5]", int, 20);
    REQUIRE_VALUE("int8 k", "[4,5] k=-128", int8_t, -128);
    REQUIRE_VALUE("uint8_t k", "[4,5] k=255", uint8_t, 255);
    REQUIRE_VALUE("int16 -k", "[4,5] k=300", int16_t, -300);
    REQUIRE_VALUE("uint16 k", "[4,5] k=65535", uint16_t, 65535);
    REQUIRE_VALUE("uint32 M", "[4294967295,1]", uint32_t, UINT32_MAX);
    REQUIRE_VALUE("int64 -9223372036854775808", "[4,5]", int64_t, INT64_MIN);
    REQUIRE_VALUE("bool on", "[4,5]", bool, true);
    REQUIRE_VALUE("bool false", "[4,5]", bool, false);
    REQUIRE_VALUE("size_t size(a) + 100 * size(c) + 10000 * size(open)", "[4,5]", size_t, 71220);
    REQUIRE_VALUE("int size(bias)", "[4,5] [9]", int, 9);
    REQUIRE_VALUE("int size(bias)", "[4,5]", int, 0);
    REQUIRE_VALUE("float 0", "[4,5]", float, 0);
    REQUIRE_VALUE("float alpha", "[4,5] alpha=0.1", float, 0.1F);
    REQUIRE_VALUE("float alpha", "[4,5] alpha=inf", float, INFINITY);
    REQUIRE_VALUE("float 3.4028235e38", "[4,5]", float, 3.4028235e38F);
    REQUIRE_VALUE("double -alpha", "[4,5] alpha=0", double, -0.0);
    REQUIRE_VALUE("double 1 / M + K // 2 - alpha * .5", "[4,5]", double, 1.75);
    REQUIRE_VALUE("float64 min(alpha, M) + max(-1e1, k)", "[4,5] alpha=6.5 k=-20", double, -6);
}

TEST(a_value_that_does_not_fit_is_refused)
{
    const char *rows[][3] = {
        {"int M", "[2147483648,1]",
         "argument 1 of the function: M is 2147483648, which does not fit int32"},
        {"int k", "[1,1] k=-2147483649", "does not fit int32"},
        {"int8 k", "[1,1] k=128", "does not fit int8"},
        {"uint8 k", "[1,1] k=256", "does not fit uint8"},
        {"int16 k", "[1,1] k=-32769", "does not fit int16"},
        {"uint16 k", "[1,1] k=65536", "does not fit uint16"},
        {"uint32 k", "[1,1] k=4294967296", "does not fit uint32"},
        {"size_t k", "[1,1] k=-1", "does not fit uint64"},
        {"bool k", "[1,1] k=2", "does not fit bool"},
        {"float alpha", "[1,1] alpha=-1e39", "alpha is -1e+39, which does not fit float"},
        {"double alpha * alpha", "[1,1] alpha=1e200", "overflows"},
        {"double alpha / M", "[0,1]", "divides by zero"},
        {"int64 size(a)", "[4294967296,4294967296]", "size(a) overflows"},
        {"int B", "[1,1]", "B comes from input \"bias\", which is absent"},
        {"double 1.0 + B", "[1,1]", "which is absent"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        oph_error err;
        int64_t value;
        REQUIRE_ERROR(evaluate(rows[i][0], rows[i][1], &value, &err), OPH_INVALID_ARGUMENT,
                      rows[i][2]);
    }
}
