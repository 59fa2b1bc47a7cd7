/* What `ophost new` writes passes its own example, and clangd understands it. */
#include "author.h"

static const struct {
    const char *name, *devices, *sources[2];
} templates[] = {{"c", "cpu", {"op.c"}},
                 {"c++", "cpu", {"op.cpp"}},
                 {"opencl", "cpu, opencl", {"op.c", "op.cl"}},
                 {"cuda", "cpu, cuda", {"op.cu"}},
                 {"kernel", "cpu", {NULL}},
                 {"library", "cpu", {NULL}}};

TEST_EACH(each_template_passes_its_example_and_the_test, COUNT(templates))
{
    const char *name = templates[_i].name;
    if (!test_use_device(name))
        return;
    const char *advice = OUTPUT("new", "my ops/first-op", "--template", name);
    struct test_run run = EXITS(0, "test", "my ops");
    if (strcmp(name, "cuda") == 0 && strstr(run.out, "needs nvcc"))
        test_skip("this machine has no nvcc");
    else
        REQUIRE_CONTAINS(run.out, test_format(" cases on %s\n", templates[_i].devices));
    REQUIRE_CONTAINS(run.out, "ok       first_op: 1 example and ");
    bool has_factor = strstr(advice, "factor=10");
    REQUIRE_CONTAINS(OUTPUT("run", "first_op", "my ops/first-op/x.npy", "--plugins", "my ops",
                            has_factor ? "factor=10" : NULL),
                     has_factor ? "max 60" : "checksum: uint64[]");

    const char *schema = strstr(test_read("my ops/first-op/ophost.yaml", NULL), "$schema=") + 8;
    ck_assert_int_eq(access(test_format("%.*s", (int)strcspn(schema, "\n"), schema), R_OK), 0);
}

TEST_EACH(clangd_finds_nothing_wrong, 4)
{
    if (RUN("sh", "-c", "command -v clangd").status != 0) {
        test_skip("this machine has no clangd");
        return;
    }
    EXITS(0, "new", "mine", "--template", templates[_i].name);
    for (size_t i = 0; i < 2 && templates[_i].sources[i]; i++) {
        const char *flag = test_format("--check=mine/%s", templates[_i].sources[i]);
        /* With no line to try its refactorings on, it gives only the compiler's errors. */
        struct test_run run = RUN("clangd", flag, "--check-lines=9999");
        REQUIRE(run.status == 0, "%s", run.err);
        ck_assert_int_ne(RUN("clangd", flag, "--check-lines=9999", "--enable-config=0").status, 0);
    }
}

TEST(an_unknown_template_makes_nothing)
{
    REQUIRE_CONTAINS(EXITS(2, "new", "mine", "--template", "rust").err, "expected c, c++, opencl");
    ck_assert_int_ne(access("mine", F_OK), 0);
}

TEST(a_name_that_no_kernel_can_have_makes_nothing)
{
    const char *const refusals[][2] = {{"lambda", "\"lambda\", which is a keyword of Python"},
                                       {"None", "is a keyword of Python"},
                                       {"output-tensor", "its own source uses"},
                                       {test_format("a%0100d", 0), "at most 100 characters"}};
    for (size_t i = 0; i < COUNT(refusals); i++) {
        REQUIRE_CONTAINS(EXITS(1, "new", refusals[i][0], "--template", "kernel").err,
                         refusals[i][1]);
        ck_assert_int_ne(access(refusals[i][0], F_OK), 0);
    }
}

/* OpenCL C has a macro kernel_exec, and op.h one that an op's own OPH_OP_NAME can meet. */
static const char *const awkward[][2] = {
    {"c", "int"},       {"c", "lambda"},   {"c", "abi_version"}, {"c++", "class"},
    {"opencl", "exec"}, {"kernel", "int"}, {"kernel", "_in"},    {"library", "null"}};

TEST_EACH(a_name_that_means_something_in_the_language_works, COUNT(awkward))
{
    if (!test_use_device(awkward[_i][0]))
        return;
    EXITS(0, "new", awkward[_i][1], "--template", awkward[_i][0]);
    EXITS(0, "check", awkward[_i][1]);
}
