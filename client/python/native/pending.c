/* Keeps submitted calls and their arrays until they are collected. */
#include "pending.h"

struct oph_py_pending *oph_py_pending_new(size_t n_views)
{
    struct oph_py_pending *pending = malloc(sizeof *pending + n_views * sizeof pending->views[0]);
    if (!pending)
        return (void *)PyErr_NoMemory();
    memset(pending, 0, sizeof *pending);
    return pending;
}

void oph_py_pending_free(struct oph_py_pending *pending)
{
    if (!pending)
        return;
    for (size_t i = 0; i < pending->n_inputs + pending->n_given; i++)
        oph_py_view_fini(&pending->views[i]);
    Py_XDECREF(pending->model);
    free(pending);
}

PyObject *oph_py_pending_collect(struct oph_py_pending *pending,
                                 struct oph_py_connection *connection)
{
    oph_error err;
    oph_tensor *outputs[OPH_MAX_TENSORS];
    struct oph_py_arrays arrays = {
        .inputs = pending->n_inputs ? pending->views : NULL,
        .n_inputs = pending->n_inputs,
        .given = pending->n_given ? pending->views + pending->n_inputs : NULL,
        .model = pending->model,
        .connection = connection,
    };
    oph_status status = OPH_PY_UNLOCKED(connection, oph_wait(pending->call, outputs, &err));
    if (oph_py_connection_report(connection, status, &err))
        return oph_py_results_make(&arrays, outputs, pending->n_outputs);
    if (status == OPH_OK)
        oph_py_results_discard(arrays.given, outputs, pending->n_outputs);
    return NULL;
}

/* Nobody is left to hear of a failure, but the caller's arrays are still written to. */
static void drop(struct oph_py_pending *pending, struct oph_py_connection *connection)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(oph_py_pending_collect(pending, connection));
    oph_py_pending_free(pending);
    PyErr_Restore(type, value, traceback);
}

void oph_py_orphans_add(struct oph_py_connection *connection, struct oph_py_pending *pending)
{
    if (!connection->connection) {
        drop(pending, connection);
        return;
    }
    pending->next = NULL;
    *(connection->orphans ? &connection->last_orphan->next : &connection->orphans) = pending;
    connection->last_orphan = pending;
}

void oph_py_orphans_reap(struct oph_py_connection *connection)
{
    while (connection->orphans) {
        struct oph_py_pending *pending = connection->orphans;
        connection->orphans = pending->next;
        if (connection->connection &&
            !OPH_PY_UNLOCKED(connection, oph_call_done(pending->call, 0))) {
            /* To the back, so that one call that hangs does not keep the rest. */
            oph_py_orphans_add(connection, pending);
            return;
        }
        drop(pending, connection);
    }
}
