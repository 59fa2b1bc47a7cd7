/* Making schemas, their limits, their variants and their way through a message. */
#include "notation.h"

#include <locale.h>
#include <math.h>

#define WITH_X "attr k int; attr f float; attr s str; in x float32[N, ...]; "

static void require_refused(const char *text, oph_status status, const char *part)
{
    oph_error err;
    SCHEMA(schema) = NULL;
    REQUIRE(try_schema(text, &schema, &err) != OPH_OK, "accepted: %s", text);
    REQUIRE_ERROR(err.status, status, part);
}

TEST(a_wrong_declaration_is_refused_with_its_cause)
{
    const char *rows[][2] = {
        {"in x ", "expected a dtype at the end"},
        {"in x float32", "expected dimensions in [ ], or [] for a scalar, at the end"},
        {"in x float32[N", "expected \",\" or \"]\" at the end"},
        {"in x float32[N M]", "expected \",\" or \"]\" at \"M]\""},
        {"in x float32[N,,]", "expected a dimension at \",]\""},
        {"in x float32[N] x", "expected nothing more at \"x\""},
        {"in x float32[\xe2\x80\xa6]", "expected a dimension at \"\xe2\x80\xa6]\""},
        {"in x float32[-1]", "a dimension cannot be -1; write ?"},
        {"in x float32[1.5]", "expected an integer at \"1.5]\""},
        {"in x float32[9223372036854775808]", "too large"},
        {"in x flaot32[N]", "unknown dtype \"flaot32\"; did you mean \"float32\"?"},
        {"in x float[N]", "did you mean \"float32\"?"},
        {"in x double[N]", "did you mean \"float64\"?"},
        {"in x int[N]", "did you mean \"int32\"?"},
        {"in x T[N]", "unknown dtype \"T\"; use a NumPy name"},
        {"in x float32[N + 1]", "only an output can have an expression"},
        {"in x float32[2 * N]", "only an output can have an expression"},
        {"in x float32[(N)]", "only an output can have an expression"},
        {"attr k int; in x float32[k]", "only an output can have an expression or an attribute"},
        {"in x float32[*A, *B]", "cannot tell where one run ends"},
        {"opt a float32[*A]; in x float32[*A, *B]", "cannot tell where one run ends"},
        {"out y float32[*, 2, *]", "cannot tell where one run ends"},
        {"attr k int; in x float32[..., N@k, ...]", "the run \"...\" comes twice"},
        {"attr k int; in x float32[N@k, M@k]", "only one @"},
        {"attr k int; in x float32[...@k]", "@ must follow one dimension"},
        {"attr axis int; in x float32[N@axes]", "did you mean \"axis\"?"},
        {"attr f float; in x float32[N@f]", "attribute \"f\" has type float, expected int"},
        {WITH_X "out y float32[M]", "unknown name \"M\"; use an attribute, a dimension of an"},
        {WITH_X "out y float32[n]", "did you mean \"N\"?"},
        {WITH_X "out y float32[*A]", "no input has the run \"*A\""},
        {WITH_X "out y float32[x]", "\"x\" is a tensor, not a number"},
        {WITH_X "out y float32[s]", "attribute \"s\" is a str"},
        {WITH_X "out y float32[N * f]", "\"N * f\" is a float, expected an integer"},
        {WITH_X "out y float32[N / 2]", "// divides integers"},
        {WITH_X "out y float32[N // 2.0]", "take integers, not floats"},
        {WITH_X "out y float32[N +]", "expected a number or a name at \"]\""},
        {WITH_X "out y float32[(N]", "expected \")\""},
        {WITH_X "out y float32[min(N)]", "expected \",\""},
        {WITH_X "out y float32[ceil_div(N, 2, 3)]", "expected \")\""},
        {WITH_X "out y float32[ceildiv(N, 2)]", "did you mean \"ceil_div\"?"},
        {WITH_X "out y float32[size(z)]", "unknown tensor \"z\""},
        {WITH_X "out y float32[1 - 2]", "a dimension cannot be -1"},
        {WITH_X "out y float32[1 // 0]", "1 // 0 divides by zero"},
        {WITH_X "out y float32[1 + broadcast(x, x)]", "broadcast gives a shape"},
        {WITH_X "out y float32[]; out z float32[broadcast(x, y)]", "\"y\" is an output"},
        {"out y float32[]; in x float32[]", "inputs must be added before outputs"},
        {"type T ", "lists no dtype"},
        {"type T int8 int8", "lists int8 twice"},
        {"type T int7", "unknown dtype \"int7\""},
        {"type T int8; type T int16", "\"T\" is used twice"},
        {"type T int8; type U T", "\"T\" is another variable"},
        {"type float32 int8", "is a dtype"},
        {"attr a 1.0", "expected a type, as in"},
        {"attr a flaot", "did you mean \"float\"?"},
        {"attr a double", "use bool, int, float or str"},
        {"attr a int 3", "expected \"=\" at \"3\""},
        {"attr a int =", "expected an integer at the end"},
        {"attr a int = 1.5", "expected an integer at \"1.5\""},
        {"attr a int = 1 2", "expected nothing more"},
        {"attr a int = 9223372036854775808", "too large"},
        {"attr a float = 1,5", "expected nothing more at \",5\""},
        {"attr a float = 1.0f", "expected a number"},
        {"attr a float = 1e999", "1e999 is too large"},
        {"attr a bool = 1", "expected true or false"},
        {"attr a str =", "expected a default"},
        {"attr a str = \"open", "no closing \""},
        {"attr a str = 'a' b", "expected nothing more"},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        require_refused(rows[i][0], OPH_INVALID_ARGUMENT, rows[i][1]);
}

TEST(names_are_unique_c_identifiers)
{
    const char *rows[][2] = {
        {"in 2x float32[]", "not a C identifier"},
        {"out a-b float32[]", "not a C identifier"},
        {"attr gr\xc3\xb6\xc3\x9f int", "not a C identifier"},
        {"type T* int8", "not a C identifier"},
        {"attr default int", "is a keyword of C"},
        {"in x float32[]; out x float32[]", "\"x\" is used twice"},
        {"attr x int; in x float32[]", "\"x\" is used twice"},
        {"in xy float32[]; out Xy float32[]", "\"xy\" and \"Xy\" differ only in case"},
        {"attr out int", "reserved"},
        {"attr out_shape int", "reserved"},
        {"attr out_dtype str", "reserved"},
        {"attr timeout float", "reserved"},
        {"attr device str", "reserved"}};
    for (size_t i = 0; i < COUNT(rows); i++)
        require_refused(rows[i][0], OPH_INVALID_ARGUMENT, rows[i][1]);

    oph_error err;
    SCHEMA(schema) = make_schema("attr k int; in x float32[K]; out out float32[k, K]");
    REQUIRE_ERROR(oph_schema_new("my op", NULL, &schema, &err), OPH_INVALID_ARGUMENT, "\"my op\"");
    REQUIRE_ERROR(oph_schema_new("", NULL, &schema, &err), OPH_INVALID_ARGUMENT, "C identifier");
}

TEST(each_limit_can_be_reached_but_not_passed)
{
    const struct {
        const char *frame, *unit;
        int most;
        const char *error;
    } rows[] = {
        {"in %s float32[]", "x", OPH_MAX_NAME - 1, "127 characters"},
        {"in x float32[%s]", "N", OPH_MAX_NAME - 1, "127 characters"},
        {"%s", "in x%d float32[];", OPH_MAX_TENSORS, "64 inputs and outputs"},
        {"%s", "attr a%d int;", OPH_MAX_ATTRS, "64 attributes"},
        {"%s", "type T%d int8;", OPH_MAX_TYPE_VARIABLES, "8 dtype variables"},
        {"%s", "type T%d int8 int16 int32 int64;", 6, "16384 variants"},
        {"in x float32[%s]", "1,", OPH_MAX_RANK, "32 dimensions"},
        {"in x float32[...]; out y float32[%s]", "...,", 48, "48 dimensions and runs"},
        {"%s", "in x%1$d float32[*A%1$d];", OPH_MAX_RUN_NAMES, "16 runs"},
        {"%s", "in x%1$d float32[A%1$d, B%1$d, C%1$d, D%1$d];", 32, "128 dimensions"},
        {"out y float32[%s0]", "- ", 31, "nest at most 32"},
        {"out y float32[%s1]", "1+", 63, "128 values and operators"},
        {"out y int8[%s]", " ", OPH_MAX_DECLARATION_BYTES - 6, "4096 bytes"},
        {"attr s str=%s", "s", OPH_MAX_DECLARATION_BYTES - 4, "4096 bytes"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        oph_schema_free(
            make_schema(test_format(rows[i].frame, repeat(rows[i].unit, rows[i].most))));
        require_refused(test_format(rows[i].frame, repeat(rows[i].unit, rows[i].most + 1)),
                        OPH_LIMIT_EXCEEDED, rows[i].error);
    }
    require_refused(test_format("out y int8[%s]", repeat("(", 4000)), OPH_LIMIT_EXCEEDED, "nest");
    require_refused(test_format("type T%s", repeat(" int8", 33)), OPH_LIMIT_EXCEEDED, "32 dtypes");
}

TEST(spacing_changes_nothing)
{
    SCHEMA(schema) = make_schema("attr a int=-1\r\n; in x \tfloat32 [ * A , N @ a,*B, ]\r\n;"
                                 "out y float32[*A,\n  min ( N,2 )@a , *B]");
    ck_assert_str_eq(infer(schema, "[4,5]", false), "[4,2]");
}

static oph_value default_of(const char *declaration)
{
    SCHEMA(schema) = make_schema(test_format("attr a %s", declaration));
    ck_assert(schema->attrs[0].has_default);
    oph_value value = schema->attrs[0].default_value;
    if (schema->attrs[0].type == OPH_ATTR_STR)
        value.s = test_format("%s", value.s);
    return value;
}

TEST(defaults_are_read_as_written)
{
    ck_assert(default_of("bool = true").b && default_of("bool = True").b);
    ck_assert(!default_of("bool = false").b && !default_of("bool = False").b);
    ck_assert(default_of("int = -9223372036854775808").i == INT64_MIN);
    ck_assert(default_of("int = +010").i == 10);
    ck_assert(default_of("float = 1").f == 1 && default_of("float = 1e-5").f == 1e-5);
    ck_assert(default_of("float = -.5").f == -0.5 && default_of("float = 5e-324").f > 0);
    ck_assert(default_of("float = inf").f == INFINITY && default_of("float = -inf").f == -INFINITY);
    ck_assert(isnan(default_of("float = nan").f));
    ck_assert_str_eq(default_of("str = half pixel \r\n").s, "half pixel");
    ck_assert_str_eq(default_of("str = \" it's = \"").s, " it's = ");
    ck_assert_str_eq(default_of("str = '%n\\'").s, "%n\\");
    ck_assert_str_eq(default_of("str = \"\"").s, "");
}

TEST(numbers_are_read_alike_where_the_decimal_sign_is_a_comma)
{
    test_write("charmap", "<code_set_name> ANSI_X3.4-1968\n<escape_char> /\nCHARMAP\n"
                          "<U0000>..<U007F> /x00\nEND CHARMAP\n");
    test_write("source", "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\n"
                         "END LC_NUMERIC\n");
    struct test_run run = RUN("localedef", "-c", "-f", "./charmap", "-i", "./source", "./comma");
    setenv("LOCPATH", test_path("."), 1);
    REQUIRE(setlocale(LC_NUMERIC, "comma"), "no locale: %s", run.err);
    ck_assert(strtod("1.5", NULL) == 1);
    ck_assert(default_of("float = 1.5").f == 1.5);
}

TEST(attribute_values_start_at_the_defaults_and_can_be_set_in_steps)
{
    SCHEMA(schema) = make_schema("attr k int; attr scale float = 0.5; attr mode str = near");
    struct oph_attr_values values;
    oph_error err;
    oph_attr_values_init(&values, schema);
    ck_assert(values.missing == 1 && values.values[1].f == 0.5);
    ck_assert_str_eq(values.values[2].s, "near");
    oph_attr attrs[] = {{"scale", OPH_ATTR_INT, {.i = 3}},
                        {"k", OPH_ATTR_INT, {.i = 7}},
                        {"mode", OPH_ATTR_STR, {.s = NULL}},
                        {NULL, OPH_ATTR_INT, {.i = 0}},
                        {"k", (oph_attr_type)99, {.i = 0}}};
    REQUIRE_OK(oph_attr_values_apply(&values, schema, attrs, 1, &err));
    REQUIRE_ERROR(oph_attr_values_check(&values, schema, &err), OPH_INVALID_ARGUMENT, "\"k\"");
    REQUIRE_OK(oph_attr_values_apply(&values, schema, attrs, 2, &err));
    REQUIRE_OK(oph_attr_values_check(&values, schema, &err));
    ck_assert(values.values[0].i == 7 && values.values[1].f == 3);
    const char *errors[] = {"is NULL", "has no name", "has the unknown type 99"};
    for (size_t i = 0; i < COUNT(errors); i++)
        REQUIRE_ERROR(oph_attr_values_apply(&values, schema, &attrs[2 + i], 1, &err),
                      OPH_INVALID_ARGUMENT, errors[i]);
}

TEST(the_nearest_word_is_offered_only_when_it_is_close)
{
    const char *words[] = {"sources", "epsilon", "inputs", "outputs", "k"};
    const char *rows[][2] = {{"source", "sources"}, {"ouputs", "outputs"}, {"INPUTS", "inputs"},
                             {"inptus", "inputs"},  {"eps", "epsilon"},    {"K", "k"}};
    for (size_t i = 0; i < COUNT(rows); i++)
        ck_assert_pstr_eq(oph_nearest_word(rows[i][0], words, COUNT(words)), rows[i][1]);
    const char *strangers[] = {"", "n", "banana", repeat("k", 1000)};
    for (size_t i = 0; i < COUNT(strangers); i++)
        ck_assert_ptr_null(oph_nearest_word(strangers[i], words, COUNT(words)));
}

TEST(a_variants_name_holds_across_versions)
{
    SCHEMA(schema) = make_schema("type T float32 float64 int8; type U int64 bool;"
                                 "in x T[]; in m uint8[]; out y U[]");
    SCHEMA(later) = make_schema("type U bool int64; type T int8 float16 float64 float32;"
                                "in x T[]; in m uint8[]; out y U[]");
    char name[OPH_VARIANT_NAME_SIZE];
    struct oph_variant parsed;
    ck_assert_uint_eq(oph_schema_variant_count(schema), 6);
    oph_variant_name(schema, &(struct oph_variant){.combination = 0}, name);
    ck_assert_str_eq(name, "T=float32,U=int64");
    for (uint32_t variant = 0; variant < 6; variant++) {
        oph_variant_name(schema, &(struct oph_variant){.combination = variant}, name);
        ck_assert(oph_variant_parse(schema, name, &parsed) && parsed.combination == variant);
        ck_assert(oph_variant_parse(later, name, &parsed));
        for (size_t i = 0; i < 3; i++)
            ck_assert(oph_dtype_equal(oph_schema_dtype(schema, variant, i),
                                      oph_schema_dtype(later, parsed.combination, i)));
    }
    const char *wrong[] = {"",
                           "T=int8",
                           "T=int8,T=int8",
                           "T=int8,U=int8",
                           "T=int8,V=bool",
                           "T=int8,U=bool,",
                           "T=int88,U=bool",
                           NULL};
    for (size_t i = 0; i < COUNT(wrong); i++)
        ck_assert(!oph_variant_parse(schema, wrong[i], &parsed));
}

TEST(a_schema_without_variables_has_one_nameless_variant)
{
    SCHEMA(schema) = make_schema("in x int8[]");
    char name[OPH_VARIANT_NAME_SIZE];
    struct oph_variant parsed = {.combination = 9};
    oph_variant_name(schema, &(struct oph_variant){.combination = 0}, name);
    ck_assert(oph_schema_variant_count(schema) == 1 && !name[0]);
    ck_assert(oph_variant_parse(schema, "", &parsed) && parsed.combination == 0);
    ck_assert(!oph_variant_parse(schema, "T=int8", &parsed));
}

#define RICH                                                                                       \
    "type T float32 float64; attr k int; attr axis int = -1; attr on bool = true;"                 \
    "attr limit float = -inf; attr mode str = ' \"a\"'; in x T[*A, N@axis, *B]; opt bias T[N];"    \
    "out y T[*A, min(k, N), *B]"

static const msgpack_object *pack(const struct oph_schema *schema, struct oph_message *message)
{
    oph_error err;
    OPH_WRITER(writer);
    oph_put_schema(&writer, "schema", schema);
    REQUIRE_OK(oph_message_from_writer(message, &writer, &err));
    return oph_get(&message->root, "schema");
}

TEST(a_schema_comes_through_a_message_unchanged)
{
    oph_error err;
    SCHEMA(schema) = make_schema(RICH);
    SCHEMA(copy) = NULL;
    OPH_MESSAGE(first);
    OPH_MESSAGE(second);
    const msgpack_object *map = pack(schema, &first);
    ck_assert_ptr_null(oph_get(&oph_get_array(map, "attrs").ptr[0], "default"));
    REQUIRE_OK(oph_schema_unpack(map, &copy, &err));
    ck_assert(msgpack_object_equal(*map, *pack(copy, &second)));
    oph_message_fini(&first);

    ck_assert_str_eq(copy->doc, "Does a thing.");
    ck_assert(copy->attrs[1].default_value.i == -1 && copy->attrs[2].default_value.b);
    ck_assert(copy->attrs[3].default_value.f == -INFINITY && !copy->attrs[0].has_default);
    ck_assert_str_eq(copy->attrs[4].default_value.s, " \"a\"");
    ck_assert_str_eq(infer(copy, "float64[2,5] k=3", false), "float64[2,3]");
}

/* Makes each value under `object` nil in turn, and counts the schemas that still unpack. */
static int count_survivors(const msgpack_object *root, msgpack_object *object)
{
    oph_error err;
    SCHEMA(schema) = NULL;
    msgpack_object kept = *object;
    object->type = MSGPACK_OBJECT_NIL;
    oph_status status = oph_schema_unpack(root, &schema, &err);
    ck_assert(status == (schema ? OPH_OK : OPH_INVALID_ARGUMENT));
    *object = kept;
    int count = status == OPH_OK;
    for (uint32_t i = 0; kept.type == MSGPACK_OBJECT_MAP && i < kept.via.map.size; i++)
        count += count_survivors(root, &kept.via.map.ptr[i].val);
    for (uint32_t i = 0; kept.type == MSGPACK_OBJECT_ARRAY && i < kept.via.array.size; i++)
        count += count_survivors(root, &kept.via.array.ptr[i]);
    return count;
}

TEST(a_malformed_schema_from_a_peer_is_refused)
{
    SCHEMA(schema) = make_schema(RICH);
    OPH_MESSAGE(message);
    msgpack_object root = *pack(schema, &message);
    /* Only the id, the doc, and the two inputs' "optional", can be done without. */
    ck_assert_int_eq(count_survivors(&root, &root), 4);
    oph_error err;
    REQUIRE_ERROR(oph_schema_unpack(NULL, &schema, &err), OPH_INVALID_ARGUMENT, "malformed");
}
