/* Reads a call's keywords. */
#include "values.h"

#include "attr.h"
#include "spec.h"

bool oph_py_keywords_add_attr(struct oph_py_keywords *keywords, PyObject *name, PyObject *value)
{
    if (keywords->options.n_attrs == OPH_MAX_ATTRS) {
        oph_py_set_status(OPH_LIMIT_EXCEEDED, "got more than %d attributes", OPH_MAX_ATTRS);
        return false;
    }
    oph_attr *attr = &keywords->attrs[keywords->options.n_attrs++];
    *attr = (oph_attr){.name = oph_py_utf8(name, "an attribute's name")};
    return attr->name && oph_py_attr_parse(attr, value, &keywords->held);
}

/* 0 is refused, not passed on, because libophost would take it for the daemon's default. */
static bool parse_timeout(struct oph_py_keywords *keywords, PyObject *value)
{
    bool number = oph_py_attr_is_number(value);
    keywords->options.timeout_s = number ? PyFloat_AsDouble(value) : 0;
    return keywords->options.timeout_s > 0 ||
           oph_py_refuse("timeout is %R, expected seconds above 0", value);
}

static struct oph_py_foreign torch_device = {"torch", "device", NULL};

static bool parse_device(struct oph_py_keywords *keywords, PyObject *value)
{
    if (!PyUnicode_Check(value))
        value =
            oph_py_hold(&keywords->held, oph_py_foreign_instance(&torch_device, value)
                                             ? PyObject_Str(value)
                                             : oph_py_call("_specs", "device_name", "(O)", value));
    keywords->options.device = value ? oph_py_utf8(value, "device") : NULL;
    return keywords->options.device != NULL;
}

enum option {
    OUT,
    TIMEOUT,
    OUT_SHAPE,
    OUT_DTYPE,
    DEVICE,
    N_OPTIONS
};
static const char *const option_texts[] = {"out", "timeout", "out_shape", "out_dtype", "device"};
static PyObject *option_names[N_OPTIONS];

bool oph_py_keywords_setup(void)
{
    for (int i = 0; i < N_OPTIONS; i++)
        if (!(option_names[i] = PyUnicode_InternFromString(option_texts[i])))
            return false;
    return true;
}

/* A keyword written in source code is interned, so identity settles it. */
static enum option find_option(PyObject *name)
{
    bool interned = PyUnicode_CHECK_INTERNED(name);
    enum option option = 0;
    while (option < N_OPTIONS && name != option_names[option] &&
           (interned || PyUnicode_Compare(name, option_names[option]) != 0))
        option++;
    return option;
}

static bool set_option(struct oph_py_keywords *keywords, enum option option, PyObject *value)
{
    switch (option) {
    case OUT:
        keywords->out = value;
        return true;
    case OUT_SHAPE:
        keywords->out_shape = value;
        return true;
    case OUT_DTYPE:
        keywords->out_dtype = value;
        return true;
    case TIMEOUT:
        return parse_timeout(keywords, value);
    default:
        return parse_device(keywords, value);
    }
}

bool oph_py_keywords_parse(struct oph_py_keywords *keywords, PyObject *names,
                           PyObject *const *values)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        enum option option = find_option(name);
        bool ok = option == N_OPTIONS
                      ? oph_py_keywords_add_attr(keywords, name, values[i])
                      : values[i] == Py_None || set_option(keywords, option, values[i]);
        if (!ok)
            return false;
    }
    return true;
}

bool oph_py_keywords_specify(struct oph_py_keywords *keywords, size_t n_outputs)
{
    OPH_PY_OWNED PyObject *pairs =
        oph_py_call("_specs", "output_specs", "(OOn)", keywords->out_shape ?: Py_None,
                    keywords->out_dtype ?: Py_None, (Py_ssize_t)n_outputs);
    oph_spec *specs = pairs ? oph_py_hold_memory(&keywords->held, n_outputs * sizeof *specs) : NULL;
    if (!specs)
        return false;
    keywords->options.out_specs = specs;
    for (size_t i = 0; i < n_outputs; i++) {
        PyObject *pair = PyList_GetItem(pairs, (Py_ssize_t)i);
        if (!pair || !oph_py_spec_parse(&specs[i], pair))
            return false;
    }
    return true;
}
