/* The ops that pick the best elements: top_k and nms. */
#include "ops.h"

#include "path.h"

#include <inttypes.h>
#include <math.h>

/* The least work, in elements read, that is worth waking another thread for. */
#define GRAIN (1 << 17)

/* The loops hold indices in 32 bits. */
static int refuse_length(oph_context *ctx, int64_t length)
{
    return oph_invalid(ctx, "N is %" PRId64 ", expected at most %" PRIu32, length, UINT32_MAX);
}

int oph_top_k(oph_context *ctx, const oph_tensor *x, oph_tensor *values, oph_tensor *indices,
              int64_t k, int64_t axis, bool largest)
{
    if (oph_size(values) == 0)
        return 0;
    struct oph_axis split = oph_axis_of(x, axis);
    if (split.length > UINT32_MAX)
        return refuse_length(ctx, split.length);
    struct oph_top_k_job job = {oph_element_of(x), x->data, values->data, indices->data, split, k,
                                largest,           false};
    /* Sorting a result costs as much as reading many elements. */
    int64_t grain = oph_ceil_div(GRAIN, split.length + 64 * k);
    oph_parallel_for(ctx, split.outer * split.inner, grain, oph_path_choose()->top_k, &job);
    return oph_room_status(ctx, &job.starved);
}

static int put_selected(oph_context *ctx, const struct oph_nms_job *job, int64_t n_items,
                        oph_tensor *selected)
{
    int64_t total = 0, *row = selected->data;
    for (int64_t item = 0; item < n_items; item++)
        total += job->counts[item];
    if (oph_set_dim(ctx, "K", total))
        return 1;
    for (int64_t item = 0; item < n_items; item++) {
        int64_t batch = item / job->n_classes, class_index = item % job->n_classes;
        for (int64_t i = 0; i < job->counts[item]; i++, row += 3) {
            row[0] = batch;
            row[1] = class_index;
            row[2] = job->chosen[item * job->most + i];
        }
    }
    return 0;
}

int oph_nms(oph_context *ctx, const oph_tensor *boxes, const oph_tensor *scores,
            oph_tensor *selected, int64_t max_output_boxes_per_class, double iou_threshold,
            double score_threshold, int64_t center_point_box)
{
    if (oph_size(scores) == 0 || max_output_boxes_per_class <= 0 || isnan(score_threshold))
        return oph_set_dim(ctx, "K", 0);
    const int64_t n_items = scores->shape[0] * scores->shape[1], n_boxes = scores->shape[2];
    if (n_boxes > UINT32_MAX)
        return refuse_length(ctx, n_boxes);
    struct oph_nms_job job = {.boxes = boxes->data,
                              .scores = scores->data,
                              .n_classes = scores->shape[1],
                              .n_boxes = n_boxes,
                              .most = oph_smaller(max_output_boxes_per_class, n_boxes),
                              .iou_threshold = (float)iou_threshold,
                              .score_threshold = (float)score_threshold,
                              .centred = center_point_box};
    job.counts = oph_scratch(ctx, (size_t)(n_items * (1 + job.most)) * sizeof(uint32_t));
    if (!job.counts)
        return oph_fail(ctx, "out of memory");
    job.chosen = job.counts + n_items;
    int64_t grain = oph_ceil_div(GRAIN, n_boxes + 64 * job.most);
    oph_parallel_for(ctx, n_items, grain, oph_path_choose()->nms, &job);
    return oph_room_status(ctx, &job.starved) ?: put_selected(ctx, &job, n_items, selected);
}
