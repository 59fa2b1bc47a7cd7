/* Reads other libraries' tensors: by the exchange API where it can, else by capsule. */
#include "dlpack.h"

#define MAX_OFFSET_BITS 40

static struct oph_py_foreign torch_tensor = {"torch", "Tensor", NULL};
static struct oph_py_foreign torch_parameter = {"torch.nn", "Parameter", NULL};
static struct oph_py_foreign torch_grad_enabled = {"torch", "is_grad_enabled", NULL};
static struct oph_py_foreign torch_increment_version = {"torch.autograd.graph", "increment_version",
                                                        NULL};
static struct oph_py_foreign cupy_array = {"cupy", "ndarray", NULL};

static PyObject *name_exchange, *name_dlpack, *name_requires_grad, *name_is_neg, *name_is_conj,
    *name_storage_offset;

bool oph_py_dlpack_setup(void)
{
    return (name_exchange = PyUnicode_InternFromString("__dlpack_c_exchange_api__")) &&
           (name_dlpack = PyUnicode_InternFromString("__dlpack__")) &&
           (name_requires_grad = PyUnicode_InternFromString("requires_grad")) &&
           (name_is_neg = PyUnicode_InternFromString("is_neg")) &&
           (name_is_conj = PyUnicode_InternFromString("is_conj")) &&
           (name_storage_offset = PyUnicode_InternFromString("storage_offset"));
}

static const struct oph_dl_exchange *find_exchange(PyTypeObject *type)
{
    OPH_PY_OWNED PyObject *capsule = PyObject_GetAttr((PyObject *)type, name_exchange);
    const struct oph_dl_exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, OPH_DL_EXCHANGE_CAPSULE) : NULL;
    if (!exchange)
        PyErr_Clear();
    while (exchange && exchange->major != OPH_DL_MAJOR)
        exchange = exchange->older;
    return exchange;
}

/* A version tag, unless it is 0, belongs to one type for as long as that is unchanged; DLPack lets
 * a consumer keep the table. */
const struct oph_dl_exchange *oph_py_dlpack_exchange(PyObject *object)
{
    static unsigned last_tag;
    static const struct oph_dl_exchange *last;
    PyTypeObject *type = Py_TYPE(object);
    if (OPH_UNLIKELY(!last_tag || type->tp_version_tag != last_tag)) {
        last = find_exchange(type);
        last_tag = type->tp_version_tag;
    }
    return last;
}

bool oph_py_dlpack_is_torch(PyObject *object)
{
    return (PyObject *)Py_TYPE(object) == torch_tensor.found;
}

bool oph_py_dlpack_offered(PyObject *object)
{
    return oph_py_dlpack_exchange(object) ||
           PyObject_HasAttr((PyObject *)Py_TYPE(object), name_dlpack);
}

/* DLPack's producers give 4-bit elements in pairs, along the last dimension. */
static bool is_supported(oph_dtype dtype)
{
    if (OPH_LIKELY(oph_dtype_is_plain(dtype)))
        return oph_dtype_name(dtype);
    return dtype.lanes == 2 && dtype.bits == 4 && oph_dtype_name(OPH_DTYPE(dtype.code, 4));
}

static bool adopt(struct oph_py_view *view, const oph_tensor *source)
{
    int32_t device = source->device.device_type;
    view->on_gpu = device == OPH_DEVICE_CUDA;
    if (device != OPH_DEVICE_CPU && device != OPH_DL_PINNED_CPU && !view->on_gpu)
        return oph_py_refuse("is on DLPack device type %d, expected the CPU or CUDA", device);
    if (OPH_UNLIKELY(!is_supported(source->dtype)))
        return oph_py_refuse("has a dtype that is not supported (DLPack code %d, %d bits)",
                             source->dtype.code, source->dtype.bits);
    if (!oph_py_view_set_rank(view, source->ndim, source->strides != NULL))
        return false;

    oph_tensor *tensor = &view->tensor;
    tensor->data = source->data;
    tensor->device = view->on_gpu ? source->device : (oph_device){OPH_DEVICE_CPU, 0};
    tensor->dtype = source->dtype;
    tensor->byte_offset = source->byte_offset;
    for (int32_t i = 0; i < source->ndim; i++) {
        tensor->shape[i] = source->shape[i];
        if (source->strides)
            tensor->strides[i] = source->strides[i];
    }
    return tensor->data || oph_size(tensor) == 0 || oph_py_refuse("has no data");
}

/* Consumes the answer. */
static bool is_false(PyObject *answer)
{
    bool no = answer == Py_False;
    Py_XDECREF(answer);
    return no;
}

/* Offloading and sharding free a storage under its views, whose data is then an offset from NULL.
 * No offset is as large as most real addresses, so those need no question. */
static bool torch_has_storage(PyObject *object, const oph_tensor *tensor)
{
    uintptr_t address = (uintptr_t)tensor->data + tensor->byte_offset;
    if (OPH_LIKELY(address >> MAX_OFFSET_BITS))
        return true;
    OPH_PY_OWNED PyObject *offset = PyObject_CallMethodNoArgs(object, name_storage_offset);
    return offset && PyLong_AsSize_t(offset) * oph_dtype_size(tensor->dtype) != address &&
           !PyErr_Occurred();
}

/* PyTorch's exchange API hands out a tensor's memory even when that is not the whole truth about
 * its values, or a gradient would be lost. The questions go straight to the base class's method and
 * property, which spares a search of the instance and its classes for each. */
static bool torch_memory_suffices(PyObject *tensor, oph_dtype dtype)
{
    static PyObject *is_neg, *requires_grad;
    if (OPH_UNLIKELY(!requires_grad) &&
        (!(is_neg = PyObject_GetAttr(torch_tensor.found, name_is_neg)) ||
         !(requires_grad = PyObject_GetAttr(torch_tensor.found, name_requires_grad))))
        return false;
    descrgetfunc get = Py_TYPE(requires_grad)->tp_descr_get;
    bool real = dtype.code != OPH_CODE_COMPLEX;
    if (!get || !is_false(PyObject_CallOneArg(is_neg, tensor)) ||
        !(real || is_false(PyObject_CallMethodNoArgs(tensor, name_is_conj))))
        return false;
    if (OPH_LIKELY(is_false(get(requires_grad, tensor, (PyObject *)Py_TYPE(tensor)))))
        return true;
    PyObject *grad_enabled = oph_py_foreign_get(&torch_grad_enabled);
    return grad_enabled && !PyErr_Occurred() && is_false(PyObject_CallNoArgs(grad_enabled));
}

/* False when the capsule's way must be taken, which also gives the better error. The exchange API
 * has no read-only flag, but PyTorch has no read-only tensors. */
static bool describe_quickly(PyObject *array, enum oph_py_access access, oph_tensor *out_tensor)
{
    const struct oph_dl_exchange *exchange = oph_py_dlpack_exchange(array);
    if (!exchange || !exchange->describe)
        return false;
    PyObject *type = (PyObject *)Py_TYPE(array);
    if (!oph_py_foreign_instance(&torch_tensor, array))
        return access == OPH_PY_READ && exchange->describe(array, out_tensor) == 0;
    return (type == torch_tensor.found || type == oph_py_foreign_get(&torch_parameter)) &&
           exchange->describe(array, out_tensor) == 0 && torch_has_storage(array, out_tensor) &&
           torch_memory_suffices(array, out_tensor->dtype);
}

/* The capsule is kept unconsumed, so its own destructor releases the tensor. An old one has no
 * read-only flag, but neither PyTorch nor CuPy has read-only tensors. */
static bool view_capsule(struct oph_py_view *view, PyObject *array, enum oph_py_access access)
{
    PyObject *written = access == OPH_PY_READ ? Py_False : Py_True;
    if (!(view->keeper = oph_py_call("_dlpack", "export", "(OO)", array, written)))
        return false;

    if (PyCapsule_IsValid(view->keeper, OPH_DL_CAPSULE)) {
        const struct oph_dl_tensor *held = PyCapsule_GetPointer(view->keeper, OPH_DL_CAPSULE);
        if (held->major != OPH_DL_MAJOR)
            return oph_py_refuse("uses DLPack %u, expected %d", held->major, OPH_DL_MAJOR);
        if ((held->flags & (OPH_DL_READ_ONLY | OPH_DL_IS_COPY)) &&
            !oph_py_view_deny(view, access, "is read-only"))
            return false;
        return adopt(view, &held->tensor);
    }
    if (!PyCapsule_IsValid(view->keeper, OPH_DL_OLD_CAPSULE))
        return oph_py_refuse("has a __dlpack__ that returned no unused DLPack capsule");
    if (!oph_py_foreign_instance(&torch_tensor, array) &&
        !oph_py_foreign_instance(&cupy_array, array) &&
        !oph_py_view_deny(view, access, "may be read-only: its DLPack is too old to say"))
        return false;
    const struct oph_dl_old_tensor *held = PyCapsule_GetPointer(view->keeper, OPH_DL_OLD_CAPSULE);
    return adopt(view, &held->tensor);
}

static bool describe(struct oph_py_view *view, PyObject *array, enum oph_py_access access)
{
    oph_tensor source;
    if (OPH_LIKELY(describe_quickly(array, access, &source)))
        return adopt(view, &source);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyErr_Clear();
    return view_capsule(view, array, access);
}

/* Puts another torch tensor in the place of the caller's. Consumes the answer, which is that
 * tensor and whether it is a copy. */
static bool substitute(struct oph_py_view *view, enum oph_py_access access, PyObject *answer)
{
    OPH_PY_OWNED PyObject *pair = answer;
    PyObject *other;
    int is_copy;
    if (!pair || !PyArg_ParseTuple(pair, "Op", &other, &is_copy))
        return false;
    Py_CLEAR(view->keeper);
    bool ok = describe(view, other, access);
    Py_XSETREF(view->keeper, Py_NewRef(other));
    view->stand_in = is_copy && access != OPH_PY_READ;
    return ok;
}

static bool is_dense(const oph_tensor *tensor)
{
    int64_t stride = 1;
    for (int32_t i = tensor->ndim - 1; tensor->strides && i >= 0; stride *= tensor->shape[i--])
        if (tensor->shape[i] > 1 && tensor->strides[i] != stride)
            return oph_size(tensor) == 0;
    return true;
}

/* Goes from a shape that counts pairs to one that counts elements. */
static OPH_COLD bool split_pairs(struct oph_py_view *view, enum oph_py_access access)
{
    oph_tensor *tensor = &view->tensor;
    if (!is_dense(tensor) &&
        !substitute(view, access, oph_py_call("_dlpack", "dense", "(O)", view->array)))
        return false;
    if (tensor->ndim == 0)
        tensor->shape[tensor->ndim++] = 1;
    tensor->shape[tensor->ndim - 1] *= 2;
    tensor->strides = NULL;
    tensor->dtype.lanes = 1;
    return true;
}

/* Lets autograd refuse a backward pass that needs the values which the op replaces. */
static bool note_write(PyObject *array)
{
    PyObject *increment = oph_py_foreign_instance(&torch_tensor, array)
                              ? oph_py_foreign_get(&torch_increment_version)
                              : NULL;
    OPH_PY_OWNED PyObject *none = increment ? PyObject_CallOneArg(increment, array) : NULL;
    return none || !increment;
}

bool oph_py_dlpack_view(struct oph_py_view *view, enum oph_py_access access)
{
    return describe(view, view->array, access) &&
           (OPH_LIKELY(view->tensor.dtype.lanes == 1) || split_pairs(view, access)) &&
           (OPH_LIKELY(access == OPH_PY_READ) || note_write(view->array));
}

bool oph_py_dlpack_steady(struct oph_py_view *view, enum oph_py_access access)
{
    if (view->stand_in || !oph_py_foreign_instance(&torch_tensor, view->array))
        return true;
    PyObject *read = access == OPH_PY_UPDATE ? Py_True : Py_False;
    return substitute(view, access, oph_py_call("_dlpack", "steady", "(OO)", view->array, read)) &&
           (view->tensor.dtype.lanes == 1 || split_pairs(view, access));
}

bool oph_py_dlpack_copy_back(const struct oph_py_view *view)
{
    OPH_PY_OWNED PyObject *none =
        oph_py_call("_dlpack", "copy_back", "(OO)", view->array, view->keeper);
    return none != NULL;
}
