/* Functions that know nothing of ophost, called from a manifest's `args`. */
#include "support/daemon.h"

static oph_error err;

static oph_op *define(const char *manifest, const char *name)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    REQUIRE_OK(oph_define(connection, manifest, NULL, &err));
    return test_bind(connection, name);
}

TEST(every_kind_of_argument_arrives)
{
    oph_op *op = define(
        "code: |\n"
        "  #include <ophost/op.h>\n"
        "  void show(char *text, oph_context *ctx, void *none, const float *x, const int64_t "
        "*shape,\n"
        "            const oph_tensor *tensor, const float *absent, int8_t a, uint16_t b, int c,\n"
        "            int64_t d, size_t e, float f, double g, bool h, const int *i, const double "
        "*j,\n"
        "            const char *k) {\n"
        "      snprintf(text, 200, \"%d %d %g %ld %d %d %d %d %d %ld %zu %g %g %d %d %g %s\",\n"
        "               oph_threads(ctx) > 0, !none, x[5], shape[1], tensor->ndim, !absent, a, b, "
        "c,\n"
        "               d, e, f, g, h, *i, *j, k); }\n"
        "ops:\n"
        "  show:\n"
        "    inputs: {x: 'float32[M, N]', extra: {type: 'float32[N]', optional: true}}\n"
        "    outputs: {text: 'uint8[200]'}\n"
        "    attrs: {scale: float = 1.5, on: bool = true, name: str = word}\n"
        "    args: ptr text, context, null, ptr x, shape x, tensor x, ptr extra, int8 -M,\n"
        "      uint16 65535, int M * N + 1, int64 1000000000000, size_t size(x), float scale,\n"
        "      double scale * 2, bool on, ref int N, ref double scale, str name\n",
        "show");
    float values[] = {0, 1, 2, 3, 4, 5.25F};
    oph_tensor x = oph_tensor_wrap(values, OPH_FLOAT32, SHAPE(2, 3)), *text = NULL;
    REQUIRE_OK(oph_execute(op, INPUTS(&x), &text, 1, NULL, &err));
    ck_assert_str_eq(text->data, "1 1 5.25 3 2 1 -2 65535 7 1000000000000 6 1.5 3 1 3 1.5 word");
    oph_tensor_free(text);
}

TEST(a_library_is_called_by_its_soname_and_returns_a_scalar)
{
    oph_op *op = define("library: libm.so.6\n"
                        "ops:\n"
                        "  scaled:\n"
                        "    function: ldexpf\n"
                        "    inputs: {x: 'uint8[N]'}\n"
                        "    outputs: {y: 'float32[]'}\n"
                        "    args: float 1.5, int8 N\n"
                        "    returns: float y\n",
                        "scaled");
    uint8_t bytes[128] = {0};
    oph_tensor x = oph_tensor_wrap(bytes, OPH_UINT8, SHAPE(4)), *y = NULL, *none = NULL;
    REQUIRE_OK(oph_execute(op, INPUTS(&x), &y, 1, NULL, &err));
    ck_assert_float_eq(*(float *)y->data, 24);
    oph_tensor_free(y);
    x.shape[0] = 128;
    REQUIRE_ERROR(oph_execute(op, INPUTS(&x), &none, 1, NULL, &err), OPH_INVALID_ARGUMENT, "128");
}

TEST(a_narrow_return_fills_only_its_own_bytes)
{
    oph_op *op = define("code: 'short minus(void) { return -3; }'\n"
                        "ops: {minus: {outputs: {y: 'int16[]'}, args: '', returns: int16 y}}\n",
                        "minus");
    int16_t values[] = {1, 1, 1};
    oph_tensor y = oph_tensor_wrap(values + 1, OPH_INT16, 0, NULL);
    REQUIRE_OK(oph_execute(op, NULL, 0, (oph_tensor *[]){&y}, 1, NULL, &err));
    ck_assert(values[0] == 1 && values[1] == -3 && values[2] == 1);
}

TEST(a_status_that_is_not_zero_fails_the_call)
{
    oph_op *op = define("code: 'int check(long *x, long *y) { *y = 8; return *x; }'\n"
                        "ops:\n"
                        "  check:\n"
                        "    inputs: {x: 'int64[]'}\n"
                        "    outputs: {y: 'int64[]'}\n"
                        "    args: ptr x, ptr y\n"
                        "    returns: status\n",
                        "check");
    ck_assert_int_eq(test_result(op, 0), 8);
    REQUIRE_ERROR(test_call(op, 5, NULL, NULL, &err), OPH_OP_FAILED, "status 5");
}

TEST(the_most_tensors_of_the_highest_rank_fit_in_a_call)
{
    char *manifest = "code: 'void last(const float *x, float *y) { *y = x[63]; }'\n"
                     "ops:\n  last:\n    args: ptr x62, ptr y\n    outputs: {y: 'float32[...]'}\n"
                     "    inputs:\n";
    static float values[OPH_MAX_TENSORS][64];
    int64_t shape[OPH_MAX_RANK];
    for (size_t i = 0; i < OPH_MAX_RANK; i++)
        shape[i] = i ? 1 : 64;
    oph_tensor tensors[OPH_MAX_TENSORS], *y = NULL;
    const oph_tensor *inputs[OPH_MAX_TENSORS];
    for (size_t i = 0; i < OPH_MAX_TENSORS - 1; i++) {
        manifest = test_format("%s      x%zu: float32[...]\n", manifest, i);
        values[i][63] = (float)i;
        tensors[i] = oph_tensor_wrap(values[i], OPH_FLOAT32, OPH_MAX_RANK, shape);
        inputs[i] = &tensors[i];
    }
    REQUIRE_OK(
        oph_execute(define(manifest, "last"), inputs, OPH_MAX_TENSORS - 1, &y, 1, NULL, &err));
    ck_assert_float_eq(*(float *)y->data, 62);
    oph_tensor_free(y);
}
