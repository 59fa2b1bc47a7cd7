/* The normalising ops on rows of float32, through each path that the CPU can run. */
#include "paths.h"

#include <float.h>
#include <math.h>

static void run(const struct call *call)
{
    REQUIRE(call_op(call) == 0, "%s failed", op_names[call->op]);
}

TEST_EACH(every_width_matches_the_reference_on_one_thread, N_PATHS)
{
    if (!choose(_i))
        return;
    check_widths(run);
    ck_assert_int_eq(most_ranges, 1);
}

TEST_EACH(large_tensors_are_split_and_keep_their_precision, N_PATHS)
{
    if (!choose(_i))
        return;
    check_large_tensors(run);
    ck_assert_int_gt(most_ranges, 1);
}

TEST_EACH(empty_tensors_are_fine, N_PATHS)
{
    if (choose(_i))
        check_empty_tensors(run);
}

TEST_EACH(nan_and_infinity_go_where_the_reference_puts_them, N_PATHS)
{
    if (choose(_i))
        check_nan_and_infinity(run);
}

TEST_EACH(huge_tiny_and_offset_rows_keep_their_precision, N_PATHS)
{
    if (choose(_i))
        check_extreme_values(run);
}

TEST_EACH(masks_are_weights_and_an_empty_one_gives_zeros, N_PATHS)
{
    if (choose(_i))
        check_masks(run);
}

static void require_accurate(enum function function, float x, float got)
{
    double wide = x, exact = function == EXP ? exp(wide) : erf(wide), allowed = 2e-6 * fabs(exact);
    if (function == GELU) {
        exact = wide / 2 * erfc(-wide / M_SQRT2);
        allowed = 1e-6 * fmax(fabs(exact), 1);
    }
    bool fine = fabs(got - exact) <= allowed + FLT_MIN;
    if (!isfinite((float)exact))
        fine = isnan(exact) ? isnan(got) : got == (float)exact;
    REQUIRE(fine, "%s: function %d of %.9g is %.9g, not %.9g", chosen->name, function, x, got,
            exact);
}

TEST_EACH(exp_erf_and_gelu_keep_their_error_bounds_over_all_floats, N_PATHS)
{
    if (!choose(_i))
        return;
    enum {
        STEP = 8191,
        SAMPLES = UINT32_MAX / STEP
    };
    static float x[SAMPLES + 8] = {INFINITY, -INFINITY, -0.0F,   FLT_MAX,
                                   88.72F,   88.73F,    -87.33F, -88};
    static float y[COUNT(x)];
    for (uint32_t i = 0, bits = 0; i < SAMPLES; i++, bits += STEP)
        memcpy(&x[8 + i], &bits, sizeof bits);
    for (enum function function = EXP; function <= GELU; function++) {
        chosen->probe(function, x, y, COUNT(x));
        for (size_t i = 0; i < COUNT(x); i++)
            require_accurate(function, x[i], y[i]);
    }
}
