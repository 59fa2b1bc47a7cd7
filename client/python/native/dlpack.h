/* Tensors of PyTorch and other libraries, in and out, through DLPack. */
#ifndef OPH_PY_DLPACK_H
#define OPH_PY_DLPACK_H

#include "dlpack_abi.h"
#include "share.h"
#include "view.h"

/* What a library's from_dlpack is given: a result, which can be exported once. */
extern PyTypeObject oph_py_exporter_type;

bool oph_py_dlpack_setup(void);

/* NULL, with no exception, where the object's type offers none that we know. */
const struct oph_dl_exchange *oph_py_dlpack_exchange(PyObject *object);
/* Neither raises. The first is quick, and knows only torch.Tensor itself, once it has been met. */
bool oph_py_dlpack_is_torch(PyObject *object);
bool oph_py_dlpack_offered(PyObject *object);
bool oph_py_dlpack_view(struct oph_py_view *view, enum oph_py_access access);

/* As oph_py_view_steady and oph_py_view_copy_back. */
bool oph_py_dlpack_steady(struct oph_py_view *view, enum oph_py_access access);
bool oph_py_dlpack_copy_back(const struct oph_py_view *view);

/* Gives a tensor to the library that made `model`, or to NumPy if that library lacks its dtype.
 * Consumes the share, or without one the tensor. */
PyObject *oph_py_dlpack_result(oph_tensor *tensor, struct oph_py_share *share, PyObject *model);

#endif
