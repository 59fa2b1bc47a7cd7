/* Python values as attributes. */
#ifndef OPH_PY_ATTR_H
#define OPH_PY_ATTR_H

#include "native.h"

/* An int or a float, Python's or NumPy's, and no bool. Never raises. */
bool oph_py_attr_is_number(PyObject *value);

/* Sets the type and value of an attribute that has its name. It borrows from `value`, and from what
 * it adds to *held, which is for oph_py_hold. */
bool oph_py_attr_parse(oph_attr *attr, PyObject *value, PyObject **held);

#endif
