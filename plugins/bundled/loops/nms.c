/* nms: takes a class's boxes from the best down, and compares each with a vector of kept boxes at a
 * time. Compiled with no fused multiply-add, so that every path rounds as ONNX Runtime does. */
#include "select.h"

struct box {
    float low[2], high[2], area;
};

/* One kept box in each lane. A lane of zeros overlaps nothing. */
struct boxes {
    oph_vec low[2], high[2], area;
};

/* A NaN goes into the area, and so the box overlaps nothing. */
OPH_INLINE struct box read_box(const float *numbers, bool centred)
{
    struct box box;
    for (int side = 0; side < 2; side++) {
        float a = numbers[side], b = numbers[side + 2];
        box.low[side] = centred ? a - b / 2 : a < b ? a : b;
        box.high[side] = centred ? a + b / 2 : a < b ? b : a;
    }
    box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
    return box;
}

OPH_INLINE oph_vec shared_length(const struct boxes *kept, const struct box *box, int side)
{
    oph_vec length = oph_vec_min(kept->high[side], oph_vec_splat(box->high[side])) -
                     oph_vec_max(kept->low[side], oph_vec_splat(box->low[side]));
    return oph_vec_max(length, oph_vec_splat(0));
}

OPH_INLINE bool is_suppressed(const struct boxes *kept, int64_t n_kept, const struct box *box,
                              float threshold)
{
    for (int64_t at = 0; at < n_kept; at += OPH_LANES, kept++) {
        oph_vec shared = shared_length(kept, box, 0) * shared_length(kept, box, 1);
        oph_vec iou = shared / (kept->area + box->area - shared);
        if (oph_keys_above(oph_keys_splat(0), iou > threshold))
            return true;
    }
    return false;
}

/* Whole vectors are stored, since a load of one soon after a store to one lane would stall. */
OPH_INLINE void keep(struct boxes *kept, int64_t n_kept, const struct box *box)
{
    struct boxes *last = &kept[n_kept / OPH_LANES];
    if (n_kept % OPH_LANES == 0)
        *last = (struct boxes){0};
    oph_vec_mask lane = oph_keys_lanes() == (int32_t)(n_kept % OPH_LANES);
    for (int side = 0; side < 2; side++) {
        last->low[side] = oph_vec_select(lane, oph_vec_splat(box->low[side]), last->low[side]);
        last->high[side] = oph_vec_select(lane, oph_vec_splat(box->high[side]), last->high[side]);
    }
    last->area = oph_vec_select(lane, oph_vec_splat(box->area), last->area);
}

static uint32_t choose(const struct oph_nms_job *job, int64_t item, struct oph_picks *picks,
                       struct boxes *kept)
{
    const int64_t n_boxes = job->n_boxes, most = job->most;
    const float *boxes = job->boxes + item / job->n_classes * n_boxes * 4;
    const struct oph_line scores = {OPH_SINGLE, job->scores + item * n_boxes, n_boxes, 1, false,
                                    true};
    uint32_t *chosen = job->chosen + item * most;
    int64_t n_kept = 0, n_seen = 0;
    /* Sorting all would be a waste where the first few are enough. */
    for (int64_t wanted = 2 * most + OPH_LANES; n_kept < most; wanted *= 8) {
        OPH_OWN(select)
        (&scores, oph_smaller(wanted, n_boxes), oph_key_of(job->score_threshold) + 1, picks);
        for (; n_seen < picks->count && n_kept < most; n_seen++) {
            struct box box = read_box(boxes + 4L * picks->indices[n_seen], job->centred);
            if (is_suppressed(kept, n_kept, &box, job->iou_threshold))
                continue;
            keep(kept, n_kept, &box);
            chosen[n_kept++] = picks->indices[n_seen];
        }
        if (picks->count < wanted)
            break;
    }
    return (uint32_t)n_kept;
}

void OPH_OWN(nms)(void *arg, int64_t begin, int64_t end)
{
    struct oph_nms_job *job = arg;
    struct oph_picks picks;
    int64_t n_words = oph_ceil_div(job->most, OPH_LANES) * (int64_t)(sizeof(struct boxes) / 4);
    struct boxes *kept = oph_room_new(n_words, &job->starved);
    if (OPH_OWN(picks_init)(&picks, job->n_boxes, job->n_boxes, &job->starved) && kept)
        for (int64_t item = begin; item < end; item++)
            job->counts[item] = choose(job, item, &picks, kept);
    oph_room_free(picks.room);
    oph_room_free(kept);
}
