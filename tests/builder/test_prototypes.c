/* The form that an op's functions must have, and what is kept out of foreign sources. */
#include "driver.h"

#include <dlfcn.h>

static const char manifest[] = "sources: [%s]\n"
                               "ops:\n"
                               "  f:\n"
                               "    inputs:\n"
                               "      xs: {type: 'float32[N]', list: true}\n"
                               "      m: {type: 'float32[N]', mutable: true}\n"
                               "      c: {type: 'float32[N]', clobber: true}\n"
                               "    outputs:\n"
                               "      same: {inplace: m}\n"
                               "      ys: {list: true}\n"
                               "    attrs:\n"
                               "      b: list[bool]\n"
                               "      i: list[int]\n"
                               "      d: list[float]\n"
                               "      s: list[str]\n"
                               "      ii: list[list[int]]\n"
                               "    infer: shapes\n"
                               "    check: look\n"
                               "    create: make\n"
                               "    destroy: drop\n";

#define ATTRS                                                                                      \
    "const oph_bool_list *b, const oph_int_list *i, const oph_float_list *d, const oph_str_list "  \
    "*s, const oph_int_list_list *ii)"
#define PARAMETERS                                                                                 \
    "(oph_context *ctx, const oph_tensor_list *xs, oph_tensor *m, oph_tensor *c, oph_tensor_list " \
    "*ys, " ATTRS

static const struct {
    const char *right, *wrong;
    int line;
} functions[] = {{"int f" PARAMETERS, "int f(oph_context *ctx, const oph_tensor *xs)", 3},
                 {"int shapes" PARAMETERS, "static int shapes" PARAMETERS, 17},
                 {"int look" PARAMETERS, "bool look" PARAMETERS, 18},
                 {"void *make(oph_context *ctx, " ATTRS, "void *make(oph_context *ctx)", 19},
                 {"void drop(void *state)", "void drop(int *state)", 20}};

static void write_functions(const char *file, size_t wrong)
{
    const char *source = "#include <ophost/op.h>\n";
    for (size_t i = 0; i < COUNT(functions); i++)
        source = test_format("%s%s { __builtin_trap(); }\n", source,
                             i == wrong ? functions[i].wrong : functions[i].right);
    write_plugin(test_format(manifest, file), NULL);
    test_write(test_format("plugin/%s", file), source);
}

/* Each hook that the description names is in the library. */
static size_t count_hooks(void)
{
    struct reply read = GOOD(read_folder("plugin"));
    const msgpack_object *op = oph_get_array(read.map, "ops").ptr, *hooks = oph_get(op, "hooks");
    void *library = dlopen(built(build(read.fd, oph_get_str(op, "name")), 0, "library"), RTLD_NOW);
    REQUIRE(library, "%s", dlerror());
    for (size_t i = 0; i < hooks->via.map.size; i++)
        REQUIRE(dlsym(library, oph_as_str(&hooks->via.map.ptr[i].val)), "%s", dlerror());
    return hooks->via.map.size;
}

TEST_EACH(lists_written_inputs_and_hooks_have_their_forms, 2)
{
    write_functions(_i ? "op.cpp" : "op.c", COUNT(functions));
    ck_assert_uint_eq(count_hooks(), 4);
}

TEST_EACH(a_hook_that_disagrees_with_the_manifest_is_refused, 2 * COUNT(functions))
{
    write_functions(_i % 2 ? "op.cpp" : "op.c", _i / 2);
    struct reply reply = build_plugin("f");
    REQUIRE_REFUSED(reply,
                    test_format("ophost.yaml:%d: no source defines", functions[_i / 2].line));
    REQUIRE_CONTAINS(reply.message, functions[_i / 2].right);
}

TEST(each_function_in_cxx_may_be_noexcept_or_named_like_one_of_the_c_library)
{
    write_plugin("sources: [op.cpp]\n" ANSWER_OP "    infer: round\n    check: look\n", NULL);
    test_write("plugin/op.cpp",
               "extern \"C\" double round(double);\n" ANSWER(
                   "1") "int round(oph_context *, oph_tensor *) { return 0; }\n"
                        "int look(oph_context *, oph_tensor *) noexcept { return 0; }\n");
    ck_assert_uint_eq(count_hooks(), 2);
}

TEST(a_foreign_source_may_have_its_own_idea_of_standard_names)
{
    write_plugin("sources: [op.cpp, hook.c]\n" ANSWER_OP "    abi: mindspore\n    check: look\n",
                 NULL);
    test_write("plugin/op.cpp", "typedef long long int64_t;\ntypedef int size_t, uint8_t;\n"
                                "extern \"C\" int answer(int, void **, int *, int64_t **,\n"
                                "    const char **, void *, void *) { return 0; }\n"
                                "extern \"C\" int answerInit() { return 0; }\n");
    test_write("plugin/hook.c", NATIVE("look", "0"));
    ck_assert_uint_eq(count_hooks(), 1);
    void *library = dlopen(built(build_plugin("answer"), 0, "library"), RTLD_NOW);
    REQUIRE(dlsym(library, "answerInit"), "a worker could not tell that the op needs it");
}

TEST(a_tvm_ffi_function_is_found_by_its_prefix)
{
    write_plugin(ANSWER_MANIFEST "    abi: tvm-ffi\n    function: add\n",
                 "int __tvm_ffi_add(void) { return 0; }\n");
    ck_assert_str_eq(built(build_plugin("answer"), 0, "symbol"), "__tvm_ffi_add");
    write_plugin("library: libm.so.6\n" ANSWER_OP "    abi: tvm-ffi\n", NULL);
    ck_assert_str_eq(built(build_plugin("answer"), 0, "symbol"), "__tvm_ffi_answer");
}
