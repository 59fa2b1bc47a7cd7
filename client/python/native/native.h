/* What every file of the extension needs: Python, NumPy, libophost, and raising errors.
 *
 * Unless a comment says otherwise, a function needs the GIL, and one that returns false or NULL has
 * set a Python exception. */
#ifndef OPH_PY_NATIVE_H
#define OPH_PY_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL oph_py_numpy_api
#ifndef OPH_PY_DEFINE_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "protocol/dtype.h"
#include <ophost/ophost.h>

static inline void oph_py_clear(PyObject **object)
{
    Py_XDECREF(*object);
}

/* For a local that owns a reference, or is NULL. */
#define OPH_PY_OWNED OPH_AUTO(oph_py_clear)

/* Lets a method table hold a function of another calling convention. */
#define OPH_PY_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* The class in ophost._errors that stands for status. */
PyObject *oph_py_error_class(oph_status status);
OPH_COLD void oph_py_set_error(const oph_error *err);
/* format is PyErr_Format's. */
OPH_COLD void oph_py_set_status(oph_status status, const char *format, ...);
#define oph_py_refuse(...) (oph_py_set_status(OPH_INVALID_ARGUMENT, __VA_ARGS__), false)

/* Puts text before the message of the ophost.Error that is set, if one is. Returns false. */
OPH_COLD bool oph_py_prefix_error(const char *format, ...);

/* Clears the exception that is set, and returns it. */
PyObject *oph_py_catch(void);
/* Consumes an exception, or NULL if making it failed, and sets it. */
void oph_py_throw(PyObject *exception);

/* Text that libophost made, which may quote a compiler's or an op's bytes. */
PyObject *oph_py_text(const char *text);

/* The UTF-8 of a str that has no NUL, borrowed from it. `what` names the value in an error. */
const char *oph_py_utf8(PyObject *text, const char *what);

/* Calls a function in a module of the package. format is Py_BuildValue's, and makes a tuple. */
PyObject *oph_py_call(const char *module, const char *function, const char *format, ...);

/* Consumes an object, or NULL if making it failed, and keeps it in *held, a list that is made when
 * it is first needed. Returns the object, borrowed. */
PyObject *oph_py_hold(PyObject **held, PyObject *object);
/* The same for new, uncleared memory. */
void *oph_py_hold_memory(PyObject **held, size_t size_bytes);

static inline bool oph_py_is_sequence(PyObject *object)
{
    return PyTuple_Check(object) || PyList_Check(object);
}

/* For a tensor that libophost made, which is dense in one order or the other. */
static inline bool oph_py_is_column_major(const oph_tensor *tensor)
{
    return tensor->ndim > 1 && tensor->strides && tensor->strides[tensor->ndim - 1] != 1;
}

/* An attribute of a module that the user may have imported; none is imported for this. */
struct oph_py_foreign {
    const char *module;
    const char *name;
    PyObject *found;
};

/* Borrowed. NULL, with no exception, while the module is not there. */
PyObject *oph_py_foreign_get(struct oph_py_foreign *foreign);
bool oph_py_foreign_instance(struct oph_py_foreign *type, PyObject *object);

#endif
