/* ONNX Runtime's API, and its errors and dtypes in our terms. */
#ifndef OPH_ORT_RUNTIME_H
#define OPH_ORT_RUNTIME_H

#include "protocol/scanner.h"
#include "protocol/schema.h"

#include <onnxruntime_c_api.h>
#include <ophost/ophost.h>

/* The oldest that the bridge runs on, whichever header it was built with. */
#define OPH_ORT_VERSION 24

/* Set by the first registration. */
extern const OrtApi *oph_ort;
OPH_MUST_CHECK oph_status oph_ort_init(const OrtApiBase *base, oph_error *err);

/* Reads an attribute of several strings, which the caller frees with the allocator. */
typedef OrtStatus *(*oph_ort_strings_reader)(const OrtKernelInfo *info, const char *name,
                                             OrtAllocator *allocator, char ***out_strings,
                                             size_t *out_count);
/* NULL before ONNX Runtime 1.25. */
extern oph_ort_strings_reader oph_ort_read_strings;

/* Consumes a status that is not NULL. */
OPH_COLD void oph_ort_error_write(OrtStatus *status, oph_error *err);

#define OPH_ORT_TRY(call, err)                                                                     \
    do {                                                                                           \
        OrtStatus *ort_status_ = oph_ort->call;                                                    \
        if (OPH_UNLIKELY(ort_status_)) {                                                           \
            oph_ort_error_write(ort_status_, err);                                                 \
            return OPH_INVALID_ARGUMENT;                                                           \
        }                                                                                          \
    } while (0)

/* Consumes the status. */
static inline bool oph_ort_succeeds(OrtStatus *status)
{
    if (status)
        oph_ort->ReleaseStatus(status);
    return !status;
}

/* What ONNX Runtime is to be told of a failure. May change the message. */
OPH_COLD OrtStatus *oph_ort_failure(oph_status status, oph_error *err);

#define OPH_ORT_NO_TYPE ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED
#define OPH_ORT_TYPE_COUNT (ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4 + 1)

/* All zero, and OPH_ORT_NO_TYPE, where the other side has no such dtype. */
oph_dtype oph_ort_dtype(ONNXTensorElementDataType type);
ONNXTensorElementDataType oph_ort_type(oph_dtype dtype);

/* Borrows the value's shape and data. Strings have no data. */
OPH_MUST_CHECK oph_status oph_ort_view(const OrtValue *value, oph_tensor *out_view, oph_error *err);

/* Rank 0 is taken as unknown, since ONNX Runtime often gives it for that. */
OPH_MUST_CHECK oph_status oph_ort_read_spec(const OrtTensorTypeAndShapeInfo *info,
                                            oph_spec *out_spec, oph_error *err);

static inline oph_tensor oph_ort_spec_view(const oph_spec *spec)
{
    return oph_tensor_wrap(NULL, spec->dtype, spec->ndim, spec->shape);
}

/* A string tensor's contents in the form of `bytes`, for free(). A NUL follows the last. */
OPH_MUST_CHECK oph_status oph_ort_pack_strings(const OrtValue *value, size_t count, void **out_data,
                                               oph_error *err);
OPH_MUST_CHECK oph_status oph_ort_unpack_strings(const oph_tensor *strings, OrtValue *value,
                                                 oph_error *err);

#endif
