/* The loops of the normalising ops that compute in float32. */

/* A polynomial is one long chain of instructions. This has GCC weave several chains together,
 * which takes a fifth off bias_gelu's time. */
#ifndef __clang__
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

#include "loops.h"

#include "halves.h"

#include <math.h>
#include <ophost/kernel/vector_math.h>

enum {
    LINE = 16,    /* floats in a cache line */
    BLOCK = 2048, /* a sum moves into a double this often, so its error does not grow with width */
    AHEAD = 1024, /* how many floats ahead memory is fetched */
    TOKENS = 8    /* tokens that are pooled in one pass over the sums */
};

/* The passes over a row that is in the cache leave memory idle, unless they ask for what comes
 * next. The address may lie past the tensor, which a prefetch allows. */
OPH_INLINE void fetch_ahead(const float *x, const float *y, int64_t way)
{
    if (way * OPH_LANES % LINE != 0)
        return;
    __builtin_prefetch((const void *)((uintptr_t)x + AHEAD * sizeof(float)));
    __builtin_prefetch((const void *)((uintptr_t)y + AHEAD * sizeof(float)));
}

OPH_INLINE float total(const oph_vec sums[WAYS])
{
    return oph_vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

OPH_INLINE void multiply(const float *x, float factor, float *y, int64_t width)
{
    MAP_VECTORS(y, 0, width, oph_vec_load(x + at, count) * factor);
}

/* Passes over NaN, which the caller meets again when it subtracts. */
OPH_INLINE oph_vec largest(const float *x, int64_t width)
{
    oph_vec lowest = oph_vec_splat(-INFINITY), best[WAYS] = {lowest, lowest, lowest, lowest};
    EACH_VECTOR(0, width, {
        oph_vec value = oph_vec_keep(oph_vec_load(x + at, count), count, -INFINITY);
        best[way] = oph_vec_max(value, best[way]);
    });
    return oph_vec_largest(
        oph_vec_max(oph_vec_max(best[0], best[1]), oph_vec_max(best[2], best[3])));
}

OPH_INLINE oph_vec tally(oph_vec *sum, int count, oph_vec value)
{
    *sum += oph_vec_keep(value, count, 0);
    return value;
}

/* Writes e^(x - top) to y, and returns its sum. */
OPH_INLINE double exponentiate(const float *x, oph_vec top, float *y, int64_t width)
{
    double sum = 0;
    for (int64_t begin = 0; begin < width; begin += BLOCK) {
        int64_t end = oph_smaller(begin + BLOCK, width);
        oph_vec sums[WAYS] = {0};
        MAP_VECTORS(
            y, begin, end,
            (fetch_ahead(x + at, y + at, way),
             tally(&sums[way], count, oph_vec_exp_nonpositive(oph_vec_load(x + at, count) - top))));
        sum += total(sums);
    }
    return sum;
}

static void softmax(void *arg, int64_t begin, int64_t end)
{
    const struct oph_row_job job = *(struct oph_row_job *)arg;
    for (int64_t row = begin; row < end; row++) {
        const float *x = (const float *)job.x + row * job.width;
        float *y = (float *)job.y + row * job.width;
        double sum = exponentiate(x, largest(x, job.width), y, job.width);
        multiply(y, 1 / (float)sum, y, job.width);
    }
}

/* Kahan's sum, since a column has no lanes to spread its rounding errors over. */
OPH_INLINE oph_vec tally_exactly(oph_vec *sum, oph_vec *excess, oph_vec value)
{
    oph_vec term = value - *excess, next = *sum + term;
    *excess = (next - *sum) - term;
    *sum = next;
    return value;
}

static void softmax_columns(const void *from, void *to, int64_t length, int64_t stride,
                            int64_t columns)
{
    const float *x = from;
    float *y = to;
    oph_vec tops[OPH_TILE / OPH_LANES], sums[OPH_TILE / OPH_LANES], excess[OPH_TILE / OPH_LANES];
    const int64_t n_vectors = oph_ceil_div(columns, OPH_LANES), end = length * stride;
    for (int64_t i = 0; i < n_vectors; i++) {
        tops[i] = oph_vec_splat(-INFINITY);
        sums[i] = excess[i] = oph_vec_splat(0);
    }
    for (int64_t row = 0; row < end; row += stride)
        EACH_VECTOR(0, columns, {
            oph_vec *top = &tops[at / OPH_LANES];
            *top = oph_vec_max(oph_vec_load(x + row + at, count), *top);
        });
    for (int64_t row = 0; row < end; row += stride)
        MAP_VECTORS(y + row, 0, columns,
                    tally_exactly(&sums[at / OPH_LANES], &excess[at / OPH_LANES],
                                  oph_vec_exp_nonpositive(oph_vec_load(x + row + at, count) -
                                                          tops[at / OPH_LANES])));
    for (int64_t i = 0; i < n_vectors; i++)
        sums[i] = 1 / sums[i];
    for (int64_t row = 0; row < end; row += stride)
        MAP_VECTORS(y + row, 0, columns, oph_vec_load(y + row + at, count) * sums[at / OPH_LANES]);
}

struct sums {
    double values, squares;
};

/* Of x - shift. A sum that the caller does not use costs nothing. */
OPH_INLINE struct sums add_up(const float *x, float shift, int64_t width)
{
    struct sums sums = {0, 0};
    for (int64_t begin = 0; begin < width; begin += BLOCK) {
        int64_t end = oph_smaller(begin + BLOCK, width);
        oph_vec values[WAYS] = {0}, squares[WAYS] = {0};
        EACH_VECTOR(begin, end, {
            oph_vec value = oph_vec_keep(oph_vec_load(x + at, count) - shift, count, 0);
            values[way] += value;
            squares[way] = oph_vec_fma(value, value, squares[way]);
        });
        sums.values += total(values);
        sums.squares += total(squares);
    }
    return sums;
}

/* For the rows that floats cannot do: NaN, infinity, and squares that overflow or underflow. */
__attribute__((cold, noinline)) static void normalize_in_doubles(const struct oph_row_job *job,
                                                                 int64_t row, bool centred)
{
    const float *x = (const float *)job->x + row * job->width;
    const float *scale = job->scale, *bias = job->bias;
    float *y = (float *)job->y + row * job->width;
    double sum = 0, squares = 0;
    for (int64_t i = 0; centred && i < job->width; i++)
        sum += x[i];
    double mean = sum / (double)job->width;
    for (int64_t i = 0; i < job->width; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    double factor = 1 / sqrt(squares / (double)job->width + job->epsilon);
    for (int64_t i = 0; i < job->width; i++)
        y[i] = (float)((x[i] - mean) * factor * scale[i] + (bias ? bias[i] : 0));
}

/* Normalizes a row in two passes, measuring from shift. The variance is then a difference, which
 * cancels if the mean is far from shift. In that case, or if floats cannot hold the variance, this
 * writes nothing, gives the mean and returns false. */
OPH_INLINE bool normalize_from(const struct oph_row_job *job, int64_t row, bool centred,
                               bool biased, float shift, float *out_mean)
{
    const int64_t width = job->width;
    const float *x = (const float *)job->x + row * width, *scale = job->scale, *bias = job->bias;
    float *y = (float *)job->y + row * width;

    struct sums sums = add_up(x, shift, width);
    double share = 1 / (double)width, mean = centred ? sums.values * share : 0;
    double spread = sums.squares * share - mean * mean + job->epsilon;
    *out_mean = (float)(shift + mean);
    if (!(spread > 1e-30 && spread < 1e37 && mean * mean <= 4 * spread))
        return false;

    oph_vec factor = oph_vec_splat(1 / sqrtf((float)spread)), offset = factor * (float)-mean;
    EACH_VECTOR(0, width, {
        fetch_ahead(x + at, y + at, way);
        oph_vec value = oph_vec_load(x + at, count) - shift;
        oph_vec weight = oph_vec_load(scale + at, count);
        value = centred ? oph_vec_fma(value, factor, offset) : value * factor;
        if (biased)
            value = oph_vec_fma(value, weight, oph_vec_load(bias + at, count));
        else
            value *= weight;
        oph_vec_store(y + at, count, value);
    });
    return true;
}

__attribute__((noinline)) static bool normalize_again(const struct oph_row_job *job, int64_t row,
                                                      float mean)
{
    return normalize_from(job, row, true, job->bias, mean, &mean);
}

OPH_INLINE void normalize(const struct oph_row_job *job, int64_t begin, int64_t end, bool centred,
                          bool biased)
{
    for (int64_t row = begin; row < end; row++) {
        float mean;
        if (normalize_from(job, row, centred, biased, 0, &mean))
            continue;
        if (!centred || !normalize_again(job, row, mean))
            normalize_in_doubles(job, row, centred);
    }
}

static void layer_norm(void *arg, int64_t begin, int64_t end)
{
    const struct oph_row_job *job = arg;
    if (job->bias)
        normalize(job, begin, end, true, true);
    else
        normalize(job, begin, end, true, false);
}

static void rms_norm(void *arg, int64_t begin, int64_t end)
{
    normalize(arg, begin, end, false, false);
}

static void bias_gelu(void *arg, int64_t begin, int64_t end)
{
    const struct oph_row_job job = *(struct oph_row_job *)arg;
    for (int64_t row = begin; row < end; row++) {
        const float *x = (const float *)job.x + row * job.width, *bias = job.bias;
        float *y = (float *)job.y + row * job.width;
        MAP_VECTORS(y, 0, job.width,
                    oph_vec_gelu(oph_vec_load(x + at, count) + oph_vec_load(bias + at, count)));
    }
}

/* For a row whose squares overflow a float. */
__attribute__((cold, noinline)) static void unit_length_in_doubles(const float *x, float *y,
                                                                   int64_t width)
{
    double squares = 0;
    for (int64_t i = 0; i < width; i++)
        squares += (double)x[i] * x[i];
    for (int64_t i = 0; i < width; i++)
        y[i] = (float)(x[i] / sqrt(squares));
}

/* Divides each row by its length, or by epsilon if that is more. */
static void unit_length(void *arg, int64_t begin, int64_t end)
{
    const struct oph_row_job job = *(struct oph_row_job *)arg;
    for (int64_t row = begin; row < end; row++) {
        const float *x = (const float *)job.x + row * job.width;
        float *y = (float *)job.y + row * job.width;
        double length = sqrt(add_up(x, 0, job.width).squares);
        if (isinf(length))
            unit_length_in_doubles(x, y, job.width);
        else
            multiply(x, (float)(1 / (length < job.epsilon ? job.epsilon : length)), y, job.width);
    }
}

OPH_INLINE oph_vec weigh(enum oph_element element, const void *hidden, int64_t at, int count,
                         int64_t width, const oph_vec *weights, int n_tokens)
{
    oph_vec sum = oph_vec_widen(element, hidden, at, count) * weights[0];
#pragma GCC unroll 8
    for (int token = 1; token < n_tokens; token++)
        sum = oph_vec_fma(oph_vec_widen(element, hidden, at + token * width, count), weights[token],
                          sum);
    return sum;
}

/* Adds n_tokens rows of hidden, which are `width` apart, to `columns` sums. */
OPH_INLINE void pool_tokens(enum oph_element element, const void *hidden, int64_t width,
                            const int64_t *mask, float share, int n_tokens, float *sums,
                            int64_t columns)
{
    oph_vec weights[TOKENS];
    for (int token = 0; token < n_tokens; token++)
        weights[token] = oph_vec_splat((float)mask[token] * share);
    MAP_VECTORS(sums, 0, columns,
                oph_vec_load(sums + at, count) +
                    weigh(element, hidden, at, count, width, weights, n_tokens));
}

OPH_INLINE void pool(enum oph_element element, struct oph_pool_job job, int64_t begin, int64_t end)
{
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / job.n_parts, column = item % job.n_parts * job.part_width;
        int64_t columns = oph_smaller(job.part_width, job.width - column), token = 0;
        float *sums = (float *)job.pooled + row * job.width + column;
        memset(sums, 0, (size_t)columns * sizeof(float));
        if (job.n_tokens == 0)
            continue;

        const char *hidden = oph_at(element, job.hidden, row * job.n_tokens * job.width + column);
        const int64_t *mask = job.mask + row * job.n_tokens;
        float share = (float)oph_token_share(mask, job.n_tokens);
        for (; token + TOKENS <= job.n_tokens; token += TOKENS)
            pool_tokens(element, oph_at(element, hidden, token * job.width), job.width,
                        mask + token, share, TOKENS, sums, columns);
        for (; token < job.n_tokens; token++)
            pool_tokens(element, oph_at(element, hidden, token * job.width), job.width,
                        mask + token, share, 1, sums, columns);
    }
}

static void mean_pool(void *arg, int64_t begin, int64_t end)
{
    const struct oph_pool_job *job = arg;
    if (job->element == OPH_SINGLE)
        pool(OPH_SINGLE, *job, begin, end);
    else if (job->element == OPH_HALF)
        pool(OPH_HALF, *job, begin, end);
    else
        pool(OPH_BRAIN, *job, begin, end);
}

const struct oph_real_loops OPH_OWN(floats) = {.rows = {[OPH_SOFTMAX] = softmax,
                                                        [OPH_LAYER_NORM] = layer_norm,
                                                        [OPH_RMS_NORM] = rms_norm,
                                                        [OPH_BIAS_GELU] = bias_gelu,
                                                        [OPH_UNIT_LENGTH] = unit_length},
                                               .softmax_columns = softmax_columns,
                                               .mean_pool = mean_pool};
