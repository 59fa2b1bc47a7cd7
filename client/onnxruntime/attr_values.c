/* Reads each type of attribute that ONNX has into one form. */
#include "attr_values.h"

/* Only its words tell an attribute that is absent from one that has another type. */
#define ABSENT_TEXT "No attribute with name"

static oph_status make_room(struct oph_ort_value *value, oph_attr_type kind, int32_t rank,
                            size_t count, size_t n_chars, oph_error *err)
{
    *value = (struct oph_ort_value){kind, rank, count, 0, calloc(count * 8 + n_chars + 1, 1)};
    return value->items ? OPH_OK : oph_error_no_memory(err);
}

/* From dense numbers, which are never written as text. */
static oph_status take_numbers(struct oph_ort_value *value, oph_dtype dtype, int32_t rank,
                               size_t count, const void *data, oph_error *err)
{
    bool is_float = dtype.code == OPH_CODE_FLOAT;
    OPH_TRY(make_room(value, is_float ? OPH_ATTR_FLOAT : OPH_ATTR_INT, rank, count, 0, err));
    int64_t *ints = value->items;
    double *floats = value->items;
    for (size_t i = 0; i < count; i++) {
        if (oph_dtype_equal(dtype, OPH_FLOAT64))
            floats[i] = ((const double *)data)[i];
        else if (oph_dtype_equal(dtype, OPH_FLOAT32))
            floats[i] = ((const float *)data)[i];
        else if (oph_dtype_equal(dtype, OPH_INT64))
            ints[i] = ((const int64_t *)data)[i];
        else if (oph_dtype_equal(dtype, OPH_INT32))
            ints[i] = ((const int32_t *)data)[i];
        else if (oph_dtype_equal(dtype, OPH_BOOL))
            ints[i] = ((const uint8_t *)data)[i] != 0;
        else
            return oph_refuse(err,
                              "it is a tensor of %s, expected bool, int32, int64, float32, "
                              "float64 or strings",
                              oph_dtype_name(dtype) ?: "an unknown dtype");
    }
    return OPH_OK;
}

/* After make_room, with a NUL's room for each. They must come in order. */
static oph_status put_string(struct oph_ort_value *value, size_t index, const char *chars,
                             size_t length, oph_error *err)
{
    char **strings = value->items;
    if (memchr(chars, '\0', length))
        return oph_refuse(err, "it has a NUL in a string");
    strings[index] = index ? strchr(strings[index - 1], '\0') + 1 : (char *)&strings[value->count];
    memcpy(strings[index], chars, length);
    return OPH_OK;
}

static oph_status take_string(struct oph_ort_value *value, const char *chars, size_t length,
                              oph_error *err)
{
    return make_room(value, OPH_ATTR_STR, 0, 1, length + 1, err)
               ?: put_string(value, 0, chars, length, err);
}

static oph_status take_string_tensor(struct oph_ort_value *value, const OrtValue *tensor,
                                     oph_tensor *view, oph_error *err)
{
    size_t count = (size_t)oph_size(view), length;
    OPH_TRY(oph_ort_pack_strings(tensor, count, &view->data, err));
    OPH_AUTO_FREE int64_t *offsets = view->data;
    OPH_TRY(make_room(value, OPH_ATTR_STR, view->ndim, count, (size_t)offsets[count] + count, err));
    for (size_t i = 0; i < count; i++) {
        const char *chars = oph_bytes_get(view, (int64_t)i, &length);
        OPH_TRY(put_string(value, i, chars, length, err));
    }
    return OPH_OK;
}

static void release_tensor(OrtValue **tensor)
{
    oph_ort->ReleaseValue(*tensor);
}

static oph_status take_tensor(struct oph_ort_value *value, const OrtValue *tensor, oph_error *err)
{
    oph_tensor view;
    OPH_TRY(oph_ort_view(tensor, &view, err));
    if (view.ndim > 2)
        return oph_refuse(err, "it is a tensor of rank %d, expected at most 2", view.ndim);
    OPH_TRY(oph_dtype_is_bytes(view.dtype) ? take_string_tensor(value, tensor, &view, err)
                                           : take_numbers(value, view.dtype, view.ndim,
                                                          (size_t)oph_size(&view), view.data, err));
    value->n_rows = view.ndim == 2 ? (size_t)view.shape[0] : 0;
    return OPH_OK;
}

/* ---- While shapes are inferred ---- */

static oph_status take_joined_strings(struct oph_ort_value *value, const char *chars,
                                      size_t n_chars, oph_error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < n_chars; i++)
        count += !chars[i];
    OPH_TRY(make_room(value, OPH_ATTR_STR, 1, count, n_chars, err));
    for (size_t i = 0; i < count; i++, chars += strlen(chars) + 1)
        OPH_TRY(put_string(value, i, chars, strlen(chars), err));
    return OPH_OK;
}

static oph_status fetch_for_inference(const OrtShapeInferContext *context, const char *name,
                                      struct oph_ort_value *value, oph_error *err)
{
    const OrtOpAttr *attr;
    OrtOpAttrType type;
    if (!oph_ort_succeeds(oph_ort->ShapeInferContext_GetAttribute(context, name, &attr)) || !attr)
        return OPH_OK;
    OPH_ORT_TRY(OpAttr_GetType(attr, &type), err);
    if (type == ORT_OP_ATTR_TENSOR) {
        OPH_AUTO(release_tensor) OrtValue *tensor = NULL;
        OPH_ORT_TRY(OpAttr_GetTensorAttributeAsOrtValue(attr, &tensor), err);
        return take_tensor(value, tensor, err);
    }
    size_t size = 0;
    oph_ort_succeeds(oph_ort->ReadOpAttr(attr, type, NULL, 0, &size)); /* for the size alone */
    OPH_AUTO_FREE char *data = calloc(size + 1, 1);
    if (!data)
        return oph_error_no_memory(err);
    OPH_ORT_TRY(ReadOpAttr(attr, type, data, size, &size), err);
    if (type == ORT_OP_ATTR_STRING)
        return take_string(value, data, strlen(data), err);
    if (type == ORT_OP_ATTR_STRINGS)
        return take_joined_strings(value, data, size, err);
    oph_dtype dtype = type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS ? OPH_INT64 : OPH_FLOAT32;
    return take_numbers(value, dtype, type == ORT_OP_ATTR_INTS || type == ORT_OP_ATTR_FLOATS,
                        size / oph_dtype_size(dtype), data, err);
}

/* ---- While a node is loaded, when its type can only be found by trying each ---- */

bool oph_ort_has_attr(const OrtKernelInfo *info, const char *name)
{
    int64_t unused;
    OrtStatus *status = oph_ort->KernelInfoGetAttribute_int64(info, name, &unused);
    if (!status)
        return true;
    /* Should its words change, every name would seem present; so ask for one that cannot be. */
    bool has = !strstr(oph_ort->GetErrorMessage(status), ABSENT_TEXT) && *name &&
               !oph_ort_has_attr(info, "");
    oph_ort->ReleaseStatus(status);
    return has;
}

/* Each of these leaves the value alone where the attribute has another type. ONNX Runtime
 * reads any attribute as an empty list of every type but its own. */

static oph_status try_scalars(const OrtKernelInfo *info, const char *name,
                              struct oph_ort_value *value, oph_error *err)
{
    int64_t whole;
    float real;
    size_t size = 0;
    if (oph_ort_succeeds(oph_ort->KernelInfoGetAttribute_int64(info, name, &whole)))
        return take_numbers(value, OPH_INT64, 0, 1, &whole, err);
    if (oph_ort_succeeds(oph_ort->KernelInfoGetAttribute_float(info, name, &real)))
        return take_numbers(value, OPH_FLOAT32, 0, 1, &real, err);
    if (!oph_ort_succeeds(oph_ort->KernelInfoGetAttribute_string(info, name, NULL, &size)))
        return OPH_OK;
    OPH_AUTO_FREE char *chars = malloc(size);
    if (!chars)
        return oph_error_no_memory(err);
    OPH_ORT_TRY(KernelInfoGetAttribute_string(info, name, chars, &size), err);
    return take_string(value, chars, size - 1, err);
}

static oph_status try_numbers(const OrtKernelInfo *info, const char *name,
                              struct oph_ort_value *value, oph_error *err)
{
    size_t count = 0;
    oph_ort_succeeds(oph_ort->KernelInfoGetAttributeArray_int64(info, name, NULL, &count));
    bool has_ints = count;
    if (!has_ints)
        oph_ort_succeeds(oph_ort->KernelInfoGetAttributeArray_float(info, name, NULL, &count));
    if (!count)
        return OPH_OK;
    OPH_AUTO_FREE void *data = calloc(count + 1, sizeof(int64_t));
    if (!data)
        return oph_error_no_memory(err);
    if (has_ints)
        OPH_ORT_TRY(KernelInfoGetAttributeArray_int64(info, name, data, &count), err);
    else
        OPH_ORT_TRY(KernelInfoGetAttributeArray_float(info, name, data, &count), err);
    return take_numbers(value, has_ints ? OPH_INT64 : OPH_FLOAT32, 1, count, data, err);
}

static oph_status try_tensor(const OrtKernelInfo *info, const char *name,
                             struct oph_ort_value *value, oph_error *err)
{
    OrtAllocator *heap;
    OPH_ORT_TRY(GetAllocatorWithDefaultOptions(&heap), err);
    OPH_AUTO(release_tensor) OrtValue *tensor = NULL;
    return oph_ort_succeeds(oph_ort->KernelInfoGetAttribute_tensor(info, name, heap, &tensor))
               ? take_tensor(value, tensor, err)
               : OPH_OK;
}

static oph_status try_strings(const OrtKernelInfo *info, const char *name,
                              struct oph_ort_value *value, oph_error *err)
{
    OrtAllocator *heap;
    OPH_ORT_TRY(GetAllocatorWithDefaultOptions(&heap), err);
    char **strings = NULL;
    size_t count = 0, n_chars = 0;
    if (!oph_ort_read_strings ||
        !oph_ort_succeeds(oph_ort_read_strings(info, name, heap, &strings, &count)) || !count)
        return OPH_OK;
    for (size_t i = 0; i < count; i++)
        n_chars += strlen(strings[i]) + 1;
    oph_status status = make_room(value, OPH_ATTR_STR, 1, count, n_chars, err);
    for (size_t i = 0; i < count; i++) {
        status = status ?: put_string(value, i, strings[i], strlen(strings[i]), err);
        heap->Free(heap, strings[i]);
    }
    heap->Free(heap, strings);
    return status;
}

static oph_status fetch_for_node(const OrtKernelInfo *info, const char *name,
                                 struct oph_ort_value *value, oph_error *err)
{
    static __typeof__(try_scalars) *const tries[] = {try_scalars, try_tensor, try_numbers,
                                                     try_strings};
    for (size_t i = 0; i < OPH_COUNT(tries) && !value->items; i++)
        OPH_TRY(tries[i](info, name, value, err));
    if (value->items || !oph_ort_has_attr(info, name))
        return OPH_OK;
    return oph_ort_read_strings
               ? make_room(value, OPH_ATTR_INT, 1, 0, 0, err)
               : oph_refuse(err, "before ONNX Runtime 1.25, a list of strings and an empty list "
                                 "must come as tensors");
}

oph_status oph_ort_value_fetch(struct oph_ort_source source, const char *name,
                               struct oph_ort_value *out_value, oph_error *err)
{
    *out_value = (struct oph_ort_value){0};
    oph_status status = source.info ? fetch_for_node(source.info, name, out_value, err)
                                    : fetch_for_inference(source.context, name, out_value, err);
    return status == OPH_OK ? OPH_OK : oph_error_prefix(err, status, "attribute \"%s\": ", name);
}
