/* Builds for each set of dtypes and ranks. */
#include "model.h"

#define PLUGIN TEST_SOURCE_DIR "/tests/model/ops/types"

TEST_SOME_WAYS(each_set_of_types_has_its_own_build_which_serves_all_sizes, 2)
{
    oph_tensor *narrow = t("int32[]"), *wide = t("int64[]");
    GIVES("int64[6] 2 2 4 0 0 1", "widths", .in = {t("int16[2,3]"), narrow});
    GIVES("int64[6] 2 1 4 0 0 1", "widths", .in = {t("int16[6]"), narrow});
    GIVES("int64[6] 8 1 4 0 0 1", "widths", .in = {t("float64[6]"), narrow});
    GIVES("int64[6] 8 1 8 0 0 1", "widths", .in = {t("float64[6]"), wide});
    GIVES("int64[6] 8 1 8 0 1 1", "widths", .in = {t("float64[6]"), wide, t("uint8[]")});
    GIVES("int64[6] 2 2 4 0 0 2", "widths", .in = {t("int16[0,7]"), narrow});
    GIVES("int64[6] 2 1 4 0 0 2", .op = BIND("widths"), .in = {t("int16[1]"), narrow});
    REQUIRE_OK(oph_op_warm(BIND("widths"), &err));
}

TEST_SOME_WAYS(an_output_has_exactly_the_dtype_that_it_is_tied_to, 1)
{
    oph_tensor *a = t("float32[1]"), *b = t("int16[2]");
    GIVES("int16[2] 1 2", "second", .in = {a, b});
    REFUSES("output \"y\" has dtype float32, expected int16", "second", .in = {a, b},
            .out = {t("float32[2]")});
    REFUSES("output \"y\" has dtype int8, expected int16", "second", .in = {a, b},
            .out_specs = spec("int8[*]"));
}

TEST_WAYS(what_an_op_writes_overlaps_no_other_tensor_as_it_sees_them)
{
    oph_tensor *both = t("float32[3]");
    GIVES("float32[3] 1 2 3", "second", .in = {both, both});
    HOLDS(both, "float32[3] 0 0 0");
    REFUSES("overlap, and the op writes to both", "second", .in = {both, t("float32[3]")},
            .out = {both});
}

static oph_status define_rank(const char *type)
{
    return oph_define(connection,
                      test_format("code: 'void rank(long *y) { *y = RANK_X; }'\n"
                                  "ops:\n  rank:\n    specialize: types\n    args: ptr y\n"
                                  "    inputs: {x: '%s'}\n    outputs: {y: 'int64[]'}\n",
                                  type),
                      NULL, &err);
}

TEST(a_reload_may_refuse_types_that_are_in_use)
{
    model_start(TEST_OPS, 0);
    REQUIRE_OK(define_rank("any[*]"));
    GIVES("int64[] 3", "rank", .in = {t("int8[1,1,1]")});
    REQUIRE_OK(define_rank("any[M, N]"));
    GIVES("int64[] 2", "rank", .in = {t("int8[1,1]")});
    REFUSES("has rank 3, expected 2", "rank", .in = {t("int8[1,1,1]")});
}

TEST(an_op_may_have_63_inputs)
{
    model_start(TEST_OPS, 0);
    const oph_tensor *inputs[OPH_MAX_TENSORS - 1];
    char *manifest = "code: |\n  #include <ophost/op.h>\n"
                     "  void last(long *y) { *y = 10 * sizeof(DTYPE_X62) + RANK_X62; }\n"
                     "ops:\n  last:\n    specialize: types\n    args: ptr y\n"
                     "    outputs: {y: 'int64[]'}\n    inputs:\n";
    for (size_t i = 0; i < COUNT(inputs); i++) {
        manifest = test_format("%s      x%zu: any[*]\n", manifest, i);
        inputs[i] = t(i + 1 < COUNT(inputs) ? "float8_e4m3b11fnuz[1]" : "uint8[1]");
    }
    REQUIRE_OK(oph_define(connection, manifest, NULL, &err));
    oph_tensor *y = t("int64[]");
    REQUIRE_OK(oph_execute(BIND("last"), inputs, COUNT(inputs), &y, 1, NULL, &err));
    HOLDS(y, "int64[] 11");
    inputs[COUNT(inputs) - 1] = t("float64[1,1]");
    REQUIRE_OK(oph_execute(BIND("last"), inputs, COUNT(inputs), &y, 1, NULL, &err));
    HOLDS(y, "int64[] 82");
}
