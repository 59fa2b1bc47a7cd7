/* The suite on OpenCL, staged as for a device with memory of its own. */
#include "devices.h"

const char *const device = "opencl";

void device_prepare(void)
{
    setenv("OPHOST_OPENCL_COPIES", "1", 1);
}

TEST(shared_memory_is_copied_too)
{
    start(NULL);
    call("affine", INPUTS(filled(device, OPH_FLOAT32, SHAPE(1 << 20))), NULL);
    REQUIRE(figure("affine", "transfer_seconds") > 0, "it was not copied");
}
