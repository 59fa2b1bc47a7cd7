/* What is outside the language is refused, with its place and the way to write it. */
#include "compile.h"

/* A ` marks where the caret belongs. */
struct refusal {
    const char *text, *cause;
};

static void require_refusal(const char *marked, const char *cause)
{
    const char *mark = strchr(marked, '`'), *start = mark;
    REQUIRE(mark, "no mark in %s", marked);
    int line = 1;
    for (const char *c = marked; c < mark; c++)
        line += *c == '\n';
    while (start > marked && start[-1] != '\n')
        start--;
    int before = (int)(mark - start);
    struct oph_kernel *kernel;
    oph_error err;
    REQUIRE_ERROR(
        read_kernels(test_format("%.*s%s", (int)(mark - marked), marked, mark + 1), &kernel, &err),
        OPH_BUILD_ERROR, cause);
    REQUIRE_CONTAINS(err.message, test_format("ops/k.py:%d:%d: ", line, before + 1));
    ck_assert_str_eq(strchr(err.message, '\n'),
                     test_format("\n%.*s%.*s\n%*s^", before, start, (int)strcspn(mark + 1, "\n"),
                                 mark + 1, before, ""));
}

#define LOOP "    for i in range(n):\n        "

static const struct refusal statements[] = {
    {"    `while n > 0:\n        pass", "use \"for\" up to a bound"},
    {LOOP "`break", "set a flag"},
    {LOOP "`continue", "under an \"if\""},
    {LOOP "`i = 1", "a loop's variable, so it cannot be assigned"},
    {LOOP "`i += 1", "a loop's variable"},
    {LOOP "for `i in range(m):\n            pass", "an outer loop's variable already"},
    {"    for `a in range(3):\n        pass", "in use already"},
    {"    total = 1\n    x = `totl", "not declared; did you mean \"total\"?"},
    {"    `s += 1", "\"s\" is not declared"},
    {LOOP "t = 1\n    x = `t", "outside the loop that declared it"},
    {LOOP "pass\n    x = `i", "copy it to a name"},
    {"    if k:\n        t = 1\n    x = `t", "may have no value here"},
    {"    if k:\n        t = 1\n" LOOP "t = 2\n    x = `t", "may have no value here"},
    {"    x = `sqr(2.0)",
     "neither an intrinsic nor a function of this file; did you mean \"sqrt\"?"},
    {"    x = `np.exp(2.0)", "by their bare names, as in exp(x)"},
    {"    x = `int(2.0)", "cast with int32() or int64()"},
    {"    `print(n)", "plain Python"},
    {"    max = 1\n    x = `max(n, m)", "is a variable here"},
    {"    x = `sqrt(1.0, 2.0)", "sqrt takes 1 argument, and got 2"},
    {"    x = `atan2(1.0)", "atan2 takes 2 arguments, and got 1"},
    {"    x = `max(1.0)", "max takes 2 or more arguments"},
    {"    x = sqrt(`x=2.0)", "no argument by keyword"},
    {"    for i in `range():\n        pass", "range takes 1 to 3 arguments"},
    {"    for i in range(0, n, `0):\n        pass", "step cannot be zero"},
    {"    for i in range(`n / 2):\n        pass", "divide with //"},
    {"    for i in `a:\n        pass", "for i in range(t.shape[0])"},
    {"    for `i, j in grid(a.shape):\n        pass", "as in g[0]"},
    {"    for g in grid(`n):\n        pass", "grid takes t.shape"},
    {LOOP "pass\n    `else:\n        pass", "no \"else\""},
    {"    p = q `= 1", "as two assignments"},
    {"    `y = allocate(a.shape, a.dtype)", "is a tensor, and cannot be redefined"},
    {"    `y = 1", "assign to an element"},
    {"    x = a.`size", "only the attributes shape and dtype"},
    {"    x = a.`ndim", "len(t.shape)"},
    {"    x = `n.shape", "only a tensor has attributes"},
    {"    x = a.shape[`k]", "a constant index"},
    {"    x = a.shape[`2]", "out of range for a rank of 2"},
    {"    p, q, r = `a.shape", "2 values, and there are 3 targets"},
    {"    `a.shape[0] = 1", "only a tensor's element"},
    {"    with `open(\"x\"):\n        pass", "takes only attr"},
    {"    with `attr(\"x\"):\n        pass", "attr takes 2 arguments"},
    {"    with attr(`1, 2):\n        pass", "first argument"},
    {"    with attr(\"x\", `n):\n        pass", "second argument"},
    {"    with block_realize(`3):\n        pass", "the name of a tensor"},
    {"    with block_realize(y) `as z:\n        pass", "nothing to name"},
    {LOOP "`return y", "cannot be in a loop"},
    {"    if k:\n        return `n", "a scalar"},
    {"    t = allocate((3,), \"int8\")\n    if k:\n        return `t",
     "make it with output_tensor"},
    {"    `z = output_tensor((3,), \"int8\")", "is not returned"},
    {LOOP "z = `output_tensor((3,), \"int8\")", "outside any loop"},
    {LOOP "t = allocate((`i,), \"int8\")", "only constants, extents, attributes"},
    {"    t = allocate(`n, \"int8\")", "such as (n,)"},
    {"    t = allocate((`-1,), \"int8\")", "cannot be -1"},
    {"    t = allocate((n,), `\"float8\")", "a dtype is t.dtype"},
    {"    t = allocate((n,), `float32)", "in quotes"},
    {"    t = `allocate((n,))", "takes a shape and a dtype"},
    {"    y[0, 0] = `allocate((n,), \"int8\")", "stands alone"},
    {"    x = `a[0]", "has rank 2, and gets 1 index"},
    {"    x = a[0]`[1]", "write t[i, j]"},
    {"    x = a[0, `:]", "loop over the elements"},
    {"    x = a[(n - 1)`:, 0]", "a slice"},
    {"    x = a[0, `1.5]", "cast it with int64()"},
    {"    x = `a + 1", "got a tensor"},
    {"    x = n`[0]", "takes no index"},
    {"    x = 1.5 `& n", "must be an integer"},
    {"    x = n `<< 1", "multiply by a power of two"},
    {"    x = n `@ m", "as loops"},
    {"    x = n `in (1, 2)", "compare with"},
    {"    x = [i `for i in range(n)]", "a comprehension"},
    {"    x = `lambda: 1", "define a helper"},
    {"    `def g():\n        pass", "define a helper"},
    {"    `raise ValueError", "use assert"},
    {"    x`: float = 1", "float32(0)"},
    {"    `n + 1", "not used"},
    {"    `sqrt(2.0)", "not used"},
    {"    x = `012", "neither an integer nor a float"},
    {"    x = `1__0", "neither an integer nor a float"},
    {"    x = `1j", "neither an integer nor a float"},
    {"    x = `18446744073709551616", "past 64 bits"},
    {"    x = 2 `** 64", "past 64 bits"},
    {"    x = int8(n) + `300", "does not fit int8"},
    {"    x = `-1\n    x = uint8(n)", "does not fit uint8"},
    {"    x = (a[0, 0] > 0) `- (a[0, 0] > 1)", "bool values cannot"},
    {"    x = `None", "has no value"},
    {"    assert n, `m", "message is a string"},
    {"    x = `\"text", "not closed"},
    {"    x = `(1 + 2", "not closed"},
    {"    x = (1 + 2`]", "closes nothing"},
    {"    x = 1 +`", "the end of the line"},
    {"    x = 1\n      `z = 2", "an indented line"},
    {"    if k:\n    `pass", "an indented block"},
    {"    if k:\n        pass\n      `pass", "like no block"},
    {"    if k:\n        pass\n    x = `$", "expected a value"},
};

TEST_EACH(a_wrong_statement_is_refused_at_its_place, COUNT(statements))
{
    require_refusal(kernel_with(statements[_i].text), statements[_i].cause);
}

#define HEAD "@kernel\ndef f(a):\n    y = output_tensor((1,), a.dtype)\n"
#define CALLS(helper, call) helper "\n" HEAD "    y[0] = " call "\n    return y\n"

static const struct refusal files[] = {
    {"@kernel\ndef `f(a):\n    a[0] = 1\n", "has no return"},
    {"@kernel\ndef f(a):\n    `return\n", "returns only parameters and output tensors"},
    {HEAD "    return y, `y\n", "returned twice"},
    {HEAD "    if len(a):\n        return y\n    return `y, a\n", "the same tensors"},
    {HEAD "    return y\n    `y[0] = 1\n", "never runs"},
    {"@kernel\ndef f(a, k=`\"x\"):\n    return a\n", "plain int, float or bool"},
    {"@kernel\ndef f(a, k=1, *, `b):\n    return a\n", "each attribute has a default"},
    {"@kernel\ndef f(`*a):\n    return a\n", "a name of its own"},
    {"@kernel\ndef f(a, `a):\n    return a\n", "comes twice"},
    {"@kernel\ndef f(a, s=0.5):\n    y = output_tensor((`int64(len(a) * s),), a.dtype)\n    return "
     "y\n",
     "can use only + - *"},
    {"@kernel\ndef f(a):\n    y = output_tensor((`len(a.shape),), a.dtype)\n    return y\n",
     "count from the end"},
    {"@kernel\ndef f(a):\n    y = output_tensor((`int64(a[0]),), a.dtype)\n    return y\n",
     "only constants"},
    {"`@cache\n@kernel\ndef f(a):\n    return a\n", "could change what"},
    {"@kernel(`target=1)\ndef f(a):\n    return a\n", "only reg_info="},
    {"@kernel\n`class F:\n    pass\n", "followed by \"def\""},
    {"def test():\n    @`kernel\n    def f(a):\n        return a\n", "at the top of the file"},
    {HEAD "    return y\n@kernel\ndef `f(a):\n    return a\n", "on line 2 too"},
    {CALLS("def g(x):\n    return `g(x)", "g(1)"), "calls itself"},
    {CALLS("def g(x):\n    return x", "`g(1, 2)"), "g takes 1 argument, and got 2"},
    {CALLS("def g(x):\n    return x", "`g()"), "an argument for \"x\""},
    {CALLS("def g(x):\n    return x", "g(`z=1)"), "no such parameter"},
    {CALLS("def g(x):\n    if x:\n        return `1", "g(1)"), "can also end without one"},
    {CALLS("def g(x):\n    `while x:\n        pass", "g(1)"), "\"while\""},
    {CALLS("def g(t):\n    `t[0] = 1\n    return 1", "1 + g(a)"), "from inside an expression"},
    {CALLS("def g(t):\n    return `t", "g(a)"), "a helper returns scalars"},
    {CALLS("def g(x):\n    return x\ng = abs", "`g(1)"), "bound more than once"},
    {CALLS("@kernel\ndef g(x):\n    return x", "`g(a)"), "is a kernel"},
    {CALLS("K = 1\nK += 1", "`K"), "is no constant"},
    {CALLS("K = 1\nif True:\n    K = 2", "`K"), "is no constant"},
    {CALLS("K = 1\ndef change():\n    global K\n    K = 2", "`K"), "is no constant"},
    {CALLS("K = 1\nfor K in range(3):\n    pass", "`K"), "is no constant"},
    {CALLS("from config import K", "`K"), "is no constant"},
    {CALLS("K = `K + 1", "K"), "is no constant"},
    {CALLS("import math", "`math.pi"), "write a number"},
};

TEST_EACH(a_wrong_file_is_refused_at_its_place, COUNT(files))
{
    require_refusal(files[_i].text, files[_i].cause);
}

TEST(the_caret_stands_under_its_place_after_tabs_and_wide_characters)
{
    struct oph_kernel *kernel;
    oph_error err;
    REQUIRE_ERROR(read_kernels("@kernel\ndef f(a):\n\tassert 1, \"\xc3\xa9\"; x = z\n\treturn a\n",
                               &kernel, &err),
                  OPH_BUILD_ERROR, "k.py:3:21: ");
    REQUIRE_CONTAINS(err.message, "\n\t                   ^");
    REQUIRE_ERROR(read_kernels(kernel_with("    x =\xc2\xa0"
                                           "1"),
                               &kernel, &err),
                  OPH_BUILD_ERROR, "5:8: this is a no-break space");
    REQUIRE_ERROR(read_kernels(kernel_with("    if k:\n\tx = 1\n        x = 2"), &kernel, &err),
                  OPH_BUILD_ERROR, "tabs and spaces");
}

TEST(inputs_that_do_not_suit_are_the_callers_fault)
{
    const struct oph_kernel *kernel = first_kernel(kernel_with("    y[0, 0] = a[b[0], 0]"));
    const struct {
        struct oph_kernel_input b;
        const char *cause;
    } cases[] = {{{OPH_FLOAT32, 1}, "5:17: an index must be an integer, and this is float32"},
                 {{OPH_INT32, 2}, "\"b\" has rank 2, and gets 1 index"},
                 {{OPH_COMPLEX64, 1}, "\"b\" is complex64, and kernels take"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct oph_kernel_input inputs[] = {{OPH_FLOAT32, 2}, cases[i].b};
        oph_error err;
        REQUIRE_ERROR(oph_kernel_generate(kernel, inputs, OPH_DEVICE_CPU, false,
                                          &(struct oph_generated){0}, &err),
                      OPH_INVALID_ARGUMENT, cases[i].cause);
    }
}

static char *doubling_helpers(int count)
{
    char *text = "def g0(x):\n    return x + 1\n";
    for (int i = 1; i <= count; i++)
        text = test_format("%sdef g%d(x):\n    return g%d(g%d(x))\n", text, i, i - 1, i - 1);
    return test_format("%s%s", text, kernel_with(test_format("    y[0, 0] = g%d(n)", count)));
}

static char *nested_ifs(int count)
{
    char *text = "";
    for (int i = 0; i < count; i++)
        text = test_format("%s%*sif k > %d:\n", text, 4 + i, "", i);
    return kernel_with(test_format("%s%*sy[0, 0] = 1", text, 4 + count, ""));
}

static char *sum_of(size_t count)
{
    return kernel_with(test_format("    y[0, 0] = n%s", repeated(" + m", count)));
}

TEST(what_is_past_a_limit_is_refused_and_what_is_within_compiles)
{
    const struct {
        const char *within, *past, *cause;
    } cases[] = {
        {kernel_with(repeated("#", OPH_MAX_KERNEL_SOURCE_BYTES - 200)),
         kernel_with(repeated("#", OPH_MAX_KERNEL_SOURCE_BYTES)), "over the limit of 256 KiB"},
        {kernel_with(test_format("    y[0, 0] = %sn%s", repeated("(", 100), repeated(")", 100))),
         kernel_with(test_format("    y[0, 0] = %sn%s", repeated("(", 101), repeated(")", 101))),
         "brackets are nested over 100"},
        {nested_ifs(98), nested_ifs(101), "nested over 100"},
        {kernel_with(test_format("    if k: pass\n%s", repeated("    elif n: y[0, 0] = 1\n", 95))),
         kernel_with(test_format("    if k: pass\n%s", repeated("    elif n: pass\n", 5000))),
         "each elif counts"},
        {sum_of(990), sum_of(50000), "operators are nested over 1000"},
        {kernel_with(test_format("    y[0, 0] = %sn", repeated("-", 150))),
         kernel_with(test_format("    y[0, 0] = %sn", repeated("-", 50000))), "nested over 200"},
        {doubling_helpers(10), doubling_helpers(60), "over 50000 operations"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct oph_kernel *kernel;
        oph_error err;
        REQUIRE_ERROR(read_kernels(cases[i].past, &kernel, &err), OPH_BUILD_ERROR, cases[i].cause);
        REQUIRE_CONTAINS(generate(cases[i].within, OPH_DEVICE_CPU, false).host, OPH_KERNEL_SYMBOL);
    }
}
