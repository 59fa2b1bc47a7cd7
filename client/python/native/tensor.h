/* _native.Tensor: memory of a connection's on a device. ophost.Tensor derives from it. */
#ifndef OPH_PY_TENSOR_H
#define OPH_PY_TENSOR_H

#include "connection.h"
#include "share.h"
#include "view.h"

extern PyTypeObject oph_py_tensor_type;

/* Consumes the share, or without one the tensor. */
PyObject *oph_py_tensor_new(struct oph_py_connection *connection, oph_tensor *tensor,
                            struct oph_py_share *share);

static inline bool oph_py_is_tensor(PyObject *object)
{
    return Py_TYPE(object)->tp_base == &oph_py_tensor_type;
}

/* view->array is one. */
void oph_py_tensor_view(struct oph_py_view *view);

/* Connection.copy(target, source), for arrays of any kind. */
PyObject *oph_py_tensor_copy(struct oph_py_connection *connection, PyObject *args);

#endif
