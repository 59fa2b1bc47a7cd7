/* Prepares a libffi interface from a type list. */
#include "form.h"

static ffi_type *const scalar_types[] = {
    [OPH_C_BOOL] = &ffi_type_uint8,    [OPH_C_INT8] = &ffi_type_sint8,
    [OPH_C_INT16] = &ffi_type_sint16,  [OPH_C_INT32] = &ffi_type_sint32,
    [OPH_C_INT64] = &ffi_type_sint64,  [OPH_C_UINT8] = &ffi_type_uint8,
    [OPH_C_UINT16] = &ffi_type_uint16, [OPH_C_UINT32] = &ffi_type_uint32,
    [OPH_C_UINT64] = &ffi_type_uint64, [OPH_C_FLOAT] = &ffi_type_float,
    [OPH_C_DOUBLE] = &ffi_type_double};

static ffi_type *const attr_types[] = {[OPH_ATTR_BOOL] = &ffi_type_uint8,
                                       [OPH_ATTR_INT] = &ffi_type_sint64,
                                       [OPH_ATTR_FLOAT] = &ffi_type_double,
                                       [OPH_ATTR_STR] = &ffi_type_pointer};

static ffi_type *type_of(const struct oph_schema *schema, const struct oph_arg *arg)
{
    switch (arg->kind) {
    case OPH_ARG_ATTR:
        return attr_types[schema->attrs[arg->index].type];
    case OPH_ARG_SCALAR:
    case OPH_ARG_CONSTANT:
    case OPH_ARG_EXTENT:
        return arg->by_reference ? &ffi_type_pointer : scalar_types[arg->c_type];
    case OPH_ARG_ALL_COUNT:
        return &ffi_type_sint;
    default:
        return &ffi_type_pointer;
    }
}

oph_status oph_form_new(const struct oph_schema *schema, struct oph_type_list *list,
                        struct oph_form **out_form, oph_error *err)
{
    struct oph_form *form = malloc(sizeof *form + list->n_args * sizeof(void *));
    if (!form) {
        oph_type_list_free(list);
        return oph_error_no_memory(err);
    }
    form->list = list;
    for (size_t i = 0; i < list->n_args; i++)
        form->types[i] = type_of(schema, &list->args[i]);
    ffi_type *const returns[] = {[OPH_RETURN_VOID] = &ffi_type_void,
                                 [OPH_RETURN_STATUS] = &ffi_type_sint,
                                 [OPH_RETURN_POINTER] = &ffi_type_pointer,
                                 [OPH_RETURN_SCALAR] = scalar_types[list->return_type]};
    if (ffi_prep_cif(&form->interface, FFI_DEFAULT_ABI, (unsigned)list->n_args,
                     returns[list->returns], form->types) != FFI_OK) {
        oph_form_free(form);
        return oph_error_set(err, OPH_BUILD_ERROR, "libffi cannot call this type list");
    }
    *out_form = form;
    return OPH_OK;
}

void oph_form_free(struct oph_form *form)
{
    if (form)
        oph_type_list_free(form->list);
    free(form);
}
