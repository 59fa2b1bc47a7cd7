/* The graph compiler, as the builder sees it. docs/graphs.md gives the text's format. All that it
 * gives lives in the pool, and a fault in a graph is OPH_BUILD_ERROR. */
#ifndef OPH_GRAPH_H
#define OPH_GRAPH_H

#include "compiler.h"

#define OPH_MAX_GRAPH_NODES 16384
#define OPH_MAX_GRAPH_CALLS 1024
#define OPH_GRAPH_INFER_SYMBOL "oph_graph_infer"

/* An op of the catalogue that a graph calls. */
struct oph_graph_use {
    const char *version;
    const struct oph_schema *schema;
    bool is_reentrant;
    const struct oph_kernel *kernel; /* or NULL */
};

/* A variant that the graph's worker must have loaded, in the graph's own modes and on its device.
 */
struct oph_graph_callee {
    const struct oph_graph_use *use;
    struct oph_variant variant;
};

struct oph_graph_source {
    const char *name, *text;
    const struct oph_graph_use *uses;
    size_t n_uses;
};

struct oph_graph_summary {
    /* With no `function` or `sample`. */
    struct oph_kernel op;
    bool infers; /* the schema cannot say all of its outputs' extents, so its code has a hook */
    bool is_stateful;
    const struct oph_graph_callee *callees;
    size_t n_callees;
    const char *plan; /* JSON */
};

/* The names of the ops that it calls, as far as they can be told. The list ends in NULL. */
const char **oph_graph_needs(const char *text);

OPH_MUST_CHECK oph_status oph_graph_read(const struct oph_graph_source *source,
                                         struct oph_graph_summary *out_summary, oph_error *err);
/* The code is as a kernel's. */
OPH_MUST_CHECK oph_status oph_graph_generate(const struct oph_graph_source *source, int device_kind,
                                             bool precise, struct oph_generated *out_generated,
                                             oph_error *err);

#endif
