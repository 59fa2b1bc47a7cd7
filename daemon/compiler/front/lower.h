/* Checks a kernel, and turns it into the intermediate form for one set of dtypes and ranks. */
#ifndef OPH_LOWER_H
#define OPH_LOWER_H

#include "ir/program.h"
#include "syntax.h"

#define OPH_MAX_OPERATIONS 50000 /* of a kernel, with its helpers inlined */

/* What a trial with guessed inputs learns of the ones that the kernel needs. All are by input. */
struct oph_probe {
    int leader[OPH_MAX_TENSORS];     /* inputs with the same one have the same rank */
    int exact_rank[OPH_MAX_TENSORS]; /* or -1 */
    int n_first[OPH_MAX_TENSORS];    /* extents that are counted from the start */
    int n_last[OPH_MAX_TENSORS];     /* and from the end */
    uint64_t integers;               /* a bit for each whose values must be no floats */
    uint64_t suspects;               /* those of the last value that was one all the same */
    uint64_t without_sign;           /* for those that meet a uint64, which int64 makes a float */
    bool has_learnt;
};

/* One of the tensors that a kernel returns. Inputs are numbered from 1 here, and 0 is none. */
struct oph_result {
    struct oph_array *array;
    int dtype_of, shape_of; /* the inputs that it has these from */
    struct oph_spot shape_spot;
};

struct oph_lowered {
    struct oph_program *program;
    const struct oph_expr **defaults; /* of the attributes */
    struct oph_result *results;
    size_t n_results, n_operations;
};

/* Gives NULL, or the failure. `probe` may be NULL. The kernel has been parsed. */
const char *oph_lower(struct oph_function *kernel, const struct oph_kernel_input *inputs,
                      bool precise, struct oph_probe *probe, struct oph_lowered *out_lowered);

/* The same for a variant, which its `reg_info` must allow. */
const char *oph_lower_checked(const struct oph_kernel *kernel,
                              const struct oph_kernel_input *inputs, bool precise,
                              struct oph_lowered *out_lowered);

/* As a manifest declares an attribute with this default. */
const char *oph_attr_declaration(const struct oph_expr *value);

/* Works out the schema and the sample. Gives NULL, or the failure. */
const char *oph_describe_kernel(struct oph_function *function, struct oph_kernel *out_kernel,
                                size_t *n_operations);

#endif
