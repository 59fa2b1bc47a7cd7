/* abi: flat, whose type list follows from the ranks of each call. */
#include "foreign.h"

#define MAX_WORDS 140

/* `record` takes a fixed number of inputs, and stores the integers that follow the pointers: each
 * rank and that many extents. It is built for one type of integer and one number of inputs. */
static oph_op *define_recorder(const char *integer, int n_inputs)
{
    return test_bind(
        define(test_format("constants: {INTEGER: %s, N: %d}\n"
                           "code: |\n"
                           "  #include <stdarg.h>\n"
                           "  #include <stdint.h>\n"
                           "  int record(int64_t *out, ...) {\n"
                           "      va_list args;\n"
                           "      va_start(args, out);\n"
                           "      for (int i = 0; i < N; i++) *out++ = *va_arg(args, uint8_t *);\n"
                           "      for (int i = 0; i <= N; i++)\n"
                           "          for (int rank = *out++ = va_arg(args, INTEGER); rank--;)\n"
                           "              *out++ = va_arg(args, INTEGER);\n"
                           "      return -1; }\n"
                           "ops:\n"
                           "  record: {abi: flat, outputs: {out: int64}}\n",
                           integer, n_inputs)),
        "record");
}

static const oph_spec words_spec = {.ndim = 2, .shape = {2, MAX_WORDS / 2}};

static void require_record(oph_op *op, const oph_tensor *const *inputs, size_t n_inputs)
{
    int64_t expected[MAX_WORDS] = {0}, *next = expected;
    for (size_t i = 0; i < n_inputs; i++)
        *next++ = *(uint8_t *)inputs[i]->data;
    *next++ = words_spec.ndim;
    next = mempcpy(next, words_spec.shape, words_spec.ndim * sizeof *next);
    for (size_t i = 0; i < n_inputs; i++) {
        *next++ = inputs[i]->ndim;
        for (int32_t k = 0; k < inputs[i]->ndim; k++)
            *next++ = inputs[i]->shape[k];
    }
    require_bytes(result_of(op, inputs, n_inputs, OPH_CALL_OPTIONS(.out_specs = &words_spec)),
                  expected, sizeof expected);
}

TEST_EACH(any_ranks_and_dtypes_reach_callees_of_int_and_int64, 2)
{
    const oph_dtype dtypes[] = {OPH_FLOAT32, OPH_INT8,       OPH_FLOAT64,  OPH_UINT16,
                                OPH_FLOAT16, OPH_COMPLEX128, OPH_BFLOAT16, OPH_FLOAT8_E5M2};
    oph_op *op = define_recorder(_i ? "int64_t" : "int", 3);
    static _Alignas(16) uint8_t data[3][1024];
    /* More kinds of call than a worker can keep, each of them twice. */
    for (int round = 0; round < 2000; round++) {
        uint64_t seed = 1 + round % 1000;
        int64_t shapes[3][OPH_MAX_RANK];
        oph_tensor tensors[3];
        for (int i = 0; i < 3; i++) {
            int32_t ndim = (int32_t)(test_random(&seed) % (OPH_MAX_RANK + 1));
            for (int32_t k = 0; k < ndim; k++)
                shapes[i][k] = k < ndim - 3 ? 1 : 1 + (int64_t)(test_random(&seed) % 4);
            data[i][0] = (uint8_t)(round + i);
            tensors[i] = oph_tensor_wrap(data[i], dtypes[test_random(&seed) % COUNT(dtypes)], ndim,
                                         shapes[i]);
        }
        require_record(op, INPUTS(&tensors[0], &tensors[1], &tensors[2]));
    }
}

TEST_EACH(an_op_takes_from_no_input_to_32, 2)
{
    size_t count = _i ? 32 : 0;
    uint8_t data[33][2];
    int64_t extent = 2;
    oph_tensor tensors[33];
    const oph_tensor *inputs[33];
    for (size_t i = 0; i < COUNT(inputs); i++) {
        data[i][0] = data[i][1] = (uint8_t)(100 + i);
        tensors[i] = oph_tensor_wrap(data[i], OPH_UINT8, (int32_t)(i % 2), &extent);
        inputs[i] = &tensors[i];
    }
    oph_op *op = define_recorder("int", (int)count);
    require_record(op, inputs, count);
    REQUIRE_ERROR(status_of(op, inputs, 33), OPH_INVALID_ARGUMENT, "33");
}

TEST(an_extent_past_32_bits_arrives_whole)
{
    uint8_t byte = 0;
    oph_tensor empty = oph_tensor_wrap(&byte, OPH_UINT8, SHAPE(0, INT64_C(1) << 40));
    oph_op *op =
        test_bind(define("code: 'void f(long *out, void *a, long rank, long n, long a_rank,"
                         " long rows, long columns) { *out = columns; }'\n"
                         "ops: {f: {abi: flat, outputs: {out: 'int64[1]'}}}\n"),
                  "f");
    REQUIRE_VALUES(result_of(op, INPUTS(&empty), NULL), int64_t, INT64_C(1) << 40);
}

TEST(a_sima_dict_is_defined_as_it_is_and_its_output_starts_at_zero)
{
    oph_connection *connection = define(test_read(DESCRIPTION("sima.json"), NULL));
    oph_op *op = test_bind(connection, "scaled_sum");
    oph_tensor a = oph_tensor_wrap((float[]){0, 2, 4, 6}, OPH_FLOAT32, SHAPE(2, 2));
    oph_tensor b = oph_tensor_wrap((float[]){10, 20}, OPH_FLOAT32, SHAPE(2));
    for (int round = 0; round < 3; round++)
        REQUIRE_VALUES(result_of(op, INPUTS(&a, &b), NULL), float, 126, 156, 136, 166);

    oph_tensor *given = test_shared(connection, OPH_FLOAT32, SHAPE(1, 2));
    for (int round = 0; round < 3; round++) {
        REQUIRE_OK(oph_execute(op, INPUTS(&a, &b), &given, 1, NULL, &err));
        ck_assert_float_eq(((float *)given->data)[0], 126);
        ck_assert_float_eq(((float *)given->data)[1], 156);
    }

    a.strides = (int64_t[]){1, 2};
    REQUIRE_VALUES(result_of(op, INPUTS(&a, &b), NULL), float, 126, 161, 131, 166);
}

TEST(declared_inputs_are_checked_and_pick_the_variant)
{
    oph_op *op = test_bind(
        define("code: |\n"
               "  void sum(DTYPE_Y *y, const DTYPE_X *x, int y_rank, int x_rank, int n) {\n"
               "      for (int i = 0; i < n; i++) *y += x[i]; }\n"
               "ops:\n"
               "  sum:\n"
               "    abi: flat\n"
               "    types: {T: [float32, float64]}\n"
               "    inputs: {x: 'T[N]'}\n"
               "    outputs: {y: 'T[]'}\n"),
        "sum");
    oph_tensor floats = oph_tensor_wrap((float[]){1, 2, 3}, OPH_FLOAT32, SHAPE(3));
    oph_tensor doubles = oph_tensor_wrap((double[]){1, 0.5}, OPH_FLOAT64, SHAPE(2));
    oph_tensor matrix = oph_tensor_wrap(floats.data, OPH_FLOAT32, SHAPE(1, 3));
    REQUIRE_VALUES(result_of(op, INPUTS(&floats), NULL), float, 6);
    REQUIRE_VALUES(result_of(op, INPUTS(&doubles), NULL), double, 1.5);
    REQUIRE_ERROR(status_of(op, INPUTS(&matrix)), OPH_INVALID_ARGUMENT, "rank 2");
}
