/* The normalising ops in the other dtypes, and softmax down columns, through each path. */
#include "paths.h"

#include <math.h>

#define N_DTYPES 4

static oph_dtype dtype;
static bool by_columns;

static bool prepare(int index, bool columns)
{
    dtype = (oph_dtype[]){OPH_FLOAT16, OPH_BFLOAT16, OPH_FLOAT64, OPH_FLOAT32}[index / N_PATHS];
    by_columns = columns;
    return choose(index % N_PATHS);
}

/* Where element i of the call's own tensor lies in the one that the op gets. */
static int64_t place_of(const struct call *call, int64_t i)
{
    return by_columns ? i % call->width * call->rows + i / call->width : i;
}

/* Gives the op a copy of each tensor in this dtype. `out` gets the result. */
static void run_as(oph_dtype as, const struct call *call, float *out)
{
    struct call copy = *call;
    const int64_t turned[] = {call->width, call->rows};
    oph_tensor inputs[3], output = guarded_tensor(as, 2, by_columns ? turned : call->output->shape);
    for (size_t i = 0; i < call->n_inputs; i++) {
        const oph_tensor *own = call->inputs[i];
        if (!own || own->dtype.code == OPH_CODE_INT)
            continue;
        inputs[i] = guarded_tensor(as, own->ndim, by_columns ? turned : own->shape);
        copy.inputs[i] = &inputs[i];
        float *values = own->data;
        for (int64_t at = 0, size = oph_size(own); at < size; at++) {
            element_set(as, inputs[i].data, place_of(call, at), values[at]);
            values[at] = (float)element_get(as, inputs[i].data, place_of(call, at));
        }
    }
    copy.output = &output;
    copy.axis = by_columns ? 0 : -1;
    REQUIRE(call_op(&copy) == 0, "%s failed", op_names[call->op]);
    for (int64_t at = 0; at < call->rows * call->width; at++)
        out[at] = (float)element_get(as, output.data, place_of(call, at));
    for (size_t i = 0; i < call->n_inputs; i++)
        if (copy.inputs[i] != call->inputs[i])
            guarded_tensor_free(copy.inputs[i]);
    guarded_tensor_free(&output);
}

static void require_rounded(float got, float wide)
{
    double room;
    element_set(dtype, &room, 0, wide);
    double expected = element_get(dtype, &room, 0);
    REQUIRE(got == expected || (isnan(got) && isnan(expected)), "%s: %a became %a, not %a",
            chosen->name, wide, got, expected);
}

/* A 16-bit result is the float32 one, which the caller checks, rounded once. */
static void run(const struct call *call)
{
    if (by_columns && call->op != SOFTMAX) {
        REQUIRE(call_op(call) == 0, "%s failed", op_names[call->op]);
    } else if (dtype.bits > 16) {
        run_as(dtype, call, call->y);
    } else {
        float *narrow = calloc((size_t)(call->rows * call->width) + 1, sizeof *narrow);
        run_as(dtype, call, narrow);
        run_as(OPH_FLOAT32, call, call->y);
        for (int64_t i = 0; i < call->rows * call->width; i++)
            require_rounded(narrow[i], call->y[i]);
        free(narrow);
    }
}

static void check_small_tensors(void)
{
    check_widths(run);
    check_empty_tensors(run);
    check_nan_and_infinity(run);
    check_masks(run);
}

TEST_EACH(every_dtype_matches_the_reference, (N_DTYPES - 1) * N_PATHS)
{
    if (prepare(_i, false))
        check_small_tensors();
}

TEST_EACH(softmax_down_columns_matches_the_reference, N_DTYPES *N_PATHS)
{
    if (prepare(_i, true))
        check_small_tensors();
}

/* The splitting is the same on every path, so each dtype takes another. */
TEST_EACH(large_tensors_are_split_and_keep_their_precision, 2 * N_DTYPES - 1)
{
    if (prepare(_i % N_DTYPES * N_PATHS + _i % N_PATHS, _i < N_DTYPES))
        check_large_tensors(run);
}

/* Each term but the first is under half of the sum's last bit, so a plain sum would drop them all.
 * Other columns hold what must not leak from one to the next through the compensation. */
TEST_EACH(a_long_float64_column_loses_no_small_terms, N_PATHS)
{
    enum {
        LENGTH = 100003,
        COLUMNS = 19,
        WITH_NAN = 1,
        WITH_ZEROS = 2
    };
    if (!choose(_i))
        return;
    const int64_t shape[] = {LENGTH, COLUMNS};
    oph_tensor x = guarded_tensor(OPH_FLOAT64, 2, shape), y = guarded_tensor(OPH_FLOAT64, 2, shape);
    double(*in)[COLUMNS] = x.data, (*out)[COLUMNS] = y.data;
    for (int row = 0; row < LENGTH; row++)
        for (int i = 0; i < COLUMNS; i++)
            in[row][i] = !row ? 0 : i == WITH_ZEROS ? -INFINITY : -37 - i / 32.0;
    in[LENGTH / 2][WITH_NAN] = NAN;
    ck_assert_int_eq(
        call_op(&(struct call){.op = SOFTMAX, .inputs = {&x}, .n_inputs = 1, .output = &y}), 0);
    for (int i = 0; i < COLUMNS; i++) {
        double term = exp(in[1][i]), sum = 1 + (LENGTH - 1) * term;
        REQUIRE(i == WITH_NAN ? isnan(out[0][i]) && isnan(out[LENGTH - 1][i])
                              : fabs(out[0][i] * sum - 1) < 1e-15 &&
                                    fabs(out[LENGTH - 1][i] * sum - term) <= 1e-14 * term,
                "%s: column %d starts with %.17g, not %.17g", chosen->name, i, out[0][i], 1 / sum);
    }
    guarded_tensor_free(&x);
    guarded_tensor_free(&y);
}

/* The terms repeat, so the roundings of one running sum would all lean the same way. */
TEST_EACH(a_long_float64_row_keeps_its_precision, N_PATHS)
{
    const int64_t width = 500001, shape[] = {1, width};
    if (!choose(_i))
        return;
    oph_tensor x = guarded_tensor(OPH_FLOAT64, 2, shape), y = guarded_tensor(OPH_FLOAT64, 2, shape);
    oph_tensor scale = guarded_tensor(OPH_FLOAT64, 1, &width);
    for (int64_t i = 0; i < width; i++) {
        ((double *)x.data)[i] = i % 3 ? -0.1 : 0.2;
        ((double *)scale.data)[i] = 1;
    }
    for (enum op op = SOFTMAX; op <= RMS_NORM; op++) {
        ck_assert_int_eq(
            call_op(&(struct call){.op = op, .inputs = {&x, &scale}, .output = &y, .axis = -1}), 0);
        double got = *(double *)y.data;
        double expected = op == SOFTMAX ? 3 / (1 + 2 * exp(-0.3)) / (double)width : M_SQRT2;
        REQUIRE(fabs(got / expected - 1) < 1e-14, "%s: %s gave %.17g, not %.17g", chosen->name,
                op_names[op], got, expected);
    }
    guarded_tensor_free(&x);
    guarded_tensor_free(&y);
    guarded_tensor_free(&scale);
}

TEST_EACH(vectors_convert_every_16_bit_float_and_round_as_op_h_does, 2 * N_PATHS)
{
    if (!prepare(_i, false))
        return;
    enum oph_element element = _i < N_PATHS ? OPH_HALF : OPH_BRAIN;
    static uint16_t narrow[3 << 20];
    static float wide[COUNT(narrow)];
    for (int i = 0; i <= UINT16_MAX; i++)
        narrow[i] = (uint16_t)i;
    chosen->path->widen(element, narrow, wide, UINT16_MAX + 1);
    for (int i = 0; i <= UINT16_MAX; i++)
        require_rounded(wide[i], (float)element_get(dtype, narrow, i));

    /* All that can be kept and the bit that rounds, above no lower bits, the least and all. */
    for (uint32_t i = 0; i < COUNT(wide); i++)
        wide[i] = oph_float_of_bits(i / 3 << 12 | (i % 3 == 2 ? 0xfff : i % 3));
    chosen->path->narrow(element, wide, narrow, COUNT(wide));
    for (uint32_t i = 0; i < COUNT(wide); i++)
        require_rounded((float)element_get(dtype, narrow, i), wide[i]);
}
