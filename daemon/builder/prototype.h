/* The prototypes of the functions that have the native form. */
#ifndef OPH_BUILDER_PROTOTYPE_H
#define OPH_BUILDER_PROTOTYPE_H

#include "contract.h"
#include "manifest.h"

struct oph_parameter {
    const char *type; /* as op.h spells it, and ready for a name: "double " or "oph_tensor *" */
    const char *name;
};

struct oph_prototype {
    const char *key; /* "function", or a hook's */
    const struct oph_yaml *place;
    const char *returns, *name;
    struct oph_parameter *parameters;
    size_t n_parameters;
};

enum oph_prototype_style {
    OPH_PROTOTYPE_NAMED,     /* as a definition starts */
    OPH_PROTOTYPE_COMMENTED, /* with the parameters' names in comments, since any may be a macro */
    OPH_PROTOTYPE_BARE       /* without names */
};

struct oph_prototype oph_prototype_of_function(const struct oph_manifest_op *op, const char *name);
/* The op must have the hook. */
struct oph_prototype oph_prototype_of_hook(const struct oph_manifest_op *op, enum oph_hook hook);

/* "int f(oph_context *ctx, oph_tensor *y)", on several lines if it is wider than `columns`. */
const char *oph_prototype_text(const struct oph_prototype *prototype,
                               enum oph_prototype_style style, size_t columns);
/* The same in the compiler's own words, for a place where nothing has been included. It needs
 * oph_prototype_preamble before it. */
const char *oph_prototype_raw(const struct oph_prototype *prototype, enum oph_language language);
const char *oph_prototype_preamble(void);

#endif
