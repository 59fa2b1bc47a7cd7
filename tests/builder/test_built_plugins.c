/* ophost build, and the plugins that it makes. */
#include "cli/cli.h"
#include "driver.h"

#include <glob.h>
#include <sys/stat.h>

#define INDEX "out/ophost-built/index.json"
#define ONE_OP "  f:\n    inputs: {x: 'int64[]'}\n    outputs: {y: 'int64[]'}\n"
#define SIMPLE "sources: [op.c]\nops:\n" ONE_OP
#define FUNCTION(name, body)                                                                       \
    "#include <ophost/op.h>\n"                                                                     \
    "int " name "(oph_context *ctx, const oph_tensor *x, oph_tensor *y) { " body "; return 0; }\n"
#define GIVES(value) FUNCTION("f", "*(int64_t *)y->data = " value)

/* As on another machine: no compiler, no sources, and nothing in the cache. */
static oph_connection *serve_bare(const char *folder)
{
    test_remove_tree("plugin");
    test_remove_tree(getenv("OPHOST_CACHE"));
    setenv("CC", "no-such-compiler", 1);
    setenv("CXX", "no-such-compiler", 1);
    return test_connect_private(folder);
}

static oph_status call_in_mode(oph_connection *connection, bool precise, bool deterministic,
                               int64_t *out_result, oph_error *err)
{
    oph_op *op = NULL;
    oph_status status = oph_bind_with(connection,
                                      OPH_BIND_OPTIONS(.name = "f", .precise = precise,
                                                       .deterministic = deterministic),
                                      &op, err)
                            ?: test_call(op, 0, out_result, NULL, err);
    oph_op_free(op);
    return status;
}

TEST(a_built_plugin_has_all_that_it_needs)
{
    make_library("common/libinner.so.2", "int inner(void) { return 300; }",
                 "-Wl,-soname,libinner.so.2");
    make_library("plugin/lib/libouter.so", "int inner(void); int outer(void) { return inner(); }",
                 "common/libinner.so.2");
    test_write("plugin/tables/four", "four");
    write_plugin(
        "version: 1.2.0\nsources: [op.c]\ndata: [tables/four]\n"
        "link_dirs: [lib, ../common]\nlink: [outer]\nconstants: {TENS: 10}\nops:\n"
        "  f:\n    types: {T: [int64, int16]}\n    inputs: {x: {type: 'T[]', values: true}}\n"
        "    outputs: {y: 'int64[]'}\n    check: look\n    flags: -O1\n",
        "int outer(void);\n" FUNCTION("look",
                                      "if (*(DTYPE_X *)x->data) return oph_invalid(ctx, \"not 0\")")
            FUNCTION("f", "size_t n; oph_data(ctx, \"tables/four\", &n);"
                          "*(int64_t *)y->data = outer() + TENS * sizeof(DTYPE_X) + n"));
    REQUIRE_CONTAINS(OUTPUT("build", "plugin/ophost.yaml", "-o", "deep/out"),
                     "Built plugin into deep/out: 2 builds for native");
    test_remove_tree("common");
    ck_assert_int_eq(rename("deep/out", "moved"), 0);
    oph_op *op = test_bind(serve_bare("moved"), "f");
    ck_assert_int_eq(test_result(op, 0), 384);
    int64_t zero = 0, result;
    oph_error err;
    REQUIRE_ERROR(test_call(op, 1, &result, NULL, &err), OPH_INVALID_ARGUMENT, "not 0");
    oph_tensor x = oph_tensor_wrap(&zero, OPH_INT16, 0, NULL);
    oph_tensor y = oph_tensor_wrap(&result, OPH_INT64, 0, NULL), *outputs[] = {&y};
    REQUIRE_OK(oph_execute(op, INPUTS(&x), outputs, 1, NULL, &err));
    ck_assert_int_eq(result, 324);

    SERVE("--state", "state");
    REQUIRE_CONTAINS(OUTPUT("load", "moved"), "1.2.0+");
    ck_assert_int_eq(test_result(test_bind(test_connect(), "f"), 0), 384);
}

TEST(a_folder_of_plugins_is_built_whatever_their_kind)
{
    make_library("plugins/mixed/own.so", GIVES("1"), "");
    test_write("plugins/mixed/ophost.yaml",
               "library: own.so\nops:\n" ONE_OP
               "  g: {sources: g.c, inputs: {x: 'int64[]'}, outputs: {y: 'int64[]'}}\n");
    test_write("plugins/mixed/g.c", FUNCTION("g", "*(int64_t *)y->data = 2"));
    test_write("plugins/sima/ophost.yaml", "{\"func_name\": \"h\", \"datatype\": \"int64\", "
                                           "\"code\": \"void h(long *out) { *out += 3; }\"}");
    json_t *plugins = json_object_get(JSON("build", "plugins", "-o", "out"), "plugins");
    ck_assert_uint_eq(json_array_size(plugins), 2);
    ck_assert_str_eq(text_at(json_array_get(plugins, 1), "path"), "out/sima");
    test_remove_tree("plugins");
    oph_connection *connection = serve_bare("out");
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(test_result(test_bind(connection, test_format("%c", 'f' + i)), 0), i + 1);
}

TEST(only_the_modes_that_were_asked_for_are_built)
{
    write_plugin(
        SIMPLE,
        "#ifdef HIGH_PRECISION\n#define MODE 2\n#else\n#define MODE 1\n#endif\n" GIVES("MODE"));
    EXITS(0, "build", "plugin", "-o", "out", "--precise");
    oph_connection *connection = serve_bare("out");
    int64_t result;
    oph_error err;
    REQUIRE_ERROR(
        call_in_mode(connection, true, true, &result, &err), OPH_BUILD_ERROR,
        "this mode was not built; run \"ophost build\" again with --precise --deterministic");
    for (int precise = 0; precise < 2; precise++) {
        REQUIRE_OK(call_in_mode(connection, precise, false, &result, &err));
        ck_assert_int_eq(result, 1 + precise);
    }
}

#ifdef __x86_64__
/* No CPU after AMD's Bulldozer family has XOP. */
static bool can_run_bulldozer(void)
{
    if (__builtin_cpu_supports("xop"))
        test_skip("this CPU can run what the test needs it not to");
    return __builtin_cpu_supports("xop");
}

TEST(the_best_target_that_the_cpu_can_run_is_taken)
{
    if (can_run_bulldozer())
        return;
    write_plugin(SIMPLE "constants: {N: 1}\ntargets: {x86-64-v2: {constants: {N: 2}}, "
                        "nehalem: {constants: {N: 3}}, bdver1: {constants: {N: 4}}}\n",
                 "#ifdef __AVX2__\n#error the target is ignored\n#endif\n" GIVES("N"));
    EXITS(0, "build", "plugin", "-o", "out/a", "--target=x86-64", "--target=bdver1",
          "--target=x86-64-v2", "--target=x86-64");
    edit("plugin/ophost.yaml", "  f:\n", "  g:\n    function: f\n");
    EXITS(0, "build", "plugin", "-o", "out/b", "--target=nehalem", "--target=core2");
    oph_connection *connection = serve_bare("out");
    ck_assert_int_eq(test_result(test_bind(connection, "f"), 0), 2);
    ck_assert_int_eq(test_result(test_bind(connection, "g"), 0), 3);
}

TEST(a_cpu_that_can_run_no_target_is_refused_by_name)
{
    if (can_run_bulldozer())
        return;
    write_plugin(SIMPLE, GIVES("1"));
    EXITS(0, "build", "plugin", "-o", "out", "--target=bdver1");
    const char *report = EXITS(1, "check", "out").out;
    REQUIRE_CONTAINS(report, "this CPU can run none of the targets");
    REQUIRE_CONTAINS(strstr(report, "for bdver1 it lacks"), "xop");

    write_plugin(SIMPLE "    flags: -mfma4\n", NULL);
    EXITS(0, "build", "plugin", "-o", "out", "--target=x86-64");
    REQUIRE_CONTAINS(strstr(EXITS(1, "check", "out").out, "for x86-64 it lacks"), "fma4");
}
#endif

TEST(a_plugin_that_cannot_be_built_leaves_nothing)
{
    static const struct {
        const char *keys, *target, *cause;
    } faults[] = {
        {"", "no-such-cpu", "no-such-cpu"},
        {"", "../up", "a target is a CPU or a level"},
        {"    specialize: shapes\n", "native", "ophost.yaml:6: op \"f\" is compiled for each"},
        {"data: [../plugin/op.c]\n", "native", "cannot have \"..\" in its name"},
        {"data: [ophost.yaml]\n", "native", "needs the name ophost.yaml for itself"},
        {"flags: -DBREAK\n", "native", "plugin/op.c:2:2: error"}};
    for (size_t i = 0; i < COUNT(faults); i++) {
        write_plugin(test_format(SIMPLE "%s", faults[i].keys),
                     "#ifdef BREAK\n#error\n#endif\n" GIVES("1"));
        REQUIRE_FAILURE(faults[i].cause, "build", "plugin", "-o", "out", "--target",
                        faults[i].target);
        ck_assert_int_ne(access("out", F_OK), 0);
    }
    ck_assert_int_ne(OPHOST("build", "plugin").status, 0);

    write_plugin(
        "code: x\nops:\n  f:\n    types: {T: &t [int8, int16, int32, int64, uint8, uint16, "
        "uint32, uint64], U: *t, V: *t, W: *t}\n"
        "    inputs: {a: 'T[]', b: 'U[]', c: 'V[]'}\n    outputs: {y: 'W[]'}\n",
        NULL);
    REQUIRE_FAILURE("32768 builds would give", "build", "plugin", "-o", "out", "--precise",
                    "--deterministic", "--target=a", "--target=b");
}

TEST(building_again_replaces_only_what_the_last_build_wrote)
{
    test_write("plugin/old/table", "old");
    test_write("plugin/kept", "kept");
    write_plugin(SIMPLE "data: [old/table, kept]\n", GIVES("1"));
    REQUIRE_FAILURE("is not empty, and holds no earlier build", "build", "plugin", "-o", "plugin");
    REQUIRE_FAILURE("cannot write into", "build", "plugin", "-o", "plugin/op.c");
    EXITS(0, "build", "plugin", "-o", "out");
    REQUIRE_FAILURE("is built already", "build", "out", "-o", "again");

    test_write("out/notes", "mine");
    test_write("out/kept", "edited");
    test_write("plugin/notes", "theirs");
    const char *index = test_read(INDEX, NULL);
    write_plugin(SIMPLE "data: [notes]\n", GIVES("2"));
    REQUIRE_FAILURE("out/notes is in the way", "build", "plugin", "-o", "out");
    write_plugin(SIMPLE "data: [kept]\n", NULL);
    REQUIRE_FAILURE("out/kept has been changed since", "build", "plugin", "-o", "out");
    ck_assert_str_eq(test_read(INDEX, NULL), index);

    write_plugin(SIMPLE, NULL);
    json_t *targets =
        first_of(first_of(JSON("build", "plugin", "-o", "out"), "plugins"), "targets");
    ck_assert_str_eq(test_read("out/notes", NULL), "mine");
    ck_assert_str_eq(test_read("out/kept", NULL), "edited");
    ck_assert_uint_eq(count_entries("out"), 4);
    ck_assert_uint_eq(count_entries(test_format("out/ophost-built/%s", json_string_value(targets))),
                      1);
    ck_assert_int_eq(test_result(test_bind(serve_bare("out"), "f"), 0), 2);
}

TEST(a_link_in_the_folder_is_not_written_through)
{
    write_plugin(SIMPLE, GIVES("1"));
    EXITS(0, "build", "plugin", "-o", "out");
    ck_assert_int_eq(rename("out/ophost.yaml", "elsewhere"), 0);
    ck_assert_int_eq(symlink("../elsewhere", "out/ophost.yaml"), 0);
    REQUIRE_FAILURE("out/ophost.yaml has been changed", "build", "plugin", "-o", "out");
}

TEST(the_text_of_a_manifest_survives_as_it_was)
{
    write_plugin(SIMPLE
                 "    doc: \"a: b\\n---\\nlibrary: x # '\\\" \\e\\N\\u00e9\\U0001F600 \\t\"\n"
                 "    attrs:\n      s: str = a, [b] &c\n      l: list[str] = [a, \"b c\"]\n"
                 "    requires: [s != \"\"]\n    args: ptr y\n    scratch:\n"
                 "  'null': {doc: 'null', function: f, args: '', outputs: {y: 'int8[]'}}\n",
                 "void f(void) {}\n");
    EXITS(0, "build", "plugin", "-o", "out");
    msgpack_object_array before = oph_get_array(GOOD(read_folder("plugin")).map, "ops");
    msgpack_object_array after = oph_get_array(GOOD(read_folder("out")).map, "ops");
    ck_assert_uint_eq(after.size, 2);
    for (size_t i = 0; i < after.size; i++)
        REQUIRE(msgpack_object_equal(before.ptr[i], after.ptr[i]), "op %zu differs in:\n%s", i,
                test_read("out/ophost.yaml", NULL));
}

TEST(a_built_plugin_that_was_altered_is_refused)
{
    write_plugin("sources: [op.c]\nops:\n  f:\n    types: {T: [int64]}\n    inputs: {x: 'T[]'}\n"
                 "    outputs: {y: 'int64[]'}\n",
                 GIVES("1"));
    EXITS(0, "build", "plugin", "-o", "out");
    static const struct {
        const char *file, *old, *new, *cause;
    } edits[] = {
        {"out/ophost.yaml", "[int64]", "[int64, int8]", "this variant was not built"},
        {"out/ophost.yaml", "int64[]", "int8[]", "had other arguments or dtypes"},
        {INDEX, "\"format\": 1", "\"format\": 2", "has format 2, and this release reads format 1"},
        {INDEX, "\"ophost.yaml\"", "\"../ophost.yaml\"", "is not an index as"},
        {INDEX, "\"library\": \"", "\"library\": \"x", "is not an index as"},
        {INDEX, "\"files\": {", "\"files\": {\"ophost-built/gone.so\": \"\",", "gone.so: No such"},
        {INDEX, "\"targets\"", "targets", "index.json:3: the index is damaged"}};
    for (size_t i = 0; i < COUNT(edits); i++) {
        const char *text = test_read(edits[i].file, NULL);
        edit(edits[i].file, edits[i].old, edits[i].new);
        REQUIRE_CONTAINS(EXITS(1, "check", "out").out, edits[i].cause);
        test_write(edits[i].file, text);
    }
    EXITS(0, "check", "out");
}

TEST(a_library_that_is_not_the_one_that_was_built_is_refused)
{
    glob_t found = {0};
    for (int i = 0; i < 2; i++) {
        write_plugin(SIMPLE, i ? GIVES("2") : GIVES("1"));
        EXITS(0, "build", "plugin", "-o", i ? "other" : "out");
        ck_assert_int_eq(glob(i ? "other/*/*/*.so" : "out/*/*/*.so", i * GLOB_APPEND, NULL, &found),
                         0);
    }
    ck_assert_int_eq(rename(found.gl_pathv[1], found.gl_pathv[0]), 0);
    globfree(&found);
    REQUIRE_CONTAINS(EXITS(1, "check", "out").out, ".so has changed since it was built");
}
