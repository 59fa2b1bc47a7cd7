/* The bundled ops as a user gets them: through libophost, a daemon and a worker. */
#include "cases.h"
#include "npy.h"

#include <math.h>

#define MINILM TEST_SOURCE_DIR "/examples/minilm"

static oph_connection *host;
static oph_op *ops[N_OPS];
static oph_error err;

static void start(void)
{
    /* Naming a folder, even one without plugins, makes sure of a private daemon. */
    const char *none = ".";
    REQUIRE_OK(oph_connect(OPH_CONNECT_OPTIONS(.plugins = &none, .n_plugins = 1, .threads = 3),
                           &host, &err));
    for (enum op op = 0; op < N_OPS; op++)
        REQUIRE_OK(oph_bind(host, op_names[op], NULL, 0, &ops[op], &err));
}

static void stop(void)
{
    for (enum op op = 0; op < N_OPS; op++)
        oph_op_free(ops[op]);
    oph_disconnect(host);
}

/* Sends an attribute only where it differs from the documented default. */
static void run(const struct call *call)
{
    oph_attr attr = {0};
    if ((call->op == LAYER_NORM || call->op == RMS_NORM) && call->epsilon != 1e-5)
        attr = (oph_attr){"epsilon", OPH_ATTR_FLOAT, {.f = call->epsilon}};
    if (call->op == MEAN_POOL && !call->normalize)
        attr = (oph_attr){"normalize", OPH_ATTR_BOOL, {.b = false}};
    oph_tensor *output = call->output;
    REQUIRE_OK(oph_execute(ops[call->op], call->inputs, call->n_inputs, &output, 1,
                           OPH_CALL_OPTIONS(.attrs = &attr, .n_attrs = attr.name != NULL), &err));
}

static case_function *const cases[] = {check_widths,         check_large_tensors,
                                       check_empty_tensors,  check_nan_and_infinity,
                                       check_extreme_values, check_masks};

TEST_EACH(results_match_the_reference, COUNT(cases))
{
    start();
    cases[_i](run);
    stop();
}

TEST(the_ops_need_no_compiler)
{
    setenv("PATH", test_path("nothing"), 1);
    setenv("CC", test_path("nothing/cc"), 1);
    start();
    check_masks(run);
    stop();
}

static oph_status call_on_axis(enum op op, int64_t axis, int32_t scale_rank, float out_y[8])
{
    static const float values[] = {1, 2, 4, 8, 16, 32, 64, 128};
    static const int64_t shape[] = {2, 2, 2};
    oph_tensor x = oph_tensor_wrap(values, OPH_FLOAT32, 3, shape);
    oph_tensor scale = oph_tensor_wrap(values, OPH_FLOAT32, scale_rank, shape);
    oph_tensor y = oph_tensor_wrap(out_y, OPH_FLOAT32, 3, shape);
    oph_attr attr = {"axis", OPH_ATTR_INT, {.i = axis}};
    return oph_execute(ops[op], (const oph_tensor *[]){&x, &scale}, op == SOFTMAX ? 1 : 2,
                       (oph_tensor *[]){&y}, 1, OPH_CALL_OPTIONS(.attrs = &attr, .n_attrs = 1),
                       &err);
}

TEST(each_axis_has_two_names_and_any_other_is_refused)
{
    static const int64_t others[] = {3, -4, INT64_MAX, INT64_MIN};
    start();
    for (enum op op = SOFTMAX; op <= RMS_NORM; op++) {
        float from_the_end[8] = {0}, from_the_start[8] = {1}, before = 0;
        for (size_t i = 0; i < COUNT(others); i++)
            REQUIRE_ERROR(call_on_axis(op, others[i], 1, from_the_end), OPH_INVALID_ARGUMENT,
                          "axis");
        for (int32_t rank = 1; rank <= 3; rank++) {
            REQUIRE_OK(call_on_axis(op, -rank, rank, from_the_end));
            REQUIRE_OK(call_on_axis(op, 3 - rank, rank, from_the_start));
            for (int i = 0; i < 8; i++)
                ck_assert_float_eq(from_the_end[i], from_the_start[i]);
            ck_assert_float_ne(from_the_end[0], before);
            before = from_the_end[0];
            if (op != SOFTMAX)
                REQUIRE_ERROR(call_on_axis(op, -rank, rank % 3 + 1, from_the_end),
                              OPH_INVALID_ARGUMENT, "scale");
        }
    }
    stop();
}

static oph_tensor load(const char *path, oph_spec *out_spec)
{
    void *data;
    REQUIRE_OK(oph_npy_load(path, out_spec, &data, &err));
    return oph_tensor_wrap(data, out_spec->dtype, out_spec->ndim, out_spec->shape);
}

TEST(mean_pool_gives_the_embeddings_of_minilms_own_pipeline)
{
    oph_spec specs[3];
    oph_tensor hidden = load(MINILM "/hidden.npy", &specs[0]),
               mask = load(MINILM "/mask.npy", &specs[1]);
    oph_tensor expected = load(MINILM "/embeddings.npy", &specs[2]), *pooled = NULL;
    start();
    REQUIRE_OK(oph_execute(ops[MEAN_POOL], (const oph_tensor *[]){&hidden, &mask}, 2, &pooled, 1,
                           NULL, &err));
    ck_assert_int_eq(pooled->ndim, 2);
    ck_assert_int_eq(pooled->shape[0], expected.shape[0]);
    ck_assert_int_eq(pooled->shape[1], 384);
    const float *got = pooled->data, *wanted = expected.data;
    for (int64_t i = 0; i < oph_size(&expected); i++)
        REQUIRE(fabsf(got[i] - wanted[i]) < 1e-6, "element %ld is %g, not %g", i, got[i],
                wanted[i]);
    oph_tensor_free(pooled);
    stop();
    free(hidden.data);
    free(mask.data);
    free(expected.data);
}
