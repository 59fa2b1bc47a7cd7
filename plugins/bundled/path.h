/* A path is the bundled ops' loops, compiled for one instruction set. */
#ifndef OPH_BUNDLED_PATH_H
#define OPH_BUNDLED_PATH_H

#include "element.h"
#include "room.h"

/* The most columns that softmax_columns takes. */
#define OPH_TILE 256

enum oph_row_loop {
    OPH_SOFTMAX,
    OPH_LAYER_NORM,
    OPH_RMS_NORM,
    OPH_BIAS_GELU,
    OPH_UNIT_LENGTH,
    OPH_N_ROW_LOOPS
};

/* Its items are rows. y may be x. */
struct oph_row_job {
    const void *x;
    const void *scale, *bias; /* one row each, or NULL */
    void *y;
    int64_t width; /* above 0 */
    double epsilon;
};

/* Its items are the parts of each output row, in order. */
struct oph_pool_job {
    enum oph_element element; /* of hidden; a 16-bit float is pooled into float32 */
    const void *hidden;
    const int64_t *mask;
    void *pooled;
    int64_t n_tokens, width;
    int64_t part_width, n_parts;
};

/* The normalising ops' loops, for float32 or for float64. */
struct oph_real_loops {
    oph_range_function rows[OPH_N_ROW_LOOPS];
    /* Down each column of `length` rows that are `stride` apart. y may be x. */
    void (*softmax_columns)(const void *x, void *y, int64_t length, int64_t stride,
                            int64_t columns);
    oph_range_function mean_pool;
};

/* Its items are the outer * inner lines along the axis. */
struct oph_top_k_job {
    enum oph_element element;
    const void *x;
    void *values;
    int64_t *indices;
    struct oph_axis axis;
    int64_t k; /* from 1 to the length, which fits 32 bits */
    bool largest;
    atomic_bool starved;
};

/* Its items are the classes of each batch, in order. */
struct oph_nms_job {
    const float *boxes, *scores;
    int64_t n_classes, n_boxes;
    int64_t most; /* from 1 to n_boxes, which fits 32 bits */
    float iou_threshold, score_threshold;
    bool centred;
    uint32_t *counts, *chosen; /* for each item: how many boxes it keeps; room for `most` */
    atomic_bool starved;
};

/* Its items are output rows, with all their channels. No size is 0. */
struct oph_resize_job {
    const uint8_t *image;
    float *y;
    int64_t image_height, image_width, n_channels, height, width;
    /* For each output column: where its left pixel starts in a row, and the right one's weight. */
    const int64_t *offsets;
    const float *weights;         /* with zeros up to a multiple of 16 */
    const float *means, *factors; /* for each channel: y = (pixel - mean) * factor */
    atomic_bool starved;
};

/* Between float32 and a 16-bit float. */
typedef void oph_convert_function(enum oph_element element, const void *from, void *to,
                                  int64_t size);

struct oph_path {
    const struct oph_real_loops *floats, *doubles;
    oph_convert_function *widen, *narrow;
    oph_range_function top_k, nms, resize;
};

extern const struct oph_path oph_path_portable, oph_path_avx2, oph_path_avx512;

/* The fastest path that this CPU can run, up to the one that is named; "" sets no limit. */
const struct oph_path *oph_path_within(const char *widest);
/* That for $OPHOST_VECTORS. */
const struct oph_path *oph_path_choose(void);

/* The first of the two source pixels that an output pixel lies between, and the second's weight.
 * Pixels have their centres at halves, and past the outer centres the edge is repeated. */
static inline int64_t oph_source_pixel(int64_t index, double ratio, int64_t source_size,
                                       float *out_weight)
{
    double place = ((double)index + 0.5) * ratio - 0.5;
    int64_t first = (int64_t)place;
    *out_weight = place > 0 && first < source_size - 1 ? (float)(place - (double)first) : 0;
    return first;
}

#endif
