/* The normalising ops on CUDA: each picks a kernel and a grid for its shape, and queues it. */
#include "../element.h"
#include "../ops.h"
#include "module.h"

enum {
    SMALL_BLOCK = 128, /* threads, when several rows share a block */
    COLUMN_BLOCK = 256,
    SHORT_ROW = 16,   /* elements; a longer row fills enough of a pack kernel's registers */
    LINE_BYTES = 128, /* of the GPU's cache */

    /* Long rows are cut into parts until there are enough blocks to fill a large GPU. The longest
     * part keeps a thread's sums short, and its second reading near its first. */
    ENOUGH_ROWS = 256,
    WANTED_PARTS = 1024,
    LEAST_PART_BYTES = 64 << 10,
    MOST_PART_BYTES = 1 << 20
};

struct row_kernels {
    enum oph_cuda_kernel few, held[2], streamed[2]; /* by whether they load packs */
};

#define ROW_KERNELS(op)                                                                            \
    {                                                                                              \
        OPH_KERNEL_##op##_short, {OPH_KERNEL_##op##_single, OPH_KERNEL_##op##_packed},             \
            {OPH_KERNEL_##op##_long_single, OPH_KERNEL_##op##_long_packed},                        \
    }
static const struct row_kernels softmax_kernels = ROW_KERNELS(softmax),
                                norm_kernels = ROW_KERNELS(norm);

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t power_of_two_from(int64_t least, int64_t most)
{
    int64_t power = 1;
    while (power < least && power < most)
        power *= 2;
    return power;
}

static int64_t element_bytes(const oph_tensor *tensor)
{
    return tensor->dtype.bits / 8;
}

/* Whether every row of every tensor starts at a pack. */
static bool is_packed(const oph_tensor *y, const struct oph_cuda_job *job)
{
    uintptr_t all = (uintptr_t)job->x | (uintptr_t)job->scale | (uintptr_t)job->bias |
                    (uintptr_t)job->y | (uintptr_t)(job->width * element_bytes(y));
    return all % OPH_PACK_BYTES == 0;
}

static int queue_long_rows(oph_context *ctx, const oph_tensor *y, enum oph_cuda_kernel kernel,
                           struct oph_cuda_job *job)
{
    const int64_t row_bytes = job->width * element_bytes(y);
    const int64_t wanted = job->n_rows < ENOUGH_ROWS ? oph_ceil_div(WANTED_PARTS, job->n_rows) : 1;
    const int64_t n_parts = larger(oph_smaller(wanted, row_bytes / LEAST_PART_BYTES),
                                   oph_ceil_div(row_bytes, MOST_PART_BYTES));
    const int64_t n_units = oph_ceil_div(job->width, OPH_PART_UNIT);
    job->n_parts = (int32_t)n_parts;
    job->part_units = (int32_t)(n_units / n_parts);
    job->n_longer = (int32_t)(n_units % n_parts);

    const enum oph_phase last = n_parts == 1 ? OPH_WHOLE : OPH_FINISH;
    for (job->phase = n_parts == 1 ? OPH_WHOLE : OPH_SUMMARIZE; job->phase <= last; job->phase++) {
        int64_t blocks = job->n_rows * (job->phase == OPH_MERGE ? 1 : n_parts);
        if (oph_cuda_launch(ctx, y, kernel, (struct oph_grid){blocks, OPH_STREAM_THREADS, 1}, job))
            return 1;
    }
    return 0;
}

/* A row goes to the smallest team of threads whose registers hold it. */
static int queue_rows(oph_context *ctx, const oph_tensor *y, const struct row_kernels *kernels,
                      struct oph_cuda_job *job)
{
    const bool packed = is_packed(y, job), few = job->width <= SHORT_ROW;
    const int64_t slots = few      ? OPH_FEW
                          : packed ? OPH_PACK_BYTES / element_bytes(y) * OPH_PACKS
                                   : OPH_SINGLES_OF(element_bytes(y));
    int64_t team = oph_ceil_div(job->width, slots);
    job->share = 1 / (double)job->width;
    if (team > OPH_MAX_THREADS)
        return queue_long_rows(ctx, y, kernels->streamed[packed], job);

    team = team > OPH_WARP ? oph_round_up(team, OPH_WARP) : power_of_two_from(team, OPH_WARP);
    const int64_t teams = team > OPH_WARP ? 1 : SMALL_BLOCK / team;
    return oph_cuda_launch(ctx, y, few ? kernels->few : kernels->held[packed],
                           (struct oph_grid){oph_ceil_div(job->n_rows, teams), team, teams}, job);
}

/* A block is a warp or a cache line wide, if the tensor is, and as deep as holds a column or fits.
 */
static int queue_columns(oph_context *ctx, const oph_tensor *y, const struct oph_cuda_job *job)
{
    const bool few = job->width <= OPH_FEW;
    const int64_t slots = few ? OPH_FEW : OPH_SINGLES_OF(element_bytes(y));
    const int64_t line =
        power_of_two_from(job->stride, oph_smaller(LINE_BYTES / element_bytes(y), OPH_WARP));
    const int64_t deep = power_of_two_from(oph_ceil_div(job->width, slots), OPH_MAX_THREADS / line);
    const int64_t wide = larger(line, COLUMN_BLOCK / deep);
    return oph_cuda_launch(ctx, y, few ? OPH_KERNEL_columns_short : OPH_KERNEL_columns,
                           (struct oph_grid){oph_ceil_div(job->n_rows, wide), wide, deep}, job);
}

int oph_softmax_cuda(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t axis)
{
    if (oph_size(x) == 0)
        return 0;
    const struct oph_axis split = oph_axis_of(x, axis);
    struct oph_cuda_job job = {.x = x->data,
                               .y = y->data,
                               .n_rows = split.outer * split.inner,
                               .width = split.length,
                               .stride = split.inner};
    return split.inner == 1 ? queue_rows(ctx, y, &softmax_kernels, &job)
                            : queue_columns(ctx, y, &job);
}

static int normalize(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t axis,
                     struct oph_cuda_job job)
{
    if (oph_size(x) == 0)
        return 0;
    const struct oph_axis split = oph_axis_of(x, axis);
    job.x = x->data;
    job.y = y->data;
    job.n_rows = split.outer;
    job.width = split.length * split.inner;
    return queue_rows(ctx, y, &norm_kernels, &job);
}

int oph_layer_norm_cuda(oph_context *ctx, const oph_tensor *x, const oph_tensor *scale,
                        const oph_tensor *bias, oph_tensor *y, int64_t axis, double epsilon)
{
    struct oph_cuda_job job = {.scale = scale->data,
                               .bias = bias ? bias->data : NULL,
                               .epsilon = epsilon,
                               .centred = true};
    return normalize(ctx, x, y, axis, job);
}

int oph_rms_norm_cuda(oph_context *ctx, const oph_tensor *x, const oph_tensor *scale, oph_tensor *y,
                      int64_t axis, double epsilon)
{
    struct oph_cuda_job job = {.scale = scale->data, .epsilon = epsilon};
    return normalize(ctx, x, y, axis, job);
}

int oph_bias_gelu_cuda(oph_context *ctx, const oph_tensor *x, const oph_tensor *bias, oph_tensor *y)
{
    const int64_t size = oph_size(x), width = oph_size(bias);
    if (size == 0 || width == 0)
        return 0;
    const struct oph_cuda_job job = {
        .x = x->data, .bias = bias->data, .y = y->data, .n_rows = size / width, .width = width};
    const bool packed = is_packed(y, &job);
    const int64_t slots =
        packed ? OPH_PACK_BYTES / element_bytes(y) * OPH_GELU_PACKS : OPH_GELU_SINGLES;
    const struct oph_grid grid = {oph_ceil_div(size, slots * OPH_GELU_THREADS), OPH_GELU_THREADS,
                                  1};
    return oph_cuda_launch(ctx, y, packed ? OPH_KERNEL_gelu_packed : OPH_KERNEL_gelu_single, grid,
                           &job);
}
