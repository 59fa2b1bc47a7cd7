/* Sets up ophost._native. */
#define OPH_PY_DEFINE_NUMPY_API
#include "arguments.h"
#include "call.h"
#include "dlpack.h"
#include "invoke.h"
#include "protocol/device.h"

/* (dtype, shape, dense bytes) of what a call would take as an input; None if it is on a device. */
static PyObject *read_values(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *value;
    int takes_strings;
    if (!PyArg_ParseTuple(args, "Op", &value, &takes_strings))
        return NULL;
    OPH_AUTO(oph_py_view_fini) struct oph_py_view view;
    if (!(takes_strings ? oph_py_view_init_strings : oph_py_view_init)(&view, value, OPH_PY_READ))
        return NULL;
    if (!view.array || view.tensor.device.device_type != OPH_DEVICE_CPU)
        Py_RETURN_NONE;
    return Py_BuildValue("(sNN)", oph_dtype_name(view.tensor.dtype),
                         PyArray_IntTupleFromIntp(view.tensor.ndim, view.tensor.shape),
                         oph_py_view_bytes(&view));
}

/* (dtype, shape, device) of the same. */
static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *value)
{
    OPH_AUTO(oph_py_view_fini) struct oph_py_view view;
    if (!oph_py_view_init(&view, value, OPH_PY_READ) ||
        !(view.array || oph_py_refuse("is None, expected an array")))
        return NULL;
    return Py_BuildValue("(sNs)", oph_dtype_name(view.tensor.dtype),
                         PyArray_IntTupleFromIntp(view.tensor.ndim, view.tensor.shape),
                         OPH_DEVICE_TEXT(view.tensor.device));
}

/* "cuda:0" for "cuda". */
static PyObject *full_device_name(PyObject *Py_UNUSED(module), PyObject *text)
{
    oph_error err;
    oph_device device;
    const char *name = oph_py_utf8(text, "device");
    if (name && oph_device_need(name, &device, &err) == OPH_OK)
        return oph_py_text(OPH_DEVICE_TEXT(device));
    if (name)
        oph_py_set_error(&err);
    return NULL;
}

static PyObject *is_dtype(PyObject *Py_UNUSED(module), PyObject *text)
{
    oph_dtype dtype;
    const char *name = oph_py_utf8(text, "the dtype");
    return name ? PyBool_FromLong(oph_dtype_parse(name, &dtype)) : NULL;
}

static PyMethodDef functions[] = {
    {"count_traces", oph_py_count_traces, METH_O, NULL},  {"describe", describe, METH_O, NULL},
    {"full_device_name", full_device_name, METH_O, NULL}, {"is_dtype", is_dtype, METH_O, NULL},
    {"read_values", read_values, METH_VARARGS, NULL},     {0},
};

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "ophost._native",
    .m_doc = "libophost for Python. Only the ophost package uses this module.",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void)
{
    if (PyArray_ImportNumPyAPI() < 0 || !oph_py_keywords_setup() || !oph_py_dlpack_setup() ||
        !oph_py_arguments_setup())
        return NULL;
    OPH_PY_OWNED PyObject *module = PyModule_Create(&definition);
    if (!module || PyModule_AddStringConstant(module, "release", oph_library_version()) < 0)
        return NULL;

    PyTypeObject *types[] = {&oph_py_connection_type, &oph_py_op_type, &oph_py_call_type,
                             &oph_py_exporter_type, &oph_py_tensor_type};
    for (size_t i = 0; i < OPH_COUNT(types); i++)
        if (PyModule_AddType(module, types[i]) < 0)
            return NULL;
    return oph_steal(&module);
}
