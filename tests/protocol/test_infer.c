/* What a call's outputs are, and how a wrong call is refused. */
#include "notation.h"

#define ADD "in a float32[N]; in b float32[N]; out c float32[N]"
#define FLOATS "type T float32 float64; "
#define SCALE FLOATS "in x T[..., D]; in weight T[D]; out y T[..., D]"
#define SAME FLOATS "in a T[...]; in b T[...]; out c T[...]"
#define AXIS "attr axis int = -1; in x float32[*A, N@axis, *B]; "
#define TOP_K "attr k int; " AXIS "out y float32[*A, k@axis, *B]; out at int64[*A, k, *B]"
#define NORM AXIS "in scale float32[N, *B]; opt bias float32[N, *B]; out y float32[*A, N@axis, *B]"
#define REDUCE_GRADIENT AXIS "in dy float32[*A, *B]; out dx float32[*A, N, *B]"
#define BROADCAST                                                                                  \
    "in a float32[*]; in b float32[*]; opt c float32[*]; out y float32[broadcast(a, b, c)]"
#define OPEN "in x float32[N]; out y float32[?, N]"
#define ANY "in x float32[*]; out y float32[*]"
#define CAST "type U int8 int32; " FLOATS "in x T[N]; out y U[N]; out z U[]"
#define MAYBE "in x float32[N]; opt w float32[M, *R]; "
#define EXTENT(text)                                                                               \
    "attr a int = 0; attr b int = 0; attr f bool = true; in x float32[N]; out y float32[" text "]"
#define BAD "invalid_argument: "
#define MOST "9223372036854775807"
#define LEAST "-9223372036854775808"
#define NEEDS_SHAPE(type)                                                                          \
    BAD "the inputs do not settle the shape of output \"y\", which is " type                       \
        "; give all of it as out_shape, or pass the output"

struct row {
    const char *schema, *call, *expected;
};

static void check_row(const struct row *row, bool allow_unknown)
{
    SCHEMA(schema) = make_schema(row->schema);
    const char *got = infer(schema, row->call, allow_unknown);
    REQUIRE(oph_streq(got, row->expected), "%s\ncall: %s\ngot:      %s\nexpected: %s", row->schema,
            row->call, got, row->expected);
}

/* Without unknown extents, allowing them must change nothing. */
#define TEST_ROWS(name, ...)                                                                       \
    TEST(name)                                                                                     \
    {                                                                                              \
        const struct row rows[] = {__VA_ARGS__};                                                   \
        for (size_t i = 0; i < 2 * COUNT(rows); i++)                                               \
            check_row(&rows[i / 2], i % 2);                                                        \
    }

TEST_ROWS(fixed_and_named_dimensions_must_agree, {ADD, "[5] [5]", "[5]"}, {ADD, "[0] [0]", "[0]"},
          {ADD, "[2147483664] [2147483664]", "[2147483664]"},
          {ADD, "[5] [6]",
           BAD "input \"b\" has 6 in dimension 0, expected N = 5 (from input \"a\")"},
          {ADD, "[5] [5,1]", BAD "input \"b\" has rank 2, expected 1 for float32[N]"},
          {ADD, "[] [5]", BAD "input \"a\" has rank 0, expected 1 for float32[N]"},
          {"in x float32[N, N]", "[2,3]",
           BAD "input \"x\" has 3 in dimension 1, expected N = 2 (from input \"x\")"},
          {"in x float32[3, N]; out y float32[N, 4]", "[3,2]", "[2,4]"},
          {"in x float32[3, N]", "[2,3]", BAD "input \"x\" has 2 in dimension 0, expected 3"},
          {"in x float32[?, ?, *]; out y bool[]", "[2,3,4,5]", "bool[]"},
          {"in x float32[]; out y float32[]", "[]", "[]"},
          {"in x float32[]", "[1]", BAD "input \"x\" has rank 1, expected 0 for float32[]"},
          {"out y int8[2]", "", "int8[2]"},
          {FLOATS "in b T[B, T]; out y T[T, B]", "[2,3]", "[3,2]"})

TEST_ROWS(a_run_is_the_same_wherever_it_appears, {SCALE, "[2,3,8] [8]", "[2,3,8]"},
          {SCALE, "float64[8] float64[8]", "float64[8]"},
          {SCALE, "[2,8] [7]",
           BAD "input \"weight\" has 7 in dimension 0, expected D = 8 (from input \"x\")"},
          {SCALE, "[] [8]", BAD "input \"x\" has rank 0, expected at least 1 for T[..., D]"},
          {SAME, "[] []", "[]"}, {SAME, "[2,0] [2,0]", "[2,0]"},
          {SAME, "[2,3] [2,4]",
           BAD "input \"b\" has 4 in dimension 1, expected 3 (from ... in input \"a\")"},
          {SAME, "[2,3] [2]",
           BAD "input \"b\" has rank 1, expected 2 for T[...] (... has length 2 in input \"a\")"},
          {"in a float32[*A]; in b float32[2, *B, 3]; out c float32[*B, *A, *B]", "[7] [2,4,5,3]",
           "[4,5,7,4,5]"})

TEST_ROWS(
    an_axis_points_at_a_dimension, {TOP_K, "[4,5,6] k=2", "[4,5,2] int64[4,5,2]"},
    {TOP_K, "[4,5,6] k=2 axis=0", "[2,5,6] int64[2,5,6]"},
    {TOP_K, "[4,5,6] k=2 axis=-2", "[4,2,6] int64[4,2,6]"},
    {TOP_K, "[4,5,6] k=2 axis=-3", "[2,5,6] int64[2,5,6]"},
    {TOP_K, "[4,5,6] k=2 axis=3",
     BAD "attribute \"axis\" is 3, expected -3 to 2, since input \"x\" has rank 3"},
    {TOP_K, "[4,5,6] k=2 axis=-4",
     BAD "attribute \"axis\" is -4, expected -3 to 2, since input \"x\" has rank 3"},
    {TOP_K, "[4] k=2 axis=4294967296",
     BAD "attribute \"axis\" is 4294967296, expected -1 to 0, since input \"x\" has rank 1"},
    {TOP_K, "[4] k=2 axis=" LEAST,
     BAD "attribute \"axis\" is " LEAST ", expected -1 to 0, since input \"x\" has rank 1"},
    {TOP_K, "[] k=2",
     BAD "input \"x\" has rank 0, expected at least 1 for float32[*A, N@axis, *B]"},
    {NORM, "[2,3,4] [3,4] [3,4] axis=1", "[2,3,4]"},
    {NORM, "[2,3,4] [3,5] axis=1",
     BAD "input \"scale\" has 5 in dimension 1, expected 4 (from *B in input \"x\")"},
    {REDUCE_GRADIENT, "[2,3,4] [2,4] axis=1", "[2,3,4]"},
    {REDUCE_GRADIENT, "[2,3,4] [2,3] axis=1",
     BAD "input \"dy\" has 3 in dimension 1, expected 4 (from *B in input \"x\")"},
    {"attr axis int; in x float32[..., D@axis]", "[2,3] axis=0",
     BAD
     "input \"x\" has rank 2, so axis = 0 is dimension 0, which does not fit float32[..., D@axis]"},
    {"attr axis int; in x float32[B, *A, N@axis, *C]", "[2,3] axis=0",
     BAD "input \"x\" has rank 2, so axis = 0 is dimension 0, which does not fit float32[B, *A, "
         "N@axis, *C]"},
    {"attr axis int; in x float32[N]; out y float32[N@axis, 2]", "[3] axis=2",
     BAD "attribute \"axis\" is 2, expected -2 to 1, since output \"y\" has rank 2"},
    {"attr axis int; in x float32[N]; out y float32[N@axis, 2]", "[3] axis=-1",
     BAD
     "output \"y\" has rank 2, so axis = -1 is dimension 1, which does not fit float32[N@axis, 2]"},
    {"attr axis int; in x float32[N]; out y float32[*, N@axis, *]", "[3] axis=1 -> [2,3,4]",
     "[2,3,4]"})

TEST_ROWS(expressions_round_as_in_python,
          {EXTENT("(N + 2 * a - 3) // b + 1"), "[10] a=1 b=2", "[5]"},
          {EXTENT("10 + a // b, 10 + a % b, 10 + ceil_div(a, b)"), "[1] a=-7 b=2", "[6,11,7]"},
          {EXTENT("10 + a // b, 10 + a % b, 10 + ceil_div(a, b)"), "[1] a=7 b=-2", "[6,9,7]"},
          {EXTENT("10 + a // b, 10 + a % b, 10 + ceil_div(a, b)"), "[1] a=-7 b=-2", "[13,9,14]"},
          {EXTENT("10 + a // b, 10 + a % b, 10 + ceil_div(a, b)"), "[1] a=7 b=-1", "[3,10,3]"},
          {EXTENT("10 + -N // 2, 10 - N - 2, 20 // N // 2, --N, N-1"), "[5]", "[7,3,2,5,4]"},
          {EXTENT("min(N, a), max(N, a, 9), N + f, size(x) * 2"), "[5] a=3", "[3,9,6,10]"},
          {EXTENT("a % b"), "[1] a=" LEAST " b=-1", "[0]"},
          {"attr min int = 2; attr size int = 3; out y int8[min(min, size), size]", "",
           "int8[2,3]"},
          {"in x float32[...]; out y float32[size(x), 2]; out z float32[size(y)]", "[3,4]",
           "[12,2] [24]"})

TEST_ROWS(an_expression_without_a_proper_value_is_refused,
          {EXTENT("N // a"), "[5]", BAD "output \"y\": N // a divides by zero"},
          {EXTENT("N % a"), "[5]", BAD "output \"y\": N % a divides by zero"},
          {EXTENT("ceil_div(N, a)"), "[5]", BAD "output \"y\": ceil_div(N, a) divides by zero"},
          {EXTENT("N - a"), "[5] a=6",
           BAD "output \"y\": N - a is -1, but a dimension cannot be negative"},
          {EXTENT("a"), "[5] a=-1",
           BAD "output \"y\": a is -1, but a dimension cannot be negative"},
          {EXTENT("N + a"), "[1] a=" MOST, BAD "output \"y\": N + a overflows 64 bits"},
          {EXTENT("N * a"), "[2] a=" MOST, BAD "output \"y\": N * a overflows 64 bits"},
          {EXTENT("N - a"), "[0] a=" LEAST, BAD "output \"y\": N - a overflows 64 bits"},
          {EXTENT("-a"), "[0] a=" LEAST, BAD "output \"y\": -a overflows 64 bits"},
          {EXTENT("a // b"), "[0] a=" LEAST " b=-1", BAD "output \"y\": a // b overflows 64 bits"},
          {"in x float32[*]; out y float32[size(x)]", "[4294967296,4294967296]",
           BAD "output \"y\": size(x) overflows 64 bits"},
          {"in x float32[...]; out y float32[...]; out z float32[size(y)]",
           "[4294967296,4294967296]", BAD "output \"z\": size(y) overflows 64 bits"})

TEST_ROWS(broadcasting_follows_numpy, {BROADCAST, "[3,1] [4]", "[3,4]"}, {BROADCAST, "[] []", "[]"},
          {BROADCAST, "[1] [0]", "[0]"}, {BROADCAST, "[3,1] [4] [2,1,1]", "[2,3,4]"},
          {BROADCAST, "[2,3] [4]",
           BAD "input \"b\" has 4 in dimension 0, expected 1 or 3 to broadcast with input \"a\""},
          {BROADCAST, "[1] [0] [5,2]",
           BAD "input \"c\" has 2 in dimension 1, expected 1 or 0 to broadcast with input \"b\""},
          {BROADCAST, "[3,1] [4] -> [3,1]", BAD "output \"y\" has 1 in dimension 1, expected 4"},
          {"in a float32[*]; in b float32[*]; out y float32[2, broadcast(a, b), 7]", "[3,1] [4]",
           "[2,3,4,7]"})

TEST_ROWS(dtypes_must_fit_their_variables,
          {ADD, "[1] int8[1]", BAD "input \"b\" has dtype int8, expected float32"},
          {SAME, "int8[1] int8[1]", BAD "input \"a\" has dtype int8, expected float32 or float64"},
          {SAME, "float64[1] [1]",
           BAD "input \"b\" has dtype float32, expected T = float64 (from input \"a\")"},
          {SAME, "_[1] [1]", BAD "input \"a\" has an unknown dtype (code 0, 0 bits, 0 lanes)"},
          {SAME, "[1] [1] -> float64[1]",
           BAD "output \"c\" has dtype float64, expected T = float32 (from input \"a\")"},
          {CAST, "[3]", "int8[3] int8[]"}, {CAST, "[3] -> int32[*]", "int32[3] int32[]"},
          {CAST, "[3] -> _[3]", "int8[3] int8[]"},
          {CAST, "[3] -> bool[3]", BAD "output \"y\" has dtype bool, expected int8 or int32"},
          {CAST, "[3] -> - int32[]",
           BAD "output \"z\" has dtype int32, expected U = int8 (from output \"y\")"},
          {FLOATS "opt x T[]; out y T[]", "-", "[]"},
          {FLOATS "opt x T[]; out y T[]", "-> float64[]", "float64[]"},
          {FLOATS "opt x T[]; in a T[]; in b T[]", "- float64[] []",
           BAD "input \"b\" has dtype float32, expected T = float64 (from input \"a\")"})

TEST_ROWS(only_optional_inputs_may_be_absent, {NORM, "[2,3] [3]", "[2,3]"},
          {NORM, "[2,3] [3] -", "[2,3]"},
          {NORM, "[2,3] [3] [4]",
           BAD "input \"bias\" has 4 in dimension 0, expected N = 3 (from input \"x\")"},
          {ADD, "[3]", BAD "input \"b\" is missing, expected float32[N]"},
          {ADD, "- [3]", BAD "input \"a\" is missing, expected float32[N]"},
          {ADD, "[3] [3] [3]", BAD "got 3 inputs, expected 2"},
          {"opt a float32[N]; in b float32[N]; out c float32[N]", "- [3]", "[3]"},
          {MAYBE "out y float32[M, *R]", "[2] [3,4]", "[3,4]"},
          {MAYBE "out y float32[M]", "[2]",
           BAD "output \"y\": M comes from input \"w\", which is absent"},
          {MAYBE "out y float32[*R]", "[2] -> [3]",
           BAD "output \"y\": *R comes from input \"w\", which is absent"},
          {MAYBE "out y float32[N + M]", "[2]",
           BAD "output \"y\": M comes from input \"w\", which is absent"},
          {MAYBE "out y float32[size(w)]", "[2]",
           BAD "output \"y\": size(w) needs input \"w\", which is absent"})

TEST_ROWS(the_callers_output_settles_the_open_and_agrees_with_the_rest,
          {OPEN, "[3] -> [7,3]", "[7,3]"}, {OPEN, "[3] -> _[7,?]", "[7,3]"},
          {OPEN, "[3] -> [7,4]",
           BAD "output \"y\" has 4 in dimension 1, expected N = 3 (from input \"x\")"},
          {ANY, "[3] -> [4,5]", "[4,5]"}, {ANY, "[3] -> []", "[]"}, {ADD, "[3] [3] -> [3]", "[3]"},
          {ADD, "[3] [3] -> _[*]", "[3]"},
          {ADD, "[3] [3] -> [3,1]", BAD "output \"c\" has rank 2, expected 1 for float32[N]"},
          {ADD, "[3] [3] -> int8[3]", BAD "output \"c\" has dtype int8, expected float32"},
          {ADD, "[3] [3] -> [-2]", BAD "output \"c\" has the negative extent -2 in dimension 0"},
          {SAME, "[2,3] [2,3] -> [2,4]",
           BAD "output \"c\" has 4 in dimension 1, expected 3 (from ... in input \"a\")"},
          {SAME, "[2,3] [2,3] -> [2]",
           BAD "output \"c\" has rank 1, expected 2 for T[...] (... has length 2 in input \"a\")"},
          {SAME, "[2] [2] -> [2,3]",
           BAD "output \"c\" has rank 2, expected 1 for T[...] (... has length 1 in input \"a\")"},
          {EXTENT("N + 1"), "[3] -> [3]",
           BAD "output \"y\" has 3 in dimension 0, expected N + 1 = 4"})

TEST_ROWS(attributes_are_checked_by_name_and_type,
          {TOP_K, "[4]", BAD "attribute \"k\" is missing, expected a value of type int"},
          {TOP_K, "[4] k=1 aixs=0", BAD "unknown attribute \"aixs\"; did you mean \"axis\"?"},
          {TOP_K, "[4] k=1 largest=true", BAD "unknown attribute \"largest\"; the op has k, axis"},
          {ADD, "[4] [4] k=1", BAD "unknown attribute \"k\"; the op has none"},
          {TOP_K, "[4] k=1.5", BAD "attribute \"k\" has type float, expected int"},
          {TOP_K, "[4] k=true", BAD "attribute \"k\" has type bool, expected int"},
          {TOP_K, "[4] k=1 k=1", BAD "attribute \"k\" is given twice"})

TEST(an_open_output_needs_out_shape)
{
    const struct row rows[] = {{OPEN, "[3]", NEEDS_SHAPE("float32[?, N]")},
                               {OPEN, "[3] -> [?,3]", NEEDS_SHAPE("float32[?, N]")},
                               {ANY, "[3]", NEEDS_SHAPE("float32[*]")},
                               {ANY, "[3] -> [*]", NEEDS_SHAPE("float32[*]")}};
    for (size_t i = 0; i < COUNT(rows); i++)
        check_row(&rows[i], false);
}

TEST(unknown_extents_and_ranks_give_what_can_be_known)
{
    const struct row rows[] = {
        {SCALE, "[?,8] [8]", "[?,8]"},
        {SCALE, "[?,?] [8]", "[?,8]"},
        {SCALE, "[*] [8]", "[*]"},
        {SCALE, "[*] [8] -> [2,?]", "[2,8]"},
        {SCALE, "[?,7] [8]",
         BAD "input \"weight\" has 8 in dimension 0, expected D = 7 (from input \"x\")"},
        {ADD, "[*] [*]", "[?]"},
        {ADD, "[?] [4] -> [5]",
         BAD "output \"c\" has 5 in dimension 0, expected N = 4 (from input \"b\")"},
        {SAME, "[?,3] [2,?]", "[2,3]"},
        {SAME, "[*] [2,?]", "[2,?]"},
        {TOP_K, "[?,5] k=2", "[?,2] int64[?,2]"},
        {TOP_K, "[*] k=2", "[*] int64[*]"},
        {REDUCE_GRADIENT, "[*] [2,3]", "[*]"},
        {REDUCE_GRADIENT, "[*] [2,3] -> [2,?,3]", "[2,?,3]"},
        {EXTENT("N + 1, a + 1, size(x), 4 // N"), "[?]", "[?,1,?,?]"},
        {"in x float32[*]; out y float32[size(x)]", "[?,0]", "[0]"},
        {BROADCAST, "[?,?,1] [3,1,?]", "[3,?,?]"},
        {BROADCAST, "[*] [3]", "[*]"},
        {BROADCAST, "[*] [3] -> [?,?]", "[?,3]"},
        {OPEN, "[3]", "[?,3]"},
        {ANY, "[3]", "[*]"},
        {MAYBE "out y float32[M]", "[2] [*]", "[?]"},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        check_row(&rows[i], true);
}

TEST(impossible_tensors_are_refused)
{
    const struct row rows[] = {
        {ADD, "[?] [?]", BAD "input \"a\" has the negative extent -1 in dimension 0"},
        {SAME, "[2,-3] [2,-3]", BAD "input \"a\" has the negative extent -3 in dimension 1"},
        {"in x float32[?, *]", "[-2]", BAD "input \"x\" has the negative extent -2 in dimension 0"},
        {"in x float32[?, *]", "[2,-2]",
         BAD "input \"x\" has the negative extent -2 in dimension 1"},
        {SAME, "[*] [*]", BAD "input \"a\" has the negative rank -1"}};
    for (size_t i = 0; i < COUNT(rows); i++)
        check_row(&rows[i], false);
}

TEST_EACH(a_spoilt_descriptor_is_refused_without_reading_its_shape, 6)
{
    SCHEMA(schema) = make_schema(SAME);
    struct call call;
    parse_call(&call, "[2] [2] -> [2]");
    oph_tensor *tensor = &call.tensors[_i % 3];
    bool allow_unknown = _i >= 3;
    tensor->shape = NULL;
    REQUIRE_CONTAINS(run_call(&call, schema, allow_unknown), "has rank 1, but its shape is NULL");
    tensor->shape = (int64_t *)8;
    tensor->ndim = OPH_MAX_RANK + 1;
    REQUIRE_CONTAINS(run_call(&call, schema, allow_unknown), "has rank 33, over the limit of 32");
    REQUIRE_CONTAINS(run_call(&call, schema, allow_unknown), "limit_exceeded");
    tensor->ndim = INT32_MIN;
    REQUIRE_CONTAINS(run_call(&call, schema, allow_unknown), "has the negative rank");
    tensor->dtype.lanes = 4;
    REQUIRE_CONTAINS(run_call(&call, schema, allow_unknown),
                     "unknown dtype (code 2, 32 bits, 4 lanes)");
}

TEST(a_scalar_needs_no_shape)
{
    SCHEMA(schema) = make_schema(SAME);
    struct call call;
    parse_call(&call, "[] [] -> []");
    for (int i = 0; i < 3; i++)
        call.tensors[i].shape = NULL;
    ck_assert_str_eq(run_call(&call, schema, false), "[]");
}

TEST(an_output_can_reach_the_highest_rank_but_not_pass_it)
{
    SCHEMA(schema) = make_schema("in x float32[...]; out y float32[..., 1]");
    const char *shape = repeat("1,", OPH_MAX_RANK - 1);
    ck_assert_str_eq(infer(schema, test_format("[%s]", shape), false), test_format("[%s1]", shape));
    ck_assert_str_eq(infer(schema, test_format("[%s1]", shape), false),
                     "limit_exceeded: output \"y\": rank 33 is over the limit of 32");
}

TEST(the_match_gives_the_variant)
{
    SCHEMA(schema) = make_schema(CAST);
    const char *rows[][2] = {{"[1]", "U=int8,T=float32"},
                             {"float64[1]", "U=int8,T=float64"},
                             {"float64[1] -> int32[1]", "U=int32,T=float64"}};
    for (size_t i = 0; i < 2 * COUNT(rows); i++) {
        struct call call;
        char name[OPH_VARIANT_NAME_SIZE];
        parse_call(&call, rows[i / 2][0]);
        run_call(&call, schema, i % 2);
        oph_variant_name(schema, &(struct oph_variant){.combination = call.match.variant}, name);
        ck_assert_str_eq(name, rows[i / 2][1]);
    }
}

TEST(the_wish_and_the_result_can_share_a_spec)
{
    SCHEMA(schema) = make_schema("in x float32[N, M]; out y float32[N, M]");
    struct call call;
    oph_error err;
    parse_call(&call, "[2,3] -> [?,3] [2,4]");
    REQUIRE_OK(oph_match_inputs(&call.match, schema, call.inputs, 1, NULL, false, &err));
    REQUIRE_OK(oph_match_output(&call.match, schema, 0, call.wanted[0], &call.specs[1], &err));
    ck_assert_str_eq(format_spec(&call.specs[1]), "[2,3]");
    REQUIRE_ERROR(oph_match_output(&call.match, schema, 0, call.wanted[1], &call.specs[2], &err),
                  OPH_INVALID_ARGUMENT, "has 4 in dimension 1");
}
