/* Opens a variant's library, finds its functions and prepares their forms. */
#include "entry.h"

#include "daemon/device/device.h"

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

static oph_status find_functions(struct oph_entry *entry, const msgpack_object *request,
                                 oph_error *err)
{
    static const char *const keys[OPH_HOOK_COUNT] = {"infer", "check", "create", "destroy"};
    const char *path = oph_get_str(request, "library"), *symbol = oph_get_str(request, "symbol");
    void *library;
    OPH_TRY(open_library(path, &library, err));
    OPH_TRY(find_function(library, path, symbol, &entry->function, err));
    for (size_t i = 0; i < OPH_HOOK_COUNT; i++) {
        const char *hook = oph_get_str(oph_get(oph_get(request, "op"), "hooks"), keys[i]);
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

    entry->needs_match =
        list->needs_match || (list->boxed && list->boxed->needs_match) || schema->scratch;
    entry->has_steps = entry->native_form || entry->create_form || schema->scratch || list->boxed ||
                       list->status_index >= 0;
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
    free(*entry);
}

oph_status oph_entry_load(const msgpack_object *request, oph_error *err)
{
    const msgpack_object *op = oph_get(request, "op");
    OPH_AUTO(free_entry) struct oph_entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return oph_error_no_memory(err);
    OPH_TRY(oph_schema_unpack(oph_get(op, "schema"), &entry->schema, err));
    const struct oph_schema *schema = entry->schema;
    struct oph_variant variant;
    if (!oph_variant_parse(schema, oph_get_str(request, "variant"), &variant))
        return oph_error_set(err, OPH_NOT_FOUND, "the op has no such variant");
    entry->device = &oph_cpu_device;
    entry->reentrant = oph_get_bool(op, "reentrant");
    entry->n_tensors = (uint32_t)oph_schema_tensor_count(schema);
    entry->n_attrs = (uint32_t)schema->n_attrs;
    for (size_t i = 0; i < entry->n_tensors; i++)
        entry->dtypes[i] = oph_schema_dtype(schema, variant.combination, i);
    OPH_TRY(prepare_forms(entry, op, err));
    OPH_TRY(oph_data_open(oph_get_str(request, "folder"), oph_get_array(request, "data"),
                          &entry->data, err));
    OPH_TRY(find_functions(entry, request, err));
    atomic_store_explicit(&oph_entries[(uint16_t)oph_get_int(request, "entry", 0)],
                          oph_steal(&entry), memory_order_release);
    return OPH_OK;
}
