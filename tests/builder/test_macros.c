/* What each variant's sources are told: its macros, and the flags of its op and target. */
#include "driver.h"

/* For ops with `args: ''` and `returns: status`, whose function needs no header. */
#define BARE "    args: ''\n    returns: status\n    function: f\n"

static int value_of(struct reply reply, size_t index)
{
    return ((int (*)(void))load_symbol(reply, index))();
}

TEST(a_row_gives_each_tensor_its_dtype_and_format)
{
    write_plugin(
        "sources: [op.c]\nflags: [-Wundef, -Werror]\nops:\n  f:\n" BARE
        "    inputs: {x: {type: 'any[*]', mutable: true}, nd: 'int8[]'}\n"
        "    outputs: {y: {inplace: x}, z: 'any[*]'}\n"
        "    signatures:\n"
        "      - {x: float32, z: int16}\n"
        "      - {x: float64 NHWC, z: int8 TILED_4}\n",
        "#include <stdint.h>\n"
        "_Static_assert(ORIG_DTYPE_X_REF == ORIG_DTYPE_X && FORMAT_Y_REF == FORMAT_X, \"\");\n"
        "int f(void) {\n"
        "#if FORMAT_X == FORMAT_NHWC && FORMAT_Z == FORMAT_TILED_4\n"
        "    int formats = 2;\n"
        "#elif FORMAT_X == FORMAT_ND && FORMAT_Z != FORMAT_NCHW\n"
        "    int formats = 1;\n"
        "#endif\n"
        "    return 100 * formats + 10 * sizeof(DTYPE_X_REF) + sizeof(DTYPE_Z);\n"
        "}\n");
    struct reply read = GOOD(read_folder("plugin"));
    msgpack_object_array rows =
        oph_get_array(oph_get_array(read.map, "ops").ptr, "signature_names");
    struct reply reply = build(
        read.fd, test_format("f:%s f:%s", oph_as_str(&rows.ptr[0]), oph_as_str(&rows.ptr[1])));
    ck_assert_int_eq(value_of(reply, 0), 142);
    ck_assert_int_eq(value_of(reply, 1), 281);
}

TEST(modes_and_extents_are_macros)
{
    write_plugin(
        "sources: [op.c]\nops:\n  f:\n" BARE "    specialize: shapes\n"
        "    inputs: {x: 'any[rows, D]'}\n    outputs: {y: 'int8[]'}\n",
        "#if defined DTYPE_X || defined HIGH_PRECISION == defined HIGH_PERFORMANCE\n"
        "#error\n#elif defined HIGH_PRECISION\n#define MODE 2\n#else\n#define MODE 0\n#endif\n"
        "int f(void) { return 10000 * (MODE + DETERMINISTIC_MODE) + 100 * DIM_ROWS + DIM_D; }\n");
    struct reply reply =
        build_plugin("f:;rows=64,D=64 f:;precise;rows=3,D=5 f:;deterministic;rows=0,D=7");
    ck_assert_int_eq(value_of(reply, 0), 6464);
    ck_assert_int_eq(value_of(reply, 1), 20305);
    ck_assert_int_eq(value_of(reply, 2), 10007);
}

TEST(float16_and_complex_serve_as_types_in_cxx)
{
    write_plugin(
        "sources: [op.cpp]\nflags: [-Wall, -Werror, -std=c++17]\nops:\n  f:\n" BARE
        "    inputs: {h: 'float16[]', c: 'complex64[]'}\n    outputs: {z: 'complex128[]'}\n",
        NULL);
    test_write("plugin/op.cpp",
               "#include <complex>\n#include <ophost/op.h>\n#include <vector>\n"
               "int f() {\n"
               "    std::vector<DTYPE_H> h(1, oph_float16_from_float(1.5f));\n"
               "    std::vector<DTYPE_C> c(1, DTYPE_C(2));\n"
               "    __imag__ c[0] = 3;\n"
               "    DTYPE_Z z = c[0] * c[0] * oph_float16_to_float(h[0]);\n"
               "    return sizeof(DTYPE_H) * 100 + std::complex<double>(z).imag();\n"
               "}\n");
    ck_assert_int_eq(value_of(build_plugin("f"), 0), 218);
}

TEST(flags_go_from_the_general_to_the_particular)
{
#ifdef __x86_64__
    write_plugin("sources: [op.c]\nflags: [-Werror, -DA=1, -Iall]\nconstants: {B: 1, C: 1, D: 1}\n"
                 "targets:\n"
                 "  x86-64-v2: {constants: {B: 3}}\n"
                 "  x86-64: {constants: {A: 2, B: 2, C: 2, D: 2}}\n"
                 "  bdver1: {constants: {A: 9}}\n"
                 "ops:\n"
                 "  plain:\n" BARE "    outputs: {y: 'int8[]'}\n"
                 "  tuned:\n" BARE "    outputs: {y: 'int8[]'}\n"
                 "    targets: {x86-64: {flags: -DD=5}}\n"
                 "    flags: -Iown -lseven -Llib\n"
                 "    constants: {C: 4, D: 4}\n",
                 "#include <e.h>\n"
                 "int f(void) { return A * 10000 + B * 1000 + C * 100 + D * 10 + E; }\n");
    test_write("plugin/all/e.h", "#define E 6\n");
    test_write("plugin/own/e.h", "int seven(void);\n#define E seven()\n");
    make_library("plugin/lib/libseven.so", "int seven(void) { return 7; }", "");
    struct reply reply = build_plugin("plain tuned");
    ck_assert_int_eq(value_of(reply, 0), 23226);
    ck_assert_int_eq(value_of(reply, 1), 23457);
#else
    test_skip("the levels are those of x86-64");
#endif
}

TEST(a_list_constant_is_an_initialiser)
{
    write_plugin("constants: {TABLE: [[1, 2], [true, 40]]}\n" ANSWER_MANIFEST,
                 "static const int t[][2] = TABLE;\n" ANSWER("t[0][1] + t[1][0] + t[1][1]"));
    ck_assert_int_eq(call(build_plugin("answer"), 0), 43);
}

TEST(a_constant_may_be_infinite_or_nan)
{
    write_plugin("constants: {LOW: -Infinity, HIGH: .inf, NONE: NaN}\n" ANSWER_MANIFEST,
                 ANSWER("(LOW < -1e308) + 10 * (HIGH > 1e308) + 100 * (NONE != NONE)"));
    ck_assert_int_eq(call(build_plugin("answer"), 0), 111);
}
