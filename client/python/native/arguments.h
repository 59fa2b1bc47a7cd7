/* One attempt at a call: its arguments, and whether a refusal of them calls for another. */
#ifndef OPH_PY_ARGUMENTS_H
#define OPH_PY_ARGUMENTS_H

#include "op.h"
#include "results.h"
#include "values.h"
#include "view.h"

/* The views lie in the caller's frame, or in a pending call.
 *
 * A function that takes this and returns false with no exception asks for another attempt. */
struct oph_py_arguments {
    struct oph_py_op *op;
    PyObject *const *values;
    PyObject *names;
    PyObject *const *places; /* if there is an `out`, what it has for each output */
    size_t n_inputs, n_outputs;
    struct oph_py_view *input_views, *given;
    size_t n_input_views, n_given; /* how many are set */
    bool on_gpu;                   /* some view is */
    const oph_tensor **inputs;
    oph_tensor **outputs;
    struct oph_py_roles roles; /* the op's, which another thread may change */
    struct oph_py_keywords keywords;
};

bool oph_py_arguments_setup(void);

/* Reads the keywords. With or without success, the arguments then need oph_py_arguments_fini. */
bool oph_py_arguments_parse(struct oph_py_arguments *args);

/* Each needs the room that its views and tensors go into. */
bool oph_py_arguments_view_by_role(struct oph_py_arguments *args);
bool oph_py_arguments_view_outputs(struct oph_py_arguments *args);

/* For a call that goes on after its caller has run again; see oph_py_view_steady. */
bool oph_py_arguments_steady(struct oph_py_arguments *args);
/* Refuses written arrays that overlap, where a stand-in hides that from libophost. */
bool oph_py_arguments_check_apart(struct oph_py_arguments *args);

/* For a call with tensors on a GPU, once nothing more will be queued for them: sets the options. */
bool oph_py_arguments_follow_stream(struct oph_py_arguments *args);
/* The first of its inputs that lies there, unless that is an ophost.Tensor. */
PyObject *oph_py_arguments_gpu_model(const struct oph_py_arguments *args);

/* Both return false. The first is for an exception about one array, which names neither it nor the
 * op. The second is for a status of libophost; version is the one that gave it, or empty. */
OPH_COLD bool oph_py_arguments_blame(struct oph_py_arguments *args, const char *role, size_t index);
OPH_COLD bool oph_py_arguments_fail(struct oph_py_arguments *args, oph_status status,
                                    const oph_error *err, const char *version);

static inline bool oph_py_arguments_init(struct oph_py_arguments *args, struct oph_py_op *op,
                                         PyObject *const *values, size_t n_inputs, PyObject *names)
{
    oph_py_keywords_init(&args->keywords);
    args->op = op;
    args->values = values;
    args->names = names;
    args->n_inputs = n_inputs;
    args->n_outputs = op->n_outputs;
    args->n_input_views = args->n_given = 0;
    args->given = NULL;
    args->on_gpu = false;
    args->roles = op->roles;
    return (!names && OPH_LIKELY(n_inputs + args->n_outputs <= OPH_MAX_TENSORS)) ||
           oph_py_arguments_parse(args);
}

static inline void oph_py_arguments_fini(struct oph_py_arguments *args)
{
    for (size_t i = 0; i < args->n_input_views; i++)
        oph_py_view_fini(&args->input_views[i]);
    for (size_t i = 0; i < args->n_given; i++)
        oph_py_view_fini(&args->given[i]);
    oph_py_keywords_fini(&args->keywords);
}

static inline bool oph_py_arguments_view(struct oph_py_arguments *args)
{
    if (OPH_UNLIKELY(args->roles.lists | args->roles.strings | args->roles.mutables)) {
        if (!oph_py_arguments_view_by_role(args))
            return false;
    } else {
        for (size_t i = 0; i < args->n_inputs; i++) {
            struct oph_py_view *view = &args->input_views[args->n_input_views++];
            if (!oph_py_view_init(view, args->values[i], OPH_PY_READ))
                return oph_py_arguments_blame(args, "input", i);
            args->inputs[i] = view->array ? &view->tensor : NULL;
            args->on_gpu |= view->on_gpu;
        }
    }
    if (args->keywords.out)
        return oph_py_arguments_view_outputs(args);
    for (size_t i = 0; i < args->n_outputs; i++)
        args->outputs[i] = NULL;
    return true;
}

static inline PyObject *oph_py_arguments_model(const struct oph_py_arguments *args)
{
    return OPH_UNLIKELY(args->on_gpu) ? oph_py_arguments_gpu_model(args)
                                      : oph_py_results_model(args->input_views, args->n_inputs);
}

#endif
