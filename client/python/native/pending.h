/* A submitted call, with the arrays that it writes to. It may outlive its future. */
#ifndef OPH_PY_PENDING_H
#define OPH_PY_PENDING_H

#include "connection.h"
#include "results.h"

struct oph_py_pending {
    struct oph_py_pending *next;
    oph_call *call;
    PyObject *model;
    char version[OPH_VERSION_SIZE];
    size_t n_outputs;
    size_t n_inputs;            /* 0 unless the op may write to one */
    size_t n_given;             /* 0 or n_outputs */
    struct oph_py_view views[]; /* of those inputs, then of the given outputs */
};

struct oph_py_pending *oph_py_pending_new(size_t n_views);
/* The call must be NULL, or consumed. */
void oph_py_pending_free(struct oph_py_pending *pending);

/* Waits for the call and consumes it. Returns what the op would have returned. */
PyObject *oph_py_pending_collect(struct oph_py_pending *pending,
                                 struct oph_py_connection *connection);

/* Takes over a call that nobody waits for. Cancelling it could stop the worker under other calls,
 * and waiting would block a destructor. */
void oph_py_orphans_add(struct oph_py_connection *connection, struct oph_py_pending *pending);
/* Frees orphans up to the first that is unfinished; all of them once disconnected. Leaves an
 * exception that is set as it is. */
void oph_py_orphans_reap(struct oph_py_connection *connection);

#endif
