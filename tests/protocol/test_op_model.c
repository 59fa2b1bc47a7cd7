/* Lists, defaults, bounds, conditions and signatures, from the declaration to the inferred outputs.
 */
#include "notation.h"
#include "protocol/type_list.h"
#include "protocol/value.h"

#define CONCAT                                                                                     \
    "attr axis int = 0; in xs float32[*A, N@axis, *B] |list; out y float32[*A, sum(N), *B]"
#define SPLIT                                                                                      \
    "attr sizes list[int]; in x float32[N]; out ys float32[sizes[i]] |list|count=len(sizes); "     \
    "requires sum(sizes) == N"
#define WITH_X                                                                                     \
    "attr k int = 2; attr mode str = mean; attr eps float = 0.5; attr pads list[int] = [1, 2]; "   \
    "attr grid list[list[int]] = [[], [7, 8]]; in x float32[N, D]; opt b float32[M];"
#define ROWS                                                                                       \
    "in x any[N]; opt w any[N]; out y any[N]; row float32, float32, -; row int8 NHWC, int8, "      \
    "int32; row int8 NCHW, int8, float16"

/* A schema, a call, and its outputs or a part of its error. */
static const char *const calls[][3] = {
    {CONCAT, "([2,3]+[4,3]+[0,3])", "[6,3]"},
    {CONCAT, "([2,3]+[2,4]) axis=-1", "[2,7]"},
    {CONCAT, "([2,3]+[2,4])", "item 1 of input \"xs\" has 4 in dimension 1, expected 3"},
    {CONCAT, "([2,3]+int8[2,3])", "item 1 of input \"xs\" has dtype int8, expected float32"},
    {CONCAT, "()", "input \"xs\" is an empty list"},
    {CONCAT, "[2,3]", "input \"xs\" is one tensor, expected a list"},
    {CONCAT, "([2,3]+[?,?])", "[?,3]"},
    {CONCAT, "([2,3]+[*])", "[?,3]"},
    {CONCAT, "([4611686018427387904]+[4611686018427387904])", "sum(N) overflows 64 bits"},
    {CONCAT "; out z float32[N]", "([2]+[2])", "[4] [2]"},
    {CONCAT "; out z float32[N]", "([2]+[3])", "the items of input \"xs\" differ in N"},
    {CONCAT "; requires N > 0", "([2]+[0])", "the items of input \"xs\" differ in N"},
    {"in xs float32[N] |list; out y float32[len(xs), N, size(xs)]", "([3]+[3])", "[2,3,6]"},
    {"in xs float32[N] |list; out y float32[N]", "([3]+[4])",
     "has 4 in dimension 0, expected N = 3"},
    {"opt xs float32[N] |list; out y float32[len(xs), sum(N)]", "()", "[0,0]"},
    {"in xs int8[*] |list; out ys |list", "(int8[3]+int8[1,2])", "(int8[3]+int8[1,2])"},
    {"in xs int8[*] |list|mutable; out ys |inplace=xs", "(int8[3]+int8[])", "(int8[3]+int8[])"},
    {"in x float32[N]; out y float32[N]", "([3])", "input \"x\" is a list, expected one tensor"},
    {SPLIT, "[5] sizes=[2,0,3]", "([2]+[0]+[3])"},
    {SPLIT, "[0] sizes=[]", "()"},
    {SPLIT, "[5] sizes=[2,2]", "it requires sum(sizes) == N, but got sizes = [2, 2], N = 5"},
    {SPLIT, "[1] sizes=[2,-1]", "sizes[i] is -1, but a dimension cannot be negative"},
    {"in x float32[N]; out ys float32[] |list|count=N", "[?]", "(?)"},
    {"in x float32[N]; out ys float32[] |list|count=N", "[257]", "a call has at most 256 tensors"},

    {"type T int8 int16; in x T[*]; out a |; out b float32; out c [2]", "int16[3,4]",
     "int16[3,4] [3,4] int16[2]"},
    {"in x int8[*]; out y |", "int8[3,4] -> _[5]", "int8[5]"},
    {"type T int8 int16; type U bool int16; in x T[]; out y U[]", "int16[]", "int16[]"},
    {"type T int8 int16; type U bool int16; in x T[]; out y U[]", "int8[]", "bool[]"},
    {"in x any[*]; out y |", "uint16[2]", "uint16[2]"},
    {"in x any[*]; out y any[]", "uint16[2] -> bool[]", "bool[]"},
    {"in a any[*]; in b any[*]; out y dtype(b)[2]", "int8[] uint16[3]", "uint16[2]"},
    {"in a any[*]; in b any[*]; out y dtype(b)", "int8[] uint16[3]", "uint16[3]"},
    {"in x any[*]; out y dtype(x)[]", "uint16[2] -> bool[]", "has dtype bool, expected uint16"},
    {"type T int8 int16; in a bool[]; in b T[]; out y dtype(b)[]", "bool[] int16[]", "int16[]"},
    {"in xs int8[] |list; in b any[]; out ys dtype(b)[] |list", "(int8[]+int8[]) bool[]",
     "(bool[]+bool[])"},
    {"in a any[]; in b any[]; out y dtype(b)[]; row bool, int8, -", "bool[] int8[]", "int8[]"},
    {"in x any[*]; out y |", "int4[2]", "neither packed nor bytes"},
    {"opt x any[*]; out y any[]", "-", "no input settles its dtype"},
    {"in x float32[N]; out y int64[K <= 2 * N, 3]; out z float32[K + 1, N]", "[4]",
     "int64[?,3] [?,4]"},
    {"in x int4[N]; out y uint8[nbytes(x), rank(x)]", "int4[5]", "uint8[3,1]"},

    {WITH_X "out y float32[pads[0] + pads[-1], grid[1][k - 1], len(grid)]", "[1,1]", "[3,8,2]"},
    {WITH_X "out y float32[pads[k]]", "[1,1]", "attribute \"pads\" has too few values for pads[k]"},
    {WITH_X "out y float32[grid[0][0]]", "[1,1]", "attribute \"grid\" has too few values"},
    {WITH_X "out y float32[]; requires 0 < k <= N", "[2,1]", "[]"},
    {WITH_X "out y float32[]; requires 0 < k <= N", "[1,1]", "but got k = 2, N = 1"},
    {WITH_X "out y float32[]; requires 0 < k <= N", "[?,1] k=0", "it requires 0 < k <= N"},
    {WITH_X "out y float32[]; requires 0 < k <= N", "[?,1]", "[]"},
    {WITH_X "out y float32[]; requires M == D", "[1,1]", "[]"},
    {WITH_X "out y float32[]; requires M == D", "[1,1] [2]", "but got M = 2, D = 1"},
    {WITH_X "out y float32[]; requires k == 0 or N % k == 0", "[3,1] k=0", "[]"},
    {WITH_X "out y float32[]; requires k == 0 or N % k == 0", "[3,1]", "it requires"},
    {WITH_X "out y float32[]; requires not (eps <= 0 or eps >= 1) and (N + 1) * 2 == 4", "[1,1]",
     "[]"},
    {WITH_X "out y float32[]; requires eps > 0", "[1,1] eps=nan", "but got eps = nan"},
    {WITH_X "out y float32[]; requires k != 9007199254740992", "[1,1] k=9007199254740993", "[]"},
    {WITH_X "out y float32[]; requires mode in ('sum', \"mean\")", "[1,1]", "[]"},
    {WITH_X "out y float32[]; requires mode in ('sum', 'mean')", "[1,1] mode=means",
     "but got mode = \"means\""},
    {WITH_X "out y float32[]; requires mode != 'mean' or D not in [1, 2]", "[1,3]", "[]"},
    {WITH_X "out y float32[]; requires mode != 'mean' or D not in [1, 2]", "[1,2]", "it requires"},

    {ROWS, "[2] [2]", "[2]"},
    {ROWS, "int8[2]", "int32[2]"},
    {ROWS, "int8[2] int8[2] -> float16[2]", "float16[2]"},
    {ROWS, "int8[2] [2]",
     "got (x: int8, w: float32), expected (x: float32, w: float32) or (x: int8, w: int8)"},
    {ROWS, "[2] -> int32[2]", "got (x: float32, y: int32)"},
};

TEST(calls_are_inferred_or_refused)
{
    for (size_t i = 0; i < COUNT(calls); i++) {
        SCHEMA(schema) = make_schema(calls[i][0]);
        const char *got = infer(schema, calls[i][1], true), *error = strstr(got, ": ");
        REQUIRE(error ? strlen(calls[i][2]) > 9 && strstr(error, calls[i][2])
                      : oph_streq(got, calls[i][2]),
                "%s with %s gave %s, expected %s", calls[i][0], calls[i][1], got, calls[i][2]);
    }
}

TEST(a_schema_crosses_a_message_whole)
{
    for (size_t i = 0; i < COUNT(calls); i++) {
        oph_error err;
        SCHEMA(schema) = make_schema(calls[i][0]);
        SCHEMA(copy) = NULL;
        OPH_WRITER(writer);
        OPH_MESSAGE(message);
        oph_put_schema(&writer, "schema", schema);
        REQUIRE_OK(oph_message_from_writer(&message, &writer, &err));
        REQUIRE_OK(oph_schema_unpack(oph_get(&message.root, "schema"), &copy, &err));
        ck_assert_str_eq(infer(copy, calls[i][1], true), infer(schema, calls[i][1], true));
        ck_assert(copy->is_general == schema->is_general);
    }
}

TEST(wrong_declarations_name_their_cause)
{
    const char *rows[][2] = {
        {"attr a list[list[float]]", "the only list of lists is list[list[int]]"},
        {"attr a list", "a list of one such as list[int]"},
        {"attr a list[int] = [1, 2.5]", "expected an integer"},
        {"attr a list[int] = 1", "expected \"[\""},
        {"attr a list[str] = [a, 'b]", "no closing '"},
        {"in x list[float32[N]]", "\"list: true\""},
        {"in x float32[K <= 4]", "under \"requires\""},
        {"in x float32[] |mutable|clobber", "cannot be \"clobber\" too"},
        {"in x float32[] |init=0", "are for outputs"},
        {"in x bytes[] |mutable", "cannot be \"mutable\""},
        {"in x int4[N] |fortran", "cannot have \"order: F\""},
        {"in x float32[] |format=N-C", "not a C identifier"},
        {"out y float32", "the op has no input"},
        {WITH_X "out y |inplace=x", "no input with \"mutable: true\""},
        {WITH_X "out y float32[N <= D]", "\"N\" has a value already"},
        {WITH_X "out y float32[K <= N, L <= K]", "a bound cannot depend"},
        {WITH_X "out y float32[] |list", "needs a \"count\""},
        {WITH_X "out y float32[K <= N]; out z float32[] |list|count=K",
         "only inputs and attributes"},
        {WITH_X "out y float32[i]", "unknown name \"i\""},
        {WITH_X "out y float32[sum(N)]", "a list input"},
        {WITH_X "out y float32[len(x)]", "expected a list"},
        {WITH_X "out y float32[k[0]]", "is no list"},
        {WITH_X "out y float32[pads]", "needs an index"},
        {WITH_X "out y float32[grid[0]]", "needs two indexes"},
        {WITH_X "out y uint8[] |init=256", "cannot be filled with 256 as uint8"},
        {WITH_X "out y int8[] |init=0.5", "cannot be filled"},
        {WITH_X "out y float16[] |init=1e9", "cannot be filled"},
        {WITH_X "out y float32[] |capacity=9", "is for an output of bytes"},
        {WITH_X "requires N = 1", "expected nothing more"},
        {WITH_X "requires (N > 1) + 1 > 0", "cannot be used as a number"},
        {WITH_X "requires mode == mean", "a text in quotes"},
        {WITH_X "requires mode", "==, != or in"},
        {WITH_X "out y float32[N]; requires size(y) > 0", "only inputs and attributes"},
        {"type T int8; in x T[]; row int8", "not both"},
        {"in x any[]; row -", "gives it no dtype"},
        {"in x int8[]; row int16", "its type is int8[]"},
        {"in x any[]; row int8; row int8 ND", "the same as number 1"},
        {"in x any[] |format=NHWC; row int8 NCHW", "its format is NHWC"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        oph_error err;
        SCHEMA(schema) = NULL;
        REQUIRE(try_schema(rows[i][0], &schema, &err) == OPH_INVALID_ARGUMENT, "%s was taken",
                rows[i][0]);
        REQUIRE_CONTAINS(err.message, rows[i][1]);
    }
}

TEST(defaults_print_as_they_were_written)
{
    const char *rows[][2] = {{"list[bool]", "[true, false]"},
                             {"list[int]", "[]"},
                             {"list[float]", "[0.1, 2.0, -inf, 1e+100, 0.30000000000000004]"},
                             {"list[str]", "[\"\", \"a, ]\", \"b\"]"},
                             {"list[list[int]]", "[[], [1], [-2, 3]]"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        SCHEMA(schema) = make_schema(test_format("attr a %s = %s", rows[i][0], rows[i][1]));
        char text[128] = "";
        FILE *file = fmemopen(text, sizeof text, "w");
        oph_value_print(file, schema->attrs[0].type, &schema->attrs[0].default_value);
        fclose(file);
        ck_assert_str_eq(text, rows[i][1]);
        ck_assert_str_eq(oph_attr_type_name(schema->attrs[0].type), rows[i][0]);
    }
}

TEST(a_variants_name_has_its_row_modes_and_shape)
{
    SCHEMA(schema) = make_schema(
        "in x any[precise, D]; out y |; row int8 NHWC, -; row int8 NCHW, bool; specialize");
    struct oph_variant parsed,
        variants[] = {{1, false, true, .extents = {3, 0}}, oph_variant_first(schema)};
    const char *names[] = {"int8:NCHW,bool:NCHW;deterministic;precise=3,D=0",
                           "int8:NHWC,int8:NHWC;precise=64,D=64"};
    for (size_t i = 0; i < COUNT(names); i++) {
        char name[OPH_VARIANT_NAME_SIZE];
        oph_variant_name(schema, &variants[i], name);
        ck_assert_str_eq(name, names[i]);
        ck_assert(oph_variant_parse(schema, name, &parsed));
        ck_assert(parsed.combination == variants[i].combination && !parsed.precise &&
                  parsed.deterministic == variants[i].deterministic &&
                  parsed.extents[0] == variants[i].extents[0]);
    }
    ck_assert(!oph_variant_parse(schema, "int8:NHWC,int8:NHWC", &parsed));
    ck_assert(!oph_variant_parse(schema, "int8:NHWC,bool:NCHW;precise=1,D=1", &parsed));
}

TEST(only_ops_that_need_it_take_the_general_path)
{
    const char *plain[] = {ROWS,
                           WITH_X "out y float32[N] |init=0; requires N > 0; scratch N; specialize",
                           "in x float8_e5m2[N] |values; out y |"};
    const char *general[] = {CONCAT,
                             "in x bytes[]",
                             "type T int8 uint4; in x T[]",
                             "in x any[]; row int4",
                             "in x int8[] |clobber",
                             "out y int8[K <= 4]",
                             "out y int8[] |optional"};
    for (size_t i = 0; i < COUNT(plain) + COUNT(general); i++) {
        SCHEMA(schema) = make_schema(i < COUNT(plain) ? plain[i] : general[i - COUNT(plain)]);
        REQUIRE(schema->is_general == (i >= COUNT(plain)), "schema %zu", i);
    }
}

TEST(a_convention_refuses_what_it_cannot_pass)
{
    const struct {
        const char *schema;
        struct oph_convention convention;
        const char *error;
    } rows[] = {
        {"in x int8[]", {.abi = "flat"}, "has one output, not 0"},
        {CONCAT, {.abi = "flat"}, "\"xs\" cannot be a list"},
        {CONCAT, {.abi = "tvm-ffi"}, "no lists"},
        {CONCAT, {.abi = "tvm_ffi"}, "did you mean \"tvm-ffi\""},
        {CONCAT, {.abi = "mindspore", .args = "null"}, "settles \"args\" already"},
        {CONCAT, {.args = "shape xs"}, "only ptr and tensor"},
        {CONCAT, {.args = "ptr xs", .status = "y"}, "a scalar output of integers"},
        {"in x int8[N] |strided", {.abi = "mindspore"}, "passes no strides"},
        {"out y int32[] |optional", {.args = "", .returns = "int y"}, "expected int32[]"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        oph_error err;
        SCHEMA(schema) = make_schema(rows[i].schema);
        struct oph_type_list *list;
        REQUIRE_ERROR(oph_type_list_new(schema, &rows[i].convention, &list, &err),
                      OPH_INVALID_ARGUMENT, rows[i].error);
    }
}
