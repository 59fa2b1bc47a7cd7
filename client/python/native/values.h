/* A call's keywords, as libophost takes them: attributes and call options. */
#ifndef OPH_PY_VALUES_H
#define OPH_PY_VALUES_H

#include "native.h"

/* Everything is borrowed from the keywords, or from `held`. */
struct oph_py_keywords {
    oph_call_options options;
    PyObject *out, *out_shape, *out_dtype; /* NULL when absent or None */
    PyObject *held;
    oph_attr attrs[OPH_MAX_ATTRS];
};

bool oph_py_keywords_setup(void);

static inline void oph_py_keywords_init(struct oph_py_keywords *keywords)
{
    keywords->options = (oph_call_options){.struct_size = sizeof(oph_call_options),
                                           .attrs = keywords->attrs,
                                           .read_only_inputs = UINT64_MAX};
    keywords->out = keywords->out_shape = keywords->out_dtype = NULL;
    keywords->held = NULL;
}

static inline void oph_py_keywords_fini(struct oph_py_keywords *keywords)
{
    Py_XDECREF(keywords->held);
}

/* names is vectorcall's tuple. Whatever is not a call option is an attribute. */
bool oph_py_keywords_parse(struct oph_py_keywords *keywords, PyObject *names,
                           PyObject *const *values);
bool oph_py_keywords_add_attr(struct oph_py_keywords *keywords, PyObject *name, PyObject *value);
/* Turns out_shape and out_dtype into options.out_specs. */
bool oph_py_keywords_specify(struct oph_py_keywords *keywords, size_t n_outputs);

#endif
