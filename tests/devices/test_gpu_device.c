/* The suite on CUDA. */
#include "devices.h"

const char *const device = "cuda";

void device_prepare(void)
{
    setenv("STANDIN_DELAY_US", "500", 0);
    use_cuda();
}
