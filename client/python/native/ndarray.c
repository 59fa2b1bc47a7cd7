/* Describes ndarrays as tensors, and makes ndarrays of tensors. */
#include "ndarray.h"

#include "bytes.h"

/* Up to here a copy is cheaper than an owner object, and libophost's result is not shared. */
#define TINY_BYTES 256

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "shapes are passed as they are");

/* Where NumPy has two numbers for one dtype, the first is the one that it gives out. */
#define NUMPY_DTYPES(X)                                                                            \
    X(NPY_FLOAT, OPH_CODE_FLOAT, 32)                                                               \
    X(NPY_DOUBLE, OPH_CODE_FLOAT, 64)                                                              \
    X(NPY_HALF, OPH_CODE_FLOAT, 16)                                                                \
    X(NPY_LONG, OPH_CODE_INT, 64)                                                                  \
    X(NPY_INT, OPH_CODE_INT, 32)                                                                   \
    X(NPY_SHORT, OPH_CODE_INT, 16)                                                                 \
    X(NPY_BYTE, OPH_CODE_INT, 8)                                                                   \
    X(NPY_UBYTE, OPH_CODE_UINT, 8)                                                                 \
    X(NPY_USHORT, OPH_CODE_UINT, 16)                                                               \
    X(NPY_UINT, OPH_CODE_UINT, 32)                                                                 \
    X(NPY_ULONG, OPH_CODE_UINT, 64)                                                                \
    X(NPY_BOOL, OPH_CODE_BOOL, 8)                                                                  \
    X(NPY_CFLOAT, OPH_CODE_COMPLEX, 64)                                                            \
    X(NPY_CDOUBLE, OPH_CODE_COMPLEX, 128)                                                          \
    X(NPY_LONGLONG, OPH_CODE_INT, 64)                                                              \
    X(NPY_ULONGLONG, OPH_CODE_UINT, 64)

#define DTYPE_AT_NUMBER(number, code, bits) [number] = {code, bits, 1},
#define ONLY_NUMBER(number, code, bits) number,
static const oph_dtype dtypes_by_number[] = {NUMPY_DTYPES(DTYPE_AT_NUMBER)};
static const uint8_t numbers[] = {NUMPY_DTYPES(ONLY_NUMBER)};

/* ml_dtypes' are numbered as they are registered, so each is learnt when it is first met. */
#define MAX_ML_DTYPES 16
static struct {
    PyArray_Descr *descr;
    oph_dtype dtype;
} ml_dtypes[MAX_ML_DTYPES];
static size_t n_ml_dtypes;

static PyArray_Descr *ml_descr_of(oph_dtype dtype)
{
    for (size_t i = 0; i < n_ml_dtypes; i++)
        if (oph_dtype_equal(ml_dtypes[i].dtype, dtype))
            return (PyArray_Descr *)Py_NewRef(ml_dtypes[i].descr);
    OPH_PY_OWNED PyObject *type = oph_py_call("_specs", "ml_dtype", "(s)", oph_dtype_name(dtype));
    PyArray_Descr *descr = NULL;
    if (!type || !PyArray_DescrConverter(type, &descr))
        return NULL;
    if (n_ml_dtypes < MAX_ML_DTYPES) {
        ml_dtypes[n_ml_dtypes].descr = (PyArray_Descr *)Py_NewRef(descr);
        ml_dtypes[n_ml_dtypes++].dtype = dtype;
    }
    return descr;
}

static bool ml_dtype_of(PyArray_Descr *descr, oph_dtype *out_dtype)
{
    for (size_t i = 0; i < n_ml_dtypes; i++) {
        if (ml_dtypes[i].descr->typeobj == descr->typeobj) {
            *out_dtype = ml_dtypes[i].dtype;
            return true;
        }
    }
    static const char prefix[] = "ml_dtypes.";
    const char *name = descr->typeobj->tp_name;
    if (strncmp(name, prefix, strlen(prefix)) != 0 ||
        !oph_dtype_parse(name + strlen(prefix), out_dtype))
        return oph_py_refuse("has dtype %S, which is not supported here", descr);
    OPH_PY_OWNED PyObject *learnt = (PyObject *)ml_descr_of(*out_dtype);
    return learnt != NULL;
}

static PyArray_Descr *descr_of(oph_dtype dtype)
{
    for (size_t i = 0; i < OPH_COUNT(numbers); i++)
        if (oph_dtype_equal(dtypes_by_number[numbers[i]], dtype))
            return PyArray_DescrFromType(numbers[i]);
    return ml_descr_of(dtype);
}

/* Whether the layout can be said in DLPack's terms, which count strides in elements. */
static bool describable(PyArrayObject *array)
{
    if (!PyArray_ISNOTSWAPPED(array))
        return false;
    if (PyArray_IS_C_CONTIGUOUS(array))
        return true;
    for (int i = 0; i < PyArray_NDIM(array); i++)
        if (PyArray_DIM(array, i) > 1 && PyArray_STRIDE(array, i) % PyArray_ITEMSIZE(array))
            return false;
    return true;
}

/* Puts a dense array in native byte order in view->keeper, and returns it. */
static OPH_COLD PyArrayObject *make_plain(struct oph_py_view *view, PyArrayObject *array,
                                          enum oph_py_access access)
{
    PyArray_Descr *descr = descr_of(view->tensor.dtype);
    if (!descr)
        return NULL;
    PyObject *plain =
        access == OPH_PY_FILL
            ? PyArray_NewLikeArray(array, NPY_CORDER, descr, 0)
            : PyArray_FromArray(array, descr,
                                NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY | NPY_ARRAY_ENSUREARRAY);
    Py_XSETREF(view->keeper, plain);
    view->stand_in = access != OPH_PY_READ && !view->read_only;
    return (PyArrayObject *)plain;
}

/* ml_dtypes gives a 4-bit element the low half of a byte of its own. Packs a copy, in place. */
static OPH_COLD bool view_packed(struct oph_py_view *view, PyArrayObject *array,
                                 enum oph_py_access access)
{
    if (!(array = make_plain(view, array, access)))
        return false;
    uint8_t *data = PyArray_DATA(array);
    npy_intp count = access == OPH_PY_FILL ? 0 : PyArray_SIZE(array);
    for (npy_intp i = 0; i < count; i += 2)
        data[i / 2] = (uint8_t)((data[i] & 0xF) | (i + 1 < count ? data[i + 1] << 4 : 0));
    return oph_py_view_set_dense(view, data, PyArray_NDIM(array), PyArray_DIMS(array));
}

/* From the end, so that it works in place too. */
static void unpack(const uint8_t *packed, int64_t count, uint8_t *elements)
{
    for (int64_t i = count - 1; i >= 0; i--)
        elements[i] = (packed[i / 2] >> (i % 2 * 4)) & 0xF;
}

bool oph_py_ndarray_view(struct oph_py_view *view, PyArrayObject *array, enum oph_py_access access)
{
    oph_tensor *tensor = &view->tensor;
    if (access != OPH_PY_READ && !PyArray_ISWRITEABLE(array) &&
        !oph_py_view_deny(view, access, "is read-only"))
        return false;
    size_t number = (size_t)PyArray_TYPE(array);
    if (OPH_LIKELY(number < OPH_COUNT(dtypes_by_number) && dtypes_by_number[number].bits))
        tensor->dtype = dtypes_by_number[number];
    else if (!ml_dtype_of(PyArray_DESCR(array), &tensor->dtype))
        return false;
    else if (oph_dtype_is_packed(tensor->dtype))
        return view_packed(view, array, access);
    if (OPH_UNLIKELY(!describable(array)) && !(array = make_plain(view, array, access)))
        return false;
    if (!oph_py_view_set_rank(view, PyArray_NDIM(array), !PyArray_IS_C_CONTIGUOUS(array)))
        return false;

    tensor->data = PyArray_DATA(array);
    tensor->device = (oph_device){OPH_DEVICE_CPU, 0};
    tensor->byte_offset = 0;
    for (int32_t i = 0; i < tensor->ndim; i++) {
        tensor->shape[i] = PyArray_DIM(array, i);
        if (tensor->strides)
            tensor->strides[i] = PyArray_STRIDE(array, i) / PyArray_ITEMSIZE(array);
    }
    return true;
}

bool oph_py_ndarray_copy_back(const struct oph_py_view *view)
{
    if (oph_dtype_is_packed(view->tensor.dtype))
        unpack(view->tensor.data, oph_size(&view->tensor), view->tensor.data);
    OPH_PY_OWNED PyObject *target = PyArray_FromAny(view->array, NULL, 0, 0, 0, NULL);
    return target && PyArray_CopyInto((PyArrayObject *)target, (PyArrayObject *)view->keeper) == 0;
}

/* With data NULL, the array gets memory of its own. */
static PyObject *new_array(const oph_tensor *tensor, void *data)
{
    PyArray_Descr *descr = descr_of(tensor->dtype);
    int order = oph_py_is_column_major(tensor) ? NPY_ARRAY_F_CONTIGUOUS : 0;
    return descr ? PyArray_NewFromDescr(&PyArray_Type, descr, tensor->ndim, tensor->shape, NULL,
                                        data, data ? NPY_ARRAY_BEHAVED | order : order, NULL)
                 : NULL;
}

static const char owner_name[] = "ophost.tensor";

static void free_owner(PyObject *owner)
{
    oph_py_share_release(PyCapsule_GetPointer(owner, owner_name), PyCapsule_GetContext(owner));
}

PyObject *oph_py_ndarray_wrap(oph_tensor *tensor, struct oph_py_share *share)
{
    OPH_PY_OWNED PyObject *owner = PyCapsule_New(tensor, owner_name, free_owner);
    if (!owner) {
        oph_py_share_release(tensor, share);
        return NULL;
    }
    if (share)
        PyCapsule_SetContext(owner, share);
    OPH_PY_OWNED PyObject *array = new_array(tensor, tensor->data);
    if (!array || PyArray_SetBaseObject((PyArrayObject *)array, oph_steal(&owner)) < 0)
        return NULL;
    return oph_steal(&array);
}

static OPH_COLD PyObject *convert(const oph_tensor *tensor)
{
    if (oph_dtype_is_bytes(tensor->dtype))
        return oph_py_bytes_result(tensor);
    PyObject *array = new_array(tensor, NULL);
    if (array)
        unpack(tensor->data, oph_size(tensor), PyArray_DATA((PyArrayObject *)array));
    return array;
}

PyObject *oph_py_ndarray_result(oph_tensor *tensor, struct oph_py_share *share)
{
    PyObject *array;
    size_t size_bytes = (size_t)oph_size(tensor) * oph_dtype_size(tensor->dtype);
    if (OPH_UNLIKELY(!oph_dtype_is_plain(tensor->dtype)))
        array = convert(tensor);
    else if (size_bytes > TINY_BYTES)
        return oph_py_ndarray_wrap(tensor, share);
    else if ((array = new_array(tensor, NULL)) && size_bytes)
        memcpy(PyArray_DATA((PyArrayObject *)array), tensor->data, size_bytes);
    oph_py_share_release(tensor, share);
    return array;
}
