/* The whole path of a call: Op's __call__, _submit, _infer, _supports and _source. */
#ifndef OPH_PY_INVOKE_H
#define OPH_PY_INVOKE_H

#include "op.h"

PyObject *oph_py_invoke_call(PyObject *self, PyObject *const *values, size_t count,
                             PyObject *names);
PyObject *oph_py_invoke_submit(struct oph_py_op *self, PyObject *const *values, Py_ssize_t n_inputs,
                               PyObject *names);
PyObject *oph_py_invoke_infer(struct oph_py_op *self, PyObject *const *values, Py_ssize_t n_inputs,
                              PyObject *names);
PyObject *oph_py_invoke_supports(struct oph_py_op *self, PyObject *const *values,
                                 Py_ssize_t n_inputs, PyObject *names);
PyObject *oph_py_invoke_source(struct oph_py_op *self, PyObject *const *values, Py_ssize_t n_inputs,
                               PyObject *names);

/* Takes 1 when a fused function's trace begins, and -1 when it ends. */
PyObject *oph_py_count_traces(PyObject *module, PyObject *change);

#endif
