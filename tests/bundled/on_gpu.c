/* Runs a bundled op on CUDA between guard bytes, and compares the result with the CPU's. */
#include "on_gpu.h"

#include "support/daemon.h"

#include <dlfcn.h>
#include <float.h>
#include <math.h>

#define STANDIN_FOLDER TEST_BUILD_DIR "/tests/cuda-standin"

/* A guard is NaN in every dtype, so that reading one shows as well as writing one. */
#define GUARD_BYTES 256
#define GUARD_BYTE 0xff

enum {
    X,
    SCALE,
    BIAS,
    Y,
    N_TENSORS
};

static oph_connection *host;
static oph_op *ops[N_OPS];

/* This process has read LD_LIBRARY_PATH already, but a library that is loaded is found by name. */
static void use_standin(void)
{
    setenv("LD_LIBRARY_PATH", STANDIN_FOLDER, 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    REQUIRE(dlopen(STANDIN_FOLDER "/libcuda.so.1", RTLD_NOW), "%s", dlerror());
}

oph_connection *gpu_start(void)
{
    if (!getenv("OPHOST_TEST_GPU"))
        use_standin();
    host = test_connect_private(".");
    for (enum op op = 0; op < N_OPS; op++)
        ops[op] = test_bind(host, op_names[op]);
    return host;
}

oph_op *gpu_op(enum op op)
{
    return ops[op];
}

/* All 53 bits are random, so that float64 is not let off with what a float holds. */
static double *values_new(int64_t count, double bound)
{
    static _Thread_local uint64_t seed = 1;
    double *values = calloc((size_t)count + 1, sizeof *values);
    REQUIRE(values, "no memory");
    for (int64_t i = 0; i < count; i++)
        values[i] = bound * ((double)test_random(&seed) * 0x1p-52 - 1);
    return values;
}

struct trial trial_new(enum op op, oph_dtype dtype, int64_t outer, int64_t length, int64_t inner)
{
    return (struct trial){.op = op,
                          .dtype = dtype,
                          .outer = outer,
                          .length = length,
                          .inner = inner,
                          .x = values_new(outer * length * inner, 6),
                          .scale = values_new(length * inner, 2),
                          .bias = values_new(length * inner, 1),
                          .epsilon = 1e-5,
                          .biased = op == LAYER_NORM || op == BIAS_GELU,
                          .device = "cuda"};
}

static void execute(const struct trial *trial, oph_tensor tensors[N_TENSORS])
{
    const oph_attr attrs[] = {{"axis", OPH_ATTR_INT, {.i = 1}},
                              {"epsilon", OPH_ATTR_FLOAT, {.f = trial->epsilon}}};
    const bool gelu = trial->op == BIAS_GELU, softmax = trial->op == SOFTMAX;
    const oph_tensor *inputs[] = {&tensors[X], &tensors[gelu ? BIAS : SCALE], &tensors[BIAS]};
    oph_error err;
    REQUIRE_OK(oph_execute(ops[trial->op], inputs, softmax ? 1 : 2 + (!gelu && trial->biased),
                           (oph_tensor *[]){&tensors[Y]}, 1,
                           OPH_CALL_OPTIONS(.attrs = attrs, .n_attrs = gelu ? 0 : 2 - softmax),
                           &err));
}

static double rounded(oph_dtype dtype, double value)
{
    double room;
    element_set(dtype, &room, 0, value);
    return element_get(dtype, &room, 0);
}

/* The error that docs/bundled-ops.md allows at element i, whose exact result is y. */
static double allowance(const struct trial *trial, int64_t i, double y)
{
    const bool wide = trial->dtype.bits == 64;
    const double part = wide ? 1e-14 : 2e-6, least = wide ? DBL_MIN : FLT_MIN;
    const int64_t column = i % (trial->length * trial->inner);
    const double bias = trial->biased ? trial->bias[column] : 0;
    double size = fabs(y);
    if (trial->op == SOFTMAX && y > 0) /* x is at most -log(y) below the maximum */
        size *= 1 - log(y) * (wide ? 0x1p-53 : 0x1p-24) / part;
    if (trial->op == LAYER_NORM)
        size = fabs(trial->scale[column]) + fabs(y - bias) + fabs(bias);
    if (trial->op == BIAS_GELU)
        size = fmax(size, fmin(fabs(trial->x[i] + bias), 1));
    return isinf(y) ? 0 : part * size + least;
}

/* A 16-bit result must be the rounding of some value that float32 is allowed. */
static void compare(const struct trial *trial, const oph_tensor *y, const double *expected)
{
    for (int64_t i = 0, size = oph_size(y); i < size; i++) {
        double got = element_get(y->dtype, y->data, i), error = allowance(trial, i, expected[i]);
        bool agrees = isnan(expected[i]) ? isnan(got)
                                         : got >= rounded(y->dtype, expected[i] - error) &&
                                               got <= rounded(y->dtype, expected[i] + error);
        REQUIRE(agrees, "%s of %s%d[%ld, %ld, %ld], skew %u, epsilon %g, at %ld: %.17g, not %.17g",
                op_names[trial->op], y->dtype.code == OPH_CODE_BFLOAT ? "bfloat" : "float",
                y->dtype.bits, trial->outer, trial->length, trial->inner, trial->skewed,
                trial->epsilon, i, got, expected[i]);
    }
}

/* The tensors lie in one block with guards around each, which goes to the GPU and comes back. */
static void check_on_gpu(const struct trial *trial, const oph_tensor wide[N_TENSORS])
{
    const int64_t element_bytes = trial->dtype.bits / 8;
    int64_t starts[N_TENSORS], size = GUARD_BYTES;
    for (int i = 0; i < N_TENSORS; i++) {
        starts[i] = size + (trial->skewed >> i & 1) * element_bytes;
        size += (oph_size(&wide[i]) * element_bytes / GUARD_BYTES + 3) * GUARD_BYTES;
    }
    char *before = malloc(2 * (size_t)size), *after = before + size;
    REQUIRE(before, "no memory");
    memset(before, GUARD_BYTE, (size_t)size);
    for (int i = 0; i < Y; i++)
        for (int64_t at = 0, count = oph_size(&wide[i]); at < count; at++)
            element_set(trial->dtype, before + starts[i], at, ((double *)wide[i].data)[at]);
    /* Not NaN, so that a NaN that is expected must have been written. */
    memset(before + starts[Y], 0x5a, (size_t)(oph_size(&wide[Y]) * element_bytes));

    oph_error err;
    oph_tensor *block, views[N_TENSORS], copy = oph_tensor_wrap(before, OPH_UINT8, 1, &size);
    REQUIRE_OK(oph_tensor_new_on(host, trial->device, OPH_UINT8, 1, &size, &block, &err));
    REQUIRE_OK(oph_tensor_copy(host, block, &copy, NULL, &err));
    for (int i = 0; i < N_TENSORS; i++) {
        views[i] = oph_tensor_wrap((char *)block->data + starts[i], trial->dtype, wide[i].ndim,
                                   wide[i].shape);
        views[i].device = block->device;
    }
    execute(trial, views);
    copy.data = after;
    REQUIRE_OK(oph_tensor_copy(host, &copy, block, NULL, &err));
    oph_tensor_free(block);

    views[Y].data = after + starts[Y];
    compare(trial, &views[Y], wide[Y].data);
    memcpy(before + starts[Y], views[Y].data, (size_t)(oph_size(&wide[Y]) * element_bytes));
    REQUIRE(memcmp(before, after, (size_t)size) == 0, "%s of [%ld, %ld, %ld] wrote outside y",
            op_names[trial->op], trial->outer, trial->length, trial->inner);
    free(before);
}

/* The CPU computes in float64 from the same values, so all of the error is the GPU's. */
void trial_check(struct trial trial)
{
    const int64_t shape[] = {trial.outer, trial.length, trial.inner};
    const int32_t rank = trial.op == BIAS_GELU ? 2 : 3;
    double *expected = values_new(trial.outer * trial.length * trial.inner, 0);
    oph_tensor wide[] = {oph_tensor_wrap(trial.x, OPH_FLOAT64, rank, shape),
                         oph_tensor_wrap(trial.scale, OPH_FLOAT64, rank - 1, shape + 1),
                         oph_tensor_wrap(trial.bias, OPH_FLOAT64, rank - 1, shape + 1),
                         oph_tensor_wrap(expected, OPH_FLOAT64, rank, shape)};
    for (int i = 0; i < Y; i++) {
        double *values = wide[i].data;
        for (int64_t at = 0, count = oph_size(&wide[i]); at < count; at++)
            values[at] = rounded(trial.dtype, values[at]);
    }
    execute(&trial, wide);
    check_on_gpu(&trial, wide);
    for (int i = 0; i < N_TENSORS; i++)
        free(wide[i].data);
}
