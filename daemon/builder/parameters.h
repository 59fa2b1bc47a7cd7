/* A device kernel's parameters, as its compiler saw them. No driver compares them with what a
 * launch gives, so an `int` for a `float` would be a wrong result. */
#ifndef OPH_BUILDER_PARAMETERS_H
#define OPH_BUILDER_PARAMETERS_H

#include "manifest.h"

enum oph_parameter_class {
    OPH_CLASS_POINTER = 1,
    OPH_CLASS_INTEGER = 2,
    OPH_CLASS_FLOAT = 4,
    OPH_CLASS_LOCAL = 8
};

struct oph_parameters {
    struct oph_kernel_parameter {
        const char *type;
        int classes;       /* those that it may be of */
        size_t size_bytes; /* 0 where that is not known */
    } * items;
    size_t count;
};

/* From the PTX in a fatbin. *out_symbol is NULL when it has no kernel of that name. */
OPH_MUST_CHECK oph_status oph_parameters_of_ptx(struct oph_bytes fatbin, const char *name,
                                                const char **out_symbol,
                                                struct oph_parameters *out_parameters,
                                                oph_error *err);
/* From the lines that ophost-device writes. */
struct oph_parameters oph_parameters_of_opencl(struct oph_bytes lines);

OPH_MUST_CHECK oph_status oph_parameters_check(const struct oph_parameters *parameters,
                                               const struct oph_manifest_op *form, const char *name,
                                               oph_error *err);

#endif
