/* Type lists: the one form into which every calling convention expands. */
#ifndef OPH_TYPE_LIST_H
#define OPH_TYPE_LIST_H

#include "protocol/infer.h"

#define OPH_MAX_ARGS 256
#define OPH_MAX_ARGS_BYTES (64 * OPH_KIB)

enum oph_c_type {
    OPH_C_BOOL,
    OPH_C_INT8,
    OPH_C_INT16,
    OPH_C_INT32,
    OPH_C_INT64,
    OPH_C_UINT8,
    OPH_C_UINT16,
    OPH_C_UINT32,
    OPH_C_UINT64,
    OPH_C_FLOAT,
    OPH_C_DOUBLE
};

/* What comes from a tensor is NULL or 0 when that is absent. */
enum oph_arg_kind {
    OPH_ARG_CONTEXT,
    OPH_ARG_NULL,
    OPH_ARG_TENSOR,
    OPH_ARG_PTR,
    OPH_ARG_SHAPE,
    OPH_ARG_STRIDES,
    OPH_ARG_LIST,      /* an oph_tensor_list */
    OPH_ARG_LIST_PTRS, /* an array of its items' data */
    OPH_ARG_ATTR,      /* bool, int64_t, double or const char * */
    OPH_ARG_ATTR_LIST, /* a pointer to {data, count} */
    OPH_ARG_ATTR_DATA, /* that list's data */
    OPH_ARG_SCALAR,    /* an expression, converted to c_type */
    OPH_ARG_STATE,
    OPH_ARG_STREAM,
    OPH_ARG_SCRATCH,
    /* Only conventions expand into the rest. */
    OPH_ARG_CONSTANT, /* `index` itself, as c_type */
    OPH_ARG_EXTENT,   /* an int64_t */
    /* Of all the call's tensors: their number as an int, and arrays with an entry for each. */
    OPH_ARG_ALL_COUNT,
    OPH_ARG_ALL_PTRS,
    OPH_ARG_ALL_RANKS,
    OPH_ARG_ALL_SHAPES,
    OPH_ARG_ALL_DTYPES,
    /* TVM-FFI's tagged values: one for each argument of `boxed`, and one for a result. */
    OPH_ARG_BOXES,
    OPH_ARG_RESULT_BOX
};

struct oph_expression;

struct oph_arg {
    enum oph_arg_kind kind;
    size_t index; /* into the schema's tensors or attributes */
    enum oph_c_type c_type;
    bool by_reference;
    uint8_t dimension;
    struct oph_expression *expression;
};

enum oph_return_kind {
    OPH_RETURN_VOID,
    OPH_RETURN_STATUS, /* an int, 0 for success */
    OPH_RETURN_POINTER,
    OPH_RETURN_SCALAR /* return_type, which is also the dtype of the scalar output it goes to */
};

enum oph_abi {
    OPH_ABI_NATIVE,
    OPH_ABI_FLAT, /* each call's ranks give the list, through oph_type_list_new_flat */
    OPH_ABI_MINDSPORE,
    OPH_ABI_TVM_FFI
};

struct oph_type_list {
    enum oph_abi abi;
    size_t n_args;
    struct oph_arg *args;
    bool needs_match; /* some argument is an OPH_ARG_SCALAR */
    enum oph_return_kind returns;
    enum oph_c_type return_type;
    size_t return_index; /* into the schema's tensors */
    int status_index;    /* of the scalar output that is not 0 after a failure, or -1 */
    struct oph_type_list *boxed;
};

/* How a manifest says that its function is called. Each text is as written, or NULL. */
struct oph_convention {
    const char *abi; /* "native", "flat", "mindspore" or "tvm-ffi" */
    const char *args, *returns, *status;
};

/* With nothing set, this is the native form. An error gives the cause but not the place. */
OPH_MUST_CHECK oph_status oph_type_list_new(const struct oph_schema *schema,
                                            const struct oph_convention *convention,
                                            struct oph_type_list **out_list, oph_error *err);
/* For tensors with these ranks. They are in the schema's order, and an absent input is NULL. */
OPH_MUST_CHECK oph_status oph_type_list_new_flat(const struct oph_schema *schema,
                                                 const oph_tensor *const *tensors,
                                                 struct oph_type_list **out_list, oph_error *err);
/* That of the hook `create`. */
OPH_MUST_CHECK oph_status oph_type_list_new_create(const struct oph_schema *schema,
                                                   struct oph_type_list **out_list, oph_error *err);
void oph_type_list_free(struct oph_type_list *list);

static inline void oph_type_list_freep(struct oph_type_list **list)
{
    oph_type_list_free(*list);
}

/* Stores the value of the scalar list->args[position] at out_value, as its C type. The match has
 * seen every output. A value that does not fit is refused, never cut. */
OPH_MUST_CHECK oph_status oph_type_list_evaluate(const struct oph_type_list *list, size_t position,
                                                 const struct oph_match *match, void *out_value,
                                                 oph_error *err);

/* ---- Private to protocol/: the parts of oph_type_list_new ---- */

OPH_MUST_CHECK oph_status oph_type_list_parse_args(struct oph_type_list *list,
                                                   const struct oph_schema *schema,
                                                   const char *text, oph_error *err);
OPH_MUST_CHECK oph_status oph_type_list_parse_returns(struct oph_type_list *list,
                                                      const struct oph_schema *schema,
                                                      const char *text, oph_error *err);
OPH_MUST_CHECK oph_status oph_type_list_parse_status(struct oph_type_list *list,
                                                     const struct oph_schema *schema,
                                                     const char *text, oph_error *err);

#endif
