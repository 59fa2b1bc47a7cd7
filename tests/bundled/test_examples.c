/* The example plugins and hello.c, through a daemon. */
#include <ophost/ophost.h>

#include "support/test.h"

#include <math.h>

static oph_connection *host;
static oph_op *op;
static oph_error err;

static void start(const char *plugin, const char *name)
{
    const char *plugins = test_format(TEST_SOURCE_DIR "/examples/plugins/%s", plugin);
    REQUIRE_OK(oph_connect(OPH_CONNECT_OPTIONS(.plugins = &plugins, .n_plugins = 1), &host, &err));
    REQUIRE_OK(oph_bind(host, name, NULL, 0, &op, &err));
}

static void stop(void)
{
    oph_op_free(op);
    oph_disconnect(host);
}

#define TENSOR(data, dtype, ...)                                                                   \
    oph_tensor_wrap(data, dtype, COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* attr_name may be NULL. */
static oph_status call(oph_tensor a, oph_tensor b, oph_tensor result, const char *attr_name,
                       double attr_value)
{
    oph_attr attr = {attr_name, OPH_ATTR_FLOAT, {.f = attr_value}};
    return oph_execute(op, (const oph_tensor *[]){&a, &b}, 2, (oph_tensor *[]){&result}, 1,
                       OPH_CALL_OPTIONS(.attrs = &attr, .n_attrs = attr_name != NULL), &err);
}

static void require_floats(const float *got, const float *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        REQUIRE(fabsf(got[i] - expected[i]) < 1e-6, "element %zu is %g, not %g", i, got[i],
                expected[i]);
}

TEST(scale_rows_serves_both_dtypes)
{
    start("scale_rows", "scale_rows");
    float x[] = {1, 2, 3, 4, 5, 6}, weight[] = {1, 10, -1}, y[6];
    REQUIRE_OK(call(TENSOR(x, OPH_FLOAT32, 2, 1, 3), TENSOR(weight, OPH_FLOAT32, 3),
                    TENSOR(y, OPH_FLOAT32, 2, 1, 3), "factor", 2));
    require_floats(y, (float[]){2, 40, -6, 8, 100, -12}, 6);

    double wide[] = {1e100, 1 + 0x1p-40}, wide_weight[] = {2, 4}, wide_y[2];
    REQUIRE_OK(call(TENSOR(wide, OPH_FLOAT64, 2), TENSOR(wide_weight, OPH_FLOAT64, 2),
                    TENSOR(wide_y, OPH_FLOAT64, 2), NULL, 0));
    ck_assert_double_eq(wide_y[0], 2e100);
    ck_assert_double_eq(wide_y[1], 4 + 0x1p-38);
    stop();
}

TEST(scale_rows_refuses_a_factor_of_zero_and_takes_empty_rows)
{
    start("scale_rows", "scale_rows");
    float x[] = {1}, y[1];
    REQUIRE_ERROR(call(TENSOR(x, OPH_FLOAT32, 1), TENSOR(x, OPH_FLOAT32, 1),
                       TENSOR(y, OPH_FLOAT32, 1), "factor", 0),
                  OPH_INVALID_ARGUMENT, "a factor of 0");
    REQUIRE_OK(call(TENSOR(x, OPH_FLOAT32, 2, 0), TENSOR(x, OPH_FLOAT32, 0),
                    TENSOR(y, OPH_FLOAT32, 2, 0), NULL, 0));
    stop();
}

TEST(cosine_scores_ignores_length_and_scores_zeros_as_zero)
{
    start("cosine", "cosine_scores");
    float a[] = {3, 4, 0, 0}, b[] = {6e30F, 8e30F, -4, 3, -1, 0}, scores[6];
    REQUIRE_OK(call(TENSOR(a, OPH_FLOAT32, 2, 2), TENSOR(b, OPH_FLOAT32, 3, 2),
                    TENSOR(scores, OPH_FLOAT32, 2, 3), NULL, 0));
    require_floats(scores, (float[]){1, 0, -0.6F, 0, 0, 0}, 6);
    stop();
}

/* Small integers, so that every order of addition gives the same floats. */
TEST(gemm_calls_openblas_with_no_glue)
{
    static const int64_t sizes[][3] = {{2, 3, 4}, {1, 1, 1}, {97, 130, 65},
                                       {3, 0, 2}, {0, 2, 3}, {3, 2, 0}};
    static float a[130 * 130], b[COUNT(a)], c[COUNT(a)], expected[COUNT(a)];
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT(a); i++) {
        a[i] = (float)(test_random(&seed) % 17) - 8;
        b[i] = (float)(test_random(&seed) % 17) - 8;
    }
    start("gemm", "gemm");
    for (size_t size = 0; size < COUNT(sizes); size++) {
        int64_t m = sizes[size][0], k = sizes[size][1], n = sizes[size][2];
        for (int64_t at = 0; at < m * n; at++) {
            c[at] = NAN;
            expected[at] = 0;
            for (int64_t i = 0; i < k; i++)
                expected[at] += 0.5F * a[at / n * k + i] * b[i * n + at % n];
        }
        REQUIRE_OK(call(TENSOR(a, OPH_FLOAT32, m, k), TENSOR(b, OPH_FLOAT32, k, n),
                        TENSOR(c, OPH_FLOAT32, m, n), "alpha", 0.5));
        require_floats(c, expected, (size_t)(m * n));
    }
    stop();
}

TEST(solve_calls_lapack_with_no_glue)
{
    start("solve", "solve");
    float matrix[] = {0, 2, 4, 1}, sides[] = {4, 2, 0, 6, 13, -4};
    oph_tensor a = TENSOR(matrix, OPH_FLOAT32, 2, 2), b = TENSOR(sides, OPH_FLOAT32, 2, 3);
    oph_tensor *outputs[2] = {NULL};
    REQUIRE_OK(oph_execute(op, (const oph_tensor *[]){&a, &b}, 2, outputs, 2, NULL, &err));
    require_floats(sides, (float[]){1, 3, -1, 2, 1, 0}, 6);
    require_floats(matrix, (float[]){0, 2, 4, 1}, 4);
    ck_assert_ptr_eq(outputs[0]->data, sides);
    oph_tensor_free(outputs[0]);
    oph_tensor_free(outputs[1]);
    stop();
}

TEST(rotary_turns_two_slices_of_shared_memory)
{
    start("rotary", "rotary");
    oph_tensor *qkv, *outputs[2] = {NULL};
    REQUIRE_OK(oph_tensor_new(host, OPH_FLOAT32, 3, (int64_t[]){2, 3, 2}, &qkv, &err));
    float *values = memcpy(qkv->data, (float[]){1, 2, 3, 4, 5, 6, 1, 0, 0, 1, 7, 8}, 48);
    oph_tensor q = TENSOR(values, OPH_FLOAT32, 2, 1, 2),
               k = TENSOR(values + 2, OPH_FLOAT32, 2, 1, 2);
    oph_tensor positions = TENSOR(((int64_t[]){0, 1}), OPH_INT64, 2);
    q.strides = k.strides = qkv->strides;
    REQUIRE_OK(
        oph_execute(op, (const oph_tensor *[]){&q, &k, &positions}, 3, outputs, 2, NULL, &err));
    require_floats(values, (float[]){1, 2, 3, 4, 5, 6, cosf(1), sinf(1), -sinf(1), cosf(1), 7, 8},
                   12);
    oph_tensor_free(outputs[0]);
    oph_tensor_free(outputs[1]);
    oph_tensor_free(qkv);
    stop();
}

TEST(stream_filter_remembers_the_samples_before)
{
    start("filter", "stream_filter");
    oph_attr taps = {"b", OPH_ATTR_FLOAT_LIST, {.floats = {(double[]){1, 10, 100}, 3}}};
    const float expected[] = {1, 12, 123, 234};
    for (size_t i = 0; i < COUNT(expected); i++) {
        float sample = (float)i + 1;
        oph_tensor x = TENSOR(&sample, OPH_FLOAT32, 1);
        REQUIRE_OK(oph_execute(op, (const oph_tensor *[]){&x}, 1, (oph_tensor *[]){&x}, 1,
                               OPH_CALL_OPTIONS(.attrs = &taps, .n_attrs = 1), &err));
        require_floats(&sample, &expected[i], 1);
    }
    stop();
}

struct one_string {
    int64_t offsets[2];
    char chars[32];
};

TEST(wordpiece_numbers_tokens_by_their_lines)
{
    start("wordpiece", "wordpiece");
    const char *vocabulary =
        test_read(TEST_SOURCE_DIR "/examples/plugins/wordpiece/vocab.txt", NULL);
    struct one_string text = {{0, 18}, "Tokenizers, CAF\xc3\x89$"};
    oph_tensor texts = TENSOR(&text, OPH_BYTES, 1), *outputs[2] = {NULL};
    REQUIRE_OK(oph_execute(op, (const oph_tensor *[]){&texts}, 1, outputs, 2, NULL, &err));
    char *tokens = "";
    for (int64_t i = 0; i < outputs[0]->shape[1]; i++) {
        const char *line = vocabulary;
        for (int64_t id = ((int64_t *)outputs[0]->data)[i]; id > 0; id--)
            line = strchr(line, '\n') + 1;
        tokens = test_format("%s%.*s ", tokens, (int)strcspn(line, "\n"), line);
    }
    ck_assert_str_eq(tokens, "[CLS] token ##ize ##r ##s , cafe [UNK] [SEP] ");
    oph_tensor_free(outputs[0]);
    oph_tensor_free(outputs[1]);
    stop();
}

/* The Python tests have real pictures. */
TEST(decode_jpeg_refuses_another_format)
{
    start("jpeg", "decode_jpeg");
    struct one_string gif = {{0, 6}, "GIF89a"};
    oph_tensor file = oph_tensor_wrap(&gif, OPH_BYTES, 0, NULL), *image = NULL;
    REQUIRE_ERROR(oph_execute(op, (const oph_tensor *[]){&file}, 1, &image, 1, NULL, &err),
                  OPH_INVALID_ARGUMENT, "Not a JPEG file");
    stop();
}

TEST(hello_prints_a_softmax)
{
    char address[128];
    start("scale_rows", "scale_rows");
    oph_connection_address(host, address, sizeof address);
    setenv("OPHOST_ADDRESS", address, 1);
    struct test_run run = RUN(TEST_BUILD_DIR "/examples/ophost-hello");
    ck_assert_str_eq(run.err, "");
    ck_assert_str_eq(run.out, "0.0900\n0.2447\n0.6652\n");
    ck_assert_int_eq(run.status, 0);
    stop();
}
