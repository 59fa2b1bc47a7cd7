/* The CPU device. */
#include "device.h"

#if defined(__x86_64__)
#define DEFAULT_MXCSR 0x1f80U
#define MXCSR_FLAGS 0x3fU

void oph_cpu_reset_float_mode(void)
{
    if (OPH_UNLIKELY((__builtin_ia32_stmxcsr() & ~MXCSR_FLAGS) != DEFAULT_MXCSR))
        __builtin_ia32_ldmxcsr(DEFAULT_MXCSR);
}

void oph_cpu_flush_stores(void)
{
    __builtin_ia32_sfence();
}
#else
#include <fenv.h>

void oph_cpu_reset_float_mode(void)
{
    fesetenv(FE_DFL_ENV);
}

void oph_cpu_flush_stores(void)
{
    __sync_synchronize();
}
#endif

static oph_status wait_for_stores(__attribute__((unused)) struct oph_stream *stream,
                                  __attribute__((unused)) oph_error *err)
{
    oph_cpu_flush_stores();
    return OPH_OK;
}

const struct oph_device_ops oph_cpu_ops = {.wait = wait_for_stores};
