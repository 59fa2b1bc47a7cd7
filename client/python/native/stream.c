/* Finds the arrays on a GPU, and leaves the asking of their libraries to ophost._streams. */
#include "stream.h"

bool oph_py_stream_gather(PyObject *arrays, const struct oph_py_view *views, size_t count)
{
    for (const struct oph_py_view *view = views; count--; view++) {
        for (size_t i = 0; view->on_gpu && i < oph_tensor_item_count(&view->tensor); i++) {
            const struct oph_py_view *item = &oph_py_view_items(view)[i];
            if (!item->on_gpu)
                continue;
            OPH_PY_OWNED PyObject *pair =
                Py_BuildValue("(Oi)", item->array, item->tensor.device.device_id);
            if (!pair || PyList_Append(arrays, pair) < 0)
                return false;
        }
    }
    return true;
}

bool oph_py_stream_choose(PyObject *arrays, void **out_stream)
{
    *out_stream = NULL;
    if (!PyList_GET_SIZE(arrays))
        return true;
    OPH_PY_OWNED PyObject *handle = oph_py_call("_streams", "choose", "(O)", arrays);
    *out_stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
    return !PyErr_Occurred();
}
