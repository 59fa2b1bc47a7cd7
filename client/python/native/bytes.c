/* Lays strings out as a `bytes` tensor, and reads such a tensor. */
#include "bytes.h"

static bool is_string(PyObject *object)
{
    return PyBytes_Check(object) || PyUnicode_Check(object) || PyByteArray_Check(object) ||
           PyMemoryView_Check(object);
}

static bool holds_strings(PyObject *object)
{
    if (!PyArray_Check(object))
        return false;
    char kind = PyArray_DESCR((PyArrayObject *)object)->kind;
    return kind && strchr("OSUT", kind);
}

bool oph_py_bytes_offered(PyObject *object)
{
    return is_string(object) || oph_py_is_sequence(object) || holds_strings(object);
}

/* Appends it as a bytes, which no other thread can change. */
static bool append_string(PyObject *flat, PyObject *string)
{
    if (!is_string(string))
        return oph_py_refuse("holds a value of type %s, expected bytes or str",
                             Py_TYPE(string)->tp_name);
    OPH_PY_OWNED PyObject *bytes =
        PyUnicode_Check(string) ? PyUnicode_AsUTF8String(string) : PyBytes_FromObject(string);
    if (bytes)
        return PyList_Append(flat, bytes) == 0;
    if (!PyErr_ExceptionMatches(PyExc_ValueError))
        return false;
    OPH_PY_OWNED PyObject *cause = oph_py_catch();
    return oph_py_refuse("holds a string that cannot be read: %S", cause);
}

static bool flatten(PyObject *flat, PyObject *value, int32_t ndim, const int64_t *shape)
{
    if (ndim == 0)
        return append_string(flat, value);
    for (Py_ssize_t i = 0;; i++) {
        /* Asked each time, because reading an item can run code that changes the list. */
        if (!oph_py_is_sequence(value) || Py_SIZE(value) != shape[0])
            return oph_py_refuse("is ragged: each of its rows must be a list of %lld",
                                 (long long)shape[0]);
        if (i == shape[0])
            return true;
        OPH_PY_OWNED PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(value, i));
        if (!flatten(flat, item, ndim - 1, shape + 1))
            return false;
    }
}

/* The first item at each depth gives the shape. */
static bool flatten_nest(struct oph_py_view *view, PyObject *flat)
{
    int32_t ndim = 0;
    PyObject *level = view->array;
    for (; level && oph_py_is_sequence(level) && ndim <= OPH_MAX_RANK; ndim++) {
        view->extents[ndim] = Py_SIZE(level);
        level = Py_SIZE(level) ? PySequence_Fast_GET_ITEM(level, 0) : NULL;
    }
    return oph_py_view_set_dense(view, NULL, ndim, view->extents) &&
           flatten(flat, view->array, ndim, view->extents);
}

static bool flatten_array(struct oph_py_view *view, PyObject *flat)
{
    OPH_PY_OWNED PyObject *plain = PyArray_View((PyArrayObject *)view->array, NULL, &PyArray_Type);
    PyArrayObject *array = (PyArrayObject *)plain;
    if (!plain || !oph_py_view_set_dense(view, NULL, PyArray_NDIM(array), PyArray_DIMS(array)))
        return false;
    OPH_PY_OWNED PyObject *row = PyArray_Ravel(array, NPY_CORDER);
    OPH_PY_OWNED PyObject *items = row ? PyArray_ToList((PyArrayObject *)row) : NULL;
    return items && flatten(flat, items, 1, &(int64_t){oph_size(&view->tensor)});
}

static bool lay_out(struct oph_py_view *view, PyObject *flat)
{
    Py_ssize_t count = PyList_GET_SIZE(flat), size = (count + 1) * (Py_ssize_t)sizeof(int64_t);
    for (Py_ssize_t i = 0; i < count; i++)
        size += PyBytes_GET_SIZE(PyList_GET_ITEM(flat, i));
    if (!(view->keeper = PyArray_SimpleNew(1, &size, NPY_UBYTE)))
        return false;
    int64_t *offsets = view->tensor.data = PyArray_DATA((PyArrayObject *)view->keeper);
    char *chars = oph_bytes_chars(&view->tensor);
    offsets[0] = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *bytes = PyList_GET_ITEM(flat, i);
        memcpy(chars + offsets[i], PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes));
        offsets[i + 1] = offsets[i] + PyBytes_GET_SIZE(bytes);
    }
    return true;
}

bool oph_py_bytes_view(struct oph_py_view *view)
{
    OPH_PY_OWNED PyObject *flat = PyList_New(0);
    view->tensor.dtype = OPH_BYTES;
    return flat && (holds_strings(view->array) ? flatten_array : flatten_nest)(view, flat) &&
           lay_out(view, flat);
}

PyObject *oph_py_bytes_result(const oph_tensor *tensor)
{
    OPH_PY_OWNED PyObject *array = PyArray_SimpleNew(tensor->ndim, tensor->shape, NPY_OBJECT);
    if (!array)
        return NULL;
    PyObject **items = PyArray_DATA((PyArrayObject *)array);
    int64_t count = oph_size(tensor);
    for (int64_t i = 0; i < count; i++) {
        size_t size;
        const char *chars = oph_bytes_get(tensor, i, &size);
        Py_XSETREF(items[i], PyBytes_FromStringAndSize(chars, (Py_ssize_t)size));
        if (!items[i])
            return NULL;
    }
    return oph_steal(&array);
}
