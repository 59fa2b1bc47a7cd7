/* What nvcc's generated code calls: it registers kernels at load time, and launches them. */
#include "runtime/runtime.h"

#include <pthread.h>

enum {
    MAX_NESTED_LAUNCHES = 8
};

struct dimensions {
    unsigned x, y, z;
};

struct wrapper {
    int magic, version;
    const void *image;
};

struct kernel {
    const void *stub; /* the host function that stands for it */
    const char *name;
};

/* One object file's device code. It is loaded on a device by the first launch there. */
struct binary {
    struct binary *next;
    const void *image;
    struct kernel *kernels;
    size_t n_kernels;
    oph_cu_module modules[STANDIN_MAX_DEVICES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct binary *binaries;

/* A stack, since a launch's arguments may launch too. */
static _Thread_local struct configuration {
    struct dimensions grid, block;
    size_t shared_bytes;
    oph_cu_stream stream;
} configurations[MAX_NESTED_LAUNCHES];
static _Thread_local unsigned depth;

STANDIN_API struct binary *__cudaRegisterFatBinary(const struct wrapper *wrapper)
{
    struct binary *binary = zeroed(sizeof *binary);
    pthread_mutex_lock(&lock);
    *binary = (struct binary){binaries, .image = wrapper->image};
    binaries = binary;
    pthread_mutex_unlock(&lock);
    return binary;
}

/* Its modules stay loaded: unloading waits for kernels, and this runs at exit. */
STANDIN_API void __cudaUnregisterFatBinary(struct binary *binary)
{
    pthread_mutex_lock(&lock);
    OPH_UNLINK(binaries, binary);
    pthread_mutex_unlock(&lock);
    free(binary->kernels);
    free(binary);
}

/* Callers pass more arguments to these four, which the C calling convention lets us leave out. */
STANDIN_API void __cudaRegisterFunction(struct binary *binary, const void *stub, const char *name)
{
    pthread_mutex_lock(&lock);
    *APPEND(binary->kernels, binary->n_kernels) = (struct kernel){stub, name};
    pthread_mutex_unlock(&lock);
}

STANDIN_API void __cudaRegisterVar(void)
{
}

STANDIN_API void __cudaRegisterFatBinaryEnd(void)
{
}

STANDIN_API char __cudaInitModule(void)
{
    return 1;
}

static oph_cu_result search(const void *stub, int device, oph_cu_function *out_function)
{
    for (struct binary *binary = binaries; binary; binary = binary->next) {
        for (size_t i = 0; i < binary->n_kernels; i++) {
            if (binary->kernels[i].stub != stub)
                continue;
            oph_cu_module *module = &binary->modules[device];
            if (!*module)
                TRY(cuModuleLoadData(module, binary->image));
            return cuModuleGetFunction(out_function, *module, binary->kernels[i].name);
        }
    }
    return INVALID_FUNCTION;
}

static oph_cu_result find_function(const void *stub, oph_cu_function *out_function)
{
    int device;
    TRY(runtime_enter());
    TRY(cuCtxGetDevice(&device));
    pthread_mutex_lock(&lock);
    oph_cu_result result = search(stub, device, out_function);
    pthread_mutex_unlock(&lock);
    return result;
}

STANDIN_API unsigned __cudaPushCallConfiguration(struct dimensions grid, struct dimensions block,
                                                 size_t shared_bytes, oph_cu_stream stream)
{
    NEED(depth < MAX_NESTED_LAUNCHES, runtime_note(INVALID_CONFIGURATION));
    configurations[depth++] = (struct configuration){grid, block, shared_bytes, stream};
    return 0;
}

STANDIN_API oph_cu_result __cudaPopCallConfiguration(struct dimensions *out_grid,
                                                     struct dimensions *out_block,
                                                     size_t *out_shared_bytes,
                                                     oph_cu_stream *out_stream)
{
    NEED(depth, runtime_note(INVALID_CONFIGURATION));
    const struct configuration *top = &configurations[--depth];
    *out_grid = top->grid;
    *out_block = top->block;
    *out_shared_bytes = top->shared_bytes;
    *out_stream = top->stream;
    return 0;
}

STANDIN_API oph_cu_result __cudaGetKernel(const void **out_kernel, const void *stub)
{
    *out_kernel = stub;
    return 0;
}

STANDIN_API oph_cu_result cudaLaunchKernel(const void *stub, struct dimensions grid,
                                           struct dimensions block, void **arguments,
                                           size_t shared_bytes, oph_cu_stream stream)
{
    oph_cu_function function = NULL;
    TRY(runtime_note(find_function(stub, &function)));
    NEED(shared_bytes <= UINT32_MAX, runtime_note(CU_INVALID_VALUE));
    oph_cu_result result = cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y,
                                          block.z, (unsigned)shared_bytes, stream, arguments, NULL);
    /* The driver has one code for a bad shape and for too much shared memory; the runtime has two.
     */
    int max_shared_bytes;
    if (result == CU_INVALID_VALUE &&
        !cuFuncGetAttribute(&max_shared_bytes, OPH_CU_FUNCTION_MAX_SHARED_BYTES, function) &&
        shared_bytes <= (size_t)max_shared_bytes)
        result = INVALID_CONFIGURATION;
    return runtime_note(result);
}

STANDIN_API __typeof__(cudaLaunchKernel) __cudaLaunchKernel
    __attribute__((alias("cudaLaunchKernel")));

STANDIN_API oph_cu_result cudaFuncSetAttribute(const void *stub, unsigned attribute, int value)
{
    oph_cu_function function = NULL;
    TRY(runtime_note(find_function(stub, &function)));
    return runtime_note(cuFuncSetAttribute(function, attribute, value));
}
