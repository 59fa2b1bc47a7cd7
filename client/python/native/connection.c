/* _native.Connection: connecting, closing, Ctrl-C, the catalogue and shared arrays. */
#include "connection.h"

#include "ndarray.h"
#include "pending.h"
#include "spec.h"
#include "tensor.h"

/* Only the main thread runs signal handlers. Guarded by the GIL. */
static unsigned long interrupted_thread;

static _Thread_local bool outlasts_close;

void oph_py_connection_outlast_close(bool is_set)
{
    outlasts_close = is_set;
}

static bool ends_waits(struct oph_py_connection *self)
{
    return atomic_load_explicit(&self->closed, memory_order_relaxed) && !outlasts_close;
}

/* Runs without the GIL. An exception from a handler stays set until the wait has returned. */
static bool should_interrupt(void *arg)
{
    struct oph_py_connection *self = arg;
    if (ends_waits(self))
        return true;
    if (gettid() != getpid())
        return false;

    PyGILState_STATE state = PyGILState_Ensure();
    interrupted_thread = PyThread_get_thread_ident();
    bool raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    interrupted_thread = 0;
    PyGILState_Release(state);
    return raised || ends_waits(self);
}

static bool refuse_closed(void)
{
    oph_py_set_status(OPH_UNAVAILABLE, "the connection is closed");
    return false;
}

bool oph_py_check_reentry(void)
{
    if (OPH_LIKELY(!interrupted_thread) || interrupted_thread != PyThread_get_thread_ident())
        return true;
    oph_py_set_status(OPH_UNAVAILABLE, "a signal handler that interrupts a wait for ophost may "
                                       "raise or close the host, but not use it");
    return false;
}

bool oph_py_connection_check(struct oph_py_connection *self)
{
    if (OPH_UNLIKELY(atomic_load_explicit(&self->closed, memory_order_relaxed)))
        return refuse_closed();
    return oph_py_check_reentry();
}

PyThreadState *oph_py_connection_enter(struct oph_py_connection *self)
{
    self->users++;
    return PyEval_SaveThread();
}

static OPH_COLD void disconnect(struct oph_py_connection *self)
{
    oph_connection *connection = oph_steal(&self->connection);
    PyThreadState *thread = PyEval_SaveThread();
    oph_disconnect(connection);
    PyEval_RestoreThread(thread);
    oph_py_orphans_reap(self);
}

void oph_py_connection_leave(struct oph_py_connection *self, PyThreadState *thread)
{
    PyEval_RestoreThread(thread);
    if (--self->users == 0 && atomic_load_explicit(&self->closed, memory_order_relaxed) &&
        self->connection)
        disconnect(self);
}

bool oph_py_connection_report(struct oph_py_connection *self, oph_status status,
                              const oph_error *err)
{
    if (OPH_UNLIKELY(PyErr_Occurred()))
        return false;
    if (OPH_LIKELY(status == OPH_OK))
        return true;
    if (status == OPH_CANCELLED && atomic_load_explicit(&self->closed, memory_order_relaxed))
        return refuse_closed();
    oph_py_set_error(err);
    return false;
}

PyObject *oph_py_take_json(bool ok, char *json)
{
    PyObject *text = ok ? oph_py_text(json) : NULL;
    free(json);
    return text;
}

/* A thread that is still waiting sees `closed` as an interrupt, and the last one disconnects. */
static PyObject *connection_close(struct oph_py_connection *self, PyObject *Py_UNUSED(args))
{
    atomic_store_explicit(&self->closed, true, memory_order_relaxed);
    if (self->users == 0 && self->connection)
        disconnect(self);
    Py_RETURN_NONE;
}

static void connection_dealloc(struct oph_py_connection *self)
{
    if (self->connection)
        disconnect(self);
    Py_TYPE(self)->tp_free(self);
}

/* plugins is a tuple of bytes, which the result borrows. */
static const char **plugin_paths(PyObject *plugins)
{
    OPH_AUTO_FREE const char **paths = calloc(PyTuple_GET_SIZE(plugins) + 1, sizeof *paths);
    if (!paths)
        return (void *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(plugins); i++)
        if (!PyArg_Parse(PyTuple_GET_ITEM(plugins, i), "y", &paths[i]))
            return NULL;
    return oph_steal(&paths);
}

static PyObject *connection_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    oph_connect_options options = {.struct_size = sizeof options, .interrupt = should_interrupt};
    const char *address;
    PyObject *plugins;
    int cuda_ipc;
    if (!PyArg_ParseTuple(args, "yO!dip", &address, &PyTuple_Type, &plugins, &options.wait_s,
                          &options.threads, &cuda_ipc))
        return NULL;
    OPH_AUTO_FREE const char **paths = plugin_paths(plugins);
    OPH_PY_OWNED PyObject *object = paths ? type->tp_alloc(type, 0) : NULL;
    if (!object)
        return NULL;

    struct oph_py_connection *self = (struct oph_py_connection *)object;
    options.address = *address ? address : NULL;
    options.n_plugins = (size_t)PyTuple_GET_SIZE(plugins);
    options.plugins = options.n_plugins ? paths : NULL;
    options.interrupt_arg = self;
    oph_error err;
    if (!OPH_PY_TRY(self, &err, oph_connect(&options, &self->connection, &err)))
        return NULL;
    self->for_tensors = self->connection;
    self->cuda_ipc = cuda_ipc;
    return oph_steal(&object);
}

static PyObject *connection_address(struct oph_py_connection *self, PyObject *Py_UNUSED(args))
{
    if (!oph_py_connection_check(self))
        return NULL;
    char address[PATH_MAX];
    OPH_PY_UNLOCKED(self, oph_connection_address(self->connection, address, sizeof address));
    return PyUnicode_DecodeFSDefault(address);
}

static PyObject *connection_list(struct oph_py_connection *self, PyObject *Py_UNUSED(args))
{
    oph_error err;
    char *json = NULL;
    bool ok = OPH_PY_TRY(self, &err, oph_list(self->connection, &json, &err));
    return oph_py_take_json(ok, json);
}

static PyObject *connection_status(struct oph_py_connection *self, PyObject *Py_UNUSED(args))
{
    oph_error err;
    char *json = NULL;
    bool ok = OPH_PY_TRY(self, &err, oph_daemon_status(self->connection, &json, &err));
    return oph_py_take_json(ok, json);
}

static PyObject *connection_stats(struct oph_py_connection *self, PyObject *Py_UNUSED(args))
{
    oph_error err;
    char *json = NULL;
    bool ok = OPH_PY_TRY(self, &err, oph_stats(self->connection, &json, &err));
    return oph_py_take_json(ok, json);
}

static PyObject *connection_devices(struct oph_py_connection *self, PyObject *Py_UNUSED(args))
{
    oph_error err;
    char *json = NULL;
    bool ok = OPH_PY_TRY(self, &err, oph_devices(self->connection, &json, &err));
    return oph_py_take_json(ok, json);
}

static PyObject *connection_load(struct oph_py_connection *self, PyObject *path_bytes)
{
    oph_error err;
    char *json = NULL;
    const char *path;
    bool ok = PyArg_Parse(path_bytes, "y", &path) &&
              OPH_PY_TRY(self, &err, oph_load(self->connection, path, &json, &err));
    return oph_py_take_json(ok, json);
}

/* Runs without the GIL. An exception stays set until oph_pack_plugins has returned. */
static bool take_pack(void *take, const char *name, const char *path, int pack)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(take, "yyi", name, path, pack);
    bool is_taken = result != NULL;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return is_taken;
}

static PyObject *connection_pack(struct oph_py_connection *self, PyObject *args)
{
    oph_error err;
    const char *path;
    PyObject *take;
    if (!PyArg_ParseTuple(args, "yO", &path, &take) ||
        !OPH_PY_TRY(self, &err, oph_pack_plugins(self->connection, path, take_pack, take, &err)))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *connection_load_pack(struct oph_py_connection *self, PyObject *args)
{
    oph_error err;
    char *json = NULL;
    const char *name, *path;
    int pack;
    bool ok =
        PyArg_ParseTuple(args, "yyi", &name, &path, &pack) &&
        OPH_PY_TRY(self, &err, oph_load_pack(self->connection, name, path, pack, &json, &err));
    return oph_py_take_json(ok, json);
}

static PyObject *connection_define(struct oph_py_connection *self, PyObject *text)
{
    oph_error err;
    char *json = NULL;
    const char *manifest = oph_py_utf8(text, "the manifest");
    bool ok =
        manifest && OPH_PY_TRY(self, &err, oph_define(self->connection, manifest, &json, &err));
    return oph_py_take_json(ok, json);
}

static PyObject *connection_rollback(struct oph_py_connection *self, PyObject *text)
{
    oph_error err;
    char *json = NULL;
    const char *plugin = oph_py_utf8(text, "the plugin's name");
    bool ok = plugin && OPH_PY_TRY(self, &err, oph_rollback(self->connection, plugin, &json, &err));
    return oph_py_take_json(ok, json);
}

static PyObject *connection_unload(struct oph_py_connection *self, PyObject *text)
{
    oph_error err;
    const char *plugin = oph_py_utf8(text, "the plugin's name");
    if (!plugin || !OPH_PY_TRY(self, &err, oph_unload(self->connection, plugin, &err)))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *connection_empty(struct oph_py_connection *self, PyObject *args)
{
    oph_error err;
    oph_spec spec;
    oph_tensor *tensor = NULL;
    PyObject *pair;
    const char *device;
    if (!PyArg_ParseTuple(args, "Oz", &pair, &device) || !oph_py_spec_parse(&spec, pair))
        return NULL;
    bool on_host = !device || oph_streq(device, "cpu");
    if (!on_host && oph_dtype_is_bytes(spec.dtype))
        oph_py_set_status(OPH_INVALID_ARGUMENT, "only the CPU takes dtype bytes");
    else if (on_host && !oph_dtype_is_plain(spec.dtype))
        oph_py_set_status(OPH_INVALID_ARGUMENT,
                          "an array of %s cannot be shared, since each call must convert it",
                          oph_dtype_name(spec.dtype));
    else if (OPH_PY_TRY(self, &err,
                        oph_tensor_new_on(self->connection, device, spec.dtype, spec.ndim,
                                          spec.shape, &tensor, &err)))
        return on_host ? oph_py_ndarray_wrap(tensor, NULL) : oph_py_tensor_new(self, tensor, NULL);
    oph_tensor_free(tensor);
    return NULL;
}

static PyObject *connection_trim(struct oph_py_connection *self, PyObject *Py_UNUSED(args))
{
    if (!oph_py_connection_check(self))
        return NULL;
    PyThreadState *thread = oph_py_connection_enter(self);
    oph_trim(self->connection);
    oph_py_connection_leave(self, thread);
    Py_RETURN_NONE;
}

static PyObject *connection_poll_fd(struct oph_py_connection *self, PyObject *Py_UNUSED(args))
{
    oph_error err;
    int fd = -1;
    if (!OPH_PY_TRY(self, &err, oph_poll_fd(self->connection, &fd, &err)))
        return NULL;
    return PyLong_FromLong(fd);
}

static PyObject *connection_poll(struct oph_py_connection *self, PyObject *Py_UNUSED(args))
{
    if (!oph_py_connection_check(self))
        return NULL;
    size_t n_done = OPH_PY_UNLOCKED(self, oph_poll(self->connection));
    return PyErr_Occurred() ? NULL : PyLong_FromSize_t(n_done);
}

static PyObject *connection_closed(struct oph_py_connection *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(atomic_load_explicit(&self->closed, memory_order_relaxed));
}

static PyMethodDef methods[] = {
    {"address", OPH_PY_METHOD(connection_address), METH_NOARGS, NULL},
    {"close", OPH_PY_METHOD(connection_close), METH_NOARGS, NULL},
    {"copy", OPH_PY_METHOD(oph_py_tensor_copy), METH_VARARGS, NULL},
    {"define", OPH_PY_METHOD(connection_define), METH_O, NULL},
    {"devices", OPH_PY_METHOD(connection_devices), METH_NOARGS, NULL},
    {"empty", OPH_PY_METHOD(connection_empty), METH_VARARGS, NULL},
    {"list", OPH_PY_METHOD(connection_list), METH_NOARGS, NULL},
    {"load", OPH_PY_METHOD(connection_load), METH_O, NULL},
    {"load_pack", OPH_PY_METHOD(connection_load_pack), METH_VARARGS, NULL},
    {"pack", OPH_PY_METHOD(connection_pack), METH_VARARGS, NULL},
    {"poll", OPH_PY_METHOD(connection_poll), METH_NOARGS, NULL},
    {"poll_fd", OPH_PY_METHOD(connection_poll_fd), METH_NOARGS, NULL},
    {"stats", OPH_PY_METHOD(connection_stats), METH_NOARGS, NULL},
    {"status", OPH_PY_METHOD(connection_status), METH_NOARGS, NULL},
    {"trim", OPH_PY_METHOD(connection_trim), METH_NOARGS, NULL},
    {"rollback", OPH_PY_METHOD(connection_rollback), METH_O, NULL},
    {"unload", OPH_PY_METHOD(connection_unload), METH_O, NULL},
    {0},
};

static PyGetSetDef properties[] = {{.name = "closed", .get = (getter)connection_closed}, {0}};

PyTypeObject oph_py_connection_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ophost._native.Connection",
    .tp_basicsize = sizeof(struct oph_py_connection),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = connection_new,
    .tp_dealloc = (destructor)connection_dealloc,
    .tp_methods = methods,
    .tp_getset = properties,
};
