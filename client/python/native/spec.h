/* Tensors without their data, as ophost._specs writes and reads them. */
#ifndef OPH_PY_SPEC_H
#define OPH_PY_SPEC_H

#include "native.h"

/* tuple is (dtype name or None, tuple of ints or None), which may go on with a format or None, a
 * device's type and number, and the dense values as bytes. The spec borrows those. */
bool oph_py_spec_parse(oph_spec *spec, PyObject *tuple);
/* The same, or a list of such tuples. After a failure too, the caller frees spec->items. */
bool oph_py_spec_parse_input(oph_spec *spec, PyObject *value);

/* An ophost.Spec, or a list of them. */
PyObject *oph_py_spec_export(const oph_spec *spec);

#endif
