/* nms through each path, against the plain greedy method. */
#include "paths.h"

#include <math.h>

struct scene {
    int64_t batch, n_classes, n_boxes, most;
    float iou_threshold, score_threshold;
    int field; /* boxes of up to 16 by 16 lie on whole numbers up to here, so that IoUs tie */
    bool centred, spoilt;
};

static bool overlaps(const struct scene *scene, const float *a, const float *b)
{
    float shared = 1, areas[] = {1, 1};
    for (int side = 0; side < 2; side++) {
        float low = -INFINITY, high = INFINITY;
        for (int i = 0; i < 2; i++) {
            float first = (i ? b : a)[side], second = (i ? b : a)[side + 2];
            if (!isfinite(first + second))
                return false;
            float own_low = scene->centred ? first - second / 2 : fminf(first, second);
            float own_high = scene->centred ? first + second / 2 : fmaxf(first, second);
            areas[i] *= own_high - own_low;
            low = fmaxf(low, own_low);
            high = fminf(high, own_high);
        }
        shared *= fmaxf(high - low, 0);
    }
    return shared / (areas[0] + areas[1] - shared) > scene->iou_threshold;
}

/* Takes the best box, strikes out those that it overlaps, and so on. Spoils the scores. */
static const int64_t *require_class(const struct scene *scene, int64_t item, const float *boxes,
                                    float *scores, const int64_t *row)
{
    for (int64_t n_kept = 0; n_kept < scene->most; n_kept++, row += 3) {
        int64_t best = -1;
        for (int64_t i = 0; i < scene->n_boxes; i++)
            best = scores[i] > (best < 0 ? scene->score_threshold : scores[best]) ? i : best;
        if (best < 0)
            break;
        REQUIRE(row[0] == item / scene->n_classes && row[1] == item % scene->n_classes &&
                    row[2] == best,
                "%s: of %ld boxes, pick %ld is [%ld, %ld, %ld], not box %ld", chosen->name,
                scene->n_boxes, n_kept, row[0], row[1], row[2], best);
        for (int64_t i = 0; i < scene->n_boxes; i++)
            if (i == best || overlaps(scene, boxes + 4 * best, boxes + 4 * i))
                scores[i] = NAN;
    }
    return row;
}

static float spoil(const struct scene *scene, float value)
{
    static const float specials[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0F};
    size_t draw = (size_t)uniform(0, 80);
    return scene->spoilt && draw < COUNT(specials) ? specials[draw] : value;
}

/* Gives the number of boxes kept. */
static int64_t check(struct scene scene)
{
    const int64_t n_items = scene.batch * scene.n_classes, n_boxes = scene.n_boxes;
    const int64_t box_shape[] = {scene.batch, n_boxes, 4};
    const int64_t score_shape[] = {scene.batch, scene.n_classes, n_boxes};
    const int64_t bound[] = {scene.most < 0 ? 0 : n_items * oph_smaller(scene.most, n_boxes), 3};
    oph_tensor boxes = guarded_tensor(OPH_FLOAT32, 3, box_shape);
    oph_tensor scores = guarded_tensor(OPH_FLOAT32, 3, score_shape);
    oph_tensor selected = guarded_tensor(OPH_INT64, 2, bound);
    float *box = boxes.data, *score = scores.data;
    for (int64_t i = 0; i < oph_size(&boxes); i++) {
        float size = roundf(uniform(-4, 16)), place = roundf(uniform(0, scene.field));
        box[i] = spoil(&scene, i % 4 < 2 ? place : scene.centred ? size : box[i - 2] + size);
    }
    for (int64_t i = 0; i < oph_size(&scores); i++)
        score[i] = spoil(&scene, roundf(uniform(-64, 64)) / 64);

    set_extent = -1;
    REQUIRE(oph_nms(&context, &boxes, &scores, &selected, scene.most, scene.iou_threshold,
                    scene.score_threshold, scene.centred) == 0,
            "it failed");
    const int64_t *row = selected.data;
    for (int64_t item = 0; item < n_items; item++)
        row = require_class(&scene, item, box + item / scene.n_classes * n_boxes * 4,
                            score + item * n_boxes, row);
    ck_assert_int_eq(set_extent * 3, row - (int64_t *)selected.data);
    guarded_tensor_free(&boxes);
    guarded_tensor_free(&scores);
    guarded_tensor_free(&selected);
    return set_extent;
}

TEST_EACH(every_count_of_boxes_gives_the_greedy_choice, N_PATHS)
{
    static const float ious[] = {0, 0.25F, 0.5F, 1}, floors[] = {-INFINITY, -0.5F, -0.0F, 0, 0.5F};
    if (!choose(_i))
        return;
    for (int64_t n = 1; n <= 140; n++)
        check((struct scene){2, 2, n, n % 3 ? INT64_MAX : n / 8 + 1, ious[n % 4], floors[n % 5], 20,
                             n % 7 < 3, n % 11 < 5});
}

TEST_EACH(a_crowd_is_searched_past_the_first_candidates, N_PATHS)
{
    if (!choose(_i))
        return;
    ck_assert_int_gt(check((struct scene){1, 2, 5003, 60, 0, -1, 2, false, false}), 2);
    ck_assert_int_lt(check((struct scene){1, 1, 3001, 3001, 0.125F, -1, 50, true, true}), 3001);
    ck_assert_int_eq(check((struct scene){3, 31, 2100, 3, 0.5F, 0.9F, 9, false, true}),
                     3L * 31 * 3);
    ck_assert_int_gt(most_ranges, 1);
}

TEST(nothing_is_kept_of_nothing)
{
    static const struct scene scenes[] = {{.n_classes = 2, .n_boxes = 9, .most = 5},
                                          {.batch = 2, .n_boxes = 9, .most = 5},
                                          {.batch = 2, .n_classes = 2, .most = 5},
                                          {.batch = 2, .n_classes = 2, .n_boxes = 9},
                                          {.batch = 2, .n_classes = 2, .n_boxes = 9, .most = -1},
                                          {2, 2, 99, 5, 0, NAN, 9, false, true},
                                          {2, 2, 99, 5, 0, INFINITY, 9, false, true}};
    choose(0);
    for (size_t i = 0; i < COUNT(scenes); i++)
        ck_assert_int_eq(check(scenes[i]), 0);
}
