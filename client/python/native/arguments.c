/* Reads the arguments that need more than a dense description, and handles refusals. */
#include "arguments.h"

#include "bytes.h"
#include "stream.h"

static PyObject *skip; /* ophost.SKIP */

bool oph_py_arguments_setup(void)
{
    OPH_PY_OWNED PyObject *roles = PyImport_ImportModule("ophost._roles");
    return roles && (skip = PyObject_GetAttrString(roles, "SKIP"));
}

static bool has_bit(uint64_t bits, size_t index)
{
    return bits >> index & 1;
}

/* Whether `out` has a place for each output, and is not itself what one output is given. */
static bool has_places(const struct oph_py_arguments *args)
{
    PyObject *out = args->keywords.out;
    if (!oph_py_is_sequence(out))
        return false;
    if (OPH_LIKELY(args->roles.list_outputs != 1) || args->op->n_outputs != 1)
        return true;
    PyObject *only = Py_SIZE(out) == 1 ? PySequence_Fast_GET_ITEM(out, 0) : NULL;
    return only && (only == Py_None || only == skip || oph_py_is_sequence(only));
}

/* A list is copied, because viewing an array can run code that changes it. */
static bool count_outputs(struct oph_py_arguments *args)
{
    struct oph_py_keywords *keywords = &args->keywords;
    PyObject *out = keywords->out;
    if (!has_places(args)) {
        args->n_outputs = 1;
        args->places = &keywords->out;
        return true;
    }
    if (!PyTuple_Check(out) && !(out = oph_py_hold(&keywords->held, PyList_AsTuple(out))))
        return false;
    args->n_outputs = (size_t)PyTuple_GET_SIZE(out);
    args->places = &PyTuple_GET_ITEM(out, 0);
    return true;
}

static bool check_count(const struct oph_py_arguments *args)
{
    if (OPH_LIKELY(args->n_inputs + args->n_outputs <= OPH_MAX_TENSORS))
        return true;
    oph_py_set_status(OPH_LIMIT_EXCEEDED, "got %zu inputs and outputs; the limit is %d",
                      args->n_inputs + args->n_outputs, OPH_MAX_TENSORS);
    return false;
}

/* An input that came by keyword was taken for an attribute, and the error would not say so. */
static OPH_COLD bool explain_keywords(struct oph_py_arguments *args)
{
    if (args->names) {
        OPH_PY_OWNED PyObject *exception = oph_py_catch();
        oph_py_throw(
            PyObject_CallMethod((PyObject *)args->op, "_explain", "OO", exception, args->names));
    }
    return false;
}

bool oph_py_arguments_parse(struct oph_py_arguments *args)
{
    PyObject *names = args->names;
    struct oph_py_keywords *keywords = &args->keywords;
    bool ok = (!names || oph_py_keywords_parse(keywords, names, args->values + args->n_inputs)) &&
              (!keywords->out || count_outputs(args)) && check_count(args);
    if (!ok)
        return oph_py_prefix_error("op \"%s\": ", oph_op_name(args->op->op)) ||
               explain_keywords(args);
    for (size_t i = 0; keywords->out && i < args->n_outputs; i++)
        keywords->options.skipped_outputs |= (uint64_t)(args->places[i] == skip) << i;
    return !(keywords->out_shape || keywords->out_dtype) ||
           oph_py_keywords_specify(keywords, args->n_outputs) ||
           oph_py_arguments_blame(args, NULL, 0);
}

bool oph_py_arguments_view_by_role(struct oph_py_arguments *args)
{
    const struct oph_py_roles *roles = &args->roles;
    for (size_t i = 0; i < args->n_inputs; i++) {
        struct oph_py_view *view = &args->input_views[args->n_input_views++];
        enum oph_py_access access = has_bit(roles->mutables, i) ? OPH_PY_UPDATE : OPH_PY_READ;
        oph_py_view_function init =
            has_bit(roles->strings, i) ? oph_py_view_init_strings : oph_py_view_init;
        if (!(has_bit(roles->lists, i) ? oph_py_view_init_list(view, args->values[i], access, init)
                                       : init(view, args->values[i], access)))
            return oph_py_arguments_blame(args, "input", i);
        args->inputs[i] = view->array ? &view->tensor : NULL;
        args->on_gpu |= view->on_gpu;
        if (access == OPH_PY_UPDATE && !(view->array && view->read_only))
            args->keywords.options.read_only_inputs &= ~(UINT64_C(1) << i);
    }
    return true;
}

bool oph_py_arguments_view_outputs(struct oph_py_arguments *args)
{
    for (size_t i = 0; i < args->n_outputs; i++) {
        PyObject *array = args->places[i] == skip ? Py_None : args->places[i];
        struct oph_py_view *view = &args->given[args->n_given++];
        if (!(OPH_UNLIKELY(has_bit(args->roles.list_outputs, i))
                  ? oph_py_view_init_list(view, array, OPH_PY_FILL, oph_py_view_init)
                  : oph_py_view_init(view, array, OPH_PY_FILL)))
            return oph_py_arguments_blame(args, "output", i);
        args->outputs[i] = view->array ? &view->tensor : NULL;
        args->on_gpu |= view->on_gpu;
    }
    return true;
}

bool oph_py_arguments_steady(struct oph_py_arguments *args)
{
    for (size_t i = 0; args->roles.mutables && i < args->n_inputs; i++)
        if (has_bit(args->roles.mutables, i) &&
            !oph_py_view_steady(&args->input_views[i], OPH_PY_UPDATE))
            return oph_py_arguments_blame(args, "input", i);
    for (size_t i = 0; i < args->n_given; i++)
        if (!oph_py_view_steady(&args->given[i], OPH_PY_FILL))
            return oph_py_arguments_blame(args, "output", i);
    return true;
}

static bool has_stand_in(const struct oph_py_view *views, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (views[i].array && views[i].stand_in)
            return true;
    return false;
}

/* Appends (role, index, array) for each item of the views that have their bit. */
static bool list_items(PyObject *list, const char *role, const struct oph_py_view *views,
                       size_t count, uint64_t bits)
{
    for (size_t i = 0; i < count; i++) {
        if (!has_bit(bits, i) || !views[i].array)
            continue;
        for (size_t k = 0; k < oph_tensor_item_count(&views[i].tensor); k++) {
            OPH_PY_OWNED PyObject *row =
                Py_BuildValue("(snO)", role, (Py_ssize_t)i, oph_py_view_items(&views[i])[k].array);
            if (!row || PyList_Append(list, row) < 0)
                return false;
        }
    }
    return true;
}

bool oph_py_arguments_check_apart(struct oph_py_arguments *args)
{
    size_t n_inputs = args->roles.mutables ? args->n_inputs : 0;
    if (!has_stand_in(args->input_views, n_inputs) && !has_stand_in(args->given, args->n_given))
        return true;
    uint64_t written = ~args->keywords.options.read_only_inputs;
    OPH_PY_OWNED PyObject *rows = PyList_New(0);
    if (!rows || !list_items(rows, "input", args->input_views, n_inputs, written) ||
        !list_items(rows, "output", args->given, args->n_given, UINT64_MAX))
        return false;
    OPH_PY_OWNED PyObject *none = oph_py_call("_overlap", "check_apart", "(OO)", args->op, rows);
    return none != NULL;
}

bool oph_py_arguments_follow_stream(struct oph_py_arguments *args)
{
    oph_call_options *options = &args->keywords.options;
    options->cuda_ipc = args->op->connection->cuda_ipc;
    OPH_PY_OWNED PyObject *arrays = PyList_New(0);
    return (arrays && oph_py_stream_gather(arrays, args->input_views, args->n_inputs) &&
            oph_py_stream_gather(arrays, args->given, args->n_given) &&
            oph_py_stream_choose(arrays, &options->stream)) ||
           oph_py_prefix_error("op \"%s\": ", oph_op_name(args->op->op));
}

PyObject *oph_py_arguments_gpu_model(const struct oph_py_arguments *args)
{
    for (size_t i = 0; i < args->n_inputs; i++)
        if (args->input_views[i].on_gpu)
            return oph_py_results_model(&args->input_views[i], 1);
    return NULL;
}

/* Whether this attempt read an argument otherwise than it would now. If so, it was refused before
 * the op ran, and another attempt cannot run the op a second time. */
static bool is_stale(const struct oph_py_arguments *args)
{
    const struct oph_py_roles *then = &args->roles, *now = &args->op->roles;
    if (args->keywords.out ? then->list_outputs != now->list_outputs
                           : args->n_outputs != args->op->n_outputs)
        return true;
    for (size_t i = 0; i < args->n_inputs; i++) {
        uint64_t changed = (then->lists ^ now->lists) | (now->mutables & ~then->mutables);
        if (oph_py_bytes_offered(args->values[i]))
            changed |= then->strings ^ now->strings;
        if (args->values[i] != Py_None && has_bit(changed, i))
            return true;
    }
    return false;
}

bool oph_py_arguments_blame(struct oph_py_arguments *args, const char *role, size_t index)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    OPH_PY_OWNED PyObject *exception = oph_py_catch();
    if (oph_py_op_relearn(args->op) && !is_stale(args))
        oph_py_throw(PyObject_CallMethod((PyObject *)args->op, "_locate", "Ozn", exception, role,
                                         (Py_ssize_t)index));
    return false;
}

bool oph_py_arguments_fail(struct oph_py_arguments *args, oph_status status, const oph_error *err,
                           const char *version)
{
    struct oph_py_op *op = args->op;
    if (status == OPH_INVALID_ARGUMENT && !PyErr_Occurred()) {
        if (!*version || !oph_streq(version, op->checked_version)) {
            if (!oph_py_op_relearn(op))
                return false;
            snprintf(op->checked_version, sizeof op->checked_version, "%s", version);
        }
        if (is_stale(args))
            return false;
    }
    oph_py_connection_report(op->connection, status, err);
    return explain_keywords(args);
}
