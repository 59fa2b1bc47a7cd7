/* Host code that is the same for every device: written by hand, and generated for a kernel. */
#include "devices.h"

#define COVER(rows, columns, ...)                                                                  \
    OPH_CALL_OPTIONS(.device = device,                                                             \
                     ATTRS(INT_ATTR("rows", rows), INT_ATTR("columns", columns), __VA_ARGS__))
#define KERNEL(name)                                                                               \
    {                                                                                              \
        "kernel", OPH_ATTR_STR,                                                                    \
        {                                                                                          \
            .s = (name)                                                                            \
        }                                                                                          \
    }

static void require_cover(int64_t rows, int64_t columns, int rounds)
{
    const oph_tensor *y = call("cover", NULL, 0, COVER(rows, columns, INT_ATTR("rounds", rounds)));
    for (int64_t i = 0; i < rows * columns; i++)
        REQUIRE(((const int32_t *)y->data)[i] == rounds, "cell %ld of %ld x %ld is %d, not %d", i,
                rows, columns, ((const int32_t *)y->data)[i], rounds);
}

/* Later calls get the buffers that earlier ones have written to, so they show a missing clear. */
TEST(a_launch_covers_every_shape_through_buffers_that_are_used_again)
{
    start(NULL);
    static const int64_t shapes[][2] = {{130, 257}, {1, 1},     {0, 5},     {5, 0},
                                        {1, 33000}, {11000, 3}, {33000, 1}, {7, 20},
                                        {1, 131},   {131, 1},   {3, 5}};
    for (size_t i = 0; i < COUNT(shapes); i++)
        require_cover(shapes[i][0], shapes[i][1], 2);
    require_cover(2, 2, 300);
    require_cover(2, 2, 3);
}

TEST(what_the_context_cannot_do_fails_only_that_call)
{
    start(NULL);
    REQUIRE_ERROR(
        try_call("cover", NULL, 0, COVER(1, 1, INT_ATTR("spare", (int64_t)1 << 39)), NULL),
        OPH_LIMIT_EXCEEDED, device);
    REQUIRE_ERROR(try_call("cover", NULL, 0, COVER(1, 1, KERNEL("missing")), NULL), OPH_OP_FAILED,
                  "\"missing\"");
    REQUIRE_ERROR(try_call("cover", NULL, 0,
                           OPH_CALL_OPTIONS(.device = "cpu",
                                            ATTRS(INT_ATTR("rows", 1), INT_ATTR("columns", 1))),
                           NULL),
                  OPH_OP_FAILED, "oph_device_scratch: it is only for a call on OpenCL or CUDA");
    REQUIRE_ERROR(
        try_call("cover", NULL, 0, COVER(1, 1, INT_ATTR("rounds", 2), KERNEL("run_wild")), NULL),
        OPH_OP_CRASHED, "cover");
    require_cover(3, 3, 2);
}

TEST(a_kernel_of_the_language_runs_on_the_device_for_each_set_of_types)
{
    test_write("triple.py", "@kernel\n"
                            "def triple(a):\n"
                            "    y = output_tensor(a.shape, a.dtype)\n"
                            "    for g in grid(a.shape):\n"
                            "        y[g] = a[g] * 3\n"
                            "    return y\n");
    start("triple.py");
    const oph_tensor *inputs[] = {filled("cpu", OPH_FLOAT32, SHAPE(1001)),
                                  filled("cpu", OPH_INT32, SHAPE(7, 9)),
                                  filled("cpu", OPH_INT32, SHAPE(0, 9))};
    for (size_t i = 0; i < COUNT(inputs); i++)
        REQUIRE_SAME(call("triple", INPUTS(copy_to(device, inputs[i])), NULL),
                     call("triple", INPUTS(inputs[i]), NULL));
}
