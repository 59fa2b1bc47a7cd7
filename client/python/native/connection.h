/* A connection, and the rules for being inside libophost without the GIL. */
#ifndef OPH_PY_CONNECTION_H
#define OPH_PY_CONNECTION_H

#include "native.h"
#include <stdatomic.h>

struct oph_py_pending;

/* The GIL guards all but `closed`, which waiting threads read. */
struct oph_py_connection {
    PyObject ob_base;
    oph_connection *connection;  /* NULL once it is closed and the last user has left */
    oph_connection *for_tensors; /* the same, but never cleared; it lasts as long as any tensor */
    atomic_bool closed;
    bool cuda_ipc;
    long users;                     /* threads that are inside libophost */
    struct oph_py_pending *orphans; /* a queue of submitted calls whose futures were dropped */
    struct oph_py_pending *last_orphan;
};

extern PyTypeObject oph_py_connection_type;

/* False inside a signal handler that has interrupted a wait, since libophost is still in the
 * middle of that wait on this thread. */
bool oph_py_check_reentry(void);
/* The same, and false for a closed connection. */
bool oph_py_connection_check(struct oph_py_connection *self);

/* While set, closing a connection does not end this thread's waits. */
void oph_py_connection_outlast_close(bool is_set);

/* These two release and take the GIL, and keep the connection from being freed in between. */
PyThreadState *oph_py_connection_enter(struct oph_py_connection *self);
void oph_py_connection_leave(struct oph_py_connection *self, PyThreadState *thread);

/* True for OPH_OK, unless a signal handler raised during the wait. */
bool oph_py_connection_report(struct oph_py_connection *self, oph_status status,
                              const oph_error *err);

/* Yields the value of an expression that may wait, evaluated without the GIL. */
#define OPH_PY_UNLOCKED(self, expression)                                                          \
    ({                                                                                             \
        PyThreadState *thread_ = oph_py_connection_enter(self);                                    \
        __auto_type value_ = (expression);                                                         \
        oph_py_connection_leave(self, thread_);                                                    \
        value_;                                                                                    \
    })

/* Makes a call of libophost that fills err, and raises for its failure. */
#define OPH_PY_TRY(self, err, call)                                                                \
    (oph_py_connection_check(self) &&                                                              \
     oph_py_connection_report(self, OPH_PY_UNLOCKED(self, call), err))

/* Frees json, which may be NULL. Returns it as a str if ok. */
PyObject *oph_py_take_json(bool ok, char *json);

#endif
