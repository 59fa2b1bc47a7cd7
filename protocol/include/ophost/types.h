/* The values that libophost's callers and ophost's own processes have in common. */
#ifndef OPHOST_TYPES_H
#define OPHOST_TYPES_H

#include <ophost/op.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OPH_API __attribute__((visibility("default")))
#define OPH_MUST_CHECK __attribute__((warn_unused_result))

#define OPH_MAX_RANK 32
#define OPH_MAX_TENSORS 64       /* inputs and outputs of one op, together */
#define OPH_MAX_CALL_TENSORS 256 /* of one call, counting each item of a list */
#define OPH_MAX_ATTRS 64

/* Append only: the numbers cross the lane. */
#define OPH_STATUSES(X)                                                                            \
    X(OPH_OK, "ok")                                                                                \
    X(OPH_NOT_FOUND, "not_found")                                                                  \
    X(OPH_INVALID_ARGUMENT, "invalid_argument")                                                    \
    X(OPH_BUILD_ERROR, "build_error")                                                              \
    X(OPH_OP_FAILED, "op_failed")                                                                  \
    X(OPH_OP_CRASHED, "op_crashed")                                                                \
    X(OPH_TIMEOUT, "timeout")                                                                      \
    X(OPH_STATE_LOST, "state_lost")                                                                \
    X(OPH_UNAVAILABLE, "unavailable")                                                              \
    X(OPH_LIMIT_EXCEEDED, "limit_exceeded")                                                        \
    X(OPH_CANCELLED, "cancelled")

#define OPH_STATUS_ENUMERATOR(code, name) code,
typedef enum oph_status {
    OPH_STATUSES(OPH_STATUS_ENUMERATOR)
} oph_status;
#undef OPH_STATUS_ENUMERATOR

/* Has meaning only after a call that fails. Needs no set-up and no freeing. */
typedef struct oph_error {
    oph_status status;
    char message[8188];
} oph_error;

/* "ok", "not_found" and so on. */
OPH_API const char *oph_status_name(oph_status status);

#ifdef __cplusplus
#define OPH_DTYPE(code, bits) (oph_dtype{code, bits, 1})
#else
#define OPH_DTYPE(code, bits) ((oph_dtype){code, bits, 1})
#endif
#define OPH_BOOL OPH_DTYPE(OPH_CODE_BOOL, 8)
#define OPH_INT8 OPH_DTYPE(OPH_CODE_INT, 8)
#define OPH_INT16 OPH_DTYPE(OPH_CODE_INT, 16)
#define OPH_INT32 OPH_DTYPE(OPH_CODE_INT, 32)
#define OPH_INT64 OPH_DTYPE(OPH_CODE_INT, 64)
#define OPH_UINT8 OPH_DTYPE(OPH_CODE_UINT, 8)
#define OPH_UINT16 OPH_DTYPE(OPH_CODE_UINT, 16)
#define OPH_UINT32 OPH_DTYPE(OPH_CODE_UINT, 32)
#define OPH_UINT64 OPH_DTYPE(OPH_CODE_UINT, 64)
#define OPH_FLOAT16 OPH_DTYPE(OPH_CODE_FLOAT, 16)
#define OPH_BFLOAT16 OPH_DTYPE(OPH_CODE_BFLOAT, 16)
#define OPH_FLOAT32 OPH_DTYPE(OPH_CODE_FLOAT, 32)
#define OPH_FLOAT64 OPH_DTYPE(OPH_CODE_FLOAT, 64)
#define OPH_COMPLEX64 OPH_DTYPE(OPH_CODE_COMPLEX, 64)
#define OPH_COMPLEX128 OPH_DTYPE(OPH_CODE_COMPLEX, 128)
#define OPH_FLOAT8_E3M4 OPH_DTYPE(OPH_CODE_FLOAT8_E3M4, 8)
#define OPH_FLOAT8_E4M3 OPH_DTYPE(OPH_CODE_FLOAT8_E4M3, 8)
#define OPH_FLOAT8_E4M3B11FNUZ OPH_DTYPE(OPH_CODE_FLOAT8_E4M3B11FNUZ, 8)
#define OPH_FLOAT8_E4M3FN OPH_DTYPE(OPH_CODE_FLOAT8_E4M3FN, 8)
#define OPH_FLOAT8_E4M3FNUZ OPH_DTYPE(OPH_CODE_FLOAT8_E4M3FNUZ, 8)
#define OPH_FLOAT8_E5M2 OPH_DTYPE(OPH_CODE_FLOAT8_E5M2, 8)
#define OPH_FLOAT8_E5M2FNUZ OPH_DTYPE(OPH_CODE_FLOAT8_E5M2FNUZ, 8)
#define OPH_FLOAT8_E8M0FNU OPH_DTYPE(OPH_CODE_FLOAT8_E8M0FNU, 8)
#define OPH_INT4 OPH_DTYPE(OPH_CODE_INT, 4)
#define OPH_UINT4 OPH_DTYPE(OPH_CODE_UINT, 4)
#define OPH_FLOAT4_E2M1FN OPH_DTYPE(OPH_CODE_FLOAT4_E2M1FN, 4)
#define OPH_BYTES OPH_DTYPE(OPH_CODE_BYTES, 64)

/* NumPy's or ml_dtypes' name, or NULL for a dtype that ophost does not know. */
OPH_API const char *oph_dtype_name(oph_dtype dtype);
OPH_API bool oph_dtype_parse(const char *name, oph_dtype *out_dtype);

#define OPH_DEVICE_NAME_SIZE 32

/* "cpu", "cuda:0" or "opencl:1". Returns the buffer. */
OPH_API const char *oph_device_name(oph_device device, char buffer[OPH_DEVICE_NAME_SIZE]);
/* Also takes "cuda" and "opencl", for number 0. */
OPH_API bool oph_device_parse(const char *name, oph_device *out_device);

/* Where a call takes or gives a list of tensors, one oph_tensor stands for it. */
#define OPH_CODE_LIST 129

/* Borrows items. */
static inline oph_tensor oph_tensor_list_wrap(const oph_tensor *items, size_t count)
{
    oph_tensor list = {(void *)items, {OPH_DEVICE_CPU, 0}, 0, {OPH_CODE_LIST, 0, 0}, NULL, NULL,
                       count};
    return list;
}

static inline bool oph_tensor_is_list(const oph_tensor *tensor)
{
    return tensor->dtype.code == OPH_CODE_LIST;
}

/* These two take a plain tensor as a list of one. */
static inline size_t oph_tensor_item_count(const oph_tensor *tensor)
{
    return oph_tensor_is_list(tensor) ? (size_t)tensor->byte_offset : 1;
}

static inline const oph_tensor *oph_tensor_items(const oph_tensor *tensor)
{
    return oph_tensor_is_list(tensor) ? (const oph_tensor *)tensor->data : tensor;
}

/* What a tensor takes when it is dense: for `bytes`, with the offsets, of which it reads the last.
 * The tensor must be valid and no list. */
OPH_API size_t oph_tensor_size_bytes(const oph_tensor *tensor);

#define OPH_UNKNOWN (-1)
#define OPH_FORMAT_SIZE 24

/* A tensor without its data. ndim or any extent may be OPH_UNKNOWN, and in out_specs the dtype may
 * be all zero. Zero the fields that you do not set. */
typedef struct oph_spec {
    oph_dtype dtype;
    int32_t ndim;
    int64_t shape[OPH_MAX_RANK];
    /* The rest is for inference alone. */
    char format[OPH_FORMAT_SIZE]; /* such as "NHWC"; empty when it is not stated */
    oph_device device;            /* all zero is the CPU */
    const void *data;             /* NULL, or the dense values of an input with `values: true` */
    /* Not NULL for a list, and then nothing above counts. */
    struct oph_spec *items;
    int64_t n_items; /* may be OPH_UNKNOWN in an output, whose one item then stands for all */
} oph_spec;

typedef enum oph_attr_type {
    OPH_ATTR_BOOL,
    OPH_ATTR_INT,
    OPH_ATTR_FLOAT,
    OPH_ATTR_STR,
    OPH_ATTR_BOOL_LIST,
    OPH_ATTR_INT_LIST,
    OPH_ATTR_FLOAT_LIST,
    OPH_ATTR_STR_LIST,
    OPH_ATTR_INT_LIST_LIST
} oph_attr_type;

typedef union oph_value {
    bool b;
    int64_t i;
    double f;
    const char *s;
    oph_bool_list bools;
    oph_int_list ints;
    oph_float_list floats;
    oph_str_list strs;
    oph_int_list_list int_lists;
    int64_t reserved[2];
} oph_value;

/* An int is taken where the op wants a float, also in a list, and an empty list of any type for any
 * other. Nothing else is converted. */
typedef struct oph_attr {
    const char *name;
    oph_attr_type type;
    oph_value value;
} oph_attr;

#ifdef __cplusplus
}
#endif

#endif
