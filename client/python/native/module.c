/* Sets up ophost._native. */
#define OPH_PY_DEFINE_NUMPY_API
#include "arguments.h"
#include "call.h"
#include "dlpack.h"

/* (dtype, shape, dense bytes) of what a call would take as an input. */
static PyObject *read_values(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *value;
    int takes_strings;
    if (!PyArg_ParseTuple(args, "Op", &value, &takes_strings))
        return NULL;
    OPH_AUTO(oph_py_view_fini) struct oph_py_view view;
    if (!(takes_strings ? oph_py_view_init_strings : oph_py_view_init)(&view, value, OPH_PY_READ))
        return NULL;
    if (!view.array)
        Py_RETURN_NONE;
    return Py_BuildValue("(sNN)", oph_dtype_name(view.tensor.dtype),
                         PyArray_IntTupleFromIntp(view.tensor.ndim, view.tensor.shape),
                         oph_py_view_bytes(&view));
}

static PyObject *is_dtype(PyObject *Py_UNUSED(module), PyObject *text)
{
    oph_dtype dtype;
    const char *name = oph_py_utf8(text, "the dtype");
    return name ? PyBool_FromLong(oph_dtype_parse(name, &dtype)) : NULL;
}

static PyMethodDef functions[] = {
    {"is_dtype", is_dtype, METH_O, NULL},
    {"read_values", read_values, METH_VARARGS, NULL},
    {0},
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
                             &oph_py_exporter_type};
    for (size_t i = 0; i < OPH_COUNT(types); i++)
        if (PyModule_AddType(module, types[i]) < 0)
            return NULL;
    return oph_steal(&module);
}
