/* The bundled ops' formulas, written plainly in float64. */
#include "reference.h"

#include <float.h>
#include <math.h>

/* The error allowed is this part of `size`: the result's own, or that of the terms which it adds
 * up, since they may cancel. */
#define TOLERANCE 2e-6

struct expected {
    double value, size;
};

static void softmax(const struct call *call, const float *x, struct expected *y)
{
    double top = -INFINITY, sum = 0;
    for (int64_t i = 0; i < call->width; i++)
        top = fmax(top, x[i]);
    for (int64_t i = 0; i < call->width; i++)
        sum += exp(x[i] - top);
    for (int64_t i = 0; i < call->width; i++) {
        double value = exp(x[i] - top) / sum;
        /* Rounding x - top to a float costs the result up to 2^-24 of that distance. */
        y[i] = (struct expected){value, value * (1 + fmin(top - x[i], 88) * 0x1p-24 / TOLERANCE)};
    }
}

static void normalize(const struct call *call, const float *x, struct expected *y)
{
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < call->width; i++)
        sum += x[i];
    double mean = call->op == LAYER_NORM ? sum / (double)call->width : 0;
    for (int64_t i = 0; i < call->width; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    for (int64_t i = 0; i < call->width; i++) {
        double normal = (x[i] - mean) / sqrt(squares / (double)call->width + call->epsilon);
        double bias = call->op == LAYER_NORM && call->biased ? call->bias[i] : 0;
        double scale = call->scale[i], size = fabs(normal) + (call->op == LAYER_NORM);
        y[i] = (struct expected){normal * scale + bias, size * fabs(scale) + fabs(bias)};
    }
}

static void bias_gelu(const struct call *call, const float *x, struct expected *y)
{
    for (int64_t i = 0; i < call->width; i++) {
        double sum = (double)x[i] + call->bias[i];
        y[i].value = sum / 2 * (1 + erf(sum / M_SQRT2));
        y[i].size = fmax(fabs(y[i].value), fmin(fabs(sum), 1));
    }
}

static void mean_pool(const struct call *call, const float *x, const int64_t *mask,
                      struct expected *y)
{
    double count = 0, squares = 0;
    for (int64_t token = 0; token < call->tokens; token++)
        count += (double)mask[token];
    for (int64_t i = 0; i < call->width; i++) {
        y[i] = (struct expected){0, 0};
        for (int64_t token = 0; token < call->tokens; token++) {
            double term = x[token * call->width + i] * (double)mask[token] / fmax(count, 1e-9);
            y[i].value += term;
            y[i].size += fabs(term);
        }
        squares += y[i].value * y[i].value;
    }
    double length = sqrt(squares) < 1e-12 ? 1e-12 : sqrt(squares);
    for (int64_t i = 0; call->normalize && i < call->width; i++)
        y[i] = (struct expected){y[i].value / length, y[i].size / length};
}

static bool agrees(float got, struct expected expected)
{
    if (isnan(expected.value))
        return isnan(got);
    if (isinf(expected.value) || expected.size == 0)
        return got == expected.value;
    return got == expected.value ||
           fabs(got - expected.value) <= TOLERANCE * expected.size + FLT_MIN;
}

void require_reference_result(const struct call *call)
{
    struct expected *expected = calloc((size_t)call->width + 1, sizeof *expected);
    REQUIRE(expected, "no memory");
    for (int64_t row = 0; row < call->rows; row++) {
        const float *x = call->x + row * call->tokens * call->width;
        if (call->op == SOFTMAX)
            softmax(call, x, expected);
        else if (call->op == BIAS_GELU)
            bias_gelu(call, x, expected);
        else if (call->op == MEAN_POOL)
            mean_pool(call, x, call->mask + row * call->tokens, expected);
        else
            normalize(call, x, expected);

        const float *y = call->y + row * call->width;
        for (int64_t i = 0; i < call->width; i++)
            REQUIRE(agrees(y[i], expected[i]),
                    "%s of [%ld, %ld, %ld] at [%ld, %ld]: %.9g, not %.9g", op_names[call->op],
                    call->rows, call->tokens, call->width, row, i, y[i], expected[i].value);
    }
    free(expected);
}
