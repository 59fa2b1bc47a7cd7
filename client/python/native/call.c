/* Lets any number of threads wait for, or cancel, one submitted call. */
#include "call.h"

#include <sched.h>

/* The GIL guards every field. */
struct call {
    PyObject ob_base;
    struct oph_py_connection *connection;
    struct oph_py_pending *pending; /* NULL once a thread has begun to collect it */
    long users;                     /* threads inside oph_call_done or oph_cancel */
    bool done;                      /* no thread enters those any more */
    pid_t process;
    PyObject *outcome; /* (result, None, version) or (None, exception, None) */
};

PyObject *oph_py_call_new(struct oph_py_connection *connection, struct oph_py_pending *pending)
{
    struct call *self = (struct call *)oph_py_call_type.tp_alloc(&oph_py_call_type, 0);
    if (!self) {
        oph_py_orphans_add(connection, pending);
        return NULL;
    }
    self->connection = (struct oph_py_connection *)Py_NewRef(connection);
    self->pending = pending;
    self->process = getpid();
    return (PyObject *)self;
}

static int call_traverse(struct call *self, visitproc visit, void *arg)
{
    Py_VISIT(self->outcome); /* an exception's traceback leads back to the future */
    Py_VISIT(self->connection);
    return 0;
}

static void call_dealloc(struct call *self)
{
    PyObject_GC_UnTrack(self);
    if (self->pending)
        oph_py_orphans_add(self->connection, self->pending);
    Py_XDECREF(self->outcome);
    Py_DECREF(self->connection);
    Py_TYPE(self)->tp_free(self);
}

static bool collect(struct call *self)
{
    struct oph_py_pending *pending = oph_steal(&self->pending);
    PyObject *result = oph_py_pending_collect(pending, self->connection);
    if (result)
        self->outcome = Py_BuildValue("(NON)", result, Py_None, oph_py_text(pending->version));
    else
        self->outcome = Py_BuildValue("(ONO)", Py_None, oph_py_catch(), Py_None);
    oph_py_pending_free(pending);
    if (self->outcome)
        return true;
    self->outcome = Py_NewRef(Py_None); /* other threads must stop waiting for it */
    return false;
}

/* The call is done, so the other threads in it are on their way out, and one of them may be the
 * one that collects. */
static bool settle(struct call *self)
{
    while (!self->outcome) {
        if (self->pending && self->users == 0)
            return collect(self);
        OPH_PY_UNLOCKED(self->connection, sched_yield());
        if (PyErr_CheckSignals() < 0)
            return false;
    }
    return true;
}

static bool check_usable(struct call *self)
{
    if (self->process == getpid())
        return oph_py_check_reentry();
    oph_py_set_status(OPH_UNAVAILABLE, "this call was submitted by the parent, before the fork");
    return false;
}

static PyObject *call_wait(struct call *self, PyObject *timeout)
{
    if (self->outcome)
        return Py_NewRef(self->outcome);
    double timeout_s = PyFloat_AsDouble(timeout);
    if (PyErr_Occurred() || !check_usable(self))
        return NULL;

    if (!self->done) {
        oph_call *call = self->pending->call;
        self->users++;
        bool done = OPH_PY_UNLOCKED(self->connection, oph_call_done(call, timeout_s));
        self->users--;
        self->done |= done || atomic_load_explicit(&self->connection->closed, memory_order_relaxed);
        if (PyErr_Occurred())
            return NULL;
    }
    if (!self->done)
        Py_RETURN_NONE;
    return settle(self) ? Py_NewRef(self->outcome) : NULL;
}

static PyObject *call_cancel(struct call *self, PyObject *Py_UNUSED(args))
{
    if (self->done)
        Py_RETURN_NONE;
    if (!check_usable(self))
        return NULL;
    oph_call *call = self->pending->call;
    self->users++;
    PyThreadState *thread = oph_py_connection_enter(self->connection);
    oph_cancel(call);
    oph_py_connection_leave(self->connection, thread);
    self->users--;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"cancel", OPH_PY_METHOD(call_cancel), METH_NOARGS, NULL},
    {"wait", OPH_PY_METHOD(call_wait), METH_O, NULL},
    {0},
};

PyTypeObject oph_py_call_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ophost._native.Call",
    .tp_basicsize = sizeof(struct call),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)call_traverse,
    .tp_dealloc = (destructor)call_dealloc,
    .tp_free = PyObject_GC_Del,
    .tp_methods = methods,
};
