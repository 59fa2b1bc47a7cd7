/* Expands each calling convention into a type list. */
#include "protocol/scanner.h"
#include "protocol/type_list.h"
#include "protocol/value.h"

#define LIST(name) OPH_AUTO(oph_type_list_freep) struct oph_type_list *(name) = NULL

static const char *const abi_names[] = {[OPH_ABI_NATIVE] = "native",
                                        [OPH_ABI_FLAT] = "flat",
                                        [OPH_ABI_MINDSPORE] = "mindspore",
                                        [OPH_ABI_TVM_FFI] = "tvm-ffi"};

void oph_type_list_free(struct oph_type_list *list)
{
    if (!list)
        return;
    for (size_t i = 0; i < list->n_args; i++)
        free(list->args[i].expression);
    oph_type_list_free(list->boxed);
    free(list->args);
    free(list);
}

/* The caller frees *out_list even after an error. */
static oph_status start_list(enum oph_return_kind returns, size_t room,
                             struct oph_type_list **out_list, oph_error *err)
{
    struct oph_type_list *list = *out_list = calloc(1, sizeof *list);
    if (!list || !(list->args = calloc(OPH_MAX(room, 1), sizeof *list->args)))
        return oph_error_no_memory(err);
    list->returns = returns;
    list->status_index = -1;
    return OPH_OK;
}

static struct oph_arg *add(struct oph_type_list *list, enum oph_arg_kind kind, size_t index)
{
    list->args[list->n_args] =
        (struct oph_arg){.kind = kind, .index = index, .c_type = OPH_C_INT64};
    return &list->args[list->n_args++];
}

static void add_attrs(struct oph_type_list *list, const struct oph_schema *schema)
{
    for (size_t i = 0; i < schema->n_attrs; i++)
        add(list, oph_attr_is_list(schema->attrs[i].type) ? OPH_ARG_ATTR_LIST : OPH_ARG_ATTR, i);
}

static oph_status expand_native(const struct oph_schema *schema, bool has_context,
                                struct oph_type_list **out_list, oph_error *err)
{
    size_t n_tensors = oph_schema_tensor_count(schema);
    OPH_TRY(start_list(OPH_RETURN_STATUS, 1 + n_tensors + schema->n_attrs, out_list, err));
    if (has_context)
        add(*out_list, OPH_ARG_CONTEXT, 0);
    for (size_t i = 0; i < n_tensors; i++)
        if (!schema->tensors[i].inplace)
            add(*out_list, schema->tensors[i].list ? OPH_ARG_LIST : OPH_ARG_TENSOR, i);
    add_attrs(*out_list, schema);
    return OPH_OK;
}

static oph_status expand_args(const struct oph_schema *schema, const char *args,
                              struct oph_type_list **out_list, oph_error *err)
{
    OPH_TRY(start_list(OPH_RETURN_VOID, 0, out_list, err));
    return oph_type_list_parse_args(*out_list, schema, args, err);
}

static oph_status check_flat(const struct oph_schema *schema, oph_error *err)
{
    if (schema->n_outputs != 1)
        return oph_refuse(err, "an op with \"abi: flat\" has one output, not %zu",
                          schema->n_outputs);
    for (size_t i = 0; i <= schema->n_inputs; i++) {
        const struct oph_schema_tensor *tensor = &schema->tensors[i];
        if (tensor->list || tensor->inplace || (i == schema->n_inputs && tensor->optional))
            return oph_refuse(err, "with \"abi: flat\", \"%s\" cannot be %s", tensor->name,
                              tensor->list      ? "a list"
                              : tensor->inplace ? "in place"
                                                : "optional");
    }
    return OPH_OK;
}

/* f(output, inputs..., then for the output and each input its rank and its extents) */
oph_status oph_type_list_new_flat(const struct oph_schema *schema, const oph_tensor *const *tensors,
                                  struct oph_type_list **out_list, oph_error *err)
{
    size_t order[OPH_MAX_TENSORS] = {schema->n_inputs}, n_tensors = 1, n_args = 0;
    for (size_t i = 0; i < schema->n_inputs; i++) {
        if (tensors[i] && n_tensors != i + 1)
            return oph_refuse(err, "input \"%s\" is absent, but a later one is not",
                              schema->tensors[n_tensors - 1].name);
        if (tensors[i])
            order[n_tensors++] = i;
    }
    for (size_t i = 0; i < n_tensors; i++)
        n_args += 2 + (size_t)tensors[order[i]]->ndim;
    if (n_args > OPH_MAX_ARGS)
        return oph_over_limit(err, "these ranks make %zu arguments, but a function has at most %d",
                              n_args, OPH_MAX_ARGS);
    LIST(list);
    OPH_TRY(start_list(OPH_RETURN_VOID, n_args, &list, err));
    for (size_t i = 0; i < n_tensors; i++)
        add(list, OPH_ARG_PTR, order[i]);
    for (size_t i = 0; i < n_tensors; i++) {
        add(list, OPH_ARG_CONSTANT, (size_t)tensors[order[i]]->ndim);
        for (int32_t k = 0; k < tensors[order[i]]->ndim; k++)
            add(list, OPH_ARG_EXTENT, order[i])->dimension = (uint8_t)k;
    }
    *out_list = oph_steal(&list);
    return OPH_OK;
}

/* f(nparam, params, ndims, shapes, dtypes, stream, extra) */
static oph_status expand_mindspore(struct oph_type_list **out_list, oph_error *err)
{
    static const enum oph_arg_kind kinds[] = {
        OPH_ARG_ALL_COUNT,  OPH_ARG_ALL_PTRS, OPH_ARG_ALL_RANKS, OPH_ARG_ALL_SHAPES,
        OPH_ARG_ALL_DTYPES, OPH_ARG_STREAM,   OPH_ARG_NULL};
    OPH_TRY(start_list(OPH_RETURN_STATUS, OPH_COUNT(kinds), out_list, err));
    for (size_t i = 0; i < OPH_COUNT(kinds); i++)
        add(*out_list, kinds[i], 0);
    return OPH_OK;
}

/* f(handle, args, count, result) */
static oph_status expand_tvm_ffi(const struct oph_schema *schema, const char *args,
                                 struct oph_type_list **out_list, oph_error *err)
{
    OPH_TRY(start_list(OPH_RETURN_STATUS, 4, out_list, err));
    struct oph_type_list *list = *out_list;
    OPH_TRY(args ? expand_args(schema, args, &list->boxed, err)
                 : expand_native(schema, false, &list->boxed, err));
    for (size_t i = 0; i < list->boxed->n_args; i++) {
        const struct oph_arg *arg = &list->boxed->args[i];
        if (arg->by_reference || (arg->kind != OPH_ARG_TENSOR && arg->kind != OPH_ARG_ATTR &&
                                  arg->kind != OPH_ARG_SCALAR && arg->kind != OPH_ARG_NULL))
            return oph_refuse(err,
                              "argument %zu: \"abi: tvm-ffi\" passes only tensor, str, null and "
                              "scalars by value, and no lists",
                              i + 1);
    }
    add(list, OPH_ARG_NULL, 0);
    add(list, OPH_ARG_BOXES, 0);
    add(list, OPH_ARG_CONSTANT, list->boxed->n_args)->c_type = OPH_C_INT32;
    add(list, OPH_ARG_RESULT_BOX, 0);
    return OPH_OK;
}

static oph_status find_abi(const struct oph_schema *schema, const struct oph_convention *convention,
                           enum oph_abi *out_abi, oph_error *err)
{
    const char *name = convention->abi ?: "native";
    size_t abi = 0;
    while (abi < OPH_COUNT(abi_names) && !oph_streq(name, abi_names[abi]))
        abi++;
    struct oph_suggestion suggestion = {
        .word = name, .nearest = oph_nearest_word(name, abi_names, OPH_COUNT(abi_names))};
    if (abi == OPH_COUNT(abi_names))
        return oph_unknown_word(err, &suggestion, "abi", "use flat, mindspore or tvm-ffi");
    *out_abi = (enum oph_abi)abi;
    if (abi == OPH_ABI_NATIVE)
        return OPH_OK;
    if (convention->returns || (convention->args && abi != OPH_ABI_TVM_FFI))
        return oph_refuse(err, "\"abi: %s\" settles \"%s\" already", name,
                          convention->returns ? "returns" : "args");
    for (size_t i = 0; abi != OPH_ABI_TVM_FFI && i < oph_schema_tensor_count(schema); i++)
        if (schema->tensors[i].strided)
            return oph_refuse(err, "\"abi: %s\" passes no strides, so \"%s\" cannot be \"strided\"",
                              name, schema->tensors[i].name);
    return OPH_OK;
}

static oph_status expand(const struct oph_schema *schema, enum oph_abi abi, const char *args,
                         struct oph_type_list **out_list, oph_error *err)
{
    switch (abi) {
    case OPH_ABI_FLAT:
        return start_list(OPH_RETURN_VOID, 0, out_list, err) ?: check_flat(schema, err);
    case OPH_ABI_MINDSPORE:
        return expand_mindspore(out_list, err);
    case OPH_ABI_TVM_FFI:
        return expand_tvm_ffi(schema, args, out_list, err);
    default:
        return args ? expand_args(schema, args, out_list, err)
                    : expand_native(schema, true, out_list, err);
    }
}

oph_status oph_type_list_new(const struct oph_schema *schema,
                             const struct oph_convention *convention,
                             struct oph_type_list **out_list, oph_error *err)
{
    enum oph_abi abi;
    LIST(list);
    OPH_TRY(find_abi(schema, convention, &abi, err));
    OPH_TRY(expand(schema, abi, convention->args, &list, err));
    list->abi = abi;
    if (convention->returns)
        OPH_TRY(oph_type_list_parse_returns(list, schema, convention->returns, err));
    if (convention->returns && !convention->args && list->returns != OPH_RETURN_STATUS)
        return oph_refuse(err,
                          "\"returns\" needs \"args\", since the native form returns a status");
    if (convention->status)
        OPH_TRY(oph_type_list_parse_status(list, schema, convention->status, err));
    *out_list = oph_steal(&list);
    return OPH_OK;
}

oph_status oph_type_list_new_create(const struct oph_schema *schema,
                                    struct oph_type_list **out_list, oph_error *err)
{
    LIST(list);
    OPH_TRY(start_list(OPH_RETURN_POINTER, 1 + schema->n_attrs, &list, err));
    add(list, OPH_ARG_CONTEXT, 0);
    add_attrs(list, schema);
    *out_list = oph_steal(&list);
    return OPH_OK;
}
