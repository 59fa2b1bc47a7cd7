/* top_k through each path, against a plain sort. */
#include "paths.h"

#include <math.h>

enum pattern {
    RANDOM,
    RISING,
    FEW_VALUES,
    ALL_EQUAL,
    CLOSE,      /* 64-bit elements that differ only in their low bits */
    ONE_LANE,   /* the best all in one group, which leaves the first bar low */
    NOT_FINITE, /* or the ends of an integer's range */
    N_PATTERNS
};

static double value_of(enum pattern pattern, oph_dtype dtype, int64_t index)
{
    static const double specials[] = {NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0, 1e-40, -1};
    static const double ends[] = {INT32_MIN, INT32_MIN + 1, INT32_MAX - 1, INT32_MAX};
    int draw = (int)uniform(0, 7.99);
    switch (pattern) {
    case RANDOM:
        return uniform(-3e4, 3e4);
    case RISING:
        return (double)index - 100;
    case FEW_VALUES:
        return draw - 4;
    case ALL_EQUAL:
        return 7;
    case CLOSE:
        return (dtype.bits == 64 ? 0x1p40 : 0) + (int)uniform(-1000, 1000);
    case ONE_LANE:
        return uniform(0, 100) + (index % 64 < 3) * 1000.0;
    default:
        return dtype.code == OPH_CODE_INT ? ends[draw % 4] : specials[draw];
    }
}

struct entry {
    double value;
    int64_t index;
};

static int better_first(const void *left, const void *right, void *largest)
{
    const struct entry *a = left, *b = right;
    int order = isnan(a->value) || isnan(b->value) ? !!isnan(a->value) - !!isnan(b->value)
                                                   : (a->value > b->value) - (a->value < b->value);
    return order ? (*(bool *)largest ? -order : order) : a->index < b->index ? -1 : 1;
}

static void require_line(const oph_tensor *x, const oph_tensor *values, const int64_t *indices,
                         int64_t line, bool largest)
{
    const int64_t length = x->shape[1], inner = x->shape[2], k = values->shape[1];
    const int64_t from = line / inner * length * inner + line % inner, bytes = x->dtype.bits / 8;
    struct entry *entries = calloc((size_t)length + 1, sizeof *entries);
    for (int64_t i = 0; i < length; i++)
        entries[i] = (struct entry){element_get(x->dtype, x->data, from + i * inner), i};
    qsort_r(entries, (size_t)length, sizeof *entries, better_first, &largest);
    for (int64_t i = 0, at = line / inner * k * inner + line % inner; i < k; i++, at += inner) {
        const char *source = (char *)x->data + (from + entries[i].index * inner) * bytes;
        REQUIRE(indices[at] == entries[i].index &&
                    memcmp((char *)values->data + at * bytes, source, (size_t)bytes) == 0,
                "%s: place %ld of %ld in [%ld, %ld, %ld] has index %ld, not %ld", chosen->name, i,
                k, x->shape[0], length, inner, indices[at], entries[i].index);
    }
    free(entries);
}

/* Every pattern in every dtype, along the middle axis. */
static void check(int64_t outer, int64_t length, int64_t inner, int64_t k)
{
    const oph_dtype dtypes[] = {OPH_FLOAT32, OPH_FLOAT16, OPH_BFLOAT16,
                                OPH_FLOAT64, OPH_INT32,   OPH_INT64};
    const int64_t shape[] = {outer, length, inner}, result_shape[] = {outer, k, inner};
    for (size_t i = 0; i < COUNT(dtypes); i++) {
        oph_tensor x = guarded_tensor(dtypes[i], 3, shape);
        oph_tensor values = guarded_tensor(dtypes[i], 3, result_shape);
        oph_tensor indices = guarded_tensor(OPH_INT64, 3, result_shape);
        for (enum pattern pattern = 0; pattern < N_PATTERNS; pattern++) {
            bool largest = uniform(0, 3) > 1;
            for (int64_t at = 0; at < outer * length * inner; at++)
                element_set(x.dtype, x.data, at, value_of(pattern, x.dtype, at / inner % length));
            REQUIRE(oph_top_k(&context, &x, &values, &indices, k, 1, largest) == 0, "it failed");
            for (int64_t line = 0; line < outer * inner; line++)
                require_line(&x, &values, indices.data, line, largest);
        }
        guarded_tensor_free(&x);
        guarded_tensor_free(&values);
        guarded_tensor_free(&indices);
    }
}

TEST_EACH(every_length_and_k_gives_the_start_of_a_stable_sort, N_PATHS)
{
    if (!choose(_i))
        return;
    for (int64_t length = 1; length <= 200; length++) {
        check(1, length, 1, 1);
        check(1, length, 1, length);
        check(1, length, 1, 1 + (int64_t)uniform(0, (double)length / 2));
    }
}

TEST_EACH(long_lines_are_read_in_chunks, N_PATHS)
{
    static const int64_t cases[][2] = {{1000, 5},  {2048, 2},  {4100, 1},   {2049, 2049},
                                       {4099, 50}, {7001, 10}, {7001, 300}, {9000, 2100}};
    if (!choose(_i))
        return;
    for (size_t i = 0; i < COUNT(cases); i++)
        check(1, cases[i][0], 1, cases[i][1]);
}

TEST_EACH(short_lines_and_inner_axes_go_side_by_side, N_PATHS)
{
    static const int64_t cases[][4] = {{67, 8, 1, 2},  {9, 48, 1, 8},  {130, 1, 1, 1},
                                       {3, 21, 71, 1}, {2, 8, 9, 8},   {2, 40, 17, 16},
                                       {2, 40, 9, 17}, {2, 300, 3, 4}, {1, 2100, 2, 7}};
    if (!choose(_i))
        return;
    for (size_t i = 0; i < COUNT(cases); i++)
        check(cases[i][0], cases[i][1], cases[i][2], cases[i][3]);
    most_ranges = 0;
    check(5, 9, 101, 8);
    ck_assert_int_gt(most_ranges, 1);
}

TEST(empty_results_are_fine)
{
    choose(0);
    check(0, 5, 2, 3);
    check(2, 5, 0, 3);
    check(2, 5, 2, 0);
    check(2, 0, 2, 0);
}

static int note_refusal(__attribute__((unused)) oph_context *ctx, int fault, const char *message)
{
    REQUIRE_CONTAINS(message, "N is 4294967296, expected at most 4294967295");
    return fault;
}

TEST(a_line_too_long_for_its_indices_is_refused)
{
    oph_tensor x = oph_tensor_wrap(NULL, OPH_FLOAT16, 1, (int64_t[]){1L << 32});
    oph_tensor y = oph_tensor_wrap(NULL, OPH_FLOAT16, 1, (int64_t[]){1});
    context.fail = note_refusal;
    ck_assert_int_eq(oph_top_k(&context, &x, &y, &y, 1, 0, true), OPH_FAULT_CALLER);
}
