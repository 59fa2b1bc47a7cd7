/* Modules, their functions, and launches. */
#include "driver/driver.h"
#include "driver/image.h"
#include "ptx/ptx.h"

enum {
    MAX_THREADS = 1024,
    USUAL_SHARED_BYTES = 48 << 10
};
enum {
    THREADS,
    STATIC_BYTES,
    CONSTANT_BYTES,
    LOCAL_BYTES,
    DYNAMIC_BYTES = 8,
    CARVEOUT
};

struct CUfunc_st {
    oph_cu_module module;
    const struct ptx_kernel *kernel;
    uint32_t max_dynamic_bytes;
};

struct CUmod_st {
    struct CUmod_st *next;
    oph_cu_context context;
    struct ptx_module ptx;
    struct CUfunc_st *functions;
    struct mapping **variables;
    size_t n_variables;
};

static oph_cu_module modules;

static char *allocate_variable(void *owner, size_t size_bytes, uint64_t *out_address)
{
    oph_cu_module module = owner;
    struct mapping *mapping;
    if (memory_new(module->context, FROM_MODULE, size_bytes, &mapping))
        return NULL;
    *APPEND(module->variables, module->n_variables) = mapping;
    *out_address = mapping->base;
    return mapping->bytes;
}

static void module_free(oph_cu_module module)
{
    for (size_t i = 0; i < module->n_variables; i++)
        memory_free(module->variables[i]);
    ptx_module_fini(&module->ptx);
    free(module->variables);
    free(module->functions);
    free(module);
}

oph_cu_result cuModuleLoadData(oph_cu_module *out_module, const void *image)
{
    ENTER_CONTEXT();
    NEED(out_module && image, CU_INVALID_VALUE);
    const char *text;
    size_t length;
    TRY(image_find_ptx(image, driver.arch, &text, &length));
    oph_cu_module module = zeroed(sizeof *module);
    *module = (struct CUmod_st){.next = modules, .context = context};
    const struct ptx_loader loader = {driver.arch, module, allocate_variable};
    oph_cu_result result = ptx_module_init(&module->ptx, text, length, &loader);
    if (result) {
        module_free(module);
        return result;
    }
    module->functions = zeroed(module->ptx.n_kernels * sizeof *module->functions);
    for (uint32_t i = 0; i < module->ptx.n_kernels; i++) {
        const struct ptx_kernel *kernel = &module->ptx.kernels[i];
        module->functions[i] =
            (struct CUfunc_st){module, kernel, USUAL_SHARED_BYTES - kernel->shared_bytes};
    }
    *out_module = modules = module;
    return 0;
}

static bool is_module(oph_cu_module handle)
{
    for (oph_cu_module module = modules; module; module = module->next)
        if (module == handle)
            return true;
    return false;
}

static bool is_function(oph_cu_function handle)
{
    for (oph_cu_module module = modules; module; module = module->next)
        for (uint32_t i = 0; i < module->ptx.n_kernels; i++)
            if (&module->functions[i] == handle)
                return true;
    return false;
}

oph_cu_result cuModuleUnload(oph_cu_module module)
{
    ENTER_CONTEXT();
    NEED(is_module(module), CU_INVALID_HANDLE);
    OPH_UNLINK(modules, module);
    oph_cu_result result = context_wait(module->context);
    module_free(module);
    return result;
}

oph_cu_result cuModuleGetFunction(oph_cu_function *out_function, oph_cu_module module,
                                  const char *name)
{
    ENTER_CONTEXT();
    NEED(out_function && name, CU_INVALID_VALUE);
    NEED(is_module(module), CU_INVALID_HANDLE);
    for (uint32_t i = 0; i < module->ptx.n_kernels; i++) {
        if (strcmp(module->ptx.kernels[i].name, name) == 0) {
            *out_function = &module->functions[i];
            return 0;
        }
    }
    return CU_NOT_FOUND;
}

static uint32_t max_threads(const struct ptx_kernel *kernel)
{
    return kernel->max_threads ? kernel->max_threads : MAX_THREADS;
}

oph_cu_result cuFuncGetAttribute(int *out_value, unsigned attribute, oph_cu_function function)
{
    ENTER_CONTEXT();
    NEED(is_function(function), CU_INVALID_HANDLE);
    NEED(out_value && (attribute <= LOCAL_BYTES || attribute == DYNAMIC_BYTES), CU_INVALID_VALUE);
    const uint32_t values[] = {[THREADS] = max_threads(function->kernel),
                               [STATIC_BYTES] = function->kernel->shared_bytes,
                               [LOCAL_BYTES] = function->kernel->local_bytes,
                               [DYNAMIC_BYTES] = function->max_dynamic_bytes};
    *out_value = (int)values[attribute];
    return 0;
}

oph_cu_result cuFuncSetAttribute(oph_cu_function function, unsigned attribute, int value)
{
    ENTER_CONTEXT();
    NEED(is_function(function), CU_INVALID_HANDLE);
    if (attribute == CARVEOUT)
        return value >= -1 && value <= 100 ? 0 : CU_INVALID_VALUE;
    NEED(attribute == DYNAMIC_BYTES && value >= 0 &&
             (size_t)value + function->kernel->shared_bytes <= device_shared_bytes(),
         CU_INVALID_VALUE);
    function->max_dynamic_bytes = (uint32_t)value;
    return 0;
}

static struct ptx_window open_window(int device, uint64_t address, bool is_write)
{
    struct mapping *mapping = mapping_pin(address, 1U << device, is_write);
    if (!mapping)
        return (struct ptx_window){0};
    return (struct ptx_window){mapping->base, mapping->size_bytes, mapping->bytes, mapping};
}

static void close_window(struct ptx_window window)
{
    mapping_unpin(window.pin);
}

struct launch {
    struct work work;
    struct ptx_launch ptx;
    _Alignas(16) char parameters[];
};

static oph_cu_result run_launch(struct work *work, oph_cu_context context)
{
    struct ptx_launch *launch = &((struct launch *)work)->ptx;
    launch->stop = &context->fault;
    launch->device = context->device;
    launch->open = open_window;
    launch->close = close_window;
    return ptx_run(launch);
}

static bool has_legal_shape(const struct ptx_launch *launch)
{
    static const uint32_t max_grid[] = {INT32_MAX, 65535, 65535}, max_block[] = {1024, 1024, 64};
    const uint32_t *block = launch->block, *required = launch->kernel->required_block;
    for (int i = 0; i < 3; i++)
        if (launch->grid[i] - 1 >= max_grid[i] || block[i] - 1 >= max_block[i] ||
            (required[i] && block[i] != required[i]))
            return false;
    return block[0] * block[1] * block[2] <= max_threads(launch->kernel);
}

/* `extra` is pairs of a key and a value: 1 for the buffer, and 2 for a pointer to its size. */
static oph_cu_result copy_buffer(char *to, size_t size_bytes, void **extra)
{
    void *values[3] = {0};
    for (; *extra; extra += 2) {
        NEED((uintptr_t)extra[0] <= 2, CU_INVALID_VALUE);
        values[(uintptr_t)extra[0]] = extra[1];
    }
    NEED(values[1] && values[2] && *(size_t *)values[2] >= size_bytes, CU_INVALID_VALUE);
    memcpy(to, values[1], size_bytes);
    return 0;
}

static oph_cu_result copy_parameters(char *to, const struct ptx_kernel *kernel, void **each,
                                     void **extra)
{
    if (extra)
        return each ? CU_INVALID_VALUE : copy_buffer(to, kernel->parameter_bytes, extra);
    for (uint32_t i = 0; i < kernel->n_parameters; i++) {
        NEED(each && each[i], CU_INVALID_VALUE);
        memcpy(to + kernel->parameters[i].offset, each[i], kernel->parameters[i].size_bytes);
    }
    return 0;
}

oph_cu_result cuLaunchKernel(oph_cu_function function, unsigned grid_x, unsigned grid_y,
                             unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                             unsigned dynamic_bytes, oph_cu_stream stream, void **parameters,
                             void **extra)
{
    ENTER_CONTEXT();
    TRY(stream_use(context, stream, &stream));
    NEED(is_function(function) && function->module->context == context &&
             stream->context == context,
         CU_INVALID_HANDLE);
    const struct ptx_launch asked = {function->kernel,
                                     {grid_x, grid_y, grid_z},
                                     {block_x, block_y, block_z},
                                     .dynamic_bytes = dynamic_bytes};
    NEED(has_legal_shape(&asked) && dynamic_bytes <= function->max_dynamic_bytes, CU_INVALID_VALUE);
    struct launch *launch = zeroed(sizeof *launch + asked.kernel->parameter_bytes);
    launch->work.run = run_launch;
    launch->ptx = asked;
    launch->ptx.parameters = launch->parameters;
    oph_cu_result result = copy_parameters(launch->parameters, asked.kernel, parameters, extra);
    if (result) {
        free(launch);
        return result;
    }
    driver.counts[STANDIN_LAUNCHES] += !stream->capture;
    stream_add(stream, &launch->work);
    return 0;
}
