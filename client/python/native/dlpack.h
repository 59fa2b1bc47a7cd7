/* Tensors of PyTorch and other libraries, in and out, through DLPack. */
#ifndef OPH_PY_DLPACK_H
#define OPH_PY_DLPACK_H

#include "connection.h"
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

/* Whether its elements are of 4 bits, and cannot be said in DLPack's pairs. */
static inline bool oph_py_dlpack_has_odd_rows(const oph_tensor *tensor)
{
    return oph_dtype_is_packed(tensor->dtype) &&
           (!tensor->ndim || tensor->shape[tensor->ndim - 1] % 2);
}

/* Both consume the share, or without one the tensor. The second gives it to the library that made
 * `model`, or makes a plain result if that library lacks its dtype. */
PyObject *oph_py_dlpack_exporter(oph_tensor *tensor, struct oph_py_share *share);
PyObject *oph_py_dlpack_result(oph_tensor *tensor, struct oph_py_share *share, PyObject *model,
                               struct oph_py_connection *connection);

#endif
