/* resize_normalize: works out what all rows share, and spreads them over the worker's threads. */
#include "ops.h"

#include "path.h"

/* The fewest output elements that are worth waking another thread for. */
#define GRAIN (1 << 15)

/* One value stands for all channels. */
static double of_channel(const oph_float_list *list, int64_t channel)
{
    return list->data[list->count == 1 ? 0 : channel];
}

int oph_resize_normalize(oph_context *ctx, const oph_tensor *image, oph_tensor *y, int64_t height,
                         int64_t width, const oph_float_list *mean, const oph_float_list *std)
{
    if (oph_size(y) == 0)
        return 0;
    const int64_t image_width = image->shape[1], n_channels = image->shape[2];
    const int64_t pitch = oph_round_up(width, 16);
    int64_t *offsets = oph_scratch(ctx, (size_t)(pitch * 3 + n_channels * 2) * sizeof(float));
    if (!offsets)
        return oph_fail(ctx, "out of memory");
    float *weights = (float *)(offsets + pitch), *means = weights + pitch;
    float *factors = means + n_channels;

    const double ratio = (double)image_width / (double)width;
    for (int64_t i = 0; i < width; i++)
        offsets[i] = oph_source_pixel(i, ratio, image_width, &weights[i]) * n_channels;
    memset(weights + width, 0, (size_t)(pitch - width) * sizeof *weights);
    for (int64_t channel = 0; channel < n_channels; channel++) {
        means[channel] = (float)(255 * of_channel(mean, channel));
        factors[channel] = (float)(1 / (255 * of_channel(std, channel)));
    }
    struct oph_resize_job job = {.image = image->data,
                                 .y = y->data,
                                 .image_height = image->shape[0],
                                 .image_width = image_width,
                                 .n_channels = n_channels,
                                 .height = height,
                                 .width = width,
                                 .offsets = offsets,
                                 .weights = weights,
                                 .means = means,
                                 .factors = factors};
    oph_parallel_for(ctx, height, oph_ceil_div(GRAIN, width * n_channels),
                     oph_path_choose()->resize, &job);
    return oph_room_status(ctx, &job.starved);
}
