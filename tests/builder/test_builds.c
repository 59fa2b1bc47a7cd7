/* What is built from sources, `code` and libraries, and what is said when that fails. */
#include "driver.h"

#include <dlfcn.h>
#include <elf.h>

#define CXX_MANIFEST "sources: [op.cpp]\n" ANSWER_OP

TEST(each_variant_is_compiled_with_its_own_macros)
{
    write_plugin(
        "sources: op.c\nconstants: {BLOCK: 64, FAST: true, SLOW: false, NAME: '\"a b;$(c)\"'}\n"
        "flags: -DTEXT='\"d e\"' -DNUMBER=\\ 3\n"
        "ops:\n"
        "  size:\n"
        "    types: {T: [float32, int16, bfloat16]}\n"
        "    inputs: {x: 'T[N]', bias: {type: 'float64[N]', optional: true}}\n"
        "    outputs: {y: 'int32[]'}\n"
        "    attrs: {b: bool, i: int, f: float, s: str}\n"
        "  answer: {outputs: {y: 'int32[]'}}\n",
        "#define _GNU_SOURCE\n#include <ophost/op.h>\n#include <sched.h>\n"
        "_Static_assert(BLOCK == 64 && FAST && !SLOW && NUMBER == 3 && CPU_SETSIZE, \"\");\n"
        "_Static_assert(sizeof NAME == 9 && sizeof TEXT == 4, \"\");\n"
        "#ifdef OPH_OP_SIZE\n"
        "int size(oph_context *ctx, const oph_tensor *x, const oph_tensor *bias, oph_tensor *y,\n"
        "         bool b, int64_t i, double f, const char *s) {\n"
        "#if ORIG_DTYPE_X == DT_INT16 && ORIG_DTYPE_BIAS == DT_DOUBLE\n"
        "    return -1;\n"
        "#endif\n"
        "    return 100 * sizeof(DTYPE_X) + 10 * sizeof(DTYPE_BIAS) + sizeof(DTYPE_Y);\n"
        "}\n#else\n" ANSWER("42") "#endif\n");
    struct reply reply =
        build_plugin("size:T=int16 gone size:T=float64 answer size:T=float32 size:T=bfloat16");
    ck_assert_uint_eq(oph_get_array(GOOD(reply).map, "builds").size, 4);
    ck_assert_str_eq(built(reply, 2, "op"), "size");
    ck_assert_str_eq(built(reply, 2, "variant"), "T=float32");
    static const int expected[] = {-1, 0, 484, 284};
    for (size_t i = 0; i < COUNT(expected); i++) {
        int (*size)(void *, void *, void *, void *, bool, int64_t, double, const char *);
        size = load_symbol(reply, i);
        if (expected[i])
            ck_assert_int_eq(size(NULL, NULL, NULL, NULL, false, 0, 0, ""), expected[i]);
    }
    ck_assert_int_eq(call(reply, 1), 42);
    const uint32_t *abi = dlsym(dlopen(built(reply, 1, "library"), RTLD_NOW), "oph_op_abi_version");
    ck_assert(abi && *abi == OPH_OP_ABI_VERSION);
}

TEST(c_and_cxx_mix_and_an_op_may_have_sources_of_its_own)
{
    write_plugin("sources: [op.c]\nflags: [-std=c11, -std=c++17, -Werror, '-Wl,-z,now']\n" ANSWER_OP
                 "    sources: [src/op.cc, ./op.c]\n",
                 "int from_c(void) { int class = 30; return class; }\n");
    test_write("plugin/src/op.cc",
               "#include <new>\nextern \"C\" int from_c();\n"
               "int thrown() { try { throw 4; } catch (int i) { return i; } }\n" ANSWER(
                   "from_c() + thrown()"));
    ck_assert_int_eq(call(build_plugin("answer"), 0), 34);
}

TEST_EACH(a_definition_in_cxx_may_be_extern_c_or_noexcept, 4)
{
    write_plugin(CXX_MANIFEST, NULL);
    test_write(
        "plugin/op.cpp",
        test_format(
            "#include <ophost/op.h>\n"
            "%s int answer(oph_context *, oph_tensor *y) %s { *(int *)y->data = 8; return 0; }\n",
            _i & 1 ? "extern \"C\"" : "", _i & 2 ? "noexcept" : ""));
    ck_assert_int_eq(call(build_plugin("answer"), 0), 8);
}

TEST(variants_in_one_process_share_no_statics)
{
    write_plugin("sources: [op.cpp]\nops:\n  f: {types: {T: [int8, int16]}, args: '', returns: "
                 "status, inputs: {x: 'T[]'}, outputs: {y: 'T[]'}}\n",
                 NULL);
    test_write("plugin/op.cpp", "inline int &count() { static int n; return n; }\n"
                                "int f() { return ++count(); }\n");
    struct reply reply = build_plugin("f:T=int8 f:T=int16");
    for (size_t i = 0; i < 2; i++)
        ck_assert_int_eq(((int (*)(void))load_symbol(reply, i))(), 1);
}

TEST(a_function_may_be_chosen_by_dtype)
{
    write_plugin("library: libm.so.6\nops:\n  root:\n    types: {T: [float32, float64]}\n"
                 "    inputs: {x: 'T[]'}\n    outputs: {y: 'T[]'}\n    args: ptr x\n"
                 "    function: {float64: cbrt, float32: cbrtf}\n",
                 NULL);
    setenv("CC", "no-such-compiler", 1);
    struct reply reply = build_plugin("root:T=float32 root:T=float64");
    ck_assert_str_eq(built(reply, 0, "library"), "libm.so.6");
    ck_assert_str_eq(built(reply, 0, "symbol"), "cbrtf");
    ck_assert_str_eq(built(reply, 1, "symbol"), "cbrt");
    ck_assert(!compiled(reply));
}

TEST(a_definition_is_built_from_its_code)
{
    const char *json = "{\"code\": \"#include <ophost/op.h>\\nint f(oph_context *c, oph_tensor *y)"
                       "\\n{ *(int *)y->data = %s; return 0; }\", \"ops\": {\"answer\": "
                       "{\"function\": \"f\", \"outputs\": {\"y\": \"int32[]\"}}}}";
    ck_assert_int_eq(call(build(GOOD(read_text(test_format(json, "5"))).fd, "answer"), 0), 5);
    REQUIRE_REFUSED(build(GOOD(read_text(test_format(json, "oops"))).fd, "answer"),
                    "plugin/ophost.yaml:1: code:3:");
}

TEST(an_op_named_like_a_function_of_the_c_library_is_its_own)
{
    write_plugin("sources: [op.c, helper.c]\nops: {erf: {outputs: {y: 'int32[]'}}}\n",
                 "int helper(void);\n" NATIVE("erf", "helper()"));
    test_write("plugin/helper.c", "#include <math.h>\nvolatile double x = 1;\n"
                                  "__attribute__((noinline)) int getpid(void) { return -x; }\n"
                                  "int helper(void) { return 100 * erf(x) * -getpid(); }\n");
    ck_assert_int_eq(call(build_plugin("erf"), 0), 84);

    write_plugin("sources: [op.cpp]\nops: {erf: {outputs: {y: 'int32[]'}}}\n", NULL);
    test_write("plugin/op.cpp",
               "extern \"C\" double erf(double);\nvolatile double x = 0.5;\n" NATIVE(
                   "erf", "100 * erf(x)"));
    ck_assert_int_eq(call(build_plugin("erf"), 0), 52);

    write_plugin("code: int other;\nops: {erf: {outputs: {y: 'int32[]'}}}\n", NULL);
    REQUIRE_REFUSED(build_plugin("erf"), "no source defines \"erf\"");
    write_plugin("code: int other;\nops: {erf: {outputs: {y: 'int32[]'}, args: ptr y}}\n", NULL);
    REQUIRE_REFUSED(build_plugin("erf"), "no source defines the function \"erf\"");
}

static const char *const wrong_definitions[] = {
    "#include <ophost/op.h>\nint answer(oph_context *c, oph_tensor *y, int more) { return 0; }",
    "#include <ophost/op.h>\nint answer(oph_context *c, const oph_tensor *y) { return 0; }",
    "#include <ophost/op.h>\nstatic int answer(oph_context *c, oph_tensor *y) { return 0; }",
    "#ifdef __cplusplus\nextern \"C\"\n#endif\nvoid answer(int *y) {}",
    "#include <ophost/op.h>\nvoid answer(oph_context *c, oph_tensor *y) {}",
    "int another(void) { return 0; }"};

TEST_EACH(a_definition_that_disagrees_with_the_manifest_is_refused, 2 * COUNT(wrong_definitions))
{
    write_plugin(_i % 2 ? CXX_MANIFEST : ANSWER_MANIFEST, wrong_definitions[_i / 2]);
    test_write("plugin/op.cpp", wrong_definitions[_i / 2]);
    struct reply reply = build_plugin("answer");
    REQUIRE_REFUSED(reply, "plugin/ophost.yaml:3: no source defines \"answer\"");
    REQUIRE_CONTAINS(reply.message, "int answer(oph_context *ctx, oph_tensor *y)");
}

static const struct {
    const char *keys, *source, *cause;
} failures[] = {
    {"", "\n\nint x = oops;\n", "/plugin/op.c:3:9: error: "},
    {"", "#include \"../common/bad.h\"\n", "/plugin/../common/bad.h:2:"},
    {"include: [../common]\n", "#include <bad.h>\n", "/plugin/../common/bad.h:2:"},
    {"", "#include \"gone.h\"\n", "gone.h"},
    {"", "int gone(void);\n" ANSWER("gone()"), "undefined reference to `gone'"},
    {"", ANSWER("abs(1)"), "abs"},
    {"", "void f(float *p) {}\nvoid g(double *p) { f(p); }\n" ANSWER("1"), "incompatible pointer"},
    {"", "#include <ophost/op.h>\nint answer(oph_context *c, oph_tensor *y) {}", "return"},
    {"", "#include <ophost/op.h>\nvoid answer(oph_context *c, oph_tensor *y) {}", "op.c:2:6"},
    {"link: [not_there]\n", ANSWER("1"), "-lnot_there"},
    {"flags: [-fnot-a-flag]\n", ANSWER("1"), "-fnot-a-flag"},
    {"pkg_config: [not-a-package]\n", ANSWER("1"), "not-a-package"},
};

TEST_EACH(a_failed_build_names_its_cause_by_the_original_paths, COUNT(failures))
{
    write_plugin(test_format(ANSWER_MANIFEST "%s", failures[_i].keys), failures[_i].source);
    test_write("common/bad.h", "\n#error bad\n");
    struct reply reply = build_plugin("answer");
    REQUIRE_REFUSED(reply, failures[_i].cause);
    REQUIRE_CONTAINS(reply.message, "op \"answer\": ");
    REQUIRE(!strstr(reply.message, "cache"), "the cache shows in: %s", reply.message);
    ck_assert_uint_eq(count_entries("cache/scratch"), 0);
}

TEST(an_error_in_code_has_the_line_of_the_manifest)
{
    write_plugin(ANSWER_OP "code: |\n  #include \"x.h\"\n\n  int x = X + oops;\n", NULL);
    test_write("plugin/x.h", "#define X 1\n");
    REQUIRE_REFUSED(build_plugin("answer"), test_format("%s:8:", test_path("plugin/ophost.yaml")));
}

TEST(the_first_error_shows_after_a_flood_of_warnings)
{
    const char *source = "";
    for (int i = 0; i < 200; i++)
        source = test_format("%s#warning number %d\n", source, i);
    write_plugin(ANSWER_MANIFEST, test_format("%s#error the cause\n%s", source, source));
    REQUIRE_REFUSED(build_plugin("answer"), "op.c:201:2: error: ");
}

TEST(a_missing_compiler_is_named)
{
    write_plugin(ANSWER_MANIFEST, ANSWER("1"));
    setenv("CC", "no-such-compiler", 1);
    REQUIRE_REFUSED(build_plugin("answer"), "cannot run \"no-such-compiler\"");
    setenv("CC", "env cc", 1);
    setenv("CXX", "no-such-compiler", 1);
    ck_assert_int_eq(call(build_plugin("answer"), 0), 1);
}

TEST(odd_characters_in_paths_stay_text)
{
    settings.cache = "a b,c:d\"e'f\\g$(h)#%s?\?/";
    write_plugin(ANSWER_OP "include: [\"i n,c\"]\nlink_dirs: [\"l i,b\"]\nlink: [five]\ncode: |\n"
                           "  #include <x.h>\n  #include <ophost/op.h>\n"
                           "  int answer(oph_context *c, oph_tensor *y)\n"
                           "  { *(int *)y->data = five(); return 0; }\n",
                 NULL);
    test_write("plugin/i n,c/x.h", "int five(void);\n");
    make_library("plugin/l i,b/libfive.so", "int five(void) { return 5; }", "");
    ck_assert_int_eq(call(build_plugin("answer"), 0), 5);
    ck_assert(!compiled(build_plugin("answer")));
}

TEST(libraries_under_link_dirs_travel_with_the_version)
{
    make_library("plugin/lib/libinner.so.2", "int inner(void) { return 3; }",
                 "-Wl,-soname,libinner.so.2");
    make_library("plugin/lib/libouter.so.1.0",
                 "int inner(void); int outer(void) { return inner(); }",
                 "-Wl,-soname,libouter.so.1 plugin/lib/libinner.so.2");
    ck_assert_int_eq(symlink("libouter.so.1.0", "plugin/lib/libouter.so"), 0);
    make_library("part.o", "int part(void) { return 40; }", "-c");
    ck_assert_int_eq(RUN("ar", "rcs", "plugin/lib/libpart.a", "part.o").status, 0);
    write_plugin("link_dirs: [lib]\nlink: [outer, part]\n" ANSWER_MANIFEST
                 "  direct: {function: outer, args: '', returns: int y, outputs: {y: 'int32[]'}}\n"
                 "  absent: {function: nowhere, args: ptr y, outputs: {y: 'int32[]'}}\n",
                 "int outer(void), part(void);\n" ANSWER("outer() + part()"));
    int pack = GOOD(read_folder("plugin")).fd;
    test_remove_tree("plugin");
    struct reply reply = build(pack, "answer direct");
    ck_assert_int_eq(call(reply, 0), 43);
    ck_assert_int_eq(((int (*)(void))load_symbol(reply, 1))(), 3);
    REQUIRE_REFUSED(build(pack, "absent"), "nowhere");
}

TEST(pkg_config_gives_the_headers_and_libraries_of_a_package)
{
    make_library("package/lib/libsix.so", "int six(void) { return 6; }", "");
    test_write("package/include/six.h", "int six(void);\n");
    test_write(
        "package/six.pc",
        test_format("Name: six\nDescription: x\nVersion: 6\nCflags: -I%s\nLibs: -L%s -lsix\n",
                    test_path("package/include"), test_path("package/lib")));
    setenv("PKG_CONFIG_PATH", test_path("package"), 1);
    write_plugin(ANSWER_MANIFEST "pkg_config: [six >= 5]\n", "#include <six.h>\n" ANSWER("six()"));
    ck_assert_int_eq(call(build_plugin("answer"), 0), 6);
}

TEST(a_library_file_is_copied_with_the_libraries_beside_it)
{
    make_library("plugin/deps/libnine.so", "int nine(void) { return 9; }", "");
    make_library("plugin/op.so", "int nine(void);\n" ANSWER("nine()"),
                 "-Lplugin/deps -lnine -Wl,-rpath,$ORIGIN/deps");
    write_plugin("library: op.so\n" ANSWER_OP, NULL);
    int packs[] = {
        GOOD(read_folder("plugin")).fd,
        GOOD(read_text(test_format("library: %s\n" ANSWER_OP, test_path("plugin/op.so")))).fd};
    test_remove_tree("plugin");
    setenv("CC", "no-such-compiler", 1);
    for (size_t i = 0; i < COUNT(packs); i++)
        ck_assert_int_eq(call(build(packs[i], "answer"), 0), 9);
}

TEST(what_is_not_a_whole_library_is_refused_by_name)
{
    make_library("plugin/op.so", ANSWER("1"), "");
    write_plugin("library: op.so\n" ANSWER_OP, NULL);
    size_t size;
    char *bytes = test_read("plugin/op.so", &size);
    const size_t cuts[] = {0, 3, 63, 500, size / 2, size - 1};
    for (size_t i = 0; i < COUNT(cuts); i++) {
        test_write_bytes("plugin/op.so", bytes, cuts[i]);
        REQUIRE_REFUSED(read_folder("plugin"), "plugin/op.so is truncated");
    }
    memset(bytes + size / 2, 0, size - size / 2);
    test_write_bytes("plugin/op.so", bytes, size);
    REQUIRE_REFUSED(read_folder("plugin"), "plugin/op.so is truncated");
    bytes[offsetof(Elf64_Ehdr, e_machine)] = EM_S390;
    test_write_bytes("plugin/op.so", bytes, size);
    REQUIRE_REFUSED(read_folder("plugin"), "plugin/op.so is built for another kind of CPU");
    test_write("plugin/op.so", "version https://git-lfs.github.com/spec/v1\n");
    REQUIRE_REFUSED(read_folder("plugin"), "plugin/op.so is not a shared library");
    make_library("plugin/op.so", ANSWER("1"), "-c");
    REQUIRE_REFUSED(read_folder("plugin"), "plugin/op.so is not a 64-bit little-endian shared");
}
