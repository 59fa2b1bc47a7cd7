/* An op as Ascend describes it, in either of its two formats. */
#ifndef OPH_BUILDER_IMPORT_ASCEND_H
#define OPH_BUILDER_IMPORT_ASCEND_H

#include "c_names.h"
#include "draft.h"

/* A reader sets the nodes, each a text unless a comment says otherwise, and NULL when absent. */
struct oph_ascend_tensor {
    const struct oph_yaml *given_name, *param_type, *init;
    const struct oph_yaml *dtypes, *formats; /* lists of texts */
    bool is_output, values, computed_shape;

    const char *name; /* in the manifest */
    bool optional, list, mutable;
    const struct oph_ascend_tensor *inplace;
};

struct oph_ascend_attr {
    const struct oph_yaml *given_name, *given_type, *param_type;
    const struct oph_yaml *default_value; /* a text, or in JSON also a list */

    const char *name, *declaration; /* in the manifest */
};

struct oph_ascend_op {
    const struct oph_yaml *place; /* its name */
    const struct oph_yaml *stem, *interface;
    struct oph_ascend_tensor *tensors; /* inputs, then outputs */
    size_t n_tensors;
    struct oph_ascend_attr *attrs;
    size_t n_attrs;
    bool has_check;
    bool is_ini;       /* in JSON, a list of one entry stands for that entry in every row */
    bool picks_dtypes; /* in code of its own, so it may have no table */

    const char *function, *source;
    const char *check, *infer; /* symbols, or NULL */
    size_t n_rows;             /* 0 without a table */
};

typedef oph_status oph_ascend_reader(struct oph_draft *draft, struct oph_yaml_entry entry,
                                     struct oph_ascend_op *out_op, oph_error *err);
oph_ascend_reader oph_ascend_read_section, oph_ascend_read_msopgen;

/* Each entry of root is an op. */
OPH_MUST_CHECK oph_status oph_ascend_import(struct oph_draft *draft, const struct oph_yaml *root,
                                            oph_ascend_reader *read, oph_error *err);

/* ---- Its parts ---- */

/* The entries of a text like "a, b", as a list. NULL for NULL. */
OPH_MUST_CHECK oph_status oph_ascend_split(const struct oph_yaml *text,
                                           const struct oph_yaml **out_list, oph_error *err);

/* Names the tensors, attributes, functions and source, and finds the in-place outputs. */
OPH_MUST_CHECK oph_status oph_ascend_settle_names(struct oph_draft *draft, struct oph_ascend_op *op,
                                                  oph_error *err);

OPH_MUST_CHECK oph_status oph_ascend_settle_attr(struct oph_draft *draft,
                                                 const struct oph_ascend_op *op,
                                                 struct oph_ascend_attr *attr, oph_error *err);

/* Sets n_rows, and gives the rows of `signatures`, without those that ophost cannot hold. */
OPH_MUST_CHECK oph_status oph_ascend_make_rows(struct oph_draft *draft, struct oph_ascend_op *op,
                                               struct oph_words *out_rows, oph_error *err);

#endif
