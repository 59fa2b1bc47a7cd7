/* Loads the driver and the embedded kernels on first use, so that this library links no part of
 * CUDA and loads on any machine. */
#include "module.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#define MAX_GPUS 64
#define N_DTYPES 4

/* The build names the files. A NUL follows each, since the driver takes PTX as a string. */
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n.balign 16\n" #name ":\n.incbin \"" path "\"\n.byte 0\n"        \
            ".popsection");                                                                        \
    extern const char(name)[] __attribute__((visibility("hidden")))

#ifdef OPH_MACHINE_CODE
EMBED(oph_machine_code, OPH_MACHINE_CODE);
#endif
#ifdef OPH_PTX
EMBED(oph_ptx, OPH_PTX);
#endif

/* The driver refuses machine code that is for other GPUs, and then compiles the PTX. */
static const char *const images[] = {
#ifdef OPH_MACHINE_CODE
    oph_machine_code,
#endif
#ifdef OPH_PTX
    oph_ptx,
#endif
    NULL};

/* `lock` guards all but reads of a kernel, and of the functions by those who have found one. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    unsigned (*error_text)(unsigned result, const char **out_text);
    unsigned (*load)(void **out_module, const void *image);
    unsigned (*find)(void **out_kernel, void *module, const char *name);
    unsigned (*launch)(void *kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                       unsigned shared_bytes, void *stream, void **arguments, void **extra);
} driver;
static struct gpu {
    void *module;
    _Atomic(void *) kernels[N_DTYPES][OPH_N_KERNELS];
} gpus[MAX_GPUS];

static int driver_status(oph_context *ctx, unsigned result, const char *verb)
{
    if (!result)
        return 0;
    const char *text = NULL;
    driver.error_text(result, &text);
    return oph_fail(ctx, "cannot %s the bundled CUDA kernels: %s (CUDA error %u)", verb,
                    text ?: "unknown", result);
}

static int open_driver(oph_context *ctx)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return oph_fail(ctx, "there is no CUDA driver: %s", dlerror());
    if ((driver.error_text = dlsym(library, "cuGetErrorString")) &&
        (driver.load = dlsym(library, "cuModuleLoadData")) &&
        (driver.find = dlsym(library, "cuModuleGetFunction")) &&
        (driver.launch = dlsym(library, "cuLaunchKernel")))
        return 0;
    return oph_fail(ctx, "the CUDA driver is incomplete: %s", dlerror());
}

static int load_module(oph_context *ctx, struct gpu *gpu)
{
    if (!images[0])
        return oph_fail(ctx, "this ophost was built without nvcc, so its bundled ops have no CUDA "
                             "kernels; build it again with nvcc on PATH, or use the CPU");
    if (!driver.launch && open_driver(ctx))
        return 1;
    unsigned result = 0;
    for (const char *const *image = images; *image && !gpu->module; image++) {
        void *module;
        result = driver.load(&module, *image);
        gpu->module = result ? NULL : module;
    }
    return driver_status(ctx, result, "load");
}

/* One at a time, since the driver loads a kernel's code only when it is asked for. */
static void *find_kernel(oph_context *ctx, struct gpu *gpu, int dtype, enum oph_cuda_kernel kernel)
{
#define NAME(name) #name,
    static const char *const names[] = {OPH_KERNELS(NAME)};
    static const char *const dtypes[N_DTYPES] = {"bf16", "f16", "f32", "f64"};
    char name[64];
    snprintf(name, sizeof name, "%s_%s", names[kernel], dtypes[dtype]);
    void *found = NULL;
    pthread_mutex_lock(&lock);
    if ((!gpu->module && load_module(ctx, gpu)) ||
        driver_status(ctx, driver.find(&found, gpu->module, name), "load"))
        found = NULL;
    else /* Release pairs with the acquire in oph_cuda_launch, which then reads `driver`. */
        atomic_store_explicit(&gpu->kernels[dtype][kernel], found, memory_order_release);
    pthread_mutex_unlock(&lock);
    return found;
}

int oph_cuda_launch(oph_context *ctx, const oph_tensor *y, enum oph_cuda_kernel kernel,
                    struct oph_grid grid, const struct oph_cuda_job *job)
{
    const int number = y->device.device_id;
    if (number < 0 || number >= MAX_GPUS)
        return oph_invalid(ctx, "the bundled ops run on GPUs 0 to %d, not %d", MAX_GPUS - 1,
                           number);
    if (grid.blocks > INT32_MAX)
        return oph_invalid(ctx, "%lld elements are more than one launch can cover",
                           (long long)oph_size(y));

    const int dtype = y->dtype.code == OPH_CODE_BFLOAT ? 0 : 1 + y->dtype.bits / 32;
    void *function =
        atomic_load_explicit(&gpus[number].kernels[dtype][kernel], memory_order_acquire);
    if (!function && !(function = find_kernel(ctx, &gpus[number], dtype, kernel)))
        return 1;
    unsigned result = driver.launch(function, (unsigned)grid.blocks, 1, 1, (unsigned)grid.threads_x,
                                    (unsigned)grid.threads_y, 1, 0, oph_stream(ctx),
                                    (void *[]){(void *)job}, NULL);
    return driver_status(ctx, result, "launch");
}
