/* The normalising ops: each picks its dtype's loop and spreads its rows over the worker's threads.
 * A 16-bit float is widened a few rows at a time, so it is rounded only once. */
#define OPH_PLUGIN
#include "ops.h"

#include "path.h"

/* The fewest elements that are worth waking another thread for. */
enum {
    HEAVY_GRAIN = 1 << 15, /* with an exponential for each */
    LIGHT_GRAIN = 1 << 16,
    POOL_GRAIN = 1 << 17
};

/* A part of a pooled row is a multiple of this many elements, so that threads read long runs. */
#define POOL_PART 128
/* Short rows are widened together, up to this many elements. */
#define STAGE 2048

static bool is_narrow(enum oph_element element)
{
    return oph_element_bytes(element) == 2;
}

static const struct oph_real_loops *loops_for(enum oph_element element)
{
    const struct oph_path *path = oph_path_choose();
    return element == OPH_DOUBLE ? path->doubles : path->floats;
}

struct narrow_job {
    enum oph_element element;
    oph_range_function loop;
    struct oph_row_job rows;
    atomic_bool starved;
};

static void narrow_rows(void *arg, int64_t begin, int64_t end)
{
    struct narrow_job *job = arg;
    const struct oph_path *path = oph_path_choose();
    const enum oph_element element = job->element;
    struct oph_row_job wide = job->rows;
    const int64_t width = wide.width, pitch = oph_round_up(width, 16);
    const int64_t step = oph_ceil_div(STAGE, width), n_shared = !!wide.scale + !!wide.bias;
    float *room = oph_room_new(n_shared * pitch + step * width, &job->starved), *next = room;
    if (!room)
        return;
    const void **shared[] = {&wide.scale, &wide.bias};
    for (int i = 0; i < 2; i++) {
        if (!*shared[i])
            continue;
        path->widen(element, *shared[i], next, width);
        *shared[i] = next;
        next += pitch;
    }
    wide.x = wide.y = next;
    for (int64_t row = begin; row < end; row += step) {
        int64_t count = oph_smaller(step, end - row);
        path->widen(element, oph_at(element, job->rows.x, row * width), next, count * width);
        job->loop(&wide, 0, count);
        path->narrow(element, next, oph_at(element, job->rows.y, row * width), count * width);
    }
    oph_room_free(room);
}

static inline int each_row(oph_context *ctx, enum oph_element element, enum oph_row_loop which,
                           int64_t grain, int64_t n_rows, struct oph_row_job *job)
{
    oph_range_function loop = loops_for(element)->rows[which];
    /* A small call is spared the division and the pool. */
    if (!is_narrow(element) && n_rows * job->width <= grain) {
        loop(job, 0, n_rows);
        return 0;
    }
    grain = oph_ceil_div(grain, job->width);
    if (!is_narrow(element)) {
        oph_parallel_for(ctx, n_rows, grain, loop, job);
        return 0;
    }
    struct narrow_job narrow = {element, loop, *job, false};
    oph_parallel_for(ctx, n_rows, grain, narrow_rows, &narrow);
    return oph_room_status(ctx, &narrow.starved);
}

/* A row is all of x from the axis on. */
static inline int from_axis(oph_context *ctx, enum oph_row_loop which, int64_t grain,
                            const oph_tensor *x, oph_tensor *y, int64_t axis,
                            struct oph_row_job job)
{
    if (oph_size(x) == 0)
        return 0;
    struct oph_axis split = oph_axis_of(x, axis);
    job.x = x->data;
    job.y = y->data;
    job.width = split.length * split.inner;
    return each_row(ctx, oph_element_of(x), which, grain, split.outer, &job);
}

/* Its items are tiles: up to OPH_TILE neighbouring lines along an axis that is not the last. */
struct column_job {
    enum oph_element element;
    const void *x;
    void *y;
    struct oph_axis axis;
    int64_t n_tiles; /* for each outer index */
    atomic_bool starved;
};

static void narrow_tile(const struct column_job *job, const void *x, void *y, int64_t columns,
                        float *wide)
{
    const struct oph_path *path = oph_path_choose();
    const enum oph_element element = job->element;
    const int64_t length = job->axis.length, inner = job->axis.inner;
    /* A tile of all the columns is one run. */
    const int64_t n_runs = columns == inner ? 1 : length, run = length * columns / n_runs;
    for (int64_t i = 0; i < n_runs; i++)
        path->widen(element, oph_at(element, x, i * inner), wide + i * run, run);
    path->floats->softmax_columns(wide, wide, length, columns, columns);
    for (int64_t i = 0; i < n_runs; i++)
        path->narrow(element, wide + i * run, oph_at(element, y, i * inner), run);
}

static void softmax_tiles(void *arg, int64_t begin, int64_t end)
{
    struct column_job *job = arg;
    const int64_t length = job->axis.length, inner = job->axis.inner;
    float *wide = NULL;
    if (is_narrow(job->element))
        wide = oph_room_new(length * oph_smaller(inner, OPH_TILE), &job->starved);
    for (int64_t item = begin; item < end; item++) {
        int64_t column = item % job->n_tiles * OPH_TILE;
        int64_t columns = oph_smaller(OPH_TILE, inner - column);
        int64_t start = item / job->n_tiles * length * inner + column;
        void *x = oph_at(job->element, job->x, start), *y = oph_at(job->element, job->y, start);
        if (!is_narrow(job->element))
            loops_for(job->element)->softmax_columns(x, y, length, inner, columns);
        else if (wide)
            narrow_tile(job, x, y, columns, wide);
    }
    oph_room_free(wide);
}

int oph_softmax(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t axis)
{
    if (oph_size(x) == 0)
        return 0;
    struct oph_axis split = oph_axis_of(x, axis);
    if (split.inner == 1) {
        struct oph_row_job job = {.x = x->data, .y = y->data, .width = split.length};
        return each_row(ctx, oph_element_of(x), OPH_SOFTMAX, HEAVY_GRAIN, split.outer, &job);
    }
    struct column_job job = {
        oph_element_of(x), x->data, y->data, split, oph_ceil_div(split.inner, OPH_TILE), false};
    int64_t grain = oph_ceil_div(HEAVY_GRAIN, split.length * (split.inner / job.n_tiles));
    oph_parallel_for(ctx, split.outer * job.n_tiles, grain, softmax_tiles, &job);
    return oph_room_status(ctx, &job.starved);
}

int oph_layer_norm(oph_context *ctx, const oph_tensor *x, const oph_tensor *scale,
                   const oph_tensor *bias, oph_tensor *y, int64_t axis, double epsilon)
{
    struct oph_row_job job = {
        .scale = scale->data, .bias = bias ? bias->data : NULL, .epsilon = epsilon};
    return from_axis(ctx, OPH_LAYER_NORM, LIGHT_GRAIN, x, y, axis, job);
}

int oph_rms_norm(oph_context *ctx, const oph_tensor *x, const oph_tensor *scale, oph_tensor *y,
                 int64_t axis, double epsilon)
{
    struct oph_row_job job = {.scale = scale->data, .epsilon = epsilon};
    return from_axis(ctx, OPH_RMS_NORM, LIGHT_GRAIN, x, y, axis, job);
}

int oph_bias_gelu(oph_context *ctx, const oph_tensor *x, const oph_tensor *bias, oph_tensor *y)
{
    struct oph_row_job job = {.bias = bias->data};
    return from_axis(ctx, OPH_BIAS_GELU, HEAVY_GRAIN, x, y, -1, job);
}

int oph_mean_pool(oph_context *ctx, const oph_tensor *hidden, const oph_tensor *mask,
                  oph_tensor *pooled, bool normalize)
{
    if (oph_size(pooled) == 0)
        return 0;
    const enum oph_element element = oph_element_of(hidden);
    int64_t batch = hidden->shape[0], n_tokens = hidden->shape[1], width = hidden->shape[2];
    void *sums = pooled->data;
    if (is_narrow(element) && !(sums = oph_scratch(ctx, (size_t)(batch * width) * sizeof(float))))
        return oph_fail(ctx, "out of memory");

    /* With fewer sentences than threads, the threads share a sentence by columns. */
    int64_t parts = oph_size(hidden) > POOL_GRAIN ? oph_ceil_div(oph_threads(ctx), batch) : 1;
    int64_t part_width = oph_round_up(oph_ceil_div(width, parts), POOL_PART);
    struct oph_pool_job job = {.element = element,
                               .hidden = hidden->data,
                               .mask = mask->data,
                               .pooled = sums,
                               .n_tokens = n_tokens,
                               .width = width,
                               .part_width = part_width,
                               .n_parts = oph_ceil_div(width, part_width)};
    int64_t grain = oph_ceil_div(POOL_GRAIN, oph_ceil_div(width, job.n_parts) * (n_tokens + 1));
    oph_parallel_for(ctx, batch * job.n_parts, grain, loops_for(element)->mean_pool, &job);

    /* The least length is sentence-transformers'. */
    struct oph_row_job rows = {.x = sums, .y = sums, .width = width, .epsilon = 1e-12};
    if (normalize)
        each_row(ctx, is_narrow(element) ? OPH_SINGLE : element, OPH_UNIT_LENGTH, POOL_GRAIN, batch,
                 &rows);
    if (is_narrow(element))
        oph_path_choose()->narrow(element, sums, pooled->data, batch * width);
    return 0;
}
