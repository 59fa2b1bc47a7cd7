/* The loops of the normalising ops in float64. The compiler turns each `omp simd` into vectors. */
#include "loops.h"

#include <math.h>

#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* sanitizers keep loops scalar */
#endif

#define STRETCH 1024

/* e^x for x <= 0, to the last two bits. Below 2^-1022 it may give zero. */
OPH_INLINE double exp_nonpositive(double x)
{
    /* As OPH_ROUNDER; and ln 2 in two parts, the first so short that its product is exact. */
    const double rounder = 0x1.8p52 + 1023, ln2_high = 0x1.62e42feep-1,
                 ln2_low = 0x1.a39ef35793c76p-33;
    x = x < -709 ? -709 : x;
    union {
        double value;
        uint64_t bits;
    } power = {x * M_LOG2E + rounder};
    double n = power.value - rounder, rest = (x - n * ln2_high) - n * ln2_low;
    double factorial = 6227020800, sum = 1 / factorial; /* the Taylor series, down from 13 */
#pragma GCC unroll 13
    for (int degree = 13; degree > 0; degree--) {
        factorial /= degree;
        sum = sum * rest + 1 / factorial;
    }
    power.bits <<= 52;
    return sum * power.value;
}

struct row {
    const double *x, *scale, *bias;
    double *y;
    int64_t width;
    double epsilon;
};

OPH_INLINE void each_row(const struct oph_row_job *job, int64_t begin, int64_t end,
                         void (*body)(struct row row))
{
    for (int64_t at = begin * job->width; at < end * job->width; at += job->width)
        body((struct row){(const double *)job->x + at, job->scale, job->bias, (double *)job->y + at,
                          job->width, job->epsilon});
}

/* A long row is summed in stretches, and those with more bits, so that its error does not grow with
 * its width. Kahan's sum would turn an infinity into NaN. */
OPH_INLINE double sum_of(struct row row, double shift, double rest,
                         double (*part)(struct row row, double shift, double rest))
{
    if (row.width <= STRETCH)
        return part(row, shift, rest);
    long double sum = 0;
    for (int64_t at = 0; at < row.width; at += STRETCH)
        sum += part((struct row){.x = row.x + at,
                                 .y = row.y + at,
                                 .width = oph_smaller(STRETCH, row.width - at)},
                    shift, rest);
    return (double)sum;
}

OPH_INLINE double exponentials_from(struct row row, double top, __attribute__((unused)) double rest)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < row.width; i++) {
        double value = exp_nonpositive(row.x[i] - top);
        row.y[i] = value;
        sum += value;
    }
    return sum;
}

static void softmax_row(struct row row)
{
    double top = -INFINITY;
#pragma omp simd reduction(max : top)
    for (int64_t i = 0; i < row.width; i++)
        top = row.x[i] > top ? row.x[i] : top;
    double factor = 1 / sum_of(row, top, 0, exponentials_from);
#pragma omp simd
    for (int64_t i = 0; i < row.width; i++)
        row.y[i] *= factor;
}

static void softmax_columns(const void *from, void *to, int64_t length, int64_t stride,
                            int64_t columns)
{
    const double *x = from;
    double *y = to, tops[OPH_TILE], sums[OPH_TILE], excess[OPH_TILE];
    for (int64_t i = 0; i < columns; i++) {
        tops[i] = -INFINITY;
        sums[i] = excess[i] = 0;
    }
    for (int64_t row = 0; row < length * stride; row += stride) {
#pragma omp simd
        for (int64_t i = 0; i < columns; i++)
            tops[i] = x[row + i] > tops[i] ? x[row + i] : tops[i];
    }
    for (int64_t row = 0; row < length * stride; row += stride) {
#pragma omp simd
        for (int64_t i = 0; i < columns; i++) {
            double value = exp_nonpositive(x[row + i] - tops[i]);
            y[row + i] = value;
            /* Kahan's sum, so that the error does not grow with the column's length. */
            double term = value - excess[i], next = sums[i] + term;
            excess[i] = (next - sums[i]) - term;
            sums[i] = next;
        }
    }
    for (int64_t row = 0; row < length * stride; row += stride) {
#pragma omp simd
        for (int64_t i = 0; i < columns; i++)
            y[row + i] /= sums[i];
    }
}

OPH_INLINE double sum_from(struct row row, double shift, __attribute__((unused)) double rest)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < row.width; i++)
        sum += row.x[i] - shift;
    return sum;
}

OPH_INLINE double squares_from(struct row row, double shift, double rest)
{
    double squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < row.width; i++) {
        double distance = (row.x[i] - shift) - rest;
        squares += distance * distance;
    }
    return squares;
}

/* The mean is shift + rest, which together hold more bits than one double. */
OPH_INLINE void normalize(struct row row, double shift, double rest)
{
    double factor =
        1 / sqrt(sum_of(row, shift, rest, squares_from) / (double)row.width + row.epsilon);
#pragma omp simd
    for (int64_t i = 0; i < row.width; i++)
        row.y[i] = ((row.x[i] - shift) - rest) * factor * row.scale[i];
}

static void layer_norm_row(struct row row)
{
    double shift = sum_of(row, 0, 0, sum_from) / (double)row.width;
    normalize(row, shift, sum_of(row, shift, 0, sum_from) / (double)row.width);
    if (!row.bias)
        return;
#pragma omp simd
    for (int64_t i = 0; i < row.width; i++)
        row.y[i] += row.bias[i];
}

static void rms_norm_row(struct row row)
{
    normalize(row, 0, 0);
}

static void bias_gelu_row(struct row row)
{
    for (int64_t i = 0; i < row.width; i++) {
        double sum = row.x[i] + row.bias[i];
        row.y[i] = sum / 2 * erfc(-sum * M_SQRT1_2);
    }
}

static void unit_length_row(struct row row)
{
    double length = sqrt(sum_of(row, 0, 0, squares_from));
    length = length < row.epsilon ? row.epsilon : length;
#pragma omp simd
    for (int64_t i = 0; i < row.width; i++)
        row.y[i] = row.x[i] / length;
}

#define ROW_LOOP(name)                                                                             \
    static void name(void *arg, int64_t begin, int64_t end)                                        \
    {                                                                                              \
        each_row(arg, begin, end, name##_row);                                                     \
    }

ROW_LOOP(softmax)
ROW_LOOP(layer_norm)
ROW_LOOP(rms_norm)
ROW_LOOP(bias_gelu)
ROW_LOOP(unit_length)

static void pool_part(const struct oph_pool_job *job, int64_t row, int64_t column)
{
    const int64_t columns = oph_smaller(job->part_width, job->width - column);
    double *sums = (double *)job->pooled + row * job->width + column, share = 0;
    memset(sums, 0, (size_t)columns * sizeof *sums);
    for (int64_t token = 0, at = row * job->n_tokens; token < job->n_tokens; token++, at++) {
        share = token ? share : oph_token_share(job->mask + at, job->n_tokens);
        const double *hidden = (const double *)job->hidden + at * job->width + column;
        double weight = (double)job->mask[at] * share;
#pragma omp simd
        for (int64_t i = 0; i < columns; i++)
            sums[i] += hidden[i] * weight;
    }
}

static void mean_pool(void *arg, int64_t begin, int64_t end)
{
    const struct oph_pool_job *job = arg;
    for (int64_t item = begin; item < end; item++)
        pool_part(job, item / job->n_parts, item % job->n_parts * job->part_width);
}

const struct oph_real_loops OPH_OWN(doubles) = {
    {softmax, layer_norm, rms_norm, bias_gelu, unit_length}, softmax_columns, mean_pool};
