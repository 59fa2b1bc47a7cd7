/* Tensors of dtype `bytes`, from Python's strings and back. */
#ifndef OPH_PY_BYTES_H
#define OPH_PY_BYTES_H

#include "view.h"

/* Whether it is a string, a list or tuple, or a NumPy array of strings or objects. Never raises. */
bool oph_py_bytes_offered(PyObject *object);
bool oph_py_bytes_view(struct oph_py_view *view);

/* An array of objects, each a bytes. Borrows the tensor. */
PyObject *oph_py_bytes_result(const oph_tensor *tensor);

#endif
