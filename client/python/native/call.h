/* _native.Call: the part of a future that waits. */
#ifndef OPH_PY_CALL_H
#define OPH_PY_CALL_H

#include "pending.h"

extern PyTypeObject oph_py_call_type;

/* Consumes pending, whose call has been submitted. */
PyObject *oph_py_call_new(struct oph_py_connection *connection, struct oph_py_pending *pending);

#endif
