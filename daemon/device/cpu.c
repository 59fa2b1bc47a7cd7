/* The CPU device. */
#include "device.h"
#include "thread_pool.h"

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

static oph_status cpu_open(int n_threads, __attribute__((unused)) oph_error *err)
{
    oph_pool_set_size(n_threads);
    return OPH_OK;
}

static oph_status cpu_synchronise(__attribute__((unused)) oph_error *err)
{
    oph_cpu_flush_stores();
    return OPH_OK;
}

/* The CPU is always current, and the lane orders the inputs. */
const struct oph_device_ops oph_cpu_device = {.name = "cpu",
                                              .device = {OPH_DEVICE_CPU, 0},
                                              .open = cpu_open,
                                              .synchronise = cpu_synchronise,
                                              .reset = oph_cpu_reset_float_mode};
