/* Reads an attribute's type from its value; libophost compares that with the schema's. */
#include "attr.h"

#include <numpy/arrayscalars.h>

/* No more can fit in a call, even as bools. */
#define MAX_ITEMS 32768
#define NO_TYPE (-1)

static bool is_list(PyObject *value)
{
    return oph_py_is_sequence(value) || PyRange_Check(value) ||
           (PyArray_Check(value) && PyArray_NDIM((PyArrayObject *)value) > 0);
}

/* Any list is OPH_ATTR_INT_LIST here. */
static int type_of(PyObject *value)
{
    if (PyFloat_Check(value))
        return OPH_ATTR_FLOAT;
    if (PyLong_Check(value))
        return PyBool_Check(value) ? OPH_ATTR_BOOL : OPH_ATTR_INT;
    if (PyUnicode_Check(value))
        return OPH_ATTR_STR;
    if (PyArray_IsScalar(value, Floating))
        return OPH_ATTR_FLOAT;
    if (PyArray_IsScalar(value, Integer))
        return OPH_ATTR_INT;
    if (PyArray_IsScalar(value, Bool))
        return OPH_ATTR_BOOL;
    return is_list(value) ? OPH_ATTR_INT_LIST : NO_TYPE;
}

bool oph_py_attr_is_number(PyObject *value)
{
    int type = type_of(value);
    return type == OPH_ATTR_INT || type == OPH_ATTR_FLOAT;
}

static bool parse_scalar(oph_value *out_value, int type, PyObject *value, const char *name)
{
    switch (type) {
    case OPH_ATTR_FLOAT:
        out_value->f = PyFloat_AsDouble(value);
        return out_value->f != -1 || !PyErr_Occurred() ||
               oph_py_refuse("attribute \"%s\" does not fit a 64-bit float", name);
    case OPH_ATTR_BOOL:
        out_value->b = PyObject_IsTrue(value) > 0;
        return !PyErr_Occurred();
    case OPH_ATTR_INT:
        out_value->i = PyLong_AsLongLong(value);
        return out_value->i != -1 || !PyErr_Occurred() ||
               oph_py_refuse("attribute \"%s\" does not fit a 64-bit integer", name);
    case OPH_ATTR_STR:
        out_value->s = oph_py_utf8(value, name);
        return out_value->s != NULL;
    default:
        return oph_py_refuse(
            "attribute \"%s\" has type %s, expected bool, int, float, str or a list", name,
            Py_TYPE(value)->tp_name);
    }
}

/* For each type of item: the list's type, and the item's size in it. */
static const struct {
    oph_attr_type type;
    size_t item_size;
} lists[] = {
    [OPH_ATTR_BOOL] = {OPH_ATTR_BOOL_LIST, sizeof(bool)},
    [OPH_ATTR_INT] = {OPH_ATTR_INT_LIST, sizeof(int64_t)},
    [OPH_ATTR_FLOAT] = {OPH_ATTR_FLOAT_LIST, sizeof(double)},
    [OPH_ATTR_STR] = {OPH_ATTR_STR_LIST, sizeof(char *)},
    [OPH_ATTR_INT_LIST] = {OPH_ATTR_INT_LIST_LIST, sizeof(oph_int_list)},
};

/* The type that all the items have, where ints among floats count as floats. */
static int common_type(PyObject *items, const char *name)
{
    int common = OPH_ATTR_INT;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items); i++) {
        PyObject *item = PyTuple_GET_ITEM(items, i), *first = PyTuple_GET_ITEM(items, 0);
        int type = type_of(item);
        if (type == NO_TYPE) {
            oph_py_set_status(OPH_INVALID_ARGUMENT, "item %zd of attribute \"%s\" has type %s", i,
                              name, Py_TYPE(item)->tp_name);
            return NO_TYPE;
        }
        if (i == 0 || type == common) {
            common = type;
        } else if (oph_py_attr_is_number(first) && oph_py_attr_is_number(item)) {
            common = OPH_ATTR_FLOAT;
        } else {
            oph_py_set_status(OPH_INVALID_ARGUMENT, "attribute \"%s\" mixes %s and %s", name,
                              Py_TYPE(first)->tp_name, Py_TYPE(item)->tp_name);
            return NO_TYPE;
        }
    }
    return common;
}

struct reader {
    const char *name;
    PyObject **held;
    Py_ssize_t room; /* for more items, at any depth */
};

/* A tuple, because the call goes on without the GIL while its strings are borrowed. */
static PyObject *hold_items(struct reader *reader, PyObject *list)
{
    Py_ssize_t count = PyObject_Size(list);
    if (count >= 0 && (reader->room -= count) >= 0)
        return oph_py_hold(reader->held, PySequence_Tuple(list));
    oph_py_set_status(OPH_LIMIT_EXCEEDED, "attribute \"%s\" is past a call's limit of %d KiB",
                      reader->name, MAX_ITEMS / 1024);
    return NULL;
}

/* Returns the type of the items. All lists have one layout, so `ints` stands for each. */
static int parse_list(struct reader *reader, PyObject *list, bool is_row, oph_value *out_value)
{
    PyObject *items = hold_items(reader, list);
    int type = items ? common_type(items, reader->name) : NO_TYPE;
    if (type == NO_TYPE)
        return NO_TYPE;
    if (is_row && type != OPH_ATTR_INT) {
        oph_py_set_status(OPH_INVALID_ARGUMENT,
                          "attribute \"%s\" has the row %R, expected a list of int", reader->name,
                          list);
        return NO_TYPE;
    }
    size_t count = (size_t)PyTuple_GET_SIZE(items), size = lists[type].item_size;
    char *data = oph_py_hold_memory(reader->held, count * size);
    if (!data)
        return NO_TYPE;
    for (size_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GET_ITEM(items, i);
        oph_value value;
        if (type == OPH_ATTR_INT_LIST ? parse_list(reader, item, true, &value) == NO_TYPE
                                      : !parse_scalar(&value, type, item, reader->name))
            return NO_TYPE;
        memcpy(data + i * size, &value, size);
    }
    out_value->ints = (oph_int_list){(const int64_t *)data, (int64_t)count};
    return type;
}

bool oph_py_attr_parse(oph_attr *attr, PyObject *value, PyObject **held)
{
    int type = type_of(value);
    if (OPH_LIKELY(type != OPH_ATTR_INT_LIST)) {
        attr->type = type;
        return parse_scalar(&attr->value, type, value, attr->name);
    }
    type = parse_list(&(struct reader){attr->name, held, MAX_ITEMS}, value, false, &attr->value);
    if (type != NO_TYPE)
        attr->type = lists[type].type;
    return type != NO_TYPE;
}
