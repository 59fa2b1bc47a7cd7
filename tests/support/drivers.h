/* Chooses the drivers that the daemons and commands started from now on will find. */
#ifndef TEST_DRIVERS_H
#define TEST_DRIVERS_H

#include "support/daemon.h"

/* A plugin whose results show the device: see marks/ophost.yaml. */
#define TEST_MARKS TEST_SOURCE_DIR "/tests/support/marks"

/* The stand-in, with that many GPUs. It hides a real driver. */
static inline void test_use_gpus(int count)
{
    setenv("LD_LIBRARY_PATH", TEST_BUILD_DIR "/tests/cuda-standin", 1);
    setenv("STANDIN_DEVICES", test_format("%d", count), 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
}

static inline void test_hide_opencl(void)
{
    test_write("no-vendors/.keep", "");
    setenv("OCL_ICD_VENDORS", test_path("no-vendors"), 1);
    unsetenv("OCL_ICD_FILENAMES");
}

/* False, after a visible skip, on a machine with no OpenCL platform. It does not ask the product,
 * which could then hide its own fault as a skip. */
static inline bool test_has_opencl(void)
{
    if (RUN("sh", "-c", "ls \"${OCL_ICD_VENDORS:-/etc/OpenCL/vendors}\"/*.icd").status == 0)
        return true;
    test_skip("this machine has no OpenCL platform");
    return false;
}

/* Devices to loop over, and what `mark` adds on each. */
static const struct test_mark {
    const char *device;
    int32_t added;
} test_marks[] = {{"cpu", 10}, {"cuda", 20}, {"cuda:1", 21}, {"opencl", 40}};

/* Provides that device, and no other kind. False after a skip. */
static inline bool test_use_device(const char *device)
{
    test_use_gpus(strstr(device, "cuda") ? 2 : 0);
    if (strstr(device, "opencl"))
        return test_has_opencl();
    test_hide_opencl();
    return true;
}

#endif
