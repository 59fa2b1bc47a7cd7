/* Chooses the kind of each result, and says who frees its tensor. */
#include "results.h"

#include "dlpack.h"

static PyObject *array_of(oph_tensor *tensor, struct oph_py_share *share,
                          const struct oph_py_arrays *arrays)
{
    return arrays->model ? oph_py_dlpack_result(tensor, share, arrays->model, arrays->connection)
                         : oph_py_results_plain(tensor, share, arrays->connection);
}

static OPH_COLD PyObject *list_of(oph_tensor *tensor, const struct oph_py_arrays *arrays)
{
    struct oph_py_share *share = oph_py_share_new(tensor);
    if (!share)
        return NULL;
    Py_ssize_t count = (Py_ssize_t)oph_tensor_item_count(tensor);
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        oph_tensor *item = (oph_tensor *)&oph_tensor_items(tensor)[i];
        PyObject *array = array_of(item, oph_py_share_ref(share), arrays);
        if (array)
            PyList_SET_ITEM(list, i, array);
        else
            Py_CLEAR(list);
    }
    oph_py_share_release(tensor, share);
    return list;
}

/* Leaves NULL in outputs[index]. */
static PyObject *result_at(const struct oph_py_arrays *arrays, oph_tensor **outputs, size_t index)
{
    oph_tensor *tensor = oph_steal(&outputs[index]);
    const struct oph_py_view *given = arrays->given;
    if (given && given[index].array)
        return !given[index].stand_in || oph_py_view_copy_back(&given[index])
                   ? Py_NewRef(given[index].array)
                   : NULL;
    if (OPH_UNLIKELY(!tensor))
        Py_RETURN_NONE;
    int input = OPH_UNLIKELY(arrays->inputs) ? oph_tensor_inplace_input(tensor) : -1;
    if (input >= 0) {
        oph_tensor_free(tensor);
        return Py_NewRef((size_t)input < arrays->n_inputs && arrays->inputs[input].array
                             ? arrays->inputs[input].array
                             : Py_None);
    }
    return OPH_UNLIKELY(oph_tensor_is_list(tensor)) ? list_of(tensor, arrays)
                                                    : array_of(tensor, NULL, arrays);
}

static OPH_COLD bool update_inputs(const struct oph_py_arrays *arrays)
{
    for (size_t i = 0; i < arrays->n_inputs; i++) {
        const struct oph_py_view *view = &arrays->inputs[i];
        if (view->array && view->stand_in && !oph_py_view_copy_back(view))
            return false;
    }
    return true;
}

PyObject *oph_py_results_make(const struct oph_py_arrays *arrays, oph_tensor **outputs,
                              size_t n_outputs)
{
    if (OPH_UNLIKELY(arrays->inputs) && !update_inputs(arrays)) {
        oph_py_results_discard(arrays->given, outputs, n_outputs);
        return NULL;
    }
    if (OPH_LIKELY(n_outputs == 1))
        return result_at(arrays, outputs, 0);

    PyObject *results = n_outputs ? PyTuple_New((Py_ssize_t)n_outputs) : Py_NewRef(Py_None);
    for (size_t i = 0; results && i < n_outputs; i++) {
        PyObject *result = result_at(arrays, outputs, i);
        if (result)
            PyTuple_SET_ITEM(results, i, result);
        else
            Py_CLEAR(results);
    }
    oph_py_results_discard(arrays->given, outputs, n_outputs);
    return results;
}

void oph_py_results_discard(const struct oph_py_view *given, oph_tensor **outputs, size_t n_outputs)
{
    for (size_t i = 0; i < n_outputs; i++)
        if (!given || !given[i].array)
            oph_tensor_free(oph_steal(&outputs[i]));
}
