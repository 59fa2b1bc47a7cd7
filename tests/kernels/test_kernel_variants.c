/* What is built for a kernel, and when; and the code that is shown for it. */
#include "cli/cli.h"
#include "kernels.h"
#include "support/drivers.h"

/* Only integers can be its input. */
#define GATHER                                                                                     \
    "@kernel\n"                                                                                    \
    "def scale(a):\n"                                                                              \
    "    y = output_tensor(a.shape, a.dtype)\n"                                                    \
    "    for i in range(a.shape[0]):\n"                                                            \
    "        y[i] = a[a[i]] * 5\n"                                                                 \
    "    return y\n"

static oph_error failure;

/* On a tensor of zeros. */
static oph_status call_on(oph_op *op, oph_dtype dtype, int32_t ndim, const int64_t *shape)
{
    static const int64_t zeros[16];
    oph_tensor x = oph_tensor_wrap(zeros, dtype, ndim, shape), *y = NULL;
    oph_status status = oph_execute(op, INPUTS(&x), &y, 1, NULL, &failure);
    REQUIRE(status != OPH_OK ||
                (oph_dtype_name(y->dtype) == oph_dtype_name(dtype) && y->ndim == ndim),
            "the output is of another type");
    oph_tensor_free(y);
    return status;
}

#define WORKS(...) REQUIRE(call_on(__VA_ARGS__) == OPH_OK, "%s", failure.message)

TEST(a_load_builds_nothing_and_one_build_serves_all_sizes)
{
    test_use_gpus(1);
    test_write("mine.py", TIMES("scale", 2));
    oph_op *op = test_bind(test_connect_private("mine.py"), "scale");
    ck_assert_uint_eq(test_count_libraries(), 0);
    WORKS(op, OPH_INT64, SHAPE(2, 3));
    WORKS(op, OPH_INT64, SHAPE(4, 1));
    ck_assert_uint_eq(test_count_libraries(), 1);
}

TEST(types_that_a_kernel_refuses_are_the_caller_s_fault_and_fail_no_reload)
{
    test_write("mine.py", TIMES("scale", 2));
    pid_t daemon = SERVE("--plugins", "mine.py");
    oph_connection *host = test_connect();
    oph_op *op = test_bind(host, "scale");
    WORKS(op, OPH_INT64, SHAPE(3));
    WORKS(op, OPH_INT64, SHAPE(3, 2));
    WORKS(op, OPH_FLOAT32, SHAPE(3));

    save_by_rename("mine.py", GATHER);
    WAIT_UNTIL(call_on(op, OPH_FLOAT32, SHAPE(3)) != OPH_OK);
    for (int twice = 0; twice < 2; twice++) {
        ck_assert_int_eq(call_on(op, OPH_FLOAT32, SHAPE(3)), OPH_INVALID_ARGUMENT);
        REQUIRE_CONTAINS(failure.message, test_path("mine.py:5:"));
        ck_assert_int_eq(call_on(op, OPH_INT64, SHAPE(3, 2)), OPH_INVALID_ARGUMENT);
        WORKS(op, OPH_INT64, SHAPE(3));
    }
    ck_assert(json_is_null(json_object_get(JSON("describe", "scale"), "error")));

    save_by_rename("mine.py", TIMES("scale", 3));
    WAIT_UNTIL(call_on(op, OPH_FLOAT32, SHAPE(3)) == OPH_OK);
    test_daemon_stop(daemon, SIGTERM);
}

/* Types that it refuses cost no compiler run, and count like any others. */
TEST(a_kernel_has_a_limit_of_sets_of_types)
{
    test_write("mine.py", KERNEL_OF("scale", "a, b", "y[g] = a[g] * len(b.shape)"));
    oph_op *op = test_bind(test_connect_private("mine.py"), "scale");
    static const int64_t zeros[OPH_MAX_RANK];
    for (int32_t i = 0; i <= 1024; i++) {
        oph_tensor a = oph_tensor_wrap(zeros, OPH_COMPLEX64, 1 + i % 32, zeros), *y = NULL;
        oph_tensor b = oph_tensor_wrap(zeros, OPH_FLOAT32, i / 32, zeros);
        oph_status status = oph_execute(op, INPUTS(&a, &b), &y, 1, NULL, &failure);
        REQUIRE(status == (i < 1024 ? OPH_INVALID_ARGUMENT : OPH_LIMIT_EXCEEDED), "set %d: %s", i,
                failure.message);
    }
    REQUIRE_CONTAINS(failure.message, "limit of 1024 sets");
}

/* Generated code names its file, so the same text under another name is another build. */
TEST(a_build_is_used_again_only_for_the_same_generated_code)
{
    const char *names[] = {"one.py", "one.py", "other.py"};
    for (size_t i = 0; i < COUNT(names); i++) {
        test_write(names[i], GATHER);
        WORKS(test_bind(test_connect_private(names[i]), "scale"), OPH_INT64, SHAPE(3));
        ck_assert_uint_eq(test_count_libraries(), i < 2 ? 1 : 2);
    }
}

TEST(check_names_cuda_as_not_checked_where_there_is_no_nvcc)
{
    ck_assert(test_use_device("cuda"));
    setenv("NVCC", test_path("absent"), 1);
    test_write("mine.py", TIMES("scale", 2));
    const char *report = OUTPUT("check", "mine.py");
    REQUIRE_CONTAINS(report, "not checked on cuda: scale");
    REQUIRE_CONTAINS(report, "needs nvcc");
}

TEST(the_source_is_shown_for_any_inputs_and_for_devices_that_are_not_there)
{
    ck_assert(test_use_device("cpu"));
    setenv("NVCC", test_path("absent"), 1);
    test_write("mine.py", KERNEL_OF("scale", "a", "y[g] = exp(a[g])"));
    pid_t daemon = SERVE("--plugins", "mine.py");
    json_t *sample = JSON("describe", "scale", "--source");
    REQUIRE_CONTAINS(text_at(sample, "host"), "oph_kernel_main");
    ck_assert(json_is_null(json_object_get(sample, "device")));
    ck_assert_str_eq(OUTPUT("describe", "scale", "--source"), text_at(sample, "host"));
    ck_assert_str_ne(OUTPUT("describe", "scale", "--source", "--precise"), text_at(sample, "host"));

    const char *of_file = OUTPUT("describe", "scale", "--source", NPY("int32"));
    ck_assert_str_ne(of_file, text_at(sample, "host"));
    ck_assert_str_eq(OUTPUT("describe", "scale", "--source", "int32[?,1,?]"), of_file);

    json_t *cuda = JSON("describe", "scale", "--source", "--device", "cuda");
    ck_assert_str_ne(text_at(cuda, "host"), text_at(sample, "host"));
    ck_assert_str_eq(OUTPUT("describe", "scale", "--source", "--device", "cuda"),
                     test_format("%s\n%s", text_at(cuda, "host"), text_at(cuda, "device")));
    json_t *opencl = JSON("describe", "scale", "--source", "--device", "opencl");
    ck_assert(json_is_string(json_object_get(opencl, "device")));
    test_daemon_stop(daemon, SIGTERM);
}

TEST(there_is_no_source_for_what_a_kernel_refuses_nor_for_another_op)
{
    test_write("mine.py", GATHER);
    pid_t daemon = SERVE("--plugins", "mine.py");
    REQUIRE_FAILURE("mine.py:5:", "describe", "scale", "--source", "float32[3]");
    REQUIRE_FAILURE("has rank 2, expected 1", "describe", "scale", "--source", "int32[3,3]");
    REQUIRE_FAILURE("the rank of input \"a\", which is unknown", "describe", "scale", "--source",
                    "int32[*]");
    REQUIRE_FAILURE("not written in the kernel language", "describe", "softmax", "--source");
    test_daemon_stop(daemon, SIGTERM);
}
