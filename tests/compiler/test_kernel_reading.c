/* A file's kernels and their schemas come from its text alone, however it was saved. */
#include "compile.h"

static char *schema_text(const struct oph_kernel *kernel)
{
    char *text = "";
    for (size_t i = 0; i < kernel->n_inputs + kernel->n_outputs; i++) {
        const struct oph_schema_tensor *tensor = &kernel->tensors[i];
        text =
            test_format("%s%s%s: %s%s", text,
                        i == kernel->n_inputs ? " -> "
                        : i                   ? ", "
                                              : "",
                        tensor->name, tensor->inplace ?: tensor->type, tensor->mutable ? "!" : "");
    }
    for (size_t i = 0; i < kernel->n_attrs; i++)
        text = test_format("%s; %s: %s", text, kernel->attrs[i].name, kernel->attrs[i].declaration);
    return text;
}

#define MAKES(parameters, before, shape)                                                           \
    "@kernel\ndef f(" parameters "):\n" before "    y = output_tensor(" shape ")\n    return y\n"

static const struct {
    const char *text, *schema;
} schemas[] = {
    {MAKES("a", "", "a.shape, a.dtype"), "a: any[*a] -> y: dtype(a)[*a]"},
    {MAKES("a", "", "(), 'bool'"), "a: any[*] -> y: bool[]"},
    {MAKES("a, b", "", "[len(a), b.shape[-1]], b.dtype"),
     "a: any[a_0, *], b: any[*, b_m1] -> y: dtype(b)[a_0, b_m1]"},
    {MAKES("a, k=2, wide=True", "    n, m = a.shape\n    half = (n + 1) // k\n",
           "(half * 2, min(m, 4) + wide, ceil_div(n, k), -k % 3), dtype='uint8'"),
     "a: any[a_0, a_1] -> y: uint8[((a_0 + 1) // k) * 2, min(a_1, 4) + wide, ceil_div(a_0, k), (0 "
     "- k) % 3]; "
     "k: int = 2; wide: bool = true"},
    {"N = 3\nSHAPE = (N, N * 2)\nEPS = 1 / 4\n" MAKES("a, *, eps=EPS, gain: float = 1", "",
                                                      "SHAPE, 'int8'"),
     "a: any[*] -> y: int8[3, 6]; eps: float = 0.25; gain: float = 1"},
    {"@kernel\ndef f(a, b, c):\n    a[0] = 1\n    b[()] = 2\n    return c, a\n",
     "a: any[?]!, b: any[]!, c: any[*]! -> c_out: c, a_out: a"},
    {"@kernel\ndef f(a, b):\n    y = output_tensor(a.shape, b.dtype)\n    for g in grid(y.shape):\n"
     "        y[g] = b[g]\n    b[0, 0, 0] = 1\n    return y\n",
     "a: any[a_0, a_1, a_2], b: any[?, ?, ?]! -> y: dtype(b)[a_0, a_1, a_2]"},
    {MAKES("x, X, double, x_0=1", "", "(len(x), len(X)), double.dtype"),
     "x: any[x_0_, *], X_: any[X__0, *], double_: any[*] -> y: dtype(double_)[x_0_, X__0]; x_0: "
     "int = 1"},
};

TEST_EACH(the_schema_comes_from_the_source, COUNT(schemas))
{
    ck_assert_str_eq(schema_text(first_kernel(schemas[_i].text)), schemas[_i].schema);
}

TEST(the_sample_has_integers_where_the_kernel_needs_them)
{
    const struct oph_kernel *kernel = first_kernel(
        "@kernel\ndef f(table, ids, flags, g):\n    at = 0\n    for i in range(len(ids)):\n"
        "        table[at, g.shape[2] - 1] = flags[i] & 1\n        at = ids[i] + 1\n    return "
        "table\n");
    const struct oph_kernel_input expected[] = {
        {OPH_FLOAT32, 2}, {OPH_INT64, 1}, {OPH_INT64, 1}, {OPH_FLOAT32, 3}};
    ck_assert_mem_eq(kernel->sample, expected, sizeof expected);
}

static const char *const registered[] = {
    "info = CustomRegOp() \\\n    .input(0, 'a').output(0, 'y') \\\n"
    "    .dtype_format(DataType.F16_None, DataType.F16_None) \\\n"
    "    .dtype_format(DataType.I8_Default, DataType.I8_Default).get_op_info()\n"
    "@ops.ms_kernel(reg_info=info, compile_attrs={'x': [1, 2]})\n",
    "@ms_hybrid(reg_info={'dtype_format': [[('float16', ''), ('float16', '')],\n"
    "    (['int8', 'DefaultFormat'], ['int8', 'DefaultFormat'])], 'attr': []})\n"};

TEST_EACH(reg_info_limits_the_dtypes, COUNT(registered))
{
    const struct oph_kernel *kernel =
        first_kernel(test_format("%sdef f(a):\n    return a\n", registered[_i]));
    ck_assert(oph_dtype_equal(kernel->sample->dtype, OPH_FLOAT16));
    struct oph_generated code;
    oph_error err;
    REQUIRE_OK(oph_kernel_generate(kernel, &(struct oph_kernel_input){OPH_INT8, 1}, OPH_DEVICE_CPU,
                                   false, &code, &err));
    REQUIRE_ERROR(oph_kernel_generate(kernel, &(struct oph_kernel_input){OPH_FLOAT32, 1},
                                      OPH_DEVICE_CPU, false, &code, &err),
                  OPH_INVALID_ARGUMENT, "allows only the dtypes (float16) or (int8)");
}

static const char clean[] = "import numpy as np  # caf\xc3\xa9\n"
                            "@kernel\n"
                            "def f(a, gain=1_0.5e-1):\n"
                            "    \"\"\"Scales.\n"
                            "\n"
                            "    Na\xc3\xafvely.\n"
                            "    \"\"\"\n"
                            "    y = output_tensor(a.shape,\n"
                            "    a.dtype)\n"
                            "    for g in grid(a.shape):\n"
                            "        y[g] = gain * \\\n"
                            "    0x10\n"
                            "    return y\n";

TEST(a_file_means_the_same_however_it_was_saved)
{
    const char *const forms[] = {test_replace(clean, "\n", "\r\n"),
                                 test_replace(clean, "\n", "\r"),
                                 test_replace(clean, "    ", "\t"),
                                 test_replace(clean, "    ", "  "),
                                 test_replace(clean, ":\n", " :  # \xe9 in Latin-1\n"),
                                 test_format("\xef\xbb\xbf%s", clean),
                                 test_format("%.*s", (int)strlen(clean) - 1, clean),
                                 test_format("%s\n\f\n   \n  # the end", clean)};
    const char *expected = generate(clean, OPH_DEVICE_CPU, false).host;
    REQUIRE_CONTAINS(expected, "gain_ * 16.0");
    for (size_t i = 0; i < COUNT(forms); i++) {
        ck_assert_str_eq(generate(forms[i], OPH_DEVICE_CPU, false).host, expected);
        ck_assert_str_eq(first_kernel(forms[i])->doc, "Scales.\n\nNa\xc3\xafvely.");
        struct oph_kernel_source source = {"k.py", 1, forms[i], strlen(forms[i])};
        ck_assert_str_eq(oph_kernel_guess_names(&source)[0], "f");
    }
}

TEST(utf16_is_reported_and_not_passed_over)
{
    char wide[2 * sizeof clean] = "\xff\xfe";
    for (size_t i = 0; clean[i]; i++)
        wide[2 + 2 * i] = clean[i];
    struct oph_kernel_source source = {"k.py", 1, wide, sizeof wide};
    struct oph_kernel *kernel;
    oph_error err;
    ck_assert(oph_kernel_source_is_marked(&source));
    REQUIRE_ERROR(oph_kernels_read(&source, 1, &kernel, &(size_t){0}, &err), OPH_BUILD_ERROR,
                  "save it as UTF-8");
}

TEST(other_python_is_skipped)
{
    static const char other[] =
        "from x import (y,\n    z)\n"
        "class Net(Cell):\n    K = 2\n    @property\n    def f(self):\n"
        "        while True: yield {1: f'{x!r:>{3}}', \"\\\"\": b'''\n@kernel\n'''}\n"
        "@pytest.mark.parametrize('K', [1j, ...])\n"
        "async def test(K=4):\n    K = [x async for x in \xcf\x83]\n"
        "K = 3\nif __name__ == '__main__':\n    run(K=K)\n";
    ck_assert_str_eq(
        schema_text(first_kernel(test_format("%s%s", other, MAKES("", "", "(K,), 'int8'")))),
        " -> y: int8[3]");
    static const char plain[] = "@kernels\n@kernel.other\ndef f(): pass  # @kernel\n";
    ck_assert(
        !oph_kernel_source_is_marked(&(struct oph_kernel_source){"k.py", 1, plain, strlen(plain)}));
}

TEST(a_users_text_stays_text_in_generated_code)
{
    static const char text[] = "@kernel\ndef f(__linux, M_PI, ctx, on=1):\n"
                               "    assert on, '\"*/ %s \\n ?\?/'\n    return ctx\n";
    struct oph_kernel_source source = {"/x/a*/b\"\n.py", 1, text, strlen(text)};
    struct oph_kernel *kernel;
    struct oph_generated code;
    oph_error err;
    REQUIRE_OK(oph_kernels_read(&source, 1, &kernel, &(size_t){0}, &err));
    REQUIRE_OK(oph_kernel_generate(kernel, kernel->sample, OPH_DEVICE_CPU, false, &code, &err));
    REQUIRE_CONTAINS(code.host,
                     "{\"b\\\"\\012.py:3:5\", \"assertion failed: \\\"*/ %s \\012 \\?\\?/\"");
    test_write("f.c", code.host);
    struct test_run run = RUN("/usr/bin/env", "cc", "-fsyntax-only", "-trigraphs", "-I",
                              TEST_BUILD_DIR "/include", "f.c");
    REQUIRE(run.status == 0, "%s", run.err);
}
