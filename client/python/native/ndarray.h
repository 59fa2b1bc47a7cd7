/* NumPy arrays, in and out, through NumPy's C API. */
#ifndef OPH_PY_NDARRAY_H
#define OPH_PY_NDARRAY_H

#include "share.h"
#include "view.h"

/* array is view->array, or view->keeper. */
bool oph_py_ndarray_view(struct oph_py_view *view, PyArrayObject *array, enum oph_py_access access);
/* Copies a stand-in to the array that it stood for. */
bool oph_py_ndarray_copy_back(const struct oph_py_view *view);

/* Both consume the share, or without one the tensor. The first never copies, and needs a dtype that
 * NumPy stores as ophost does. The second copies a tiny tensor, and converts where it must. */
PyObject *oph_py_ndarray_wrap(oph_tensor *tensor, struct oph_py_share *share);
PyObject *oph_py_ndarray_result(oph_tensor *tensor, struct oph_py_share *share);

#endif
