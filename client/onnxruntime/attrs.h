/* A node's attributes, as its op takes them. */
#ifndef OPH_ORT_ATTRS_H
#define OPH_ORT_ATTRS_H

#include "attr_values.h"
#include "domain.h"

struct oph_ort_attrs {
    size_t count;
    oph_attr given[OPH_MAX_ATTRS];
    struct oph_attr_values values; /* with the defaults */
    /* What those point into, by the attribute's place in the schema. */
    struct oph_ort_attr_room {
        void *items, *converted;
        struct oph_schema *parsed;
    } rooms[OPH_MAX_ATTRS];
};

/* Refuses one that is missing or mistyped. The caller finishes attrs, all zero at first, in any
 * case. */
OPH_MUST_CHECK oph_status oph_ort_attrs_read(struct oph_ort_attrs *attrs,
                                             const struct oph_schema *schema,
                                             struct oph_ort_source source, oph_error *err);
void oph_ort_attrs_fini(struct oph_ort_attrs *attrs);

/* ---- strays.c ---- */

/* Refuses a node with an attribute that its op lacks, as far as its name can be guessed. */
OPH_MUST_CHECK oph_status oph_ort_refuse_strays(const struct oph_ort_operator *owner,
                                                const OrtKernelInfo *info, oph_error *err);

#endif
