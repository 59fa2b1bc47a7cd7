/* The CUDA stream that a call or a copy is ordered after. */
#ifndef OPH_PY_STREAM_H
#define OPH_PY_STREAM_H

#include "view.h"

/* Appends (array, the GPU's number) to a list, for each item of the views that is on a GPU. */
bool oph_py_stream_gather(PyObject *arrays, const struct oph_py_view *views, size_t count);
/* A stream that comes after the work on all of those. */
bool oph_py_stream_choose(PyObject *arrays, void **out_stream);

#endif
