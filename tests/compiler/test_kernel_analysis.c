/* What the passes decide, as the generated code shows it. The Python tests run that code. */
#include "compile.h"

#define ROWS "    for i in range(n):\n        "
#define ALL ROWS "for j in range(m):\n            "
#define CHECKED "is checked each time"
#define TESTED "tested once"

struct expectation {
    const char *body, *has, *lacks;
};

static void require(struct expectation expected, const char *code)
{
    REQUIRE_CONTAINS(code, expected.has);
    REQUIRE(!expected.lacks || !strstr(code, expected.lacks), "\"%s\" is in:\n%.3000s",
            expected.lacks, code);
}

static const struct expectation loops[] = {
    /* Independent loops. */
    {ALL "y[i, j] = a[i, j]", "for j: parallel, over threads; vector code", "serial"},
    {"    for i in serial(n):\n        y[i, 0] = 1", "for i: parallel", NULL},
    {ROWS "for j in range(1, m):\n            y[i, j] = y[i, j - 1]", "for i: parallel",
     "for j: ind"},
    {ALL "b[i * m + j] = 1", "for i: parallel", "serial,"},
    {ALL "b[i * k + j] = 1", "for i: serial", NULL},
    {ROWS "b[2 * i] = b[2 * i + 1]", "for i: parallel", NULL},
    {ROWS "b[i] = b[n + i]", "for i: parallel", NULL},
    {"    for t in range(0, n, 8):\n        for i in range(t, min(t + 8, n)):\n            y[i, 0] "
     "= 1",
     "for t: parallel", CHECKED},
    {"    for p in range(n):\n        for i in range(p + 1, n):\n            y[i, 0] -= y[p, 0]",
     "for i: parallel", "for p: par"},
    {"    t = 0.0\n" ALL "t = a[i, j]\n            y[i, j] = t * t", "for j: parallel", "serial"},
    {ROWS "t = allocate((m,), a.dtype)\n        t[0] = a[i, 0]\n        y[i, 0] = t[0]",
     "for i: parallel", NULL},
    {"    s = 0\n" ALL "s += a[i, j]\n    y[0, 0] = s", "for i: parallel, over threads; reduces s",
     NULL},
    {ALL "if a[i, j] > y[i, 0]:\n                y[i, 0] = a[i, j]",
     "reduces y_element; vector code", NULL},
    /* Dependences, whatever the loop's word. */
    {"    for i in parallel(1, n):\n        y[i, 0] = y[i - 1, 0]",
     "for i: serial, since an element of y that one iteration writes may be read by another, on "
     "line 6",
     NULL},
    {ROWS "b[i] = b[i + 1]", "for i: serial", NULL},
    {ROWS "b[i // 2] += 1", "for i: serial", NULL},
    {ROWS "b[2 * i] = b[2 * i + 2]", "for i: serial", NULL},
    {ROWS "b[i] = b[n - 1 - i]", "for i: serial", NULL},
    {ROWS "y[b[i], 0] = i", "may be written by another", NULL},
    {ALL "y[j, i] = y[i, j]", "for i: serial", NULL},
    {"    s = 0\n" ROWS "s += a[i, 0]\n        y[i, 0] = s", "s carries a value", NULL},
    {"    s = 0\n" ROWS "s = a[i, 0] - s\n    y[0, 0] = s", "s carries a value", NULL},
    {"    s = 0\n" ROWS "s += 1\n        s *= 2\n    y[0, 0] = s", "s carries a value", NULL},
    {"    t = 0\n" ROWS "t = a[i, 0]\n    y[0, 0] = t", "t carries a value", NULL},
    {"    t = allocate((m,), a.dtype)\n" ALL "t[j] = a[i, j]\n            y[i, j] = t[j]",
     "for i: serial", NULL},
    /* Which loop has the lanes. */
    {ALL "for p in range(n):\n                y[i, j] += a[i, p] * b[p, j]",
     "for j: parallel, over threads; vector code", "y_element; vector"},
    {ALL "for p in range(m):\n                y[i, j] += a[i, p] * b[j, p]",
     "reduces y_element; vector code", NULL},
    {ALL "y[i, j] = a[b[i], j]", "for j: parallel, over threads; vector code", "v_gather"},
    {"    for j in range(3):\n        b[j] = 1", "scalar, since it is too short", NULL},
    {ALL "for p in range(k):\n                y[i, j] += b[j + p] / k",
     "for j: parallel, over threads; vector code", NULL},
    /* Checks. */
    {ALL "y[i, j] = a[i, m - 1 - j] + a[i, -1 - j] + a[i, j // 2] + a[i, (j + 1) % m]", "for j",
     "indices"},
    {ALL "y[i, j] = a[max(i - 1, 0), min(j + 1, m - 1)] + a[i, j + 1 if j + 1 < m else 0]", "for j",
     "index_"},
    {ALL "if 0 <= j + k < m and i != 0:\n                y[i, j] = a[i - 1, j + k]", "for j",
     "index_"},
    {"    assert len(b) >= m\n" ALL "y[i, j] = b[j]", "for j", "index_"},
    {ALL "y[i, j] = b[i * k + j]", TESTED, CHECKED},
    {ROWS "for j in range(b[i], b[i + 1]):\n            y[i, 0] += a[0, j]",
     "line 6: indices are " TESTED, CHECKED},
    {ALL "y[i, j] = a[i, j - 1]", "axis 1 of \"a\" " CHECKED, TESTED},
    {ROWS "y[i, 0] = n // (i + 1)", "for i", "division by zero"},
    {ROWS "y[i, 0] = n // i", "division by zero", NULL},
    {"    p = k\n" ROWS "b[p] = b[p] + b[p]\n        p += 1", "index_ = p_", "index_2"},
    {"    p = k\n" ROWS "t = b[p]\n        p += 1\n        b[p] = t", "index_2 = p_", NULL},
    /* Tuning. */
    {ALL "for p in range(m):\n                y[i, j] += a[i, p] * b[j, p]", "OPH_TAKES_ROWS",
     NULL},
    {ALL "y[i, j] = a[i, j]", "for j", "OPH_TAKES_ROWS"},
    {ROWS "s = 0\n        for j in range(m):\n            s += a[i, j]\n        for j in "
          "range(m):\n            y[i, j] = s",
     "prefetch", NULL},
    {"    p = 0\n" ROWS "if a[p, 0] < 0:\n            p += 1\n    y[0, 0] = p", "holds_", NULL},
    {"    p = 0\n" ROWS "if a[p, 0] < 0:\n            p += 1\n        elif a[p, 1] < 0:\n          "
     "  p += 2\n    y[0, 0] = p",
     "if (a_[", NULL},
    /* Clearing. */
    {ALL "y[i, j] = a[i, j]", "for j", "clear_"},
    {ALL "if k:\n                y[i, j] = 1\n            else:\n                y[i, j] = 2",
     "for j", "clear_"},
    {ALL "for p in range(3):\n                y[i, j] += a[i, j]",
     "f32v y_element_ = v_splat(f32v, 0.0F)", "v_load(y_"},
    {ROWS "for j in range(1, m):\n            y[i, j] = y[i, j - 1]",
     "clear_ < oph_min_i64(1, a_1_)", "j_] = 0.0F"},
    {ALL "y[i, j] = y[i, m - 1 - j]", "clear_ < a_1_", NULL},
    /* A loop that stands for `while`. */
    {"    x = k\n    for _ in range(n):\n        if x < m:\n            x *= 3\n    y[0, 0] = x",
     "else break", NULL},
    {"    x = k\n    for i in range(n):\n        if x < i:\n            x *= 3\n    y[0, 0] = x",
     "for i", "else break"},
};

TEST_EACH(the_cpus_code_shows_what_was_proved, COUNT(loops))
{
    require(loops[_i], generate(kernel_with(loops[_i].body), OPH_DEVICE_CPU, false).host);
}

TEST(the_precise_mode_reorders_only_integers)
{
    const char *text = kernel_with("    s = 0.0\n    c = 0\n" ROWS "s += a[i, 0]\n"
                                   "    for j in range(m):\n        c += j\n    y[0, 0] = s + c");
    const char *code = generate(text, OPH_DEVICE_CPU, true).host;
    REQUIRE_CONTAINS(code,
                     "for i: serial, since the precise mode keeps the order in which s is reduced");
    REQUIRE_CONTAINS(code, "for j: parallel");
}

static const struct expectation on_devices[] = {
    {ALL "y[i, j] = a[i, j]", "for j: parallel, over work items", "oph_stage2"},
    {ALL "y[i, j] = y[max(i - 1, 0), j] + a[i, j]",
     "for j: parallel, over work items\n * line 5: for i: serial", NULL},
    {"    s = 0\n" ALL "s += a[i, j]\n    y[0, 0] = s",
     "for i: parallel, over work items; reduces s", NULL},
};

TEST_EACH(a_device_spreads_independent_loops_over_its_work_items, COUNT(on_devices))
{
    for (int kind = OPH_DEVICE_CUDA; kind <= OPH_DEVICE_OPENCL; kind *= 2) {
        struct oph_generated code = generate(kernel_with(on_devices[_i].body), kind, false);
        require(on_devices[_i], code.host);
        REQUIRE_CONTAINS(code.device, "OPH_KERNEL void oph_stage1(");
    }
}

TEST(the_code_grows_in_step_with_the_source)
{
    static const char piece[] = ALL "y[i, j] += exp(a[i, j]) * b[j + k]\n";
    size_t small = strlen(generate(kernel_with(repeated(piece, 100)), OPH_DEVICE_CPU, false).host);
    size_t large = strlen(generate(kernel_with(repeated(piece, 1000)), OPH_DEVICE_CPU, false).host);
    ck_assert_uint_lt(large, 11 * small);
}
