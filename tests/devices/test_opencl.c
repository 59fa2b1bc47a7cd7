/* The suite on OpenCL, where a device that is a CPU works in the host's memory. */
#include "devices.h"

const char *const device = "opencl";

void device_prepare(void)
{
    unsetenv("OPHOST_OPENCL_COPIES");
}

TEST(memory_that_the_device_shares_is_not_copied)
{
    start(NULL);
    oph_tensor *x = filled("cpu", OPH_FLOAT32, SHAPE(1 << 20));
    for (int round = 0; round < 2; round++)
        call("affine", INPUTS(x), OPH_CALL_OPTIONS(.device = device));
    REQUIRE(figure("affine", "calls") == 2 && figure("affine", "transfer_seconds") == 0,
            "it was copied");
}
