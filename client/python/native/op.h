/* _native.Op: a bound op. ophost.Op derives from it. */
#ifndef OPH_PY_OP_H
#define OPH_PY_OP_H

#include "connection.h"

/* What must be known of the schema to read a call's arrays, as ophost._roles works it out. A reload
 * can make it stale. libophost then refuses the call, since each input that is not known to be
 * mutable is passed as read-only, and the roles are learnt again. */
struct oph_py_roles {
    uint64_t lists, strings, mutables; /* a bit for each input */
    uint64_t list_outputs;
};

/* The GIL guards every field. */
struct oph_py_op {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    oph_op *op;
    struct oph_py_connection *connection;
    size_t n_outputs; /* as last seen; a reload may change it */
    /* What was last stored in `served`, and by which thread, so that most calls store nothing. */
    uint64_t last_thread;
    char last_version[OPH_VERSION_SIZE];
    PyObject *served; /* a threading.local, with the attribute `version` */
    struct oph_py_roles roles;
    bool has_run, is_claimed; /* a state is either this op's own, or a fused function's */
    char checked_version[OPH_VERSION_SIZE]; /* one whose refusals the roles do not cause */
};

extern PyTypeObject oph_py_op_type;

/* Fetches the schema, for the roles and the count of outputs. If it cannot be had they stay as they
 * are, so this fails only for the likes of KeyboardInterrupt. */
OPH_COLD bool oph_py_op_relearn(struct oph_py_op *self);

OPH_COLD bool oph_py_op_store_version(struct oph_py_op *self, const char *version, uint64_t thread);

static inline bool oph_py_op_note_version(struct oph_py_op *self, const char *version)
{
    uint64_t thread = PyThreadState_GetID(PyThreadState_Get());
    if (OPH_LIKELY(thread == self->last_thread && strcmp(version, self->last_version) == 0))
        return true;
    return oph_py_op_store_version(self, version, thread);
}

#endif
