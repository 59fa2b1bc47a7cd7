/* What a finished call returns. */
#ifndef OPH_PY_RESULTS_H
#define OPH_PY_RESULTS_H

#include "ndarray.h"
#include "tensor.h"

/* The arrays of a call that bear on its results. All are borrowed. */
struct oph_py_arrays {
    const struct oph_py_view *inputs; /* NULL unless the op may write to one */
    size_t n_inputs;
    const struct oph_py_view *given; /* NULL, or a view for each output */
    PyObject *model;                 /* whose kind the results take; NULL for plain ones */
    struct oph_py_connection *connection;
};

/* An ndarray, or on a device an ophost.Tensor. Consumes the share, or without one the tensor. */
static inline PyObject *oph_py_results_plain(oph_tensor *tensor, struct oph_py_share *share,
                                             struct oph_py_connection *connection)
{
    return OPH_LIKELY(tensor->device.device_type == OPH_DEVICE_CPU)
               ? oph_py_ndarray_result(tensor, share)
               : oph_py_tensor_new(connection, tensor, share);
}

static inline PyObject *oph_py_results_model(const struct oph_py_view *inputs, size_t n_inputs)
{
    for (const struct oph_py_view *view = inputs; view < inputs + n_inputs; view++) {
        if (!view->array)
            continue;
        if (OPH_LIKELY(!oph_tensor_is_list(&view->tensor)))
            return view->from_dlpack ? view->array : NULL;
        if (oph_tensor_item_count(&view->tensor))
            return oph_py_view_items(view)->from_dlpack ? oph_py_view_items(view)->array : NULL;
    }
    return NULL;
}

/* Brings the op's writes to the caller's arrays, and returns one result, or a tuple. Consumes the
 * tensors that libophost made. */
PyObject *oph_py_results_make(const struct oph_py_arrays *arrays, oph_tensor **outputs,
                              size_t n_outputs);
/* Only consumes them. */
void oph_py_results_discard(const struct oph_py_view *given, oph_tensor **outputs,
                            size_t n_outputs);

#endif
