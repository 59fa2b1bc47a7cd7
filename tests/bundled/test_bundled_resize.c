/* resize_normalize through each path, against its formula in float64. */
#include "paths.h"

#include <math.h>

/* Each source pixel counts by how near it is to the place. */
static double sample(const oph_tensor *image, const oph_tensor *y, int64_t channel,
                     const int64_t index[2])
{
    double place[2], sum = 0;
    for (int i = 0; i < 2; i++) {
        double size = (double)image->shape[i];
        place[i] = ((double)index[i] + 0.5) * size / (double)y->shape[i + 1] - 0.5;
        place[i] = fmin(fmax(place[i], 0), size - 1);
    }
    for (int64_t row = (int64_t)place[0]; row <= (int64_t)ceil(place[0]); row++)
        for (int64_t column = (int64_t)place[1]; column <= (int64_t)ceil(place[1]); column++)
            sum += ((uint8_t *)
                        image->data)[(row * image->shape[1] + column) * image->shape[2] + channel] *
                   (1 - fabs(place[0] - (double)row)) * (1 - fabs(place[1] - (double)column));
    return sum;
}

static void check_with(const int64_t shape[3], int64_t height, int64_t width, oph_float_list mean,
                       oph_float_list std)
{
    const int64_t result_shape[] = {shape[2], height, width};
    oph_tensor image = guarded_tensor(OPH_UINT8, 3, shape);
    oph_tensor y = guarded_tensor(OPH_FLOAT32, 3, result_shape);
    for (int64_t i = 0, size = oph_size(&image); i < size; i++)
        ((uint8_t *)image.data)[i] = (uint8_t)uniform(0, 255.9);
    REQUIRE(oph_resize_normalize(&context, &image, &y, height, width, &mean, &std) == 0,
            "it failed");
    for (int64_t i = 0; height && width && i < oph_size(&y); i++) {
        int64_t channel = i / width / height, index[] = {i / width % height, i % width};
        double spread = std.data[channel % std.count], got = ((float *)y.data)[i];
        double exact =
            (sample(&image, &y, channel, index) / 255 - mean.data[channel % mean.count]) / spread;
        REQUIRE(isfinite(exact) ? fabs(got - exact) <= 1e-6 / fabs(spread)
                                : got == exact || (isnan(got) && isnan(exact)),
                "%s: [%ld, %ld, %ld] to %ld by %ld, at %ld: %.9g, not %.9g", chosen->name, shape[0],
                shape[1], shape[2], height, width, i, got, exact);
    }
    guarded_tensor_free(&image);
    guarded_tensor_free(&y);
}

static void check(int64_t image_height, int64_t image_width, int64_t n_channels, int64_t height,
                  int64_t width)
{
    static const double means[] = {0.485, 0.456, 0.406, 0, 1, -0.5, 0.1, 0.2, 0.3};
    static const double spreads[] = {0.229, 0.224, 0.225, 1, -2, 0.01, 3, 4, 5};
    check_with((int64_t[]){image_height, image_width, n_channels}, height, width,
               (oph_float_list){means, width % 5 ? n_channels : 1},
               (oph_float_list){spreads, width % 7 ? n_channels : 1});
}

TEST_EACH(every_width_and_count_of_channels_shrinks_and_grows, N_PATHS)
{
    if (!choose(_i))
        return;
    for (int64_t n_channels = 1; n_channels <= 9; n_channels++) {
        for (int64_t width = 1; width <= 82; width++) {
            check(1 + width % 6, 23, n_channels, 1 + width % 4, width);
            check(1 + width % 3, 1 + width % 8, n_channels, 1 + width % 7, width);
        }
    }
}

TEST_EACH(large_images_are_split_by_rows, N_PATHS)
{
    if (!choose(_i))
        return;
    check(480, 641, 3, 224, 224);
    check(57, 40, 3, 201, 199);
    check(3, 100003, 1, 2, 77777);
    ck_assert_int_gt(most_ranges, 1);
}

TEST_EACH(a_mean_or_std_that_is_not_finite_follows_the_formula, N_PATHS)
{
    static const double means[] = {NAN, INFINITY, -1, 2, 0.5, 0.5, INFINITY};
    static const double spreads[] = {1, 1, 0, 0, NAN, INFINITY, INFINITY};
    if (choose(_i))
        check_with((int64_t[]){5, 9, COUNT(means)}, 4, 83, (oph_float_list){means, COUNT(means)},
                   (oph_float_list){spreads, COUNT(spreads)});
}

TEST(empty_results_are_fine)
{
    choose(0);
    check(3, 3, 0, 2, 2);
    check(3, 3, 3, 0, 2);
    check(3, 3, 3, 2, 0);
}
