/* Binds an op, and says what it is. */
#include "invoke.h"

#include "values.h"

#define USUAL_WAKE_S 0.002

bool oph_py_op_store_version(struct oph_py_op *self, const char *version, uint64_t thread)
{
    OPH_PY_OWNED PyObject *text = oph_py_text(version);
    if (!text || PyObject_SetAttrString(self->served, "version", text) < 0)
        return false;
    snprintf(self->last_version, sizeof self->last_version, "%s", version);
    self->last_thread = thread;
    return true;
}

bool oph_py_op_relearn(struct oph_py_op *self)
{
    OPH_PY_OWNED PyObject *none = PyObject_CallMethod((PyObject *)self, "_relearn", NULL);
    self->n_outputs = OPH_PY_UNLOCKED(self->connection, oph_op_output_count(self->op));
    return none != NULL;
}

static PyObject *op_set_roles(struct oph_py_op *self, PyObject *args)
{
    struct oph_py_roles *roles = &self->roles;
    if (!PyArg_ParseTuple(args, "KKKK", &roles->lists, &roles->strings, &roles->mutables,
                          &roles->list_outputs))
        return NULL;
    self->checked_version[0] = '\0';
    Py_RETURN_NONE;
}

static PyObject *op_claim(struct oph_py_op *self, PyObject *Py_UNUSED(args))
{
    self->is_claimed = true;
    Py_RETURN_NONE;
}

static PyObject *op_schema(struct oph_py_op *self, PyObject *Py_UNUSED(args))
{
    oph_error err;
    char *json = NULL;
    bool ok = OPH_PY_TRY(self->connection, &err, oph_op_schema(self->op, &json, &err));
    return oph_py_take_json(ok, json);
}

static PyObject *op_plan(struct oph_py_op *self, PyObject *Py_UNUSED(args))
{
    oph_error err;
    char *json = NULL;
    bool ok = OPH_PY_TRY(self->connection, &err, oph_op_plan(self->op, &json, &err));
    return oph_py_take_json(ok, json);
}

static PyObject *op_warm(struct oph_py_op *self, PyObject *Py_UNUSED(args))
{
    oph_error err;
    if (!OPH_PY_TRY(self->connection, &err, oph_op_warm(self->op, &err)))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *op_wake(struct oph_py_op *self, PyObject *args, PyObject *keywords)
{
    double seconds = USUAL_WAKE_S;
    oph_error err;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|d:wake", (char *[]){"seconds", NULL},
                                     &seconds) ||
        !OPH_PY_TRY(self->connection, &err, oph_op_wake(self->op, seconds, &err)))
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *op_note_version(struct oph_py_op *self, PyObject *text)
{
    const char *version = oph_py_utf8(text, "the version");
    return version && oph_py_op_note_version(self, version) ? Py_NewRef(Py_None) : NULL;
}

/* op is a name, an id, or a graph's text in a tuple. attrs is a private dict, so what is borrowed
 * from it lasts without the GIL. */
static bool bind(struct oph_py_op *self, PyObject *op, PyObject *attrs, oph_bind_options options)
{
    OPH_AUTO(oph_py_keywords_fini) struct oph_py_keywords keywords;
    oph_py_keywords_init(&keywords);
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(attrs, &at, &key, &value);)
        if (!oph_py_keywords_add_attr(&keywords, key, value))
            return false;
    options.attrs = keywords.attrs;
    options.n_attrs = keywords.options.n_attrs;

    if (PyTuple_CheckExact(op) && PyTuple_GET_SIZE(op) == 1)
        options.graph = oph_py_utf8(PyTuple_GET_ITEM(op, 0), "the graph");
    else if (!PyLong_Check(op) || PyBool_Check(op))
        options.name = oph_py_utf8(op, "the op's name");
    else if ((options.id = PyLong_AsUnsignedLongLong(op)) == UINT64_MAX && PyErr_Occurred())
        return oph_py_refuse("%R is no op's id, expected 0 to 2**64 - 1", op);

    oph_error err;
    if (PyErr_Occurred() ||
        !OPH_PY_TRY(self->connection, &err,
                    oph_bind_with(self->connection->connection, &options, &self->op, &err)))
        return false;
    self->n_outputs = OPH_PY_UNLOCKED(self->connection, oph_op_output_count(self->op));
    return true;
}

static PyObject *op_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *connection, *op, *attrs, *served;
    oph_bind_options options = {.struct_size = sizeof options};
    int precise, deterministic;
    if (!PyArg_ParseTuple(args, "O!OO!(ppz)O", &oph_py_connection_type, &connection, &op,
                          &PyDict_Type, &attrs, &precise, &deterministic, &options.formats,
                          &served))
        return NULL;
    options.precise = precise;
    options.deterministic = deterministic;
    /* Before Python 3.12 a subclass does not inherit this flag, and its calls build a tuple. */
    if (type->tp_call == PyVectorcall_Call)
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;

    OPH_PY_OWNED PyObject *object = type->tp_alloc(type, 0);
    if (!object)
        return NULL;
    struct oph_py_op *self = (struct oph_py_op *)object;
    self->vectorcall = oph_py_invoke_call;
    self->connection = (struct oph_py_connection *)Py_NewRef(connection);
    self->served = Py_NewRef(served);
    return bind(self, op, attrs, options) ? oph_steal(&object) : NULL;
}

static void op_dealloc(struct oph_py_op *self)
{
    oph_op_free(self->op);
    Py_DECREF(self->served);
    Py_DECREF(self->connection);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *op_connection(struct oph_py_op *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(self->connection);
}

static PyObject *op_served(struct oph_py_op *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(self->served);
}

static PyObject *op_has_run(struct oph_py_op *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(self->has_run);
}

static PyObject *op_is_claimed(struct oph_py_op *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(self->is_claimed);
}

static PyObject *op_name(struct oph_py_op *self, void *Py_UNUSED(closure))
{
    return oph_py_text(oph_op_name(self->op));
}

static PyObject *op_id(struct oph_py_op *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(oph_op_id(self->op));
}

static PyObject *op_str(struct oph_py_op *self)
{
    return oph_py_text(oph_op_text(self->op));
}

static PyMethodDef methods[] = {
    {"_claim", OPH_PY_METHOD(op_claim), METH_NOARGS, NULL},
    {"_infer", OPH_PY_METHOD(oph_py_invoke_infer), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_note_version", OPH_PY_METHOD(op_note_version), METH_O, NULL},
    {"_plan", OPH_PY_METHOD(op_plan), METH_NOARGS, NULL},
    {"_schema", OPH_PY_METHOD(op_schema), METH_NOARGS, NULL},
    {"_set_roles", OPH_PY_METHOD(op_set_roles), METH_VARARGS, NULL},
    {"_source", OPH_PY_METHOD(oph_py_invoke_source), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_submit", OPH_PY_METHOD(oph_py_invoke_submit), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_supports", OPH_PY_METHOD(oph_py_invoke_supports), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"wake", OPH_PY_METHOD(op_wake), METH_VARARGS | METH_KEYWORDS,
     "wake($self, /, seconds=0.002)\n--\n\nKeeps the op's worker spinning for that long, ahead of "
     "a call. math.inf is for a spare core."},
    {"warm", OPH_PY_METHOD(op_warm), METH_NOARGS,
     "warm($self, /)\n--\n\nBuilds and loads the op in every variant now, not at first use."},
    {0},
};

static PyGetSetDef properties[] = {
    {.name = "_connection", .get = (getter)op_connection},
    {.name = "_has_run", .get = (getter)op_has_run},
    {.name = "_is_claimed", .get = (getter)op_is_claimed},
    {.name = "_served", .get = (getter)op_served},
    {.name = "id", .get = (getter)op_id, .doc = "A number for the name, the same in every daemon."},
    {.name = "name", .get = (getter)op_name},
    {0},
};

PyTypeObject oph_py_op_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "ophost._native.Op",
    .tp_basicsize = sizeof(struct oph_py_op),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(struct oph_py_op, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_new = op_new,
    .tp_str = (reprfunc)op_str,
    .tp_dealloc = (destructor)op_dealloc,
    .tp_methods = methods,
    .tp_getset = properties,
};
