/* The op model from the command line, on the ops that the gateway's tests use. */
#include "cli.h"

#define MODEL_OPS TEST_SOURCE_DIR "/tests/gateway/model"
#define REQUIRE_PRINTS(expected, ...) ck_assert_str_eq(OUTPUT(__VA_ARGS__), expected)

static void save_text(const char *path, const char *text)
{
    save(path, oph_tensor_wrap(text, OPH_UINT8, SHAPE((int64_t)strlen(text))));
}

static void start(void)
{
    SERVE("--plugins", MODEL_OPS);
    save_text("ab.npy", "ab");
    save_text("cde.npy", "cde");
    save("two.npy", oph_tensor_wrap("\2", OPH_UINT8, 0, NULL));
}

/* The elements of a uint8 file, row by row. */
static void require_text(const char *path, const char *expected)
{
    oph_spec spec;
    void *data;
    oph_error err;
    REQUIRE_OK(oph_npy_load(path, &spec, &data, &err));
    oph_tensor tensor = oph_tensor_wrap(data, spec.dtype, spec.ndim, spec.shape);
    ck_assert_str_eq(test_format("%.*s", (int)oph_size(&tensor), (char *)data), expected);
    free(data);
}

TEST(a_list_is_several_files_and_an_input_can_be_named)
{
    start();
    EXITS(0, "run", "join", "ab.npy", "cde.npy", "ab.npy", "two.npy", "-o", "y.npy");
    require_text("y.npy", "abcdeab\2");
    EXITS(0, "run", "join", "end=two.npy", "cde.npy", "ab.npy", "-o", "y.npy");
    require_text("y.npy", "cdeab\2");
    REQUIRE_FAILURE("\"end\" is missing", "run", "join", "ab.npy");
    REQUIRE_FAILURE("cannot leave out an item", "run", "join", "ab.npy", "-", "two.npy");
    REQUIRE_FAILURE("xs=a.npy xs=b.npy", "run", "weigh", "ab.npy", "two.npy");
    REQUIRE_CONTAINS(OUTPUT("run", "weigh", "xs=ab.npy", "two.npy", "xs=ab.npy"), "\n  4\ncount: ");
    REQUIRE_CONTAINS(OUTPUT("run", "weigh", "ab.npy", "ab.npy", "weight=-"), "\n  2\ncount: ");
    EXITS(0, "run", "weigh", "ab.npy", "-o", "total.npy", "-o", "/dev/null");
    require_text("total.npy", "e"); /* 101: the op was spared the second output */

    REQUIRE_CONTAINS(OUTPUT("run", "cut", "cde.npy", "sizes=1,2"), "\n  99\nparts[1]: uint8[2] ");
    EXITS(0, "run", "cut", "cde.npy", "sizes=[2, 1]", "-o", "part{}.npy");
    require_text("part0.npy", "cd");
    require_text("part1.npy", "e");
    ck_assert_int_ne(access("part{}.npy", F_OK), 0);
    REQUIRE_FAILURE("needs {}", "run", "cut", "cde.npy", "sizes=3", "-o", "part.npy");
    REQUIRE_FAILURE("sum(sizes) == N", "run", "cut", "cde.npy", "sizes=1,1", "-o", "part{}.npy");
    require_text("part0.npy", "cd");

    REQUIRE_CONTAINS(OUTPUT("run", "tell", "flags=false,true", "ints=", "floats=1, 2.5",
                            "words=x y,\"a,b\"", "rows=[[], [-1, 2]]"),
                     "\"FT f1 f2.5 <x y> <a,b> r r-12\"");
    REQUIRE_FAILURE("attribute \"ints\" is \"1,2.5\", expected a list[int]", "run", "tell",
                    "ints=1,2.5");
}

TEST(a_changed_input_is_saved_shown_or_refused)
{
    start();
    REQUIRE_CONTAINS(OUTPUT("run", "bump", "ab.npy"),
                     "x (a changed input; -o saves it): uint8[2]  min 98");
    ck_assert_str_eq(text_at(first_of(JSON("run", "bump", "ab.npy"), "inputs"), "name"), "x");
    REQUIRE_FAILURE("also changes input \"x\", so it needs 2 -o", "run", "bump", "ab.npy", "-o",
                    "y.npy");
    require_text("ab.npy", "ab");
    EXITS(0, "run", "bump", "ab.npy", "-o", "y.npy", "-o", "ab.npy");
    require_text("y.npy", "a");
    require_text("ab.npy", "bc");
    EXITS(0, "run", "bump_both", "ab.npy", "ab.npy", "-o", "b.npy", "-o", "a.npy");
    require_text("a.npy", "cd");
    require_text("b.npy", "de");

    EXITS(0, "run", "number", NPY("rows"), "-o", "y.npy", "-o", "/dev/null");
    test_require_same_file("y.npy", NPY("columns"));
    const char *printed = OUTPUT("run", "number", NPY("columns"));
    REQUIRE_CONTAINS(printed, "\n  0, 1, 2, 3, 4, 5\nx ");
    REQUIRE_CONTAINS(printed, "\n  0, 2, 4, 1, 3, 5\n");
    REQUIRE_CONTAINS(OUTPUT("run", "nonzero", "cde.npy"), "\n  0, 99, 1, 100, 2, 101\n");
    REQUIRE_CONTAINS(OUTPUT("run", "ones", "two.npy"), "uint8[2]  min 1");
    for (int again = 0; again < 2; again++)
        REQUIRE_CONTAINS(OUTPUT("run", "tally", "two.npy", "start=5"), "\n  7\n");
}

static void check_lines(void)
{
    static const char *const texts[] = {"ab\n\nc d\n", "ab\n\nc d",
                                        "\xef\xbb\xbf"
                                        "ab\r\n\r\nc d\r\n",
                                        "ab\r\rc d\r"};
    for (size_t i = 0; i < COUNT(texts); i++) {
        test_write("in.txt", texts[i]);
        REQUIRE_PRINTS("AB\n\nC D\n", "run", "shout", "in.txt", "--lines", "-o", "-");
    }
    test_write_bytes("wide.txt",
                     "\xff\xfe"
                     "a\0\n\0",
                     6);
    REQUIRE_FAILURE("save it as UTF-8", "run", "shout", "wide.txt", "--lines");
    EXITS(0, "run", "shout", "in.txt", "-o", "one.npy");
    REQUIRE_FAILURE("holds a line break", "run", "shout", "one.npy", "--lines", "-o", "out.txt");
}

TEST(strings_come_from_arrays_lines_and_whole_files)
{
    start();
    REQUIRE_PRINTS("y: bytes[2, 3]  bytes 16\n  \"A\", \"\", \"é€😀\", \"B\\x00C\", \"D\", \"EF\"\n",
                   "run", "shout", NPY("unicode"));
    test_write_bytes("photo.jpg",
                     "\xff\xd8"
                     "a\0",
                     4);
    test_write_bytes("loud.jpg",
                     "\xff\xd8"
                     "A\0",
                     4);
    EXITS(0, "run", "shout", "photo.jpg", "-o", "out.jpg");
    test_require_same_file("out.jpg", "loud.jpg");
    json_t *summary = first_of(JSON("run", "shout", "photo.jpg"), "outputs");
    ck_assert_str_eq(json_string_value(first_of(summary, "first")), "\\xff\\xd8A\\x00");
    REQUIRE_FAILURE("ends in a NUL", "run", "shout", "photo.jpg", "-o", "out.npy");
    ck_assert_int_ne(access("out.npy", F_OK), 0);
    REQUIRE_CONTAINS(OUTPUT("run", "lengths", "photo.jpg"), "uint8[1]  min 4");
    REQUIRE_CONTAINS(OUTPUT("run", "spoil", "photo.jpg"), "\n  255, 216, 97, 0\n");
    REQUIRE_CONTAINS(OUTPUT("run", "spoil", "/dev/null"), "uint8[0]");
    REQUIRE_FAILURE("not a .npy file", "run", "number", "photo.jpg");
    test_write("damaged.npy", "text");
    REQUIRE_FAILURE("not a .npy file", "run", "shout", "damaged.npy");
    ck_assert_int_eq(truncate("photo.jpg", (1 << 30) + 1), 0);
    REQUIRE_FAILURE("at most 1073741824 bytes", "run", "shout", "photo.jpg");
    check_lines();
}

TEST(small_dtypes_are_named_by_the_op_or_an_option)
{
    start();
    REQUIRE_CONTAINS(OUTPUT("run", "widen", NPY("odd_int4")), "\n  1, -1, -8\n");
    REQUIRE_FAILURE("give --in-dtype x=DTYPE", "run", "same", NPY("int4"));
    REQUIRE_FAILURE("more than 4 bits", "run", "widen", NPY("float8_e4m3"));
    REQUIRE_FAILURE("\"z\", which is no input", "run", "same", NPY("int4"), "--in-dtype", "z=int4");
    for (size_t i = 0; i < oph_dtype_count; i++) {
        const char *name = oph_dtypes[i].name;
        if (!oph_npy_is_untyped(oph_dtypes[i].dtype))
            continue;
        const char *printed = OUTPUT("run", "same", test_format(NPY("%s"), name), "--in-dtype",
                                     test_format("x=%s", name), "--in-dtype", "uint4");
        REQUIRE_CONTAINS(printed, test_format("y: %s[2, 3, 4]  min 1  max 4 ", name));
        REQUIRE_CONTAINS(printed, strstr(name, "e8m0") ? "\n  1, 2, 4, 4, 1" : "\n  1, 2, 3, 4, 1");
    }
}

static void check_infer(void)
{
    REQUIRE_PRINTS("y: uint8[7]\n", "infer", "join", "uint8[4]", "ab.npy", "uint8[]");
    REQUIRE_PRINTS("y: uint8[?]\n", "infer", "join", "uint8[ ? ]", "uint8[*]", "uint8[]");
    REQUIRE_PRINTS("y: bytes[*]\n", "infer", "shout", "bytes[*]");
    REQUIRE_PRINTS("y: uint8[2]\n", "infer", "ones", "two.npy");
    REQUIRE_PRINTS("parts[0]: uint8[1]\nparts[1]: uint8[2]\n", "infer", "cut", "uint8[3]",
                   "sizes=1,2");
    REQUIRE_PRINTS("y: uint8[3] NCHW\nformats:\n  x=NCHW,y=NCHW\n  x=NHWC,y=NHWC\n", "infer",
                   "build", "uint8[1]");
    ck_assert_str_eq(
        text_at(first_of(JSON("infer", "build", "uint8[1]", "--formats", "x=NHWC"), "outputs"),
                "format"),
        "NHWC");
    REQUIRE_FAILURE("int8", "infer", "build", "int8[1]");
    REQUIRE_FAILURE("uint8[N]: expected a size or ?", "infer", "build", "uint8[N]");
    REQUIRE_FAILURE("\"real\" is unknown", "infer", "build", "real[1]");
}

TEST(ops_are_chosen_by_id_mode_and_format_and_can_be_asked_ahead)
{
    start();
    const char *described = OUTPUT("describe", "build"), *line = strstr(described, "\nid: ");
    ck_assert_ptr_nonnull(line);
    const char *id = test_format("%lld", strtoll(line + strlen("\nid: "), NULL, 10));
    REQUIRE_PRINTS(described, "describe", id);
    REQUIRE_CONTAINS(OUTPUT("adapter", id), "def build(");
    REQUIRE_CONTAINS(OUTPUT("run", id, "ab.npy", "--precise"), "\n  1, 0, 0\n");
    REQUIRE_CONTAINS(OUTPUT("run", "build", "ab.npy", "--deterministic", "--formats", "x=NHWC"),
                     "\n  0, 1, 1\n");
    check_infer();

    static const char *const shown[][2] = {
        {"build", "signatures:\n  x: uint8 NCHW, y: uint8 NCHW\n  x: uint8 NHWC, y: uint8 NHWC\n"},
        {"cut", "  parts  uint8[sizes[i]] (count: len(sizes), list)\n"},
        {"cut", "requires:\n  sum(sizes) == N\n"},
        {"bump_both", "  y  (inplace: b)\n"},
        {"number", "order: F"},
        {"tell", "list[str] = [\"a\", \"b c\"]\n  rows    list[list[int]] = [[1], []]\n"},
        {"tally", "also:\n  create, stateful\n"}};
    for (size_t i = 0; i < COUNT(shown); i++)
        REQUIRE_CONTAINS(OUTPUT("describe", shown[i][0]), shown[i][1]);
}
