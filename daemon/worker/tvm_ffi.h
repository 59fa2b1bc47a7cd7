/* The values and errors of TVM-FFI's convention. */
#ifndef OPH_WORKER_TVM_FFI_H
#define OPH_WORKER_TVM_FFI_H

#include "protocol/type_list.h"

/* Its `Any`. */
struct oph_box {
    int32_t tag;
    uint32_t zero;
    union {
        int64_t integer;
        double real;
        const void *pointer;
    };
};

/* From libtvm_ffi, which the op's library brings. NULL where it does not. */
struct oph_tvm_ffi {
    void (*move_from_raised)(void **out_error);
    int (*release)(void *object);
    int (*set_stream)(int32_t device_type, int32_t device_id, void *stream, void **out_before);
};

struct oph_tvm_ffi oph_tvm_ffi_find(void *library);

/* `address` is that of the argument's value, as libffi would take it. */
struct oph_box oph_tvm_ffi_box(const struct oph_schema *schema, const struct oph_arg *arg,
                               const void *address);

/* After a call that ended with `status`: frees its result, or takes its error's text. */
OPH_MUST_CHECK oph_status oph_tvm_ffi_finish(const struct oph_tvm_ffi *runtime,
                                             const struct oph_box *result, oph_status status,
                                             oph_error *err);

#endif
