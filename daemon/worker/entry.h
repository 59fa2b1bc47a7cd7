/* Entries: the variants that this worker has loaded, ready to call. They last as long as it does.
 */
#ifndef OPH_ENTRY_H
#define OPH_ENTRY_H

#include "daemon/builder/contract.h"
#include "daemon/device/device.h"
#include "data.h"
#include "form.h"
#include "protocol/lane.h"
#include "tvm_ffi.h"

/* cudaGetLastError and cudaGetErrorString, where the op's library has CUDA's runtime. */
struct oph_cuda_runtime {
    int (*take_error)(void);
    const char *(*error_text)(int code);
};

struct oph_entry {
    void (*function)(void);
    struct oph_form *form;
    struct oph_schema *schema;
    struct oph_open_device *device;
    oph_status (*wait)(struct oph_stream *stream, oph_error *err); /* as its `sync` says */
    struct oph_cuda_runtime runtime;
    struct oph_launch_rule *launch_rule; /* with `grid`, where there is no function */
    bool reentrant;
    bool is_staged;   /* its device is not the CPU */
    bool has_steps;   /* even a plain call has more to do than to call the function */
    bool needs_match; /* its arguments or its scratch memory have expressions */
    uint32_t n_tensors, n_attrs;
    oph_dtype dtypes[OPH_MAX_TENSORS]; /* zero where each call brings its own */
    struct oph_variant *typed;         /* the variant of a typed op, or NULL */
    const struct oph_data *data;
    void (*hooks[OPH_HOOK_COUNT])(void);
    struct oph_form *native_form, *create_form; /* for the hooks that it has */
    struct oph_tvm_ffi tvm_ffi;
    void *program; /* the device's, or NULL */
    char *kernel_name;
    uint16_t *callees; /* the entries that a graph calls */
};

extern struct oph_entry *_Atomic oph_entries[OPH_MAX_ENTRIES];

/* NULL when there is none. Acquire pairs with the release in oph_entry_load. */
static inline struct oph_entry *oph_entry_find(uint16_t number)
{
    return atomic_load_explicit(&oph_entries[number], memory_order_acquire);
}

OPH_MUST_CHECK oph_status oph_entry_load(const msgpack_object *request, oph_error *err);

#endif
