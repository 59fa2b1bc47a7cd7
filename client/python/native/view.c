/* Chooses the protocol by which an array is read. */
#include "view.h"

#include "bytes.h"
#include "dlpack.h"
#include "ndarray.h"
#include "tensor.h"

static struct oph_py_foreign masked_array = {"numpy.ma", "MaskedArray", NULL};

static bool view_buffer(struct oph_py_view *view, enum oph_py_access access)
{
    /* NumPy would take bytes for a string, but reads a memoryview as what it is. */
    OPH_PY_OWNED PyObject *source = PyArray_IsScalar(view->array, Generic)
                                        ? Py_NewRef(view->array)
                                        : PyMemoryView_FromObject(view->array);
    view->keeper = source ? PyArray_FromAny(source, NULL, 0, 0, 0, NULL) : NULL;
    if (!view->keeper) {
        OPH_PY_OWNED PyObject *cause = oph_py_catch();
        return oph_py_refuse("has a buffer that cannot be read: %S", cause);
    }
    if (PyArray_IsScalar(view->array, Generic) &&
        !oph_py_view_deny(view, access, "is a scalar, which cannot be written to"))
        return false;
    return oph_py_ndarray_view(view, (PyArrayObject *)view->keeper, access);
}

static bool check_unmasked(PyObject *array)
{
    return !oph_py_foreign_instance(&masked_array, array) ||
           oph_py_refuse("is a masked array, whose mask an op would not see");
}

static bool view_other(struct oph_py_view *view, enum oph_py_access access)
{
    PyObject *array = view->array;
    if (!oph_py_dlpack_is_torch(array) && PyArray_Check(array))
        return check_unmasked(array) && oph_py_ndarray_view(view, (PyArrayObject *)array, access);
    if (OPH_UNLIKELY(oph_py_is_tensor(array))) {
        oph_py_tensor_view(view);
        return true;
    }
    if (oph_py_dlpack_offered(array)) {
        view->from_dlpack = true;
        return oph_py_dlpack_view(view, access);
    }
    if (PyArray_IsScalar(array, Generic) || PyObject_CheckBuffer(array))
        return view_buffer(view, access);
    return oph_py_refuse("has type %s, expected an array, or an object with DLPack or a buffer",
                         Py_TYPE(array)->tp_name);
}

static void begin(struct oph_py_view *view, PyObject *array)
{
    view->array = Py_NewRef(array);
    view->keeper = NULL;
    view->stand_in = view->from_dlpack = view->read_only = view->on_gpu = false;
}

bool oph_py_view_init(struct oph_py_view *view, PyObject *array, enum oph_py_access access)
{
    if (array == Py_None) {
        view->array = NULL;
        view->on_gpu = false;
        return true;
    }
    begin(view, array);
    if (OPH_LIKELY(PyArray_CheckExact(array)))
        return oph_py_ndarray_view(view, (PyArrayObject *)array, access);
    return view_other(view, access);
}

bool oph_py_view_init_strings(struct oph_py_view *view, PyObject *value, enum oph_py_access access)
{
    if (!oph_py_bytes_offered(value))
        return oph_py_view_init(view, value, access);
    begin(view, value);
    view->read_only = true;
    return check_unmasked(value) && oph_py_bytes_view(view);
}

/* A list's keeper is a capsule of this. The items' tensors follow their views. */
struct items {
    size_t n_set;
    struct oph_py_view views[];
};

static const char items_name[] = "ophost.items";

static void free_items(PyObject *capsule)
{
    struct items *items = PyCapsule_GetPointer(capsule, items_name);
    for (size_t i = 0; i < items->n_set; i++)
        oph_py_view_fini(&items->views[i]);
    free(items);
}

struct oph_py_view *oph_py_view_items(const struct oph_py_view *view)
{
    if (!oph_tensor_is_list(&view->tensor))
        return (struct oph_py_view *)view;
    return ((struct items *)PyCapsule_GetPointer(view->keeper, items_name))->views;
}

/* Brings a list up to date with its items. */
static void sum_up(struct oph_py_view *view)
{
    const struct oph_py_view *items = oph_py_view_items(view);
    oph_tensor *tensors = view->tensor.data;
    for (size_t i = 0; i < oph_tensor_item_count(&view->tensor); i++) {
        tensors[i] = items[i].tensor;
        view->stand_in |= items[i].stand_in;
        view->read_only |= items[i].read_only;
        view->on_gpu |= items[i].on_gpu;
    }
}

static struct items *make_room(struct oph_py_view *view, size_t count)
{
    if (count > OPH_MAX_CALL_TENSORS) {
        oph_py_set_status(OPH_LIMIT_EXCEEDED, "has %zu items; a call may have %d tensors", count,
                          OPH_MAX_CALL_TENSORS);
        return NULL;
    }
    OPH_AUTO_FREE struct items *items =
        malloc(sizeof *items + count * (sizeof items->views[0] + sizeof(oph_tensor)));
    if (!items)
        return (void *)PyErr_NoMemory();
    items->n_set = 0;
    view->tensor = oph_tensor_list_wrap((oph_tensor *)(items->views + count), count);
    view->keeper = PyCapsule_New(items, items_name, free_items);
    return view->keeper ? oph_steal(&items) : NULL;
}

bool oph_py_view_init_list(struct oph_py_view *view, PyObject *list, enum oph_py_access access,
                           oph_py_view_function init_item)
{
    if (list == Py_None)
        return oph_py_view_init(view, list, access);
    begin(view, list);
    if (!oph_py_is_sequence(list))
        return oph_py_refuse("has type %s, expected a list of arrays", Py_TYPE(list)->tp_name);
    /* A copy, because viewing an array can run code that changes the list. */
    OPH_PY_OWNED PyObject *arrays = PySequence_Tuple(list);
    struct items *items = arrays ? make_room(view, (size_t)PyTuple_GET_SIZE(arrays)) : NULL;
    if (!items)
        return false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arrays); i++) {
        PyObject *array = PyTuple_GET_ITEM(arrays, i);
        if (array == Py_None)
            return oph_py_refuse("item %zd is None, expected an array", i);
        if (!init_item(&items->views[items->n_set++], array, access))
            return oph_py_prefix_error("item %zd ", i);
    }
    sum_up(view);
    return true;
}

bool oph_py_view_set_rank(struct oph_py_view *view, int32_t ndim, bool strided)
{
    if (OPH_UNLIKELY(ndim < 0 || ndim > OPH_MAX_RANK)) {
        oph_py_set_status(OPH_LIMIT_EXCEEDED, "has rank %d; the limit is %d", ndim, OPH_MAX_RANK);
        return false;
    }
    view->tensor.ndim = ndim;
    view->tensor.shape = view->extents;
    view->tensor.strides = strided ? view->extents + ndim : NULL;
    return true;
}

bool oph_py_view_set_dense(struct oph_py_view *view, void *data, int32_t ndim, const int64_t *shape)
{
    view->tensor = oph_tensor_wrap(data, view->tensor.dtype, 0, NULL);
    if (!oph_py_view_set_rank(view, ndim, false))
        return false;
    for (int32_t i = 0; i < ndim; i++)
        view->extents[i] = shape[i];
    return true;
}

bool oph_py_view_deny(struct oph_py_view *view, enum oph_py_access access, const char *reason)
{
    view->read_only = true;
    return access != OPH_PY_FILL || oph_py_refuse("%s", reason);
}

bool oph_py_view_steady(struct oph_py_view *view, enum oph_py_access access)
{
    if (!view->array)
        return true;
    struct oph_py_view *items = oph_py_view_items(view);
    for (size_t i = 0; i < oph_tensor_item_count(&view->tensor); i++)
        if (items[i].from_dlpack && !oph_py_dlpack_steady(&items[i], access))
            return false;
    if (items != view)
        sum_up(view);
    return true;
}

bool oph_py_view_copy_back(const struct oph_py_view *view)
{
    const struct oph_py_view *items = oph_py_view_items(view);
    for (const struct oph_py_view *item = items;
         item < items + oph_tensor_item_count(&view->tensor); item++)
        if (item->stand_in &&
            !(item->from_dlpack ? oph_py_dlpack_copy_back(item) : oph_py_ndarray_copy_back(item)))
            return false;
    return true;
}

PyObject *oph_py_view_bytes(const struct oph_py_view *view)
{
    const oph_tensor *tensor = &view->tensor;
    char *data = (char *)tensor->data + tensor->byte_offset;
    if (!tensor->strides || oph_size(tensor) == 0)
        return PyBytes_FromStringAndSize(data, (Py_ssize_t)oph_tensor_size_bytes(tensor));

    int item_size = (int)oph_dtype_size(tensor->dtype);
    npy_intp strides[OPH_MAX_RANK];
    for (int32_t i = 0; i < tensor->ndim; i++)
        strides[i] = tensor->strides[i] * item_size;
    OPH_PY_OWNED PyObject *array = PyArray_New(&PyArray_Type, tensor->ndim, tensor->shape, NPY_VOID,
                                               strides, data, item_size, 0, NULL);
    return array ? PyArray_ToString((PyArrayObject *)array, NPY_CORDER) : NULL;
}
