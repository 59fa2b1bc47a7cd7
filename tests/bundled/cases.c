/* The calls that every way of running the bundled ops must get right. */
#include "cases.h"

#include "reference.h"

#include <float.h>
#include <math.h>

const char *const op_names[N_OPS] = {"softmax", "layer_norm", "rms_norm", "bias_gelu", "mean_pool"};

static void fill(float *data, int64_t count, double low, double high)
{
    for (int64_t i = 0; i < count; i++)
        data[i] = uniform(low, high);
}

static float *floats_new(int64_t count, double low, double high)
{
    float *data = guarded_new((size_t)count * sizeof *data);
    fill(data, count, low, high);
    return data;
}

static struct call call_new(enum op op, int64_t rows, int64_t tokens, int64_t width)
{
    struct call call = {.op = op,
                        .rows = rows,
                        .tokens = op == MEAN_POOL ? tokens : 1,
                        .width = width,
                        .axis = -1,
                        .epsilon = 1e-5,
                        .biased = true,
                        .normalize = true};
    call.x = floats_new(rows * call.tokens * width, -6, 6);
    call.scale = floats_new(width, -2, 2);
    call.bias = floats_new(width, -1, 1);
    call.y = guarded_new((size_t)(rows * width) * sizeof(float));
    call.mask = guarded_new((size_t)(rows * call.tokens) * sizeof(int64_t));
    for (int64_t i = 0; i < rows * call.tokens; i++)
        call.mask[i] = i % call.tokens == 0 || uniform(0, 4) > 1;
    return call;
}

static void call_free(struct call *call)
{
    size_t row_bytes = (size_t)call->width * sizeof(float);
    guarded_free(call->x, (size_t)(call->rows * call->tokens) * row_bytes);
    guarded_free(call->scale, row_bytes);
    guarded_free(call->bias, row_bytes);
    guarded_free(call->y, (size_t)call->rows * row_bytes);
    guarded_free(call->mask, (size_t)(call->rows * call->tokens) * sizeof(int64_t));
}

/* Runs the call, compares it with the reference and frees it. */
static void check(run_function *run, struct call call)
{
    const int64_t matrix[] = {call.rows, call.width}, cube[] = {call.rows, call.tokens, call.width};
    bool pool = call.op == MEAN_POOL;
    oph_tensor x = oph_tensor_wrap(call.x, OPH_FLOAT32, pool ? 3 : 2, pool ? cube : matrix);
    oph_tensor scale = oph_tensor_wrap(call.scale, OPH_FLOAT32, 1, &matrix[1]);
    oph_tensor bias = oph_tensor_wrap(call.bias, OPH_FLOAT32, 1, &matrix[1]);
    oph_tensor mask = oph_tensor_wrap(call.mask, OPH_INT64, 2, cube);
    oph_tensor y = oph_tensor_wrap(call.y, OPH_FLOAT32, 2, matrix);

    call.inputs[0] = &x;
    call.inputs[1] = pool ? &mask : call.op == BIAS_GELU ? &bias : &scale;
    call.inputs[2] = call.biased ? &bias : NULL;
    call.n_inputs = call.op == SOFTMAX ? 1 : call.op == LAYER_NORM ? 3 : 2;
    call.output = &y;
    run(&call);
    require_reference_result(&call);
    call_free(&call);
}

/* Every length of tail after zero, one and two unrolled strides of the widest path. */
void check_widths(run_function *run)
{
    for (enum op op = 0; op < N_OPS; op++) {
        for (int64_t width = 1; width <= 150; width++) {
            for (int plain = 0; plain < 2; plain++) {
                struct call call = call_new(op, 3, 1 + width % 19, width);
                call.biased = call.normalize = !plain;
                call.epsilon = plain ? 0.25 : call.epsilon;
                check(run, call);
            }
        }
    }
}

/* These are split among threads, and the widest would show a sum that loses precision. */
void check_large_tensors(run_function *run)
{
    static const int64_t shapes[][3] = {{401, 3, 769}, {1, 300, 1031}, {2, 700, 257},
                                        {3, 2, 2049},  {50000, 2, 3},  {1, 1, 500003}};
    for (enum op op = 0; op < N_OPS; op++) {
        for (size_t i = 0; i < COUNT(shapes); i++)
            check(run, call_new(op, shapes[i][0], shapes[i][1], shapes[i][2]));

        /* Adding one value over and over rounds the same way each time. */
        struct call call = call_new(op, 1, 1, 500003);
        fill(call.x, call.width - 1, 0.3, 0.3);
        call.x[call.width - 1] = 1;
        check(run, call);
    }
}

void check_empty_tensors(run_function *run)
{
    for (enum op op = 0; op < N_OPS; op++)
        for (int64_t empty = 1; empty < 8; empty++)
            check(run, call_new(op, empty & 1 ? 0 : 2, empty & 2 ? 0 : 3, empty & 4 ? 0 : 5));
}

void check_nan_and_infinity(run_function *run)
{
    static const float values[] = {NAN, -NAN, INFINITY, -INFINITY};
    static const int64_t widths[] = {1, 5, 83};
    for (enum op op = 0; op < N_OPS; op++) {
        for (size_t i = 0; i < COUNT(values) * COUNT(widths) * 2; i++) {
            float value = values[i / 2 % COUNT(values)];
            int64_t width = widths[i / 2 / COUNT(values)];

            /* In each column of a row in turn; then a whole row, both signs, and a clean row. */
            struct call call = call_new(op, width + 3, 9, width);
            call.biased = call.normalize = i % 2;
            int64_t row_size = call.tokens * width;
            for (int64_t at = 0; at < width; at++) {
                call.x[at * row_size + at % call.tokens * width + at] = value;
                call.x[width * row_size + at] = value;
                call.x[(width + 1) * row_size + at] = at % 2 ? value : -value;
            }
            check(run, call);

            call = call_new(op, 2, 2, width);
            call.scale[0] = call.bias[width - 1] = value;
            check(run, call);
        }
    }
}

/* Rows whose mean dwarfs their spread, and whose squares or differences no float holds. */
void check_extreme_values(run_function *run)
{
    static const double ranges[][2] = {
        {0, 0},        {0, 1},        {3, 5},        {0.1, 0.1},         {1e10, 1e10},
        {-100, 100},   {999, 1001},   {-1e4, -9990}, {1e6, 1e6 + 0.25},  {-1e-25, 1e-25},
        {-1e-3, 1e-3}, {-1e25, 1e25}, {1e30, 2e30},  {-FLT_MAX, FLT_MAX}};
    static const int64_t widths[] = {2, 37, 1024};
    for (enum op op = 0; op < N_OPS; op++) {
        for (size_t i = 0; i < COUNT(ranges) * COUNT(widths) * 2; i++) {
            const double *range = ranges[i / 2 % COUNT(ranges)];
            struct call call = call_new(op, 4, 3, widths[i / 2 / COUNT(ranges)]);
            fill(call.x, call.rows * call.tokens * call.width, range[0], range[1]);
            call.x[0] = 1e4F; /* one outlier, as transformers have */
            call.epsilon = i % 2 ? call.epsilon : 0;
            call.normalize = i % 2;
            check(run, call);
        }
    }
}

void check_masks(run_function *run)
{
    static const int64_t masks[][3] = {{0, 0, 0}, {0, 0, 1},  {1, 1, 1},
                                       {5, 0, 2}, {1, -1, 0}, {INT64_MAX, INT64_MAX, 1}};
    for (int normalize = 0; normalize < 2; normalize++) {
        struct call call = call_new(MEAN_POOL, COUNT(masks), 3, 21);
        memcpy(call.mask, masks, sizeof masks);
        call.normalize = normalize;
        check(run, call);
    }
}
