/* ophost header, and a plugin that is built against what it writes. */
#include "cli/cli.h"
#include "driver.h"

static const char manifest[] =
    "library: ./libown.so\n"
    "ops:\n"
    "  total:\n"
    "    doc: \"Ends */ #error one\\n/* ?\?/\\n*\\\\\\n/ #error two\\r#error three \\e[2J *\"\n"
    "    types: {T: [int64, int8]}\n"
    "    function: {int64: total_wide, int8: total_narrow}\n"
    "    inputs: {class: {type: 'T[]', list: true}}\n"
    "    outputs: {errno: 'int64[]'}\n"
    "    attrs: {linux: 'list[int] = [40]'}\n"
    "    create: make\n"
    "  root: {function: cbrt, args: double 8, returns: double y, outputs: {y: 'float64[]'}}\n";

static const char source[] =
    "#include <errno.h>\n#include \"own.h\"\n#include \"own.h\"\n"
    "static int64_t kept;\n"
    "void *make(oph_context *ctx, const oph_int_list *start) { kept = start->data[0]; return "
    "&kept; }\n"
    "#define TOTAL(name, T) int name(oph_context *ctx, const oph_tensor_list *xs, oph_tensor *y, "
    "const oph_int_list *start) { *(int64_t *)y->data = *(int64_t *)oph_state(ctx) + "
    "*(T *)xs->data[0].data; return 0; }\n"
    "TOTAL(total_wide, int64_t)\nTOTAL(total_narrow, int8_t)\n";

TEST_EACH(a_plugin_with_its_own_build_serves, 2)
{
    write_plugin(manifest, NULL);
    test_write("own.h", OUTPUT("header", "plugin"));
    ck_assert(!strchr(test_read("own.h", NULL), '\x1b'));
    make_library(
        "plugin/libown.so", source,
        test_format("-fvisibility=hidden -Wall -Werror -trigraphs -Wl,--no-as-needed -lm%s",
                    _i ? " -include own.h" : ""));
    if (_i) {
        static const char headers[] = "-I" TEST_BUILD_DIR "/" OPH_INCLUDE_PATH;
        struct test_run run =
            RUN("c++", "-shared", "-fPIC", "-Wall", "-Werror", headers, "library.c",
                "-Wl,--no-as-needed", "-lm", "-o", "plugin/libown.so");
        REQUIRE(run.status == 0, "%s", run.err);
    }
    int64_t two = 2, result;
    oph_tensor item = oph_tensor_wrap(&two, OPH_INT64, 0, NULL),
               list = oph_tensor_list_wrap(&item, 1);
    oph_tensor y = oph_tensor_wrap(&result, OPH_INT64, 0, NULL), *outputs[] = {&y};
    oph_error err;
    REQUIRE_OK(oph_execute(test_bind(test_connect_private("plugin"), "total"), INPUTS(&list),
                           outputs, 1, NULL, &err));
    ck_assert_int_eq(result, 42);
}

TEST(a_definition_that_disagrees_with_the_header_does_not_compile)
{
    write_plugin("library: ./libown.so\n" ANSWER_OP, NULL);
    EXITS(0, "header", "plugin", "-o", "own.h");
    test_write("own.c", "#include \"own.h\"\nint answer(oph_context *c, int *y) { return 0; }\n");
    struct test_run run = RUN("cc", "-c", "-I" TEST_BUILD_DIR "/" OPH_INCLUDE_PATH, "own.c");
    ck_assert_int_ne(run.status, 0);
    REQUIRE_CONTAINS(run.err, "conflicting types");
}

TEST(a_header_replaces_only_an_earlier_one)
{
    test_write("plugins/a-1/ophost.yaml", "library: x\n" ANSWER_OP);
    EXITS(0, "header", "plugins", "-o", "own.h");
    test_write("plugins/b \"*/ophost.yaml", manifest);
    EXITS(0, "header", "plugins", "-o", "own.h");
    const char *text = test_read("own.h", NULL);
    ck_assert_str_eq(text, OUTPUT("header", "plugins"));
    ck_assert_str_eq(text, OUTPUT("header", "plugins", "-o", "-"));
    REQUIRE_CONTAINS(text, "int answer(oph_context * /* ctx */, oph_tensor * /* y */);");
    REQUIRE_CONTAINS(text, "#define OPHOST_PLUGIN_B____H\n");

    test_write("mine.h", "int mine;\n");
    REQUIRE_FAILURE("mine.h exists, and was not written by", "header", "plugins", "-o", "mine.h");
    ck_assert_str_eq(test_read("mine.h", NULL), "int mine;\n");
    test_write("plugins/a-1/ophost.yaml", "library: x\n" ANSWER_OP "    imputs: {}\n");
    REQUIRE_FAILURE("a-1/ophost.yaml:6: unknown key", "header", "plugins", "-o", "own.h");
    ck_assert_str_eq(test_read("own.h", NULL), text);
}

TEST(one_name_with_two_forms_is_refused)
{
    write_plugin("library: x\n" ANSWER_OP
                 "  other: {function: answer, outputs: {y: 'int8[]', z: 'int8[]'}}\n",
                 NULL);
    REQUIRE_FAILURE("ophost.yaml:6: one library cannot define \"answer\" both", "header", "plugin");
}

TEST(a_function_that_c_cannot_declare_is_refused)
{
    write_plugin("library: x\nops:\n  double: {outputs: {y: 'int8[]'}}\n", NULL);
    GOOD(read_folder("plugin"));
    REQUIRE_FAILURE("ophost.yaml:3: \"double\" is a keyword of C", "header", "plugin");
}
