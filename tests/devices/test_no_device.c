/* A machine that lacks a driver, or a device, still serves the CPU. */
#include "devices.h"

#include <sys/stat.h>

const char *const device = "cpu";

void device_prepare(void)
{
    mkdir("vendors", 0700);
    setenv("OCL_ICD_VENDORS", test_path("vendors"), 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
}

/* An empty file hides a real driver, since the loader stops at it. */
TEST_EACH(a_call_on_a_device_says_what_is_missing, 2)
{
    const bool has_driver = _i;
    test_write("libraries/libcuda.so.1", "");
    setenv("LD_LIBRARY_PATH",
           has_driver ? TEST_BUILD_DIR "/tests/cuda-standin" : test_path("libraries"), 1);
    start(DEVICE_OPS);
    oph_tensor *x = numbers("cpu", 1, (int32_t[]){4}), *none;
    REQUIRE_ERROR(try_call("late", INPUTS(x), OPH_CALL_OPTIONS(.device = "cuda"), NULL),
                  OPH_UNAVAILABLE, has_driver ? "the CUDA driver shows 0" : "libcuda.so.1");
    REQUIRE_ERROR(try_call("late", INPUTS(x), OPH_CALL_OPTIONS(.device = "opencl"), NULL),
                  OPH_UNAVAILABLE, "OpenCL");
    REQUIRE_ERROR(oph_tensor_new_on(host, "cuda", OPH_INT32, SHAPE(1), &none, &err),
                  OPH_UNAVAILABLE, "CUDA");
    oph_op *op;
    REQUIRE_ERROR(oph_bind(host, "reckless", NULL, 0, &op, &err), OPH_UNAVAILABLE, "reckless");
    REQUIRE_SAME(call("late", INPUTS(x), NULL), x);
}
