/* Signatures, formats, modes and builds for each shape. */
#include "model.h"

#define PLUGIN TEST_SOURCE_DIR "/tests/model/ops/variants"

/* Each test compiles, so one daemon serves both ways. */
#define TEST_COMPILED(name)                                                                        \
    static void name##_in_turn(void);                                                              \
    TEST_SOME_WAYS(name, 1)                                                                        \
    {                                                                                              \
        for (way = SUBMITTED; way >= 0; way--)                                                     \
            name##_in_turn();                                                                      \
    }                                                                                              \
    static void name##_in_turn(void)

TEST_COMPILED(the_first_signature_that_fits_dtypes_and_formats_is_taken)
{
    oph_tensor *floats = t("float32[1] 3"), *pixels = t("uint8[1] 200");
    oph_tensor *narrow = t("int32[]"), *wide = t("int64[]");
    GIVES("float32[1] 3 | bytes[] 'ND narrow ND'", "formats", .in = {floats, narrow});
    GIVES("float32[1] 200 | bytes[] 'NCHW wide NCHW'", "formats", .in = {pixels, wide});
    GIVES("int64[1] 200 | bytes[] 'NHWC narrow NHWC'", "formats", .in = {pixels, narrow});
    GIVES("float32[1] 200 | bytes[] 'NCHW wide NCHW'", "formats", .in = {pixels});
    GIVES("int64[1] 200 | bytes[] 'NHWC narrow NHWC'", "formats", .in = {pixels},
          .out = {t("int64[1]")});
    REFUSES("float32 & int64", "formats", .in = {floats, wide});
    REFUSES("got (x: float64, index: int32), expected (x: float32, index: int32) or (x: uint8, "
            "index: int64) or (x: uint8, index: int32)",
            "formats", .in = {t("float64[1]"), narrow});

    oph_op *nhwc = BIND("formats", .formats = "x=NHWC");
    GIVES("float32[1] 3 | bytes[] 'NHWC narrow NHWC'", .op = nhwc, .in = {floats, narrow});
    GIVES("float32[1] 200 | bytes[] 'NHWC wide NCHW'", .op = nhwc, .in = {pixels, wide});
    GIVES("int64[1] 200 | bytes[] 'NHWC narrow NHWC'", .op = BIND("formats", .formats = "y=NHWC"),
          .in = {pixels});

    oph_op *other = BIND("formats", .formats = "x=NC1HWC0");
    GIVES("float32[1] 3 | bytes[] 'ND narrow ND'", .op = other, .in = {floats, narrow});
    REFUSES("NC1HWC0", .op = other, .in = {pixels, wide});
}

TEST_SOME_WAYS(formats_are_checked_at_bind_and_can_be_asked_for, 1)
{
    oph_op *op;
    const char *const wrong[] = {"z=NHWC", "x", "x=", "x=NHWC,x=NCHW",
                                 "x=A_NAME_OF_24_CHARACTERS_"};
    for (size_t i = 0; i < COUNT(wrong); i++)
        REQUIRE(oph_bind_with(connection, OPH_BIND_OPTIONS(.name = "formats", .formats = wrong[i]),
                              &op, &err) != OPH_OK,
                "%s was taken", wrong[i]);

    op = BIND("formats");
    char *formats;
    const oph_spec *inputs[] = {spec("uint8[?]"), spec("int64[]")};
    REQUIRE_OK(oph_op_supports(op, inputs, 2, NULL, &formats, &err));
    REQUIRE_TEXT(formats, "x=NCHW,index=ND,y=NCHW,text=ND\nx=NHWC,index=ND,y=NCHW,text=ND\n");
    *strchr(formats, '\n') = 0;
    GIVES("float32[1] 1 | bytes[] 'NCHW wide NCHW'", .op = BIND("formats", .formats = formats),
          .in = {t("uint8[1]"), t("int64[]")});
    free(formats);

    oph_spec outputs[2];
    inputs[0] = spec("uint8[*] NHWC");
    REQUIRE_OK(oph_infer(op, inputs, 2, outputs, 2, NULL, &err));
    REQUIRE_TEXT(show_spec(outputs), "float32[*] NCHW");
    inputs[0] = spec("uint8[4] HWCN");
    REQUIRE_STATUS(oph_op_supports(op, inputs, 2, NULL, NULL, &err), OPH_INVALID_ARGUMENT, "HWCN");
}

TEST_COMPILED(each_mode_has_its_own_build)
{
    GIVES("bytes[] 'precise 1'", .op = BIND("modes", .precise = true, .deterministic = true));
    GIVES("bytes[] 'fast 0'", .op = BIND("modes"));
    GIVES("bytes[] 'precise 0'", .op = BIND("modes", .precise = true));
    GIVES("bytes[] 'fast 1'", .op = BIND("modes", .deterministic = true));
}

TEST_SOME_WAYS(each_shape_has_its_own_build_which_is_used_again, 2)
{
    oph_tensor *wide = t("float32[2,3]"), *tall = t("float32[3,2]");
    GIVES("int64[3] 2 3 1", "unrolled", .in = {wide});
    GIVES("int64[3] 3 2 1", "unrolled", .in = {tall});
    GIVES("int64[3] 2 3 2", "unrolled", .in = {wide});
    GIVES("int64[3] 2 3 3", .op = BIND("unrolled"), .in = {wide});
    GIVES("int64[3] 0 2 1", "unrolled", .in = {t("float32[0,2]")});
    GIVES("int64[3] 64 64 1", "unrolled", .in = {t("float32[64,64]")});
}

TEST_SOME_WAYS(queued_calls_wait_for_the_builds_of_their_shapes, 1)
{
    struct request requests[12];
    oph_call *calls[COUNT(requests)];
    for (size_t i = 0; i < COUNT(calls); i++) {
        requests[i] = (struct request){"unrolled", .in = {t("float32[1,%zu]", i % 3)}};
        REQUIRE_OK(start_call(&requests[i], &calls[i]));
    }
    for (size_t i = 0; i < COUNT(calls); i++) {
        REQUIRE_OK(finish_call(&requests[i], calls[i]));
        HOLDS(results[0], test_format("int64[3] 1 %zu %zu", i % 3, i / 3 + 1));
    }
}

/* Any other row than the two that are used would not compile. */
TEST(of_hundreds_of_signatures_only_those_in_use_are_built)
{
    char *manifest = "code: |\n"
                     "  #include <ophost/op.h>\n"
                     "  _Static_assert(FORMAT_X == FORMAT_Y, \"this row is not in use\");\n"
                     "  void row(DTYPE_Y *y) { *y = FORMAT_X == FORMAT_F19; }\n"
                     "ops:\n  row:\n    inputs: {x: 'any[]'}\n    outputs: {y: 'any[]'}\n"
                     "    args: ptr y\n    signatures:\n";
    for (int i = 0; i < 400; i++)
        manifest =
            test_format("%s      - {x: uint8 F%d, y: int32 F%d}\n", manifest, i / 20, i % 20);
    model_start(TEST_OPS, 0);
    REQUIRE_OK(oph_define(connection, manifest, NULL, &err));
    oph_tensor *x = t("uint8[]");
    GIVES("int32[] 0", "row", .in = {x});
    GIVES("int32[] 1", .op = BIND("row", .formats = "x=F19,y=F19"), .in = {x});
    REQUIRE_STATUS(CALL(.op = BIND("row", .formats = "x=F19"), .in = {x}), OPH_BUILD_ERROR,
                   "this row is not in use");
}
