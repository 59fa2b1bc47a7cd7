/* Errors, text and look-ups that the rest of the extension shares. */
#include "native.h"

PyObject *oph_py_call(const char *module, const char *function, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OPH_PY_OWNED PyObject *tuple = Py_VaBuildValue(format, args);
    va_end(args);
    OPH_PY_OWNED PyObject *name = tuple ? PyUnicode_FromFormat("ophost.%s", module) : NULL;
    /* A look-up first, since an import costs more than most of these functions. */
    OPH_PY_OWNED PyObject *found = name ? PyImport_GetModule(name) : NULL;
    if (!found && !PyErr_Occurred())
        found = PyImport_Import(name);
    OPH_PY_OWNED PyObject *callable = found ? PyObject_GetAttrString(found, function) : NULL;
    return callable ? PyObject_Call(callable, tuple, NULL) : NULL;
}

PyObject *oph_py_error_class(oph_status status)
{
    return oph_py_call("_errors", "error_class", "(s)", oph_status_name(status));
}

void oph_py_set_error(const oph_error *err)
{
    OPH_PY_OWNED PyObject *message = oph_py_text(err->message);
    if (message)
        oph_py_set_status(err->status, "%U", message);
}

void oph_py_set_status(oph_status status, const char *format, ...)
{
    PyErr_Clear();
    OPH_PY_OWNED PyObject *type = oph_py_error_class(status);
    if (!type)
        return;
    va_list args;
    va_start(args, format);
    PyErr_FormatV(type, format, args);
    va_end(args);
}

bool oph_py_prefix_error(const char *format, ...)
{
    PyObject *exception = oph_py_catch();
    va_list args;
    va_start(args, format);
    PyObject *prefix = PyUnicode_FromFormatV(format, args);
    va_end(args);
    oph_py_throw(oph_py_call("_errors", "prefixed", "(NN)", prefix, exception));
    return false;
}

PyObject *oph_py_catch(void)
{
    OPH_PY_OWNED PyObject *type = NULL;
    OPH_PY_OWNED PyObject *traceback = NULL;
    PyObject *exception;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback)
        PyException_SetTraceback(exception, traceback);
    return exception;
}

void oph_py_throw(PyObject *exception)
{
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
}

PyObject *oph_py_text(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

const char *oph_py_utf8(PyObject *text, const char *what)
{
    if (!PyUnicode_Check(text)) {
        oph_py_set_status(OPH_INVALID_ARGUMENT, "%s has type %s, expected str", what,
                          Py_TYPE(text)->tp_name);
        return NULL;
    }
    Py_ssize_t size;
    const char *utf8 = PyUnicode_AsUTF8AndSize(text, &size);
    if (utf8 && strlen(utf8) == (size_t)size)
        return utf8;
    oph_py_set_status(OPH_INVALID_ARGUMENT, "%s holds a NUL or a lone surrogate", what);
    return NULL;
}

PyObject *oph_py_hold(PyObject **held, PyObject *object)
{
    OPH_PY_OWNED PyObject *consumed = object;
    if (consumed && !*held)
        *held = PyList_New(0);
    return consumed && *held && PyList_Append(*held, consumed) == 0 ? object : NULL;
}

void *oph_py_hold_memory(PyObject **held, size_t size_bytes)
{
    _Static_assert(offsetof(PyBytesObject, ob_sval) % sizeof(int64_t) == 0, "it is aligned");
    PyObject *bytes = oph_py_hold(held, PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size_bytes));
    return bytes ? PyBytes_AS_STRING(bytes) : NULL;
}

PyObject *oph_py_foreign_get(struct oph_py_foreign *foreign)
{
    if (OPH_LIKELY(foreign->found))
        return foreign->found;
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), foreign->module);
    if (module && !(foreign->found = PyObject_GetAttrString(module, foreign->name)))
        PyErr_Clear(); /* its import is still under way */
    return foreign->found;
}

bool oph_py_foreign_instance(struct oph_py_foreign *type, PyObject *object)
{
    PyObject *found = oph_py_foreign_get(type);
    return found && PyType_Check(found) && PyObject_TypeCheck(object, (PyTypeObject *)found);
}
