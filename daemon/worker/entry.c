/* Opens a variant's library, finds its functions and prepares their forms. */
#include "entry.h"

#include "callees.h"
#include "checks.h"
#include "contract.h"
#include "staging.h"

#include <dlfcn.h>
#include <sys/statvfs.h>

struct oph_entry *_Atomic oph_entries[OPH_MAX_ENTRIES];

/* The loader says only that it failed to map a segment. */
static bool is_on_noexec_mount(const char *path)
{
    struct statvfs about;
    return path[0] == '/' && statvfs(path, &about) == 0 && (about.f_flag & ST_NOEXEC);
}

/* A library is never closed: after dlclose, C++ statics go stale and OpenMP's threads crash. */
static oph_status open_library(const char *path, void **out_library, oph_error *err)
{
    void *library = *out_library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    oph_cpu_reset_float_mode(); /* -ffast-math links in a constructor that changes it */
    if (!library)
        return oph_error_set(err, OPH_BUILD_ERROR, "cannot load the library: %s%s", dlerror(),
                             is_on_noexec_mount(path)
                                 ? "; its folder is mounted noexec, so move $OPHOST_CACHE"
                                 : "");
    const uint32_t *abi = dlsym(library, "oph_op_abi_version");
    if (abi && *abi != OPH_OP_ABI_VERSION)
        return oph_error_set(err, OPH_BUILD_ERROR,
                             "the library is made for op ABI %u, and this ophost has %d", *abi,
                             OPH_OP_ABI_VERSION);
    return OPH_OK;
}

static oph_status find_function(void *library, const char *path, const char *symbol,
                                void (**out_function)(void), oph_error *err)
{
    *out_function = FFI_FN(dlsym(library, symbol));
    return *out_function ? OPH_OK
                         : oph_error_set(err, OPH_BUILD_ERROR, "%s has no function \"%s\"",
                                         basename(path), symbol);
}

static oph_status refuse_mindspore_init(void *library, const char *symbol, oph_error *err)
{
    char name[4 * OPH_MAX_NAME];
    snprintf(name, sizeof name, "%sInit", symbol);
    return dlsym(library, name)
               ? oph_error_set(
                     err, OPH_BUILD_ERROR,
                     "the library exports %s, so the op needs MindSpore's AotExtra object, "
                     "which ophost does not have",
                     name)
               : OPH_OK;
}

static oph_status load_program(struct oph_entry *entry, void *library, const char *kernel_name,
                               oph_error *err)
{
    const struct oph_device_ops *ops = entry->device->ops;
    const uint64_t *size = dlsym(library, OPH_PROGRAM_SYMBOL "_size");
    const void *bytes = dlsym(library, OPH_PROGRAM_SYMBOL);
    oph_status status = size && bytes
                            ? ops->program_load(entry->device, bytes, *size, &entry->program, err)
                            : OPH_OK;
    if (status != OPH_OK) {
        oph_staging_die_if_lost(entry->device);
        return status;
    }
    if (!entry->launch_rule)
        return OPH_OK;
    void *kernel;
    if (!entry->program || ops->kernel_new(entry->program, kernel_name, &kernel, err) != OPH_OK)
        return oph_error_set(err, OPH_BUILD_ERROR, "the device finds no kernel \"%s\"",
                             kernel_name);
    ops->kernel_free(kernel);
    return (entry->kernel_name = strdup(kernel_name)) ? OPH_OK : oph_error_no_memory(err);
}

static struct oph_cuda_runtime find_runtime(void *library)
{
    struct oph_cuda_runtime runtime = {dlsym(library, OPH_RUNTIME_PREFIX "cudaGetLastError")
                                           ?: dlsym(library, "cudaGetLastError"),
                                       dlsym(library, OPH_RUNTIME_PREFIX "cudaGetErrorString")
                                           ?: dlsym(library, "cudaGetErrorString")};
    return runtime.error_text ? runtime : (struct oph_cuda_runtime){0};
}

static oph_status find_functions(struct oph_entry *entry, const msgpack_object *request,
                                 const msgpack_object *form, oph_error *err)
{
    const char *path = oph_get_str(request, "library"), *symbol = oph_get_str(request, "symbol");
    void *library;
    OPH_TRY(open_library(path, &library, err));
    if (oph_get_bool(oph_get(request, "op"), "graph"))
        OPH_TRY(oph_callees_link(entry, library, request, err));
    if (entry->is_staged)
        OPH_TRY(load_program(entry, library, symbol, err));
    if (entry->device->id.device_type == OPH_DEVICE_CUDA)
        entry->runtime = find_runtime(library);
    if (!entry->launch_rule)
        OPH_TRY(find_function(library, path, symbol, &entry->function, err));
    for (size_t i = 0; i < OPH_HOOK_COUNT; i++) {
        const char *hook = oph_get_str(oph_get(form, "hooks"), oph_hook_key(i));
        if (hook)
            OPH_TRY(find_function(library, path, hook, &entry->hooks[i], err));
    }
    enum oph_abi abi = entry->form->list->abi;
    if (abi == OPH_ABI_TVM_FFI)
        entry->tvm_ffi = oph_tvm_ffi_find(library);
    return abi == OPH_ABI_MINDSPORE ? refuse_mindspore_init(library, symbol, err) : OPH_OK;
}

static oph_status prepare_forms(struct oph_entry *entry, const msgpack_object *op, oph_error *err)
{
    const struct oph_schema *schema = entry->schema;
    struct oph_convention convention = {oph_get_str(op, "abi"), oph_get_str(op, "args"),
                                        oph_get_str(op, "returns"), oph_get_str(op, "status")};
    struct oph_type_list *list;
    if (schema->traits & (OPH_HAS_INFER | OPH_HAS_CHECK))
        OPH_TRY(oph_type_list_new(schema, &(struct oph_convention){0}, &list, err)
                    ?: oph_form_new(schema, list, &entry->native_form, err));
    if (schema->traits & OPH_HAS_CREATE)
        OPH_TRY(oph_type_list_new_create(schema, &list, err)
                    ?: oph_form_new(schema, list, &entry->create_form, err));
    OPH_TRY(oph_type_list_new(schema, &convention, &list, err)
                ?: oph_form_new(schema, list, &entry->form, err));

    struct oph_launch_texts launch = {oph_get_str(op, "grid"), oph_get_str(op, "block"),
                                      oph_get_str(op, "shared_bytes")};
    if (launch.grid)
        OPH_TRY(oph_launch_rule_new(schema, list, &launch, &entry->launch_rule, err));

    entry->needs_match = list->needs_match || (list->boxed && list->boxed->needs_match) ||
                         schema->scratch || launch.grid;
    entry->has_steps = entry->native_form || entry->create_form || schema->scratch || list->boxed ||
                       list->status_index >= 0 || entry->is_staged || oph_checks_are_on;
    for (size_t i = 0; i < entry->n_tensors; i++)
        entry->has_steps |= schema->tensors[i].init != NULL;
    return OPH_OK;
}

static void free_entry(struct oph_entry **entry)
{
    if (!*entry)
        return;
    oph_form_free((*entry)->form);
    oph_form_free((*entry)->native_form);
    oph_form_free((*entry)->create_form);
    oph_schema_free((*entry)->schema);
    oph_launch_rule_free((*entry)->launch_rule);
    free((*entry)->kernel_name);
    free((*entry)->typed);
    free((*entry)->callees);
    free(*entry);
}

oph_status oph_entry_load(const msgpack_object *request, oph_error *err)
{
    const msgpack_object *op = oph_get(request, "op");
    if (!oph_get_str(request, "library"))
        return OPH_OK;
    OPH_AUTO(free_entry) struct oph_entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return oph_error_no_memory(err);
    OPH_TRY(oph_schema_unpack(oph_get(op, "schema"), &entry->schema, err));
    const struct oph_schema *schema = entry->schema;
    struct oph_variant variant;
    if (!oph_variant_parse(schema, oph_get_str(request, "variant"), &variant))
        return oph_error_set(err, OPH_NOT_FOUND, "the op has no such variant");
    if (variant.n_types) {
        if (!(entry->typed = malloc(sizeof variant)))
            return oph_error_no_memory(err);
        *entry->typed = variant;
    }
    OPH_TRY(oph_device_open(variant.device, &entry->device, err));
    entry->is_staged = !oph_device_is_cpu(variant.device);
    const msgpack_object *form =
        entry->is_staged
            ? oph_get(oph_get(op, "devices"), oph_device_kind_name(variant.device.device_type))
            : op;
    entry->wait = entry->is_staged && oph_get_bool(form, "waits_for_device")
                      ? entry->device->ops->wait_for_all
                      : entry->device->ops->wait;
    entry->reentrant = oph_get_bool(op, "reentrant");
    entry->n_tensors = (uint32_t)oph_schema_tensor_count(schema);
    entry->n_attrs = (uint32_t)schema->n_attrs;
    for (size_t i = 0; i < entry->n_tensors; i++)
        entry->dtypes[i] = oph_schema_dtype(schema, variant.combination, i);
    OPH_TRY(prepare_forms(entry, form, err));
    OPH_TRY(oph_data_open(oph_get_str(request, "folder"), oph_get_array(request, "data"),
                          &entry->data, err));
    OPH_TRY(find_functions(entry, request, form, err));
    atomic_store_explicit(&oph_entries[(uint16_t)oph_get_int(request, "entry", 0)],
                          oph_steal(&entry), memory_order_release);
    return OPH_OK;
}
