/* A PTX interpreter, as the driver sees it. */
#ifndef STANDIN_PTX_H
#define STANDIN_PTX_H

#include "common.h"

struct ptx_parameter {
    uint32_t offset, size_bytes;
};

/* Decoded, with every call inlined. It does not change once it is loaded. */
struct ptx_kernel {
    char *name;
    struct ptx_parameter *parameters;
    struct instruction *code;
    uint64_t *slots; /* the first value of each register and constant */
    uint32_t n_parameters, n_instructions, n_slots;
    uint32_t parameter_bytes, local_bytes, shared_bytes;
    uint32_t max_threads, required_block[3]; /* 0 where the kernel does not say */
};

struct ptx_module {
    struct ptx_kernel *kernels;
    uint32_t n_kernels;
};

struct ptx_loader {
    int arch;
    void *owner;
    /* Gives zeroed device memory for a variable, or NULL. */
    char *(*allocate)(void *owner, size_t size_bytes, uint64_t *out_address);
};

/* The module must be finished with ptx_module_fini whatever the result. */
oph_cu_result ptx_module_init(struct ptx_module *module, const char *text, size_t length,
                              const struct ptx_loader *loader);
void ptx_module_fini(struct ptx_module *module);

/* A stretch of device memory that a kernel may use until it is closed. */
struct ptx_window {
    uint64_t base, size_bytes;
    char *bytes;
    void *pin;
};

struct ptx_launch {
    const struct ptx_kernel *kernel;
    uint32_t grid[3], block[3], dynamic_bytes;
    char *parameters;
    const _Atomic oph_cu_result *stop; /* the kernel gives up once this is not 0 */
    int device;
    /* Gives an empty window where the device has no such right. */
    struct ptx_window (*open)(int device, uint64_t address, bool is_write);
    void (*close)(struct ptx_window window);
    void *scratch; /* kept here, so that a leak checker finds it in the child of a fork */
};

oph_cu_result ptx_run(struct ptx_launch *launch);

#endif
