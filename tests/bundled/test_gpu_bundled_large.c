/* The CUDA kernels on tensors that are too large for the stand-in to interpret. */
#include "on_gpu.h"

#include "support/daemon.h"

static oph_connection *host;
static oph_error err;

static bool start(void)
{
    if (!getenv("OPHOST_TEST_GPU")) {
        test_skip("it needs a real GPU: see `make test-gpu`");
        return false;
    }
    host = gpu_start();
    return true;
}

TEST_EACH(millions_of_elements_match, 4)
{
    static const int64_t shapes[][3] = {{1, 3000001, 1}, {300, 40000, 1}, {1000003, 3, 1},
                                        {4099, 1024, 1}, {1, 1000003, 3}, {3, 1000, 1001}};
    const oph_dtype dtype = (oph_dtype[]){OPH_FLOAT32, OPH_BFLOAT16, OPH_FLOAT16, OPH_FLOAT64}[_i];
    if (!start())
        return;
    for (enum op op = SOFTMAX; op <= BIAS_GELU; op++)
        for (size_t i = 0; i < COUNT(shapes); i++)
            if (op == SOFTMAX || shapes[i][2] == 1)
                trial_check(trial_new(op, dtype, shapes[i][0], shapes[i][1], shapes[i][2]));
}

static oph_tensor *gpu_halves(int32_t ndim, const int64_t *shape)
{
    oph_tensor *tensor = NULL;
    REQUIRE_OK(oph_tensor_new_on(host, "cuda", OPH_FLOAT16, ndim, shape, &tensor, &err));
    return tensor;
}

/* Borrows shape, which says how many rows. */
static oph_tensor rows_of(const oph_tensor *tensor, int64_t first, const int64_t *shape)
{
    oph_tensor view = *tensor;
    view.shape = (int64_t *)shape;
    view.data = (uint16_t *)view.data + first * (oph_size(tensor) / tensor->shape[0]);
    return view;
}

static void execute(enum op op, const oph_tensor *x, const oph_tensor *weights, oph_tensor *y)
{
    const oph_attr axis = {"axis", OPH_ATTR_INT, {.i = 1}};
    REQUIRE_OK(oph_execute(gpu_op(op), (const oph_tensor *[]){x, weights}, op == SOFTMAX ? 1 : 2,
                           &y, 1, OPH_CALL_OPTIONS(.attrs = &axis, .n_attrs = op != BIAS_GELU),
                           &err));
}

/* The last rows, past element 2^32, must come out as they do alone. There are enough of them to be
 * planned in the same way. */
TEST_EACH(positions_do_not_wrap_at_32_bits, 5)
{
    static const struct {
        enum op op;
        int64_t length, inner;
    } cases[] = {{SOFTMAX, 1024, 1},
                 {SOFTMAX, 64, 64},
                 {LAYER_NORM, 1001, 1},
                 {RMS_NORM, 40000, 1},
                 {BIAS_GELU, 1000, 1}};
    if (!start())
        return;
    const int64_t length = cases[_i].length, inner = cases[_i].inner, n_last = 256;
    const int64_t first = (1LL << 32) / (length * inner) + 1, last[] = {n_last, length, inner};
    const int32_t rank = inner == 1 ? 2 : 3;
    oph_tensor *x = gpu_halves(rank, (int64_t[]){first + n_last, length, inner});
    oph_tensor *y = gpu_halves(rank, x->shape), *alone = gpu_halves(rank, last);
    oph_tensor x_end = rows_of(x, first, last), y_end = rows_of(y, first, last);
    oph_tensor weights = oph_tensor_wrap(x_end.data, OPH_FLOAT16, 1, &length);
    weights.device = x->device;

    oph_tensor got = guarded_tensor(OPH_FLOAT16, rank, last);
    oph_tensor expected = guarded_tensor(OPH_FLOAT16, rank, last);
    for (int64_t i = 0; i < oph_size(&got); i++)
        element_set(OPH_FLOAT16, got.data, i, uniform(-6, 6));
    REQUIRE_OK(oph_tensor_copy(host, &x_end, &got, NULL, &err));
    execute(cases[_i].op, x, &weights, y);
    execute(cases[_i].op, &x_end, &weights, alone);
    REQUIRE_OK(oph_tensor_copy(host, &got, &y_end, NULL, &err));
    REQUIRE_OK(oph_tensor_copy(host, &expected, alone, NULL, &err));
    REQUIRE(memcmp(got.data, expected.data, (size_t)oph_size(&got) * 2) == 0,
            "%s gives other results at the end of a large tensor", op_names[cases[_i].op]);
    oph_tensor_free(x);
    oph_tensor_free(y);
    oph_tensor_free(alone);
}
