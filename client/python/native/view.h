/* A Python array of any kind, or a list of them, seen as a tensor. */
#ifndef OPH_PY_VIEW_H
#define OPH_PY_VIEW_H

#include "native.h"

enum oph_py_access {
    OPH_PY_READ,
    OPH_PY_FILL,  /* an `out` */
    OPH_PY_UPDATE /* a mutable input */
};

/* Holds its own shape and strides, because another thread may reshape the array during a call.
 * Points into itself, so it cannot be moved. */
struct oph_py_view {
    oph_tensor tensor;
    PyObject *array;  /* as the caller gave it; NULL for None, and then only on_gpu is set */
    PyObject *keeper; /* NULL, or what else holds the memory */
    bool stand_in;    /* keeper, or an item's, is to be copied to `array` after the call */
    bool from_dlpack;
    bool read_only; /* it was to be updated, and cannot be */
    bool on_gpu;    /* it or an item is on a CUDA device */
    int64_t extents[2 * OPH_MAX_RANK];
};

/* After a failure too, the view needs oph_py_view_fini. */
bool oph_py_view_init(struct oph_py_view *view, PyObject *array, enum oph_py_access access);
/* The same, for an input that may be of dtype `bytes`. */
bool oph_py_view_init_strings(struct oph_py_view *view, PyObject *value, enum oph_py_access access);

typedef bool (*oph_py_view_function)(struct oph_py_view *view, PyObject *array,
                                     enum oph_py_access access);
/* The same, for a list or tuple of what init_item takes. */
bool oph_py_view_init_list(struct oph_py_view *view, PyObject *list, enum oph_py_access access,
                           oph_py_view_function init_item);

static inline void oph_py_view_fini(struct oph_py_view *view)
{
    if (view->array) {
        Py_XDECREF(view->keeper);
        Py_DECREF(view->array);
    }
}

/* As many as oph_tensor_item_count says, so what is no list is its own item. */
struct oph_py_view *oph_py_view_items(const struct oph_py_view *view);

/* Sets the tensor's rank, and points its shape, and its strides if `strided`, into the view. */
bool oph_py_view_set_rank(struct oph_py_view *view, int32_t ndim, bool strided);
/* Describes dense memory, which the keeper holds. */
bool oph_py_view_set_dense(struct oph_py_view *view, void *data, int32_t ndim,
                           const int64_t *shape);

/* For an array that cannot be written to. Refuses an `out` for that reason, and leaves a mutable
 * input for libophost to refuse, which knows whether the op still writes to it. */
bool oph_py_view_deny(struct oph_py_view *view, enum oph_py_access access, const char *reason);

/* For an array that is written after its caller has run again: makes sure that the memory cannot
 * move meanwhile, if need be through a stand-in. */
bool oph_py_view_steady(struct oph_py_view *view, enum oph_py_access access);
bool oph_py_view_copy_back(const struct oph_py_view *view);

/* The values as dense bytes. */
PyObject *oph_py_view_bytes(const struct oph_py_view *view);

#endif
