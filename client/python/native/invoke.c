/* Calls, submits and infers an op. */
#include "invoke.h"

#include "arguments.h"
#include "call.h"
#include "spec.h"
#include <alloca.h>

/* Each returns NULL with no exception when it is to be tried again. */
typedef PyObject *(*attempt_function)(struct oph_py_op *self, PyObject *const *values,
                                      size_t n_inputs, PyObject *names);

/* Gives args room for just the arrays that it has, so that a call touches few cache lines. */
#define RESERVE_ON_STACK(args)                                                                     \
    do {                                                                                           \
        (args).input_views = alloca(((args).n_inputs + 1) * sizeof(struct oph_py_view));           \
        (args).inputs = alloca(((args).n_inputs + 1) * sizeof(oph_tensor *));                      \
        (args).outputs = alloca(((args).n_outputs + 1) * sizeof(oph_tensor *));                    \
    } while (0)

static bool is_ready(struct oph_py_arguments *args)
{
    bool writes = args->roles.mutables || args->n_given;
    return (!writes || oph_py_arguments_check_apart(args)) &&
           (OPH_LIKELY(!args->on_gpu) || oph_py_arguments_follow_stream(args)) &&
           oph_py_connection_check(args->op->connection);
}

static bool succeeded(struct oph_py_arguments *args, oph_status status, const oph_error *err,
                      const char *version)
{
    return OPH_LIKELY(status == OPH_OK && !PyErr_Occurred()) ||
           oph_py_arguments_fail(args, status, err, version);
}

static PyObject *try_execute(struct oph_py_op *self, PyObject *const *values, size_t n_inputs,
                             PyObject *names)
{
    OPH_AUTO(oph_py_arguments_fini) struct oph_py_arguments args;
    if (!oph_py_arguments_init(&args, self, values, n_inputs, names))
        return NULL;
    RESERVE_ON_STACK(args);
    if (args.keywords.out)
        args.given = alloca((args.n_outputs + 1) * sizeof(struct oph_py_view));
    if (!oph_py_arguments_view(&args) || !is_ready(&args))
        return NULL;

    oph_error err;
    char version[OPH_VERSION_SIZE];
    version[0] = '\0';
    args.keywords.options.version = version;
    self->has_run = true;
    oph_status status = OPH_PY_UNLOCKED(self->connection,
                                        oph_execute(self->op, args.inputs, n_inputs, args.outputs,
                                                    args.n_outputs, &args.keywords.options, &err));
    if (OPH_LIKELY(succeeded(&args, status, &err, version) &&
                   oph_py_op_note_version(self, version))) {
        struct oph_py_arrays arrays = {args.roles.mutables ? args.input_views : NULL, n_inputs,
                                       args.given, oph_py_arguments_model(&args), self->connection};
        return oph_py_results_make(&arrays, args.outputs, args.n_outputs);
    }
    if (status == OPH_OK)
        oph_py_results_discard(args.given, args.outputs, args.n_outputs);
    return NULL;
}

static void free_pending(struct oph_py_pending **pending)
{
    oph_py_pending_free(*pending);
}

static PyObject *try_submit(struct oph_py_op *self, PyObject *const *values, size_t n_inputs,
                            PyObject *names)
{
    OPH_AUTO(free_pending) struct oph_py_pending *pending = NULL;
    OPH_AUTO(oph_py_arguments_fini) struct oph_py_arguments args;
    if (!oph_py_arguments_init(&args, self, values, n_inputs, names))
        return NULL;
    size_t n_kept = args.roles.mutables ? n_inputs : 0;
    if (!(pending = oph_py_pending_new(n_kept + (args.keywords.out ? args.n_outputs : 0))))
        return NULL;
    RESERVE_ON_STACK(args);
    if (n_kept)
        args.input_views = pending->views;
    args.given = pending->views + n_kept;
    if (!oph_py_arguments_view(&args) || !oph_py_arguments_steady(&args) || !is_ready(&args))
        return NULL;

    oph_error err;
    args.keywords.options.version = pending->version;
    self->has_run = true;
    oph_status status = OPH_PY_UNLOCKED(
        self->connection, oph_submit(self->op, args.inputs, n_inputs, args.outputs, args.n_outputs,
                                     &args.keywords.options, &pending->call, &err));
    if (status != OPH_OK) {
        oph_py_arguments_fail(&args, status, &err, "");
        return NULL;
    }
    pending->n_outputs = args.n_outputs;
    pending->n_inputs = n_kept;
    pending->n_given = args.n_given;
    args.n_input_views -= n_kept;
    args.n_given = 0;
    pending->model = Py_XNewRef(oph_py_arguments_model(&args));
    OPH_PY_OWNED PyObject *call = oph_py_call_new(self->connection, oph_steal(&pending));
    oph_py_orphans_reap(self->connection);
    return PyErr_Occurred() ? NULL : oph_steal(&call);
}

/* The inputs of a question about a call, and room for its outputs. */
struct specs {
    PyObject *held;
    size_t count;
    oph_spec *all; /* inputs, then outputs */
    const oph_spec *inputs[OPH_MAX_TENSORS];
};

static void specs_fini(struct specs *specs)
{
    for (size_t i = 0; i < specs->count; i++)
        free(specs->all[i].items);
    free(specs->all);
    Py_XDECREF(specs->held);
}

static bool specs_read(struct specs *specs, struct oph_py_arguments *args)
{
    if (!(specs->all = calloc(args->n_inputs + args->n_outputs + 1, sizeof *specs->all)))
        return PyErr_NoMemory();
    specs->count = args->n_inputs;
    for (size_t i = 0; i < args->n_inputs; i++) {
        if (args->values[i] == Py_None)
            continue;
        PyObject *value =
            oph_py_hold(&specs->held, PyObject_CallMethod((PyObject *)args->op, "_input_spec", "nO",
                                                          (Py_ssize_t)i, args->values[i]));
        if (!value || !oph_py_spec_parse_input(&specs->all[i], value))
            return oph_py_prefix_error("is not understood: ") ||
                   oph_py_arguments_blame(args, "input", i);
        specs->inputs[i] = &specs->all[i];
    }
    args->keywords.options.read_only_inputs = 0;
    return oph_py_connection_check(args->op->connection);
}

static PyObject *export_outputs(const struct oph_py_arguments *args, const oph_spec *outputs)
{
    OPH_PY_OWNED PyObject *list = PyList_New((Py_ssize_t)args->n_outputs);
    for (size_t i = 0; list && i < args->n_outputs; i++) {
        bool is_skipped = args->keywords.options.skipped_outputs >> i & 1;
        PyObject *output = is_skipped ? Py_NewRef(Py_None) : oph_py_spec_export(&outputs[i]);
        if (!output)
            return NULL;
        PyList_SET_ITEM(list, i, output);
    }
    return oph_steal(&list);
}

static PyObject *try_infer(struct oph_py_op *self, PyObject *const *values, size_t n_inputs,
                           PyObject *names)
{
    OPH_AUTO(oph_py_arguments_fini) struct oph_py_arguments args;
    OPH_AUTO(specs_fini) struct specs specs = {0};
    if (!oph_py_arguments_init(&args, self, values, n_inputs, names) || !specs_read(&specs, &args))
        return NULL;

    oph_error err;
    oph_spec *outputs = specs.all + n_inputs;
    oph_status status =
        OPH_PY_UNLOCKED(self->connection, oph_infer(self->op, specs.inputs, n_inputs, outputs,
                                                    args.n_outputs, &args.keywords.options, &err));
    if (status == OPH_OK)
        specs.count += args.n_outputs;
    return succeeded(&args, status, &err, "") ? export_outputs(&args, outputs) : NULL;
}

static PyObject *try_supports(struct oph_py_op *self, PyObject *const *values, size_t n_inputs,
                              PyObject *names)
{
    OPH_AUTO(oph_py_arguments_fini) struct oph_py_arguments args;
    OPH_AUTO(specs_fini) struct specs specs = {0};
    if (!oph_py_arguments_init(&args, self, values, n_inputs, names) || !specs_read(&specs, &args))
        return NULL;

    oph_error err;
    OPH_AUTO_FREE char *formats = NULL;
    oph_status status =
        OPH_PY_UNLOCKED(self->connection, oph_op_supports(self->op, specs.inputs, n_inputs,
                                                          &args.keywords.options, &formats, &err));
    return succeeded(&args, status, &err, "") ? oph_py_text(formats ?: "") : NULL;
}

static PyObject *try_source(struct oph_py_op *self, PyObject *const *values, size_t n_inputs,
                            PyObject *names)
{
    OPH_AUTO(oph_py_arguments_fini) struct oph_py_arguments args;
    OPH_AUTO(specs_fini) struct specs specs = {0};
    if (!oph_py_arguments_init(&args, self, values, n_inputs, names) || !specs_read(&specs, &args))
        return NULL;

    oph_error err;
    OPH_AUTO_FREE char *host = NULL;
    OPH_AUTO_FREE char *device = NULL;
    oph_status status = OPH_PY_UNLOCKED(
        self->connection, oph_op_source(self->op, specs.inputs, n_inputs, &args.keywords.options,
                                        &host, &device, &err));
    return succeeded(&args, status, &err, "")
               ? PyUnicode_FromFormat("%s%s%s", host, device ? "\n" : "", device ?: "")
               : NULL;
}

static inline PyObject *persist(attempt_function attempt, struct oph_py_op *self,
                                PyObject *const *values, Py_ssize_t n_inputs, PyObject *names)
{
    PyObject *result;
    do
        result = attempt(self, values, (size_t)n_inputs, names);
    while (OPH_UNLIKELY(!result) && !PyErr_Occurred());
    return result;
}

static bool has_lazy(PyObject *const *values, Py_ssize_t count, bool looks_inside)
{
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *value = values[i];
        if (PyObject_HasAttrString((PyObject *)Py_TYPE(value), "_is_ophost_lazy") ||
            (looks_inside && (PyList_CheckExact(value) || PyTuple_CheckExact(value)) &&
             has_lazy(PySequence_Fast_ITEMS(value), PySequence_Fast_GET_SIZE(value), false)))
            return true;
    }
    return false;
}

static OPH_COLD PyObject *add_node(PyObject *self, PyObject *const *values, Py_ssize_t n_inputs,
                                   PyObject *names)
{
    OPH_PY_OWNED PyObject *inputs = PyTuple_New(n_inputs);
    OPH_PY_OWNED PyObject *keywords = PyDict_New();
    if (!inputs || !keywords)
        return NULL;
    for (Py_ssize_t i = 0; i < n_inputs; i++)
        PyTuple_SET_ITEM(inputs, i, Py_NewRef(values[i]));
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); i++)
        if (PyDict_SetItem(keywords, PyTuple_GET_ITEM(names, i), values[n_inputs + i]) < 0)
            return NULL;
    return PyObject_CallMethod(self, "_add_node", "OO", inputs, keywords);
}

/* A lazy tensor is refused like any other object, so only a call that failed looks for one. */
static OPH_COLD PyObject *add_node_instead(PyObject *self, PyObject *const *values,
                                           Py_ssize_t n_inputs, PyObject *names)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    bool is_lazy = has_lazy(values, n_inputs, true);
    PyErr_Restore(type, error, traceback);
    if (!is_lazy)
        return NULL;
    PyErr_Clear();
    return add_node(self, values, n_inputs, names);
}

static long n_traces; /* that are running, in any thread */

PyObject *oph_py_count_traces(PyObject *Py_UNUSED(module), PyObject *change)
{
    long amount = PyLong_AsLong(change);
    if (amount == -1 && PyErr_Occurred())
        return NULL;
    n_traces += amount;
    Py_RETURN_NONE;
}

/* A stateful op in a trace is a node even with no lazy input. -1 for an exception. */
static inline int joins_trace(struct oph_py_op *self, bool is_submitted)
{
    if (OPH_LIKELY(!n_traces && !self->is_claimed))
        return 0;
    OPH_PY_OWNED PyObject *answer =
        PyObject_CallMethod((PyObject *)self, "_joins_trace", "i", is_submitted);
    return answer ? PyObject_IsTrue(answer) : -1;
}

PyObject *oph_py_invoke_call(PyObject *self, PyObject *const *values, size_t count, PyObject *names)
{
    Py_ssize_t n_inputs = PyVectorcall_NARGS(count);
    int joins = joins_trace((struct oph_py_op *)self, false);
    if (OPH_UNLIKELY(joins))
        return joins < 0 ? NULL : add_node(self, values, n_inputs, names);
    return persist(try_execute, (struct oph_py_op *)self, values, n_inputs, names)
               ?: add_node_instead(self, values, n_inputs, names);
}

PyObject *oph_py_invoke_submit(struct oph_py_op *self, PyObject *const *values, Py_ssize_t n_inputs,
                               PyObject *names)
{
    return joins_trace(self, true) < 0 ? NULL : persist(try_submit, self, values, n_inputs, names);
}

PyObject *oph_py_invoke_infer(struct oph_py_op *self, PyObject *const *values, Py_ssize_t n_inputs,
                              PyObject *names)
{
    return persist(try_infer, self, values, n_inputs, names);
}

PyObject *oph_py_invoke_supports(struct oph_py_op *self, PyObject *const *values,
                                 Py_ssize_t n_inputs, PyObject *names)
{
    return persist(try_supports, self, values, n_inputs, names);
}

PyObject *oph_py_invoke_source(struct oph_py_op *self, PyObject *const *values, Py_ssize_t n_inputs,
                               PyObject *names)
{
    return persist(try_source, self, values, n_inputs, names);
}
