/* Reads and writes specs. */
#include "spec.h"

static bool parse_shape(oph_spec *spec, PyObject *shape)
{
    if (!PyTuple_Check(shape))
        return oph_py_refuse("a shape must be a tuple, not %R", shape);
    if (PyTuple_GET_SIZE(shape) > OPH_MAX_RANK) {
        oph_py_set_status(OPH_LIMIT_EXCEEDED, "a shape has rank %zd; the limit is %d",
                          PyTuple_GET_SIZE(shape), OPH_MAX_RANK);
        return false;
    }
    spec->ndim = (int32_t)PyTuple_GET_SIZE(shape);
    for (int32_t i = 0; i < spec->ndim; i++) {
        PyObject *extent = PyTuple_GET_ITEM(shape, i);
        spec->shape[i] = extent == Py_None ? OPH_UNKNOWN : PyLong_AsLongLong(extent);
        if (extent != Py_None && spec->shape[i] < 0)
            return oph_py_refuse("shape %R has an extent that is negative or past 63 bits", shape);
    }
    return true;
}

bool oph_py_spec_parse(oph_spec *spec, PyObject *tuple)
{
    const char *dtype, *format = NULL, *data = NULL;
    PyObject *shape;
    Py_ssize_t size;
    *spec = (oph_spec){.ndim = OPH_UNKNOWN};
    if (!PyArg_ParseTuple(tuple, "zO|z(ii)y#", &dtype, &shape, &format, &spec->device.device_type,
                          &spec->device.device_id, &data, &size))
        return false;
    if (dtype && !oph_dtype_parse(dtype, &spec->dtype))
        return oph_py_refuse("dtype %s is not supported", dtype);
    if (format && snprintf(spec->format, OPH_FORMAT_SIZE, "%s", format) >= OPH_FORMAT_SIZE)
        return oph_py_refuse("format %s is longer than %d characters", format, OPH_FORMAT_SIZE - 1);
    spec->data = data;
    return shape == Py_None || parse_shape(spec, shape);
}

bool oph_py_spec_parse_input(oph_spec *spec, PyObject *value)
{
    if (!PyList_Check(value))
        return oph_py_spec_parse(spec, value);
    *spec = (oph_spec){.n_items = PyList_GET_SIZE(value)};
    if (!(spec->items = calloc((size_t)spec->n_items + 1, sizeof *spec->items)))
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < spec->n_items; i++)
        if (!oph_py_spec_parse(&spec->items[i], PyList_GET_ITEM(value, i)))
            return false;
    return true;
}

static PyObject *export_shape(const oph_spec *spec)
{
    if (spec->ndim == OPH_UNKNOWN)
        Py_RETURN_NONE;
    OPH_PY_OWNED PyObject *shape = PyTuple_New(spec->ndim);
    for (int32_t i = 0; shape && i < spec->ndim; i++) {
        PyObject *extent = spec->shape[i] == OPH_UNKNOWN ? Py_NewRef(Py_None)
                                                         : PyLong_FromLongLong(spec->shape[i]);
        if (!extent)
            return NULL;
        PyTuple_SET_ITEM(shape, i, extent);
    }
    return oph_steal(&shape);
}

static PyObject *export_tensor(const oph_spec *spec)
{
    return oph_py_call("_specs", "inferred", "(zNNii)", oph_dtype_name(spec->dtype),
                       export_shape(spec), oph_py_text(spec->format), spec->device.device_type,
                       spec->device.device_id);
}

PyObject *oph_py_spec_export(const oph_spec *spec)
{
    if (!spec->items)
        return export_tensor(spec);
    if (spec->n_items == OPH_UNKNOWN)
        return Py_BuildValue("[NO]", export_tensor(spec->items), Py_Ellipsis);
    OPH_PY_OWNED PyObject *list = PyList_New(spec->n_items);
    for (Py_ssize_t i = 0; list && i < spec->n_items; i++) {
        PyObject *item = export_tensor(&spec->items[i]);
        if (!item)
            return NULL;
        PyList_SET_ITEM(list, i, item);
    }
    return oph_steal(&list);
}
