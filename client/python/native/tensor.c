/* Holds tensors on devices, and copies to and from them. */
#include "tensor.h"

#include "dlpack.h"
#include "stream.h"

struct tensor {
    PyObject ob_base;
    struct oph_py_connection *connection;
    oph_tensor *tensor;
    struct oph_py_share *share; /* with all that has been exported */
};

static struct oph_py_foreign public_type = {"ophost._tensor", "Tensor", NULL};

PyObject *oph_py_tensor_new(struct oph_py_connection *connection, oph_tensor *tensor,
                            struct oph_py_share *share)
{
    if (!share && !(share = oph_py_share_new(tensor)))
        return NULL;
    PyTypeObject *type = (PyTypeObject *)oph_py_foreign_get(&public_type) ?: &oph_py_tensor_type;
    struct tensor *self = (struct tensor *)type->tp_alloc(type, 0);
    if (!self) {
        oph_py_share_release(tensor, share);
        return NULL;
    }
    self->connection = (struct oph_py_connection *)Py_NewRef(connection);
    self->tensor = tensor;
    self->share = share;
    return (PyObject *)self;
}

static void tensor_dealloc(struct tensor *self)
{
    oph_py_share_release(self->tensor, self->share);
    Py_DECREF(self->connection);
    Py_TYPE(self)->tp_free(self);
}

void oph_py_tensor_view(struct oph_py_view *view)
{
    view->tensor = *((struct tensor *)view->array)->tensor;
    view->on_gpu = view->tensor.device.device_type == OPH_DEVICE_CUDA;
}

static bool is_own(const struct oph_py_connection *connection, PyObject *array)
{
    return oph_py_is_tensor(array) && ((struct tensor *)array)->connection == connection;
}

static bool view_side(struct oph_py_view *view, PyObject *array, enum oph_py_access access)
{
    return (oph_py_view_init(view, array, access) &&
            (view->array || oph_py_refuse("is None, expected an array"))) ||
           oph_py_prefix_error(access == OPH_PY_READ ? "the source " : "the target ");
}

static PyObject *copy(struct oph_py_connection *connection, struct oph_py_view sides[2],
                      bool has_own_tensor)
{
    void *stream;
    OPH_PY_OWNED PyObject *arrays = PyList_New(0);
    if (!arrays || !oph_py_stream_gather(arrays, sides, 2) ||
        !oph_py_stream_choose(arrays, &stream) ||
        !(has_own_tensor ? oph_py_check_reentry() : oph_py_connection_check(connection)))
        return NULL;
    oph_error err;
    oph_py_connection_outlast_close(has_own_tensor);
    oph_status status =
        OPH_PY_UNLOCKED(connection, oph_tensor_copy(connection->for_tensors, &sides[0].tensor,
                                                    &sides[1].tensor, stream, &err));
    oph_py_connection_outlast_close(false);
    if (!oph_py_connection_report(connection, status, &err) || !oph_py_view_copy_back(&sides[0]))
        return NULL;
    Py_RETURN_NONE;
}

PyObject *oph_py_tensor_copy(struct oph_py_connection *connection, PyObject *args)
{
    PyObject *target, *source, *none = NULL;
    if (!PyArg_ParseTuple(args, "OO", &target, &source))
        return NULL;
    struct oph_py_view sides[2];
    sides[1].array = NULL;
    if (view_side(&sides[0], target, OPH_PY_FILL) && view_side(&sides[1], source, OPH_PY_READ))
        none = copy(connection, sides, is_own(connection, target) || is_own(connection, source));
    oph_py_view_fini(&sides[0]);
    oph_py_view_fini(&sides[1]);
    return none;
}

static PyObject *tensor_exporter(struct tensor *self, PyObject *Py_UNUSED(args))
{
    if (oph_py_dlpack_has_odd_rows(self->tensor))
        return PyErr_Format(PyExc_BufferError,
                            "DLPack has 4-bit elements in pairs, and the last dimension is odd");
    return oph_py_dlpack_exporter(self->tensor, oph_py_share_ref(self->share));
}

static PyObject *tensor_dlpack_device(struct tensor *self, PyObject *Py_UNUSED(args))
{
    return Py_BuildValue("(ii)", self->tensor->device.device_type, self->tensor->device.device_id);
}

static PyObject *tensor_connection(struct tensor *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(self->connection);
}

static PyObject *tensor_device(struct tensor *self, void *Py_UNUSED(closure))
{
    char name[OPH_DEVICE_NAME_SIZE];
    return oph_py_text(oph_device_name(self->tensor->device, name));
}

static PyObject *tensor_dtype(struct tensor *self, void *Py_UNUSED(closure))
{
    return oph_py_text(oph_dtype_name(self->tensor->dtype));
}

static PyObject *tensor_shape(struct tensor *self, void *Py_UNUSED(closure))
{
    return PyArray_IntTupleFromIntp(self->tensor->ndim, self->tensor->shape);
}

static PyMethodDef methods[] = {
    {"__dlpack_device__", OPH_PY_METHOD(tensor_dlpack_device), METH_NOARGS, NULL},
    {"_exporter", OPH_PY_METHOD(tensor_exporter), METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "_connection", .get = (getter)tensor_connection},
    {.name = "device", .get = (getter)tensor_device, .doc = "Such as \"cuda:0\"."},
    {.name = "dtype", .get = (getter)tensor_dtype, .doc = "A name, such as \"float32\"."},
    {.name = "shape", .get = (getter)tensor_shape},
    {0},
};

PyTypeObject oph_py_tensor_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ophost._native.Tensor",
    .tp_basicsize = sizeof(struct tensor),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_dealloc = (destructor)tensor_dealloc,
    .tp_methods = methods,
    .tp_getset = properties,
};
