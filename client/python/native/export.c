/* Makes other libraries' tensors: by the exchange API where it can, else by capsule. */
#include "dlpack.h"

#include "results.h"

/* A result in both of DLPack's forms, of which one is handed out. Released on any thread, with or
 * without the GIL. */
struct parcel {
    struct oph_dl_tensor current;
    struct oph_dl_old_tensor old;
    oph_tensor *tensor;
    struct oph_py_share *share;
    int64_t shape[]; /* of pairs, and then their strides */
};

static void parcel_free(struct parcel *parcel)
{
    if (parcel)
        oph_py_share_release(parcel->tensor, parcel->share);
    free(parcel);
}

static void release_current(struct oph_dl_tensor *self)
{
    parcel_free(self->context);
}

static void release_old(struct oph_dl_old_tensor *self)
{
    parcel_free(self->context);
}

/* Describes 4-bit elements as pairs along the last dimension, which is even. */
static OPH_COLD void join_pairs(struct parcel *parcel, oph_tensor *described)
{
    int32_t ndim = described->ndim;
    described->shape = memcpy(parcel->shape, described->shape, (size_t)ndim * sizeof(int64_t));
    described->shape[ndim - 1] /= 2;
    described->strides = parcel->shape + ndim;
    described->dtype.lanes = 2;
    oph_dense_strides(ndim, described->shape, described->strides);
}

/* Consumes the share, or without one the tensor. */
static struct parcel *parcel_new(oph_tensor *tensor, struct oph_py_share *share)
{
    bool is_packed = oph_dtype_is_packed(tensor->dtype);
    struct parcel *parcel =
        malloc(sizeof *parcel + (is_packed ? 2 * (size_t)tensor->ndim * sizeof(int64_t) : 0));
    if (!parcel) {
        oph_py_share_release(tensor, share);
        return (void *)PyErr_NoMemory();
    }
    oph_tensor described = *tensor;
    if (OPH_UNLIKELY(is_packed))
        join_pairs(parcel, &described);
    parcel->tensor = tensor;
    parcel->share = share;
    parcel->old = (struct oph_dl_old_tensor){described, parcel, release_old};
    parcel->current =
        (struct oph_dl_tensor){OPH_DL_MAJOR, OPH_DL_MINOR, parcel, release_current, 0, described};
    return parcel;
}

/* A consumer renames the capsule when it takes the tensor over. */
static void free_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, OPH_DL_CAPSULE))
        release_current(PyCapsule_GetPointer(capsule, OPH_DL_CAPSULE));
    else if (PyCapsule_IsValid(capsule, OPH_DL_OLD_CAPSULE))
        release_old(PyCapsule_GetPointer(capsule, OPH_DL_OLD_CAPSULE));
}

struct exporter {
    PyObject ob_base;
    struct parcel *parcel;
    oph_device device;
};

static PyObject *exporter_dlpack(struct exporter *self, PyObject *Py_UNUSED(args),
                                 PyObject *keywords)
{
    if (!self->parcel)
        return PyErr_Format(PyExc_BufferError, "this result has been exported already");
    PyObject *max_version = keywords ? PyDict_GetItemString(keywords, "max_version") : NULL;
    int major = 0, minor = 0;
    if (max_version && max_version != Py_None && !PyArg_Parse(max_version, "(ii)", &major, &minor))
        return NULL;
    PyObject *capsule = major >= OPH_DL_MAJOR
                            ? PyCapsule_New(&self->parcel->current, OPH_DL_CAPSULE, free_capsule)
                            : PyCapsule_New(&self->parcel->old, OPH_DL_OLD_CAPSULE, free_capsule);
    if (capsule)
        self->parcel = NULL;
    return capsule;
}

static PyObject *exporter_device(struct exporter *self, PyObject *Py_UNUSED(args))
{
    return Py_BuildValue("(ii)", self->device.device_type, self->device.device_id);
}

static void exporter_dealloc(struct exporter *self)
{
    parcel_free(self->parcel);
    PyObject_Free(self);
}

static PyMethodDef exporter_methods[] = {
    {"__dlpack__", OPH_PY_METHOD(exporter_dlpack), METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack_device__", OPH_PY_METHOD(exporter_device), METH_NOARGS, NULL},
    {0},
};

PyTypeObject oph_py_exporter_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ophost._native.Exporter",
    .tp_basicsize = sizeof(struct exporter),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)exporter_dealloc,
    .tp_methods = exporter_methods,
};

PyObject *oph_py_dlpack_exporter(oph_tensor *tensor, struct oph_py_share *share)
{
    struct parcel *parcel = parcel_new(tensor, share);
    struct exporter *self = parcel ? PyObject_New(struct exporter, &oph_py_exporter_type) : NULL;
    if (!self) {
        parcel_free(parcel);
        return NULL;
    }
    self->parcel = parcel;
    self->device = parcel->current.tensor.device;
    return (PyObject *)self;
}

static PyObject *result_by_capsule(oph_tensor *tensor, struct oph_py_share *share, PyObject *model,
                                   struct oph_py_connection *connection)
{
    OPH_PY_OWNED PyObject *importer = oph_py_call("_dlpack", "importer", "(O)", model);
    if (importer == Py_None)
        return oph_py_results_plain(tensor, share, connection);
    if (!importer) {
        oph_py_share_release(tensor, share);
        return NULL;
    }
    OPH_PY_OWNED PyObject *exporter = oph_py_dlpack_exporter(tensor, share);
    return exporter ? PyObject_CallOneArg(importer, exporter) : NULL;
}

/* Whether the library of `model` can hold a tensor of one of the rarer kinds; -1 for an error. */
static OPH_COLD int can_hold(PyObject *model, const oph_tensor *tensor)
{
    bool is_packed = oph_dtype_is_packed(tensor->dtype);
    if (oph_dtype_is_bytes(tensor->dtype) || oph_py_dlpack_has_odd_rows(tensor) ||
        tensor->device.device_type == OPH_DEVICE_OPENCL)
        return false;
    OPH_PY_OWNED PyObject *answer = oph_py_call(
        "_dlpack", "has_dtype", "(ON)", model,
        PyUnicode_FromFormat(is_packed ? "%s_x2" : "%s", oph_dtype_name(tensor->dtype)));
    return answer ? answer == Py_True : -1;
}

static bool is_rare(const oph_tensor *tensor)
{
    if (tensor->dtype.code > OPH_CODE_BOOL || oph_dtype_is_packed(tensor->dtype))
        return true;
    /* Only some releases of CuPy have bfloat16. */
    return OPH_UNLIKELY(tensor->device.device_type != OPH_DEVICE_CPU) &&
           (tensor->device.device_type == OPH_DEVICE_OPENCL ||
            tensor->dtype.code == OPH_CODE_BFLOAT);
}

PyObject *oph_py_dlpack_result(oph_tensor *tensor, struct oph_py_share *share, PyObject *model,
                               struct oph_py_connection *connection)
{
    int is_held = OPH_UNLIKELY(is_rare(tensor)) ? can_hold(model, tensor) : true;
    if (is_held < 0) {
        oph_py_share_release(tensor, share);
        return NULL;
    }
    if (!is_held)
        return oph_py_results_plain(tensor, share, connection);
    const struct oph_dl_exchange *exchange = oph_py_dlpack_exchange(model);
    if (!exchange)
        return result_by_capsule(tensor, share, model, connection);
    struct parcel *parcel = parcel_new(tensor, share);
    void *result = NULL;
    return parcel && exchange->to_object(&parcel->current, &result) == 0 ? result : NULL;
}
