/* The CUDA functions as a build without nvcc has them. */
#include "support/test.h"

#include "ops.h"

static const char *failure;

static int note_failure(oph_context *ctx, int fault, const char *message)
{
    (void)ctx;
    failure = test_format("%s", message);
    return fault;
}

TEST(every_call_says_why_there_are_no_kernels)
{
    oph_context ctx = {.fail = note_failure};
    oph_tensor x = {.device = {OPH_DEVICE_CUDA, 0},
                    .ndim = 1,
                    .dtype = {OPH_CODE_FLOAT, 32, 1},
                    .shape = (int64_t[]){8}};
    oph_tensor y = x;
    ck_assert_int_ne(oph_softmax_cuda(&ctx, &x, &y, -1), 0);
    REQUIRE_CONTAINS(failure, "built without nvcc");
    failure = NULL;
    ck_assert_int_ne(oph_bias_gelu_cuda(&ctx, &x, &x, &y), 0);
    REQUIRE_CONTAINS(failure, "built without nvcc");
}
