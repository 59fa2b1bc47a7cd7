/* Finds ONNX Runtime's API, and converts errors, dtypes, shapes and strings. */
#include "runtime.h"

#include "protocol/utf8.h"

_Static_assert(ORT_API_VERSION >= OPH_ORT_VERSION, "the header must be of ONNX Runtime 1.24 on");

/* The API only grows at its end, so a function of 1.25 can be found with the header of 1.24. */
#define STRINGS_READER_VERSION 25
#define STRINGS_READER_OFFSET                                                                      \
    (offsetof(OrtApi, GetTensorElementTypeAndShapeDataReference) + 3 * sizeof(void *))
#if ORT_API_VERSION >= STRINGS_READER_VERSION
_Static_assert(offsetof(OrtApi, KernelInfoGetAttributeArray_string) == STRINGS_READER_OFFSET, "");
#endif

const OrtApi *oph_ort;
oph_ort_strings_reader oph_ort_read_strings;

oph_status oph_ort_init(const OrtApiBase *base, oph_error *err)
{
    const OrtApi *api = base->GetApi(OPH_ORT_VERSION), *known = NULL;
    if (!api)
        return oph_error_set(err, OPH_UNAVAILABLE, "ONNX Runtime is %s, expected 1.%d or later",
                             base->GetVersionString(), OPH_ORT_VERSION);
    if (!__atomic_compare_exchange_n(&oph_ort, &known, api, false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST))
        return known == api ? OPH_OK
                            : oph_error_set(err, OPH_UNAVAILABLE,
                                            "another copy of ONNX Runtime in this process has "
                                            "loaded the bridge already");
    /* To ask for a version that it lacks would print to stderr. */
    const char *version = base->GetVersionString();
    if (strverscmp(version, "1.25") >= 0 && (api = base->GetApi(STRINGS_READER_VERSION)))
        memcpy(&oph_ort_read_strings, (const char *)api + STRINGS_READER_OFFSET, sizeof(void *));
    return OPH_OK;
}

void oph_ort_error_write(OrtStatus *status, oph_error *err)
{
    oph_error_write(err, OPH_INVALID_ARGUMENT, "%s", oph_ort->GetErrorMessage(status));
    oph_ort->ReleaseStatus(status);
}

OrtStatus *oph_ort_failure(oph_status status, oph_error *err)
{
    oph_error_prepend(err, status, "ophost: %s: ", oph_status_name(status));
    oph_make_utf8(err->message); /* or Python would raise an error about that in its place */
    return oph_ort->CreateStatus(status == OPH_INVALID_ARGUMENT ? ORT_INVALID_ARGUMENT : ORT_FAIL,
                                 err->message);
}

#define TYPE(name, code, bits) [ONNX_TENSOR_ELEMENT_DATA_TYPE_##name] = {OPH_CODE_##code, bits, 1}

/* ONNX has complex numbers, but ONNX Runtime has no tensors of them. */
static const oph_dtype dtypes[OPH_ORT_TYPE_COUNT] = {
    TYPE(FLOAT, FLOAT, 32),
    TYPE(DOUBLE, FLOAT, 64),
    TYPE(FLOAT16, FLOAT, 16),
    TYPE(BFLOAT16, BFLOAT, 16),
    TYPE(INT4, INT, 4),
    TYPE(INT8, INT, 8),
    TYPE(INT16, INT, 16),
    TYPE(INT32, INT, 32),
    TYPE(INT64, INT, 64),
    TYPE(UINT4, UINT, 4),
    TYPE(UINT8, UINT, 8),
    TYPE(UINT16, UINT, 16),
    TYPE(UINT32, UINT, 32),
    TYPE(UINT64, UINT, 64),
    TYPE(BOOL, BOOL, 8),
    TYPE(STRING, BYTES, 64),
    TYPE(FLOAT8E4M3FN, FLOAT8_E4M3FN, 8),
    TYPE(FLOAT8E4M3FNUZ, FLOAT8_E4M3FNUZ, 8),
    TYPE(FLOAT8E5M2, FLOAT8_E5M2, 8),
    TYPE(FLOAT8E5M2FNUZ, FLOAT8_E5M2FNUZ, 8),
};

oph_dtype oph_ort_dtype(ONNXTensorElementDataType type)
{
    return (size_t)type < OPH_COUNT(dtypes) ? dtypes[type] : (oph_dtype){0};
}

ONNXTensorElementDataType oph_ort_type(oph_dtype dtype)
{
    for (size_t i = 0; i < OPH_COUNT(dtypes); i++)
        if (oph_dtype_equal(dtypes[i], dtype))
            return (ONNXTensorElementDataType)i;
    return OPH_ORT_NO_TYPE;
}

static oph_status check_rank(size_t rank, oph_error *err)
{
    return rank > OPH_MAX_RANK
               ? oph_over_limit(err, "a tensor has rank %zu; the limit is %d", rank, OPH_MAX_RANK)
               : OPH_OK;
}

oph_status oph_ort_view(const OrtValue *value, oph_tensor *out_view, oph_error *err)
{
    ONNXTensorElementDataType type;
    const int64_t *shape;
    const void *data = NULL;
    size_t rank;
    OPH_ORT_TRY(GetTensorElementTypeAndShapeDataReference(value, &type, &shape, &rank), err);
    OPH_TRY(check_rank(rank, err));
    if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
        OPH_ORT_TRY(GetTensorData(value, &data), err);
    *out_view = oph_tensor_wrap(data, oph_ort_dtype(type), (int32_t)rank, shape);
    return OPH_OK;
}

oph_status oph_ort_read_spec(const OrtTensorTypeAndShapeInfo *info, oph_spec *out_spec,
                             oph_error *err)
{
    ONNXTensorElementDataType type;
    size_t rank;
    OPH_ORT_TRY(GetTensorElementType(info, &type), err);
    OPH_ORT_TRY(GetDimensionsCount(info, &rank), err);
    OPH_TRY(check_rank(rank, err));
    *out_spec = (oph_spec){.dtype = oph_ort_dtype(type), .ndim = (int32_t)rank ?: OPH_UNKNOWN};
    OPH_ORT_TRY(GetDimensions(info, out_spec->shape, rank), err);
    for (size_t i = 0; i < rank; i++)
        out_spec->shape[i] = OPH_MAX(out_spec->shape[i], OPH_UNKNOWN);
    return OPH_OK;
}

oph_status oph_ort_pack_strings(const OrtValue *value, size_t count, void **out_data,
                                oph_error *err)
{
    _Static_assert(sizeof(size_t) == sizeof(int64_t), "their offsets are ours");
    size_t n_chars;
    OPH_ORT_TRY(GetStringTensorDataLength(value, &n_chars), err);
    OPH_AUTO_FREE size_t *offsets = malloc((count + 1) * sizeof *offsets + n_chars + 1);
    if (!offsets)
        return oph_error_no_memory(err);
    char *chars = (char *)&offsets[count + 1];
    if (count)
        OPH_ORT_TRY(GetStringTensorContent(value, chars, n_chars, offsets, count), err);
    offsets[count] = n_chars;
    chars[n_chars] = '\0';
    *out_data = oph_steal(&offsets);
    return OPH_OK;
}

oph_status oph_ort_unpack_strings(const oph_tensor *strings, OrtValue *value, oph_error *err)
{
    for (int64_t i = 0, count = oph_size(strings); i < count; i++) {
        size_t size_bytes;
        const char *chars = oph_bytes_get(strings, i, &size_bytes);
        char *room;
        OPH_ORT_TRY(GetResizedStringTensorElementBuffer(value, (size_t)i, size_bytes, &room), err);
        memcpy(room, chars, size_bytes);
    }
    return OPH_OK;
}
