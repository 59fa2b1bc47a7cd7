/* The bundled ops' CUDA kernels, through libophost, a daemon and a worker. The sizes lie on both
 * sides of each choice in plugins/bundled/cuda/plan.c. */
#include "on_gpu.h"

#include "support/daemon.h"

#include <float.h>
#include <math.h>
#include <pthread.h>

#define N_DTYPES 4

static oph_dtype dtype;
static int64_t pack, most_singles, most_packed, least_part; /* in elements */

static oph_connection *start(int index)
{
    dtype = (oph_dtype[]){OPH_FLOAT32, OPH_BFLOAT16, OPH_FLOAT16, OPH_FLOAT64}[index];
    pack = 128 / dtype.bits;
    most_singles = dtype.bits == 64 ? 8192 : 16384;
    most_packed = least_part = 4096 * pack;
    return gpu_start();
}

static void check_shape(enum op op, int64_t outer, int64_t length, int64_t inner)
{
    trial_check(trial_new(op, dtype, outer, length, inner));
}

TEST_EACH(rows_that_a_warp_or_less_holds_match, N_DTYPES)
{
    static const int64_t widths[] = {1,  2,  3,  4,   5,   8,   9,   16,  17,
                                     24, 33, 64, 100, 128, 255, 256, 384, 511};
    start(_i);
    for (enum op op = SOFTMAX; op <= BIAS_GELU; op++) {
        for (size_t i = 0; i < COUNT(widths); i++) {
            /* More than one block, and the last not full. */
            struct trial trial = trial_new(op, dtype, widths[i] < 100 ? 131 : 19, widths[i], 1);
            trial.biased &= op == BIAS_GELU || i % 3;
            trial.epsilon = i % 2 ? 0.25 : trial.epsilon;
            trial_check(trial);
        }
    }
}

TEST_EACH(rows_that_a_block_holds_match, N_DTYPES)
{
    start(_i);
    for (enum op op = SOFTMAX; op <= BIAS_GELU; op++) {
        check_shape(op, 3, 129 * pack, 1);
        check_shape(op, 3, 1031, 1);
        check_shape(op, 1, most_singles - 1, 1);
        check_shape(op, 1, most_packed, 1);
    }
}

TEST_EACH(longer_rows_match_whole_and_in_parts, N_DTYPES)
{
    start(_i);
    for (enum op op = SOFTMAX; op <= RMS_NORM; op++) {
        check_shape(op, 2, most_singles + 1, 1);
        check_shape(op, 1, most_packed + pack, 1);
        check_shape(op, 2, 2 * least_part + 3, 1);
        check_shape(op, 1, 3 * least_part + 9 * pack, 1);
    }
}

TEST_EACH(every_axis_matches, N_DTYPES)
{
    static const int64_t shapes[][3] = {{3, 1, 5},   {2, 4, 300}, {70, 3, 7},   {3, 5, 33},
                                        {2, 16, 40}, {2, 70, 3},  {1, 513, 33}, {1, 8200, 2}};
    start(_i);
    for (size_t i = 0; i < COUNT(shapes); i++)
        check_shape(SOFTMAX, shapes[i][0], shapes[i][1], shapes[i][2]);
    check_shape(LAYER_NORM, 3, 5, 33);
    check_shape(RMS_NORM, 3, 6, 32);
}

TEST_EACH(each_tensor_need_be_aligned_only_to_its_element, N_DTYPES)
{
    start(_i);
    for (enum op op = SOFTMAX; op <= BIAS_GELU; op++) {
        for (int tensor = 0; tensor < 4; tensor++) {
            struct trial trial = trial_new(op, dtype, 3, 64, 1);
            trial.skewed = 1U << tensor;
            trial_check(trial);
        }
    }
    struct trial in_parts = trial_new(_i % 2 ? SOFTMAX : LAYER_NORM, dtype, 1, 2 * least_part, 1);
    in_parts.skewed = 15;
    trial_check(in_parts);
}

TEST(empty_tensors_are_taken)
{
    start(0);
    for (enum op op = SOFTMAX; op <= BIAS_GELU; op++)
        for (int empty = 1; empty < (op == BIAS_GELU ? 4 : 8); empty++)
            check_shape(op, empty & 1 ? 0 : 2, empty & 2 ? 0 : 3, !(empty & 4));
}

static void fill(struct trial *trial, int64_t line, int64_t begin, int64_t end, double value)
{
    for (int64_t at = begin; at < end; at++)
        trial->x[(line / trial->inner * trial->length + at) * trial->inner + line % trial->inner] =
            value;
}

/* Each line gets its own kind, so one that spoils its neighbour shows too. */
static void check_special_lines(enum op op, int64_t outer, int64_t length, int64_t inner)
{
    const struct {
        int64_t begin, end;
        double value;
    } kinds[] = {{0, length - 1, -INFINITY},
                 {length / 2, length / 2 + 1, INFINITY},
                 {length - 1, length, NAN},
                 {0, length, -INFINITY},
                 {0, 0, 0},
                 {0, 1, NAN},
                 {0, 1, INFINITY},
                 {length - 1, length, -INFINITY}};
    struct trial trial = trial_new(op, dtype, outer, length, inner);
    for (int64_t i = 0; i < outer * inner; i++)
        fill(&trial, i, kinds[i].begin, kinds[i].end, kinds[i].value);
    trial_check(trial);
}

TEST_EACH(nan_and_infinity_go_where_they_do_on_the_cpu, N_DTYPES)
{
    static const int64_t widths[] = {1, 5, 32, 83, 1032};
    start(_i);
    for (size_t i = 0; i < COUNT(widths); i++) {
        for (enum op op = SOFTMAX; op <= BIAS_GELU; op++)
            check_special_lines(op, 8, widths[i], 1);
        check_special_lines(SOFTMAX, 2, widths[i], 4);
    }
}

TEST_EACH(nan_and_infinity_cross_the_parts_of_a_row, 2)
{
    start(_i * 3);
    for (enum op op = SOFTMAX; op <= RMS_NORM; op++)
        check_special_lines(op, 4, 2 * least_part, 1);
    check_special_lines(SOFTMAX, 1, most_singles + 1, 2);
}

/* The values lie within 6 * spread of the mean. */
static const struct range {
    double mean, spread, epsilon;
} ranges[] = {{1e6, 0.02, 0},  {0, FLT_MAX / 6, 1e-5}, {0, 1e-41, 0},      {1e30, 0, 1e-60},
              {0, 1, 1e-5},    {1e30, 1e28, 1e-5},     {1e-20, 1e-26, 0},  {1e10, 0, 0},
              {-1e4, 1, 1e-5}, {0, 1e-25, 1e-50},      {1e-3, 1e-9, 1e-5}, {0, 0, 0}};

/* Row i has the range `first + i`. */
static void check_ranges(enum op op, int64_t n_rows, int64_t width, size_t first)
{
    struct trial trial = trial_new(op, dtype, n_rows, width, 1);
    for (int64_t i = 0; i < n_rows * width; i++) {
        const struct range *range = &ranges[(first + (size_t)(i / width)) % COUNT(ranges)];
        trial.x[i] = range->mean + trial.x[i] * range->spread;
    }
    trial.epsilon = ranges[first].epsilon;
    trial_check(trial);
}

TEST_EACH(large_means_and_squares_that_no_float_holds_match, N_DTYPES)
{
    static const int64_t widths[] = {7, 37, 64, 1032};
    start(_i);
    for (enum op op = SOFTMAX; op <= RMS_NORM; op++)
        for (size_t i = 0; i < COUNT(ranges) * COUNT(widths); i++)
            check_ranges(op, 3, widths[i % COUNT(widths)], i / COUNT(widths));
}

TEST_EACH(long_rows_keep_their_precision, 3)
{
    start(0);
    for (size_t i = 0; i < 4; i++)
        check_ranges((enum op)_i, 1, 2 * least_part, i);

    /* The maximum keeps moving, and the first element is far from the mean. */
    struct trial trial = trial_new((enum op)_i, dtype, 1, 2 * least_part - 1, 1);
    for (int64_t i = 0; i < trial.length; i++)
        trial.x[i] = i ? 20 * (double)i / (double)trial.length : -1e6;
    trial_check(trial);
}

static void run_staged(const struct call *call)
{
    const oph_attr epsilon = {"epsilon", OPH_ATTR_FLOAT, {.f = call->epsilon}};
    const oph_attr normalize = {"normalize", OPH_ATTR_BOOL, {.b = call->normalize}};
    const bool pool = call->op == MEAN_POOL;
    oph_error err;
    REQUIRE_OK(oph_execute(
        gpu_op(call->op), call->inputs, call->n_inputs, (oph_tensor *[]){call->output}, 1,
        OPH_CALL_OPTIONS(.device = pool ? "cpu" : "cuda", .attrs = pool ? &normalize : &epsilon,
                         .n_attrs = call->op != SOFTMAX && call->op != BIAS_GELU),
        &err));
}

TEST(host_tensors_pass_the_cpus_own_cases)
{
    start(0);
    check_empty_tensors(run_staged);
    check_nan_and_infinity(run_staged);
    check_extreme_values(run_staged);
}

static void *check_every_op(void *device)
{
    for (enum op op = SOFTMAX; op <= BIAS_GELU; op++) {
        struct trial trial = trial_new(op, dtype, 5, 96, 1);
        trial.device = device;
        trial_check(trial);
    }
    return NULL;
}

TEST(threads_may_make_their_first_calls_at_once_on_each_gpu)
{
    oph_tensor *probe = NULL;
    oph_connection *host = start(0);
    bool has_two = oph_tensor_new_on(host, "cuda:1", dtype, SHAPE(1), &probe, NULL) == OPH_OK;
    oph_tensor_free(probe);
    if (!has_two)
        test_skip("there is no second GPU, so all threads use the first");
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        ck_assert_int_eq(
            pthread_create(&threads[i], NULL, check_every_op, has_two && i % 2 ? "cuda:1" : "cuda"),
            0);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}
